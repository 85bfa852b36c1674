//! Stopping nodes, and starting them somewhere else.

use std::fs;

use pinion_tests::cluster::{self, Client, Node, PATIENT_MS, under_traffic};
use pinion_tests::{Setup, wait_until};
use rustix::process::Signal;

use super::guarded::{await_guard, guarded};
use super::pinions;

/// Restarts each node in turn, and so each shard's master once or twice.
fn roll(nodes: &mut [Node], await_ready: impl Fn(&[Node])) {
    let client = Client::new(nodes);
    client.count_during(30, || {
        for index in 0..nodes.len() {
            nodes[index].server.stop();
            nodes[index].revive();
            nodes[index].catch_up_with(&nodes[(index + 3) % 6]);
            cluster::settle(&*nodes);
            await_ready(nodes);
        }
    });
}

#[test]
fn a_rolling_restart_gives_a_client_no_error() {
    roll(&mut cluster::create(&pinions(6), 3, PATIENT_MS), |_| {});
}

#[test]
fn nor_does_one_of_a_guarded_cluster() {
    roll(&mut guarded(6), await_guard);
}

#[test]
fn a_master_with_no_taker_stops_all_the_same() {
    let setups: Vec<_> = pinions(4).into_iter().map(|it| it.set("shutdown-timeout", 600)).collect();
    let mut nodes = cluster::create(&setups, 3, PATIENT_MS);
    nodes[3].connect().run("CONFIG SET cluster-replica-no-failover yes");
    nodes[0].connect().check("SHUTDOWN SAFE", "-ERR Errors trying to SHUTDOWN. Check logs.");
    nodes[3].connect().run("CONFIG SET cluster-replica-no-failover no");
    cluster::settle(&nodes);
    under_traffic(&nodes, 10, || nodes[0].connect().send("SHUTDOWN NOSAVE FAILOVER SAFE"));
    assert!(nodes[0].server.wait_for_exit().success() && nodes[3].is_master());

    nodes[0].revive();
    nodes[0].catch_up_with(&nodes[3]);
    nodes.iter_mut().for_each(|node| node.server.process().signal(Signal::TERM));
    assert!(nodes.iter_mut().all(|node| node.server.wait_for_exit().success()));
}

#[test]
fn shutdown_now_hands_nothing_over_and_a_lone_server_cannot() {
    let mut nodes = cluster::create(&pinions(2), 1, PATIENT_MS);
    nodes[0].connect().send("SHUTDOWN NOW");
    assert!(nodes[0].server.wait_for_exit().success() && !nodes[1].is_master());
    Setup::pinion(1).start().connect().check(
        "SHUTDOWN FAILOVER",
        "-ERR SHUTDOWN FAILOVER is only supported in cluster mode, or under Sentinel.",
    );
}

#[test]
fn nodes_that_all_have_new_addresses_find_each_other_by_name() {
    let setup =
        Setup::pinion(1).set("bind", "127.0.0.1").set("cluster-announce-hostname", "localhost");
    let mut nodes = cluster::create(&vec![setup; 4], 3, PATIENT_MS);
    Client::new(&nodes).call("SET b 1");
    for node in &nodes {
        let knows_names =
            || node.connect().text("CLUSTER NODES").matches(",localhost").count() == 4;
        wait_until("the names have spread", knows_names);
        node.connect().run("CLUSTER SAVECONFIG");
    }
    nodes.iter_mut().for_each(|node| node.server.kill());
    for node in &mut nodes {
        let path = node.server.dir().join("nodes.conf");
        fs::write(&path, fs::read_to_string(&path).unwrap().replace("127.0.0.1", "127.0.0.77"))
            .unwrap();
        node.revive();
    }
    cluster::settle(&nodes);
    for node in &nodes {
        wait_until("no old address is left", || {
            !node.connect().text("CLUSTER NODES").contains(".77:")
        });
    }
    nodes[3].catch_up_with(&nodes[0]);
    assert_eq!(Client::new(&nodes).call("GET b").as_str(), Some("1"));
}
