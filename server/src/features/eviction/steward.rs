//! The thread that keeps resident memory near what is allocated, and the clients within their limit.

use std::time::{Duration, Instant};

use super::{budget, clients, steps};
use crate::config::Config;
use crate::features::eviction::Eviction;
use crate::os::memory::{self, Resident};

/// How often free pages go back to the kernel while memory is not short.
const PURGE_PERIOD: Duration = Duration::from_secs(1);
/// How often it looks while `maxmemory` is set, and while `maxmemory-clients` is.
const MEMORY_PERIOD: Duration = Duration::from_millis(100);
const CLIENTS_PERIOD: Duration = Duration::from_millis(20);
/// It acts once resident memory passes the limit by this share of it, and by that many bytes.
const TOLERATED_SHARE: usize = 32;
const MIN_TOLERATED_BYTES: usize = 4 << 20;

struct Steward {
    eviction: &'static Eviction,
    next_purge: Instant,
    /// The excess that the latest compaction left, and that another would leave too. `None` until a
    /// running one has ended.
    stubborn_bytes: Option<usize>,
}

pub(super) fn run(eviction: &'static Eviction) {
    memory::postpone_purges(PURGE_PERIOD * 10);
    let mut steward = Steward { eviction, next_purge: Instant::now(), stubborn_bytes: Some(0) };
    loop {
        let config = eviction.runtime.rules().config.clone();
        clients::enforce(eviction, &config);
        if config.maxmemory > 0 {
            steward.tend_pages(config.maxmemory as usize);
        }
        if Instant::now() >= steward.next_purge {
            steward.purge();
        }
        std::thread::park_timeout(period(&config));
    }
}

fn period(config: &Config) -> Duration {
    match clients::limit_bytes(config) {
        Some(_) => CLIENTS_PERIOD,
        None if config.maxmemory > 0 => MEMORY_PERIOD,
        None => PURGE_PERIOD,
    }
}

impl Steward {
    fn purge(&mut self) {
        memory::purge();
        self.next_purge = Instant::now() + PURGE_PERIOD;
    }

    fn tend_pages(&mut self, limit_bytes: usize) {
        let tolerated_bytes = (limit_bytes / TOLERATED_SHARE).max(MIN_TOLERATED_BYTES);
        let is_compacting = self.eviction.is_compacting();
        let mut excess_bytes = self.excess_bytes(limit_bytes);
        if excess_bytes > tolerated_bytes {
            self.purge();
            excess_bytes = self.excess_bytes(limit_bytes);
        }
        if is_compacting {
            return;
        }
        let stubborn_bytes = self.stubborn_bytes.unwrap_or(excess_bytes).min(excess_bytes);
        self.stubborn_bytes = Some(stubborn_bytes);
        if excess_bytes > tolerated_bytes.max(stubborn_bytes + tolerated_bytes / 2) {
            self.stubborn_bytes = None;
            steps::compact(self.eviction);
        }
    }

    /// What is resident beyond the empty server's memory and the limit, and is not allocated.
    fn excess_bytes(&self, limit_bytes: usize) -> usize {
        let allowed_bytes = self.eviction.startup().resident.anonymous_bytes
            + memory::used_bytes().max(
                limit_bytes
                    + budget::exempt_bytes(self.eviction, &self.eviction.runtime.rules().config),
            );
        Resident::read()
            .map_or(0, |resident| resident.anonymous_bytes.saturating_sub(allowed_bytes))
    }
}
