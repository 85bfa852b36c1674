//! Commands for top-k lists.

use pinion_resp::Reply;

use super::{Decay, Sketch, TopK};
use crate::commands::support::first_key;
use crate::types::sketch::{ItemErrors, Lookahead, check_headroom};
use crate::types::{Blob, Kind};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Group,
};

pub const COMMANDS: &[Command] = &[RESERVE, ADD, INCRBY, QUERY, COUNT, LIST, INFO];

const DEFAULT_WIDTH: u64 = 8;
const DEFAULT_DEPTH: u64 = 7;
const DEFAULT_DECAY: f64 = 0.9;
const MAX_INCREMENT: i64 = 100_000;

const NOT_FOUND: Error = Error::fixed("TopK: key does not exist");
const BAD_INCREMENT: Error = Error::fixed(
    "TopK: increment must be an integer greater or equal to 0 and smaller or equal to 100,000",
);

const RESERVE: Command = Command {
    name: "topk.reserve",
    syntax: "key k [width depth decay]",
    summary: "Creates an empty top-k list.",
    group: Group::Extension(Kind::TopK),
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Insert)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: reserve,
    ..Command::BASE
};

fn reserve(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    if !matches!(args.len(), 1 | 4) {
        return Err(args.wrong_arity());
    }
    if cx.peek(key).is_some() {
        return Err(Error::fixed("TopK: key already exists"));
    }
    let size = |args: &mut Args, problem| {
        args.integer_in(1..=u32::MAX.into(), Error::fixed(problem)).map(i64::cast_unsigned)
    };
    let k = size(&mut args, "TopK: invalid k")?;
    let sketch = if args.is_done() {
        Sketch::new(k, DEFAULT_WIDTH, DEFAULT_DEPTH, DEFAULT_DECAY)
    } else {
        let width = size(&mut args, "TopK: invalid width")?;
        let depth = size(&mut args, "TopK: invalid depth")?;
        let decay = args.float().ok().filter(|&decay| Decay::allows(decay));
        let decay =
            decay.ok_or(Error::fixed("TopK: invalid decay value. must be '<= 1' & '> 0'"))?;
        Sketch::new(k, width, depth, decay)
    };
    let too_large = "ERR Insufficient memory to create topk data structure: \
                     the limits are a k of 1048576, a depth of 65536 and 2 GiB";
    let sketch = sketch.ok_or(Error::fixed(too_large))?;
    check_headroom(cx, sketch.grid.cells.len())?;
    cx.store(key, TopK(Box::new(sketch)), Event::SILENT);
    reply.ok();
    Ok(())
}

const ADD: Command = Command {
    name: "topk.add",
    syntax: "key item [item ...]",
    summary: "Counts items, and returns for each the item that it pushed off a top-k list.",
    keys: &[first_key(Access::ReadWrite)],
    run: add,
    ..RESERVE
};

fn add(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let updated = cx.update(args.key()?, Event::SILENT, |TopK(sketch)| {
        reply.array(args.len());
        let mut items = Lookahead::new(args);
        while let Some(item) = items.next(|item| sketch.grid.locate(item)) {
            reply.bulk_or_null(sketch.add(item, 1).as_ref().map(Blob::name));
        }
        Ok(Change::Made(()))
    });
    updated?.ok_or(NOT_FOUND)
}

const INCRBY: Command = Command {
    name: "topk.incrby",
    syntax: "key item increment [item increment ...]",
    summary: "Counts items several times, and returns what each pushed off a top-k list.",
    arity: Arity::AtLeast(4),
    run: increment,
    ..ADD
};

/// As in RedisBloom, the items before a bad increment are counted, and those after it are not.
fn increment(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    if !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let errors = ItemErrors::of(cx);
    let updated = cx.update(key, Event::SILENT, |TopK(sketch)| {
        let item_count = args.len() / 2;
        reply.array(item_count);
        let mut counted = 0;
        while let Some(item) = args.next()
            && let Ok(times @ 0..=MAX_INCREMENT) = args.integer()
        {
            let item = &sketch.grid.locate(item);
            reply.bulk_or_null(sketch.add(item, times as u32).as_ref().map(Blob::name));
            counted += 1;
        }
        (counted..item_count).for_each(|_| errors.write(reply, &BAD_INCREMENT));
        Ok(Change::when(counted > 0, ()))
    });
    updated?.ok_or(NOT_FOUND)
}

const QUERY: Command = Command {
    name: "topk.query",
    syntax: "key item [item ...]",
    summary: "Returns for each item whether it is on a top-k list.",
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    run: |cx, mut args, reply| {
        let TopK(sketch) = cx.read(args.key()?)?.ok_or(NOT_FOUND)?;
        reply.array(args.len());
        args.for_each(|item| reply.boolean(sketch.is_leader(item)));
        Ok(())
    },
    ..RESERVE
};

const COUNT: Command = Command {
    name: "topk.count",
    summary: "Returns the counts that a top-k list has for items, which may be too low.",
    run: |cx, mut args, reply| {
        let TopK(sketch) = cx.read(args.key()?)?.ok_or(NOT_FOUND)?;
        reply.array(args.len());
        args.for_each(|item| reply.integer(sketch.estimate(item).into()));
        Ok(())
    },
    ..QUERY
};

const LIST: Command = Command {
    name: "topk.list",
    syntax: "key [WITHCOUNT]",
    summary: "Returns the items on a top-k list, from the most frequent.",
    arity: Arity::AtLeast(2),
    run: list,
    ..QUERY
};

fn list(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    if args.len() > 1 {
        return Err(args.wrong_arity());
    }
    let with_counts = args.keyword("WITHCOUNT");
    args.finish().or(Err(Error::fixed("WITHCOUNT keyword expected")))?;
    let TopK(sketch) = cx.read(key)?.ok_or(NOT_FOUND)?;
    let leaders = sketch.leaders.by_count();
    reply.array(leaders.len() * (1 + usize::from(with_counts)));
    for leader in leaders {
        reply.bulk(leader.item.unwrap_or_default());
        if with_counts {
            reply.integer(leader.count.into());
        }
    }
    Ok(())
}

const INFO: Command = Command {
    name: "topk.info",
    syntax: "key",
    summary: "Returns the parameters of a top-k list.",
    arity: Arity::Exactly(2),
    run: info,
    ..QUERY
};

fn info(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let TopK(sketch) = cx.read(args.key()?)?.ok_or(NOT_FOUND)?;
    reply.map(4);
    reply.simple("k");
    reply.count(sketch.leaders.k());
    reply.simple("width");
    reply.integer(sketch.grid.width.into());
    reply.simple("depth");
    reply.integer(sketch.grid.depth.into());
    reply.simple("decay");
    reply.double(sketch.decay.base);
    Ok(())
}
