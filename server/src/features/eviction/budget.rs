//! The limit that is in force, and the memory that counts against it.

use pinion_engine::eviction::{Order, Policy};

use crate::config::{Config, MaxmemoryPolicy};
use crate::features::eviction::Eviction;
use crate::features::replication;
use crate::os::memory;
use crate::runtime::{Pause, Rules};

/// The part of [`memory::used_bytes`] that does not count against `maxmemory`.
pub fn exempt_bytes(eviction: &Eviction, config: &Config) -> usize {
    memory::Exemption::total_bytes()
        + replication::buffer_bytes(eviction.replication)
        + eviction.runtime.account.exempt_bytes(config)
}

pub(super) fn counted_bytes(eviction: &Eviction, config: &Config) -> usize {
    memory::used_bytes().saturating_sub(exempt_bytes(eviction, config))
}

/// Under `noeviction`, the [`memory::used_bytes`] past which writes are refused.
#[inline]
pub fn ceiling_bytes(eviction: &Eviction, rules: &Rules) -> Option<usize> {
    let limit_bytes = limit_bytes(rules).filter(|_| policy(&rules.config).is_none())?;
    Some(limit_bytes + exempt_bytes(eviction, &rules.config))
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

/// `None` for `noeviction`, and during an import, whose later writes may build on any key.
pub(super) fn policy(config: &Config) -> Option<Policy> {
    use MaxmemoryPolicy::*;
    let (order, only_volatile) = match config.maxmemory_policy {
        _ if config.import_mode => return None,
        AllkeysLru | AllkeysLfu | AllkeysLrm => (Order::LeastUsed, false),
        VolatileLru | VolatileLfu | VolatileLrm => (Order::LeastUsed, true),
        AllkeysRandom => (Order::Random, false),
        VolatileRandom => (Order::Random, true),
        VolatileTtl => (Order::EarliestDeadline, true),
        NoEviction => return None,
    };
    Some(Policy { order, only_volatile, samples: config.maxmemory_samples })
}
