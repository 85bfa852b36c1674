//! Searches against a look at every place, and the effects of stores.

use std::ops::ControlFlow;

use super::area::{Area, Shape};
use super::grid::{LATITUDE, point_of, score_of};
use super::sphere::Point;
use crate::PackLimits;
use crate::types::SortedSet;
use crate::{Settings, Standalone};

/// A point up to `spread` degrees from `near` on each axis, often on the very edge of the map.
fn point_near(near: Point, spread: f64, rng: &mut fastrand::Rng) -> Point {
    let mut offset = || (rng.f64() * 2.0 - 1.0) * spread;
    let longitude = match near.longitude + offset() * 4.0 {
        beyond if (180.0..180.0 + spread).contains(&beyond.abs()) => 180f64.copysign(beyond),
        longitude => (longitude + 180.0).rem_euclid(360.0) - 180.0,
    };
    Point { longitude, latitude: (near.latitude + offset()).clamp(-LATITUDE.limit, LATITUDE.limit) }
}

#[test]
fn a_search_finds_every_place_inside_from_a_few_cells() {
    let mut total_hits = 0;
    for seed in 0..1500 {
        // Some sets are packed, and the others are trees.
        let limits =
            PackLimits { max_entries: seed as usize % 3 * 16, ..Settings::default().sorted_set };
        let rng = &mut fastrand::Rng::with_seed(seed);
        let longitude = rng.choice([-180.0, 0.0, 77.7, 180.0]).unwrap();
        let latitude = rng.choice([-85.0, -70.0, 0.0, 40.0, 65.0, 79.0, 85.05]).unwrap();
        let spread = 10f64.powf(rng.f64() * 7.5 - 5.0);
        let centre = point_near(Point { longitude, latitude }, spread / 4.0, rng);
        let [width_m, height_m] = [rng.f64(), rng.f64()].map(|share| share * spread * 111e3);
        let shape = match seed % 2 {
            0 => Shape::Circle { radius_m: width_m },
            _ => Shape::Box { half_width_m: width_m, half_height_m: height_m },
        };
        let (area, mut set) = (Area { centre, shape }, SortedSet::default());
        for name in 0..30u8 {
            set.insert(&[name], score_of(point_near(centre, spread, rng)), limits);
        }
        let mut found = Vec::new();
        _ = area.visit_hits(&set, |hit| {
            found.push(hit.element);
            ControlFlow::Continue(())
        });
        found.sort_by(|a, b| a.order(b));
        total_hits += found.len();
        let inside = set.iter().filter(|e| area.distance_within_m(point_of(e.score)).is_some());
        assert_eq!(found, inside.collect::<Vec<_>>(), "seed {seed}: {area:?}");
        assert!(area.cells(area.reach_degrees()).len() <= 48, "seed {seed}: {area:?}");
    }
    assert!(total_hits > 5000);
}

#[test]
fn a_store_is_recorded_as_its_result() {
    let engine = &mut Standalone::recording(0);
    engine.run("GEOADD g 0 0 origin");
    let (store, add) = ("GEORADIUS g 0 0 1 m STORE to", "ZADD to 3377699720527872 origin");
    assert_eq!(engine.effects_of(store), [add]);
    assert_eq!(engine.effects_of(store), ["DEL to", add]);
    assert_eq!(engine.effects_of("GEORADIUS g 9 9 1 m STORE to"), ["DEL to"]);
    assert!(engine.effects_of("GEORADIUS g 9 9 1 m STORE to").is_empty());
}
