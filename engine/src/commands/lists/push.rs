//! Adding elements at the ends of a list.

use pinion_resp::Reply;

use super::{LIST, push_event};
use crate::commands::support::first_key;
use crate::types::List;
use crate::types::list::{ChunkLimits, End};
use crate::{Access, Args, Arity, Change, Command, CommandResult, Context, Error, Flag};

pub const COMMANDS: &[Command] = &[LPUSH, RPUSH, LPUSHX, RPUSHX];

const LPUSH: Command = Command {
    name: "lpush",
    syntax: "key element [element ...]",
    summary: "Adds elements at the head of a list, one after another.",
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Insert)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: |cx, args, reply| push(cx, args, reply, End::Front),
    ..LIST
};

const RPUSH: Command = Command {
    name: "rpush",
    summary: "Adds elements at the tail of a list.",
    run: |cx, args, reply| push(cx, args, reply, End::Back),
    ..LPUSH
};

#[inline]
fn push(cx: &mut Context, mut args: Args, reply: &mut Reply, end: End) -> CommandResult {
    let (key, limits) = (args.key()?, cx.settings().into());
    reply.count(cx.upsert(key, push_event(end), |list| push_all(list, end, args, limits))?);
    Ok(())
}

const LPUSHX: Command = Command {
    name: "lpushx",
    summary: "Adds elements at the head of a list only if it exists.",
    run: |cx, args, reply| push_to_existing(cx, args, reply, End::Front),
    ..LPUSH
};

const RPUSHX: Command = Command {
    name: "rpushx",
    summary: "Adds elements at the tail of a list only if it exists.",
    run: |cx, args, reply| push_to_existing(cx, args, reply, End::Back),
    ..LPUSH
};

fn push_to_existing(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    end: End,
) -> CommandResult {
    let (key, limits) = (args.key()?, cx.settings().into());
    let len = cx.update(key, push_event(end), |list| push_all(list, end, args, limits))?;
    reply.count(len.unwrap_or(0));
    Ok(())
}

#[inline]
fn push_all(
    list: &mut List,
    end: End,
    elements: Args,
    limits: ChunkLimits,
) -> Result<Change<usize>, Error> {
    let count = elements.len();
    list.push_all(end, elements, limits);
    Ok(Change::Counted(count, list.len()))
}
