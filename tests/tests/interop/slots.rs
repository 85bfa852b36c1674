//! Real cluster clients, and moving slots and keys between Pinion and its peers.

use std::path::Path;
use std::process::Command;

use pinion_tests::cluster::{self, Node, add_replica, key_counts, settle, under_traffic};
use pinion_tests::{Program, Setup, Tool};

use crate::clients::complete;

fn three_masters() -> Vec<Node> {
    cluster::masters(&[Setup::pinion(2), Setup::pinion(1), Setup::pinion(1)])
}

fn run_workload(interpreter: &str, script: &str) {
    let (nodes, mut command) = (three_masters(), Command::new(interpreter));
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("clients").join(script));
    command.arg(nodes[0].server.port().to_string());
    complete(command);
}

#[test]
fn redis_py() {
    run_workload("python3", "python/redis_py_cluster_workload.py");
}

#[test]
fn ioredis() {
    run_workload("node", "node/ioredis-cluster-workload.js");
}

#[test]
fn redis_benchmark() {
    let (nodes, mut command) = (three_masters(), Command::new(Program::Redis.tool("benchmark")));
    command.args(["--cluster", "-h", "127.0.0.1", "-p", &nodes[0].server.port().to_string()]);
    command.args(["-t", "set,get,lpush,mset", "-n", "600", "-r", "1000", "-c", "6", "--csv"]);
    assert!(complete(command).output().contains("\"MSET (10 keys)\""));
    assert!(key_counts(&nodes).iter().all(|&count| count > 0));
    (0..3)
        .for_each(|index| assert_eq!(nodes[index].connect().info_number("total_error_replies"), 0));
}

/// Slots 0 to 39 go to the peer and back with `redis-cli`, and the last eight go there with `pinion`.
/// The peer has a Pinion replica.
fn reshard_both_ways(peer: Program) {
    let mut nodes = cluster::masters(&[Setup::pinion(2), Setup::new(peer)]);
    add_replica(&mut nodes, 1, &Setup::pinion(2));
    let mut pinion = nodes[0].connect();
    pinion.pipeline(["SET {06S} zero", "SET {42163} last"]);
    pinion.pipeline((0..250).map(|number| format!("RPUSH {{06S}}{number} a b")));
    pinion.pipeline(["HSET {06S}hash f v", "HEXPIREAT {06S}hash 4000000000 FIELDS 1 f"]);
    let reshard = |from: usize, to: usize| {
        let mut command = Command::new(peer.tool("cli"));
        command.args(["--cluster", "reshard", &nodes[0].address.to_string(), "--cluster-yes"]);
        command.args(["--cluster-from", &nodes[from].id, "--cluster-to", &nodes[to].id]);
        command.args(["--cluster-slots", "40"]);
        complete(command);
        // The next run refuses to start while the replica has yet to hear of this one.
        settle(&nodes);
        nodes[to].connect().check("CLUSTER COUNTKEYSINSLOT 0", "252");
        nodes[to].connect().check("HEXPIRETIME {06S}hash FIELDS 1 f", "[4000000000]");
    };
    under_traffic(&nodes, 500, || {
        reshard(0, 1);
        reshard(1, 0);
        let weights = [(0, 1023), (1, 1025)]
            .map(|(index, weight)| format!("--weight={}={weight}", nodes[index].address));
        let report =
            Tool::new(["cluster", "rebalance", &nodes[1].address.to_string()]).args(weights).run();
        assert!(report.contains("key by key") && report.contains("Moved 8 slots"), "{report}");
    });
    assert_eq!(key_counts(&nodes[..2]).iter().sum::<i64>(), 753);
    nodes[1].connect().check("GET {42163}", "\"last\"");
    nodes[2].catch_up_with(&nodes[1]);
    assert_eq!(key_counts(&nodes[2..]), key_counts(&nodes[1..2]));
    assert_eq!(nodes[1].connect().info_number("sync_full"), 1);
}

#[test]
fn resharding_with_redis() {
    reshard_both_ways(Program::Redis);
}

#[test]
fn resharding_with_valkey() {
    reshard_both_ways(Program::Valkey);
}

#[test]
fn migrate_outside_a_cluster() {
    let (pinion, redis) =
        (Setup::pinion(4).start(), Setup::redis().set("requirepass", "secret").start());
    let (mut source, mut target) = (pinion.connect(), redis.connect());
    let migrate = |rest: &str| format!("MIGRATE 127.0.0.1 {} \"\" 3 30000 {rest}", redis.port());
    source.pipeline(["SET a 1 EX 1000", "SET b 2", "SADD c x"]);
    target.pipeline(["AUTH secret", "SELECT 3", "SET b taken"]);
    let refusal = |reason: &str| format!("-ERR Target instance replied with error: {reason}");
    source.check(&migrate("KEYS a"), &refusal("NOAUTH Authentication required."));
    source.check(
        &migrate("AUTH secret KEYS a b"),
        &refusal("BUSYKEY Target key name already exists."),
    );
    source.check("MGET a b", "[nil, \"2\"]");
    assert_eq!(source.info_number("migrate_cached_sockets"), 1);
    target.check("CLIENT KILL TYPE normal", "1");
    source.check(&migrate("COPY REPLACE AUTH2 default secret KEYS a b c"), "+OK");
    source.check("EXISTS b c", "2");
    target.check("MGET a b", "[\"1\", \"2\"]");
    assert!(target.integer("TTL a") > 800);
}
