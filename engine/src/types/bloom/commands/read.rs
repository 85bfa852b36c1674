//! Asking a filter about items and about itself.

use pinion_resp::Reply;
use pinion_resp::number::write_general_float;

use super::{GROUP, NOT_FOUND};
use crate::commands::support::first_key;
use crate::types::bloom::{Bloom, Layer, Options, Shape};
use crate::types::sketch::Lookahead;
use crate::{Access, Args, Arity, Command, CommandResult, Context, Entry, Error, Flag};

pub const COMMANDS: &[Command] = &[EXISTS, MEXISTS, CARD, INFO, DEBUG];

pub const EXISTS: Command = Command {
    name: "bf.exists",
    syntax: "key item",
    summary: "Returns whether an item may be in a Bloom filter.",
    group: GROUP,
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: exists,
    ..Command::BASE
};

/// A key of another type holds no items.
fn exists(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let Some(filter) = cx.lookup(args.key()?).and_then(Entry::object::<Bloom>) else {
        args.for_each(|_| reply.boolean(false));
        return Ok(());
    };
    let mut items = Lookahead::new(args);
    while let Some(&item) = items.next(|item| filter.locate(item)) {
        reply.boolean(filter.contains(item));
    }
    Ok(())
}

const MEXISTS: Command = Command {
    name: "bf.mexists",
    syntax: "key item [item ...]",
    summary: "Returns for each item whether it may be in a Bloom filter.",
    arity: Arity::AtLeast(3),
    run: |cx, args, reply| {
        reply.array(args.len() - 1);
        exists(cx, args, reply)
    },
    ..EXISTS
};

const CARD: Command = Command {
    name: "bf.card",
    syntax: "key",
    summary: "Returns how many items were new when they were added to a Bloom filter.",
    arity: Arity::Exactly(2),
    run: |cx, mut args, reply| {
        reply.integer(cx.read(args.key()?)?.map_or(0, Bloom::count) as i64);
        Ok(())
    },
    ..EXISTS
};

const INFO: Command = Command {
    name: "bf.info",
    syntax: "key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]",
    summary: "Describes a Bloom filter.",
    arity: Arity::AtLeast(2),
    run: info,
    ..EXISTS
};

fn info(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.len() > 2 {
        return Err(args.wrong_arity());
    }
    let filter: &Bloom = cx.read(args.key()?)?.ok_or(NOT_FOUND)?;
    let layers = filter.layers().len();
    let scales = !filter.options().contains(Options::NON_SCALING);
    // The size counts the headers as RedisBloom lays them out.
    let size = 32 + 64 * layers + filter.byte_len();
    let facts = [
        ("CAPACITY", ("Capacity", Some(filter.capacity()))),
        ("SIZE", ("Size", Some(size as u64))),
        ("FILTERS", ("Number of filters", Some(layers as u64))),
        ("ITEMS", ("Number of items inserted", Some(filter.count()))),
        ("EXPANSION", ("Expansion rate", scales.then_some(filter.expansion().into()))),
    ];
    let write_value = |reply: &mut Reply, value: Option<u64>| match value {
        Some(value) => reply.integer(value as i64),
        None => reply.null(),
    };
    if args.is_done() {
        reply.map(facts.len());
        for (_, (label, value)) in facts {
            reply.simple(label);
            write_value(reply, value);
        }
        return Ok(());
    }
    let (label, value) = args.choice(&facts).ok_or(Error::fixed("Invalid information value"))?;
    if reply.is_resp3() {
        reply.map(1);
        reply.simple(label);
    } else {
        reply.array(1);
    }
    write_value(reply, value);
    Ok(())
}

const DEBUG: Command = Command {
    name: "bf.debug",
    summary: "Describes each layer of a Bloom filter in one line.",
    run: debug,
    ..CARD
};

fn debug(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let filter: &Bloom = cx.read(args.key()?)?.ok_or(NOT_FOUND)?;
    let hash_bits = if filter.options().contains(Options::WIDE_HASHES) { 64 } else { 32 };
    reply.array(1 + filter.layers().len());
    reply.bulk(format!("size:{}", filter.count()));
    for shape in filter.layers().iter().map(Layer::shape) {
        let Shape { bit_len, probes, capacity, count, error_rate, .. } = shape;
        let mut line = format!(
            "bytes:{} bits:{bit_len} hashes:{probes} hashwidth:{hash_bits} capacity:{capacity} \
             size:{count} ratio:",
            shape.byte_len()
        )
        .into_bytes();
        write_general_float(&mut line, error_rate, 6);
        reply.bulk(line);
    }
    Ok(())
}
