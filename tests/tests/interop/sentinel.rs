//! Sentinels and servers of Pinion, Redis and Valkey together, and a real client.

#[path = "../blackbox/sentinel/site.rs"]
pub mod site;

use std::path::Path;
use std::process::Command;

use pinion_tests::{Process, Server, Setup, TIMEOUT};
use site::{DOWN_AFTER_MS, Site, field, sentinel};

fn three(program: Setup) -> [Setup; 3] {
    [program.clone(), program.clone(), program]
}

#[test]
fn redis_sentinels_fail_over_pinion_servers() {
    Site::start(Setup::pinion(2), three(Setup::redis())).survive_a_crash();
}

#[test]
fn pinion_sentinels_fail_over_redis_servers() {
    Site::start(Setup::redis(), three(Setup::pinion(1))).survive_a_crash();
}

#[test]
fn a_manual_failover_of_redis_or_valkey_loses_no_write() {
    for data in [Setup::redis(), Setup::valkey()] {
        Site::start(data, three(Setup::pinion(1))).survive_a_manual_failover();
    }
}

#[test]
fn a_manual_failover_of_redis_needs_no_right_to_pause() {
    let site = Site::start(Setup::redis(), three(Setup::pinion(1)));
    site.restrict_sentinels();
    site.survive_a_manual_failover();

    // Redis 6 drops its replicas when it is demoted.
    let site = Site::start(Setup::redis6(), three(Setup::pinion(1)));
    site.servers[0].connect().run("ACL SETUSER default -client +client|kill +client|setname");
    site.survive_a_manual_failover();
    assert!(site.servers[0].log().contains("127.0.0.1:0"), "{}", site.servers[0].log());
}

/// Only one sentinel may lead, and it needs the votes of both the others.
fn lead_a_mixed_quorum(leader: usize) {
    let mut site =
        Site::start(Setup::pinion(2), [Setup::pinion(1), Setup::redis(), Setup::valkey()]);
    for (index, sentinel) in site.sentinels.iter().enumerate() {
        let quorum = if index == leader { 3 } else { 4 };
        sentinel.connect().run(&format!("SENTINEL SET m quorum {quorum}"));
    }
    site.survive_a_crash();
    assert!(site.sentinels[leader].log().contains("+elected-leader"));
}

#[test]
fn redis_and_valkey_elect_a_pinion_sentinel() {
    lead_a_mixed_quorum(0);
}

#[test]
fn pinion_and_valkey_elect_a_redis_sentinel() {
    lead_a_mixed_quorum(1);
}

#[test]
fn a_mixed_quorum_in_which_all_may_lead_agrees() {
    Site::start(Setup::valkey(), [Setup::pinion(1), Setup::pinion(1), Setup::redis()])
        .survive_a_crash();
}

#[test]
fn each_program_takes_over_the_file_of_the_other() {
    let master = Setup::pinion(1).start();
    let mut server = Server::stopped();
    server.start(&sentinel(&Setup::redis(), master.port(), "sentinel parallel-syncs m 7"));
    let id = server.connect().text("SENTINEL MYID");
    for program in [Setup::pinion(1), Setup::redis()] {
        server.restart(&program.config_file("server.conf").args(["--sentinel"]));
        let mut client = server.connect();
        assert_eq!(client.text("SENTINEL MYID"), id);
        assert_eq!(field(&client.run("SENTINEL MASTER m"), "parallel-syncs"), "7");
    }
}

/// Runs a workload that kills the master of a guarded site.
fn ride_through_a_crash(interpreter: &str, script: &str) {
    let mut site = Site::start_guarded(Setup::pinion(2));
    site.set_option("down-after-milliseconds", DOWN_AFTER_MS);
    let mut command = Command::new(interpreter);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("clients").join(script));
    command.arg(site.servers[0].process().id().to_string());
    command.args(site.sentinels.iter().map(|sentinel| sentinel.port().to_string()));
    let mut client = Process::spawn(command);
    assert!(client.wait(3 * TIMEOUT).success());
    println!("{}", client.output());
}

/// With `--nocapture` this shows how long the client could not write.
#[test]
fn redis_py_writes_again_after_a_crash_and_reads_from_replicas() {
    ride_through_a_crash("python3", "python/sentinel_workload.py");
}

#[test]
fn ioredis_and_bullmq_lose_no_write_and_no_job_in_a_crash() {
    ride_through_a_crash("node", "node/sentinel-workload.js");
}
