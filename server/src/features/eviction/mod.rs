//! Keeping memory within `maxmemory`, and finding hot keys.
//!
//! | Module | Job |
//! |---|---|
//! | `budget` | What the limit is, and what counts against it |
//! | `gate` | What a core does about memory before it plans a batch |
//! | `steps` | The job that evicts keys and compacts pages |
//! | `steward` | The thread that returns free pages, asks for compaction and watches the clients |

mod budget;
mod clients;
mod gate;
mod hot_keys;
mod report;
mod steps;
mod steward;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::Thread;

pub use budget::exempt_bytes;
use parking_lot::Mutex;
use pinion_engine::{Command, Context};
pub use report::Breakdown;

use crate::config::Config;
use crate::features::replication::Replication;
use crate::os::memory::{self, Resident};
use crate::os::threads;
use crate::runtime::{Client, Fields, MemoryGate, MemoryHook, Runtime, RuntimeContext};

pub const COMMANDS: &[&[Command]] = &[report::COMMANDS, hot_keys::COMMANDS];

/// What the server's threads share.
pub struct Eviction {
    runtime: &'static Runtime,
    replication: &'static Replication,
    peak_bytes: AtomicUsize,
    /// Locked only with every shard held.
    progress: Mutex<steps::Progress>,
    hot_keys: Mutex<Option<hot_keys::Session>>,
    /// Whether the latest step left a key that the policy allows to go.
    has_victims: AtomicBool,
    /// Whether writes have been taking memory faster than steps free it.
    is_behind: AtomicBool,
    is_compacting: AtomicBool,
    evicted_clients: AtomicU64,
    /// How many values the reclaimer had freed when the statistics were reset.
    freed_at_reset: AtomicU64,
    startup: OnceLock<Startup>,
    steward: OnceLock<Thread>,
}

/// The memory of the server without data or clients.
#[derive(Clone, Copy, Default)]
struct Startup {
    used_bytes: usize,
    resident: Resident,
}

impl Eviction {
    /// For its commands and jobs.
    pub fn of(cx: &mut Context) -> &'static Self {
        cx.feature()
    }

    pub fn new(runtime: &'static Runtime, replication: &'static Replication) -> Self {
        Self {
            runtime,
            replication,
            peak_bytes: Default::default(),
            progress: Default::default(),
            hot_keys: Default::default(),
            has_victims: Default::default(),
            is_behind: Default::default(),
            is_compacting: Default::default(),
            evicted_clients: Default::default(),
            freed_at_reset: Default::default(),
            startup: Default::default(),
            steward: Default::default(),
        }
    }

    /// Returns the peak so far.
    pub fn note_memory(&self, used_bytes: usize) -> usize {
        self.peak_bytes.fetch_max(used_bytes, Relaxed).max(used_bytes)
    }

    pub fn is_compacting(&self) -> bool {
        self.is_compacting.load(Relaxed)
    }

    fn startup(&self) -> Startup {
        self.startup.get().copied().unwrap_or_default()
    }

    fn wake_steward(&self) {
        self.steward.get().into_iter().for_each(Thread::unpark);
    }
}

impl MemoryHook for Eviction {
    fn new_gate(&'static self) -> Box<dyn MemoryGate> {
        Box::new(gate::Gate::new(self))
    }

    fn evicts_client(&self, config: &Config, client: &Client) -> bool {
        clients::dismiss_if_oversized(self, config, client)
    }
}

/// Runs on the main thread once the cores run, before the data is loaded.
pub fn start(eviction: &'static Eviction) -> io::Result<()> {
    let resident = Resident::read().unwrap_or_default();
    eviction.startup.get_or_init(|| Startup { used_bytes: memory::used_bytes(), resident });
    let steward = threads::spawn("steward", move || steward::run(eviction))?;
    eviction.steward.get_or_init(|| steward.thread().clone());
    Ok(())
}

/// Follows a CONFIG SET that succeeded.
pub fn reconfigure(cx: &mut Context, old: &Config) {
    let (eviction, rules) = (Eviction::of(cx), cx.rules());
    let settings = |c: &Config| (c.maxmemory, c.maxmemory_policy, c.maxmemory_clients);
    if settings(&rules.config) != settings(old) {
        memory::fit_pages(old.maxmemory, rules.config.maxmemory);
        eviction.has_victims.store(false, Relaxed);
        eviction.is_behind.store(false, Relaxed);
        clients::enforce(eviction, &rules.config);
        eviction.wake_steward();
    }
}

/// Adds to INFO's stats section.
pub fn info_stats(eviction: &Eviction, fields: &mut Fields) {
    fields.add("evicted_clients", eviction.evicted_clients.load(Relaxed));
}

/// How many values the reclaimer has freed since the statistics were reset.
pub fn lazily_freed(eviction: &Eviction) -> u64 {
    eviction.runtime.reclaimer.freed().saturating_sub(eviction.freed_at_reset.load(Relaxed))
}

/// For CONFIG RESETSTAT.
pub fn reset_stats(eviction: &Eviction) {
    eviction.evicted_clients.store(0, Relaxed);
    eviction.peak_bytes.store(0, Relaxed);
    eviction.freed_at_reset.store(eviction.runtime.reclaimer.freed(), Relaxed);
}
