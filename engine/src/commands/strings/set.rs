//! Setting one string.

use pinion_resp::{Reply, Request};

use super::compare::names_a_test;
use super::get::reply_with_text;
use super::options::{Expiry, Grammar, Options};
use super::text_of;
use crate::commands::keys::{EXPIRE_EVENT, TimeForm};
use crate::commands::support::first_key;
use crate::{
    Access, Args, Arity, Command, CommandResult, Context, Deadline, Error, Event, Flag, Group, Key,
};

pub const COMMANDS: &[Command] = &[SET, SETNX, SETEX, PSETEX, GETSET];

pub const SET_EVENT: Event = Event::string("set");

const SET: Command = Command {
    name: "set",
    syntax: "key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] [GET] \
             [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
    summary: "Sets a key to a string, whatever it held.",
    group: Group::String,
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Depends(set_access, &Access::ReadWrite))],
    flags: &[Flag::Write, Flag::DenyOom],
    run: set,
    ..Command::BASE
};

fn set_access(request: Request) -> Access {
    let mut options = request.iter().skip(3);
    if options.clone().any(|word| word.eq_ignore_ascii_case(b"GET")) {
        Access::ReadWrite
    } else if options.any(names_a_test) {
        Access::Update
    } else {
        Access::Overwrite
    }
}

fn set(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, text) = (args.key()?, args.bytes()?);
    if !args.is_done() {
        return set_with_options(cx, key, text, args, reply);
    }
    cx.set_text(key, text, Deadline::Never, SET_EVENT);
    reply.ok();
    Ok(())
}

#[inline(never)]
fn set_with_options(
    cx: &mut Context,
    key: Key,
    text: &[u8],
    mut args: Args,
    reply: &mut Reply,
) -> CommandResult {
    let options = Options::parse(&mut args, Grammar::Set)?;
    let deadline = options.deadline(cx.now_ms(), &args)?;
    if options.get {
        reply_with_text(cx, key, reply)?;
    }
    let allowed = conditions_hold(cx, key, &options)?;
    if allowed {
        write(cx, key, text, deadline);
    }
    if !options.get {
        if allowed { reply.ok() } else { reply.null() }
    }
    Ok(())
}

fn conditions_hold(cx: &mut Context, key: Key, options: &Options) -> Result<bool, Error> {
    if options.must_exist.is_none() && options.comparison.is_none() {
        return Ok(true);
    }
    let entry = cx.lookup(key);
    if options.must_exist == Some(entry.is_none()) {
        return Ok(false);
    }
    options.comparison.map_or(Ok(true), |comparison| comparison.holds_for(text_of(entry)?))
}

/// Sets a key or, if the deadline has passed, deletes it. Either is recorded without conditions.
pub fn write(cx: &mut Context, key: Key, text: &[u8], deadline: Deadline) {
    if matches!(deadline, Deadline::AtMs(deadline_ms) if cx.has_passed(deadline_ms)) {
        cx.delete_plainly(key);
        return;
    }
    cx.set_text(key, text, deadline, SET_EVENT);
    cx.set_effect(key, text, deadline);
    if let Deadline::AtMs(_) = deadline {
        cx.notify(EXPIRE_EVENT, key);
    }
}

const SETNX: Command = Command {
    name: "setnx",
    syntax: "key value",
    summary: "Sets a key to a string unless the key exists.",
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::Create)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: setnx,
    ..SET
};

fn setnx(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, text) = (args.key()?, args.bytes()?);
    let missing = cx.lookup(key).is_none();
    if missing {
        cx.set_text(key, text, Deadline::Never, SET_EVENT);
    }
    reply.flag(missing);
    Ok(())
}

const SETEX: Command = Command {
    name: "setex",
    syntax: "key seconds value",
    summary: "Sets a key to a string that expires after some seconds.",
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::Overwrite)],
    run: |cx, args, reply| set_expiring(cx, args, reply, TimeForm::IN_SECONDS),
    ..SET
};

const PSETEX: Command = Command {
    name: "psetex",
    syntax: "key milliseconds value",
    summary: "Sets a key to a string that expires after some milliseconds.",
    run: |cx, args, reply| set_expiring(cx, args, reply, TimeForm::IN_MS),
    ..SETEX
};

fn set_expiring(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    form: TimeForm,
) -> CommandResult {
    let (key, time, text) = (args.key()?, args.bytes()?, args.bytes()?);
    write(cx, key, text, Expiry::Timed(form, time).deadline(cx.now_ms(), &args)?);
    reply.ok();
    Ok(())
}

const GETSET: Command = Command {
    name: "getset",
    summary: "Sets a key to a string, and returns the string that it held.",
    keys: &[first_key(Access::ReadWrite)],
    run: getset,
    ..SETNX
};

fn getset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, text) = (args.key()?, args.bytes()?);
    reply_with_text(cx, key, reply)?;
    write(cx, key, text, Deadline::Never);
    Ok(())
}
