//! Lists against a model.

use std::collections::VecDeque;

use fastrand::Rng;

use super::*;

type Model = VecDeque<Vec<u8>>;

fn limits(list_max_listpack_size: i64) -> ChunkLimits {
    (&Settings { list_max_listpack_size, ..Settings::default() }).into()
}

fn random_element(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..40) {
        0 => vec![b'x'; rng.choice([245, 246, 3000, 9000]).unwrap()],
        1..12 => (rng.i64(..) >> rng.u8(..64)).to_string().into_bytes(),
        12..20 => vec![rng.u8(..); rng.usize(..300)],
        _ => rng.choice(["a", "", "7", "07"]).unwrap().into(),
    }
}

fn remove_equal(model: &mut Model, unwanted: &[u8], end: End, limit: usize) -> usize {
    let mut indexes: Vec<_> = (0..model.len()).filter(|&i| model[i] == unwanted).collect();
    let surplus = indexes.len().saturating_sub(limit);
    indexes.drain(if end == End::Front {
        indexes.len() - surplus..indexes.len()
    } else {
        0..surplus
    });
    indexes.iter().rev().filter_map(|&index| model.remove(index)).count()
}

fn change(list: &mut List, model: &mut Model, limits: ChunkLimits, rng: &mut Rng) {
    let (end, element) = (rng.choice([End::Front, End::Back]).unwrap(), random_element(rng));
    let (len, index) = (model.len(), rng.usize(..=model.len()));
    match rng.u8(..16) {
        0..3 => {
            let count = rng.usize(..=len.min(6));
            list.remove(end, count);
            model.drain(if end == End::Front { 0..count } else { len - count..len });
        }
        3..5 if index < len => {
            list.set(index, &element, limits);
            model[index] = element;
        }
        5..8 => {
            list.insert(index, &element, limits);
            model.insert(index, element);
        }
        8 => {
            let limit = rng.choice([1, 2, usize::MAX]).unwrap();
            let expected = remove_equal(model, &element, end, limit);
            assert_eq!(list.remove_equal(&element, end, limit), expected, "{rng:?}");
        }
        9 => {
            let elements = [element, random_element(rng), random_element(rng)];
            list.push_all(end, elements.iter().map(Vec::as_slice), limits);
            for element in elements {
                model.insert(if end == End::Front { 0 } else { model.len() }, element);
            }
        }
        _ => {
            list.push(end, &element, limits);
            model.insert(if end == End::Front { 0 } else { len }, element);
        }
    }
}

fn agrees(list: &List, model: &Model, rng: &mut Rng) -> bool {
    let start = rng.usize(..=model.len());
    let indexes = start..rng.usize(start..=model.len());
    let expected = || model.iter().map(|element| Element::from(&element[..]));
    let chunks_are_valid = match &list.0 {
        Form::Single(_) => true,
        Form::Chained(chain) => chain.chunks.iter().all(|chunk| {
            chunk.len() == 1
                || chunk.len() > 1 && chain.limits.allow(chunk.len(), chunk.bytes().len())
        }),
    };
    let wanted = random_element(rng);
    let equal = |index: &usize| model[*index] == wanted;
    let all = 0..model.len();
    chunks_are_valid
        && list.indexes_of(&wanted, End::Front, start).eq(all.clone().take(start).filter(equal))
        && list.indexes_of(&wanted, End::Back, start).eq(all.rev().take(start).filter(equal))
        && list.len() == model.len()
        && list.iter().eq(expected())
        && list.iter().rev().eq(expected().rev())
        && list.range(indexes.clone()).eq(expected().skip(start).take(indexes.len()))
        && list.peek(End::Front) == expected().next()
        && list.peek(End::Back) == expected().next_back()
}

#[test]
fn changes_match_a_deque_and_leave_clones_alone() {
    for (seed, size) in (0..24).zip([-2, -1, 1, 2, 5, 16].into_iter().cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let (mut list, mut model) = (List::default(), Model::new());
        for _ in 0..30 {
            let clone = rng.bool().then(|| (list.clone(), model.clone()));
            (0..10).for_each(|_| change(&mut list, &mut model, limits(size), rng));
            assert!(agrees(&list, &model, rng), "seed {seed}");
            assert!(clone.is_none_or(|(list, model)| agrees(&list, &model, rng)), "seed {seed}");
        }
    }
}

#[test]
fn extreme_elements_come_back_from_both_ends() {
    let integers = [i64::MIN, -129, -128, -1, 0, 127, 128, i64::MAX].map(|n| n.to_string().into());
    let model: Model = integers.into_iter().chain([65_535, 65_536].map(|n| vec![255; n])).collect();
    let mut list = List::default();
    model.iter().for_each(|element| list.push_back(element, limits(-2)));
    assert!(agrees(&list, &model, &mut Rng::with_seed(0)));
}

#[test]
fn memory_follows_the_contents() {
    let mut list = List::default();
    (0..10_000).for_each(|_| list.push(End::Front, &[b'x'; 32], limits(-2)));
    assert!(list.heap_bytes(0) < 10_000 * 35, "{}", list.heap_bytes(0));
    list.remove(End::Back, 9_999);
    assert_eq!((list.encoding(), list.heap_bytes(0)), ("listpack", 34));
}

#[test]
fn thinned_chunks_merge() {
    let mut list = List::default();
    (0..100).for_each(|i| list.push_back(if i % 10 == 0 { b"keep" } else { b"drop" }, limits(10)));
    assert_eq!(list.remove_equal(b"drop", End::Back, usize::MAX), 90);
    assert_eq!(list.runs_from(0).count(), 1);
}

#[test]
fn a_steady_queue_takes_no_more_than_its_elements() {
    let mut list = List::default();
    (0..500).for_each(|_| list.push_back(b"element", limits(-2)));
    for _ in 0..2000 {
        list.push(End::Front, b"element", limits(-2));
        list.remove(End::Back, 1);
        assert_eq!(list.heap_bytes(0), 500 * 9);
    }
}

#[test]
fn the_largest_limit_leaves_the_count_in_range() {
    let mut list = List::default();
    (0..40_000).for_each(|_| list.push_back(b"", limits(-5)));
    assert_eq!((list.len(), list.iter().count()), (40_000, 40_000));
}
