//! The sockets, threads and files of replication. Every decision is made by the state machines in
//! `pinion_cluster::replication`, and this only carries out their actions.
//!
//! ```text
//! master → link thread → feed → cores → release → backlog → two threads for each replica → replica
//!                       clients ↗
//! ```
//!
//! | File | Does |
//! |---|---|
//! | `driver` | Calls the [`Replicator`] and carries out its actions. The rest goes through it |
//! | `stream` | Gives it what batches have written |
//! | `confirming` | Lets a guarded master's output go as its replicas acknowledge it |
//! | `commands`, `queries` | What clients, and the rest of the server, ask of it |
//! | `sending`, `full_sync` | A replica's connection, and its snapshot |
//! | `roster`, `polls` | Safe failover's commands, and its way to the voters |
//! | `identity`, `voter_file` | What safe failover keeps on disk |
//! | `waits` | WAIT and WAITAOF |
//! | `hooks` | What the runtime and storage, below it, may call |
//! | `link` | The connection to a master |
//!
//! Threads block on their own sockets, never while they hold the state, so a slow peer holds up
//! nothing else.

mod commands;
mod confirming;
mod driver;
mod full_sync;
mod hooks;
mod identity;
mod link;
mod polls;
mod queries;
mod roster;
mod sending;
mod stream;
pub mod voter_file;
mod waits;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{OnceLock, mpsc};

pub use commands::DEBUG_SUBCOMMANDS;
pub use confirming::{after_confirmation, has_lease, run_confirmed};
pub use driver::{drive, follow, reconfigure, resume, start};
pub use link::watch_links;
use parking_lot::{Condvar, Mutex};
pub use pinion_cluster::replication::{Acknowledged, LinkState, Status};
use pinion_cluster::replication::{Action, Introduction, Replicator, Settings};
use pinion_cluster::roster::{LogState, Standing};
use pinion_engine::types::redis_8;
use pinion_engine::{ClientId, Command, Context, Recipient};

use crate::features::storage::Storage;
use crate::runtime::{Runtime, RuntimeContext};
pub use polls::is_polling;
pub use queries::*;
pub use roster::{Carrier, hush, roster_status, set_carrier};
pub use stream::{ask_for_acks, force_full_syncs};
pub use waits::await_replicas;

pub const COMMANDS: &[&[Command]] = &[commands::COMMANDS, roster::COMMANDS, waits::COMMANDS];

/// What the server's threads share.
pub struct Replication {
    runtime: &'static Runtime,
    storage: &'static Storage,
    waits: waits::Waits,
    /// Taken after the journal's lock.
    state: Mutex<State>,
    /// The stream has grown. Only idle senders wait for this, so a busy server wakes nobody.
    grown: Condvar,
    /// Something has happened that a sender must not sleep through.
    urgent: Condvar,
    /// The link should rest no longer.
    link_woken: Condvar,
    /// For the actions that start threads and jobs, which the timer's thread carries out.
    timer: OnceLock<mpsc::Sender<Action>>,
    carrier: OnceLock<&'static dyn Carrier>,
    link_watcher: OnceLock<link::Watcher>,
    has_warned_of_mark: AtomicBool,
    buffer_bytes: AtomicUsize,
    received_bytes: AtomicU64,
    sent_bytes: AtomicU64,
    /// Held while a master's snapshot is read, since a cancelled link may still be reading one.
    loading: Mutex<()>,
}

struct State {
    replicator: Replicator,
    /// Of the clients that may become replicas.
    introductions: HashMap<ClientId, Introduction>,
    replicas: BTreeMap<ClientId, sending::ReplicaHandle>,
    link: link::LinkHandle,
    unconfirmed: confirming::Unconfirmed,
    /// What the machine was last told.
    log: Option<LogState>,
    /// Of the clients that are leaving their cores for `polls`.
    first_polls: HashMap<ClientId, String>,
    polls: HashMap<ClientId, polls::PollHandle>,
    /// The clients that wait to hear how a claim ends.
    claimants: Vec<Recipient>,
    /// What the operator and the carrier were last told.
    standing: (Standing, String),
}

impl Replication {
    /// For its commands and jobs.
    pub fn of(cx: &mut Context) -> &'static Self {
        cx.feature()
    }

    pub fn new(runtime: &'static Runtime, storage: &'static Storage) -> Self {
        let replicator = Replicator::new(Settings::default(), fastrand::u64(..), full_sync::repack)
            .detect_redis_8_with(redis_8::is_in_use);
        Self {
            runtime,
            storage,
            waits: waits::Waits::default(),
            state: Mutex::new(State {
                replicator,
                introductions: HashMap::new(),
                replicas: BTreeMap::new(),
                link: link::LinkHandle::default(),
                unconfirmed: confirming::Unconfirmed::default(),
                log: None,
                first_polls: HashMap::new(),
                polls: HashMap::new(),
                claimants: Vec::new(),
                standing: (Standing::Off, String::new()),
            }),
            grown: Condvar::new(),
            urgent: Condvar::new(),
            link_woken: Condvar::new(),
            timer: OnceLock::new(),
            carrier: OnceLock::new(),
            link_watcher: OnceLock::new(),
            has_warned_of_mark: AtomicBool::new(false),
            buffer_bytes: AtomicUsize::new(0),
            received_bytes: AtomicU64::new(0),
            sent_bytes: AtomicU64::new(0),
            loading: Mutex::new(()),
        }
    }
}
