//! WAIT, WAITAOF, and a shutdown's wait for replicas.

use std::net::Shutdown;

use pinion_tests::wait_until;
use rustix::process::Signal;

use super::{durable, pair, volatile};

#[test]
fn wait_counts_only_replicas_that_have_the_write() {
    let (master, mut replica) = pair(&volatile(4), &volatile(2));
    let (mut client, mut other) = (master.connect(), master.connect());
    assert_eq!(client.pipeline(["SET k 1", "WAIT 1 0"])[1].to_string(), "1");
    replica.connect().check("GET k", "\"1\"");
    client.check("WAIT 2 10", "1");

    replica.process().signal(Signal::STOP);
    assert_eq!(client.pipeline(["SET k 2", "WAIT 1 10"])[1].to_string(), "0");
    assert_eq!(client.pipeline(["MULTI", "WAIT 1 0", "EXEC"])[2].to_string(), "[0]");
    client.check("EVAL \"return redis.call('WAIT', 1, 0)\" 0", "0");
    let id = client.integer("CLIENT ID");
    client.send("WAIT 1 0");
    other.wait_for_reply(&format!("CLIENT UNBLOCK {id}"), "1");
    client.check_next("0");
    client.send("WAIT 1 0");
    replica.process().signal(Signal::CONT);
    client.check_next("1");
}

#[test]
fn a_wait_that_cannot_block_does_not_count_a_replica_that_lacks_a_pipelined_write() {
    let in_script = ["EVAL \"return {redis.call('WAIT', 1, 0)}\" 0"];
    for requests in [&["MULTI", "WAIT 1 0", "EXEC"][..], &in_script] {
        let (master, mut replica) = pair(&volatile(2), &volatile(1));
        let mut client = master.connect();
        client.run("SET k 1");
        client.check("WAIT 1 0", "1");
        replica.process().signal(Signal::STOP);
        let replies = client.pipeline([&["SET k 2"], requests].concat());
        assert_eq!(replies[requests.len()].to_string(), "[0]");
    }
}

#[test]
fn requests_behind_a_wait_that_need_not_wait_run_after_a_half_close() {
    let server = volatile(2).start();
    let (mut client, mut stuck) = (server.connect(), server.connect());
    client.send_bytes("INCR n\r\nWAIT 0 0\r\nINCR n\r\nWAITAOF 0 0 0\r\nINCR n\r\n");
    client.stream().shutdown(Shutdown::Write).unwrap();
    ["1", "0", "2", "[0, 0]", "3"].into_iter().for_each(|reply| client.check_next(reply));
    stuck.send_bytes("WAIT 1 0\r\nINCR n\r\n");
    stuck.stream().shutdown(Shutdown::Write).unwrap();
    stuck.check_closed();
    server.connect().check("GET n", "\"3\"");
}

#[test]
fn waitaof_counts_only_logs_that_are_synced() {
    let (master, replica) = pair(&durable(2).set("appendfsync", "no"), &volatile(1));
    let (mut client, mut other) = (master.connect(), master.connect());
    client.run("SET k 1");
    client.check("WAITAOF 1 1 50", "[0, 0]");
    client.send("WAITAOF 1 1 0");
    other.run("CONFIG SET appendfsync everysec");
    replica.connect().run("CONFIG SET appendonly yes");
    client.check_next("[1, 1]");
    other.run("CONFIG SET appendonly no");
    assert!(client.call("WAITAOF 1 0 0").as_error().is_some());
    client.check("WAITAOF 0 1 0", "[0, 1]");
}

#[test]
fn waitaof_counts_a_replica_whose_base_has_the_write() {
    let master = durable(2).start();
    let mut client = master.connect();
    client.run("SET k 1");
    let replica = durable(1).set("appendfsync", "no").replica_of(&master).start();
    client.check("WAITAOF 1 1 0", "[1, 1]");

    replica.connect().run("CONFIG SET appendonly no");
    client.pipeline(["SET k 2", "WAIT 1 0"]);
    replica.connect().run("CONFIG SET appendonly yes");
    client.check("WAITAOF 1 1 0", "[1, 1]");
}

#[test]
fn shutdown_waits_for_a_lagging_replica() {
    let (mut master, mut replica) = pair(&volatile(2).set("shutdown-timeout", 1000), &volatile(1));
    let (mut client, mut other) = (master.connect(), master.connect());
    replica.process().signal(Signal::STOP);
    client.run("SET k 1");
    client.send("SHUTDOWN");
    other.wait_for_reply("SHUTDOWN ABORT", "+OK");
    client.check_next("-ERR Errors trying to SHUTDOWN. Check logs.");

    client.run("SET k 2");
    let waits = |log: String| log.matches("Waiting for replicas").count();
    let earlier = waits(master.log());
    client.send("SHUTDOWN");
    wait_until("the master waits", || waits(master.log()) > earlier);
    other.check("GET k", "\"2\"");
    replica.process().signal(Signal::CONT);
    assert!(master.wait_for_exit().success());
    replica.connect().check("GET k", "\"2\"");
}

#[test]
fn shutdown_waits_for_a_replica_that_is_yet_to_sync() {
    let setup = volatile(2).set("shutdown-timeout", 1000).set("repl-diskless-sync-delay", 1000);
    let mut master = setup.start();
    let mut client = master.connect();
    client.run("SET k 1");
    let replica = volatile(1).replica_of(&master).start();
    client.wait_for_info("connected_slaves", 1);
    client.send("SHUTDOWN");
    wait_until("the master waits", || master.log().contains("Waiting for replicas"));
    master.connect().run("CONFIG SET repl-diskless-sync-delay 0");
    assert!(master.wait_for_exit().success());
    replica.connect().check("GET k", "\"1\"");
}

#[test]
fn shutdown_gives_up_on_a_replica_when_told_to() {
    for (timeout, request) in [(1000, "SHUTDOWN NOW"), (1, "SHUTDOWN")] {
        let (mut master, mut replica) =
            pair(&volatile(1).set("shutdown-timeout", timeout), &volatile(1));
        replica.process().signal(Signal::STOP);
        let mut client = master.connect();
        client.run("SET k 1");
        client.send(request);
        assert!(master.wait_for_exit().success());
        assert!(master.log().contains("Lagging replica"));
    }
}
