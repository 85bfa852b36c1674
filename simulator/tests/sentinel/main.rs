//! Sentinels in chosen scenarios, among models of servers that can also behave as old ones of Redis.

mod deployment;
mod server;

use deployment::Deployment;
use pinion_simulator::for_each_seed;
use pinion_simulator::watcher::{DOWN_AFTER_MS, FAILOVER_TIMEOUT_MS};

/// Room for several attempts that each end in the longest wait.
const RECOVERY_MS: u64 = 12 * FAILOVER_TIMEOUT_MS;

/// The deployment itself checks, at every event, for a second vote or a second leader in an epoch.
#[test]
fn after_random_faults_there_is_one_master_and_the_replicas_have_its_data() {
    for_each_seed(40, |seed| {
        let mut site = Deployment::settled(seed);
        while site.world.time_ms() < 15_000 {
            site.world.disturb();
            if site.world.rng.u8(..5) == 0 {
                site.world.crash(site.newest_master());
            }
            let pause_ms = site.world.rng.u64(..2 * DOWN_AFTER_MS);
            site.run_for(pause_ms);
        }
        site.world.calm();
        site.world.restart_all();
        site.run_for(1);
        if site.world.rng.bool() {
            site.world.crash(site.newest_master());
        }
        site.run_until("a master is agreed", RECOVERY_MS, |site| site.agreed_master().is_some());
        site.world.restart_all();
        site.converge(RECOVERY_MS);
    });
}

#[test]
fn a_dead_master_whose_name_stops_resolving_is_replaced_in_one_round_without_a_loss() {
    for_each_seed(20, |seed| {
        let mut site = Deployment::settled(seed);
        site.world.max_delay_ms = 20;
        let spared = site.world.rng.usize(site.sentinels());
        if site.world.rng.bool() {
            site.world.crash(spared);
        }
        site.world.crash(0);
        let limit_ms = DOWN_AFTER_MS + 1000;
        site.run_until("a master is agreed", limit_ms, |site| site.agreed_master().is_some());
        site.converge(RECOVERY_MS);
        site.assert_kept(site.last_write);
    });
}

#[test]
fn a_manual_failover_loses_no_write() {
    for_each_seed(20, |seed| {
        let mut site = Deployment::settled(seed);
        site.world.max_delay_ms = 150;
        let chosen = site.world.rng.usize(site.sentinels());
        site.fail_over(chosen);
        let has_moved = |site: &Deployment| site.agreed_master().is_some_and(|master| master != 0);
        site.run_until("the master has moved", FAILOVER_TIMEOUT_MS, has_moved);
        site.converge(RECOVERY_MS);
        site.assert_kept(site.last_write);
    });
}

/// The servers here drop their replicas when they are demoted, as Redis 6 does.
#[test]
fn a_manual_failover_without_a_pause_loses_no_write() {
    for_each_seed(20, |seed| {
        let mut site = Deployment::settled(seed);
        site.forbid_pauses();
        site.world.max_delay_ms = 50;
        let chosen = site.world.rng.usize(site.sentinels());
        site.fail_over(chosen);
        let has_moved = |site: &Deployment| site.agreed_master().is_some_and(|master| master != 0);
        site.run_until("the master has moved", FAILOVER_TIMEOUT_MS, has_moved);
        site.converge(RECOVERY_MS);
        site.assert_kept(site.last_write);
    });
}

#[test]
fn a_master_that_is_left_demoted_by_a_dead_sentinel_is_replaced() {
    for_each_seed(10, |seed| {
        let mut site = Deployment::settled(seed);
        site.forbid_pauses();
        let chosen = site.world.rng.usize(site.sentinels());
        site.fail_over(chosen);
        while site.agreed_master().is_some() {
            site.run_for(1);
        }
        site.world.crash(chosen);
        site.converge(RECOVERY_MS);
    });
}

#[test]
fn a_master_that_restarts_empty_is_replaced_by_a_replica_with_the_data() {
    for_each_seed(20, |seed| {
        let mut site = Deployment::settled(seed);
        let last_write = site.last_write;
        site.wipe(0);
        let has_moved = |site: &Deployment| site.agreed_master().is_some_and(|master| master != 0);
        site.run_until("the master has moved", FAILOVER_TIMEOUT_MS, has_moved);
        site.converge(RECOVERY_MS);
        site.assert_kept(last_write);
    });
}
