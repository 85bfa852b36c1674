//! Suites for the memory that data takes, and for running out of it.

use std::thread;

use anyhow::Result;

use super::MIB;
use super::latency::BUSY_RATE;
use crate::compare::lab::{Lab, Trial};
use crate::compare::report::Metric;
use crate::compare::server::Server;
use crate::compare::sheet::Sheet;
use crate::load::{Distribution, Generator, Limit, Load, Workload, fill, offer};
use crate::table::{self, SHAPES};

const OF_LIMIT: Metric = Metric::lower("Resident memory, % of maxmemory", 0);
const REFUSED: Metric = Metric::lower("Writes refused as out of memory", 0);
const HITS: Metric = Metric::higher("Hit ratio, %", 1);

/// Below this, a server's own needs would leave no room for keys.
const MIN_LIMIT_BYTES: u64 = 16 << 20;
/// About what a key costs beyond its value.
const KEY_OVERHEAD_BYTES: u64 = 48;
const INSERT: &str = "SET new:{serial} {value}";

pub fn footprint(lab: &Lab) -> Result<()> {
    let mut sheet = Sheet::new(lab, "Resident bytes", 1, &[1])?;
    for row in lab.rows(&SHAPES)? {
        let load = lab.scaled_load(&row);
        let mut line = sheet.begin(&row);
        let mut filled = Vec::new();
        for index in line.missing() {
            let column = sheet.columns[index];
            let server = lab.start(column.contender, row.flags);
            match server.and_then(|server| Ok((fill_shape(&server, &load)?, server))) {
                Ok((empty_bytes, server)) => filled.push((index, empty_bytes, server)),
                Err(error) => sheet.fail(&mut line, index, &error),
            }
        }
        // Time to finish a rehash and to free the clients' buffers.
        thread::sleep(lab.duration() * 2);
        for (index, empty_bytes, server) in filled {
            let things = load.keys * row.things_per_request;
            line.record(index, (server.resident_bytes()? - empty_bytes) / things as f64);
        }
        sheet.finish(line)?;
    }
    sheet.publish();
    Ok(())
}

/// Returns the resident bytes from before the shape's request was sent.
fn fill_shape(server: &Server, load: &Load) -> Result<f64> {
    load.preload(server.address)?;
    let empty_bytes = server.resident_bytes()?;
    fill(server.address, load.workload.mix[0].1, 0..load.keys, load.value_bytes)?;
    Ok(empty_bytes)
}

pub fn eviction(lab: &Lab) -> Result<()> {
    let limit_bytes = lab.scaled(256 << 20).max(MIN_LIMIT_BYTES);
    let start = |trial: &Trial, policy: &str| {
        trial.start(&format!("--maxmemory {limit_bytes} --maxmemory-policy {policy}"))
    };
    lab.note(format!(
        "The limit is {:.0} MiB. Hit ratios are for 2,000-byte values, eight times as many as fit.",
        limit_bytes as f64 / MIB
    ));

    lab.case("changing value sizes", |trial| {
        let (server, mut serial, mut refused) = (start(trial, "allkeys-lru")?, 0, 0);
        for value_bytes in [100, 1000, 200, 8000] {
            refused += overfill(&server, limit_bytes, &mut serial, value_bytes)?;
            let share = server.resident_bytes()? / limit_bytes as f64;
            trial.record_part(OF_LIMIT, &format!("after {value_bytes} bytes"), 100.0 * share);
        }
        trial.record(REFUSED, refused as f64);
        Ok(())
    });
    for policy in ["allkeys-lru", "allkeys-lfu"] {
        for (trace, keys) in
            [("Zipf", Distribution::Zipf), ("Zipf and scans", Distribution::ZipfScans)]
        {
            lab.case(&format!("{policy}, {trace}"), |trial| {
                trial.record(HITS, 100.0 * hit_ratio(&start(trial, policy)?, limit_bytes, keys)?);
                Ok(())
            });
        }
    }
    lab.case("evicting set", |trial| {
        let server = start(trial, "allkeys-lru")?;
        let mut first_serial = 0;
        overfill(&server, limit_bytes, &mut first_serial, 100)?;
        let load = Load::new(table::workload("insert"), 16, 1);
        let load = Load { value_bytes: 100, first_serial, ..load };
        let cost_us = trial.time(&server, &load)?.cpu_us_per_request();
        trial.record_part(Metric::CPU, "pipeline 16", cost_us);

        let steady = Workload::of(&[(1, "SET late{serial} {value}")]);
        let steady = Load { workload: steady, pipeline: 1, rate: Some(BUSY_RATE), ..load };
        trial.record_curve(&trial.time(&server, &steady)?.outcome);
        Ok(())
    });
    Ok(())
}

/// Inserts a quarter more than fits, advancing `serial`. Returns the number of writes that were
/// refused, which Redis does to a few even under `allkeys-lru`.
fn overfill(
    server: &Server,
    limit_bytes: u64,
    serial: &mut u64,
    value_bytes: usize,
) -> Result<u64> {
    let first = *serial;
    *serial += limit_bytes * 5 / 4 / (value_bytes as u64 + KEY_OVERHEAD_BYTES);
    let outcome = offer(server.address, INSERT, first..*serial, value_bytes)?;
    match &outcome.replies.first_error {
        Some(error) if error.starts_with("OOM") => Ok(outcome.replies.errors),
        _ => outcome.checked().map(|_| 0),
    }
}

/// The share of reads that find their key, once the cache is warm.
fn hit_ratio(server: &Server, limit_bytes: u64, distribution: Distribution) -> Result<f64> {
    const VALUE_BYTES: usize = 2000;
    let keys = 8 * limit_bytes / VALUE_BYTES as u64;
    let load = Load::new(table::workload("cache"), 16, keys);
    let load = Load { connections: 4, distribution, value_bytes: VALUE_BYTES, ..load };
    let mut generator = Generator::connect(server.address, &load)?;
    generator.run(Limit::requests(keys))?.checked()?;
    let outcome = generator.run(Limit::requests(keys / 2))?.checked()?;
    Ok(1.0 - outcome.replies.nulls as f64 / outcome.requests as f64)
}
