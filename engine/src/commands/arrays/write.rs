//! Setting and deleting elements by index.

use std::ops::RangeInclusive;

use pinion_resp::Reply;

use super::{Span, WRITER, parse_index, parse_indexes};
use crate::commands::support::first_key;
use crate::types::Array;
use crate::types::array::Item;
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Key,
};

pub const COMMANDS: &[Command] = &[ARSET, ARMSET, ARDEL, ARDELRANGE];

const ARSET: Command = Command {
    name: "arset",
    syntax: "key index value [value ...]",
    summary: "Sets consecutive elements of an array, and returns how many are new.",
    arity: Arity::AtLeast(4),
    run: arset,
    ..WRITER
};

fn arset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let start = parse_index(args.bytes()?)?;
    let end = start.checked_add(args.len() as u64);
    let end = end.ok_or(Error::fixed("ERR array index overflow"))?;
    reply.count(set(cx, key, Event::array("arset"), args.len(), (start..end).zip(args))?);
    Ok(())
}

const ARMSET: Command = Command {
    name: "armset",
    syntax: "key index value [index value ...]",
    summary: "Sets elements of an array at several indexes, and returns how many are new.",
    run: armset,
    ..ARSET
};

fn armset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    if !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let count = args.len() / 2;
    let indexes = parse_indexes(args.clone().step_by(2))?;
    let elements = indexes.zip(args.skip(1).step_by(2));
    reply.count(set(cx, key, Event::array("armset"), count, elements)?);
    Ok(())
}

/// Sets `count` elements, and returns how many are new.
#[inline]
fn set<'a>(
    cx: &mut Context,
    key: Key,
    event: Event,
    count: usize,
    elements: impl Iterator<Item = (u64, &'a [u8])>,
) -> Result<usize, Error> {
    cx.upsert(key, event, |array: &mut Array| {
        let added = elements.filter(|&(index, value)| array.set(index, Item::new(value))).count();
        Ok(Change::Counted(count, added))
    })
}

const ARDEL: Command = Command {
    name: "ardel",
    syntax: "key index [index ...]",
    summary: "Deletes the elements of an array at several indexes.",
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Trim)],
    flags: &[Flag::Write, Flag::Fast],
    run: ardel,
    ..WRITER
};

fn ardel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let indexes = parse_indexes(args)?;
    reply.count(delete(cx, key, Event::array("ardel"), indexes.map(|index| index..=index))?);
    Ok(())
}

const ARDELRANGE: Command = Command {
    name: "ardelrange",
    syntax: "key start end [start end ...]",
    summary: "Deletes the elements in ranges of an array.",
    arity: Arity::AtLeast(4),
    flags: &[Flag::Write],
    run: ardelrange,
    ..ARDEL
};

fn ardelrange(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    if !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let mut ends = parse_indexes(args)?;
    let ranges = std::iter::from_fn(|| Some(Span { start: ends.next()?, end: ends.next()? }));
    reply.count(delete(cx, key, Event::array("ardelrange"), ranges.map(Span::indexes))?);
    Ok(())
}

fn delete(
    cx: &mut Context,
    key: Key,
    event: Event,
    ranges: impl Iterator<Item = RangeInclusive<u64>>,
) -> Result<usize, Error> {
    let removed = cx.update(key, event, |array: &mut Array| {
        let removed = ranges.map(|range| array.remove(range)).sum();
        Ok(Change::of_elements(removed, removed))
    })?;
    Ok(removed.unwrap_or(0))
}
