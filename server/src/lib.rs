//! The Pinion server: a Redis-compatible server that uses every core and behaves as if it had one
//! thread. `docs/architecture.md` shows how the modules fit together.

pub mod acceptor;
pub mod acl;
pub mod admin;
pub mod batch;
pub mod check;
pub mod client;
pub mod clock;
pub mod cluster;
mod collation;
pub mod commands;
pub mod cores;
pub mod daemon;
pub mod departures;
pub mod dial;
pub mod eviction;
pub mod feed;
pub mod fields;
pub mod host;
pub mod job;
pub mod journal;
pub mod lifecycle;
pub mod links;
pub mod logging;
pub mod memory;
pub mod metrics;
pub mod plan;
pub mod pubsub;
pub mod reclaimer;
pub mod replication;
pub mod rules;
pub mod sentinel;
pub mod server;
pub mod startup;
pub mod storage;
pub mod threads;
pub mod tls;
pub mod upkeep;
pub mod usage;
pub mod waits;

pub use pinion_config as config;
pub use startup::main;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
