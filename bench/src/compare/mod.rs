//! `pinion-bench compare`: starts several servers and measures them side by side.
//!
//! A suite asks the `Lab` for servers and measurements. The lab interleaves the contenders and
//! collects figures in a `Report`, which takes the medians. The suites that go through a table of
//! rows use a `Sheet`, which also sums the leads up.

mod canned;
mod certificate;
mod chart;
mod lab;
mod machine;
mod report;
mod saved;
mod server;
mod sheet;
mod stand;
mod suites;
mod usage;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use self::lab::Lab;
use self::machine::Cores;
use self::server::{Contender, PINION, REDIS, VALKEY};
use self::suites::{SUITES, Suite};
use crate::{parse_positive, parse_seconds};

/// Starts Pinion, Redis and Valkey on loopback, and compares them in Markdown tables
///
/// The servers get the same core and persistence settings and take turns, and each figure is the
/// median of the rounds. Their files go under TMPDIR, so point that at the disk to be measured.
/// A measurement that fails is reported, the others go on, and the exit status is 1.
#[derive(clap::Args)]
pub struct Options {
    /// What to measure
    #[arg(default_value = "core", value_parser = suite_parser())]
    suites: Vec<&'static Suite>,
    /// Run every suite
    #[arg(long, conflicts_with = "suites")]
    all: bool,
    /// Run only the cases whose name contains this; may be repeated. A row of a table is named
    /// FAMILY/ROW, and a final $ matches the end of the name
    #[arg(long = "case", value_name = "TEXT")]
    cases: Vec<String>,
    /// The length of one timed measurement [default: 1, and 0.05 in `workloads`]
    #[arg(short, long, value_name = "SECONDS", value_parser = parse_seconds)]
    duration: Option<Duration>,
    /// Measurements of each figure [default: 3, and 1 in suites that load millions of keys]
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Multiplies key counts and memory limits
    #[arg(short, long, default_value_t = 1.0, value_parser = parse_positive)]
    scale: f64,
    /// Also write each suite's tables to DIR/SUITE.md, and its chart, if any, to DIR/SUITE.svg
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Pinion's thread counts [default: 1,4 in `workloads`, and powers of two in `scaling`]
    #[arg(short, long, value_name = "COUNTS", value_delimiter = ',', help_heading = "Tables")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    threads: Vec<u16>,
    /// Take the rows of `workloads` or `memory` from this file, which may use their definitions
    #[arg(long, value_name = "FILE", help_heading = "Tables")]
    rows: Option<PathBuf>,
    /// Take the peers' figures from this file, and add those that it lacks. For tuning: a machine's
    /// speed drifts, so publish only figures from one run
    #[arg(long, value_name = "FILE", help_heading = "Tables")]
    peer_figures: Option<PathBuf>,

    /// Pinion's program [default: pinion-server beside this one]
    #[arg(long, value_name = "PATH", env = "PINION_SERVER", help_heading = "Servers")]
    pinion: Option<PathBuf>,
    /// Redis's program
    #[arg(long, value_name = "PATH", env = "REDIS_SERVER", help_heading = "Servers")]
    #[arg(default_value = "redis-server")]
    redis: PathBuf,
    /// Valkey's program
    #[arg(long, value_name = "PATH", env = "VALKEY_SERVER", help_heading = "Servers")]
    #[arg(default_value = "valkey-server")]
    valkey: PathBuf,
    /// Another server, or a script that starts one, which takes redis-server's flags; may be
    /// repeated
    #[arg(long = "peer", value_name = "NAME=PATH", value_parser = parse_peer)]
    #[arg(help_heading = "Servers")]
    peers: Vec<(String, PathBuf)>,
    /// Measure only these servers, such as `pinion,valkey`
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Servers")]
    only: Vec<String>,
    /// More flags for Pinion, such as "--io-backend epoll"
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, help_heading = "Servers")]
    pinion_flags: Option<String>,
    /// A module for Redis, such as RedisJSON or RedisBloom; may be repeated
    #[arg(long = "redis-module", value_name = "PATH", help_heading = "Servers")]
    redis_modules: Vec<PathBuf>,
    /// Servers listen on the first free ports from this one
    #[arg(long, value_name = "PORT", default_value_t = 16400, help_heading = "Servers")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    base_port: u16,

    /// Cores for servers, of which most suites use the first [default: all but the generator's]
    #[arg(long, value_name = "CORES", value_delimiter = ',', help_heading = "Cores")]
    server_cores: Vec<usize>,
    /// The load generator's core [default: the last]
    #[arg(long, value_name = "CORE", help_heading = "Cores")]
    generator_core: Option<usize>,
}

fn suite_parser() -> impl TypedValueParser<Value = &'static Suite> {
    let names = SUITES.iter().map(|suite| PossibleValue::new(suite.name).help(suite.about));
    PossibleValuesParser::new(names)
        .try_map(|name| SUITES.iter().find(|suite| suite.name == name).context("no such suite"))
}

fn parse_peer(text: &str) -> Result<(String, PathBuf)> {
    let (name, path) = text.split_once('=').context("expected NAME=PATH")?;
    Ok((name.to_owned(), path.into()))
}

impl Options {
    fn contenders(&self) -> Result<Vec<Contender>> {
        let beside_us = std::env::current_exe()?.with_file_name("pinion-server");
        let mut programs = vec![
            (PINION.to_owned(), self.pinion.clone().unwrap_or(beside_us)),
            (REDIS.to_owned(), self.redis.clone()),
            (VALKEY.to_owned(), self.valkey.clone()),
        ];
        for peer in &self.peers {
            let is_taken = programs.iter().any(|(name, _)| name.eq_ignore_ascii_case(&peer.0));
            ensure!(!is_taken, "two servers are named {}", peer.0);
            programs.push(peer.clone());
        }
        for wanted in &self.only {
            let is_known = programs.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
            ensure!(is_known, "--only names an unknown server: {wanted}");
        }
        programs.retain(|(name, _)| {
            self.only.is_empty() || self.only.iter().any(|wanted| name.eq_ignore_ascii_case(wanted))
        });
        programs.into_iter().map(|(name, path)| Contender::find(name, &path)).collect()
    }
}

pub fn compare(options: &Options) -> Result<()> {
    let contenders = options.contenders()?;
    let cores = Cores::choose(&options.server_cores, options.generator_core)?;
    let conditions = machine::describe(&cores, &contenders)?;
    machine::pin(&[cores.generator])?;
    if let Some(dir) = &options.out {
        fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    }

    let suites = if options.all { SUITES.iter().collect() } else { options.suites.clone() };
    let (mut failures, mut measured) = (0, false);
    println!("{conditions}");
    for suite in suites {
        let lab = Lab::new(options, &contenders, &cores, suite);
        (suite.run)(&lab).unwrap_or_else(|error| lab.fail(suite.name, &error));
        let heading = lab.heading(suite);
        let has_run = lab.has_run();
        let report = lab.into_report();
        failures += report.failure_count();
        measured |= has_run;
        let tables = format!("{heading}\n{report}");
        print!("{tables}");
        if let Some(dir) = &options.out {
            fs::write(dir.join(format!("{}.md", suite.name)), tables + &conditions)?;
            if let Some(svg) = chart::draw(suite.name, &report) {
                fs::write(dir.join(format!("{}.svg", suite.name)), svg)?;
            }
        }
    }
    ensure!(failures == 0, "{failures} measurements failed");
    ensure!(measured, "no case matches --case");
    Ok(())
}
