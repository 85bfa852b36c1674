//! Finding the nodes nearest to a vector, by a walk through the graph or by a scan of all vectors.
//!
//! A walk measures some thousand nodes however few there are, and reaching one costs several times as
//! much as reading the next in a row. So in a small graph a scan is quicker, and it misses nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Element, Graph, Link, Slot};
use crate::types::vector_set::vector::Vector;

const VECTORS_AHEAD: usize = 5;
/// What it takes to reach a vector by a link, and to measure it. These also decide how a new node's
/// neighbours are found, so they are the same on every machine.
const NANOS_PER_LINK: usize = 40;
const NANOS_PER_VECTOR: usize = 4;
const BYTES_PER_NANO: usize = 8;

#[derive(Clone, Copy)]
pub struct Search {
    /// How many nodes to find.
    pub count: usize,
    /// How many a walk keeps in view, which is no fewer. A wider one misses fewer of the nearest.
    pub width: usize,
    /// How many nodes' links it may follow. This ends a search for what few nodes satisfy.
    pub max_steps: usize,
    /// Whether to measure every node.
    pub is_exact: bool,
}

/// The nearest of the nodes that it has been given.
struct Nearest {
    links: BinaryHeap<Link>,
    limit: usize,
}

impl Nearest {
    fn new(limit: usize) -> Self {
        Self { links: BinaryHeap::new(), limit }
    }

    fn into_sorted(self) -> Vec<Link> {
        let mut links = self.links.into_vec();
        links.sort_unstable();
        links
    }

    /// The farthest, once there is no room for more.
    fn bound(&self) -> Option<&Link> {
        self.links.peek().filter(|_| self.links.len() == self.limit)
    }

    /// A tie is refused, or a search would cross every copy of a repeated vector.
    fn would_take(&self, link: Link) -> bool {
        self.bound().is_none_or(|bound| link.distance_bits < bound.distance_bits)
    }

    fn take(&mut self, link: Link) {
        if self.links.len() == self.limit {
            *self.links.peek_mut().expect("the limit is not zero") = link;
        } else {
            self.links.push(link);
        }
    }
}

impl Graph {
    /// About the longest that [`Self::nearest`] takes. `test_nanos` is what it takes to tell whether a
    /// node is wanted, unless all are.
    pub fn estimated_nanos(&self, search: Search, test_nanos: Option<usize>) -> usize {
        let node_nanos = self.measuring_nanos() + test_nanos.unwrap_or(0);
        if self.is_scanned(search) {
            return self.len() * node_nanos;
        }
        let steps = if test_nanos.is_some() { search.max_steps } else { search.width };
        steps.saturating_mul(self.m).min(self.len()) * (NANOS_PER_LINK + node_nanos)
    }

    fn measuring_nanos(&self) -> usize {
        NANOS_PER_VECTOR + self.space.vector_len() / BYTES_PER_NANO
    }

    pub(super) fn is_scanned(&self, search: Search) -> bool {
        // Of the links that a step meets, about half as many as a new node gets lead to unseen nodes.
        let walked = search.width.min(search.max_steps).saturating_mul(self.m / 2);
        let walk_nanos = walked.saturating_mul(NANOS_PER_LINK + self.measuring_nanos());
        search.is_exact
            || search.width >= self.len()
            || self.len() * self.measuring_nanos() <= walk_nanos
    }

    /// The nodes nearest to `query` that are `wanted`, from the nearest.
    pub fn nearest(
        &self,
        query: &Vector,
        search: Search,
        mut wanted: impl FnMut(&Element) -> bool,
    ) -> Vec<Link> {
        let wanted = |slot| wanted(self.element(slot));
        if self.is_scanned(search) {
            self.scan(query, search.count, wanted)
        } else {
            self.walk(query, search, wanted)
        }
    }

    /// Follows the links, from the entry down.
    pub fn walk(
        &self,
        query: &Vector,
        search: Search,
        wanted: impl FnMut(Slot) -> bool,
    ) -> Vec<Link> {
        let mut found = self.explore(query, self.descend(query, 0), 0, search, wanted);
        found.truncate(search.count);
        found
    }

    /// Measures every node.
    pub(super) fn scan(
        &self,
        query: &Vector,
        count: usize,
        mut wanted: impl FnMut(Slot) -> bool,
    ) -> Vec<Link> {
        let mut found = Vec::new();
        let mut bound_bits = u32::MAX;
        for slot in self.slots() {
            let link = self.measure(query, slot);
            if link.distance_bits >= bound_bits || !wanted(slot) {
                continue;
            }
            found.push(link);
            // Dropping the farther half now and then costs far less than keeping a heap.
            if found.len() / 2 == count {
                bound_bits = found.select_nth_unstable(count - 1).1.distance_bits;
                found.truncate(count);
            }
        }
        found.sort_unstable();
        found.truncate(count);
        found
    }

    /// Walks greedily through the layers above `layer`, to a node from which to explore that.
    pub(super) fn descend(&self, query: &Vector, layer: usize) -> Link {
        let (top, entry) = self.entry();
        let mut here = self.measure(query, entry);
        for layer in (layer + 1..=top).rev() {
            while let Some(next) = self.nearest_among(query, self.links(here.to, layer))
                && next.distance_bits < here.distance_bits
            {
                here = next;
            }
        }
        here
    }

    fn nearest_among(&self, query: &Vector, links: &[Link]) -> Option<Link> {
        links.iter().for_each(|link| self.vectors.prefetch(link.to));
        links.iter().map(|link| self.measure(query, link.to)).min()
    }

    /// A best-first search of one layer. It passes through nodes that are not `wanted`.
    pub(super) fn explore(
        &self,
        query: &Vector,
        start: Link,
        layer: usize,
        search: Search,
        mut wanted: impl FnMut(Slot) -> bool,
    ) -> Vec<Link> {
        let mut seen = vec![0_u64; self.len().div_ceil(64)];
        seen[start.to as usize / 64] |= 1 << (start.to % 64);
        let mut nearest = Nearest::new(search.width);
        let mut frontier = BinaryHeap::from([Reverse(start)]);
        let mut fresh = Vec::new();
        let mut measured = Vec::new();
        if wanted(start.to) {
            nearest.take(start);
        }
        for _ in 0..search.max_steps {
            let Some(Reverse(here)) = frontier.pop() else { break };
            if nearest.bound().is_some_and(|bound| here > *bound) {
                break;
            }
            list_unseen(self.links(here.to, layer), &mut seen, &mut fresh);
            // Asking for vectors ahead of their turn overlaps their cache misses.
            fresh.iter().take(VECTORS_AHEAD).for_each(|&slot| self.vectors.prefetch(slot));
            // The next step most likely starts from the runner-up.
            if let Some(Reverse(next)) = frontier.peek() {
                self.prefetch_links(next.to, layer);
            }
            // All are measured before any is judged, since a wrong guess at the verdict would hold up
            // the loads that follow it.
            measured.clear();
            for (index, &slot) in fresh.iter().enumerate() {
                if let Some(&later) = fresh.get(index + VECTORS_AHEAD) {
                    self.vectors.prefetch(later);
                }
                measured.push(self.measure(query, slot));
            }
            for &link in &measured {
                if nearest.would_take(link) {
                    self.prefetch_node(link.to);
                    frontier.push(Reverse(link));
                    if wanted(link.to) {
                        nearest.take(link);
                    }
                }
            }
        }
        nearest.into_sorted()
    }
}

/// Marks where `links` lead, and leaves in `unseen` those that were not marked. It has no branch, since
/// about half of them are.
#[inline]
fn list_unseen(links: &[Link], seen: &mut [u64], unseen: &mut Vec<Slot>) {
    unseen.resize(links.len(), 0);
    let mut count = 0;
    for link in links {
        let word = &mut seen[link.to as usize / 64];
        let bit = 1 << (link.to % 64);
        unseen[count] = link.to;
        count += usize::from(*word & bit == 0);
        *word |= bit;
    }
    unseen.truncate(count);
}
