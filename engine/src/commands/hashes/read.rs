//! Reading hashes.

use pinion_resp::Reply;

use super::{HASH, reply_value};
use crate::commands::picks::PickedReply;
use crate::commands::support::{Picks, first_key, reply_scan};
use crate::types::hash::{Field, LiveFields};
use crate::types::{Kind, Stored};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag};

pub const COMMANDS: &[Command] =
    &[HGET, HMGET, HLEN, HEXISTS, HSTRLEN, HGETALL, HKEYS, HVALS, HRANDFIELD, HSCAN];

const HGET: Command = Command {
    name: "hget",
    syntax: "key field",
    summary: "Returns the value of a field of a hash.",
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: hget,
    ..HASH
};

fn hget(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    reply_value(reply, named_value(cx, args)?);
    Ok(())
}

#[inline]
fn named_value<'a>(cx: &'a mut Context, mut args: Args<'a>) -> Result<Option<Stored<'a>>, Error> {
    let (key, name) = (args.key()?, args.bytes()?);
    Ok(cx.read_fields(key)?.and_then(|hash| hash.get(name)))
}

const HMGET: Command = Command {
    name: "hmget",
    syntax: "key field [field ...]",
    summary: "Returns the values of several fields of a hash.",
    arity: Arity::AtLeast(3),
    run: hmget,
    ..HGET
};

fn hmget(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let hash = cx.read_fields(args.key()?)?;
    reply.array(args.len());
    args.for_each(|name| reply_value(reply, hash.and_then(|hash| hash.get(name))));
    Ok(())
}

const HEXISTS: Command = Command {
    name: "hexists",
    summary: "Tells whether a hash has a field.",
    keys: &[first_key(Access::Inspect)],
    run: hexists,
    ..HGET
};

fn hexists(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    reply.flag(named_value(cx, args)?.is_some());
    Ok(())
}

const HSTRLEN: Command = Command {
    name: "hstrlen",
    summary: "Returns the length of the value of a field of a hash.",
    run: hstrlen,
    ..HEXISTS
};

fn hstrlen(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    reply.count(named_value(cx, args)?.map_or(0, Stored::text_len));
    Ok(())
}

const HLEN: Command = Command {
    name: "hlen",
    syntax: "key",
    summary: "Returns how many fields a hash has.",
    arity: Arity::Exactly(2),
    run: hlen,
    ..HEXISTS
};

fn hlen(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.count(cx.read_fields(args.key()?)?.map_or(0, LiveFields::len));
    Ok(())
}

const HGETALL: Command = Command {
    name: "hgetall",
    syntax: "key",
    summary: "Returns all fields of a hash with their values.",
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    run: hgetall,
    ..HASH
};

fn hgetall(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let hash = cx.read_fields(args.key()?)?;
    reply.map(hash.map_or(0, LiveFields::len));
    hash.into_iter().flat_map(LiveFields::iter).for_each(|field| {
        field.name.reply(reply);
        field.value.reply(reply);
    });
    Ok(())
}

const HKEYS: Command = Command {
    name: "hkeys",
    summary: "Returns the names of all fields of a hash.",
    run: |cx, args, reply| reply_each(cx, args, reply, |field| field.name),
    ..HGETALL
};

const HVALS: Command = Command {
    name: "hvals",
    summary: "Returns the values of all fields of a hash.",
    run: |cx, args, reply| reply_each(cx, args, reply, |field| field.value),
    ..HGETALL
};

fn reply_each(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    part: impl Fn(Field<'_>) -> Stored<'_>,
) -> CommandResult {
    let hash = cx.read_fields(args.key()?)?;
    reply.array(hash.map_or(0, LiveFields::len));
    hash.into_iter().flat_map(LiveFields::iter).for_each(|field| part(field).reply(reply));
    Ok(())
}

const HRANDFIELD: Command = Command {
    name: "hrandfield",
    syntax: "key [count [WITHVALUES]]",
    summary: "Returns random fields of a hash; a negative count allows repeats.",
    arity: Arity::AtLeast(2),
    run: hrandfield,
    ..HGETALL
};

fn hrandfield(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, mut rng) = (args.key()?, cx.rng());
    let picks = if args.is_done() { None } else { Some(args.picks()?) };
    let with_values = args.keyword("WITHVALUES");
    args.finish()?;
    if with_values && matches!(picks, Some(Picks::Distinct(count)) if count >= 1 << 62) {
        return Err(Error::OUT_OF_RANGE);
    }
    match (cx.read_fields(key)?, picks) {
        (None, None) => reply.null(),
        (None, Some(_)) => reply.array(0),
        (Some(hash), None) => {
            hash.pick(Picks::Distinct(1), &mut rng, |field| field.name.reply(reply))
        }
        (Some(hash), Some(picks)) => {
            let elements_per_pick = if with_values && !reply.is_resp3() { 2 } else { 1 };
            PickedReply::write(reply, picks, hash.len(), elements_per_pick, |picks, picked| {
                hash.pick(picks, &mut rng, |field| {
                    picked.add(|out| reply_pick(out, field, with_values))
                });
            })?;
        }
    }
    Ok(())
}

fn reply_pick(reply: &mut Reply, field: Field, with_value: bool) {
    if with_value && reply.is_resp3() {
        reply.array(2);
    }
    field.name.reply(reply);
    if with_value {
        field.value.reply(reply);
    }
}

const HSCAN: Command = Command {
    name: "hscan",
    syntax: "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
    summary: "Walks the fields of a hash in steps.",
    arity: Arity::AtLeast(3),
    run: hscan,
    ..HGETALL
};

fn hscan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, cursor) = (args.key()?, args.cursor()?);
    let (mut words, mut next_cursor) = (Vec::new(), 0);
    if let Some(hash) = cx.read_fields(key)? {
        let options = args.scan_options(Some(Kind::Hash))?;
        next_cursor = hash.scan(cursor, options.count, |field| {
            let name = field.name.text();
            if options.matches(&name) {
                words.push(name);
                words.extend((!options.names_only).then(|| field.value.text()));
            }
        });
    }
    reply_scan(reply, next_cursor, &words);
    Ok(())
}
