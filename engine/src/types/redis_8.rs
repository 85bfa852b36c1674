//! Whether this process has met anything that only Redis 8.8 could hold or repeat: an array, a vector
//! set, an entry that XNACK released, or the records of idempotent producers.
//!
//! Until then, replicas of Redis 7.2 and Valkey can be sent the stream as it is, and a snapshot that
//! cannot correct its header afterwards may announce an older version. The note is made before any
//! effect or snapshot can carry such a thing, and is never taken back.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

pub fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed)
}

#[inline]
pub(crate) fn note_use() {
    // A store each time would move the cache line from core to core.
    if !is_in_use() {
        IS_IN_USE.store(true, Relaxed);
    }
}
