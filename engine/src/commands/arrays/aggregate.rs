//! AROP: one figure from a range of an array.
//!
//! Redis computes in C's `long double`, which Pinion has only in software. That holds every integer
//! of 64 bits exactly, so integers are dealt with as such for as long as nothing else has come.

use std::ops::{BitAnd, BitOr, BitXor};

use pinion_resp::Reply;

use super::{READER, Span};
use crate::commands::strings::{LongDouble, Unpacked};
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
            let result = array.and_then(|array| how.of_integers(array, span)).map(Number::Integer);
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

#[derive(Clone, Copy)]
enum Number {
    Integer(i64),
    Everyday(Unpacked),
    Wide(LongDouble),
}

impl Number {
    #[inline]
    fn of(item: Item) -> Option<Self> {
        match item {
            Item::Integer(value) => Some(Self::Integer(value)),
            Item::Text(text) => {
                short_decimal(text).map(Self::Everyday).or_else(|| any_number(text).map(Self::Wide))
            }
        }
    }

    #[inline]
    fn unpacked(self) -> Option<Unpacked> {
        match self {
            Self::Integer(value) => Unpacked::of_integer(value),
            Self::Everyday(value) => Some(value),
            Self::Wide(value) => value.unpacked(),
        }
    }

    fn wide(self) -> LongDouble {
        match self {
            Self::Integer(value) => value.into(),
            Self::Everyday(value) => value.into(),
            Self::Wide(value) => value,
        }
    }
}

/// What Redis keeps as a double has the value of that double, not of its digits.
fn any_number(text: &[u8]) -> Option<LongDouble> {
    double_of_text(text).map(LongDouble::from).or_else(|| LongDouble::parse(text))
}

/// [`any_number`] for a text such as a price, without the printing of a double that it takes.
///
/// A double prints as the shortest text that reads back as it, unless that text lies almost halfway to
/// the next double. With up to 15 digits and no needless zero, this text is the shortest.
#[inline]
fn short_decimal(text: &[u8]) -> Option<Unpacked> {
    /// The bits of a significand that a double lacks.
    const EXTRA_BITS: u32 = 11;
    const HALF: u64 = 1 << (EXTRA_BITS - 1);
    const ALMOST: u64 = 32;
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    // More than six decimals may print with an exponent.
    let is_short = digits.len() <= 16 && digits.iter().rev().take(7).any(|&byte| byte == b'.');
    let is_usual = matches!(digits, [b'1'..=b'9', .., b'0'..=b'9'] | [b'0', b'.', _, ..]);
    let exact = (is_short && is_usual).then(|| Unpacked::parse_short_fraction(text))??;
    // Such a text is either padded, and so kept as it is, or a whole number.
    if digits.ends_with(b"0") {
        return Some(exact);
    }
    let extra = exact.significand % (2 * HALF);
    (extra.abs_diff(HALF) > ALMOST).then_some(())?;
    let double = (exact.significand >> EXTRA_BITS) + u64::from(extra > HALF);
    let scale = exact.scale + EXTRA_BITS as i32;
    Some(if double.is_multiple_of(4) {
        Unpacked::rounded(exact.is_negative, double.into(), scale)
    } else {
        exact
    })
}

#[inline]
fn truncated(item: Item) -> Option<i64> {
    match item {
        Item::Integer(value) => Some(value),
        Item::Text(_) => Number::of(item)?.wide().truncated(),
    }
}

impl Arithmetic {
    /// The result, if the span has elements, all are integers, and 64 bits hold every step.
    fn of_integers(self, array: &Array, span: Span) -> Option<i64> {
        let indexes = span.indexes();
        array.range(indexes.clone()).next()?;
        match self {
            // A step downwards is the total less a step upwards, so the 64 bits and the sign of a
            // `long double` hold that too. The direction then makes no difference.
            Self::Sum => array.fold_integers(indexes, 0, i64::checked_add),
            Self::Min => {
                array.fold_integers(indexes, i64::MAX, |total, term| Some(total.min(term)))
            }
            Self::Max => {
                array.fold_integers(indexes, i64::MIN, |total, term| Some(total.max(term)))
            }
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
            Self::Sum => {
                match total.unpacked().zip(term.unpacked()).and_then(|(a, b)| a.add_near(b)) {
                    Some(sum) => Number::Everyday(sum),
                    None => Number::Wide(total.wide() + term.wide()),
                }
            }
            Self::Min if term.wide() < total.wide() => term,
            Self::Max if term.wide() > total.wide() => term,
            Self::Min | Self::Max => total,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_decimal_has_the_value_that_the_general_way_gives() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let mut quick_count = 0;
        for _ in 0..100_000 {
            let [whole, fraction] = [rng.usize(0..12), rng.usize(0..9)]
                .map(|len| String::from_iter((0..len).map(|_| rng.digit(10))));
            let text = format!("{}{whole}.{fraction}", if rng.bool() { "-" } else { "" });
            if let Some(quick) = short_decimal(text.as_bytes()) {
                assert_eq!(Some(quick.into()), any_number(text.as_bytes()), "{text}");
                quick_count += 1;
            }
        }
        assert!(quick_count > 40_000, "{quick_count}");
    }
}
