//! Removing entries with regard to the groups that refer to them.
//!
//! A group refers to an entry until it has read and acknowledged it.

use std::ops::RangeInclusive;

use super::{Name, Stream, StreamId, Threshold, Trim};

/// What a removal does about the groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// The entry stays pending.
    #[default]
    Keep,
    /// It is acknowledged in every group.
    Delete,
    /// It is removed only if no group refers to it.
    Respect,
}

/// The entries that a removal acknowledged, by group.
pub type Acknowledged = Vec<(Name, Vec<StreamId>)>;

/// What trimming did.
#[derive(Default)]
pub struct Trimmed {
    pub count: usize,
    pub acknowledged: Acknowledged,
    /// Those of the removed entries that lay behind one that stays, in order.
    pub holes: Vec<StreamId>,
}

impl Stream {
    pub fn is_referenced(&self, id: StreamId) -> bool {
        let mut groups = self.0.groups.values();
        groups.any(|group| group.progress.last_id < id || group.pending_entry(id).is_some())
    }

    /// Acknowledges entries in every group.
    pub fn drop_references(&mut self, ids: &[StreamId]) -> Acknowledged {
        let holders = self.0.groups.iter().filter_map(|(name, group)| {
            let held = ids.iter().copied().filter(|&id| group.pending_entry(id).is_some());
            Some(held.collect::<Vec<_>>())
                .filter(|ids| !ids.is_empty())
                .map(|ids| (name.clone(), ids))
        });
        let acknowledged: Acknowledged = holders.collect();
        for (name, ids) in &acknowledged {
            let (group, _) = self.group_mut(name).expect("it was just listed");
            ids.iter().for_each(|&id| _ = group.acknowledge(id));
        }
        acknowledged
    }

    #[inline]
    pub fn trim(&mut self, trim: Trim, references: References) -> Trimmed {
        match references {
            References::Keep => Trimmed { count: self.log_mut().trim(trim), ..Trimmed::default() },
            _ => self.trim_by_entry(trim, references),
        }
    }

    /// As in Redis, `~` then only limits the work, and trimming ends with the node that holds the
    /// threshold, even if references have kept the stream above it.
    fn trim_by_entry(&mut self, trim: Trim, references: References) -> Trimmed {
        let (threshold, limit) = match trim {
            Trim::Exact(threshold) => (threshold, usize::MAX),
            Trim::Approximate { threshold, limit } => (threshold, limit),
        };
        let respects = references == References::Respect;
        let places = self.groups().filter(|_| respects).map(|(_, group)| group.progress.last_id);
        let mut unvisited = StreamId::MIN..=places.min().unwrap_or(StreamId::MAX);
        let mut removed = Vec::new();
        while let Some(step) = self.plan_step(threshold, &unvisited, respects) {
            if removed.len() + step.node_len > limit {
                break;
            }
            step.ids.iter().for_each(|&id| _ = self.log_mut().trim_entry(id));
            removed.extend(step.ids);
            let Some(next) = step.next else { break };
            unvisited = next..=*unvisited.end();
        }
        let count = removed.len();
        let acknowledged = if respects { Vec::new() } else { self.drop_references(&removed) };
        let first_id = self.log().first().map_or(StreamId::MAX, |first| first.id);
        removed.retain(|&id| id > first_id);
        Trimmed { count, acknowledged, holes: removed }
    }

    /// What to remove from the first node that has an entry within `ids`.
    fn plan_step(
        &self,
        threshold: Threshold,
        ids: &RangeInclusive<StreamId>,
        respects: bool,
    ) -> Option<Step> {
        let log = self.log();
        let node = log.node_for(log.range(ids.clone()).next()?.id)?;
        let (excess, min_id, is_beyond) = match threshold {
            Threshold::MaxLen(max_len) => {
                let excess = log.len().saturating_sub(max_len);
                (excess, None, excess >= node.len())
            }
            Threshold::MinId(min_id) => (usize::MAX, Some(min_id), node.newest_id() < min_id),
        };
        let candidates = node.range(ids.clone()).map(|entry| entry.id);
        let candidates = candidates.take_while(|&id| min_id.is_none_or(|min_id| id < min_id));
        let free = candidates.filter(|&id| !(respects && self.is_referenced(id)));
        let next = node.last()?.id.successor().filter(|_| is_beyond);
        Some(Step { ids: free.take(excess).collect(), node_len: node.len(), next })
    }
}

struct Step {
    ids: Vec<StreamId>,
    node_len: usize,
    /// Where to go on, if at all.
    next: Option<StreamId>,
}
