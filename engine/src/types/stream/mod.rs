//! The Stream type: a log of entries, and the consumer groups that read it.
//!
//! To rebuild one from outside input, fill [`Node`]s and give them to [`Log::push_node`], call
//! [`Log::set_history`], and give what each [`GroupBuilder`] makes to [`Stream::add_group`].

mod group;
mod id;
mod idempotence;
mod log;
mod node;
mod ordered;
mod pending;
mod progress;
mod references;
mod restore;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use group::{Consumer, ConsumerGroup};
pub use id::StreamId;
pub use idempotence::{Idempotence, Message, Producer, Retention};
use imbl::OrdMap;
pub use node::{Node, NodeLimits, StreamEntry};
pub use pending::{Delivery, Pending};
pub use progress::Progress;
pub use references::{Acknowledged, References, Trimmed};
pub use restore::{GroupBuilder, Inconsistent};

pub use self::log::{History, Log, Threshold, Trim};
use super::set::sampling::estimate_sum;
use super::{Contents, redis_8};

/// The name of a group or a consumer.
pub type Name = Arc<[u8]>;

/// A stream with more nodes, groups, consumers and pending entries than this is slow to free.
const MAX_PARTS_FREED_IN_PLACE: usize = 64;

#[derive(Clone, Default)]
pub struct Stream(Box<Parts>);

#[derive(Clone, Default)]
struct Parts {
    log: Log,
    groups: OrdMap<Name, Arc<ConsumerGroup>>,
    /// Absent until it is needed, and until then the configuration gives the retention.
    idempotence: Option<Box<Idempotence>>,
}

impl Stream {
    #[inline]
    pub fn log(&self) -> &Log {
        &self.0.log
    }

    #[inline]
    pub fn log_mut(&mut self) -> &mut Log {
        &mut self.0.log
    }

    /// The groups, in order of name.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = (&[u8], &ConsumerGroup)> {
        self.0.groups.iter().map(|(name, group)| (&**name, &**group))
    }

    pub fn group(&self, name: &[u8]) -> Option<&ConsumerGroup> {
        self.0.groups.get(name).map(Arc::as_ref)
    }

    /// A group to change, with the log that it reads.
    pub fn group_mut(&mut self, name: &[u8]) -> Option<(&mut ConsumerGroup, &Log)> {
        Some((Arc::make_mut(self.0.groups.get_mut(name)?), &self.0.log))
    }

    pub fn add_group(&mut self, name: &[u8], group: ConsumerGroup) -> Result<(), Inconsistent> {
        if self.0.groups.contains_key(name) {
            return Err(Inconsistent::RepeatedGroup);
        }
        self.0.groups.insert(name.into(), Arc::new(group));
        Ok(())
    }

    pub fn remove_group(&mut self, name: &[u8]) -> Option<Arc<ConsumerGroup>> {
        self.0.groups.remove(name)
    }

    pub fn idempotence(&self) -> Option<&Idempotence> {
        self.0.idempotence.as_deref()
    }

    /// The records of producers, which start with the `default` retention.
    pub fn idempotence_mut(&mut self, default: Retention) -> &mut Idempotence {
        redis_8::note_use();
        self.0.idempotence.get_or_insert_with(|| Box::new(Idempotence::new(default)))
    }

    pub fn retention(&self, default: Retention) -> Retention {
        self.idempotence().map_or(default, Idempotence::retention)
    }

    /// See [`Idempotence::sweep`].
    #[inline]
    pub fn sweep_producers(&mut self, now_ms: i64) {
        if let Some(idempotence) = &mut self.0.idempotence {
            idempotence.sweep(now_ms);
        }
    }

    /// Whether it holds anything that a stream of Redis 7 cannot.
    pub fn needs_redis_8(&self) -> bool {
        self.idempotence().is_some_and(|records| !records.is_blank(Retention::DEFAULT))
            || self.groups().any(|(_, group)| group.released_count() > 0)
    }
}

impl Contents for Stream {
    fn is_vacant(&self) -> bool {
        false
    }

    fn is_slow_to_free(&self) -> bool {
        let groups = self.groups().take(MAX_PARTS_FREED_IN_PLACE + 1);
        let group_parts: usize = groups.map(|(_, group)| group.part_count()).sum();
        let producers = self.idempotence().into_iter().flat_map(Idempotence::producers);
        let producers = producers.take(MAX_PARTS_FREED_IN_PLACE + 1);
        let records: usize = producers.map(|(_, producer)| producer.records().len()).sum();
        self.log().node_count() + group_parts + records > MAX_PARTS_FREED_IN_PLACE
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        let groups = self.groups().map(|(name, group)| name.len() + group.heap_bytes(samples));
        let records = self.idempotence().map_or(0, |records| records.heap_bytes(samples));
        size_of::<Parts>() + self.log().heap_bytes(samples) + extrapolate(groups, samples) + records
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }
}

/// [`estimate_sum`] of sizes that know their number.
fn extrapolate(sizes: impl ExactSizeIterator<Item = usize>, samples: usize) -> usize {
    let len = sizes.len();
    estimate_sum(sizes, len, samples)
}
