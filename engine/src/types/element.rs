//! The strings in a collection: elements, members, field names and values.
//!
//! Many of them are integers, which take half the space as numbers, and compare faster. So packs keep
//! them as numbers, and hand them out as [`Stored`]. Only a reader who needs the text prints them, to a
//! reply or to an [`Element`]. Just the canonical spelling counts as an integer, so no text changes.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use pinion_resp::Reply;
use pinion_resp::number::parse_i64;

const MAX_DIGITS: usize = "-9223372036854775808".len();

/// A string as it is kept. Two in [canonical](Self::canonical) form are equal exactly if their texts are.
#[derive(Clone, Copy, Debug, Eq)]
pub enum Stored<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

/// The canonical form.
impl<'a> From<&'a [u8]> for Stored<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        parse_i64(bytes).map_or(Self::Bytes(bytes), Self::Integer)
    }
}

impl<'a> Stored<'a> {
    /// The same text, as a number if it spells one.
    #[inline]
    pub fn canonical(self) -> Self {
        if let Self::Bytes(bytes) = self { bytes.into() } else { self }
    }

    /// The integer that it spells.
    #[inline]
    pub fn integer(self) -> Option<i64> {
        if let Self::Integer(value) = self.canonical() { Some(value) } else { None }
    }

    #[inline]
    pub fn text(self) -> Element<'a> {
        match self {
            Self::Bytes(bytes) => bytes.into(),
            Self::Integer(value) => value.into(),
        }
    }

    pub fn into_cow(self) -> Cow<'a, [u8]> {
        if let Self::Bytes(bytes) = self { bytes.into() } else { self.text().to_vec().into() }
    }

    #[inline]
    pub fn text_len(self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Integer(value) => {
                let digits = value.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
                digits as usize + usize::from(value < 0)
            }
        }
    }

    /// Writes it as a bulk string.
    #[inline(always)]
    pub fn reply(self, reply: &mut Reply) {
        match self {
            Self::Bytes(bytes) => reply.bulk(bytes),
            Self::Integer(value) => reply.bulk_integer(value),
        }
    }
}

impl PartialEq<Stored<'_>> for Stored<'_> {
    #[inline]
    fn eq(&self, other: &Stored) -> bool {
        match (*self, *other) {
            (Self::Bytes(bytes), Stored::Bytes(other)) => is_same(bytes, other),
            (Self::Integer(value), Stored::Integer(other)) => value == other,
            _ => false,
        }
    }
}

impl Hash for Stored<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match *self {
            Self::Bytes(bytes) => state.write(bytes),
            Self::Integer(value) => state.write_i64(value),
        }
    }
}

/// Equality for a linear search. Names tend to differ at the end and packed integers at the start,
/// which saves calling `memcmp`.
#[inline(always)]
pub(super) fn is_same(bytes: &[u8], wanted: &[u8]) -> bool {
    bytes.len() == wanted.len()
        && bytes.last() == wanted.last()
        && bytes.first() == wanted.first()
        && bytes == wanted
}

/// How many bytes hold `value` in two's complement.
#[inline]
pub(super) fn integer_width(value: i64) -> usize {
    let spare_bits = (value ^ (value >> 63)).leading_zeros() - 1;
    size_of::<i64>() - spare_bits as usize / 8
}

/// Reads the one to eight leading bytes of `i64::to_le_bytes`.
#[inline(always)]
pub(super) fn read_integer(bytes: &[u8]) -> i64 {
    // Two loads that may overlap cover any width, where a loop would take a step for each byte.
    let last = bytes.len() - 1;
    let bits = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&low), Some(&high)) => {
            u64::from(u32::from_le_bytes(low))
                | u64::from(u32::from_le_bytes(high)) << (8 * (last - 3))
        }
        _ => {
            let byte = |index: usize| u64::from(bytes[index]) << (8 * index);
            byte(0) | byte(last / 2) | byte(last)
        }
    };
    let unused_bits = 8 * (7 - last);
    (bits << unused_bits) as i64 >> unused_bits
}

/// The text of a string, to which it dereferences.
#[derive(Clone, Copy)]
pub struct Element<'a>(Text<'a>);

#[derive(Clone, Copy)]
enum Text<'a> {
    Borrowed(&'a [u8]),
    Digits([u8; MAX_DIGITS], u8),
}

impl<'a> From<&'a [u8]> for Element<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Text::Borrowed(bytes))
    }
}

impl From<i64> for Element<'_> {
    #[inline]
    fn from(value: i64) -> Self {
        let (mut buffer, mut digits) = (itoa::Buffer::new(), [0; MAX_DIGITS]);
        let text = buffer.format(value).as_bytes();
        digits[..text.len()].copy_from_slice(text);
        Self(Text::Digits(digits, text.len() as u8))
    }
}

impl Deref for Element<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Text::Borrowed(bytes) => bytes,
            Text::Digits(digits, len) => &digits[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Element<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Element<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Element<'_> {}

impl Hash for Element<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Element<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_come_back_at_every_width() {
        for edge in (0..64).map(|bit| 1i64 << bit).chain((0..19).map(|power| 10i64.pow(power))) {
            for value in [edge, edge.wrapping_sub(1), edge.wrapping_neg(), !edge] {
                for width in integer_width(value)..=8 {
                    assert_eq!(read_integer(&value.to_le_bytes()[..width]), value);
                }
                assert_eq!(Stored::Integer(value).text_len(), value.to_string().len());
            }
        }
    }
}
