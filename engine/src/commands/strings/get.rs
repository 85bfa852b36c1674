//! Reading a whole string.

use pinion_resp::Reply;

use super::options::{Expiry, Grammar, Options};
use crate::commands::support::first_key;
use crate::types::TextRef;
use crate::{
    Access, Args, Arity, Command, CommandResult, Context, Deadline, Error, Flag, Group, Key,
};

pub const COMMANDS: &[Command] = &[GET, GETDEL, GETEX, STRLEN];

const GET: Command = Command {
    name: "get",
    syntax: "key",
    summary: "Returns a string.",
    group: Group::String,
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: get,
    ..Command::BASE
};

fn get(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    TextRef::reply_or_null(cx.text(args.key()?)?, reply);
    Ok(())
}

/// Answers as GET does, in a write command, and returns whether the key exists.
pub fn reply_with_text(cx: &mut Context, key: Key, reply: &mut Reply) -> Result<bool, Error> {
    cx.count_read(key);
    let text = cx.text(key)?;
    TextRef::reply_or_null(text, reply);
    Ok(text.is_some())
}

const GETDEL: Command = Command {
    name: "getdel",
    summary: "Returns a string and deletes it.",
    keys: &[first_key(Access::Pop)],
    flags: &[Flag::Write, Flag::Fast],
    run: getdel,
    ..GET
};

fn getdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    if reply_with_text(cx, key, reply)? {
        cx.delete_plainly(key);
    }
    Ok(())
}

const GETEX: Command = Command {
    name: "getex",
    syntax: "key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST]",
    summary: "Returns a string, and sets or removes its deadline.",
    arity: Arity::AtLeast(2),
    keys: &[first_key(Access::ReadWrite)],
    run: getex,
    ..GETDEL
};

fn getex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let expiry = Options::parse(&mut args, Grammar::GetEx)?.expiry.unwrap_or(Expiry::Keep);
    if reply_with_text(cx, key, reply)? {
        match expiry.deadline(cx.now_ms(), &args)? {
            Deadline::Keep => {}
            Deadline::Never => _ = cx.persist(key),
            Deadline::AtMs(deadline_ms) => cx.expire_at(key, deadline_ms),
        }
    }
    Ok(())
}

const STRLEN: Command = Command {
    name: "strlen",
    summary: "Returns the length of a string, in bytes.",
    keys: &[first_key(Access::Inspect)],
    run: strlen,
    ..GET
};

fn strlen(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.count(cx.text(args.key()?)?.map_or(0, TextRef::len));
    Ok(())
}
