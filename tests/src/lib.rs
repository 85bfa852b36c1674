//! Support for tests that treat a server as a black box. `tests/README.md` describes its use.
//!
//! Everything here panics when it fails, with a message that says what it was waiting for.

pub mod cluster;
mod connection;
mod dump;
pub mod full_disk;
pub mod http;
pub mod odd_host;
mod port;
mod process;
mod replication;
mod seed;
mod server;
mod setup;
pub mod tls;
mod tool;
pub mod transcript;
pub mod unordered;
mod wait;

pub use connection::Connection;
pub use dump::{Dump, Entry};
pub use pinion_resp::Value;
pub use port::Port;
pub use process::Process;
pub use seed::{Seed, env_or};
pub use server::Server;
pub use setup::{Program, Setup};
pub use tool::Tool;
pub use wait::{TIMEOUT, wait_for, wait_until};
