//! Suites that load a server as hard as they can.

use std::thread;

use anyhow::Result;

use super::{MILLION, resharding};
use crate::compare::lab::Lab;
use crate::compare::report::Metric;
use crate::compare::server::Server;
use crate::load::Load;
use crate::table;

const KEPT: Metric = Metric::higher("Throughput as a share of `mixed`, %", 0);
const IDLE: Metric = Metric::lower("CPU, % of a core", 2);

fn standard(lab: &Lab, workload: &str, pipeline: usize) -> Load<'static> {
    Load::new(table::workload(workload), pipeline, lab.scaled(MILLION))
}

fn name_of(load: &Load) -> String {
    format!("{}, pipeline {}", load.workload.name, load.pipeline)
}

/// Times each workload at each pipeline depth, under the standard conditions.
fn time_each(lab: &Lab, servers: &mut [Server], workloads: &str, pipelines: &[usize]) {
    for workload in workloads.split(' ') {
        for &pipeline in pipelines {
            let load = standard(lab, workload, pipeline);
            lab.time(&name_of(&load), servers, &load);
        }
    }
}

pub fn core(lab: &Lab) -> Result<()> {
    time_each(lab, &mut lab.start_all("")?, "get set", &[1, 16, 64]);
    Ok(())
}

pub fn scripts(lab: &Lab) -> Result<()> {
    time_each(lab, &mut lab.start_all("")?, "lock queue", &[1, 16]);
    Ok(())
}

pub fn threads(lab: &Lab) -> Result<()> {
    let cores = [lab.cores.servers[0], lab.cores.second()];
    if cores.contains(&lab.cores.generator) {
        lab.note("One of Pinion's threads shares its core with the generator.");
    }
    let start = lab.contenders.iter().map(|contender| match contender.is_pinion() {
        true => lab.start_on(contender, &cores, ""),
        false => lab.start(contender, ""),
    });
    let servers = &mut start.collect::<Result<Vec<_>>>()?;

    let single = Load { connections: 1, ..standard(lab, "mixed", 1) };
    lab.time("mixed, pipeline 1, 1 connection", servers, &single);
    time_each(lab, servers, "mixed", &[16]);
    for workload in ["mixed-rename", "mixed-queue"] {
        let load = standard(lab, workload, 16);
        lab.case(&name_of(&load), |trial| {
            let server = &mut servers[trial.index];
            let plain = trial.prepare_and_time(server, &standard(lab, "mixed", 16))?.outcome;
            let timing = trial.prepare_and_time(server, &load)?;
            trial.record_timing(&timing);
            let share = timing.outcome.requests_per_second() / plain.requests_per_second();
            trial.record(KEPT, 100.0 * share);
            Ok(())
        });
    }
    lab.case("idle", |trial| {
        let server = &servers[trial.index];
        let before = server.cpu_time()?;
        thread::sleep(lab.duration());
        let used = server.cpu_time()?.saturating_sub(before);
        trial.record(IDLE, 100.0 * used.div_duration_f64(lab.duration()));
        Ok(())
    });
    Ok(())
}

pub fn keys(lab: &Lab) -> Result<()> {
    let (mut small_servers, mut large_servers) = (lab.start_all("")?, lab.start_all("")?);
    for workload in ["get", "set"] {
        let small = standard(lab, workload, 16);
        let large = Load { keys: lab.scaled(10 * MILLION), ..small };
        let labels = [small, large].map(|load| format!("{} keys", load.keys));
        lab.contrast(
            &name_of(&small),
            [(&labels[0], &mut small_servers, &small), (&labels[1], &mut large_servers, &large)],
        );
    }
    Ok(())
}

pub fn cluster(lab: &Lab) -> Result<()> {
    let mut servers = Vec::new();
    for contender in lab.contenders {
        servers.push(resharding::form(lab, contender, 1, 1)?.remove(0).server);
    }
    let mut lone = lab.start_all("")?;
    for (workload, pipeline) in [("get", 1), ("get", 16), ("set", 1), ("set", 16)] {
        let load = &standard(lab, workload, pipeline);
        lab.contrast(&name_of(load), [("alone", &mut lone, load), ("cluster", &mut servers, load)]);
    }
    Ok(())
}
