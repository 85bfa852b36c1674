//! A digest as RedisBloom stores it.
//!
//! ```text
//! | compression | min | max | capacity | nodes | unmerged nodes | compressions |
//! | weight | unmerged weight | mean … | weight … |
//! ```
//!
//! Unmerged nodes are counted but have no fields, so all nodes are written as merged ones. They are in
//! order and within the capacity, which is all that RedisBloom needs of them.

use super::nodes::{Centroid, weight_of};
use super::{Digest, History, MAX_COMPRESSION, MAX_WEIGHT};
use crate::types::extension::{Damaged, Decoder, Encoder};

const DAMAGED: Damaged = Damaged("a t-digest is damaged, or its compression is above 100000");

pub fn save(digest: &Digest, out: &mut dyn Encoder) {
    let nodes = digest.nodes();
    out.double(digest.compression.into());
    out.double(digest.min);
    out.double(digest.max);
    out.signed(digest.capacity() as i64);
    out.signed(nodes.len() as i64);
    out.signed(0);
    out.signed(digest.history.compression_count.cast_signed());
    out.double(weight_of(&nodes));
    out.double(0.0);
    nodes.iter().for_each(|node| out.double(node.mean));
    nodes.iter().for_each(|node| out.double(node.weight));
}

pub fn load(input: &mut dyn Decoder) -> Result<Digest, Damaged> {
    let compression = input.double()?;
    if !(1.0..=MAX_COMPRESSION.into()).contains(&compression) {
        return Err(DAMAGED);
    }
    let mut digest = Digest::new(compression as u32);
    let min = input.double()?;
    let max = input.double()?;
    let capacity = input.signed()?;
    let node_count = input.signed()?;
    let unmerged_count = input.signed()?;
    let compression_count = input.signed()?.cast_unsigned();
    let _weight = input.double()?;
    let _unmerged_weight = input.double()?;
    if !(0..=capacity.min(digest.capacity() as i64)).contains(&node_count) {
        return Err(DAMAGED);
    }
    let mut nodes = load_nodes(input, node_count)?;
    match (node_count, unmerged_count) {
        (_, 0) => {}
        // RedisBloom never merges a lone observation, which then survives only as the extremes.
        (0, 1) => nodes.push(Centroid::single(min)),
        _ => return Err(DAMAGED),
    }
    digest.weight = weight_of(&nodes);
    if !nodes.is_empty() {
        // Rounding may have let the weight pass the limit.
        if !(min.is_finite() && max.is_finite() && min <= max && digest.weight < 2.0 * MAX_WEIGHT) {
            return Err(DAMAGED);
        }
        digest.widen(min, max);
        // RedisBloom's means can overflow, or round past their neighbours.
        for node in nodes.iter_mut().filter(|node| !(min..=max).contains(&node.mean)) {
            node.mean = if node.mean > max { max } else { min };
        }
        nodes.sort_by(|first, second| first.mean.total_cmp(&second.mean));
    }
    digest.history = History { compression_count, node_count: nodes.len(), weight: digest.weight };
    digest.sorted = nodes.into();
    Ok(digest)
}

fn load_nodes(input: &mut dyn Decoder, count: i64) -> Result<Vec<Centroid>, Damaged> {
    let means = (0..count).map(|_| input.double().map(Centroid::single));
    let mut nodes = means.collect::<Result<Vec<_>, _>>()?;
    for node in &mut nodes {
        node.weight = input.double()?;
        if node.weight < 1.0 || node.weight.fract() != 0.0 {
            return Err(DAMAGED);
        }
    }
    Ok(nodes)
}
