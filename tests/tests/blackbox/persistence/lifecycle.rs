//! When a server saves, logs and loads.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use pinion_tests::{Connection, Server, Setup, wait_for, wait_until};

use super::{assert_refused, await_rewrite, entries, fill, log_dir};

fn without_log() -> Setup {
    Setup::pinion(2).set("appendonly", "no")
}

#[test]
fn a_save_rule_needs_its_changes() {
    let setup = without_log().set("save", "1 3");
    let mut server = setup.start();
    let client = &mut server.connect();
    client.run("MSET a 1 b 2");
    assert_eq!(client.info_number("rdb_changes_since_last_save"), 2);
    client.run("SET c 3");
    client.wait_for_info("rdb_changes_since_last_save", 0);
    assert_eq!(client.info_number("rdb_saves"), 1);
    server.kill();
    server.start(&setup);
    server.connect().check("DBSIZE", "3");
}

#[test]
fn a_save_rule_counts_elements() {
    let setup = without_log().set("save", "1 100");
    let mut server = setup.start();
    let client = &mut server.connect();
    let members: String = (0..1000).map(|member| format!(" {member}")).collect();
    client.run(&format!("SADD set{members}"));
    client.wait_for_info("rdb_saves", 1);
    client.wait_for_info("rdb_changes_since_last_save", 0);
    server.kill();
    server.start(&setup);
    server.connect().check("SCARD set", "1000");
}

#[test]
fn flushed_keys_return_neither_from_the_snapshot_nor_from_a_running_save() {
    for flush in ["FLUSHALL", "FLUSHALL ASYNC", r#"EVAL "redis.call('FLUSHALL')" 0"#] {
        let mut server = without_log().start();
        let client = &mut server.connect();
        fill(client, 100, "v");
        for request in ["SAVE", "CONFIG SET rdb-key-save-delay 10000000", "BGSAVE", flush] {
            client.run(request);
        }
        client.run("CONFIG SET rdb-key-save-delay 0");
        client.wait_for_info("rdb_bgsave_in_progress", 0);
        assert_eq!(client.info("rdb_last_bgsave_status").unwrap(), "ok");
        server.kill();
        server.start(&without_log());
        server.connect().check("DBSIZE", "0");
    }
}

#[test]
fn a_replayed_flushall_leaves_the_snapshot_alone() {
    let mut server = Setup::pinion(2).start();
    server.connect().pipeline(["FLUSHALL", "SET k 1", "SAVE"]);
    for setup in [Setup::pinion(2), without_log()] {
        server.kill();
        server.start(&setup);
        server.connect().check("DBSIZE", "1");
    }
}

#[test]
fn a_rewrite_with_the_log_off_writes_one_to_start_from() {
    let mut server = without_log().set("save", "").start();
    let client = &mut server.connect();
    client.pipeline(["SET a 1", "BGREWRITEAOF"]);
    await_rewrite(client);
    client.pipeline(["SET b 1", "MULTI", "BGREWRITEAOF", "EXEC"]);
    client.wait_for_info("aof_rewrites", 2);
    await_rewrite(client);
    client.run("SET unlogged 1");
    assert_eq!(client.info_number("aof_enabled"), 0);
    server.kill();
    server.start(&Setup::pinion(2).set("appendonly", "yes"));
    server.connect().check("MGET a b unlogged", r#"["1", "1", nil]"#);
}

/// No snapshot that it takes itself can end before it is killed.
fn promoted_replica_that_was_killed(setup: &Setup) -> Server {
    let master = Setup::pinion(2).without_sync_delay().start();
    fill(&mut master.connect(), 100, "v");
    let mut replica = setup.start();
    let client = &mut replica.connect();
    client.pipeline(["SET old 1", "SAVE", "CONFIG SET rdb-key-save-delay 100000000"]);
    replica.follow(&master);
    client.wait_for_info("master_link_status", "up");
    client.run("REPLICAOF NO ONE");
    client.run("SET promoted 1");
    replica.kill();
    replica
}

#[test]
fn a_replica_has_its_masters_data_on_disk_as_soon_as_it_has_synced() {
    for (setup, has_last_write) in [(Setup::pinion(2), 1), (without_log(), 0)] {
        let mut server = promoted_replica_that_was_killed(&setup);
        server.start(&setup);
        let client = &mut server.connect();
        assert_eq!(client.integer("EXISTS promoted"), has_last_write);
        assert_eq!(client.integer("DBSIZE"), 100 + has_last_write);
    }
}

#[test]
fn a_shutdown_saves_as_the_rules_and_its_options_say() {
    let cases = [
        ("3600 1", "SHUTDOWN", "1"),
        ("3600 1", "SHUTDOWN NOSAVE", "0"),
        ("", "SHUTDOWN", "0"),
        ("", "SHUTDOWN SAVE", "1"),
    ];
    for (rules, request, survivors) in cases {
        let setup = without_log().set("save", rules);
        let mut server = setup.start();
        let client = &mut server.connect();
        client.run("SET k 1");
        client.send(request);
        client.check_closed();
        assert!(server.wait_for_exit().success());
        server.start(&setup);
        server.connect().check("DBSIZE", survivors);
    }
}

#[test]
fn a_pure_cache_writes_no_file() {
    let mut server = Setup::pinion(2).set("save", "").start();
    server.connect().run("SET k 1");
    server.stop();
    assert!(entries(server.dir()).is_empty());
}

#[test]
fn the_log_can_be_switched_on_and_off() {
    let mut server = without_log().start();
    let client = &mut server.connect();
    for request in ["SET a 1", "CONFIG SET appendonly yes", "SET b 1", "CONFIG SET appendonly no"] {
        client.run(request);
    }
    assert_eq!(client.info_number("aof_enabled"), 0);
    for request in ["DEL a", "SAVE", "SELECT 5", "CONFIG SET appendonly yes", "INCR c"] {
        client.run(request);
    }
    await_rewrite(client);
    client.check("INCR c", "2");
    let before = server.dump();
    server.kill();
    server.start(&Setup::pinion(3));
    server.dump().assert_same(&before);
}

#[test]
fn a_shutdown_waits_for_a_new_log_to_get_its_base() {
    let mut server = without_log().set("save", "").set("rdb-key-save-delay", 2000).start();
    let client = &mut server.connect();
    fill(client, 100, "v");
    client.run("CONFIG SET appendonly yes");
    client.run("SET last 1");
    server.restart(&Setup::pinion(2));
    server.connect().check("DBSIZE", "101");
}

#[test]
fn a_log_that_has_grown_is_rewritten() {
    let server = Setup::pinion(2).set("auto-aof-rewrite-min-size", "50kb").start();
    let client = &mut server.connect();
    client.pipeline((0..60).map(|_| format!("SET k {}", "v".repeat(1000))));
    client.wait_for_info("aof_rewrites", 1);
    await_rewrite(client);
    assert!(client.info_number("aof_current_size") < 20_000);
}

#[test]
fn clients_are_told_that_the_data_is_loading() {
    let mut server = Setup::pinion(2).start();
    let client = &mut server.connect();
    fill(client, 1000, "v");
    client.run("BGREWRITEAOF");
    await_rewrite(client);
    server.kill();

    server.spawn(&Setup::pinion(2).set("key-load-delay", 100_000));
    let client = &mut wait_for("the server listens", || Connection::open(server.address()).ok());
    assert_refused(client, "GET key:0", "LOADING");
    assert_refused(client, "SET key:0 w", "LOADING");
    assert_eq!(client.info_number("loading"), 1);
    wait_until("the load has a size", || client.info_number("loading_total_bytes") > 1000);
    server.restart(&Setup::pinion(2));
    server.connect().check("DBSIZE", "1000");
}

/// A server that has loaded its log's base, and whose replay of the records waits for CLIENT UNPAUSE.
fn halfway_through_loading() -> (Server, Connection) {
    let mut server = Setup::pinion(2).start();
    let client = &mut server.connect();
    fill(client, 20, "v");
    client.run("BGREWRITEAOF");
    await_rewrite(client);
    client.run("SET late 1");
    let setup = Setup::pinion(2).set("enable-debug-command", "yes");
    // On a loaded machine the base may be there before the pause is.
    for delay_micros in [50_000, 200_000, 1_000_000] {
        server.kill();
        server.spawn(&setup.clone().set("key-load-delay", delay_micros));
        let mut client = wait_for("the server listens", || Connection::open(server.address()).ok());
        client.run("CLIENT PAUSE 600000 WRITE");
        if client.info_number("rdb_last_load_keys_loaded") == 0 {
            client.wait_for_info("rdb_last_load_keys_loaded", 20);
            return (server, client);
        }
    }
    panic!("the load could not be paused");
}

#[test]
fn what_an_operator_does_during_the_load_neither_ends_it_nor_is_lost() {
    let (server, mut client) = halfway_through_loading();
    // The replay opens its feed a moment after the base is in place.
    for _ in 0..100 {
        client.check("CLIENT KILL USER default", "0");
    }
    assert_eq!(client.info_number("connected_clients"), 1);
    assert_refused(&mut client, "DEBUG RELOAD", "LOADING");
    assert!(!server.dir().join("dump.rdb").exists());
    client.check("CONFIG SET appendfsync always", "+OK");
    client.run("CLIENT UNPAUSE");
    client.wait_for_info("loading", 0);
    client.check("DBSIZE", "21");
    for _ in 0..3 {
        client.run("INCR late");
        assert_eq!(client.info_number("aof_unsynced_records"), 0);
    }
}

/// A host may refuse a thread, as under a limit on processes, which does not bind a test run by root.
#[test]
fn a_background_save_needs_no_new_thread() {
    let mut server = without_log().set("rdb-key-save-delay", 100_000_000).start();
    let client = &mut server.connect();
    let mut thread_ids = || -> BTreeSet<_> {
        server.process().inspect().tasks().unwrap().flatten().map(|task| task.tid).collect()
    };
    client.run("SET k v");
    let earlier = thread_ids();
    client.run("BGSAVE");
    assert_eq!(client.info_number("rdb_bgsave_in_progress"), 1);
    assert!(thread_ids().is_subset(&earlier));
}

#[test]
fn a_small_data_set_takes_little_disk() {
    let mut server = Setup::pinion(16).start();
    let used_kib = |server: &_| {
        let blocks = entries(&log_dir(server)).into_iter().filter_map(|path| path.metadata().ok());
        blocks.map(|metadata| metadata.blocks() / 2).sum::<u64>()
    };
    (0..32).for_each(|_| fill(&mut server.connect(), 20, "v"));
    assert!(used_kib(&server) <= 2048, "{} KiB", used_kib(&server));
    server.stop();
    assert!(used_kib(&server) <= 128, "{} KiB", used_kib(&server));
}
