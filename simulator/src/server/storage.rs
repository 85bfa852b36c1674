//! The log's life: loading it, the work of its two threads, and giving it a new base.
//!
//! The disk fails only by the death of the process, so any other error is a fault.

use std::fmt::Debug;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use pinion_cluster::replication::Position;
use pinion_engine::{Outputs, Settings, Shard, Shared};
use pinion_persistence::log::{Base, Catalog, Cut, Ending, Log, Recovery};
use pinion_persistence::rdb::{self, LoadOptions, Loaded, Progress};
use pinion_persistence::replay::{self, Cause, Reading, Target};

use super::Machine;
use super::batch::{COMMANDS, Unit, with_context};
use super::cores::{self, Running};
use super::process::Process;
use crate::model::{DATABASES, Data};

const SYNC_PERIOD_MS: u64 = 1000;
/// The longest that a step of the log's threads takes, on a sound disk and on a slow one.
const MAX_DELAY_MS: u64 = 3;
const MAX_SLOW_DELAY_MS: u64 = 700;
/// For how long `everysec` leaves a record unsynced, with room for a clock that is slow.
pub const MAX_UNSYNCED_MS: u64 = (SYNC_PERIOD_MS + MAX_SLOW_DELAY_MS) * 11 / 10;

/// `appendfsync`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fsync {
    Always,
    EverySecond,
    No,
}

#[derive(Default)]
pub struct Storage {
    /// Whether records have been added since the threads were last woken.
    pub has_work: bool,
    /// When the threads' next steps end.
    write_ms: Option<u64>,
    sync_ms: u64,
    /// Few processes do, since each rewrite hides what was wrong with the old log.
    pub rewrites_often: bool,
    pub rewrites: u64,
}

impl Storage {
    pub(super) fn new(machine: &Machine, rng: &mut Rng) -> Self {
        Self { rewrites_often: rng.u8(..4) == 0 && !machine.is_guarded, ..Self::default() }
    }
}

/// Shards that belong to no sequencer yet.
#[expect(clippy::vec_box, reason = "shards travel boxed")]
pub struct Dataset {
    pub shards: Vec<Box<Shard>>,
    shared: Arc<Shared>,
    /// While a log is replayed: the selected database, and the position that the last record gives.
    db: usize,
    position: Option<Position>,
}

impl Dataset {
    pub fn new(shard_count: usize) -> Self {
        let shared = Shared::new(&COMMANDS, shard_count, DATABASES);
        let settings =
            Settings { records_effects: true, latency_tracking: false, ..Settings::default() };
        let shard = |index| Shard::new(index, shared.clone(), settings.clone(), 0).into();
        Self { shards: (0..shard_count).map(shard).collect(), shared, db: 0, position: None }
    }

    pub fn read(&mut self, snapshot: &[u8]) -> Result<Loaded, rdb::Error> {
        rdb::load(snapshot, &mut self.shards, LoadOptions::at(0), &Progress::default())
    }
}

impl Target for Dataset {
    fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    fn load(&mut self, snapshot: &[u8]) -> Result<(), Cause> {
        Ok(self.read(snapshot).map(drop)?)
    }

    fn begin(&mut self, _: Reading) {}

    fn apply(&mut self, requests: &[u8]) -> Result<(), Cause> {
        // A clean stop writes an empty record after the position.
        if !requests.is_empty() {
            self.position = Position::from_record(requests);
        }
        for unit in Unit::parse_all(requests, &mut self.db, self.shards.len()) {
            for call in &unit.calls {
                call.run(&mut self.shards, &mut Outputs::default(), Reading::LOG.flags);
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Cause> {
        Ok(())
    }
}

/// What a process starts with.
#[expect(clippy::vec_box, reason = "shards travel boxed")]
pub struct Start {
    pub shards: Vec<Box<Shard>>,
    pub data: Data,
    pub position: Option<Position>,
    pub log: Log,
}

impl Machine {
    /// `None` if the process has died.
    fn survive<T>(&self, result: Result<T, impl Debug>) -> Option<T> {
        (!self.is_dead()).then(|| result.expect("crash: the log cannot be used"))
    }

    fn new_log(&self, catalog: Arc<Catalog>) -> Log {
        let log = Log::tentative(catalog).expect("it takes no step on the disk");
        log.allow_stores(self.fsync != Fsync::Always);
        log
    }
}

/// `None` if the process dies meanwhile.
pub(super) fn load(machine: &Machine, shard_count: usize) -> Option<Start> {
    let catalog = machine.survive(Catalog::open(Arc::new(machine.disk.clone())))?;
    let mut dataset = Dataset::new(shard_count);
    let log = match machine.survive(Recovery::open(&machine.disk))? {
        Some(recovery) => {
            let recovered = machine.survive(replay::log(recovery, &mut dataset))?;
            let ending = &recovered.ending;
            assert!(!matches!(ending, Ending::Damaged { .. }), "crash: {ending}");
            let log = machine.survive(Log::resume(catalog, recovered))?;
            log.allow_stores(machine.fsync != Fsync::Always);
            log
        }
        None => {
            let log = machine.new_log(catalog);
            machine.survive(log.commit(log.cut(), None, &[]))?;
            log
        }
    };
    log.prepare();
    let data = cores::data(&mut dataset.shards);
    Some(Start { shards: dataset.shards, data, position: dataset.position, log })
}

fn commit_base(log: &Log, cut: Cut, snapshot: &[u8]) -> io::Result<()> {
    let id = log.catalog().new_id();
    let file = log.catalog().disk().create(&Base::name_of(id), 0)?;
    file.write(0, snapshot)?;
    file.sync(0..snapshot.len())?;
    log.commit(cut, Some(Base { id, len: snapshot.len() as u64 }), &[]).map(drop)
}

impl Process {
    /// How long the next step on the disk takes.
    pub fn disk_delay_ms(&mut self) -> u64 {
        self.rng.u64(..=if self.machine.is_disk_slow { MAX_SLOW_DELAY_MS } else { MAX_DELAY_MS })
    }

    pub fn prepare_log(&mut self) {
        self.journal.log.drain();
        self.journal.log.prepare();
    }

    pub fn tend_log(&mut self) -> bool {
        if std::mem::take(&mut self.storage.has_work) && self.storage.write_ms.is_none() {
            self.storage.write_ms = Some(self.clock.now_ms + self.disk_delay_ms());
        }
        let is_write_due =
            self.storage.write_ms.take_if(|ms| self.clock.has_reached(*ms)).is_some();
        if is_write_due {
            self.prepare_log();
        }
        let is_sync_due = match self.machine.fsync {
            Fsync::Always => is_write_due,
            Fsync::EverySecond | Fsync::No => self.clock.has_reached(self.storage.sync_ms),
        };
        if is_sync_due {
            self.journal.log.sync(self.machine.fsync != Fsync::No);
            self.storage.sync_ms = self.clock.now_ms + SYNC_PERIOD_MS + self.disk_delay_ms();
        }
        let has_worked = is_write_due || is_sync_due;
        if has_worked && self.journal.is_waiting() {
            self.follow_log();
        }
        has_worked
    }

    /// Does nothing while a snapshot is running.
    pub fn start_rewrite(&mut self, job: &mut Running) {
        if !self.start_snapshot(job) {
            return;
        }
        job.on_hand_back(|process| {
            let log = process.journal.log.clone();
            let cut = process.journal.cut_log();
            process.storage.has_work = true;
            process.finish_snapshot(Vec::new(), move |process, snapshot| {
                // A full sync may have begun another log since.
                if Rc::ptr_eq(&log, &process.journal.log) {
                    process.machine.survive(commit_base(&log, cut, snapshot));
                    process.storage.rewrites += 1;
                    process.follow_log();
                }
            });
        });
    }

    /// Replaces the data with a master's, and the log with one that has that `snapshot` as its base.
    pub fn install(&mut self, job: &mut Running, dataset: Dataset, snapshot: Vec<u8>) {
        with_context(job.shards, &mut Outputs::default(), |cx| cx.replace_keys(dataset.shards));
        if self.machine.is_guarded {
            let duration_ms = self.disk_delay_ms();
            job.on_release(move |process| process.break_log(duration_ms));
        }
        job.on_hand_back(move |process| {
            process.machine.forget_position();
            let next = process.machine.new_log(process.journal.log.catalog().clone());
            process.switch_log(next);
            let cut = process.journal.cut_log();
            process.machine.survive(commit_base(&process.journal.log, cut, &snapshot));
        });
    }
}
