//! Reading a path, by recursive descent. Spaces may stand between any two tokens.

use std::borrow::Cow;

use super::{Comparison, Filter, Operand, Path, PathText, Segment, Segments, compile};
use crate::Error;
use crate::types::json::number::Number;
use crate::types::json::tree::{Node, Str, View};

const MAX_PARTS: usize = 10_000;
/// Compiling a pattern is slow, so it counts as this many parts.
const PARTS_OF_PATTERN: usize = 500;
/// Each filter can recurse through a whole document, and a parenthesis only once.
const MAX_NESTED_FILTERS: usize = 8;
const MAX_NESTED_PARENTHESES: usize = 64;
const TOO_COMPLEX: Error = Error::fixed("ERR the path is too complex");
const SYNTAX_ERROR: &str = "Error occurred at position";

const COMPARISONS: [(&str, Comparison); 7] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
    ("=~", Comparison::Matches),
];

impl<'a> PathText<'a> {
    pub fn parse(self) -> Result<Path<'a>, Error> {
        let mut segments = Segments::new();
        if self.is_root() {
            return Ok(Path { segments, parts: 0 });
        }
        let mut parser = Parser { text: self.0, ..Parser::default() };
        if !self.is_legacy() {
            parser.at = 1;
        } else if self.0.starts_with('.') {
            parser.implied_len = "$".len();
        } else {
            parser.implied_len = "$.".len();
            segments.push(parser.selector()?);
        }
        parser.segments(&mut segments)?;
        match parser.peek() {
            None => Ok(Path { segments, parts: parser.parts }),
            Some(_) => Err(parser.expected("EOI, '..'")),
        }
    }
}

impl Path<'_> {
    /// Whether an error of [`PathText::parse`] is about syntax, and not about a limit.
    pub fn is_syntax_error(error: &Error) -> bool {
        error.text().starts_with(SYNTAX_ERROR.as_bytes())
    }
}

#[derive(Default)]
struct Parser<'a> {
    text: &'a str,
    at: usize,
    /// What a legacy path leaves out at its start, which the positions in errors count.
    implied_len: usize,
    parts: usize,
    open_filters: usize,
    open_parentheses: usize,
}

impl<'a> Parser<'a> {
    #[cold]
    fn expected(&self, tokens: &str) -> Error {
        let at = self.at + self.implied_len;
        Error::coded(format!(
            "{SYNTAX_ERROR} {at}, Error at position {at}: \
             expected one of the following: {tokens}"
        ))
    }

    fn count_parts(&mut self, parts: usize) -> Result<(), Error> {
        self.parts += parts;
        if self.parts > MAX_PARTS { Err(TOO_COMPLEX) } else { Ok(()) }
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// `accepts` takes only ASCII.
    #[inline]
    fn take_while(&mut self, accepts: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        self.at += self.rest().iter().take_while(|&&byte| accepts(byte)).count();
        &self.text[start..self.at]
    }

    /// The first byte of the next token.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        while self.rest().first() == Some(&b' ') {
            self.at += 1;
        }
        self.rest().first().copied()
    }

    #[inline]
    fn take(&mut self, token: &str) -> bool {
        let found = self.peek().is_some() && self.rest().starts_with(token.as_bytes());
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn require(&mut self, token: &str) -> Result<(), Error> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("'{token}'"))) }
    }

    fn segments(&mut self, segments: &mut Segments<'a>) -> Result<(), Error> {
        loop {
            if self.take("..") {
                segments.push(Segment::Descendants);
            } else if !self.take(".") && self.peek() != Some(b'[') {
                return Ok(());
            }
            segments.push(self.selector()?);
        }
    }

    /// What may follow a dot.
    fn selector(&mut self) -> Result<Segment<'a>, Error> {
        self.count_parts(1)?;
        if self.take("[") {
            let segment = self.bracketed()?;
            self.require("]")?;
            return Ok(segment);
        }
        self.bare_selector().ok_or_else(|| self.expected("<string>, '*'"))
    }

    #[inline]
    fn bare_selector(&mut self) -> Option<Segment<'a>> {
        if self.take("*") {
            return Some(Segment::All);
        }
        let name = self.take_while(|byte| {
            byte.is_ascii_alphanumeric()
                || matches!(
                    byte,
                    b'_' | b'-' | b'`' | b'~' | b'+' | b'#'..=b'%' | b'^' | b'/' | b':'
                )
        });
        (!name.is_empty()).then_some(Segment::Name(name.into()))
    }

    fn bracketed(&mut self) -> Result<Segment<'a>, Error> {
        if self.take("*") {
            return Ok(Segment::All);
        }
        if self.take("?") {
            self.open_filters += 1;
            let filter = self.filter()?;
            self.open_filters -= 1;
            return Ok(Segment::Filter(Box::new(filter)));
        }
        if let Some(name) = self.quoted()? {
            return self.union(Segment::Name(name), "<string>", |parser| {
                Ok(parser.quoted()?.map(Segment::Name))
            });
        }
        let first = self.index();
        if self.take(":") {
            return self.slice(first.unwrap_or(0));
        }
        let first = first.ok_or_else(|| {
            self.expected("'<string>[,<string>,...]', '<number>', ['start:end:steps'], '*'")
        })?;
        self.union(Segment::Index(first), "'<number>'", |parser| {
            Ok(parser.index().map(Segment::Index))
        })
    }

    fn union(
        &mut self,
        first: Segment<'a>,
        kind: &str,
        next: fn(&mut Self) -> Result<Option<Segment<'a>>, Error>,
    ) -> Result<Segment<'a>, Error> {
        if self.peek() != Some(b',') {
            return Ok(first);
        }
        let mut members = vec![first];
        while self.take(",") {
            self.count_parts(1)?;
            members.push(next(self)?.ok_or_else(|| self.expected(kind))?);
        }
        Ok(Segment::Union(members))
    }

    /// What follows the first colon.
    fn slice(&mut self, start: i64) -> Result<Segment<'a>, Error> {
        let end = self.index().unwrap_or(i64::MAX);
        let has_step = self.take(":");
        if has_step && !matches!(self.peek(), Some(b'1'..=b'9' | b']')) {
            return Err(self.expected("pos_number"));
        }
        let step = if has_step { self.index() } else { None };
        Ok(Segment::Slice { start, end, step: step.unwrap_or(1) as usize })
    }

    /// An integer with no leading zero.
    fn digits(&mut self) -> Option<&'a str> {
        self.peek()?;
        let start = self.at;
        let sign_len = usize::from(self.rest().starts_with(b"-"));
        match self.rest().get(sign_len)? {
            b'0' => self.at += sign_len + 1,
            b'1'..=b'9' => {
                self.at += sign_len;
                self.take_while(|byte| byte.is_ascii_digit());
            }
            _ => return None,
        }
        Some(&self.text[start..self.at])
    }

    fn index(&mut self) -> Option<i64> {
        let digits = self.digits()?;
        Some(digits.parse().unwrap_or(if digits.starts_with('-') { i64::MIN } else { i64::MAX }))
    }

    /// A string in either kind of quotes. A backslash escapes that quote, and itself.
    fn quoted(&mut self) -> Result<Option<Cow<'a, str>>, Error> {
        let Some(quote @ (b'"' | b'\'')) = self.peek() else { return Ok(None) };
        self.at += 1;
        let mut text = Cow::Borrowed("");
        loop {
            let len = memchr::memchr2(quote, b'\\', self.rest()).unwrap_or(self.rest().len());
            text += &self.text[self.at..][..len];
            self.at += len;
            match *self.rest() {
                [b'\\', escaped, ..] if escaped == quote || escaped == b'\\' => {
                    text.to_mut().push(escaped.into());
                    self.at += 2;
                }
                [end, ..] if end == quote => {
                    self.at += 1;
                    return Ok(Some(text));
                }
                _ => return Err(self.expected("<string>")),
            }
        }
    }

    /// `&&` binds more tightly than `||`.
    fn filter(&mut self) -> Result<Filter<'a>, Error> {
        if self.open_filters > MAX_NESTED_FILTERS || self.open_parentheses > MAX_NESTED_PARENTHESES
        {
            return Err(TOO_COMPLEX);
        }
        self.joined("||", Filter::Any, |parser| parser.joined("&&", Filter::All, Self::condition))
    }

    fn joined(
        &mut self,
        operator: &str,
        join: fn(Vec<Filter<'a>>) -> Filter<'a>,
        next: fn(&mut Self) -> Result<Filter<'a>, Error>,
    ) -> Result<Filter<'a>, Error> {
        let first = next(self)?;
        if !self.take(operator) {
            return Ok(first);
        }
        let mut filters = vec![first, next(self)?];
        while self.take(operator) {
            filters.push(next(self)?);
        }
        Ok(join(filters))
    }

    fn condition(&mut self) -> Result<Filter<'a>, Error> {
        if self.take("(") {
            self.open_parentheses += 1;
            let filter = self.filter()?;
            self.open_parentheses -= 1;
            self.require(")")?;
            return Ok(filter);
        }
        let left = self.operand()?;
        let Some((_, comparison)) = COMPARISONS.into_iter().find(|(token, _)| self.take(token))
        else {
            return Ok(Filter::Exists(left));
        };
        let right = self.operand()?;
        if comparison == Comparison::Matches
            && let Operand::Literal(literal) = &right
            && let Some(pattern) = literal.as_ref().string()
        {
            self.count_parts(PARTS_OF_PATTERN)?;
            return Ok(Filter::Matches(left, compile(pattern.as_str())?));
        }
        Ok(Filter::Compare(left, comparison, right))
    }

    fn operand(&mut self) -> Result<Operand<'a>, Error> {
        const KINDS: &str = "decimal, from_current, from_root, boolean_true, boolean_false, null";
        const WORDS: [(&str, View); 3] =
            [("true", View::Boolean(true)), ("false", View::Boolean(false)), ("null", View::Null)];
        self.count_parts(1)?;
        if self.take("@") {
            return self.inner_path().map(Operand::Current);
        }
        if self.take("$") {
            return self.inner_path().map(Operand::Root);
        }
        let literal = if let Some(text) = self.quoted()? {
            Node::scalar(View::String(Str::new(&text)))
        } else if let Some(number) = self.decimal() {
            Node::scalar(View::Number(number))
        } else {
            let word = WORDS.into_iter().find(|(word, _)| self.take(word));
            Node::scalar(word.ok_or_else(|| self.expected(KINDS))?.1)
        };
        Ok(Operand::Literal(literal))
    }

    /// What follows `@` or `$`. A first name needs no dot.
    fn inner_path(&mut self) -> Result<Vec<Segment<'a>>, Error> {
        let mut segments = Segments::from_iter(self.bare_selector());
        self.segments(&mut segments)?;
        Ok(segments.into_vec())
    }

    fn decimal(&mut self) -> Option<Number> {
        let whole_len = self.digits()?.len();
        let start = self.at - whole_len;
        if let [b'.', b'0'..=b'9', ..] = self.rest() {
            self.at += 1;
            self.take_while(|byte| byte.is_ascii_digit());
        }
        let digits = &self.text[start..self.at];
        let float =
            || digits.parse().ok().map(|it: f64| Number::Float(it.clamp(f64::MIN, f64::MAX)));
        digits.parse().ok().map(Number::Integer).or_else(float)
    }
}
