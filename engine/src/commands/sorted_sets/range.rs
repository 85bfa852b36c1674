//! ZRANGE, its older forms, and ZRANGESTORE.

use std::ops::Range;

use pinion_resp::Reply;

use super::bounds::{Bounds, By};
use super::{Layout, READER};
use crate::commands::support::first_key;
use crate::types::SortedSet;
use crate::types::sorted_set::Direction::{self, Falling, Rising};
use crate::{
    Access, Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Event, Flag, Keys,
};

pub const COMMANDS: &[Command] =
    &[ZRANGE, ZREVRANGE, ZRANGEBYSCORE, ZREVRANGEBYSCORE, ZRANGEBYLEX, ZREVRANGEBYLEX, ZRANGESTORE];

/// Which command's options a query takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Range,
    Store,
    /// One whose name says what BYSCORE, BYLEX and REV otherwise would.
    Named(By, Direction),
}

struct Query<'a> {
    bounds: Bounds<'a>,
    direction: Direction,
    /// The indexes that LIMIT keeps of those within the bounds.
    window: Range<usize>,
    /// Valkey then selects nothing or counts from the end, depending on how it holds the set.
    has_negative_offset: bool,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// Takes the arguments after the keys.
    fn parse(mut args: Args<'a>, form: Form) -> Result<Self, Error> {
        let mut bounds = args.clone();
        args.nth(1);
        let (mut by, mut direction) = match form {
            Form::Named(by, direction) => (Some(by), Some(direction)),
            Form::Range | Form::Store => (None, None),
        };
        let (mut offset, mut count, mut with_scores) = (0, -1, false);
        while !args.is_done() {
            if form != Form::Store && args.keyword("WITHSCORES") {
                with_scores = true;
            } else if args.len() > 2 && args.keyword("LIMIT") {
                (offset, count) = (args.integer()?, args.integer()?);
            } else if direction.is_none() && args.keyword("REV") {
                direction = Some(Falling);
            } else {
                let chosen = args.choice(&[("BYSCORE", By::Score), ("BYLEX", By::Lex)]);
                by = Some(chosen.filter(|_| by.is_none()).ok_or(Error::SYNTAX)?);
            }
        }
        let (by, direction) = (by.unwrap_or(By::Rank), direction.unwrap_or(Rising));
        let window = window(by, offset, count)?;
        if with_scores && by == By::Lex {
            return Err(Error::fixed(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        let bounds = Bounds::parse(&mut bounds, by, direction)?;
        let has_negative_offset = offset < 0 && by != By::Rank;
        Ok(Self { bounds, direction, window, has_negative_offset, with_scores })
    }

    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        self.direction.ranks(self.bounds.ranks(set), self.window.clone())
    }
}

/// The indexes that `LIMIT offset count` keeps. A negative count means all.
fn window(by: By, offset: i64, count: i64) -> Result<Range<usize>, Error> {
    match (by, count) {
        (By::Rank, -1) => Ok(0..usize::MAX),
        (By::Rank, _) => Err(Error::fixed(
            "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
        )),
        _ => {
            let [offset, count] = [offset, count].map(|n| usize::try_from(n).unwrap_or(usize::MAX));
            Ok(offset..offset.saturating_add(count))
        }
    }
}

const ZRANGE: Command = Command {
    name: "zrange",
    syntax: "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
    summary: "Returns the members within a range of indexes, scores or names.",
    arity: Arity::AtLeast(4),
    run: |cx, args, reply| range(cx, args, reply, Form::Range),
    ..READER
};

const ZREVRANGE: Command = Command {
    name: "zrevrange",
    syntax: "key start stop [WITHSCORES]",
    summary: "Returns the members within a range of indexes, counted from the highest score.",
    run: |cx, args, reply| range(cx, args, reply, Form::Named(By::Rank, Falling)),
    ..ZRANGE
};

const ZRANGEBYSCORE: Command = Command {
    name: "zrangebyscore",
    syntax: "key min max [WITHSCORES] [LIMIT offset count]",
    summary: "Returns the members within a range of scores.",
    run: |cx, args, reply| range(cx, args, reply, Form::Named(By::Score, Rising)),
    ..ZRANGE
};

const ZREVRANGEBYSCORE: Command = Command {
    name: "zrevrangebyscore",
    syntax: "key max min [WITHSCORES] [LIMIT offset count]",
    summary: "Returns the members within a range of scores, from the highest.",
    run: |cx, args, reply| range(cx, args, reply, Form::Named(By::Score, Falling)),
    ..ZRANGE
};

const ZRANGEBYLEX: Command = Command {
    name: "zrangebylex",
    syntax: "key min max [LIMIT offset count]",
    summary: "Returns the members within a range of names, where all scores are equal.",
    run: |cx, args, reply| range(cx, args, reply, Form::Named(By::Lex, Rising)),
    ..ZRANGE
};

const ZREVRANGEBYLEX: Command = Command {
    name: "zrevrangebylex",
    syntax: "key max min [LIMIT offset count]",
    summary: "Returns the members within a range of names, last first, where all scores are equal.",
    run: |cx, args, reply| range(cx, args, reply, Form::Named(By::Lex, Falling)),
    ..ZRANGE
};

fn range(cx: &mut Context, mut args: Args, reply: &mut Reply, form: Form) -> CommandResult {
    let (key, query) = (args.key()?, Query::parse(args, form)?);
    let layout = Layout::of(query.with_scores, reply);
    match cx.read::<SortedSet>(key)? {
        Some(set) => layout.write(reply, set.range(query.ranks(set), query.direction)),
        None => reply.array(0),
    }
    Ok(())
}

const ZRANGESTORE: Command = Command {
    name: "zrangestore",
    syntax: "dst src min max [BYSCORE | BYLEX] [REV] [LIMIT offset count]",
    summary: "Stores the members within a range as another sorted set.",
    arity: Arity::AtLeast(5),
    keys: &[first_key(Access::Overwrite), Keys::One { position: 2, access: Access::Read }],
    flags: &[Flag::Write, Flag::DenyOom],
    run: zrangestore,
    ..READER
};

fn zrangestore(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (destination, source, query) = (args.key()?, args.key()?, Query::parse(args, Form::Store)?);
    if query.has_negative_offset && cx.caller.is(CallerFlags::FROM_OTHER) {
        return Err(Error::fixed(
            "NOREPLAY what this master has stored for ZRANGESTORE with a negative LIMIT offset is unknown",
        ));
    }
    let (limits, missing) = (cx.settings().sorted_set, SortedSet::default());
    let set = cx.read(source)?.unwrap_or(&missing);
    let (ranks, is_repeatable) = (query.ranks(set), query.bounds.is_repeatable(set));
    let stored = SortedSet::from_distinct(set.range(ranks.clone(), Rising).collect(), limits);
    reply.count(stored.len());
    cx.store(destination, stored, Event::sorted_set("zrangestore"));
    if !is_repeatable || query.has_negative_offset {
        super::rank_effect(cx, &[b"ZRANGESTORE", destination.name, source.name], ranks);
    }
    Ok(())
}
