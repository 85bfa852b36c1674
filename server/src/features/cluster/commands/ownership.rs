//! Assigning slots and config epochs.

use pinion_cluster::node::{Ranges, Refusal, SlotOrder};
use pinion_engine::{Args, Arity, CallerFlags, Command, CommandResult, Error, Flag};
use pinion_resp::Reply;

use super::ORDER;
use crate::features::cluster::control::{OUT_OF_OFFICE, change};
use crate::features::cluster::slots::{self, ClusterRules};
use crate::features::{replication, storage};
use crate::in_epoch;
use crate::runtime::{Epoch, RuntimeContext};

pub const COMMANDS: &[Command] = &[
    ADDSLOTS,
    ADDSLOTSRANGE,
    DELSLOTS,
    DELSLOTSRANGE,
    FLUSHSLOTS,
    SETSLOT,
    SET_CONFIG_EPOCH,
    BUMPEPOCH,
];

const ADDSLOTS: Command = in_epoch!(
    addslots,
    Command {
        name: "cluster|addslots",
        syntax: "slot [slot ...]",
        summary: "Takes slots that have no owner.",
        arity: Arity::AtLeast(3),
        ..ORDER
    }
);

fn addslots(cx: &mut Epoch, args: Args, reply: &mut Reply) -> CommandResult {
    add(cx, &slots::read_single_slots(args)?, reply)
}

const ADDSLOTSRANGE: Command = in_epoch!(
    addslotsrange,
    Command {
        name: "cluster|addslotsrange",
        syntax: "first last [first last ...]",
        summary: "Takes runs of slots that have no owner.",
        arity: Arity::AtLeast(4),
        ..ORDER
    }
);

fn addslotsrange(cx: &mut Epoch, args: Args, reply: &mut Reply) -> CommandResult {
    add(cx, &slots::read_ranges(args)?, reply)
}

fn add(cx: &mut Epoch, slots: &Ranges, reply: &mut Reply) -> CommandResult {
    change(cx, |node| node.add_slots(slots)).map(|()| reply.ok())
}

const DELSLOTS: Command = in_epoch!(
    delslots,
    Command {
        name: "cluster|delslots",
        summary: "Makes this node forget who owns some slots.",
        ..ADDSLOTS
    }
);

fn delslots(cx: &mut Epoch, args: Args, reply: &mut Reply) -> CommandResult {
    delete(cx, &slots::read_single_slots(args)?, reply)
}

const DELSLOTSRANGE: Command = in_epoch!(
    delslotsrange,
    Command {
        name: "cluster|delslotsrange",
        summary: "Makes this node forget who owns some runs of slots.",
        ..ADDSLOTSRANGE
    }
);

fn delslotsrange(cx: &mut Epoch, args: Args, reply: &mut Reply) -> CommandResult {
    delete(cx, &slots::read_ranges(args)?, reply)
}

fn delete(cx: &mut Epoch, slots: &Ranges, reply: &mut Reply) -> CommandResult {
    change(cx, |node| node.delete_slots(slots)).map(|()| reply.ok())
}

const FLUSHSLOTS: Command = in_epoch!(
    flushslots,
    Command {
        name: "cluster|flushslots",
        summary: "Gives up all slots of this node, which must have no keys.",
        ..ORDER
    }
);

fn flushslots(cx: &mut Epoch, _: Args, reply: &mut Reply) -> CommandResult {
    if storage::key_count(cx) > 0 {
        return Err(Error::fixed("ERR DB must be empty to perform CLUSTER FLUSHSLOTS."));
    }
    change(cx, |node| node.delete_slots(&node.me().slots.clone())).map(|()| reply.ok())
}

const SETSLOT: Command = in_epoch!(
    set_slot,
    Command {
        name: "cluster|setslot",
        syntax: "slot <IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE> \
             [TIMEOUT milliseconds]",
        summary: "Begins, ends or abandons the move of a slot.",
        arity: Arity::AtLeast(4),
        flags: &[Flag::Admin, Flag::Stale, Flag::MayReplicate, Flag::Epoch],
        ..ORDER
    }
);

fn set_slot(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    // A Valkey master passes the command on, and waits for its replicas to acknowledge it.
    if cx.caller.is(CallerFlags::REPLAY) {
        reply.ok();
        return Ok(());
    }
    if cx.rules().routes().master.is_some() {
        return Err(Error::new(Refusal::SetSlotOnReplica));
    }
    if cx.rules().replication.is_replica {
        return Err(OUT_OF_OFFICE);
    }
    const INVALID: Error =
        Error::fixed("ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP");
    let slot = slots::read_slot(&mut args)?;
    let order = match &args.bytes()?.to_ascii_uppercase()[..] {
        b"MIGRATING" => SlotOrder::Migrating(args.next().ok_or(INVALID)?),
        b"IMPORTING" => SlotOrder::Importing(args.next().ok_or(INVALID)?),
        b"STABLE" => SlotOrder::Stable,
        b"NODE" => {
            let has_keys = slots::key_count(cx, slot) > 0;
            SlotOrder::Node { owner: args.next().ok_or(INVALID)?, has_keys }
        }
        _ => return Err(INVALID),
    };
    let deadline_ms = match args.keyword("TIMEOUT") {
        true if args.is_done() => return Err(Error::fixed("ERR Missing timeout value")),
        true => Some(args.timeout_ms(cx.now_ms())?),
        false => None,
    };
    args.finish().map_err(|_| INVALID)?;
    change(cx, |node| node.set_slot(slot, order))?;
    match deadline_ms {
        Some(deadline_ms) => replication::await_replicas(cx, deadline_ms, reply),
        None => reply.ok(),
    }
    Ok(())
}

const SET_CONFIG_EPOCH: Command = in_epoch!(
    set_config_epoch,
    Command {
        name: "cluster|set-config-epoch",
        syntax: "epoch",
        summary: "Sets the config epoch of a new node.",
        arity: Arity::Exactly(3),
        ..ORDER
    }
);

fn set_config_epoch(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let number = args.integer()?;
    let epoch = u64::try_from(number)
        .map_err(|_| Error::new(format!("Invalid config epoch specified: {number}")))?;
    change(cx, |node| node.set_config_epoch(epoch)).map(|()| reply.ok())
}

const BUMPEPOCH: Command = in_epoch!(
    bumpepoch,
    Command {
        name: "cluster|bumpepoch",
        summary: "Takes a new config epoch without a vote, unless this node has the greatest.",
        ..ORDER
    }
);

fn bumpepoch(cx: &mut Epoch, _: Args, reply: &mut Reply) -> CommandResult {
    let (is_new, epoch) = change(cx, |node| Ok((node.bump_epoch(), node.me().config_epoch)))?;
    reply.simple(format!("{} {epoch}", if is_new { "BUMPED" } else { "STILL" }));
    Ok(())
}
