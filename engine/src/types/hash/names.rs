//! Lists of field names that many hashes share.
//!
//! Hashes that hold objects repeat the same names, in the same order, millions of times. Such a list
//! is kept once, and a hash has only its 16-bit number, which fits beside the pointer to its values.
//!
//! - **Who owns a list.** It is counted, and never changes, so a hash may be cloned, moved to another
//!   thread and dropped there. It is freed with its last hash, and its number is used again.
//! - **Who finds it.** Each thread has an index of the lists that it made, with weak references. No
//!   lock is taken to find a list, and threads that make many hashes do not fight over one count.
//! - **What is shared.** A list that a thread has met [`SIGHTINGS_TO_SHARE`] times lately. Of others
//!   it remembers only hashes, for a while, so names that never repeat cost nothing that grows.
//!
//! Sharing shows only in the use of memory, so it need not be the same on a replica or after a restart.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Weak};

use ahash::AHashMap;
use parking_lot::Mutex;

use crate::keyspace::hash;

/// With this many lists in use, hashes with yet others keep their own names.
const MAX_LISTS: usize = 1 << 15;
/// A longer list is seldom an object's, and each change of it would pay for a look-up.
const MAX_LIST_BYTES: usize = 2048;
/// A list costs some 200 bytes more than its names, which a few hashes would not repay.
const SIGHTINGS_TO_SHARE: u8 = 8;
/// How many lists that are not shared a thread remembers at least, before it starts afresh.
const MIN_REMEMBERED: usize = 1024;

/// The list of each number, from `Arc::into_raw`. A place is valid for as long as its list has an owner.
static LISTS: [AtomicPtr<List>; MAX_LISTS + 1] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; _];
static NUMBERS: Mutex<Numbers> = Mutex::new(Numbers { highest: 0, free: Vec::new() });

thread_local! {
    static INDEX: RefCell<Index> = RefCell::default();
}

/// The alignment keeps the counts of its `Arc`, which change, off the cache line that readers load.
#[repr(align(64))]
pub(super) struct List {
    /// The names, as the items of a pack.
    pub packed: Box<[u8]>,
    pub len: usize,
    number: u16,
}

impl Drop for List {
    fn drop(&mut self) {
        NUMBERS.lock().free.push(self.number);
    }
}

/// Zero stands for no list.
struct Numbers {
    highest: u16,
    free: Vec<u16>,
}

impl Numbers {
    fn take(&mut self) -> Option<u16> {
        if self.free.is_empty() && usize::from(self.highest) < MAX_LISTS {
            self.highest += 1;
            return Some(self.highest);
        }
        self.free.pop()
    }
}

/// One owner's share of a [`List`], or none. It is the number, with no alignment.
#[derive(Default)]
pub(super) struct SharedNames([u8; 2]);

impl SharedNames {
    /// A share of the list of these `len` packed names, or none if they do not repeat enough. Unless
    /// the list is known, `are_distinct` is asked, and the result is `None` if they are not.
    #[inline]
    pub fn of(packed: &[u8], len: usize, are_distinct: impl FnOnce() -> bool) -> Option<Self> {
        if len == 0 || packed.len() > MAX_LIST_BYTES {
            return are_distinct().then(Self::default);
        }
        let hash = hash(packed);
        INDEX.with_borrow_mut(|index| {
            let known = index.lists.get(&hash).and_then(|record| record.list.upgrade());
            match known {
                Some(list) if *list.packed == *packed => Some(Self::owning(list)),
                _ if !are_distinct() => None,
                // Another list has this hash.
                Some(_) => Some(Self::default()),
                None => Some(index.count_sighting(hash, packed, len).unwrap_or_default()),
            }
        })
    }

    /// Takes over a count of a list that is in [`LISTS`].
    #[inline]
    fn owning(list: Arc<List>) -> Self {
        let number = list.number;
        std::mem::forget(list);
        Self(number.to_ne_bytes())
    }

    #[inline]
    fn pointer(&self) -> Option<*const List> {
        let number = usize::from(u16::from_ne_bytes(self.0));
        (number != 0).then(|| LISTS[number].load(Ordering::Acquire).cast_const())
    }

    #[inline]
    pub fn list(&self) -> Option<&List> {
        // SAFETY: `self` owns a count of the list, so it lives, and keeps its number, as long.
        self.pointer().map(|list| unsafe { &*list })
    }

    /// Its part of the list's memory. The parts of all owners add up to that, but for rounding.
    pub fn heap_bytes(&self) -> usize {
        let Some(pointer) = self.pointer() else { return 0 };
        // SAFETY: the pointer is from `Arc::into_raw`, and the count that `self` owns is not given up.
        let list = std::mem::ManuallyDrop::new(unsafe { Arc::from_raw(pointer) });
        (2 * size_of::<List>() + list.packed.len()) / Arc::strong_count(&list)
    }
}

impl Clone for SharedNames {
    fn clone(&self) -> Self {
        if let Some(list) = self.pointer() {
            // SAFETY: the pointer is from `Arc::into_raw`, and `self` owns a count of it.
            unsafe { Arc::increment_strong_count(list) };
        }
        Self(self.0)
    }
}

impl Drop for SharedNames {
    #[inline]
    fn drop(&mut self) {
        if let Some(list) = self.pointer() {
            // SAFETY: the pointer is from `Arc::into_raw`, and this is the count that `self` owns.
            unsafe { Arc::decrement_strong_count(list) };
        }
    }
}

/// What a thread knows of lists, by their hashes.
#[derive(Default)]
struct Index {
    lists: AHashMap<u64, Record>,
    /// How many records the last sweep kept.
    kept: usize,
}

#[derive(Default)]
struct Record {
    list: Weak<List>,
    /// Since the list was last made. A hash that is built field by field passes through lists that
    /// die at once, and this keeps it from making each of them every time.
    sightings: u8,
}

impl Index {
    /// Notes a list that is not shared, and shares it if it has been met often enough.
    fn count_sighting(&mut self, hash: u64, packed: &[u8], len: usize) -> Option<SharedNames> {
        // Waiting for as many new records as there are live ones makes the sweeps' cost constant.
        if self.lists.len() >= self.kept + self.kept.max(MIN_REMEMBERED) {
            self.lists.retain(|_, record| record.list.strong_count() > 0);
            self.kept = self.lists.len();
            self.lists.shrink_to(2 * self.kept.max(MIN_REMEMBERED));
        }
        let record = self.lists.entry(hash).or_default();
        record.sightings += 1;
        if record.sightings < SIGHTINGS_TO_SHARE {
            return None;
        }
        record.sightings = 0;
        let number = NUMBERS.lock().take()?;
        let list = Arc::new(List { packed: packed.into(), len, number });
        record.list = Arc::downgrade(&list);
        LISTS[usize::from(number)].store(Arc::into_raw(list).cast_mut(), Ordering::Release);
        Some(SharedNames(number.to_ne_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meet(packed: &[u8]) -> SharedNames {
        SharedNames::of(packed, 1, || true).unwrap()
    }

    fn share(packed: &[u8]) -> SharedNames {
        (1..SIGHTINGS_TO_SHARE).for_each(|_| assert!(meet(packed).list().is_none()));
        meet(packed)
    }

    #[test]
    #[expect(clippy::disallowed_methods, reason = "values move between the server's threads")]
    fn a_list_lives_as_long_as_its_owners_on_any_thread() {
        let first = share(b"names");
        let second = meet(b"names");
        assert_eq!(first.0, second.0);
        let weak = INDEX.with_borrow(|index| index.lists[&hash(b"names")].list.clone());
        let clone = second.clone();
        assert_eq!(first.heap_bytes(), (128 + 5) / 3);
        drop((first, second));
        std::thread::spawn(move || assert_eq!(*clone.list().unwrap().packed, *b"names"))
            .join()
            .unwrap();
        assert_eq!(weak.strong_count(), 0);
    }

    #[test]
    fn numbers_are_used_again_and_dead_lists_are_forgotten() {
        for name in 0..MAX_LISTS + 100 {
            assert!(share_after_any_sweep(&name.to_ne_bytes()).list().is_some());
        }
        assert!(INDEX.with_borrow(|index| index.lists.len()) <= MIN_REMEMBERED + 1);
    }

    /// A sweep forgets the sightings so far.
    fn share_after_any_sweep(packed: &[u8]) -> SharedNames {
        let met = (0..2 * SIGHTINGS_TO_SHARE).map(|_| meet(packed));
        met.into_iter().find(|names| names.list().is_some()).unwrap_or_default()
    }

    #[test]
    fn names_that_never_repeat_are_not_kept_and_do_not_hide_those_that_do() {
        let mut common = SharedNames::default();
        let used = allocation_counter::measure(|| {
            for name in 0..50_000u32 {
                assert!(meet(&name.to_ne_bytes()).list().is_none());
                if name % 50 == 0 {
                    common = meet(b"common");
                }
            }
        });
        assert!(common.list().is_some());
        assert!(used.bytes_max < 200_000, "{}", used.bytes_max);
    }
}
