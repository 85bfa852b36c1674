//! What a guarded master has written and its copies may yet lack.
//!
//! Nothing that shows a write may leave before the write is *confirmed*, or a failover could take
//! back what a client has seen. Holding every reply behind the latest write would do, but a read
//! would then wait for a replica whenever anyone writes. So each shard has a small table, from a key's
//! hash to the latest batch that changed such a key. Keys that share a place only wait needlessly.
//!
//! A batch's position on [`Mark::Confirmed`] follows from its ticket.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::{Context, Error};
use pinion_order::Mark;

use super::{CoreHost, Epoch, Mail, Runtime, RuntimeContext};
use crate::os::clock;
use crate::runtime::batch::Batch;

/// Several times the writes that a busy shard makes during a round trip to a replica.
const PLACES: usize = 8192;
/// No client reads it: its connection is closed, since an error would deny a write that may survive.
const DEPOSED: Error = Error::fixed("ERR This server is no longer the master");

/// A shard's holder writes its table, and so in ticket order. A core reads it for a batch that has
/// been handed back, and by then sees the entries of that batch and of all before it.
pub struct RecentWrites {
    /// Each is made at its shard's first guarded write.
    by_shard: Vec<OnceLock<Box<[AtomicU64; PLACES]>>>,
    /// The latest batch that may have changed any key.
    all_keys: AtomicU64,
}

impl RecentWrites {
    pub fn new(shard_count: usize) -> Self {
        let by_shard = (0..shard_count).map(|_| OnceLock::new()).collect();
        Self { by_shard, all_keys: AtomicU64::new(0) }
    }

    #[inline]
    pub fn note_key(&self, shard: usize, hash: u64, position: u64) {
        let new_table = || Box::new([const { AtomicU64::new(0) }; PLACES]);
        self.by_shard[shard].get_or_init(new_table)[hash as usize % PLACES]
            .store(position, Relaxed);
    }

    pub fn note_all_keys(&self, position: u64) {
        self.all_keys.fetch_max(position, Relaxed);
    }

    /// A position from which on the key has not changed.
    #[inline]
    pub fn last_change(&self, shard: usize, hash: u64) -> u64 {
        let table = self.by_shard[shard].get();
        let own = table.map_or(0, |table| table[hash as usize % PLACES].load(Relaxed));
        own.max(self.all_keys.load(Relaxed))
    }
}

impl Batch {
    /// Its place on the watermark of [`Mark::Confirmed`].
    #[inline]
    pub fn position(&self) -> u64 {
        self.ticket() + 1
    }
}

/// [`Batch::position`], for the batch that is running.
pub fn running_position(cx: &mut Context) -> u64 {
    cx.host_as::<CoreHost>().ticket + 1
}

/// The present moment on the watermark of [`Mark::Leased`].
#[inline]
pub(super) fn present_moment() -> u64 {
    clock::steady_ms() as u64 + 1
}

impl Epoch<'_, '_> {
    /// Counts this batch as a write to every key, and returns the position that must be confirmed.
    /// A new master does so, since it cannot tell how much of what it inherits its copies have.
    pub fn fence_all_keys(&mut self) -> u64 {
        let position = running_position(self);
        self.runtime().recent_writes.note_all_keys(position);
        self.edit_outcome(|outcome| outcome.fence = outcome.fence.with(Mark::Confirmed, position));
        position
    }
}

impl Runtime {
    /// Lets go of the output that waits for the batches up to `position`.
    pub fn confirm(&self, position: u64) {
        self.raise(Mark::Confirmed, position, None);
    }

    /// Lets reads be answered until a time on the steady clock.
    pub fn extend_lease(&self, until_ms: u64) {
        self.raise(Mark::Leased, until_ms, None);
    }

    /// Whether no other master can have taken over by now, if this one is guarded.
    pub fn has_lease(&self) -> bool {
        self.watermarks.reached().position(Mark::Leased) >= present_moment()
    }

    /// Ends all waits of the guarded batches, of which the last has `position` and has been handed
    /// back. If the server `is_deposed`, the connections that waited are closed.
    pub fn end_guard(&self, position: u64, is_deposed: bool) {
        let failure = is_deposed.then_some(DEPOSED);
        self.raise(Mark::Confirmed, position, failure.clone());
        self.raise(Mark::Leased, present_moment(), failure);
    }

    /// No release waits for these marks, so the journal need not know, and may be locked.
    fn raise(&self, mark: Mark, position: u64, failure: Option<Error>) {
        for core in self.watermarks.advance(mark, position, failure).iter() {
            self.post(core, Mail::FencePassed);
        }
    }
}
