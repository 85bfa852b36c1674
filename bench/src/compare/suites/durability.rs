//! Suites for the log, restarts and replication.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::MILLION;
use crate::compare::lab::{Lab, Trial};
use crate::compare::report::Metric;
use crate::compare::server::Server;
use crate::compare::stand::MASTER_FLAGS;
use crate::control::{Control, wait_for};
use crate::load::Load;
use crate::table;

/// A log that is rewritten only on request.
pub const LOG_FLAGS: &str = "--appendonly yes --auto-aof-rewrite-percentage 0";
/// Long enough for a log that is synced each second to be on disk.
const SYNC_TIME: Duration = Duration::from_secs(2);

fn set_load(pipeline: usize, keys: u64) -> Load<'static> {
    Load::new(table::workload("set"), pipeline, keys)
}

pub fn log(lab: &Lab) -> Result<()> {
    lab.note("Automatic rewrites are off.");
    let mut unlogged = lab.start_all("")?;
    for policy in ["everysec", "always"] {
        let mut logged = lab.start_all(&format!("{LOG_FLAGS} --appendfsync {policy}"))?;
        for pipeline in [1, 16] {
            let load = &set_load(pipeline, lab.scaled(MILLION));
            lab.contrast(
                &format!("set, pipeline {pipeline}, {policy}"),
                [("no log", &mut unlogged, load), ("log", &mut logged, load)],
            );
        }
    }
    Ok(())
}

pub fn restart(lab: &Lab) -> Result<()> {
    let load = set_load(1, lab.scaled(10 * MILLION));
    lab.note("Each server finds its files in the page cache, or not, as it left them. The log holds one SET for each key.");
    lab.case("from a snapshot", |trial| {
        let mut server = trial.start("")?;
        server.prepare(&load)?;
        server.control()?.call(&["SAVE"])?;
        time_restart(trial, &mut server, load.keys)
    });
    lab.case("from the log", |trial| {
        let mut server = trial.start(LOG_FLAGS)?;
        server.prepare(&load)?;
        thread::sleep(SYNC_TIME);
        time_restart(trial, &mut server, load.keys)
    });
    Ok(())
}

fn time_restart(trial: &Trial, server: &mut Server, keys: u64) -> Result<()> {
    let elapsed = server.restart()?;
    check_key_count(&mut server.control()?, keys)?;
    trial.record(Metric::SECONDS, elapsed.as_secs_f64());
    Ok(())
}

fn check_key_count(control: &mut Control, expected: u64) -> Result<()> {
    let found = control.key_count()?;
    ensure!(found == expected, "{found} of {expected} keys arrived");
    Ok(())
}

pub fn replica(lab: &Lab) -> Result<()> {
    if lab.cores.second() == lab.cores.generator {
        lab.note("The replica shares its core with the generator, which limits throughput.");
    }
    let load = set_load(16, lab.scaled(MILLION));
    lab.case("set, pipeline 16, no replica", |trial| {
        trial.record_timing(&trial.prepare_and_time(&mut trial.start("")?, &load)?);
        Ok(())
    });
    lab.case("set, pipeline 16, one replica", |trial| {
        let pair = Pair::sync(lab, trial, &load)?;
        let timing = trial.time(&pair.master, &load)?;
        ensure!(is_linked(&mut pair.replica.control()?)?, "the replica lost its master");
        trial.record_timing(&timing);
        Ok(())
    });
    lab.case("full sync", |trial| {
        let pair = Pair::sync(lab, trial, &set_load(1, lab.scaled(5 * MILLION)))?;
        trial.record(Metric::SECONDS, pair.sync_time.as_secs_f64());
        Ok(())
    });
    Ok(())
}

struct Pair {
    master: Server,
    replica: Server,
    sync_time: Duration,
}

impl Pair {
    /// Starts a master with the load's data, and a replica of the same program that has copied it.
    fn sync(lab: &Lab, trial: &Trial, load: &Load) -> Result<Self> {
        let mut master = trial.start(MASTER_FLAGS)?;
        master.prepare(load)?;
        let replica = lab.start_on(trial.contender, &[lab.cores.second()], "")?;
        let mut control = replica.control()?;
        control.call(&["REPLICAOF", "127.0.0.1", &master.address.port().to_string()])?;
        let sync_time = wait_for("the full sync", || is_linked(&mut control))?;
        check_key_count(&mut control, load.keys)?;
        Ok(Self { master, replica, sync_time })
    }
}

pub fn is_linked(replica: &mut Control) -> Result<bool> {
    Ok(replica.info("replication", "master_link_status")? == "up")
}
