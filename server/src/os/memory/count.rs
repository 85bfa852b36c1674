//! The count of allocated bytes. Each thread keeps a small balance, so that few allocations touch
//! the shared total.

use std::cell::Cell;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

/// A thread reports its balance once it comes to this many bytes.
const REPORT_STEP_BYTES: usize = 4096;

static USED_BYTES: CachePadded<AtomicIsize> = CachePadded::new(AtomicIsize::new(0));

thread_local! {
    static BALANCE_BYTES: Cell<isize> = const { Cell::new(0) };
    /// Zero until `LAST_REPORT` is set up, and again once it has been dropped.
    static STEP_BYTES: Cell<usize> = const { Cell::new(0) };
    static LAST_REPORT: LastReport = const { LastReport };
}

struct LastReport;

impl Drop for LastReport {
    fn drop(&mut self) {
        report();
    }
}

/// The bytes of the blocks that the allocator has handed out, to within 4 KiB a thread.
#[inline]
pub fn used_bytes() -> usize {
    USED_BYTES.load(Relaxed).max(0) as usize
}

#[inline]
pub(super) fn add(bytes: isize) {
    let balance = BALANCE_BYTES.get() + bytes;
    BALANCE_BYTES.set(balance);
    if balance.unsigned_abs() >= STEP_BYTES.get() {
        report();
    }
}

/// Brings [`used_bytes`] up to date with what this thread has allocated and freed.
#[inline(never)]
pub fn report() {
    USED_BYTES.fetch_add(BALANCE_BYTES.take(), Relaxed);
    STEP_BYTES.set(LAST_REPORT.try_with(|_| REPORT_STEP_BYTES).unwrap_or(0));
}
