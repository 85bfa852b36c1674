//! A cluster's failovers lose nothing either, and nor do the moves of a slot, on whole nodes under
//! random faults. Odd seeds have the moves.

use pinion_simulator::{Tally, for_each_seed, simulate_guarded_cluster};

const ROUNDS: u64 = 20;

#[test]
fn guarded_shards_are_linearizable() {
    let mut total = Tally::new();
    let mut runs = 0;
    for_each_seed(ROUNDS, |seed| {
        for (kind, count) in simulate_guarded_cluster(seed) {
            *total.entry(kind).or_default() += count;
        }
        runs += 1;
    });
    println!("{runs} runs: {total:#?}");
    let has_happened = |kind| total.get(kind).is_some_and(|&count| count > runs / 4);
    assert!(
        ["terms", "moves"].into_iter().all(has_happened) || runs < ROUNDS,
        "too little happens"
    );
}
