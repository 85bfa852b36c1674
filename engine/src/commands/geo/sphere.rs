//! Points and distances on the sphere that stands for the Earth.
//!
//! Replies must agree with Redis's to the last digit, so the order of operations matters here.

const EARTH_RADIUS_M: f64 = 6_372_797.560_856;

/// In degrees.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    /// The length of the great circle to `other`, by the haversine formula.
    #[inline]
    pub fn distance_m(self, other: Self) -> f64 {
        let across = ((other.longitude.to_radians() - self.longitude.to_radians()) / 2.0).sin();
        let (from, to) = (self.latitude.to_radians(), other.latitude.to_radians());
        if across == 0.0 {
            return EARTH_RADIUS_M * (to - from).abs();
        }
        let along = ((to - from) / 2.0).sin();
        let haversine = along * along + from.cos() * to.cos() * across * across;
        2.0 * EARTH_RADIUS_M * haversine.sqrt().min(1.0).asin()
    }
}

/// The angle in radians of an arc of a great circle.
pub fn arc_angle(length_m: f64) -> f64 {
    length_m / EARTH_RADIUS_M
}
