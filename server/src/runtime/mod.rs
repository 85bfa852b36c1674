//! Running requests on every core as if on one thread. It knows of no feature but through the
//! [`Hooks`] and the [`Rules`].
//!
//! Each folder imports only from the rows below its own:
//!
//! ```text
//! cores  acceptor    the threads: reading, planning, sending; letting connections in
//! plan  run          filling a batch from requests; running its operations on shards
//! hub                what all threads share: mail, jobs, the journal, the hooks
//! batch              a batch, and what it produces
//! rules              what planning reads
//! clients            what any thread may know of a connection
//! ```

pub mod acceptor;
pub mod batch;
pub mod clients;
pub mod cores;
mod fields;
mod hub;
pub mod plan;
mod rules;
mod run;
#[cfg(test)]
pub(crate) mod tests;
pub mod upkeep;

pub use batch::{Batch, Job, Outcome, RecordLog};
pub use clients::{Activity, Client, Flush, Modes, OneShot, Profile, UserName, kept_bytes};
pub use fields::Fields;
pub use hub::{
    Admission, ClientHook, DebugCommand, Epoch, EpochHandler, Feed, FeedError, Hooks, Journal,
    Mail, MemoryGate, MemoryHook, MemoryVerdict, Observer, Runtime, RuntimeContext, StreamHook,
    after_release, pause, running_position, with_epoch_handler,
};
pub use rules::{
    Access, Demand, Pause, Permissions, Refusal, ReplicationRules, Requests, Route, Rules,
    SlotRouter, SlotRules, Traits,
};
