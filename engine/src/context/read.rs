//! Reading keys. An expired key reads as missing.

use super::{CallerFlags, Context, Event};
use crate::keyspace::ValueRef;
use crate::table::{Named, Place};
use crate::types::{Hash, Object, TextRef};
use crate::{Entry, Error, Key};

/// What a look-up finds.
#[derive(Clone, Copy)]
pub(super) enum Found {
    Nothing,
    At(Place),
    /// [`Context::stand_in`], in place of the entry.
    StandIn,
}

impl Context<'_> {
    /// Reads a key of any type, which counts as a use of it, and as a hit or a miss.
    #[inline(always)]
    pub fn lookup(&mut self, key: Key) -> Option<&Entry> {
        let holder = self.holder(key);
        let found = self.find(holder, key);
        if !self.running.writes {
            self.count_lookup(holder, key, !matches!(found, Found::Nothing));
        }
        match found {
            Found::At(place) if !self.caller.is(CallerFlags::NO_TOUCH) => {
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
            self.count_lookup(holder, key, !matches!(found, Found::Nothing));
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

    /// [`Self::lookup`] of a collection. For a string use [`Self::text`].
    #[inline]
    pub fn read<T: Object>(&mut self, key: Key) -> Result<Option<&T>, Error> {
        self.lookup(key).map(|entry| entry.object().ok_or(Error::WRONG_TYPE)).transpose()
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
        deadline_ms <= self.now_ms() && !self.caller.is(CallerFlags::REPLAY)
    }

    /// Whether an entry that was met by walking a table counts as missing.
    pub fn is_expired(&self, entry: &Entry) -> bool {
        entry.deadline_ms().is_some_and(|deadline_ms| self.is_overdue(deadline_ms))
    }

    #[inline]
    fn is_overdue(&self, due_ms: i64) -> bool {
        due_ms < self.now_ms() && !self.caller.is(CallerFlags::REPLAY)
    }

    #[inline]
    fn entry(&self, holder: usize, found: Found) -> Option<&Entry> {
        match found {
            Found::Nothing => None,
            Found::At(place) => {
                Some(self.shards[holder].databases[self.caller.db].entries.at(place))
            }
            Found::StandIn => self.stand_in.as_ref(),
        }
    }

    #[inline]
    fn count_lookup(&mut self, holder: usize, key: Key, hit: bool) {
        if hit {
            self.shards[holder].stats.hits += 1;
        } else {
            self.shards[holder].stats.misses += 1;
            self.notify(Event::KEY_MISS, key);
        }
    }

    #[inline(always)]
    fn find(&mut self, holder: usize, key: Key) -> Found {
        let writes = self.running.writes;
        let found = self.find_live(holder, key, writes || self.settings().deletes_expired);
        if writes && matches!(found, Found::Nothing) {
            self.void_lease(holder, key);
        }
        found
    }

    /// Finds a key, after deleting what has expired in it or, unless `may_delete`, hiding that.
    #[inline(always)]
    pub(super) fn find_live(&mut self, holder: usize, key: Key, may_delete: bool) -> Found {
        let database = &self.shards[holder].databases[self.caller.db];
        let Some(place) = database.find(key) else { return Found::Nothing };
        if database.entries.at(place).due_ms().is_some_and(|due_ms| self.is_overdue(due_ms)) {
            return self.find_overdue(holder, key, place, may_delete);
        }
        Found::At(place)
    }

    #[cold]
    fn find_overdue(&mut self, holder: usize, key: Key, place: Place, may_delete: bool) -> Found {
        if may_delete {
            self.expire_due(key, usize::MAX);
            return self.shards[holder].databases[self.caller.db]
                .find(key)
                .map_or(Found::Nothing, Found::At);
        }
        let entry = self.shards[holder].databases[self.caller.db].entries.at(place);
        if self.is_expired(entry) {
            return Found::Nothing;
        }
        let mut stand_in = entry.copied(key.name);
        let (_, emptied) = expire_fields(&mut stand_in, self.now_ms(), usize::MAX);
        self.stand_in = Some(stand_in);
        if emptied { Found::Nothing } else { Found::StandIn }
    }

    /// Deletes a key that has expired, or else up to `max_fields` of its expired fields. Returns
    /// whether more fields may have expired.
    pub(crate) fn expire_due(&mut self, key: Key, max_fields: usize) -> bool {
        let (holder, db, now_ms) = (self.holder(key), self.caller.db, self.now_ms());
        let Some(place) = self.shards[holder].databases[db].find(key) else { return false };
        // This is no change by the running command, and has effects of its own.
        let running = self.running;
        self.running.writes = false;
        let mut unfinished = false;
        if self.is_expired(self.shards[holder].databases[db].entries.at(place)) {
            self.shards[holder].stats.expired_keys += 1;
            self.remove_at(holder, key, place, Event::EXPIRED);
            self.effect(&[b"DEL", key.name]);
        } else {
            let (fields, emptied) = self.shards[holder]
                .edit(db, place, |entry| expire_fields(entry, now_ms, max_fields));
            unfinished = fields.len() == max_fields;
            if !fields.is_empty() {
                self.shards[holder].stats.expired_fields += fields.len() as u64;
                self.finish_update(holder, key, place, Event::hash("hexpired"), emptied);
                let words = [b"HDEL", key.name].into_iter().chain(fields.iter().map(Vec::as_slice));
                self.effect(&words.collect::<Vec<_>>());
            }
        }
        self.running = running;
        unfinished
    }
}

/// Returns the fields that it removed from a hash, and whether that left none.
fn expire_fields(entry: &mut Entry, now_ms: i64, max_fields: usize) -> (Vec<Vec<u8>>, bool) {
    let hash = entry.boxed_value_mut().and_then(Hash::of_mut).expect("only a hash has due fields");
    (hash.expire_fields(now_ms, max_fields), hash.is_empty())
}
