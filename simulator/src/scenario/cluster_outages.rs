//! For how long a shard of a sound cluster takes no writes after `kill -9` of one node.

use super::guarded::Run;
use crate::history::Ending;
use crate::server::{GUARDED_NODE_TIMEOUT_MS, TIMEOUT_MS};
use crate::site::Shape;

const POLL_MS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Victim {
    Master,
    /// A master one of whose replicas has all its data, but was dropped and is not yet a member again.
    MasterWithOutsider,
    Replica,
}

/// By how many milliseconds the outage exceeds the timeout that detects it.
pub fn measure_cluster_outage(seed: u64, victim: Victim) -> u64 {
    let mut run = Run::new(seed, Shape::Cluster);
    run.await_guard();
    run.scenario.pause(3 * TIMEOUT_MS..8 * TIMEOUT_MS);
    let site = run.site();
    let master = site.master_of(0);
    let replica = master + site.group_count;
    // In a pair, the master would be left with no successor.
    if victim == Victim::MasterWithOutsider && replica + site.group_count < site.servers.len() {
        site.world.borrow_mut().separate(replica, [master].into_iter());
        site.run_for(2 * TIMEOUT_MS);
        site.world.borrow_mut().heal();
        site.run_for(TIMEOUT_MS);
    }
    let (node, timeout_ms) = match victim {
        Victim::Master | Victim::MasterWithOutsider => (master, GUARDED_NODE_TIMEOUT_MS),
        Victim::Replica => (replica, TIMEOUT_MS),
    };
    site.servers[node].crash_after(0, Ending::Kill);
    site.run_for(timeout_ms);
    let first = site.history.calls.len();
    let mut excess_ms = 0;
    while !site.clients.iter().any(|it| it.group == 0 && it.last_write >= Some(first)) {
        assert!(excess_ms < 50 * TIMEOUT_MS, "progress: writes have not resumed");
        site.send_to(site.master_of(0), true);
        site.run_for(POLL_MS);
        excess_ms += POLL_MS;
    }
    excess_ms
}
