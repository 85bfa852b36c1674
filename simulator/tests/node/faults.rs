//! Random faults, and large clusters. The referee checks votes and claims throughout.

use pinion_cluster::node::{FailoverMode, Ranges};
use pinion_simulator::for_each_seed;

use crate::cluster::{Cluster, TIMEOUT_MS, settings};

const FAULTS: usize = 10;

#[test]
fn the_cluster_settles_once_faults_stop() {
    let mut times_ms = Vec::new();
    for_each_seed(40, |seed| {
        let (masters, nodes) = [(3, 6), (3, 9), (1, 3), (4, 7)][seed as usize % 4];
        let mut cluster = Cluster::running(seed, masters, nodes);
        cluster.referee.allows_shared_epochs = seed % 3 == 0;
        cluster.hosts.iter_mut().for_each(|host| host.is_durable = seed % 5 != 0);
        for _ in 0..FAULTS {
            cluster.world.disturb();
            meddle(&mut cluster);
            let longest_ms = [50, TIMEOUT_MS, 2 * TIMEOUT_MS][cluster.world.rng.usize(..3)];
            let duration_ms = cluster.world.rng.u64(1..longest_ms);
            cluster.run(duration_ms);
        }
        cluster.world.calm();
        cluster.world.restart_all();
        times_ms.push(cluster.settle());
    });
    times_ms.sort_unstable();
    let at = |percent: usize| times_ms[(times_ms.len() - 1) * percent / 100];
    println!("settled in {} ms (median), {} ms (99%), {} ms (most)", at(50), at(99), at(100));
}

/// Sometimes gives an order, which the node may refuse.
fn meddle(cluster: &mut Cluster) {
    let rng = &mut cluster.world.rng;
    let (index, choice, slot) = (rng.usize(..cluster.hosts.len()), rng.u8(..8), rng.u16(..16_384));
    let takes_epochs = cluster.referee.allows_shared_epochs;
    if cluster.world.is_up(index) {
        let _refusal = cluster.order(index, |node| match choice {
            0 | 1 => node.fail_over(FailoverMode::Default),
            2 => node.fail_over(FailoverMode::Force),
            3 if takes_epochs => node.fail_over(FailoverMode::Takeover),
            4 | 5 if takes_epochs => node.claim_slots(&Ranges::one(slot)),
            _ => Ok(()),
        });
    }
}

/// `PINION_NODES` sets the size.
#[test]
fn a_large_cluster_replaces_a_master() {
    const DEFAULT_TIMEOUT_MS: u64 = 15_000;
    const MEASURED_S: u64 = 8;
    let nodes = std::env::var("PINION_NODES").map_or(40, |text| text.parse().expect("a number"));
    let mut cluster = Cluster::on_disk(1, nodes / 2, nodes);
    for host in &mut cluster.hosts {
        (host.settings, host.has_true_clock) = (settings(host.index, DEFAULT_TIMEOUT_MS), true);
    }
    cluster.run(DEFAULT_TIMEOUT_MS * 2 / 3);
    cluster.settle();

    let (messages, bytes) = (cluster.referee.messages, cluster.referee.bytes());
    cluster.run(MEASURED_S * 1000);
    let rate = |count: u64| count as f64 / (MEASURED_S * nodes as u64) as f64;
    let messages = rate(cluster.referee.messages - messages);
    let kilobytes = rate(cluster.referee.bytes() - bytes) / 1000.0;
    println!("{nodes} nodes: each sends {messages:.1} messages and {kilobytes:.0} kB a second");

    cluster.world.crash(0);
    let limit_ms = DEFAULT_TIMEOUT_MS + 1500;
    let writable_ms =
        cluster.run_until(limit_ms, |cluster| cluster.hosts[nodes / 2].takes_writes());
    let settled_ms = writable_ms + cluster.settle();
    println!("after a crash, writes succeed in {writable_ms} ms and all agree in {settled_ms} ms");
}
