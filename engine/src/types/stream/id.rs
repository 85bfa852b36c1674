//! The ids of entries.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;

/// An entry's id: a time, and a number among the entries of that time.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct StreamId {
    pub ms: u64,
    pub seq: u64,
}

impl StreamId {
    /// No entry has this id.
    pub const MIN: Self = Self { ms: 0, seq: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, seq: u64::MAX };

    #[inline]
    pub fn successor(self) -> Option<Self> {
        u128::from(self).checked_add(1).map(Self::from)
    }

    pub fn predecessor(self) -> Option<Self> {
        u128::from(self).checked_sub(1).map(Self::from)
    }

    /// The id as clients see it, `ms-seq`.
    #[inline]
    pub fn text(self) -> IdText {
        let (mut text, mut digits) = (IdText { bytes: [b'-'; _], len: 0 }, itoa::Buffer::new());
        let ms = digits.format(self.ms).as_bytes();
        text.bytes[..ms.len()].copy_from_slice(ms);
        let seq_start = ms.len() + 1;
        let seq = digits.format(self.seq).as_bytes();
        text.len = seq_start + seq.len();
        text.bytes[seq_start..text.len].copy_from_slice(seq);
        text
    }
}

/// As one number, which lets a bisection do without branches.
impl Ord for StreamId {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        u128::from(*self).cmp(&u128::from(*other))
    }
}

impl PartialOrd for StreamId {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The time is the upper half.
impl From<u128> for StreamId {
    #[inline]
    fn from(number: u128) -> Self {
        Self { ms: (number >> 64) as u64, seq: number as u64 }
    }
}

impl From<StreamId> for u128 {
    #[inline]
    fn from(id: StreamId) -> Self {
        Self::from(id.ms) << 64 | Self::from(id.seq)
    }
}

impl fmt::Debug for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.ms, self.seq)
    }
}

/// A printed id.
#[derive(Clone, Copy)]
pub struct IdText {
    bytes: [u8; 41],
    len: usize,
}

impl Deref for IdText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl AsRef<[u8]> for IdText {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}
