//! A group's pending entries, by id and by the time of their last delivery.
//!
//! XREADGROUP's CLAIM wants the entries that have waited longest, but a second index would tax every
//! delivery. Most need none: new entries go out in order of id, so among them that is also the order
//! of time. Only an entry that breaks this order is listed a second time, in `displaced`, and
//! [`PendingList::oldest_first`] merges the two sequences.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::ordered::OrderedMap;
use super::{Name, StreamId};

/// Sorts a released entry ahead of any that a consumer has.
const RELEASED_MS: i64 = -1;

/// When an entry was last delivered, and how often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// Never negative, and zero once the entry is released.
    pub time_ms: i64,
    pub count: u64,
}

impl Delivery {
    /// How long ago it was; never negative.
    pub fn idle_ms(self, now_ms: i64) -> i64 {
        now_ms.saturating_sub(self.time_ms).max(0)
    }
}

/// A consumer's name behind a thin pointer, which saves eight bytes in each pending entry.
pub type Owner = Arc<Name>;

#[derive(Clone, Debug)]
pub struct Pending {
    /// `None` once XNACK has released the entry.
    pub consumer: Option<Owner>,
    pub delivery: Delivery,
    /// Orders the deliveries of one millisecond. When it wraps, some of those change places.
    serial: u32,
    is_displaced: bool,
}

/// An entry's place in the order of time.
type Seniority = (i64, u32, StreamId);

impl Pending {
    /// The consumer's name as replies give it, which is empty for a released entry.
    pub fn consumer_name(&self) -> &[u8] {
        self.consumer.as_deref().map_or(&[], |name| name)
    }

    fn seniority(&self, id: StreamId) -> Seniority {
        let time_ms = if self.consumer.is_some() { self.delivery.time_ms } else { RELEASED_MS };
        (time_ms, self.serial, id)
    }
}

#[derive(Clone, Default)]
pub(super) struct PendingList {
    by_id: OrderedMap<StreamId, Pending>,
    displaced: OrderedMap<Seniority, ()>,
    /// The id and the time of the latest delivery that kept the order.
    newest_in_order: (StreamId, i64),
    /// Every entry below this is displaced, which saves passing over them again and again.
    in_order_from: StreamId,
    released_count: usize,
    last_serial: u32,
}

impl PendingList {
    pub fn by_id(&self) -> &OrderedMap<StreamId, Pending> {
        &self.by_id
    }

    /// The entries within `ids`, which may be an empty range.
    pub fn range(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl Iterator<Item = (StreamId, &Pending)> {
        self.by_id.range(ids)
    }

    /// Adds an entry, and returns what it replaces.
    pub fn insert(
        &mut self,
        id: StreamId,
        consumer: Option<Owner>,
        delivery: Delivery,
    ) -> Option<Pending> {
        let (newest_id, newest_ms) = self.newest_in_order;
        let is_displaced = consumer.is_none() || id <= newest_id || delivery.time_ms < newest_ms;
        self.last_serial = self.last_serial.wrapping_add(1);
        self.released_count += usize::from(consumer.is_none());
        let pending = Pending { consumer, delivery, serial: self.last_serial, is_displaced };
        let seniority = pending.seniority(id);
        let earlier = self.by_id.insert(id, pending).inspect(|earlier| self.unlist(id, earlier));
        if is_displaced {
            self.displaced.insert(seniority, ());
        } else {
            self.newest_in_order = (id, delivery.time_ms);
        }
        earlier
    }

    pub fn remove(&mut self, id: StreamId) -> Option<Pending> {
        self.by_id.remove(id).inspect(|pending| self.unlist(id, pending))
    }

    fn unlist(&mut self, id: StreamId, pending: &Pending) {
        self.released_count -= usize::from(pending.consumer.is_none());
        if pending.is_displaced {
            self.displaced.remove(pending.seniority(id));
        }
    }

    pub fn released_count(&self) -> usize {
        self.released_count
    }

    /// The released entries, in the order of their release.
    pub fn released_ids(&self) -> impl Iterator<Item = StreamId> {
        self.displaced.iter().take(self.released_count).map(|((_, _, id), ())| id)
    }

    /// Makes the next [`Self::oldest_first`] start without a search.
    pub fn skip_displaced(&mut self) {
        let first_id = self.in_order().next().map(|(id, _)| id);
        self.in_order_from = first_id.unwrap_or(self.newest_in_order.0);
    }

    fn in_order(&self) -> impl Iterator<Item = (StreamId, &Pending)> {
        let entries = self.range(self.in_order_from..=self.newest_in_order.0);
        entries.filter(|(_, pending)| !pending.is_displaced)
    }

    /// The released entries, and then the others in the order of their last deliveries.
    pub fn oldest_first(&self) -> impl Iterator<Item = (StreamId, Delivery)> {
        let mut in_order = self.in_order().peekable();
        let mut displaced = self.displaced.iter().map(|(seniority, ())| seniority).peekable();
        std::iter::from_fn(move || {
            let rival = in_order.peek().map(|(id, pending)| pending.seniority(*id));
            match displaced.next_if(|&seniority| rival.is_none_or(|rival| seniority < rival)) {
                Some((_, _, id)) => Some((id, self.by_id.get(id).expect("it is pending").delivery)),
                None => in_order.next().map(|(id, pending)| (id, pending.delivery)),
            }
        })
    }

    pub fn heap_bytes(&self) -> usize {
        self.by_id.heap_bytes() + self.displaced.heap_bytes()
    }
}
