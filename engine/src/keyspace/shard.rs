//! The unit of ownership: everything that belongs to the keys of some slots.

use std::sync::Arc;

use super::export::Export;
use super::snapshot::Snapshot;
use super::{Database, Entry, Key};
use crate::blocking::Waiters;
use crate::hot_keys::HotKeys;
use crate::leases::Leases;
use crate::stats::Stats;
use crate::table::Place;
use crate::tracking::TrackedKeys;
use crate::watch::Watches;
use crate::{Settings, Shared};

/// The keys whose `slot % shard_count` is `index`. It has one holder at a time, so nothing in it is
/// locked.
pub struct Shard {
    index: usize,
    pub(crate) databases: Vec<Database>,
    /// The same on every shard: it changes only while all are held.
    pub settings: Settings,
    pub stats: Stats,
    /// Present while HOTKEYS tracks.
    pub hot_keys: Option<Box<HotKeys>>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) rng: fastrand::Rng,
    pub(crate) waiters: Waiters,
    pub(crate) watches: Watches,
    pub(crate) leases: Leases,
    pub(crate) last_fencing_token: i64,
    pub(crate) tracked: TrackedKeys,
    /// The database where active expiry goes on.
    pub(super) next_sweep: usize,
    pub(super) snapshot: Option<Snapshot>,
    pub(super) export: Option<Box<Export>>,
    pub(super) flush_count: u64,
}

impl Shard {
    pub fn new(index: usize, shared: Arc<Shared>, settings: Settings, seed: u64) -> Self {
        Self {
            index,
            databases: (0..shared.database_count)
                .map(|_| Database::new(settings.in_cluster))
                .collect(),
            settings,
            stats: Stats::new(shared.commands),
            hot_keys: None,
            shared,
            rng: fastrand::Rng::with_seed(seed),
            waiters: Waiters::default(),
            watches: Watches::default(),
            leases: Leases::default(),
            last_fencing_token: 0,
            tracked: TrackedKeys::default(),
            next_sweep: 0,
            snapshot: None,
            export: None,
            flush_count: 0,
        }
    }

    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    #[inline]
    pub fn databases(&self) -> &[Database] {
        &self.databases
    }

    /// How often a database that had keys has been emptied or replaced.
    pub fn flush_count(&self) -> u64 {
        self.flush_count
    }

    /// Adds an entry from a snapshot, with no event or effect. Returns it if its name is taken.
    pub fn load(&mut self, db: usize, entry: Entry) -> Result<(), Entry> {
        let key = Key::new(entry.name());
        if self.databases[db].find(key).is_some() {
            return Err(entry);
        }
        self.insert(db, key.hash, entry);
        Ok(())
    }

    #[inline]
    pub(crate) fn insert(&mut self, db: usize, hash: u64, mut entry: Entry) -> Place {
        entry.set_snapshot_mark(self.databases[db].saved_mark);
        let place = self.databases[db].insert(hash, entry);
        self.note_for_export(db, place);
        place
    }

    /// Changes or replaces an entry, once a running snapshot has what it needs.
    #[inline]
    pub(crate) fn edit<R>(
        &mut self,
        db: usize,
        place: Place,
        change: impl FnOnce(&mut Entry) -> R,
    ) -> R {
        self.save_before_change(db, place);
        self.note_for_export(db, place);
        let mark = self.databases[db].saved_mark;
        self.databases[db].edit(place, |entry| {
            let result = change(entry);
            entry.set_snapshot_mark(mark);
            result
        })
    }

    pub(crate) fn remove(&mut self, db: usize, place: Place) -> Entry {
        self.save_before_change(db, place);
        self.note_for_export(db, place);
        self.databases[db].remove(place)
    }

    /// Records a use of an entry.
    #[inline(always)]
    pub(crate) fn touch(&mut self, db: usize, place: Place, now_ms: i64) -> &Entry {
        let entry = self.databases[db].entries.at_mut(place);
        let recency = entry.recency().touched(now_ms, self.settings.lfu, &mut self.rng);
        // An unchanged cache line need not be written back.
        if recency != entry.recency() && !self.settings.lrm {
            entry.set_recency(recency);
        }
        entry
    }
}
