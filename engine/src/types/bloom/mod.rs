//! Scalable Bloom filters.
//!
//! A filter is a stack of layers. Items go into the top one; when that is full, a larger one with
//! half its error rate goes on top. The first has half the stated rate, so the sum stays below it.
//! Hashes and bit order are RedisBloom's, so that either program can use the other's filters.

mod commands;
mod layer;
mod stored;
#[cfg(test)]
mod tests;
mod transfer;

use layer::Fingerprint;
pub use layer::{Layer, Shape};
pub use transfer::BadChunk;

use super::extension::{About, Damaged, Decoder, Encoder, Extension, Module};
use super::sketch::{Cells, MAX_BYTES, SLOW_TO_FREE_BYTES};
use super::{CHUNK_LEN, Contents};
use crate::Settings;
use crate::table::Pass;

/// An error rate cannot be halved this often.
const MAX_LAYERS: usize = 1_100;

bitflags::bitflags! {
    /// As they are stored.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Options: u32 {
        const EXACT_SIZES = 1;
        const SIZED_IN_BITS = 2;
        const WIDE_HASHES = 4;
        const NON_SCALING = 8;
    }
}

/// Why a filter or a layer cannot be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the filter is full and does not scale")]
    Full,
    #[error("the filter would exceed 2 GiB")]
    TooLarge,
    #[error("the filter's parameters are out of range")]
    Invalid,
}

#[derive(Clone, Default)]
pub struct Bloom(Box<Parts>);

#[derive(Clone, Default)]
struct Parts {
    /// From the oldest.
    layers: Vec<Layer>,
    options: Options,
    expansion: u32,
}

impl Bloom {
    /// Each layer holds `expansion` times as many items as the one before, if it `scales`.
    pub fn new(
        capacity: u64,
        error_rate: f64,
        expansion: u32,
        scales: bool,
    ) -> Result<Self, Refusal> {
        let mut options = Options::EXACT_SIZES | Options::WIDE_HASHES;
        options.set(Options::NON_SCALING, !scales);
        let mut filter = Self::without_layers(options, expansion);
        let error_rate = if scales { error_rate / 2.0 } else { error_rate };
        filter.grow(capacity, error_rate)?;
        Ok(filter)
    }

    /// The start of a filter that is being loaded. It needs a layer before it is used.
    pub fn without_layers(options: Options, expansion: u32) -> Self {
        Self(Box::new(Parts { layers: Vec::new(), options, expansion }))
    }

    /// Adds a layer whose bits start with `bytes`. The shape need not be trusted.
    pub fn push_layer(&mut self, shape: Shape, bytes: &[u8]) -> Result<(), Refusal> {
        if shape.byte_len() > MAX_BYTES - self.byte_len() {
            return Err(Refusal::TooLarge);
        }
        if !shape.is_valid() || self.0.layers.len() == MAX_LAYERS || bytes.len() > shape.byte_len()
        {
            return Err(Refusal::Invalid);
        }
        let mut bits = Cells::zeroed(shape.byte_len());
        bits.write(0, bytes);
        self.0.layers.reserve_exact(1);
        self.0.layers.push(Layer::new(shape, bits));
        Ok(())
    }

    pub fn layers(&self) -> &[Layer] {
        &self.0.layers
    }

    pub fn options(&self) -> Options {
        self.0.options
    }

    pub fn expansion(&self) -> u32 {
        self.0.expansion
    }

    /// How many additions found their item missing.
    pub fn count(&self) -> u64 {
        self.0.layers.iter().map(|layer| layer.shape.count).sum()
    }

    pub fn capacity(&self) -> u64 {
        self.0.layers.iter().map(|layer| layer.shape.capacity).sum()
    }

    pub fn byte_len(&self) -> usize {
        self.0.layers.iter().map(|layer| layer.bits.len()).sum()
    }

    /// Returns whether the item was missing. If not, or on a refusal, nothing has changed.
    pub fn insert(&mut self, item: &[u8]) -> Result<bool, Refusal> {
        self.insert_hashed(self.fingerprint(item))
    }

    #[inline]
    fn insert_hashed(&mut self, item: Fingerprint) -> Result<bool, Refusal> {
        if self.contains(item) {
            return Ok(false);
        }
        let top = self.top().shape;
        if top.count >= top.capacity {
            if self.0.options.contains(Options::NON_SCALING) {
                return Err(Refusal::Full);
            }
            let capacity = top.capacity.saturating_mul(self.0.expansion.into());
            self.grow(capacity, top.error_rate / 2.0)?;
        }
        self.top().insert(item);
        Ok(true)
    }

    /// Hashes an item, and starts loading its bits in the top layer, which is the largest.
    #[inline]
    fn locate(&self, item: &[u8]) -> Fingerprint {
        let item = self.fingerprint(item);
        if let Some(top) = self.0.layers.last().filter(|top| top.bits.len() > CHUNK_LEN) {
            top.prefetch(item);
        }
        item
    }

    /// The slack shrinks with each layer, so that its sum stays a small part of the stated rate.
    fn grow(&mut self, capacity: u64, error_rate: f64) -> Result<(), Refusal> {
        let first_rate = self.0.layers.first().map_or(error_rate, |first| first.shape.error_rate);
        let slack = first_rate / (10 * (self.0.layers.len() + 1)) as f64;
        self.push_layer(Shape::sized_for(capacity, error_rate, slack), &[])
    }

    fn top(&mut self) -> &mut Layer {
        self.0.layers.last_mut().expect("a filter has a layer")
    }

    #[inline]
    fn contains(&self, item: Fingerprint) -> bool {
        self.0.layers.iter().rev().any(|layer| layer.contains(item))
    }

    /// The first hash is the seed of the second.
    #[inline]
    fn fingerprint(&self, item: &[u8]) -> Fingerprint {
        if self.0.options.contains(Options::WIDE_HASHES) {
            let start = murmur2::murmur64a(item, 0xc6a4_a793_5bd1_e995);
            Fingerprint { start, step: murmur2::murmur64a(item, start) }
        } else {
            let start = murmur2::murmur2(item, 0x9747_b28c);
            Fingerprint { start: start.into(), step: murmur2::murmur2(item, start).into() }
        }
    }
}

impl Contents for Bloom {
    fn is_vacant(&self) -> bool {
        self.0.layers.is_empty()
    }

    fn is_slow_to_free(&self) -> bool {
        self.byte_len() > SLOW_TO_FREE_BYTES
    }

    /// Counts the chunks that are yet to be written, too.
    fn heap_bytes(&self, _samples: usize) -> usize {
        size_of::<Parts>() + self.0.layers.capacity() * size_of::<Layer>() + self.byte_len()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn prefetch(&self, item: &[u8], pass: Pass) {
        if pass == Pass::Item && self.0.layers.last().is_some_and(|top| top.bits.is_long()) {
            self.locate(item);
        }
    }
}

impl Extension for Bloom {
    const ABOUT: About = About {
        type_name: "MBbloom--",
        group_name: "bf",
        category: "bloom",
        module: Module::BLOOM,
        commands: commands::COMMANDS,
    };

    fn digest(&self, part: &mut dyn FnMut(&[u8])) {
        part(&self.header());
        self.layers().iter().flat_map(Layer::bytes).for_each(part);
    }

    fn save(&self, out: &mut dyn Encoder) {
        stored::save(self, out);
    }

    fn load(input: &mut dyn Decoder, version: u16, _: &Settings) -> Result<Self, Damaged> {
        stored::load(input, version)
    }
}
