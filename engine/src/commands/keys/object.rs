//! How a key is stored and used: OBJECT and MEMORY USAGE.

use pinion_resp::Reply;
use pinion_resp::number::parse_i64;

use crate::keyspace::ValueRef;
use crate::{
    Access, Args, Arity, Command, CommandResult, Context, Entry, Error, Flag, Group, Keys,
};

pub const COMMANDS: &[Command] = &[ENCODING, FREQ, IDLETIME, REFCOUNT, MEMORY_USAGE];

/// The most bytes of name and string together that Redis calls `embstr`.
const MAX_EMBEDDED_LEN: usize = 41;
const DEFAULT_SAMPLES: usize = 5;
/// A key's pointer and control byte in its table.
const BUCKET_BYTES: usize = size_of::<Entry>() + 1;

const ENCODING: Command = Command {
    name: "object|encoding",
    syntax: "key",
    summary: "Returns the name of the Redis encoding that is most like the form of a value.",
    group: Group::Generic,
    arity: Arity::Exactly(3),
    keys: &[Keys::One { position: 2, access: Access::Inspect }],
    flags: &[Flag::ReadOnly],
    run: encoding,
    ..Command::BASE
};

fn encoding(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.bulk_or_null(cx.inspect(args.key()?).map(Entry::encoding));
    Ok(())
}

impl Entry {
    /// The name of the Redis encoding that is most like the form of the value.
    pub fn encoding(&self) -> &'static str {
        match (self.boxed_value(), self.value()) {
            (Some(value), _) => value.encoding(),
            _ if self.is_edited_text() => "raw",
            (_, ValueRef::Text(text)) if parse_i64(text.head()).is_some() => "int",
            (_, ValueRef::Text(text)) if self.name().len() + text.len() <= MAX_EMBEDDED_LEN => {
                "embstr"
            }
            _ => "raw",
        }
    }
}

const FREQ: Command = Command {
    name: "object|freq",
    summary: "Returns a key's logarithmic use counter, under an LFU policy.",
    run: freq,
    ..ENCODING
};

fn freq(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    match (cx.inspect(args.key()?).map(Entry::recency), cx.settings().lfu) {
        (None, _) => reply.null(),
        (Some(recency), Some(lfu)) => reply.integer(recency.frequency(cx.now_ms(), lfu).into()),
        (Some(_), None) => return Err(untracked("not selected, access frequency")),
    }
    Ok(())
}

const IDLETIME: Command = Command {
    name: "object|idletime",
    summary: "Returns the seconds since a key was last used, unless the policy is LFU.",
    run: idletime,
    ..ENCODING
};

fn idletime(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    match (cx.inspect(args.key()?).map(Entry::recency), cx.settings().lfu) {
        (None, _) => reply.null(),
        (Some(recency), None) => reply.integer(recency.idle_seconds(cx.now_ms()) as i64),
        (Some(_), Some(_)) => return Err(untracked("selected, idle time")),
    }
    Ok(())
}

fn untracked(what: &str) -> Error {
    Error::new(format_args!(
        "An LFU maxmemory policy is {what} not tracked. Please note that when switching between \
         policies at runtime LRU and LFU data will take some time to adjust."
    ))
}

const REFCOUNT: Command = Command {
    name: "object|refcount",
    summary: "Returns 1 for a key that exists, since no two keys hold the same value.",
    run: refcount,
    ..ENCODING
};

fn refcount(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    match cx.inspect(args.key()?) {
        Some(_) => reply.count(1),
        None => reply.null(),
    }
    Ok(())
}

const MEMORY_USAGE: Command = Command {
    name: "memory|usage",
    syntax: "key [SAMPLES count]",
    summary: "Estimates the bytes that a key takes, from some of its elements or, with 0, from all.",
    group: Group::Server,
    arity: Arity::AtLeast(3),
    run: memory_usage,
    ..ENCODING
};

fn memory_usage(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, mut samples) = (args.key()?, DEFAULT_SAMPLES);
    while args.keyword("SAMPLES") {
        samples = usize::try_from(args.integer()?).map_err(|_| Error::SYNTAX)?;
    }
    args.finish()?;
    match cx.peek(key) {
        Some(entry) => reply.count(BUCKET_BYTES + entry.memory_usage(samples)),
        None => reply.null(),
    }
    Ok(())
}
