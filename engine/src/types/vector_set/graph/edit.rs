//! Adding and removing nodes, so that no node is cut off from the searches.
//!
//! A node that has over twice `m` links gives one up, but only where a detour remains:
//!
//! ```text
//! a side of a triangle     full ─ x ─ far        is left of    full ─ x ─ far ─ full
//! or else, handed over     full ─ new ─ far      is made of    new ─ full ─ far
//! ```

use std::sync::Arc;

use smallvec::smallvec;
use xxhash_rust::xxh3::xxh3_64;

use super::{Element, Graph, Link, MAX_LAYERS, MAX_LINKS, Search, Slot};
use crate::types::vector_set::vector::Vector;

/// A node rises a layer for each this many zeros that its name's hash starts with.
const ZEROS_PER_LAYER: usize = 3;
/// How many of its fellows a neighbour of a removed node considers linking to.
const REPAIR_CHOICES: usize = 32;

impl Graph {
    /// `effort` is how many candidates to choose its links from.
    pub fn insert(&mut self, element: Element, vector: Vector, effort: usize) -> Slot {
        let zeros = xxh3_64(&element.name).leading_zeros() as usize;
        let top = (zeros / ZEROS_PER_LAYER).min(MAX_LAYERS - 1);
        // Chosen before the push, which may make the unlinked node the entry.
        let mut chosen = Vec::new();
        if self.len() > 0 {
            let search =
                Search { count: effort, width: effort, max_steps: usize::MAX, is_exact: false };
            let mut start = self.descend(&vector, top);
            for layer in (0..=top.min(self.entry().0)).rev() {
                let candidates = if layer == 0 && self.is_scanned(search) {
                    self.scan(&vector, effort, |_| true)
                } else {
                    self.explore(&vector, start, layer, search, |_| true)
                };
                start = candidates[0];
                chosen.push((layer, self.choose(&candidates)));
            }
        }
        let slot = self.push(element, vector, smallvec![Vec::new(); top + 1]);
        for (layer, links) in chosen {
            self.prefetch_onward(&links, layer);
            links.into_iter().for_each(|link| self.attach(slot, link, layer));
        }
        slot
    }

    /// The last node moves to `slot`.
    pub fn remove(&mut self, slot: Slot) -> Element {
        for layer in 0..self.layers(slot).len() {
            let mut neighbours = std::mem::take(self.links_mut(slot, layer));
            self.prefetch_onward(&neighbours, layer);
            for neighbour in &neighbours {
                self.links_mut(neighbour.to, layer).retain(|link| link.to != slot);
            }
            neighbours.sort_unstable();
            self.rejoin(&neighbours, layer);
        }
        self.raised.remove(&(self.layers(slot).len() - 1, slot));
        self.vectors.swap_remove(slot);
        let removed = self.nodes.swap_remove(slot);
        let last = self.len() as Slot;
        if slot != last {
            self.redirect(last, slot);
        }
        removed.element.clone()
    }

    /// Prefers candidates that lie in different directions, since links into the nearest cluster alone
    /// would leave no way out of it.
    fn choose(&self, candidates: &[Link]) -> Vec<Link> {
        let mut chosen: Vec<Link> = Vec::new();
        let mut passed_over = Vec::new();
        for &candidate in candidates {
            if chosen.len() == self.m {
                break;
            }
            let vector = &self.vector(candidate.to);
            let is_behind =
                |link: &Link| self.measure(vector, link.to).distance_bits < candidate.distance_bits;
            let side = if chosen.iter().any(is_behind) { &mut passed_over } else { &mut chosen };
            side.push(candidate);
        }
        passed_over.truncate(self.m - chosen.len());
        chosen.append(&mut passed_over);
        chosen
    }

    /// Leaves each neighbour of a removed node linked to an earlier one, so all to one another.
    fn rejoin(&mut self, neighbours: &[Link], layer: usize) {
        for (index, &Link { to: slot, .. }) in neighbours.iter().enumerate() {
            let earlier = neighbours[index.saturating_sub(REPAIR_CHOICES)..index].iter();
            // One that has few links gets another in any case, or removals would thin the graph out.
            let has_few = self.links(slot, layer).len() < self.m * 3 / 2;
            let is_linked = |other: &Link| self.joins(slot, other.to, layer);
            if has_few || !earlier.clone().any(is_linked) {
                let vector = &self.vector(slot);
                let links = earlier
                    .filter(|other| !is_linked(other))
                    .map(|other| self.measure(vector, other.to));
                if let Some(link) = links.min() {
                    self.attach(slot, link, layer);
                }
            }
        }
    }

    /// Tells all that refer to a node that it has moved.
    fn redirect(&mut self, old: Slot, new: Slot) {
        let node = Arc::clone(&self.nodes[new]);
        for (layer, links) in node.layers.iter().enumerate() {
            self.prefetch_onward(links, layer);
            for link in links {
                let back = self.links_mut(link.to, layer).iter_mut().find(|back| back.to == old);
                back.expect("links go both ways").to = new;
            }
        }
        let top = node.layers.len() - 1;
        if self.raised.remove(&(top, old)).is_some() {
            self.raised.insert((top, new));
        }
    }

    /// Links `slot` to a node, which gives up another link if it then has too many.
    fn attach(&mut self, slot: Slot, link: Link, layer: usize) {
        let full = link.to;
        if !self.join(slot, link, layer) || self.links(full, layer).len() <= 2 * self.m {
            return;
        }
        if let Some(far) = self.redundant_neighbour(full, layer) {
            return self.part(full, far, layer);
        }
        let others = self.links(full, layer).iter().filter(|link| link.to != slot);
        let far = others.max().expect("it is full").to;
        if self.join(slot, self.measure(&self.vector(slot), far), layer) {
            self.part(full, far, layer);
        }
    }

    /// The farthest neighbour that another neighbour links to. One that is nearer to that other, and
    /// has links to spare, goes first.
    fn redundant_neighbour(&self, slot: Slot, layer: usize) -> Option<Slot> {
        let mut links = self.links(slot, layer).to_vec();
        links.sort_unstable();
        let mut neighbours: Vec<Slot> = links.iter().map(|link| link.to).collect();
        neighbours.sort_unstable();
        let mut fallback = None;
        for link in links.iter().rev() {
            let onward = self.links(link.to, layer);
            let detours = onward.iter().filter(|other| neighbours.binary_search(&other.to).is_ok());
            let Some(shortest) = detours.min() else { continue };
            if shortest.distance_bits <= link.distance_bits && onward.len() > self.m / 2 {
                return Some(link.to);
            }
            fallback = fallback.or(Some(link.to));
        }
        fallback
    }

    fn joins(&self, slot: Slot, other: Slot, layer: usize) -> bool {
        // Without an early end, the compiler compares several at once.
        self.links(slot, layer).iter().fold(false, |found, link| found | (link.to == other))
    }

    /// Returns whether a link was made. Only a loaded graph comes near [`MAX_LINKS`].
    fn join(&mut self, slot: Slot, link: Link, layer: usize) -> bool {
        let has_room = |slot| self.links(slot, layer).len() < MAX_LINKS;
        if self.joins(slot, link.to, layer) || !has_room(slot) || !has_room(link.to) {
            return false;
        }
        for (from, link) in [(slot, link), (link.to, Link { to: slot, ..link })] {
            let links = self.links_mut(from, layer);
            if links.len() == links.capacity() {
                // Doubling would leave the many full nodes half empty.
                links.reserve_exact(links.len() / 4 + 4);
            }
            links.push(link);
        }
        true
    }

    fn part(&mut self, slot: Slot, other: Slot, layer: usize) {
        self.links_mut(slot, layer).retain(|link| link.to != other);
        self.links_mut(other, layer).retain(|link| link.to != slot);
    }

    fn links_mut(&mut self, slot: Slot, layer: usize) -> &mut Vec<Link> {
        &mut Arc::make_mut(&mut self.nodes[slot]).layers[layer]
    }
}
