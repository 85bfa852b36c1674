//! The quick way with `long double`s of everyday size.
//!
//! The general software float must allow for zero, infinity and underflow at every step. Numbers that
//! are far from those are read and added with a few integer operations, and round to the same bits.

/// For each power of ten that 64 bits hold, the first 128 bits of its inverse, and their scale.
const INVERSES: [(u128, i32); 20] = {
    let mut inverses = [(0, 0); 20];
    let mut exponent = 0;
    while exponent < inverses.len() {
        let power = 10u64.pow(exponent as u32);
        let divisor = (power << power.leading_zeros()) as u128;
        // Long division of 191 ones.
        let high = (u128::MAX >> 1) / divisor;
        let rest = (u128::MAX >> 1) % divisor;
        let low = (rest << 64 | u64::MAX as u128) / divisor;
        inverses[exponent] = (high << 64 | low, power.leading_zeros() as i32 - 191);
        exponent += 1;
    }
    inverses
};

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
        Self::of_decimal(digits.len() < text.len(), numerator, fraction.len())
    }

    /// The nearest to `numerator / 10^decimals`, unless that is zero or has over 19 decimals.
    ///
    /// The product with the inverse is off by under 2⁻⁶¹ of the last place. The true quotient's rest
    /// is a multiple of `5^-decimals`, so it is at least 2⁻⁴⁶ from a half, and both round alike.
    #[inline]
    pub fn of_decimal(is_negative: bool, numerator: u64, decimals: usize) -> Option<Self> {
        let &(inverse, scale) = INVERSES.get(decimals)?;
        let shift = 63 - numerator.checked_ilog2()?;
        let numerator = u128::from(numerator << shift);
        let product =
            numerator * (inverse >> 64) + ((numerator * u128::from(inverse as u64)) >> 64);
        // Both factors have their top bit set, so the product lacks at most one.
        let spare = u32::from(product >> 127 == 0);
        let scale = scale + 64 - (shift + spare) as i32;
        Some(Self::rounded_aligned(is_negative, product << spare, scale))
    }

    /// The nearest to `magnitude * 2^scale`, which is not zero.
    #[inline]
    pub fn rounded(is_negative: bool, magnitude: u128, scale: i32) -> Self {
        let shift = magnitude.leading_zeros();
        Self::rounded_aligned(is_negative, magnitude << shift, scale - shift as i32)
    }

    /// [`Self::rounded`] for a magnitude whose top bit is set.
    #[inline(always)]
    fn rounded_aligned(is_negative: bool, magnitude: u128, scale: i32) -> Self {
        let kept = (magnitude >> 64) as u64;
        let rounds_up = magnitude as u64 > (1 << 63) - kept % 2;
        match kept.checked_add(rounds_up.into()) {
            Some(significand) => Self { is_negative, significand, scale: scale + 64 },
            None => Self { is_negative, significand: 1 << 63, scale: scale + 65 },
        }
    }

    /// The sum, if 128-bit integers hold it exactly and it is not zero.
    #[inline]
    pub fn add_near(self, other: Self) -> Option<Self> {
        (self.scale.abs_diff(other.scale) <= 60).then_some(())?;
        // Most steps of a long sum keep its sign and its scale.
        if other.scale < self.scale {
            let total = u128::from(self.significand) << 64;
            let term = u128::from(other.significand) << (64 - (self.scale - other.scale));
            let is_opposite = self.is_negative != other.is_negative;
            // A sum that wraps is less than the term, which lacks the top bit.
            let sum = total.wrapping_add(if is_opposite { term.wrapping_neg() } else { term });
            if sum >> 127 == 1 {
                return Some(Self::rounded_aligned(self.is_negative, sum, self.scale - 64));
            }
        }
        let scale = self.scale.min(other.scale);
        let aligned = |term: Self| {
            let magnitude = i128::from(term.significand) << (term.scale - scale);
            if term.is_negative { -magnitude } else { magnitude }
        };
        let sum = aligned(self) + aligned(other);
        (sum != 0).then(|| Self::rounded(sum < 0, sum.unsigned_abs(), scale))
    }
}
