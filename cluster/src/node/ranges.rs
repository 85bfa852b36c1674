//! Sets of slots in the form that suits ownership: a few long runs.

use std::fmt;
use std::ops::RangeInclusive;

use super::SLOT_COUNT;

pub const BITMAP_BYTES: usize = SLOT_COUNT / 8;

/// Holds the rising slot numbers at which membership flips, so `[0, 5, 9, 10]` is `0-4 9`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Vec<u16>);

impl Ranges {
    /// The range must not be empty, nor reach past the last slot.
    pub fn of(range: RangeInclusive<u16>) -> Self {
        assert!(!range.is_empty() && usize::from(*range.end()) < SLOT_COUNT);
        Self(vec![*range.start(), range.end() + 1])
    }

    pub fn one(slot: u16) -> Self {
        Self::of(slot..=slot)
    }

    pub(super) fn from_bitmap(bitmap: &[u8; BITMAP_BYTES]) -> Self {
        let mut flips = Vec::new();
        let mut carry = 0;
        for (base, bytes) in (0..).step_by(64).zip(bitmap.as_chunks::<8>().0) {
            let word = u64::from_le_bytes(*bytes);
            let mut edges = word ^ (word << 1 | carry);
            while edges != 0 {
                flips.push(base + edges.trailing_zeros() as u16);
                edges &= edges - 1;
            }
            carry = word >> 63;
        }
        flips.extend((carry == 1).then_some(SLOT_COUNT as u16));
        Self(flips)
    }

    pub(super) fn to_bitmap(&self) -> [u8; BITMAP_BYTES] {
        let mut bitmap = [0; BITMAP_BYTES];
        for run in self.runs() {
            let first = usize::from(*run.start());
            let last = usize::from(*run.end());
            let head = 0xff << (first % 8);
            let tail = 0xff >> (7 - last % 8);
            if first / 8 == last / 8 {
                bitmap[first / 8] |= head & tail;
            } else {
                bitmap[first / 8] |= head;
                bitmap[first / 8 + 1..last / 8].fill(0xff);
                bitmap[last / 8] |= tail;
            }
        }
        bitmap
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.runs().map(|run| run.len()).sum()
    }

    pub fn contains(&self, slot: u16) -> bool {
        self.0.partition_point(|&flip| flip <= slot) % 2 == 1
    }

    pub fn runs(&self) -> impl ExactSizeIterator<Item = RangeInclusive<u16>> {
        self.0.as_chunks::<2>().0.iter().map(|&[first, end]| first..=end - 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = u16> {
        self.runs().flatten()
    }

    pub fn with(&self, other: &Self) -> Self {
        self.combine(other, |mine, theirs| mine || theirs)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |mine, theirs| mine && !theirs)
    }

    pub fn shared_with(&self, other: &Self) -> Self {
        self.combine(other, |mine, theirs| mine && theirs)
    }

    fn combine(&self, other: &Self, keeps: fn(bool, bool) -> bool) -> Self {
        let mut flips = Vec::new();
        let mut mine = 0;
        let mut theirs = 0;
        while let Some(&at) = self.0.get(mine).into_iter().chain(other.0.get(theirs)).min() {
            mine += usize::from(self.0.get(mine) == Some(&at));
            theirs += usize::from(other.0.get(theirs) == Some(&at));
            if keeps(mine % 2 == 1, theirs % 2 == 1) != (flips.len() % 2 == 1) {
                flips.push(at);
            }
        }
        Self(flips)
    }
}

/// Takes runs in any order. They may overlap.
impl FromIterator<RangeInclusive<u16>> for Ranges {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u16>>>(runs: I) -> Self {
        let mut runs: Vec<_> = runs.into_iter().map(|run| (*run.start(), run.end() + 1)).collect();
        runs.sort_unstable();
        let mut flips: Vec<u16> = Vec::new();
        for (first, end) in runs {
            match flips.last_mut() {
                Some(last_end) if first <= *last_end => *last_end = end.max(*last_end),
                _ => flips.extend([first, end]),
            }
        }
        Self(flips)
    }
}

impl FromIterator<u16> for Ranges {
    fn from_iter<I: IntoIterator<Item = u16>>(slots: I) -> Self {
        slots.into_iter().map(|slot| slot..=slot).collect()
    }
}

/// As in CLUSTER NODES: each run follows a space.
impl fmt::Display for Ranges {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.runs().try_for_each(|run| match run.into_inner() {
            (first, last) if first == last => write!(out, " {first}"),
            (first, last) => write!(out, " {first}-{last}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::node::SlotSet;

    #[test]
    fn agrees_with_a_plain_set() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut random = || {
                let base = [0, 16_384 - 200][rng.usize(..2)];
                let run = |_| {
                    let first = base + rng.u16(..200);
                    first..=(first + rng.u16(..40)).min(16_383)
                };
                let runs: Vec<_> = (0..6).map(run).collect();
                let plain: BTreeSet<u16> = runs.iter().cloned().flatten().collect();
                (runs.into_iter().collect::<Ranges>(), plain)
            };
            let (a, plain_a) = random();
            let (b, plain_b) = random();
            let of = |plain: BTreeSet<u16>| plain.into_iter().collect::<Ranges>();
            assert!(a.iter().eq(plain_a.iter().copied()), "seed {seed}");
            assert!((0..250).all(|n| a.contains(n) == plain_a.contains(&n)), "seed {seed}");
            assert_eq!(a.with(&b), of(&plain_a | &plain_b), "seed {seed}");
            assert_eq!(a.without(&b), of(&plain_a - &plain_b), "seed {seed}");
            assert_eq!(a.shared_with(&b), of(&plain_a & &plain_b), "seed {seed}");
            assert!(SlotSet::from(&a).ranges().eq(a.runs()), "seed {seed}");
            assert_eq!(Ranges::from_bitmap(&a.to_bitmap()), a, "seed {seed}");
        }
    }
}
