//! Giving a master's stream to the cores, and finding out how far they and the log have got.

use std::collections::VecDeque;
use std::time::Instant;

use pinion_cluster::replication::{FeedProgress, LinkFailure};

use super::TICK;
use crate::features::replication::Replication;
use crate::features::storage::LogMark;
use crate::runtime::{Feed, FeedError};

/// The log may never be synced, so only this many marks wait for it.
const MAX_UNSYNCED_MARKS: usize = 64;

pub(super) struct Feeder {
    replication: &'static Replication,
    feed: Feed,
    last_look_at_log: Instant,
    /// Counts of applied bytes, each with the place that the log had reached by then.
    unsynced: VecDeque<(u64, LogMark)>,
    synced_bytes: Option<u64>,
}

fn failure(error: FeedError) -> LinkFailure {
    match error {
        FeedError::Closed => LinkFailure::Connection(error.to_string()),
        _ => LinkFailure::Command(error.to_string()),
    }
}

impl Feeder {
    pub fn new(replication: &'static Replication, feed: Feed) -> Self {
        let last_look_at_log = Instant::now();
        Self { replication, feed, last_look_at_log, unsynced: VecDeque::new(), synced_bytes: None }
    }

    pub fn apply(&mut self, requests: Vec<u8>) -> Result<(), LinkFailure> {
        self.feed.send(requests).map_err(failure)
    }

    /// Waits for up to a tick until at most `pending_bytes` are yet to be applied.
    pub fn catch_up(&mut self, pending_bytes: u64) -> Result<FeedProgress, LinkFailure> {
        self.feed.catch_up(pending_bytes, TICK).map_err(failure)?;
        self.progress()
    }

    pub fn progress(&mut self) -> Result<FeedProgress, LinkFailure> {
        let applied_bytes = self.feed.applied_bytes().map_err(failure)?;
        // The log's lock is one that every batch of writes needs.
        if self.last_look_at_log.elapsed() >= TICK {
            self.look_at_log(applied_bytes);
        }
        Ok(FeedProgress { applied_bytes, synced_bytes: self.synced_bytes })
    }

    fn look_at_log(&mut self, applied_bytes: u64) {
        let storage = &self.replication.storage;
        self.last_look_at_log = Instant::now();
        let Some(mark) = storage.log_mark() else {
            self.unsynced.clear();
            self.synced_bytes = None;
            return;
        };
        self.unsynced.truncate(MAX_UNSYNCED_MARKS - 1);
        self.unsynced.push_back((applied_bytes, mark));
        while let Some((bytes, _)) = self.unsynced.pop_front_if(|(_, it)| storage.has_synced(it)) {
            self.synced_bytes = Some(bytes);
        }
    }

    /// Waits until all that the feed was given has been applied.
    pub fn finish(self) -> Result<(), LinkFailure> {
        match self.feed.drain() {
            Ok(()) | Err(FeedError::Closed) => Ok(()),
            Err(error) => Err(failure(error)),
        }
    }
}
