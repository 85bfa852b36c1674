//! The Helm chart: its manifests on a real API server, and its commands and configuration under the
//! stand-in for Kubernetes in `tests/kubernetes`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use pinion_tests::{Process, Program, Tool};

const LONGEST_RUN: Duration = Duration::from_secs(300);

fn run_script(script: &str, arguments: &[&str]) {
    let temporary = tempfile::tempdir().unwrap();
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc", "python3"]);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("kubernetes").join(script));
    command.args(arguments);
    command.env("PINION_SERVER", Program::Pinion.server()).env("TMPDIR", temporary.path());
    command.env("PINION_TOOL", Tool::new(["help"]).into_command().get_program());
    let mut scenario = Process::spawn(command);
    assert!(scenario.wait(LONGEST_RUN).success());
    println!("{}", scenario.output());
}

#[test]
fn an_api_server_accepts_all_that_the_chart_renders() {
    run_script("api_server.py", &[]);
}

#[test]
fn one_server() {
    run_script("scenarios.py", &["standalone"]);
}

#[test]
fn under_sentinel() {
    run_script("scenarios.py", &["sentinel"]);
}

#[test]
fn a_cluster() {
    run_script("scenarios.py", &["cluster"]);
}
