//! Pinion's sentinels over Pinion's servers.

mod guarded;
mod site;
mod stopping;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use pinion_tests::{Port, Server, Setup, Value, wait_until};
use site::{KEYS, Site, field, master_port, sentinel};

fn site() -> Site {
    Site::start(Setup::pinion(2), [(); 3].map(|()| Setup::pinion(1)))
}

/// Starts again from the file that the sentinel has written.
fn crash_and_restart(sentinel: &mut Server) {
    sentinel.kill();
    sentinel.start(&Setup::pinion(1).config_file("server.conf").args(["--sentinel"]));
}

fn hello(port: u16, master: &str, master_port: u16, epoch: u64) -> String {
    let id = "c".repeat(40);
    format!(
        "PUBLISH __sentinel__:hello 127.0.0.1,{port},{id},{epoch},m,{master},{master_port},{epoch}"
    )
}

#[test]
fn a_dead_master_is_replaced_and_the_outcome_is_announced_and_saved() {
    let mut site = site();
    let mut events = site.sentinels[0].connect();
    events.run("SUBSCRIBE +switch-master");
    site.survive_a_crash();
    let (old, new) = (site.servers[0].port(), site.servers[site.await_new_master(0)].port());
    events.check_next(&format!(
        r#"["message", "+switch-master", "m 127.0.0.1 {old} 127.0.0.1 {new}"]"#
    ));
    site.sentinels.iter_mut().skip(1).for_each(Server::kill);
    crash_and_restart(&mut site.sentinels[0]);
    assert_eq!(master_port(&mut site.sentinels[0].connect()), new);
}

#[test]
fn a_manual_failover_loses_no_write_and_passes_over_priority_zero() {
    let site = site();
    site.servers[1].connect().run("CONFIG SET replica-priority 0");
    site.survive_a_manual_failover();
    assert_eq!(site.await_new_master(0), 2);
}

#[test]
fn a_manual_failover_needs_no_right_to_pause() {
    let site = site();
    site.restrict_sentinels();
    site.survive_a_manual_failover();
}

#[test]
fn a_master_that_was_demoted_for_a_failover_that_fails_takes_writes_again() {
    let mut site = site();
    site.restrict_sentinels();
    site.set_option("failover-timeout", 2000);
    site.servers[1].connect().run("ACL SETUSER watcher -slaveof");
    site.servers[2].kill();
    site.sentinels[0].connect().check("SENTINEL FAILOVER m", "+OK");
    wait_until("the failover ends", || site.sentinels[0].log().contains("abort-slave-timeout"));
    assert!(site.servers[0].log().contains("Connecting to MASTER"));
    site.servers[0].connect().wait_for_reply("SET k v", "+OK");
    site.await_replicas(0, [1]);
}

#[test]
fn a_master_that_restarts_empty_is_replaced_by_a_replica_with_the_data() {
    let mut site = site();
    site.servers[0].kill();
    site.servers[0].start(&site.data);
    let master = site.await_new_master(0);
    site.await_replicas(master, [0, 3 - master]);
    assert_eq!(site.servers[0].connect().integer("DBSIZE"), KEYS as i64);
}

#[test]
fn a_vote_survives_a_crash_and_is_not_given_if_it_cannot_be_saved() {
    let absent = Port::claim();
    let mut voter = sentinel(&Setup::pinion(1), absent.number(), "").start();
    let ask = |voter: &Server, epoch: u64, candidate: &str| {
        let (port, id) = (absent.number(), candidate.repeat(40));
        let request = format!("SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 {port} {epoch} {id}");
        match voter.connect().call(&request) {
            Value::Array(items) => format!("{:.1} {}", items[1].as_str().unwrap(), items[2]),
            other => other.to_string(),
        }
    };
    assert_eq!([ask(&voter, 5, "a"), ask(&voter, 5, "b")], ["a 5", "a 5"]);
    crash_and_restart(&mut voter);
    assert_eq!([ask(&voter, 5, "b"), ask(&voter, 6, "b")], ["* 5", "b 6"]);
    let file = voter.dir().join("server.conf");
    fs::remove_file(&file).and_then(|()| fs::create_dir(&file)).unwrap();
    assert_eq!(ask(&voter, 7, "a"), "-ERR Failed to save config file. Check server logs.");
}

#[test]
fn scripts_hear_of_events_and_run_again_after_a_failure() {
    let [old, new, peer] = [(); 3].map(|()| Port::claim());
    let mut server = Server::stopped();
    let (script, calls) = (server.dir().join("script"), server.dir().join("calls"));
    let body = "#!/bin/sh\necho \"$*\" >> calls\n[ \"$1\" != m ] || ! mkdir failed-once\n";
    fs::write(&script, body).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let lines = "sentinel notification-script m script\nsentinel client-reconfig-script m script";
    server.start(&sentinel(&Setup::pinion(1), old.number(), lines));
    let mut client = server.connect();
    client.run("SENTINEL DEBUG script-retry-delay 10");
    client.run(&hello(peer.number(), "127.0.0.1", new.number(), 1));
    let switch = format!("127.0.0.1 {} 127.0.0.1 {}\n", old.number(), new.number());
    wait_until("the scripts have run", || {
        let calls = fs::read_to_string(&calls).unwrap_or_default();
        calls.contains(&format!("+switch-master m {switch}"))
            && calls.matches(&format!("m observer start {switch}")).count() == 2
    });
    let refusal = client.call("SENTINEL SET m notification-script script").to_string();
    assert!(refusal.contains("deny-scripts-reconfig"), "{refusal}");
}

#[test]
fn passwords_host_names_and_renamed_commands_are_used() {
    let master = Setup::pinion(1).config("requirepass data\nrename-command INFO TELL").start();
    let lines = format!(
        "requirepass own\nsentinel resolve-hostnames yes\nsentinel announce-hostnames yes\n\
         sentinel monitor m localhost {} 2\nsentinel auth-pass m data\n\
         sentinel rename-command m INFO TELL\nsentinel down-after-milliseconds m 600000",
        master.port()
    );
    let sentinels = [(); 2].map(|()| Setup::pinion(1).config(&lines).args(["--sentinel"]).start());
    let mut client = sentinels[0].connect();
    client.check("SENTINEL MYID", "-NOAUTH Authentication required.");
    client.run("AUTH own");
    wait_until("the master and the other sentinel have answered", || {
        let peers = client.run("SENTINEL SENTINELS m");
        let has_answered = |peer: &Value| field(peer, "last-ping-sent") == "0";
        let is_old = |peer: &Value| field(peer, "last-ok-ping-reply").parse::<u64>().unwrap() > 10;
        peers.as_items().unwrap().iter().any(|peer| has_answered(peer) && is_old(peer))
            && !field(&client.run("SENTINEL MASTER m"), "runid").is_empty()
    });
    assert_eq!(field(&client.run("SENTINEL MASTER m"), "ip"), "localhost");
    client.run("SENTINEL CONFIG SET announce-hostnames no");
    assert_eq!(field(&client.run("SENTINEL MASTER m"), "ip"), "127.0.0.1");
}

#[test]
fn bad_input_is_refused_and_changes_nothing() {
    let absent = Port::claim();
    let setup = |lines| sentinel(&Setup::pinion(1), absent.number(), lines);
    let log = setup("sentinel auth-pass other hunter2").start_failure();
    assert!(log.contains("'sentinel auth-pass': No such master") && !log.contains("hunter2"));
    assert!(log.contains("server.conf, line "), "{log}");
    let server = setup("").start();
    let mut client = server.connect();
    for (request, reply) in [
        (
            "SENTINEL SET m quorum 3 parallel-syncs 0",
            "-ERR Invalid argument '0' for SENTINEL SET 'parallel-syncs'",
        ),
        (
            "SENTINEL CONFIG SET announce-port 9 loglevel x",
            "-ERR Invalid value 'x' to SENTINEL CONFIG SET 'loglevel'",
        ),
        (
            "SENTINEL CONFIG SET announce-port 9 announce-ip",
            "-ERR Missing argument 'announce-ip' value",
        ),
        (
            "SENTINEL CONFIG GET log* *port loglevel",
            r#"["loglevel", "notice", "announce-port", "0"]"#,
        ),
        ("SENTINEL MONITOR m 127.0.0.1 1 1", "-ERR Duplicate master name."),
        ("SENTINEL MONITOR n localhost 1 1", "-ERR Invalid IP address or hostname specified"),
        ("SENTINEL FAILOVER m", "-NOGOODSLAVE No suitable replica to promote"),
        ("PUBLISH news text", "-ERR Only HELLO messages are accepted by Sentinel instances."),
        (&hello(absent.number(), "127.0.0.1", 0, 1), "1"),
        (&hello(absent.number(), "127.0.0.1", absent.number(), u64::MAX), "1"),
        ("GET key", "-ERR unknown command 'GET', with args beginning with: 'key' "),
        ("ROLE", r#"["sentinel", ["m"]]"#),
    ] {
        client.check(request, reply);
    }
    let master = client.run("SENTINEL MASTER m");
    assert_eq!(["quorum", "config-epoch"].map(|name| field(&master, name)), ["2", "0"]);
}
