//! An integer of any width at any bit of a string.

use pinion_resp::number::parse_i64;

use crate::types::{Text, TextRef};

/// What becomes of a value that a field cannot hold.
#[derive(Clone, Copy)]
pub enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

/// A type from `i1` to `i64` or from `u1` to `u63`.
#[derive(Clone, Copy)]
pub struct Width {
    signed: bool,
    pub bits: usize,
}

impl Width {
    pub fn parse(word: &[u8]) -> Option<Self> {
        let (signed, max_bits, digits) = match word {
            [b'i', digits @ ..] => (true, 64, digits),
            [b'u', digits @ ..] => (false, 63, digits),
            _ => return None,
        };
        let bits = parse_i64(digits).filter(|bits| (1..=max_bits).contains(bits))?;
        Some(Self { signed, bits: bits as usize })
    }

    fn min(self) -> i128 {
        if self.signed { -(1 << (self.bits - 1)) } else { 0 }
    }

    fn max(self) -> i128 {
        self.min() + self.mask()
    }

    fn mask(self) -> i128 {
        (1 << self.bits) - 1
    }

    /// The value of this type that has the same low bits.
    fn wrap(self, value: i128) -> i64 {
        ((value.wrapping_sub(self.min()) & self.mask()) + self.min()) as i64
    }

    pub fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let nearest = value.clamp(self.min(), self.max());
        match overflow {
            Overflow::Wrap => Some(self.wrap(value)),
            Overflow::Saturate => Some(nearest as i64),
            Overflow::Fail => (nearest == value).then_some(nearest as i64),
        }
    }

    /// What SET's argument stands for. Redis takes some negative numbers as too large, and a Redis
    /// replica must saturate the same way: all of them for an unsigned field, and for a signed one
    /// those whose distance to its maximum overflows.
    pub fn interpret(self, value: i64) -> i128 {
        let distant = self.bits < 64 && self.max() - i128::from(value) > i64::MAX.into();
        if !self.signed || distant { (value as u64).into() } else { value.into() }
    }
}

#[derive(Clone, Copy)]
pub struct Field {
    pub width: Width,
    pub offset: usize,
}

impl Field {
    /// The length of the shortest string that holds the field.
    pub fn end_byte(self) -> usize {
        (self.offset + self.width.bits).div_ceil(8)
    }

    /// Bits past the end of `text` are zero.
    pub fn get(self, text: TextRef) -> i64 {
        self.width.wrap(self.window(text) >> self.shift())
    }

    pub fn set(self, text: &mut Text, value: i64) {
        let mask = self.width.mask() << self.shift();
        let window = self.window(text.view()) & !mask | i128::from(value) << self.shift() & mask;
        let start = self.offset / 8;
        text.write(start, &window.to_be_bytes()[..self.end_byte() - start]);
    }

    /// The bytes that the field covers, as the highest of a number.
    fn window(self, text: TextRef) -> i128 {
        let mut window = [0; 16];
        for (byte, index) in window.iter_mut().zip(self.offset / 8..self.end_byte()) {
            *byte = text.byte(index);
        }
        i128::from_be_bytes(window)
    }

    /// Where in its window the field's lowest bit is.
    fn shift(self) -> usize {
        128 - self.offset % 8 - self.width.bits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_holds_its_value_and_touches_no_other_bit() {
        for seed in 0..1000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let signed = rng.bool();
            let width = Width { signed, bits: rng.usize(1..=63 + usize::from(signed)) };
            let field = Field { width, offset: rng.usize(..64) };
            let value = rng.i128(width.min()..=width.max()) as i64;
            let before = rng.u128(..);
            let mut text = Text::from(&before.to_be_bytes()[..]);
            field.set(&mut text, value);
            let bytes = text.view().head().try_into().unwrap();
            assert_eq!(field.get(text.view()), value, "seed {seed}");
            let own_bits = u128::MAX << (128 - width.bits) >> field.offset;
            assert_eq!((u128::from_be_bytes(bytes) ^ before) & !own_bits, 0, "seed {seed}");
        }
    }
}
