//! What a guarded master has written and its copies may yet lack.
//!
//! Nothing that shows a write may leave before the write is *confirmed*, or a failover could take
//! back what a client has seen. Holding every reply behind the latest write would do, but a read
//! would then wait for a replica whenever anyone writes. So each shard has a small table, from a key's
//! hash to the latest batch that changed such a key. Keys that share a place only wait needlessly.
//!
//! A batch's position on [`Mark::Confirmed`] follows from its ticket.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use pinion_engine::{Context, Error};
use pinion_order::Mark;

use super::{CoreHost, Mail, Runtime};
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

/// A master that is cut off may have a successor, whose writes its own reads would miss. So it
/// answers them only for a while after its replicas last did.
#[derive(Default)]
pub struct Lease {
    until_ms: AtomicU64,
    /// Whether a batch has found it lapsed.
    is_awaited: AtomicBool,
}

impl Lease {
    /// The position on [`Mark::Leased`] that a batch which has just run must wait for, or 0.
    #[inline]
    pub(super) fn awaited_position(&self) -> u64 {
        let until_ms = self.until_ms.load(Relaxed);
        let now = if until_ms == u64::MAX { 0 } else { present_moment() };
        if now <= until_ms {
            return 0;
        }
        self.is_awaited.store(true, Release);
        now
    }
}

/// The present moment on the watermark of [`Mark::Leased`].
#[inline]
fn present_moment() -> u64 {
    clock::steady_ms() as u64 + 1
}

impl Runtime {
    /// Lets go of the output that waits for the batches up to `position`.
    pub fn confirm(&self, position: u64) {
        self.raise(Mark::Confirmed, position, None);
    }

    /// Says until when, on the steady clock, no other master can have taken over. The time may be
    /// earlier than the last.
    #[inline]
    pub fn set_lease(&self, until_ms: u64) {
        let Lease { until_ms: stored, is_awaited } = &*self.lease;
        // Every batch reads it, so an unchanged value is not stored.
        if stored.load(Relaxed) != until_ms {
            stored.store(until_ms, Relaxed);
        }
        // A wait that begins just now is ended by the next call, which a tick makes at the latest.
        if is_awaited.load(Relaxed) && until_ms >= present_moment() {
            is_awaited.swap(false, AcqRel);
            self.raise(Mark::Leased, present_moment().min(until_ms), None);
        }
    }

    /// Whether no other master can have taken over by now.
    pub fn has_lease(&self) -> bool {
        self.lease.until_ms.load(Relaxed) >= present_moment()
    }

    /// Closes the connections that wait for guarded batches, of which the last has `position` and has
    /// been handed back.
    pub fn abandon_held_output(&self, position: u64) {
        self.raise(Mark::Confirmed, position, Some(DEPOSED));
        self.raise(Mark::Leased, present_moment(), Some(DEPOSED));
    }

    /// No release waits for these marks, so the journal need not know, and may be locked.
    fn raise(&self, mark: Mark, position: u64, failure: Option<Error>) {
        for core in self.watermarks.advance(mark, position, failure).iter() {
            self.post(core, Mail::FencePassed);
        }
    }
}
