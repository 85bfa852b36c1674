//! A log in use, with the two threads that do its slow work.
//!
//! A core must never wait for the disk, so it only copies a record into the mapping or queues it.
//! The *preparer* makes segments and pages ready and writes the queue, and the *syncer* syncs. After
//! each step they tell the journal, which lets go of the replies that waited for it.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pinion_persistence::log::{
    Appended, Copied, Cut, Durability, Log, Membership, Reservation, Stamp,
};

use crate::config::AppendFsync;
use crate::features::storage::Storage;
use crate::os::threads;
use crate::runtime::RecordLog;

const SYNC_PERIOD: Duration = Duration::from_secs(1);
/// How soon a full disk is tried again.
const RETRY_PERIOD: Duration = Duration::from_millis(200);

pub struct LogKeeper {
    pub log: Log,
    policy: Mutex<AppendFsync>,
    /// As in the manifest. It is held while that, or the policy which it speaks of, changes.
    membership: Mutex<Option<Membership>>,
    is_closed: AtomicBool,
    /// Separate threads, so that a slow sync never leaves the cores without a segment to write to.
    preparer: OnceLock<Thread>,
    syncer: OnceLock<Thread>,
}

impl LogKeeper {
    pub fn start(
        storage: &'static Storage,
        log: Log,
        policy: AppendFsync,
    ) -> io::Result<Arc<Self>> {
        let (preparer, syncer) = Default::default();
        let keeper = Arc::new(Self {
            membership: log.membership().into(),
            log,
            policy: policy.into(),
            is_closed: false.into(),
            preparer,
            syncer,
        });
        keeper.set_policy(policy);
        let spawn =
            |name, handle: &OnceLock<Thread>, step: fn(&Self, &'static Storage) -> Duration| {
                let keeper = keeper.clone();
                let work = move || {
                    while !keeper.is_closed.load(Relaxed) {
                        thread::park_timeout(step(&keeper, storage));
                    }
                };
                threads::spawn(name, work).map(|thread| _ = handle.set(thread.thread().clone()))
            };
        spawn("log-preparer", &keeper.preparer, Self::prepare)
            .and_then(|()| spawn("log-syncer", &keeper.syncer, Self::sync))
            .inspect_err(|_| keeper.is_closed.store(true, Relaxed))?;
        Ok(keeper)
    }

    pub fn set_policy(&self, policy: AppendFsync) {
        let membership = &mut *self.membership.lock();
        let syncs_always = policy == AppendFsync::Always;
        // The manifest must never promise more than the policy keeps.
        if !syncs_always && let Err(error) = self.restate(membership, Durability::Written) {
            return log::warn!("The log stays synced after each write: {error}");
        }
        *self.policy.lock() = policy;
        // Under `always` the syncer writes the queue itself, so that one sync covers many batches.
        self.log.allow_stores(!syncs_always);
        [&self.preparer, &self.syncer].into_iter().for_each(wake);
        if syncs_always {
            // Without this promise a start is only more wary than it need be.
            drop(self.restate(membership, Durability::Synced));
        }
    }

    /// Waits for the disk.
    pub(super) fn store_identity(&self, identity: Option<String>) -> io::Result<()> {
        let membership = &mut *self.membership.lock();
        let durability = if self.syncs_always() { Durability::Synced } else { Durability::Written };
        self.store(membership, identity.map(|identity| Membership { identity, durability }))
    }

    /// Changes how far the identity is to be trusted, if there is one that is not in doubt.
    fn restate(&self, stored: &mut Option<Membership>, durability: Durability) -> io::Result<()> {
        match stored.clone() {
            Some(old) if ![durability, Durability::Doubtful].contains(&old.durability) => {
                self.store(stored, Some(Membership { durability, ..old }))
            }
            _ => Ok(()),
        }
    }

    fn store(&self, stored: &mut Option<Membership>, next: Option<Membership>) -> io::Result<()> {
        if next.as_ref().is_some_and(|next| next.durability == Durability::Synced) {
            self.log.drain();
            self.log.sync(true);
        }
        self.log.set_membership(next.clone())?;
        *stored = next;
        Ok(())
    }

    fn syncs_always(&self) -> bool {
        *self.policy.lock() == AppendFsync::Always
    }

    #[inline]
    fn follow(&self, appended: Appended, sleepers: &mut Vec<Thread>) -> Option<u64> {
        let syncs_always = !appended.is_written && self.syncs_always();
        if syncs_always {
            sleepers.extend(self.syncer.get().cloned());
        }
        if appended.wants_preparing || !(appended.is_written || syncs_always) {
            sleepers.extend(self.preparer.get().cloned());
        }
        (!appended.is_written).then_some(appended.number)
    }

    /// Has the log synced now rather than at the end of the second, unless `appendfsync` is `no`.
    pub fn hasten_sync(&self) {
        wake(&self.syncer);
    }

    /// One step of a thread, which returns how long to rest.
    fn prepare(&self, storage: &'static Storage) -> Duration {
        if !self.syncs_always() {
            self.log.drain();
            release(storage);
        }
        self.log.prepare();
        super::health::review(storage);
        if self.log.status().shortage.is_some() { RETRY_PERIOD } else { SYNC_PERIOD }
    }

    fn sync(&self, storage: &'static Storage) -> Duration {
        let policy = *self.policy.lock();
        let started = Instant::now();
        if policy == AppendFsync::Always {
            self.log.drain();
        }
        // Even under `no`, full segments are synced, so that they can be shortened and let go.
        self.log.sync(policy != AppendFsync::No);
        release(storage);
        SYNC_PERIOD.saturating_sub(started.elapsed())
    }
}

impl RecordLog for LogKeeper {
    fn append(&self, stamp: Stamp, payload: [&[u8]; 2], sleepers: &mut Vec<Thread>) -> Option<u64> {
        self.follow(self.log.append(stamp, payload), sleepers)
    }

    fn commit(&self, record: Copied, sleepers: &mut Vec<Thread>) -> Option<u64> {
        self.follow(self.log.commit_record(record), sleepers)
    }

    fn place(&self, stamp: Stamp, payload_len: usize) -> Reservation {
        self.log.place(stamp, payload_len)
    }

    fn cut(&self) -> Cut {
        let cut = self.log.cut();
        wake(if self.syncs_always() { &self.syncer } else { &self.preparer });
        cut
    }

    fn safety(&self) -> (u64, Option<String>) {
        let status = self.log.status();
        let safe = if self.syncs_always() { status.synced } else { status.written };
        let lacks_room = status.shortage.filter(|_| status.is_stuck);
        let closed = self.is_closed.load(Relaxed).then(|| "the log is closed".into());
        (safe, status.breakage.or(lacks_room).or(closed))
    }

    fn close(&self) {
        // A reboot after a clean stop loses nothing. If this fails, it passes for a power cut.
        drop(self.restate(&mut self.membership.lock(), Durability::Synced));
        self.log.close();
        self.is_closed.store(true, Relaxed);
        [&self.preparer, &self.syncer].into_iter().for_each(wake);
    }
}

fn wake(thread: &OnceLock<Thread>) {
    thread.get().into_iter().for_each(Thread::unpark);
}

/// Follows any progress of the log.
fn release(storage: &Storage) {
    storage.runtime.with_journal(|journal| journal.follow_log(storage.runtime));
    storage.follower().log_advanced();
}
