//! AROP: one figure from a range of an array.
//!
//! Redis computes in C's `long double`, which Pinion has only in software. That holds every integer
//! of 64 bits exactly, so integers are dealt with as such for as long as nothing else has come.

use std::ops::{BitAnd, BitOr, BitXor};

use pinion_resp::Reply;

use super::{READER, Span};
use crate::commands::strings::LongDouble;
use crate::types::Array;
use crate::types::array::{Item, double_of_text};
use crate::{Args, Arity, Command, CommandResult, Context, Error};

pub const COMMANDS: &[Command] = &[AROP];

const AROP: Command = Command {
    name: "arop",
    syntax: "key start end SUM | MIN | MAX | AND | OR | XOR | MATCH value | USED",
    summary: "Combines or counts the elements in a range of an array.",
    arity: Arity::AtLeast(5),
    run: arop,
    ..READER
};

#[derive(Clone, Copy)]
enum Operation {
    Arithmetic(Arithmetic),
    Bitwise(fn(i64, i64) -> i64),
    Match,
    Used,
}

#[derive(Clone, Copy)]
enum Arithmetic {
    Sum,
    Min,
    Max,
}

const OPERATIONS: &[(&str, Operation)] = &[
    ("SUM", Operation::Arithmetic(Arithmetic::Sum)),
    ("MIN", Operation::Arithmetic(Arithmetic::Min)),
    ("MAX", Operation::Arithmetic(Arithmetic::Max)),
    ("AND", Operation::Bitwise(i64::bitand)),
    ("OR", Operation::Bitwise(i64::bitor)),
    ("XOR", Operation::Bitwise(i64::bitxor)),
    ("MATCH", Operation::Match),
    ("USED", Operation::Used),
];

fn arop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, span) = (args.key()?, Span::parse(&mut args)?);
    let operation = args.choice(OPERATIONS).ok_or(Error::fixed("ERR unknown operation"))?;
    match (operation, args.len()) {
        (Operation::Match, 1) => {}
        (Operation::Match, _) => return Err(Error::fixed("ERR MATCH requires a value argument")),
        (_, 0) => {}
        _ => return Err(args.wrong_arity()),
    }
    let array = cx.read::<Array>(key)?;
    match operation {
        Operation::Used => reply.count(array.map_or(0, |array| array.count_in(span.indexes()))),
        Operation::Match => {
            let wanted = Item::new(args.bytes()?);
            let count =
                |array: &Array| array.range(span.indexes()).filter(|it| it.1 == wanted).count();
            reply.count(array.map_or(0, count));
        }
        Operation::Bitwise(join) => match fold(array, span, truncated, join) {
            Some(bits) => reply.integer(bits),
            None => reply.null(),
        },
        Operation::Arithmetic(how) => {
            let result = how.of_integers(array, span).map(Number::Integer);
            let result = result.or_else(|| fold(array, span, Number::of, |a, b| how.join(a, b)));
            reply.bulk_or_null(result.map(|number| number.wide().to_general_text()));
        }
    }
    Ok(())
}

/// Joins what `convert` makes of the elements, in the order of the span.
#[inline]
fn fold<T: Copy>(
    array: Option<&Array>,
    span: Span,
    convert: impl Fn(Item) -> Option<T>,
    join: impl Fn(T, T) -> T,
) -> Option<T> {
    let mut total = None;
    span.walk(array, |_, item| {
        if let Some(term) = convert(item) {
            total = Some(total.map_or(term, |total| join(total, term)));
        }
        true
    });
    total
}

#[inline]
fn fold_integers(
    array: Option<&Array>,
    span: Span,
    start: i64,
    step: impl Fn(i64, i64) -> Option<i64>,
) -> Option<i64> {
    let mut total = start;
    let mut is_whole = false;
    span.walk(array, |_, item| {
        let next = if let Item::Integer(term) = item { step(total, term) } else { None };
        total = next.unwrap_or(total);
        is_whole = next.is_some();
        is_whole
    });
    is_whole.then_some(total)
}

#[derive(Clone, Copy)]
enum Number {
    Integer(i64),
    Wide(LongDouble),
}

impl Number {
    #[inline]
    fn of(item: Item) -> Option<Self> {
        match item {
            Item::Integer(value) => Some(Self::Integer(value)),
            // What Redis keeps as a double has the value of that double, not of its digits.
            Item::Text(text) => {
                let double = double_of_text(text).map(LongDouble::from);
                double.or_else(|| LongDouble::parse(text)).map(Self::Wide)
            }
        }
    }

    fn wide(self) -> LongDouble {
        match self {
            Self::Integer(value) => value.into(),
            Self::Wide(value) => value,
        }
    }
}

#[inline]
fn truncated(item: Item) -> Option<i64> {
    match item {
        Item::Integer(value) => Some(value),
        Item::Text(_) => Number::of(item)?.wide().truncated(),
    }
}

impl Arithmetic {
    /// The result, if the span has only integers and 64 bits hold every step. It stops at the first
    /// element that says otherwise.
    fn of_integers(self, array: Option<&Array>, span: Span) -> Option<i64> {
        match self {
            Self::Sum => fold_integers(array, span, 0, i64::checked_add),
            Self::Min => fold_integers(array, span, i64::MAX, |total, term| Some(total.min(term))),
            Self::Max => fold_integers(array, span, i64::MIN, |total, term| Some(total.max(term))),
        }
    }

    #[inline]
    fn join(self, total: Number, term: Number) -> Number {
        if let (Number::Integer(total), Number::Integer(term)) = (total, term) {
            let result = match self {
                Self::Sum => total.checked_add(term),
                Self::Min => Some(total.min(term)),
                Self::Max => Some(total.max(term)),
            };
            if let Some(result) = result {
                return Number::Integer(result);
            }
        }
        match self {
            Self::Sum => Number::Wide(total.wide() + term.wide()),
            Self::Min if term.wide() < total.wide() => term,
            Self::Max if term.wide() > total.wide() => term,
            Self::Min | Self::Max => total,
        }
    }
}
