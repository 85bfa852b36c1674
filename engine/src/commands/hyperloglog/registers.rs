//! What a HyperLogLog records about an element, and the estimate that follows from the records.
//!
//! The estimator is Otmar Ertl's improved raw estimator, as in Redis.

use std::f64::consts::LN_2;

use super::vector;

const INDEX_BITS: u32 = 14;
pub const REGISTER_COUNT: usize = 1 << INDEX_BITS;
/// The bits of a hash that decide its rank.
const RANK_BITS: usize = (u64::BITS - INDEX_BITS) as usize;
const HASH_SEED: u64 = 0xadc8_3b19;

/// For each register, the highest rank that it has met. Each is below 64.
pub type Registers = [u8; REGISTER_COUNT];

/// A rank that a register has met.
#[derive(Clone, Copy)]
pub struct Observation {
    pub index: usize,
    pub rank: u8,
}

impl Observation {
    /// The low bits of the element's hash choose the register. The rank is the position, from 1, of
    /// the lowest set bit among the others.
    pub fn of(element: &[u8]) -> Self {
        let hash = murmur2::murmur64a(element, HASH_SEED);
        let rank = (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros() as u8 + 1;
        Self { index: hash as usize % REGISTER_COUNT, rank }
    }
}

/// How many registers have each rank.
#[derive(PartialEq, Eq)]
pub struct Histogram([u32; 64]);

impl Histogram {
    pub const EMPTY: Self = Self([0; 64]);

    pub fn of(registers: &Registers) -> Self {
        vector::histogram(registers).unwrap_or_else(|| {
            let mut histogram = Self::EMPTY;
            registers.iter().for_each(|&rank| histogram.add(rank, 1));
            histogram
        })
    }

    #[inline]
    pub fn add(&mut self, rank: u8, registers: usize) {
        self.0[usize::from(rank)] += registers as u32;
    }

    pub fn estimate(&self) -> i64 {
        let (total, counts) = (REGISTER_COUNT as f64, self.0.map(f64::from));
        let saturated = total * tau((total - counts[RANK_BITS + 1]) / total);
        let ranked =
            counts[1..=RANK_BITS].iter().rfold(saturated, |sum, count| (sum + count) / 2.0);
        let untouched = total * sigma(counts[0] / total);
        (0.5 / LN_2 * total * total / (ranked + untouched)).round() as i64
    }
}

/// `x + Σ x^(2^k) 2^(k-1)`, the correction for registers that are still zero.
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (x, 0.5);
    sum_series(x, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// `(1 - x - Σ (1 - x^(2^-k))² 2^-k) / 3`, the correction for registers at the highest rank.
fn tau(x: f64) -> f64 {
    if x == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (x, 1.0);
    let sum = sum_series(1.0 - x, || {
        (root, weight) = (root.sqrt(), weight / 2.0);
        -(1.0 - root).powi(2) * weight
    });
    sum / 3.0
}

/// Adds terms to `sum` until one makes no difference.
fn sum_series(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}
