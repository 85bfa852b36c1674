//! A cluster's failovers lose nothing either, and nor do the moves of a slot, on whole nodes under
//! random faults. Odd seeds have the moves, and the first five of those the plots against one.

use pinion_simulator::{
    Tally, Victim, for_each_seed, measure_cluster_outage, simulate_guarded_cluster,
};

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

/// The times are simulated, so they do not depend on the machine. A save takes up to 30 ms.
#[test]
fn writes_resume_soon_after_the_timeout() {
    for victim in [Victim::Master, Victim::MasterWithOutsider, Victim::Replica] {
        let mut worst_ms = 0;
        for_each_seed(4, |seed| worst_ms = worst_ms.max(measure_cluster_outage(seed, victim)));
        println!("{victim:?}: at most {worst_ms} ms more than the timeout");
        assert!(worst_ms <= 300);
    }
}
