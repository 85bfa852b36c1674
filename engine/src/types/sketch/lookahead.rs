//! Overlapping the cache misses of a request with many items.
//!
//! Each item has cells at scattered places. So it is hashed, and its cells are asked for, a few items
//! before its turn. The hashes wait in a ring meanwhile, since they cost about as much as the misses.

/// How many items are ready at most.
const DISTANCE: usize = 4;

pub struct Lookahead<I, T> {
    items: I,
    ring: [T; DISTANCE],
    located_count: usize,
    taken_count: usize,
}

impl<I: Iterator, T: Copy + Default> Lookahead<I, T> {
    #[inline]
    pub fn new(items: I) -> Self {
        Self { items, ring: [T::default(); DISTANCE], located_count: 0, taken_count: 0 }
    }

    /// What `locate` made of the next item. The result must not depend on what the items before it
    /// change. It is given anew in each call, so that the caller can change the value in between.
    #[inline(always)]
    pub fn next(&mut self, mut locate: impl FnMut(I::Item) -> T) -> Option<&T> {
        while self.located_count - self.taken_count < DISTANCE
            && let Some(item) = self.items.next()
        {
            self.ring[self.located_count % DISTANCE] = locate(item);
            self.located_count += 1;
        }
        if self.taken_count == self.located_count {
            return None;
        }
        self.taken_count += 1;
        Some(&self.ring[(self.taken_count - 1) % DISTANCE])
    }
}
