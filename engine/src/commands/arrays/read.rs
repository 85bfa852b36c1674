//! Reading elements by index, and describing an array.

use pinion_resp::Reply;

use super::{
    READER, Span, parse_index, parse_indexes, parse_limit, reply_found, reply_index, reply_item,
};
use crate::types::Array;
use crate::types::array::Leaf;
use crate::{Args, Arity, Command, CommandResult, Context, Error, Flag};

pub const COMMANDS: &[Command] = &[ARGET, ARMGET, ARGETRANGE, ARSCAN, ARLEN, ARCOUNT, ARINFO];

/// Holes cost the array nothing, so only this bounds the reply.
const MAX_RANGE_LEN: u64 = 1_000_000;

pub const ARGET: Command = Command {
    name: "arget",
    syntax: "key index",
    summary: "Returns the element of an array at an index.",
    arity: Arity::Exactly(3),
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: arget,
    ..READER
};

fn arget(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let array = cx.read::<Array>(args.key()?)?;
    let index = parse_index(args.bytes()?)?;
    reply_item(reply, array.and_then(|array| array.get(index)));
    Ok(())
}

const ARMGET: Command = Command {
    name: "armget",
    syntax: "key index [index ...]",
    summary: "Returns the elements of an array at several indexes.",
    arity: Arity::AtLeast(3),
    run: armget,
    ..ARGET
};

fn armget(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let array = cx.read::<Array>(args.key()?)?;
    reply.array(args.len());
    parse_indexes(args)?.for_each(|index| reply_item(reply, array.and_then(|it| it.get(index))));
    Ok(())
}

const ARGETRANGE: Command = Command {
    name: "argetrange",
    syntax: "key start end",
    summary: "Returns a range of an array, with null for each hole.",
    arity: Arity::Exactly(4),
    run: argetrange,
    ..READER
};

fn argetrange(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let span = Span::parse(&mut args)?;
    let array = cx.read::<Array>(key)?;
    if span.len() > MAX_RANGE_LEN {
        return Err(Error::new(format_args!("range exceeds maximum of {MAX_RANGE_LEN} items")));
    }
    reply.array(span.len() as usize);
    span.reply_each(array, reply);
    Ok(())
}

const ARSCAN: Command = Command {
    name: "arscan",
    syntax: "key start end [LIMIT limit]",
    summary: "Returns the indexes and values of the elements in a range of an array.",
    arity: Arity::AtLeast(4),
    run: arscan,
    ..READER
};

fn arscan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let span = Span::parse(&mut args)?;
    let limit = match args.len() {
        0 => usize::MAX,
        2 if args.keyword("LIMIT") => parse_limit(&mut args)?,
        2 => return Err(Error::SYNTAX),
        _ => return Err(args.wrong_arity()),
    };
    reply_found(reply, (cx.read(key)?, span), limit, true, |_| true);
    Ok(())
}

const ARLEN: Command = Command {
    name: "arlen",
    syntax: "key",
    summary: "Returns one more than the highest index that an array uses.",
    arity: Arity::Exactly(2),
    run: |cx, mut args, reply| {
        reply_index(reply, cx.read(args.key()?)?.map_or(0, Array::end));
        Ok(())
    },
    ..ARGET
};

const ARCOUNT: Command = Command {
    name: "arcount",
    summary: "Returns the number of elements in an array.",
    run: |cx, mut args, reply| {
        reply.count(cx.read(args.key()?)?.map_or(0, Array::count));
        Ok(())
    },
    ..ARLEN
};

const ARINFO: Command = Command {
    name: "arinfo",
    syntax: "key [FULL]",
    summary: "Describes an array and how it is stored.",
    arity: Arity::AtLeast(2),
    run: arinfo,
    ..READER
};

/// Redis's slices are told of as Pinion's leaves.
fn arinfo(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let is_full = args.keyword("FULL");
    args.finish()?;
    let array = cx.read::<Array>(key)?.ok_or(Error::NO_SUCH_KEY)?;
    reply.map(if is_full { 12 } else { 7 });
    for (name, number) in [
        ("count", array.count() as u64),
        ("len", array.end()),
        ("next-insert-index", if array.cursor() == u64::MAX { 0 } else { array.cursor() }),
        ("slices", array.leaf_count() as u64),
        ("directory-size", array.leaf_count() as u64),
        ("super-dir-entries", 0),
        ("slice-size", Leaf::CAPACITY as u64),
    ] {
        reply.bulk(name);
        reply_index(reply, number);
    }
    if is_full {
        reply_leaves(reply, array);
    }
    Ok(())
}

/// Writes five fields.
fn reply_leaves(reply: &mut Reply, array: &Array) {
    let dense = array.leaves().filter(|leaf| leaf.is_dense());
    let (leaves, elements) = dense.fold((0, 0), |sums, leaf| (sums.0 + 1, sums.1 + leaf.len()));
    let sparse_leaves = array.leaf_count() - leaves;
    for (name, count) in [("dense-slices", leaves), ("sparse-slices", sparse_leaves)] {
        reply.bulk(name);
        reply.count(count);
    }
    for (name, total, count) in [
        ("avg-dense-size", elements, leaves),
        ("avg-dense-fill", elements, elements),
        ("avg-sparse-size", array.count() - elements, sparse_leaves),
    ] {
        reply.bulk(name);
        reply.double(total as f64 / count.max(1) as f64);
    }
}
