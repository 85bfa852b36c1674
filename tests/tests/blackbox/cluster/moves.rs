//! The ledger of moving slots, and the commands on whole slots. `{b}` is in slot 3300, of the first node.

use std::collections::BTreeSet;

use pinion_tests::cluster::{self, Client, Node, add_replica, under_traffic};
use pinion_tests::{Connection, Setup, wait_for, wait_until};
use rustix::process::Signal;

fn own_line(node: &Node) -> String {
    node.view_of(node).unwrap()[8..].join(" ")
}

#[test]
fn each_step_of_a_move_survives_a_kill_with_or_without_a_log() {
    for log in ["yes", "no"] {
        let mut nodes = cluster::masters(&[1, 2].map(|n| Setup::pinion(n).set("appendonly", log)));
        let [source, target] = [0, 1].map(|index| nodes[index].id.clone());
        nodes[1].connect().run("CLUSTER BUMPEPOCH");
        for (index, step, line) in [
            (1, format!("IMPORTING {source}"), format!("8192-16383 [3300-<-{source}]")),
            (0, format!("MIGRATING {target}"), format!("0-8191 [3300->-{target}]")),
            (1, format!("NODE {target}"), "3300 8192-16383".into()),
            (0, format!("NODE {target}"), "0-3299 3301-8191".into()),
        ] {
            nodes[index].connect().check(&format!("CLUSTER SETSLOT 3300 {step}"), "+OK");
            nodes[index].server.kill();
            nodes[index].revive();
            assert_eq!(own_line(&nodes[index]), line);
        }
        cluster::settle(&nodes);
    }
}

#[test]
fn a_replica_has_the_marks_and_nobody_sees_the_ledger() {
    let setup = Setup::pinion(2).set("enable-debug-command", "yes");
    let mut nodes = cluster::masters(&[setup.clone(), setup.clone()]);
    add_replica(&mut nodes, 0, &setup);
    let mut master = nodes[0].connect();
    let mut replica = nodes[2].connect();
    let empty = master.run("DEBUG DIGEST").to_string();
    let mark = format!("CLUSTER SETSLOT 3300 MIGRATING {}", nodes[1].id);
    master.check(&format!("{mark} TIMEOUT 0"), "+OK");
    assert_eq!(own_line(&nodes[2]), format!("[3300->-{}]", nodes[1].id));
    replica.run("READONLY");
    replica.wait_for_reply("GET b", &format!("-ASK 3300 {}", nodes[1].address));
    for node in [&mut master, &mut replica] {
        assert_eq!(node.info("db0"), None);
        for (request, reply) in [("DBSIZE", "0"), ("KEYS *", "[]"), ("RANDOMKEY", "nil")] {
            node.check(request, reply);
        }
        let counts =
            node.pipeline((0..16_384).map(|slot| format!("CLUSTER COUNTKEYSINSLOT {slot}")));
        assert!(counts.iter().all(|count| count.as_integer() == Some(0)));
    }

    master.run("FLUSHALL");
    wait_until("the ledger is written again", || master.run("DEBUG DIGEST").to_string() != empty);
    nodes[2].server.process().signal(Signal::STOP);
    master.check(
        "CLUSTER SETSLOT 3300 STABLE TIMEOUT 1",
        "-NOREPLICAS Not enough good replicas to write.",
    );
    nodes[2].server.process().signal(Signal::CONT);
    master.wait_for_reply("DEBUG DIGEST", &empty);
    master.check(&format!("{mark} TIMEOUT"), "-ERR Missing timeout value");
    master.check(&format!("{mark} TIMEOUT -1"), "-ERR timeout is negative");
}

fn task_state(node: &mut Connection, id: &str) -> String {
    wait_for("the task has ended", || {
        let tasks = node.run(&format!("CLUSTER MIGRATION STATUS ID {id}"));
        let fields = tasks.as_items()?.first()?.as_items()?;
        (fields[21].as_integer() != Some(-1)).then(|| fields[11].as_str().unwrap().into())
    })
}

#[test]
fn a_target_asks_for_slots() {
    let nodes = cluster::masters(&[Setup::pinion(2), Setup::pinion(1)]);
    let mut source = nodes[0].connect();
    let mut target = nodes[1].connect();
    under_traffic(&nodes, 50, || {
        let id = target.text("CLUSTER MIGRATION IMPORT 3000 4000 10 20");
        assert_eq!([&mut target, &mut source].map(|node| task_state(node, &id)), ["completed"; 2]);
    });
    assert_eq!(own_line(&nodes[1]), "10-20 3000-4000 8192-16383");
    target.check(
        "CLUSTER MIGRATION IMPORT 10 20",
        "-ERR this node is already the owner of the slot range",
    );
    target.check("CLUSTER MIGRATION IMPORT 0 20", "-ERR slots belong to different source nodes");

    source.run("CLIENT PAUSE 60000 WRITE");
    let id = target.text("CLUSTER MIGRATION IMPORT 0 5");
    target.check("CLUSTER MIGRATION CANCEL ALL", "1");
    source.run("CLIENT UNPAUSE");
    assert_eq!(task_state(&mut target, &id), "canceled");
    assert_eq!(task_state(&mut source, &id), "failed");

    source.run(&format!("CLUSTER SETSLOT 5 MIGRATING {}", nodes[1].id));
    let id = target.text("CLUSTER MIGRATION IMPORT 0 5");
    assert_eq!(task_state(&mut target, &id), "failed");
}

fn scan(client: &mut Client, options: &str, mut between: impl FnMut(usize)) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut cursor = "0".to_owned();
    for step in 0.. {
        let reply = client.call(&format!("CLUSTERSCAN {cursor} {options}"));
        let [next, keys] = reply.as_items().unwrap() else { panic!("{reply}") };
        names.extend(keys.as_items().unwrap().iter().map(|name| name.as_str().unwrap().into()));
        cursor = next.as_str().unwrap().into();
        if cursor == "0" {
            break;
        }
        between(step);
    }
    names
}

#[test]
fn one_cursor_walks_the_cluster_while_slots_move() {
    let nodes = cluster::masters(&[Setup::pinion(3), Setup::pinion(2)]);
    let mut client = Client::new(&nodes);
    let tagged: BTreeSet<_> = (0..30).map(|number| format!("{{b}}{number}")).collect();
    let all: BTreeSet<_> =
        (0..600).map(|number| format!("k{number}")).chain(tagged.clone()).collect();
    all.iter().for_each(|name| drop(client.call(&format!("SET {name} 1"))));
    assert_eq!(scan(&mut client, "MATCH {b}*", |step| assert!(step < 9)), tagged);
    assert_eq!(scan(&mut client, "SLOT 3300 COUNT 7", |_| {}), tagged);
    assert_eq!(scan(&mut client, "TYPE hash COUNT 500", |_| {}).len(), 0);
    let moving = scan(&mut client, "COUNT 20", |step| {
        if step == 4 {
            let id = nodes[1].connect().text("CLUSTER MIGRATION IMPORT 2000 6000");
            assert_eq!(task_state(&mut nodes[0].connect(), &id), "completed");
        }
    });
    assert_eq!(moving, all);

    let mut owner = nodes[1].connect();
    owner.check("CLUSTERSCAN 0-{b}-x", "-ERR Invalid cursor");
    owner.check("CLUSTERSCAN 0-{b}-0 SLOT 3301", "-ERR Cursor slot mismatch with SLOT argument");
    assert_eq!(owner.run("CLUSTER GETKEYSINSLOT 3300 99").as_items().unwrap().len(), 30);
    owner.run("SET {b}new 1");
    assert_eq!(owner.run("CLUSTER GETKEYSINSLOT 3300 99").as_items().unwrap().len(), 31);
    owner.check("CLUSTER FLUSHSLOT 3300 ASYNC", "+OK");
    assert_eq!(scan(&mut client, "COUNT 999", |_| {}), &all - &tagged);
}

#[test]
fn links_come_in_pairs() {
    let nodes = cluster::masters(&[Setup::pinion(1), Setup::pinion(1), Setup::pinion(1)]);
    let links = wait_for("both peers have dialled", || {
        Some(nodes[0].connect().run("CLUSTER LINKS").as_items()?.to_vec())
            .filter(|it| it.len() == 4)
    });
    for pair in links.chunks(2) {
        let [to, from] = [0, 1].map(|index| pair[index].as_items().unwrap());
        assert_eq!([to[1].as_str(), from[1].as_str()], [Some("to"), Some("from")]);
        assert_eq!(to[3], from[3]);
    }
}
