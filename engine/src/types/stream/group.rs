//! A consumer group.
//!
//! An entry is pending from its delivery until it is acknowledged. The group lists every pending
//! entry with its consumer, and each consumer lists the ids of its own. An entry that XNACK has
//! *released* is pending for no consumer.

use std::ops::RangeInclusive;
use std::sync::Arc;

use imbl::OrdMap;

use super::ordered::OrderedMap;
use super::pending::{Owner, PendingList};
use super::{Delivery, MAX_PARTS_FREED_IN_PLACE, Name, Pending, Progress, StreamId, extrapolate};
use crate::types::redis_8;

#[derive(Clone)]
pub struct Consumer {
    /// When it last tried to read or claim.
    pub seen_ms: i64,
    /// When it last succeeded.
    pub active_ms: Option<i64>,
    name: Owner,
    pending: OrderedMap<StreamId, ()>,
}

impl Consumer {
    /// The ids of its pending entries, in order.
    pub fn pending_ids(&self) -> impl Iterator<Item = StreamId> {
        self.pending.iter().map(|(id, ())| id)
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }
}

#[derive(Clone)]
pub struct ConsumerGroup {
    pub progress: Progress,
    pending: PendingList,
    consumers: OrdMap<Name, Consumer>,
}

impl ConsumerGroup {
    pub fn new(progress: Progress) -> Self {
        Self { progress, pending: PendingList::default(), consumers: OrdMap::new() }
    }

    /// The consumers, in order of name.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = (&[u8], &Consumer)> {
        self.consumers.iter().map(|(name, consumer)| (&**name, consumer))
    }

    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    pub fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name)
    }

    /// Adds a consumer unless it exists, and returns whether it did so.
    pub fn add_consumer(&mut self, name: &[u8], seen_ms: i64, active_ms: Option<i64>) -> bool {
        let is_new = !self.consumers.contains_key(name);
        if is_new {
            let key = Name::from(name);
            let name = Arc::new(key.clone());
            let consumer = Consumer { seen_ms, active_ms, name, pending: OrderedMap::default() };
            self.consumers.insert(key, consumer);
        }
        is_new
    }

    /// Removes a consumer with its pending entries, and returns how many those were.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        for id in consumer.pending_ids() {
            self.pending.remove(id);
        }
        Some(consumer.pending.len())
    }

    /// The pending entries, in order of id.
    pub fn pending(&self) -> impl DoubleEndedIterator<Item = (StreamId, &Pending)> {
        self.pending.by_id().iter()
    }

    pub fn pending_count(&self) -> usize {
        self.pending.by_id().len()
    }

    pub fn released_count(&self) -> usize {
        self.pending.released_count()
    }

    /// The released entries, in the order of their release.
    pub fn released_ids(&self) -> impl Iterator<Item = StreamId> {
        self.pending.released_ids()
    }

    /// The released entries, and then the other pending ones in the order of their last deliveries.
    pub fn oldest_first(&mut self) -> impl Iterator<Item = (StreamId, Delivery)> {
        self.pending.skip_displaced();
        self.pending.oldest_first()
    }

    pub fn pending_entry(&self, id: StreamId) -> Option<&Pending> {
        self.pending.by_id().get(id)
    }

    /// The pending entries within `ids`, which may be an empty range.
    pub fn pending_in(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl Iterator<Item = (StreamId, &Pending)> {
        self.pending.range(ids)
    }

    /// [`Self::pending_in`] for one consumer, who need not exist.
    pub fn pending_of<'a>(
        &'a self,
        name: &[u8],
        ids: RangeInclusive<StreamId>,
    ) -> impl Iterator<Item = (StreamId, &'a Pending)> + use<'a> {
        let range = self.consumer(name).map(|consumer| consumer.pending.range(ids));
        let entry = |(id, _)| (id, self.pending_entry(id).expect("the group lists it too"));
        range.into_iter().flatten().map(entry)
    }

    /// Makes an entry pending for a consumer, who must exist, and for no other.
    pub fn assign(&mut self, id: StreamId, name: &[u8], delivery: Delivery) {
        let consumer = self.consumers.get_mut(name).expect("the consumer exists");
        let was_its_own = consumer.pending.insert(id, ()).is_some();
        let earlier = self.pending.insert(id, Some(consumer.name.clone()), delivery);
        if let Some(earlier) = earlier.filter(|_| !was_its_own) {
            self.take_from_consumer(id, &earlier);
        }
    }

    /// Makes an entry pending for no consumer, with this `count` of deliveries.
    pub fn release(&mut self, id: StreamId, count: u64) {
        redis_8::note_use();
        if let Some(earlier) = self.pending.insert(id, None, Delivery { time_ms: 0, count }) {
            self.take_from_consumer(id, &earlier);
        }
    }

    /// Ends an entry's being pending, and returns whether it was.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        self.pending.remove(id).map(|pending| self.take_from_consumer(id, &pending)).is_some()
    }

    fn take_from_consumer(&mut self, id: StreamId, pending: &Pending) {
        if let Some(name) = &pending.consumer {
            self.consumer_mut(name).expect("its consumer exists").pending.remove(id);
        }
    }

    pub fn is_slow_to_free(&self) -> bool {
        self.part_count() > MAX_PARTS_FREED_IN_PLACE
    }

    /// A measure of the work of freeing it.
    pub(super) fn part_count(&self) -> usize {
        1 + self.consumers.len() + self.pending_count()
    }

    pub(super) fn heap_bytes(&self, samples: usize) -> usize {
        let pending = self.pending.heap_bytes() + self.pending_count() * size_of::<StreamId>();
        let consumers =
            self.consumers().map(|(name, _)| name.len() + size_of::<(Name, Consumer)>());
        size_of::<Self>() + pending + extrapolate(consumers, samples)
    }
}
