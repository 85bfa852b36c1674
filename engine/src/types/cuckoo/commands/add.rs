//! Making filters and adding to them.

use std::ops::RangeInclusive;

use pinion_resp::Reply;

use super::{EXISTS_ALREADY, GROUP, NOT_FOUND};
use crate::commands::support::first_key;
use crate::types::cuckoo::{Cuckoo, Filter, KnownFull, MAX_EXPANSION, NoRoom, Shape, Trace};
use crate::types::sketch::{Lookahead, bounded_integer, check_headroom};
use crate::{
    Access, Args, Arity, CallerFlags, Change, Command, CommandResult, Context, Error, Event, Flag,
    Key,
};

pub const COMMANDS: &[Command] = &[RESERVE, ADD, ADDNX, INSERT, INSERTNX];

const MAX_CAPACITY: i64 = 1 << 30;
const BAD_CAPACITY: Error = Error::fixed("Bad capacity");

/// How to make a filter that is missing.
#[derive(Clone, Copy)]
struct Design {
    capacity: i64,
    bucket_size: u8,
    max_kicks: u16,
    expansion: u16,
}

impl Design {
    fn configured(cx: &Context) -> Self {
        let defaults = &cx.settings().filters;
        let bucket_size = defaults.cuckoo_bucket_size;
        Self {
            capacity: i64::from(defaults.cuckoo_capacity).max(2 * i64::from(bucket_size)),
            bucket_size,
            max_kicks: defaults.cuckoo_max_kicks,
            expansion: defaults.cuckoo_expansion,
        }
    }

    fn has_valid_capacity(&self) -> bool {
        (2 * i64::from(self.bucket_size)..=MAX_CAPACITY).contains(&self.capacity)
    }

    /// Its effect is a CF.RESERVE that leaves nothing to the settings.
    fn create(self, cx: &mut Context, key: Key) -> CommandResult {
        let shape = Shape {
            bucket_count: (self.capacity as u64 / u64::from(self.bucket_size)).next_power_of_two(),
            bucket_size: self.bucket_size,
            max_kicks: self.max_kicks,
            expansion: if self.expansion == 0 { 0 } else { self.expansion.next_power_of_two() },
        };
        let filter = Filter::empty(shape, 1).ok_or(Error::fixed("ERR Could not create filter"))?;
        check_headroom(cx, filter.slots.len())?;
        cx.store(key, Cuckoo(Box::new(filter)), Event::SILENT);
        cx.effect_with(|effect| {
            effect.array(9);
            effect.bulk("CF.RESERVE");
            effect.bulk(key.name);
            effect.bulk_integer(self.capacity);
            effect.bulk("BUCKETSIZE");
            effect.bulk_integer(self.bucket_size);
            effect.bulk("MAXITERATIONS");
            effect.bulk_integer(self.max_kicks);
            effect.bulk("EXPANSION");
            effect.bulk_integer(self.expansion);
        });
        Ok(())
    }
}

const RESERVE: Command = Command {
    name: "cf.reserve",
    syntax: "key capacity [BUCKETSIZE bucket-size] [MAXITERATIONS max-iterations] \
             [EXPANSION expansion]",
    summary: "Creates an empty cuckoo filter.",
    group: GROUP,
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Insert)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: reserve,
    ..Command::BASE
};

fn reserve(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let key = args.key()?;
    let mut design = Design::configured(cx);
    design.capacity = args.integer_in(.., BAD_CAPACITY)?;
    while !args.is_done() {
        if let Some(size) = option(&mut args, "BUCKETSIZE", 1..=u8::MAX.into())? {
            design.bucket_size = size as u8;
        } else if let Some(kicks) = option(&mut args, "MAXITERATIONS", 1..=u16::MAX.into())? {
            design.max_kicks = kicks as u16;
        } else if let Some(ratio) = option(&mut args, "EXPANSION", 0..=MAX_EXPANSION.into())? {
            design.expansion = ratio as u16;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    if !design.has_valid_capacity() {
        return Err(Error::fixed("Capacity must be in the range [2 * BUCKETSIZE, 1073741824]"));
    }
    if cx.read::<Cuckoo>(key)?.is_some() {
        return Err(EXISTS_ALREADY);
    }
    design.create(cx, key)?;
    reply.ok();
    Ok(())
}

/// Takes an option and its value, if it comes next.
fn option(args: &mut Args, name: &str, range: RangeInclusive<i64>) -> Result<Option<i64>, Error> {
    if !args.keyword(name) {
        return Ok(None);
    }
    let not_integer = Error::coded(format!("Couldn't parse {name}"));
    bounded_integer(args, range, not_integer, &format!("{name}: value")).map(Some)
}

/// Whether an item that seems to be there is added again.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Repeats {
    Add,
    Skip,
}

/// Returns whether the item was added.
#[inline]
fn add_item(
    filter: &mut Filter,
    item: Trace,
    repeats: Repeats,
    known: &mut KnownFull,
) -> Result<bool, NoRoom> {
    if repeats == Repeats::Skip && filter.contains(item) {
        return Ok(false);
    }
    filter.insert(item, known).map(|()| true)
}

const ADD: Command = Command {
    name: "cf.add",
    syntax: "key item",
    summary: "Adds an item to a cuckoo filter, also if it is there already.",
    arity: Arity::Exactly(3),
    keys: &[first_key(Access::ReadInsert)],
    run: |cx, args, reply| add(cx, args, reply, Repeats::Add),
    ..RESERVE
};

const ADDNX: Command = Command {
    name: "cf.addnx",
    summary: "Adds an item to a cuckoo filter unless it seems to be there.",
    run: |cx, args, reply| add(cx, args, reply, Repeats::Skip),
    ..ADD
};

fn add(cx: &mut Context, mut args: Args, reply: &mut Reply, repeats: Repeats) -> CommandResult {
    let key = args.key()?;
    let item = Trace::of(args.bytes()?);
    change_filter(cx, key, Some(Design::configured(cx)), &args, |filter| {
        let outcome = add_item(filter, item, repeats, &mut KnownFull::default());
        let was_added = outcome.map_err(|refusal| match refusal {
            NoRoom::Full => Error::fixed("Filter is full"),
            NoRoom::TooLarge => Error::new("the filter would exceed 2 GiB or 65535 layers"),
        })?;
        reply.boolean(was_added);
        Ok(was_added)
    })
}

const INSERT: Command = Command {
    name: "cf.insert",
    syntax: "key [CAPACITY capacity] [NOCREATE] ITEMS item [item ...]",
    summary: "Adds items to a cuckoo filter, which it creates as told if it is missing.",
    arity: Arity::AtLeast(4),
    run: |cx, args, reply| insert(cx, args, reply, Repeats::Add),
    ..ADD
};

const INSERTNX: Command = Command {
    name: "cf.insertnx",
    summary: "Adds to a cuckoo filter those of the items that do not seem to be there.",
    run: |cx, args, reply| insert(cx, args, reply, Repeats::Skip),
    ..INSERT
};

fn insert(cx: &mut Context, mut args: Args, reply: &mut Reply, repeats: Repeats) -> CommandResult {
    let key = args.key()?;
    let design = insert_options(cx, &mut args)?;
    // In RESP3, CF.INSERT answers with booleans, and has no third value for a full filter.
    let gives_booleans = repeats == Repeats::Add && reply.is_resp3();
    change_filter(cx, key, design, &args, |filter| {
        let mut has_changed = false;
        let mut known = KnownFull::default();
        reply.array(args.len());
        let mut items = Lookahead::new(args.clone());
        while let Some(&item) = items.next(|item| filter.locate(item)) {
            let outcome = add_item(filter, item, repeats, &mut known);
            has_changed |= outcome == Ok(true);
            match gives_booleans {
                true => reply.boolean(outcome.is_ok()),
                false => reply.integer(outcome.map_or(-1, i64::from)),
            }
        }
        Ok(has_changed)
    })
}

/// Reads up to the first item. There is no design under NOCREATE.
fn insert_options(cx: &Context, args: &mut Args) -> Result<Option<Design>, Error> {
    let mut design = Design::configured(cx);
    let mut creates = true;
    while !args.keyword("ITEMS") {
        if args.keyword("CAPACITY") {
            if args.is_done() {
                return Err(args.wrong_arity());
            }
            design.capacity = args.integer_in(.., BAD_CAPACITY)?;
            // The bucket size that was configured when a request was logged is not known, and the
            // filter has been made by then.
            if cx.caller.is(CallerFlags::REPLAY) {
                let least = 2 * i64::from(design.bucket_size);
                design.capacity = design.capacity.max(least);
            }
            if !design.has_valid_capacity() {
                let text = "Capacity must be in the range [cf-bucket-size * 2, 1073741824]";
                return Err(Error::fixed(text));
            }
        } else if args.keyword("NOCREATE") {
            creates = false;
        } else if args.is_done() {
            break;
        } else {
            return Err(Error::fixed("Unknown argument received"));
        }
    }
    if args.is_done() { Err(args.wrong_arity()) } else { Ok(creates.then_some(design)) }
}

/// Makes the filter if it is missing and there is a design. `change` returns whether it added to it.
#[inline]
fn change_filter(
    cx: &mut Context,
    key: Key,
    design: Option<Design>,
    args: &Args,
    mut change: impl FnMut(&mut Filter) -> Result<bool, Error>,
) -> CommandResult {
    // What a master or the log has accepted is not refused.
    let is_replay = cx.caller.is(CallerFlags::REPLAY);
    let max_layers = if is_replay { u32::MAX } else { cx.settings().filters.cuckoo_max_layers };
    let mut update = |cx: &mut Context| {
        cx.update(key, Event::SILENT, |Cuckoo(filter)| {
            if u32::from(filter.layer_count) >= max_layers {
                return Err(Error::fixed("Maximum expansions reached"));
            }
            Ok(Change::when(change(filter)?, ()))
        })
    };
    if update(cx)?.is_some() {
        return Ok(());
    }
    design.ok_or(NOT_FOUND)?.create(cx, key)?;
    update(cx)?;
    // The effect of `create` has taken the place of the request, which must follow it.
    let request = args.request();
    cx.effect_with(|effect| {
        effect.array(request.len());
        effect.bulk(args.command().logged_name(request));
        request.iter().skip(1).for_each(|word| effect.bulk(word));
    });
    Ok(())
}
