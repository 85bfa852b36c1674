//! The ordered stages of a batch's way out: where its effects go, and what its replies wait for.
//!
//! A batch is handed back to its core as soon as its effects are on their way to the log. What must
//! not be seen before they are safe there waits behind the batch's fence: replies and pushes in
//! their connections, and the replication stream and other [`after_release`] actions here. A batch
//! may have read anything that came before it, so its fence includes those of all earlier batches.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use pinion_engine::{Context, Error, ShardSet};
use pinion_order::{Fence, Mark};
use pinion_persistence::log::{Copied, Cut, Reservation};
use pinion_resp::write_request;

use crate::batch::{Batch, Effects, Fences};
use crate::host::ServerContext;
use crate::replication;
use crate::server::{Mail, Server};
use crate::storage::LogKeeper;

/// Each log numbers its records from 1. Its own number goes above them, so that positions rise.
const RECORD_BITS: u32 = 48;

/// How far a batch's record in the log has got.
#[derive(Default)]
pub enum Record {
    /// It has none, or one that was safe at once.
    #[default]
    Done,
    /// With the SELECT that goes before the effects, if one must.
    Placed(Reservation, Vec<u8>),
    Copied(Copied),
    /// It has this number, and is not yet safe.
    Awaited(u64),
}

/// The state of the ordered stages.
#[derive(Default)]
pub struct Journal {
    log: Option<Arc<LogKeeper>>,
    /// How many logs came before this one.
    log_number: u64,
    /// The database that the log's latest record leaves selected.
    logged_db: Option<usize>,
    /// How many of its records are placed and not committed.
    uncommitted: usize,
    /// That of the latest batch that was handed back.
    fence: Fence,
    /// The batches whose release waits for their fence, oldest first.
    unreleased: VecDeque<(Fence, Arc<Batch>)>,
    /// Cores that have got mail, and are to be woken once the lock is let go.
    sleepers: ShardSet,
}

impl Journal {
    /// Gives a batch's effects their place in the log. Returns whether they are yet to be copied.
    #[inline]
    pub fn place(&mut self, batch: &Batch) -> bool {
        let Some(log) = self.log.as_ref().filter(|_| batch.has_outcome()) else { return false };
        let outcome = &mut *batch.outcome.lock();
        if outcome.effects.is_empty() {
            return false;
        }
        let mut select = Vec::new();
        if self.logged_db.replace(outcome.last_db) != Some(outcome.first_db) {
            write_request(&mut select, ["SELECT", &outcome.first_db.to_string()]);
        }
        if self.uncommitted == 0 && matches!(outcome.effects, Effects::Short(_)) {
            let awaited = log.append([&select, &outcome.effects]);
            outcome.record = awaited.map_or(Record::Done, Record::Awaited);
            return false;
        }
        self.uncommitted += 1;
        outcome.record =
            Record::Placed(log.log.place(select.len() + outcome.effects.len()), select);
        true
    }

    /// Returns the number of a batch's record, unless that is safe.
    #[inline]
    fn commit(&mut self, record: Record) -> Option<u64> {
        match record {
            Record::Done => None,
            Record::Placed(..) => unreachable!("a record is copied before it is handed back"),
            Record::Copied(copied) => {
                self.uncommitted -= 1;
                self.log.as_ref()?.commit(copied)
            }
            Record::Awaited(number) => Some(number),
        }
    }

    /// Sends a batch to its core, and its notices to theirs.
    #[inline]
    pub fn hand_back(&mut self, server: &Server, batch: Arc<Batch>) {
        let (mut own, mut bulletin) = (Fence::NONE, None);
        if batch.has_outcome() || batch.rules.replication.is_replica {
            let mut outcome = batch.outcome.lock();
            own = outcome.fence;
            if let Some(record) = self.commit(std::mem::take(&mut outcome.record)) {
                own = own.with(Mark::Logged, self.position(record));
            }
            bulletin = outcome.bulletin.take();
            let actions = std::mem::take(&mut outcome.journal_actions);
            let needs_release = !outcome.release_actions.is_empty()
                || batch.rules.replication.has_backlog && !outcome.effects.is_empty()
                || batch.rules.replication.is_replica;
            drop(outcome);
            self.fence = self.fence.and(own);
            actions.into_iter().for_each(|action| action(self));
            if needs_release {
                self.release_in_turn(server, &batch);
            }
            // The log may have got that far, or failed, before anything was waiting for it.
            if own != Fence::NONE {
                self.follow_log(server);
            }
        }
        let fences = Fences { all: self.fence, own };
        if let Some(bulletin) = &bulletin {
            for core in bulletin.cores.iter().filter(|&core| core != batch.core) {
                self.post(server, core, Mail::Notices(bulletin.clone(), fences.all));
            }
        }
        self.post(server, batch.core, Mail::HandedBack(batch, bulletin, fences));
    }

    #[inline]
    fn post(&mut self, server: &Server, core: usize, mail: Mail) {
        if server.cores[core].inbox.post(mail) {
            self.sleepers.insert(core);
        }
    }

    #[inline]
    pub fn take_sleepers(&mut self) -> ShardSet {
        std::mem::take(&mut self.sleepers)
    }

    fn position(&self, record: u64) -> u64 {
        self.log_number << RECORD_BITS | record
    }

    fn release_in_turn(&mut self, server: &Server, batch: &Arc<Batch>) {
        if self.unreleased.is_empty() && server.watermarks.reached().covers(self.fence) {
            release(server, batch);
        } else {
            self.unreleased.push_back((self.fence, batch.clone()));
        }
    }

    /// Raises a watermark. With a `failure`, the writes that waited for it get that error.
    pub fn advance(&mut self, server: &Server, mark: Mark, position: u64, failure: Option<Error>) {
        // Batches are released first, so that whoever has a reply finds its write in the stream.
        let reached = server.watermarks.reached().with(mark, position);
        while let Some((_, batch)) = self.unreleased.pop_front_if(|it| reached.covers(it.0)) {
            release(server, &batch);
        }
        for core in server.watermarks.advance(mark, position, failure).iter() {
            self.post(server, core, Mail::FencePassed);
        }
    }

    /// Passes the records that are safe. If the log has failed, the others pass too and their
    /// writes get `-MISCONF`: waiting for a new log could hold clients for minutes.
    pub fn follow_log(&mut self, server: &Server) {
        let awaited = self.fence.position(Mark::Logged);
        let is_awaited = server.watermarks.reached().position(Mark::Logged) < awaited;
        let Some(log) = self.log.as_ref().filter(|_| is_awaited) else { return };
        let (safe, failure) = log.safety();
        self.advance(server, Mark::Logged, self.position(safe).min(awaited), None);
        if let Some(failure) = failure {
            let error = Error::coded(format!(
                "MISCONF This write took effect but could not be logged, and may be lost: {failure}"
            ));
            self.advance(server, Mark::Logged, awaited, Some(error));
        }
    }

    pub fn log(&self) -> Option<&Arc<LogKeeper>> {
        self.log.as_ref()
    }

    /// Closes the log, which waits for the disk, and goes on with another or with none.
    pub fn switch_log(&mut self, server: &Server, next: Option<Arc<LogKeeper>>) {
        self.log.iter().for_each(|log| log.close());
        self.follow_log(server);
        self.log = next;
        self.log_number += 1;
        self.logged_db = None;
    }

    /// Takes the log away for good. No later batch is acknowledged, since it would not be logged.
    pub fn seal(&mut self) -> Option<Arc<LogKeeper>> {
        self.fence = Fence::NEVER;
        self.log.take()
    }

    /// Marks the place from which a snapshot, taken at the end of the latest batch, takes over.
    pub fn cut_log(&mut self) -> Option<Cut> {
        self.logged_db = None;
        self.log.as_ref().map(|log| log.cut())
    }
}

/// The stage between [`Journal::place`] and [`Journal::hand_back`], which needs no journal.
pub fn copy(batch: &Batch) {
    let outcome = &mut *batch.outcome.lock();
    if let Record::Placed(reservation, select) = std::mem::take(&mut outcome.record) {
        let effects = match &outcome.effects {
            Effects::Short(effects) => Bytes::copy_from_slice(effects),
            Effects::Long(effects) => effects.clone(),
        };
        outcome.record = Record::Copied(reservation.copy(select, effects));
    }
}

/// Runs `action` when this batch is released: once its fence is passed and its effects, and no later
/// ones, are in the replication stream, and before its replies leave. The journal is locked meanwhile.
pub fn after_release(cx: &mut Context, action: impl FnOnce(&'static Server) + Send + 'static) {
    let server = cx.server();
    cx.edit_outcome(|outcome| outcome.release_actions.push(Box::new(move || action(server))));
}

fn release(server: &Server, batch: &Batch) {
    let mut outcome = batch.outcome.lock();
    replication::record(server, batch, &outcome);
    let actions = std::mem::take(&mut outcome.release_actions);
    drop(outcome);
    actions.into_iter().for_each(|action| action());
}
