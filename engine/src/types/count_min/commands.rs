//! Commands for count-min sketches.

use pinion_resp::Reply;

use super::{COUNTER_LEN, CountMin, Sketch};
use crate::commands::support::first_key;
use crate::types::Kind;
use crate::types::sketch::{Grid, ItemErrors, Lookahead, check_headroom, reply_facts};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Entry, Error, Event, Flag, Group,
    Key, Keys,
};

pub const COMMANDS: &[Command] = &[INITBYDIM, INITBYPROB, INCRBY, QUERY, MERGE, INFO];

const NOT_FOUND: Error = Error::fixed("CMS: key does not exist");
const BAD_DIMENSIONS: Error = Error::fixed("CMS: invalid init arguments");

const INITBYDIM: Command = Command {
    name: "cms.initbydim",
    syntax: "key width depth",
    summary: "Creates a count-min sketch of a given size.",
    group: Group::Extension(Kind::CountMin),
    arity: Arity::Exactly(4),
    keys: &[first_key(Access::Insert)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: init_by_dimensions,
    ..Command::BASE
};

fn init_by_dimensions(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = vacant_key(cx, &mut args)?;
    let width = args.integer_in(1.., Error::fixed("CMS: invalid width"))?;
    let depth = args.integer_in(1.., Error::fixed("CMS: invalid depth"))?;
    create(cx, key, width as u64, depth as u64, reply)
}

const INITBYPROB: Command = Command {
    name: "cms.initbyprob",
    syntax: "key error probability",
    summary: "Creates a count-min sketch whose estimates exceed `error` times the total with at \
              most that probability.",
    run: init_by_probability,
    ..INITBYDIM
};

fn init_by_probability(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = vacant_key(cx, &mut args)?;
    let mut fraction = |problem| {
        let value = args.float().ok().filter(|&value| value > 0.0 && value < 1.0);
        value.ok_or(Error::fixed(problem))
    };
    let error = fraction("CMS: invalid overestimation value")?;
    let probability = fraction("CMS: invalid prob value")?;
    // A row is too high by more than twice its mean excess at most half of the time. The depth is
    // computed in single precision, since sketches that RedisBloom sized must merge with these.
    let width = (2.0 / error).ceil();
    let depth = ((probability as f32).log10() / 0.5_f32.log10()).ceil();
    create(cx, key, width as u64, depth as u64, reply)
}

fn vacant_key<'a>(cx: &mut Context, args: &mut Args<'a>) -> Result<Key<'a>, Error> {
    let key = args.key()?;
    if cx.peek(key).is_some() { Err(Error::fixed("CMS: key already exists")) } else { Ok(key) }
}

fn create(cx: &mut Context, key: Key, width: u64, depth: u64, reply: &mut Reply) -> CommandResult {
    if depth == 0 || width.saturating_mul(depth) > i64::MAX as u64 {
        return Err(BAD_DIMENSIONS);
    }
    let too_large = Error::fixed("CMS: Insufficient memory to create the key");
    check_headroom(cx, Grid::<COUNTER_LEN>::byte_len(width, depth).ok_or(too_large)?)?;
    let sketch = Sketch::new(width, depth).ok_or(Error::fixed("CMS: invalid depth"))?;
    cx.store(key, CountMin(Box::new(sketch)), Event::SILENT);
    cx.effect_with(|effect| {
        effect.array(4);
        effect.bulk("CMS.INITBYDIM");
        effect.bulk(key.name);
        effect.bulk_integer(width);
        effect.bulk_integer(depth);
    });
    reply.ok();
    Ok(())
}

const INCRBY: Command = Command {
    name: "cms.incrby",
    syntax: "key item increment [item increment ...]",
    summary: "Raises the counts of items in a count-min sketch, and returns them.",
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::ReadWrite)],
    run: increment,
    ..INITBYDIM
};

fn increment(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    if !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let errors = ItemErrors::of(cx);
    let updated = cx.update(key, Event::SILENT, |CountMin(sketch)| {
        let mut unchecked = args.clone();
        while !unchecked.is_done() {
            item_and_amount(&mut unchecked)?;
        }
        reply.array(args.len() / 2);
        let next_pair = || (!args.is_done()).then(|| item_and_amount(&mut args).ok())?;
        let mut pairs = Lookahead::new(std::iter::from_fn(next_pair));
        while let Some((item, amount)) =
            pairs.next(|(item, amount)| (sketch.grid.locate(item), amount))
        {
            match sketch.increment(item, *amount) {
                u32::MAX => errors.write(reply, &Error::fixed("CMS: INCRBY overflow")),
                estimate => reply.integer(estimate.into()),
            }
        }
        Ok(Change::Made(()))
    });
    updated?.ok_or(NOT_FOUND)
}

#[inline]
fn item_and_amount<'a>(args: &mut Args<'a>) -> Result<(&'a [u8], u64), Error> {
    let item = args.bytes()?;
    let amount = args.integer().map_err(|_| Error::fixed("CMS: Cannot parse number"))?;
    Ok((item, amount.try_into().map_err(|_| Error::fixed("CMS: Number cannot be negative"))?))
}

const QUERY: Command = Command {
    name: "cms.query",
    syntax: "key item [item ...]",
    summary: "Returns the estimated counts of items in a count-min sketch.",
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    run: |cx, mut args, reply| {
        let CountMin(sketch) = cx.read(args.key()?)?.ok_or(NOT_FOUND)?;
        reply.array(args.len());
        let mut items = Lookahead::new(args);
        while let Some(item) = items.next(|item| sketch.grid.locate(item)) {
            reply.integer(sketch.estimate(item).into());
        }
        Ok(())
    },
    ..INITBYDIM
};

const MERGE: Command = Command {
    name: "cms.merge",
    syntax: "destination numkeys source [source ...] [WEIGHTS weight [weight ...]]",
    summary: "Sets a count-min sketch to the weighted sum of others of its size.",
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::Update), Keys::Counted { count_at: 2, access: Access::Read }],
    run: merge,
    ..INITBYDIM
};

fn merge(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let destination = args.key()?;
    let CountMin(old) = cx.read(destination)?.ok_or(NOT_FOUND)?;
    let shape = (old.grid.width, old.grid.depth);
    let len = old.grid.cells.len();
    let (keys, weights) = merge_arguments(args)?;
    check_headroom(cx, len)?;
    let term = |entry, weight| {
        let entry: &Entry = Option::ok_or(entry, NOT_FOUND)?;
        let CountMin(source) = entry.object().ok_or(Error::WRONG_TYPE)?;
        let fits = (source.grid.width, source.grid.depth) == shape;
        fits.then_some((&**source, weight)).ok_or(Error::fixed("CMS: width/depth is not equal"))
    };
    let sources = cx.lookup_all(&keys).into_iter().zip(weights);
    let terms: Vec<_> =
        sources.map(|(entry, weight)| term(entry, weight)).collect::<Result<_, _>>()?;
    let sum = Sketch::weighted_sum(&terms).ok_or(Error::fixed("CMS: MERGE overflow"))?;
    cx.update(destination, Event::SILENT, |CountMin(sketch)| {
        **sketch = sum;
        Ok(Change::Made(()))
    })?;
    reply.ok();
    Ok(())
}

/// The sources and their weights.
fn merge_arguments(mut args: Args) -> Result<(Vec<Key>, Vec<i64>), Error> {
    let count = args.integer_in(.., Error::fixed("CMS: invalid numkeys"))?;
    if count <= 0 {
        return Err(Error::fixed("CMS: Number of keys must be positive"));
    }
    let count = count as usize;
    if args.len() == count {
        return Ok((args.keys(count)?, vec![1; count]));
    }
    if !args.clone().any(|word| word.eq_ignore_ascii_case(b"WEIGHTS")) {
        return Err(Error::fixed("CMS: wrong number of keys"));
    }
    let keys = args.keys(count).ok().filter(|_| args.keyword("WEIGHTS") && args.len() == count);
    let keys = keys.ok_or(Error::fixed("CMS: wrong number of keys/weights"))?;
    let weights =
        (0..count).map(|_| args.integer_in(.., Error::fixed("CMS: invalid weight value")));
    Ok((keys, weights.collect::<Result<_, _>>()?))
}

const INFO: Command = Command {
    name: "cms.info",
    syntax: "key",
    summary: "Returns the size of a count-min sketch and the sum of its increments.",
    arity: Arity::Exactly(2),
    run: |cx, mut args, reply| {
        let CountMin(sketch) = cx.read(args.key()?)?.ok_or(NOT_FOUND)?;
        let facts = [
            ("width", sketch.grid.width.into()),
            ("depth", sketch.grid.depth.into()),
            ("count", sketch.total),
        ];
        reply_facts(reply, &facts);
        Ok(())
    },
    ..QUERY
};
