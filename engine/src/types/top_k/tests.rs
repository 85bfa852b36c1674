//! Accuracy, and the distribution of the random choices.

use std::collections::BTreeSet;

use super::{Counter, Decay, Sketch};

#[test]
fn the_most_frequent_items_lead() {
    // More leaders than one page of names holds.
    let mut sketch = Sketch::new(300, 3_000, 5, 0.9).unwrap();
    for round in 0..40 {
        for item in (0..300).map(|number| format!("hot:{number}")) {
            sketch.add(&sketch.grid.locate(item.as_bytes()), 1);
        }
        for item in (0..900).map(|number| format!("{round}:{number}")) {
            sketch.add(&sketch.grid.locate(item.as_bytes()), 1);
        }
    }
    let leaders: BTreeSet<_> = sketch.leaders.places().filter_map(|leader| leader.item).collect();
    assert_eq!(leaders.len(), 300);
    for item in leaders {
        assert!(item.starts_with(b"hot:") && sketch.is_leader(item));
        assert!((30..=40).contains(&sketch.estimate(item)));
    }
}

#[test]
fn one_large_increment_wears_a_counter_as_many_small_ones_do() {
    let decay = &mut Decay { base: 0.9, draw_count: 0 };
    let mut mean_count = |increment: u32| {
        let counts = (0..400).map(|_| {
            let mut counter = Counter { owner: 1, count: 60 };
            (0..1_000 / increment).for_each(|_| counter.meet(2, increment, decay));
            f64::from(counter.count)
        });
        counts.sum::<f64>() / 400.0
    };
    let [by_ones, at_once] = [mean_count(1), mean_count(1_000)];
    assert!((57.0..58.5).contains(&by_ones), "{by_ones}");
    assert!((by_ones - at_once).abs() < 0.4, "{by_ones} and {at_once}");
}

#[test]
fn with_a_decay_of_one_every_occurrence_lowers_a_counter() {
    let mut counter = Counter { owner: 1, count: 30 };
    counter.meet(2, 100, &mut Decay { base: 1.0, draw_count: 0 });
    assert_eq!((counter.owner, counter.count), (2, 71));
}
