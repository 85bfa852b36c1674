//! Clusters that `redis-cli` manages, and clusters shared with Redis or Valkey.

mod foreign_moves;
mod namespaces;
mod old_redis;
mod peers;
mod walkthrough;

use pinion_tests::Program;

use crate::network::run;

const TIMEOUT_MS: u64 = 5000;

/// Runs `redis-cli --cluster`.
#[track_caller]
fn manage(arguments: &str) -> String {
    run(Program::Redis.tool("cli"), &format!("--cluster {arguments} --cluster-yes"))
}
