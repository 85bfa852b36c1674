use std::collections::HashSet;

use super::*;
use crate::keyspace::{hash, with_slot_hint};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
struct Item([u8; 4]);

impl Item {
    fn number(self) -> u32 {
        u32::from_le_bytes(self.0)
    }
}

impl Named for Item {
    fn name(&self) -> &[u8] {
        &self.0
    }

    fn due_ms(&self) -> Option<i64> {
        Some(self.number().into())
    }
}

fn add<S: Storage<Item>>(table: &mut Table<Item, S>, numbers: std::ops::Range<u32>) {
    for name in numbers.map(u32::to_le_bytes) {
        table.insert(hash(&name), Item(name));
    }
}

fn remove<S: Storage<Item>>(table: &mut Table<Item, S>, numbers: std::ops::Range<u32>) {
    for name in numbers.map(u32::to_le_bytes) {
        assert_eq!(table.remove(hash(&name), &name), Some(Item(name)));
    }
}

#[test]
fn segments_split_and_merge() {
    let mut table = Table::<Item>::default();
    add(&mut table, 0..30_000);
    assert!(table.segments.iter().all(|s| s.items().num_buckets() <= SEGMENT_BUCKETS));
    assert_eq!((table.len(), table.iter().count()), (30_000, 30_000));
    remove(&mut table, 3..30_000);
    assert_eq!((table.segments.len(), table.iter().count()), (1, 3));
    assert!(table.overhead_bytes() < 1024);
}

#[test]
fn segments_fill_at_different_times() {
    let mut table = Table::<Item>::default();
    add(&mut table, 0..50_000);
    for start in (50_000..100_000).step_by(5_000) {
        add(&mut table, start..start + 5_000);
        assert!(table.len() * 100 / (table.segments.len() * SEGMENT_BUCKETS) >= 52);
    }
}

#[test]
fn turnover_does_not_split_a_segment() {
    let mut table = Table::<Item>::default();
    add(&mut table, 0..2_600);
    for start in (0..200_000).step_by(50) {
        remove(&mut table, start..start + 50);
        add(&mut table, start + 2_600..start + 2_650);
    }
    assert_eq!(table.segments.len(), 1);
    assert_eq!(table.segments[0].items().num_buckets(), SEGMENT_BUCKETS);
}

#[test]
fn a_scan_sees_every_lasting_item_while_the_table_changes() {
    for seed in 0..4 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (lasting, mut end) = (rng.u32(100..800), 12_000);
        let mut table = Table::<Item>::new(seed % 2 == 1);
        add(&mut table, 0..end);
        let (mut cursor, mut seen) = (0, HashSet::new());
        loop {
            cursor = table.scan(cursor, rng.usize(1..900), |item| _ = seen.insert(item.number()));
            assert!(cursor < 1 << CURSOR_BITS);
            if cursor == 0 {
                break;
            }
            let new_end = if rng.u8(..4) == 0 { lasting } else { rng.u32(lasting..16_000) };
            add(&mut table, end..new_end);
            remove(&mut table, new_end..end);
            end = new_end;
        }
        assert!((0..lasting).all(|number| seen.contains(&number)), "seed {seed}");
    }
}

#[test]
fn a_scan_of_a_still_table_repeats_nothing() {
    for by_slot in [false, true] {
        let mut table = Table::<Item>::new(by_slot);
        add(&mut table, 0..10_000);
        let mut visits = 0;
        let mut cursor = table.scan(0, 10, |_| visits += 1);
        while cursor != 0 {
            cursor = table.scan(cursor, 10, |_| visits += 1);
        }
        assert_eq!(visits, 10_000);
    }
}

#[test]
fn a_clone_keeps_its_items() {
    let mut table = SharedTable::<Item>::default();
    add(&mut table, 0..8_000);
    let clone = table.clone();
    remove(&mut table, 0..8_000);
    assert_eq!((table.iter().count(), clone.iter().count()), (0, 8_000));
}

#[test]
fn random_picks_are_even() {
    let (mut table, mut rng) = (Table::<Item>::default(), fastrand::Rng::with_seed(1));
    assert_eq!(table.random(&mut rng), None);
    add(&mut table, 0..10);
    let mut picks = [0; 10];
    for _ in 0..10_000 {
        picks[table.at(table.random(&mut rng).unwrap()).number() as usize] += 1;
    }
    assert!(picks.iter().all(|count| (800..1200).contains(count)), "{picks:?}");
}

#[test]
fn a_sweep_finds_each_due_item_once() {
    let mut table = Table::<Item>::default();
    add(&mut table, 0..10_000);
    let (mut next, mut due) = (0, Vec::new());
    while table.sweep(&mut next, 50, |item| due.push(item.number())).is_some() {}
    due.sort_unstable();
    assert_eq!(due, Vec::from_iter(0..50));
}

/// Timed only while its `due_ms` says so.
struct Maybe([u8; 4], Option<i64>);

impl Named for Maybe {
    fn name(&self) -> &[u8] {
        &self.0
    }

    fn due_ms(&self) -> Option<i64> {
        self.1
    }
}

#[test]
fn a_circuit_meets_the_timed_items_and_hardly_any_other() {
    let (mut table, mut rng) = (Table::<Maybe>::default(), fastrand::Rng::with_seed(1));
    // The table grows, churns and shrinks, so segments split, are rebuilt and merge.
    for removals_in_ten in [1, 5, 10, 10] {
        for _ in 0..30_000 {
            let name = rng.u32(..20_000).to_be_bytes();
            let due_ms = (rng.u8(..50) == 0).then_some(7);
            match (table.find(hash(&name), &name), rng.u8(..10) < removals_in_ten) {
                (None, true) => {}
                (None, false) => _ = table.insert(hash(&name), Maybe(name, due_ms)),
                (Some(place), true) => _ = table.remove_at(place),
                (Some(place), false) => {
                    table.at_mut(place).1 = due_ms;
                    table.schedule(place);
                }
            }
        }
        let timed = table.iter().filter(|item| item.1.is_some());
        let expected: HashSet<_> = timed.map(|item| item.0).collect();
        let mut circuit = || {
            let (mut cursor, mut met, mut examined) = (TimedCursor::default(), HashSet::new(), 0);
            for _ in 0..table.segments.len() {
                examined += table.pass_timed(&mut cursor, usize::MAX, |_, it| _ = met.insert(it.0));
            }
            assert_eq!(met, expected);
            examined
        };
        circuit();
        assert_eq!(circuit(), expected.len(), "the first circuit has cleared the stale marks");
    }
}

struct Text(String);

impl Named for Text {
    fn name(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

#[test]
fn slots_are_counted_and_walked_however_uneven() {
    let name =
        |number: u32| format!("{}{number}", if number.is_multiple_of(4) { "" } else { "{hot}" });
    let (mut table, hot) = (Table::<Text>::new(true), slot(b"hot"));
    for name in (0..20_000).map(name) {
        table.insert(hash(name.as_bytes()), Text(name));
    }
    assert!(table.segments.iter().all(|s| s.items().num_buckets() <= SEGMENT_BUCKETS));
    for wanted in [hot, hot ^ 1, slot(b"0"), slot(b"4")] {
        let expected = table.iter().filter(|item| slot(item.name()) == wanted);
        let expected: HashSet<_> = expected.map(Text::name).collect();
        let found = table.in_slot(wanted, usize::MAX, &mut Default::default());
        assert_eq!((table.slot_len(wanted), found.len()), (expected.len(), expected.len()));
        assert_eq!(found.into_iter().map(Text::name).collect::<HashSet<_>>(), expected);
    }
    assert_eq!(table.in_slot(hot, 5, &mut Default::default()).len(), 5);
    let (mut visits, mut cursor) = (0, None);
    while cursor != Some(0) {
        cursor = Some(table.scan(cursor.unwrap_or(0), 100, |_| visits += 1));
    }
    assert_eq!(visits, 20_000);
    for name in (0..20_000).map(name) {
        let hinted = with_slot_hint(hash(name.as_bytes()), slot(name.as_bytes()));
        assert!(table.remove(hinted, name.as_bytes()).is_some());
    }
    assert_eq!((table.segments.len(), table.slot_len(hot)), (1, 0));
}
