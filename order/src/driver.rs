//! Holding shards and running them forward.
//!
//! A shard is a value that moves, so only one core at a time can touch it and nothing inside needs
//! a lock. It is parked in its lane, in the hand of one core, or waiting at a loan.
//!
//! Nobody depends on getting a shard. A core that finds a lane empty *pokes* it and walks away, and
//! whoever next parks the shard sees the poke and looks at the ring again. So every published part has
//! some core that is bound to run it, or to wake the shard's home core for it.
//!
//! A part that runs on another core takes its requests there and its replies back, which can cost as
//! much as running it. So a core first waits a little for its turn, for about as long as that saves.

use pinion_engine::ShardSet;

use super::ring::{Sequencer, Work};
use super::stages::WayOut;
use super::sync::Mutex;

/// How often a holder goes on after a poke before it returns to its own connections.
const POKES_ANSWERED: usize = 2;

/// About a third of a microsecond.
const SPINS_PER_LOOK: usize = 16;

/// An operation that needs several shards at once. All shards meet loans in the same order, so
/// loans cannot deadlock.
#[derive(Clone, Copy)]
pub struct Loan {
    /// Unique within its batch.
    pub id: u32,
    pub shards: ShardSet,
}

/// What a core does with the shards `S` that it holds.
pub trait Worker<B, S> {
    /// Runs a shard's part from where it last stopped, to its end or to just past a loan.
    fn run_part(&mut self, batch: &B, shard: &mut S) -> Option<Loan>;

    /// `shards` are in rising order.
    fn run_loan(&mut self, batch: &B, loan: Loan, shards: &mut [S]);

    /// Has a core, which may be this one, call [`Driver::run_home`] soon.
    fn wake(&mut self, core: usize);
}

pub(super) struct Held<S> {
    pub index: usize,
    pub shard: S,
    /// The shard has run its parts of all earlier batches.
    pub next_ticket: u64,
}

pub(super) struct Lane<S>(Mutex<LaneState<S>>);

struct LaneState<S> {
    parked: Option<Held<S>>,
    poked: bool,
}

impl<S> Lane<S> {
    pub fn new(held: Held<S>) -> Self {
        Self(Mutex::new(LaneState { parked: Some(held), poked: false }))
    }

    fn take_or_poke(&self) -> Option<Held<S>> {
        let mut lane = self.0.lock();
        lane.poked = lane.parked.is_none();
        lane.parked.take()
    }

    /// Whether the shard is parked and meets a condition. It changes nothing for other cores.
    fn is_parked_and(&self, condition: impl FnOnce(&Held<S>) -> bool) -> bool {
        self.0.lock().parked.as_ref().is_some_and(condition)
    }

    /// Returns whether the lane was poked meanwhile, which the caller must then answer.
    #[must_use]
    fn park(&self, held: Held<S>) -> bool {
        let mut lane = self.0.lock();
        lane.parked = Some(held);
        std::mem::take(&mut lane.poked)
    }
}

/// One core's use of the sequencer.
pub struct Driver<'a, B, S, J> {
    sequencer: &'a Sequencer<B, S, J>,
    core: usize,
    /// Shards that a loan left with this core, each with the batch that it is in the middle of.
    hand: Vec<(Held<S>, B)>,
    /// A batch whose last part this core has run. It leaves once the core holds no shard.
    finished: Option<(u64, B)>,
    /// Parked shards that this core has yet to run up to the tickets that it has seen, and those
    /// for which it must look at the ring again.
    behind: ShardSet,
    poked: ShardSet,
    copies: Vec<(u64, B)>,
}

impl<'a, B: Work + Clone, S, J> Driver<'a, B, S, J> {
    pub fn new(sequencer: &'a Sequencer<B, S, J>, core: usize) -> Self {
        Self {
            sequencer,
            core,
            hand: Vec::new(),
            finished: None,
            behind: ShardSet::EMPTY,
            poked: ShardSet::EMPTY,
            copies: Vec::new(),
        }
    }

    /// Sees to it that a batch which this core has published gets run.
    pub fn start(&mut self, batch: &B, worker: &mut (impl Worker<B, S> + WayOut<B, J>)) {
        // Other cores are woken first, so that they work while this one does.
        let mut here = ShardSet::EMPTY;
        for shard in batch.shards().iter() {
            match shard != self.core && batch.is_for_home(shard) {
                true => worker.wake(shard),
                false => here.insert(shard),
            }
        }
        let mut patience = batch.patience();
        // All cores go through the shards in one order, so each follows the one before it.
        for shard in here.iter() {
            while patience > 0 && !self.is_next(shard, batch.ticket()) {
                patience -= 1;
                (0..SPINS_PER_LOOK).for_each(|_| std::hint::spin_loop());
            }
            self.run(shard, batch.ticket() + 1, worker);
        }
    }

    /// Whether a shard is free, and other cores have run their earlier parts on it.
    fn is_next(&self, shard: usize, ticket: u64) -> bool {
        let is_due = |held: &Held<S>| !self.sequencer.may_have_part_before(held, ticket);
        self.sequencer.lanes[shard].is_parked_and(is_due)
    }

    pub fn run_home(&mut self, worker: &mut (impl Worker<B, S> + WayOut<B, J>)) {
        self.run(self.core, self.sequencer.published(), worker);
    }

    /// Runs a shard, and those that its loans bring, through the batches below `limit`. After a poke
    /// it goes on through all that are published.
    fn run(
        &mut self,
        shard: usize,
        mut limit: u64,
        worker: &mut (impl Worker<B, S> + WayOut<B, J>),
    ) {
        self.poked.insert(shard);
        for _ in 0..=POKES_ANSWERED {
            self.behind = std::mem::take(&mut self.poked);
            while !self.behind.is_empty() {
                for shard in std::mem::take(&mut self.behind).iter() {
                    self.take_turn(shard, limit, worker);
                }
            }
            if self.poked.is_empty() {
                return;
            }
            limit = self.sequencer.published();
        }
        std::mem::take(&mut self.poked).iter().for_each(|home| worker.wake(home));
    }

    /// Runs a shard until it is lent, completes a batch or reaches `limit`. Ends with no shard held.
    fn take_turn(
        &mut self,
        shard: usize,
        limit: u64,
        worker: &mut (impl Worker<B, S> + WayOut<B, J>),
    ) {
        let Some(held) = self.sequencer.lanes[shard].take_or_poke() else { return };
        self.advance(held, limit, worker);
        while let Some((held, batch)) = self.hand.pop() {
            if let Some(held) = self.run_part(held, batch, worker) {
                // Whoever lent the shard may have meant to run it further than this core does.
                if held.next_ticket < self.sequencer.published() {
                    self.poked.insert(held.index);
                }
                self.park(held, limit);
            }
        }
        // The batch leaves before the shard goes on, since the next command may take seconds.
        if let Some((ticket, batch)) = self.finished.take() {
            self.sequencer.stages.leave(ticket, batch, &mut self.copies, worker);
        }
    }

    fn advance(&mut self, mut held: Held<S>, limit: u64, worker: &mut impl Worker<B, S>) {
        let index = held.index;
        while self.finished.is_none()
            && let Some(batch) = self.sequencer.next_batch(&mut held, limit)
        {
            if index != self.core && batch.is_for_home(index) {
                // The home core looks at the whole ring, which answers any poke.
                _ = self.sequencer.lanes[index].park(held);
                return worker.wake(index);
            }
            let Some(kept) = self.run_part(held, batch, worker) else { return };
            held = kept;
        }
        self.park(held, limit);
    }

    fn park(&mut self, held: Held<S>, limit: u64) {
        let index = held.index;
        if held.next_ticket < limit {
            self.behind.insert(index);
        }
        if self.sequencer.lanes[index].park(held) {
            self.poked.insert(index);
        }
    }

    /// Returns the shard if its part is done, rather than stopped at a loan.
    fn run_part(
        &mut self,
        mut held: Held<S>,
        batch: B,
        worker: &mut impl Worker<B, S>,
    ) -> Option<Held<S>> {
        let ticket = held.next_ticket;
        if let Some(loan) = worker.run_part(&batch, &mut held.shard) {
            let mut shards = self.sequencer.lend(held, loan)?;
            worker.run_loan(&batch, loan, &mut shards);
            let lent = loan.shards.iter().zip(shards);
            let resume =
                |(index, shard)| (Held { index, shard, next_ticket: ticket }, batch.clone());
            self.hand.extend(lent.map(resume));
            return None;
        }
        if self.sequencer.finish_part(ticket) {
            self.finished = Some((ticket, batch));
        }
        held.next_ticket += 1;
        Some(held)
    }
}
