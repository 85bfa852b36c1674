//! ARGREP: the elements of an array that pass some tests of their text.

use std::borrow::Cow;
use std::rc::Rc;

use memchr::memmem::Finder;
use pinion_resp::Reply;
use regex::bytes::Regex;

use super::{READER, Span, expression, parse_index, parse_limit, reply_found};
use crate::types::Array;
use crate::types::array::{Digits, Item};
use crate::{Args, Arity, Command, CommandResult, Context, Error, glob};

pub const COMMANDS: &[Command] = &[ARGREP];

const MAX_TESTS: usize = 250;
const MAX_EXPRESSION_LEN: usize = 2048;

const ARGREP: Command = Command {
    name: "argrep",
    syntax: "key start end EXACT string | MATCH string | GLOB pattern | RE pattern \
             [EXACT string | MATCH string | GLOB pattern | RE pattern ...] \
             [AND | OR] [LIMIT limit] [WITHVALUES] [NOCASE]",
    summary: "Returns the indexes of the elements in a range of an array that match.",
    arity: Arity::AtLeast(6),
    run: argrep,
    ..READER
};

fn argrep(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let start = parse_bound(args.bytes()?)?;
    let end = parse_bound(args.bytes()?)?;
    let query = Query::parse(args)?;
    let tests = query.tests.iter().map(|&(kind, text)| Test::new(kind, text, query.ignores_case));
    let tests = tests.collect::<Result<Vec<_>, _>>()?;
    let array = cx.read::<Array>(key)?;
    let last = array.map_or(0, |array| array.end() - 1);
    let span = Span { start: start.unwrap_or(last), end: end.unwrap_or(last) };
    let mut digits = Digits::default();
    let mut lowered = Vec::new();
    reply_found(reply, (array, span), query.limit, query.with_values, |item: Item| {
        let mut text = item.bytes(&mut digits);
        if query.ignores_case {
            text.clone_into(&mut lowered);
            lowered.make_ascii_lowercase();
            text = &lowered;
        }
        let mut results = tests.iter().map(|test| test.passes(text));
        if query.needs_all { results.all(|passed| passed) } else { results.any(|passed| passed) }
    });
    Ok(())
}

/// `None` for the array's last index.
fn parse_bound(word: &[u8]) -> Result<Option<u64>, Error> {
    match word {
        b"-" => Ok(Some(0)),
        b"+" => Ok(None),
        _ => parse_index(word).map(Some),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TestKind {
    Exact,
    Substring,
    Glob,
    Expression,
}

struct Query<'a> {
    tests: Vec<(TestKind, &'a [u8])>,
    needs_all: bool,
    limit: usize,
    with_values: bool,
    ignores_case: bool,
}

impl<'a> Query<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, Error> {
        const KINDS: &[(&str, TestKind)] = &[
            ("EXACT", TestKind::Exact),
            ("MATCH", TestKind::Substring),
            ("GLOB", TestKind::Glob),
            ("RE", TestKind::Expression),
        ];
        let mut query = Self {
            tests: Vec::new(),
            needs_all: false,
            limit: usize::MAX,
            with_values: false,
            ignores_case: false,
        };
        while !args.is_done() {
            if let Some(kind) = args.choice(KINDS) {
                query.add_test(kind, args.bytes()?)?;
            } else if let Some(needs_all) = args.choice(&[("AND", true), ("OR", false)]) {
                query.needs_all = needs_all;
            } else if args.keyword("LIMIT") {
                query.limit = parse_limit(&mut args)?;
            } else if args.keyword("WITHVALUES") {
                query.with_values = true;
            } else if args.keyword("NOCASE") {
                query.ignores_case = true;
            } else {
                return Err(Error::SYNTAX);
            }
        }
        if query.tests.is_empty() { Err(Error::SYNTAX) } else { Ok(query) }
    }

    fn add_test(&mut self, kind: TestKind, text: &'a [u8]) -> CommandResult {
        if self.tests.len() == MAX_TESTS {
            return Err(Error::new(format_args!("too many predicates, maximum is {MAX_TESTS}")));
        }
        if kind == TestKind::Expression && text.len() > MAX_EXPRESSION_LEN {
            return Err(Error::new(format_args!(
                "regular expression is too long, maximum is {MAX_EXPRESSION_LEN} bytes"
            )));
        }
        self.tests.push((kind, text));
        Ok(())
    }
}

/// Under NOCASE, it is for text in lower case.
enum Test<'a> {
    Exact(Cow<'a, [u8]>),
    Substring(Box<Finder<'static>>),
    Glob(Cow<'a, [u8]>),
    Expression(Rc<Regex>),
}

impl<'a> Test<'a> {
    fn new(kind: TestKind, text: &'a [u8], ignores_case: bool) -> Result<Self, Error> {
        let folded = if ignores_case { text.to_ascii_lowercase().into() } else { Cow::from(text) };
        Ok(match kind {
            TestKind::Exact => Self::Exact(folded),
            TestKind::Substring => Self::Substring(Box::new(Finder::new(&folded).into_owned())),
            TestKind::Glob => glob::check(&folded).map(|()| Self::Glob(folded))?,
            TestKind::Expression => Self::Expression(expression::compile(text, ignores_case)?),
        })
    }

    #[inline]
    fn passes(&self, text: &[u8]) -> bool {
        match self {
            Self::Exact(wanted) => text == &**wanted,
            Self::Substring(finder) => finder.find(text).is_some(),
            // In Redis not even a star matches an empty element.
            Self::Glob(pattern) if text.is_empty() => pattern.is_empty(),
            Self::Glob(pattern) => glob::matches(pattern, text),
            Self::Expression(expression) => expression.is_match(text),
        }
    }
}
