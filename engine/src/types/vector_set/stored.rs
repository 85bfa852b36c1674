//! The stored form, which is that of Redis's module type `vectorset`, version 0.
//!
//! ```text
//! set    | dimensions | node count | M << 8, quantization | flags | projection? | node … |
//! projection | input dimensions | matrix |
//! node   | name | attributes? | vector | count of the numbers that follow |
//!        | id | version << 24, top layer | layer … | range << 32, norm |
//! layer  | link count | room for links | id … | farthest distance << 32, its index |
//! ```
//!
//! Floats are given as their bits. A node of version 0 lacks the last number of each layer. Nodes and
//! links keep their order through a save and a load, since later writes depend on it.

use std::sync::Arc;

use ahash::AHashMap;

use super::graph::{Element, Graph, Layers, Link, MAX_LAYERS, MAX_LINKS, Slot};
use super::vector::{Projection, Quantization, Space, Vector};
use super::{DEFAULT_M, M_RANGE, MAX_DIMENSIONS, Parts};
use crate::types::extension::{Damaged, Decoder, Encoder};

const HAS_PROJECTION: u64 = 1;
const HAS_ATTRIBUTES: u64 = 2;
const NODE_VERSION: u64 = 1;
const DAMAGED: Damaged = Damaged("a vector set is damaged");

pub fn save(set: &Parts, out: &mut dyn Encoder) {
    let graph = &set.graph;
    let has_attributes = set.attribute_count > 0;
    out.unsigned(graph.space().dimensions as u64);
    out.unsigned(graph.len() as u64);
    out.unsigned((graph.m() as u64) << 8 | graph.space().quantization as u64);
    out.unsigned(
        (u64::from(set.projection.is_some()) * HAS_PROJECTION)
            | (u64::from(has_attributes) * HAS_ATTRIBUTES),
    );
    if let Some(projection) = &set.projection {
        out.unsigned(projection.input_dimensions as u64);
        out.string(&projection.matrix);
    }
    for slot in graph.slots() {
        let element = graph.element(slot);
        out.string(&element.name);
        if has_attributes {
            out.string(element.attributes.as_deref().unwrap_or_default());
        }
        out.string(&graph.vector(slot).bytes);
        save_numbers(graph, slot, out);
    }
}

fn save_numbers(graph: &Graph, slot: Slot, out: &mut dyn Encoder) {
    // Redis takes an id of zero for none.
    let id = |slot: Slot| u64::from(slot) + 1;
    let pair = |high: f32, low: u32| u64::from(high.to_bits()) << 32 | u64::from(low);
    let layers = graph.layers(slot);
    out.unsigned(3 + layers.iter().map(|links| 3 + links.len() as u64).sum::<u64>());
    out.unsigned(id(slot));
    out.unsigned(NODE_VERSION << 24 | (layers.len() as u64 - 1));
    for (layer, links) in layers.iter().enumerate() {
        let usual_room = if layer == 0 { 2 * graph.m() } else { graph.m() };
        out.unsigned(links.len() as u64);
        out.unsigned(links.len().max(usual_room) as u64);
        links.iter().for_each(|link| out.unsigned(id(link.to)));
        let farthest = links.iter().zip(0..).max();
        out.unsigned(farthest.map_or(0, |(link, index)| pair(link.distance(), index)));
    }
    let vector = graph.vector(slot);
    out.unsigned(pair(vector.range, vector.norm.to_bits()));
}

/// A node whose links are still ids, since they may be those of later nodes.
struct StoredNode {
    element: Element,
    vector: Vector<'static>,
    id: u64,
    layers: Vec<Vec<u64>>,
}

pub fn load(input: &mut dyn Decoder) -> Result<Parts, Damaged> {
    let dimensions = bounded(input, MAX_DIMENSIONS)?;
    let node_count = bounded(input, Slot::MAX as usize)?;
    let settings = input.unsigned()?;
    let flags = input.unsigned()?;
    let quantization = *Quantization::ALL.get(settings as usize & 0xff).ok_or(DAMAGED)?;
    // The first releases had no choice of M, and stored none.
    let m = Some(settings as usize >> 8).filter(|&m| m != 0).unwrap_or(DEFAULT_M);
    require(dimensions > 0 && node_count > 0 && M_RANGE.contains(&m))?;
    require(flags <= HAS_PROJECTION | HAS_ATTRIBUTES)?;
    let space = Space { dimensions, quantization };
    let projection =
        (flags & HAS_PROJECTION != 0).then(|| load_projection(input, dimensions)).transpose()?;

    let mut nodes = Vec::new();
    let mut slots_by_id = AHashMap::new();
    for slot in 0..node_count as Slot {
        let node = load_node(input, space, flags & HAS_ATTRIBUTES != 0)?;
        require(slots_by_id.insert(node.id, slot).is_none())?;
        nodes.push(node);
    }
    let resolve = |ids: &Vec<u64>| {
        let mut links = Vec::with_capacity(ids.len());
        for id in ids {
            links.push(Link::unmeasured(*slots_by_id.get(id).ok_or(DAMAGED)?));
        }
        Ok(links)
    };
    let mut set = Parts::new(space, m, projection);
    for node in nodes {
        let layers = node.layers.iter().map(resolve).collect::<Result<Layers, Damaged>>()?;
        let name = Arc::clone(&node.element.name);
        set.attribute_count += usize::from(node.element.attributes.is_some());
        let slot = set.graph.push(node.element, node.vector, layers);
        require(set.slots.insert(name, slot).is_none())?;
    }
    require(set.graph.finish_loading())?;
    Ok(set)
}

fn load_projection(input: &mut dyn Decoder, dimensions: usize) -> Result<Projection, Damaged> {
    let input_dimensions = bounded(input, MAX_DIMENSIONS)?;
    let matrix: Arc<[u8]> = input.string()?.into();
    require(input_dimensions >= dimensions)?;
    require(matrix.len() == input_dimensions * dimensions * size_of::<f32>())?;
    Ok(Projection { input_dimensions, matrix })
}

fn load_node(
    input: &mut dyn Decoder,
    space: Space,
    has_attributes: bool,
) -> Result<StoredNode, Damaged> {
    let name = input.string()?.into();
    let attributes = has_attributes.then(|| input.string()).transpose()?;
    let attributes = attributes.filter(|text| !text.is_empty()).map(Arc::from);
    let bytes = input.string()?.into_owned();
    require(bytes.len() == space.vector_len())?;

    let number_count = input.unsigned()?;
    let id = input.unsigned()?;
    let header = input.unsigned()?;
    let version = header >> 24;
    let top = header as usize & 0xff;
    require(version <= NODE_VERSION && top < MAX_LAYERS)?;
    let mut layers = Vec::with_capacity(top + 1);
    let mut numbers_read = 3;
    for _ in 0..=top {
        let link_count = bounded(input, MAX_LINKS)?;
        let _room = input.unsigned()?;
        layers.push((0..link_count).map(|_| input.unsigned()).collect::<Result<_, _>>()?);
        if version > 0 {
            let _farthest = input.unsigned()?;
        }
        numbers_read += 2 + link_count as u64 + version;
    }
    let scales = input.unsigned()?;
    require(numbers_read == number_count)?;
    let norm = f32::from_bits(scales as u32);
    let range = f32::from_bits((scales >> 32) as u32);
    let vector = Vector { bytes: bytes.into(), norm, range };
    Ok(StoredNode { element: Element { name, attributes }, vector, id, layers })
}

fn bounded(input: &mut dyn Decoder, max: usize) -> Result<usize, Damaged> {
    usize::try_from(input.unsigned()?).ok().filter(|&number| number <= max).ok_or(DAMAGED)
}

fn require(holds: bool) -> Result<(), Damaged> {
    if holds { Ok(()) } else { Err(DAMAGED) }
}
