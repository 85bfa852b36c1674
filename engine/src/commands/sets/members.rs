//! Adding, removing and reading the members of a set.

use pinion_resp::Reply;

use super::{SET, reply_members};
use crate::commands::support::{first_key, reply_scan};
use crate::types::set::SetLimits;
use crate::types::{Kind, Set, Stored};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Key, Keys,
};

pub const COMMANDS: &[Command] =
    &[SADD, SREM, SMOVE, SCARD, SISMEMBER, SMISMEMBER, SMEMBERS, SSCAN];

const SADD: Command = Command {
    name: "sadd",
    syntax: "key member [member ...]",
    summary: "Adds members to a set.",
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Insert)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: sadd,
    ..SET
};

fn sadd(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.count(add(cx, args.key()?, args)?);
    Ok(())
}

#[inline]
fn add<'a>(
    cx: &mut Context,
    key: Key,
    members: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
) -> Result<usize, Error> {
    let limits = SetLimits::from(cx.settings());
    cx.upsert(key, Event::set("sadd"), |set: &mut Set| {
        let added = set.insert_all(members.map(Stored::from), limits);
        Ok(Change::of_elements(added, added))
    })
}

const SREM: Command = Command {
    name: "srem",
    summary: "Removes members from a set.",
    keys: &[first_key(Access::Trim)],
    flags: &[Flag::Write, Flag::Fast],
    run: srem,
    ..SADD
};

fn srem(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.count(remove(cx, args.key()?, args)?);
    Ok(())
}

#[inline]
fn remove<'a>(
    cx: &mut Context,
    key: Key,
    members: impl Iterator<Item = &'a [u8]>,
) -> Result<usize, Error> {
    let removed = cx.update(key, Event::set("srem"), |set: &mut Set| {
        let removed = members.filter(|&member| set.remove(member.into())).count();
        Ok(Change::of_elements(removed, removed))
    })?;
    Ok(removed.unwrap_or(0))
}

const SMOVE: Command = Command {
    name: "smove",
    syntax: "source destination member",
    summary: "Moves a member from one set to another.",
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::Pop), Keys::One { position: 2, access: Access::Insert }],
    flags: &[Flag::Write, Flag::Fast],
    run: smove,
    ..SET
};

fn smove(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (source, destination, member) = (args.key()?, args.key()?, args.bytes()?);
    let found = cx.read::<Set>(source)?.map(|set| set.contains(member.into()));
    if found.is_some() {
        cx.read::<Set>(destination)?;
    }
    if found == Some(true) && source != destination {
        remove(cx, source, std::iter::once(member))?;
        add(cx, destination, std::iter::once(member))?;
    }
    reply.flag(found == Some(true));
    Ok(())
}

const SCARD: Command = Command {
    name: "scard",
    syntax: "key",
    summary: "Returns how many members a set has.",
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::Inspect)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: scard,
    ..SET
};

fn scard(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.count(cx.read(args.key()?)?.map_or(0, Set::len));
    Ok(())
}

const SISMEMBER: Command = Command {
    name: "sismember",
    syntax: "key member",
    summary: "Tells whether a set has a member.",
    arity: Arity::Exactly(3),
    run: sismember,
    ..SCARD
};

/// Writes one answer for each member that is asked about.
fn sismember(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let set = cx.read::<Set>(args.key()?)?;
    args.for_each(|member| reply.flag(set.is_some_and(|set| set.contains(member.into()))));
    Ok(())
}

const SMISMEMBER: Command = Command {
    name: "smismember",
    syntax: "key member [member ...]",
    summary: "Tells which of several members a set has.",
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Read)],
    run: smismember,
    ..SCARD
};

fn smismember(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    reply.array(args.len() - 1);
    sismember(cx, args, reply)
}

const SMEMBERS: Command = Command {
    name: "smembers",
    syntax: "key",
    summary: "Returns all members of a set.",
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    run: smembers,
    ..SET
};

fn smembers(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply_members(reply, cx.read(args.key()?)?);
    Ok(())
}

const SSCAN: Command = Command {
    name: "sscan",
    syntax: "key cursor [MATCH pattern] [COUNT count]",
    summary: "Walks the members of a set in steps.",
    arity: Arity::AtLeast(3),
    run: sscan,
    ..SMEMBERS
};

fn sscan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, cursor) = (args.key()?, args.cursor()?);
    let (mut members, mut next_cursor) = (Vec::new(), 0);
    if let Some(set) = cx.read::<Set>(key)? {
        let options = args.scan_options(Some(Kind::Set))?;
        next_cursor = set.scan(cursor, options.count, |member| {
            members.extend(options.matches(&member).then_some(member));
        });
    }
    reply_scan(reply, next_cursor, &members);
    Ok(())
}
