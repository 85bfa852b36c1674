//! Allocated bytes that evicting keys would not free.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static EXEMPT_BYTES: AtomicUsize = AtomicUsize::new(0);

/// While it lives, some allocated bytes do not count against `maxmemory`. It is for buffers that
/// pass, which evicting keys would not shrink.
#[derive(Default)]
pub struct Exemption(usize);

impl Exemption {
    /// Those of all that live.
    pub fn total_bytes() -> usize {
        EXEMPT_BYTES.load(Relaxed)
    }

    pub fn of(bytes: usize) -> Self {
        let mut exemption = Self::default();
        exemption.set(bytes);
        exemption
    }

    pub fn set(&mut self, bytes: usize) {
        if bytes != self.0 {
            EXEMPT_BYTES.fetch_add(bytes.wrapping_sub(self.0), Relaxed);
            self.0 = bytes;
        }
    }
}

impl Drop for Exemption {
    fn drop(&mut self) {
        self.set(0);
    }
}
