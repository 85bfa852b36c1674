//! Cluster nodes in chosen scenarios, with a model in place of their data, and their two formats.

mod cluster;
mod failover;
mod faults;
mod formats;
mod host;
mod membership;
mod trust;
