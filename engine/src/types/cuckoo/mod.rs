//! Cuckoo filters: approximate multisets from which items can be deleted.
//!
//! An item leaves a fingerprint of one byte in one of two buckets. Either bucket can be computed from
//! the other and the fingerprint, so a fingerprint can be kicked to its other bucket to make room. When
//! that fails, a new layer of buckets goes on top. All layers lie in one run of slots:
//!
//! ```text
//! slots   | layer 0: n buckets | layer 1: n * expansion buckets | … |
//! bucket  | fingerprint, or 0 if the slot is free | … |
//! ```
//!
//! Bucket counts are powers of two and never fall from one layer to the next. So a bucket's number in
//! one layer gives its number in each lower one, and `compaction` can move fingerprints down.
//!
//! Slots are chosen in RedisBloom's order, so that the same commands give both the same filter.

mod commands;
mod compaction;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use super::extension::{About, Damaged, Decoder, Encoder, Extension, Module};
use super::sketch::{Cells, MAX_BYTES, SLOW_TO_FREE_BYTES};
use super::{CHUNK_LEN, Contents};
use crate::Settings;
use crate::table::Pass;

const FREE: u8 = 0;
const MANY_LAYERS: u16 = 64;
const MAX_EXPANSION: u16 = 1 << 15;

/// What is fixed when a filter is made.
#[derive(Clone, Copy, Debug, Default)]
struct Shape {
    /// In the first layer.
    bucket_count: u64,
    bucket_size: u8,
    /// How many fingerprints one addition may move.
    max_kicks: u16,
    /// How many times larger each layer is than the one before, or zero if there can only be one.
    expansion: u16,
}

impl Shape {
    fn is_valid(&self) -> bool {
        self.bucket_count.is_power_of_two()
            && self.bucket_size > 0
            && self.max_kicks > 0
            && (self.expansion == 0 || self.expansion.is_power_of_two())
    }

    /// The slots in that many layers, unless a filter cannot have so many.
    fn slot_count(&self, layer_count: u16) -> Option<usize> {
        let first = self.bucket_count.checked_mul(self.bucket_size.into())?;
        let factor = match u64::from(self.expansion) {
            0 => (layer_count == 1).then_some(1)?,
            1 => layer_count.into(),
            ratio => (ratio.checked_pow(layer_count.into())? - 1) / (ratio - 1),
        };
        usize::try_from(first.checked_mul(factor)?).ok().filter(|&count| count <= MAX_BYTES)
    }
}

/// Where a layer lies among the slots.
#[derive(Clone, Copy)]
struct Layer {
    start: usize,
    bucket_count: usize,
    bucket_size: usize,
}

impl Layer {
    fn slots(self) -> Range<usize> {
        self.start..self.start + self.bucket_count * self.bucket_size
    }

    /// The slots of the first of an item's buckets.
    #[inline]
    fn bucket(self, item: Trace) -> Range<usize> {
        let start = self.start + (item.hash as usize & (self.bucket_count - 1)) * self.bucket_size;
        start..start + self.bucket_size
    }
}

/// All that a filter knows of an item.
#[derive(Clone, Copy, Default)]
struct Trace {
    /// Its low bits number the first bucket.
    hash: u64,
    fingerprint: u8,
}

impl Trace {
    #[inline]
    fn of(item: &[u8]) -> Self {
        let hash = murmur2::murmur64a(item, 0);
        Self { hash, fingerprint: (hash % 255) as u8 + 1 }
    }

    /// The same item with its buckets exchanged.
    #[inline]
    fn flipped(self) -> Self {
        Self { hash: self.hash ^ (u64::from(self.fingerprint) * 0x5bd1_e995), ..self }
    }
}

/// Why an item cannot be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum NoRoom {
    Full,
    TooLarge,
}

/// How many of the lowest layers are full at each bucket. It holds until something is deleted.
///
/// One request can stack thousands of equal layers on a small filter. Without this, each of its items
/// would search them all.
#[derive(Default)]
struct KnownFull(BTreeMap<u64, u16>);

#[derive(Clone, Default)]
pub struct Cuckoo(Box<Filter>);

#[derive(Clone, Default)]
struct Filter {
    slots: Cells,
    shape: Shape,
    layer_count: u16,
    item_count: u64,
    /// Since the last compaction.
    deletion_count: u64,
}

impl Filter {
    /// A filter with no items. The arguments need not be trusted.
    fn empty(shape: Shape, layer_count: u16) -> Option<Self> {
        let is_valid = shape.is_valid() && layer_count > 0;
        let slots = Cells::zeroed(is_valid.then(|| shape.slot_count(layer_count))??);
        Some(Self { slots, shape, layer_count, item_count: 0, deletion_count: 0 })
    }

    /// From the first to the top.
    #[inline]
    fn layers(&self) -> impl DoubleEndedIterator<Item = Layer> + ExactSizeIterator + use<> {
        let bucket_size = usize::from(self.shape.bucket_size);
        let first_count = self.shape.bucket_count as usize;
        let ratio = usize::from(self.shape.expansion);
        (0..u32::from(self.layer_count)).map(move |number| {
            let bucket_count = first_count * ratio.pow(number);
            let buckets_below = match ratio {
                0 | 1 => first_count * number as usize,
                _ => (bucket_count - first_count) / (ratio - 1),
            };
            Layer { start: buckets_below * bucket_size, bucket_count, bucket_size }
        })
    }

    #[inline]
    fn top(&self) -> Layer {
        self.layers().next_back().expect("a filter has a layer")
    }

    /// Hashes an item, and starts loading its buckets in the top layer unless the filter is small.
    #[inline(always)]
    fn locate(&self, item: &[u8]) -> Trace {
        let item = Trace::of(item);
        if self.slots.len() > CHUNK_LEN {
            let top = self.top();
            self.slots.prefetch(top.bucket(item).start);
            self.slots.prefetch(top.bucket(item.flipped()).start);
        }
        item
    }

    /// The first of these slots that holds `wanted`.
    #[inline(always)]
    fn search(&self, bucket: Range<usize>, wanted: u8) -> Option<usize> {
        let mut start = bucket.start;
        for piece in self.slots.read(bucket) {
            if let Some(offset) = piece.iter().position(|&slot| slot == wanted) {
                return Some(start + offset);
            }
            start += piece.len();
        }
        None
    }

    /// The first slot in an item's buckets that holds `wanted`, by the order of `layers`.
    #[inline]
    fn find(
        &self,
        mut layers: impl Iterator<Item = Layer>,
        item: Trace,
        wanted: u8,
    ) -> Option<usize> {
        layers.find_map(|layer| {
            let first = self.search(layer.bucket(item), wanted);
            first.or_else(|| self.search(layer.bucket(item.flipped()), wanted))
        })
    }

    /// Returns what the slot held.
    #[inline]
    fn replace(&mut self, slot: usize, fingerprint: u8) -> u8 {
        let [held] = self.slots.get_mut(slot);
        std::mem::replace(held, fingerprint)
    }

    #[inline]
    fn contains(&self, item: Trace) -> bool {
        self.find(self.layers().rev(), item, item.fingerprint).is_some()
    }

    /// A bucket that is both of an item's counts twice.
    fn count(&self, item: Trace) -> usize {
        let buckets =
            self.layers().flat_map(|layer| [layer.bucket(item), layer.bucket(item.flipped())]);
        let slots = buckets.flat_map(|bucket| self.slots.read(bucket)).flatten();
        slots.filter(|&&slot| slot == item.fingerprint).count()
    }

    /// On a refusal nothing has changed.
    fn insert(&mut self, item: Trace, known: &mut KnownFull) -> Result<(), NoRoom> {
        if let Some(slot) = self.find_free(item, known) {
            self.replace(slot, item.fingerprint);
        } else if !self.kick_in(item) {
            self.grow()?;
            self.replace(self.top().bucket(item).start, item.fingerprint);
        }
        self.item_count = self.item_count.saturating_add(1);
        Ok(())
    }

    /// From the top layer down.
    #[inline]
    fn find_free(&self, item: Trace, known: &mut KnownFull) -> Option<usize> {
        // Layers that grow reach the limit on size before this, so here all have the same buckets.
        if self.layer_count <= MANY_LAYERS {
            return self.find(self.layers().rev(), item, FREE);
        }
        let buckets = [item, item.flipped()].map(|side| side.hash % self.shape.bucket_count);
        let [first, second] = buckets.map(|bucket| known.0.get(&bucket).copied().unwrap_or(0));
        let unknown = self.layer_count - first.min(second);
        let slot = self.find(self.layers().rev().take(unknown.into()), item, FREE);
        if slot.is_none() {
            known.0.extend(buckets.map(|bucket| (bucket, self.layer_count)));
        }
        slot
    }

    /// Puts an item in a taken slot of the top layer, and sends what lay there to its other bucket,
    /// and so on until one finds a free slot. If none does, all are put back.
    fn kick_in(&mut self, item: Trace) -> bool {
        let layer = self.top();
        let kicks = 0..usize::from(self.shape.max_kicks);
        let mut homeless = item;
        let exchange = |filter: &mut Self, homeless: &mut Trace, kick: usize| {
            let slot = layer.bucket(*homeless).start + kick % layer.bucket_size;
            homeless.fingerprint = filter.replace(slot, homeless.fingerprint);
        };
        for kick in kicks.clone() {
            exchange(self, &mut homeless, kick);
            homeless = homeless.flipped();
            if let Some(slot) = self.search(layer.bucket(homeless), FREE) {
                self.replace(slot, homeless.fingerprint);
                return true;
            }
        }
        // Each step is its own inverse, so the path need not have been recorded.
        for kick in kicks.rev() {
            homeless = homeless.flipped();
            exchange(self, &mut homeless, kick);
        }
        false
    }

    fn grow(&mut self) -> Result<(), NoRoom> {
        if self.shape.expansion == 0 {
            return Err(NoRoom::Full);
        }
        let layer_count = self.layer_count.checked_add(1).ok_or(NoRoom::TooLarge)?;
        self.slots.resize(self.shape.slot_count(layer_count).ok_or(NoRoom::TooLarge)?);
        self.layer_count = layer_count;
        Ok(())
    }

    /// Removes one occurrence of an item, and returns whether there was one.
    fn remove(&mut self, item: Trace) -> bool {
        // A match in a lower layer agrees in fewer bits, and so may stand for an item which the
        // fingerprint left in the higher layer would not answer for.
        let Some(slot) = self.find(self.layers().rev(), item, item.fingerprint) else {
            return false;
        };
        self.replace(slot, FREE);
        self.item_count = self.item_count.saturating_sub(1);
        self.deletion_count = self.deletion_count.saturating_add(1);
        self.compact_if_due();
        true
    }
}

impl Contents for Cuckoo {
    fn is_vacant(&self) -> bool {
        self.0.layer_count == 0
    }

    fn is_slow_to_free(&self) -> bool {
        self.0.slots.len() > SLOW_TO_FREE_BYTES
    }

    /// Counts the chunks that are yet to be written, too.
    fn heap_bytes(&self, _samples: usize) -> usize {
        size_of::<Filter>() + self.0.slots.len()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn prefetch(&self, item: &[u8], pass: Pass) {
        if pass == Pass::Item && self.0.slots.is_long() {
            self.0.locate(item);
        }
    }
}

impl Extension for Cuckoo {
    const ABOUT: About = About {
        type_name: "MBbloomCF",
        group_name: "cf",
        category: "cuckoo",
        module: Module::BLOOM,
        commands: commands::COMMANDS,
    };

    fn digest(&self, part: &mut dyn FnMut(&[u8])) {
        part(&self.0.header());
        self.0.slots.pieces().for_each(part);
    }

    fn save(&self, out: &mut dyn Encoder) {
        self.0.save(out);
    }

    fn load(input: &mut dyn Decoder, _version: u16, _: &Settings) -> Result<Self, Damaged> {
        Filter::load(input).map(|filter| Self(Box::new(filter)))
    }
}
