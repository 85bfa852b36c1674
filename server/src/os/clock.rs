//! The two clocks. Deadlines of keys follow the wall clock wherever it is set; timeouts and ages
//! must not, and use the steady one.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

#[inline]
pub fn unix_micros() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
}

#[inline]
pub fn unix_ms() -> i64 {
    unix_micros() / 1000
}

/// Milliseconds that only rise, from some moment in the life of the process.
pub fn steady_ms() -> i64 {
    steady_ms_at(Instant::now())
}

#[inline]
pub fn steady_ms_at(now: Instant) -> i64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    now.saturating_duration_since(*ORIGIN).as_millis() as i64
}
