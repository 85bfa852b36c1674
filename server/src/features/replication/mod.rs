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
mod link;
mod queries;
mod sending;
mod stream;
mod waits;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{OnceLock, mpsc};
use std::time::Instant;

pub use commands::DEBUG_SUBCOMMANDS;
pub use confirming::{after_confirmation, has_lease, run_confirmed};
pub use driver::{follow, reconfigure, resume, start};
use parking_lot::{Condvar, Mutex};
pub use pinion_cluster::replication::{Acknowledged, LinkState, Status};
use pinion_cluster::replication::{Action, Introduction, Replicator, Settings};
use pinion_engine::types::redis_8;
use pinion_engine::{ClientId, Command, Context};

use crate::features::storage::Storage;
use crate::runtime::{Runtime, RuntimeContext};
pub use queries::*;
pub use stream::{ask_for_acks, force_full_syncs};

pub const COMMANDS: &[&[Command]] = &[commands::COMMANDS, waits::COMMANDS];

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
    /// The start of the machines' clock.
    origin: Instant,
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
    replicas: HashMap<ClientId, sending::ReplicaHandle>,
    link: link::LinkHandle,
    unconfirmed: confirming::Unconfirmed,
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
                replicas: HashMap::new(),
                link: link::LinkHandle::default(),
                unconfirmed: confirming::Unconfirmed::default(),
            }),
            grown: Condvar::new(),
            urgent: Condvar::new(),
            link_woken: Condvar::new(),
            timer: OnceLock::new(),
            origin: Instant::now(),
            buffer_bytes: AtomicUsize::new(0),
            received_bytes: AtomicU64::new(0),
            sent_bytes: AtomicU64::new(0),
            loading: Mutex::new(()),
        }
    }
}
