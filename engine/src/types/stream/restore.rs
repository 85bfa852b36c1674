//! Rebuilding a stream from input that may be damaged.

use std::collections::BTreeMap;

use super::{ConsumerGroup, Delivery, Name, Progress, StreamId};

/// Why something cannot be part of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Inconsistent {
    #[error("the ids of a stream's entries do not rise")]
    EntryOrder,
    #[error("a stream entry has unequal numbers of field names and values")]
    UnpairedField,
    #[error("a stream node is larger than 4 GiB")]
    NodeTooLarge,
    #[error("a stream's last id is below that of its last entry")]
    LastIdTooSmall,
    #[error("a stream has more entries than were ever added to it")]
    TooFewAdded,
    #[error("a stream has two consumer groups of one name")]
    RepeatedGroup,
    #[error("a consumer group has two consumers of one name")]
    RepeatedConsumer,
    #[error("a consumer group lists a pending entry twice")]
    RepeatedPending,
    #[error("a consumer has a pending entry that its group lacks or another consumer has")]
    UnavailablePending,
    #[error("a consumer group has a pending entry that no consumer has")]
    UnownedPending,
}

/// Builds a group from its pending entries, followed by its consumers and its released entries.
pub struct GroupBuilder {
    group: ConsumerGroup,
    pending: BTreeMap<StreamId, (Delivery, Owner)>,
    released: Vec<StreamId>,
}

enum Owner {
    Unknown,
    Consumer(Name),
    Nobody,
}

impl GroupBuilder {
    pub fn new(progress: Progress) -> Self {
        Self { group: ConsumerGroup::new(progress), pending: BTreeMap::new(), released: Vec::new() }
    }

    pub fn add_pending(&mut self, id: StreamId, delivery: Delivery) -> Result<(), Inconsistent> {
        match self.pending.insert(id, (delivery, Owner::Unknown)) {
            Some(_) => Err(Inconsistent::RepeatedPending),
            None => Ok(()),
        }
    }

    /// Adds a consumer, who owns the entries with `pending_ids`.
    pub fn add_consumer(
        &mut self,
        name: &[u8],
        seen_ms: i64,
        active_ms: Option<i64>,
        pending_ids: impl IntoIterator<Item = StreamId>,
    ) -> Result<(), Inconsistent> {
        if !self.group.add_consumer(name, seen_ms, active_ms) {
            return Err(Inconsistent::RepeatedConsumer);
        }
        let name = Name::from(name);
        pending_ids.into_iter().try_for_each(|id| self.give(id, Owner::Consumer(name.clone())))
    }

    pub fn add_released(&mut self, id: StreamId) -> Result<(), Inconsistent> {
        self.released.push(id);
        self.give(id, Owner::Nobody)
    }

    fn give(&mut self, id: StreamId, owner: Owner) -> Result<(), Inconsistent> {
        match self.pending.get_mut(&id) {
            Some((_, place @ Owner::Unknown)) => *place = owner,
            _ => return Err(Inconsistent::UnavailablePending),
        }
        Ok(())
    }

    /// Entries go in by id, which is how they were delivered, so that few count as displaced.
    pub fn finish(mut self) -> Result<ConsumerGroup, Inconsistent> {
        for (&id, (delivery, owner)) in &self.pending {
            match owner {
                Owner::Unknown => return Err(Inconsistent::UnownedPending),
                Owner::Consumer(name) => self.group.assign(id, name, *delivery),
                Owner::Nobody => {}
            }
        }
        for id in self.released {
            self.group.release(id, self.pending[&id].0.count);
        }
        Ok(self.group)
    }
}
