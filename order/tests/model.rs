//! Checks the sequencer's own source under loom, which tries the interleavings of a few cores.
//!
//! A lost wake-up leaves a core parked for ever, which loom reports as a deadlock.

#[path = "../src/driver.rs"]
mod driver;
#[path = "../src/fence.rs"]
#[expect(dead_code, reason = "the model needs only some of it")]
mod fence;
#[path = "../src/inbox.rs"]
mod inbox;
#[path = "../src/ring.rs"]
mod ring;
#[path = "../src/stages.rs"]
mod stages;

mod sync {
    pub use loom::sync::atomic::AtomicU64;

    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use driver::{Driver, Loan, Worker};
use fence::{Fence, Mark, Watermarks};
use inbox::Inbox;
use loom::sync::Notify;
use pinion_engine::ShardSet;
use ring::{BATCHES_PER_CORE, Sequencer, Work};
use stages::WayOut;

// The bookkeeping uses the standard library's types, which add no choices to the model.

/// A batch, as the shards of each of its operations.
#[derive(Default)]
struct Plan {
    core: usize,
    ops: Vec<ShardSet>,
    is_large: bool,
    patience: usize,
    raises_epoch: bool,
    /// Whether it has effects to copy, and whether its reply must then wait for the disk.
    is_long: bool,
    awaits_disk: bool,
    is_copied: AtomicBool,
    planned_epoch: AtomicU64,
    ticket: AtomicU64,
    /// For each shard, the next operation to look at.
    cursors: [AtomicUsize; 3],
}

type Batch = Arc<Plan>;

fn plan(core: usize, ops: &[&[usize]]) -> Plan {
    Plan {
        core,
        ops: ops.iter().map(|op| op.iter().copied().collect()).collect(),
        ..Plan::default()
    }
}

impl Work for Plan {
    fn shards(&self) -> ShardSet {
        self.ops.iter().fold(ShardSet::EMPTY, |all, op| all | *op)
    }

    fn is_for_home(&self, _: usize) -> bool {
        self.is_large
    }

    fn patience(&self) -> usize {
        self.patience
    }

    fn ticket(&self) -> u64 {
        self.ticket.load(Relaxed)
    }

    fn raises_epoch(&self) -> bool {
        self.raises_epoch
    }

    fn stamp(&self, ticket: u64) {
        self.ticket.store(ticket, Relaxed);
    }
}

struct Shard {
    index: usize,
    /// The ticket and the operation that it ran last.
    last: Option<(u64, usize)>,
}

enum Mail {
    HandedBack(Fence),
    Advanced,
    Epoch(u64),
    Stop,
}

#[derive(Default)]
struct Journal {
    placed: Vec<Batch>,
    handed_back: u64,
    fence: Fence,
}

struct World {
    sequencer: Sequencer<Batch, Shard, Journal>,
    watermarks: Watermarks<()>,
    /// The position that the disk is asked for, and the one that it has really reached.
    disk: (Inbox<Option<u64>>, Notify),
    synced: AtomicU64,
    cores: Vec<(Inbox<Mail>, Notify)>,
    replies_left: AtomicUsize,
    /// The operations that have yet to run, counted once for each of their shards.
    steps_left: AtomicUsize,
}

/// A core's side of the world.
struct Core<'a>(&'a World);

impl World {
    fn post(&self, core: usize, mail: Mail) {
        if self.cores[core].0.post(mail) {
            self.cores[core].1.notify();
        }
    }

    fn apply(&self, batch: &Batch, op: usize, shard: &mut Shard) {
        let place = Some((batch.ticket.load(Relaxed), op));
        assert!(shard.last < place, "a shard runs its operations in order, each once");
        shard.last = place;
        self.steps_left.fetch_sub(1, Relaxed);
    }

    fn ask_disk(&self, position: Option<u64>) {
        if self.disk.0.post(position) {
            self.disk.1.notify();
        }
    }

    fn run_disk(&self) {
        let mut requests = Vec::new();
        loop {
            if self.disk.0.try_sleep() {
                self.disk.1.wait();
            }
            self.disk.0.collect(&mut requests);
            for request in requests.drain(..) {
                let Some(position) = request else { return };
                self.synced.store(position, Relaxed);
                let cores = self.watermarks.advance(Mark::Logged, position, None);
                cores.iter().for_each(|core| self.post(core, Mail::Advanced));
            }
        }
    }

    /// Sends the replies whose fences have been passed, and watches for the rest.
    fn send_replies(&self, core: usize, held: &mut VecDeque<Fence>) {
        while !held.is_empty() {
            let reached = self.watermarks.reached();
            while let Some(fence) = held.pop_front_if(|fence| reached.covers(*fence)) {
                let synced = self.synced.load(Relaxed);
                assert!(synced >= fence.position(Mark::Logged), "a reply shows only what is safe");
                if self.replies_left.fetch_sub(1, Relaxed) == 1 {
                    (0..self.cores.len()).for_each(|core| self.post(core, Mail::Stop));
                }
            }
            if !held.is_empty() && self.watermarks.watch(core, reached) {
                return;
            }
        }
    }

    fn run_core(&self, index: usize, mut todo: VecDeque<Batch>) {
        let (mut driver, mut worker) = (Driver::new(&self.sequencer, index), Core(self));
        let mut held = VecDeque::new();
        let (inbox, wake_up) = &self.cores[index];
        let (mut epoch, mut stale, mut in_flight, mut mail) = (0, false, 0, Vec::new());
        loop {
            while let Some(batch) = todo.front().filter(|_| !stale && in_flight < BATCHES_PER_CORE)
            {
                batch.planned_epoch.store(epoch, Relaxed);
                stale = !self.sequencer.publish(batch, epoch);
                if !stale {
                    in_flight += 1;
                    driver.start(&todo.pop_front().unwrap(), &mut worker);
                }
            }
            if inbox.try_sleep() {
                wake_up.wait();
            }
            let has_part = inbox.collect(&mut mail);
            for message in mail.drain(..) {
                match message {
                    Mail::HandedBack(fence) => {
                        in_flight -= 1;
                        held.push_back(fence);
                    }
                    Mail::Advanced => {}
                    Mail::Epoch(new) => (epoch, stale) = (epoch.max(new), false),
                    Mail::Stop => return,
                }
            }
            self.send_replies(index, &mut held);
            if has_part {
                driver.run_home(&mut worker);
            }
        }
    }
}

impl Worker<Batch, Shard> for Core<'_> {
    fn run_part(&mut self, batch: &Batch, shard: &mut Shard) -> Option<Loan> {
        loop {
            let op = batch.cursors[shard.index].fetch_add(1, Relaxed);
            match *batch.ops.get(op)? {
                shards if !shards.contains(shard.index) => {}
                shards if shards.has_several() => return Some(Loan { id: op as u32, shards }),
                _ => self.0.apply(batch, op, shard),
            }
        }
    }

    fn run_loan(&mut self, batch: &Batch, loan: Loan, shards: &mut [Shard]) {
        assert!(shards.iter().map(|shard| shard.index).eq(loan.shards.iter()));
        shards.iter_mut().for_each(|shard| self.0.apply(batch, loan.id as usize, shard));
    }

    fn wake(&mut self, core: usize) {
        if self.0.cores[core].0.post_part() {
            self.0.cores[core].1.notify();
        }
    }
}

impl WayOut<Batch, Journal> for Core<'_> {
    fn merge(&mut self, batch: &Batch) {
        let epoch = batch.planned_epoch.load(Relaxed) + 1;
        (0..self.0.cores.len())
            .filter(|_| batch.raises_epoch)
            .for_each(|core| self.0.post(core, Mail::Epoch(epoch)));
    }

    fn place(&mut self, journal: &mut Journal, batch: &Batch) -> bool {
        let ticket = batch.ticket.load(Relaxed);
        assert_eq!(ticket, journal.placed.len() as u64, "batches are placed in order");
        let epoch = journal.placed.iter().filter(|earlier| earlier.raises_epoch).count() as u64;
        assert_eq!(batch.planned_epoch.load(Relaxed), epoch, "a batch runs in its own epoch");
        let on_their_way = &journal.placed[journal.handed_back as usize..];
        assert!(!on_their_way.iter().any(|earlier| earlier.raises_epoch), "an epoch ends first");
        journal.placed.push(batch.clone());
        batch.is_long
    }

    fn copy(&mut self, batch: &Batch) {
        assert!(!batch.is_copied.swap(true, Relaxed), "a batch is copied once");
    }

    fn hand_back(&mut self, journal: &mut Journal, batch: Batch) {
        assert_eq!(batch.ticket.load(Relaxed), journal.handed_back, "batches leave in order");
        assert_eq!(
            batch.is_copied.load(Relaxed),
            batch.is_long,
            "a record is whole when it counts"
        );
        journal.handed_back += 1;
        if batch.awaits_disk {
            journal.fence = journal.fence.with(Mark::Logged, journal.handed_back);
            self.0.ask_disk(Some(journal.handed_back));
        }
        self.0.post(batch.core, Mail::HandedBack(journal.fence));
    }
}

/// Explores every schedule in which cores are interrupted at most `preemptions` times.
fn check(core_count: usize, preemptions: usize, plans: fn() -> Vec<Plan>) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    model.check(move || {
        let batches: Vec<Batch> = plans().into_iter().map(Arc::new).collect();
        let steps = batches.iter().flat_map(|batch| &batch.ops).map(|op| op.len()).sum();
        let world = Arc::new(World {
            sequencer: Sequencer::new(
                (0..core_count).map(|index| Shard { index, last: None }).collect(),
                Journal::default(),
            ),
            watermarks: Watermarks::default(),
            disk: Default::default(),
            synced: AtomicU64::new(0),
            cores: (0..core_count).map(|_| Default::default()).collect(),
            replies_left: AtomicUsize::new(batches.len()),
            steps_left: AtomicUsize::new(steps),
        });
        let own = |core| batches.iter().filter(|batch| batch.core == core).cloned().collect();
        let spawn = |core| {
            let (world, todo) = (world.clone(), own(core));
            loom::thread::spawn(move || world.run_core(core, todo))
        };
        let others: Vec<_> = (1..core_count).map(spawn).collect();
        let disk = batches.iter().any(|batch| batch.awaits_disk).then(|| {
            let world = world.clone();
            loom::thread::spawn(move || world.run_disk())
        });
        world.run_core(0, own(0));
        world.ask_disk(None);
        others.into_iter().chain(disk).for_each(|thread| thread.join().unwrap());
        assert_eq!(world.steps_left.load(Relaxed), 0);
        let handed_back = world.sequencer.stages.with_journal(|journal| journal.handed_back);
        assert_eq!(handed_back, batches.len() as u64);
    });
}

#[test]
fn a_publisher_that_finds_a_shard_held_is_not_forgotten() {
    check(2, 3, || vec![plan(0, &[&[0], &[1]]), plan(1, &[&[0], &[1]])]);
}

#[test]
fn a_publisher_that_has_waited_in_vain_is_not_forgotten() {
    check(2, 2, || Vec::from([0, 1].map(|core| Plan { patience: 1, ..plan(core, &[&[0], &[1]]) })));
}

#[test]
fn loans_from_both_cores_complete() {
    check(2, 2, || vec![plan(0, &[&[0], &[0, 1], &[1]]), plan(1, &[&[0, 1], &[0, 1]])]);
}

#[test]
fn a_large_part_wakes_its_home_core() {
    check(2, 2, || {
        vec![
            Plan { is_large: true, ..plan(0, &[&[1], &[0, 1]]) },
            plan(0, &[&[1]]),
            plan(1, &[&[0]]),
        ]
    });
}

#[test]
fn a_batch_from_an_old_epoch_is_planned_again() {
    check(2, 2, || vec![Plan { raises_epoch: true, ..plan(0, &[&[0, 1]]) }, plan(1, &[&[1]])]);
}

#[test]
fn an_idle_shard_survives_the_ring_wrapping() {
    check(2, 1, || {
        (0..10).map(|_| plan(0, &[&[0]])).chain([plan(0, &[&[1]]), plan(1, &[&[1]])]).collect()
    });
}

#[test]
fn overlapping_loans_on_three_cores_complete() {
    check(3, 1, || vec![plan(0, &[&[0, 1], &[0, 2]]), plan(1, &[&[1, 2]]), plan(2, &[&[0, 1, 2]])]);
}

#[test]
fn batches_that_are_copied_side_by_side_leave_in_order() {
    fn long_on(core: usize) -> Plan {
        Plan { is_long: true, ..plan(core, &[&[core]]) }
    }
    check(2, 2, || vec![long_on(0), plan(0, &[&[0]]), long_on(1)]);
}

#[test]
fn nothing_is_placed_while_the_end_of_an_epoch_is_copied() {
    check(2, 2, || {
        vec![Plan { raises_epoch: true, is_long: true, ..plan(0, &[&[0, 1]]) }, plan(1, &[&[1]])]
    });
}

#[test]
fn a_reply_behind_a_fence_leaves_once_the_disk_has_its_write() {
    check(2, 1, || vec![Plan { awaits_disk: true, ..plan(0, &[&[0]]) }, plan(1, &[&[0]])]);
}

#[test]
fn a_failure_belongs_to_the_positions_that_it_passed() {
    loom::model(|| {
        let watermarks = Watermarks::default();
        for (position, failure) in [(2, None), (4, Some("full")), (3, Some("late")), (6, None)] {
            _ = watermarks.advance(Mark::Logged, position, failure);
        }
        let failures = [2, 3, 4, 5].map(|position| watermarks.failure(Mark::Logged, position));
        assert_eq!(failures, [None, Some("full"), Some("full"), None]);
        assert_eq!(watermarks.failure(Mark::Saved, 3), None);
    });
}
