//! The memory that connections hold: their input, their replies, and what is left of closed ones.
//!
//! Each core keeps its connections' part of one figure, which everything reads that must know:
//!
//! - `maxmemory` leaves it out up to an allowance, so that a burst of requests costs no keys;
//! - past the allowance, a connection that asks for more than it sends waits until it has read its
//!   replies, so that a greedy client pays for them and the data does not;
//! - `maxmemory-clients` and `maxclients` count closed connections until their output is gone.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::config::Config;

/// The allowance, as a share of `maxmemory`.
const ALLOWANCE_SHARE: u64 = 8;
/// The share of that from which input is taken slowly.
const FILLING_SHARE: usize = 8;

/// The sum over all cores.
#[derive(Default)]
pub struct Account {
    bytes: AtomicUsize,
    /// Room in input buffers that nothing has been written to.
    unused_bytes: AtomicUsize,
}

/// What one holder has entered.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Entry {
    pub bytes: usize,
    pub unused_bytes: usize,
}

impl Account {
    /// What does not count against `maxmemory`.
    pub fn exempt_bytes(&self, config: &Config) -> usize {
        self.bytes.load(Relaxed).min(allowance_bytes(config)) + self.unused_bytes.load(Relaxed)
    }

    #[inline]
    pub fn is_past_allowance(&self, config: &Config) -> bool {
        config.maxmemory > 0 && self.bytes.load(Relaxed) > allowance_bytes(config)
    }

    /// Whether requests had better wait in the kernel. The rest of the allowance is for what is on
    /// its way in.
    #[inline]
    pub fn is_filling(&self, config: &Config) -> bool {
        let bytes = || self.bytes.load(Relaxed) + self.unused_bytes.load(Relaxed);
        config.maxmemory > 0 && bytes() > allowance_bytes(config) / FILLING_SHARE
    }

    #[inline]
    pub fn update(&self, entry: &mut Entry, new: Entry) {
        if new != *entry {
            self.bytes.fetch_add(new.bytes.wrapping_sub(entry.bytes), Relaxed);
            self.unused_bytes.fetch_add(new.unused_bytes.wrapping_sub(entry.unused_bytes), Relaxed);
            *entry = new;
        }
    }
}

fn allowance_bytes(config: &Config) -> usize {
    (config.maxmemory / ALLOWANCE_SHARE) as usize
}
