//! The load generator: one thread that keeps many connections busy.

mod caller;
mod generator;
mod keys;
mod replies;
mod requests;
mod target;
mod template;
mod workload;

use std::net::SocketAddr;
use std::ops::Range;

use anyhow::Result;

pub use self::caller::{Caller, Exchange};
pub use self::generator::{Generator, Limit, Outcome};
pub use self::keys::Distribution;
use self::requests::Requests;
pub(crate) use self::target::dial_tcp;
pub use self::target::{Road, Target};
pub use self::workload::{Company, Effect, Preload, Role, Workload};

/// Key numbers are written with twelve digits.
pub const MAX_KEYS: u64 = 999_999_999_999;
/// About how much is in flight while data is loaded.
const FILL_BATCH_BYTES: usize = 64 << 10;

/// What to send, and how.
#[derive(Clone, Copy, Debug)]
pub struct Load<'a> {
    pub workload: Workload<'a>,
    pub connections: usize,
    /// Requests that a connection sends together. It sends the next when all are answered.
    pub pipeline: usize,
    pub keys: u64,
    pub distribution: Distribution,
    pub value_bytes: usize,
    /// Requests per second over all connections, or `None` for as many as the server takes.
    pub rate: Option<f64>,
    /// The serial number of the first request.
    pub first_serial: u64,
}

impl<'a> Load<'a> {
    /// The standard conditions: 50 connections, uniform keys and 32-byte values.
    pub fn new(workload: Workload<'a>, pipeline: usize, keys: u64) -> Self {
        Self {
            workload,
            connections: 50,
            pipeline,
            keys,
            distribution: Distribution::Uniform,
            value_bytes: 32,
            rate: None,
            first_serial: 0,
        }
    }

    /// Writes the data that the workload expects to find.
    pub fn preload(&self, address: SocketAddr) -> Result<()> {
        for Preload { request, count } in self.workload.preloads {
            fill(address, request, 0..count.unwrap_or(self.keys), self.value_bytes)?;
        }
        Ok(())
    }
}

/// Sends `request` once with each serial number, quickly and with little in flight.
pub fn fill(
    address: SocketAddr,
    request: &str,
    serials: Range<u64>,
    value_bytes: usize,
) -> Result<Outcome> {
    offer(address, request, serials, value_bytes)?.checked()
}

/// Like [`fill`], but error replies are only counted.
pub fn offer(
    address: SocketAddr,
    request: &str,
    serials: Range<u64>,
    value_bytes: usize,
) -> Result<Outcome> {
    let (mix, count) = ([(1, request)], serials.end - serials.start);
    let mut load = Load::new(Workload::of(&mix), 1, count.max(1));
    load.value_bytes = value_bytes;
    load.first_serial = serials.start;
    load.pipeline = (FILL_BATCH_BYTES / Requests::new(&load, &[], 0)?.max_len()).max(1);
    // Requests arrive in order, as stream IDs must, and every server gets the same data.
    load.connections = 1;
    Generator::connect(address, &load)?.run(Limit::requests(count))
}
