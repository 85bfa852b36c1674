//! Who is heard on the bus of a cluster that has a password.

use std::fs;

use pinion_tests::cluster::{self, Node, PATIENT_MS, Writer, settle};
use pinion_tests::{Connection, Setup, wait_until};

fn open() -> Setup {
    Setup::pinion(1).set("appendonly", "no").set("save", "").set("enable-debug-command", "yes")
}

fn guarded() -> Setup {
    open().with_password("secret")
}

fn subscribe(node: &Node) -> Connection {
    let mut subscriber = node.connect();
    subscriber.run("SUBSCRIBE news");
    subscriber
}

/// Expects that the subscriber has had no message so far, and that it hears `from`.
#[track_caller]
fn check_hears_only(subscriber: &mut Connection, from: &Node) {
    from.connect().run("PUBLISH news genuine");
    subscriber.check_next(r#"["message", "news", "genuine"]"#);
}

/// Has a node that owns every slot in a high config epoch ask to join, and expects that to fail.
#[track_caller]
fn check_refused(nodes: &[Node], setup: &Setup) {
    let mut subscriber = subscribe(&nodes[0]);
    let stranger = Node::start(setup, 1000);
    let mut client = stranger.connect();
    client.pipeline(["CLUSTER SET-CONFIG-EPOCH 99", "CLUSTER ADDSLOTSRANGE 0 16383"]);
    stranger.meet(&nodes[0]);
    wait_until("the handshake is over", || !client.text("CLUSTER NODES").contains("handshake"));
    client.run("PUBLISH news forged");
    assert_eq!(stranger.cluster_info("cluster_known_nodes"), 1);
    assert_eq!(nodes[0].cluster_info("cluster_known_nodes"), nodes.len() as u64);
    check_hears_only(&mut subscriber, &nodes[1]);
    nodes[0].connect().check("SET b 1", "+OK");
}

fn wait_for_unproven(nodes: &[Node], counts: &[u64]) {
    wait_until(&format!("{counts:?} members are unproven"), || {
        nodes.iter().zip(counts).all(|(node, count)| {
            node.connect().text("CLUSTER INFO").contains(&format!("unproven_nodes:{count}\r"))
        })
    });
}

#[test]
fn a_stranger_cannot_join_publish_or_take_slots() {
    let nodes = cluster::create(&[guarded(), guarded()], 2, PATIENT_MS);
    check_refused(&nodes, &open());
    check_refused(&nodes, &open().with_password("guess"));
}

#[test]
fn a_stranger_cannot_speak_for_a_member_that_is_up_or_down() {
    let mut nodes = cluster::create(&vec![guarded(); 3], 2, PATIENT_MS);
    let mut subscriber = subscribe(&nodes[0]);
    let stolen = fs::read(nodes[2].server.dir().join("nodes.conf")).unwrap();
    for is_down in [false, true] {
        if is_down {
            nodes[2].server.kill();
        }
        let before = nodes[0].view_of(&nodes[2]).unwrap();
        let impostor = Node::start(&open().file("nodes.conf", &stolen), 1000);
        let is_answered_since = |ms: &str| {
            let answered_ms = impostor.view_of(&nodes[0]).unwrap().swap_remove(5);
            (answered_ms != ms).then_some(answered_ms)
        };
        let mut answered_ms = pinion_tests::wait_for("an answer comes", || is_answered_since("0"));
        impostor.connect().pipeline(["PUBLISH news forged", "CLUSTER FAILOVER TAKEOVER"]);
        // The first answer may be to an earlier ping. The second shows that both have been read.
        for _ in 0..2 {
            answered_ms =
                pinion_tests::wait_for("another comes", || is_answered_since(&answered_ms));
        }
        assert_eq!(nodes[0].view_of(&nodes[2]).unwrap()[..4], before[..4]);
        check_hears_only(&mut subscriber, &nodes[1]);
        nodes[0].connect().check("SET b 1", "+OK");
    }
}

#[test]
fn the_password_of_any_user_who_may_admit_nodes_opens_the_bus() {
    let users = "user admin on >secret +@all ~* &*\nuser app on >limited +@all -@admin ~* &*\n";
    let mut nodes = cluster::create(&vec![open().config(users); 2], 2, PATIENT_MS);
    for node in &mut nodes {
        node.connect().send("ACL SETUSER default off");
        node.login = Some("admin secret".into());
    }
    wait_for_unproven(&nodes, &[0, 0]);
    check_refused(&nodes, &open().with_password("limited"));
    let newcomer = Node::start(&guarded(), PATIENT_MS);
    newcomer.meet(&nodes[0]);
    settle(nodes.iter().chain([&newcomer]));
}

#[test]
fn a_running_cluster_is_given_a_password_and_then_another() {
    let mut nodes = cluster::create(&[open(), open()], 2, PATIENT_MS);
    for password in ["first", "second"] {
        for index in 0..2 {
            nodes[index].connect().run(&format!("CONFIG SET requirepass {password}"));
            nodes[index].login = Some(password.into());
            // Even new links work while the passwords differ.
            nodes[index].connect().run("DEBUG CLUSTERLINK KILL ALL ALL");
            wait_for_unproven(&nodes[..=index], [&[1][..], &[0, 0]][index]);
            for (from, to) in [(0, 1), (1, 0)] {
                let mut subscriber = subscribe(&nodes[to]);
                wait_until("a message gets through", || {
                    nodes[from].connect().run("PUBLISH news genuine");
                    subscriber.call("PING").to_string().contains("genuine")
                });
            }
        }
    }
    check_refused(&nodes, &open().with_password("first"));
}

#[test]
fn a_guarded_cluster_fails_over_and_takes_a_restarted_node_back() {
    let mut nodes = cluster::create(&vec![guarded(); 4], 3, PATIENT_MS);
    let writer = Writer::start(&nodes, "key");
    nodes[3].take_over_from(&nodes[0]);
    writer.finish();
    nodes[0].server.kill();
    nodes[0].revive();
    nodes[0].catch_up_with(&nodes[3]);
    settle(&nodes);
    wait_for_unproven(&nodes, &[0; 4]);
}
