//! The commands that inspect and manage the whole server. They look across the features, and so lie
//! above them.

mod about;
mod client;
mod command;
mod config;
mod connection;
mod debug;
mod hooks;
mod info;
mod latency;
pub mod lifecycle;
mod monitor;
mod redaction;
pub mod reload;
mod slowlog;

use std::collections::BTreeSet;

pub use client::client_name;
use parking_lot::{Mutex, RwLock};
pub use pinion_engine::REDIS_VERSION;
use pinion_engine::{Command, Context, Flag, Recipient};

use crate::config::Config;
use crate::features::cluster::Cluster;
use crate::features::eviction::Eviction;
use crate::features::replication::Replication;
use crate::features::storage::Storage;
use crate::runtime::acceptor::Acceptor;
use crate::runtime::{Runtime, RuntimeContext};

pub const COMMANDS: &[&[Command]] = &[
    about::COMMANDS,
    client::control::COMMANDS,
    client::list::COMMANDS,
    client::session::COMMANDS,
    command::COMMANDS,
    config::COMMANDS,
    connection::COMMANDS,
    debug::COMMANDS,
    info::COMMANDS,
    latency::COMMANDS,
    lifecycle::COMMANDS,
    monitor::COMMANDS,
    slowlog::COMMANDS,
];

/// The flags of most commands for operators.
const OPERATOR: &[Flag] = &[Flag::Admin, Flag::NoScript, Flag::Loading, Flag::Stale];
const OPERATOR_ON_ALL_SHARDS: &[Flag] =
    &[Flag::Admin, Flag::NoScript, Flag::Loading, Flag::Stale, Flag::AllShards];
const OPERATOR_IN_EPOCH: &[Flag] =
    &[Flag::Admin, Flag::NoScript, Flag::Loading, Flag::Stale, Flag::Epoch];

/// What these commands keep.
pub struct Admin {
    runtime: &'static Runtime,
    acceptor: &'static Acceptor,
    storage: &'static Storage,
    replication: &'static Replication,
    cluster: &'static Cluster,
    eviction: &'static Eviction,
    lifecycle: lifecycle::Lifecycle,
    /// Forty hexadecimal digits that tell this run of the server from every other.
    pub run_id: String,
    samples: Mutex<info::Samples>,
    catalogs: command::Catalogs,
    slowlog: Mutex<slowlog::Slowlog>,
    latency: Mutex<latency::Events>,
    /// Changed only with every shard held.
    monitors: RwLock<BTreeSet<Recipient>>,
}

impl Admin {
    /// For its commands and jobs.
    pub fn of(cx: &mut Context) -> &'static Self {
        cx.feature()
    }

    pub fn new(
        runtime: &'static Runtime,
        acceptor: &'static Acceptor,
        storage: &'static Storage,
        replication: &'static Replication,
        cluster: &'static Cluster,
        eviction: &'static Eviction,
    ) -> Self {
        Self {
            runtime,
            acceptor,
            storage,
            replication,
            cluster,
            eviction,
            lifecycle: lifecycle::Lifecycle::default(),
            run_id: hex::encode(std::array::from_fn::<_, 20, _>(|_| fastrand::u8(..))),
            samples: Mutex::default(),
            slowlog: Mutex::default(),
            latency: Mutex::default(),
            catalogs: command::Catalogs::default(),
            monitors: RwLock::default(),
        }
    }
}

/// Starts the periodic jobs.
pub fn start(admin: &Admin) {
    info::keep_sampling(admin);
}

/// The kind of server, as HELLO and INFO name it.
pub fn mode(config: &Config) -> &'static str {
    if config.sentinel_mode {
        "sentinel"
    } else if config.cluster_enabled {
        "cluster"
    } else {
        "standalone"
    }
}
