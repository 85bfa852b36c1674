//! C's `long double` on x86-64, in which Redis adds decimal numbers. It is done in software, so
//! that every machine gives the same digits.

use std::io::Write;
use std::ops::{Add, Neg};

use pinion_resp::number::{parse_i64, round_to};
use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use super::unpacked::Unpacked;

const DECIMALS: usize = 17;
const DECIMAL_SCALE: u128 = 10u128.pow(DECIMALS as u32);
/// The stored exponent of a number whose 64-bit significand is its value.
const INTEGER_EXPONENT: i32 = 16_383 + 63;

/// An 80-bit float. Only `+` can give NaN.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    pub fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    /// Reads a decimal or hexadecimal number, or infinity. NaN, spaces, and digits that overflow or
    /// that underflow to zero are refused.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if let Some(integer) = parse_i64(text) {
            return Some(integer.into());
        }
        let general =
            || round_to(text).filter(|read| read.is_in_range).map(|read| Self(read.value));
        Self::parse_short_fraction(text).or_else(general)
    }

    /// The number in parts, if it is far from both zero and infinity.
    #[inline]
    pub fn unpacked(self) -> Option<Unpacked> {
        let bits = self.0.to_bits();
        let exponent = (bits >> 64) as i32 & 0x7fff;
        (1000..31_000).contains(&exponent).then_some(Unpacked {
            is_negative: self.0.is_negative(),
            significand: bits as u64,
            scale: exponent - INTEGER_EXPONENT,
        })
    }

    fn parse_short_fraction(text: &[u8]) -> Option<Self> {
        Unpacked::parse_short_fraction(text).map(Self::from)
    }

    #[inline]
    fn add_near(self, other: Self) -> Option<Self> {
        self.unpacked()?.add_near(other.unpacked()?).map(Self::from)
    }

    /// The whole part, if that fits.
    pub fn truncated(self) -> Option<i64> {
        let fits = (Self::from(i64::MIN)..=Self::from(i64::MAX)).contains(&self);
        fits.then(|| self.0.to_i128(64).value as i64)
    }

    /// Prints as C's `%.17Lg` does.
    pub fn to_general_text(self) -> String {
        let sign = if self.0.is_negative() { "-" } else { "" };
        match self.0 {
            value if value.is_nan() => return "nan".into(),
            value if value.is_infinite() => return format!("{sign}inf"),
            value if value.is_zero() => return format!("{sign}0"),
            _ => {}
        }
        let (digits, exponent) = self.significant_digits();
        let pad = |count: i32| "0".repeat(count as usize);
        let split = |whole: usize| match digits.split_at(whole) {
            (whole, "") => whole.to_owned(),
            (whole, fraction) => format!("{whole}.{fraction}"),
        };
        match exponent {
            ..-4 | 17.. => format!("{sign}{}e{exponent:+03}", split(1)),
            ..0 => format!("{sign}0.{}{digits}", pad(-exponent - 1)),
            _ if digits.len() as i32 > exponent => {
                format!("{sign}{}", split(exponent as usize + 1))
            }
            _ => format!("{sign}{digits}{}", pad(exponent + 1 - digits.len() as i32)),
        }
    }

    /// The first 17 digits, rounded and without trailing zeros, and the first one's power of ten.
    fn significant_digits(self) -> (String, i32) {
        let bits = self.0.to_bits();
        let shift = ((bits >> 64) as i32 & 0x7fff).max(1) - INTEGER_EXPONENT;
        // A half is five tenths.
        let mut all = Vec::new();
        write_product(&mut all, bits as u64, if shift < 0 { 5 } else { 2 }, shift.unsigned_abs());
        let all = &all[all.iter().take_while(|&&digit| digit == b'0').count()..];
        let (kept, rest) = all.split_at(DECIMALS.min(all.len()));
        let kept = parse_i64(kept).expect("17 digits fit");
        let rounds_up = match rest {
            [b'5', after @ ..] => kept % 2 == 1 || after.iter().any(|&digit| digit != b'0'),
            _ => rest.first() > Some(&b'5'),
        };
        let digits = (kept + i64::from(rounds_up)).to_string();
        let exponent = (digits.len() + rest.len()) as i32 - 1 + shift.min(0);
        (digits.trim_end_matches('0').into(), exponent)
    }

    /// The sum, if it is finite.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Some((self.0 + other.0).value).filter(|sum| sum.is_finite()).map(Self)
    }

    pub fn is_infinite(self) -> bool {
        self.0.is_infinite()
    }

    /// Prints with 17 decimals and no exponent, and drops trailing zeros.
    pub fn to_text(self) -> Vec<u8> {
        let bits = self.0.to_bits();
        let (significand, exponent) = (bits as u64, (bits >> 64) as i32 & 0x7fff);
        let mut text = Vec::with_capacity(24);
        text.extend(self.0.is_negative().then_some(b'-'));
        match exponent - INTEGER_EXPONENT {
            _ if self.is_infinite() => text.extend(b"inf"),
            shift @ 0.. => write_product(&mut text, significand, 2, shift.unsigned_abs()),
            shift => write_shifted_right(&mut text, significand, shift.unsigned_abs()),
        }
        if text == b"-0" {
            text.remove(0);
        }
        text
    }
}

impl From<i64> for LongDouble {
    fn from(integer: i64) -> Self {
        Self(X87DoubleExtended::from_i128(integer.into()).value)
    }
}

impl From<Unpacked> for LongDouble {
    #[inline]
    fn from(Unpacked { is_negative, significand, scale }: Unpacked) -> Self {
        let top = u128::from(is_negative) << 15 | (INTEGER_EXPONENT + scale) as u128;
        Self(X87DoubleExtended::from_bits(top << 64 | u128::from(significand)))
    }
}

impl From<f64> for LongDouble {
    fn from(double: f64) -> Self {
        Self(Double::from_bits(double.to_bits().into()).convert(&mut false).value)
    }
}

impl Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.add_near(other).unwrap_or_else(|| Self((self.0 + other.0).value))
    }
}

impl Neg for LongDouble {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

/// Writes `significand / 2^shift`, rounded to the nearest even last decimal.
fn write_shifted_right(text: &mut Vec<u8>, significand: u64, shift: u32) {
    // The product has at most 121 bits, so any longer shift rounds it to zero as well.
    let (product, shift) = (u128::from(significand) * DECIMAL_SCALE, shift.min(123));
    let odd = product >> shift & 1;
    let scaled = (product + (1 << (shift - 1)) - 1 + odd) >> shift;
    let (whole, fraction) = ((scaled / DECIMAL_SCALE) as u64, (scaled % DECIMAL_SCALE) as u64);
    text.extend(itoa::Buffer::new().format(whole).as_bytes());
    if fraction > 0 {
        write!(text, ".{fraction:0DECIMALS$}").expect("a vector takes any write");
        while text.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// Writes `significand * base^power`, which may have thousands of digits.
fn write_product(text: &mut Vec<u8>, significand: u64, base: u64, mut power: u32) {
    const LIMB: u64 = 1_000_000_000;
    // Nine digits each, the lowest first.
    let mut limbs = vec![significand % LIMB, significand / LIMB % LIMB, significand / LIMB / LIMB];
    while power > 0 {
        let (step, mut carry) = (power.min(LIMB.ilog(base)), 0);
        for limb in &mut limbs {
            let wide = *limb * base.pow(step) + carry;
            (*limb, carry) = (wide % LIMB, wide / LIMB);
        }
        limbs.extend((carry > 0).then_some(carry));
        power -= step;
    }
    for (index, limb) in limbs.iter().rev().enumerate() {
        let width = if index == 0 { 0 } else { 9 };
        write!(text, "{limb:0width$}").expect("a vector takes any write");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reprinted(text: &str) -> Option<String> {
        LongDouble::parse(text.as_bytes())
            .map(|number| String::from_utf8(number.to_text()).unwrap())
    }

    #[test]
    fn numbers_print_as_in_redis() {
        for (given, printed) in [
            ("+5.", "5"),
            (".5e1", "5"),
            ("-1e-30", "0"),
            ("1e-4940", "0"),
            ("0e99999999999999999999", "0"),
            ("0x1.8p1", "3"),
            ("-0X10", "-16"),
            ("1e30", "1000000000000000000024696061952"),
            ("-Infinity", "-inf"),
        ] {
            assert_eq!(reprinted(given).as_deref(), Some(printed), "{given}");
        }
    }

    #[test]
    fn short_fractions_read_as_in_the_general_way() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut text = format!("{:019}", rng.u64(1..10u64.pow(19)) >> rng.u32(..40) | 1);
            text.insert(rng.usize(..=19), '.');
            let expected = round_to(text.as_bytes()).map(|read| LongDouble(read.value));
            assert_eq!(LongDouble::parse_short_fraction(text.as_bytes()), expected, "{text}");
        }
    }

    #[test]
    fn near_numbers_add_as_in_the_general_way() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let [a, b] = [(); 2].map(|()| {
                let significand = [rng.u64(1..), u64::MAX, rng.u64(1..9)][rng.usize(..3)];
                LongDouble::from(Unpacked::rounded(
                    rng.bool(),
                    significand.into(),
                    rng.i32(-40..40),
                ))
            });
            assert_eq!((a + b).0.to_bits(), (a.0 + b.0).value.to_bits(), "{a:?} {b:?}");
        }
    }

    #[test]
    fn the_general_form_is_that_of_doubles() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let digits = (rng.i64(..) >> rng.u32(..64)) as f64;
            let (double, mut expected) = (digits * 2f64.powi(rng.i32(-90..20)), Vec::new());
            pinion_resp::number::write_general_float(&mut expected, double, 17);
            assert_eq!(LongDouble::from(double).to_general_text().as_bytes(), expected);
        }
    }

    #[test]
    fn malformed_and_unrepresentable_numbers_are_refused() {
        let too_long = format!("0.{}", "1".repeat(5 * 1024));
        for text in ["", ".", "-", "1e", "e1", " 1", "1 ", "--1", "1.2.3", "nan", "0x", "1e5000"] {
            assert_eq!(reprinted(text), None, "{text:?}");
        }
        for text in ["1e-5000", "1e99999999999999999999", "0x1p-99999", "é", &too_long] {
            assert_eq!(reprinted(text), None, "{text:?}");
        }
    }

    #[test]
    fn doubles_print_as_the_standard_library_prints_them() {
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (significand, exponent) =
                (rng.u64(1..1 << 53) >> rng.u32(..53), rng.i32(-130..200));
            let exact = format!("{:.17}", significand as f64 * 2f64.powi(exponent));
            let expected = exact.trim_end_matches('0').trim_end_matches('.');
            let printed = reprinted(&format!("0x{significand:x}p{exponent}"));
            assert_eq!(printed.as_deref(), Some(expected), "seed {seed}");
        }
    }
}
