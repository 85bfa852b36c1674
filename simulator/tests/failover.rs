//! Failover loses nothing, on whole nodes under random faults; and each rule is needed for that.

use pinion_cluster::roster::Rule;
use pinion_simulator::{Tally, for_each_seed, simulate_guarded};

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
