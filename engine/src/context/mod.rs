//! What a command runs in.
//!
//! A handler reaches keys only through the methods of [`Context`], in `read.rs` and `write.rs`.
//! They see to expiry, type checks, snapshots, WATCH, blocked clients, tracking, notifications and
//! the effect record, so that no handler can forget one.

mod caller;
mod event;
mod execute;
mod host;
mod outputs;
mod prefetch;
mod read;
mod replay;
mod slot_costs;
mod write;

use std::any::Any;
use std::sync::Arc;

pub use caller::{Caller, CallerFlags, ClientId, Recipient};
pub use event::{Event, EventClasses};
pub use execute::Run;
pub use host::{Collation, Errand, Host, SlotCheck, WakeCheck};
pub use outputs::{Effect, Notice, NoticeKind, Outputs};
use parking_lot::RwLock;
pub use write::{Change, Deadline};

use crate::keyspace::{shard_of_slot, slot_of};
use crate::pubsub::Subscriptions;
use crate::scripting::Scripts;
use crate::table::Place;
use crate::tracking::Trackers;
use crate::{Error, Key, Registry, Settings, Shard, ShardSet};

/// State that belongs to no key.
///
/// A command may read it while it holds any shard, and change it only while it holds all. That puts
/// every change at one point of the server's order, so the locks inside are never waited for.
pub struct Shared {
    pub commands: &'static Registry,
    pub shard_count: usize,
    pub database_count: usize,
    pub subscriptions: RwLock<Subscriptions>,
    pub trackers: Trackers,
    pub scripts: Scripts,
}

impl Shared {
    pub fn new(
        commands: &'static Registry,
        shard_count: usize,
        database_count: usize,
    ) -> Arc<Self> {
        Arc::new(Self {
            commands,
            shard_count,
            database_count,
            subscriptions: RwLock::default(),
            trackers: Trackers::default(),
            scripts: Scripts::default(),
        })
    }
}

/// What the host decides for a command, so that all shards agree.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    /// Unix time.
    pub now_ms: i64,
    /// Within that millisecond. Only TIME needs them.
    pub micros: u16,
    /// Whether memory is over its limit and cannot be freed.
    pub out_of_memory: bool,
}

/// The state of the innermost command in progress.
#[derive(Clone, Copy, Default)]
pub(crate) struct Running {
    pub writes: bool,
    /// Whether the request itself is to be recorded as the effect.
    pub changed: bool,
    pub effect_replaced: bool,
    /// Whether the caller is a blocked client that is being tried again.
    pub retrying: bool,
    pub blocked: bool,
}

/// Some shards, held for a caller at a moment.
pub struct Context<'a> {
    /// In rising order of index.
    pub(crate) shards: &'a mut [Box<Shard>],
    pub(crate) held: ShardSet,
    pub outputs: &'a mut Outputs,
    pub host: &'a mut dyn Host,
    pub caller: Caller,
    pub moment: Moment,
    pub(crate) running: Running,
    /// In cluster mode, the one slot to which the latest script was held, if any.
    pub script_slot: Option<u16>,
    /// Where prefetching has seen the command's key. Look-ups check it first, so it may be wrong.
    pub likely_place: Place,
    /// The latest reading of the host's clock.
    clock_nanos: u64,
}

impl<'a> Context<'a> {
    /// `shards` is not empty, and in rising order of index.
    pub fn new(
        shards: &'a mut [Box<Shard>],
        outputs: &'a mut Outputs,
        host: &'a mut dyn Host,
        moment: Moment,
    ) -> Self {
        Self {
            held: shards.iter().map(|shard| shard.index()).collect(),
            clock_nanos: host.nanos(),
            shards,
            outputs,
            host,
            caller: Caller::SERVER,
            moment,
            running: Running::default(),
            script_slot: None,
            likely_place: Place::NOWHERE,
        }
    }

    #[inline]
    pub fn now_ms(&self) -> i64 {
        self.moment.now_ms
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.shards[0].settings
    }

    #[inline]
    pub fn shared(&self) -> &Arc<Shared> {
        &self.shards[0].shared
    }

    pub fn commands(&self) -> &'static Registry {
        self.shared().commands
    }

    /// The shards that are held.
    #[inline]
    pub fn shards(&self) -> &[Box<Shard>] {
        self.shards
    }

    pub fn shards_mut(&mut self) -> &mut [Box<Shard>] {
        self.shards
    }

    /// A held shard, by its index.
    pub fn shard_mut(&mut self, index: usize) -> &mut Shard {
        &mut self.shards[self.held.rank(index)]
    }

    #[inline]
    pub fn holds_all_shards(&self) -> bool {
        self.shards.len() == self.shared().shard_count
    }

    /// A generator of random numbers, which may be used while a key is borrowed.
    pub fn rng(&mut self) -> fastrand::Rng {
        self.shards[0].rng.fork()
    }

    /// The host as its own type, for commands that the host declares.
    pub fn host_as<H: Host>(&mut self) -> &mut H {
        (self.host as &mut dyn Any).downcast_mut().expect("a host runs only its own commands")
    }

    /// Checks a database number that a client gave.
    pub fn database_number(&self, number: i64) -> Result<usize, Error> {
        let db = usize::try_from(number).ok().filter(|&db| db < self.shared().database_count);
        db.ok_or(Error::DB_OUT_OF_RANGE)
    }

    /// Runs `action` with another database selected.
    pub fn in_database<R>(&mut self, db: usize, action: impl FnOnce(&mut Self) -> R) -> R {
        let selected = std::mem::replace(&mut self.caller.db, db);
        let result = action(self);
        self.caller.db = selected;
        result
    }

    /// Where in `self.shards` the shard of a key is. It must be held.
    #[inline]
    pub(crate) fn holder(&self, key: Key) -> usize {
        if self.shards.len() == 1 && !cfg!(debug_assertions) {
            return 0;
        }
        self.find_holder(key.hash, key.name)
    }

    /// A [`Key`] would be passed in memory, and copying it there stalls the caller's look-up.
    #[inline(never)]
    fn find_holder(&self, hash: u64, name: &[u8]) -> usize {
        let shard = shard_of_slot(slot_of(hash, name), self.shared().shard_count);
        assert!(self.held.contains(shard), "a command touched a key that it did not declare");
        self.rank(shard)
    }

    /// Where a held shard is among [`Self::shards`].
    #[inline]
    pub fn rank(&self, shard: usize) -> usize {
        if self.holds_all_shards() { shard } else { self.held.rank(shard) }
    }
}
