//! Reading keys. An expired key reads as missing.

use super::{CallerFlags, Context, Event};
use crate::keyspace::ValueRef;
use crate::table::{Named, Place};
use crate::types::hash::LiveFields;
use crate::types::{Hash, Object, TextRef};
use crate::{Entry, Error, Key};

/// How many expired fields a read deletes. It hides the others, so that it makes no long pause.
const FIELDS_EXPIRED_BY_READ: usize = 1024;
const FIELDS_EXPIRED: Event = Event::hash("hexpired");

/// What a look-up does about what has expired in its key.
#[derive(Clone, Copy)]
pub(super) enum Overdue {
    Hide,
    /// Deletes the key, or up to this many fields.
    Delete(usize),
}

impl Overdue {
    /// A write must not meet an expired field.
    pub const DELETE_ALL: Self = Self::Delete(usize::MAX);
}

impl Context<'_> {
    /// Reads a key of any type, which counts as a use of it, and as a hit or a miss.
    #[inline(always)]
    pub fn lookup(&mut self, key: Key) -> Option<&Entry> {
        let holder = self.holder(key);
        let found = self.find(holder, key);
        if !self.running.writes {
            self.count_lookup(holder, key, found.is_some());
        }
        match found {
            Some(place) if !self.caller.is(CallerFlags::NO_TOUCH) => {
                Some(self.shards[holder].touch(self.caller.db, place, self.moment.now_ms))
            }
            found => self.entry(holder, found),
        }
    }

    /// Reads a key as TYPE or TTL does: a hit or a miss, but not a use.
    pub fn inspect(&mut self, key: Key) -> Option<&Entry> {
        let holder = self.holder(key);
        let found = self.find(holder, key);
        if !self.running.writes {
            self.count_lookup(holder, key, found.is_some());
        }
        self.entry(holder, found)
    }

    /// Reads a key and leaves no trace in its record of use or in the statistics.
    #[inline]
    pub fn peek(&mut self, key: Key) -> Option<&Entry> {
        let holder = self.holder(key);
        let found = self.find(holder, key);
        self.entry(holder, found)
    }

    /// [`Self::lookup`] of a string.
    #[inline(always)]
    pub fn text(&mut self, key: Key) -> Result<Option<TextRef<'_>>, Error> {
        match self.lookup(key).map(Entry::value) {
            None => Ok(None),
            Some(ValueRef::Text(text)) => Ok(Some(text)),
            Some(ValueRef::Other(_)) => Err(Error::WRONG_TYPE),
        }
    }

    /// [`Self::lookup`] of a collection. For a string use [`Self::text`], and for the fields of a hash
    /// [`Self::read_fields`].
    #[inline]
    pub fn read<T: Object>(&mut self, key: Key) -> Result<Option<&T>, Error> {
        self.lookup(key).map(|entry| entry.object().ok_or(Error::WRONG_TYPE)).transpose()
    }

    /// [`Self::lookup`] of a hash.
    #[inline]
    pub fn read_fields(&mut self, key: Key) -> Result<Option<LiveFields<'_>>, Error> {
        let now_ms = if self.ignores_deadlines() { i64::MIN } else { self.now_ms() };
        Ok(self.read::<Hash>(key)?.map(|hash| hash.live_at(now_ms)))
    }

    /// [`Self::lookup`] of several keys at once. Not for reading the fields of hashes.
    pub fn lookup_all(&mut self, keys: &[Key]) -> Vec<Option<&Entry>> {
        let live: Vec<bool> = keys.iter().map(|&key| self.lookup(key).is_some()).collect();
        let entry = |key: Key| {
            self.shards[self.holder(key)].databases[self.caller.db].entries.get(key.hash, key.name)
        };
        keys.iter().zip(live).map(|(&key, live)| entry(key).filter(|_| live)).collect()
    }

    /// Whether a deadline that a command sets is already behind, so that it deletes instead.
    #[inline]
    pub fn has_passed(&self, deadline_ms: i64) -> bool {
        deadline_ms <= self.now_ms() && !self.ignores_deadlines()
    }

    /// Whether an entry that was met by walking a table counts as missing.
    pub fn is_expired(&self, entry: &Entry) -> bool {
        entry.deadline_ms().is_some_and(|deadline_ms| self.is_overdue(deadline_ms))
    }

    #[inline]
    fn is_overdue(&self, due_ms: i64) -> bool {
        due_ms < self.now_ms() && !self.ignores_deadlines()
    }

    /// Whether the caller repeats the writes of another server, which decides when keys expire.
    #[inline]
    fn ignores_deadlines(&self) -> bool {
        self.caller.is(CallerFlags::REPLAY)
            || self.caller.is(CallerFlags::IMPORT_SOURCE) && self.settings().is_importing
    }

    #[inline]
    fn entry(&self, holder: usize, found: Option<Place>) -> Option<&Entry> {
        found.map(|place| self.shards[holder].databases[self.caller.db].entries.at(place))
    }

    #[inline(always)]
    fn count_lookup(&mut self, holder: usize, key: Key, hit: bool) {
        if hit {
            self.shards[holder].stats.hits += 1;
        } else {
            self.count_miss(holder, key);
        }
    }

    #[inline(never)]
    fn count_miss(&mut self, holder: usize, key: Key) {
        self.shards[holder].stats.misses += 1;
        self.notify(Event::KEY_MISS, key);
    }

    #[inline(always)]
    fn find(&mut self, holder: usize, key: Key) -> Option<Place> {
        let found = self.find_live(holder, key, |cx| match cx.running.writes {
            true => Overdue::DELETE_ALL,
            false if cx.settings().is_importing => Overdue::Hide,
            false if cx.settings().deletes_expired => Overdue::Delete(FIELDS_EXPIRED_BY_READ),
            false => Overdue::Hide,
        });
        if found.is_none() && self.running.writes {
            self.void_lease(holder, key);
        }
        found
    }

    /// Finds a key, unless it has expired or is a hash all of whose fields have.
    #[inline(always)]
    pub(super) fn find_live(
        &mut self,
        holder: usize,
        key: Key,
        treatment: impl FnOnce(&Self) -> Overdue,
    ) -> Option<Place> {
        let database = &self.shards[holder].databases[self.caller.db];
        let is_there = database.entries.is_at(self.likely_place, key.name);
        let place = if is_there { self.likely_place } else { database.find(key)? };
        if database.entries.at(place).due_ms().is_some_and(|due_ms| self.is_overdue(due_ms)) {
            return self.find_overdue(holder, key, treatment(self));
        }
        Some(place)
    }

    #[cold]
    fn find_overdue(&mut self, holder: usize, key: Key, treatment: Overdue) -> Option<Place> {
        if let Overdue::Delete(max_fields) = treatment {
            self.expire_due(key, max_fields);
        }
        let database = &self.shards[holder].databases[self.caller.db];
        let place = database.find(key)?;
        let entry = database.entries.at(place);
        let has_no_field = |hash: &Hash| hash.live_at(self.now_ms()).is_empty();
        (!self.is_expired(entry) && !entry.object().is_some_and(has_no_field)).then_some(place)
    }

    /// Deletes a key that has expired, or else up to `max_fields` of its expired fields. Returns
    /// whether more fields may have expired.
    pub(crate) fn expire_due(&mut self, key: Key, max_fields: usize) -> bool {
        let (holder, db, now_ms) = (self.holder(key), self.caller.db, self.now_ms());
        let Some(place) = self.shards[holder].databases[db].find(key) else { return false };
        // This is no change by the running command, and has effects of its own.
        let running = self.running;
        self.running.writes = false;
        let was_muted = std::mem::take(&mut self.outputs.mutes_effects);
        let mut unfinished = false;
        if self.is_expired(self.shards[holder].databases[db].entries.at(place)) {
            self.shards[holder].stats.expired_keys += 1;
            self.remove_at(holder, key, place, Event::EXPIRED);
            self.recount_change(key, 0);
            self.effect(&[b"DEL", key.name]);
        } else {
            let (fields, emptied) = self.shards[holder]
                .edit(db, place, |entry| expire_fields(entry, now_ms, max_fields));
            unfinished = fields.len() == max_fields;
            if !fields.is_empty() {
                self.shards[holder].stats.expired_fields += fields.len() as u64;
                self.record_change(holder, key, FIELDS_EXPIRED);
                self.notify_fields(FIELDS_EXPIRED, key, fields.iter().map(Vec::as_slice));
                if emptied {
                    self.remove_emptied(holder, key, place);
                }
                self.recount_change(key, 0);
                let words = [b"HDEL", key.name].into_iter().chain(fields.iter().map(Vec::as_slice));
                self.effect(&words.collect::<Vec<_>>());
            }
        }
        self.outputs.mutes_effects = was_muted;
        self.running = running;
        unfinished
    }
}

/// Returns the fields that it removed from a hash, and whether that left none.
fn expire_fields(entry: &mut Entry, now_ms: i64, max_fields: usize) -> (Vec<Vec<u8>>, bool) {
    let hash = entry.boxed_value_mut().and_then(Hash::of_mut).expect("only a hash has due fields");
    (hash.expire_fields(now_ms, max_fields), hash.is_empty())
}
