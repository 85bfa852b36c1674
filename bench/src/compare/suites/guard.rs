//! The suite for the price of safe failover.
//!
//! Every contender has two masters, each with a log and a replica. Sentinels watch one of Pinion's,
//! which is then guarded. A peer's two are alike, so its ratios show how much of one is noise.

use std::time::Instant;

use anyhow::Result;

use super::MILLION;
use super::durability::{LOG_FLAGS, is_linked};
use crate::compare::lab::Lab;
use crate::compare::report::Metric;
use crate::compare::server::{Contender, Server};
use crate::compare::stand::MASTER_FLAGS;
use crate::control::wait_for;
use crate::load::Load;
use crate::table;

const SENTINELS: usize = 3;
const SERIAL: Metric = Metric::lower("Time in the serial stages per request, ns", 1);

pub fn measure(lab: &Lab) -> Result<()> {
    lab.note("Replicas and sentinels share the generator's core. Only Pinion is ever guarded.");
    let (mut unguarded, mut guarded, mut partners) = (Vec::new(), Vec::new(), Vec::new());
    for contender in lab.contenders {
        unguarded.push(start_master(lab, contender, &mut partners)?);
        let master = start_master(lab, contender, &mut partners)?;
        if contender.is_pinion() {
            guard(lab, contender, &master, &mut partners)?;
        }
        guarded.push(master);
    }

    let keys = lab.scaled(MILLION);
    for (workload, pipeline) in [("get", 1), ("get", 16), ("set", 1), ("set", 16), ("set", 64)] {
        let load = &Load::new(table::workload(workload), pipeline, keys);
        lab.contrast(
            &format!("{workload}, pipeline {pipeline}"),
            [("unguarded", &mut unguarded, load), ("guarded", &mut guarded, load)],
        );
    }
    lab.case("set, pipeline 16, serial stages", |trial| {
        if trial.contender.is_pinion() {
            let load = Load::new(table::workload("set"), 16, keys);
            let master = &mut guarded[trial.index];
            master.prepare(&load)?;
            let before = serial_work(master)?;
            trial.time(master, &load)?;
            let after = serial_work(master)?;
            trial.record(SERIAL, 1000.0 * (after.0 - before.0) / (after.1 - before.1));
        }
        Ok(())
    });
    lab.note("The one writer has no pipeline. To a peer it sends WAIT 1 after each SET.");
    lab.case("one writer that waits for the replica", |trial| {
        let mut control = guarded[trial.index].control()?;
        let (started, mut writes) = (Instant::now(), 0);
        while started.elapsed() < lab.duration() {
            control.call(&["SET", "key", "value"])?;
            if !trial.contender.is_pinion() {
                control.call(&["WAIT", "1", "0"])?;
            }
            writes += 1;
        }
        trial.record(Metric::LATENCY, started.elapsed().as_secs_f64() * 1e6 / f64::from(writes));
        Ok(())
    });
    Ok(())
}

/// The microseconds that a server has spent in its serial stages, and the commands that it has run.
fn serial_work(server: &Server) -> Result<(f64, f64)> {
    let mut control = server.control()?;
    let micros = control.info("stats", "total_serial_usec")?.parse()?;
    Ok((micros, control.info("stats", "total_commands_processed")?.parse()?))
}

/// Returns a master whose replica, which joins `partners`, is linked to it.
fn start_master(lab: &Lab, contender: &Contender, partners: &mut Vec<Server>) -> Result<Server> {
    let master = lab.start(contender, &format!("{LOG_FLAGS} {MASTER_FLAGS}"))?;
    let flags = format!("{LOG_FLAGS} --replicaof 127.0.0.1 {}", master.address.port());
    let replica = lab.start_on(contender, &[lab.cores.generator], &flags)?;
    let mut control = replica.control()?;
    wait_for("the full sync", || is_linked(&mut control))?;
    partners.push(replica);
    Ok(master)
}

fn guard(lab: &Lab, pinion: &Contender, master: &Server, partners: &mut Vec<Server>) -> Result<()> {
    for _ in 0..SENTINELS {
        let port = lab.free_port()?;
        partners.push(Server::start_sentinel(pinion, port, &[lab.cores.generator], master)?);
    }
    let mut control = master.control()?;
    wait_for("safe failover", || Ok(control.info("replication", "safe_failover")? == "on"))?;
    Ok(())
}
