//! Storing a master's snapshot and reading it, while the old data is still served.

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use pinion_cluster::replication::{LinkFailure, MasterLinkId, Position, SnapshotFacts};
use pinion_engine::Context;
use pinion_net::Stream;

use crate::features::replication::Replication;
use crate::features::storage::{self, Dataset, Incoming};

const KEEPALIVE_PERIOD: Duration = Duration::from_millis(250);
const SAMPLE_KEYS: usize = 256;

/// What a full sync has come to so far.
#[derive(Default)]
pub(super) struct FullSync {
    incoming: Option<Incoming>,
    /// Some of the replica's keys, each with its database.
    sample: Vec<(usize, Vec<u8>)>,
    dataset: Option<Dataset>,
}

fn no_room(error: io::Error) -> LinkFailure {
    LinkFailure::Snapshot(format!("{} in `dir`", error.kind()))
}

fn unreadable(error: impl std::fmt::Display) -> LinkFailure {
    LinkFailure::Snapshot(format!("{error:#}"))
}

impl FullSync {
    /// Returns whether the replica has any key.
    pub fn sample_keys(&mut self, replication: &Replication) -> bool {
        let (has_keys, sample) =
            replication.runtime.run_epoch(|cx| (storage::key_count(cx) > 0, sample(cx)));
        self.sample = sample;
        has_keys
    }

    pub fn create(&mut self, replication: &Replication) {
        self.incoming = Some(Incoming::new(replication.storage));
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), LinkFailure> {
        self.incoming.as_mut().expect("it has been created").write_all(bytes).map_err(no_room)
    }

    pub fn load(
        &mut self,
        replication: &'static Replication,
        link: MasterLinkId,
        master: &Stream,
    ) -> Result<SnapshotFacts, LinkFailure> {
        let incoming = self.incoming.take().expect("it has been created");
        let _only_load = replication.loading.lock();
        let read = || incoming.read(replication.storage).map_err(unreadable);
        let dataset = self.dataset.insert(while_minding(replication, link, master, read)?);
        Ok(SnapshotFacts {
            has_keys: dataset.loaded.keys > 0,
            position: Position::from_aux(&dataset.loaded.aux),
            sampled_keys: self.sample.len(),
            kept_keys: self.sample.iter().filter(|(db, name)| dataset.contains(*db, name)).count(),
        })
    }

    pub fn take_dataset(&mut self) -> Option<Dataset> {
        std::mem::take(self).dataset
    }
}

/// A table lists its keys in the order of a keyed hash, so its first ones are a fair sample.
fn sample(cx: &mut Context) -> Vec<(usize, Vec<u8>)> {
    let (total, now_ms) = (storage::key_count(cx).max(1), cx.now_ms());
    let mut sample = Vec::new();
    for (db, database) in cx.shards().iter().flat_map(|it| it.databases().iter().enumerate()) {
        let entries = database.entries();
        let taken = entries.iter().take((entries.len() * SAMPLE_KEYS).div_ceil(total));
        // Any master may lack a key that has expired.
        let lasting = taken.filter(|entry| entry.deadline_ms().is_none_or(|ms| ms > now_ms));
        sample.extend(lasting.map(|entry| (db, entry.name().to_vec())));
    }
    sample
}

/// Runs `load`. Meanwhile another thread shows the master that the replica lives, and stops a load
/// that is no longer wanted.
fn while_minding(
    replication: &Replication,
    link: MasterLinkId,
    mut master: &Stream,
    load: impl FnOnce() -> Result<Dataset, LinkFailure>,
) -> Result<Dataset, LinkFailure> {
    let is_done = AtomicBool::new(false);
    let result = thread::scope(|scope| {
        let minder = thread::Builder::new().spawn_scoped(scope, || {
            thread::park_timeout(KEEPALIVE_PERIOD);
            while !is_done.load(Relaxed) {
                let is_current = replication.state.lock().replicator.is_current(link);
                replication.storage.cancel_loads(!is_current);
                // A snapshot that has arrived whole is of use even if its master is gone.
                drop(master.write_all(b"\n"));
                thread::park_timeout(KEEPALIVE_PERIOD);
            }
        });
        let minder = minder.map_err(unreadable)?;
        let result = load();
        is_done.store(true, Relaxed);
        minder.thread().unpark();
        result
    });
    replication.storage.cancel_loads(false);
    result
}
