//! Deleting items, and winning back their room. A key of another type counts as missing.

use pinion_resp::Reply;

use super::GROUP;
use crate::commands::support::first_key;
use crate::types::cuckoo::{Cuckoo, Trace};
use crate::{Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag};

pub const COMMANDS: &[Command] = &[DEL, COMPACT];

const DEL: Command = Command {
    name: "cf.del",
    syntax: "key item",
    summary: "Deletes one occurrence of an item that was added to a cuckoo filter.",
    group: GROUP,
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::Trim)],
    flags: &[Flag::Write, Flag::Fast],
    run: delete,
    ..Command::BASE
};

fn delete(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let item = Trace::of(args.bytes()?);
    let outcome = cx.update(key, Event::SILENT, |Cuckoo(filter)| {
        let was_there = filter.remove(item);
        Ok(Change::when(was_there, was_there))
    });
    reply.boolean(outcome.ok().flatten().ok_or(Error::fixed("Not found"))?);
    Ok(())
}

/// RedisBloom calls this a read, and so lets a replica's clients change its data.
const COMPACT: Command = Command {
    name: "cf.compact",
    syntax: "key",
    summary: "Moves the items of a cuckoo filter to its lower layers, and frees the emptied ones.",
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write],
    run: compact,
    ..DEL
};

fn compact(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let outcome = cx.update(args.key()?, Event::SILENT, |Cuckoo(filter)| {
        filter.compact();
        Ok(Change::Made(()))
    });
    outcome.ok().flatten().ok_or(Error::fixed("Cuckoo filter was not found"))?;
    reply.ok();
    Ok(())
}
