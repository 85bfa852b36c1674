//! A node of a Redis Cluster: the bus protocol, membership, slot ownership and failover.
//!
//! The nodes must agree on one owner for each slot, with no leader and over links that break. Two
//! counters settle that. The *current epoch* is a logical clock that every message spreads. A master's
//! *config epoch* is the current epoch in which it last won slots, and of two claims to a slot the one
//! with the greater config epoch wins. A failover takes its config epoch by a majority's votes, and a
//! node votes once in each, so two replicas never win with the same.
//!
//! [`Node`] is one state machine, with a file for each of its jobs. Its host:
//!
//! - gives it the time, the passwords and bus events, and calls [`Node::tick`] and [`Node::exchange`];
//! - carries out each [`Node::poll_action`] and obeys each [`Node::poll_duties`] and [`Node::poll_ledger`];
//! - stores a [`Node::snapshot`] when it [`Node::wants_save`], and reports that with [`Node::saved`],
//!   and likewise the file of its voter.

mod carrier;
mod defence;
mod duties;
mod election;
mod failure;
mod gossip;
mod handover;
mod id;
mod ledger;
mod links;
mod manual;
mod marks;
mod member;
mod membership;
mod moves;
mod nodes_file;
mod office;
mod orders;
mod ownership;
mod ranges;
mod receive;
mod replica_migration;
mod retirement;
mod roles;
mod routes;
mod saving;
mod slot_set;
mod state;
#[cfg(test)]
mod tests;
mod trust;
mod voting;
pub mod wire;

use marks::Marks;

pub use duties::{Chores, Duties};
pub use id::NodeId;
pub use ledger::{LedgerChange, Receipt};
pub use links::{Action, BusLink, LinkId, PacketFilter, Traffic};
pub use manual::FailoverMode;
pub use member::{Address, BUS_PORT_OFFSET, Member, Members, Role};
pub use nodes_file::FileError;
pub use orders::{Refusal, SlotOrder};
pub use ranges::Ranges;
pub use roles::ReplicationStatus;
pub use routes::{Health, Owner, Peer, Routes};
pub use slot_set::{SLOT_COUNT, SlotSet};
pub use state::{Node, Settings};
pub use trust::Passwords;
