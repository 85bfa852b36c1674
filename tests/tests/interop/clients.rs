//! Real client libraries and `redis-benchmark` complete their workloads.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use pinion_tests::{Process, Program, Setup};

const WORKLOAD_TIMEOUT: Duration = Duration::from_secs(180);

/// Expects the command to succeed, and returns its process, which shows its output on a failure.
pub fn complete(command: Command) -> Process {
    let mut process = Process::spawn(command);
    let status = process.wait(WORKLOAD_TIMEOUT);
    assert!(status.success(), "{status}");
    process
}

fn run_workload(interpreter: &str, script: &str) {
    let server = Setup::pinion(4).start();
    let mut command = Command::new(interpreter);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("clients").join(script));
    command.arg(server.port().to_string()).current_dir(server.dir());
    complete(command);
}

#[test]
fn redis_py() {
    run_workload("python3", "python/redis_py_workload.py");
}

#[test]
fn celery() {
    run_workload("python3", "python/celery_workload.py");
}

#[test]
fn ioredis() {
    run_workload("node", "node/ioredis-workload.js");
}

#[test]
fn bullmq() {
    run_workload("node", "node/bullmq-workload.js");
}

#[test]
fn redlock() {
    run_workload("node", "node/redlock-workload.js");
}

fn run_benchmark(backend: &str) {
    for threads in [1, 2, 8] {
        let server = Setup::pinion(threads).set("io-backend", backend).start();
        let mut command = Command::new(Program::Redis.tool("benchmark"));
        command.args(["-h", "127.0.0.1", "-p", &server.port().to_string(), "-n", "1000", "--csv"]);
        let benchmark = complete(command);
        let output = benchmark.output();
        assert!(output.lines().all(|line| line.starts_with('"')), "a line is not a result");
        assert!(output.contains("\"XADD\""), "the last test did not run");
        assert_eq!(server.connect().info_number("total_error_replies"), 0);
    }
}

#[test]
fn redis_benchmark_on_io_uring() {
    run_benchmark("io_uring");
}

#[test]
fn redis_benchmark_on_epoll() {
    run_benchmark("epoll");
}

/// Makes two tests of each function, which takes the setup of its servers.
macro_rules! on_pinion_and_redis {
    ($($name:ident),*) => {$(
        mod $name {
            #[test]
            fn on_pinion() {
                super::$name(pinion_tests::Setup::pinion(2));
            }

            #[test]
            fn on_redis() {
                super::$name(pinion_tests::Setup::redis());
            }
        }
    )*};
}

pub(crate) use on_pinion_and_redis;
