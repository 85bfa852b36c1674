//! Making filters and adding to them.

use std::ops::RangeInclusive;

use pinion_resp::Reply;

use super::{GROUP, NOT_FOUND};
use crate::commands::support::first_key;
use crate::types::bloom::{Bloom, Refusal};
use crate::{
    Access, Args, Arity, CallerFlags, Change, Command, CommandResult, Context, Error, Event, Flag,
    Key, headroom,
};

pub const COMMANDS: &[Command] = &[RESERVE, ADD, MADD, INSERT];

const CAPACITIES: RangeInclusive<i64> = 1..=1 << 30;
const EXPANSIONS: RangeInclusive<i64> = 0..=32_768;
/// A higher rate is taken as this.
const MAX_ERROR_RATE: f64 = 0.25;

/// How to make a filter that is missing.
#[derive(Clone, Copy)]
struct Design {
    capacity: i64,
    error_rate: f64,
    expansion: i64,
    scales: bool,
}

impl Design {
    const DEFAULT: Self = Self { capacity: 100, error_rate: 0.01, expansion: 2, scales: true };

    fn create(self, cx: &mut Context, key: Key) -> CommandResult {
        let (error_rate, scales) =
            (self.error_rate.min(MAX_ERROR_RATE), self.scales && self.expansion > 0);
        let filter = Bloom::new(self.capacity as u64, error_rate, self.expansion as u32, scales)
            .map_err(|refusal| Error::new(format_args!("could not create filter: {refusal}")))?;
        if !cx.caller.is(CallerFlags::REPLAY) {
            headroom::check(filter.byte_len())?;
        }
        cx.store(key, filter, Event::SILENT);
        Ok(())
    }
}

fn is_error_rate(rate: f64) -> bool {
    rate > 0.0 && rate < 1.0
}

const RESERVE: Command = Command {
    name: "bf.reserve",
    syntax: "key error-rate capacity [EXPANSION expansion] [NONSCALING]",
    summary: "Creates an empty Bloom filter.",
    group: GROUP,
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::Insert)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: reserve,
    ..Command::BASE
};

fn reserve(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.len() > 6 {
        return Err(args.wrong_arity());
    }
    let key = args.key()?;
    let design = reserve_design(args)?;
    if cx.read::<Bloom>(key)?.is_some() {
        return Err(Error::fixed("ERR item exists"));
    }
    design.create(cx, key)?;
    reply.ok();
    Ok(())
}

fn reserve_design(mut args: Args) -> Result<Design, Error> {
    let error_rate = args.float().map_err(|_| Error::new("bad error rate"))?;
    if !is_error_rate(error_rate) {
        return Err(Error::new("error rate must be in the range (0.000000, 1.000000)"));
    }
    let capacity = bounded_integer(&mut args, "capacity", CAPACITIES)?;
    let (mut expansion, mut scales) = (None, true);
    while !args.is_done() {
        if args.keyword("NONSCALING") {
            scales = false;
        } else if !args.keyword("EXPANSION") {
            return Err(Error::SYNTAX);
        } else if args.is_done() {
            return Err(Error::new("no expansion"));
        } else {
            expansion = Some(bounded_integer(&mut args, "expansion", EXPANSIONS)?);
        }
    }
    if !scales && expansion > Some(0) {
        return Err(Error::fixed("Nonscaling filters cannot expand"));
    }
    let expansion = expansion.unwrap_or(Design::DEFAULT.expansion);
    Ok(Design { capacity, error_rate, expansion, scales })
}

fn bounded_integer(args: &mut Args, name: &str, range: RangeInclusive<i64>) -> Result<i64, Error> {
    let value = args.integer().map_err(|_| Error::new(format_args!("bad {name}")))?;
    if !range.contains(&value) {
        let (min, max) = range.into_inner();
        return Err(Error::new(format_args!("{name} must be in the range [{min}, {max}]")));
    }
    Ok(value)
}

const ADD: Command = Command {
    name: "bf.add",
    syntax: "key item",
    summary: "Adds an item to a Bloom filter, and returns whether it was new.",
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::ReadInsert)],
    run: add,
    ..RESERVE
};

fn add(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, item) = (args.key()?, args.bytes()?);
    let is_new = change_filter(cx, key, Some(Design::DEFAULT), |filter| {
        let is_new = filter.insert(item).map_err(insertion_error)?;
        Ok(Change::when(is_new, is_new))
    })?;
    reply.boolean(is_new);
    Ok(())
}

const MADD: Command = Command {
    name: "bf.madd",
    syntax: "key item [item ...]",
    summary: "Adds items to a Bloom filter, and returns for each whether it was new.",
    arity: Arity::AtLeast(3),
    run: |cx, mut args, reply| add_all(cx, args.key()?, Some(Design::DEFAULT), args, reply),
    ..ADD
};

const INSERT: Command = Command {
    name: "bf.insert",
    syntax: "key [CAPACITY capacity] [ERROR error-rate] [EXPANSION expansion] [NOCREATE] \
             [NONSCALING] ITEMS item [item ...]",
    summary: "Adds items to a Bloom filter, which it creates as told if it is missing.",
    arity: Arity::AtLeast(4),
    run: insert,
    ..ADD
};

fn insert(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, mut design, mut creates) = (args.key()?, Design::DEFAULT, true);
    while !args.keyword("ITEMS") {
        if args.keyword("CAPACITY") {
            design.capacity = args.integer_in(CAPACITIES, Error::fixed("Bad capacity"))?;
        } else if args.keyword("ERROR") {
            let rate = args.float().ok().filter(|&rate| is_error_rate(rate));
            design.error_rate = rate.ok_or(Error::fixed("Bad error rate"))?;
        } else if args.keyword("EXPANSION") {
            design.expansion = args.integer_in(EXPANSIONS, Error::fixed("Bad expansion"))?;
        } else if args.keyword("NOCREATE") {
            creates = false;
        } else if args.keyword("NONSCALING") {
            design.scales = false;
        } else {
            return Err(Error::fixed("Unknown argument received"));
        }
        if args.len() < 2 {
            return Err(args.wrong_arity());
        }
    }
    add_all(cx, key, creates.then_some(design), args, reply)
}

/// The reply ends at the first item for which a filter that does not scale has no room.
fn add_all(
    cx: &mut Context,
    key: Key,
    design: Option<Design>,
    items: Args,
    reply: &mut Reply,
) -> CommandResult {
    change_filter(cx, key, design, |filter| {
        let (array, count_before, mut answered) = (reply.defer(), filter.count(), 0);
        for outcome in items.map(|item| filter.insert(item)) {
            answered += 1;
            match outcome {
                Ok(is_new) => reply.boolean(is_new),
                Err(refusal) => reply.error(insertion_error(refusal).text()),
            }
            if outcome == Err(Refusal::Full) {
                break;
            }
        }
        reply.close_array(array, answered);
        Ok(Change::when(filter.count() > count_before, ()))
    })
}

fn change_filter<R>(
    cx: &mut Context,
    key: Key,
    design: Option<Design>,
    change: impl FnOnce(&mut Bloom) -> Result<Change<R>, Error>,
) -> Result<R, Error> {
    if let Some(design) = design
        && cx.peek(key).is_none()
    {
        design.create(cx, key)?;
    }
    let result = cx.update(key, Event::SILENT, change)?.ok_or(NOT_FOUND)?;
    // What is a false positive here may be missing from a RedisBloom replica, whose sizes can differ.
    if !cx.running.changed {
        cx.mark_changed();
    }
    Ok(result)
}

fn insertion_error(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Full => Error::fixed("ERR non scaling filter is full"),
        _ => Error::new(format_args!("problem inserting into filter: {refusal}")),
    }
}
