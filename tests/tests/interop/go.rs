//! go-redis, on Pinion and on Redis.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use pinion_tests::Setup;
use pinion_tests::cluster::{self, PATIENT_MS};

use crate::clients::{complete, on_pinion_and_redis};
use crate::sentinel::site::sentinel;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-workload");
    let mut build = Command::new("go");
    build.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("clients/go"));
    build.args(["build", "-o"]).arg(&program).env("CGO_ENABLED", "0");
    complete(build);
    program
});

fn run(deployment: &str, port: u16) {
    let mut command = Command::new(&*PROGRAM);
    command.args([deployment, &port.to_string()]);
    complete(command);
}

fn one_server_and_a_sentinel(setup: Setup) {
    let server = setup.start();
    run("single", server.port());
    let sentinel = sentinel(&setup, server.port(), "").start();
    run("sentinel", sentinel.port());
}

fn in_a_cluster(setup: Setup) {
    let nodes = cluster::create(&vec![setup; 4], 3, PATIENT_MS);
    run("cluster", nodes[0].address.port());
    assert_eq!(cluster::key_counts(&nodes[..3]), [0; 3], "FLUSHALL has missed a master");
}

on_pinion_and_redis!(one_server_and_a_sentinel, in_a_cluster);
