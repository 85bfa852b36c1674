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

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::Thread;

pub use budget::{Exemption, ceiling_bytes, exempt_bytes};
pub use clients::dismiss_if_oversized;
pub use gate::{Admission, Gate};
use parking_lot::Mutex;
use pinion_engine::{Command, Context};
pub use report::Breakdown;

use crate::config::Config;
use crate::fields::Fields;
use crate::host::ServerContext;
use crate::memory::{self, Resident};
use crate::server::Server;
use crate::threads;

pub const COMMANDS: &[&[Command]] = &[report::COMMANDS, hot_keys::COMMANDS];

/// What the server's threads share.
#[derive(Default)]
pub struct Eviction {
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

/// Runs on the main thread once the cores run, before the data is loaded.
pub fn start(server: &'static Server) {
    let resident = Resident::read().unwrap_or_default();
    server.eviction.startup.get_or_init(|| Startup { used_bytes: memory::used_bytes(), resident });
    let steward = threads::spawn("steward", move || steward::run(server));
    server.eviction.steward.get_or_init(|| steward.expect("a thread can start").thread().clone());
}

/// Follows a CONFIG SET that succeeded.
pub fn reconfigure(cx: &mut Context, old: &Config) {
    let (server, rules) = (cx.server(), cx.rules());
    let settings = |c: &Config| (c.maxmemory, c.maxmemory_policy, c.maxmemory_clients);
    if settings(&rules.config) != settings(old) {
        server.eviction.has_victims.store(false, Relaxed);
        server.eviction.is_behind.store(false, Relaxed);
        clients::enforce(server, &rules.config);
        server.eviction.wake_steward();
    }
}

/// Adds to INFO's stats section.
pub fn info_stats(server: &Server, fields: &mut Fields) {
    fields.add("evicted_clients", server.eviction.evicted_clients.load(Relaxed));
}

/// How many values the reclaimer has freed since the statistics were reset.
pub fn lazily_freed(server: &Server) -> u64 {
    server.reclaimer.freed().saturating_sub(server.eviction.freed_at_reset.load(Relaxed))
}

/// For CONFIG RESETSTAT.
pub fn reset_stats(server: &Server) {
    server.eviction.evicted_clients.store(0, Relaxed);
    server.eviction.freed_at_reset.store(server.reclaimer.freed(), Relaxed);
}
