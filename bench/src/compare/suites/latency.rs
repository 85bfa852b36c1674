//! Suites for latency at a fixed rate: at rest, and while a server has other work.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};

use super::durability::LOG_FLAGS;
use super::{MIB, MILLION};
use crate::compare::lab::{Lab, Trial};
use crate::compare::report::{Metric, median};
use crate::compare::server::{Server, VALKEY};
use crate::control::wait_for;
use crate::load::{Generator, Limit, Load, Outcome, fill};
use crate::table;

const ADDED_MEMORY: Metric = Metric::lower("Added memory at the peak, MiB", 0);
/// Requests per second while a server has other work: well within what every server can do.
pub const BUSY_RATE: f64 = 20_000.0;

/// Work that a server does in the background, and the INFO fields that follow it.
struct Job {
    name: &'static str,
    flags: &'static str,
    command: &'static str,
    running_field: &'static str,
    status_field: &'static str,
}

const JOBS: [Job; 2] = [
    Job {
        name: "snapshot",
        flags: "",
        command: "BGSAVE",
        running_field: "rdb_bgsave_in_progress",
        status_field: "rdb_last_bgsave_status",
    },
    Job {
        name: "rewrite",
        flags: LOG_FLAGS,
        command: "BGREWRITEAOF",
        running_field: "aof_rewrite_in_progress",
        status_field: "aof_last_bgrewrite_status",
    },
];

impl Job {
    /// Runs the job to its end, calling `sample` every so often.
    fn run(&self, server: &Server, mut sample: impl FnMut() -> Result<()>) -> Result<Duration> {
        let (mut control, start) = (server.control()?, Instant::now());
        control.call(&[self.command])?;
        wait_for(self.command, || {
            sample()?;
            Ok(control.info("persistence", self.running_field)? == "0")
        })?;
        ensure!(control.info("persistence", self.status_field)? == "ok", "{} failed", self.command);
        Ok(start.elapsed())
    }
}

pub fn at_rest(lab: &Lab) -> Result<()> {
    let mut servers = lab.start_all("")?;
    let load = Load::new(table::workload("mixed"), 1, lab.scaled(MILLION));
    let pacer = lab.contenders.iter().position(|contender| contender.name == VALKEY).unwrap_or(0);
    servers[pacer].prepare(&load)?;
    let mut generator = Generator::connect(servers[pacer].address, &load)?;
    let mut top_rates = Vec::new();
    for _ in 0..3 {
        let outcome = generator.run(Limit::duration(lab.duration()))?.checked()?;
        top_rates.push(outcome.requests_per_second());
    }
    drop(generator);

    let rate = median(&top_rates).context("no top rate")? / 2.0;
    let name = &lab.contenders[pacer].name;
    lab.note(format!("{rate:.0} unpipelined requests a second, half of what {name} reached."));
    lab.case("at rest", |trial| {
        let load = Load { rate: Some(rate), ..load };
        trial.record_curve(&trial.prepare_and_time(&mut servers[trial.index], &load)?.outcome);
        Ok(())
    });
    Ok(())
}

pub fn pauses(lab: &Lab) -> Result<()> {
    lab.note(format!(
        "Latency is that of {BUSY_RATE} requests a second, and in growth that of the inserts. \
         Memory and time are measured in a second pass, under random overwrites at full speed. \
         A forked child shares its parent's core."
    ));
    let keys = lab.scaled(5 * MILLION);
    for job in &JOBS {
        lab.case(job.name, |trial| background_job(trial, job, keys));
    }
    lab.case("mass expiry", |trial| mass_expiry(trial, keys));
    lab.case("growth", |trial| {
        let server = trial.start("")?;
        let load = Load { connections: 4, ..Load::new(table::workload("insert"), 64, 1) };
        let limit = Limit::requests(lab.scaled(20 * MILLION));
        let outcome = Generator::connect(server.address, &load)?.run(limit)?.checked()?;
        trial.record_part(Metric::LATENCY, "worst", outcome.latency_us(100.0));
        trial.record(Metric::SECONDS, outcome.elapsed.as_secs_f64());
        Ok(())
    });
    Ok(())
}

/// Reading a process's page tables stalls it, so memory and latency are measured apart.
fn background_job(trial: &Trial, job: &Job, keys: u64) -> Result<()> {
    let mut server = trial.start(job.flags)?;
    let overwrites = Load::new(table::workload("set"), 16, keys);
    server.prepare(&overwrites)?;

    let steady = Load { pipeline: 1, rate: Some(BUSY_RATE), ..overwrites };
    trial.record_curve(&load_during(&server, &steady, || job.run(&server, || Ok(())))?.0);

    let before_bytes = server.resident_bytes()?;
    let mut peak_bytes = before_bytes;
    let sample = || {
        peak_bytes = peak_bytes.max(server.resident_bytes()?);
        // Sampling takes time from the generator, whose core it shares.
        thread::sleep(Duration::from_millis(50));
        Ok(())
    };
    let (_, elapsed) = load_during(&server, &overwrites, || job.run(&server, sample))?;
    trial.record(ADDED_MEMORY, (peak_bytes - before_bytes) / MIB);
    trial.record(Metric::SECONDS, elapsed.as_secs_f64());
    Ok(())
}

/// Gives every key the same deadline, and reads from shortly before it until all are gone.
fn mass_expiry(trial: &Trial, keys: u64) -> Result<()> {
    const HEAD_START: Duration = Duration::from_millis(100);
    let server = trial.start("")?;
    let fill_time = fill(server.address, "SET key:{serial} {value} EX 86400", 0..keys, 32)?.elapsed;
    let deadline = SystemTime::now() + fill_time * 2 + HEAD_START * 5;
    let deadline_ms = deadline.duration_since(SystemTime::UNIX_EPOCH)?.as_millis();
    fill(server.address, &format!("PEXPIREAT key:{{serial}} {deadline_ms}"), 0..keys, 0)?;
    let spare = (deadline - HEAD_START).duration_since(SystemTime::now());
    thread::sleep(spare.context("the deadline passed while it was being set")?);

    let reads = Load { rate: Some(BUSY_RATE), ..Load::new(table::workload("get"), 1, keys) };
    let (outcome, elapsed) = load_during(&server, &reads, || {
        let mut control = server.control()?;
        wait_for("the keys to expire", || Ok(control.key_count()? == 0))?;
        Ok(deadline.elapsed()?)
    })?;
    trial.record_curve(&outcome);
    trial.record(Metric::SECONDS, elapsed.as_secs_f64());
    Ok(())
}

/// Runs `load` for as long as `task` takes on another thread.
fn load_during<T: Send>(
    server: &Server,
    load: &Load,
    task: impl FnOnce() -> Result<T> + Send,
) -> Result<(Outcome, T)> {
    /// Lets the load get going, so that it meets the pause at the task's very start.
    const LEAD_IN: Duration = Duration::from_millis(20);
    let mut generator = Generator::connect(server.address, load)?;
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let task = scope.spawn(|| {
            thread::sleep(LEAD_IN);
            let result = task();
            is_done.store(true, Ordering::Relaxed);
            result
        });
        let outcome = generator.run(Limit::flag(&is_done))?.checked()?;
        Ok((outcome, task.join().map_err(|_| anyhow!("the task panicked"))??))
    })
}
