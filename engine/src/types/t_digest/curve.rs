//! Value against rank, as a line through the centroids. Queries read it in one direction or the other.
//!
//! ```text
//! value │                 ━━━     A single observation is known exactly, and is a step as wide as
//!       │              ╱          its rank. A heavier centroid is a point at the middle of its ranks.
//!       │         ●               Straight lines join them.
//!       │    ╱
//!       │━━━
//!       └──────────────────── rank
//! ```
//!
//! The lowest and the highest centroid have the extreme values, so the line is flat beyond them.

use super::nodes::{Centroid, between};

/// A centroid with its place among the observations.
#[derive(Clone, Copy)]
struct Knot {
    value: f64,
    /// The weight of all lower centroids.
    below: f64,
    weight: f64,
}

impl Knot {
    /// Where the line reaches its value.
    fn first_rank(&self) -> f64 {
        if self.weight == 1.0 { self.below } else { self.below + self.weight / 2.0 }
    }

    /// Where the line leaves its value.
    fn last_rank(&self) -> f64 {
        if self.weight == 1.0 { self.end() } else { self.first_rank() }
    }

    fn end(&self) -> f64 {
        self.below + self.weight
    }
}

pub struct Curve {
    knots: Box<[Knot]>,
    /// The number of observations.
    pub total: f64,
    pub min: f64,
    pub max: f64,
}

impl Curve {
    pub fn new(centroids: &[Centroid], min: f64, max: f64) -> Self {
        let mut total = 0.0;
        let knots = centroids.iter().map(|centroid| {
            let knot = Knot { value: centroid.mean, below: total, weight: centroid.weight };
            total = knot.end();
            knot
        });
        let knots = knots.collect();
        Self { knots, total, min, max }
    }

    pub fn is_empty(&self) -> bool {
        self.knots.is_empty()
    }

    pub fn centroids(&self) -> Vec<Centroid> {
        self.knots.iter().map(|knot| Centroid { mean: knot.value, weight: knot.weight }).collect()
    }

    /// The value below which that fraction of the observations lies. NaN if there are none.
    pub fn quantile(&self, fraction: f64) -> f64 {
        let rank = fraction * self.total;
        let next = self.knots.partition_point(|knot| knot.last_rank() <= rank);
        let Some(high) = self.knots.get(next) else {
            return if self.is_empty() { f64::NAN } else { self.max };
        };
        let Some(low) = self.knots[..next].last().filter(|_| rank < high.first_rank()) else {
            return high.value;
        };
        let past_low = rank - low.last_rank();
        let before_high = high.first_rank() - rank;
        let distance = past_low + before_high;
        let value = (low.value * before_high + high.value * past_low) / distance;
        if (low.value..=high.value).contains(&value) {
            return value;
        }
        if value.is_finite() {
            return value.clamp(low.value, high.value);
        }
        between(low.value, high.value, past_low / distance)
    }

    /// The fraction of the observations below a value, with half of those equal to it. NaN if there
    /// are none.
    pub fn fraction_below(&self, value: f64) -> f64 {
        let (lower, rest) =
            self.knots.split_at(self.knots.partition_point(|knot| knot.value < value));
        let equal = &rest[..rest.partition_point(|knot| knot.value == value)];
        match (lower.last(), equal, rest) {
            (None, _, []) => f64::NAN,
            (Some(_), _, []) => 1.0,
            // Counted from the top, which rounds as RedisBloom does, and so gives its ranks.
            (Some(_), [highest], [_]) => 1.0 - highest.weight / 2.0 / self.total,
            (_, [first, ..], _) => first.below.midpoint(equal[equal.len() - 1].end()) / self.total,
            (None, [], _) => 0.0,
            (Some(low), [], [high, ..]) => {
                let ranks = high.first_rank() - low.last_rank();
                let mut climb = ranks * (value - low.value) / (high.value - low.value);
                if !climb.is_finite() || (high.value - low.value).is_infinite() {
                    // The distance between halves cannot overflow.
                    let start = low.value / 2.0;
                    climb = ranks * ((value / 2.0 - start) / (high.value / 2.0 - start));
                }
                (low.last_rank() + climb) / self.total
            }
        }
    }

    /// The mean of the observations between two fractions, which are widened to whole ranks. NaN if
    /// there are none.
    pub fn trimmed_mean(&self, low_fraction: f64, high_fraction: f64) -> f64 {
        let start = (self.total * low_fraction).floor();
        let end = (self.total * high_fraction).ceil();
        let first = self.knots.partition_point(|knot| knot.end() <= start);
        let knots = self.knots[first..].iter().take_while(|knot| knot.below < end);
        let shares = knots.map(|knot| (knot.value, knot.end().min(end) - knot.below.max(start)));
        let sum = shares.clone().fold(0.0, |sum, (value, weight)| sum + value * weight);
        if sum.is_finite() {
            return sum / (end - start);
        }
        shares.map(|(value, weight)| value * (weight / (end - start))).sum()
    }
}
