//! Taking elements from the ends of lists, and waiting for them.

use pinion_resp::Reply;

use super::{ENDS, LIST, pop_event};
use crate::blocking::Wait;
use crate::commands::support::first_key;
use crate::types::list::End;
use crate::types::{Kind, List};
use crate::{Access, Args, Arity, Change, Command, CommandResult, Context, Error, Flag, Key, Keys};

pub const COMMANDS: &[Command] = &[LPOP, RPOP, BLPOP, BRPOP, LMPOP, BLMPOP];

const LPOP: Command = Command {
    name: "lpop",
    syntax: "key [count]",
    summary: "Removes and returns elements from the head of a list.",
    arity: Arity::AtLeast(2),
    keys: &[first_key(Access::Pop)],
    flags: &[Flag::Write, Flag::Fast],
    run: |cx, args, reply| pop(cx, args, reply, End::Front),
    ..LIST
};

const RPOP: Command = Command {
    name: "rpop",
    summary: "Removes and returns elements from the tail of a list.",
    run: |cx, args, reply| pop(cx, args, reply, End::Back),
    ..LPOP
};

#[inline]
fn pop(cx: &mut Context, mut args: Args, reply: &mut Reply, end: End) -> CommandResult {
    let key = args.key()?;
    match args.len() {
        0 => {
            if cx.update(key, pop_event(end), |list| pop_one(list, end, reply))?.is_none() {
                reply.null();
            }
        }
        1 => {
            let count = args.amount()?;
            if cx.update(key, pop_event(end), |list| pop_many(list, end, count, reply))?.is_none() {
                reply.null_array();
            }
        }
        _ => return Err(args.wrong_arity()),
    }
    Ok(())
}

const BLPOP: Command = Command {
    name: "blpop",
    syntax: "key [key ...] timeout",
    summary: "Pops the head of the first list that exists, waiting for one if need be.",
    arity: Arity::AtLeast(3),
    keys: &[Keys::Range { first: 1, last: -2, step: 1, access: Access::Pop }],
    flags: &[Flag::Write, Flag::Blocking],
    run: |cx, args, reply| blocking_pop(cx, args, reply, End::Front),
    ..LIST
};

const BRPOP: Command = Command {
    name: "brpop",
    summary: "Pops the tail of the first list that exists, waiting for one if need be.",
    run: |cx, args, reply| blocking_pop(cx, args, reply, End::Back),
    ..BLPOP
};

fn blocking_pop(cx: &mut Context, mut args: Args, reply: &mut Reply, end: End) -> CommandResult {
    let keys = args.keys(args.len() - 1)?;
    let deadline_ms = args.timeout_seconds(cx.now_ms())?;
    match pop_first(cx, &keys, end, reply, |list, reply| pop_one(list, end, reply))? {
        Some((key, ())) => cx.effect(&[pop_name(end), key.name]),
        None if cx.caller.may_block() => wait_for_list(cx, &args, &keys, deadline_ms),
        None => reply.null_array(),
    }
    Ok(())
}

const LMPOP: Command = Command {
    name: "lmpop",
    syntax: "numkeys key [key ...] LEFT | RIGHT [COUNT count]",
    summary: "Pops elements from the first list that exists.",
    arity: Arity::AtLeast(4),
    keys: &[Keys::Counted { count_at: 1, access: Access::Pop }],
    flags: &[Flag::Write],
    run: lmpop,
    ..LIST
};

fn lmpop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (keys, end, count) = args.multi_pop(ENDS)?;
    if !pop_many_from_first(cx, &keys, end, count, reply)? {
        reply.null_array();
    }
    Ok(())
}

const BLMPOP: Command = Command {
    name: "blmpop",
    syntax: "timeout numkeys key [key ...] LEFT | RIGHT [COUNT count]",
    summary: "Pops elements from the first list that exists, waiting for one if need be.",
    arity: Arity::AtLeast(5),
    keys: &[Keys::Counted { count_at: 2, access: Access::Pop }],
    run: blmpop,
    ..BLPOP
};

fn blmpop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    // An error in the other arguments is reported before one in the timeout.
    let timeout = args.timeout_seconds(cx.now_ms());
    let (keys, end, count) = args.multi_pop(ENDS)?;
    let deadline_ms = timeout?;
    match pop_many_from_first(cx, &keys, end, count, reply)? {
        true => {}
        false if cx.caller.may_block() => wait_for_list(cx, &args, &keys, deadline_ms),
        false => reply.null_array(),
    }
    Ok(())
}

/// Blocks the caller until one of `keys` holds a list.
pub(super) fn wait_for_list(cx: &mut Context, args: &Args, keys: &[Key], deadline_ms: Option<i64>) {
    let (command, request) = (args.command(), args.request());
    cx.block(Wait { command, request, keys, kind: Kind::List, wakes_on_loss: false, deadline_ms });
}

/// Returns whether any of the lists exists.
fn pop_many_from_first(
    cx: &mut Context,
    keys: &[Key],
    end: End,
    count: usize,
    reply: &mut Reply,
) -> Result<bool, Error> {
    let popped = pop_first(cx, keys, end, reply, |list, reply| pop_many(list, end, count, reply))?;
    if let Some((key, count)) = popped {
        cx.effect(&[pop_name(end), key.name, itoa::Buffer::new().format(count).as_bytes()]);
    }
    Ok(popped.is_some())
}

/// Replies with the name of the first list that exists, and with what `pop` takes from it.
fn pop_first<'a, R>(
    cx: &mut Context,
    keys: &[Key<'a>],
    end: End,
    reply: &mut Reply,
    pop: impl Fn(&mut List, &mut Reply) -> Result<Change<R>, Error>,
) -> Result<Option<(Key<'a>, R)>, Error> {
    for &key in keys {
        let popped = cx.update(key, pop_event(end), |list| {
            reply.array(2);
            reply.bulk(key.name);
            pop(list, reply)
        })?;
        if let Some(popped) = popped {
            return Ok(Some((key, popped)));
        }
    }
    Ok(None)
}

#[inline]
fn pop_one(list: &mut List, end: End, reply: &mut Reply) -> Result<Change<()>, Error> {
    reply.bulk_or_null(list.peek(end));
    list.remove(end, 1);
    Ok(Change::Made(()))
}

fn pop_many(
    list: &mut List,
    end: End,
    count: usize,
    reply: &mut Reply,
) -> Result<Change<usize>, Error> {
    let count = count.min(list.len());
    reply.array(count);
    match end {
        End::Front => list.iter().take(count).for_each(|element| reply.bulk(element)),
        End::Back => list.iter().rev().take(count).for_each(|element| reply.bulk(element)),
    }
    list.remove(end, count);
    Ok(Change::of_elements(count, count))
}

fn pop_name(end: End) -> &'static [u8] {
    if end == End::Front { b"LPOP" } else { b"RPOP" }
}
