//! Where `pinion cluster apply` must refuse or wait. The chart's scenarios cover what it does otherwise.

use pinion_tests::cluster::{self, Node, PATIENT_MS};
use pinion_tests::{Setup, Tool};

use super::guarded::{await_guard, guarded};

fn apply(shards: &[&[&Node]]) -> Tool {
    let list = |shard: &&[&Node]| {
        shard.iter().map(|node| node.address.to_string()).collect::<Vec<_>>().join(",")
    };
    Tool::new(["cluster", "apply"]).args(shards.iter().map(list))
}

fn refusal(tool: Tool) -> String {
    tool.args(["--timeout", "0s"]).failure()
}

#[test]
fn two_clusters_are_not_joined() {
    let [one, other] = [(); 2].map(|()| Node::start(&Setup::pinion(1), PATIENT_MS));
    for node in [&one, &other] {
        assert!(apply(&[&[node]]).run().contains("All 16384 slots are served"));
    }
    assert!(refusal(apply(&[&[&one], &[&other]])).contains("belong to different clusters"));
    assert!(refusal(apply(&[&[&one], &[&one]])).contains("are the same node"));
    assert_eq!(one.cluster_info("cluster_known_nodes"), 1);
}

#[test]
fn the_last_copy_of_a_shard_is_left_alone() {
    let mut nodes = cluster::create(&vec![Setup::pinion(1); 4], 2, PATIENT_MS);
    nodes[1].connect().check("SET a 1", "+OK");
    nodes[3].catch_up_with(&nodes[1]);
    nodes[1].server.kill();
    nodes[3].connect().wait_for_info("master_link_status", "down");
    let [master, dead, replica, orphan] = &nodes[..] else { unreachable!() };

    assert!(refusal(apply(&[&[master, orphan]])).contains("has lost its master"));
    assert!(refusal(apply(&[&[master], &[orphan]])).contains("has lost its master"));
    let shrinking = apply(&[&[master, replica], &[dead]]).arg("--only-shrink");
    assert!(refusal(shrinking).contains("may be a listed node that does not answer"));
    let unchanged = apply(&[&[master, replica], &[dead, orphan]]).arg("--only-shrink");
    assert!(unchanged.run().contains("no node that is not listed"));
    assert_eq!(orphan.connect().integer("DBSIZE"), 1);
}

#[test]
fn former_masters_are_not_all_removed_while_they_still_vote() {
    let nodes = guarded(6);
    let (former, heirs) = nodes.split_at(3);
    for (heir, master) in heirs.iter().zip(former) {
        heir.take_over_from(master);
    }
    await_guard(&nodes);
    let shards = apply(&[&[&heirs[0]], &[&heirs[1]], &[&heirs[2]]]).args(["--timeout", "25s"]);
    assert_eq!(shards.run().matches("Removed").count(), 3);
    heirs[0].connect().check("SET b 1", "+OK");
}
