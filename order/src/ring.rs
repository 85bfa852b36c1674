//! Tickets, and the ring in which shards find the published batches.
//!
//! Taking a ticket is the moment at which a batch gets its place in the server's order. What must
//! agree with that order is decided under the same lock: the batch's time, and whether the rules
//! that it was planned under still hold. Each change of the rules begins a new *epoch*.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;
use pinion_engine::ShardSet;

use super::driver::{Held, Lane, Loan};
use super::stages::Stages;
use super::sync::{AtomicU64, Mutex};

/// How many of its batches a core may have that are published and not handed back. It bounds the ring.
pub const BATCHES_PER_CORE: usize = 4;

/// A batch, or a handle to one.
pub trait Work {
    /// The shards that have a part in it. There is at least one.
    fn shards(&self) -> ShardSet;

    /// Whether a shard's part is left to that shard's home core, rather than run by whoever meets it.
    fn is_for_home(&self, shard: usize) -> bool;

    /// How many times in all its core looks whether a shard has become free, before it leaves parts
    /// to others.
    fn patience(&self) -> usize;

    /// Whether it may change what planning reads.
    fn raises_epoch(&self) -> bool;

    /// Gives it its place in the order, before any shard can see it. Batches are stamped one at a
    /// time, so a clock that is read here rises with the tickets.
    fn stamp(&self, ticket: u64);

    /// The one that it was stamped with.
    fn ticket(&self) -> u64;
}

impl<B: Work> Work for Arc<B> {
    #[inline]
    fn shards(&self) -> ShardSet {
        B::shards(self)
    }

    #[inline]
    fn is_for_home(&self, shard: usize) -> bool {
        B::is_for_home(self, shard)
    }

    #[inline]
    fn patience(&self) -> usize {
        B::patience(self)
    }

    #[inline]
    fn raises_epoch(&self) -> bool {
        B::raises_epoch(self)
    }

    #[inline]
    fn stamp(&self, ticket: u64) {
        B::stamp(self, ticket);
    }

    #[inline]
    fn ticket(&self) -> u64 {
        B::ticket(self)
    }
}

struct Order {
    next_ticket: u64,
    epoch: u64,
}

struct Slot<B, S> {
    /// The batch's shards, modulo 64, so that others can pass without taking the lock.
    filter: AtomicU64,
    content: Mutex<Option<Published<B, S>>>,
}

struct Published<B, S> {
    ticket: u64,
    batch: B,
    parts_left: usize,
    /// The shards that wait at each loan, in rising order.
    gathering: Vec<(u32, ShardSet, Vec<S>)>,
}

/// Puts batches `B` for shards `S` in one order, in which they reach the journal `J`.
pub struct Sequencer<B, S, J> {
    order: CachePadded<Mutex<Order>>,
    /// Tickets below this are in the ring, or have left it.
    published: CachePadded<AtomicU64>,
    ring: Vec<CachePadded<Slot<B, S>>>,
    pub stages: Stages<B, J>,
    pub(super) lanes: Vec<CachePadded<Lane<S>>>,
}

impl<B: Work + Clone, S, J> Sequencer<B, S, J> {
    /// Shard `n` is at home on core `n`.
    pub fn new(shards: Vec<S>, journal: J) -> Self {
        let len = (shards.len() * BATCHES_PER_CORE).next_power_of_two();
        let slot = |_| Slot { filter: AtomicU64::new(0), content: Mutex::new(None) }.into();
        let lane = |(index, shard)| Lane::new(Held { index, shard, next_ticket: 0 }).into();
        Self {
            order: Mutex::new(Order { next_ticket: 0, epoch: 0 }).into(),
            published: AtomicU64::new(0).into(),
            ring: (0..len).map(slot).collect(),
            stages: Stages::new(len, journal),
            lanes: shards.into_iter().enumerate().map(lane).collect(),
        }
    }

    /// Gives a batch the next ticket, unless the epoch has risen since it was planned in `epoch`.
    /// The caller must then [`super::Driver::start`] it.
    #[must_use]
    pub fn publish(&self, batch: &B, epoch: u64) -> bool {
        let shards = batch.shards();
        let filter = shards.iter().fold(0, |filter, shard| filter | filter_bit(shard));
        let mut order = self.order.lock();
        if order.epoch != epoch {
            return false;
        }
        let ticket = order.next_ticket;
        order.next_ticket += 1;
        order.epoch += u64::from(batch.raises_epoch());
        batch.stamp(ticket);

        let slot = self.slot(ticket);
        let batch = batch.clone();
        let parts_left = shards.len();
        let content = Published { ticket, batch, parts_left, gathering: Vec::new() };
        let earlier = slot.content.lock().replace(content);
        assert!(earlier.is_none(), "a core has more than its share of the ring");
        slot.filter.store(filter, Relaxed);
        self.published.store(ticket + 1, Release);
        true
    }

    /// The next ticket.
    pub fn published(&self) -> u64 {
        self.published.load(Acquire)
    }

    /// Moves a shard on to the next batch below `limit` in which it has a part, and returns that.
    pub(super) fn next_batch(&self, held: &mut Held<S>, limit: u64) -> Option<B> {
        // A batch cannot finish without its shards, so a slot that was emptied or reused held
        // nothing for this one.
        held.next_ticket = held.next_ticket.max(self.stages.handed_back());
        while held.next_ticket < limit {
            let slot = self.slot(held.next_ticket);
            if slot.filter.load(Relaxed) & filter_bit(held.index) != 0
                && let Some(Published { ticket, batch, .. }) = &*slot.content.lock()
                && *ticket == held.next_ticket
                && batch.shards().contains(held.index)
            {
                return Some(batch.clone());
            }
            held.next_ticket += 1;
        }
        None
    }

    /// Whether a shard seems to have a part to run below `ticket`. It takes no lock, and may be wrong.
    pub(super) fn may_have_part_before(&self, held: &Held<S>, ticket: u64) -> bool {
        let has_part =
            |earlier| self.slot(earlier).filter.load(Relaxed) & filter_bit(held.index) != 0;
        held.next_ticket < ticket
            && (held.next_ticket.max(self.stages.handed_back())..ticket).any(has_part)
    }

    /// Leaves a shard at a loan. Returns all the loan's shards if it was the last to arrive.
    pub(super) fn lend(&self, held: Held<S>, loan: Loan) -> Option<Vec<S>> {
        let mut content = self.slot(held.next_ticket).content.lock();
        let gathering = &mut content.as_mut().expect("the batch is unfinished").gathering;
        let place = gathering.iter().position(|(id, ..)| *id == loan.id).unwrap_or_else(|| {
            gathering.push((loan.id, ShardSet::EMPTY, Vec::with_capacity(loan.shards.len())));
            gathering.len() - 1
        });
        let (_, arrived, shards) = &mut gathering[place];
        shards.insert(arrived.rank(held.index), held.shard);
        arrived.insert(held.index);
        (*arrived == loan.shards).then(|| gathering.swap_remove(place).2)
    }

    /// Counts one part of a batch as done, and returns whether it was the last.
    pub(super) fn finish_part(&self, ticket: u64) -> bool {
        let mut content = self.slot(ticket).content.lock();
        let last = content.take_if(|published| {
            published.parts_left -= 1;
            published.parts_left == 0
        });
        last.is_some()
    }

    fn slot(&self, ticket: u64) -> &Slot<B, S> {
        &self.ring[ticket as usize & (self.ring.len() - 1)]
    }
}

fn filter_bit(shard: usize) -> u64 {
    1 << (shard % 64)
}
