//! Forming a cluster, leaving it, and moving slots and replicas.

use pinion_cluster::node::{Address, SlotOrder};
use pinion_simulator::bus::IP;
use pinion_simulator::for_each_seed;

use crate::cluster::{Cluster, TIMEOUT_MS, share};

const ROUNDS: u64 = 8;

fn all_know(count: usize) -> impl Fn(&Cluster) -> bool {
    move |cluster| cluster.live().all(|host| host.node().members().all().len() == count)
}

#[test]
fn a_chain_of_meetings_makes_one_cluster_with_distinct_epochs() {
    for_each_seed(ROUNDS, |seed| {
        let mut cluster = Cluster::strangers(seed, 7);
        cluster.run(1);
        for index in 0..7 {
            let port = (index as u16 + 1).min(6);
            cluster.order(index, |node| {
                node.add_slots(&share(index, 7)).unwrap();
                node.meet(Address { ip: IP.into(), port, other_port: 0, bus_port: port });
            });
        }
        cluster.settle();
        cluster.run_until(5 * TIMEOUT_MS, |cluster| {
            let epoch = |index| cluster.me(index).config_epoch;
            all_know(7)(cluster) && (0..7).all(|a| (0..a).all(|b| epoch(a) != epoch(b)))
        });
    });
}

#[test]
fn a_node_that_one_forgets_is_forgotten_by_all() {
    let mut cluster = Cluster::running(0, 3, 7);
    let leaver = cluster.id(6);
    cluster.world.crash(6);
    cluster.order(1, |node| node.forget(leaver.as_bytes())).unwrap();
    cluster.run_until(2 * TIMEOUT_MS, all_know(6));
    cluster.world.restart(6);
    cluster.run(70_000);
    assert!(cluster.hosts[..6].iter().all(|host| host.node().members().get(leaver).is_none()));
}

#[test]
fn every_node_hears_of_a_bumped_epoch_at_once() {
    let mut cluster = Cluster::running(0, 3, 7);
    let lowest = (0..3).min_by_key(|&index| cluster.me(index).config_epoch).unwrap();
    assert!(cluster.order(lowest, |node| node.bump_epoch()));
    cluster.run(100);
    let (id, epoch) = (cluster.id(lowest), cluster.me(lowest).config_epoch);
    assert!(cluster.live().all(|host| host.node().members()[id].config_epoch == epoch));
}

#[test]
fn a_master_is_replaced_when_a_stranger_takes_its_address() {
    let mut cluster = Cluster::running(0, 3, 6);
    cluster.world.crash(0);
    cluster.hosts[0].nodes_file = None;
    cluster.world.restart(0);
    cluster.run_until(2 * TIMEOUT_MS, |cluster| cluster.hosts[3].takes_writes());
}

#[test]
fn a_spare_replica_moves_to_a_master_that_has_none() {
    for_each_seed(ROUNDS, |seed| {
        let mut cluster = Cluster::running(seed, 3, 8);
        cluster.world.crash(5);
        let helpers = |cluster: &Cluster| {
            cluster.live().filter(|host| host.node().me().master() == Some(cluster.id(2))).count()
        };
        cluster.run_until(2 * TIMEOUT_MS + 7000, |cluster| helpers(cluster) > 0);
        cluster.run(10_000);
        assert_eq!(helpers(&cluster), 1);
    });
}

#[test]
fn a_slot_moves_even_if_its_source_fails_over_midway() {
    for_each_seed(ROUNDS, |seed| {
        let mut cluster = Cluster::running(seed, 3, 6);
        let (source, target, heir) = (cluster.id(0), cluster.id(1), cluster.id(3));
        cluster.order(1, |node| node.set_slot(7, SlotOrder::Importing(source.as_bytes()))).unwrap();
        cluster.order(0, |node| node.set_slot(7, SlotOrder::Migrating(target.as_bytes()))).unwrap();
        cluster.world.crash(0);
        cluster.settle();
        let line = cluster.hosts[1].node().describe(cluster.me(1));
        assert!(line.ends_with(&format!("[7-<-{heir}]")), "{line}");

        let order = SlotOrder::Node { owner: target.as_bytes(), has_keys: true };
        cluster.order(1, |node| node.set_slot(7, order)).unwrap();
        cluster.world.restart(0);
        cluster.settle();
        assert!(cluster.me(1).slots.contains(7));
        assert_eq!(cluster.me(0).master(), Some(heir));
    });
}

#[test]
fn the_target_takes_a_slot_that_its_source_has_given_up() {
    for_each_seed(ROUNDS, |seed| {
        let mut cluster = Cluster::running(seed, 3, 6);
        let (source, target) = (cluster.id(0), cluster.id(1));
        cluster.order(1, |node| node.set_slot(7, SlotOrder::Importing(source.as_bytes()))).unwrap();
        let order = SlotOrder::Node { owner: target.as_bytes(), has_keys: false };
        cluster.order(0, |node| node.set_slot(7, order)).unwrap();
        cluster.settle();
        assert!(cluster.me(1).slots.contains(7));
    });
}
