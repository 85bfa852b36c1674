//! Changes of role.

use std::thread;

use pinion_tests::{Setup, wait_for};
use rustix::process::Signal;

use super::{pair, volatile};

const READ_ONLY: &str = "-READONLY You can't write against a read only replica.";

#[test]
fn blocked_clients_are_released_when_their_master_turns_replica() {
    let (old, new) = (volatile(4).start(), volatile(1).start());
    let mut waiters = ["BLPOP a b c 0", "WAIT 1 0"].map(|request| {
        let mut waiter = old.connect();
        waiter.send(request);
        waiter
    });
    let mut client = old.connect();
    client.wait_for_info("blocked_clients", 2);
    old.follow(&new);
    for waiter in &mut waiters {
        assert!(waiter.receive().to_string().starts_with("-UNBLOCKED"));
    }
    client.check("SET k v", READ_ONLY);
    let address = format!("127.0.0.1 {}", new.port());
    client.check(&format!("SLAVEOF {address}"), "+OK Already connected to specified master");
    client.check("CONFIG GET replicaof", &format!(r#"["replicaof", "{address}"]"#));
    client.wait_for_reply(
        "ROLE",
        &format!(r#"["slave", "127.0.0.1", {}, "connected", 0]"#, new.port()),
    );
}

#[test]
fn failover_loses_no_acknowledged_write() {
    let (old, new) = pair(&volatile(2), &volatile(3));
    let acknowledged = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut client = old.connect();
            std::iter::from_fn(|| client.call("INCR n").as_integer()).last().unwrap()
        });
        new.connect().wait_for_reply("EXISTS n", "1");
        old.connect().check(&format!("FAILOVER TO 127.0.0.1 {}", new.port()), "+OK");
        writer.join().unwrap()
    });
    new.connect().check("INCR n", &(acknowledged + 1).to_string());
    old.assert_mirrors(&new);
    assert_eq!(new.sync_counts(), (0, 1));
}

#[test]
fn a_failover_that_times_out_or_is_aborted_leaves_a_master() {
    let (master, mut replica) = pair(&volatile(2), &volatile(1));
    replica.process().signal(Signal::STOP);
    let mut client = master.connect();
    client.run("SET k 1");
    client.check("FAILOVER TIMEOUT 10", "+OK");
    client.check("INCR k", "2");
    client.check("FAILOVER", "+OK");
    client.check("REPLICAOF NO ONE", "-ERR REPLICAOF not allowed while failing over.");
    client.check("FAILOVER ABORT", "+OK");
    client.check("INCR k", "3");

    client.check(&format!("FAILOVER TO 127.0.0.1 {} FORCE TIMEOUT 10", replica.port()), "+OK");
    client.wait_for_info("master_failover_state", "failover-in-progress");
    replica.kill();
    client.wait_for_reply("INCR k", "4");
}

#[test]
fn writes_need_enough_replicas() {
    let master = volatile(2).set("min-replicas-to-write", 1).start();
    let (mut client, refusal) =
        (master.connect(), "-NOREPLICAS Not enough good replicas to write.");
    client.check("SET k v", refusal);
    let mut replica = volatile(1).replica_of(&master).start();
    client.wait_for_reply("SET k v", "+OK");
    replica.kill();
    client.wait_for_reply("SET k v", refusal);
}

#[test]
fn a_replica_passes_on_its_masters_messages_but_not_its_own_writes() {
    let (head, middle) = pair(&volatile(1), &volatile(2).set("replica-read-only", "no"));
    let tail = volatile(2).replica_of(&middle).start();
    tail.catch_up_with(&head);
    let mut subscriber = tail.connect();
    subscriber.run("SUBSCRIBE news");
    middle.connect().pipeline(["SET local 1", "PUBLISH news local"]);
    head.connect().run("PUBLISH news global");
    subscriber.check_next(r#"["message", "news", "global"]"#);
    tail.assert_mirrors(&head);
}

#[test]
fn what_a_promoting_transaction_writes_reaches_the_other_replicas() {
    for appendonly in ["yes", "no"] {
        let writable = volatile(4).set("replica-read-only", "no").set("appendonly", appendonly);
        let (mut old, new) = pair(&volatile(2).set("repl-ping-replica-period", 3600), &writable);
        let other = volatile(2).replica_of(&old).start();
        other.catch_up_with(&old);
        old.connect().pipeline(["SELECT 1", "MSET gone 1 kept 1"]);
        [&new, &other].iter().for_each(|replica| replica.catch_up_with(&old));
        old.kill();
        let promotion = ["REPLICAOF NO ONE", "DEL gone", "INCR kept", "SELECT 2", "INCR n"];
        new.connect().pipeline([&["SELECT 1", "MULTI"], &promotion[..], &["EXEC"]].concat());
        other.follow(&new);
        other.assert_mirrors(&new);
        assert_eq!(new.sync_counts(), (0, 1));
    }
}

#[test]
fn the_servers_log_shows_its_role() {
    let master = Setup::pinion(1).start();
    let server = Setup::pinion(1).set("enable-debug-command", "yes").start();
    let client = &mut server.connect();
    for (target, letter) in [(format!("127.0.0.1 {}", master.port()), 'S'), ("NO ONE".into(), 'M')]
    {
        client.run(&format!("REPLICAOF {target}"));
        client.run(&format!("DEBUG LOG as-{letter}"));
        let log = wait_for("the line is logged", || {
            let log = server.log();
            log.lines().find(|line| line.ends_with(&format!("as-{letter}"))).map(String::from)
        });
        assert!(log.contains(&format!(":{letter} ")), "{log}");
    }
}
