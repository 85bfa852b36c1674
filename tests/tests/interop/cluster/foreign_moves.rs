//! Pinion beside the atomic slot moves of Redis and Valkey: as a replica of either side, and as a side.

use pinion_tests::cluster::{self, Node, add_replica, settle};
use pinion_tests::{Dump, Program, Setup, Tool, wait_until};

/// They start as the first master's. `{b}` is in slot 3300, and the others stay empty.
const SLOTS: &str = "3290 3310";
const SLOT_COUNT: u64 = 21;

/// Large collections travel as commands, and small ones as payloads.
const FILL: &str = r#"EVAL "for _, size in ipairs{3, 600} do for i = 1, size do
        redis.call('RPUSH', '{b}list' .. size, i)
        redis.call('SADD', '{b}set' .. size, i)
        redis.call('ZADD', '{b}zset' .. size, i / 7, i)
        redis.call('HSET', '{b}hash' .. size, i, i)
        redis.call('XADD', '{b}stream' .. size, i, 'f', i)
        redis.pcall('ARSET', '{b}array' .. size, i * 3, i)
    end
    redis.call('HEXPIREAT', '{b}hash' .. size, 4000000000, 'FIELDS', 1, 2)
    redis.call('XGROUP', 'CREATE', '{b}stream' .. size, 'g', 0)
    redis.call('XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', 2, 'STREAMS', '{b}stream' .. size, '>')
    redis.call('SET', '{b}text' .. size, size, 'EXAT', 4000000000)
    end" 1 {b}"#;

fn two_masters(peer: Program) -> Vec<Node> {
    let setup = Setup::new(peer).set("appendonly", "yes");
    cluster::masters(&[setup.clone(), setup])
}

fn start_move(peer: Program, source: &Node, target: &Node) {
    let (node, request) = match peer {
        Program::Redis => (target, format!("CLUSTER MIGRATION IMPORT {SLOTS}")),
        _ => (source, format!("CLUSTER MIGRATESLOTS SLOTSRANGE {SLOTS} NODE {}", target.id)),
    };
    node.connect().run(&request);
}

/// Starts a move that would take minutes.
fn start_endless_move(peer: Program, source: &Node, target: &Node) {
    let mut client = source.connect();
    // They are long, so that none waits in a buffer for the next.
    client.pipeline((0..100).map(|number| format!("SETRANGE {{b}}{number} 70000 x")));
    client.pipeline((0..4000).map(|number| format!("SETRANGE {{b}}short{number} 2000 x")));
    client.run("CONFIG SET rdb-key-save-delay 30000");
    start_move(peer, source, target);
}

/// With the keys that are hidden from clients.
fn stored_keys(node: &Node) -> u64 {
    let keyspace = node.connect().info("db0").unwrap_or("keys=0".into());
    keyspace.split(['=', ',']).nth(1).unwrap().parse().unwrap()
}

fn wait_for_stored(node: &Node, count: u64) {
    wait_until(&format!("{count} keys are stored"), || stored_keys(node) == count);
}

fn assert_one_full_sync(master: &Node) {
    assert_eq!(master.connect().info_number("sync_full"), 1);
}

fn replace_master(nodes: &mut [Node], master: usize, replica: usize) {
    nodes[master].server.kill();
    nodes[replica].connect().check("CLUSTER FAILOVER TAKEOVER", "+OK");
    wait_until("the replica takes over", || nodes[replica].is_master());
}

fn follow_there_and_back(peer: Program) {
    let mut nodes = two_masters(peer);
    (0..2).for_each(|master| add_replica(&mut nodes, master, &Setup::pinion(2)));
    nodes[0].connect().run(FILL);
    let count = stored_keys(&nodes[0]);
    for (source, target) in [(0, 1), (1, 0)] {
        start_move(peer, &nodes[source], &nodes[target]);
        wait_until("the slots have moved", || nodes[target].connect().integer("DBSIZE") > 0);
        settle(&nodes);
        wait_for_stored(&nodes[source + 2], 0);
        wait_for_stored(&nodes[target + 2], count);
        nodes[target + 2].catch_up_with(&nodes[target]);
        let mut reader = nodes[target + 2].connect();
        reader.run("READONLY");
        Dump::read(&mut reader).assert_same(&nodes[target].server.dump());
    }
    for (master, replica) in nodes.iter().zip(&nodes[2..]) {
        assert_eq!(master.server.sync_counts(), (1, 0));
        assert!(!replica.server.log().contains("is skipped"));
    }
    // Their append-only files tell of the moves too.
    for (node, keys) in [(0, count), (1, 0)] {
        nodes[node].server.stop();
        let report =
            Tool::new(["check", "--appendonly", "yes"]).arg(nodes[node].server.dir()).run();
        assert!(report.contains(&format!(" {keys} keys")), "{report}");
    }
}

#[test]
fn replicas_follow_redis_s_moves() {
    follow_there_and_back(Program::Redis);
}

#[test]
fn replicas_follow_valkey_s_moves() {
    follow_there_and_back(Program::Valkey);
}

/// The replica learns of the import from the stream or, if it `is_late`, from its snapshot.
fn promote_during_import(peer: Program, is_late: bool) {
    let mut nodes = two_masters(peer);
    nodes[1].connect().run("SET {a}own 1");
    if !is_late {
        add_replica(&mut nodes, 1, &Setup::pinion(2));
    }
    start_endless_move(peer, &nodes[0], &nodes[1]);
    if is_late {
        wait_until("the import has begun", || {
            nodes[1].connect().info("cmdstat_set").is_some_and(|it| !it.starts_with("calls=1,"))
        });
        add_replica(&mut nodes, 1, &Setup::pinion(2));
    }
    wait_until("keys arrive", || stored_keys(&nodes[2]) > 1 + SLOT_COUNT);
    nodes[2].connect().check("DBSIZE", "1");

    settle(&nodes);
    // A replica that is killed just after its sync may need another.
    assert_one_full_sync(&nodes[1]);
    nodes[2].server.kill();
    nodes[2].revive();
    nodes[2].catch_up_with(&nodes[1]);
    replace_master(&mut nodes, 1, 2);
    wait_for_stored(&nodes[2], 1);
    nodes[2].connect().check("KEYS *", r#"["{a}own"]"#);
}

#[test]
fn a_promoted_replica_drops_redis_s_unfinished_import() {
    [false, true].into_iter().for_each(|is_late| promote_during_import(Program::Redis, is_late));
}

#[test]
fn a_promoted_replica_drops_valkey_s_unfinished_import() {
    [false, true].into_iter().for_each(|is_late| promote_during_import(Program::Valkey, is_late));
}

#[test]
fn a_manual_failover_during_an_import_leaves_nothing_on_either_node() {
    for peer in [Program::Redis, Program::Valkey] {
        let mut nodes = two_masters(peer);
        nodes[1].connect().run("SET {a}own 1");
        add_replica(&mut nodes, 1, &Setup::pinion(2));
        start_endless_move(peer, &nodes[0], &nodes[1]);
        wait_until("keys arrive", || stored_keys(&nodes[2]) > 1 + SLOT_COUNT);
        nodes[2].take_over_from(&nodes[1]);
        wait_for_stored(&nodes[2], 1);
        nodes[1].catch_up_with(&nodes[2]);
        nodes[1].connect().check("CLUSTER COUNTKEYSINSLOT 3300", "0");
        assert_eq!(nodes[2].server.sync_counts(), (0, 1), "{peer:?}");
    }
}

#[test]
fn a_cancelled_import_does_not_cost_the_keys_that_come_one_by_one_afterwards() {
    for (peer, canceller, cancel) in [
        (Program::Redis, 1, "CLUSTER MIGRATION CANCEL ALL"),
        (Program::Valkey, 0, "CLUSTER CANCELSLOTMIGRATIONS"),
    ] {
        let mut nodes = two_masters(peer);
        add_replica(&mut nodes, 1, &Setup::pinion(2));
        start_endless_move(peer, &nodes[0], &nodes[1]);
        wait_until("keys arrive", || stored_keys(&nodes[2]) > SLOT_COUNT);
        nodes[canceller].connect().run(cancel);
        wait_for_stored(&nodes[2], 0);

        let mut target = nodes[1].connect();
        target.wait_for_reply(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", nodes[0].id), "+OK");
        target.pipeline(["ASKING", "SET {b}only 1"]);
        nodes[2].catch_up_with(&nodes[1]);
        assert_one_full_sync(&nodes[1]);
        replace_master(&mut nodes, 1, 2);
        nodes[2].connect().check("KEYS *", r#"["{b}only"]"#);
    }
}

#[test]
fn a_promoted_replica_drops_what_redis_has_given_away_and_not_trimmed() {
    let mut nodes = two_masters(Program::Redis);
    add_replica(&mut nodes, 0, &Setup::pinion(2));
    // The pause puts off the trimming, and not the move.
    nodes[0].connect().pipeline(["SET {b}moved 1", "SET {06S}own 1", "CLIENT PAUSE 600000 WRITE"]);
    start_move(Program::Redis, &nodes[0], &nodes[1]);
    nodes[1].connect().wait_for_reply("GET {b}moved", r#""1""#);
    settle(&nodes);
    nodes[2].catch_up_with(&nodes[0]);
    assert_eq!(stored_keys(&nodes[2]), 2);
    assert_one_full_sync(&nodes[0]);
    replace_master(&mut nodes, 0, 2);
    wait_for_stored(&nodes[2], 1);
    nodes[2].connect().check("KEYS *", r#"["{06S}own"]"#);
}

#[test]
fn a_move_between_pinion_and_another_make_fails_and_says_why() {
    for peer in [Program::Redis, Program::Valkey] {
        let nodes = cluster::masters(&[Setup::pinion(2), Setup::new(peer)]);
        let [mut pinion, mut other] = [0, 1].map(|index| nodes[index].connect());
        pinion.run("SET {b} 1");
        other.run("SET {a} 2");
        pinion.check(
            "CLUSTER MIGRATION IMPORT 15495 15495",
            "-ERR The source is not a Pinion node. Move its slots with SETSLOT",
        );
        pinion.check(
            &format!("CLUSTER MIGRATESLOTS SLOTSRANGE {SLOTS} NODE {}", nodes[1].id),
            "-ERR The target is not a Pinion node. Move the slots with SETSLOT",
        );
        let (request, status) = match peer {
            Program::Redis => {
                (format!("CLUSTER MIGRATION IMPORT {SLOTS}"), "CLUSTER MIGRATION STATUS ALL")
            }
            _ => (
                format!("CLUSTER MIGRATESLOTS SLOTSRANGE 15495 15495 NODE {}", nodes[0].id),
                "CLUSTER GETSLOTMIGRATIONS",
            ),
        };
        other.run(&request);
        wait_until("the peer shows the reason", || {
            other.run(status).to_string().contains("slots atomically only")
        });
        pinion.check("GET {b}", r#""1""#);
        other.check("GET {a}", r#""2""#);
    }
}
