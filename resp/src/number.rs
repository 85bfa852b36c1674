//! Numbers as Redis reads and prints them.

use std::io::Write;
use std::num::NonZeroI32;

use lexical_write_float::format::STANDARD;
use lexical_write_float::{Options, ToLexicalWithOptions};
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round, Status};

/// Redis reads no longer `long double`.
const MAX_FLOAT_LEN: usize = 5 * 1024 - 1;

const SCIENTIFIC: Options = layout(1);
const POSITIONAL: Options = layout(30);
const PRINTED_LEN: usize = POSITIONAL.buffer_size_const::<f64, { STANDARD }>();

/// Reads an integer in its one canonical form: no `+`, no leading zero, no space, no `-0`.
#[inline]
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        b"0" => return Some(0),
        [b'-', b'1'..=b'9', ..] => (true, &text[1..]),
        [b'1'..=b'9', ..] => (false, text),
        _ => return None,
    };
    if digits.len() > 19 {
        return None;
    }
    let magnitude = digits.iter().try_fold(0u64, |total, byte| {
        byte.is_ascii_digit().then(|| total * 10 + u64::from(byte - b'0'))
    })?;
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// A float that has been read.
#[derive(Clone, Copy)]
pub struct Rounded<F> {
    /// Never NaN.
    pub value: F,
    /// False if the digits overflowed to infinity, or underflowed to zero.
    pub is_in_range: bool,
}

/// Reads a decimal or hexadecimal float. Infinity must be spelled out; NaN, and digits that
/// overflow or underflow, are refused.
pub fn parse_f64(text: &[u8]) -> Option<f64> {
    round_to_f64(text).filter(|read| read.is_in_range).map(|read| read.value)
}

/// [`round_to`] a double, quickly if the digits are decimal.
pub fn round_to_f64(text: &[u8]) -> Option<Rounded<f64>> {
    if let Some(integer) = parse_i64(text) {
        return Some(Rounded { value: integer as f64, is_in_range: true });
    }
    let Ok(value) = str::from_utf8(text).ok()?.parse::<f64>() else {
        let Rounded { value, is_in_range } = round_to::<Double>(text)?;
        return Some(Rounded { value: f64::from_bits(value.to_bits() as u64), is_in_range });
    };
    let mut mantissa = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let is_lost =
        (value.is_infinite() || value == 0.0) && mantissa.any(|byte| matches!(byte, b'1'..=b'9'));
    (!value.is_nan()).then_some(Rounded { value, is_in_range: !is_lost })
}

/// Reads what C's `strtod` does, at any precision, except for NaN and leading spaces.
pub fn round_to<F: Float>(text: &[u8]) -> Option<Rounded<F>> {
    let text = str::from_utf8(text).ok().filter(|text| text.len() <= MAX_FLOAT_LEN)?;
    let (is_negative, text) = split_sign(text);
    let signed = |value: F| if is_negative { -value } else { value };
    if text.eq_ignore_ascii_case("inf") || text.eq_ignore_ascii_case("infinity") {
        return Some(Rounded { value: signed(F::INFINITY), is_in_range: true });
    }
    let parsed = F::from_str_r(&normal_form(text)?, Round::NearestTiesToEven).ok()?;
    let vanished = parsed.value.is_zero() && parsed.status != Status::OK;
    let is_in_range = parsed.value.is_finite() && !vanished;
    Some(Rounded { value: signed(parsed.value), is_in_range })
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// Checks an unsigned float, and gives it the exponent that a hexadecimal one must have.
fn normal_form(text: &str) -> Option<String> {
    let (prefix, radix, marker, text) = match text.split_at_checked(2) {
        Some(("0x" | "0X", rest)) => ("0x", 16, 'p', rest),
        _ => ("", 10, 'e', text),
    };
    let (digits, exponent) =
        text.split_once([marker, marker.to_ascii_uppercase()]).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut all_digits = whole.chars().chain(fraction.chars());
    if whole.len() + fraction.len() == 0 || !all_digits.all(|digit| digit.is_digit(radix)) {
        return None;
    }
    Some(format!("{prefix}{digits}{marker}{}", parse_exponent(exponent)?))
}

/// An exponent, capped where no digits could bring the number back into range.
fn parse_exponent(text: &str) -> Option<i32> {
    const CAP: u32 = 100_000;
    let (negative, digits) = split_sign(text);
    let add_digit = |total: u32, digit: char| Some((total * 10 + digit.to_digit(10)?).min(CAP));
    let magnitude = digits.chars().try_fold(0, add_digit).filter(|_| !digits.is_empty())? as i32;
    Some(if negative { -magnitude } else { magnitude })
}

/// A text that reads back as the same float, with the digits and the layout that Redis gives it.
#[derive(Clone, Copy)]
pub struct DoubleText {
    bytes: [u8; 32],
    len: usize,
}

impl AsRef<[u8]> for DoubleText {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// Prints a float: `3`, `0.1`, `1e+30`, `inf`.
pub fn format_f64(value: f64) -> DoubleText {
    let mut bytes = [0; 32];
    let mut rest = &mut bytes[..];
    write_f64(&mut rest, value).expect("32 bytes hold any float");
    DoubleText { len: 32 - rest.len(), bytes }
}

fn write_f64(out: &mut impl Write, value: f64) -> std::io::Result<()> {
    const LARGEST_INTEGER: f64 = (1u64 << 62) as f64;
    if value.is_nan() {
        return out.write_all(b"nan");
    }
    if value.is_sign_negative() {
        out.write_all(b"-")?;
    }
    let value = value.abs();
    if value.is_infinite() {
        return out.write_all(b"inf");
    }
    if value <= LARGEST_INTEGER && (value as u64) as f64 == value {
        return out.write_all(itoa::Buffer::new().format(value as u64).as_bytes());
    }
    let buffer = &mut [0; PRINTED_LEN];
    if (1e-3..1e4).contains(&value) {
        return out.write_all(print(value, &POSITIONAL, buffer).as_bytes());
    }
    let scientific = print(value, &SCIENTIFIC, buffer);
    let (mantissa, exponent) = scientific.split_once('e').expect("the value is far from 1");
    let exponent: i32 = exponent.parse().expect("an exponent is decimal");
    // The power of ten of the last significant digit.
    let scale = exponent + 1 - mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    if (-6..8).contains(&scale) {
        out.write_all(print(value, &POSITIONAL, buffer).as_bytes())
    } else {
        write!(out, "{mantissa}e{exponent:+}")
    }
}

fn print<'a>(value: f64, layout: &Options, buffer: &'a mut [u8; PRINTED_LEN]) -> &'a str {
    let text = value.to_lexical_with_options::<{ STANDARD }>(buffer, layout);
    str::from_utf8(text).expect("a float prints as ASCII")
}

/// Prints an exponent only if it is beyond `reach`, and no `.0`.
const fn layout(reach: i32) -> Options {
    Options::builder()
        .positive_exponent_break(NonZeroI32::new(reach))
        .negative_exponent_break(NonZeroI32::new(-reach))
        .trim_floats(true)
        .build_strict()
}

/// Appends what C's `%.*g` prints, for a `precision` from 1 to 17.
pub fn write_general_float(out: &mut Vec<u8>, number: f64, precision: usize) {
    if number.is_sign_negative() {
        out.push(b'-');
    }
    let number = number.abs();
    if !number.is_finite() {
        return out.extend(if number.is_nan() { b"nan" } else { b"inf" });
    }
    let whole = number as u64;
    if whole as f64 == number && whole < 10u64.pow(precision as u32) {
        return out.extend(itoa::Buffer::new().format(whole).as_bytes());
    }
    // Up to 15 digits that read back as the number are also what rounding it to that many gives.
    if precision <= f64::DIGITS as usize && (1e-4..1e15).contains(&number) {
        let buffer = &mut [0; PRINTED_LEN];
        let short = print(number, &POSITIONAL, buffer);
        if short.trim_start_matches(['0', '.']).bytes().filter(u8::is_ascii_digit).count()
            <= precision
        {
            return out.extend(short.as_bytes());
        }
    }
    let scientific = format!("{number:.*e}", precision - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("`{:e}` prints an exponent");
    let exponent: i32 = exponent.parse().expect("`{:e}` prints a decimal exponent");
    if (-4..precision as i32).contains(&exponent) {
        let decimals = (precision as i32 - 1 - exponent) as usize;
        out.extend(without_trailing_zeros(&format!("{number:.decimals$}")).as_bytes());
    } else {
        out.extend(format!("{}e{exponent:+03}", without_trailing_zeros(mantissa)).as_bytes());
    }
}

fn without_trailing_zeros(digits: &str) -> &str {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_have_one_form() {
        for value in [0, 7, -7, 1234567890, i64::MAX, i64::MIN] {
            assert_eq!(parse_i64(value.to_string().as_bytes()), Some(value));
        }
        for text in ["", "-", "-0", "01", "+1", " 1", "1 ", "1.0", "9223372036854775808"] {
            assert_eq!(parse_i64(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn floats_must_be_in_range() {
        assert_eq!(parse_f64(b"+inf"), Some(f64::INFINITY));
        assert_eq!(parse_f64(b"0e5"), Some(0.0));
        assert_eq!(parse_f64(b"-0X1.8p1"), Some(-3.0));
        assert_eq!(parse_f64(b"0x7fffffffffffff"), Some((1u64 << 55) as f64));
        for text in ["", "nan", " 1", "1 ", "1e999", "1e-999", "x", "0x", "0x1p9999", "0xap-9999"] {
            assert_eq!(parse_f64(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn the_general_form_is_that_of_c() {
        for (value, precision, text) in [
            (0.123, 14, "0.123"),
            (0.0001, 14, "0.0001"),
            (0.000_012_5, 14, "1.25e-05"),
            (0.1 + 0.2, 14, "0.3"),
            (0.1, 17, "0.10000000000000001"),
            (-1234.5, 5, "-1234.5"),
            (1234.5, 3, "1.23e+03"),
            (1000.0, 3, "1e+03"),
        ] {
            let mut out = Vec::new();
            write_general_float(&mut out, value, precision);
            assert_eq!(str::from_utf8(&out), Ok(text));
        }
    }

    #[test]
    fn floats_print_as_in_redis() {
        for (value, text) in [
            (3.0, "3"),
            (-0.0, "-0"),
            (0.1 + 0.2, "0.30000000000000004"),
            (123456.789, "123456.789"),
            (1e-6, "0.000001"),
            (1e-7, "1e-7"),
            (1e30, "1e+30"),
            (1e23, "99999999999999990000000"),
            (5e-324, "5e-324"),
            (12345678901234567e4, "123456789012345670000"),
            (f64::MIN, "-1.7976931348623157e+308"),
            (f64::NEG_INFINITY, "-inf"),
        ] {
            assert_eq!(str::from_utf8(format_f64(value).as_ref()), Ok(text));
        }
    }
}
