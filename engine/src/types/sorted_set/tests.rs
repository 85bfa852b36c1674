//! Seeded runs of both forms against a sorted vector.

use super::*;

const PACKED: PackLimits = PackLimits { max_entries: usize::MAX, max_value_len: usize::MAX };
const LARGE: PackLimits = PackLimits { max_entries: 0, max_value_len: 0 };

#[derive(Clone, Default)]
struct Model(Vec<(f64, Vec<u8>)>);

impl Model {
    fn elements(&self) -> impl DoubleEndedIterator<Item = Element<'_>> + ExactSizeIterator {
        self.0.iter().map(|(score, member)| Element::new(member, *score))
    }

    fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        self.0.iter().position(|pair| pair.1 == member).map(|rank| (rank, self.0[rank].0))
    }

    fn remove(&mut self, member: &[u8]) -> bool {
        self.rank(member).map(|(rank, _)| self.0.remove(rank)).is_some()
    }

    fn insert(&mut self, member: &[u8], score: f64) -> bool {
        let (is_new, pair) = (!self.remove(member), (score, member.to_vec()));
        self.0.insert(self.0.partition_point(|other| *other < pair), pair);
        is_new
    }
}

fn assert_same(set: &SortedSet, model: &Model, seed: u64) {
    assert!(set.iter().eq(model.elements()), "seed {seed}");
    if let Form::Large(large) = &set.0 {
        assert_eq!(large.tree.check(), model.0.len(), "seed {seed}");
        assert!(model.elements().all(|e| set.score(&e.member) == Some(e.score)), "seed {seed}");
    }
}

fn run_against_model(seed: u64, limits: PackLimits, names: u32, steps: usize) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut set, mut model, mut clones) = (SortedSet::default(), Model::default(), Vec::new());
    for step in 0..steps {
        let number = rng.u32(..names);
        let member =
            format!("{}{number}", if number.is_multiple_of(3) { "m" } else { "" }).into_bytes();
        let score = match seed % 3 {
            0 => f64::from(rng.i8(-9..9)) / 2.0,
            1 => step as f64,
            _ => -(step as f64),
        };
        let start = rng.usize(..=model.0.len());
        let ranks = start..model.0.len().min(start + rng.usize(..30));
        let shrinking = step > steps * 3 / 4;
        match rng.u8(..if shrinking { 20 } else { 200 }) {
            0 => {
                set.remove_range(ranks.clone());
                model.0.drain(ranks);
            }
            1..4 => {
                let expected = model.elements().take(ranks.end).skip(ranks.start).rev();
                assert!(set.range(ranks, Direction::Falling).eq(expected), "seed {seed}");
            }
            4..8 => {
                let below = model.0.partition_point(|pair| pair.0 < score / 2.0);
                assert_eq!(set.count_scores(|other| other < score / 2.0), below, "seed {seed}");
                assert_eq!(set.rank(&member), model.rank(&member), "seed {seed}");
            }
            8..30 => assert_eq!(set.remove(&member), model.remove(&member), "seed {seed}"),
            _ => {
                let is_new = model.insert(&member, score);
                assert_eq!(set.insert(&member, score, limits), is_new, "seed {seed}");
            }
        }
        if step % 150 == 0 {
            clones.push((set.clone(), model.clone()));
            // The steps that follow then change a set that was built at once.
            if step % 600 == 0 {
                let mut builder = Builder::new(set.len(), limits);
                let mut pairs = model.0.clone();
                rng.shuffle(&mut pairs);
                assert!(pairs.iter().all(|(score, member)| builder.add(member, *score)));
                set = builder.finish();
                assert_same(&set, &model, seed);
            }
        }
    }
    assert_same(&set, &model, seed);
    set.remove_range(0..set.len());
    assert_same(&set, &Model::default(), seed);
    clones.iter().for_each(|(set, model)| assert_same(set, model, seed));
}

#[test]
fn a_large_set_and_its_clones_match_the_model() {
    (0..6).for_each(|seed| run_against_model(seed, LARGE, 900, 2500));
}

#[test]
fn a_packed_set_matches_the_model() {
    (0..6).for_each(|seed| run_against_model(seed, PACKED, 60, 600));
}

#[test]
fn a_set_with_long_members_matches_the_model_before_and_after_it_leaves_its_pack() {
    let limits = PackLimits { max_entries: 128, max_value_len: 1 };
    (0..6).for_each(|seed| run_against_model(seed, limits, 50 + 10 * seed as u32, 700));
}

#[test]
fn a_set_outgrows_either_limit() {
    let limits = PackLimits { max_entries: 2, max_value_len: 3 };
    for (members, encoding) in [
        (&["a", "bcd", "a"][..], "listpack"),
        (&["a", "b", "c"], "skiplist"),
        (&["a", "bcde"], "skiplist"),
    ] {
        let mut set = SortedSet::default();
        members.iter().for_each(|member| _ = set.insert(member.as_bytes(), 1.0, limits));
        let rebuilt = SortedSet::from_distinct(set.iter().collect(), limits);
        assert_eq!([set.encoding(), rebuilt.encoding()], [encoding; 2]);
        assert!(set.iter().eq(rebuilt.iter()));
    }
}

#[test]
fn members_with_one_score_are_counted_by_name() {
    let names: Vec<_> = (0..200u8).map(|name| [name]).collect();
    for limits in [PACKED, LARGE] {
        let elements = names.iter().rev().map(|member| Element::new(member, 0.0));
        let set = SortedSet::from_distinct(elements.collect(), limits);
        for name in &names {
            assert_eq!(set.count_members(|member| member < &name[..]), usize::from(name[0]));
        }
    }
}
