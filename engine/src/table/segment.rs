//! One small hash table, and who owns it.

use std::ops::Deref;
use std::sync::Arc;

use hashbrown::HashTable;

use super::timed::Marks;
use super::{Named, POSITION_BITS, hash_of};

/// How a table holds its segments.
pub trait Storage<T> {
    type Items;
    fn hold(items: HashTable<T>) -> Self::Items;
    fn get(items: &Self::Items) -> &HashTable<T>;
    fn get_mut(items: &mut Self::Items) -> &mut HashTable<T>;
}

/// Segments belong to one table.
pub struct Owned;

impl<T> Storage<T> for Owned {
    type Items = HashTable<T>;

    fn hold(items: HashTable<T>) -> Self::Items {
        items
    }

    #[inline]
    fn get(items: &Self::Items) -> &HashTable<T> {
        items
    }

    #[inline]
    fn get_mut(items: &mut Self::Items) -> &mut HashTable<T> {
        items
    }
}

/// Clones of a table share a segment until one of them writes to it.
#[derive(Clone)]
pub struct CopyOnWrite;

impl<T: Clone> Storage<T> for CopyOnWrite {
    type Items = Arc<HashTable<T>>;

    fn hold(items: HashTable<T>) -> Self::Items {
        Arc::new(items)
    }

    #[inline]
    fn get(items: &Self::Items) -> &HashTable<T> {
        items.deref()
    }

    #[inline]
    fn get_mut(items: &mut Self::Items) -> &mut HashTable<T> {
        Arc::make_mut(items)
    }
}

/// Every look-up reads one, so it is kept to the size of a cache line.
pub(super) struct Segment<T, S: Storage<T>> {
    items: S::Items,
    /// The first position that the segment covers.
    pub start: u32,
    /// How many leading bits its positions share.
    pub depth: u8,
    /// Rises whenever items change buckets, which tells a scan that its bucket number is stale.
    pub generation: u16,
    /// No item falls due before this.
    pub due_ms: i64,
    /// `None` until an item has a due time.
    marks: Option<Box<Marks>>,
    /// The address where the buckets end and the control bytes begin. Only ever prefetched.
    pub control_hint: usize,
}

impl<T: Clone> Clone for Segment<T, CopyOnWrite> {
    fn clone(&self) -> Self {
        Self { items: self.items.clone(), marks: self.marks.clone(), ..*self }
    }
}

impl<T: Named, S: Storage<T>> Segment<T, S> {
    pub fn new(start: u32, depth: u8, generation: u16, capacity: usize) -> Self {
        let items = S::hold(HashTable::with_capacity(capacity));
        Self { items, start, depth, generation, due_ms: i64::MAX, marks: None, control_hint: 0 }
    }

    #[inline]
    pub fn items(&self) -> &HashTable<T> {
        S::get(&self.items)
    }

    #[inline]
    pub fn items_mut(&mut self) -> &mut HashTable<T> {
        S::get_mut(&mut self.items)
    }

    pub fn items_and_marks(&mut self) -> (&HashTable<T>, Option<&mut Marks>) {
        (S::get(&self.items), self.marks.as_deref_mut())
    }

    pub fn heap_bytes(&self) -> usize {
        self.items().allocation_size() + self.marks.as_deref().map_or(0, size_of_val)
    }

    /// Records that the item in `bucket` falls due at `due_ms`.
    #[inline]
    pub fn schedule(&mut self, bucket: usize, due_ms: i64) {
        self.due_ms = self.due_ms.min(due_ms);
        self.marks.get_or_insert_default().set(bucket);
    }

    pub fn take_items(&mut self) -> HashTable<T> {
        std::mem::take(self.items_mut())
    }

    /// How many positions the segment covers.
    pub fn width(&self) -> u32 {
        1 << (POSITION_BITS - u32::from(self.depth))
    }

    /// Whether one more item would make the items change buckets.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.items().len() == self.items().capacity()
    }

    /// Adds an item to a segment that is not full, and returns its bucket.
    #[inline]
    pub fn insert(&mut self, hash: u64, item: T) -> usize {
        let due_ms = item.due_ms();
        let entry = S::get_mut(&mut self.items).insert_unique(hash, item, hash_of);
        let bucket = entry.bucket_index();
        self.control_hint = std::ptr::from_ref(entry.get()).addr() + size_of::<T>() * (bucket + 1);
        if let Some(due_ms) = due_ms {
            self.schedule(bucket, due_ms);
        }
        bucket
    }

    /// Runs `change`, which may move items between buckets.
    pub fn rearrange(&mut self, change: impl FnOnce(&mut HashTable<T>)) {
        self.items().iter().for_each(T::prefetch);
        change(self.items_mut());
        self.generation = self.generation.wrapping_add(1);
        if self.marks.take().is_some() {
            let items = S::get(&self.items);
            for bucket in items.iter_buckets() {
                if items.get_bucket(bucket).and_then(T::due_ms).is_some() {
                    self.marks.get_or_insert_default().set(bucket);
                }
            }
        }
    }
}
