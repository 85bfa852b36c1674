//! Cluster nodes in the simulator, and their two formats.

mod cluster;
mod failover;
mod faults;
mod formats;
mod host;
mod membership;
mod referee;
#[path = "../simulation/mod.rs"]
pub mod simulation;
mod trust;
