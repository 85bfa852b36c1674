//! Listing and acknowledging pending entries.

use pinion_resp::Reply;

use super::ids::{parse_ids, parse_interval};
use super::replies::reply_each;
use crate::commands::support::first_key;
use crate::types::stream::{ConsumerGroup, Pending, StreamId};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag, Group};

pub const COMMANDS: &[Command] = &[XACK, XPENDING];

const XACK: Command = Command {
    name: "xack",
    syntax: "key group id [id ...]",
    summary: "Removes entries from a group's pending ones.",
    group: Group::Stream,
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::Fast],
    run: xack,
    ..Command::BASE
};

fn xack(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, name) = (args.key()?, args.bytes()?);
    let count = cx.update_bookkeeping(key, |stream| {
        let Some((group, _)) = stream.group_mut(name) else { return Ok(0) };
        Ok(parse_ids(args)?.filter(|&id| group.acknowledge(id)).count())
    })?;
    let count = count.unwrap_or(0);
    if count > 0 {
        cx.mark_changed();
        cx.recount_change(key, count);
    }
    reply.count(count);
    Ok(())
}

const XPENDING: Command = Command {
    name: "xpending",
    syntax: "key group [[IDLE min-idle-time] start end count [consumer]]",
    summary: "Sums up or lists the entries that a group has delivered without acknowledgement.",
    group: Group::Stream,
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    run: xpending,
    ..Command::BASE
};

fn xpending(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, name, now_ms) = (args.key()?, args.bytes()?, cx.now_ms());
    match args.len() {
        0 => {
            reply_summary(reply, cx.consumer_group(key, name)?);
            return Ok(());
        }
        3..=6 => {}
        _ => return Err(Error::SYNTAX),
    }
    let min_idle_ms = if args.keyword("IDLE") { args.integer()? } else { 0 };
    let (start, end, count) = (args.bytes()?, args.bytes()?, args.integer()?.max(0) as usize);
    let (ids, group) = (parse_interval(start, end)?, cx.consumer_group(key, name)?);
    let pending: &mut dyn Iterator<Item = (StreamId, &Pending)> = match args.next() {
        Some(consumer) => &mut group.pending_of(consumer, ids),
        None => &mut group.pending_in(ids),
    };
    // A released entry has no idle time, and passes any test of it.
    let idle_ms =
        |pending: &Pending| pending.consumer.as_ref().map(|_| pending.delivery.idle_ms(now_ms));
    let idle = pending.filter(|(_, pending)| idle_ms(pending).is_none_or(|ms| ms >= min_idle_ms));
    reply_each(reply, idle.take(count), |reply, (id, pending)| {
        reply.array(4);
        reply.bulk(id.text());
        reply.bulk(pending.consumer_name());
        reply.integer(idle_ms(pending).unwrap_or(-1));
        reply.integer(pending.delivery.count as i64);
    });
    Ok(())
}

fn reply_summary(reply: &mut Reply, group: &ConsumerGroup) {
    reply.array(4);
    reply.count(group.pending_count());
    for edge in [group.pending().next(), group.pending().next_back()] {
        reply.bulk_or_null(edge.map(|(id, _)| id.text()));
    }
    if group.pending_count() == 0 {
        return reply.null_array();
    }
    let owners = group.consumers().filter(|(_, consumer)| consumer.pending_count() > 0);
    reply_each(reply, owners, |reply, (name, consumer)| {
        reply.array(2);
        reply.bulk(name);
        reply.bulk_integer(consumer.pending_count());
    });
}
