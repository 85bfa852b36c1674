//! `pinion-bench run`: one load against a server that is already running.

use std::net::ToSocketAddrs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};

use crate::load::{Distribution, Generator, Limit, Load, MAX_KEYS};
use crate::table::{Row, WORKLOADS};
use crate::{parse_positive, parse_seconds};

/// The points of a latency curve, with their names.
pub const PERCENTILES: [(&str, f64); 6] = [
    ("p50", 50.0),
    ("p90", 90.0),
    ("p99", 99.0),
    ("p99.9", 99.9),
    ("p99.99", 99.99),
    ("worst", 100.0),
];

/// Loads a running server from one core, and reports throughput and latency
///
/// It writes keys such as `key:000000000042` and `mylist` and leaves them there, so use a server
/// whose data does not matter. A request is one step of the workload: a transaction counts once.
/// Any error reply fails the run. What a row says about the server and the road to it is up to you.
#[derive(clap::Args)]
pub struct Options {
    /// What to send: a row of the table of workloads
    #[arg(default_value = "mixed", value_parser = row_parser())]
    workload: &'static Row,
    /// The server's name or address
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The server's port
    #[arg(short, long, default_value_t = 6379)]
    port: u16,
    /// Connections that send requests [default: the row's]
    #[arg(short, long, value_parser = count_parser(1, 1 << 20))]
    connections: Option<usize>,
    /// Requests that a connection sends before it waits for their replies
    #[arg(short = 'P', long, default_value_t = 1, value_parser = count_parser(1, 1 << 20))]
    pipeline: usize,
    /// How many 16-byte keys, or elements of a collection, to use [default: the row's]
    #[arg(short, long, value_parser = clap::value_parser!(u64).range(1..=MAX_KEYS))]
    keys: Option<u64>,
    /// How keys are chosen [default: the row's]
    #[arg(long, value_enum)]
    distribution: Option<Distribution>,
    /// The size of a value [default: the row's]
    #[arg(short, long, value_name = "BYTES", value_parser = count_parser(0, 512 << 20))]
    value_size: Option<usize>,
    /// How long to send for
    #[arg(short, long, value_name = "SECONDS", default_value = "5", value_parser = parse_seconds)]
    duration: Duration,
    /// Send this many requests per second, and count latency from when each was due [default: as
    /// many as the server takes]
    #[arg(short, long, value_parser = parse_positive)]
    rate: Option<f64>,
    /// Do not first write the keys that the workload reads
    #[arg(long)]
    no_preload: bool,
}

fn row_parser() -> impl TypedValueParser<Value = &'static Row> {
    PossibleValuesParser::new(WORKLOADS.iter().map(Row::name))
        .try_map(|name| WORKLOADS.iter().find(|row| row.name() == name).context("no such row"))
}

fn count_parser(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

pub fn run(options: &Options) -> Result<()> {
    let addresses = (options.host.as_str(), options.port).to_socket_addrs();
    // Servers listen on IPv4 more often than on IPv6.
    let address = addresses.ok().and_then(|all| all.min_by_key(|address| address.is_ipv6()));
    let address = address.with_context(|| format!("cannot resolve {}", options.host))?;
    let row = options.workload.load;
    let load = Load {
        connections: options.connections.unwrap_or(row.connections),
        pipeline: options.pipeline,
        keys: options.keys.unwrap_or(row.keys),
        distribution: options.distribution.unwrap_or(row.distribution),
        value_bytes: options.value_size.unwrap_or(row.value_bytes),
        rate: options.rate,
        ..row
    };
    if !options.no_preload {
        load.preload(address).context("cannot preload")?;
    }
    let outcome = Generator::connect(address, &load)?.run(Limit::duration(options.duration))?;

    println!(
        "{}: {:.0} requests/s ({} in {:.2?}), {} nil replies, {} errors",
        options.workload.name(),
        outcome.requests_per_second(),
        outcome.requests,
        outcome.elapsed,
        outcome.replies.nulls,
        outcome.replies.errors,
    );
    let curve = PERCENTILES.map(|(name, at)| format!("{name} {:.1}", outcome.latency_us(at)));
    println!("latency, µs: {}", curve.join(", "));
    ensure!(!outcome.checked()?.fell_behind, "the rate was not reached");
    Ok(())
}
