//! The log: a base snapshot, and the effects of every batch since, in order.
//!
//! ```text
//! manifest ─┬─ 7.rdb                 the base
//!           ├─ 8.log   record 41 … 97, end mark
//!           ├─ 9.log   record 98 … 120, zeros        the tail
//!           └─ 10.log  zeros                         the spare
//! ```
//!
//! [`Log::append`] copies a record into the mapped tail, where it survives the death of the process.
//! When that cannot be done, the record is queued for a thread that may block. A log starts no
//! thread itself: its owner calls [`Log::prepare`], [`Log::drain`] and [`Log::sync`].
//!
//! No segment is ever reused, or appended to after a restart, so a record that a crash cut off
//! cannot come back. `docs/internals/formats.md` has the byte formats.

mod catalog;
mod files;
mod history;
mod manifest;
mod membership;
mod moment;
mod record;
mod recovery;
mod reservation;
mod state;
mod tail;
#[cfg(test)]
mod tests;
mod timeline;
mod writer;

pub use catalog::{Catalog, Garbage};
pub use files::Cut;
pub use history::Extent;
pub use manifest::{Base, Manifest};
pub use membership::{Durability, Membership};
pub use moment::{Stop, Unknown};
pub use record::{Stamp, StreamPosition};
pub use recovery::{Ending, Error, Payload, Place, Recovered, Recovery};
pub use reservation::{Copied, Reservation};
pub use state::{Appended, Status};
pub use timeline::{Event, Timeline};
pub use writer::Log;
