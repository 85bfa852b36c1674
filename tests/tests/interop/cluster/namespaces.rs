//! The walk-through with each node in a network namespace, and a partition.

use std::process::Command;

use pinion_tests::cluster::{Client, Node, settle};
use pinion_tests::{Program, Setup, wait_until};

use super::TIMEOUT_MS;
use super::walkthrough::walk_through;
use crate::network::{Bridge, Machine, in_own_network};

#[test]
fn with_announced_addresses_and_a_partition() {
    in_own_network(inside);
}

/// The node sends from its machine's first address and announces another.
fn start_node(bridge: Bridge, host: u8, machine: &Machine) -> Node {
    let (announced, entrance) = (bridge.address(100 + host), machine.entrance());
    machine.run(&format!("ip address add {announced}/24 dev eth0"));
    let setup = Setup::pinion(2).set("bind", "0.0.0.0").set("protected-mode", "no");
    let setup = setup.set("cluster-announce-ip", announced).adjust(move |server| {
        let mut entering = Command::new(&entrance[0]);
        entering.args(&entrance[1..]).arg(server.get_program()).args(server.get_args());
        *server = entering;
    });
    Node::start_at(announced, &setup, TIMEOUT_MS)
}

fn inside() {
    let bridge = Bridge::new(0);
    let machines: Vec<_> = (1..=11).map(|host| Machine::new(bridge, host)).collect();
    let mut unused = machines.iter().zip(1..).map(|(it, host)| start_node(bridge, host, it));
    let nodes = walk_through(256, || unused.next().unwrap());
    for node in &nodes {
        assert!(nodes[0].view_of(node).unwrap()[1].starts_with(&node.address.to_string()));
    }

    // The master that was added has slot 0, which the key `06S` is in, and the last node follows it.
    let (master, replica, machine) = (&nodes[0], nodes.last().unwrap(), &machines[9]);
    master.connect().check("SET 06S old", "+OK");
    replica.catch_up_with(master);
    machine.unplug();
    let cli = format!("{} -p {}", Program::Redis.tool("cli").display(), master.address.port());
    // A write that the master takes before it notices is held for as long as the partition lasts.
    wait_until("the minority notices", || {
        machine.run(&format!("{cli} CLUSTER INFO")).contains("cluster_state:fail")
    });
    assert!(machine.run(&format!("{cli} SET 06S doomed")).contains("CLUSTERDOWN"));
    wait_until("the replica takes over", || replica.is_master());
    let mut client = Client::new(&nodes[1..]);
    assert_eq!(client.call("SET 06S new GET").as_str(), Some("old"));

    machine.plug_in();
    master.catch_up_with(replica);
    settle(&nodes);
    assert_eq!(client.call("GET 06S").as_str(), Some("new"));
}
