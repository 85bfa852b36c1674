//! The Pinion server: a Redis-compatible server that uses every core and behaves as if it had one
//! thread.
//!
//! Each layer imports only from those below it, which `tests/layers.rs` checks:
//!
//! | Layer | Holds |
//! |---|---|
//! | [`assembly`] | `main`, which builds each feature and hands it what it needs |
//! | [`admin`] | The commands that look across features, such as INFO, CONFIG and SHUTDOWN |
//! | [`features`] | Storage, replication, the cluster and the rest |
//! | [`runtime`] | Connections, planning, batches, jobs and the rules |
//! | [`os`] | Threads, clocks, memory, sockets |

pub mod admin;
pub mod assembly;
pub mod features;
pub mod os;
pub mod runtime;

pub use assembly::main;
pub use pinion_config as config;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
