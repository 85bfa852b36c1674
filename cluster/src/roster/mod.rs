//! Failover that loses no acknowledged write.
//!
//! A master shows a write only once some copies, the *members*, have all logged it, and only a
//! member may succeed it. The list of members is the [`Roster`]. It is kept by *voters*, which are
//! the sentinels or the cluster's masters, and changed as a value of Paxos is: a node becomes the
//! master by having a majority promise it a new term, and each change is stored by a majority.
//!
//! The invariant: **every member of any roster that a claim could read has every confirmed write.**
//!
//! ```text
//!             Request: LOOK, CLAIM, STORE
//!   Keeper ─────────────────────────────────▶ Voter      over a sentinel's polls, or the bus
//!   (one on ◀───────────────────────────────── (one on each sentinel or cluster node)
//!   each server)         Answer
//!      ▲ │ Greeting
//!      │ ▼ Offer, acknowledgements                       over the replication link
//!   a replica's Keeper
//! ```
//!
//! The keeper is a part of [`crate::replication::Replicator`], which is all that a driver calls.
//! A carrier may lose, repeat and delay messages. [`Rule`] names what the invariant rests on.

mod electorate;
mod ids;
mod keeper;
mod list;
mod messages;
mod polls;
mod rules;
mod text;
mod voter;

pub use electorate::{Electorate, Support};
pub use ids::{CopyId, GroupId, Seat, Term, VoterId};
pub use keeper::{Action, Confirmed, LogState, Mode, Outage, Restored, Standing, Status};
pub(crate) use keeper::{Keeper, Order, Site};
pub use list::{Member, Roster, State, Version, Voters};
pub use messages::{Answer, Greeting, Identity, Offer, Poll, Request};
pub(crate) use polls::Polls;
pub use rules::Rule;
pub use text::Malformed;
pub use voter::Voter;

/// With fewer, the loss of one would leave no majority, so safe failover stays off.
pub const MIN_VOTERS: usize = 3;
