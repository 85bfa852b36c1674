//! Taking the lowest or highest members, at once or after waiting for some.

use pinion_resp::Reply;

use super::Layout;
use crate::blocking::Wait;
use crate::commands::support::first_key;
use crate::types::sorted_set::Direction::{self, Falling, Rising};
use crate::types::sorted_set::Elements;
use crate::types::{Kind, SortedSet};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Group, Key,
    Keys,
};

pub const COMMANDS: &[Command] = &[ZPOPMIN, ZPOPMAX, BZPOPMIN, BZPOPMAX, ZMPOP, BZMPOP];

const ENDS: &[(&str, Direction)] = &[("MIN", Rising), ("MAX", Falling)];

/// The plain command that pops in `direction`, and its event.
fn pop_name(direction: Direction) -> &'static str {
    if direction == Rising { ZPOPMIN.name } else { ZPOPMAX.name }
}

/// Shows up to `count` elements to `write` and removes them. Returns how many, if the key exists.
fn pop(
    cx: &mut Context,
    key: Key,
    direction: Direction,
    count: usize,
    write: impl FnOnce(Elements),
) -> Result<Option<usize>, Error> {
    cx.update(key, Event::sorted_set(pop_name(direction)), |set: &mut SortedSet| {
        let ranks = direction.ranks(0..set.len(), 0..count);
        write(set.range(ranks.clone(), direction));
        set.remove_range(ranks.clone());
        Ok(Change::of_elements(ranks.len(), ranks.len()))
    })
}

/// Blocks the caller until one of `keys` is a sorted set, or times out at once where none may wait.
fn wait(cx: &mut Context, args: &Args, keys: &[Key], deadline_ms: Option<i64>, reply: &mut Reply) {
    if !cx.caller.may_block() {
        return reply.null_array();
    }
    let (command, request, kind) = (args.command(), args.request(), Kind::SortedSet);
    cx.block(Wait { command, request, keys, kind, wakes_on_loss: false, deadline_ms });
}

const ZPOPMIN: Command = Command {
    name: "zpopmin",
    syntax: "key [count]",
    summary: "Removes and returns the members with the lowest scores.",
    group: Group::SortedSet,
    arity: Arity::AtLeast(2),
    keys: &[first_key(Access::Pop)],
    flags: &[Flag::Write, Flag::Fast],
    run: |cx, args, reply| zpop(cx, args, reply, Rising),
    ..Command::BASE
};

const ZPOPMAX: Command = Command {
    name: "zpopmax",
    summary: "Removes and returns the members with the highest scores.",
    run: |cx, args, reply| zpop(cx, args, reply, Falling),
    ..ZPOPMIN
};

fn zpop(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    direction: Direction,
) -> CommandResult {
    let key = args.key()?;
    let (count, layout) = match args.len() {
        0 => (1, Layout::Flat),
        1 => (args.amount()?, Layout::of(true, reply)),
        _ => return Err(Error::SYNTAX),
    };
    if pop(cx, key, direction, count, |elements| layout.write(reply, elements))?.is_none() {
        reply.array(0);
    }
    Ok(())
}

const BZPOPMIN: Command = Command {
    name: "bzpopmin",
    syntax: "key [key ...] timeout",
    summary: "Pops the lowest member of the first sorted set that has one, or waits for one.",
    arity: Arity::AtLeast(3),
    keys: &[Keys::Range { first: 1, last: -2, step: 1, access: Access::Pop }],
    flags: &[Flag::Write, Flag::Blocking, Flag::Fast],
    run: |cx, args, reply| bzpop(cx, args, reply, Rising),
    ..ZPOPMIN
};

const BZPOPMAX: Command = Command {
    name: "bzpopmax",
    summary: "Pops the highest member of the first sorted set that has one, or waits for one.",
    run: |cx, args, reply| bzpop(cx, args, reply, Falling),
    ..BZPOPMIN
};

fn bzpop(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    direction: Direction,
) -> CommandResult {
    let keys = args.keys(args.len() - 1)?;
    let deadline_ms = args.timeout_seconds(cx.now_ms())?;
    for &key in &keys {
        let popped = pop(cx, key, direction, 1, |mut elements| {
            let element = elements.next().expect("a stored set is not empty");
            reply.array(3);
            reply.bulk(key.name);
            reply.bulk(element.member);
            reply.double(element.score);
        })?;
        if popped.is_some() {
            cx.effect(&[pop_name(direction).as_bytes(), key.name]);
            return Ok(());
        }
    }
    wait(cx, &args, &keys, deadline_ms, reply);
    Ok(())
}

const ZMPOP: Command = Command {
    name: "zmpop",
    syntax: "numkeys key [key ...] MIN | MAX [COUNT count]",
    summary: "Pops the lowest or highest members of the first sorted set that has any.",
    arity: Arity::AtLeast(4),
    keys: &[Keys::Counted { count_at: 1, access: Access::Pop }],
    flags: &[Flag::Write],
    run: zmpop,
    ..ZPOPMIN
};

fn zmpop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (keys, direction, count) = args.multi_pop(ENDS)?;
    if !pop_first(cx, &keys, direction, count, reply)? {
        reply.null_array();
    }
    Ok(())
}

const BZMPOP: Command = Command {
    name: "bzmpop",
    syntax: "timeout numkeys key [key ...] MIN | MAX [COUNT count]",
    summary: "Pops members of the first sorted set that has any, or waits for some.",
    arity: Arity::AtLeast(5),
    keys: &[Keys::Counted { count_at: 2, access: Access::Pop }],
    flags: &[Flag::Write, Flag::Blocking],
    run: bzmpop,
    ..ZPOPMIN
};

fn bzmpop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let timeout = args.timeout_seconds(cx.now_ms());
    let ((keys, direction, count), deadline_ms) = (args.multi_pop(ENDS)?, timeout?);
    if !pop_first(cx, &keys, direction, count, reply)? {
        wait(cx, &args, &keys, deadline_ms, reply);
    }
    Ok(())
}

/// Pops from the first of `keys` that exists and replies as ZMPOP does. Returns whether one did.
fn pop_first(
    cx: &mut Context,
    keys: &[Key],
    direction: Direction,
    count: usize,
    reply: &mut Reply,
) -> Result<bool, Error> {
    for &key in keys {
        let popped = pop(cx, key, direction, count, |elements| {
            reply.array(2);
            reply.bulk(key.name);
            Layout::Pairs.write(reply, elements);
        })?;
        if let Some(popped) = popped {
            let mut digits = itoa::Buffer::new();
            cx.effect(&[
                pop_name(direction).as_bytes(),
                key.name,
                digits.format(popped).as_bytes(),
            ]);
            return Ok(true);
        }
    }
    Ok(false)
}
