//! Accuracy, extreme numbers, and independence from queries.

use super::Digest;

/// The numbers below `count`, which must be no multiple of 7,919, in a scattered order.
fn scattered(count: u64) -> impl Iterator<Item = f64> {
    (0..count).map(move |index| (index * 7_919 % count) as f64)
}

#[test]
fn estimates_are_close_and_closest_at_the_ends() {
    let mut digest = Digest::new(100);
    scattered(100_000).for_each(|value| digest.add(&[value]).unwrap());
    let curve = digest.curve();
    for (fraction, tolerance) in [(0.0001, 3.0), (0.01, 100.0), (0.5, 1_000.0), (0.999, 10.0)] {
        let value = fraction * 100_000.0;
        assert!((curve.quantile(fraction) - value).abs() <= tolerance, "{fraction}");
        assert!((curve.fraction_below(value) - fraction).abs() <= tolerance / 100_000.0);
    }
    assert_eq!([curve.quantile(0.0), curve.quantile(1.0)], [0.0, 99_999.0]);
}

#[test]
fn queries_leave_no_trace_and_compressing_twice_changes_nothing() {
    let mut queried = Digest::new(20);
    let mut quiet = Digest::new(20);
    for value in scattered(3_000).map(|value| value % 97.0) {
        queried.add(&[value]).unwrap();
        quiet.add(&[value]).unwrap();
        queried.curve();
    }
    assert_eq!(queried.nodes(), quiet.nodes());
    quiet.compress();
    assert_eq!(quiet.compressed(), quiet.nodes());
}

#[test]
fn the_largest_numbers_give_finite_answers_in_order() {
    let mut digest = Digest::new(5);
    scattered(999).for_each(|value| digest.add(&[(value / 499.0 - 1.0) * f64::MAX]).unwrap());
    let curve = digest.curve();
    let values: Vec<_> = (0..=100).map(|step| curve.quantile(f64::from(step) / 100.0)).collect();
    let fractions: Vec<_> = values.iter().map(|&value| curve.fraction_below(value)).collect();
    assert!(values.is_sorted() && values.iter().all(|value| value.is_finite()));
    assert!(fractions.is_sorted() && fractions[100] <= 1.0);
    assert!(curve.trimmed_mean(0.6, 1.0).is_finite());
}

#[test]
fn a_digest_stays_within_its_capacity_until_its_count_overflows() {
    let mut digest = Digest::new(1);
    let mut doublings = 0;
    while let Ok(doubled) = Digest::union(1, &[&digest, &digest]) {
        digest = doubled;
        scattered(40).for_each(|value| _ = digest.add(&[value * f64::from(doublings - 30)]));
        assert!(digest.node_count() < digest.capacity());
        doublings += 1;
    }
    assert_eq!(doublings, 57);
}
