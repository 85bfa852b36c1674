//! Sets against a model.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

fn limits(max_integers: usize, max_entries: usize) -> SetLimits {
    SetLimits { max_integers, packed: PackLimits { max_entries, max_value_len: 64 } }
}

fn members(set: &Set) -> BTreeSet<Vec<u8>> {
    set.iter().map(|member| member.to_vec()).collect()
}

/// The numbers below `len` in each of the three forms.
fn every_form(len: usize) -> [Set; 3] {
    [limits(len, 0), limits(0, len), limits(0, 0)].map(|limits| {
        let mut set = Set::default();
        set.reserve(len, limits);
        (0..len).for_each(|n| assert!(set.insert(Stored::Integer(n as i64), limits)));
        set
    })
}

#[test]
fn changes_match_a_set_and_leave_clones_alone() {
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let limits = limits(rng.usize(..100), rng.usize(..100));
        let (mut set, mut model) = (Set::default(), BTreeSet::new());
        for round in 0..20 {
            let clone = (set.clone(), model.clone());
            for _ in 0..10 {
                let member = match rng.u8(..100) {
                    0..5 if round > 8 => format!("0{}", rng.u8(..9)).into_bytes(),
                    5 if round > 12 => vec![b'x'; rng.choice([65, 3000, 5000]).unwrap()],
                    _ => (rng.i64(-2..2) << (7 * rng.u8(..9))).to_string().into_bytes(),
                };
                let stored = Stored::from(&member[..]);
                assert_eq!(set.contains(stored), model.contains(&member), "seed {seed}");
                match rng.u8(..8) {
                    0 if !set.is_empty() => {
                        set.pop(rng, |m| assert!(model.remove(m), "seed {seed}"))
                    }
                    1 => assert_eq!(set.remove(stored), model.remove(&member), "seed {seed}"),
                    _ => {
                        let is_new = model.insert(member.clone());
                        assert_eq!(set.insert(stored, limits), is_new, "seed {seed}");
                    }
                }
            }
            assert_eq!((set.len(), members(&set)), (model.len(), model.clone()), "seed {seed}");
            assert_eq!(members(&clone.0), clone.1, "seed {seed}");
            if set.encoding() == "intset" {
                assert!(set.members().map(Stored::integer).is_sorted(), "seed {seed}");
            }
        }
    }
}

#[test]
fn picks_are_uniform_in_every_form() {
    let sets = every_form(40);
    assert_eq!(sets.each_ref().map(Set::encoding), ["intset", "listpack", "hashtable"]);
    let rng = &mut Rng::with_seed(0);
    for set in &sets {
        for count in [1, 4, 20] {
            for picks in [Picks::Distinct(count), Picks::Repeated(count)] {
                let mut tally = BTreeMap::<Vec<u8>, usize>::new();
                for _ in 0..4000 / count {
                    set.pick(picks, rng, |member| *tally.entry(member.to_vec()).or_default() += 1);
                }
                // Six standard deviations around 100.
                let is_even = tally.len() == 40 && tally.values().all(|n| (40..170).contains(n));
                assert!(is_even, "{} {picks:?}: {tally:?}", set.encoding());
            }
        }
    }
}

#[test]
fn distinct_picks_are_as_many_as_asked_for() {
    let rng = &mut Rng::with_seed(0);
    for set in every_form(40) {
        for count in 0..45 {
            let mut picked = BTreeSet::new();
            set.pick(Picks::Distinct(count), rng, |member| assert!(picked.insert(member.to_vec())));
            assert_eq!(picked.len(), count.min(40));
        }
    }
}

#[test]
fn a_set_built_at_once_takes_the_smallest_form_that_fits() {
    let long = "x".repeat(65);
    let cases: [(&[&str], _); 5] = [
        (&["300", "-70000", "5"], "intset"),
        (&["4", "3", "2", "1"], "hashtable"),
        (&["1", "a"], "listpack"),
        (&["1", "a", "b"], "hashtable"),
        (&["1", &long], "hashtable"),
    ];
    for (words, encoding) in cases {
        let set = Set::from_distinct(words.iter().map(|word| word.as_bytes().into()), limits(3, 2));
        assert_eq!((set.len(), set.encoding()), (words.len(), encoding), "{words:?}");
        assert!(words.iter().all(|word| set.contains(word.as_bytes().into())), "{words:?}");
    }
}

#[test]
fn members_added_at_once_are_like_those_added_one_by_one() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let limits = limits(rng.usize(..12), rng.usize(..12));
        let member = |rng: &mut Rng| match rng.u8(..12) {
            0 => Stored::Bytes(b"text"),
            _ => Stored::Integer(rng.i64(-3..3) << (8 * rng.u8(..3))),
        };
        let given: Vec<_> = (0..rng.usize(1..10)).map(|_| member(rng)).collect();
        let mut grown = Set::default();
        grown.reserve(given.len(), limits);
        let added = given.iter().filter(|&&member| grown.insert(member, limits)).count();
        let mut set = Set::default();
        assert_eq!(set.insert_all(given.into_iter(), limits), added, "seed {seed}");
        assert_eq!(set.encoding(), grown.encoding(), "seed {seed}");
        assert_eq!(members(&set), members(&grown), "seed {seed}");
    }
}

fn mixed_member(number: usize) -> Vec<u8> {
    format!("{}{number}", if number.is_multiple_of(4) { "m" } else { "" }).into_bytes()
}

#[test]
fn a_scan_meets_every_integer_and_text_while_others_come_and_go() {
    for (seed, count) in [1, 10, 1000].into_iter().enumerate() {
        let rng = &mut Rng::with_seed(seed as u64);
        let mut set = Set::default();
        let mut unseen: BTreeSet<_> = (0..6000).map(mixed_member).collect();
        unseen.iter().for_each(|member| assert!(set.insert(member[..].into(), limits(0, 0))));
        let mut cursor = 0;
        loop {
            cursor = set.scan(cursor, count, |member| _ = unseen.remove(&*member));
            if cursor == 0 {
                break;
            }
            let passing = mixed_member(rng.usize(6000..9000));
            _ = set.remove(passing[..].into()) || set.insert(passing[..].into(), limits(0, 0));
        }
        assert!(unseen.is_empty(), "seed {seed}");
    }
}

#[test]
fn integers_and_texts_of_one_set_are_picked_alike() {
    let rng = &mut Rng::with_seed(0);
    let texts: Vec<_> = (0..40).map(mixed_member).collect();
    let set = Set::from_distinct(texts.iter().map(|text| text[..].into()), limits(0, 0));
    let mut picked_texts = 0;
    set.pick(Picks::Repeated(2000), rng, |member| picked_texts += usize::from(member[0] == b'm'));
    for _ in 0..2000 {
        set.clone().pop(rng, |member| picked_texts += usize::from(member[0] == b'm'));
    }
    // Six standard deviations around a quarter.
    assert!((835..1165).contains(&picked_texts), "{picked_texts}");
}

#[test]
fn a_probe_answers_as_a_search_does_in_any_order() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        for set in every_form(rng.usize(1..60)) {
            let mut values: Vec<_> = (0..rng.usize(..60)).map(|_| rng.i64(-5..70)).collect();
            let sorted_len = rng.usize(..=values.len());
            values[..sorted_len].sort_unstable();
            let mut probe = set.probe(values.len());
            for member in values.into_iter().map(Stored::Integer).chain([Stored::Bytes(b"text")]) {
                assert_eq!(probe.contains(member), set.contains(member), "seed {seed}");
            }
        }
    }
}
