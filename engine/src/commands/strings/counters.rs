//! Strings as numbers.

use pinion_resp::Reply;
use pinion_resp::number::parse_i64;

use super::LongDouble;
use crate::commands::support::first_key;
use crate::{
    Access, Args, Arity, Command, CommandResult, Context, Deadline, Error, Event, Flag, Group, Key,
};

pub const COMMANDS: &[Command] = &[INCR, DECR, INCRBY, DECRBY, INCRBYFLOAT];

pub const INTEGER_EVENT: Event = Event::string("incrby");
pub const FLOAT_EVENT: Event = Event::string("incrbyfloat");

pub const INCR: Command = Command {
    name: "incr",
    syntax: "key",
    summary: "Adds one to an integer. A missing key counts as zero.",
    group: Group::String,
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::ReadWrite)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: |cx, mut args, reply| add(cx, args.key()?, 1, reply),
    ..Command::BASE
};

const DECR: Command = Command {
    name: "decr",
    summary: "Subtracts one from an integer. A missing key counts as zero.",
    run: |cx, mut args, reply| add(cx, args.key()?, -1, reply),
    ..INCR
};

const INCRBY: Command = Command {
    name: "incrby",
    syntax: "key increment",
    summary: "Adds to an integer. A missing key counts as zero.",
    arity: Arity::Exactly(3),
    run: |cx, mut args, reply| add(cx, args.key()?, args.integer()?, reply),
    ..INCR
};

const DECRBY: Command = Command {
    name: "decrby",
    syntax: "key decrement",
    summary: "Subtracts from an integer. A missing key counts as zero.",
    run: decrby,
    ..INCRBY
};

fn decrby(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, step) = (args.key()?, args.integer()?.checked_neg());
    add(cx, key, step.ok_or(Error::fixed("ERR decrement would overflow"))?, reply)
}

fn add(cx: &mut Context, key: Key, step: i64, reply: &mut Reply) -> CommandResult {
    let Some(old) = cx.peek_text(key)?.map_or(Some(0), |text| parse_i64(text.head())) else {
        return Err(Error::NOT_INTEGER);
    };
    let Some(total) = old.checked_add(step) else { return Err(Error::OVERFLOW) };
    cx.update_text(
        key,
        itoa::Buffer::new().format(total).as_bytes(),
        Deadline::Keep,
        INTEGER_EVENT,
    );
    reply.integer(total);
    Ok(())
}

const INCRBYFLOAT: Command = Command {
    name: "incrbyfloat",
    summary: "Adds to a decimal number. A missing key counts as zero.",
    run: incrbyfloat,
    ..INCRBY
};

fn incrbyfloat(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, step) = (args.key()?, args.bytes()?);
    let old =
        cx.peek_text(key)?.map_or(Some(LongDouble::ZERO), |text| LongDouble::parse(text.head()));
    let (old, step) = old.zip(LongDouble::parse(step)).ok_or(Error::NOT_FLOAT)?;
    let total = old.checked_add(step).ok_or(Error::NOT_FINITE)?.to_text();
    cx.update_text(key, &total, Deadline::Keep, FLOAT_EVENT);
    cx.set_effect(key, &total, Deadline::Keep);
    reply.bulk(total);
    Ok(())
}
