//! The target of an atomic migration. The source is one of its clients.
//!
//! Keys arrive as ordinary writes, so the log and the replicas have them before the slots are claimed.
//! Until then they are hidden, and whatever ends the import deletes them.

use std::sync::Arc;
use std::time::Duration;

use pinion_cluster::migration::{Decision, Order, Staging, Verdict, decide};
use pinion_cluster::node::{NodeId, Owner, Routes};
use pinion_engine::keyspace::slot;
use pinion_engine::{
    Args, Arity, Command, CommandResult, Context, Entry, Error, Event, Flag, Group, Key, ShardSet,
};
use pinion_persistence::rdb::payload::Payload;
use pinion_resp::Reply;
use pinion_resp::number::parse_i64;

use super::commands::{ON_REPLICA, admit_export};
use super::export;
use super::jobs::{Jobs, Plan, Side, flushes};
use crate::features::cluster::slots::{self, ClusterRules};
use crate::features::cluster::{Cluster, control};
use crate::in_epoch;
use crate::runtime::{Epoch, Job, RuntimeContext};

pub const TAKEN: &str = "TAKEN";
pub const REFUSED: &str = "REFUSED";

const RECEIVING: &str = "receiving-snapshot";
const WATCH_PERIOD: Duration = Duration::from_millis(100);
/// A source whose host has died closes no connection.
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub const IMPORTSLOTS: Command = in_epoch!(
    importslots,
    Command {
        name: "cluster|importslots",
        syntax: "<EXPORT | BEGIN | COMMIT | SETTLE> name source-id target-id start-slot end-slot \
             [start-slot end-slot ...]",
        summary: "Steers an atomic move of slots. For the node on its other side.",
        group: Group::Cluster,
        arity: Arity::AtLeast(8),
        flags: &[
            Flag::Admin,
            Flag::NoScript,
            Flag::NoMulti,
            Flag::Stale,
            Flag::MayReplicate,
            Flag::Epoch,
        ],
        ..Command::BASE
    }
);

fn importslots(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.keyword("EXPORT") {
        let plan = Plan::parse(args)?;
        let rules = cx.rules();
        admit_export(cx, &plan.slots, &rules.routes().mine)?;
        return export::queue(Cluster::of(cx), vec![plan], false).map(|()| reply.ok());
    }
    let verbs = [("BEGIN", None), ("COMMIT", Some(Order::Commit)), ("SETTLE", Some(Order::Settle))];
    let order = args.choice(&verbs).ok_or(Error::SYNTAX)?;
    let plan = Plan::parse(args)?;
    // A deletion or a recovery that is still due would take the keys of a new import with it.
    control::take_up_duties(cx);
    let is_target = match order {
        Some(Order::Settle) => Cluster::of(cx).control().lock().node.stands_for(plan.target),
        _ => plan.target == control::my_id(Cluster::of(cx)),
    };
    if !is_target {
        return Err(Error::new("This node is not the target."));
    }
    if cx.rules().routes().master.is_some() {
        return Err(ON_REPLICA);
    }
    if cx.rules().replication.is_replica {
        return Err(control::OUT_OF_OFFICE);
    }
    let Some(order) = order else { return begin(cx, plan).map(|()| reply.ok()) };
    let import = find(Cluster::of(cx), plan.name);
    let flushes_now = flushes(cx);
    let staging = match import {
        Some((_, flushes)) if flushes == flushes_now => Staging::Intact,
        Some(_) => Staging::Damaged,
        None => Staging::Absent,
    };
    match (decide(order, staging), import) {
        (Decision::Claim, Some((plan, _))) => claim(cx, &plan),
        (Decision::Discard, _) if order == Order::Commit => fail(cx, plan.name, "Data was flushed"),
        (Decision::Discard, _) => fail(cx, plan.name, "The source called it off"),
        _ => {}
    }
    let slots = plan.slot_ranges();
    let verdict = control::change(cx, |node| Ok(node.verdict(plan.name, plan.source, &slots)))?;
    reply.simple(if verdict == Verdict::Taken { TAKEN } else { REFUSED });
    Ok(())
}

/// An import that is under way, and the count of flushes when it began.
fn find(cluster: &Cluster, name: NodeId) -> Option<(Arc<Plan>, u64)> {
    let jobs = &mut Jobs::of(cluster);
    let record = jobs.named(name)?;
    let Side::Import { flushes, .. } = record.side else { return None };
    Some((record.plan.clone(), flushes))
}

fn owns(cx: &mut Context, plan: &Plan) -> bool {
    plan.slots.without(&cx.rules().routes().mine).is_empty()
}

/// Whether this node is a master, and the slots are their source's and not moving in another way.
fn is_possible(routes: &Routes, plan: &Plan) -> bool {
    let is_at_source =
        |slot| matches!(routes.owner(slot), Owner::Other(peer) if peer.id == plan.source);
    routes.master.is_none()
        && plan.slots.iter().all(|slot| is_at_source(slot) && !routes.importing.contains_key(&slot))
}

fn begin(cx: &mut Epoch, plan: Plan) -> CommandResult {
    let cluster = Cluster::of(cx);
    let rules = cx.rules();
    if let Some(error) = rules.write_refusal() {
        return Err(error.clone());
    }
    if !is_possible(rules.routes(), &plan) {
        return Err(Error::coded("TRYAGAIN The slots are not the source's, or are being imported"));
    }
    let mut jobs = Jobs::of(cluster);
    // The import takes the place of this node's request for it, unless that has been cancelled.
    jobs.records
        .retain(|it| it.plan.name != plan.name || it.side != Side::Requested || it.has_ended);
    if jobs.records.iter().any(|it| it.plan.name == plan.name && (it.is_cancelled || !it.has_ended))
    {
        return Err(Error::new("The name of the migration is taken, or it has been cancelled."));
    }
    drop(jobs);
    let busy = |error: Error| Error::quoting("TRYAGAIN ", &error.text()[b"ERR ".len()..], "");
    Jobs::of(cluster).admit(&plan.slots, false).map_err(busy)?;
    slots::stage(cx, &plan.slots);
    watch(cluster, plan.name);
    let side = Side::Import { client: cx.caller.client.id, flushes: flushes(cx) };
    Jobs::of(cluster).add(Arc::new(plan), side, RECEIVING);
    Ok(())
}

fn claim(cx: &mut Epoch, plan: &Plan) {
    // The import ends first, since the new routes would count as a disturbance.
    let cluster = Cluster::of(cx);
    Jobs::of(cluster).named(plan.name).into_iter().for_each(|record| record.has_ended = true);
    let claimed =
        control::change(cx, |node| node.take_move(plan.name, plan.source, &plan.slot_ranges()));
    let message = claimed.err().map(|error| error.to_string()).unwrap_or_default();
    let state = if owns(cx, plan) {
        slots::show_staged(cx, &plan.slots);
        "success"
    } else {
        slots::discard_staged(cx, &plan.slots);
        "failed"
    };
    let records = &mut Jobs::of(cluster).records;
    let record = records.iter_mut().rfind(|record| record.plan.name == plan.name);
    record.into_iter().for_each(|record| record.end(state, &message));
}

/// Ends an import, if it is under way. Needs an epoch operation.
pub fn fail(cx: &mut Epoch, name: NodeId, reason: &str) {
    if let Some((plan, _)) = find(Cluster::of(cx), name) {
        Jobs::of(Cluster::of(cx)).named(name).into_iter().for_each(|record| {
            record.end(if record.is_cancelled { "cancelled" } else { "failed" }, reason)
        });
        slots::discard_staged(cx, &plan.slots);
    }
}

/// Ends the imports that new routes have made impossible.
pub fn fail_upset_imports(cx: &mut Epoch) {
    let cluster = Cluster::of(cx);
    let rules = cx.rules();
    let upset: Vec<_> = (Jobs::of(cluster).active())
        .filter(|record| !record.is_export() && !is_possible(rules.routes(), &record.plan))
        .map(|record| record.plan.name)
        .collect();
    upset.into_iter().for_each(|name| fail(cx, name, "The slots or this node's role have changed"));
}

/// Ends an import once its source has gone.
fn watch(cluster: &'static Cluster, name: NodeId) {
    let check = Job::on(ShardSet::one(0), move |cx| {
        let state = Jobs::of(cluster).named(name).map(|record| (record.side, record.updated));
        let Some((Side::Import { client, .. }, updated)) = state else { return };
        let is_gone =
            cluster.runtime.clients.get(client).is_none() || updated.elapsed() > MAX_SILENCE;
        // Deleting the keys is a write, which must wait for a pause to end.
        if is_gone && cx.settings().deletes_expired {
            let end = move |cx: &mut Epoch| fail(cx, name, "The connection to the source was lost");
            cluster.runtime.submit(cluster.runtime.epoch_job(end));
        } else {
            watch(cluster, name);
        }
    });
    cluster.runtime.submit_after(WATCH_PERIOD, check);
}

pub const IMPORTKEYS: Command = Command {
    name: "cluster|importkeys",
    syntax: "name key unix-time-milliseconds <serialized-value | \"\"> [key ...]",
    summary: "Sets or deletes keys of an import. For the node that runs CLUSTER MIGRATESLOTS.",
    arity: Arity::AtLeast(6),
    flags: &[
        Flag::Write,
        Flag::DenyOom,
        Flag::Admin,
        Flag::NoScript,
        Flag::SkipSlowlog,
        Flag::AllShards,
    ],
    run: importkeys,
    ..IMPORTSLOTS
};

struct Arrival<'a> {
    /// The name, the deadline or zero, and the payload.
    words: [&'a [u8]; 3],
    /// `None` for a key that is gone.
    entry: Option<Entry>,
}

fn importkeys(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let import = NodeId::parse(args.bytes()?).and_then(|name| find(Cluster::of(cx), name));
    let (plan, _) = import.ok_or(Error::fixed("ERR No such slot migration job"))?;
    let mut arrivals = Vec::with_capacity(args.len() / 3);
    while !args.is_done() {
        arrivals.push(decode(cx, &plan, [args.bytes()?, args.bytes()?, args.bytes()?])?);
    }
    let count = arrivals.len();
    for Arrival { words: [name, deadline, payload], entry } in arrivals {
        cx.end_unit();
        if let Some(entry) = entry {
            cx.put(Key::new(name), entry, Event::SILENT);
            cx.effect(&[b"RESTORE", name, deadline, payload, b"REPLACE", b"ABSTTL"]);
        } else if cx.remove(Key::new(name), Event::SILENT) {
            cx.effect(&[b"DEL", name]);
        }
    }
    let jobs = &mut Jobs::of(Cluster::of(cx));
    jobs.named(plan.name).into_iter().for_each(|record| record.update(RECEIVING, count));
    reply.ok();
    Ok(())
}

fn decode<'a>(cx: &Context, plan: &Plan, words: [&'a [u8]; 3]) -> Result<Arrival<'a>, Error> {
    let [name, deadline, payload] = words;
    if !plan.slots.contains(slot(name)) {
        return Err(Error::new("A key is not in the slots of the migration"));
    }
    let deadline_ms = parse_i64(deadline).filter(|&ms| ms >= 0).ok_or(Error::NOT_INTEGER)?;
    let deadline_ms = Some(deadline_ms).filter(|&ms| ms > 0);
    if payload.is_empty() || deadline_ms.is_some_and(|ms| ms < cx.now_ms()) {
        return Ok(Arrival { words, entry: None });
    }
    let entry = Payload::open(payload).and_then(|p| p.entry(name, deadline_ms, cx.settings()));
    let mut entry = entry.map_err(Error::new)?;
    entry.set_recency(cx.new_recency());
    Ok(Arrival { words, entry: Some(entry) })
}
