//! One order for work that runs on many cores.
//!
//! A core plans a batch, takes a *ticket* for it and publishes it in a ring. Each shard runs its
//! part of every batch in ticket order, on whichever core holds it. All shards thus see the same
//! batches in the same order, so the result equals a serial run, at the price of one short lock for
//! each batch rather than for each command.
//!
//! ```text
//! publish ──▶ run ──▶ merge ──▶ place ──▶ copy ──▶ hand back ──▶ send
//! ring        driver  └────────────── stages ──────────────┘     fence
//! ```
//!
//! Nothing here has a socket, a file, a clock or a thread, or knows what a batch holds.
//! `tests/model.rs` compiles these files against loom, which tries their interleavings.

mod driver;
mod fence;
mod inbox;
mod ring;
mod stages;
mod sync;

pub use driver::{Driver, Loan, Worker};
pub use fence::{Fence, Mark, Watermarks};
pub use inbox::Inbox;
pub use ring::{BATCHES_PER_CORE, Sequencer, Work};
pub use stages::{Stages, WayOut};
