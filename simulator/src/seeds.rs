//! Running many seeds, and replaying one.
//!
//! `PINION_ROUNDS` sets the number of runs and `PINION_SEED` the first seed. With only the latter,
//! that one run is replayed, and all that its nodes log is printed. `PINION_STRIDE` is the step from
//! one seed to the next, so that processes can share the seeds, or keep to one shape.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::world::NodeId;

/// One failure is seldom the easiest to read, so a run goes on until it has this many.
const MAX_FAILURES: usize = 8;

thread_local! {
    /// The true time and the node of the present event.
    pub(crate) static SPEAKER: Cell<(u64, NodeId)> = const { Cell::new((0, 0)) };
}

/// Runs `scenario` with `rounds` different seeds, and prints the seed of each run that panics.
pub fn for_each_seed(rounds: u64, mut scenario: impl FnMut(u64)) {
    let replayed = variable("PINION_SEED");
    let first = replayed.unwrap_or(0);
    let rounds = variable("PINION_ROUNDS").unwrap_or(if replayed.is_some() { 1 } else { rounds });
    let stride = variable("PINION_STRIDE").unwrap_or(1) as usize;
    if rounds == 1 && log::set_logger(&Printer).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
    let fails = |&seed: &u64| {
        let result = catch_unwind(AssertUnwindSafe(|| scenario(seed)));
        result.inspect_err(|_| eprintln!("replay with PINION_SEED={seed}")).is_err()
    };
    let failed: Vec<_> =
        (first..).step_by(stride).take(rounds as usize).filter(fails).take(MAX_FAILURES).collect();
    assert!(failed.is_empty(), "these seeds have failed: {failed:?}");
}

fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

struct Printer;

impl log::Log for Printer {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let (time_ms, node) = SPEAKER.get();
        eprintln!("{time_ms:>6} ms, node {node}: {}", record.args());
    }

    fn flush(&self) {}
}
