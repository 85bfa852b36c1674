//! Vector sets: named vectors, searched by the angle between them.
//!
//! The elements are the nodes of a `Graph`, and an ordered map finds a node by its name. Nothing
//! here is random, and the stored form holds all that a later write depends on. So requests are logged
//! as they are, and a replica or a replay builds the master's graph, link for link.

mod commands;
mod filter;
mod graph;
mod stored;
mod sums;
#[cfg(test)]
mod tests;
mod vector;

use std::ops::{Bound, RangeInclusive};
use std::sync::Arc;

use graph::{Element, Graph, Slot};
use imbl::OrdMap;
use vector::{Projection, Space};

use super::Contents;
use super::extension::{About, Damaged, Decoder, Encoder, Extension, Module};
use super::set::sampling::estimate_sum;
use crate::Settings;

const MAX_DIMENSIONS: usize = 1 << 16;
const DEFAULT_M: usize = 16;
const M_RANGE: RangeInclusive<usize> = 4..=4096;
const SLOW_TO_FREE_ELEMENTS: usize = 64;

/// A long search works on a clone, so that costs one reference. A write meanwhile copies the lists of
/// pages, and the pages that it changes.
#[derive(Clone, Default)]
pub struct VectorSet(Arc<Parts>);

#[derive(Clone, Default)]
struct Parts {
    graph: Graph,
    slots: OrdMap<Arc<[u8]>, Slot>,
    projection: Option<Projection>,
    /// How many elements have attributes.
    attribute_count: usize,
}

impl Parts {
    fn new(space: Space, m: usize, projection: Option<Projection>) -> Self {
        crate::types::redis_8::note_use();
        Self { graph: Graph::new(space, m), projection, ..Self::default() }
    }

    fn find(&self, name: &[u8]) -> Option<Slot> {
        self.slots.get(name).copied()
    }

    fn names_from(&self, start: Bound<&[u8]>) -> impl Iterator<Item = &[u8]> {
        self.slots.range::<_, [u8]>((start, Bound::Unbounded)).map(|(name, _)| &**name)
    }

    /// Adds an element or replaces its vector, and returns its slot and whether it is new.
    fn insert(&mut self, name: &[u8], components: &[f32], effort: usize) -> (Slot, bool) {
        let old = self.remove(name);
        let is_new = old.is_none();
        let element = old.unwrap_or_else(|| Element { name: name.into(), attributes: None });
        let name = Arc::clone(&element.name);
        self.attribute_count += usize::from(element.attributes.is_some());
        let vector = self.graph.space().encode(components);
        let slot = self.graph.insert(element, vector, effort);
        self.slots.insert(name, slot);
        (slot, is_new)
    }

    fn remove(&mut self, name: &[u8]) -> Option<Element> {
        let slot = self.slots.remove(name)?;
        let element = self.graph.remove(slot);
        self.attribute_count -= usize::from(element.attributes.is_some());
        if (slot as usize) < self.graph.len() {
            self.slots.insert(Arc::clone(&self.graph.element(slot).name), slot);
        }
        Some(element)
    }

    /// Empty text removes them.
    fn set_attributes(&mut self, slot: Slot, text: &[u8]) {
        let attributes = &mut self.graph.element_mut(slot).attributes;
        self.attribute_count -= usize::from(attributes.is_some());
        *attributes = (!text.is_empty()).then(|| text.into());
        self.attribute_count += usize::from(attributes.is_some());
    }
}

impl Contents for VectorSet {
    fn is_vacant(&self) -> bool {
        self.0.slots.is_empty()
    }

    fn is_slow_to_free(&self) -> bool {
        self.0.graph.len() > SLOW_TO_FREE_ELEMENTS
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        let Parts { graph, projection, .. } = &*self.0;
        // The map's nodes are about half full.
        let entry_bytes = 2 * size_of::<(Arc<[u8]>, Slot)>();
        let sizes = graph.slots().map(|slot| entry_bytes + graph.node_bytes(slot));
        let matrix_bytes = projection.as_ref().map_or(0, |projection| projection.matrix.len());
        size_of::<Parts>() + matrix_bytes + estimate_sum(sizes, graph.len(), samples)
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }
}

impl Extension for VectorSet {
    const ABOUT: About = About {
        type_name: "vectorset",
        group_name: "vectorset",
        category: "vectorset",
        module: Module::VECTOR_SET,
        commands: commands::COMMANDS,
    };

    /// Leaves out the links, which depend on the order of the writes.
    fn digest(&self, part: &mut dyn FnMut(&[u8])) {
        let Parts { graph, slots, projection, .. } = &*self.0;
        part(graph.space().quantization.name().as_bytes());
        part(&graph.space().dimensions.to_le_bytes());
        part(&graph.m().to_le_bytes());
        part(projection.as_ref().map_or(&[], |projection| &projection.matrix));
        for (name, &slot) in slots {
            let vector = graph.vector(slot);
            part(name);
            part(&vector.bytes);
            part(&vector.norm.to_le_bytes());
            part(&vector.range.to_le_bytes());
            part(graph.element(slot).attributes.as_deref().unwrap_or_default());
        }
    }

    fn save(&self, out: &mut dyn Encoder) {
        stored::save(&self.0, out);
    }

    fn load(input: &mut dyn Decoder, _version: u16, _: &Settings) -> Result<Self, Damaged> {
        stored::load(input).map(|parts| Self(Arc::new(parts)))
    }
}
