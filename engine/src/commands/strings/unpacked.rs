//! The quick way with `long double`s of everyday size.
//!
//! The general software float must allow for zero, infinity and underflow at every step. Numbers that
//! are far from those are read and added with a few integer operations, and round to the same bits.

use std::cmp::Ordering;

/// `significand * 2^scale`. The significand's top bit is set.
#[derive(Clone, Copy)]
pub struct Unpacked {
    pub is_negative: bool,
    pub significand: u64,
    pub scale: i32,
}

impl Unpacked {
    /// `None` for zero.
    #[inline]
    pub fn of_integer(value: i64) -> Option<Self> {
        (value != 0).then(|| Self::rounded(value < 0, value.unsigned_abs().into(), 0))
    }

    /// Reads digits with a point among them, if they fit in 64 bits and are not all zeros.
    #[inline]
    pub fn parse_short_fraction(text: &[u8]) -> Option<Self> {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let point = digits.iter().take(20).position(|&byte| byte == b'.')?;
        let (whole, fraction) = (&digits[..point], &digits[point + 1..]);
        let append = |sum: u64, &digit: &u8| {
            sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
        };
        let numerator = fraction.iter().try_fold(whole.iter().try_fold(0, append)?, append)?;
        let denominator = 10u64.checked_pow(fraction.len().try_into().ok()?)?;
        // With both aligned, the quotient has just 64 bits, and one machine division gives it.
        let numerator_shift = 63 - numerator.checked_ilog2()?;
        let denominator_shift = denominator.leading_zeros();
        let numerator = numerator << numerator_shift;
        let denominator = denominator << denominator_shift;
        let shift = 63 + i32::from(numerator < denominator);
        let scaled = u128::from(numerator) << shift;
        let quotient = scaled / u128::from(denominator);
        let twice_rest = 2 * (scaled - quotient * u128::from(denominator));
        // Two more bits say whether the rest is below, at or above a half.
        let rounding = match twice_rest.cmp(&denominator.into()) {
            Ordering::Less => 0,
            Ordering::Equal => 2,
            Ordering::Greater => 3,
        };
        let scale = denominator_shift as i32 - numerator_shift as i32 - shift - 2;
        Some(Self::rounded(digits.len() < text.len(), quotient << 2 | rounding, scale))
    }

    /// The nearest to `magnitude * 2^scale`, which is not zero.
    #[inline]
    pub fn rounded(is_negative: bool, magnitude: u128, scale: i32) -> Self {
        let shift = magnitude.leading_zeros();
        let aligned = magnitude << shift;
        let (kept, dropped) = (aligned >> 64, aligned as u64);
        let kept = kept + u128::from(dropped > (1 << 63) - (kept % 2) as u64);
        let carry = (kept >> 64) as i32;
        Self {
            is_negative,
            significand: (kept >> carry) as u64,
            scale: scale + 64 - shift as i32 + carry,
        }
    }

    /// The sum, if 128-bit integers hold it exactly and it is not zero.
    #[inline]
    pub fn add_near(self, other: Self) -> Option<Self> {
        (self.scale.abs_diff(other.scale) <= 60).then_some(())?;
        let scale = self.scale.min(other.scale);
        let aligned = |term: Self| {
            let magnitude = i128::from(term.significand) << (term.scale - scale);
            if term.is_negative { -magnitude } else { magnitude }
        };
        let sum = aligned(self) + aligned(other);
        (sum != 0).then(|| Self::rounded(sum < 0, sum.unsigned_abs(), scale))
    }
}
