//! TRIMSLOTS, with which a Redis master has its replicas drop the slots that it has given away.
//!
//! The deletions are the effects, so the log never holds the command.

use pinion_cluster::node::SlotSet;
use pinion_engine::{
    Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag, Group,
};
use pinion_resp::Reply;

use super::{ClusterRules, foreign, slot_range, transit};
use crate::runtime::RuntimeContext;

pub const TRIMSLOTS: Command = Command {
    name: "trimslots",
    syntax: "RANGES count start end [start end ...]",
    summary: "Deletes the keys of slots that this node does not serve.",
    also_in: &[Group::Generic],
    arity: Arity::AtLeast(5),
    flags: &[Flag::Write, Flag::Dangerous, Flag::AllShards],
    run: trimslots,
    ..Command::BASE
};

fn trimslots(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if !args.keyword("RANGES") {
        return Err(Error::fixed("ERR missing ranges argument"));
    }
    if args.integer()?.checked_mul(2) != Some(args.len() as i64) {
        return Err(Error::fixed("ERR invalid number of ranges"));
    }
    let rules = cx.rules();
    let mut slots = SlotSet::EMPTY;
    while !args.is_done() {
        for slot in slot_range(&mut args)? {
            if slots.contains(slot) {
                return Err(Error::new(format_args!("Slot {slot} specified multiple times")));
            }
            slots.insert(slot);
        }
    }
    // The keys of a slot that is on its way in may be the only copy.
    let is_needed = |slot: &u16| {
        rules.routes().mine.contains(*slot)
            || rules.routes().importing.contains_key(slot)
            || rules.transit().staged.contains(*slot)
    };
    if let Some(slot) = slots.iter().find(is_needed).filter(|_| !cx.caller.is(CallerFlags::REPLAY))
    {
        return Err(Error::new(format_args!("the slot {slot} is served by this node")));
    }
    // A script or a transaction is one unit of the stream, which the deletions would cut up.
    if cx.caller.is(CallerFlags::IN_SCRIPT | CallerFlags::IN_TRANSACTION)
        && !cx.caller.is(CallerFlags::REPLAY)
    {
        return Err(Error::fixed("ERR TRIMSLOTS is not allowed in a transaction or a script"));
    }
    transit::delete_now(cx, &slots);
    foreign::note_trimmed(cx, &slots);
    reply.ok();
    Ok(())
}
