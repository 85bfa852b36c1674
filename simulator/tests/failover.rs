//! Failover loses nothing, on whole nodes under random faults; and each rule is needed for that.

use std::panic::catch_unwind;

use pinion_cluster::roster::Rule;
use pinion_simulator::{
    Outages, PLOT_PERIOD, Tally, for_each_seed, measure_outages, simulate_guarded,
};

const ROUNDS: u64 = 300;

/// `PINION_WITHOUT` names a rule to do without, so that the seeds that fail show why it is needed.
#[test]
fn guarded_groups_are_linearizable() {
    let named = |name: String| Rule::ALL.iter().copied().find(|rule| format!("{rule:?}") == name);
    Rule::set_broken(std::env::var("PINION_WITHOUT").ok().map(|it| named(it).expect("a rule")));
    let mut total = Tally::new();
    let mut runs = 0;
    for_each_seed(ROUNDS, |seed| {
        for (kind, count) in simulate_guarded(seed) {
            *total.entry(kind).or_default() += count;
        }
        runs += 1;
    });
    println!("{runs} runs: {total:#?}");
    let has_happened = |kind| total.get(kind).is_some_and(|&count| count > runs / 100);
    let kinds = ["terms", "overrides", "power cuts", "lost disks", "full syncs", "partial syncs"];
    assert!(kinds.into_iter().all(has_happened) || runs < ROUNDS, "some things hardly ever happen");
}

#[test]
fn an_emptied_master_does_not_switch_off_on_the_word_of_one_new_sentinel() {
    simulate_guarded(37301);
}

/// A server that was loading its log greeted as one in no group, and its replica left theirs.
#[test]
fn no_server_leaves_its_group_on_the_word_of_one_that_is_loading() {
    for seed in [8104, 55464] {
        simulate_guarded(seed);
    }
}

#[test]
fn a_refounding_does_not_undo_a_reset_of_the_same_moment() {
    simulate_guarded(34123);
}

/// The bounds leave room, in the 0.5 and 1.5 s that the manual gives, for what is longer at the
/// default timeout: a quarter of it for members to find a new master, and all of it to drop one.
#[test]
fn writes_resume_soon_after_a_kill() {
    let mut longest = Outages::default();
    for_each_seed(40, |seed| {
        let Outages { master_ms, replica_ms } = measure_outages(seed);
        longest.master_ms = longest.master_ms.max(master_ms);
        longest.replica_ms = longest.replica_ms.max(replica_ms);
    });
    println!("{longest:?}");
    assert!(longest.master_ms <= 300 && longest.replica_ms <= 300, "{longest:?}");
}

/// For each rule, a seed that fails without it, and the checker that then objects.
const PROOFS: [(Rule, u64, &str); 28] = [
    (Rule::Hold, 3664, "guarantee"),
    (Rule::AllMembers, 776, "guarantee"),
    (Rule::ShrinkAfter, 8, "guarantee"),
    (Rule::GrowBefore, 56, "guarantee"),
    (Rule::CaughtUp, 592, "guarantee"),
    (Rule::MajorityStore, 8, "guarantee"),
    (Rule::MajorityRead, 1224, "guarantee"),
    (Rule::MemberOnly, 80, "guarantee"),
    (Rule::Establish, 3392, "guarantee"),
    (Rule::Joint, 296, "guarantee"),
    (Rule::SameVoters, 560, "guarantee"),
    (Rule::ReElect, 75464, "guarantee"),
    (Rule::OnePromise, 456, "guarantee"),
    (Rule::Promise, 32, "guarantee"),
    (Rule::SavedPromise, 32, "guarantee"),
    (Rule::NewerOnly, 3352, "guarantee"),
    (Rule::VoterId, 16, "guarantee"),
    (Rule::ReplicaTerm, 1536, "guarantee"),
    (Rule::SavedTerm, 30208, "guarantee"),
    (Rule::CopyId, 13512, "guarantee"),
    (Rule::Reclaim, 88, "progress"),
    (Rule::FollowRoster, 713, "progress"),
    (Rule::ReadLease, 512, "guarantee"),
    (Rule::LeaseWait, 256, "guarantee"),
    (Rule::Abandoned, 96, "guarantee"),
    (Rule::LastResort, 3016, "progress"),
    (Rule::Refound, 200, "progress"),
    (Rule::Seal, 72, "guarantee"),
];
/// A change to the simulator makes each seed another run. Later seeds with the same plot are then
/// tried, and the one that fails is printed for the table.
const MAX_TRIES: usize = 1000;

#[test]
fn each_rule_is_needed() {
    assert_eq!(PROOFS.map(|(rule, ..)| rule), Rule::ALL);
    let is_uncaught = |&(rule, first, checker): &(Rule, u64, &str)| {
        Rule::set_broken(Some(rule));
        let fails = |&seed: &u64| {
            let panic = catch_unwind(|| simulate_guarded(seed)).err();
            panic
                .and_then(|it| it.downcast::<String>().ok())
                .is_some_and(|it| it.starts_with(checker))
        };
        let found = (first..).step_by(PLOT_PERIOD as usize).take(MAX_TRIES).find(fails);
        Rule::set_broken(None);
        // The failure is the rule's only if the seed passes with it.
        found.inspect(|&seed| drop(simulate_guarded(seed)));
        println!("without {rule:?}: {found:?}");
        found.is_none()
    };
    let uncaught: Vec<_> = PROOFS.into_iter().filter(is_uncaught).collect();
    assert!(uncaught.is_empty(), "no seed fails without these: {uncaught:?}");
}
