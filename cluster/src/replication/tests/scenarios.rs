//! Masters and replicas together, on a clock that the test moves.

use super::site::{Site, address, settings};
use crate::replication::*;

impl Site {
    fn keys(&self, index: usize) -> String {
        Vec::from_iter(self.servers[index].keys.clone()).join(" ")
    }

    /// How many full and how many partial syncs a server has served.
    fn syncs(&self, index: usize) -> (u64, u64) {
        let counters = self.servers[index].replicator.counters;
        (counters.full_syncs, counters.partial_syncs)
    }

    fn set(&mut self, index: usize, keys: &str) {
        keys.split(' ').for_each(|key| self.write(index, &format!("SET {key} v")));
        self.run(100);
    }

    fn fail_over(&mut self, target: Option<usize>, is_forced: bool) {
        let target = target.map(|it| (address(it).host, address(it).port.into()));
        let request = FailoverRequest { target, timeout_ms: Some(5000), is_forced };
        self.in_epoch(0, |replicator| replicator.fail_over(request)).unwrap();
    }
}

#[test]
fn a_broken_link_resumes_while_the_backlog_reaches() {
    let mut site = Site::new(2);
    site.set(0, "a");
    site.cut_links();
    site.set(0, "b");
    assert_eq!((&*site.keys(1), site.syncs(0)), ("a b", (1, 1)));

    site.in_epoch(0, |it| {
        it.configure(Settings { backlog_bytes: 1, is_diskless: false, ..settings(0) })
    });
    site.cut_links();
    site.write(0, &format!("SET c {}", "v".repeat(50_000)));
    site.run(1000);
    assert_eq!((&*site.keys(1), site.syncs(0)), ("a b c", (2, 1)));
}

#[test]
fn only_a_replica_with_no_keys_turns_clients_away_while_it_loads() {
    let mut site = Site::new(2);
    assert!(site.servers[1].has_been_loading && !site.servers[1].duties.is_loading);
    site.set(0, "a");
    site.servers[1].has_been_loading = false;
    site.in_epoch(0, Replicator::force_full_syncs);
    site.run(1000);
    assert_eq!((site.syncs(0), site.servers[1].has_been_loading), ((2, 0), false));
}

#[test]
fn what_a_promotion_writes_reaches_the_replicas_that_resume_from_it() {
    let mut site = Site::new(3);
    site.set(0, "a");
    site.in_epoch_writing(1, &["local"], Replicator::update);
    site.in_epoch_writing(1, &["b"], |replicator| replicator.follow(None));
    site.in_epoch(2, |replicator| replicator.follow(Some(address(1))));
    site.run(1000);
    assert_eq!((&*site.keys(2), site.syncs(1)), ("a b", (0, 1)));
}

#[test]
fn a_failover_hands_over_to_its_target_once_that_has_every_write() {
    let mut site = Site::new(3);
    site.servers[2].is_frozen = true;
    site.set(0, "a");
    site.fail_over(Some(2), false);
    site.run(4000);
    assert_eq!(site.info(0)["master_failover_state"], "waiting-for-sync");
    assert!(site.servers[0].is_paused);
    site.servers[2].is_frozen = false;
    site.run(500);
    assert_eq!(site.servers[0].duties.write_refusal, Some(WriteRefusal::ReadOnly));
    assert!(!site.servers[0].is_paused);
    site.set(2, "b");
    site.run(2000);
    assert_eq!((&*site.keys(1), site.syncs(2)), ("a b", (0, 1)));
}

#[test]
fn a_failover_that_cannot_finish_leaves_a_master_that_takes_writes() {
    for is_forced in [false, true] {
        let mut site = Site::new(2);
        site.servers[1].is_frozen = true;
        site.fail_over(Some(1), is_forced);
        site.run(5100);
        assert_eq!(site.servers[0].is_paused, is_forced);
        site.run(60_100);
        assert_eq!(site.servers[0].duties, Duties { has_backlog: true, ..Duties::default() });
        assert!(!site.servers[0].is_paused);
    }
}

#[test]
fn pings_and_acknowledgements_keep_a_link_that_silence_ends() {
    for silent in [0, 1] {
        let mut site = Site::new(2);
        site.in_epoch(0, |it| it.configure(Settings { min_replicas: 1, ..settings(0) }));
        site.run(130_000);
        assert_eq!((site.syncs(0), site.servers[0].duties.write_refusal), ((1, 0), None));
        site.servers[silent].is_frozen = true;
        site.run(61_000);
        if silent == 0 {
            assert!(site.info(1)["master_link_last_error"].contains("timeout"));
        } else {
            assert_eq!(site.servers[0].replicator.replica_count(), 0);
            assert_eq!(site.servers[0].duties.write_refusal, Some(WriteRefusal::NoReplicas));
        }
    }
}

#[test]
fn a_master_that_restarts_empty_is_refused_until_an_operator_insists() {
    for generation in [Generation::Current, Generation::Redis6_2] {
        let mut site = Site::new(2);
        site.set(0, "a b c");
        site.restart(0, &[]);
        site.servers[0].generation = generation;
        site.set(0, "a new");
        site.run(700_000);
        assert_eq!((&*site.keys(1), &*site.info(1)["master_sync_refused"]), ("a b c", "1"));
        // It asks again at most once a second, and costs the master at most one snapshot.
        assert!((100..720).contains(&site.servers[1].attempts) && site.syncs(0).0 <= 1);
        assert_eq!(site.in_epoch(1, |it| it.replica_of(Some(address(0)))), Ok(true));
        site.run(100);
        assert_eq!((&*site.keys(1), &*site.info(1)["master_sync_refused"]), ("a new", "0"));
    }
}

#[test]
fn an_old_master_that_restarts_with_most_of_its_keys_is_followed() {
    let mut site = Site::new(2);
    site.set(0, "a b c");
    site.restart(0, &["a", "b"]);
    site.servers[0].generation = Generation::Redis6_2;
    site.run(1000);
    assert_eq!(site.keys(1), "a b");
}

#[test]
fn an_old_replica_is_never_sent_what_it_cannot_run() {
    let mut site = Site::new(3);
    site.servers[2].generation = Generation::Redis5_0;
    site.cut_links();
    site.write(0, "SET a v PXAT 9");
    site.run(1000);
    // What it lacked was written before its age was known.
    assert_eq!(site.syncs(0), (3, 1));
    site.cut_links();
    site.write(0, "SET b v PXAT 9");
    site.run(1000);
    assert_eq!(site.syncs(0), (3, 3));
    site.write(0, "COPY c d");
    site.run(1000);
    assert_eq!((&*site.keys(2), site.syncs(0)), ("a b c", (4, 3)));

    site.in_epoch(2, |replicator| replicator.follow(Some(address(1))));
    site.run(1000);
    assert_eq!(site.syncs(1), (0, 0));
}

#[test]
fn what_a_master_writes_as_it_starts_reaches_the_replicas_that_resume() {
    let mut site = Site::new(2);
    site.set(0, "a");
    let position = site.servers[0].replicator.history().position();
    site.restart(0, &["a"]);
    site.in_epoch_writing(0, &["b"], |replicator| replicator.handle_loaded(position, true));
    site.run(1000);
    assert_eq!((&*site.keys(1), site.syncs(0)), ("a b", (0, 1)));
}
