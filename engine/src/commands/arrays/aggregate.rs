//! AROP: one figure from a range of an array.
//!
//! Redis computes in C's `long double`, which Pinion has only in software. That holds every integer
//! of 64 bits exactly, so integers are dealt with as such for as long as nothing else has come.

use std::hint::select_unpredictable;
use std::ops::{BitAnd, BitOr, BitXor};

use pinion_resp::Reply;

use super::{READER, Span};
use crate::commands::strings::{LongDouble, Unpacked};
use crate::types::Array;
use crate::types::array::{Decimal, Digits, Item, double_of_text};
use crate::{Args, Arity, Command, CommandResult, Context, Error};

pub const COMMANDS: &[Command] = &[AROP];

/// A result from here up is printed with an exponent.
const PRINTED_IN_FULL: u64 = 10u64.pow(17);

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
    let key = args.key()?;
    let span = Span::parse(&mut args)?;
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
            let mut count = 0;
            span.walk(array, |_, item| {
                count += usize::from(item == wanted);
                true
            });
            reply.count(count);
        }
        Operation::Bitwise(join) => match combine_bits(array, span, join) {
            Some(bits) => reply.integer(bits),
            None => reply.null(),
        },
        Operation::Arithmetic(how) => {
            let result = array.and_then(|array| how.of_integers(array, span)).map(Number::Integer);
            match result.or_else(|| how.of_numbers(array, span)) {
                Some(Number::Integer(value)) if value.unsigned_abs() < PRINTED_IN_FULL => {
                    reply.bulk_integer(value);
                }
                result => reply.bulk_or_null(result.map(|number| number.wide().to_general_text())),
            }
        }
    }
    Ok(())
}

/// Joins the whole parts of the elements that are numbers.
fn combine_bits(array: Option<&Array>, span: Span, join: fn(i64, i64) -> i64) -> Option<i64> {
    let mut total = None;
    span.walk(array, |_, item| {
        if let Some(term) = truncated(item) {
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
    #[inline(always)]
    fn of(item: Item) -> Option<Self> {
        match item {
            Item::Integer(value) => Some(Self::Integer(value)),
            Item::Decimal(decimal) if let Some(value) = value_of(decimal) => {
                Some(Self::Everyday(value))
            }
            _ => any_number(item.bytes(&mut Digits::default())).map(Self::Wide),
        }
    }

    #[inline(always)]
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

/// [`any_number`] without the printing of a double that it takes, unless only that can tell.
///
/// A double prints as the shortest text that reads back as it, unless that text lies almost halfway to
/// the next double. With up to 15 digits and no needless zero, a decimal's text is the shortest.
#[inline(always)]
fn value_of(decimal: Decimal) -> Option<Unpacked> {
    /// The bits of a significand that a double lacks.
    const EXTRA_BITS: u32 = 11;
    const HALF: u64 = 1 << (EXTRA_BITS - 1);
    const ALMOST: u64 = 32;
    let units = decimal.units();
    let exact = Unpacked::of_decimal(units < 0, units.unsigned_abs(), decimal.decimals())?;
    let extra = exact.significand % (2 * HALF);
    let (as_double, carries) = (exact.significand - extra + HALF).overflowing_add(HALF);
    let as_double = if extra > HALF { as_double } else { exact.significand - extra };
    // A text that ends in zero is either padded, and so kept as it is, or a whole number.
    let is_kept_as_double = (units % 10 != 0) & (as_double >> EXTRA_BITS).is_multiple_of(4);
    if carries | (extra == HALF) | (is_kept_as_double & (extra.abs_diff(HALF) <= ALMOST)) {
        return None;
    }
    // It holds for one number in four, at random.
    let significand = select_unpredictable(is_kept_as_double, as_double, exact.significand);
    Some(Unpacked { significand, ..exact })
}

#[inline]
fn truncated(item: Item) -> Option<i64> {
    match item {
        Item::Integer(value) => Some(value),
        _ => Number::of(item)?.wide().truncated(),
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

    fn of_numbers(self, array: Option<&Array>, span: Span) -> Option<Number> {
        let mut total = None;
        // While it is a sum of everyday size, it is kept here, where the compiler has it in registers.
        let mut sum = None::<Unpacked>;
        span.walk(
            array,
            #[inline(always)]
            |_, item| {
                let Some(term) = Number::of(item) else { return true };
                if let Some(so_far) = sum
                    && let Some(term) = term.unpacked()
                    && let Some(raised) = so_far.add_near(term)
                {
                    sum = Some(raised);
                    return true;
                }
                let so_far = sum.map(Number::Everyday).or(total);
                total = Some(so_far.map_or(term, |so_far| self.join(so_far, term)));
                sum = match (self, total) {
                    (Self::Sum, Some(Number::Everyday(sum))) => Some(sum),
                    _ => None,
                };
                true
            },
        );
        sum.map(Number::Everyday).or(total)
    }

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
    fn a_decimal_has_the_value_that_the_general_way_gives() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let mut quick_count = 0;
        for _ in 0..100_000 {
            let [whole, fraction] = [rng.usize(0..12), rng.usize(0..9)]
                .map(|len| String::from_iter((0..len).map(|_| rng.digit(10))));
            let text = format!("{}{whole}.{fraction}", if rng.bool() { "-" } else { "" });
            if let Item::Decimal(decimal) = Item::new(text.as_bytes())
                && let Some(quick) = value_of(decimal)
            {
                assert_eq!(Some(quick.into()), any_number(text.as_bytes()), "{text}");
                quick_count += 1;
            }
        }
        assert!(quick_count > 40_000, "{quick_count}");
    }
}
