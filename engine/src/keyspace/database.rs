//! One shard's part of a numbered database.

use super::own_deadlines::OwnDeadlines;
use super::sizes::{Size, Sizes};
use super::{Entry, Key};
use crate::table::{Place, Table};

/// The keys of one database that fall on one shard.
pub struct Database {
    pub(crate) entries: Table<Entry>,
    deadlines: Deadlines,
    sizes: Sizes,
    /// The segment where active expiry goes on.
    pub(super) next_sweep: usize,
    /// Set while a snapshot has yet to walk these keys.
    pub(super) unsaved: Option<Unsaved>,
    /// The mark of entries that no running snapshot still needs.
    pub(super) saved_mark: bool,
    pub(super) own_deadlines: OwnDeadlines,
}

/// A snapshot's progress through a database.
#[derive(Clone, Copy)]
pub(super) struct Unsaved {
    /// The database's number when the snapshot started; SWAPDB may since have changed it.
    pub number: usize,
    pub cursor: u64,
}

#[derive(Default)]
struct Deadlines {
    count: usize,
    sum_ms: i128,
}

impl Deadlines {
    #[inline]
    fn replace(&mut self, old_ms: Option<i64>, new_ms: Option<i64>) {
        if old_ms != new_ms {
            self.count = self.count + usize::from(new_ms.is_some()) - usize::from(old_ms.is_some());
            self.sum_ms += i128::from(new_ms.unwrap_or(0)) - i128::from(old_ms.unwrap_or(0));
        }
    }
}

impl Database {
    pub(super) fn new(by_slot: bool) -> Self {
        let (entries, deadlines) = (Table::new(by_slot), Deadlines::default());
        Self {
            entries,
            deadlines,
            sizes: Sizes::default(),
            next_sweep: 0,
            unsaved: None,
            saved_mark: false,
            own_deadlines: OwnDeadlines::default(),
        }
    }

    /// The keys, with those that have expired and are not yet deleted.
    #[inline]
    pub fn entries(&self) -> &Table<Entry> {
        &self.entries
    }

    /// How many keys have a deadline.
    pub fn volatile_count(&self) -> usize {
        self.deadlines.count
    }

    pub fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    pub fn deadline_sum_ms(&self) -> i128 {
        self.deadlines.sum_ms
    }

    #[inline(always)]
    pub(crate) fn find(&self, key: Key) -> Option<Place> {
        self.entries.find(key.hash, key.name)
    }

    #[inline]
    pub(super) fn insert(&mut self, hash: u64, entry: Entry) -> Place {
        self.deadlines.replace(None, entry.deadline_ms());
        self.sizes.add(Size::of(&entry));
        self.entries.insert(hash, entry)
    }

    pub(super) fn remove(&mut self, place: Place) -> Entry {
        let entry = self.entries.remove_at(place);
        self.deadlines.replace(entry.deadline_ms(), None);
        self.sizes.remove(Size::of(&entry));
        entry
    }

    /// Changes an entry, and keeps track of what that does to its deadlines and its size.
    #[inline]
    pub(super) fn edit<R>(&mut self, place: Place, change: impl FnOnce(&mut Entry) -> R) -> R {
        let entry = self.entries.at_mut(place);
        let old_ms = entry.deadline_ms();
        let old_size = Size::of(entry);
        let result = change(entry);
        self.sizes.replace(old_size, Size::of(entry));
        self.deadlines.replace(old_ms, entry.deadline_ms());
        self.entries.schedule(place);
        result
    }
}
