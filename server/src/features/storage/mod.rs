//! Persistence in a running server: loading, the log, and snapshots.
//!
//! Whatever the moment of a crash, a start must find a prefix of the order, and with the log on every
//! acknowledged write. Two rules see to that. A file is written as a draft, synced, and only then
//! given its name. And a new log is *tentative*, and leaves the old one in force, until it has a base.
//!
//! ```text
//! loading ──▶ the data ──▶ snapshot ─┬─ saving ─────▶ dump.rdb
//! incoming ─▶ dataset ─┘  │          └─ rewriting ──▶ the log's base
//!                         └─ effects ── keeper ─────▶ the log's records
//! ```
//!
//! `schedule` decides when to save or rewrite, `tasks` runs that, and `health` refuses writes while
//! the disk fails. `history` bounds what is kept of earlier logs, and `durability` says what a start
//! would find.

mod commands;
mod dataset;
mod durability;
mod health;
mod history;
mod identity;
mod incoming;
mod keeper;
mod loading;
mod progress;
mod replaying;
mod report;
mod rewriting;
mod saving;
mod schedule;
pub mod snapshot;
mod tasks;
#[cfg(test)]
mod tests;
mod write_back;

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

pub use commands::{debug_reload, extend};
pub use dataset::Dataset;
pub use durability::{LogHealth, LogMark};
pub use incoming::Incoming;
use keeper::LogKeeper;
pub use loading::load;
use parking_lot::{Condvar, Mutex};
use pinion_cluster::replication::Position;
use pinion_engine::{CallerFlags, Command, Context};
use pinion_persistence::foreign::Layout;
use pinion_persistence::log::{Catalog, Membership, Status};
use progress::LoadProgress;
pub use report::info;
pub use saving::{new_draft, save_now};
use tasks::{Task, TaskHistory};

use crate::config::{Config, SetError};
use crate::os::clock;
use crate::os::workers::Pool;
use crate::runtime::{Epoch, Runtime, RuntimeContext};

pub const COMMANDS: &[&[Command]] = &[commands::COMMANDS];

#[derive(Default)]
struct State {
    log: Option<Arc<LogKeeper>>,
    /// The log directories that this process has locked.
    catalogs: Vec<Arc<Catalog>>,
    /// What broke an earlier log. It holds until the present one is committed.
    last_breakage: Option<String>,
    membership: Option<Membership>,
    task: Option<Task>,
    saves: TaskHistory,
    rewrites: TaskHistory,
    last_save_ms: i64,
    /// How many changes the snapshot file has seen.
    saved_changes: u64,
}

pub struct Storage {
    runtime: &'static Runtime,
    follower: OnceLock<&'static dyn Follower>,
    state: Mutex<State>,
    /// It is there from the start, since a core can neither write a snapshot nor give one up.
    task_thread: Pool,
    task_ended: Condvar,
    /// Held while the snapshot file is replaced or a log takes a base, so that a log always knows the
    /// file beside it. Taken after the journal's lock, and before `state`.
    renaming: Mutex<()>,
    has_snapshot: AtomicBool,
    load_progress: LoadProgress,
}

impl Storage {
    /// For its commands and jobs.
    pub fn of(cx: &mut Context) -> &'static Self {
        cx.feature()
    }

    pub fn new(runtime: &'static Runtime) -> io::Result<Self> {
        Ok(Self {
            runtime,
            follower: OnceLock::new(),
            state: State { last_save_ms: clock::unix_ms(), ..State::default() }.into(),
            task_thread: Pool::start("snapshot", 1)?,
            task_ended: Condvar::new(),
            renaming: Mutex::new(()),
            has_snapshot: false.into(),
            load_progress: LoadProgress::default(),
        })
    }

    /// It must come before the data is loaded.
    pub fn set_follower(&self, follower: &'static dyn Follower) {
        self.follower.get_or_init(|| follower);
    }

    /// Whether a [`snapshot::Snapshot`] is running, so that no other can start.
    pub fn is_snapshotting(&self) -> bool {
        self.has_snapshot.load(Relaxed)
    }

    /// While this is set, [`Dataset::read`] fails.
    pub fn cancel_loads(&self, cancels: bool) {
        self.load_progress.reading.cancel.store(cancels, Relaxed);
    }

    /// From 0 to 100.
    pub fn loaded_percentage(&self) -> f64 {
        self.load_progress.percentage()
    }

    fn follower(&self) -> &'static dyn Follower {
        *self.follower.get().expect("a follower is set at the start")
    }
}

/// Where the data will stand at the end of a batch. It waits for that, so never call it on a core.
pub type PendingPosition = Box<dyn FnOnce() -> Option<Position> + Send>;

/// Replication, as storage sees it from below.
pub trait Follower: Send + Sync {
    /// The position that a snapshot of the running batch records.
    fn position_after_batch(&'static self, cx: &mut Context) -> PendingPosition;

    /// Whether a master's snapshot is on its way.
    fn is_syncing(&self) -> bool;

    /// More of the log is written or synced.
    fn log_advanced(&self);

    /// [`Storage::is_log_whole`] may have changed. Every shard is held.
    fn log_switched(&self);

    /// The log has been turned off. Every shard is held.
    fn log_ended(&self, cx: &mut Context);
}

impl State {
    fn log_status(&self) -> Option<Status> {
        self.log.as_ref().map(|keeper| keeper.log.status())
    }
}

fn layout(config: &Config) -> Layout {
    Layout::new(&config.dir, &config.dbfilename, &config.appenddirname, &config.appendfilename)
}

/// Holds every shard.
pub fn key_count(cx: &Context) -> usize {
    let databases = cx.shards().iter().flat_map(|shard| shard.databases());
    databases.map(|db| db.entries().len()).sum::<usize>() - usize::from(cx.has_ledger())
}

/// Changes to keys since start-up. Holds every shard.
fn change_count(cx: &Context) -> u64 {
    cx.shards().iter().map(|shard| shard.stats.changes).sum()
}

/// Follows CONFIG SET, whose new rules are in place. An error takes the change back.
pub fn reconfigure(cx: &mut Epoch, old: &Config) -> Result<(), SetError> {
    let rules = cx.rules();
    let (config, moves) = (&rules.config, rules.config.appendonly && rules.config.dir != old.dir);
    if config.appendonly != old.appendonly || moves {
        let failure = |reason: &dyn std::fmt::Display| SetError::failed("appendonly", reason);
        if rules.loading {
            return Err(failure(&"the data is still loading"));
        } else if config.appendonly {
            Storage::of(cx).state.lock().last_breakage = None;
            rewriting::start_afresh(cx).map_err(|error| failure(&error))?;
        } else {
            rewriting::switch(cx, None);
        }
    }
    if config.appendfsync != old.appendfsync {
        let (policy, keeper) = (config.appendfsync, Storage::of(cx).state.lock().log.clone());
        cx.with_log(move |_| keeper.iter().for_each(|keeper| keeper.set_policy(policy)));
    }
    if cx.caller.is(CallerFlags::IN_TRANSACTION) {
        health::update(cx);
    } else {
        schedule::start_due(cx);
    }
    Ok(())
}
