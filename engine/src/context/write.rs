//! Changing keys.

use super::read::Overdue;
use super::{Context, Event};
use crate::keyspace::{Database, Recency};
use crate::table::Place;
use crate::types::{Hash, Kind, Object, Value};
use crate::{Entry, Error, Key, Shard};

/// Whether a closure that was given a value changed it, and what it has to tell its caller.
pub enum Change<R> {
    Made(R),
    /// Made, and counted as this many changes; see `Context::recount_change`.
    Counted(usize, R),
    None(R),
}

impl<R> Change<R> {
    #[inline]
    pub fn when(made: bool, result: R) -> Self {
        if made { Self::Made(result) } else { Self::None(result) }
    }

    /// A change of `count` elements, if there are any.
    #[inline]
    pub fn of_elements(count: usize, result: R) -> Self {
        if count > 0 { Self::Counted(count, result) } else { Self::None(result) }
    }

    /// The count of changes, if any was made, and the result.
    #[inline]
    fn into_parts(self) -> (Option<usize>, R) {
        match self {
            Self::Made(result) => (Some(1), result),
            Self::Counted(count, result) => (Some(count), result),
            Self::None(result) => (None, result),
        }
    }
}

/// What becomes of a key's deadline when its value is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    Keep,
    Never,
    AtMs(i64),
}

impl Deadline {
    #[inline]
    fn after(self, old_ms: Option<i64>) -> Option<i64> {
        match self {
            Self::Keep => old_ms,
            Self::Never => None,
            Self::AtMs(deadline_ms) => Some(deadline_ms),
        }
    }
}

impl Context<'_> {
    /// Changes a key's value, if the key exists. A collection that is left empty is deleted.
    /// If `change` fails, it must have changed nothing.
    #[inline]
    pub fn update<T: Object, R>(
        &mut self,
        key: Key,
        event: Event,
        change: impl FnOnce(&mut T) -> Result<Change<R>, Error>,
    ) -> Result<Option<R>, Error> {
        let (holder, place) = self.find_to_write(key);
        place.map(|place| self.update_at(holder, key, place, event, change, |_, _| {})).transpose()
    }

    /// [`Self::update`] of a hash, where `change` lists the fields that it changes. Returns that list.
    pub(crate) fn update_fields<'n>(
        &mut self,
        key: Key,
        event: Event,
        change: impl FnOnce(&mut Hash, &mut Vec<&'n [u8]>),
    ) -> Result<Option<Vec<&'n [u8]>>, Error> {
        let (holder, Some(place)) = self.find_to_write(key) else { return Ok(None) };
        let change = |hash: &mut Hash| {
            let mut names = Vec::new();
            change(hash, &mut names);
            Ok(Change::of_elements(names.len(), names))
        };
        let announce = |cx: &mut Self, names: &Vec<&[u8]>| {
            cx.notify_fields(event, key, names.iter().copied());
        };
        self.update_at(holder, key, place, event, change, announce).map(Some)
    }

    /// [`Self::update`], starting from an empty value if the key is missing. The key is created only
    /// if a change is made.
    #[inline]
    pub fn upsert<T: Object, R>(
        &mut self,
        key: Key,
        event: Event,
        change: impl FnOnce(&mut T) -> Result<Change<R>, Error>,
    ) -> Result<R, Error> {
        let (holder, place) = self.find_to_write(key);
        if let Some(place) = place {
            return self.update_at(holder, key, place, event, change, |_, _| {});
        }
        let mut object = T::default();
        let (count, result) = change(&mut object)?.into_parts();
        if let Some(count) = count.filter(|_| !object.is_vacant()) {
            self.create(holder, key, Entry::edited(key.name, object.into(), None), event);
            self.shards[holder].recount_change(count);
        }
        Ok(result)
    }

    /// Sets a key to a string, whatever it held.
    pub fn set_text(&mut self, key: Key, text: &[u8], deadline: Deadline, event: Event) {
        self.announce_replacement(key, Kind::Text);
        self.write_text(key, text, deadline, event);
    }

    /// [`Self::set_text`] for a string that follows from the old one, and so does not count as
    /// overwriting it.
    pub fn update_text(&mut self, key: Key, text: &[u8], deadline: Deadline, event: Event) {
        self.write_text(key, text, deadline, event);
    }

    /// One body with the look-up, since a place that passes through memory stalls the processor.
    #[inline(always)]
    fn write_text(&mut self, key: Key, text: &[u8], deadline: Deadline, event: Event) {
        let holder = self.holder(key);
        let Some(place) = self.place_to_write(holder, key) else {
            return self.create(
                holder,
                key,
                Entry::text(key.name, text, deadline.after(None)),
                event,
            );
        };
        self.replace_at(holder, key, place, event, |entry| {
            let deadline_ms = deadline.after(entry.deadline_ms());
            (!entry.overwrite_text(text, deadline_ms))
                .then(|| Entry::text(key.name, text, deadline_ms))
        });
    }

    /// Sets a key to a value with no deadline, whatever it held. An empty collection deletes it.
    pub fn store(&mut self, key: Key, value: impl Into<Value>, event: Event) {
        let value = value.into();
        if value.is_vacant() {
            self.remove(key, Event::DEL);
            return;
        }
        self.announce_replacement(key, value.kind());
        let entry = Entry::new(key.name, value, None);
        match self.find_to_write(key) {
            (holder, Some(place)) => self.replace_at(holder, key, place, event, |_| Some(entry)),
            (holder, None) => self.create(holder, key, entry, event),
        }
    }

    /// Stores an entry as it is, with its deadline and its record of use, in place of any key of its
    /// name.
    pub fn put(&mut self, key: Key, entry: Entry, event: Event) {
        self.put_and(key, entry, |cx| cx.notify(event, key));
    }

    /// [`Self::put`], where `announce` gives the events.
    pub(crate) fn put_and(&mut self, key: Key, entry: Entry, announce: impl FnOnce(&mut Self)) {
        debug_assert_eq!(key.name, entry.name());
        let (holder, place) = self.find_to_write(key);
        let old = place.map(|place| self.shards[holder].remove(self.caller.db, place));
        let kind = entry.kind();
        self.insert(holder, key, entry, Event::SILENT);
        announce(self);
        if let Some(old) = old {
            self.notify_replacement(key, old.kind(), kind);
            self.dispose(old);
        }
    }

    /// Deletes a key, and returns whether it existed.
    pub fn remove(&mut self, key: Key, event: Event) -> bool {
        let (holder, place) = self.find_to_write(key);
        place.map(|place| self.remove_at(holder, key, place, event)).is_some()
    }

    /// Deletes a key and returns its entry.
    pub fn take(&mut self, key: Key, event: Event) -> Option<Entry> {
        let (holder, place) = self.find_to_write(key);
        let entry = self.shards[holder].remove(self.caller.db, place?);
        self.record_change(holder, key, event);
        Some(entry)
    }

    /// Sets or removes a key's deadline, and returns whether the key exists.
    pub fn set_deadline(&mut self, key: Key, deadline_ms: Option<i64>, event: Event) -> bool {
        let (holder, Some(place)) = self.find_to_write(key) else { return false };
        self.shards[holder].touch(self.caller.db, place, self.moment.now_ms);
        self.shards[holder].edit(self.caller.db, place, |entry| entry.set_deadline(deadline_ms));
        self.record_change(holder, key, event);
        true
    }

    /// Counts the change just made to a key as `count` changes instead of one.
    ///
    /// `save` rules go by this count, so it must be Redis's: mostly the elements that a command adds,
    /// changes or removes, one for a move, and none for expiry and eviction.
    pub(crate) fn recount_change(&mut self, key: Key, count: usize) {
        let holder = self.holder(key);
        self.shards[holder].recount_change(count);
    }

    /// The record of use for a key that is created now.
    #[inline]
    pub fn new_recency(&self) -> Recency {
        Recency::new(self.now_ms(), self.settings().lfu)
    }

    /// Deletes every key of one database, or of all, and frees them off the data cores unless
    /// `free_now`. Needs every shard.
    pub fn flush(&mut self, db: Option<usize>, free_now: bool) {
        let numbers = db.map_or(0..self.shared().database_count, |db| db..db + 1);
        let mut flushed: Vec<Database> = Vec::new();
        for shard in self.shards.iter_mut() {
            for db in numbers.clone() {
                let len = shard.databases[db].entries.len();
                if len > 0 {
                    shard.before_database_changes(db, db, self.moment.now_ms);
                    shard.stats.changes += len as u64;
                    flushed.extend(shard.take_database(db));
                }
            }
        }
        if !free_now && !flushed.is_empty() {
            self.host.discard(Box::new(flushed));
        }
        self.void_leases(db);
        self.invalidate_all();
        self.running.changed = true;
    }

    /// Replaces all keys with those of `loaded`, which has a shard for each of the server's, and
    /// records no effect. Needs every shard.
    pub fn replace_keys(&mut self, loaded: Vec<Box<Shard>>) {
        let running = self.running;
        self.flush(None, false);
        self.running = running;
        for (shard, loaded) in self.shards.iter_mut().zip(loaded) {
            shard.databases = loaded.databases;
            (0..shard.databases.len())
                .for_each(|db| shard.before_database_changes(db, db, self.moment.now_ms));
        }
    }

    /// Exchanges two databases. Needs every shard.
    pub fn swap_databases(&mut self, first: usize, second: usize) {
        for shard in self.shards.iter_mut().filter(|_| first != second) {
            shard.before_database_changes(first, second, self.moment.now_ms);
            shard.before_database_changes(second, first, self.moment.now_ms);
            shard.databases.swap(first, second);
        }
        self.void_leases(Some(first));
        self.void_leases(Some(second));
        self.invalidate_all();
        self.mark_changed();
    }

    #[inline]
    fn find_to_write(&mut self, key: Key) -> (usize, Option<Place>) {
        let holder = self.holder(key);
        (holder, self.place_to_write(holder, key))
    }

    #[inline(always)]
    fn place_to_write(&mut self, holder: usize, key: Key) -> Option<Place> {
        let place = self.find_live(holder, key, |_| Overdue::DELETE_ALL);
        if place.is_none() {
            self.void_lease(holder, key);
        }
        place
    }

    #[inline]
    fn update_at<T: Object, R>(
        &mut self,
        holder: usize,
        key: Key,
        place: Place,
        event: Event,
        change: impl FnOnce(&mut T) -> Result<Change<R>, Error>,
        announce: impl FnOnce(&mut Self, &R),
    ) -> Result<R, Error> {
        let shard = &mut *self.shards[holder];
        if shard.touch(self.caller.db, place, self.moment.now_ms).kind() != T::KIND {
            return Err(Error::WRONG_TYPE);
        }
        let (change, emptied) = shard.edit(self.caller.db, place, |entry| {
            entry.edit_value(|value| {
                let object = T::of_mut(value).expect("its kind was checked");
                (change(object), object.is_vacant())
            })
        });
        let (count, result) = change?.into_parts();
        if let Some(count) = count {
            self.record_change(holder, key, event);
            announce(self, &result);
            if emptied {
                self.remove_emptied(holder, key, place);
            }
            self.shards[holder].recount_change(count);
        }
        Ok(result)
    }

    pub(super) fn remove_emptied(&mut self, holder: usize, key: Key, place: Place) {
        self.shards[holder].remove(self.caller.db, place);
        self.notify(Event::DEL, key);
    }

    /// Says that a key's value, if it has one, is about to give way to one of this `kind`.
    #[inline]
    fn announce_replacement(&mut self, key: Key, kind: Kind) {
        if self.notifies_replacements()
            && let Some(old) = self.peek(key).map(Entry::kind)
        {
            self.notify_replacement(key, old, kind);
        }
    }

    /// Lets `change` alter an entry where it lies, or return its successor.
    #[inline(always)]
    fn replace_at(
        &mut self,
        holder: usize,
        key: Key,
        place: Place,
        event: Event,
        change: impl FnOnce(&mut Entry) -> Option<Entry>,
    ) {
        let shard = &mut *self.shards[holder];
        let recency = shard.touch(self.caller.db, place, self.moment.now_ms).recency();
        let old = shard.edit(self.caller.db, place, |entry| {
            let mut successor = change(entry)?;
            successor.set_recency(recency);
            Some(std::mem::replace(entry, successor))
        });
        if let Some(old) = old {
            self.dispose(old);
        }
        self.record_change(holder, key, event);
    }

    #[inline]
    fn create(&mut self, holder: usize, key: Key, mut entry: Entry, event: Event) {
        entry.set_recency(self.new_recency());
        self.insert(holder, key, entry, event);
    }

    #[inline]
    fn insert(&mut self, holder: usize, key: Key, entry: Entry, event: Event) {
        self.shards[holder].insert(self.caller.db, key.hash, entry);
        self.notify(Event::NEW, key);
        self.record_change(holder, key, event);
    }

    pub(crate) fn remove_at(&mut self, holder: usize, key: Key, place: Place, event: Event) {
        let entry = self.shards[holder].remove(self.caller.db, place);
        self.dispose(entry);
        self.record_change(holder, key, event);
    }

    #[inline]
    fn dispose(&mut self, entry: Entry) {
        if entry.boxed_value().is_some_and(Value::is_slow_to_free) {
            self.host.discard(Box::new(entry));
        }
    }

    #[inline]
    pub(super) fn record_change(&mut self, holder: usize, key: Key, event: Event) {
        self.running.changed = true;
        let shard = &mut *self.shards[holder];
        shard.stats.changes += 1;
        shard.watches.touch(self.caller.db, key);
        shard.waiters.signal(self.caller.db, key);
        if shard.settings.is_replica {
            self.note_own_deadline(holder, key);
        }
        self.stamp_modification(key);
        self.invalidate(holder, key);
        self.notify(event, key);
    }

    /// Under an LRM policy, counts a key as used now.
    #[inline]
    pub(crate) fn stamp_modification(&mut self, key: Key) {
        if self.settings().lrm {
            self.stamp(key);
        }
    }

    #[cold]
    fn stamp(&mut self, key: Key) {
        let (holder, recency) = (self.holder(key), Recency::idle_for(0, self.now_ms()));
        let database = &mut self.shards[holder].databases[self.caller.db];
        if let Some(place) = database.find(key) {
            database.entries.at_mut(place).set_recency(recency);
        }
    }
}

impl Shard {
    #[inline]
    fn recount_change(&mut self, count: usize) {
        self.stats.changes = self.stats.changes + count as u64 - 1;
    }

    /// Tells those who watch or wait for keys of `db` that its keys are about to go, and those of
    /// `incoming` to take their place.
    fn before_database_changes(&mut self, db: usize, incoming: usize, now_ms: i64) {
        let is_live =
            |entry: &Entry| entry.deadline_ms().is_none_or(|deadline_ms| deadline_ms >= now_ms);
        let entry = |db: usize, key: Key| self.databases[db].entries.get(key.hash, key.name);
        let exists =
            |key: Key| [db, incoming].iter().any(|&db| entry(db, key).is_some_and(is_live));
        self.watches.touch_where(db, exists);
        self.waiters.signal_where(db, exists);
    }
}
