//! The decisions of replication, with no socket, file, clock or thread.
//!
//! A master writes its changes down as one stream of commands. A [`ReplicationId`] names such a
//! stream and an offset counts its bytes. Everything here keeps one invariant: **two servers at the
//! same [`Position`] hold the same data**. A server that cannot be sure of it takes a new id, which
//! makes the next syncs full ones.
//!
//! A server runs two machines:
//!
//! | Machine | Decides | Its driver |
//! |---|---|---|
//! | [`Replicator`], one for each server | The role, the stream, what each replica is sent, FAILOVER | Sets the time, calls a method, and then carries out each [`Action`] and [`EpochAction`] |
//! | [`MasterLink`], one for each master that it follows | The handshake, syncs, acknowledgements, timeouts and retries | Carries out one [`LinkAction`] at a time, and reports the result |
//!
//! They are two so that parsing a master's stream needs no access to the [`Replicator`], which every
//! batch of writes needs.
//!
//! A change of role has two moments. Clients meet the new [`Duties`] as soon as the operation that
//! changes them *runs*. The stream changes only when that operation is *released*, since the effects
//! of earlier ones may still be on their way to it. A [`Transition`] carries the change from the
//! first moment to the second.
//!
//! The replicator also holds the server's side of [`crate::roster`], which decides whether it may be
//! the master and which writes it may show.
//!
//! `tests/site.rs` is a whole driver in memory.

mod backlog;
mod dialect;
mod downgrade;
mod failover;
mod framing;
mod full_sync;
mod generation;
mod guard;
mod guarded;
mod handshake;
mod history;
mod introduction;
mod link;
mod position;
mod replicas;
mod replicator;
mod report;
mod roles;
mod settings;
mod stream;
#[cfg(test)]
mod tests;

pub use dialect::StreamDialect;
pub use downgrade::Repack;
pub use failover::FailoverRequest;
pub use framing::{Frame, Framer, MARK_LEN, StreamError, Transfer};
pub use full_sync::{SnapshotForm, SnapshotStart};
pub use generation::Generation;
pub use guard::{Guard, MasterFacts};
pub use handshake::{HandshakeError, SyncAnswer};
pub use history::{History, Unresumable};
pub use introduction::{Introduction, OptionError, SyncRequest};
pub use link::{
    FeedProgress, LINK_TICK_MS, LinkAction, LinkFailure, LinkState, MasterLink, MasterLinkId,
    SnapshotFacts, Synced,
};
pub use position::{Position, ReplicationId};
pub use replicas::{Acknowledged, ReplicaId};
pub use replicator::{Action, Conditions, Counters, Refusal, Replicator};
pub use report::Status;
pub use roles::{Duties, EpochAction, Transition, WriteRefusal};
pub use settings::{Endpoint, OutputLimit, Settings};
pub use stream::{Effects, Pace};
