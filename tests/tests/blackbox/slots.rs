//! Redirections. `{b}` is slot 3300, on the first of two masters, and `{a}` is 15495, on the second.

use pinion_tests::cluster::{self, Node, PATIENT_MS, add_replica};
use pinion_tests::{Connection, Setup, Value};

const TRY_AGAIN: &str = "-TRYAGAIN Multiple keys request during rehashing of slot";
const ABORTED: &str = "-EXECABORT Transaction discarded because of previous errors.";

fn check_all(connection: &mut Connection, steps: &[(&str, &str)]) {
    let replies = connection.pipeline(steps.iter().map(|step| step.0));
    for ((request, expected), reply) in steps.iter().zip(replies) {
        assert_eq!(reply.to_string(), *expected, "the reply to {request}");
    }
}

#[test]
fn a_slot_moves_key_by_key() {
    let nodes = cluster::masters(&[Setup::pinion(4), Setup::pinion(1)]);
    let (mut source, mut target) = (nodes[0].connect(), nodes[1].connect());
    let to = |code: &str, index: usize| format!("-{code} 3300 {}", nodes[index].address);
    let (ask, back, onward) = (to("ASK", 1), to("MOVED", 0), to("MOVED", 1));
    let migrate = |key| format!("MIGRATE 127.0.0.1 {} {key} 0 30000", nodes[1].server.port());
    source.check("MSET {b}1 1 {b}2 2", "+OK");
    target.check("GET {b}1", &back);
    target.run(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", nodes[0].id));
    source.run(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", nodes[1].id));
    let (mut waiter, mut listener, mut queued) =
        (nodes[0].connect(), nodes[0].connect(), nodes[0].connect());
    listener.run("SSUBSCRIBE {b}news");
    check_all(&mut queued, &[("MULTI", "+OK"), ("INCR {b}1", "+QUEUED")]);

    // One pipeline: each verdict belongs to its command's place in the order.
    let steps = [
        ("GET {b}1", "\"1\""),
        (&migrate("{b}1"), "+OK"),
        ("GET {b}1", &ask),
        (&migrate("{b}1"), "+NOKEY"),
        ("MGET {b}1 {b}2", TRY_AGAIN),
        ("MSET {b}1 1 {b}3 3", &ask),
        ("WATCH {b}1", &ask),
        ("MULTI", "+OK"),
        ("INCR {b}2", "+QUEUED"),
        ("INCR {b}1", &ask),
        ("EXEC", ABORTED),
        ("MULTI", "+OK"),
        ("INCR {b}2", "+QUEUED"),
        ("EXEC", "[3]"),
        ("SPUBLISH {b}other hello", "0"),
    ];
    check_all(&mut source, &steps);
    queued.check("EXEC", &ask);
    queued.check("EXEC", "-ERR EXEC without MULTI");
    let undeclared = source.call("EVAL \"return redis.call('get', '{b}1')\" 0").to_string();
    assert!(undeclared.contains("non local key"), "{undeclared}");
    let steps = [
        ("GET {b}1", &*back),
        ("ASKING", "+OK"),
        ("GET {b}1", "\"1\""),
        ("GET {b}1", &back),
        ("ASKING", "+OK"),
        ("MGET {b}1 {b}2", TRY_AGAIN),
        ("ASKING", "+OK"),
        ("MULTI", "+OK"),
        ("INCR {b}1", "+QUEUED"),
        ("EVAL \"return redis.call('incr', KEYS[1])\" 1 {b}1", "+QUEUED"),
        ("EXEC", "[2, 3]"),
        ("GET {b}1", &back),
    ];
    check_all(&mut target, &steps);

    source.check(&migrate("{b}2"), "+OK");
    source.run("CLUSTER SETSLOT 3300 STABLE");
    waiter.send("BLPOP {b}list 0");
    source.wait_for_info("blocked_clients", 1);
    target.run(&format!("CLUSTER SETSLOT 3300 NODE {}", nodes[1].id));
    waiter.check_next(&onward);
    listener.check_next("[\"sunsubscribe\", \"{b}news\", 0]");
    listener.check("GET {b}2", &onward);
    target.check("MGET {b}1 {b}2", "[\"3\", \"3\"]");
}

#[test]
fn a_lock_that_is_migrated_is_not_granted_to_its_waiter() {
    let nodes = cluster::masters(&[Setup::pinion(2), Setup::pinion(1)]);
    let (mut source, mut waiter) = (nodes[0].connect(), nodes[0].connect());
    source.integer("LOCK.ACQUIRE {b}lock one 600000");
    waiter.send("LOCK.ACQUIRE {b}lock two 600000 WAIT 600000");
    source.wait_for_info("blocked_clients", 1);
    nodes[1].connect().run(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", nodes[0].id));
    source.run(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", nodes[1].id));
    source.check(&format!("MIGRATE 127.0.0.1 {} {{b}}lock 0 30000", nodes[1].server.port()), "+OK");
    waiter.check_next(&format!("-ASK 3300 {}", nodes[1].address));
    source.check("DBSIZE", "0");
}

#[test]
fn a_move_voids_the_leases_of_its_slot_and_no_others() {
    let nodes = cluster::masters(&[Setup::pinion(2), Setup::pinion(1)]);
    let mut source = nodes[0].connect();
    let fills = ["{b}row", "{c}row"].map(|key| {
        let answer = source.call(&format!("CACHE.GET {key} 600000"));
        format!("CACHE.SET {key} {} VALUE old EX 600", answer.as_items().unwrap()[1])
    });
    source.run(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", nodes[1].id));
    source.run("CLUSTER SETSLOT 3300 STABLE");
    source.run(&format!("CLUSTER SETSLOT 5 NODE {}", nodes[1].id));
    source.check(&fills[0], "nil");
    source.check(&fills[1], "+OK");
}

#[test]
fn a_replica_answers_reads_after_readonly() {
    let mut nodes = cluster::masters(&[Setup::pinion(2), Setup::pinion(1)]);
    add_replica(&mut nodes, 0, &Setup::pinion(2));
    check_all(&mut nodes[0].connect(), &[("SET b 1", "+OK"), ("WAIT 1 0", "1")]);
    let moved = format!("-MOVED 3300 {}", nodes[0].address);
    let steps = [
        ("GET b", &*moved),
        ("READONLY", "+OK"),
        ("GET b", "\"1\""),
        ("EVAL \"return redis.call('get', KEYS[1])\" 1 b", "\"1\""),
        ("SET b 2", &moved),
        ("GET a", &format!("-MOVED 15495 {}", nodes[1].address)),
        ("MULTI", "+OK"),
        ("GET b", "+QUEUED"),
        ("SET b 2", &moved),
        ("EXEC", ABORTED),
        ("READWRITE", "+OK"),
        ("GET b", &moved),
    ];
    check_all(&mut nodes[2].connect(), &steps);
}

#[test]
fn a_lost_slot_is_hidden_at_once_and_deleted_in_steps() {
    let nodes =
        cluster::masters(&[Setup::pinion(2).set("enable-debug-command", "yes"), Setup::pinion(1)]);
    let mut loser = nodes[0].connect();
    loser.run("DEBUG POPULATE 10000 {b}");
    loser.check("CLUSTER COUNTKEYSINSLOT 3300", "10000");
    loser.run("SET c stays");
    nodes[1].connect().run(&format!("CLUSTER SETSLOT 3300 NODE {}", nodes[1].id));
    nodes[1].connect().run("CLUSTER BUMPEPOCH");
    loser.wait_for_reply("GET b", &format!("-MOVED 3300 {}", nodes[1].address));
    check_all(&mut loser, &[("DBSIZE", "1"), ("RANDOMKEY", "\"c\""), ("KEYS *", "[\"c\"]")]);
    loser.wait_for_info("db0", "keys=1,expires=0,avg_ttl=0");
}

#[test]
fn slot_statistics_count_requests_and_replies() {
    let nodes = cluster::masters(&[Setup::pinion(2).set("cluster-slot-stats-enabled", "yes")]);
    let mut node = nodes[0].connect();
    node.pipeline(["SET a 1", "MSET {b}1 1 {b}2 2", "GET a"]);
    let busiest = node.call("CLUSTER SLOT-STATS ORDERBY network-bytes-out LIMIT 1").to_string();
    assert!(busiest.starts_with("[[15495, [\"key-count\", 1, \"cpu-usec\", "), "{busiest}");
    assert!(
        busiest.ends_with("\"network-bytes-in\", 47, \"network-bytes-out\", 12]]]"),
        "{busiest}"
    );
}

#[test]
fn slot_statistics_find_the_slot_with_the_most_memory() {
    let nodes = cluster::masters(&[Setup::pinion(2).set("cluster-slot-stats-enabled", "yes")]);
    let mut node = nodes[0].connect();
    node.pipeline(["SETRANGE a 9000 x", "MSET {b}1 1 {b}2 2"]);
    let rows = node.call("CLUSTER SLOT-STATS ORDERBY memory-bytes LIMIT 3");
    let slot_and_bytes = |row: &Value| {
        let [slot, metrics] = row.as_items().unwrap() else { panic!("not a row: {row}") };
        let [.., name, bytes] = metrics.as_items().unwrap() else { panic!("no metric: {row}") };
        assert_eq!(name.as_str(), Some("memory-bytes"));
        (slot.as_integer().unwrap(), bytes.as_integer().unwrap())
    };
    let found: Vec<_> = rows.as_items().unwrap().iter().map(slot_and_bytes).collect();
    assert!(matches!(found[..], [(15495, 9000..20_000), (3300, 10..200), (0, 0)]), "{found:?}");
}

#[test]
fn slot_statistics_count_a_script_under_the_slot_that_it_uses() {
    let nodes = cluster::masters(&[Setup::pinion(2).set("cluster-slot-stats-enabled", "yes")]);
    let mut node = nodes[0].connect();
    node.check(r##"EVAL "#!lua\nreturn redis.call('EXISTS', 'a')" 0"##, "0");
    let busiest = node.call("CLUSTER SLOT-STATS ORDERBY network-bytes-out LIMIT 1").to_string();
    assert!(busiest.starts_with("[[15495, ") && busiest.ends_with(" 4]]]"), "{busiest}");
}

#[test]
fn slot_statistics_count_waits_pushes_and_replication() {
    let setup = Setup::pinion(2).set("cluster-slot-stats-enabled", "yes");
    let nodes = cluster::create(&[setup.clone(), setup], 1, PATIENT_MS);
    let (mut master, mut listener) = (nodes[0].connect(), nodes[0].connect());
    let check = |node: &Node, received: usize, sent: usize| {
        let stats = node.connect().call("CLUSTER SLOT-STATS SLOTSRANGE 3300 3300").to_string();
        let end = format!("\"network-bytes-in\", {received}, \"network-bytes-out\", {sent}]]]");
        assert!(stats.ends_with(&end), "{stats}");
    };
    master.pipeline(["SET b 1", "DEL b"]);
    nodes[1].catch_up_with(&nodes[0]);
    check(&nodes[0], 27 + 20, 5 + 4 + 27 + 20);
    check(&nodes[1], 27 + 20, 0);

    listener.run("SSUBSCRIBE b");
    master.pipeline(["CONFIG RESETSTAT", "SPUBLISH b x"]);
    check(&nodes[0], 32, 4 + 32);

    master.run("CONFIG RESETSTAT");
    master.check("BLPOP b 0.001", "nil[]");
    check(&nodes[0], 33, 5);
}

#[test]
fn trimslots_deletes_only_the_keys_of_slots_that_are_not_served() {
    let nodes = cluster::masters(&[Setup::pinion(2), Setup::pinion(1)]);
    let mut node = nodes[0].connect();
    node.run("SET {b}1 1");
    node.run(&format!("CLUSTER SETSLOT 15495 IMPORTING {}", nodes[1].id));
    let steps = [
        ("ASKING", "+OK"),
        ("SET {a}1 1", "+OK"),
        ("TRIMSLOTS RANGES 1 3300 3300", "-ERR the slot 3300 is served by this node"),
        ("TRIMSLOTS RANGES 1 15000 16000", "-ERR the slot 15495 is served by this node"),
        ("CLUSTER SETSLOT 15495 STABLE", "+OK"),
        ("TRIMSLOTS RANGES 2 15000 16000", "-ERR invalid number of ranges"),
        ("DBSIZE", "2"),
        ("TRIMSLOTS RANGES 1 15000 16000", "+OK"),
        ("KEYS *", r#"["{b}1"]"#),
    ];
    check_all(&mut node, &steps);
}
