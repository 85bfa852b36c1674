//! The area of a search, and the few grid cells that cover it.
//!
//! The cells come from the area's exact extent, which wraps at the antimeridian and takes in every
//! longitude around a pole. Their level and order change no result, only the order of an unsorted
//! one, and are chosen so that this is the order that Redis gives.

use std::f64::consts::FRAC_PI_2;
use std::ops::ControlFlow;

use smallvec::SmallVec;

use super::grid::{Axis, Cell, Extent, FINEST_LEVEL, LATITUDE, LONGITUDE, point_of};
use super::sphere::{Point, arc_angle};
use crate::types::SortedSet;
use crate::types::sorted_set::Element;

/// Steps east and north from the centre's cell, in the order of their visits. Others come last.
const VISITS: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];
/// The length by which Redis chooses a level.
const HALF_EQUATOR_M: f64 = 20_037_726.37;

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Circle {
        radius_m: f64,
    },
    /// The width is measured at each place's own latitude.
    Box {
        half_width_m: f64,
        half_height_m: f64,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Area {
    pub centre: Point,
    pub shape: Shape,
}

/// A place inside an area.
pub struct Hit<'a> {
    pub element: Element<'a>,
    pub distance_m: f64,
}

impl Area {
    /// Visits the places of `set` that are inside.
    pub fn visit_hits<'a>(
        self,
        set: &'a SortedSet,
        mut visit: impl FnMut(Hit<'a>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let reach = self.reach_degrees();
        // Most places in the cells lie outside the area's extent, which takes no sine to tell.
        let extent = Extent::around(self.centre, reach);
        let mut measure =
            |element: Element<'a>| match self.distance_within_m(point_of(element.score)) {
                Some(distance_m) => visit(Hit { element, distance_m }),
                None => ControlFlow::Continue(()),
            };
        self.cells(reach).into_iter().try_for_each(|cell| {
            set.visit_scores(cell.scores(), |score| extent.contains(score), &mut measure)
        })
    }

    /// How far a point is from the centre, if it is inside.
    #[inline]
    pub fn distance_within_m(self, point: Point) -> Option<f64> {
        let Self { centre, shape } = self;
        match shape {
            Shape::Circle { radius_m } => Some(centre.distance_m(point)).filter(|&m| m <= radius_m),
            Shape::Box { half_width_m, half_height_m } => {
                let corner = Point { longitude: centre.longitude, latitude: point.latitude };
                (corner.distance_m(centre) <= half_height_m
                    && point.distance_m(corner) <= half_width_m)
                    .then(|| centre.distance_m(point))
            }
        }
    }

    /// The argument is [`Self::reach_degrees`].
    pub fn cells(self, [across, along]: [f64; 2]) -> SmallVec<[Cell; VISITS.len()]> {
        let home = Cell::around(self.centre, self.level());
        let Point { longitude, latitude } = self.centre;
        let mut columns = SmallVec::<[u32; 4]>::new();
        for turn in [-360.0, 0.0, 360.0] {
            columns.extend(strips(LONGITUDE, longitude + turn, across, home.level));
        }
        columns.sort_unstable();
        columns.dedup();
        let mut cells = SmallVec::<[_; VISITS.len()]>::new();
        for row in strips(LATITUDE, latitude, along, home.level) {
            let of_row = columns.iter().map(|&column| Cell { column, row, ..home });
            cells.extend(of_row.map(|cell| (visit_number(home, cell), cell)));
        }
        cells.sort_by_key(|&(number, _)| number);
        cells.into_iter().map(|(_, cell)| cell).collect()
    }

    /// Half the width and half the height, as angles of a great circle.
    fn half_angles(self) -> [f64; 2] {
        match self.shape {
            Shape::Circle { radius_m } => [radius_m; 2],
            Shape::Box { half_width_m, half_height_m } => [half_width_m, half_height_m],
        }
        .map(arc_angle)
    }

    /// How far from the centre the area extends in longitude and in latitude, in radians.
    fn reach(self) -> [f64; 2] {
        let ([width, height], latitude) = (self.half_angles(), self.centre.latitude.abs());
        let poleward = latitude.to_radians() + height;
        let across = match self.shape {
            Shape::Circle { .. } if poleward >= FRAC_PI_2 => 2.0 * FRAC_PI_2,
            Shape::Circle { .. } => (width.sin() / latitude.to_radians().cos()).min(1.0).asin(),
            Shape::Box { .. } => {
                let narrowest = poleward.min(LATITUDE.limit.to_radians()).cos();
                2.0 * ((width / 2.0).min(FRAC_PI_2).sin() / narrowest).min(1.0).asin()
            }
        };
        [across, height]
    }

    /// The same in degrees, with a margin for rounding.
    pub fn reach_degrees(self) -> [f64; 2] {
        self.reach().map(|angle| angle.to_degrees() * (1.0 + 1e-6) + 1e-9)
    }

    /// A level whose cells are about as large as the area.
    fn level(self) -> u32 {
        let radius_m = match self.shape {
            Shape::Circle { radius_m } => radius_m,
            Shape::Box { half_width_m, half_height_m } => half_width_m.hypot(half_height_m),
        };
        let latitude = self.centre.latitude.abs();
        let polar_levels = f64::from(u8::from(latitude > 66.0) + u8::from(latitude > 80.0));
        let level = (HALF_EQUATOR_M / radius_m).log2().ceil() - 1.0 - polar_levels;
        let level = (level as u32).clamp(1, FINEST_LEVEL);
        if level == 1 || self.is_among_neighbours(level) { level } else { level - 1 }
    }

    /// Whether, on a flat map, the area stays within the cells next to its centre's.
    fn is_among_neighbours(self, level: u32) -> bool {
        let Point { longitude, latitude } = self.centre;
        let [width, height] = self.half_angles();
        let width = width / (latitude.abs().to_radians() + height).cos();
        [(LONGITUDE, longitude, width), (LATITUDE, latitude, height)].into_iter().all(
            |(axis, middle, reach)| {
                let span = |step| axis.span(wrapped(axis.strip(middle, level), step, level), level);
                let reach = reach.to_degrees();
                span(-1).start <= middle - reach && middle + reach <= span(1).end
            },
        )
    }
}

/// The strips of `axis` that lie within `reach` degrees of `middle`.
fn strips(axis: Axis, middle: f64, reach: f64, level: u32) -> std::ops::Range<u32> {
    if middle.abs() - reach > axis.limit {
        return 0..0;
    }
    axis.strip(middle - reach, level)..axis.strip(middle + reach, level) + 1
}

/// The strip that is `step` away, on an axis whose ends meet.
fn wrapped(strip: u32, step: i32, level: u32) -> u32 {
    strip.wrapping_add_signed(step) % (1 << level)
}

fn visit_number(home: Cell, cell: Cell) -> usize {
    let at = |cell: Cell, (east, north)| {
        (wrapped(cell.column, east, cell.level), wrapped(cell.row, north, cell.level))
    };
    VISITS.iter().take_while(|&&step| at(home, step) != at(cell, (0, 0))).count()
}
