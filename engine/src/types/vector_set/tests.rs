use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::graph::{Link, Search};
use super::vector::Quantization;
use super::*;
use crate::Standalone;

fn new_set(dimensions: usize, quantization: Quantization, m: usize) -> Parts {
    Parts::new(Space { dimensions, quantization }, m, None)
}

fn random_components(rng: &mut Rng, dimensions: usize) -> Vec<f32> {
    (0..dimensions).map(|_| rng.f32() - 0.5).collect()
}

/// Every link goes both ways and has its true length, and every layer is in one piece.
fn check_graph(graph: &Graph, seed: u64) {
    let mut measured = graph.clone();
    assert!(measured.finish_loading(), "seed {seed}");
    assert!(graph.slots().all(|slot| graph.layers(slot) == measured.layers(slot)), "seed {seed}");
    let (top, entry) = graph.entry();
    for layer in 0..=top + 1 {
        let members = graph.slots().filter(|&slot| graph.layers(slot).len() > layer);
        let mut reached = BTreeSet::new();
        let mut waiting = Vec::from_iter((layer <= top && graph.len() > 0).then_some(entry));
        while let Some(slot) = waiting.pop() {
            if reached.insert(slot) {
                let links = &graph.layers(slot)[layer];
                assert!(links.len() <= 4 * graph.m(), "seed {seed}");
                waiting.extend(links.iter().map(|link| link.to));
            }
        }
        assert_eq!(reached, members.collect(), "seed {seed}, layer {layer}");
    }
}

#[test]
fn random_writes_agree_with_a_model_and_keep_the_graph_whole() {
    for seed in 0..6 {
        let rng = &mut Rng::with_seed(seed);
        // Three signs make only eight different vectors, so these seeds test ties too.
        let dimensions = if seed < 3 { 3 } else { 20 };
        let mut set = new_set(dimensions, Quantization::ALL[seed as usize % 3], 4);
        let mut model = BTreeMap::new();
        for step in 0..1500 {
            let name = rng.u32(0..200).to_string().into_bytes();
            let removal_share = if step < 900 { 0.2 } else { 0.9 };
            if rng.f32() < removal_share {
                assert_eq!(set.remove(&name).is_some(), model.remove(&name).is_some());
            } else {
                let components = random_components(rng, dimensions);
                let (slot, is_new) = set.insert(&name, &components, rng.usize(1..20));
                assert_eq!(is_new, !model.contains_key(&name), "seed {seed}");
                let (bytes, attributes) = model.entry(name).or_insert((Vec::new().into(), None));
                *bytes = set.graph.space().encode(&components).bytes;
                if rng.bool() {
                    *attributes = rng.bool().then(|| Arc::from(step.to_string().as_bytes()));
                    set.set_attributes(slot, attributes.as_deref().unwrap_or_default());
                }
            }
            if step % 50 != 0 {
                continue;
            }
            check_graph(&set.graph, seed);
            assert!(set.names_from(Bound::Unbounded).eq(model.keys()), "seed {seed}");
            assert_eq!(set.attribute_count, model.values().filter(|it| it.1.is_some()).count());
            for (name, (bytes, attributes)) in &model {
                let slot = set.find(name).unwrap();
                assert_eq!(&set.graph.vector(slot).bytes, bytes, "seed {seed}");
                assert_eq!(&set.graph.element(slot).attributes, attributes, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_loaded_link_must_join_two_nodes_once_and_both_ways() {
    let is_accepted = |nodes: [&[&[Slot]]; 2]| {
        let mut graph = new_set(1, Quantization::Byte, 4).graph;
        for layers in nodes {
            let links = |slots: &&[Slot]| slots.iter().copied().map(Link::unmeasured).collect();
            let element = Element { name: Arc::default(), attributes: None };
            graph.push(element, graph.space().encode(&[1.0]), layers.iter().map(links).collect());
        }
        graph.finish_loading()
    };
    assert!(is_accepted([&[&[1]], &[&[0]]]));
    assert!(!is_accepted([&[&[1]], &[&[]]]));
    assert!(!is_accepted([&[&[0]], &[&[]]]));
    assert!(!is_accepted([&[&[1, 1]], &[&[0, 0]]]));
    assert!(!is_accepted([&[&[], &[1]], &[&[0]]]));
}

/// The share of the ten nearest wanted elements that searches find.
fn recall(set: &Parts, queries: &[Vec<f32>], wanted: fn(&Element) -> bool) -> f64 {
    let mut found = 0;
    for query in queries {
        let query = set.graph.space().encode(query);
        let search = Search { count: 10, width: 30, max_steps: 1000, is_exact: false };
        let exact = set.graph.nearest(&query, Search { is_exact: true, ..search }, wanted);
        let near = set.graph.walk(&query, search, |slot| wanted(set.graph.element(slot)));
        found += near[..10].iter().filter(|link| exact[..10].contains(link)).count();
    }
    found as f64 / (10 * queries.len()) as f64
}

#[test]
fn searches_find_the_nearest_in_clusters_with_filters_and_after_removals() {
    const DIMENSIONS: usize = 16;
    for (seed, cluster_count, spread) in [(1, 1, 100.0), (2, 12, 0.3)] {
        let rng = &mut Rng::with_seed(seed);
        let centres: Vec<_> =
            (0..cluster_count).map(|_| random_components(rng, DIMENSIONS)).collect();
        let mut point = |cluster: usize| -> Vec<f32> {
            centres[cluster].iter().map(|centre| centre + spread * (rng.f32() - 0.5)).collect()
        };
        let mut set = new_set(DIMENSIONS, Quantization::Float, 8);
        // One cluster after another, which is the order that strands the early ones.
        for number in 0..1200 {
            set.insert(number.to_string().as_bytes(), &point(number * cluster_count / 1200), 40);
        }
        let queries: Vec<_> = (0..24).map(|number| point(number % cluster_count)).collect();
        let whole = recall(&set, &queries, |_| true);
        let filtered = recall(&set, &queries, |element| element.name.ends_with(b"7"));
        for number in (0..1200).filter(|number| number % 4 != 0) {
            set.remove(number.to_string().as_bytes());
        }
        let thinned = recall(&set, &queries, |_| true);
        let recalls = [whole, filtered, thinned];
        assert!(recalls.iter().all(|&recall| recall >= 0.95), "seed {seed}: {recalls:?}");
    }
}

#[test]
fn a_scan_finds_what_sorting_all_nodes_would() {
    let rng = &mut Rng::with_seed(1);
    // Five signs make few different distances, so there are ties at every bound.
    let mut set = new_set(5, Quantization::Sign, 4);
    for name in 0..300 {
        set.insert(name.to_string().as_bytes(), &random_components(rng, 5), 4);
    }
    let graph = &set.graph;
    let query = &graph.vector(0);
    let wanted = |element: &Element| !element.name.ends_with(b"7");
    let mut all = Vec::from_iter(graph.slots().filter(|&slot| wanted(graph.element(slot))));
    all.sort_by_key(|&slot| graph.space().distance(query, &graph.vector(slot)).to_bits());
    for count in [1, 2, 10, 135, 299, usize::MAX] {
        let search = Search { count, width: count, max_steps: 1, is_exact: true };
        let found = Vec::from_iter(graph.nearest(query, search, wanted).iter().map(|link| link.to));
        assert_eq!(found, all[..count.min(all.len())]);
    }
}

fn engine() -> Standalone {
    Standalone::new(1, Settings::default(), 0)
}

#[test]
fn filters_take_some_forms_that_redis_refuses() {
    let engine = &mut engine();
    engine.run(r#"VADD k VALUES 1 1 a SETATTR '{"ok": true, "name": "caf\u00e9"}'"#);
    for filter in [".ok == true", "!!.ok", "1e-3 < 1", ".ok in [false, true]", "'é' in .name"] {
        assert_eq!(
            engine.run(&format!("VSIM k ELE a FILTER \"{filter}\"")),
            r#"["a"]"#,
            "{filter}"
        );
    }
}

#[test]
fn requests_past_the_limits_are_refused() {
    let engine = &mut engine();
    engine.run("VADD k VALUES 1 1 a SETATTR {}");
    let mut search = |filter: String| engine.run(&format!("VSIM k ELE a FILTER {filter}"));
    for opening in ["(", "!", "1**"] {
        assert!(search(opening.repeat(100_000)).contains("nested too deeply"));
    }
    assert!(search("1".repeat(2 << 20)).contains("longer than"));
    assert_eq!(search("1+".repeat(100_000) + "1"), r#"["a"]"#);
    let reply = engine.run(&format!("VADD wide REDUCE 5000 FP32 {} a", "abcd".repeat(5000)));
    assert!(reply.contains("may multiply to"), "{reply}");
    assert_eq!(engine.run("EXISTS wide"), "0");
}

#[test]
fn a_vector_that_is_not_finite_comes_last() {
    let engine = &mut engine();
    engine.run("VADD k VALUES 2 inf 1 a NOQUANT");
    engine.run("VADD k VALUES 2 0 1 b NOQUANT");
    assert_eq!(engine.run("VSIM k ELE b WITHSCORES"), r#"["b", "1", "a", "0"]"#);
    assert_eq!(engine.run("VEMB k a"), r#"["nan", "nan"]"#);
}
