//! A set of shard numbers.

use std::ops::{BitOr, BitOrAssign};

/// A set of shards, or of the cores that are their homes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardSet(u128);

impl ShardSet {
    pub const EMPTY: Self = Self(0);
    /// The most shards that a server can have.
    pub const CAPACITY: usize = u128::BITS as usize;

    #[inline]
    pub fn one(shard: usize) -> Self {
        Self(1 << shard)
    }

    /// Shards `0..count`, where `count` is not zero.
    pub fn all(count: usize) -> Self {
        Self(u128::MAX >> (Self::CAPACITY - count))
    }

    #[inline]
    pub fn insert(&mut self, shard: usize) {
        self.0 |= 1 << shard;
    }

    #[inline]
    pub fn contains(self, shard: usize) -> bool {
        self.0 >> shard & 1 == 1
    }

    pub fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    #[inline]
    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn has_several(self) -> bool {
        self.0 & self.0.wrapping_sub(1) != 0
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    #[inline]
    pub fn first(self) -> Option<usize> {
        (!self.is_empty()).then(|| self.0.trailing_zeros() as usize)
    }

    /// How many members are below `shard`.
    #[inline]
    pub fn rank(self, shard: usize) -> usize {
        Self(self.0 & ((1 << shard) - 1)).len()
    }

    /// The members, in rising order.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || self.first().inspect(|_| self.0 &= self.0 - 1))
    }
}

impl BitOr for ShardSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for ShardSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl FromIterator<usize> for ShardSet {
    fn from_iter<I: IntoIterator<Item = usize>>(shards: I) -> Self {
        shards.into_iter().map(Self::one).fold(Self::EMPTY, Self::bitor)
    }
}
