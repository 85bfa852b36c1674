//! Clusters that `redis-cli` manages, and clusters shared with Redis or Valkey.

mod namespaces;
mod old_redis;
mod peers;
mod walkthrough;

use std::process::Command;
use std::time::Duration;

use pinion_tests::{Process, Program};

const TIMEOUT_MS: u64 = 5000;
const LONGEST_RUN: Duration = Duration::from_secs(600);

/// Runs a program that must succeed, and returns what it printed.
#[track_caller]
fn run(program: impl AsRef<std::ffi::OsStr>, arguments: &str) -> String {
    let mut command = Command::new(program);
    command.args(arguments.split(' '));
    let mut process = Process::spawn(command);
    assert!(process.wait(LONGEST_RUN).success(), "failed: {arguments}");
    process.output()
}

/// Runs `redis-cli --cluster`.
#[track_caller]
fn manage(arguments: &str) -> String {
    run(Program::Redis.tool("cli"), &format!("--cluster {arguments} --cluster-yes"))
}
