//! Hashes against a model.

use std::collections::BTreeMap;

use super::*;

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<i64>)>;

fn limits(max_entries: usize) -> HashLimits {
    HashLimits(PackLimits { max_entries, max_value_len: 64 })
}

fn contents(hash: &Hash) -> Model {
    hash.iter()
        .map(|f| (f.name.text().to_vec(), (f.value.text().to_vec(), f.deadline_ms)))
        .collect()
}

fn random_name(names: u8, rng: &mut Rng) -> Vec<u8> {
    let number = rng.u8(..names);
    format!("{}{number}", if number.is_multiple_of(2) { "f" } else { "" }).into_bytes()
}

fn timed<'a>(name: &'a [u8], value: &'a [u8], deadline_ms: Option<i64>) -> Field<'a> {
    Field { deadline_ms, ..Field::new(name, value) }
}

fn change(
    hash: &mut Hash,
    model: &mut Model,
    names: u8,
    limits: HashLimits,
    rng: &mut Rng,
) -> bool {
    let name = random_name(names, rng);
    let value: Vec<u8> = match rng.u16(..400) {
        0 => vec![b'x'; rng.choice([65, 127, 3000, 5000]).unwrap()],
        1..150 => (rng.i64(..) >> rng.u8(..64)).to_string().into_bytes(),
        // These bytes make values that look like the trailers of a table.
        _ => (0..rng.usize(..12)).map(|_| rng.choice([0, 1, 0xf7]).unwrap()).collect(),
    };
    let deadline_ms = (rng.u8(..3) == 0).then(|| rng.i64(0..20));
    match rng.u8(..12) {
        0..2 => hash.remove(&name) == model.remove(&name).is_some(),
        2..4 => {
            hash.set_deadline(&name, deadline_ms);
            model.entry(name.clone()).and_modify(|field| field.1 = deadline_ms);
            hash.field(&name).map(|field| field.value.text().to_vec())
                == model.get(&name).map(|field| field.0.clone())
        }
        4 => {
            let (now_ms, limit) = (rng.i64(0..20), rng.usize(1..4));
            let is_due = |field: &(_, Option<i64>)| field.1.is_some_and(|ms| ms < now_ms);
            let due = model.values().filter(|field| is_due(field)).count();
            let names = hash.expire_fields(now_ms, limit);
            names.len() == due.min(limit)
                && names.iter().all(|name| model.remove(name).is_some_and(|field| is_due(&field)))
        }
        5 => {
            let halve =
                |old: Option<Stored>| old.map_or(Some(1000), Stored::integer).map(|n| n / 2);
            let total = hash.update_integer(&name, limits, |old| halve(old).ok_or(()));
            let expected = halve(model.get(&name).map(|field| Stored::Bytes(&field.0)));
            if let Some(total) = expected {
                model.entry(name).or_default().0 = total.to_string().into_bytes();
            }
            total.ok() == expected
        }
        _ => {
            hash.insert(timed(&name, &value, deadline_ms), limits)
                == model.insert(name, (value, deadline_ms)).is_none()
        }
    }
}

#[test]
fn changes_match_a_map_and_leave_clones_alone() {
    for (seed, max_entries) in (0..48).zip([0, 20, 100].into_iter().cycle()) {
        // With few names their lists repeat, and the hash moves in and out of sharing them.
        let names = if seed % 2 == 0 { 60 } else { 3 };
        let rng = &mut Rng::with_seed(seed);
        let (mut hash, mut model) = (Hash::default(), Model::new());
        for _ in 0..25 {
            let clone = (hash.clone(), model.clone());
            for _ in 0..10 {
                assert!(
                    change(&mut hash, &mut model, names, limits(max_entries), rng),
                    "seed {seed}"
                );
                let earliest_ms = model.values().filter_map(|field| field.1).min();
                assert_eq!(hash.earliest_deadline_ms(), earliest_ms, "seed {seed}");
            }
            assert_eq!((hash.len(), &contents(&hash)), (model.len(), &model), "seed {seed}");
            assert_eq!(contents(&clone.0), clone.1, "seed {seed}");
        }
    }
}

#[test]
fn many_fields_expire_in_order_of_deadline() {
    let (mut hash, mut rng) = (Hash::default(), Rng::with_seed(0));
    let mut fields: Vec<_> =
        (0..3000).map(|n| (rng.i64(0..50), n.to_string().into_bytes())).collect();
    for (deadline_ms, name) in &fields {
        hash.insert(timed(name, b"v", Some(*deadline_ms)), limits(0));
    }
    let mut clone = hash.clone();
    fields.split_off(2000).iter().for_each(|(_, name)| hash.set_deadline(name, None));
    fields.sort();
    let model = contents(&hash);
    let expired = hash.expire_fields(50, usize::MAX).into_iter();
    let mut expired: Vec<_> = expired.map(|name| (model[&name].1.unwrap(), name)).collect();
    assert!(expired.is_sorted_by_key(|field| field.0));
    expired.sort();
    assert_eq!(expired, fields);
    assert_eq!((hash.len(), hash.earliest_deadline_ms()), (1000, None));
    assert_eq!(clone.expire_fields(50, usize::MAX).len(), 3000);
}

#[test]
fn a_hash_built_at_once_is_like_one_built_by_insertion() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (limits, is_timed) = (limits(rng.usize(..12)), rng.bool());
        let (names, value) = (Vec::from_iter(0..rng.u8(1..10)), vec![b'v'; rng.usize(..70)]);
        let field = |name| {
            let deadline_ms = (is_timed && rng.bool()).then(|| rng.i64(0..5));
            timed(name, &value, deadline_ms)
        };
        let (fields, mut grown) = (Vec::from_iter(names.chunks(1).map(field)), Hash::default());
        fields.iter().for_each(|&field| assert!(grown.insert(field, limits)));
        let look = |hash: &Hash| (contents(hash), hash.encoding(), hash.earliest_deadline_ms());
        assert_eq!(look(&Hash::from_fields(fields, limits).unwrap()), look(&grown), "seed {seed}");
    }
}

#[test]
fn fields_set_at_once_keep_their_order_and_the_last_of_their_values() {
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let (len, names) = if seed % 4 == 0 { (rng.usize(15..20), 200) } else { (2, 3) };
        let given: Vec<_> = (0..len).map(|n| (random_name(names, rng), n.to_string())).collect();
        let fields = given.iter().map(|(name, value)| Field::new(name, value.as_bytes()));
        let mut expected: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
        for (name, value) in &given {
            match expected.iter_mut().find(|field| field.0 == *name) {
                Some(field) => field.1 = value.clone().into(),
                None => expected.push((name.clone(), value.clone().into())),
            }
        }
        let mut hash = Hash::default();
        assert_eq!(hash.insert_all(fields.clone(), limits(100)), expected.len(), "seed {seed}");
        let loaded = Hash::from_fields(fields.collect(), limits(100));
        assert_eq!(loaded.is_some(), expected.len() == given.len(), "seed {seed}");
        let texts = hash.iter().map(|f| (f.name.text().to_vec(), f.value.text().to_vec()));
        assert!(texts.eq(expected), "seed {seed}");
    }
}

#[test]
fn objects_share_their_names_however_they_are_built_and_report_what_they_take() {
    let fields = [("name", "Ada"), ("visits", "42"), ("score", "1234")]
        .map(|(name, value)| Field::new(name.as_bytes(), value.as_bytes()));
    for at_once in [0, 1, 3] {
        let mut hashes = vec![Hash::default(); 2000];
        let used = allocation_counter::measure(|| {
            for hash in &mut hashes {
                hash.insert_all(fields[..at_once].iter().copied(), limits(100));
                fields[at_once..]
                    .iter()
                    .for_each(|&field| assert!(hash.insert(field, limits(100))));
            }
        });
        assert_eq!(hashes[1999].heap_bytes(0), 4 + 2 + 3);
        let reported: usize = hashes.iter().map(|hash| hash.heap_bytes(0)).sum();
        assert!(reported.abs_diff(used.bytes_current as usize) < 1000, "{reported} {used:?}");
    }
}

#[test]
fn a_long_value_changes_the_reported_encoding_but_takes_no_table() {
    let mut hash = Hash::default();
    hash.insert(Field::new(b"body", &[b'x'; 300]), limits(100));
    assert_eq!((hash.encoding(), hash.is_table()), ("hashtable", false));
    hash.insert(Field::new(b"body", b""), limits(100));
    assert_eq!((hash.encoding(), hash.is_table()), ("hashtable", false));
    hash.insert(Field::new(b"body", &[b'x'; 5000]), limits(100));
    assert_eq!((hash.encoding(), hash.is_table()), ("hashtable", true));
}
