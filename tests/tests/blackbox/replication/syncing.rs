//! Full and partial syncs.

use pinion_tests::{Server, Setup};

use super::{durable, pair, volatile, write_some};

#[test]
fn replicas_that_arrive_together_share_a_snapshot() {
    let setup = volatile(3).set("repl-diskless-sync-delay", 1000);
    let master = setup.set("repl-diskless-sync-max-replicas", 2).start();
    master.connect().pipeline(["DEBUG POPULATE 3000", "HSET h f v", "HEXPIRE h 9999 FIELDS 1 f"]);
    let replicas = [1, 4].map(|threads| volatile(threads).replica_of(&master).start());
    write_some(&master);
    replicas.iter().for_each(|replica| replica.assert_mirrors(&master));
    assert_eq!(master.log().matches("Starting BGSAVE for SYNC").count(), 1);
}

#[test]
fn a_replica_serves_its_old_data_until_a_snapshot_has_arrived_whole() {
    let mut master = volatile(2).set("rdb-key-save-delay", 1_000_000).start();
    master.connect().run("DEBUG POPULATE 1000");
    let replica = volatile(2).start();
    let mut client = replica.connect();
    client.run("SET old 1");
    replica.follow(&master);
    client.wait_for_info("master_sync_in_progress", 1);
    client.check("KEYS *", r#"["old"]"#);
    master.kill();
    client.wait_for_info("master_sync_in_progress", 0);
    client.check("KEYS *", r#"["old"]"#);
}

#[test]
fn a_full_sync_survives_the_death_of_the_replica() {
    let master = volatile(2).set("repl-diskless-sync", "no").start();
    write_some(&master);
    let mut replica = durable(3).start();
    replica.connect().run("SET old 1");
    replica.follow(&master);
    replica.catch_up_with(&master);
    write_some(&master);
    master.connect().check("WAITAOF 0 1 0", "[0, 1]");
    replica.kill();
    replica.start(&durable(2));
    master.dump().assert_same(&replica.dump());
}

#[test]
fn a_full_sync_ends_a_save_of_the_old_data() {
    let master = volatile(1).start();
    let replica = durable(2).start();
    let mut client = replica.connect();
    client.pipeline(["SET old 1", "CONFIG SET rdb-key-save-delay 1000000000", "BGSAVE"]);
    replica.follow(&master);
    client.wait_for_info("master_link_status", "up");
    client.wait_for_info("rdb_bgsave_in_progress", 0);
    assert!(!replica.log().contains("DB saved on disk"));
}

#[test]
fn a_dropped_link_goes_on_while_the_backlog_lasts() {
    let (master, replica) = pair(&volatile(2).set("repl-backlog-size", "16kb"), &volatile(3));
    write_some(&master);
    replica.catch_up_with(&master);
    replica.connect().check("CLIENT KILL TYPE master", "1");
    // The stream does not select this database again.
    master.connect().pipeline(["SELECT 2", "INCR n"]);
    replica.assert_mirrors(&master);
    assert_eq!(master.sync_counts(), (1, 1));

    let mut client = master.connect();
    client.pipeline(["CONFIG SET requirepass secret", "CLIENT KILL TYPE replica"]);
    client.run(&format!("SET long {}", "x".repeat(60_000)));
    client.call_words(&["CONFIG", "SET", "requirepass", ""]);
    replica.assert_mirrors(&master);
    assert_eq!(master.sync_counts(), (2, 1));
}

fn restart_both(setup: Setup) {
    let (mut master, mut replica) = pair(&setup, &setup);
    write_some(&master);
    replica.catch_up_with(&master);
    replica.stop();
    master.connect().pipeline(["SELECT 2", "INCR n"]);
    replica.start(&setup.clone().replica_of(&master));
    replica.assert_mirrors(&master);
    assert_eq!(master.sync_counts(), (1, 1));

    master.connect().run("SET brief 1 PX 100");
    master.restart(&setup);
    write_some(&master);
    master.connect().wait_for_reply("EXISTS brief", "0");
    replica.assert_mirrors(&master);
    replica.connect().check("DBSIZE", "0");
    assert_eq!(master.sync_counts(), (0, 1));
}

#[test]
fn a_clean_restart_with_the_log_needs_no_full_sync() {
    restart_both(durable(2).set("save", "").set("appendonly", "yes"));
}

#[test]
fn a_clean_restart_with_a_snapshot_needs_no_full_sync() {
    restart_both(durable(2).set("appendonly", "no"));
}

#[test]
fn a_position_is_void_once_the_log_has_gone_on() {
    let (master, mut replica) = pair(&volatile(2), &durable(2));
    let setup = durable(2).replica_of(&master);
    replica.restart(&setup);
    write_some(&master);
    replica.catch_up_with(&master);
    replica.connect().pipeline(["REPLICAOF NO ONE", "SET own write"]);
    replica.kill();
    replica.start(&setup);
    replica.assert_mirrors(&master);
    assert_eq!(master.sync_counts(), (2, 1));
}

#[test]
fn a_chain_follows_a_promotion_without_a_full_sync() {
    let (head, middle) = pair(&volatile(1), &volatile(2));
    write_some(&head);
    middle.catch_up_with(&head);
    let tail = volatile(3).replica_of(&middle).start();
    tail.catch_up_with(&head);
    head.connect().pipeline(["SELECT 2", "INCR n"]);
    tail.assert_mirrors(&head);

    middle.connect().check("REPLICAOF NO ONE", "+OK");
    write_some(&middle);
    head.follow(&middle);
    [&head, &tail].into_iter().for_each(|server: &Server| server.assert_mirrors(&middle));
    assert_eq!(middle.sync_counts(), (1, 2));
}

#[test]
fn a_replica_authenticates_and_announces_itself() {
    let master = volatile(1).start();
    let mut client = master.connect();
    client.run("ACL SETUSER copier on >secret +psync +replconf +ping");
    client.run("SET k v");
    let setup = volatile(1).set("masteruser", "copier").set("masterauth", "wrong");
    let setup = setup.set("replica-announce-ip", "replica.test").set("replica-announce-port", 7);
    let replica = setup.args(["--replicaof", "localhost", &master.port().to_string()]).start();
    pinion_tests::wait_until("the replica says why it fails", || {
        replica.log().contains("WRONGPASS")
    });
    replica.connect().run("CONFIG SET masterauth secret");
    replica.assert_mirrors(&master);
    assert!(client.info("slave0").unwrap().starts_with("ip=replica.test,port=7,"));
}

#[test]
fn a_killed_replica_resumes_partially_whatever_its_log_ends_with() {
    let master = Setup::pinion(2).without_sync_delay().start();
    let setup = Setup::pinion(2).replica_of(&master);
    let (mut replica, mut client) = (setup.start(), master.connect());
    let endings: [&[&str]; 4] = [
        &[],
        &["SELECT 3", "INCR count"],
        &["MULTI", "INCR count", "SELECT 4", "INCR count", "EXEC", "INCR count"],
        &["INCR count"],
    ];
    for (requests, round) in endings.into_iter().zip(1..) {
        replica.catch_up_with(&master);
        client.pipeline(requests);
        replica.catch_up_with(&master);
        if round == 4 {
            replica.connect().run("BGREWRITEAOF");
            replica.connect().wait_for_info("aof_rewrite_in_progress", 0);
        }
        replica.kill();
        // The stream does not select the database again.
        client.run("INCR count");
        replica.start(&setup);
        replica.assert_mirrors(&master);
        assert_eq!(master.sync_counts(), (1, round));
    }
}
