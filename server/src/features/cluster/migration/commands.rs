//! The commands that start, show and cancel atomic migrations.

use pinion_cluster::node::{NodeId, SlotSet};
use pinion_engine::{Args, Arity, Command, CommandResult, Context, Error, Flag, Group};
use pinion_resp::Reply;

use super::export;
use super::import::{IMPORTKEYS, IMPORTSLOTS};
use super::jobs::{Jobs, Plan, read_slots};
use super::requests::MIGRATION;
use crate::features::cluster::slots::ClusterRules;
use crate::features::cluster::{Cluster, control};
use crate::runtime::RuntimeContext;

pub const COMMANDS: &[Command] =
    &[MIGRATESLOTS, GETSLOTMIGRATIONS, CANCELSLOTMIGRATIONS, MIGRATION, IMPORTSLOTS, IMPORTKEYS];

pub const ON_REPLICA: Error = Error::fixed("ERR Slot migration can only be used on primary nodes.");

const MIGRATESLOTS: Command = Command {
    name: "cluster|migrateslots",
    syntax: "SLOTSRANGE start-slot end-slot [start-slot end-slot ...] NODE node-id [SLOTSRANGE ...]",
    summary: "Starts moving slots to other Pinion nodes, each group at one moment.",
    group: Group::Cluster,
    arity: Arity::AtLeast(4),
    flags: &[Flag::Admin, Flag::NoScript, Flag::Stale, Flag::AllShards],
    run: migrateslots,
    ..Command::BASE
};

fn migrateslots(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let cluster = Cluster::of(cx);
    let rules = cx.rules();
    if rules.routes().master.is_some() {
        return Err(ON_REPLICA);
    }
    let source = control::my_id(cluster);
    let mut plans = Vec::new();
    let mut free = rules.routes().mine.clone();
    while !args.is_done() {
        let (slots, target) = read_group(&mut args)?;
        let target = control::find_master(cluster, target)?.id;
        if target == source {
            return Err(Error::new("Target node can not be this node."));
        }
        if cluster.control().lock().node.members().get(target).is_some_and(|it| it.is_foreign()) {
            return Err(Error::new("The target is not a Pinion node. Move the slots with SETSLOT"));
        }
        admit_export(cx, &slots, &free)?;
        free = free.without(&slots);
        plans.push(Plan { name: NodeId::random(&mut cx.rng()), source, target, slots });
    }
    export::queue(cluster, plans, false)?;
    reply.ok();
    Ok(())
}

/// Checks that `slots` are among the `free` ones of this node, and not moving in another way.
pub fn admit_export(cx: &mut Context, slots: &SlotSet, free: &SlotSet) -> CommandResult {
    if !slots.without(free).is_empty() {
        return Err(Error::new("Slots are not served by this node, or are given twice."));
    }
    if cx.rules().routes().migrating.keys().any(|&slot| slots.contains(slot)) {
        return Err(Error::new("Slots are being manually migrated"));
    }
    Jobs::of(Cluster::of(cx)).admit(slots, true)
}

fn read_group<'a>(args: &mut Args<'a>) -> Result<(SlotSet, &'a [u8]), Error> {
    let expect = |args: &mut Args, word| args.keyword(word).then_some(()).ok_or(Error::SYNTAX);
    expect(args, "SLOTSRANGE")?;
    let slots = read_slots(args)?;
    expect(args, "NODE")?;
    Ok((slots, args.bytes()?))
}

const GETSLOTMIGRATIONS: Command = Command {
    name: "cluster|getslotmigrations",
    syntax: "",
    summary: "Describes the slot migrations that are under way or have ended lately, newest first.",
    arity: Arity::Exactly(2),
    flags: &[Flag::Admin, Flag::Stale],
    run: getslotmigrations,
    ..MIGRATESLOTS
};

fn getslotmigrations(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let records = &Jobs::of(Cluster::of(cx)).records;
    reply.array(records.len());
    records.iter().rev().for_each(|record| record.write(reply));
    Ok(())
}

const CANCELSLOTMIGRATIONS: Command = Command {
    name: "cluster|cancelslotmigrations",
    summary: "Cancels this node's exports of slots.",
    run: cancelslotmigrations,
    ..GETSLOTMIGRATIONS
};

fn cancelslotmigrations(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let jobs = &mut Jobs::of(Cluster::of(cx));
    let exports = jobs.active().filter(|record| record.is_export());
    if exports.map(|record| record.is_cancelled = true).count() == 0 {
        return Err(Error::new("No migrations ongoing"));
    }
    reply.ok();
    Ok(())
}
