//! Whole nodes on a simulated disk, network and clock.
//!
//! The faults that lose data need a crash at one instruction, or two messages in an unlikely order.
//! Real processes meet those rarely and never twice. Here every choice comes from one seed, so that a
//! run takes milliseconds and **a seed always replays the same run**.
//!
//! ```text
//! scenario ──faults──▶ site: clients, servers and sentinels in one world ──▶ history ──▶ check
//! ```
//!
//! | Module | Is |
//! |---|---|
//! | [`world`] | Time and the network |
//! | `server` | The real engine, sequencer, log, replicator and cluster node, and what joins them |
//! | [`watcher`], [`bus`] | The drivers of the real sentinel and of the real cluster node |
//! | `ballot` | The driver of a real voter that stands alone |
//! | `client`, `model` | Random requests, and what one thread would answer |
//! | `mover` | An operator who moves a slot about a cluster, and that slot's clients |
//! | `site`, `scenario` | Who runs where, and what goes wrong when |
//! | `history`, `check` | What everyone saw, and a checker for each guarantee |

mod ballot;
pub mod bus;
mod check;
mod client;
mod history;
mod model;
mod mover;
pub mod referee;
mod scenario;
mod seeds;
mod server;
mod site;
pub mod watcher;
pub mod wire;
pub mod world;

pub use history::Tally;
pub use scenario::{
    Outages, PLOT_PERIOD, measure_outages, simulate, simulate_guarded, simulate_guarded_cluster,
};
pub use scenario::{Victim, measure_cluster_outage};
pub use seeds::for_each_seed;
