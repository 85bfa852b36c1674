//! Where a batch's effects go, and what its replies wait for.
//!
//! A batch may have read anything before it, so its fence is that of the latest record. Nothing that
//! shows its writes leaves before that is passed: no reply, and no byte of the replication stream.

use std::collections::VecDeque;
use std::rc::Rc;

use pinion_cluster::replication::Effects;
use pinion_order::{Fence, Mark, Watermarks};
use pinion_persistence::log::{Copied, Cut, Log, Reservation};

use super::Fsync;
use super::batch::Batch;
use super::guard::Hold;
use super::process::Process;
use crate::wire;

/// Each log numbers its records from 1. Its own number goes above them, so that positions rise.
const RECORD_BITS: u32 = 48;

pub type Action = Box<dyn FnOnce(&mut Process)>;

/// How far a batch's record in the log has got.
#[derive(Default)]
pub enum Record {
    #[default]
    Unneeded,
    /// With the SELECT that goes before the effects, if one must.
    Placed(Reservation, Vec<u8>),
    Copied(Copied),
    Numbered(u64),
}

pub struct Journal {
    pub log: Rc<Log>,
    /// How many logs came before this one.
    log_number: u64,
    /// The database that the latest record leaves selected.
    logged_db: Option<usize>,
    /// How many records are placed and not committed.
    uncommitted: usize,
    /// How many are placed and not released.
    unreleased_records: usize,
    pub has_died_in_copy: bool,
    /// That of the latest batch that was handed back.
    fence: Fence,
    pub watermarks: Watermarks<()>,
    unreleased: VecDeque<(Fence, Batch)>,
}

impl Journal {
    pub fn new(log: Log) -> Self {
        Self {
            log: Rc::new(log),
            log_number: 0,
            logged_db: None,
            uncommitted: 0,
            unreleased_records: 0,
            has_died_in_copy: false,
            fence: Fence::NONE,
            watermarks: Watermarks::default(),
            unreleased: VecDeque::new(),
        }
    }

    fn position(&self, record: u64) -> u64 {
        self.log_number << RECORD_BITS | record
    }

    /// Whether some batch waits for the log.
    pub fn is_waiting(&self) -> bool {
        !self.unreleased.is_empty()
    }

    /// Marks the place from which a snapshot, taken at the end of the latest batch, takes over.
    pub fn cut_log(&mut self) -> Cut {
        self.logged_db = None;
        self.log.cut()
    }
}

impl Process {
    /// Returns whether the effects are yet to be copied.
    pub fn place_record(&mut self, batch: &Batch) -> bool {
        let journal = &mut self.journal;
        let outcome = &mut *batch.outcome.borrow_mut();
        let effects = &outcome.effects;
        if effects.bytes.is_empty() {
            return false;
        }
        journal.unreleased_records += 1;
        self.machine.forget_position();
        let mut select = Vec::new();
        if journal.logged_db.replace(effects.last_db) != Some(effects.first_db) {
            select = wire::request(&["SELECT", &effects.first_db.to_string()]);
        }
        // The real server chooses by the length of the effects.
        if journal.uncommitted == 0 && self.rng.bool() {
            outcome.record = Record::Numbered(
                journal.log.append(Default::default(), [&select, &effects.bytes]).number,
            );
            return false;
        }
        journal.uncommitted += 1;
        let reservation = journal.log.place(Default::default(), select.len() + effects.bytes.len());
        outcome.record = Record::Placed(reservation, select);
        true
    }

    pub fn copy_record(&mut self, batch: &Batch) {
        let outcome = &mut *batch.outcome.borrow_mut();
        let Record::Placed(reservation, select) = std::mem::take(&mut outcome.record) else {
            unreachable!("only a record that was placed is copied");
        };
        let was_dead = self.machine.is_dead();
        let effects = bytes::Bytes::copy_from_slice(&outcome.effects.bytes);
        outcome.record = Record::Copied(reservation.copy(select, effects));
        self.journal.has_died_in_copy |= !was_dead && self.machine.is_dead();
    }

    /// Makes a batch's record count, and gives its replies to their connections.
    pub fn retire(&mut self, batch: Batch) {
        let journal = &mut self.journal;
        let number = match std::mem::take(&mut batch.outcome.borrow_mut().record) {
            Record::Unneeded => None,
            Record::Placed(..) => unreachable!("a record is copied before it is handed back"),
            Record::Copied(copied) => {
                journal.uncommitted -= 1;
                Some(journal.log.commit_record(copied).number)
            }
            Record::Numbered(number) => Some(number),
        };
        if let Some(number) = number {
            journal.fence = journal.fence.with(Mark::Logged, journal.position(number));
            self.storage.has_work = true;
            self.guard.has_abandoned_last_write = false;
        }
        let fence = journal.fence;
        let actions = std::mem::take(&mut batch.outcome.borrow_mut().on_hand_back);
        actions.into_iter().for_each(|action| action(self));
        let offset = match self.guard.has_abandoned_last_write {
            true => Rc::new(Some(0).into()),
            false => batch.outcome.borrow().written_offset.clone(),
        };
        for (entry, reply) in batch.replies() {
            let is_held = batch.duties.is_guarded && entry.refusal.is_none();
            let hold = Hold { offset: offset.clone(), needs_lease: !entry.unit.writes() };
            let link = entry.origin.expect("only a client is answered").link;
            self.answer_after(link, fence, is_held.then_some(hold), reply);
        }
        self.journal.unreleased.push_back((fence, batch));
        self.follow_log();
    }

    /// Passes the records that are as safe as `appendfsync` asks, and releases their batches.
    pub fn follow_log(&mut self) {
        let status = self.journal.log.status();
        assert!(self.machine.is_dead() || status.breakage.is_none(), "the log broke: {status:?}");
        let safe = if self.machine.fsync == Fsync::Always { status.synced } else { status.written };
        _ = self.journal.watermarks.advance(Mark::Logged, self.journal.position(safe), None);
        let reached = self.journal.watermarks.reached();
        while let Some((_, batch)) = self.journal.unreleased.pop_front_if(|it| reached.covers(it.0))
        {
            self.release(&batch);
        }
    }

    fn release(&mut self, batch: &Batch) {
        let outcome = std::mem::take(&mut *batch.outcome.borrow_mut());
        let super::batch::Effects { bytes, first_db, last_db } = outcome.effects;
        let effects = Effects { bytes: &bytes, shared: None, first_db, last_db };
        if batch.duties.has_backlog && !bytes.is_empty() {
            self.replicator.handle_effects(effects);
        } else if batch.is_job {
            self.replicator.handle_epoch_effects(effects);
        }
        outcome.written_offset.set(Some(self.replicator.history().written_offset()));
        outcome.on_release.into_iter().for_each(|action| action(self));
        self.journal.unreleased_records -= usize::from(!bytes.is_empty());
        // A real record has its position in it. Here only a log that ends with this one has any.
        let is_last = !bytes.is_empty() && self.journal.unreleased_records == 0;
        if is_last && self.machine.is_guarded && !self.machine.is_dead() {
            self.machine.kept.position = self.replicator.history().position();
        }
        self.carry_out();
    }

    /// Closes the log, which waits for the disk, and goes on with another.
    pub fn switch_log(&mut self, next: Log) {
        self.journal.log.close();
        self.follow_log();
        self.journal.log = Rc::new(next);
        self.journal.log_number += 1;
        self.journal.logged_db = None;
    }
}
