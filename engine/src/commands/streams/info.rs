//! XINFO: the state of a stream, its groups and their consumers.

use pinion_resp::Reply;

use super::replies::{no_group, reply_each, reply_entries, reply_entry};
use crate::types::Stream;
use crate::types::stream::{ConsumerGroup, Delivery, Idempotence, Log, Progress, StreamId};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag, Group, Key, Keys};

pub const COMMANDS: &[Command] = &[STREAM, GROUPS, CONSUMERS];

/// How many entries, and how many of each list of pending ones, FULL shows unless told.
const DEFAULT_FULL_COUNT: usize = 10;

const ALL_IDS: std::ops::RangeInclusive<StreamId> = StreamId::MIN..=StreamId::MAX;

fn existing<'a>(cx: &'a mut Context, key: Key) -> Result<&'a Stream, Error> {
    cx.read(key)?.ok_or(Error::NO_SUCH_KEY)
}

/// Writes the key of a map, and returns the reply for its value.
fn field<'a, 'b>(reply: &'a mut Reply<'b>, name: &str) -> &'a mut Reply<'b> {
    reply.bulk(name);
    reply
}

const STREAM: Command = Command {
    name: "xinfo|stream",
    syntax: "key [FULL [COUNT count]]",
    summary: "Describes a stream and, with FULL, its entries, groups and consumers.",
    group: Group::Stream,
    arity: Arity::AtLeast(3),
    keys: &[Keys::One { position: 2, access: Access::Read }],
    flags: &[Flag::ReadOnly],
    run: stream,
    ..Command::BASE
};

fn stream(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (now_ms, retention) = (cx.now_ms(), cx.settings().stream_retention);
    let stream = existing(cx, args.key()?)?;
    let (log, full_count) = (stream.log(), full_count(args)?);
    reply.map(if full_count.is_some() { 15 } else { 16 });
    field(reply, "length").count(log.len());
    field(reply, "radix-tree-keys").count(log.node_count());
    field(reply, "radix-tree-nodes").count(log.node_count() + 1);
    field(reply, "last-generated-id").bulk(log.history().last_id.text());
    field(reply, "max-deleted-entry-id").bulk(log.history().max_deleted_id.text());
    field(reply, "entries-added").integer(log.history().entries_added as i64);
    field(reply, "recorded-first-entry-id").bulk(log.first_id().text());
    reply_idempotence(reply, stream.idempotence().unwrap_or(&Idempotence::new(retention)), now_ms);
    if let Some(count) = full_count {
        reply_entries(field(reply, "entries"), log.range(ALL_IDS).take(count));
        field(reply, "groups").array(stream.groups().len());
        stream.groups().for_each(|(name, group)| reply_full_group(reply, log, name, group, count));
        return Ok(());
    }
    field(reply, "groups").count(stream.groups().len());
    for (name, entry) in [("first-entry", log.first()), ("last-entry", log.last())] {
        match entry {
            Some(entry) => reply_entry(field(reply, name), &entry),
            None => field(reply, name).null(),
        }
    }
    Ok(())
}

/// Writes six fields.
fn reply_idempotence(reply: &mut Reply, records: &Idempotence, now_ms: i64) {
    field(reply, "idmp-duration").integer(records.retention().seconds.into());
    field(reply, "idmp-maxsize").integer(records.retention().messages.into());
    field(reply, "pids-tracked").count(records.live_counts(now_ms).count());
    field(reply, "iids-tracked").count(records.live_counts(now_ms).sum());
    field(reply, "iids-added").integer(records.added as i64);
    field(reply, "iids-duplicates").integer(records.duplicates as i64);
}

/// How many items of each list to show, if FULL is given.
fn full_count(mut args: Args) -> Result<Option<usize>, Error> {
    match args.len() {
        0 => Ok(None),
        1 if args.keyword("FULL") => Ok(Some(DEFAULT_FULL_COUNT)),
        3 if args.keyword("FULL") && args.keyword("COUNT") => Ok(Some(match args.integer()? {
            ..0 => DEFAULT_FULL_COUNT,
            0 => usize::MAX,
            count => count as usize,
        })),
        _ => Err(args.subcommand_syntax()),
    }
}

fn reply_full_group(
    reply: &mut Reply,
    log: &Log,
    name: &[u8],
    group: &ConsumerGroup,
    count: usize,
) {
    reply.map(8);
    field(reply, "name").bulk(name);
    reply_progress(reply, log, group.progress);
    field(reply, "pel-count").count(group.pending_count());
    field(reply, "nacked-count").count(group.released_count());
    reply_each(field(reply, "pending"), group.pending().take(count), |reply, (id, pending)| {
        reply_pending(reply, id, Some(pending.consumer_name()), pending.delivery);
    });
    field(reply, "consumers").array(group.consumers().len());
    for (name, consumer) in group.consumers() {
        reply.map(5);
        field(reply, "name").bulk(name);
        field(reply, "seen-time").integer(consumer.seen_ms);
        field(reply, "active-time").integer(consumer.active_ms.unwrap_or(-1));
        field(reply, "pel-count").count(consumer.pending_count());
        let pending = group.pending_of(name, ALL_IDS).take(count);
        reply_each(field(reply, "pending"), pending, |reply, (id, pending)| {
            reply_pending(reply, id, None, pending.delivery);
        });
    }
}

fn reply_pending(reply: &mut Reply, id: StreamId, consumer: Option<&[u8]>, delivery: Delivery) {
    reply.array(3 + usize::from(consumer.is_some()));
    reply.bulk(id.text());
    if let Some(consumer) = consumer {
        reply.bulk(consumer);
    }
    reply.integer(delivery.time_ms);
    reply.integer(delivery.count as i64);
}

/// Writes three fields.
fn reply_progress(reply: &mut Reply, log: &Log, progress: Progress) {
    field(reply, "last-delivered-id").bulk(progress.last_id.text());
    let entries_read = progress.entries_read.map(|count| count as i64);
    for (name, count) in [("entries-read", entries_read), ("lag", log.lag(progress))] {
        match count {
            Some(count) => field(reply, name).integer(count),
            None => field(reply, name).null(),
        }
    }
}

const GROUPS: Command = Command {
    name: "xinfo|groups",
    syntax: "key",
    summary: "Describes the consumer groups of a stream.",
    arity: Arity::Exactly(3),
    run: groups,
    ..STREAM
};

fn groups(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let stream = existing(cx, args.key()?)?;
    reply.array(stream.groups().len());
    for (name, group) in stream.groups() {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").count(group.consumers().len());
        field(reply, "pending").count(group.pending_count());
        reply_progress(reply, stream.log(), group.progress);
    }
    Ok(())
}

const CONSUMERS: Command = Command {
    name: "xinfo|consumers",
    syntax: "key group",
    summary: "Describes the consumers of a group.",
    arity: Arity::Exactly(4),
    run: consumers,
    ..STREAM
};

fn consumers(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, name, now_ms) = (args.key()?, args.bytes()?, cx.now_ms());
    let group = existing(cx, key)?.group(name).ok_or_else(|| no_group(key, name))?;
    let since = |time_ms: i64| now_ms.saturating_sub(time_ms).max(0);
    reply.array(group.consumers().len());
    for (name, consumer) in group.consumers() {
        reply.map(4);
        field(reply, "name").bulk(name);
        field(reply, "pending").count(consumer.pending_count());
        field(reply, "idle").integer(since(consumer.seen_ms));
        field(reply, "inactive").integer(consumer.active_ms.map_or(-1, since));
    }
    Ok(())
}
