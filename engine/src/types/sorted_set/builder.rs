//! Building a sorted set from many elements in any order, with no search for the place of each.

use super::large::Unsorted;
use super::{Form, SortedSet};
use crate::PackLimits;
use crate::types::buffer::Boxed;

pub struct Builder(State);

enum State {
    Small(SortedSet, PackLimits),
    Large(Unsorted),
}

impl Builder {
    /// For a set that is to have `len` members.
    pub fn new(len: usize, limits: PackLimits) -> Self {
        Self(match len > limits.max_entries {
            true => State::Large(Unsorted::with_capacity(len)),
            false => State::Small(SortedSet::default(), limits),
        })
    }

    /// Adds a member, whose score is not NaN. Returns false if it was there, which spoils the set.
    #[inline]
    #[must_use]
    pub fn add(&mut self, member: &[u8], score: f64) -> bool {
        match &mut self.0 {
            State::Small(set, limits) => set.insert(member, score, *limits),
            State::Large(unsorted) => unsorted.add(member, score),
        }
    }

    pub fn finish(self) -> SortedSet {
        match self.0 {
            State::Small(set, _) => set,
            State::Large(unsorted) => SortedSet(Form::Large(Boxed::new(unsorted.sorted()))),
        }
    }
}
