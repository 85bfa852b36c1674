//! What the server does beyond running commands, one folder each.
//!
//! A feature owns its state, and declares its commands and its fields of INFO. It is built with
//! references to what it uses, and the arrows have no cycle:
//!
//! ```text
//! pubsub ──▶ cluster ──▶ replication ──▶ storage
//!               │             ▲
//!               ▼             │
//! sentinel ──▶ acl        eviction               metrics
//! ```

pub mod acl;
pub mod cluster;
pub mod eviction;
pub mod metrics;
pub mod pubsub;
pub mod replication;
pub mod sentinel;
pub mod storage;
