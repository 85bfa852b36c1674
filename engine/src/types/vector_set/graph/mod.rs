//! A hierarchical navigable small world (HNSW) graph, for finding the vectors nearest to a query.
//!
//! ```text
//! layer 2   a ─────────────── f
//! layer 1   a ───── c ─────── f      each layer has an eighth of the nodes of the one below
//! layer 0   a ─ b ─ c ─ d ─ e ─ f
//! ```
//!
//! A search walks towards the query in each layer from the top, and widens in the lowest.
//!
//! Every link goes both ways. Redis loads no other graph, and it lets a node find all that refer to it,
//! so the last node can move into the slot of one that is removed. `edit` keeps each layer connected.

mod edit;
mod pages;
mod rows;
mod search;

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use imbl::OrdSet;
use pages::Pages;
use rows::{Rows, prefetch_lines};
pub use search::Search;
use smallvec::SmallVec;

use super::vector::{Space, Vector};
use crate::table::prefetch;

/// Redis loads no node with more layers than this, nor with more links in one.
pub const MAX_LAYERS: usize = 17;
pub const MAX_LINKS: usize = 1 << 14;

/// A node's index. Those in use have no gaps.
pub type Slot = u32;

/// A node and its distance from another, or from a query. The nearer one sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// Floats that are not negative sort as their bits do.
    distance_bits: u32,
    pub to: Slot,
}

impl Ord for Link {
    /// As one number, which takes no branch.
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |link: &Self| u64::from(link.distance_bits) << 32 | u64::from(link.to);
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for Link {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Link {
    pub fn unmeasured(to: Slot) -> Self {
        Self { distance_bits: 0, to }
    }

    pub fn distance(self) -> f32 {
        f32::from_bits(self.distance_bits)
    }
}

/// A node's links in each of its layers, from the lowest.
pub type Layers = SmallVec<[Vec<Link>; 1]>;

#[derive(Clone)]
pub struct Element {
    pub name: Arc<[u8]>,
    pub attributes: Option<Arc<[u8]>>,
}

#[derive(Clone)]
struct Node {
    element: Element,
    layers: Layers,
}

#[derive(Clone, Default)]
pub struct Graph {
    space: Space,
    /// How many links a new node gets in each layer.
    m: usize,
    /// Apart from the nodes, since a search reads far more vectors than links.
    vectors: Rows,
    nodes: Pages<Arc<Node>>,
    /// The top layer and slot of each node that is above layer 0. Searches start at the last.
    raised: OrdSet<(usize, Slot)>,
}

impl Graph {
    pub fn new(space: Space, m: usize) -> Self {
        Self { space, m, vectors: Rows::new(space.vector_len()), ..Self::default() }
    }

    pub fn space(&self) -> Space {
        self.space
    }

    pub fn m(&self) -> usize {
        self.m
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn slots(&self) -> Range<Slot> {
        0..self.len() as Slot
    }

    pub fn element(&self, slot: Slot) -> &Element {
        &self.nodes[slot].element
    }

    pub fn element_mut(&mut self, slot: Slot) -> &mut Element {
        &mut Arc::make_mut(&mut self.nodes[slot]).element
    }

    pub fn vector(&self, slot: Slot) -> Vector<'_> {
        self.vectors.get(slot)
    }

    pub fn layers(&self, slot: Slot) -> &[Vec<Link>] {
        &self.nodes[slot].layers
    }

    /// The top layer, and the node in it where searches start.
    pub fn entry(&self) -> (usize, Slot) {
        self.raised.get_max().copied().unwrap_or_default()
    }

    pub fn node_bytes(&self, slot: Slot) -> usize {
        const COUNTERS: usize = 2 * size_of::<usize>();
        let Node { element, layers } = &*self.nodes[slot];
        let texts = [Some(&element.name), element.attributes.as_ref()];
        let text_bytes: usize = texts.iter().flatten().map(|text| COUNTERS + text.len()).sum();
        let link_bytes = layers.iter().map(Vec::capacity).sum::<usize>() * size_of::<Link>();
        size_of::<Arc<Node>>()
            + COUNTERS
            + size_of::<Node>()
            + text_bytes
            + link_bytes
            + self.vectors.row_len()
    }

    /// Adds a node, and changes no other. If it has links, [`Self::finish_loading`] must follow.
    pub fn push(&mut self, element: Element, vector: Vector, layers: Layers) -> Slot {
        let slot = Slot::try_from(self.len()).expect("memory runs out before slots do");
        if layers.len() > 1 {
            self.raised.insert((layers.len() - 1, slot));
        }
        self.vectors.push(&vector);
        self.nodes.push(Arc::new(Node { element, layers }));
        slot
    }

    /// Measures the links that were pushed, which must lead to slots in use. Returns whether each joins
    /// two different nodes, once and both ways.
    pub fn finish_loading(&mut self) -> bool {
        let mut rising = Vec::new();
        let mut falling = Vec::new();
        for slot in self.slots() {
            for (layer, links) in self.layers(slot).iter().enumerate() {
                for link in links {
                    let side = if slot < link.to { &mut rising } else { &mut falling };
                    side.push((slot.min(link.to), slot.max(link.to), layer as u8));
                }
            }
        }
        rising.sort_unstable();
        falling.sort_unstable();
        // A link from a node to itself is among the falling ones alone.
        if rising != falling || !rising.is_sorted_by(|a, b| a < b) {
            return false;
        }
        for slot in self.slots() {
            let mut layers = std::mem::take(&mut Arc::make_mut(&mut self.nodes[slot]).layers);
            for link in layers.iter_mut().flatten() {
                *link = self.measure(&self.vector(slot), link.to);
            }
            Arc::make_mut(&mut self.nodes[slot]).layers = layers;
        }
        true
    }

    /// Starts loading the links of the nodes that `links` lead to.
    fn prefetch_onward(&self, links: &[Link], layer: usize) {
        links.iter().for_each(|link| self.prefetch_node(link.to));
        links.iter().for_each(|link| self.prefetch_links(link.to, layer));
    }

    #[inline]
    fn prefetch_node(&self, slot: Slot) {
        prefetch(std::ptr::from_ref(&self.nodes[slot].layers).addr());
    }

    #[inline]
    fn prefetch_links(&self, slot: Slot, layer: usize) {
        let links = self.links(slot, layer);
        prefetch_lines(links.as_ptr().addr(), size_of_val(links));
    }

    #[inline]
    fn links(&self, slot: Slot, layer: usize) -> &[Link] {
        &self.nodes[slot].layers[layer]
    }

    #[inline(always)]
    fn measure(&self, from: &Vector, to: Slot) -> Link {
        Link { distance_bits: self.space.distance(from, &self.vectors.get(to)).to_bits(), to }
    }
}
