//! Runs of centroids in order of value, and the rule that joins them.
//!
//! The order of floating-point operations is part of the contract: a log must replay to the same bits
//! on any host and in any release. That is also why the logarithm is `libm`'s.

use std::f64::consts::TAU;

/// Some observations, of which only the mean and the number are known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Centroid {
    pub mean: f64,
    pub weight: f64,
}

impl Centroid {
    pub fn single(value: f64) -> Self {
        Self { mean: value, weight: 1.0 }
    }

    /// `next` has no lower mean. The result lies between the two, so a run stays in order.
    #[inline]
    fn joined(self, next: Self) -> Self {
        let weight = self.weight + next.weight;
        let mean = self.mean + (next.mean - self.mean) * next.weight / weight;
        if mean < next.mean {
            Self { mean, weight }
        } else {
            Self { mean: between(self.mean, next.mean, next.weight / weight), weight }
        }
    }
}

/// The point at a `fraction` of the way from `low` to `high`, even if their distance overflows.
pub fn between(low: f64, high: f64, fraction: f64) -> f64 {
    let point = low * (1.0 - fraction) + high * fraction;
    match point {
        _ if point >= high => high,
        _ if point > low => point,
        _ => low,
    }
}

pub fn weight_of(nodes: &[Centroid]) -> f64 {
    nodes.iter().fold(0.0, |sum, node| sum + node.weight)
}

/// Makes one run of two. Among equal values the `older` come first.
pub fn interleave(
    mut older: &[Centroid],
    newer: impl ExactSizeIterator<Item = Centroid>,
) -> Vec<Centroid> {
    let mut nodes = Vec::with_capacity(older.len() + newer.len());
    let are_far_apart = newer.len() * 16 < older.len();
    for node in newer {
        let precedes = |other: &Centroid| other.mean.total_cmp(&node.mean).is_le();
        if are_far_apart {
            let (before, after) = older.split_at(older.partition_point(precedes));
            nodes.extend_from_slice(before);
            older = after;
        }
        while let [first, rest @ ..] = older
            && precedes(first)
        {
            nodes.push(*first);
            older = rest;
        }
        nodes.push(node);
    }
    nodes.extend_from_slice(older);
    nodes
}

/// Joins neighbours, from the lowest, as long as a centroid's weight stays within
/// `q * (1 - q) * 2π * n * ln(n) / compression` at the quantiles `q` of both its edges.
///
/// That is zero at the extremes, so the lowest and the highest node stay as they are.
pub fn compress(nodes: &mut Vec<Centroid>, compression: f64) {
    let total = weight_of(nodes);
    let scale = compression / (TAU * total * libm::log(total));
    let allowance = |rank: f64| {
        let quantile = rank / total;
        quantile * (1.0 - quantile)
    };
    // The weight of the centroids before the one that is growing.
    let mut below = 0.0;
    let mut lower_allowance = 0.0;
    nodes.dedup_by(|next, growing| {
        let weight = growing.weight + next.weight;
        let size = weight * scale;
        let joins = size <= lower_allowance && size <= allowance(below + weight);
        if joins {
            *growing = growing.joined(*next);
        } else {
            below += growing.weight;
            lower_allowance = allowance(below);
        }
        joins
    });
}
