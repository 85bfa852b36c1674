//! The memory that C libraries allocate.
//!
//! OpenSSL keeps tens of kilobytes for each connection, which `used_memory` and `maxmemory` must
//! see. What is left for the C library's own allocator is then very little.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ffi::{c_char, c_int};
use std::ptr;

/// What `malloc` promises. C's `free` is not told a block's size, so each block starts with a header
/// of this many bytes that holds it.
const ALIGN: usize = 16;

// OpenSSL passes each of them the file and line of the call.
type Allocate = extern "C" fn(usize, *const c_char, c_int) -> *mut u8;
type Reallocate = unsafe extern "C" fn(*mut u8, usize, *const c_char, c_int) -> *mut u8;
type Free = unsafe extern "C" fn(*mut u8, *const c_char, c_int);

unsafe extern "C" {
    fn CRYPTO_set_mem_functions(allocate: Allocate, reallocate: Reallocate, free: Free) -> c_int;
}

/// It must be called before any thread starts, and before OpenSSL is used.
pub fn configure_libraries() {
    // By default glibc reserves 64 MiB of addresses for each thread, which soon fills `ulimit -v`.
    #[cfg(target_env = "gnu")]
    // SAFETY: it sets a number, and no other thread is allocating.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
    // SAFETY: the functions keep the contracts of malloc, realloc and free. If OpenSSL has allocated
    // already, as a FIPS build may, it declines them, so no block of another allocator reaches them.
    unsafe { CRYPTO_set_mem_functions(allocate, reallocate, free) };
}

fn layout(size: usize) -> Option<Layout> {
    Layout::from_size_align(size.checked_add(ALIGN)?, ALIGN).ok()
}

extern "C" fn allocate(size: usize, _: *const c_char, _: c_int) -> *mut u8 {
    let Some(layout) = layout(size) else { return ptr::null_mut() };
    // SAFETY: the layout is not empty, and the block has an aligned header before `size` bytes.
    unsafe {
        let block = alloc::alloc(layout);
        if block.is_null() {
            return block;
        }
        block.cast::<usize>().write(size);
        block.add(ALIGN)
    }
}

/// # Safety
/// `data` is from [`allocate`], and has not been freed.
unsafe fn size_of_block(data: *mut u8) -> usize {
    // SAFETY: the header lies just before it.
    unsafe { data.sub(ALIGN).cast::<usize>().read() }
}

unsafe extern "C" fn reallocate(
    old: *mut u8,
    size: usize,
    file: *const c_char,
    line: c_int,
) -> *mut u8 {
    let new = allocate(size, file, line);
    if !new.is_null() && !old.is_null() {
        // SAFETY: OpenSSL got `old` from `allocate`, and both blocks hold what is copied.
        unsafe {
            new.copy_from_nonoverlapping(old, size_of_block(old).min(size));
            free(old, file, line);
        }
    }
    new
}

unsafe extern "C" fn free(data: *mut u8, _: *const c_char, _: c_int) {
    if data.is_null() {
        return;
    }
    // SAFETY: OpenSSL got `data` from `allocate`, whose block had this start and layout.
    unsafe {
        let layout = layout(size_of_block(data)).expect("it was allocated with that layout");
        alloc::dealloc(data.sub(ALIGN), layout);
    }
}
