//! The fields of a large hash that have a deadline, in order of it.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::types::Blob;
use crate::types::set::sampling::estimate_sum;

const LEAF_LEN: usize = 256;

#[derive(Clone)]
struct Timer {
    deadline_ms: i64,
    field: Blob,
}

impl Timer {
    /// Reads the name, which is elsewhere in memory, only if the deadlines tie.
    fn is_before(&self, deadline_ms: i64, name: &[u8]) -> bool {
        self.deadline_ms.cmp(&deadline_ms).then_with(|| self.field.name().cmp(name)).is_lt()
    }
}

/// A sorted sequence in leaves that clones share. No leaf is empty.
#[derive(Clone, Default)]
pub(super) struct Timers {
    leaves: VecDeque<Arc<Vec<Timer>>>,
    len: usize,
}

impl Timers {
    /// The earliest deadline and its field.
    #[inline]
    pub fn first(&self) -> Option<(i64, &[u8])> {
        let timer = &self.leaves.front()?[0];
        Some((timer.deadline_ms, timer.field.name()))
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

    pub fn heap_bytes(&self, samples: usize) -> usize {
        let timers = self.leaves.iter().flat_map(|leaf| leaf.iter());
        let sizes = timers.map(|timer| size_of::<Timer>() + timer.field.heap_bytes());
        estimate_sum(sizes, self.len, samples)
    }

    /// The leaf in which a timer is or belongs, and its index there.
    fn locate(&self, deadline_ms: i64, name: &[u8]) -> (usize, usize) {
        let is_before = |timer: &Timer| timer.is_before(deadline_ms, name);
        let passed = self.leaves.partition_point(|leaf| leaf.last().is_some_and(is_before));
        let number = passed.min(self.leaves.len() - 1);
        (number, self.leaves[number].partition_point(is_before))
    }

    pub fn insert(&mut self, deadline_ms: i64, name: &[u8]) {
        if self.leaves.is_empty() {
            self.leaves.push_back(Arc::default());
        }
        let (number, index) = self.locate(deadline_ms, name);
        let leaf = Arc::make_mut(&mut self.leaves[number]);
        leaf.insert(index, Timer { deadline_ms, field: Blob::new(name, &[]) });
        self.len += 1;
        if leaf.len() == LEAF_LEN {
            let upper = leaf.split_off(LEAF_LEN / 2);
            leaf.shrink_to_fit();
            self.leaves.insert(number + 1, Arc::new(upper));
        }
    }

    /// Removes a timer that is there.
    pub fn remove(&mut self, deadline_ms: i64, name: &[u8]) {
        let (number, index) = self.locate(deadline_ms, name);
        let leaf = Arc::make_mut(&mut self.leaves[number]);
        let timer = leaf.remove(index);
        debug_assert_eq!((timer.deadline_ms, timer.field.name()), (deadline_ms, name));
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
