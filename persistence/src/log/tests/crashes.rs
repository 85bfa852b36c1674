//! Processes that die at any step, one after the other on one disk.

use std::sync::Arc;
use std::time::Duration;
use std::{env, io, thread};

use fastrand::Rng;
use parking_lot::Mutex;

use super::{append, catalog, read, rewrite};
use crate::disk::simulated::SimulatedDisk;
use crate::log::{Cut, Ending, Log};

const LIVES: usize = 8;

/// The data in a server's memory, and what its log has promised of it.
struct Model {
    rng: Rng,
    ids: Vec<u64>,
    next_id: u64,
    /// How many of the ids survive the death of the process, and how many a power cut.
    written: usize,
    synced: usize,
    /// The latest log, the last record before its own, and the ids before its own.
    log: Option<(Arc<Log>, u64, usize)>,
}

impl Model {
    fn adopt(&mut self, log: Log) -> Arc<Log> {
        let last = log.status().appended;
        self.log.insert((Arc::new(log), last, self.ids.len())).0.clone()
    }

    fn append(&mut self) {
        let Some((log, ..)) = &self.log else { return };
        let padding =
            if self.rng.u8(..30) == 0 { self.rng.usize(..3000) } else { self.rng.usize(..90) };
        self.next_id += 1;
        self.ids.push(self.next_id);
        append(log, self.next_id, padding);
    }

    fn note_promises(&mut self, disk: &SimulatedDisk) {
        let Some((log, last, ids)) = &self.log else { return };
        let status = log.status();
        if status.is_committed && !disk.machine().is_dead() {
            // The record that closes a log holds no id.
            let count = |number: u64| self.ids.len().min(ids + (number - last) as usize);
            self.written = self.written.max(count(status.written));
            self.synced = self.synced.max(count(status.synced));
        }
    }
}

struct Simulation {
    rng: Rng,
    disk: SimulatedDisk,
    model: Arc<Mutex<Model>>,
    has_faults: bool,
}

impl Simulation {
    fn new(seed: u64, is_mapped: bool, has_faults: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let disk = SimulatedDisk::new(rng.fork(), is_mapped);
        let model = Model {
            rng: rng.fork(),
            ids: Vec::new(),
            next_id: 0,
            written: 0,
            synced: 0,
            log: None,
        };
        Self { rng, disk, model: Arc::new(model.into()), has_faults }
    }

    fn run(mut self) -> usize {
        for _ in 0..LIVES {
            let longest = if self.rng.u8(..3) == 0 { 20 } else { 400 };
            self.disk.machine().steps_left = self.rng.u32(1..longest);
            if let Ok(log) = self.start() {
                self.serve(log);
            }
            self.crash();
        }
        self.start().ok();
        self.model.lock().ids.len()
    }

    /// Checks what the last process left, and goes on from it.
    fn start(&mut self) -> io::Result<Arc<Log>> {
        let model = &mut *self.model.lock();
        let (ids, recovered) = read(&self.disk).unwrap().unzip();
        let ids = ids.unwrap_or_default();
        let ending = recovered.as_ref().map(|recovered| &recovered.ending);
        assert!(!matches!(ending, Some(Ending::Damaged { .. })), "a crash left {ending:?}");
        assert!(model.ids.starts_with(&ids), "{ids:?} is no prefix of {:?}", model.ids);
        assert!(ids.len() >= model.written, "{} of {} ids are left", ids.len(), model.written);
        let log = match recovered {
            Some(recovered) => Log::resume(catalog(&self.disk), recovered)?,
            None => Log::tentative(catalog(&self.disk))?,
        };
        if !self.disk.machine().is_dead() {
            model.ids = ids;
        }
        Ok(model.adopt(log))
    }

    fn serve(&mut self, mut log: Arc<Log>) {
        let (model, disk) = (self.model.clone(), self.disk.clone());
        self.disk.set_meanwhile(Some(Arc::new(move || {
            let model = &mut *model.lock();
            if !disk.machine().is_dead() && model.rng.u8(..4) == 0 {
                (0..model.rng.u8(1..4)).for_each(|_| model.append());
                model.note_promises(&disk);
            }
        })));
        let mut rewriting: Option<(Cut, Vec<u64>)> = None;
        while !self.disk.machine().is_dead() {
            match self.rng.u8(..100) {
                0..44 => self.model.lock().append(),
                44 => log.catalog().trim_history(Duration::MAX, self.rng.u64(..8000)),
                45..62 => log.drain(),
                62..75 => log.prepare(),
                75..83 => log.sync(self.rng.u8(..4) > 0),
                83..85 => log.allow_stores(self.rng.u8(..4) > 0),
                85..92 => match rewriting.take() {
                    Some((cut, ids)) => drop(rewrite(&log, cut, &ids)),
                    None => rewriting = Some((log.cut(), self.model.lock().ids.clone())),
                },
                92..94 => drop(log.edit_known_files(|known| *known = vec![1])),
                94..98 => self.change_faults(),
                _ if self.rng.u8(..4) == 0 => return self.close(&log),
                _ => log = self.replace(&log, rewriting.take()),
            }
            self.model.lock().note_promises(&self.disk);
        }
    }

    fn close(&self, log: &Log) {
        self.disk.set_meanwhile(None);
        log.close();
        self.model.lock().note_promises(&self.disk);
    }

    /// Starts a log afresh, while a rewrite of the old one may be about to commit.
    fn replace(&self, old: &Log, rewriting: Option<(Cut, Vec<u64>)>) -> Arc<Log> {
        let new = Log::tentative(old.catalog().clone()).unwrap();
        new.prepare();
        rewriting.inspect(|(cut, ids)| drop(rewrite(old, *cut, ids)));
        let new = self.model.lock().adopt(new);
        old.close();
        new
    }

    fn change_faults(&mut self) {
        let (machine, fault) = (&mut *self.disk.machine(), self.rng.u8(..4));
        if self.has_faults {
            machine.failure_rate = if fault == 0 { 0.05 } else { 0.0 };
            machine.capacity = if fault == 1 { self.rng.usize(..12_000) } else { usize::MAX };
        }
    }

    fn crash(&mut self) {
        self.disk.set_meanwhile(None);
        let (model, machine) = (&mut *self.model.lock(), &mut *self.disk.machine());
        model.log = None;
        // The next process could not tell pages that a failed sync dropped from durable ones.
        if self.rng.bool() || machine.has_dropped_pages {
            machine.cut_power();
            model.written = model.synced;
        }
    }
}

/// Prints the seed if the test fails.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("replay with PINION_SEED={}", self.0);
        }
    }
}

fn simulate(is_mapped: bool, has_faults: bool) {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (first, rounds) =
        (number("PINION_SEED").unwrap_or(0), number("PINION_ROUNDS").unwrap_or(60));
    let run = |seed: Seed| Simulation::new(seed.0, is_mapped, has_faults).run() as u64;
    let survivors: u64 = (first..first + rounds).map(Seed).map(run).sum();
    assert!(survivors > rounds * 10, "only {survivors} records outlived the crashes");
}

#[test]
fn a_mapped_log_keeps_its_promises() {
    simulate(true, false);
}

#[test]
fn a_plain_log_keeps_its_promises() {
    simulate(false, false);
}

#[test]
fn a_mapped_log_keeps_them_on_a_disk_that_fails_and_fills() {
    simulate(true, true);
}

#[test]
fn a_plain_log_keeps_them_on_a_disk_that_fails_and_fills() {
    simulate(false, true);
}
