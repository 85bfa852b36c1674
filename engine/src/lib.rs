//! Pinion's data types, keyspace, commands and scripting.
//!
//! Nothing here touches a socket, a file, a clock or a thread. A command is a [`Command`]
//! declaration beside a plain function over a [`Context`]: the shards that the server holds for it,
//! the time of its batch, and buffers for what it produces.

pub mod blocking;
mod command;
pub mod commands;
mod context;
mod error;
pub mod eviction;
pub mod glob;
mod headroom;
pub mod hot_keys;
pub mod keyspace;
mod leases;
pub mod pubsub;
pub mod scripting;
mod settings;
mod standalone;
pub mod stats;
pub mod table;

pub mod tracking;
pub mod types;
mod watch;

pub use command::{
    Access, Args, Arity, Command, CommandResult, Flag, FlagSet, Group, Keys, Registered, Registry,
    Rejection, Search, Split,
};
pub use context::{
    Caller, CallerFlags, Change, ClientId, Collation, Context, Deadline, Effect, Errand, Event,
    EventClasses, Host, Moment, Notice, NoticeKind, Outputs, Recipient, Run, Shared, SlotCheck,
    WakeCheck,
};
pub use error::Error;
pub use keyspace::{Entry, Key, Shard, ShardSet};
pub use settings::{Lfu, PackLimits, Settings};
pub use standalone::Standalone;

/// The version that clients are told. They choose their features by it.
pub const REDIS_VERSION: &str = "8.8.0";
const REDIS_VERSION_NUMBER: u32 = 0x08_08_00;
