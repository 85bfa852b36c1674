//! The provided-buffer ring, from which the kernel picks a buffer for each receive.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU16, Ordering};
use std::{io, ptr, slice};

use io_uring::types::BufRingEntry;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use crate::connections::SAMPLE_BYTES;

/// A power of two. It also bounds the input of one turn.
pub(super) const BUFFER_COUNT: u16 = 256;
const BUFFER_BYTES: usize = 16 << 10;
const PAGE_BYTES: usize = 4 << 10;
/// Each buffer starts a few cache lines into a page, so that their first bytes do not all share one
/// cache set.
const SKEW_STEP_BYTES: usize = 64;
const SKEWS: usize = 16;
const STRIDE_BYTES: usize = BUFFER_BYTES + PAGE_BYTES;
const ENTRIES_BYTES: usize = BUFFER_COUNT as usize * size_of::<BufRingEntry>();
const MAPPING_BYTES: usize = ENTRIES_BYTES + BUFFER_COUNT as usize * STRIDE_BYTES;
const _: () = assert!(PAGE_BYTES - SKEWS * SKEW_STEP_BYTES >= SAMPLE_BYTES);

/// One mapping: the ring's entries, then the buffers. Only the entries count as locked memory.
pub(super) struct Buffers {
    mapping: *mut u8,
    tail: u16,
    /// Whether each buffer ends with its first page.
    is_frugal: bool,
}

impl Buffers {
    pub fn new() -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let mapping = unsafe {
            mm::mmap_anonymous(ptr::null_mut(), MAPPING_BYTES, access, MapFlags::PRIVATE)?
        };
        let mut buffers = Self { mapping: mapping.cast(), tail: 0, is_frugal: false };
        (0..BUFFER_COUNT).for_each(|id| buffers.recycle(id));
        buffers.publish();
        Ok(buffers)
    }

    pub fn entries(&self) -> *mut BufRingEntry {
        self.mapping.cast()
    }

    #[inline]
    fn start_of(&self, id: u16) -> *mut u8 {
        assert!(id < BUFFER_COUNT);
        self.mapping.wrapping_add(ENTRIES_BYTES + usize::from(id) * STRIDE_BYTES + skew_bytes(id))
    }

    #[inline]
    pub fn len_of(&self, id: u16) -> usize {
        if self.is_frugal { PAGE_BYTES - skew_bytes(id) } else { BUFFER_BYTES }
    }

    /// No buffer may hold input.
    pub fn set_frugal(&mut self, is_frugal: bool) {
        if std::mem::replace(&mut self.is_frugal, is_frugal) == is_frugal {
            return;
        }
        for index in 0..usize::from(BUFFER_COUNT) {
            // SAFETY: the entry is within the mapping, and the kernel reads it only while this
            // thread runs the ring.
            let entry = unsafe { &mut *self.entries().add(index) };
            entry.set_len(self.len_of(entry.bid()) as u32);
        }
        self.release_pages();
    }

    /// Shows `read` the bytes that a completion reported, then recycles their buffer.
    #[inline]
    pub fn consume(&mut self, id: u16, len: usize, read: impl FnOnce(&[u8])) {
        assert!(len <= BUFFER_BYTES);
        // SAFETY: the range is within the mapping, and the kernel leaves a buffer that it has
        // reported alone until it is published again.
        read(unsafe { slice::from_raw_parts(self.start_of(id), len) });
        self.recycle(id);
    }

    #[inline]
    fn recycle(&mut self, id: u16) {
        // SAFETY: the entry is within the mapping, and the kernel reads it only once published.
        let entry = unsafe { &mut *self.entries().add(usize::from(self.tail % BUFFER_COUNT)) };
        entry.set_addr(self.start_of(id) as u64);
        entry.set_len(self.len_of(id) as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
    }

    /// Gives the buffers' pages back to the kernel, which makes new ones as they are written.
    pub fn release_pages(&mut self) {
        let first = ENTRIES_BYTES.next_multiple_of(rustix::param::page_size());
        // SAFETY: the range is within the mapping, past the entries, and `self` is not borrowed.
        _ = unsafe {
            mm::madvise(
                self.mapping.add(first).cast(),
                MAPPING_BYTES - first,
                Advice::LinuxDontNeed,
            )
        };
    }

    /// Hands the recycled buffers back to the kernel.
    #[inline]
    pub fn publish(&mut self) {
        // SAFETY: the tail is an aligned `u16` in the first entry, which the kernel only reads.
        let tail = unsafe { AtomicU16::from_ptr(BufRingEntry::tail(self.entries()).cast_mut()) };
        tail.store(self.tail, Ordering::Release);
    }
}

#[inline]
fn skew_bytes(id: u16) -> usize {
    usize::from(id) % SKEWS * SKEW_STEP_BYTES
}

impl Drop for Buffers {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and the ring that used it can no longer be entered.
        let _ = unsafe { mm::munmap(self.mapping.cast(), MAPPING_BYTES) };
    }
}
