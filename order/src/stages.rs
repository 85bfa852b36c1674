//! The way out of a batch, from its last part to the core that sends its replies.
//!
//! Batches finish in any order, but the log and the replicas need their effects in ticket order,
//! and only one core at a time can decide what comes next. So the work is cut into stages, and only
//! those whose time does not depend on the batch's size run under the lock:
//!
//! | Stage | Under the lock | Does |
//! |---|---|---|
//! | merge | no | Puts the parts' effects in command order |
//! | place | in ticket order | Says where they will lie in the log |
//! | copy | no | Checksums them and copies them there, beside other batches |
//! | hand back | in ticket order | Makes the record count, and frees the batch's place in the ring |
//!
//! A batch with little or nothing to copy takes the lock once. No core ever waits for its turn: it
//! leaves the batch here, and whoever completes the batch before it takes both onwards.

use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use super::ring::Work;
use super::sync::{AtomicU64, Mutex};

/// What each stage does with a batch `B`. `J` is the state that only the ordered stages touch.
pub trait WayOut<B, J> {
    fn merge(&mut self, batch: &B);

    /// Returns whether the batch needs [`Self::copy`]. No batch is placed while one that raises the
    /// epoch is on its way, so that one may change where later effects go as it is handed back.
    fn place(&mut self, journal: &mut J, batch: &B) -> bool;

    fn copy(&mut self, batch: &B);

    fn hand_back(&mut self, journal: &mut J, batch: B);
}

enum Stage<B> {
    /// The batch is still running, or some core is copying it.
    Away,
    Merged(B),
    Copied(B),
}

struct Line<B, J> {
    journal: J,
    /// By ticket, modulo their number.
    stages: Vec<Stage<B>>,
    /// The next tickets to be placed, and to be handed back.
    next_placed: u64,
    next_handed_back: u64,
    /// Nothing is placed until all tickets below this have been handed back.
    epoch_end: u64,
}

/// The batches that are on their way out.
pub struct Stages<B, J> {
    line: CachePadded<Mutex<Line<B, J>>>,
    /// A copy of `next_handed_back` that can be read without the lock.
    handed_back: CachePadded<AtomicU64>,
}

impl<B: Work + Clone, J> Stages<B, J> {
    /// `capacity`, a power of two, bounds the batches that have a ticket and are not handed back.
    pub(super) fn new(capacity: usize, journal: J) -> Self {
        let stages = (0..capacity).map(|_| Stage::Away).collect();
        let line = Line { journal, stages, next_placed: 0, next_handed_back: 0, epoch_end: 0 };
        Self { line: Mutex::new(line).into(), handed_back: AtomicU64::new(0).into() }
    }

    /// Runs `action` between two steps of the ordered stages. It holds up every core's replies, so
    /// it must be quick.
    pub fn with_journal<R>(&self, action: impl FnOnce(&mut J) -> R) -> R {
        action(&mut self.line.lock().journal)
    }

    /// Every ticket below this has left. The figure may be a little old.
    pub(super) fn handed_back(&self) -> u64 {
        self.handed_back.load(Relaxed)
    }

    /// Takes a batch that has run as far as it can go, along with any that were waiting for it.
    /// `copies` is an empty buffer, and is left so.
    pub(super) fn leave(
        &self,
        ticket: u64,
        batch: B,
        copies: &mut Vec<(u64, B)>,
        way: &mut impl WayOut<B, J>,
    ) {
        way.merge(&batch);
        let mut line = self.line.lock();
        *line.stage(ticket) = Stage::Merged(batch);
        loop {
            while line.hand_back_next(way) || line.place_next(copies, way) {}
            self.handed_back.store(line.next_handed_back, Relaxed);
            drop(line);
            if copies.is_empty() {
                return;
            }
            copies.iter().for_each(|(_, batch)| way.copy(batch));
            line = self.line.lock();
            for (ticket, batch) in copies.drain(..) {
                *line.stage(ticket) = Stage::Copied(batch);
            }
        }
    }
}

impl<B: Work + Clone, J> Line<B, J> {
    fn stage(&mut self, ticket: u64) -> &mut Stage<B> {
        let mask = self.stages.len() - 1;
        &mut self.stages[ticket as usize & mask]
    }

    /// Returns whether there was a batch to place.
    fn place_next(&mut self, copies: &mut Vec<(u64, B)>, way: &mut impl WayOut<B, J>) -> bool {
        let ticket = self.next_placed;
        if self.next_handed_back < self.epoch_end {
            return false;
        }
        let batch = match std::mem::replace(self.stage(ticket), Stage::Away) {
            Stage::Merged(batch) => batch,
            other => {
                *self.stage(ticket) = other;
                return false;
            }
        };
        self.next_placed += 1;
        if batch.raises_epoch() {
            self.epoch_end = self.next_placed;
        }
        if way.place(&mut self.journal, &batch) {
            copies.push((ticket, batch));
        } else {
            *self.stage(ticket) = Stage::Copied(batch);
        }
        true
    }

    /// Returns whether there was a batch to hand back.
    fn hand_back_next(&mut self, way: &mut impl WayOut<B, J>) -> bool {
        let ticket = self.next_handed_back;
        match std::mem::replace(self.stage(ticket), Stage::Away) {
            Stage::Copied(batch) => {
                self.next_handed_back += 1;
                way.hand_back(&mut self.journal, batch);
                true
            }
            other => {
                *self.stage(ticket) = other;
                false
            }
        }
    }
}
