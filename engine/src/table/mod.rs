//! A hash table that grows and shrinks without a long pause.
//!
//! Some bits of an item's hash are its *position*. The positions are divided among *segments*,
//! each a small hash table. A full segment splits in two, and two sparse halves merge again, so no
//! step moves more than a few thousand items.
//!
//! ```text
//! directory   00    01    10    11      the leading bits of a position
//!              \    /     |     |
//! segments    depth 1   depth 2 depth 2
//! ```
//!
//! In cluster mode a key's position starts with its slot, so that the keys of a slot lie together.

mod directory;
mod prefetch;
mod scan;
mod segment;
mod slots;
#[cfg(test)]
mod tests;
mod timed;

use hashbrown::HashTable;

use directory::{Directory, POSITION_BITS, slot_at};
pub use prefetch::{Pass, prefetch};
pub use scan::CURSOR_BITS;
use segment::Segment;
pub use segment::{CopyOnWrite, Owned, Storage};
pub use slots::{SlotCursor, SlotTags};
pub use timed::TimedCursor;

use crate::keyspace::slot;

/// The buckets of a full-sized segment.
const SEGMENT_BUCKETS: usize = 4096;
/// The items that fill those buckets.
const SEGMENT_ITEMS: usize = SEGMENT_BUCKETS / 8 * 7;
/// How many items a walk loads ahead of the one that it visits.
const PREFETCH_DISTANCE: usize = 24;

/// An item that is found by a byte string.
pub trait Named {
    fn name(&self) -> &[u8];

    /// When the item next needs attention from expiry, if ever.
    fn due_ms(&self) -> Option<i64> {
        None
    }

    /// Starts loading the memory that [`Self::name`] reads.
    fn prefetch(&self) {}
}

/// Where an item is. It holds until the next insertion or removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    segment: u32,
    bucket: u32,
}

impl Place {
    /// Holds no item in any table.
    pub const NOWHERE: Self = Self { segment: u32::MAX, bucket: 0 };
}

/// See the [module](self). Hashes come from [`crate::keyspace::hash`].
pub struct Table<T, S: Storage<T> = Owned> {
    directory: Directory,
    segments: Vec<Segment<T, S>>,
    len: usize,
}

/// A table whose clone shares its segments until either side writes to one.
pub type SharedTable<T> = Table<T, CopyOnWrite>;

/// Equality that needs no call for names of the usual lengths.
#[inline(always)]
fn same_name(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    match a.len() {
        len if len != b.len() => false,
        8..=16 => same_ends::<8>(a, b),
        17..=32 => same_ends::<16>(a, b),
        _ => a == b,
    }
}

fn hash_of<T: Named>(item: &T) -> u64 {
    crate::keyspace::hash(item.name())
}

impl<T: Named, S: Storage<T>> Default for Table<T, S> {
    fn default() -> Self {
        Self::new(false)
    }
}

impl<T: Clone> Clone for SharedTable<T> {
    fn clone(&self) -> Self {
        Self { directory: self.directory.clone(), segments: self.segments.clone(), len: self.len }
    }
}

impl<T: Named, S: Storage<T>> Table<T, S> {
    /// A table that is ordered `by_slot` can count and walk the items of a slot.
    pub fn new(by_slot: bool) -> Self {
        Self {
            directory: Directory::new(by_slot),
            segments: vec![Segment::new(0, 0, 0, 0)],
            len: 0,
        }
    }

    /// A table that takes `capacity` items, or as many as fill a segment, before it first grows.
    pub fn with_capacity(capacity: usize) -> Self {
        let segments = vec![Segment::new(0, 0, 0, capacity.min(SEGMENT_ITEMS))];
        Self { directory: Directory::new(false), segments, len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, name: &[u8]) -> Option<Place> {
        let segment = self.segment_of(hash, name);
        let items = self.segments[segment].items();
        // `find_bucket_index` would not be inlined.
        for bucket in items.iter_hash_buckets(hash) {
            if items.get_bucket(bucket).is_some_and(|item| same_name(item.name(), name)) {
                return Some(Place { segment: segment as u32, bucket: bucket as u32 });
            }
        }
        None
    }

    /// Whether the item of this name is at `place`, which may be stale or another table's.
    #[inline(always)]
    pub fn is_at(&self, place: Place, name: &[u8]) -> bool {
        let segment = self.segments.get(place.segment as usize);
        let item = segment.and_then(|segment| segment.items().get_bucket(place.bucket as usize));
        item.is_some_and(|item| same_name(item.name(), name))
    }

    #[inline]
    pub fn get(&self, hash: u64, name: &[u8]) -> Option<&T> {
        let items = self.segments[self.segment_of(hash, name)].items();
        items.find(hash, |item| same_name(item.name(), name))
    }

    #[inline]
    pub fn at(&self, place: Place) -> &T {
        let items = self.segments[place.segment as usize].items();
        items.get_bucket(place.bucket as usize).expect("the place holds an item")
    }

    /// The item at `place`. Keep its name, and call [`Self::schedule`] if it falls due earlier.
    #[inline]
    pub fn at_mut(&mut self, place: Place) -> &mut T {
        let items = self.segments[place.segment as usize].items_mut();
        items.get_bucket_mut(place.bucket as usize).expect("the place holds an item")
    }

    /// Adds an item whose name is not in the table.
    pub fn insert(&mut self, hash: u64, item: T) -> Place {
        let position = self.directory.position(hash, item.name());
        let mut segment = self.directory.segment_at(position);
        while self.segments[segment].is_full() {
            self.make_room(segment);
            segment = self.directory.segment_at(position);
        }
        self.directory.count(|| slot_at(position), 1);
        self.len += 1;
        let bucket = self.segments[segment].insert(hash, item);
        Place { segment: segment as u32, bucket: bucket as u32 }
    }

    pub fn remove_at(&mut self, place: Place) -> T {
        let items = self.segments[place.segment as usize].items_mut();
        let entry = items.get_bucket_entry(place.bucket as usize).ok();
        let (item, _) = entry.expect("the place holds an item").remove();
        self.directory.count(|| slot(item.name()), -1);
        self.len -= 1;
        self.shrink(place.segment as usize);
        item
    }

    pub fn remove(&mut self, hash: u64, name: &[u8]) -> Option<T> {
        self.find(hash, name).map(|place| self.remove_at(place))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.segments.iter().flat_map(|segment| segment.items())
    }

    /// Visits every item. It loads them some way ahead, which [`Self::iter`] does not.
    pub fn visit_all<'a>(&'a self, mut visit: impl FnMut(&'a T)) {
        for segment in &self.segments {
            let mut ahead = segment.items().iter();
            ahead.by_ref().take(PREFETCH_DISTANCE).for_each(T::prefetch);
            for item in segment.items() {
                ahead.next().into_iter().for_each(T::prefetch);
                visit(item);
            }
        }
    }

    /// The place of an item, each as likely as any other.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Place> {
        let least_buckets = if self.segments.len() == 1 { 1 } else { SEGMENT_BUCKETS };
        while !self.is_empty() {
            let segment = rng.usize(..self.segments.len());
            let items = self.segments[segment].items();
            let bucket = rng.usize(..items.num_buckets().max(least_buckets));
            if items.get_bucket(bucket).is_some() {
                return Some(Place { segment: segment as u32, bucket: bucket as u32 });
            }
        }
        None
    }

    /// The bytes of the table itself, without what its items point to.
    pub fn overhead_bytes(&self) -> usize {
        let buckets: usize = self.segments.iter().map(Segment::heap_bytes).sum();
        buckets + self.directory.bytes() + size_of_val(&self.segments[..])
    }

    #[inline(always)]
    fn segment_of(&self, hash: u64, name: &[u8]) -> usize {
        self.directory.segment_at(self.directory.position(hash, name))
    }

    fn make_room(&mut self, index: usize) {
        let segment = &mut self.segments[index];
        let (len, is_full_size) =
            (segment.items().len(), segment.items().num_buckets() >= SEGMENT_BUCKETS);
        if is_full_size && len <= SEGMENT_ITEMS / 4 * 3 {
            // Removals have left tombstones. To be rid of them, `reserve` would double the buckets.
            segment.rearrange(|items| {
                for item in std::mem::replace(items, HashTable::with_capacity(SEGMENT_ITEMS)) {
                    items.insert_unique(hash_of(&item), item, hash_of);
                }
            });
        } else if is_full_size && u32::from(segment.depth) < self.directory.max_depth() {
            self.split(index);
        } else {
            segment.rearrange(|items| items.reserve(1, hash_of));
        }
    }

    fn split(&mut self, index: usize) {
        let old = &mut self.segments[index];
        let (depth, generation) = (old.depth + 1, old.generation.wrapping_add(1));
        let middle = old.start + old.width() / 2;
        let mut halves =
            [old.start, middle].map(|start| Segment::new(start, depth, generation, SEGMENT_ITEMS));
        old.items().iter().for_each(T::prefetch);
        for item in old.take_items() {
            let hash = hash_of(&item);
            let is_upper = self.directory.position(hash, item.name()) >= middle;
            halves[usize::from(is_upper)].insert(hash, item);
        }
        // Slots can be very uneven.
        for half in halves.iter_mut().filter(|half| half.items().len() < SEGMENT_ITEMS / 8) {
            half.rearrange(|items| items.shrink_to_fit(hash_of));
        }
        let [lower, upper] = halves;
        self.segments[index] = lower;
        self.segments.push(upper);
        self.enter(index);
        self.enter(self.segments.len() - 1);
    }

    /// Gives back memory after a removal from the segment at `index`.
    fn shrink(&mut self, mut index: usize) {
        while let Some(sibling) = self.sparse_sibling(index) {
            index = self.merge(index.min(sibling), index.max(sibling));
        }
        let segment = &mut self.segments[index];
        let len = segment.items().len();
        if segment.depth == 0 && (len + 2) * 8 < segment.items().num_buckets() {
            segment.rearrange(|items| items.shrink_to(len * 2, hash_of));
        }
    }

    /// The other half of the segment at `index`, if the two fit into a quarter of one.
    fn sparse_sibling(&self, index: usize) -> Option<usize> {
        let segment = &self.segments[index];
        let room = (SEGMENT_ITEMS / 4).checked_sub(segment.items().len())?;
        let sibling = (segment.depth > 0)
            .then(|| self.directory.segment_at(segment.start ^ segment.width()))?;
        let other = &self.segments[sibling];
        (other.depth == segment.depth && other.items().len() <= room).then_some(sibling)
    }

    /// Merges two halves into the place of the first, and returns that.
    fn merge(&mut self, kept: usize, dropped: usize) -> usize {
        let mut second = self.segments.swap_remove(dropped);
        if dropped < self.segments.len() {
            self.enter(dropped);
        }
        let first = &mut self.segments[kept];
        let mut merged = Segment::new(
            first.start.min(second.start),
            first.depth - 1,
            first.generation.max(second.generation).wrapping_add(1),
            first.items().len() + second.items().len(),
        );
        for item in
            [first.take_items(), second.take_items()].into_iter().flat_map(HashTable::into_iter)
        {
            merged.insert(hash_of(&item), item);
        }
        self.segments[kept] = merged;
        self.enter(kept);
        kept
    }

    /// Points the directory at the segment at `index`.
    fn enter(&mut self, index: usize) {
        let segment = &self.segments[index];
        self.directory.enter(segment.start, segment.depth.into(), index);
    }
}
