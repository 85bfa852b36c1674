//! Replication, Sentinel and Redis Cluster, as state machines with no I/O.
//!
//! Each takes events and the time and returns actions, so a seeded simulator can run it.

mod host;
pub mod migration;
pub mod node;
pub mod replication;
pub mod roster;
pub mod sentinel;

pub use host::is_host;
