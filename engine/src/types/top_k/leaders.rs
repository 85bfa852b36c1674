//! The `k` items with the highest counts, as a binary heap with the lowest at its root.
//!
//! ```text
//! fingerprints  | 4 bytes for each place of the heap |     searched from end to end
//! ranks         | count 4 | name's number 4 | …      |     by place, too; number 0 is a vacancy
//! names         | page of items | page of items | …  |     by number, so the heap never moves them
//! ```
//!
//! All three are shared with a copy in pieces, so a snapshot of a long list is cheap. The order of
//! places is part of the stored form, and ties fall as in RedisBloom, since they decide who is displaced.

use std::sync::Arc;

use crate::types::Blob;
use crate::types::sketch::Cells;

const PAGE_LEN: usize = 256;
const FINGERPRINT_LEN: usize = 4;
const RANK_LEN: usize = 8;
/// How many fingerprints are compared with no branch between them.
const SEARCH_BLOCK_LEN: usize = 32;
const VACANT: u32 = 0;

/// What is at one place of the heap.
#[derive(Clone, Copy)]
pub struct Leader<'a> {
    pub item: Option<&'a [u8]>,
    pub fingerprint: u32,
    pub count: u32,
}

#[derive(Clone, Copy)]
struct Rank {
    count: u32,
    name: u32,
}

#[derive(Clone, Default)]
pub struct Leaders {
    fingerprints: Cells,
    ranks: Cells,
    names: Vec<Arc<Vec<Blob>>>,
    /// The sum of the names' lengths.
    name_bytes: usize,
}

impl Leaders {
    pub fn vacant(k: usize) -> Self {
        let fingerprints = Cells::zeroed(k * FINGERPRINT_LEN);
        Self { fingerprints, ranks: Cells::zeroed(k * RANK_LEN), ..Self::default() }
    }

    #[inline]
    pub fn k(&self) -> usize {
        self.ranks.len() / RANK_LEN
    }

    pub fn heap_bytes(&self) -> usize {
        // A name has a pointer, and a header in an allocation that is rounded up.
        let overhead = self.name_count() * 2 * size_of::<Blob>();
        self.fingerprints.len() + self.ranks.len() + self.name_bytes + overhead
    }

    #[inline]
    pub fn least_count(&self) -> u32 {
        self.rank(0).count
    }

    /// From the root, with the vacant ones.
    pub fn places(&self) -> impl Iterator<Item = Leader<'_>> {
        (0..self.k()).map(|place| self.at(place))
    }

    /// Those that have a count, from the highest. Equal ones are in the order of their places.
    pub fn by_count(&self) -> impl ExactSizeIterator<Item = Leader<'_>> {
        // Plain numbers sort several times as fast as leaders do.
        let key = |place| u64::from(!self.rank(place).count) << 32 | place as u64;
        let mut keys: Vec<u64> = (0..self.k()).map(key).collect();
        keys.sort_unstable();
        keys.truncate(keys.partition_point(|key| key >> 32 != u64::from(u32::MAX)));
        keys.into_iter().map(|key| self.at(key as u32 as usize))
    }

    #[inline(always)]
    fn at(&self, place: usize) -> Leader<'_> {
        let rank = self.rank(place);
        let fingerprint = u32::from_ne_bytes(self.fingerprints.get(place));
        Leader { item: self.name(rank), fingerprint, count: rank.count }
    }

    /// Fills a place, and returns the item that was there. It does not restore the heap's order.
    pub fn put(&mut self, place: usize, item: &[u8], fingerprint: u32, count: u32) -> Option<Blob> {
        let blob = Blob::new(item, &[]);
        self.name_bytes += item.len();
        let mut name = self.rank(place).name;
        let mut displaced = None;
        if name == VACANT {
            name = self.push_name(blob);
        } else {
            let index = name as usize - 1;
            let page = Arc::make_mut(&mut self.names[index / PAGE_LEN]);
            let old = std::mem::replace(&mut page[index % PAGE_LEN], blob);
            self.name_bytes -= old.name().len();
            displaced = Some(old);
        }
        *self.fingerprints.get_mut(place) = fingerprint.to_ne_bytes();
        self.set_rank(place, Rank { count, name });
        displaced
    }

    /// Records an item's new count, unless it is below every leader's. An item that is no leader takes
    /// the place of the last one, which is returned.
    #[inline]
    pub fn offer(&mut self, item: &[u8], fingerprint: u32, count: u32) -> Option<Blob> {
        if count < self.least_count() {
            return None;
        }
        if let Some(place) = self.find(item, fingerprint) {
            self.set_rank(place, Rank { count, ..self.rank(place) });
            self.sink(place);
            return None;
        }
        let displaced = self.put(0, item, fingerprint, count);
        self.sink(0);
        displaced
    }

    /// An item's place.
    pub fn find(&self, item: &[u8], fingerprint: u32) -> Option<usize> {
        let wanted = fingerprint.to_ne_bytes();
        let mut start = 0;
        for piece in self.fingerprints.pieces() {
            for block in piece.as_chunks().0.chunks(SEARCH_BLOCK_LEN) {
                let is_at = |&place: &usize| {
                    block[place - start] == wanted && self.name(self.rank(place)) == Some(item)
                };
                if block.iter().fold(false, |any, held| any | (*held == wanted))
                    && let Some(place) = (start..start + block.len()).find(is_at)
                {
                    return Some(place);
                }
                start += block.len();
            }
        }
        None
    }

    /// Moves a leader away from the root until no child has a lower count. Its first step also passes
    /// an equal count, so that among equals the one that was counted last is not displaced next.
    fn sink(&mut self, start: usize) {
        let rank = self.rank(start);
        let fingerprint = self.fingerprints.get::<FINGERPRINT_LEN>(start);
        let mut place = start;
        while let Some((child, below)) = self.lesser_child(place)
            && (below.count < rank.count || below.count == rank.count && place == start)
        {
            self.set_rank(place, below);
            *self.fingerprints.get_mut(place) = self.fingerprints.get::<FINGERPRINT_LEN>(child);
            place = child;
        }
        if place != start {
            self.set_rank(place, rank);
            *self.fingerprints.get_mut(place) = fingerprint;
        }
    }

    /// Of two equal ones, the left.
    #[inline]
    fn lesser_child(&self, place: usize) -> Option<(usize, Rank)> {
        let children = 2 * place + 1..self.k().min(2 * place + 3);
        children.map(|child| (child, self.rank(child))).min_by_key(|(_, rank)| rank.count)
    }

    #[inline]
    fn rank(&self, place: usize) -> Rank {
        let both = u64::from_ne_bytes(self.ranks.get(place));
        Rank { count: both as u32, name: (both >> 32) as u32 }
    }

    #[inline]
    fn set_rank(&mut self, place: usize, rank: Rank) {
        let both = u64::from(rank.name) << 32 | u64::from(rank.count);
        *self.ranks.get_mut(place) = both.to_ne_bytes();
    }

    #[inline]
    fn name(&self, rank: Rank) -> Option<&[u8]> {
        let index = (rank.name as usize).checked_sub(1)?;
        Some(self.names[index / PAGE_LEN][index % PAGE_LEN].name())
    }

    fn name_count(&self) -> usize {
        self.names.last().map_or(0, |last| (self.names.len() - 1) * PAGE_LEN + last.len())
    }

    /// Returns the name's number.
    fn push_name(&mut self, name: Blob) -> u32 {
        let count = self.name_count();
        if count.is_multiple_of(PAGE_LEN) {
            self.names.push(Arc::new(Vec::with_capacity(PAGE_LEN.min(self.k() - count))));
        }
        Arc::make_mut(&mut self.names[count / PAGE_LEN]).push(name);
        count as u32 + 1
    }
}
