//! Elections, manual failovers and masters that cannot go on.

use pinion_cluster::node::{FailoverMode, Refusal};
use pinion_simulator::for_each_seed;

use crate::cluster::{Cluster, TIMEOUT_MS};

const ROUNDS: u64 = 8;
const FAILOVER_MS: u64 = TIMEOUT_MS + 1500;

fn writes_on(index: usize) -> impl Fn(&Cluster) -> bool {
    move |cluster| cluster.hosts[index].takes_writes()
}

#[test]
fn one_replica_replaces_a_killed_master_in_time() {
    for_each_seed(ROUNDS, |seed| {
        let mut cluster = Cluster::running(seed, 3, 9);
        cluster.world.crash(0);
        cluster.run_until(FAILOVER_MS, |cluster| writes_on(3)(cluster) || writes_on(6)(cluster));
        cluster.world.restart(0);
        cluster.settle();
        assert!(!cluster.me(0).is_master());
        assert_eq!(cluster.hosts[0].node().current_epoch(), 4, "there was one election");
    });
}

#[test]
fn two_killed_masters_are_replaced_together() {
    for_each_seed(ROUNDS, |seed| {
        let mut cluster = Cluster::running(seed, 5, 10);
        cluster.world.crash(0);
        cluster.world.crash(1);
        cluster.run_until(FAILOVER_MS, |cluster| writes_on(5)(cluster) && writes_on(6)(cluster));
    });
}

#[test]
fn the_replica_with_more_data_wins() {
    for_each_seed(ROUNDS, |seed| {
        let mut cluster = Cluster::running(seed, 3, 9);
        cluster.world.isolate(3);
        cluster.run(800);
        cluster.world.crash(0);
        cluster.hosts[6].writes += 1000;
        cluster.world.heal();
        cluster.run_until(FAILOVER_MS, writes_on(6));
    });
}

#[test]
fn an_offset_from_another_shard_does_not_win() {
    for_each_seed(ROUNDS, |seed| {
        let mut cluster = Cluster::on_disk(seed, 3, 6);
        cluster.hosts[1].writes = 1_000_000;
        cluster.hosts.iter_mut().for_each(|host| host.settings.max_data_age_ms = None);
        cluster.settle();
        let master = cluster.id(0);
        cluster.order(4, |node| node.replicate(master.as_bytes(), true)).unwrap();
        cluster.world.crash(0);
        cluster.run_until(FAILOVER_MS, writes_on(3));
        cluster.settle();
        assert_eq!(cluster.me(4).master(), Some(cluster.id(3)));
    });
}

#[test]
fn nor_does_that_of_a_replica_whose_master_has_changed_shards() {
    for_each_seed(ROUNDS, |seed| {
        let mut cluster = Cluster::on_disk(seed, 4, 8);
        cluster.hosts[1].writes = 1_000_000;
        cluster.hosts.iter_mut().for_each(|host| host.settings.max_data_age_ms = None);
        cluster.hosts[5].settings.allow_replica_migration = false;
        cluster.settle();
        let (master, slots) = (cluster.id(0), cluster.me(1).slots.clone());
        cluster.world.cut(5, 0);
        cluster.order(0, |node| node.claim_slots(&slots)).unwrap();
        cluster.run_until(500, |cluster| cluster.me(5).master() == Some(master));
        assert_eq!(cluster.me(5).offset, 0);
        cluster.world.crash(0);
        cluster.settle();
        assert!(!cluster.me(5).is_master());
    });
}

#[test]
fn a_replica_that_is_barred_or_has_never_synced_does_not_stand() {
    let mut cluster = Cluster::on_disk(0, 3, 9);
    cluster.hosts[3].settings.no_failover = true;
    cluster.settle();
    cluster.world.crash(0);
    cluster.world.crash(6);
    cluster.world.restart(6);
    cluster.run(10 * TIMEOUT_MS);
    assert!(!cluster.me(3).is_master() && !cluster.me(6).is_master());
    assert_eq!(
        cluster.order(3, |node| node.fail_over(FailoverMode::Default)),
        Err(Refusal::MasterDown)
    );
    cluster.order(3, |node| node.fail_over(FailoverMode::Force)).unwrap();
    cluster.run_until(500, writes_on(3));
}

#[test]
fn a_manual_failover_loses_nothing_even_right_after_another() {
    for_each_seed(ROUNDS, |seed| {
        let mut cluster = Cluster::running(seed, 3, 9);
        cluster.world.max_delay_ms = 20;
        for (old, new) in [(0, 3), (3, 0), (0, 6), (6, 3), (3, 0), (0, 3)] {
            cluster.order(new, |node| node.fail_over(FailoverMode::Default)).unwrap();
            cluster.run_until(500, |cluster| !writes_on(old)(cluster));
            let acknowledged = cluster.hosts[old].writes;
            cluster.run_until(1500, writes_on(new));
            assert!(cluster.hosts[new].writes >= acknowledged);
            cluster.settle();
        }
    });
}

#[test]
fn a_master_writes_again_when_a_manual_failover_is_abandoned() {
    let mut cluster = Cluster::running(0, 3, 6);
    cluster.order(3, |node| node.fail_over(FailoverMode::Default)).unwrap();
    cluster.world.crash(3);
    cluster.run(9000);
    assert!(!writes_on(0)(&cluster));
    cluster.run_until(1500, writes_on(0));
}

#[test]
fn a_takeover_needs_no_majority() {
    let mut cluster = Cluster::running(0, 3, 6);
    (0..3).for_each(|master| cluster.world.crash(master));
    cluster.run(3 * TIMEOUT_MS);
    assert!(cluster.live().all(|host| !host.node().me().is_master()));
    for replica in 3..6 {
        cluster.order(replica, |node| node.fail_over(FailoverMode::Takeover)).unwrap();
    }
    cluster.settle();
    cluster.world.restart_all();
    cluster.settle();
    assert!((0..3).all(|old| cluster.me(old).master() == Some(cluster.id(old + 3))));
}

#[test]
fn a_master_in_the_minority_takes_no_write_again() {
    for_each_seed(ROUNDS, |seed| {
        let mut cluster = Cluster::running(seed, 3, 6);
        cluster.world.isolate(0);
        cluster.run_until(TIMEOUT_MS * 3 / 2 + 400, |cluster| !writes_on(0)(cluster));
        cluster.run_until(FAILOVER_MS, writes_on(3));
        cluster.world.heal();
        cluster.run_until(1000, |cluster| {
            assert!(!writes_on(0)(cluster));
            !cluster.me(0).is_master()
        });
    });
}

#[test]
fn a_master_that_restarts_empty_hands_over() {
    for_each_seed(ROUNDS, |seed| {
        let masters = [1, 3][seed as usize % 2];
        let mut cluster = Cluster::running(seed, masters, 2 * masters);
        cluster.run(1000);
        let replicated = cluster.hosts[masters].writes;
        cluster.hosts[0].is_durable = false;
        cluster.world.crash(0);
        cluster.world.restart(0);
        cluster.run_until(1000, writes_on(masters));
        cluster.settle();
        assert!(!cluster.me(0).is_master() && cluster.hosts[0].writes >= replicated);
    });
}

#[test]
fn masters_serve_when_every_node_restarts_empty() {
    let mut cluster = Cluster::on_disk(0, 3, 6);
    cluster.hosts.iter_mut().for_each(|host| host.is_durable = false);
    assert!(cluster.settle() < 2 * TIMEOUT_MS);
    assert!((0..3).all(|master| cluster.me(master).is_master()));
}
