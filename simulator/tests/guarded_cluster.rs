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

/// Heartbeats that were held up say that the source lacks a slot which it has since regained.
#[test]
fn a_target_takes_no_slot_on_an_old_heartbeat() {
    for seed in [389, 1809] {
        simulate_guarded_cluster(seed);
    }
}

/// The source's successor asks about an atomic move after the target has passed the slot on.
#[test]
fn a_slot_that_has_moved_on_is_not_refused() {
    simulate_guarded_cluster(851);
}

/// A replica that is no member wins the votes, since its master died while switching on.
#[test]
fn a_winner_that_is_no_member_makes_way() {
    simulate_guarded_cluster(3097);
}

/// A replica wins the votes, follows the roster's master instead, and later stands again.
#[test]
fn a_candidate_is_not_barred_by_its_own_earlier_win() {
    simulate_guarded_cluster(4859);
}
