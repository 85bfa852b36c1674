//! The limit that is in force, and the memory that counts against it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::eviction::{Order, Policy};

use crate::config::{Config, MaxmemoryPolicy};
use crate::rules::{Pause, Rules};
use crate::server::Server;
use crate::{memory, replication};

static EXEMPT_BYTES: AtomicUsize = AtomicUsize::new(0);

/// While it lives, some allocated bytes do not count against `maxmemory`. It is for buffers that
/// pass, which evicting keys would not shrink.
#[derive(Default)]
pub struct Exemption(usize);

impl Exemption {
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

/// The part of [`memory::used_bytes`] that does not count against `maxmemory`.
pub fn exempt_bytes(server: &Server, config: &Config) -> usize {
    EXEMPT_BYTES.load(Relaxed)
        + replication::buffer_bytes(server)
        + server.account.exempt_bytes(config)
}

pub(super) fn counted_bytes(server: &Server, config: &Config) -> usize {
    memory::used_bytes().saturating_sub(exempt_bytes(server, config))
}

/// Under `noeviction`, the [`memory::used_bytes`] past which writes are refused.
#[inline]
pub fn ceiling_bytes(server: &Server, rules: &Rules) -> Option<usize> {
    let limit_bytes = limit_bytes(rules).filter(|_| policy(&rules.config).is_none())?;
    Some(limit_bytes + exempt_bytes(server, &rules.config))
}

/// `maxmemory`, unless it is not enforced at present.
#[inline]
pub(super) fn limit_bytes(rules: &Rules) -> Option<usize> {
    let config = &rules.config;
    let is_enforced = config.maxmemory > 0
        && rules.pause == Pause::None
        && !rules.loading
        && !(rules.replication.is_replica && config.replica_ignore_maxmemory);
    is_enforced.then_some(config.maxmemory as usize)
}

/// `None` for `noeviction`.
pub(super) fn policy(config: &Config) -> Option<Policy> {
    use MaxmemoryPolicy::*;
    let (order, only_volatile) = match config.maxmemory_policy {
        AllkeysLru | AllkeysLfu | AllkeysLrm => (Order::LeastUsed, false),
        VolatileLru | VolatileLfu | VolatileLrm => (Order::LeastUsed, true),
        AllkeysRandom => (Order::Random, false),
        VolatileRandom => (Order::Random, true),
        VolatileTtl => (Order::EarliestDeadline, true),
        NoEviction => return None,
    };
    Some(Policy { order, only_volatile, samples: config.maxmemory_samples })
}
