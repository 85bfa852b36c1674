//! No item is lost, whatever moves it.

use super::{Filter, KnownFull, NoRoom, Shape, Trace};

fn filter(bucket_count: u64, bucket_size: u8, expansion: u16) -> Filter {
    Filter::empty(Shape { bucket_count, bucket_size, max_kicks: 20, expansion }, 1).unwrap()
}

fn item(number: u32) -> Trace {
    Trace::of(&number.to_le_bytes())
}

fn add(filter: &mut Filter, number: u32) -> Result<(), NoRoom> {
    filter.insert(item(number), &mut KnownFull::default())
}

fn taken_slots(filter: &Filter) -> u64 {
    filter.slots.pieces().flatten().filter(|&&slot| slot != 0).count() as u64
}

#[test]
fn items_survive_kicks_growth_and_compaction() {
    // The last two outgrow one chunk, and have buckets that lie in two.
    for (bucket_count, bucket_size, expansion, count) in
        [(4, 1, 2, 500), (64, 2, 1, 1_000), (8_192, 3, 1, 70_000), (128, 255, 2, 40_000)]
    {
        let mut filter = filter(bucket_count, bucket_size, expansion);
        (0..count).for_each(|number| add(&mut filter, number).unwrap());
        let most_layers = filter.layer_count;
        assert!(most_layers > 1);
        assert!((0..count).all(|number| filter.contains(item(number))));
        if expansion == 1 {
            assert!((count / 8..count).all(|number| filter.remove(item(number))));
            assert!(filter.layer_count < most_layers);
        }
        filter.compact();
        assert!((0..count / 8).all(|number| filter.contains(item(number))));
        assert_eq!(taken_slots(&filter), filter.item_count);
    }
}

#[test]
fn a_refused_item_changes_nothing() {
    let mut filter = filter(16, 3, 0);
    let mut refusals = 0;
    for number in 0..100 {
        let before = filter.slots.tail(0).to_vec();
        if add(&mut filter, number) == Err(NoRoom::Full) {
            assert_eq!(filter.slots.tail(0), before);
            refusals += 1;
        }
    }
    assert_eq!(filter.item_count + refusals, 100);
    assert!(refusals >= 52);
}

#[test]
fn a_large_filter_is_compacted_a_window_at_a_time() {
    const COUNT: u32 = 540_000;
    let mut filter = filter(1 << 17, 4, 1);
    (0..COUNT).for_each(|number| add(&mut filter, number).unwrap());
    assert_eq!(filter.layer_count, 2);
    let in_top = |filter: &Filter| {
        filter.slots.read(filter.top().slots()).flatten().filter(|&&slot| slot != 0).count()
    };
    let mut removed = 0;
    while filter.deletion_count < filter.item_count / 10 {
        assert!(filter.remove(item(removed)));
        removed += 1;
    }
    let before = in_top(&filter);
    assert!(filter.remove(item(removed)));
    assert!(before > 10_000 && before - in_top(&filter) <= 1_025);
    while filter.layer_count > 1 {
        removed += 1;
        assert!(filter.remove(item(removed)));
    }
    assert!(removed < COUNT - 1_000);
    assert!((removed + 1..COUNT).all(|number| filter.contains(item(number))));
}

#[test]
fn growth_past_the_limit_is_refused() {
    let mut filter = filter(1 << 17, 1, 1 << 15);
    let outcomes = [0; 3].map(|number| add(&mut filter, number));
    assert_eq!(outcomes, [Ok(()), Ok(()), Err(NoRoom::TooLarge)]);
    assert_eq!((filter.layer_count, filter.count(item(0))), (1, 2));
}

#[test]
fn knowing_the_full_layers_changes_no_choice() {
    let mut searching = filter(8, 2, 1);
    let mut knowing = searching.clone();
    let mut known = KnownFull::default();
    for number in (0..3_000).map(|number| number * number % 101) {
        add(&mut searching, number).unwrap();
        knowing.insert(item(number), &mut known).unwrap();
    }
    assert!(!known.0.is_empty());
    assert_eq!(knowing.slots.tail(0), searching.slots.tail(0));
}

#[test]
fn layers_end_at_what_the_stored_form_can_count() {
    let mut filter = filter(1, 1, 1);
    let mut known = KnownFull::default();
    (0..u16::MAX).for_each(|_| filter.insert(item(0), &mut known).unwrap());
    assert_eq!(filter.insert(item(0), &mut known), Err(NoRoom::TooLarge));
}
