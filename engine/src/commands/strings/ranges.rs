//! Reading and writing parts of a string.

use std::ops::Range;

use pinion_resp::Reply;

use crate::commands::support::{first_key, index_range};
use crate::types::{Text, TextRef};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Deadline, Error, Event, Flag,
    Group,
};

pub const COMMANDS: &[Command] = &[APPEND, GETRANGE, SUBSTR, SETRANGE];

/// [`index_range`] for parts of strings, where a `stop` before the first index means the first.
pub fn clamped_range(start: i64, stop: i64, len: usize) -> Range<usize> {
    index_range(start, stop.max(-(len as i64)), len)
}

const APPEND: Command = Command {
    name: "append",
    syntax: "key value",
    summary: "Adds bytes to the end of a string, and returns its length.",
    group: Group::String,
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::Insert)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: append,
    ..Command::BASE
};

fn append(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const EVENT: Event = Event::string("append");
    let (key, tail) = (args.key()?, args.bytes()?);
    let Some(len) = cx.peek_text(key)?.map(|text| text.len() + tail.len()) else {
        cx.set_text(key, tail, Deadline::Never, EVENT);
        reply.count(tail.len());
        return Ok(());
    };
    cx.check_string_len(len)?;
    cx.update(key, EVENT, |text: &mut Text| {
        text.append(tail);
        Ok(Change::Made(()))
    })?;
    reply.count(len);
    Ok(())
}

const GETRANGE: Command = Command {
    name: "getrange",
    syntax: "key start end",
    summary: "Returns the bytes of a string from one offset to another, inclusive.",
    group: Group::String,
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    run: getrange,
    ..Command::BASE
};

const SUBSTR: Command =
    Command { name: "substr", summary: "The old name of GETRANGE.", ..GETRANGE };

fn getrange(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, start, stop) = (args.key()?, args.integer()?, args.integer()?);
    let text = cx.text(key)?.unwrap_or_default();
    let backwards = stop < start && start < 0;
    text.reply(if backwards { 0..0 } else { clamped_range(start, stop, text.len()) }, reply);
    Ok(())
}

const SETRANGE: Command = Command {
    name: "setrange",
    syntax: "key offset value",
    summary: "Overwrites part of a string, which is padded with zeros if it is too short.",
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: setrange,
    ..GETRANGE
};

fn setrange(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, offset, part) = (args.key()?, args.integer()?, args.bytes()?);
    let offset = usize::try_from(offset).map_err(|_| Error::fixed("ERR offset is out of range"))?;
    let mut len = cx.peek_text(key)?.map_or(0, TextRef::len);
    if !part.is_empty() {
        let end = offset + part.len();
        cx.check_string_len(end)?;
        cx.check_padding(key, end)?;
        len = cx.upsert(key, Event::string("setrange"), |text: &mut Text| {
            text.write(offset, part);
            Ok(Change::Made(text.len()))
        })?;
    }
    reply.count(len);
    Ok(())
}
