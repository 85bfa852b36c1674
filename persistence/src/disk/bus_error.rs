//! Copying into a mapped file without dying of SIGBUS.
//!
//! A system call reports a failed disk as an error. A store into a mapping gets SIGBUS instead: when
//! XFS has shut down, when a file system that copies on write is full, or when the file has been cut
//! short. The handler here puts anonymous memory over the pages that the copy has yet to write, so
//! that it can run to its end, and leaves a note for it. A copy that meets no fault pays only for a
//! few accesses to a thread-local.
//!
//! The first and the last of those pages are shared with the records on either side, which other
//! threads may be writing. Their stores then meet no fault, and never reach the file. So the note is
//! the mapping's, not the thread's: it is set before any page is replaced, and read after every copy.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, compiler_fence};
use std::{io, mem, ptr};

/// The addresses that a thread is copying to. `end` is 0 between copies.
struct Destination {
    start: AtomicUsize,
    end: AtomicUsize,
    /// The note of the mapping that they lie in.
    has_faulted: AtomicPtr<AtomicBool>,
}

thread_local! {
    // With a constant value and no destructor, reaching it runs no code, so a handler may.
    static DESTINATION: Destination = const {
        Destination {
            start: AtomicUsize::new(0),
            end: AtomicUsize::new(0),
            has_faulted: AtomicPtr::new(ptr::null_mut()),
        }
    };
}

/// What the handler needs and may not ask for.
struct Installed {
    previous: libc::sigaction,
    page_len: usize,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

/// Must precede the first [`copy`]. Later calls do nothing.
pub fn install_handler() {
    INSTALLED.get_or_init(|| {
        // SAFETY: all zeros is a valid `sigaction`, the handler has the signature that SA_SIGINFO
        // asks for, and it does only what a handler may.
        let previous = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = on_bus_error as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            let mut previous = mem::zeroed();
            libc::sigaction(libc::SIGBUS, &action, &mut previous);
            previous
        };
        Installed { previous, page_len: rustix::param::page_size() }
    });
}

/// Copies `bytes` to `to`, wholly before any later copy of this thread. All copies into one mapping
/// share `has_faulted`, and fail once part of that mapping is no longer the file's.
///
/// # Safety
///
/// The destination must lie in a writable mapping that the caller owns, and nothing else may refer
/// to it.
#[inline]
pub unsafe fn copy(bytes: &[u8], to: *mut u8, has_faulted: &AtomicBool) -> io::Result<()> {
    DESTINATION.with(|destination| {
        destination.has_faulted.store(ptr::from_ref(has_faulted).cast_mut(), Relaxed);
        destination.start.store(to.addr(), Relaxed);
        destination.end.store(to.addr() + bytes.len(), Relaxed);
        // The handler runs on this thread, so only the compiler could reorder what it sees.
        compiler_fence(SeqCst);
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        compiler_fence(SeqCst);
        destination.end.store(0, Relaxed);
    });
    // No fence is needed: the kernel synchronises with this processor before it gives it a new page.
    check(has_faulted)
}

/// Fails once part of the mapping with this note is no longer the file's.
#[inline]
pub fn check(has_faulted: &AtomicBool) -> io::Result<()> {
    if has_faulted.load(Relaxed) {
        return Err(io::Error::other("the file system refused a page"));
    }
    Ok(())
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // It is set a moment after the handler. Until then, a fault simply repeats.
    let Some(installed) = INSTALLED.get() else { return };
    // SAFETY: the kernel passes a valid `siginfo_t`.
    let (is_fault, address) = unsafe { ((*info).si_code > 0, (*info).si_addr().addr()) };
    if !(is_fault && DESTINATION.with(|it| it.replace_pages(address, installed.page_len))) {
        // The signal is not ours. A fault repeats on return, and meets the earlier handler then.
        // SAFETY: both calls are allowed in a handler, and `previous` came from the kernel.
        unsafe {
            libc::sigaction(signal, &installed.previous, ptr::null_mut());
            if !is_fault {
                libc::raise(signal);
            }
        }
    }
}

impl Destination {
    /// Returns whether `address` is in the running copy, and that can now go on.
    fn replace_pages(&self, address: usize, page_len: usize) -> bool {
        let range = self.start.load(Relaxed)..self.end.load(Relaxed);
        if !range.contains(&address) {
            return false;
        }
        // SAFETY: the running copy borrows the note.
        unsafe { &*self.has_faulted.load(Relaxed) }.store(true, SeqCst);
        // All of them, since a copy may run in either direction and must not fault again.
        let start = range.start - range.start % page_len;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: these pages belong to the mapping of the caller of `copy`, which unmaps them with
        // the rest. What they held stays in the file.
        let pages = unsafe {
            libc::mmap(start as *mut c_void, range.end - start, protection, flags, -1, 0)
        };
        pages != libc::MAP_FAILED
    }
}
