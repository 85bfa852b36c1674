//! A large hash: a table of blobs, and an index of the deadlines.
//!
//! A blob's payload is the value, with a trailer if the field has a deadline. A value that ends in
//! the marker byte, as no UTF-8 text does, gets a trailer in any case, so that the last byte tells.
//!
//! ```text
//! | value |
//! | value | deadline i64 | 1 | marker |
//! | value | 0 | marker |
//! ```

use fastrand::Rng;

use super::Field;
use super::timers::{Timer, Timers};
use crate::commands::support::Picks;
use crate::keyspace::hash;
use crate::table::{Pass, SharedTable};
use crate::types::set::sampling;
use crate::types::{Blob, Stored};

const MARKER: u8 = 0xf7;

#[inline]
fn with_payload<R>(field: Field, action: impl FnOnce(&[&[u8]]) -> R) -> R {
    let value = &*field.value.text();
    match field.deadline_ms {
        Some(deadline_ms) => action(&[value, &deadline_ms.to_ne_bytes(), &[1, MARKER]]),
        None if value.last() == Some(&MARKER) => action(&[value, &[0, MARKER]]),
        None => action(&[value]),
    }
}

#[inline]
fn decode(blob: &Blob) -> Field<'_> {
    let (value, deadline_ms) = match blob.payload() {
        [value @ .., 0, MARKER] => (value, None),
        [rest @ .., 1, MARKER] => {
            let (value, deadline) = rest.split_last_chunk().expect("a whole trailer");
            (value, Some(i64::from_ne_bytes(*deadline)))
        }
        value => (value, None),
    };
    Field { name: Stored::Bytes(blob.name()), value: Stored::Bytes(value), deadline_ms }
}

/// Stores a field in the blob of its name, in the same allocation if the size allows.
#[inline]
fn overwrite(blob: &mut Blob, field: Field) {
    with_payload(field, |parts| {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let Some(payload) = blob.payload_mut().filter(|payload| payload.len() == len) else {
            return *blob = Blob::new(blob.name(), parts);
        };
        parts.iter().fold(payload, |out, part| {
            let (filled, rest) = out.split_at_mut(part.len());
            filled.copy_from_slice(part);
            rest
        });
    });
}

#[derive(Clone)]
pub(super) struct FieldTable {
    blobs: SharedTable<Blob>,
    timers: Timers,
}

impl FieldTable {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { blobs: SharedTable::with_capacity(capacity), timers: Timers::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.blobs.len()
    }

    pub fn heap_bytes(&self, samples: usize) -> usize {
        sampling::table_bytes(&self.blobs, samples) + self.timers.heap_bytes()
    }

    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> + Clone {
        self.blobs.iter().map(decode)
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<Field<'_>> {
        self.blobs.get(hash(name), name).map(decode)
    }

    #[inline]
    pub fn prefetch(&self, name: &[u8], pass: Pass) {
        self.blobs.prefetch(name, pass);
    }

    /// Returns whether the field is new.
    #[inline]
    pub fn insert(&mut self, field: Field) -> bool {
        let name = &*field.name.text();
        let hash = hash(name);
        let Some(place) = self.blobs.find(hash, name) else {
            self.blobs.insert(hash, with_payload(field, |parts| Blob::new(name, parts)));
            self.reschedule(hash, None, field.deadline_ms);
            return true;
        };
        let blob = self.blobs.at_mut(place);
        let old_ms = decode(blob).deadline_ms;
        overwrite(blob, field);
        self.reschedule(hash, old_ms, field.deadline_ms);
        false
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        let hash = hash(name);
        let Some(blob) = self.blobs.remove(hash, name) else { return false };
        self.reschedule(hash, decode(&blob).deadline_ms, None);
        true
    }

    #[inline]
    fn reschedule(&mut self, hash: u64, old_ms: Option<i64>, new_ms: Option<i64>) {
        if old_ms != new_ms {
            old_ms.inspect(|&deadline_ms| self.timers.remove(Timer { deadline_ms, hash }));
            new_ms.inspect(|&deadline_ms| self.timers.insert(Timer { deadline_ms, hash }));
        }
    }

    #[inline]
    pub fn earliest_deadline_ms(&self) -> Option<i64> {
        self.timers.first().map(|timer| timer.deadline_ms)
    }

    /// The last deadline, if every field has one.
    pub fn latest_deadline_ms(&self) -> Option<i64> {
        self.timers.last_deadline_ms().filter(|_| self.timers.len() == self.len())
    }

    pub fn overdue_count(&self, now_ms: i64) -> usize {
        self.timers.count_before(now_ms)
    }

    pub fn expire(&mut self, now_ms: i64, limit: usize) -> Vec<Vec<u8>> {
        let expire_one = || {
            let timer = self.timers.first().filter(|first| first.deadline_ms < now_ms)?;
            let has_timer = |blob: &&Blob| {
                decode(blob).deadline_ms == Some(timer.deadline_ms)
                    && hash(blob.name()) == timer.hash
            };
            let blob = self.blobs.candidates(timer.hash).find(has_timer);
            let name = blob.expect("a timer has a field").name().to_vec();
            self.remove(&name);
            Some(name)
        };
        std::iter::from_fn(expire_one).take(limit).collect()
    }

    pub fn pick<'a>(&'a self, picks: Picks, rng: &mut Rng, mut visit: impl FnMut(Field<'a>)) {
        sampling::pick_blobs(&self.blobs, picks, rng, |blob| visit(decode(blob)));
    }

    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Field<'a>)) -> u64 {
        self.blobs.scan(cursor, count, |blob| visit(decode(blob)))
    }
}
