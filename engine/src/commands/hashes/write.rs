//! Setting, incrementing and deleting fields.

use pinion_resp::Reply;

use super::{DELETE_EVENT, HASH, SET_EVENT, record_deadline};
use crate::commands::strings::LongDouble;
use crate::commands::support::first_key;
use crate::types::hash::{Field, HashLimits};
use crate::types::{Hash, Stored};
use crate::{Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag};

pub const COMMANDS: &[Command] = &[HSET, HMSET, HSETNX, HINCRBY, HINCRBYFLOAT, HDEL];

const HSET: Command = Command {
    name: "hset",
    syntax: "key field value [field value ...]",
    summary: "Sets fields of a hash, and returns how many are new.",
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: |cx, args, reply| set(cx, args).map(|added| reply.count(added)),
    ..HASH
};

const HMSET: Command = Command {
    name: "hmset",
    summary: "Sets fields of a hash.",
    run: |cx, args, reply| set(cx, args).map(|_| reply.ok()),
    ..HSET
};

/// The fields lose any deadline that they had.
#[inline]
fn set(cx: &mut Context, mut args: Args) -> Result<usize, Error> {
    let (key, limits) = (args.key()?, HashLimits::from(cx.settings()));
    if !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let added = cx.upsert(key, SET_EVENT, |hash: &mut Hash| {
        let given = args.len() / 2;
        hash.reserve(given, limits);
        Ok(Change::Counted(given, hash.insert_all(pairs(args.clone()), limits)))
    })?;
    cx.notify_fields(SET_EVENT, key, args.step_by(2));
    Ok(added)
}

/// Fields from names and values in turn.
#[inline]
pub(super) fn pairs<'a>(
    mut words: impl Iterator<Item = &'a [u8]> + Clone,
) -> impl Iterator<Item = Field<'a>> + Clone {
    std::iter::from_fn(move || Some(Field::new(words.next()?, words.next()?)))
}

const HSETNX: Command = Command {
    name: "hsetnx",
    syntax: "key field value",
    summary: "Sets a field of a hash only if it is missing.",
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::Insert)],
    run: hsetnx,
    ..HSET
};

fn hsetnx(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, name, value) = (args.key()?, args.bytes()?, args.bytes()?);
    let limits = HashLimits::from(cx.settings());
    let added = cx.upsert(key, SET_EVENT, |hash: &mut Hash| {
        let added = !hash.contains(name) && hash.insert(Field::new(name, value), limits);
        Ok(Change::when(added, added))
    })?;
    cx.notify_fields(SET_EVENT, key, added.then_some(name));
    reply.flag(added);
    Ok(())
}

const HINCRBY: Command = Command {
    name: "hincrby",
    syntax: "key field increment",
    summary: "Adds to the integer in a field of a hash; a missing field counts as zero.",
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::ReadWrite)],
    run: hincrby,
    ..HSET
};

fn hincrby(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const EVENT: Event = Event::hash("hincrby");
    let (key, name, step) = (args.key()?, args.bytes()?, args.integer()?);
    let limits = HashLimits::from(cx.settings());
    reply.integer(cx.upsert(key, EVENT, |hash: &mut Hash| {
        let total = hash.update_integer(name, limits, |old| {
            let base = old.map_or(Some(0), Stored::integer);
            let base = base.ok_or(Error::fixed("ERR hash value is not an integer"))?;
            base.checked_add(step).ok_or(Error::OVERFLOW)
        });
        total.map(Change::Made)
    })?);
    cx.notify_fields(EVENT, key, [name]);
    Ok(())
}

const HINCRBYFLOAT: Command = Command {
    name: "hincrbyfloat",
    summary: "Adds to the number in a field of a hash; a missing field counts as zero.",
    run: hincrbyfloat,
    ..HINCRBY
};

fn hincrbyfloat(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const EVENT: Event = Event::hash("hincrbyfloat");
    let (key, name) = (args.key()?, args.bytes()?);
    let step = LongDouble::parse(args.bytes()?).ok_or(Error::NOT_FLOAT)?;
    if step.is_infinite() {
        return Err(Error::fixed("ERR value is NaN or Infinity"));
    }
    let limits = HashLimits::from(cx.settings());
    let (total, deadline_ms) = cx.upsert(key, EVENT, |hash: &mut Hash| {
        let Field { value, deadline_ms, .. } = hash.field(name).unwrap_or(Field::new(name, b"0"));
        let base = LongDouble::parse(&value.text())
            .ok_or(Error::fixed("ERR hash value is not a float"))?;
        let total = base.checked_add(step).ok_or(Error::NOT_FINITE)?.to_text();
        hash.insert(Field { deadline_ms, ..Field::new(name, &total) }, limits);
        Ok(Change::Made((total, deadline_ms)))
    })?;
    cx.notify_fields(EVENT, key, [name]);
    cx.effect(&[b"HSET", key.name, name, &total]);
    if deadline_ms.is_some() {
        record_deadline(cx, key, deadline_ms, std::iter::once(name));
    }
    reply.bulk(total);
    Ok(())
}

const HDEL: Command = Command {
    name: "hdel",
    syntax: "key field [field ...]",
    summary: "Deletes fields of a hash.",
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Trim)],
    flags: &[Flag::Write, Flag::Fast],
    run: hdel,
    ..HASH
};

fn hdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    // Listing the fields takes an allocation, which only their notifications need.
    let removed = match cx.notifies_fields() {
        true => cx
            .update_fields(key, DELETE_EVENT, |hash, removed| {
                removed.extend(args.filter(|name| hash.remove(name)));
            })?
            .map(|removed| removed.len()),
        false => cx.update(key, DELETE_EVENT, |hash: &mut Hash| {
            let removed = args.filter(|name| hash.remove(name)).count();
            Ok(Change::of_elements(removed, removed))
        })?,
    };
    reply.count(removed.unwrap_or(0));
    Ok(())
}
