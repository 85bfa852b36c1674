//! Asking a filter about items and about itself. A key of another type holds no items.

use pinion_resp::Reply;

use super::{GROUP, NOT_FOUND};
use crate::commands::support::first_key;
use crate::types::cuckoo::{Cuckoo, Trace};
use crate::types::sketch::{Lookahead, reply_facts};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Entry, Flag};

pub const COMMANDS: &[Command] = &[EXISTS, MEXISTS, COUNT, INFO, DEBUG];

pub const EXISTS: Command = Command {
    name: "cf.exists",
    syntax: "key item",
    summary: "Returns whether an item may be in a cuckoo filter.",
    group: GROUP,
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: exists,
    ..Command::BASE
};

fn exists(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let Some(Cuckoo(filter)) = cx.lookup(args.key()?).and_then(Entry::object) else {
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
    name: "cf.mexists",
    syntax: "key item [item ...]",
    summary: "Returns for each item whether it may be in a cuckoo filter.",
    arity: Arity::AtLeast(3),
    run: |cx, args, reply| {
        reply.array(args.len() - 1);
        exists(cx, args, reply)
    },
    ..EXISTS
};

const COUNT: Command = Command {
    name: "cf.count",
    summary: "Returns how many times an item may be in a cuckoo filter.",
    run: |cx, mut args, reply| {
        let filter = cx.lookup(args.key()?).and_then(Entry::object::<Cuckoo>);
        let item = Trace::of(args.bytes()?);
        reply.count(filter.map_or(0, |Cuckoo(filter)| filter.count(item)));
        Ok(())
    },
    ..EXISTS
};

const INFO: Command = Command {
    name: "cf.info",
    syntax: "key",
    summary: "Describes a cuckoo filter.",
    arity: Arity::Exactly(2),
    run: info,
    ..EXISTS
};

fn info(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let Cuckoo(filter) = cx.read(args.key()?)?.ok_or(NOT_FOUND)?;
    // The size counts the headers as RedisBloom lays them out.
    let size = 40 + 16 * u64::from(filter.layer_count) + filter.slots.len() as u64;
    let facts = [
        ("Size", size),
        ("Number of buckets", filter.shape.bucket_count),
        ("Number of filters", filter.layer_count.into()),
        ("Number of items inserted", filter.item_count),
        ("Number of items deleted", filter.deletion_count),
        ("Bucket size", filter.shape.bucket_size.into()),
        ("Expansion rate", filter.shape.expansion.into()),
        ("Max iterations", filter.shape.max_kicks.into()),
    ];
    reply_facts(reply, &facts);
    Ok(())
}

const DEBUG: Command = Command {
    name: "cf.debug",
    summary: "Describes a cuckoo filter in one line.",
    run: debug,
    ..INFO
};

fn debug(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let Cuckoo(filter) = cx.read(args.key()?)?.ok_or(NOT_FOUND)?;
    reply.bulk(format!(
        "bktsize:{} buckets:{} items:{} deletes:{} filters:{} max_iterations:{} expansion:{}",
        filter.shape.bucket_size,
        filter.shape.bucket_count,
        filter.item_count,
        filter.deletion_count,
        filter.layer_count,
        filter.shape.max_kicks,
        filter.shape.expansion
    ));
    Ok(())
}
