//! The cluster bus and failover on running servers. The simulator covers the protocol's corners.

mod apply;
mod guarded;
mod moves;
mod passwords;
mod stopping;

use std::fs;
use std::net::{SocketAddr, TcpListener};

use pinion_tests::cluster::{self, Client, Node, PATIENT_MS, Writer};
use pinion_tests::{Connection, Server, Setup, wait_until};

fn pinions(count: usize) -> Vec<Setup> {
    let setup = Setup::pinion(2).set("appendonly", "no").set("save", "");
    vec![setup.set("cluster-manual-failover-timeout", PATIENT_MS); count]
}

#[test]
fn manual_failovers_in_a_row_lose_no_write() {
    let nodes = cluster::create(&pinions(4), 3, PATIENT_MS);
    let writer = Writer::start(&nodes, "key");
    for (new, old) in [(3, 0), (0, 3), (3, 0), (0, 3)] {
        nodes[new].take_over_from(&nodes[old]);
    }
    writer.finish();
}

#[test]
fn a_master_that_restarts_empty_hands_over() {
    let mut nodes = cluster::create(&pinions(2), 1, PATIENT_MS);
    let count = Writer::start(&nodes, "key").finish();
    nodes[1].catch_up_with(&nodes[0]);
    nodes[0].server.kill();
    nodes[0].revive();
    Client::new(&nodes).check_keys("key", count);
    nodes[0].catch_up_with(&nodes[1]);
    assert_eq!(nodes[0].connect().integer("DBSIZE"), count as i64);
}

fn shorten_node_timeout(nodes: &[Node]) {
    nodes.iter().for_each(|node| drop(node.connect().run("CONFIG SET cluster-node-timeout 2000")));
}

#[test]
fn a_node_whose_cores_are_stuck_is_replaced() {
    let nodes = cluster::create(&pinions(4), 3, PATIENT_MS);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = nodes[0].connect();
    client.run("SET b 1");
    client.send(&format!("MIGRATE 127.0.0.1 {} b 0 600000", silent.local_addr().unwrap().port()));
    let stuck = silent.accept().unwrap();
    shorten_node_timeout(&nodes[1..]);
    wait_until("the replica takes over", || nodes[3].is_master());
    drop(stuck);
    nodes[0].catch_up_with(&nodes[3]);
}

#[test]
fn a_node_that_runs_a_busy_script_answers_the_bus() {
    let nodes = cluster::create(&pinions(2), 2, PATIENT_MS);
    let mut script = nodes[0].connect();
    script.run("CONFIG SET busy-reply-threshold 100");
    script.send("EVAL \"while true do end\" 0");
    wait_until("the script is busy", || nodes[0].connect().call("PING").as_error().is_some());
    shorten_node_timeout(&nodes[1..]);
    let pongs = || nodes[1].cluster_info("cluster_stats_messages_pong_received");
    let goal = pongs() + 3;
    wait_until("three more pings are answered", || pongs() >= goal);
}

#[test]
fn a_script_may_call_asking_and_readonly_to_no_effect() {
    let nodes = cluster::create(&pinions(2), 1, PATIENT_MS);
    let mut replica = nodes[1].connect();
    let calls = "redis.call('readwrite'), redis.call('asking'), redis.call('readonly')";
    replica.check(&format!("EVAL \"return {{{calls}}}\" 0"), "[+OK, +OK, +OK]");
    replica.check("GET b", &format!("-MOVED 3300 {}", nodes[0].address));
}

#[test]
fn messages_reach_each_subscriber_once() {
    let nodes = cluster::create(&pinions(3), 2, PATIENT_MS);
    let mut subscribers: Vec<_> = nodes.iter().map(Node::connect).collect();
    subscribers.iter_mut().for_each(|subscriber| drop(subscriber.run("SUBSCRIBE news")));
    // The first master serves this channel, and the last node is its replica.
    subscribers[2].run("SSUBSCRIBE b");
    let mut publisher = nodes[0].connect();
    publisher.pipeline(["PUBLISH news 1", "PUBLISH news 2"]);
    for subscriber in &mut subscribers {
        subscriber.check_next(r#"["message", "news", "1"]"#);
        subscriber.check_next(r#"["message", "news", "2"]"#);
    }
    publisher.check("SPUBLISH b 3", "0");
    subscribers[2].check_next(r#"["smessage", "b", "3"]"#);
    nodes[2].catch_up_with(&nodes[0]);
    subscribers[2].check("PING", r#"["pong", ""]"#);
}

#[test]
fn a_malformed_message_closes_its_link_and_changes_nothing() {
    let node = Node::start(&Setup::pinion(1), PATIENT_MS);
    let before = node.connect().text("CLUSTER NODES");
    let meet = |length: u32, gossip_count: u8| {
        let mut bytes =
            [b"RCmb", &length.to_be_bytes()[..], &[0, 1, 0, 1, 0, 2, 0, gossip_count]].concat();
        bytes.resize(40, 0xff);
        bytes.resize(80, b'a');
        bytes.resize(2256, 0);
        bytes
    };
    for bytes in [b"PING\r\n".to_vec(), meet(8, 0), meet(u32::MAX, 0), meet(2256, 1)] {
        let bus = SocketAddr::new(node.address.ip(), node.address.port() + 10_000);
        let mut link = Connection::open(bus).unwrap();
        link.send_bytes(bytes);
        link.check_closed();
    }
    assert_eq!(node.connect().text("CLUSTER NODES"), before);
    assert!(node.connect().text("CLUSTER INFO").contains("cluster_current_epoch:0"));
}

#[test]
fn an_acknowledged_order_survives_a_kill() {
    let mut node = Node::start(&Setup::pinion(1), PATIENT_MS);
    node.connect().pipeline(["CLUSTER ADDSLOTSRANGE 5 9", "CLUSTER SET-CONFIG-EPOCH 7"]);
    node.server.kill();
    node.revive();
    assert_eq!(node.view_of(&node).unwrap()[6..], ["7", "connected", "5-9"]);
}

#[test]
fn imported_keys_survive_a_kill() {
    let mut nodes = cluster::masters(&[Setup::pinion(1), Setup::pinion(2)]);
    let mark = format!("CLUSTER SETSLOT 3300 IMPORTING {}", nodes[0].id);
    nodes[1].connect().pipeline([&mark, "ASKING", "SET b 1"]);
    nodes[1].server.kill();
    nodes[1].revive();
    nodes[1].connect().check("CLUSTER GETKEYSINSLOT 3300 9", r#"["b"]"#);
}

#[test]
fn an_order_that_cannot_be_saved_is_an_error_and_is_saved_later() {
    let node = Node::start(&Setup::pinion(2), PATIENT_MS);
    let (path, mut client) = (node.server.dir().join("nodes.conf"), node.connect());
    client.check("CLUSTER SAVECONFIG", "+OK");
    wait_until("a directory has the file's name", || {
        fs::remove_file(&path).and_then(|()| fs::create_dir(&path)).is_ok()
    });
    let replies = client.pipeline(["PING", "CLUSTER ADDSLOTS 5", "PING"]);
    let [before, order, after] = [0, 1, 2].map(|index| replies[index].to_string());
    assert!(order.starts_with("-ERR error saving the cluster node config"), "{order}");
    assert_eq!([before, after], ["+PONG"; 2]);
    fs::remove_dir(&path).unwrap();
    wait_until("the slot is saved", || {
        fs::read_to_string(&path).is_ok_and(|text| text.contains("connected 5\n"))
    });
}

#[test]
fn a_file_that_is_in_use_or_damaged_stops_the_start() {
    let node = Node::start(&Setup::pinion(1), PATIENT_MS);
    let path = node.server.dir().join("nodes.conf");
    let log = node.setup.clone().set("cluster-config-file", path.display()).start_failure();
    assert!(log.contains("Another server uses"), "{log}");

    let mut server = Server::stopped();
    let log = server.start_failure(&node.setup.clone().file("nodes.conf", "not a node\n"));
    assert!(log.contains("line 1 has too few fields"), "{log}");
    assert_eq!(fs::read(server.dir().join("nodes.conf")).unwrap(), b"not a node\n");
}

#[test]
fn nodes_connect_by_an_announced_host_name_on_both_back_ends() {
    let setups = ["epoll", "io_uring"].map(|backend| {
        Setup::pinion(1).set("io-backend", backend).args(["--bind", "127.0.0.1", "::1"])
    });
    let nodes = cluster::create(&setups, 2, PATIENT_MS);
    for (node, other) in [(&nodes[0], &nodes[1]), (&nodes[1], &nodes[0])] {
        node.connect().run("CONFIG SET cluster-announce-ip localhost");
        wait_until("the link is made again", || {
            let view = other.view_of(node).unwrap();
            view[1].starts_with("localhost:") && view[4] == "0" && view[7] == "connected"
        });
    }
}
