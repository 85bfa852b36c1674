//! Suites for clusters of several nodes: moving slots, and failover.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::MILLION;
use crate::compare::lab::{Lab, Trial};
use crate::compare::report::Metric;
use crate::compare::server::{Contender, Server, VALKEY};
use crate::control::{Control, wait_for};
use crate::load::Load;
use crate::table;

const SLOTS: usize = 16_384;
/// The first quarter of the slots.
const MOVED_SLOTS: usize = SLOTS / 4;
const NODE_FLAGS: &str =
    "--cluster-enabled yes --cluster-node-timeout 5000 --repl-diskless-sync-delay 0";
/// In slot 0.
const FIRST_KEY: &str = "06S";

pub struct Node {
    pub server: Server,
    control: Control,
    id: String,
}

impl Node {
    fn ask(&mut self, subcommand: &str) -> Result<String> {
        let words: Vec<_> = ["CLUSTER"].into_iter().chain(subcommand.split(' ')).collect();
        Ok(self.control.call(&words)?.as_str().unwrap_or_default().to_owned())
    }

    fn wait_for(&mut self, subcommand: &str, holds: impl Fn(&str) -> bool) -> Result<()> {
        wait_for("the cluster to change", || Ok(holds(&self.ask(subcommand)?))).map(drop)
    }
}

/// Starts nodes that know each other, on two cores in turn. The first `masters` share the slots.
pub fn form(lab: &Lab, contender: &Contender, count: usize, masters: usize) -> Result<Vec<Node>> {
    let (mut nodes, mut meetings) = (Vec::new(), Vec::<String>::new());
    for index in 0..count {
        let (core, bus_port) =
            ([lab.cores.servers[0], lab.cores.second()][index % 2], lab.free_port()?);
        let server =
            lab.start_on(contender, &[core], &format!("{NODE_FLAGS} --cluster-port {bus_port}"))?;
        let mut node = Node { control: server.control()?, server, id: String::new() };
        node.id = node.ask("MYID")?;
        node.ask(&format!("SET-CONFIG-EPOCH {}", index + 1))?;
        if index < masters {
            let (first, end) = (index * SLOTS / masters, (index + 1) * SLOTS / masters);
            node.ask(&format!("ADDSLOTSRANGE {first} {}", end - 1))?;
        }
        meetings.iter().try_for_each(|meeting| node.ask(meeting).map(drop))?;
        meetings.push(format!("MEET 127.0.0.1 {} {bus_port}", node.server.address.port()));
        nodes.push(node);
    }
    for node in &mut nodes {
        node.wait_for("NODES", |lines| lines.matches("master -").count() == count)?;
        node.wait_for("INFO", |info| info.contains("cluster_state:ok"))?;
    }
    Ok(nodes)
}

pub fn resharding(lab: &Lab) -> Result<()> {
    lab.note(
        "Atomic moves are CLUSTER MIGRATESLOTS, or on Redis CLUSTER MIGRATION IMPORT. Each ends \
         when the source redirects.",
    );
    lab.case("redis-cli --cluster reshard", |trial| {
        time_move(lab, trial, |source, target| {
            let cli = lab.redis_cli();
            let status = Command::new(&cli)
                .args(["--cluster", "reshard", &source.server.address.to_string()])
                .args(["--cluster-from", &source.id, "--cluster-to", &target.id])
                .args(["--cluster-slots", &MOVED_SLOTS.to_string(), "--cluster-yes"])
                .stdout(Stdio::null())
                .status()
                .with_context(|| format!("cannot run {}", cli.display()))?;
            ensure!(status.success(), "redis-cli failed ({status})");
            Ok(())
        })
    });
    lab.case("atomically", |trial| {
        time_move(lab, trial, |source, target| {
            let range = format!("0 {}", MOVED_SLOTS - 1);
            match trial.contender.is_pinion() || trial.contender.name == VALKEY {
                true => source.ask(&format!("MIGRATESLOTS SLOTSRANGE {range} NODE {}", target.id)),
                false => target.ask(&format!("MIGRATION IMPORT {range}")),
            }
            .map(drop)
        })
    });
    Ok(())
}

fn time_move(
    lab: &Lab,
    trial: &Trial,
    start: impl FnOnce(&mut Node, &mut Node) -> Result<()>,
) -> Result<()> {
    let mut nodes = form(lab, trial.contender, 3, 1)?;
    let [source, target] = nodes.get_disjoint_mut([0, 1])?;
    source.server.prepare(&Load::new(table::workload("get"), 1, lab.scaled(MILLION)))?;
    let mut keys = 0;
    for slot in 0..MOVED_SLOTS {
        let count = source.control.call(&["CLUSTER", "COUNTKEYSINSLOT", &slot.to_string()])?;
        keys += count.as_integer().context("a count of keys is not a number")? as u64;
    }
    let (started, kept) = (Instant::now(), format!(" {MOVED_SLOTS}-{}\n", SLOTS - 1));
    start(source, target)?;
    source.wait_for("NODES", |lines| lines.contains(&kept))?;
    let elapsed = started.elapsed();
    let arrived = target.control.key_count()?;
    ensure!(arrived == keys, "{arrived} of {keys} keys arrived");
    trial.record(Metric::SECONDS, elapsed.as_secs_f64());
    Ok(())
}

pub fn failover(lab: &Lab) -> Result<()> {
    const MASTERS: usize = 3;
    lab.case("from kill -9 until a write succeeds", |trial| {
        let mut nodes = form(lab, trial.contender, 2 * MASTERS, MASTERS)?;
        let (masters, replicas) = nodes.split_at_mut(MASTERS);
        for (master, replica) in masters.iter().zip(replicas) {
            replica.ask(&format!("REPLICATE {}", master.id))?;
        }
        for node in &mut nodes {
            node.wait_for("NODES", |lines| lines.matches("slave ").count() == MASTERS)?;
        }
        nodes[0].control.call(&["SET", FIRST_KEY, "before"])?;
        nodes[0].control.call(&["WAIT", "1", "0"])?;
        let killed = Instant::now();
        drop(nodes.remove(0));
        let heir = &mut nodes[MASTERS - 1].control;
        wait_for("the failover", || Ok(heir.call(&["SET", FIRST_KEY, "after"]).is_ok()))?;
        trial.record(Metric::SECONDS, killed.elapsed().as_secs_f64());
        Ok(())
    });
    Ok(())
}
