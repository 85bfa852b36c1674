//! The global allocator: mimalloc, as `mimalloc.c` configures it.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{CStr, c_char, c_long, c_void};
use std::time::Duration;

use pinion_engine::Entry;
use rustix::mm::{Advice, madvise};

use super::count;

/// What every block is aligned to. Asking mimalloc for an alignment can cost a size class.
const NATURAL_ALIGN: usize = 8;
/// A larger block is a run of slices of its own.
const MAX_CLASS_BYTES: usize = 128 << 10;
/// The one class that is out of step, so as to hold a full segment of a table.
const SEGMENT_CLASS_BYTES: usize = (36 << 10) + 64;
const SLICE_BYTES: usize = 64 << 10;
/// A block of this size gives its pages back as it is freed, and not at the next purge.
const HUGE_BYTES: usize = 2 << 20;
/// A block that is moved gives its pages back in steps of this size. A buffer that doubles its way
/// up would otherwise leave as much again behind it.
const MOVE_STEP_BYTES: usize = 1 << 20;

type Printer = unsafe extern "C" fn(text: *const c_char, argument: *mut c_void);

unsafe extern "C" {
    safe fn mi_malloc(size: usize) -> *mut u8;
    safe fn mi_zalloc(size: usize) -> *mut u8;
    safe fn mi_malloc_aligned(size: usize, align: usize) -> *mut u8;
    safe fn mi_zalloc_aligned(size: usize, align: usize) -> *mut u8;
    fn mi_free(block: *mut u8);
    fn mi_usable_size(block: *const u8) -> usize;
    safe fn mi_collect(force: bool);
    fn mi_stats_print_out(print: Printer, argument: *mut c_void);
    fn pinion_page_is_sparse(block: *const u8) -> bool;
    safe fn pinion_postpone_purges(delay_ms: c_long);
}

/// The size of the block that holds `size` bytes. Classes are 8 bytes apart up to 64, and then eight to
/// each doubling.
#[inline]
fn block_bytes(size: usize) -> usize {
    let spacing = match size {
        0..=64 => NATURAL_ALIGN,
        32_769..=SEGMENT_CLASS_BYTES => return SEGMENT_CLASS_BYTES,
        65..=MAX_CLASS_BYTES => 1 << ((size - 1).ilog2() - 3),
        _ => SLICE_BYTES,
    };
    (size + spacing - 1) & !(spacing - 1)
}

#[inline]
fn counted(block: *mut u8, layout: Layout) -> *mut u8 {
    if !block.is_null() {
        count::add(block_bytes(layout.size()) as isize);
    }
    block
}

/// # Safety
/// The caller owns the range, and has no further use for its contents.
#[cold]
unsafe fn release_pages(start: *mut u8, len: usize) {
    let page_bytes = rustix::param::page_size();
    let skipped = start.align_offset(page_bytes);
    let whole_len = (len - skipped) / page_bytes * page_bytes;
    // SAFETY: these are the pages that lie wholly in the range. If it fails, they wait for a purge.
    _ = unsafe { madvise(start.add(skipped).cast(), whole_len, Advice::LinuxDontNeed) };
}

/// # Safety
/// The caller owns both ranges, and has no further use for the contents of the first.
#[inline]
unsafe fn move_bytes(from: *mut u8, to: *mut u8, len: usize) {
    let mut done = 0;
    // SAFETY: each step stays within the ranges, and releases only what it has copied.
    unsafe {
        while len - done >= MOVE_STEP_BYTES {
            to.add(done).copy_from_nonoverlapping(from.add(done), MOVE_STEP_BYTES);
            release_pages(from.add(done), MOVE_STEP_BYTES);
            done += MOVE_STEP_BYTES;
        }
        to.add(done).copy_from_nonoverlapping(from.add(done), len - done);
    }
}

struct Allocator;

// The sanitizer sees only the blocks of the system's allocator.
#[cfg_attr(not(fuzzing), global_allocator)]
#[cfg_attr(fuzzing, expect(dead_code))]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: mimalloc returns null or a block of at least the size and alignment that it is asked for.
// Counting does not use this allocator, and does not unwind.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = match layout.align() {
            ..=NATURAL_ALIGN => mi_malloc(layout.size()),
            align => mi_malloc_aligned(layout.size(), align),
        };
        counted(block, layout)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let block = match layout.align() {
            ..=NATURAL_ALIGN => mi_zalloc(layout.size()),
            align => mi_zalloc_aligned(layout.size(), align),
        };
        counted(block, layout)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count::add(-(block_bytes(layout.size()) as isize));
        // SAFETY: the caller got the block from this allocator, and is done with it.
        unsafe {
            if layout.size() >= HUGE_BYTES {
                release_pages(block, layout.size());
            }
            mi_free(block);
        }
    }

    /// `mi_realloc` would keep a block that is up to twice too large, unknown to the count.
    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller got the block from this allocator with `layout`, and promises that
        // `new_size` makes a valid layout. The new block is another one, and both hold what is copied.
        unsafe {
            if block_bytes(new_size) == block_bytes(layout.size())
                && new_size <= mi_usable_size(block)
            {
                return block;
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
            if !moved.is_null() {
                move_bytes(block, moved, layout.size().min(new_size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// Whether moving an entry would help to empty one of the allocator's pages.
#[inline]
pub fn is_in_sparse_page(entry: &Entry) -> bool {
    // SAFETY: an entry is a live block of the global allocator.
    !cfg!(fuzzing) && unsafe { pinion_page_is_sparse(entry.as_ptr()) }
}

/// Returns free pages to the kernel. It can take milliseconds for each GiB.
pub fn purge() {
    mi_collect(true);
}

/// Leaves free pages to [`purge`], unless they have been free for `delay`.
pub fn postpone_purges(delay: Duration) {
    pinion_postpone_purges(delay.as_millis() as c_long);
}

/// mimalloc's own report.
pub fn statistics() -> String {
    unsafe extern "C" fn append(text: *const c_char, report: *mut c_void) {
        // SAFETY: mimalloc passes a C string, and the argument that it was given below.
        unsafe { (*report.cast::<String>()).push_str(&CStr::from_ptr(text).to_string_lossy()) }
    }
    let mut report = String::new();
    // SAFETY: `append` takes a `String`, and is called only before this call returns.
    unsafe { mi_stats_print_out(append, (&raw mut report).cast()) };
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_follows_the_size_classes() {
        assert_eq!([24, 56, 72, 139].map(block_bytes), [24, 56, 72, 144]);
        for size in
            (1..3000).chain(36_850..36_950).chain((3000..16 * MAX_CLASS_BYTES).step_by(4099))
        {
            let block = Vec::<u8>::with_capacity(size);
            // SAFETY: the vector's block is live.
            let real = unsafe { mi_usable_size(block.as_ptr()) };
            let tolerance = if size > MAX_CLASS_BYTES { SLICE_BYTES } else { 0 };
            assert!(real.abs_diff(block_bytes(size)) <= tolerance, "{size} bytes take {real}");
        }
    }
}
