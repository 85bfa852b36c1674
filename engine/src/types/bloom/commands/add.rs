//! Making filters and adding to them.

use std::ops::RangeInclusive;

use pinion_resp::Reply;
use pinion_resp::number::format_f64;

use super::{GROUP, NOT_FOUND};
use crate::commands::support::first_key;
use crate::types::bloom::{Bloom, Refusal};
use crate::types::sketch::{self, ItemErrors, Lookahead, check_headroom};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Key,
};

pub const COMMANDS: &[Command] = &[RESERVE, ADD, MADD, INSERT];

const CAPACITIES: RangeInclusive<i64> = 1..=1 << 30;
const EXPANSIONS: RangeInclusive<i64> = 0..=32_768;
/// A higher rate is taken as this.
const MAX_ERROR_RATE: f64 = 0.25;
/// What BF.RESERVE stores for a NONSCALING filter. It takes no other beside that word.
const UNUSED_EXPANSION: i64 = 2;

/// How to make a filter that is missing.
#[derive(Clone, Copy)]
struct Design {
    capacity: i64,
    error_rate: f64,
    expansion: i64,
    scales: bool,
}

impl Design {
    fn configured(cx: &Context) -> Self {
        let defaults = &cx.settings().filters;
        Self {
            capacity: defaults.bloom_capacity.into(),
            error_rate: defaults.bloom_error_rate,
            expansion: defaults.bloom_expansion.into(),
            scales: true,
        }
    }

    /// Records a BF.INSERT that leaves nothing to the settings.
    fn record_insertion(self, cx: &mut Context, key: Key, items: Args) {
        cx.effect_with(|effect| {
            effect.array(9 + usize::from(!self.scales) + items.len());
            effect.bulk("BF.INSERT");
            effect.bulk(key.name);
            effect.bulk("CAPACITY");
            effect.bulk_integer(self.capacity);
            effect.bulk("ERROR");
            effect.bulk(format_f64(self.error_rate));
            effect.bulk("EXPANSION");
            effect.bulk_integer(self.expansion);
            if !self.scales {
                effect.bulk("NONSCALING");
            }
            effect.bulk("ITEMS");
            items.for_each(|item| effect.bulk(item));
        });
    }

    fn create(self, cx: &mut Context, key: Key) -> CommandResult {
        let error_rate = self.error_rate.min(MAX_ERROR_RATE);
        let scales = self.scales && self.expansion > 0;
        let filter = Bloom::new(self.capacity as u64, error_rate, self.expansion as u32, scales)
            .map_err(|refusal| Error::new(format_args!("could not create filter: {refusal}")))?;
        check_headroom(cx, filter.byte_len())?;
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
    let design = reserve_design(args.clone(), Design::configured(cx))?;
    if cx.read::<Bloom>(key)?.is_some() {
        return Err(Error::fixed("ERR item exists"));
    }
    design.create(cx, key)?;
    if design.scales {
        let expansion = design.expansion.to_string();
        let [error_rate, capacity] = [args.bytes()?, args.bytes()?];
        let option = b"EXPANSION";
        cx.effect(&[b"BF.RESERVE", key.name, error_rate, capacity, option, expansion.as_bytes()]);
    }
    reply.ok();
    Ok(())
}

fn reserve_design(mut args: Args, configured: Design) -> Result<Design, Error> {
    let error_rate = args.float().map_err(|_| Error::new("bad error rate"))?;
    if !is_error_rate(error_rate) {
        return Err(Error::new("error rate must be in the range (0.000000, 1.000000)"));
    }
    let capacity = bounded_integer(&mut args, "capacity", CAPACITIES)?;
    let mut expansion = None;
    let mut scales = true;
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
    let expansion =
        expansion.unwrap_or(if scales { configured.expansion } else { UNUSED_EXPANSION });
    Ok(Design { capacity, error_rate, expansion, scales })
}

fn bounded_integer(args: &mut Args, name: &str, range: RangeInclusive<i64>) -> Result<i64, Error> {
    let not_integer = Error::new(format_args!("bad {name}"));
    sketch::bounded_integer(args, range, not_integer, &format!("ERR {name}"))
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
    let key = args.key()?;
    let item = args.clone().bytes()?;
    let is_new = change_filter(cx, key, Some(Design::configured(cx)), args, |filter| {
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
    run: |cx, mut args, reply| add_all(cx, args.key()?, Some(Design::configured(cx)), args, reply),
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
    let key = args.key()?;
    let mut design = Design::configured(cx);
    let mut creates = true;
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
    let errors = ItemErrors::of(cx);
    change_filter(cx, key, design, items.clone(), |filter| {
        let array = reply.defer();
        let count_before = filter.count();
        let mut answered = 0;
        let mut items = Lookahead::new(items);
        while let Some(&item) = items.next(|item| filter.locate(item)) {
            let outcome = filter.insert_hashed(item);
            answered += 1;
            match outcome {
                Ok(is_new) => reply.boolean(is_new),
                Err(refusal) => errors.write(reply, &insertion_error(refusal)),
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
    items: Args,
    change: impl FnOnce(&mut Bloom) -> Result<Change<R>, Error>,
) -> Result<R, Error> {
    if let Some(design) = design
        && cx.peek(key).is_none()
    {
        design.create(cx, key)?;
        design.record_insertion(cx, key, items);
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
