//! The loop that each core runs: read, plan, order, run, hand back, reply.

mod buffers;
mod busy;
mod closing;
mod connection;
mod delivery;
mod front;
mod held;
mod input;
mod large_calls;
mod moving;
mod planning;
mod timers;
mod wait;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use front::Front;
use pinion_engine::{Host, Shard};
use pinion_order::{Driver, Loan, WayOut, Worker};

use crate::runtime::batch::Batch;
use crate::runtime::hub::{CoreHost, Journal, Runtime, Sleepers};
use crate::runtime::plan::BATCH_BYTES;

/// How many batches a core plans before it sends their replies and reads again. It may plan many
/// small ones, since a pipeline takes a batch for each command that ends a share.
const BATCHES_PER_TURN: usize = 64;
const LARGE_BATCHES_PER_TURN: usize = 8;
const LARGE_BATCH_OPS: usize = 128;
/// The time in the ordered stages is measured for one batch in so many.
const TIMED_SHARE: u64 = 16;

/// Runs core `index` for the life of the process.
pub fn run(runtime: &'static Runtime, index: usize) -> io::Result<()> {
    let front = Rc::new(RefCell::new(Front::new(runtime, index)?));
    let busy_front = front.clone();
    let mut worker =
        CoreWorker::new(runtime, Rc::new(move || busy_front.borrow_mut().serve_while_busy()));
    let mut driver = Driver::new(&runtime.sequencer, index);
    // `front` is never borrowed while the driver runs, since a busy script borrows it from there.
    loop {
        // Jobs such as the steps of a snapshot come without end, so one batch of them ends a turn.
        // Large replies end it too, so that they are sent while they are in the cache.
        let (mut ran_jobs, mut large_batches) = (false, 0);
        for _ in 0..BATCHES_PER_TURN {
            let has_part = front.borrow_mut().read_mail();
            let is_over = ran_jobs
                || large_batches == LARGE_BATCHES_PER_TURN
                || front.borrow().turn_bytes >= BATCH_BYTES;
            let batch = if is_over { None } else { front.borrow_mut().publish_batch() };
            ran_jobs |= batch.as_ref().is_some_and(|batch| batch.has_jobs);
            large_batches +=
                usize::from(batch.as_ref().is_some_and(|it| it.ops.len() >= LARGE_BATCH_OPS));
            match &batch {
                Some(batch) => driver.start(batch, &mut worker),
                None if !has_part => break,
                None => {}
            }
            drop(batch);
            if has_part {
                driver.run_home(&mut worker);
            }
            worker.wake_sleepers();
        }
        let front = &mut *front.borrow_mut();
        let idle = !front.has_work() && runtime.cores[index].inbox.try_sleep();
        front.turn(if idle { front.until_next_timer() } else { Duration::ZERO })?;
    }
}

/// Runs real batches for the sequencer.
pub struct CoreWorker {
    runtime: &'static Runtime,
    host: CoreHost,
    sleepers: Sleepers,
}

impl CoreWorker {
    pub fn new(runtime: &'static Runtime, serve_clients: Rc<dyn Fn()>) -> Self {
        Self { runtime, host: CoreHost::new(runtime, serve_clients), sleepers: Sleepers::default() }
    }

    /// Runs one of a batch's ordered stages, and counts its time.
    #[inline(always)]
    fn in_order<R>(&mut self, ticket: u64, stage: impl FnOnce() -> R) -> R {
        let started_nanos = ticket.is_multiple_of(TIMED_SHARE).then(|| self.host.nanos());
        let result = stage();
        if let Some(started_nanos) = started_nanos {
            let nanos = self.host.nanos().saturating_sub(started_nanos);
            self.runtime.counters.ordered_nanos.fetch_add(TIMED_SHARE * nanos, Relaxed);
        }
        result
    }

    /// Must follow each use of the [`Driver`].
    pub fn wake_sleepers(&mut self) {
        self.runtime.wake(std::mem::take(&mut self.sleepers));
    }
}

impl Worker<Arc<Batch>, Box<Shard>> for CoreWorker {
    fn run_part(&mut self, batch: &Arc<Batch>, shard: &mut Box<Shard>) -> Option<Loan> {
        self.wake_sleepers();
        self.host.within(batch, |host| batch.run_part(shard, host))
    }

    fn run_loan(&mut self, batch: &Arc<Batch>, loan: Loan, shards: &mut [Box<Shard>]) {
        self.host.within(batch, |host| batch.run_loan(loan, shards, host));
    }

    fn wake(&mut self, core: usize) {
        let core = &self.runtime.cores[core];
        if core.inbox.post_part() {
            core.waker.wake();
        }
    }
}

impl WayOut<Arc<Batch>, Journal> for CoreWorker {
    fn merge(&mut self, batch: &Arc<Batch>) {
        batch.merge();
        if batch.raises_epoch {
            self.runtime.open_epoch(batch.rules.epoch + 1);
        }
    }

    fn place(&mut self, journal: &mut Journal, batch: &Arc<Batch>) -> bool {
        self.in_order(batch.ticket(), || journal.place(batch))
    }

    fn copy(&mut self, batch: &Arc<Batch>) {
        self.wake_sleepers();
        batch.outcome.lock().copy_record();
    }

    fn hand_back(&mut self, journal: &mut Journal, batch: Arc<Batch>) {
        let runtime = self.runtime;
        self.in_order(batch.ticket(), || journal.hand_back(runtime, batch));
        self.sleepers.add(journal.take_sleepers());
    }
}
