//! A model of many cores, from what two can measure.
//!
//! Every core has as much work as one core has with that many shards, and more for each cache line that
//! it must fetch from another core. The rate is what the cores can then do together, unless the steps
//! that only one at a time can take allow less. It leaves out queueing, the disk, the
//! network card and the memory's bandwidth, so it is an upper bound.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

use crate::rig;

/// Lines that the last holder of a shard has written: its lane, its statistics and its place in the ring.
const LINES_PER_PART: f64 = 6.0;
/// Lines that change cores under the two locks that all share: the ticket, the ring, the stages, and
/// the log's state and end.
const SERIAL_LINES_PER_BATCH: f64 = 12.0;
const LINE_ROUND_TRIPS: u64 = 200_000;

/// What one core was measured to take for each request, with some number of shards.
#[derive(Clone, Copy)]
pub struct Cost {
    pub nanos: f64,
    pub serial_nanos: f64,
}

pub struct Model {
    pub line_nanos: f64,
    /// What the kernel takes for each request, on the core that has its connection.
    pub network_nanos: f64,
}

impl Model {
    /// The rate of `cores` cores as a multiple of one's.
    pub fn speed_up(&self, cores: usize, batch_len: usize, alone: Cost, sharded: Cost) -> f64 {
        let line_share = self.line_nanos / batch_len as f64;
        let running = sharded.nanos + cores as f64 * LINES_PER_PART * line_share;
        let serial = sharded.serial_nanos + SERIAL_LINES_PER_BATCH * line_share;
        let parallel = (self.network_nanos + running + serial) / cores as f64;
        (self.network_nanos + alone.nanos) / parallel.max(serial)
    }
}

/// How long a cache line takes to pass from one core to another.
pub fn line_nanos() -> f64 {
    let turn = AtomicU64::new(0);
    let elapsed = rig::on_cores(2, |core| {
        let started = Instant::now();
        for own in (core as u64..2 * LINE_ROUND_TRIPS).step_by(2) {
            while turn.load(Acquire) != own {}
            turn.store(own + 1, Release);
        }
        started.elapsed()
    });
    elapsed.as_nanos() as f64 / (2 * LINE_ROUND_TRIPS) as f64
}
