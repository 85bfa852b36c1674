//! Error rates, copies, limits and transfer.

use super::{Bloom, Refusal};

fn filled(mut filter: Bloom, items: u32) -> Bloom {
    (0..items).for_each(|item| _ = filter.insert(format!("user:{item}").as_bytes()).unwrap());
    filter
}

fn holds(filter: &Bloom, item: &[u8]) -> bool {
    filter.contains(filter.fingerprint(item))
}

fn holds_all(filter: &Bloom, items: u32) -> bool {
    (0..items).all(|item| holds(filter, format!("user:{item}").as_bytes()))
}

#[test]
fn no_item_is_lost_and_the_error_rate_holds_as_it_scales() {
    for (capacity, stated, expansion, items) in [
        (100, 0.01, 2, 12_700),
        (10, 0.01, 2, 630),
        (100, 0.001, 2, 700),
        (1_000, 0.01, 4, 21_000),
        (500, 0.05, 1, 5_000),
        (2_000, 0.002, 2, 14_000),
        (20_000, 0.01, 0, 20_000),
    ] {
        let filter = filled(Bloom::new(capacity, stated, expansion, expansion > 0).unwrap(), items);
        assert!(holds_all(&filter, items));
        let trials = (300.0 / stated) as u64;
        let wrong = (0..trials).filter(|other| holds(&filter, &other.to_le_bytes())).count();
        let ratio = wrong as f64 / trials as f64 / stated;
        println!("{items} items in {} layers: {ratio:.2} of {stated}", filter.layers().len());
        assert!(ratio <= 1.2, "{ratio} times the stated rate of {stated}");
    }
}

#[test]
fn a_copy_does_not_see_later_items() {
    let copy = filled(Bloom::new(500_000, 0.001, 2, true).unwrap(), 50);
    let original = filled(copy.clone(), 100);
    assert!(holds_all(&original, 100) && holds_all(&copy, 50));
    assert!(!holds(&copy, b"user:99"));
}

#[test]
fn growth_past_a_limit_is_refused_and_loses_nothing() {
    assert_eq!(Bloom::new(1 << 30, 1e-9, 2, true).err(), Some(Refusal::TooLarge));
    for (capacity, error_rate, expansion, refusal) in
        [(2_000, 1e-90, 32_768, Refusal::TooLarge), (1, 1e-320, 1, Refusal::TooLarge)]
    {
        let mut filter = Bloom::new(capacity, error_rate, expansion, true).unwrap();
        let mut outcomes =
            (0..).map(|item| (item, filter.insert(format!("user:{item}").as_bytes())));
        let (items, outcome) = outcomes.find(|(_, outcome)| outcome.is_err()).unwrap();
        assert_eq!(outcome, Err(refusal));
        assert!(holds_all(&filter, items));
    }
}

#[test]
fn chunks_of_any_length_rebuild_a_filter() {
    for (capacity, max_len) in [(100, 37), (200_000, 100_001)] {
        let original = filled(Bloom::new(capacity, 0.01, 2, true).unwrap(), 1_000);
        let (mut copy, mut offset) = (Bloom::from_header(&original.header()).unwrap(), 0);
        while offset < original.byte_len() {
            let chunk = original.chunk(offset, max_len);
            copy.load_chunk(offset, &chunk).unwrap();
            offset += chunk.len();
        }
        assert_eq!(copy.header(), original.header());
        assert!(holds_all(&copy, 1_000));
    }
}

#[test]
fn a_damaged_header_is_refused_or_gives_a_usable_filter() {
    let header = filled(Bloom::new(10, 0.01, 2, true).unwrap(), 20).header();
    for index in 0..header.len() {
        assert!(Bloom::from_header(&header[..index]).is_none());
        for byte in [0, 0x3f, 0xff] {
            let mut damaged = header.clone();
            damaged[index] = byte;
            if let Some(mut filter) = Bloom::from_header(&damaged) {
                assert_eq!(filter.insert(b"item").is_ok(), holds(&filter, b"item"));
            }
        }
    }
}
