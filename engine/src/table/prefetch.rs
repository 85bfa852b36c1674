//! Loading a look-up's cache lines ahead of it.
//!
//! A look-up misses the cache on the control bytes, on the bucket and on the item. Run over a group
//! of keys, [`Table::prefetch_bucket`] and then [`Table::prefetch_item`] overlap those misses.
//! In a table that is ordered by slot, they help only if the hash has a slot hint.

#![allow(unsafe_code)]

use super::{Named, Place, Storage, Table};
use crate::keyspace::hash;

/// Asks the processor to load the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, whatever the address, and changes no state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// The two passes over a group of look-ups.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Bucket,
    Item,
}

impl<T: Named, S: Storage<T>> Table<T, S> {
    #[inline]
    pub fn prefetch(&self, name: &[u8], pass: Pass) {
        match pass {
            Pass::Bucket => self.prefetch_bucket(hash(name)),
            Pass::Item => _ = self.prefetch_item(hash(name)),
        }
    }

    #[inline(always)]
    pub fn prefetch_bucket(&self, hash: u64) {
        let segment = &self.segments[self.segment_of(hash, &[])];
        let bucket = hash as usize & (segment.items().num_buckets() - 1);
        // In a well-filled table the item often lies a few buckets on, in the next cache line.
        for bucket in [bucket, bucket + 7] {
            prefetch(segment.control_hint.wrapping_sub(size_of::<T>() * (bucket + 1)));
        }
        for control in [bucket, bucket + 15] {
            prefetch(segment.control_hint.wrapping_add(control));
        }
    }

    /// Returns the place of the [`Self::likely_item`], which spares the look-up its search.
    #[inline(always)]
    pub fn prefetch_item(&self, hash: u64) -> Place {
        let segment = self.segment_of(hash, &[]);
        let items = self.segments[segment].items();
        let Some(bucket) = items.iter_hash_buckets(hash).next() else { return Place::NOWHERE };
        items.get_bucket(bucket).into_iter().for_each(T::prefetch);
        Place { segment: segment as u32, bucket: bucket as u32 }
    }

    /// The items that a look-up would compare, among which is every one with this hash.
    #[inline(always)]
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = &T> {
        self.segments[self.segment_of(hash, &[])].items().iter_hash(hash)
    }

    /// The item that a look-up would compare first. It is nearly always the one with this hash.
    #[inline(always)]
    pub fn likely_item(&self, hash: u64) -> Option<&T> {
        self.candidates(hash).next()
    }
}
