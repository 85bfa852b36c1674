//! Safe failover in a cluster. The simulator and the fault test look for lost writes; these check what
//! an operator can order and see.

use std::fs;
use std::time::{Duration, Instant};

use pinion_tests::cluster::{self, Client, Node, PATIENT_MS, Writer, under_traffic};
use pinion_tests::{Setup, wait_until};
use rustix::process::Signal;

/// Three masters, of which the first `count - 3` have a replica that is a member.
pub fn guarded(count: usize) -> Vec<Node> {
    let setup = Setup::pinion(1)
        .set("safe-failover", "auto")
        .set("cluster-manual-failover-timeout", PATIENT_MS);
    let nodes = cluster::create(&vec![setup; count], 3, PATIENT_MS);
    await_guard(&nodes);
    nodes
}

/// Waits until each master's replicas are all members.
pub fn await_guard(nodes: &[Node]) {
    for master in nodes.iter().filter(|node| node.is_master()) {
        let replicas = nodes.iter().filter(|it| it.view_of(it).unwrap()[3] == master.id).count();
        if replicas > 0 {
            await_members(master, replicas + 1);
        }
    }
}

fn await_members(master: &Node, count: usize) {
    master.connect().wait_for_info("roster_members", count);
}

#[test]
fn switching_on_and_off_gives_a_client_no_error() {
    let setups = ["off", "off", "off", "auto"].map(|it| Setup::pinion(1).set("safe-failover", it));
    let nodes = cluster::create(&setups, 3, PATIENT_MS);
    let set = |mode| {
        nodes
            .iter()
            .for_each(|it| _ = it.connect().run(&format!("CONFIG SET safe-failover {mode}")))
    };
    under_traffic(&nodes, 10, || {
        set("auto");
        await_guard(&nodes);
        set("off");
        nodes[0].connect().wait_for_info("safe_failover", "off");
    });
    assert!(!nodes[0].server.log().contains("Cluster state changed: fail"));
}

#[test]
fn manual_failovers_of_every_kind_lose_no_write() {
    let nodes = guarded(4);
    let writer = Writer::start(&nodes, "key");
    for (new, old) in [(3, 0), (0, 3), (3, 0)] {
        nodes[new].take_over_from(&nodes[old]);
    }
    let count = writer.finish();
    for (new, old, mode) in [(0, 3, "FORCE"), (3, 0, "TAKEOVER")] {
        await_guard(&nodes);
        nodes[new].connect().check(&format!("CLUSTER FAILOVER {mode}"), "+OK");
        nodes[old].catch_up_with(&nodes[new]);
        Client::new(&nodes).check_keys("key", count);
    }
    await_guard(&nodes);
    assert_eq!(nodes[3].connect().info_number("roster_overrides"), 1);
}

#[test]
fn a_replica_that_lacks_writes_waits_for_its_master() {
    let mut nodes = guarded(4);
    nodes[3].server.process().signal(Signal::STOP);
    await_members(&nodes[0], 1);
    nodes[3].server.kill();
    nodes[0].connect().check("SET b alone", "+OK");
    nodes[0].server.kill();
    nodes[3].revive();
    cluster::settle(&nodes[1..]);
    nodes[3].connect().check("CLUSTER FAILOVER FORCE", "+OK");
    wait_until("the replica is refused", || {
        nodes[3].server.log().contains("Manual failover given up")
    });
    assert!(nodes[3].server.log().contains("NOTMEMBER"));
    nodes[0].revive();
    assert_eq!(Client::new(&nodes).call("GET b").as_str(), Some("alone"));
    nodes[3].catch_up_with(&nodes[0]);
}

#[test]
fn a_master_that_has_lost_its_log_is_replaced() {
    let mut nodes = guarded(4);
    nodes[0].connect().check("SET b 1", "+OK");
    nodes[0].server.kill();
    for entry in fs::read_dir(nodes[0].server.dir()).unwrap().map(|entry| entry.unwrap().path()) {
        if entry.is_dir() {
            fs::remove_dir_all(entry).unwrap();
        }
    }
    nodes[0].revive();
    assert_eq!(Client::new(&nodes).call("GET b").as_str(), Some("1"));
    nodes[0].catch_up_with(&nodes[3]);
    await_guard(&nodes);
}

#[test]
fn a_master_that_may_have_been_replaced_migrates_no_key() {
    const LONGER_THAN_A_LEASE: Duration = Duration::from_millis(2500);
    let mut nodes = guarded(4);
    let target = Setup::pinion(1).start();
    let mut client = nodes[0].connect();
    client.check("SET b 1", "+OK");
    nodes.iter_mut().for_each(|node| node.server.process().signal(Signal::STOP));
    let stopped = Instant::now();
    wait_until("the lease has run out", || stopped.elapsed() > LONGER_THAN_A_LEASE);
    client.send(&format!("MIGRATE 127.0.0.1 {} b 0 30000", target.port()));
    nodes[0].server.process().signal(Signal::CONT);
    // The reply waits for a lease too.
    let mut master = nodes[0].connect();
    wait_until("MIGRATE has had its turn", || master.info("cmdstat_migrate").is_some());
    // On a loaded machine it may have dropped its replica before, and then nobody can replace it.
    assert!(target.connect().integer("DBSIZE") == 0 || master.info_number("roster_members") == 1);
}

#[test]
fn a_replica_leaves_its_roster_with_its_shard() {
    let nodes = guarded(5);
    nodes[0].connect().check("SET b 1", "+OK");
    nodes[3].connect().run(&format!("CLUSTER REPLICATE {}", nodes[1].id));
    nodes[3].catch_up_with(&nodes[1]);
    await_members(&nodes[1], 3);
    await_members(&nodes[0], 1);
    for (node, request) in [(3, "CLUSTER REPLICATE NO ONE"), (4, "CLUSTER RESET")] {
        let mut node = nodes[node].connect();
        node.check(request, "+OK");
        node.wait_for_info("safe_failover", "off");
        node.check("DBSIZE", "0");
    }
    await_members(&nodes[1], 1);
}
