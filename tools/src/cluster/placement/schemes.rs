//! Ways to give keys to shards.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use pinion_cluster::node::SLOT_COUNT;
use pinion_engine::keyspace::slot;

use crate::cluster::plan;

#[derive(Clone, Copy)]
pub enum Scheme {
    Modulo,
    /// Consistent hashing, with this many points for each shard.
    Ring {
        points: u16,
    },
    /// Redis Cluster's, moved as `pinion cluster rebalance` moves them.
    Slots,
}

pub struct Effect {
    /// The share of the keys that change shards.
    pub moved: f64,
    /// The fullest shard over the average, before and after.
    pub skews: [f64; 2],
}

/// Gives a key's shard.
type Placer = Box<dyn Fn(&[u8]) -> usize>;

/// The same in every run.
fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Scheme {
    pub fn name(self) -> String {
        match self {
            Self::Modulo => "hash modulo".into(),
            Self::Ring { points: 1 } => "consistent hashing".into(),
            Self::Ring { points } => format!("consistent hashing, {points} virtual nodes"),
            Self::Slots => "hash slots".into(),
        }
    }

    /// `keys` is not empty.
    pub fn effect(self, keys: &[Vec<u8>], from: usize, to: usize) -> Effect {
        let [old, new] = match self {
            Self::Modulo => [from, to].map(modulo),
            Self::Ring { points } => [from, to].map(|shards| ring(shards, points)),
            Self::Slots => slots(from, to),
        };
        let mut loads = [vec![0; from], vec![0; to]];
        let mut moved = 0;
        for (before, after) in keys.iter().map(|key| (old(key), new(key))) {
            loads[0][before] += 1;
            loads[1][after] += 1;
            moved += usize::from(before != after);
        }
        let share = |count: usize| count as f64 / keys.len() as f64;
        let skew =
            |loads: Vec<usize>| share(loads.iter().copied().fold(0, usize::max) * loads.len());
        Effect { moved: share(moved), skews: loads.map(skew) }
    }
}

fn modulo(shards: usize) -> Placer {
    Box::new(move |key| hash(key) as usize % shards)
}

fn ring(shards: usize, points: u16) -> Placer {
    let points_of = |shard: usize| (0..points).map(move |point| (hash((shard, point)), shard));
    let mut ring: Vec<_> = (0..shards).flat_map(points_of).collect();
    ring.sort_unstable();
    Box::new(move |key| {
        let position = hash(key);
        ring[ring.partition_point(|point| point.0 < position) % ring.len()].1
    })
}

fn slots(from: usize, to: usize) -> [Placer; 2] {
    let mut owned = plan::even_split(from);
    owned.resize(from.max(to), Default::default());
    let mut before = vec![0; SLOT_COUNT];
    for (shard, slots) in owned.iter().enumerate() {
        slots.iter().for_each(|slot| before[usize::from(slot)] = shard);
    }
    let weights: Vec<_> = (0..owned.len()).map(|shard| u32::from(shard < to)).collect();
    let mut after = before.clone();
    for step in plan::rebalance(&owned, &weights) {
        step.slots.iter().for_each(|slot| after[usize::from(slot)] = step.to);
    }
    [before, after]
        .map(|owners| Box::new(move |key: &[u8]| owners[usize::from(slot(key))]) as Placer)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(prefix: &str) -> Vec<Vec<u8>> {
        (0..10_000).map(|number| format!("{prefix}:{number}").into_bytes()).collect()
    }

    #[test]
    fn the_shares_moved_are_those_of_theory() {
        let ring = Scheme::Ring { points: 500 };
        for (scheme, expected) in [(Scheme::Modulo, 0.8), (ring, 0.2), (Scheme::Slots, 0.2)] {
            for (from, to) in [(4, 5), (5, 4)] {
                let Effect { moved, skews } = scheme.effect(&keys("user"), from, to);
                assert!((moved - expected).abs() < 0.03, "{}: {moved}", scheme.name());
                assert!(skews.iter().all(|skew| (1.0..1.2).contains(skew)), "{skews:?}");
            }
        }
    }

    #[test]
    fn one_hash_tag_fills_one_shard() {
        assert_eq!(Scheme::Slots.effect(&keys("{user}"), 4, 5).skews, [4.0, 5.0]);
    }
}
