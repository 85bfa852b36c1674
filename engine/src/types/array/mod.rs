//! The Array type: strings at any indexes below 2⁶⁴ - 1, with holes that cost nothing.
//!
//! ```text
//! head: leaf      rest: start → leaf, start → leaf, …
//! ```
//!
//! A [`Leaf`] has the elements from its start up to the next leaf's, and all of them lie in one aligned
//! *window* of 65,536 indexes. The head starts at 0 and stands outside the map, so a small array has no
//! map at all. It is the only leaf that may be empty.

mod item;
mod leaf;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::sync::Arc;

use imbl::OrdMap;
pub use item::{Decimal, Digits, Item, double_of_text, text_of_double};
pub use leaf::Leaf;

use super::{Contents, redis_8};

/// An array's length must fit in 64 bits.
pub const MAX_INDEX: u64 = u64::MAX - 1;
const MAX_ALLOCATIONS_FREED_IN_PLACE: usize = 64;

#[derive(Clone, Default)]
pub struct Array(Box<Parts>);

#[derive(Clone, Default)]
struct Parts {
    head: Leaf,
    rest: OrdMap<u64, Arc<Leaf>>,
    count: usize,
    cursor: u64,
}

/// The start of an index's window, and its place in there.
#[inline]
fn split(index: u64) -> (u64, u16) {
    (index & !u64::from(u16::MAX), index as u16)
}

impl Array {
    /// How many elements it has.
    pub fn count(&self) -> usize {
        self.0.count
    }

    /// One more than the highest index in use.
    pub fn end(&self) -> u64 {
        let (start, leaf) = self.leaf_for(MAX_INDEX);
        leaf.last_offset().map_or(0, |offset| split(start).0 + u64::from(offset) + 1)
    }

    /// Where ARINSERT and ARRING write next. Zero also says that neither has written yet.
    pub fn cursor(&self) -> u64 {
        self.0.cursor
    }

    pub fn set_cursor(&mut self, cursor: u64) {
        self.0.cursor = cursor;
    }

    /// The leaves, none of which is empty.
    pub fn leaves(&self) -> impl Iterator<Item = &Leaf> {
        let head = Some(&self.0.head).filter(|head| !head.is_empty());
        head.into_iter().chain(self.0.rest.values().map(Arc::as_ref))
    }

    pub fn leaf_count(&self) -> usize {
        usize::from(!self.0.head.is_empty()) + self.0.rest.len()
    }

    /// The last leaf that starts at or before `index`, and its start.
    #[inline]
    fn leaf_for(&self, index: u64) -> (u64, &Leaf) {
        let Parts { head, rest, .. } = &*self.0;
        // Searching the map for a neighbour allocates. Most requests are for the last leaf, or for an
        // array that was filled from zero, whose leaves start at multiples of their capacity.
        match rest.get_max() {
            None => return (0, head),
            Some((start, last)) if *start <= index => return (*start, last),
            Some(_) => {}
        }
        let guess = index - index % Leaf::CAPACITY as u64;
        let guessed = if guess == 0 { Some(head) } else { rest.get(&guess).map(Arc::as_ref) };
        match guessed {
            Some(leaf) if leaf.last_offset() >= Some(split(index).1) => (guess, leaf),
            _ => rest.get_prev(&index).map_or((0, head), |(start, leaf)| (*start, leaf)),
        }
    }

    #[inline]
    fn leaf_mut(&mut self, start: u64) -> &mut Leaf {
        match start {
            0 => &mut self.0.head,
            _ => Arc::make_mut(self.0.rest.get_mut(&start).expect("a leaf starts there")),
        }
    }

    #[inline]
    pub fn get(&self, index: u64) -> Option<Item<'_>> {
        let (start, leaf) = self.leaf_for(index);
        let (window, offset) = split(index);
        leaf.get(offset).filter(|_| start >= window)
    }

    /// The elements within `indexes`, which is not an empty range.
    pub fn range(
        &self,
        indexes: RangeInclusive<u64>,
    ) -> impl DoubleEndedIterator<Item = (u64, Item<'_>)> {
        let (low, high) = indexes.into_inner();
        self.leaves_between(low, high).flat_map(move |(start, leaf)| {
            let window = split(start).0;
            let items = leaf.items(leaf.positions(window, low, high));
            items.map(move |(offset, item)| (window + u64::from(offset), item))
        })
    }

    /// Shows `visit` what [`Self::range`] gives while it returns true, in a far tighter loop.
    #[inline(always)]
    pub fn walk<'a>(
        &'a self,
        indexes: RangeInclusive<u64>,
        mut visit: impl FnMut(u64, Item<'a>) -> bool,
    ) {
        let (low, high) = indexes.into_inner();
        for (start, leaf) in self.leaves_between(low, high) {
            let window = split(start).0;
            let positions = leaf.positions(window, low, high);
            if !leaf.walk(positions, |offset, item| visit(window + u64::from(offset), item)) {
                return;
            }
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, Item<'_>)> {
        self.range(0..=MAX_INDEX)
    }

    /// How many elements lie within `indexes`. It looks at leaves, not at elements.
    pub fn count_in(&self, indexes: RangeInclusive<u64>) -> usize {
        let (low, high) = indexes.into_inner();
        let leaves = self.leaves_between(low, high);
        leaves.map(|(start, leaf)| leaf.positions(split(start).0, low, high).len()).sum()
    }

    /// Folds the elements within `indexes` from the lowest, unless one is no integer or `step` fails.
    #[inline]
    pub fn fold_integers(
        &self,
        indexes: RangeInclusive<u64>,
        start: i64,
        step: impl Fn(i64, i64) -> Option<i64>,
    ) -> Option<i64> {
        let (low, high) = indexes.into_inner();
        self.leaves_between(low, high).try_fold(start, |total, (first, leaf)| {
            leaf.fold_integers(leaf.positions(split(first).0, low, high), total, &step)
        })
    }

    fn leaves_between(&self, low: u64, high: u64) -> impl DoubleEndedIterator<Item = (u64, &Leaf)> {
        let first = self.leaf_for(low);
        let (window, _) = split(first.0);
        let has_all = first.1.last_offset().is_some_and(|last| window + u64::from(last) >= high);
        let others = (low < high && !has_all).then(|| self.0.rest.range(low + 1..=high));
        let others = others.into_iter().flatten().map(|(start, leaf)| (*start, &**leaf));
        std::iter::once(first).chain(others)
    }

    /// Returns whether the index was empty.
    #[inline]
    pub fn set(&mut self, index: u64, item: Item) -> bool {
        debug_assert!(index <= MAX_INDEX);
        let (window, offset) = split(index);
        let mut start = self.leaf_for(index).0;
        if start < window {
            start = window;
            self.0.rest.insert(start, Arc::default());
        }
        let leaf = self.leaf_mut(start);
        let is_new = leaf.set(offset, item);
        if let Some(upper) = leaf.split_if_overfull(offset) {
            let start = window + u64::from(upper.offset_at(0));
            self.0.rest.insert(start, Arc::new(upper));
        }
        if is_new {
            redis_8::note_use();
            self.0.count += 1;
        }
        is_new
    }

    /// Removes the elements within `indexes`, which is not an empty range. Returns how many.
    pub fn remove(&mut self, indexes: RangeInclusive<u64>) -> usize {
        let (low, mut high) = indexes.into_inner();
        let old_count = self.0.count;
        loop {
            let (start, leaf) = self.leaf_for(high);
            let positions = leaf.positions(split(start).0, low, high);
            let removed = positions.len();
            if removed == leaf.len() && start > 0 {
                self.0.rest.remove(&start);
            } else if removed > 0 {
                self.leaf_mut(start).remove(positions);
            }
            self.0.count -= removed;
            if start <= low {
                return old_count - self.0.count;
            }
            high = start - 1;
        }
    }
}

impl Contents for Array {
    fn is_vacant(&self) -> bool {
        self.0.count == 0
    }

    fn is_slow_to_free(&self) -> bool {
        let leaves = self.leaves().take(MAX_ALLOCATIONS_FREED_IN_PLACE);
        leaves.map(Leaf::allocation_count).sum::<usize>() > MAX_ALLOCATIONS_FREED_IN_PLACE
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        // A leaf's counters, and its place in a map that rising keys leave half full.
        const PER_LEAF: usize = size_of::<Leaf>() + 16 + 2 * size_of::<(u64, Arc<Leaf>)>();
        let len = self.0.rest.len();
        let sampled = if samples == 0 { len } else { samples.min(len) };
        let bytes: usize = self.0.rest.values().take(sampled).map(|leaf| leaf.heap_bytes()).sum();
        let rest = bytes / sampled.max(1) * len + PER_LEAF * len;
        size_of::<Parts>() + self.0.head.heap_bytes() + rest
    }

    fn encoding(&self) -> &'static str {
        "sliced-array"
    }
}
