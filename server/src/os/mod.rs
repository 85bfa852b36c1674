//! The process and the host: threads, clocks, memory, sockets, certificates and the server's log.
//! Nothing here knows of requests or keys.

pub mod clock;
pub mod collation;
pub mod daemon;
pub mod descriptors;
pub mod dial;
pub mod listeners;
pub mod logging;
pub mod memory;
pub mod reclaimer;
pub mod stamps;
pub mod threads;
pub mod tls;
pub mod usage;
pub mod workers;
