//! The grid that turns a point into a score.
//!
//! At *level* `n`, each axis is cut into 2ⁿ strips. A cell's geohash has the bits of its column and
//! row in turn, so the cells inside it at a finer level have consecutive geohashes. A score is a
//! geohash at level 26.
//!
//! As in Redis, the upper limit of an axis falls into a strip of its own, numbered 2ⁿ.

use std::ops::{Range, RangeInclusive};

use super::sphere::Point;

pub const FINEST_LEVEL: u32 = 26;
pub const LONGITUDE: Axis = Axis { limit: 180.0 };
/// The latitudes of the Web Mercator map.
pub const LATITUDE: Axis = Axis { limit: 85.051_128_78 };
/// The latitudes of a standard geohash.
const FULL_LATITUDE: Axis = Axis { limit: 90.0 };

/// The degrees from `-limit` to `limit`.
#[derive(Clone, Copy)]
pub struct Axis {
    pub limit: f64,
}

impl Axis {
    /// The strip that holds `degrees`, or the nearest.
    pub fn strip(self, degrees: f64, level: u32) -> u32 {
        let fraction = (degrees + self.limit) / (2.0 * self.limit);
        (fraction.min(1.0) * f64::from(1 << level)) as u32
    }

    /// The degrees that a strip spans.
    pub fn span(self, strip: u32, level: u32) -> Range<f64> {
        let edge = |strip: f64| strip / f64::from(1 << level) * (2.0 * self.limit) - self.limit;
        edge(strip.into())..edge(f64::from(strip) + 1.0)
    }

    fn middle(self, finest_strip: u32) -> f64 {
        let span = self.span(finest_strip, FINEST_LEVEL);
        ((span.start + span.end) / 2.0).min(self.limit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub column: u32,
    pub row: u32,
    pub level: u32,
}

impl Cell {
    pub fn around(point: Point, level: u32) -> Self {
        let column = LONGITUDE.strip(point.longitude, level);
        Self { column, row: LATITUDE.strip(point.latitude, level), level }
    }

    /// The scores of the points inside.
    pub fn scores(self) -> Range<f64> {
        // Above 2⁵³ not every integer is a float.
        let at_least = |integer: u64| match integer as f64 {
            float if (float as u64) < integer => float.next_up(),
            float => float,
        };
        let shift = 2 * (FINEST_LEVEL - self.level);
        at_least(self.geohash() << shift)..at_least((self.geohash() + 1) << shift)
    }

    fn geohash(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }
}

/// A rectangle of the finest cells, against which a score is tested without being decoded. Spreading
/// the bits of strips keeps their order.
pub struct Extent {
    columns: RangeInclusive<u64>,
    rows: RangeInclusive<u64>,
}

impl Extent {
    /// Takes in at least the points within these many degrees of `centre`.
    pub fn around(centre: Point, [across, along]: [f64; 2]) -> Self {
        let strips = |axis: Axis, middle: f64, reach: f64| {
            // At the end of an axis the area may wrap around.
            if middle.abs() + reach >= axis.limit {
                return 0..=u64::MAX;
            }
            let strip = |degrees| axis.strip(degrees, FINEST_LEVEL);
            spread(strip(middle - reach).saturating_sub(1))..=spread(strip(middle + reach) + 1)
        };
        Self {
            columns: strips(LONGITUDE, centre.longitude, across),
            rows: strips(LATITUDE, centre.latitude, along),
        }
    }

    /// `score` is that of a point in some [`Cell`].
    #[inline]
    pub fn contains(&self, score: f64) -> bool {
        let geohash = score as i64 as u64;
        self.columns.contains(&(geohash >> 1 & stripes(1)))
            && self.rows.contains(&(geohash & stripes(1)))
    }
}

pub fn score_of(point: Point) -> f64 {
    Cell::around(point, FINEST_LEVEL).geohash() as f64
}

/// The middle of the cell that a score names. ZADD can store any other score too: that gives the
/// point which Redis reports on x86-64.
#[inline]
pub fn point_of(score: f64) -> Point {
    let geohash = match score {
        ..0.0 => score as i64 as u64,
        _ if score < u64::MAX as f64 => score as u64,
        _ => 0,
    };
    let (column, row) = (gather(geohash >> 1), gather(geohash));
    Point { longitude: LONGITUDE.middle(column), latitude: LATITUDE.middle(row) }
}

/// The standard geohash of a point. A score has bits for ten characters, so the last is always `0`.
pub fn standard_geohash(point: Point) -> [u8; 11] {
    const DIGITS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
    let row = FULL_LATITUDE.strip(point.latitude, FINEST_LEVEL);
    let geohash = Cell { row, ..Cell::around(point, FINEST_LEVEL) }.geohash();
    let mut text = [DIGITS[0]; 11];
    for (digit, end) in text.iter_mut().zip((5..=50).step_by(5)) {
        *digit = DIGITS[(geohash >> (2 * FINEST_LEVEL - end)) as usize % DIGITS.len()];
    }
    text
}

/// Alternate runs of `width` ones and zeros, from the lowest bit.
const fn stripes(width: u32) -> u64 {
    u64::MAX / ((1 << width) + 1)
}

/// Moves bit `i` to bit `2i`.
fn spread(bits: u32) -> u64 {
    [16, 8, 4, 2, 1].into_iter().fold(bits.into(), |bits, by| (bits | bits << by) & stripes(by))
}

/// Moves bit `2i` to bit `i`, and drops the odd bits.
fn gather(bits: u64) -> u32 {
    let closer = |bits: u64, by: u32| (bits | bits >> by) & stripes(2 * by);
    [1, 2, 4, 8, 16].into_iter().fold(bits & stripes(1), closer) as u32
}
