//! Removing members by name or by range.

use pinion_resp::Reply;

use super::bounds::{Bounds, By};
use crate::commands::support::first_key;
use crate::types::SortedSet;
use crate::types::sorted_set::Direction;
use crate::{Access, Args, Arity, Change, Command, CommandResult, Context, Event, Flag, Group};

pub const COMMANDS: &[Command] = &[ZREM, ZREMRANGEBYRANK, ZREMRANGEBYSCORE, ZREMRANGEBYLEX];

const ZREM: Command = Command {
    name: "zrem",
    syntax: "key member [member ...]",
    summary: "Removes members from a sorted set.",
    group: Group::SortedSet,
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Trim)],
    flags: &[Flag::Write, Flag::Fast],
    run: zrem,
    ..Command::BASE
};

fn zrem(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let removed = cx.update(args.key()?, Event::sorted_set("zrem"), |set: &mut SortedSet| {
        let removed = args.filter(|member| set.remove(member)).count();
        Ok(Change::of_elements(removed, removed))
    })?;
    reply.count(removed.unwrap_or(0));
    Ok(())
}

const ZREMRANGEBYRANK: Command = Command {
    name: "zremrangebyrank",
    syntax: "key start stop",
    summary: "Removes the members within a range of indexes.",
    arity: Arity::Exactly(4),
    flags: &[Flag::Write],
    run: |cx, args, reply| remove_range(cx, args, reply, By::Rank),
    ..ZREM
};

const ZREMRANGEBYSCORE: Command = Command {
    name: "zremrangebyscore",
    syntax: "key min max",
    summary: "Removes the members within a range of scores.",
    run: |cx, args, reply| remove_range(cx, args, reply, By::Score),
    ..ZREMRANGEBYRANK
};

const ZREMRANGEBYLEX: Command = Command {
    name: "zremrangebylex",
    summary: "Removes the members within a range of names, where all scores are equal.",
    run: |cx, args, reply| remove_range(cx, args, reply, By::Lex),
    ..ZREMRANGEBYSCORE
};

fn remove_range(cx: &mut Context, mut args: Args, reply: &mut Reply, by: By) -> CommandResult {
    let (key, bounds) = (args.key()?, Bounds::parse(&mut args, by, Direction::Rising)?);
    let (mut ranks, mut is_repeatable) = (0..0, true);
    cx.update(key, Event::sorted_set(args.command().name), |set: &mut SortedSet| {
        ranks = bounds.ranks(set);
        if ranks.is_empty() {
            return Ok(Change::None(()));
        }
        is_repeatable = bounds.is_repeatable(set);
        set.remove_range(ranks.clone());
        Ok(Change::Counted(ranks.len(), ()))
    })?;
    reply.count(ranks.len());
    if !is_repeatable {
        super::rank_effect(cx, &[b"ZREMRANGEBYRANK", key.name], ranks);
    }
    Ok(())
}
