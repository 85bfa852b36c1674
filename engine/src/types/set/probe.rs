//! Asking one set about many members, as an intersection or a difference does.
//!
//! A search of a small set for each member of another takes the product of their sizes. A probe takes
//! their sum: it walks sorted integers along with candidates that rise, and hashes a pack.

use ahash::AHashSet;

use super::integers::Integers;
use super::{Form, Set};
use crate::types::Stored;

/// Fewer searches than this cost less than hashing a pack, and so do those of a shorter pack.
const MIN_HASHED: usize = 24;
/// Bisecting sorted integers costs about as much as walking past this many.
const STEPS_PER_SEARCH: usize = 8;

pub struct Probe<'a>(Method<'a>);

enum Method<'a> {
    Search(&'a Set),
    Hashed(AHashSet<Stored<'a>>),
    Walk(Walk<'a>),
}

struct Walk<'a> {
    integers: &'a Integers,
    len: usize,
    /// The highest candidate so far, and how many integers are below it.
    highest: i64,
    passed: usize,
}

impl Set {
    /// For about `count` calls of [`Probe::contains`].
    pub fn probe(&self, count: usize) -> Probe<'_> {
        let len = self.len();
        Probe(match &self.0 {
            Form::Integers(integers) if count >= len / STEPS_PER_SEARCH => {
                Method::Walk(Walk { integers, len, highest: i64::MIN, passed: 0 })
            }
            Form::Packed(pack) | Form::Outgrown(pack) if count.min(len) >= MIN_HASHED => {
                let mut members = AHashSet::with_capacity(len);
                members.extend(pack.iter());
                Method::Hashed(members)
            }
            _ => Method::Search(self),
        })
    }
}

impl Probe<'_> {
    #[inline(always)]
    pub fn contains(&mut self, member: Stored) -> bool {
        match (&mut self.0, member) {
            (Method::Search(set), _) => set.contains(member),
            (Method::Hashed(members), _) => members.contains(&member),
            (Method::Walk(walk), Stored::Integer(value)) => walk.contains(value),
            (Method::Walk(_), Stored::Bytes(_)) => false,
        }
    }
}

impl Walk<'_> {
    #[inline(always)]
    fn contains(&mut self, value: i64) -> bool {
        if value < self.highest {
            return self.integers.search(value).is_ok();
        }
        self.highest = value;
        while self.passed < self.len {
            let next = self.integers.get(self.passed);
            if next >= value {
                return next == value;
            }
            self.passed += 1;
        }
        false
    }
}
