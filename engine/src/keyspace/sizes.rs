//! How many keys of each type have each size, for INFO keysizes.
//!
//! INFO cannot walk the keys, so the counts follow every change. Sizes fall into bins by powers of
//! two, and most changes leave a key in its bin, which costs them a comparison.

use super::{Entry, ValueRef};
use crate::types::{Kind, Value};

/// The types that have a size, which come first in [`Kind`].
const KINDS: usize = Kind::SortedSet as usize + 1;

/// A type, and a string's bytes or a collection's elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Size {
    kind: Kind,
    len: usize,
}

impl Size {
    #[inline(always)]
    pub fn of(entry: &Entry) -> Self {
        match entry.value() {
            ValueRef::Text(text) => Self { kind: Kind::Text, len: text.len() },
            ValueRef::Other(value) => Self { kind: value.kind(), len: element_count(value) },
        }
    }

    #[inline]
    fn bin(self) -> Option<usize> {
        let bits = (usize::BITS - self.len.leading_zeros()) as usize;
        ((self.kind as usize) < KINDS).then_some(bits * KINDS + self.kind as usize)
    }
}

#[inline]
fn element_count(value: &Value) -> usize {
    match value {
        Value::List(list) => list.len(),
        Value::Hash(hash) => hash.len(),
        Value::Set(set) => set.len(),
        Value::SortedSet(set) => set.len(),
        _ => 0,
    }
}

/// The counts by bin. They reach only to the largest size seen, since most databases are empty.
#[derive(Default)]
pub struct Sizes(Vec<usize>);

impl Sizes {
    /// The least size and the count of each bin of a type that has keys.
    pub fn of(&self, kind: Kind) -> impl Iterator<Item = (usize, usize)> {
        let counts = self.0.iter().skip(kind as usize).step_by(KINDS).enumerate();
        counts.filter(|&(_, &count)| count > 0).map(|(bits, &count)| ((1 << bits) / 2, count))
    }

    #[inline]
    pub(super) fn add(&mut self, size: Size) {
        let Some(bin) = size.bin() else { return };
        if bin >= self.0.len() {
            self.0.resize(bin + 1, 0);
        }
        self.0[bin] += 1;
    }

    #[inline]
    pub(super) fn remove(&mut self, size: Size) {
        if let Some(bin) = size.bin() {
            self.0[bin] -= 1;
        }
    }

    #[inline(always)]
    pub(super) fn replace(&mut self, old: Size, new: Size) {
        if old != new && old.bin() != new.bin() {
            self.remove(old);
            self.add(new);
        }
    }
}
