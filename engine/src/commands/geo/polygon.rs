//! Valkey's BYPOLYGON. Edges are straight on a flat map of longitudes and latitudes, and do not cross
//! the antimeridian.

use std::ops::ControlFlow;

use super::area::Hit;
use super::grid::{Cell, FINEST_LEVEL, LATITUDE, LONGITUDE, point_of};
use super::parse_point;
use super::sphere::Point;
use crate::types::SortedSet;
use crate::{Args, Error};

/// The polygon's extent is covered by at most this many cells in each direction.
const MAX_CELLS_ACROSS: u32 = 4;

pub struct Polygon {
    /// At least three.
    vertices: Vec<Point>,
}

impl Polygon {
    /// Takes the number of vertices, and the vertices.
    pub fn parse(args: &mut Args) -> Result<Self, Error> {
        let any = i64::from(i32::MIN)..=i64::from(i32::MAX);
        let count = args.integer_in(any, Error::fixed("ERR invalid number of vertices"))?;
        if !(3..=args.len() as i64 / 2).contains(&count) {
            return Err(Error::fixed("ERR GEOSEARCH BYPOLYGON must have at least 3 vertices"));
        }
        Ok(Self { vertices: (0..count).map(|_| parse_point(args)).collect::<Result<_, _>>()? })
    }

    /// Visits the places of `set` that are inside, with their distances from the centre.
    pub fn visit_hits<'a>(
        &self,
        set: &'a SortedSet,
        mut visit: impl FnMut(Hit<'a>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let centre = self.centre();
        let is_inside = |score| self.contains(point_of(score));
        self.cells().try_for_each(|cell| {
            set.visit_scores(cell.scores(), is_inside, |element| {
                visit(Hit { element, distance_m: centre.distance_m(point_of(element.score)) })
            })
        })
    }

    /// The point of the surface above the mean of the vertices in space.
    fn centre(&self) -> Point {
        let [x, y, z] = self.vertices.iter().fold([0.0; 3], |[x, y, z], vertex| {
            let (east, north) = (vertex.longitude.to_radians(), vertex.latitude.to_radians());
            [x + north.cos() * east.cos(), y + north.cos() * east.sin(), z + north.sin()]
        });
        // Dividing, where `to_degrees` multiplies, gives Valkey's last digits.
        let degrees = |radians: f64| radians / 1f64.to_radians();
        let latitude = degrees(z.atan2((x * x + y * y).sqrt()));
        Point { longitude: degrees(y.atan2(x)), latitude }
    }

    /// Whether an odd number of edges pass east of `point`.
    fn contains(&self, point: Point) -> bool {
        let previous = self.vertices.last().into_iter().chain(&self.vertices);
        let crossings = self.vertices.iter().zip(previous).filter(|(from, to)| {
            let (width, height) = (to.longitude - from.longitude, to.latitude - from.latitude);
            (from.latitude > point.latitude) != (to.latitude > point.latitude)
                && point.longitude
                    < width * (point.latitude - from.latitude) / height + from.longitude
        });
        crossings.count() % 2 == 1
    }

    fn cells(&self) -> impl Iterator<Item = Cell> + use<> {
        let extent = |degrees: fn(&Point) -> f64| {
            let all = self.vertices.iter().map(degrees);
            [all.clone().fold(f64::MAX, f64::min), all.fold(f64::MIN, f64::max)]
        };
        let (across, along) = (extent(|it| it.longitude), extent(|it| it.latitude));
        let strips = |level| {
            [(LONGITUDE, across), (LATITUDE, along)]
                .map(|(axis, [low, high])| axis.strip(low, level)..axis.strip(high, level) + 1)
        };
        let fits =
            |&level: &u32| strips(level).iter().all(|it| it.end - it.start <= MAX_CELLS_ACROSS);
        let level = (1..=FINEST_LEVEL).rev().find(fits).expect("level 1 has three strips");
        let [columns, rows] = strips(level);
        rows.flat_map(move |row| columns.clone().map(move |column| Cell { column, row, level }))
    }
}
