//! What must not happen to a replica or because of one.

use pinion_tests::wait_until;
use rustix::process::Signal;

use super::{pair, volatile};

#[test]
fn a_key_that_the_master_has_yet_to_expire_is_hidden() {
    for threads in [1, 4] {
        let (master, replica) = pair(&volatile(1), &volatile(threads));
        master.connect().pipeline(["DEBUG SET-ACTIVE-EXPIRE 0", "SET k v PX 20"]);
        replica.catch_up_with(&master);
        let mut client = replica.connect();
        client.wait_for_reply("TTL k", "-2");
        client.check("GET k", "nil");
        client.check("DBSIZE", "1");
        master.connect().check("GET k", "nil");
        client.wait_for_reply("DBSIZE", "0");
    }
}

#[test]
fn a_writable_replica_expires_its_own_keys_and_only_those() {
    let (master, replica) = pair(&volatile(1), &volatile(4).set("replica-read-only", "no"));
    let (mut upstream, mut client) = (master.connect(), replica.connect());
    client.pipeline(["DEBUG SET-ACTIVE-EXPIRE 0", "SET overwritten own PX 1"]);
    upstream.pipeline([
        "DEBUG SET-ACTIVE-EXPIRE 0",
        "SET masters v PX 50",
        "SET overwritten v PX 50",
    ]);
    replica.catch_up_with(&master);
    client.wait_for_reply("EXISTS masters overwritten", "0");

    client.pipeline((0..50).map(|key| format!("SET own{key} v PX 1")));
    client.pipeline(["SET lasting v EX 1000", "SET saved v EX 1000", "PERSIST saved"]);
    client.pipeline([
        "SELECT 1",
        "HSET h f v",
        "HPEXPIRE h 1 FIELDS 1 f",
        "SWAPDB 1 2",
        "SELECT 2",
    ]);
    client.run("DEBUG SET-ACTIVE-EXPIRE 1");
    client.wait_for_reply("DBSIZE", "0");
    client.run("SELECT 0");
    client.wait_for_info("expired_keys", 50);
    client.check("DBSIZE", "4");
}

#[test]
fn a_master_that_restarts_empty_does_not_wipe_its_replica() {
    for threads in [1, 4] {
        let (mut master, mut replica) = pair(&volatile(threads), &volatile(threads));
        master.connect().run("MSET a 1 b 2 c 3");
        replica.catch_up_with(&master);
        // By the time that the replica looks, the master has keys again.
        replica.process().signal(Signal::STOP);
        master.kill();
        master.start(&volatile(threads));
        master.connect().run("SET new 1");
        replica.process().signal(Signal::CONT);

        let mut client = replica.connect();
        client.wait_for_info("master_sync_refused", 1);
        wait_until("the replica says why", || replica.log().contains("restarted empty"));
        client.check("MGET a b c new", r#"["1", "2", "3", nil]"#);
        replica.follow(&master);
        replica.assert_mirrors(&master);
        client.wait_for_info("master_sync_refused", 0);
    }
}

#[test]
fn a_master_that_was_flushed_on_purpose_is_followed() {
    let (master, replica) = pair(&volatile(2), &volatile(2));
    master.connect().run("SET k v");
    replica.catch_up_with(&master);
    master.connect().pipeline(["DEBUG CHANGE-REPL-ID", "FLUSHALL"]);
    replica.assert_mirrors(&master);
    assert_eq!(master.sync_counts(), (2, 0));
}

#[test]
fn a_command_that_cannot_be_applied_breaks_the_link_and_forces_a_full_sync() {
    let (master, replica) = pair(&volatile(2), &volatile(2));
    let mut client = master.connect();
    client.run("DEBUG REPLICATE TS.ADD k v");
    wait_until("the link breaks", || replica.log().contains("unknown command 'TS.ADD'"));
    client.run("SET k v");
    replica.assert_mirrors(&master);
    assert_eq!(master.sync_counts(), (2, 0));
}

#[test]
fn a_stalled_replica_is_dropped_and_costs_the_master_no_key() {
    let limits = volatile(2).args(["--client-output-buffer-limit", "replica", "24mb", "0", "0"]);
    let (master, mut replica) = pair(&limits, &volatile(1));
    let mut client = master.connect();
    client.run("DEBUG POPULATE 1000");
    let maxmemory = client.info_number("used_memory") + (12 << 20);
    client.run(&format!("CONFIG SET maxmemory {maxmemory} maxmemory-policy allkeys-lru"));
    replica.process().signal(Signal::STOP);
    let value = "x".repeat(256 << 10);
    wait_until("the replica is dropped", || {
        (0..8).for_each(|_| drop(client.call_words(&["SET", "k", &value])));
        client.info_number("connected_slaves") == 0
    });
    assert_eq!(client.info_number("client_output_buffer_limit_disconnections"), 1);
    client.check("DBSIZE", "1001");
    replica.process().signal(Signal::CONT);
    replica.assert_mirrors(&master);
}

#[test]
fn a_silent_master_is_given_up() {
    let setup = volatile(1).set("repl-ping-replica-period", 1);
    let (mut master, replica) = pair(&setup, &volatile(1).set("replica-serve-stale-data", "no"));
    let mut client = replica.connect();
    client.check("GET k", "nil");
    master.process().signal(Signal::STOP);
    client.run("CONFIG SET repl-timeout 1");
    client.wait_for_info("master_link_status", "down");
    assert!(client.call("GET k").to_string().starts_with("-MASTERDOWN"));
    client.run("CONFIG SET repl-timeout 60");
    master.process().signal(Signal::CONT);
    client.wait_for_reply("GET k", "nil");
}

#[test]
fn a_replica_that_sends_junk_is_dropped() {
    let master = volatile(1).set("repl-diskless-sync-delay", 1000).start();
    let (mut client, mut replica) = (master.connect(), master.connect());
    replica.check("REPLCONF capa eof", "+OK");
    assert!(replica.call("REPLCONF ip-address a,port=1").as_error().is_some());
    replica.send("PSYNC junk -9223372036854775808");
    client.wait_for_info("connected_slaves", 1);
    assert!(client.text("CLIENT LIST TYPE replica").contains("flags=S"));
    replica.send_bytes("*1\r\n:1\r\n");
    client.wait_for_info("connected_slaves", 0);
    assert_eq!(client.text("CLIENT LIST").lines().count(), 1);
}

#[test]
fn only_a_replica_with_no_keys_answers_loading() {
    let master = volatile(1).start();
    master.connect().run("DEBUG POPULATE 100000");
    for (has_keys, field) in [(false, "loading"), (true, "async_loading")] {
        let replica = volatile(1).set("key-load-delay", 100_000).start();
        let mut client = replica.connect();
        if has_keys {
            client.run("SET own 1");
        }
        replica.follow(&master);
        wait_until("the snapshot has arrived", || replica.log().contains("Loading DB in memory"));
        client.wait_for_info(field, 1);
        for request in ["PING", "GET key:1"] {
            assert_eq!(client.call(request).to_string().starts_with("-LOADING"), !has_keys);
        }
    }
}

#[test]
fn a_replica_that_may_not_run_info_still_keeps_its_data() {
    let setup = volatile(1)
        .set("appendonly", "no")
        .config("user default on nopass ~* &* +@all\nuser copy on >secret +psync +replconf +ping");
    let login = volatile(2).set("masteruser", "copy").set("masterauth", "secret");
    let (mut master, mut replica) = pair(&setup, &login);
    master.connect().run("MSET a 1 b 2 c 3");
    replica.catch_up_with(&master);
    replica.process().signal(Signal::STOP);
    master.kill();
    master.start(&setup);
    master.connect().run("SET new 1");
    replica.process().signal(Signal::CONT);
    let mut client = replica.connect();
    client.wait_for_info("master_sync_refused", 1);
    client.check("MGET a new", r#"["1", nil]"#);
}
