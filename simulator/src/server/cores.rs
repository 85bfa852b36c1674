//! Several cores on one thread, which drive the real sequencer.
//!
//! Their interleaving comes from three choices. A core that has been woken may be slow to get up.
//! Cores take their turns in random order. And wherever a real core holds no lock, as it does before a
//! part, a loan, a merge or a copy, it may be *preempted*: other cores and the log's threads then take
//! whole turns before it goes on.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use pinion_engine::{CallerFlags, Outputs, Shard, ShardSet};
use pinion_order::{BATCHES_PER_CORE, Driver, Loan, Sequencer, WayOut, Worker};

use super::batch::{Batch, Call, Entry, Outcome, Plan};
use super::process::Process;
use crate::history::Step;
use crate::model::Data;
use crate::wire;

/// Work that takes a place in the order, holds every shard, and may change the rules.
pub type Job = Box<dyn FnOnce(&mut Process, &mut Running)>;

/// What a job is given.
pub struct Running<'a> {
    pub shards: &'a mut [Box<Shard>],
    pub ticket: u64,
    outcome: &'a mut Outcome,
}

impl Running<'_> {
    /// Runs `action` once the log has the effects of all earlier batches, and of no later one.
    pub fn on_hand_back(&mut self, action: impl FnOnce(&mut Process) + 'static) {
        self.outcome.on_hand_back.push(Box::new(action));
    }

    /// Runs `action` once those effects are safe, and in the replication stream too.
    pub fn on_release(&mut self, action: impl FnOnce(&mut Process) + 'static) {
        self.outcome.on_release.push(Box::new(action));
    }

    /// The end of the latest write, once this job has been released.
    pub fn written_offset(&self) -> Rc<Cell<Option<u64>>> {
        self.outcome.written_offset.clone()
    }

    pub fn read(&mut self, key: &str) -> Option<String> {
        let reply = self.run(&["GET", key]);
        wire::values(&reply).next()?.as_str().map(String::from)
    }

    /// The request must be its own effect.
    pub fn write(&mut self, words: &[&str]) {
        self.run(words);
        self.outcome.effects.bytes.extend(wire::request(words));
    }

    fn run(&mut self, words: &[&str]) -> Vec<u8> {
        let words: Vec<_> = words.iter().map(|&word| word.into()).collect();
        let call = Call::new(&words, 0, self.shards.len());
        call.run(self.shards, &mut Outputs::default(), CallerFlags::empty())
    }

    pub fn has_keys(&self) -> bool {
        !keys(self.shards).is_empty()
    }
}

/// Each key with its database. They are sorted, since the engine's hash differs between processes.
pub fn keys(shards: &[Box<Shard>]) -> Vec<(usize, String)> {
    let mut keys = Vec::new();
    for (db, database) in shards.iter().flat_map(|shard| shard.databases().iter().enumerate()) {
        let names = database.entries().iter().map(|entry| String::from_utf8_lossy(entry.name()));
        keys.extend(names.map(|name| (db, name.into_owned())));
    }
    keys.sort();
    keys
}

/// What a client would read, but for the slot that moves.
pub fn data(shards: &mut [Box<Shard>]) -> Data {
    let mut data = Data::default();
    for (db, name) in keys(shards).into_iter().filter(|it| it.1.starts_with(char::is_numeric)) {
        let key = usize::from(name.as_bytes()[0] - b'0');
        let get = Call::new(&["GET".into(), name], db, shards.len());
        let reply = get.run(shards, &mut Outputs::default(), CallerFlags::empty());
        data.0[db][key] =
            wire::values(&reply).flat_map(|it| it.as_str().map(String::from)).collect();
    }
    data
}

#[derive(Clone, Default)]
struct Core {
    /// It is in the middle of a turn.
    is_busy: bool,
    has_part: bool,
    asleep_until_ms: u64,
    /// Its batches that have a ticket and are not handed back.
    batch_count: usize,
}

pub struct Cores {
    sequencer: Rc<Sequencer<Batch, Box<Shard>, ()>>,
    all: Vec<Core>,
    jobs: VecDeque<Job>,
}

impl Cores {
    pub fn new(count: usize, sequencer: Rc<Sequencer<Batch, Box<Shard>, ()>>) -> Self {
        Self { sequencer, all: vec![Core::default(); count], jobs: VecDeque::new() }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Whether a batch waits and no core is bound to run it. The next request would hide that.
    pub fn have_forgotten_batch(&self) -> bool {
        let is_waiting = self.all.iter().any(|core| core.batch_count > 0);
        is_waiting && !self.all.iter().any(|core| core.has_part)
    }
}

impl Process {
    pub fn submit(&mut self, job: impl FnOnce(&mut Process, &mut Running) + 'static) {
        self.cores.jobs.push_back(Box::new(job));
    }

    /// May keep a core from its new work for a while, so that more piles up.
    pub fn delay_core(&mut self, core: usize) {
        let delay_ms = [0, 0, 1, 2, 3, 5][self.rng.usize(..6)];
        let core = &mut self.cores.all[core];
        if core.asleep_until_ms < self.clock.now_ms {
            core.asleep_until_ms = self.clock.now_ms + delay_ms;
        }
    }

    /// Gives each core a turn. Returns whether any had work.
    pub fn run_cores(&mut self) -> bool {
        let count = self.cores.count();
        let first = self.rng.usize(..count);
        (0..count).filter(|next| self.take_turn((first + next) % count)).count() > 0
    }

    fn take_turn(&mut self, index: usize) -> bool {
        let core = &mut self.cores.all[index];
        if core.is_busy || !self.clock.has_reached(core.asleep_until_ms) {
            return false;
        }
        let has_part = std::mem::take(&mut core.has_part);
        let batch = self.publish(index);
        if !has_part && batch.is_none() {
            return false;
        }
        self.cores.all[index].is_busy = true;
        let sequencer = self.cores.sequencer.clone();
        let mut driver = Driver::new(&sequencer, index);
        if let Some(batch) = batch {
            self.preempt();
            driver.start(&batch, self);
        }
        if has_part {
            driver.run_home(self);
        }
        self.cores.all[index].is_busy = false;
        true
    }

    fn preempt(&mut self) {
        match self.rng.u8(..12) {
            0..=3 => _ = self.run_cores(),
            4 => self.prepare_log(),
            5 => self.preempt_for_long(),
            _ => {}
        }
    }

    /// Lets the other cores run out of work, so that several batches queue up behind the present one.
    fn preempt_for_long(&mut self) {
        loop {
            self.cores.all.iter_mut().for_each(|core| core.asleep_until_ms = 0);
            if !self.run_cores() {
                return;
            }
        }
    }

    /// Plans a batch and gets it a ticket. What it takes stays in its queue until then, since the
    /// sequencer refuses it while a job has a ticket and has yet to run.
    fn publish(&mut self, core: usize) -> Option<Batch> {
        if self.cores.all[core].batch_count == BATCHES_PER_CORE || self.rules.is_stopping {
            return None;
        }
        let is_job = !self.cores.jobs.is_empty();
        let frame = self.plan_frame().filter(|_| core == 0 && !is_job);
        let is_frame = frame.is_some();
        let entries = match frame {
            _ if is_job => Vec::new(),
            Some(entries) => entries,
            None => Some(self.plan_requests(core)).filter(|entries| !entries.is_empty())?,
        };
        let batch = self.new_batch(core, entries, is_job);
        if !self.cores.sequencer.publish(&batch, self.rules.epoch) {
            return None;
        }
        self.cores.all[core].batch_count += 1;
        batch.job.set(self.cores.jobs.pop_front());
        if is_frame {
            let relay = self.take_frame();
            batch.outcome.borrow_mut().on_release.push(relay);
        }
        for entry in &batch.entries {
            let Some(origin) = entry.origin else { continue };
            self.take_request(origin.link);
            let step = if batch.duties.is_replica { Step::RanOnReplica } else { Step::RanOnMaster };
            self.witness
                .extend(entry.refusal.is_none().then(|| (batch.ticket.get(), step(origin))));
        }
        Some(batch)
    }

    fn new_batch(&mut self, core: usize, entries: Vec<Entry>, is_job: bool) -> Batch {
        let count = self.cores.count();
        let mut steps = Vec::new();
        let mut shards = if is_job { ShardSet::all(count) } else { ShardSet::EMPTY };
        for (index, entry) in entries.iter().enumerate().filter(|(_, it)| it.refusal.is_none()) {
            for (place, call) in entry.unit.calls.iter().enumerate() {
                steps.push((index, place));
                shards |= call.shards;
            }
        }
        let cursors = vec![0; count];
        let replies = vec![Vec::new(); steps.len()];
        Batch(Rc::new(Plan {
            core,
            duties: self.rules.duties,
            entries,
            steps,
            job: Cell::new(None),
            is_job,
            shards: if shards.is_empty() { ShardSet::one(core) } else { shards },
            small: (0..count).filter(|_| self.rng.u8(..3) > 0).collect(),
            ticket: Cell::new(0),
            outcome: RefCell::new(Outcome { cursors, replies, ..Outcome::default() }),
        }))
    }
}

impl Worker<Batch, Box<Shard>> for Process {
    fn run_part(&mut self, batch: &Batch, shard: &mut Box<Shard>) -> Option<Loan> {
        self.preempt();
        let index = shard.index();
        loop {
            let step = batch.outcome.borrow().cursors[index];
            batch.outcome.borrow_mut().cursors[index] += 1;
            if batch.is_job {
                return (step == 0).then_some(Loan { id: 0, shards: batch.shards });
            }
            let shards = (step < batch.steps.len()).then(|| batch.call(step).shards)?;
            match shards.contains(index) {
                true if shards.has_several() => return Some(Loan { id: step as u32, shards }),
                true => batch.run_step(step, std::slice::from_mut(shard)),
                false => {}
            }
        }
    }

    fn run_loan(&mut self, batch: &Batch, loan: Loan, shards: &mut [Box<Shard>]) {
        self.preempt();
        let Some(job) = batch.job.take() else { return batch.run_step(loan.id as usize, shards) };
        let outcome = &mut *batch.outcome.borrow_mut();
        job(self, &mut Running { shards, ticket: batch.ticket.get(), outcome });
        self.rules.epoch += 1;
    }

    fn wake(&mut self, core: usize) {
        self.cores.all[core].has_part = true;
        self.delay_core(core);
    }
}

/// The journal is the process's own. No core is preempted in the ordered stages, so they need no lock.
impl WayOut<Batch, ()> for Process {
    fn merge(&mut self, batch: &Batch) {
        self.preempt();
        batch.merge();
    }

    fn place(&mut self, (): &mut (), batch: &Batch) -> bool {
        self.place_record(batch)
    }

    fn copy(&mut self, batch: &Batch) {
        // A log is hardest to cut while a record is on its way into it.
        if self.storage.rewrites_often && self.rng.u8(..8) == 0 {
            self.submit(Process::start_rewrite);
            self.preempt_for_long();
        }
        self.preempt();
        self.copy_record(batch);
        self.preempt();
    }

    fn hand_back(&mut self, (): &mut (), batch: Batch) {
        self.cores.all[batch.core].batch_count -= 1;
        self.retire(batch);
    }
}
