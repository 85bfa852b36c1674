//! The stream against plain maps, and its refusal of inconsistent input.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

type Entries = BTreeMap<StreamId, Vec<Vec<u8>>>;

const DELIVERY: Delivery = Delivery { time_ms: 5, count: 1 };

fn id(ms: u64) -> StreamId {
    StreamId { ms, seq: 0 }
}

fn owned(entry: StreamEntry) -> (StreamId, Vec<Vec<u8>>) {
    (
        entry.id,
        entry
            .fields()
            .flat_map(|(name, value)| [name, value].map(|word| word.text().to_vec()))
            .collect(),
    )
}

fn contents(log: &Log) -> Entries {
    log.nodes().flat_map(Node::entries).map(owned).collect()
}

/// An id that the model has, or one just beside it.
fn nearby_id(rng: &mut Rng, model: &Entries) -> StreamId {
    let known = rng.choice(model.keys()).map_or(0, |&id| u128::from(id));
    known.saturating_add_signed(rng.choice([-1, 0, 0, 1]).unwrap()).into()
}

fn append(rng: &mut Rng, log: &mut Log, model: &mut Entries, limits: NodeLimits) {
    let step = rng.choice([1, 1, 200, (1 << 64) - 1, 1 << 64, 1 << 110]).unwrap();
    let id = (u128::from(log.history().last_id) + step).into();
    // Some of these names and values spell integers.
    let mut word = |lens: &[usize]| vec![rng.u8(b'/'..=b'1'); *rng.choice(lens).unwrap()];
    let field = |_| [word(&[1]), word(&[0, 3, 19, 126, 127])];
    let words: Vec<_> = (0..1 + log.len() % 2).flat_map(field).collect();
    log.append(id, words.iter().map(Vec::as_slice), limits).unwrap();
    model.insert(id, words);
}

fn trim(rng: &mut Rng, log: &mut Log, model: &mut Entries, seed: u64) {
    let kept = model.len().saturating_sub(rng.usize(..8));
    let threshold = match model.keys().nth(model.len() - kept) {
        Some(&id) if rng.bool() => Threshold::MinId(id),
        _ => Threshold::MaxLen(kept),
    };
    let (excess, limit) = (model.len() - kept, rng.usize(1..8));
    let removed = if rng.bool() {
        assert_eq!(log.trim(Trim::Exact(threshold)), excess, "seed {seed}");
        excess
    } else {
        let removed = log.trim(Trim::Approximate { threshold, limit });
        assert!(removed <= excess.min(limit), "seed {seed}");
        removed
    };
    (0..removed).for_each(|_| _ = model.pop_first());
}

#[test]
fn a_log_matches_a_map_and_leaves_its_clones_alone() {
    for seed in 0..12 {
        let (mut rng, mut log, mut model) = (Rng::with_seed(seed), Log::default(), Entries::new());
        let limits =
            NodeLimits { max_entries: seed as usize % 4, max_bytes: seed as usize % 3 * 400 };
        let mut snapshot = (log.clone(), model.clone());
        for _ in 0..400 {
            let [start, end] = [(); 2].map(|()| nearby_id(&mut rng, &model));
            match rng.u8(..20) {
                0 => trim(&mut rng, &mut log, &mut model, seed),
                1 => {
                    assert_eq!(contents(&snapshot.0), snapshot.1, "seed {seed}");
                    snapshot = (log.clone(), model.clone());
                }
                2..8 => assert_eq!(log.delete(end), model.remove(&end).is_some(), "seed {seed}"),
                _ => append(&mut rng, &mut log, &mut model, limits),
            }
            let expected = model.keys().copied().filter(|id| (start..=end).contains(id));
            let ids = || log.range(start..=end).map(|entry| entry.id);
            assert!(ids().eq(expected.clone()) && ids().rev().eq(expected.rev()), "seed {seed}");
            assert_eq!(
                log.get(start).map(|e| owned(e).1).as_ref(),
                model.get(&start),
                "seed {seed}"
            );
            let edges = [log.first(), log.last()].map(|entry| entry.map(|entry| entry.id));
            let expected =
                [model.keys().next(), model.keys().next_back()].map(Option::<&_>::copied);
            assert_eq!((log.len(), edges), (model.len(), expected), "seed {seed}");
        }
        assert_eq!(contents(&log), model, "seed {seed}");
    }
}

#[test]
fn a_deleted_id_can_be_used_again_once_the_last_id_is_lowered() {
    let (mut log, limits) = (Log::default(), NodeLimits { max_entries: 2, max_bytes: 0 });
    let add = |log: &mut Log, ms| log.append(id(ms), [&b"a"[..], b"b"].into_iter(), limits);
    [1, 9].into_iter().for_each(|ms| add(&mut log, ms).unwrap());
    log.delete(id(9));
    log.set_history(History { last_id: id(1), entries_added: 1, ..History::default() }).unwrap();
    [2, 9].into_iter().for_each(|ms| add(&mut log, ms).unwrap());
    assert!(contents(&log).into_keys().eq([1, 2, 9].map(id)));
    assert_eq!(log.get(id(9)).map(|entry| entry.id), Some(id(9)));
}

#[test]
fn the_pending_lists_of_a_group_and_its_consumers_agree() {
    for seed in 0..5 {
        let (mut rng, mut model) = (Rng::with_seed(seed), BTreeMap::new());
        let mut group = ConsumerGroup::new(Progress::default());
        for _ in 0..1000 {
            let (id, name) = (id(rng.u64(..200)), [rng.u8(..3)]);
            match rng.u8(..100) {
                0 => {
                    let old_len = model.len();
                    model.retain(|_, owner| *owner != name);
                    let removed = group.remove_consumer(&name).unwrap_or(0);
                    assert_eq!(removed, old_len - model.len(), "seed {seed}");
                }
                1..30 => {
                    assert_eq!(group.acknowledge(id), model.remove(&id).is_some(), "seed {seed}")
                }
                _ => {
                    group.add_consumer(&name, 0, None);
                    group.assign(id, &name, DELIVERY);
                    model.insert(id, name);
                }
            }
            let expected = model.range(id..).filter(|row| *row.1 == name).map(|row| *row.0);
            let owned = group.pending_of(&name, id..=StreamId::MAX).map(|(id, _)| id);
            assert!(owned.eq(expected), "seed {seed}");
        }
        let owners = group.pending().map(|(id, pending)| (id, [pending.consumer_name()[0]]));
        assert!(owners.eq(model), "seed {seed}");
    }
}

#[test]
fn inconsistent_entries_are_refused() {
    let mut node = Node::new(["a"]);
    assert_eq!(node.push_values(StreamId::MIN, ["1"]), Err(Inconsistent::EntryOrder));
    node.push_values(id(5), ["1"]).unwrap();
    assert_eq!(node.push_values(id(5), ["1"]), Err(Inconsistent::EntryOrder));
    assert_eq!(node.push_values(id(6), ["1", "2"]), Err(Inconsistent::UnpairedField));
    assert_eq!(node.push_fields(id(6), ["b"]), Err(Inconsistent::UnpairedField));
    node.push_fields(id(6), ["b", "2"]).unwrap();

    let mut log = Log::default();
    log.push_node(node.clone()).unwrap();
    assert_eq!(log.push_node(node), Err(Inconsistent::EntryOrder));
    let history = log.history();
    let (early, few) =
        (History { last_id: id(5), ..history }, History { entries_added: 1, ..history });
    assert_eq!(log.set_history(early), Err(Inconsistent::LastIdTooSmall));
    assert_eq!(log.set_history(few), Err(Inconsistent::TooFewAdded));
    assert_eq!((log.len(), log.history()), (2, history));
}

#[test]
fn inconsistent_groups_are_refused() {
    let build = |pending: &[u64], consumers: &[(&str, &[u64])]| {
        let mut builder = GroupBuilder::new(Progress::default());
        pending.iter().try_for_each(|&ms| builder.add_pending(id(ms), DELIVERY))?;
        for (name, owned) in consumers {
            builder.add_consumer(name.as_bytes(), 0, None, owned.iter().copied().map(id))?;
        }
        builder.finish().map(|group| group.pending_count())
    };
    assert_eq!(build(&[1, 2], &[("a", &[2]), ("b", &[1])]), Ok(2));
    assert_eq!(build(&[1, 1], &[]), Err(Inconsistent::RepeatedPending));
    assert_eq!(build(&[1], &[("a", &[])]), Err(Inconsistent::UnownedPending));
    assert_eq!(build(&[], &[("a", &[1])]), Err(Inconsistent::UnavailablePending));
    assert_eq!(build(&[1], &[("a", &[1]), ("b", &[1])]), Err(Inconsistent::UnavailablePending));
    assert_eq!(build(&[], &[("a", &[]), ("a", &[])]), Err(Inconsistent::RepeatedConsumer));
}

#[test]
fn pending_entries_come_oldest_first_whatever_the_order_of_their_ids() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut group = ConsumerGroup::new(Progress::default());
        group.add_consumer(b"c", 0, None);
        let mut model: Vec<(i64, StreamId)> = Vec::new();
        for step in 20..400 {
            let ms = if rng.bool() { step } else { rng.u64(step - 19..step) };
            let id = StreamId { ms, seq: 0 };
            let time_ms = step as i64 / 4 - if rng.u8(..5) == 0 { rng.i64(0..5) } else { 0 };
            model.retain(|entry| entry.1 != id);
            match rng.u8(..6) {
                0 => _ = group.acknowledge(id),
                1 => {
                    group.release(id, 1);
                    model.push((-1, id));
                }
                _ => {
                    group.assign(id, b"c", Delivery { time_ms, count: 1 });
                    model.push((time_ms, id));
                }
            }
            model.sort_by_key(|entry| entry.0);
            assert!(
                group.oldest_first().map(|it| it.0).eq(model.iter().map(|it| it.1)),
                "seed {seed}"
            );
            assert_eq!(group.released_count(), model.iter().filter(|entry| entry.0 < 0).count());
        }
    }
}
