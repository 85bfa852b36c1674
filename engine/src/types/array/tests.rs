use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

fn random_index(rng: &mut Rng) -> u64 {
    let base = rng.choice([0, 0, 0, 65_400, 1 << 40, MAX_INDEX - 399]).unwrap();
    base + rng.u64(..400)
}

fn random_value(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..5) {
        0 => (rng.i64(..) >> rng.u32(..64)).to_string().into_bytes(),
        1 => vec![rng.alphabetic() as u8; rng.usize(126..130)],
        2 => format!("{}.{}", rng.i32(..) >> rng.u32(..32), rng.u16(..)).into_bytes(),
        _ => vec![rng.alphabetic() as u8; rng.usize(..9)],
    }
}

#[test]
fn an_array_behaves_as_a_sorted_map() {
    for seed in 0..8 {
        let rng = &mut Rng::with_seed(seed);
        let mut array = Array::default();
        let mut model = BTreeMap::new();
        for _ in 0..600 {
            let [low, other] = [random_index(rng), random_index(rng)];
            let near = low..=low.saturating_add(rng.u64(..200)).min(MAX_INDEX);
            let wide = low.min(other)..=low.max(other);
            if rng.u8(..5) > 0 {
                for index in near.step_by(rng.usize(1..4)).take(rng.usize(1..200)) {
                    let value = random_value(rng);
                    let is_new = array.set(index, Item::new(&value));
                    assert_eq!(is_new, model.insert(index, value).is_none(), "seed {seed}");
                }
            } else {
                let doomed = if rng.u8(..10) == 0 { wide.clone() } else { near };
                let old_len = model.len();
                model.retain(|index, _| !doomed.contains(index));
                assert_eq!(array.remove(doomed), old_len - model.len(), "seed {seed}");
            }
            let expected = model.range(wide.clone()).map(|(index, it)| (*index, Item::new(it)));
            assert!(array.range(wide.clone()).eq(expected.clone()), "seed {seed}");
            assert!(array.range(wide.clone()).rev().take(9).eq(expected.clone().rev().take(9)));
            let mut unseen = expected.clone();
            array.walk(wide.clone(), |index, item| unseen.next() == Some((index, item)));
            assert_eq!(unseen.next(), None, "seed {seed}");
            assert_eq!(array.count_in(wide), expected.count(), "seed {seed}");
            assert_eq!(array.get(other), model.get(&other).map(|it| Item::new(it)), "seed {seed}");
            assert_eq!(array.count(), model.len(), "seed {seed}");
            assert_eq!(array.end(), model.keys().next_back().map_or(0, |last| last + 1));
        }
    }
}

#[test]
fn a_text_that_resembles_a_number_is_given_back_as_it_was() {
    let rng = &mut Rng::with_seed(1);
    let mut decimal_count = 0;
    for _ in 0..50_000 {
        let mut text = Vec::from_iter((0..rng.usize(..19)).map(|_| *rng.choice(b"00019").unwrap()));
        (0..rng.u8(..3)).for_each(|_| text.insert(rng.usize(..=text.len()), b'.'));
        text.splice(..0, rng.bool().then_some(b'-'));
        let item = Item::new(&text);
        assert_eq!(item.bytes(&mut Digits::default()), text);
        decimal_count += usize::from(matches!(item, Item::Decimal(_)));
    }
    assert!(decimal_count > 2_000, "{decimal_count}");
}

#[test]
fn a_full_leaf_of_the_longest_packed_texts_splits() {
    let mut array = Array::default();
    let text = [b'x'; 127];
    (0..300).rev().for_each(|index| assert!(array.set(index, Item::Text(&text))));
    assert!(array.iter().eq((0..300).map(|index| (index, Item::Text(&text)))));
}

#[test]
fn elements_take_little_more_than_their_bytes_however_far_apart() {
    for (stride, max_bytes) in [(1, 7), (2, 9), (1000, 14)] {
        let mut array = Array::default();
        (0..20_000).for_each(|n| _ = array.set(n * stride, Item::Integer(n as i64)));
        assert!(array.heap_bytes(0) <= 20_000 * max_bytes, "{stride}: {}", array.heap_bytes(0));
    }
}
