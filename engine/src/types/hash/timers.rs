//! The fields of a large hash that have a deadline, in order of it.
//!
//! A timer has the hash of its field's name and no copy of the name, which would take more memory than
//! the timer. Two fields can have equal timers. Each then has its own, and either may stand for either.

use std::collections::VecDeque;
use std::sync::Arc;

const LEAF_LEN: usize = 256;
/// A leaf grows by this many timers, where doubling would leave a quarter of it unused.
const GROWTH: usize = LEAF_LEN / 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Timer {
    pub deadline_ms: i64,
    pub hash: u64,
}

/// A sorted sequence in leaves that clones share. No leaf is empty.
#[derive(Clone, Default)]
pub(super) struct Timers {
    leaves: VecDeque<Arc<Vec<Timer>>>,
    len: usize,
}

impl Timers {
    #[inline]
    pub fn first(&self) -> Option<Timer> {
        Some(self.leaves.front()?[0])
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn last_deadline_ms(&self) -> Option<i64> {
        Some(self.leaves.back()?.last()?.deadline_ms)
    }

    /// Takes a step for each leaf that has such timers, and none for the others.
    pub fn count_before(&self, now_ms: i64) -> usize {
        let is_due = |timer: &Timer| timer.deadline_ms < now_ms;
        let leaves = self.leaves.iter().take_while(|leaf| is_due(&leaf[0]));
        leaves.map(|leaf| leaf.partition_point(is_due)).sum()
    }

    pub fn heap_bytes(&self) -> usize {
        (self.len + self.leaves.len() * GROWTH / 2) * size_of::<Timer>()
    }

    /// The leaf in which a timer is or belongs, and its index there.
    fn locate(&self, timer: Timer) -> (usize, usize) {
        let is_before = |other: &Timer| *other < timer;
        let passed = self.leaves.partition_point(|leaf| leaf.last().is_some_and(is_before));
        let number = passed.min(self.leaves.len() - 1);
        (number, self.leaves[number].partition_point(is_before))
    }

    pub fn insert(&mut self, timer: Timer) {
        if self.leaves.is_empty() {
            self.leaves.push_back(Arc::default());
        }
        let (number, index) = self.locate(timer);
        let leaf = Arc::make_mut(&mut self.leaves[number]);
        if leaf.len() == leaf.capacity() {
            leaf.reserve_exact(leaf.len().clamp(1, GROWTH));
        }
        leaf.insert(index, timer);
        self.len += 1;
        if leaf.len() == LEAF_LEN {
            let upper = leaf.split_off(LEAF_LEN / 2);
            leaf.shrink_to_fit();
            self.leaves.insert(number + 1, Arc::new(upper));
        }
    }

    /// Removes a timer that is there.
    pub fn remove(&mut self, timer: Timer) {
        let (number, index) = self.locate(timer);
        let leaf = Arc::make_mut(&mut self.leaves[number]);
        let removed = leaf.remove(index);
        debug_assert_eq!(removed, timer);
        self.len -= 1;
        if leaf.is_empty() {
            self.leaves.remove(number);
        } else if leaf.len() * 4 < leaf.capacity() {
            leaf.shrink_to(leaf.len() * 2);
        }
        if self.leaves.len() * 4 < self.leaves.capacity() {
            self.leaves.shrink_to(self.leaves.len() * 2);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_timers_are_each_kept() {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut timers = Timers::default();
        let timer = |_| Timer { deadline_ms: rng.i64(0..2), hash: rng.u64(..2) };
        let mut model: Vec<_> = (0..6 * LEAF_LEN).map(timer).collect();
        model.iter().for_each(|&timer| timers.insert(timer));
        while let Some(timer) = model.pop() {
            timers.remove(timer);
            assert_eq!((timers.first(), timers.len()), (model.iter().min().copied(), model.len()));
        }
    }
}
