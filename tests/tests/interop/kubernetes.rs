//! The Helm chart's commands and configuration, run by the stand-in for Kubernetes in
//! `tests/kubernetes`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use pinion_tests::{Process, Program, Tool};

const LONGEST_RUN: Duration = Duration::from_secs(300);

fn run_scenario(mode: &str) {
    let temporary = tempfile::tempdir().unwrap();
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc", "python3"]);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("kubernetes/scenarios.py")).arg(mode);
    command.env("PINION_SERVER", Program::Pinion.server()).env("TMPDIR", temporary.path());
    command.env("PINION_TOOL", Tool::new(["help"]).into_command().get_program());
    let mut scenario = Process::spawn(command);
    assert!(scenario.wait(LONGEST_RUN).success());
    println!("{}", scenario.output());
}

#[test]
fn one_server() {
    run_scenario("standalone");
}

#[test]
fn under_sentinel() {
    run_scenario("sentinel");
}

#[test]
fn a_cluster() {
    run_scenario("cluster");
}
