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
#[derive(Clone, Copy, Default)]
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
        let probes = (bits_per_item * LN_2).ceil();
        let optimal = capacity as f64 * bits_per_item;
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

    /// How many of its bits the probes fall in.
    fn modulus(&self) -> u64 {
        if self.power == 0 { self.bit_len } else { 1 << self.power }
    }
}

#[derive(Clone)]
pub struct Layer {
    pub(super) shape: Shape,
    /// Bit `n` is bit `n % 8`, from the lowest, of byte `n / 8`.
    pub(super) bits: Cells,
    /// 2⁶⁴ over the modulus, with which two multiplications take the place of each probe's division.
    reciprocal: u64,
}

impl Layer {
    /// The shape is valid.
    pub(super) fn new(shape: Shape, bits: Cells) -> Self {
        Self { shape, bits, reciprocal: u64::MAX / shape.modulus() }
    }

    #[inline(always)]
    fn positions(&self, item: Fingerprint) -> impl Iterator<Item = usize> + use<> {
        let modulus = self.shape.modulus();
        let reciprocal = u128::from(self.reciprocal);
        (0..self.shape.probes).map(move |probe| {
            let hash = item.start.wrapping_add(item.step.wrapping_mul(probe));
            // The quotient is right or one too low. If it is right, the subtraction wraps.
            let quotient = ((u128::from(hash) * reciprocal) >> 64) as u64;
            let rest = hash - quotient * modulus;
            rest.min(rest.wrapping_sub(modulus)) as usize
        })
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Its bits, in pieces.
    pub fn bytes(&self) -> impl Iterator<Item = &[u8]> {
        self.bits.pieces()
    }

    #[inline]
    pub(super) fn contains(&self, item: Fingerprint) -> bool {
        self.positions(item).all(|bit| self.bits.get::<1>(bit / 8)[0] & 1 << (bit % 8) != 0)
    }

    #[inline]
    pub(super) fn insert(&mut self, item: Fingerprint) {
        for bit in self.positions(item) {
            self.bits.get_mut::<1>(bit / 8)[0] |= 1 << (bit % 8);
        }
        self.shape.count += 1;
    }

    #[inline]
    pub(super) fn prefetch(&self, item: Fingerprint) {
        let bits = self.positions(item).take(MAX_PREFETCHED_PROBES);
        bits.for_each(|bit| self.bits.prefetch(bit / 8));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_is_at_the_remainder_of_its_hash() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let bit_len = 8 * (1 + (rng.u64(..1 << 31) >> rng.u32(..32)));
            let shape = Shape { bit_len, ..Shape::sized_for(1, 0.01, 1.0) };
            let start = [rng.u64(..), u64::MAX, u64::MAX / bit_len * bit_len][rng.usize(..3)];
            let layer = Layer::new(shape, Cells::default());
            let first = layer.positions(Fingerprint { start, step: 0 }).next();
            assert_eq!(first, Some((start % bit_len) as usize), "{start} % {bit_len}");
        }
    }
}
