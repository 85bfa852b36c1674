//! Numbers. An integer stays an integer and a float a float, so `1` and `1.0` are told apart.

use std::cmp::Ordering;

use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    /// An integer above `i64::MAX`. RESP has none, so it is often treated as a float.
    Huge(u64),
    /// Finite.
    Float(f64),
}

impl Number {
    pub fn unsigned(value: u64) -> Self {
        i64::try_from(value).map_or(Self::Huge(value), Self::Integer)
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Huge(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// `None` for a float, even a whole one.
    pub fn to_i128(self) -> Option<i128> {
        match self {
            Self::Integer(value) => Some(value.into()),
            Self::Huge(value) => Some(value.into()),
            Self::Float(_) => None,
        }
    }

    pub fn compare(self, other: Self) -> Ordering {
        match (self.to_i128(), other.to_i128()) {
            (Some(left), Some(right)) => left.cmp(&right),
            _ => self.to_f64().partial_cmp(&other.to_f64()).expect("numbers are finite"),
        }
    }
}

/// What `JSON.SET … FPHA` rounds the numbers of arrays to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    F16,
    BF16,
    F32,
    F64,
}

impl Precision {
    /// `None` if the value is too large.
    pub fn round(self, value: f64) -> Option<f64> {
        let rounded = match self {
            Self::F16 => f16::from_f32(value as f32).into(),
            Self::BF16 => bf16::from_f32(value as f32).into(),
            Self::F32 => (value as f32).into(),
            Self::F64 => value,
        };
        rounded.is_finite().then_some(rounded)
    }

    pub fn holds(self, value: f64) -> bool {
        self.round(value) == Some(value)
    }
}
