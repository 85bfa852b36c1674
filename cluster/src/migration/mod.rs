//! Atomic slot migration: a copy that follows changes, then a two-phase commit.
//!
//! ```text
//! source                                          target
//!   Open ───────────── begin ───────────────────→  empties and hides the slots
//!   Copy … Sync ────── keys, and keys that changed since
//!   Freeze             holds the slots' commands, and records that durably
//!   Copy … Sync ────── the last changes
//!   Commit ─────────── commit ──────────────────→  claims the slots in a new epoch
//!   Settle … ───────── settle ──────────────────→  says whether it did, and if not never will
//!   Finish    ←─────── the claim, over the cluster bus
//! ```
//!
//! Once it may have sent the commit, the source serves the slots again only on the target's word,
//! also after a restart or a failover of either. So the two never serve a slot at the same time.

mod export;
pub mod foreign;
mod import;

pub use export::{Export, Outcome, Outlook, Ownership, Report, Step, Target};
pub use import::{Decision, Order, Staging, Verdict, decide};
