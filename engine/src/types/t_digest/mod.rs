//! T-digests: the distribution of a stream of numbers, most exact at its ends.
//!
//! Observations gather until the digest is at its capacity. A *compression* then joins neighbours into
//! centroids, which may be heavy near the median and stay light towards the extremes. Queries are
//! answered from a `Curve`, which is what a compression would leave now.
//!
//! A query must not compress the digest itself, as it does in RedisBloom: it is not logged, so replicas
//! would drift. Nor may saving. So a digest's state is just its nodes in order of value, whether
//! compressed or not, and all of them are stored. Compressing twice changes nothing, so a digest that
//! RedisBloom stored gives the answers that it gave there.

mod commands;
mod curve;
mod nodes;
mod stored;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use curve::Curve;
use nodes::{Centroid, compress, interleave};

use super::Contents;
use super::extension::{About, Damaged, Decoder, Encoder, Extension, Module};
use crate::Settings;

/// A compression sorts six times this many numbers.
const MAX_COMPRESSION: u32 = 100_000;
/// Counts of observations are replied as signed integers.
const MAX_WEIGHT: f64 = i64::MAX as f64;
/// While queries and additions alternate, each query sorts at most about this many numbers.
const MAX_RECENT_WHILE_QUERIED: usize = 16;

/// The digest would hold more observations than can be counted.
#[derive(Clone, Copy, Debug)]
struct Overflow;

#[derive(Clone, Default)]
pub struct TDigest(Box<Digest>);

#[derive(Clone, Default)]
struct Digest {
    /// The higher, the more centroids. Zero only in a default value.
    compression: u32,
    /// In order of value.
    sorted: Arc<[Centroid]>,
    /// Further observations, in any order. Each sorts after the equal values of `sorted`.
    recent: Vec<f64>,
    /// The number of observations.
    weight: f64,
    min: f64,
    max: f64,
    history: History,
    /// Made by the first query after a change.
    curve: OnceLock<Arc<Curve>>,
}

/// What TDIGEST.INFO tells about past compressions. No other answer depends on it.
#[derive(Clone, Copy, Default)]
struct History {
    compression_count: u64,
    /// What the latest one left.
    node_count: usize,
    weight: f64,
}

impl Digest {
    fn new(compression: u32) -> Self {
        Self { compression, min: f64::MAX, max: f64::MIN, ..Self::default() }
    }

    /// RedisBloom's, since it decides when a compression comes, and so every later answer.
    fn capacity(&self) -> usize {
        6 * self.compression as usize + 10
    }

    fn node_count(&self) -> usize {
        self.sorted.len() + self.recent.len()
    }

    /// How many nodes it takes before it must be compressed.
    fn room(&self) -> usize {
        (self.capacity() - 1).saturating_sub(self.node_count())
    }

    /// All nodes, in order of value.
    fn nodes(&self) -> Vec<Centroid> {
        let mut keys: Vec<_> =
            self.recent.iter().map(|it| flip(it.to_bits().cast_signed())).collect();
        keys.sort_unstable();
        let values = keys.into_iter().map(|key| f64::from_bits(flip(key).cast_unsigned()));
        interleave(&self.sorted, values.map(Centroid::single))
    }

    /// What a compression would leave.
    fn compressed(&self) -> Vec<Centroid> {
        let mut nodes = self.nodes();
        compress(&mut nodes, self.compression.into());
        nodes
    }

    fn compress(&mut self) {
        let mut nodes = self.compressed();
        // Trillions of observations can be too many for the lowest compressions.
        let mut lowered = f64::from(self.compression);
        while nodes.len() >= self.capacity() - 1 {
            lowered /= 2.0;
            compress(&mut nodes, lowered);
        }
        self.sorted = nodes.into();
        self.recent.clear();
        // Past 2^53 a running sum is inexact, and would drift from that of the nodes.
        self.weight = nodes::weight_of(&self.sorted);
        self.history = History {
            compression_count: self.history.compression_count.wrapping_add(1),
            node_count: self.sorted.len(),
            weight: self.weight,
        };
    }

    fn curve(&self) -> &Curve {
        self.curve.get_or_init(|| Arc::new(Curve::new(&self.compressed(), self.min, self.max)))
    }

    /// The values must be finite. On an overflow nothing has changed.
    #[inline]
    fn add(&mut self, values: &[f64]) -> Result<(), Overflow> {
        if self.weight + values.len() as f64 >= MAX_WEIGHT {
            return Err(Overflow);
        }
        if self.curve.take().is_some() && self.recent.len() >= MAX_RECENT_WHILE_QUERIED {
            self.sorted = self.nodes().into();
            self.recent.clear();
        }
        for &value in values {
            if self.room() == 0 {
                self.compress();
            }
            if self.recent.len() == self.recent.capacity() {
                self.recent.reserve_exact(self.recent.len().max(4).min(self.room()));
            }
            self.recent.push(value);
            self.weight += 1.0;
            self.widen(value, value);
        }
        Ok(())
    }

    /// A digest of the observations of all `sources`.
    fn union(compression: u32, sources: &[&Self]) -> Result<Self, Overflow> {
        let mut union = Self::new(compression);
        for source in sources {
            if union.weight + source.weight >= MAX_WEIGHT {
                return Err(Overflow);
            }
            if union.node_count() > union.history.node_count {
                union.compress();
            }
            let centroids = source.curve().centroids();
            let mut rest = &centroids[..];
            while !rest.is_empty() {
                if union.room() == 0 {
                    union.compress();
                }
                let (batch, later) = rest.split_at(union.room().min(rest.len()));
                union.sorted = interleave(&union.sorted, batch.iter().copied()).into();
                union.weight += nodes::weight_of(batch);
                rest = later;
            }
            union.widen(source.min, source.max);
        }
        Ok(union)
    }

    /// Not by `f64::min`, which may choose either zero.
    #[inline]
    fn widen(&mut self, min: f64, max: f64) {
        if min < self.min {
            self.min = min;
        }
        if max > self.max {
            self.max = max;
        }
    }
}

/// Turns a float's bits into an integer that has its place in the total order, and back. Integers sort
/// in half the time.
#[inline]
fn flip(bits: i64) -> i64 {
    bits ^ (bits >> 63 & i64::MAX)
}

impl Contents for TDigest {
    fn is_vacant(&self) -> bool {
        self.0.compression == 0
    }

    /// It has a few allocations, whatever its size.
    fn is_slow_to_free(&self) -> bool {
        false
    }

    /// Counts the nodes that it has room for. A digest takes their memory as it needs it.
    fn heap_bytes(&self, _samples: usize) -> usize {
        size_of::<Digest>() + self.0.capacity() * size_of::<Centroid>()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }
}

impl Extension for TDigest {
    const ABOUT: About = About {
        type_name: "TDIS-TYPE",
        group_name: "tdigest",
        category: "tdigest",
        module: Module::BLOOM,
        commands: commands::COMMANDS,
    };

    fn digest(&self, part: &mut dyn FnMut(&[u8])) {
        part(&self.0.compression.to_le_bytes());
        part([self.0.min, self.0.max].map(f64::to_le_bytes).as_flattened());
        for node in self.0.nodes() {
            part([node.mean, node.weight].map(f64::to_le_bytes).as_flattened());
        }
    }

    fn save(&self, out: &mut dyn Encoder) {
        stored::save(&self.0, out);
    }

    fn load(input: &mut dyn Decoder, _version: u16, _: &Settings) -> Result<Self, Damaged> {
        stored::load(input).map(|digest| Self(Box::new(digest)))
    }
}
