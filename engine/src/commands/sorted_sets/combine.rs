//! The commands for unions, intersections and differences.

use pinion_resp::Reply;

use super::algebra::{Aggregate, Input, Operation, Source, intersection};
use super::{Layout, READER};
use crate::commands::support::first_key;
use crate::types::SortedSet;
use crate::types::sorted_set::Element;
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Event, Flag, Keys};

pub const COMMANDS: &[Command] =
    &[ZUNION, ZINTER, ZDIFF, ZUNIONSTORE, ZINTERSTORE, ZDIFFSTORE, ZINTERCARD];

const AGGREGATES: &[(&str, Aggregate)] = &[
    ("SUM", Aggregate::Sum),
    ("MIN", Aggregate::Min),
    ("MAX", Aggregate::Max),
    ("COUNT", Aggregate::Count),
];

/// Takes `numkeys` and the keys, and reads them. Their types are checked before any option.
fn read_inputs<'a>(cx: &'a mut Context, args: &mut Args) -> Result<Vec<Input<'a>>, Error> {
    let Ok(count @ 1..) = usize::try_from(args.integer()?) else {
        let name = args.command().name;
        return Err(Error::new(format_args!(
            "at least 1 input key is needed for '{name}' command"
        )));
    };
    let entries = cx.lookup_all(&args.keys(count)?).into_iter();
    entries.map(|entry| Ok(Input { source: Source::of(entry)?, weight: 1.0 })).collect()
}

/// Takes the remaining arguments and combines the inputs as they say. WITHSCORES is allowed if
/// there is a place to note it. The weights' positions in the request are added to `weights`.
fn combine<'a>(
    cx: &'a mut Context,
    args: &mut Args,
    operation: Operation,
    mut with_scores: Option<&mut bool>,
    weights: &mut Vec<usize>,
) -> Result<(Vec<Element<'a>>, Aggregate), Error> {
    let (mut inputs, mut aggregate) = (read_inputs(cx, args)?, Aggregate::Sum);
    let is_weighted = operation != Operation::Difference;
    while !args.is_done() {
        if is_weighted && args.len() > inputs.len() && args.keyword("WEIGHTS") {
            for input in &mut inputs {
                weights.push(args.next_position());
                let weight = args.float();
                input.weight =
                    weight.map_err(|_| Error::fixed("ERR weight value is not a float"))?;
            }
        } else if is_weighted && args.keyword("AGGREGATE") {
            aggregate = args.choice(AGGREGATES).ok_or(Error::SYNTAX)?;
        } else if let Some(with_scores) = &mut with_scores
            && args.keyword("WITHSCORES")
        {
            **with_scores = true;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    Ok((operation.apply(&mut inputs, aggregate), aggregate))
}

const ZUNION: Command = Command {
    name: "zunion",
    syntax: "numkeys key [key ...] [WEIGHTS weight [weight ...]] \
        [AGGREGATE SUM | MIN | MAX | COUNT] [WITHSCORES]",
    summary: "Returns the members that are in any of several sets or sorted sets.",
    arity: Arity::AtLeast(3),
    keys: &[Keys::Counted { count_at: 1, access: Access::Read }],
    run: |cx, args, reply| show(cx, args, reply, Operation::Union),
    ..READER
};

const ZINTER: Command = Command {
    name: "zinter",
    summary: "Returns the members that are in all of several sets or sorted sets.",
    run: |cx, args, reply| show(cx, args, reply, Operation::Intersection),
    ..ZUNION
};

const ZDIFF: Command = Command {
    name: "zdiff",
    syntax: "numkeys key [key ...] [WITHSCORES]",
    summary: "Returns the members that are in the first set or sorted set and in none of the rest.",
    run: |cx, args, reply| show(cx, args, reply, Operation::Difference),
    ..ZUNION
};

fn show(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    operation: Operation,
) -> CommandResult {
    let mut with_scores = false;
    let (mut elements, _) =
        combine(cx, &mut args, operation, Some(&mut with_scores), &mut Vec::new())?;
    elements.sort_unstable_by(Element::order);
    Layout::of(with_scores, reply).write(reply, elements.into_iter());
    Ok(())
}

const ZUNIONSTORE: Command = Command {
    name: "zunionstore",
    syntax: "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] \
        [AGGREGATE SUM | MIN | MAX | COUNT]",
    summary: "Stores the members that are in any of several sets or sorted sets.",
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::Overwrite), Keys::Counted { count_at: 2, access: Access::Read }],
    flags: &[Flag::Write, Flag::DenyOom],
    run: |cx, args, reply| store(cx, args, reply, Operation::Union),
    ..READER
};

const ZINTERSTORE: Command = Command {
    name: "zinterstore",
    summary: "Stores the members that are in all of several sets or sorted sets.",
    run: |cx, args, reply| store(cx, args, reply, Operation::Intersection),
    ..ZUNIONSTORE
};

const ZDIFFSTORE: Command = Command {
    name: "zdiffstore",
    syntax: "destination numkeys key [key ...]",
    summary: "Stores the members that are in the first set or sorted set and in none of the rest.",
    run: |cx, args, reply| store(cx, args, reply, Operation::Difference),
    ..ZUNIONSTORE
};

fn store(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    operation: Operation,
) -> CommandResult {
    let (destination, limits) = (args.key()?, cx.settings().sorted_set);
    let mut weights = Vec::new();
    let (result, aggregate) = combine(cx, &mut args, operation, None, &mut weights)?;
    let stored = SortedSet::from_distinct(result, limits);
    reply.count(stored.len());
    let event = Event::sorted_set(args.command().name);
    if aggregate == Aggregate::Count {
        // Only Redis 8.8 could repeat the request.
        super::store_as_effect(cx, destination, stored, event);
    } else {
        cx.store(destination, stored, event);
        super::portable_effect(cx, &args, weights.into_iter());
    }
    Ok(())
}

const ZINTERCARD: Command = Command {
    name: "zintercard",
    syntax: "numkeys key [key ...] [LIMIT limit]",
    summary: "Counts the members that are in all of several sets or sorted sets.",
    run: zintercard,
    ..ZUNION
};

fn zintercard(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let mut inputs = read_inputs(cx, &mut args)?;
    let limit = args.cardinality_limit()?;
    reply.count(intersection(&mut inputs, Aggregate::Sum).take(limit).count());
    Ok(())
}
