//! Client-side caching: which clients must be told when a key changes.
//!
//! Each shard remembers who has read its keys, by name alone, whatever the database. A key is
//! forgotten once its readers are told. Clients in broadcast mode are found by prefix instead.

mod alert;
mod trackers;

use std::sync::atomic::Ordering::Relaxed;

pub use alert::Alert;
use pinion_resp::Request;
use smallvec::SmallVec;
pub use trackers::{Mode, Presence, Redirect, Tracker, Trackers};

use crate::table::{Named, Place, Table};
use crate::{ClientId, Context, Group, Key, Registered};

/// A key's readers are checked for clients that no longer track, each time they grow past this.
const MIN_READERS_TO_PRUNE: usize = 8;

struct TrackedKey {
    name: Box<[u8]>,
    /// Sorted. Some may have turned tracking off since.
    readers: SmallVec<[ClientId; 2]>,
}

impl Named for TrackedKey {
    fn name(&self) -> &[u8] {
        &self.name
    }
}

/// Who has read which of one shard's keys.
#[derive(Default)]
pub(crate) struct TrackedKeys {
    keys: Table<TrackedKey>,
    /// The readers of all keys, summed.
    reads: usize,
    /// Whether any client is in broadcast mode. A copy, so that a write reads nothing shared.
    has_broadcasts: bool,
}

impl Context<'_> {
    /// Turns tracking on, or changes its options. Needs every shard.
    pub fn start_tracking(&mut self, tracker: Tracker) {
        self.shared().trackers.roster.write().add(tracker);
        self.follow_roster();
    }

    /// Needs every shard.
    pub fn stop_tracking(&mut self, client: ClientId) {
        if self.shared().trackers.roster.write().remove(client).is_some() {
            self.follow_roster();
        }
    }

    fn follow_roster(&mut self) {
        let trackers = &self.shared().trackers;
        let (has_broadcasts, is_unused) = (trackers.prefix_count() > 0, trackers.count() == 0);
        self.shards.iter_mut().for_each(|shard| shard.tracked.has_broadcasts = has_broadcasts);
        if is_unused {
            self.forget_reads();
        }
    }

    /// How many readers the keys of the held shards have, summed.
    pub fn tracked_reads(&self) -> usize {
        self.shards.iter().map(|shard| shard.tracked.reads).sum()
    }

    /// Invalidates keys until `tracking-table-max-keys` are left. Needs every shard.
    pub fn fit_tracking_table(&mut self) {
        while self.tracks_too_many() {
            let fullest =
                (0..self.shards.len()).max_by_key(|&holder| self.shards[holder].tracked.keys.len());
            self.invalidate_any(fullest.expect("a context has a shard"));
        }
    }

    /// Remembers the keys of a read by a caller with `TRACKS_READS`.
    pub(crate) fn track_reads(&mut self, command: &Registered, request: Request) {
        // Of a script, only what it does read counts.
        if command.group != Group::Scripting {
            command.visit_keys(request, |position, _| self.track(Key::new(request.word(position))));
        }
    }

    fn track(&mut self, key: Key) {
        let (holder, client) = (self.holder(key), self.caller.client.id);
        let shard = &mut *self.shards[holder];
        let (tracked, trackers) = (&mut shard.tracked, &shard.shared.trackers);
        let place = tracked.keys.find(key.hash, key.name).unwrap_or_else(|| {
            trackers.key_count.fetch_add(1, Relaxed);
            let readers = SmallVec::new();
            tracked.keys.insert(key.hash, TrackedKey { name: key.name.into(), readers })
        });
        let readers = &mut tracked.keys.at_mut(place).readers;
        let Err(index) = readers.binary_search(&client) else { return };
        tracked.reads -= readers.len();
        readers.insert(index, client);
        if readers.len() >= MIN_READERS_TO_PRUNE && readers.len() == readers.capacity() {
            let roster = trackers.roster.read();
            readers.retain(|&mut reader| roster.get(reader).is_some());
            readers.reserve(readers.len());
        }
        tracked.reads += readers.len();
        self.make_room(holder);
    }

    /// A read can take keys only from its own shard. That keeps its even share of the limit, or
    /// other shards' old keys could crowd it out for good; and it gives two for one when over it.
    fn make_room(&mut self, holder: usize) {
        let share = self.settings().tracking_table_max_keys / self.shared().shard_count;
        for _ in 0..2 {
            if self.shards[holder].tracked.keys.len() > share && self.tracks_too_many() {
                self.invalidate_any(holder);
            }
        }
    }

    fn tracks_too_many(&self) -> bool {
        let limit = self.settings().tracking_table_max_keys;
        limit != 0 && self.shared().trackers.key_count() > limit
    }

    fn invalidate_any(&mut self, holder: usize) {
        let shard = &mut *self.shards[holder];
        let place = shard.tracked.keys.random(&mut shard.rng).expect("the shard tracks a key");
        self.tell_readers(holder, place, None);
    }

    /// Follows every change to a key of `self.shards[holder]`.
    #[inline]
    pub(crate) fn invalidate(&mut self, holder: usize, key: Key) {
        let tracked = &self.shards[holder].tracked;
        if tracked.has_broadcasts || !tracked.keys.is_empty() {
            self.tell_of_change(holder, key);
        }
    }

    #[inline(never)]
    fn tell_of_change(&mut self, holder: usize, key: Key) {
        // A change outside a write is an expiry, which is not the caller's doing.
        let author = self.running.writes.then_some(self.caller.client.id);
        if let Some(place) = self.shards[holder].tracked.keys.find(key.hash, key.name) {
            self.tell_readers(holder, place, author);
        }
        if self.shards[holder].tracked.has_broadcasts {
            let roster = self.shards[holder].shared.trackers.roster.read();
            for (prefix_len, tracker) in roster.covering(key.name) {
                if tracker.hears_from(author) {
                    let alert = Alert::Broadcast { prefix_len, key: key.name };
                    tracker.send(Some(alert), self.outputs);
                }
            }
        }
    }

    fn tell_readers(&mut self, holder: usize, place: Place, author: Option<ClientId>) {
        let shard = &mut *self.shards[holder];
        let TrackedKey { name, readers } = shard.tracked.keys.remove_at(place);
        shard.tracked.reads -= readers.len();
        shard.shared.trackers.key_count.fetch_sub(1, Relaxed);
        let roster = shard.shared.trackers.roster.read();
        for tracker in readers.into_iter().filter_map(|reader| roster.get(reader)) {
            if tracker.mode != Mode::Broadcast && tracker.hears_from(author) {
                tracker.send(Some(Alert::Key(&name)), self.outputs);
            }
        }
    }

    /// Follows a flush or a swap of databases.
    pub(crate) fn invalidate_all(&mut self) {
        for tracker in self.shards[0].shared.trackers.roster.read().iter() {
            tracker.send(None, self.outputs);
        }
        self.forget_reads();
    }

    fn forget_reads(&mut self) {
        for shard in self.shards.iter_mut().filter(|shard| !shard.tracked.keys.is_empty()) {
            shard.shared.trackers.key_count.fetch_sub(shard.tracked.keys.len(), Relaxed);
            shard.tracked.reads = 0;
            self.host.discard(Box::new(std::mem::take(&mut shard.tracked.keys)));
        }
    }
}
