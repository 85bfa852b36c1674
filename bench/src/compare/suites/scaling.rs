//! The suite for hosts with many cores: how throughput grows with a server's threads.
//!
//! One generator cannot fill a large server, so the cores are divided: the first half, or those of
//! `--server-cores`, go to the server, and each of the others runs a generator.

use std::sync::Barrier;
use std::{iter, thread};

use anyhow::{Result, anyhow};

use super::MILLION;
use super::durability::LOG_FLAGS;
use crate::compare::lab::Lab;
use crate::compare::machine;
use crate::compare::report::Metric;
use crate::compare::server::{REDIS, Server, VALKEY};
use crate::load::{Generator, Limit, Load};
use crate::table;

const SPEED_UP: Metric = Metric::higher("Requests per second, to that at the fewest threads", 2);

/// A name, a workload, a pipeline depth and the server's flags.
const CASES: [(&str, &str, usize, &str); 6] = [
    ("get, pipeline 1", "get", 1, ""),
    ("get, pipeline 16", "get", 16, ""),
    ("set, pipeline 16", "set", 16, ""),
    ("logged set, pipeline 1", "set", 1, LOG_FLAGS),
    ("logged set, pipeline 16", "set", 16, LOG_FLAGS),
    ("1% scripts, pipeline 16", "mixed-queue", 16, ""),
];

pub fn measure(lab: &Lab) -> Result<()> {
    let allowed = &lab.cores.allowed;
    let servers = match lab.options.server_cores.is_empty() {
        true => &lab.cores.servers[..(allowed.len() / 2).max(1)],
        false => &lab.cores.servers[..],
    };
    let mut generators: Vec<_> =
        allowed.iter().copied().filter(|it| !servers.contains(it)).collect();
    if generators.is_empty() {
        generators.push(lab.cores.generator);
    }
    let mut counts: Vec<usize> = lab.options.threads.iter().map(|&count| count.into()).collect();
    if counts.is_empty() {
        let powers = iter::successors(Some(1), |count| Some(count * 2));
        counts.extend(powers.take_while(|&count| count < servers.len()).chain([servers.len()]));
    }
    lab.note(format!(
        "Servers run on cores {servers:?}, and a generator with 50 connections on each of \
         {generators:?}. Redis and Valkey get as many `io-threads` as Pinion has threads."
    ));

    for (name, workload, pipeline, flags) in CASES {
        let load = Load::new(table::workload(workload), pipeline, lab.scaled(MILLION));
        lab.case(name, |trial| {
            let mut first_rate = None;
            for &threads in &counts {
                let mut flags = flags.to_owned();
                if [REDIS, VALKEY].contains(&trial.contender.name.as_str()) {
                    flags += &format!(" --io-threads {threads}");
                }
                let cores = &servers[..threads.min(servers.len())];
                let mut server = lab.start_threads(trial.contender, cores, threads, &flags)?;
                server.prepare(&load)?;
                let (rate, cost_us) = saturate(lab, &server, &load, &generators)?;
                let part = format!("{threads} threads");
                trial.record_part(Metric::THROUGHPUT, &part, rate);
                trial.record_part(SPEED_UP, &part, rate / *first_rate.get_or_insert(rate));
                trial.record_part(Metric::CPU, &part, cost_us);
            }
            Ok(())
        });
    }
    Ok(())
}

/// Runs a generator on each core. Returns their requests per second, and the server's µs for each.
fn saturate(lab: &Lab, server: &Server, load: &Load, cores: &[usize]) -> Result<(f64, f64)> {
    let duration = lab.duration();
    let address = server.address;
    let warm = Barrier::new(cores.len() + 1);
    let generate = |core| {
        let generator = machine::pin(&[core]).and_then(|()| {
            let mut generator = Generator::connect(address, load)?;
            generator.run(Limit::duration(duration / 5))?.checked()?;
            Ok(generator)
        });
        // One that failed comes too, or the others would wait for ever.
        warm.wait();
        generator?.run(Limit::duration(duration))?.checked()
    };
    thread::scope(|scope| {
        let threads: Vec<_> =
            cores.iter().map(|&core| scope.spawn(move || generate(core))).collect();
        warm.wait();
        let before = server.cpu_time()?;
        let mut rate = 0.0;
        let mut requests = 0;
        for thread in threads {
            let outcome = thread.join().map_err(|_| anyhow!("a generator panicked"))??;
            rate += outcome.requests_per_second();
            requests += outcome.requests;
        }
        let used = server.cpu_time()?.saturating_sub(before);
        Ok((rate, used.as_secs_f64() * 1e6 / requests as f64))
    })
}
