//! Finding the nodes nearest to a vector.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::rows::prefetch_lines;
use super::{Element, Graph, Link, Slot};
use crate::table::prefetch;
use crate::types::vector_set::vector::Vector;

#[derive(Clone, Copy)]
pub struct Search {
    /// How many nodes to find. A wider search misses fewer of the nearest.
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
    /// About the most nodes that [`Self::nearest`] measures. `may_pass_over` if few may be wanted.
    pub fn reach(&self, search: Search, may_pass_over: bool) -> usize {
        if search.is_exact || search.width >= self.len() {
            return self.len();
        }
        let steps = if may_pass_over { search.max_steps } else { search.width };
        steps.saturating_mul(self.m).min(self.len())
    }

    /// The nodes nearest to `query` that are `wanted`, from the nearest.
    pub fn nearest(
        &self,
        query: &Vector,
        search: Search,
        mut wanted: impl FnMut(&Element) -> bool,
    ) -> Vec<Link> {
        let mut wanted = |slot| wanted(self.element(slot));
        if !search.is_exact && search.width < self.len() {
            return self.explore(query, self.descend(query, 0), 0, search, wanted);
        }
        let mut nearest = Nearest::new(search.width);
        for link in self.slots().map(|slot| self.measure(query, slot)) {
            if nearest.would_take(link) && wanted(link.to) {
                nearest.take(link);
            }
        }
        nearest.links.into_sorted_vec()
    }

    /// Walks greedily through the layers above `layer`, to a node from which to explore that.
    pub(super) fn descend(&self, query: &Vector, layer: usize) -> Link {
        let (top, entry) = self.entry();
        let mut here = self.measure(query, entry);
        for layer in (layer + 1..=top).rev() {
            while let Some(next) =
                self.links(here.to, layer).iter().map(|link| self.measure(query, link.to)).min()
                && next.distance_bits < here.distance_bits
            {
                here = next;
            }
        }
        here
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
        let mut is_new = |slot: Slot| {
            let word = &mut seen[slot as usize / 64];
            let before = *word;
            *word |= 1 << (slot % 64);
            *word != before
        };
        let mut nearest = Nearest::new(search.width);
        let mut frontier = BinaryHeap::from([Reverse(start)]);
        let mut fresh = Vec::new();
        is_new(start.to);
        if wanted(start.to) {
            nearest.take(start);
        }
        for _ in 0..search.max_steps {
            let Some(Reverse(here)) = frontier.pop() else { break };
            if nearest.bound().is_some_and(|bound| here > *bound) {
                break;
            }
            let neighbours = self.links(here.to, layer).iter().map(|link| link.to);
            fresh.extend(neighbours.filter(|&slot| is_new(slot)));
            // Asking for all the vectors first overlaps their cache misses.
            fresh.iter().for_each(|&slot| self.vectors.prefetch(slot));
            // The next step most likely starts from the runner-up.
            if let Some(Reverse(next)) = frontier.peek() {
                let links = self.links(next.to, layer);
                prefetch_lines(links.as_ptr().addr(), size_of_val(links));
            }
            for link in fresh.drain(..).map(|slot| self.measure(query, slot)) {
                if nearest.would_take(link) {
                    prefetch(std::ptr::from_ref(&self.nodes[link.to].layers).addr());
                    frontier.push(Reverse(link));
                    if wanted(link.to) {
                        nearest.take(link);
                    }
                }
            }
        }
        nearest.links.into_sorted_vec()
    }
}
