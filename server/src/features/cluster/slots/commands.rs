//! The commands about slots and their keys.

use std::ops::RangeInclusive;

use pinion_cluster::node::{Ranges, SlotSet};
use pinion_engine::keyspace::{SLOTS, slot};
use pinion_engine::{
    Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag, Group,
};
use pinion_resp::Reply;

use super::foreign::SYNCSLOTS;
use super::stats::SLOT_STATS;
use super::trim::TRIMSLOTS;
use crate::features::cluster::view::DISABLED;
use crate::runtime::{Modes, OneShot, RuntimeContext};

pub const COMMANDS: &[Command] =
    &[ASKING, READONLY, READWRITE, KEYSLOT, SLOT_STATS, SYNCSLOTS, TRIMSLOTS];

pub(super) fn as_slot(number: i64) -> Option<u16> {
    u16::try_from(number).ok().filter(|&slot| usize::from(slot) < SLOTS)
}

pub fn read_slot(args: &mut Args) -> Result<u16, Error> {
    let slot = args.integer().ok().and_then(as_slot);
    slot.ok_or(Error::fixed("ERR Invalid or out of range slot"))
}

/// Reads a first and a last slot.
pub fn slot_range(args: &mut Args) -> Result<RangeInclusive<u16>, Error> {
    match (read_slot(args)?, read_slot(args)?) {
        (first, last) if first <= last => Ok(first..=last),
        (first, last) => Err(Error::new(format_args!(
            "Start slot number {first} is greater than end slot number {last}"
        ))),
    }
}

/// Reads the remaining arguments as slots.
pub fn read_single_slots(mut args: Args) -> Result<Ranges, Error> {
    let runs = (0..args.len()).map(|_| read_slot(&mut args).map(|slot| slot..=slot));
    distinct(runs.collect::<Result<_, _>>()?)
}

/// Reads the remaining arguments as first and last slots, with the errors of Redis's commands.
pub fn read_ranges(mut args: Args) -> Result<Ranges, Error> {
    if !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let runs = (0..args.len() / 2).map(|_| match (read_slot(&mut args)?, read_slot(&mut args)?) {
        (first, last) if first <= last => Ok(first..=last),
        (first, last) => Err(Error::new(format!(
            "start slot number {first} is greater than end slot number {last}"
        ))),
    });
    distinct(runs.collect::<Result<_, _>>()?)
}

fn distinct(runs: Vec<RangeInclusive<u16>>) -> Result<Ranges, Error> {
    let mut seen = SlotSet::EMPTY;
    for slot in runs.iter().cloned().flatten() {
        if seen.contains(slot) {
            return Err(Error::new(format!("Slot {slot} specified multiple times")));
        }
        seen.insert(slot);
    }
    Ok(runs.into_iter().collect())
}

const ASKING: Command = Command {
    name: "asking",
    summary: "Lets the next command or transaction use a slot that this node is importing.",
    group: Group::Cluster,
    also_in: &[Group::Connection],
    arity: Arity::Exactly(1),
    flags: &[Flag::Fast, Flag::Session],
    run: asking,
    ..Command::BASE
};

/// A script's commands are routed as the script itself was, so in one these change nothing.
fn is_for_connection(cx: &Context) -> bool {
    !cx.caller.is(CallerFlags::IN_SCRIPT)
}

fn asking(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    if is_for_connection(cx) {
        cx.edit_session(|session| session.one_shot |= OneShot::ASKING);
    }
    reply.ok();
    Ok(())
}

const READONLY: Command = Command {
    name: "readonly",
    summary: "Lets a replica answer the connection's reads of its master's slots.",
    flags: &[Flag::Loading, Flag::Stale, Flag::Fast, Flag::Session],
    run: |cx, _, reply| set_reads_replica(cx, true, reply),
    ..ASKING
};

const READWRITE: Command = Command {
    name: "readwrite",
    summary: "Undoes READONLY.",
    run: |cx, _, reply| set_reads_replica(cx, false, reply),
    ..READONLY
};

fn set_reads_replica(cx: &mut Context, on: bool, reply: &mut Reply) -> CommandResult {
    let follows = |cx: &mut Context| {
        cx.client().session.lock().profile.modes.contains(Modes::FOLLOWS_REDIRECTS)
    };
    if !(cx.settings().in_cluster || is_for_connection(cx) && follows(cx)) {
        return Err(DISABLED);
    }
    if is_for_connection(cx) {
        cx.edit_session(|session| session.profile.flags.set(CallerFlags::READS_REPLICA, on));
    }
    reply.ok();
    Ok(())
}

const KEYSLOT: Command = Command {
    name: "cluster|keyslot",
    syntax: "key",
    summary: "Returns the slot of a key.",
    group: Group::Cluster,
    arity: Arity::Exactly(3),
    flags: &[Flag::Loading, Flag::Stale],
    run: keyslot,
    ..Command::BASE
};

fn keyslot(_: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.integer(slot(args.bytes()?).into());
    Ok(())
}
