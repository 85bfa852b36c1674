//! The way from a Redis 6.2 cluster that has a password to Pinion, and back.

use pinion_tests::cluster::{self, Node, Writer, settle, under_traffic};
use pinion_tests::{Program, Setup, wait_until};

use super::{TIMEOUT_MS, run};

const PASSWORD: &str = "secret";

/// Runs Redis 6.2's own `redis-cli --cluster`.
#[track_caller]
fn manage(arguments: &str) -> String {
    run(Program::Redis6.tool("cli"), &format!("-a {PASSWORD} --cluster {arguments} --cluster-yes"))
}

/// The barrier keeps a new replica from moving to a master whose own has just been removed.
fn member(setup: Setup) -> Setup {
    setup.with_password(PASSWORD).set("cluster-migration-barrier", 9)
}

fn redis() -> Setup {
    member(Setup::redis6())
}

fn pinion() -> Setup {
    member(Setup::pinion(1))
}

/// Replaces masters 0 to 2 and then replica 3, which follows master 0. The nodes that leave are kept
/// in `gone`, so that no client finds a closed connection.
fn replace_all(nodes: &mut [Node], setup: &Setup, gone: &mut Vec<Node>) {
    for index in [3, 0, 1, 2] {
        let node = Node::start(setup, TIMEOUT_MS);
        let master = &nodes[index % 3];
        let role = format!("--cluster-slave --cluster-master-id {}", master.id);
        manage(&format!("add-node {} {} {role}", node.address, master.address));
        node.catch_up_with(master);
        settle(nodes.iter().chain([&node]));
        if index < 3 {
            node.take_over_from(master);
            // Redis 6.2.6 goes on holding the failover's writers until its pause has timed out.
            master.connect().run("CLIENT UNPAUSE");
            settle(nodes.iter().chain([&node]));
        }
        if index == 0 {
            // Redis 6.2 stays with the old master if it hears from that first, and `del-node` would
            // then give it to some other shard.
            let mut sibling = nodes[3].connect();
            if sibling.info("pinion_version").is_none() {
                sibling.wait_for_reply(&format!("CLUSTER REPLICATE {}", node.id), "+OK");
            }
            nodes[3].catch_up_with(&node);
        }
        manage(&format!("del-node {} {}", node.address, nodes[index].id));
        gone.push(std::mem::replace(&mut nodes[index], node));
    }
}

#[test]
fn a_cluster_is_replaced_node_by_node_and_back() {
    let mut nodes = cluster::create(&vec![redis(); 4], 3, TIMEOUT_MS);
    let mut gone = Vec::new();
    let fill =
        ["HSET {b}hash f v", "XADD {b}stream 1-1 f v", "ZADD {b}zset 1 m", "SET {b}t 1 EX 9000"];
    nodes[0].connect().pipeline(fill);
    let writer = Writer::start(&nodes, "key");
    for (setup, is_pinion) in [(pinion(), true), (redis(), false)] {
        replace_all(&mut nodes, &setup, &mut gone);
        assert!(nodes.iter().all(|it| it.connect().info("pinion_version").is_some() == is_pinion));
        if is_pinion {
            assert!(nodes.iter().all(|node| node.cluster_info("cluster_unproven_nodes") == 0));
        }
    }
    let count = writer.finish() + fill.len();
    let report = manage(&format!("check {}", nodes[0].address));
    assert!(report.contains(&format!("{count} keys in 3 masters")), "{report}");
    let mut master = nodes[0].connect();
    master.check("HGET {b}hash f", "\"v\"");
    master.check("XRANGE {b}stream - +", r#"[["1-1", ["f", "v"]]]"#);
    master.check("ZSCORE {b}zset m", "\"1\"");
    assert!(master.integer("TTL {b}t") > 8000);
    nodes[3].catch_up_with(&nodes[0]);
    assert_eq!(nodes[3].connect().integer("DBSIZE"), master.integer("DBSIZE"));
}

#[test]
fn a_master_joins_only_once_it_is_introduced_and_is_then_given_slots() {
    let mut nodes: Vec<_> = (0..3).map(|_| Node::start(&pinion(), TIMEOUT_MS)).collect();
    let addresses: Vec<_> = nodes.iter().map(|node| node.address.to_string()).collect();
    manage(&format!("create {}", addresses.join(" ")));
    settle(&nodes);

    let newcomer = Node::start(&redis(), TIMEOUT_MS);
    manage(&format!("add-node {} {}", newcomer.address, nodes[0].address));
    wait_until("it has been answered", || newcomer.view_of(&nodes[0]).is_some());
    assert_eq!(nodes[0].cluster_info("cluster_known_nodes"), 3);
    let advice = format!("CLUSTER MEET 127.0.0.1 {}", newcomer.address.port());
    assert!(nodes[0].server.log().contains(&advice));
    nodes[0].meet(&newcomer);
    nodes.push(newcomer);
    settle(&nodes);
    assert_eq!(nodes[1].cluster_info("cluster_unproven_nodes"), 1);

    // These are in slot 0.
    nodes[0].connect().pipeline(["RPUSH {06S}list a b", "SADD {06S}set x", "XADD {06S}s 1-1 f v"]);
    under_traffic(&nodes, 20, || {
        let sides = format!("--cluster-from {} --cluster-to {}", nodes[0].id, nodes[3].id);
        manage(&format!("reshard {} {sides} --cluster-slots 2", nodes[0].address));
    });
    nodes[3].connect().check("LRANGE {06S}list 0 -1", r#"["a", "b"]"#);
    nodes[3].connect().check("CLUSTER COUNTKEYSINSLOT 0", "3");
}

#[test]
fn migrate_keeps_a_key_that_the_target_cannot_hold() {
    let source = Setup::pinion(2).start();
    let target = Setup::redis6().start();
    let mut client = source.connect();
    client.pipeline(["HSET plain f v", "HSET timed f v", "HEXPIRE timed 1000 FIELDS 1 f"]);
    let migrate =
        |keys: &str| format!("MIGRATE 127.0.0.1 {} \"\" 0 30000 KEYS {keys}", target.port());
    let refusal = client.call(&migrate("plain timed")).to_string();
    assert!(refusal.starts_with("-ERR") && refusal.contains("hash field TTLs"), "{refusal}");
    client.check("KEYS *", r#"["timed"]"#);
    target.connect().check("HGETALL plain", r#"["f", "v"]"#);
}
