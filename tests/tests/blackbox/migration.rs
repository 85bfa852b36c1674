//! Atomic migration from the first of two masters, which has slots 0 to 8191 and so `{b}`.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use pinion_tests::cluster::{self, Node, add_replica, key_counts, under_traffic};
use pinion_tests::odd_host::{on_odd_host, set_clock_ahead};
use pinion_tests::{Connection, Setup, TIMEOUT, wait_for, wait_until};

const KEYS: i64 = 5000;

fn node(threads: usize) -> Setup {
    Setup::pinion(threads).set("enable-debug-command", "yes")
}

fn migrate(nodes: &[Node], from: usize, range: &str, to: usize) {
    let request = format!("CLUSTER MIGRATESLOTS SLOTSRANGE {range} NODE {}", nodes[to].id);
    nodes[from].connect().check(&request, "+OK");
}

/// Waits for the node's latest migration to end, and returns its state.
fn outcome(node: &mut Connection) -> &'static str {
    wait_for("the migration has ended", || {
        let latest = node.run("CLUSTER GETSLOTMIGRATIONS").as_items()?.first()?.to_string();
        let has_state = |state: &&str| latest.contains(&format!("\"state\", \"{state}\""));
        ["success", "failed", "cancelled"].into_iter().find(has_state)
    })
}

fn fill(source: &mut Connection, keys: i64) {
    source.pipeline((0..keys).map(|number| format!("SET {{b}}:{number} {number}")));
}

/// Waits until a node stores this many keys, whether it shows them or not.
fn wait_for_stored(node: &mut Connection, count: i64) {
    let expected = (count > 0).then(|| format!("keys={count},expires=0,avg_ttl=0"));
    wait_until(&format!("{count} keys are stored"), || node.info("db0") == expected);
}

#[test]
fn slots_move_under_traffic_with_no_ask() {
    let mut nodes = cluster::masters(&[node(2), node(3)]);
    add_replica(&mut nodes, 1, &node(3));
    let mut source = nodes[0].connect();
    source.pipeline([
        "SET {b}timed 1 EX 1000",
        "HSET {b}hash f v",
        "HEXPIRE {b}hash 1000 FIELDS 1 f",
    ]);
    source.run(&format!("RPUSH {{b}}list {}", "element ".repeat(9000)));
    let asks = under_traffic(&nodes, 200, || {
        for (from, range, to) in [(0, "0 4000 5000 6000", 1), (1, "0 3000", 0)] {
            migrate(&nodes, from, range, to);
            assert_eq!(outcome(&mut nodes[from].connect()), "success");
        }
    });
    assert_eq!(asks, 0);
    let mut target = nodes[1].connect();
    target.check("LLEN {b}list", "9000");
    assert!(target.integer("TTL {b}timed") > 800);
    assert_ne!(target.call("HTTL {b}hash FIELDS 1 f").to_string(), "[-1]");
    wait_until("the replica has its master's keys", || {
        nodes[2].connect().call("DEBUG DIGEST") == target.call("DEBUG DIGEST")
    });
    assert_eq!(key_counts(&nodes)[..2].iter().sum::<i64>(), 203);
}

/// What a relay does with the commit that passes through it.
#[derive(Clone, Copy, PartialEq)]
enum Commit {
    Dropped,
    Delivered,
}

/// Two masters. The second announces the port of a relay, which cuts the source off at its commit.
struct Stalled {
    nodes: Vec<Node>,
    relay_port: u16,
    /// The relay's connection to the target, which has not seen it close.
    _outbound: TcpStream,
}

impl Stalled {
    fn start(commit: Commit, prepare: impl FnOnce(&mut Vec<Node>)) -> Self {
        Self::start_with(KEYS, commit, prepare)
    }

    fn start_with(keys: i64, commit: Commit, prepare: impl FnOnce(&mut Vec<Node>)) -> Self {
        let mut nodes = cluster::masters(&[node(2), node(2)]);
        prepare(&mut nodes);
        let (port, stalled) = start_relay(nodes[1].address);
        nodes[1].connect().run(&format!("CONFIG SET cluster-announce-port {port}"));
        let mut source = nodes[0].connect();
        wait_until("the relay is known", || {
            source.text("CLUSTER NODES").contains(&format!(":{port}@"))
        });
        let follows_target = |node: &&Node| node.view_of(node).unwrap()[3] == nodes[1].id;
        for mut replica in nodes.iter().filter(follows_target).map(Node::connect) {
            replica.wait_for_info("master_port", port);
            replica.wait_for_info("master_link_status", "up");
        }
        fill(&mut source, keys);
        source.run("DEBUG DROP-CLUSTER-PACKET-FILTER -2");
        migrate(&nodes, 0, "3300 3400", 1);
        let (mut outbound, request) = stalled.recv_timeout(TIMEOUT).expect("the source commits");
        if commit == Commit::Delivered {
            outbound.write_all(&request).unwrap();
        }
        Self { nodes, relay_port: port, _outbound: outbound }
    }

    /// Lets the source hear the bus, and so find the target's real port.
    fn heal(&self) {
        self.nodes[1].connect().run("CONFIG SET cluster-announce-port 0");
        self.nodes[0].connect().run("DEBUG DROP-CLUSTER-PACKET-FILTER -1");
        // A link whose ping was dropped would stay silent for the node timeout.
        self.nodes[0].connect().run("DEBUG CLUSTERLINK KILL ALL ALL");
    }

    fn assert_only_owner(&self, owner: usize) {
        self.nodes[owner].connect().wait_for_reply("GET {b}:7", "\"7\"");
        wait_for_stored(&mut self.nodes[owner].connect(), KEYS);
        wait_for_stored(&mut self.nodes[1 - owner].connect(), 0);
    }
}

/// Relays connections until one carries a commit, and none after that. Returns its port, and a
/// channel for the commit and the connection that it was meant for.
fn start_relay(target: SocketAddr) -> (u16, mpsc::Receiver<(TcpStream, Vec<u8>)>) {
    let (listener, (sender, stalled)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let (port, is_cut) = (listener.local_addr().unwrap().port(), Arc::new(AtomicBool::new(false)));
    thread::spawn(move || {
        for mut inbound in listener.incoming().flatten().take_while(|_| !is_cut.load(SeqCst)) {
            let (is_cut, sender) = (is_cut.clone(), sender.clone());
            let mut outbound = TcpStream::connect(target).unwrap();
            let (mut from, mut to) = (outbound.try_clone().unwrap(), inbound.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let request = relay_until_commit(&mut inbound, &mut outbound)?;
                is_cut.store(true, SeqCst);
                inbound.shutdown(Shutdown::Both).ok()?;
                sender.send((outbound, request)).ok()
            });
        }
    });
    (port, stalled)
}

/// Returns the request, which comes alone since the source has awaited every earlier reply.
fn relay_until_commit(inbound: &mut TcpStream, outbound: &mut TcpStream) -> Option<Vec<u8>> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let len = inbound.read(&mut buffer).ok().filter(|&len| len > 0)?;
        if buffer[..len].windows(6).any(|window| window == b"COMMIT") {
            return Some(buffer[..len].to_vec());
        }
        outbound.write_all(&buffer[..len]).ok()?;
    }
}

const IN_DOUBT: &str = "-TRYAGAIN The slot is being handed over to another node";

#[test]
fn a_target_that_dies_before_the_commit_drops_its_copy() {
    let mut stalled = Stalled::start(Commit::Dropped, |_| {});
    let mut target = stalled.nodes[1].connect();
    assert!(target.info("db0").is_some());
    for (request, reply) in [("DBSIZE", "0"), ("KEYS *", "[]"), ("RANDOMKEY", "nil")] {
        target.check(request, reply);
    }
    stalled.nodes[0].connect().check("SET {b}:7 late", IN_DOUBT);
    stalled.nodes[1].server.kill();
    stalled.nodes[1].revive();
    stalled.heal();
    assert_eq!(outcome(&mut stalled.nodes[0].connect()), "failed");
    stalled.assert_only_owner(0);
}

#[test]
fn a_target_that_dies_after_the_commit_keeps_the_slots() {
    let mut stalled = Stalled::start(Commit::Delivered, |_| {});
    stalled.nodes[1].connect().wait_for_reply("GET {b}:7", "\"7\"");
    stalled.nodes[1].server.kill();
    stalled.nodes[0].connect().check("SET {b}:7 late", IN_DOUBT);
    stalled.nodes[1].revive();
    stalled.heal();
    assert_eq!(outcome(&mut stalled.nodes[0].connect()), "success");
    stalled.assert_only_owner(1);
}

#[test]
fn a_lock_that_lapses_during_a_handover_is_not_granted_on_the_source() {
    let mut waiter = None;
    let stalled = Stalled::start(Commit::Delivered, |nodes| {
        nodes[0].connect().integer("LOCK.ACQUIRE {b}lock one 1500");
        waiter.insert(nodes[0].connect()).send("LOCK.ACQUIRE {b}lock two 600000 WAIT 3000");
    });
    // On a slow machine it may have lapsed before the handover.
    let is_granted = waiter.unwrap().receive().as_integer().is_some();
    let mut target = stalled.nodes[1].connect();
    target.wait_for_reply("GET {b}:7", "\"7\"");
    assert_eq!(target.call("GET {b}lock").to_string().contains(":two"), is_granted);
}

#[test]
fn a_source_that_restarts_asks_before_it_serves() {
    let mut stalled = Stalled::start(Commit::Dropped, |_| {});
    stalled.nodes[0].server.kill();
    stalled.nodes[0].revive();
    stalled.nodes[0].connect().wait_for_reply("SET {b}:7 late", IN_DOUBT);
    stalled.heal();
    stalled.assert_only_owner(0);
}

#[test]
fn a_replica_that_replaces_the_target_drops_its_copy() {
    let mut stalled = Stalled::start(Commit::Dropped, |nodes| add_replica(nodes, 1, &node(2)));
    let mut replica = stalled.nodes[2].connect();
    assert!(replica.info("db0").is_some());
    replica.check("DBSIZE", "0");
    stalled.nodes[1].server.kill();
    replica.run("CLUSTER FAILOVER TAKEOVER");
    wait_for_stored(&mut replica, 0);
    let mut source = stalled.nodes[0].connect();
    source.run("CLUSTER CANCELSLOTMIGRATIONS");
    source.run("DEBUG DROP-CLUSTER-PACKET-FILTER -1");
    assert_eq!(outcome(&mut source), "failed");
    source.wait_for_reply("GET {b}:7", "\"7\"");
    wait_for_stored(&mut source, KEYS);
}

#[test]
fn keys_that_were_staged_before_a_failover_of_the_target_do_not_return() {
    let stalled =
        Stalled::start_with(1000, Commit::Dropped, |nodes| add_replica(nodes, 1, &node(2)));
    let nodes = &stalled.nodes;
    let mut source = nodes[0].connect();
    // The old target goes on as a replica, and must be told to delete its copy.
    nodes[2].connect().run("CLUSTER FAILOVER TAKEOVER");
    stalled.heal();
    assert_eq!(outcome(&mut source), "failed");
    nodes[1].catch_up_with(&nodes[2]);
    assert_eq!(nodes[2].connect().info_number("sync_full"), 0);
    source.pipeline((1..1000).map(|number| format!("DEL {{b}}:{number}")));
    cluster::settle(nodes);
    migrate(nodes, 0, "3300 3400", 2);
    assert_eq!(outcome(&mut source), "success");
    cluster::settle(nodes);
    nodes[1].take_over_from(&nodes[2]);
    nodes[1].connect().check("CLUSTER COUNTKEYSINSLOT 3300", "1");
}

#[test]
fn a_replica_that_replaces_the_source_drops_the_slots_that_have_left() {
    let mut stalled = Stalled::start(Commit::Delivered, |nodes| {
        add_replica(nodes, 0, &node(2));
        // In slot 3343, while the export's note is in the first of its slots.
        nodes[0].connect().run("SET k30 stale");
    });
    let mut replica = stalled.nodes[2].connect();
    replica.wait_for_reply("GET b", &format!("-MOVED 3300 127.0.0.1:{}", stalled.relay_port));
    stalled.nodes[2].catch_up_with(&stalled.nodes[0]);
    stalled.nodes[0].server.kill();
    replica.run("CLUSTER FAILOVER TAKEOVER");
    wait_for_stored(&mut replica, 0);
}

#[test]
fn a_slot_that_moves_key_by_key_stays_whole_through_failovers_of_both_sides() {
    let mut nodes = cluster::masters(&[node(2), node(2)]);
    add_replica(&mut nodes, 0, &node(2));
    add_replica(&mut nodes, 1, &node(2));
    let mut source = nodes[0].connect();
    source.run("MSET {b}moved 1 {b}left 2");
    nodes[1].connect().run(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", nodes[0].id));
    source.run(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", nodes[1].id));
    source.run(&format!("MIGRATE 127.0.0.1 {} {{b}}moved 0 30000", nodes[1].address.port()));
    nodes[2].take_over_from(&nodes[0]);
    nodes[3].take_over_from(&nodes[1]);
    let mut source = nodes[2].connect();
    source.wait_for_reply("GET {b}moved", &format!("-ASK 3300 {}", nodes[3].address));
    source.check("GET {b}left", "\"2\"");
    // Without its mark, the new target would take the key for a stray when it starts.
    nodes[3].connect().run("CLUSTER SAVECONFIG");
    nodes[3].server.kill();
    nodes[3].revive();
    nodes[3].connect().check("CLUSTER GETKEYSINSLOT 3300 9", r#"["{b}moved"]"#);
}

#[test]
fn a_source_that_is_out_of_memory_still_sends_clients_to_the_target() {
    let nodes = cluster::masters(&[node(2), node(1)]);
    let mut source = nodes[0].connect();
    source.run("SET {b}here 1");
    source.run(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", nodes[1].id));
    source.run("CONFIG SET maxmemory 1");
    let ask = format!("-ASK 3300 {}", nodes[1].address);
    let replies =
        source.pipeline(["SET {b}new 1", "SET {b}here 2", "SET {b}new 1", "MULTI", "SET {b}new 1"]);
    let replies: Vec<_> = replies.iter().map(ToString::to_string).collect();
    assert!(replies[1].starts_with("-OOM"), "{replies:?}");
    assert_eq!([&replies[0], &replies[2], &replies[4]], [&ask; 3]);
}

#[test]
fn an_import_outlasts_a_jump_of_the_target_s_clock() {
    let nodes = cluster::masters(&[node(1), on_odd_host(node(1))]);
    let plan = format!("{} {} {} 3300 3300", "a".repeat(40), nodes[0].id, nodes[1].id);
    let mut source = nodes[1].connect();
    source.check(&format!("CLUSTER IMPORTSLOTS BEGIN {plan}"), "+OK");
    set_clock_ahead(&nodes[1].server, Duration::from_secs(3600));
    // A second import, whose source leaves, shows that the imports have been looked at since.
    let other = format!("{} {} {} 1 1", "b".repeat(40), nodes[0].id, nodes[1].id);
    nodes[1].connect().check(&format!("CLUSTER IMPORTSLOTS BEGIN {other}"), "+OK");
    assert_eq!(outcome(&mut source), "failed");
    source.check(&format!("CLUSTER IMPORTSLOTS COMMIT {plan}"), "+TAKEN");
}

#[test]
fn a_migration_that_cannot_finish_changes_nothing() {
    let nodes = cluster::masters(&[node(2), node(1)]);
    let (mut source, mut target) = (nodes[0].connect(), nodes[1].connect());
    fill(&mut source, KEYS);
    let to_target = |range| format!("CLUSTER MIGRATESLOTS SLOTSRANGE {range} NODE {}", nodes[1].id);
    source.check(
        &to_target("8000 9000"),
        "-ERR Slots are not served by this node, or are given twice.",
    );
    source.check("CLUSTER CANCELSLOTMIGRATIONS", "-ERR No migrations ongoing");

    target.run("CLIENT PAUSE 60000 WRITE");
    migrate(&nodes, 0, "0 4000", 1);
    source.check(&to_target("10 20"), "-ERR One of the slots is already being migrated.");
    source.check("CLUSTER CANCELSLOTMIGRATIONS", "+OK");
    target.run("CLIENT UNPAUSE");
    assert_eq!(outcome(&mut source), "cancelled");
    wait_for_stored(&mut target, 0);

    target.run("CONFIG SET maxmemory 1");
    migrate(&nodes, 0, "0 4000", 1);
    assert_eq!(outcome(&mut source), "failed");
    wait_for_stored(&mut target, 0);
    source.check("INCR {b}:7", "8");
    wait_for_stored(&mut source, KEYS);
}
