//! Redis's CLUSTER MIGRATION, which is sent to the target.
//!
//! The target asks the source for the export that CLUSTER MIGRATESLOTS would start there. Until that
//! begins, a thread keeps asking how it stands, so that a request never stays open for nothing.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use anyhow::bail;
use pinion_cluster::node::{NodeId, Owner, Routes, SlotSet};
use pinion_engine::{Args, Arity, Command, CommandResult, Error, Flag, Group};
use pinion_resp::Reply;

use super::commands::ON_REPLICA;
use super::jobs::{Jobs, Plan, Record, Side};
use super::{export, import};
use crate::features::cluster::slots::{self, ClusterRules};
use crate::features::cluster::{Cluster, control};
use crate::in_epoch;
use crate::os::threads;
use crate::runtime::{Epoch, RuntimeContext};

const TIMEOUT: Duration = Duration::from_secs(30);
const POLL_PERIOD: Duration = Duration::from_millis(100);
const UNKNOWN_ARGUMENT: Error = Error::fixed("ERR unknown argument");

pub const MIGRATION: Command = in_epoch!(
    migration,
    Command {
        name: "cluster|migration",
        syntax: "<IMPORT start-slot end-slot [start-slot end-slot ...] | CANCEL <ID task-id | ALL> \
             | STATUS <ID task-id | ALL>>",
        summary: "Starts, cancels or describes atomic moves of slots from another Pinion node.",
        group: Group::Cluster,
        arity: Arity::AtLeast(4),
        flags: &[Flag::Admin, Flag::Stale, Flag::Epoch],
        ..Command::BASE
    }
);

fn migration(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.keyword("IMPORT") {
        return request(cx, slots::read_ranges(args)?.runs().flatten().collect(), reply);
    }
    let cancels = args.choice(&[("CANCEL", true), ("STATUS", false)]).ok_or(UNKNOWN_ARGUMENT)?;
    let is_one = args.choice(&[("ID", true), ("ALL", false)]).ok_or(UNKNOWN_ARGUMENT)?;
    if args.len() != usize::from(is_one) {
        return Err(args.wrong_arity());
    }
    let name = args.next();
    let is_meant = |record: &Record| name.is_none_or(|name| name == record.plan.name.as_bytes());
    let mut jobs = Jobs::of(Cluster::of(cx));
    if !cancels {
        let records: Vec<_> = jobs.records.iter().rev().filter(|it| is_meant(it)).collect();
        reply.array(records.len());
        records.into_iter().for_each(|record| record.write_as_task(reply));
        return Ok(());
    }
    let mut imports = Vec::new();
    let mut count = 0;
    for record in jobs.active().filter(|it| is_meant(it)) {
        count += 1;
        record.is_cancelled = true;
        match record.side {
            Side::Export { .. } => {}
            Side::Requested => record.end("cancelled", "Cancelled by a client"),
            Side::Import { .. } => imports.push(record.plan.name),
        }
    }
    drop(jobs);
    imports.into_iter().for_each(|name| import::fail(cx, name, "Cancelled by a client"));
    reply.count(count);
    Ok(())
}

fn source_of(routes: &Routes, slots: &SlotSet) -> Result<NodeId, Error> {
    let first = routes.owner(slots.iter().next().expect("a range has a slot"));
    match first {
        _ if slots.iter().any(|slot| routes.owner(slot) != first) => {
            Err(Error::fixed("ERR slots belong to different source nodes"))
        }
        Owner::Me => Err(Error::fixed("ERR this node is already the owner of the slot range")),
        Owner::Nobody => Err(Error::fixed("ERR slots have no owner")),
        Owner::MyMaster(_) => Err(ON_REPLICA),
        Owner::Other(peer) => Ok(peer.id),
    }
}

fn request(cx: &mut Epoch, slots: SlotSet, reply: &mut Reply) -> CommandResult {
    let cluster = Cluster::of(cx);
    let rules = cx.rules();
    if rules.routes().master.is_some() {
        return Err(ON_REPLICA);
    }
    let source = source_of(rules.routes(), &slots)?;
    if cluster.control().lock().node.members().get(source).is_some_and(|it| it.is_foreign()) {
        return Err(Error::new("The source is not a Pinion node. Move its slots with SETSLOT"));
    }
    let name = NodeId::random(&mut cx.rng());
    let plan = Arc::new(Plan { name, source, target: control::my_id(cluster), slots });
    let jobs = &mut Jobs::of(cluster);
    jobs.admit(&plan.slots, false)?;
    let watched = plan.clone();
    let watch = move || {
        if let Err(error) = await_export(cluster, &watched)
            && let Some(record) = Jobs::of(cluster).requested(name)
        {
            record.end("failed", &format!("{error:#}"));
        }
    };
    threads::spawn("slot-request", watch).map_err(Error::new)?;
    jobs.add(plan, Side::Requested, "connecting");
    reply.bulk(name.as_bytes());
    Ok(())
}

/// Returns once the import has begun, or has been cancelled here.
fn await_export(cluster: &Cluster, plan: &Plan) -> anyhow::Result<()> {
    let source = control::find_master(cluster, plan.source.as_bytes())?;
    let mut peer = export::dial(cluster, &source, TIMEOUT)?;
    peer.call(&plan.request("EXPORT").as_request().iter().collect::<Vec<_>>())?;
    loop {
        sleep(POLL_PERIOD);
        if Jobs::of(cluster).requested(plan.name).is_none() {
            return Ok(());
        }
        let tasks = peer.call(&["CLUSTER", "MIGRATION", "STATUS", "ID", plan.name.as_str()])?;
        let fields =
            tasks.as_items().and_then(|tasks| tasks.first()?.as_items()).unwrap_or_default();
        let mut pairs = fields.chunks_exact(2);
        let error = pairs.find(|pair| pair[0].as_str() == Some("last_error"));
        match error.and_then(|pair| pair[1].as_str()) {
            Some("") => {}
            error => bail!("The source gave up: {}", error.unwrap_or("it knows no such task")),
        }
    }
}
