//! The guarantees, on whole nodes of every shape under random faults.

use pinion_simulator::{Tally, for_each_seed, simulate};

const ROUNDS: u64 = 300;

#[test]
fn the_guarantees_hold() {
    let mut total = Tally::new();
    let mut runs = 0;
    for_each_seed(ROUNDS, |seed| {
        simulate(seed)
            .into_iter()
            .for_each(|(kind, count)| *total.entry(kind).or_default() += count);
        runs += 1;
    });
    println!("{runs} runs: {total:#?}");
    let is_thorough = total.len() == 12 && total.values().all(|&count| count > runs / 20);
    assert!(is_thorough || runs < ROUNDS, "some things hardly ever happen");
}

#[test]
fn a_master_and_its_successor_do_not_vote_for_rivals() {
    simulate(7907);
}
