//! What a stream remembers of its producers' messages, so that one sent twice is added once.
//!
//! A record lapses when its entry's id is older than the stream's duration. No timer removes it: a
//! look-up ignores it, and later additions to the stream free it.

use std::collections::VecDeque;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::RangeInclusive;
use std::sync::Arc;

use hashbrown::HashTable;
use imbl::OrdMap;

use super::{Name, StreamId, extrapolate};
use crate::keyspace::hash;
use crate::types::Blob;

/// For how long, and how many of each producer's messages, are remembered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub seconds: u32,
    pub messages: u32,
}

impl Retention {
    pub const DEFAULT: Self = Self { seconds: 100, messages: 100 };
    pub const SECONDS: RangeInclusive<u32> = 1..=86_400;
    pub const MESSAGES: RangeInclusive<u32> = 1..=10_000;

    fn has_lapsed(self, id: StreamId, now_ms: i64) -> bool {
        id.ms.saturating_add(u64::from(self.seconds) * 1000) <= now_ms.max(0) as u64
    }
}

/// The names by which a producer knows itself and one of its messages.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub producer: &'a [u8],
    pub name: &'a [u8],
}

#[derive(Clone)]
pub struct Idempotence {
    retention: Retention,
    /// None is empty.
    producers: OrdMap<Name, Arc<Producer>>,
    /// The producer that [`Self::sweep`] looked at last.
    swept: Option<Name>,
    /// How many messages were ever recorded, and how many were refused as repeats.
    pub added: u64,
    pub duplicates: u64,
}

impl Idempotence {
    pub fn new(retention: Retention) -> Self {
        Self { retention, producers: OrdMap::new(), swept: None, added: 0, duplicates: 0 }
    }

    pub fn retention(&self) -> Retention {
        self.retention
    }

    /// Forgets every message, and returns what there was, which may be slow to free.
    pub fn reset(&mut self, retention: Retention) -> Self {
        let empty = Self { added: self.added, duplicates: self.duplicates, ..Self::new(retention) };
        std::mem::replace(self, empty)
    }

    /// Whether it holds nothing that a new stream with this `retention` would lack.
    pub fn is_blank(&self, retention: Retention) -> bool {
        let is_unused = self.producers.is_empty() && self.added == 0 && self.duplicates == 0;
        is_unused && self.retention == retention
    }

    /// The entry that a message became.
    pub fn find(&self, message: Message, now_ms: i64) -> Option<StreamId> {
        let producer = self.producers.get(message.producer)?;
        let id = entry_id(&producer.records[producer.position(message.name)?]);
        (!self.retention.has_lapsed(id, now_ms)).then_some(id)
    }

    /// Remembers a message, in place of any earlier record of it.
    pub fn record(&mut self, message: Message, id: StreamId) {
        let producer = match self.producers.get_mut(message.producer) {
            Some(known) => known,
            None => self.producers.entry(message.producer.into()).or_default(),
        };
        Arc::make_mut(producer).push(message.name, id, self.retention.messages as usize);
        self.added = self.added.saturating_add(1);
    }

    /// Frees the lapsed records of the next two producers. An addition makes one at most, so those
    /// that have gone away cannot pile up.
    pub fn sweep(&mut self, now_ms: i64) {
        for _ in 0..self.producers.len().min(2) {
            let next = self.swept.as_deref().and_then(|last| {
                self.producers.range::<_, [u8]>((Excluded(last), Unbounded)).next()
            });
            let (name, producer) =
                next.or_else(|| self.producers.iter().next()).expect("not empty");
            let name = name.clone();
            match producer.lapsed_count(self.retention, now_ms) {
                0 => {}
                all if all == producer.records.len() => _ = self.producers.remove(&name),
                count => {
                    let producer = Arc::make_mut(&mut self.producers[&name]);
                    (0..count).for_each(|_| producer.pop_oldest());
                }
            }
            self.swept = Some(name);
        }
    }

    /// For each producer that has any, how many of its records have not lapsed.
    pub fn live_counts(&self, now_ms: i64) -> impl Iterator<Item = usize> {
        let counts = self.producers.values().map(move |producer| {
            producer.records.len() - producer.lapsed_count(self.retention, now_ms)
        });
        counts.filter(|&count| count > 0)
    }

    /// The producers, in order of name.
    pub fn producers(&self) -> impl ExactSizeIterator<Item = (&[u8], &Producer)> {
        self.producers.iter().map(|(name, producer)| (&**name, &**producer))
    }

    pub(super) fn heap_bytes(&self, samples: usize) -> usize {
        let sizes = self.producers().map(|(name, it)| name.len() + it.heap_bytes(samples));
        size_of::<Self>() + extrapolate(sizes, samples)
    }
}

/// One producer's latest messages.
#[derive(Clone, Default)]
pub struct Producer {
    /// From the oldest. Each is a message's name, with its entry's id for a payload.
    records: VecDeque<Blob>,
    /// The records' numbers, which count on from `first_number` and wrap.
    numbers: HashTable<u16>,
    first_number: u16,
}

impl Producer {
    /// The names of its messages and the ids of their entries, from the oldest.
    pub fn records(&self) -> impl ExactSizeIterator<Item = (&[u8], StreamId)> {
        self.records.iter().map(|record| (record.name(), entry_id(record)))
    }

    fn position(&self, name: &[u8]) -> Option<usize> {
        let position = |number: &u16| usize::from(number.wrapping_sub(self.first_number));
        let is_it = |number: &u16| self.records[position(number)].name() == name;
        self.numbers.find(hash(name), is_it).map(position)
    }

    fn push(&mut self, name: &[u8], id: StreamId, max_len: usize) {
        // A name comes again only once its record has lapsed, and so have those before it.
        let lapsed = self.position(name).map_or(0, |position| position + 1);
        let excess = (self.records.len() + 1).saturating_sub(max_len);
        (0..lapsed.max(excess)).for_each(|_| self.pop_oldest());
        let Self { records, numbers, first_number } = self;
        let number = first_number.wrapping_add(records.len() as u16);
        records.push_back(Blob::new(name, &[&u128::from(id).to_le_bytes()]));
        let rehash = |number: &u16| hash(records[number.wrapping_sub(*first_number).into()].name());
        numbers.insert_unique(hash(name), number, rehash);
    }

    fn pop_oldest(&mut self) {
        let oldest = self.records.pop_front().expect("there is a record");
        let listed = self.numbers.find_entry(hash(oldest.name()), |&it| it == self.first_number);
        listed.expect("each record has its number").remove();
        self.first_number = self.first_number.wrapping_add(1);
    }

    fn lapsed_count(&self, retention: Retention, now_ms: i64) -> usize {
        self.records().take_while(|&(_, id)| retention.has_lapsed(id, now_ms)).count()
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        let records = extrapolate(self.records.iter().map(Blob::heap_bytes), samples);
        let lists = self.records.capacity() * size_of::<Blob>() + self.numbers.allocation_size();
        size_of::<Self>() + lists + records
    }
}

fn entry_id(record: &Blob) -> StreamId {
    u128::from_le_bytes(record.payload().try_into().expect("the payload is an id")).into()
}
