//! A stream's entries, in order of id.
//!
//! ```text
//! sealed: base id → node, base id → node, …      tail: node
//! ```
//!
//! The last node stands outside the map, so that appending searches nothing. No node is empty, and
//! there is a tail whenever there is an entry.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use imbl::OrdMap;

use super::{Inconsistent, Node, NodeLimits, StreamEntry, StreamId, extrapolate};
use crate::types::Stored;

/// What a stream remembers even of entries that are gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// A new entry's id must be greater.
    pub last_id: StreamId,
    /// The greatest id that was deleted other than by trimming.
    pub max_deleted_id: StreamId,
    pub entries_added: u64,
}

/// What trimming keeps.
#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLen(usize),
    MinId(StreamId),
}

#[derive(Clone, Copy, Debug)]
pub enum Trim {
    Exact(Threshold),
    /// Drops only whole nodes, and at most `limit` entries.
    Approximate {
        threshold: Threshold,
        limit: usize,
    },
}

#[derive(Clone, Default)]
pub struct Log {
    sealed: OrdMap<StreamId, Arc<Node>>,
    tail: Option<Arc<Node>>,
    len: usize,
    history: History,
}

impl Log {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn history(&self) -> History {
        self.history
    }

    /// Fails if the present entries contradict `history`.
    pub fn set_history(&mut self, history: History) -> Result<(), Inconsistent> {
        if self.last().is_some_and(|last| last.id > history.last_id) {
            return Err(Inconsistent::LastIdTooSmall);
        }
        if history.entries_added < self.len as u64 {
            return Err(Inconsistent::TooFewAdded);
        }
        self.history = history;
        Ok(())
    }

    pub fn node_count(&self) -> usize {
        self.sealed.len() + usize::from(self.tail.is_some())
    }

    /// The nodes, in order. None is empty.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.sealed.values().chain(&self.tail).map(Arc::as_ref)
    }

    fn first_node(&self) -> Option<&Node> {
        self.sealed.get_min().map(|(_, node)| node).or(self.tail.as_ref()).map(Arc::as_ref)
    }

    /// The last node that starts at or before `id`.
    pub(super) fn node_for(&self, id: StreamId) -> Option<&Node> {
        let tail = self.tail.as_ref().filter(|tail| tail.base_id() <= id);
        tail.or_else(|| self.sealed.get_prev(&id).map(|(_, node)| node)).map(Arc::as_ref)
    }

    pub fn first(&self) -> Option<StreamEntry<'_>> {
        self.first_node()?.entries().next()
    }

    /// The id of the first entry, or [`StreamId::MIN`] if there is none.
    pub fn first_id(&self) -> StreamId {
        self.first().map_or(StreamId::MIN, |first| first.id)
    }

    pub fn last(&self) -> Option<StreamEntry<'_>> {
        self.tail.as_ref()?.last()
    }

    pub fn get(&self, id: StreamId) -> Option<StreamEntry<'_>> {
        self.node_for(id)?.find(id).map(|(_, entry)| entry)
    }

    /// The entries within `ids`, which may be an empty range.
    pub fn range(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl DoubleEndedIterator<Item = StreamEntry<'_>> {
        let start = self.node_for(*ids.start()).map_or(*ids.start(), Node::base_id);
        let starts_sealed = self.tail.as_ref().is_some_and(|tail| start < tail.base_id());
        let sealed =
            (starts_sealed && start <= *ids.end()).then(|| self.sealed.range(start..=*ids.end()));
        let nodes = sealed.into_iter().flatten().map(|(_, node)| node).chain(&self.tail);
        nodes.flat_map(move |node| node.range(ids.clone()))
    }

    /// Appends an entry whose `words` are its field names and values in turn.
    #[inline]
    pub fn append<'a>(
        &mut self,
        id: StreamId,
        words: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        limits: NodeLimits,
    ) -> Result<(), Inconsistent> {
        if id <= self.history.last_id {
            return Err(Inconsistent::EntryOrder);
        }
        if !words.len().is_multiple_of(2) {
            return Err(Inconsistent::UnpairedField);
        }
        let (names, values) = (words.clone().step_by(2), words.clone().skip(1).step_by(2));
        let len = words.clone().map(<[u8]>::len).sum();
        match &mut self.tail {
            Some(tail) if tail.has_room(len, limits) => {
                let tail = Arc::make_mut(tail);
                if tail.names().eq(names.map(Stored::from)) {
                    tail.push_values(id, values)?;
                } else {
                    tail.push_fields(id, words)?;
                }
                self.count_added(1, id);
                Ok(())
            }
            tail => {
                let mut node = match tail {
                    Some(full) => full.successor(names),
                    None => Node::new(names),
                };
                node.push_values(id, values)?;
                self.push_node(node)
            }
        }
    }

    /// Appends the entries of a node, if it has any.
    pub fn push_node(&mut self, node: Node) -> Result<(), Inconsistent> {
        let Some(last) = node.last() else { return Ok(()) };
        if node.base_id() <= self.history.last_id {
            return Err(Inconsistent::EntryOrder);
        }
        self.count_added(node.len(), last.id);
        if let Some(mut full) = self.tail.replace(Arc::new(node)) {
            if let Some(unshared) = Arc::get_mut(&mut full) {
                unshared.shrink();
            }
            self.sealed.insert(full.base_id(), full);
        }
        Ok(())
    }

    #[inline]
    fn count_added(&mut self, count: usize, last_id: StreamId) {
        self.len += count;
        self.history.last_id = last_id;
        self.history.entries_added = self.history.entries_added.saturating_add(count as u64);
    }

    /// Deletes an entry, and returns whether it existed.
    pub fn delete(&mut self, id: StreamId) -> bool {
        let existed = self.trim_entry(id);
        if existed {
            self.history.max_deleted_id = self.history.max_deleted_id.max(id);
        }
        existed
    }

    /// [`Self::delete`], but it counts as trimming and leaves no trace in the history.
    pub(super) fn trim_entry(&mut self, id: StreamId) -> bool {
        let Some(node) = self.node_for(id) else { return false };
        let Some((index, _)) = node.find(id) else { return false };
        self.remove(node.base_id(), node.len(), index..index + 1);
        true
    }

    /// Removes the oldest entries, and returns how many.
    pub fn trim(&mut self, trim: Trim) -> usize {
        let old_len = self.len;
        while let Some(node) = self.first_node() {
            let count = match trim {
                Trim::Exact(threshold) => self.excess(node, threshold),
                Trim::Approximate { threshold, limit } => {
                    let is_excess = match threshold {
                        Threshold::MaxLen(_) => self.excess(node, threshold) == node.len(),
                        Threshold::MinId(id) => node.newest_id() < id,
                    };
                    let is_allowed = old_len - self.len + node.len() <= limit;
                    if is_excess && is_allowed { node.len() } else { 0 }
                }
            };
            if count == 0 {
                break;
            }
            self.remove(node.base_id(), node.len(), 0..count);
        }
        old_len - self.len
    }

    /// How many entries of the first node are beyond a threshold.
    fn excess(&self, first: &Node, threshold: Threshold) -> usize {
        match threshold {
            Threshold::MaxLen(max_len) => self.len.saturating_sub(max_len).min(first.len()),
            Threshold::MinId(id) => first.count_before(id),
        }
    }

    /// Removes some of the `node_len` entries of the node at `base_id`.
    fn remove(&mut self, base_id: StreamId, node_len: usize, indexes: Range<usize>) {
        self.len -= indexes.len();
        let tail = self.tail.as_mut().filter(|tail| tail.base_id() == base_id);
        if indexes.len() < node_len {
            let node = tail.or_else(|| self.sealed.get_mut(&base_id)).expect("the node exists");
            Arc::make_mut(node).remove(indexes);
        } else if tail.is_some() {
            let previous = self.sealed.get_max().map(|(base_id, _)| *base_id);
            self.tail = previous.and_then(|base_id| self.sealed.remove(&base_id));
        } else {
            self.sealed.remove(&base_id);
        }
    }

    pub(super) fn heap_bytes(&self, samples: usize) -> usize {
        let sealed = extrapolate(self.sealed.values().map(|node| node.heap_bytes()), samples);
        sealed + self.tail.as_deref().map_or(0, Node::heap_bytes)
    }
}
