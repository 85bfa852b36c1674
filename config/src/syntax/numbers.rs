//! Integers, probabilities and sizes.

use std::fmt::Display;

use pinion_resp::number::{format_f64, parse_f64, parse_i64};

use super::{Invalid, Scalar, to_word};
use crate::{ClientMemoryLimit, host};

// Upper bounds, named after the types that set them in Redis.
pub const INT: i128 = i32::MAX as i128;
pub const UINT: i128 = u32::MAX as i128;
pub const LONG: i128 = i64::MAX as i128;
pub const ULONG: i128 = u64::MAX as i128;

pub const PORT: Int = Int(0, 65535);

/// A decimal integer between two bounds, inclusive.
pub struct Int(pub i128, pub i128);

impl<T: TryFrom<i128> + Display> Scalar<T> for Int {
    fn parse(&self, word: &[u8]) -> Result<T, Invalid> {
        let number = parse_i64(word).ok_or("argument couldn't be parsed into an integer")?;
        within(number.into(), self.0, self.1)
    }

    fn print(&self, value: &T) -> Vec<u8> {
        to_word(value)
    }

    fn describe(&self) -> String {
        match *self {
            Self(min, _) if min < -INT => "integer".into(),
            Self(min, INT..) => format!("{min} or more"),
            Self(min, max) => format!("{min} to {max}"),
        }
    }
}

/// An [`Int`] that is refused in the words of Redis's modules.
pub struct ModuleInt(pub i128, pub i128);

impl<T: TryFrom<i128> + Display> Scalar<T> for ModuleInt {
    fn parse(&self, word: &[u8]) -> Result<T, Invalid> {
        let Self(min, max) = *self;
        let refusal = |_| format!("the value must be in the range [{min}, {max}]").into();
        Int(min, max).parse(word).map_err(refusal)
    }

    fn print(&self, value: &T) -> Vec<u8> {
        to_word(value)
    }

    fn describe(&self) -> String {
        Scalar::<T>::describe(&Int(self.0, self.1))
    }
}

/// A number between 0 and 1, and neither of them.
pub struct Probability;

impl Scalar<f64> for Probability {
    fn parse(&self, word: &[u8]) -> Result<f64, Invalid> {
        let number = parse_f64(word).filter(|&number| number > 0.0 && number < 1.0);
        Ok(number.ok_or("the value must be in the range (0, 1)")?)
    }

    fn print(&self, value: &f64) -> Vec<u8> {
        format_f64(*value).as_ref().to_vec()
    }

    fn describe(&self) -> String {
        "above 0 and below 1".into()
    }
}

/// A number of bytes between two bounds, with an optional unit.
pub struct Memory(pub i128, pub i128);

impl<T: TryFrom<i128> + Display> Scalar<T> for Memory {
    fn parse(&self, word: &[u8]) -> Result<T, Invalid> {
        let bytes = parse_size(word).ok_or("argument must be a memory value")?;
        within(bytes.into(), self.0, self.1)
    }

    fn print(&self, value: &T) -> Vec<u8> {
        to_word(value)
    }

    fn describe(&self) -> String {
        if self.0 > 1 { format!("size, {} or more", self.0) } else { "size".into() }
    }
}

/// File permission bits.
pub struct Octal;

impl Scalar<u32> for Octal {
    fn parse(&self, word: &[u8]) -> Result<u32, Invalid> {
        match str::from_utf8(word).map(|text| u32::from_str_radix(text, 8)) {
            Ok(Ok(mode @ ..=0o777)) => Ok(mode),
            Ok(Ok(_)) => Err("argument must be between 0 and 777 inclusive".into()),
            _ => Err("argument couldn't be parsed as an octal number".into()),
        }
    }

    fn print(&self, value: &u32) -> Vec<u8> {
        format!("{value:o}").into_bytes()
    }

    fn describe(&self) -> String {
        "octal, 0 to 777".into()
    }
}

/// A number that is accepted outside two bounds, and moved inside them.
pub struct Clamp<S>(pub S, pub u64, pub u64);

impl<S: Scalar<u64>> Scalar<u64> for Clamp<S> {
    fn parse(&self, word: &[u8]) -> Result<u64, Invalid> {
        Ok(self.0.parse(word)?.clamp(self.1, self.2))
    }

    fn print(&self, value: &u64) -> Vec<u8> {
        self.0.print(value)
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}

/// A size, or a percentage of `maxmemory`.
pub struct MemoryOrPercent;

impl Scalar<ClientMemoryLimit> for MemoryOrPercent {
    fn parse(&self, word: &[u8]) -> Result<ClientMemoryLimit, Invalid> {
        match (parse_size(word), parse_percent(word)?) {
            (Some(0), _) | (_, Some(0)) => Ok(ClientMemoryLimit::Unlimited),
            (Some(bytes), _) => within(bytes.into(), 0, LONG).map(ClientMemoryLimit::Bytes),
            (_, Some(percent)) => Ok(ClientMemoryLimit::Percent(percent)),
            _ => Err("argument must be a memory or percent value".into()),
        }
    }

    fn print(&self, value: &ClientMemoryLimit) -> Vec<u8> {
        match value {
            ClientMemoryLimit::Unlimited => to_word(0),
            ClientMemoryLimit::Bytes(bytes) => to_word(bytes),
            ClientMemoryLimit::Percent(percent) => format!("{percent}%").into_bytes(),
        }
    }

    fn describe(&self) -> String {
        "size or percentage".into()
    }
}

/// A size, or a percentage of the memory that the process may use, which becomes a size at once.
pub struct MemoryBudget;

impl Scalar<u64> for MemoryBudget {
    fn parse(&self, word: &[u8]) -> Result<u64, Invalid> {
        match parse_percent(word)? {
            Some(percent) => Ok(host::memory_limit_bytes() / 100 * u64::from(percent)),
            None => Memory(0, ULONG).parse(word),
        }
    }

    fn print(&self, value: &u64) -> Vec<u8> {
        to_word(value)
    }

    fn describe(&self) -> String {
        "size or percentage".into()
    }
}

/// `None` if the word is no percentage.
pub(crate) fn parse_percent(word: &[u8]) -> Result<Option<u8>, Invalid> {
    match word.strip_suffix(b"%").and_then(parse_i64) {
        Some(percent @ 0..=100) => Ok(Some(percent as u8)),
        Some(101..) => Err("percentage argument must be less or equal to 100".into()),
        _ => Ok(None),
    }
}

fn within<T: TryFrom<i128>>(number: i128, min: i128, max: i128) -> Result<T, Invalid> {
    T::try_from(number)
        .ok()
        .filter(|_| (min..=max).contains(&number))
        .ok_or_else(|| format!("argument must be between {min} and {max} inclusive").into())
}

/// Digits and a unit. As in Redis, no digits mean zero, and too many mean the largest size.
pub(crate) fn parse_size(word: &[u8]) -> Option<u64> {
    let (digits, unit) = word.split_at(word.iter().take_while(|b| b.is_ascii_digit()).count());
    let unit_bytes = match unit.to_ascii_lowercase().as_slice() {
        b"" | b"b" => 1,
        b"k" => 1_000,
        b"m" => 1_000_000,
        b"g" => 1_000_000_000,
        b"kb" => 1 << 10,
        b"mb" => 1 << 20,
        b"gb" => 1 << 30,
        _ => return None,
    };
    let append =
        |sum: u64, digit: &u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
    Some(digits.iter().fold(0, append).saturating_mul(unit_bytes))
}
