//! One filter of a fixed size.

use std::f64::consts::LN_2;

use crate::types::sketch::Cells;

/// The smallest error rate that a float can hold needs 1,074.
const MAX_PROBES: u64 = 1_100;
/// The usual rate of 1% takes eight. With more, most look-ups end long before the last.
const MAX_PREFETCHED_PROBES: usize = 8;
/// How many times its optimal size a small layer may be.
const MAX_PADDING: f64 = 4.0;

/// Two hashes of an item. Probe `i` is at `start + i * step`, in 64 bits, modulo a layer's size.
#[derive(Clone, Copy)]
pub(super) struct Fingerprint {
    pub start: u64,
    pub step: u64,
}

/// All of a layer but its bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub capacity: u64,
    /// How many items have been added.
    pub count: u64,
    pub error_rate: f64,
    pub bits_per_item: f64,
    pub probes: u64,
    pub bit_len: u64,
    /// Unless zero, probes fall in the first `2^power` bits. Only loaded filters have this.
    pub power: u64,
}

impl Shape {
    /// The optimal shape, in whole 64-bit words. It may not be [`Self::is_valid`].
    ///
    /// An unlucky step makes an item's probes coincide. That adds errors at a rate of about
    /// `0.8 * probes * capacity / bits²`, so a small layer is padded to keep that within `slack`.
    pub(super) fn sized_for(capacity: u64, error_rate: f64, slack: f64) -> Self {
        // The square of ln 2, to the digits that give the same sizes as RedisBloom.
        let bits_per_item = -error_rate.ln() / 0.480_453_013_918_201;
        let (probes, optimal) = ((bits_per_item * LN_2).ceil(), capacity as f64 * bits_per_item);
        let padded = (0.8 * probes * capacity as f64 / slack).sqrt().min(optimal * MAX_PADDING);
        let bit_len = (optimal.max(padded) as u64).max(1).div_ceil(64).saturating_mul(64);
        let probes = probes as u64;
        Self { capacity, count: 0, error_rate, bits_per_item, probes, bit_len, power: 0 }
    }

    pub(super) fn is_valid(&self) -> bool {
        (self.error_rate > 0.0 && self.error_rate < 1.0)
            && (1..=MAX_PROBES).contains(&self.probes)
            // The counts of all layers must add up in an `i64`.
            && (self.capacity > 0 && self.capacity.max(self.count) < 1 << 52)
            && (self.bit_len.is_multiple_of(8) && self.power < 64 && 1 << self.power <= self.bit_len)
    }

    pub fn byte_len(&self) -> usize {
        (self.bit_len / 8) as usize
    }

    fn positions(&self, item: Fingerprint) -> impl Iterator<Item = usize> + use<> {
        let modulus = if self.power == 0 { self.bit_len } else { 1 << self.power };
        (0..self.probes).map(move |probe| {
            (item.start.wrapping_add(item.step.wrapping_mul(probe)) % modulus) as usize
        })
    }
}

#[derive(Clone)]
pub struct Layer {
    pub(super) shape: Shape,
    /// Bit `n` is bit `n % 8`, from the lowest, of byte `n / 8`.
    pub(super) bits: Cells,
}

impl Layer {
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Its bits, in pieces.
    pub fn bytes(&self) -> impl Iterator<Item = &[u8]> {
        self.bits.pieces()
    }

    #[inline]
    pub(super) fn contains(&self, item: Fingerprint) -> bool {
        self.shape.positions(item).all(|bit| self.bits.get::<1>(bit / 8)[0] & 1 << (bit % 8) != 0)
    }

    #[inline]
    pub(super) fn insert(&mut self, item: Fingerprint) {
        for bit in self.shape.positions(item) {
            self.bits.get_mut::<1>(bit / 8)[0] |= 1 << (bit % 8);
        }
        self.shape.count += 1;
    }

    #[inline]
    pub(super) fn prefetch(&self, item: Fingerprint) {
        let bits = self.shape.positions(item).take(MAX_PREFETCHED_PROBES);
        bits.for_each(|bit| self.bits.prefetch(bit / 8));
    }
}
