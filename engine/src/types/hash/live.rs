//! A hash as a reader sees it: without the fields that have expired but are still stored.
//!
//! A replica deletes a field only when its master says so, and a master deletes only so many at a
//! time. A read must hide the rest at a cost that does not depend on the size of the hash, so this
//! checks each field as it is met, and copies nothing.

use ahash::AHashSet;
use fastrand::Rng;

use super::{Field, Hash};
use crate::commands::support::Picks;
use crate::types::Stored;
use crate::types::set::sampling;

#[derive(Clone, Copy)]
pub struct LiveFields<'a> {
    hash: &'a Hash,
    /// A field whose deadline is before this is hidden.
    now_ms: i64,
}

impl Hash {
    #[inline]
    pub fn live_at(&self, now_ms: i64) -> LiveFields<'_> {
        LiveFields { hash: self, now_ms }
    }
}

impl<'a> LiveFields<'a> {
    #[inline]
    fn shows(self, field: &Field) -> bool {
        field.deadline_ms.is_none_or(|deadline_ms| deadline_ms >= self.now_ms)
    }

    #[inline]
    pub fn len(self) -> usize {
        self.hash.len() - self.hash.overdue_count(self.now_ms)
    }

    pub fn is_empty(self) -> bool {
        self.hash.latest_deadline_ms().is_some_and(|deadline_ms| deadline_ms < self.now_ms)
    }

    #[inline]
    pub fn field(self, name: &'a [u8]) -> Option<Field<'a>> {
        self.hash.field(name).filter(|field| self.shows(field))
    }

    /// The value of a field.
    #[inline]
    pub fn get(self, name: &'a [u8]) -> Option<Stored<'a>> {
        self.field(name).map(|field| field.value)
    }

    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        self.hash.iter().filter(move |field| self.shows(field))
    }

    /// See [`Hash::scan`].
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Field<'a>)) -> u64 {
        self.hash.scan(cursor, count, |field| {
            if self.shows(&field) {
                visit(field);
            }
        })
    }

    /// Visits random fields, of which there must be some.
    pub fn pick(self, picks: Picks, rng: &mut Rng, mut visit: impl FnMut(Field<'a>)) {
        let (len, stored) = (self.len(), self.hash.len());
        if len == stored {
            return self.hash.pick(picks, rng, visit);
        }
        // A draw that meets a hidden field is repeated, unless that would take longer than a walk.
        let (Picks::Distinct(mut wanted) | Picks::Repeated(mut wanted)) = picks;
        if wanted >= len / 8 || !self.hash.is_table() {
            return sampling::pick_walking(len, self.iter(), picks, rng, visit);
        }
        let mut seen = matches!(picks, Picks::Distinct(_)).then(AHashSet::new);
        while wanted > 0 {
            self.hash.pick(Picks::Distinct(1), rng, |field| {
                if self.shows(&field) && seen.as_mut().is_none_or(|seen| seen.insert(field.name)) {
                    wanted -= 1;
                    visit(field);
                }
            });
        }
    }
}
