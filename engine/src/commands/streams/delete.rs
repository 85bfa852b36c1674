//! Deleting entries by id.
//!
//! The effects are XACK and XDEL, which every replica knows.

use pinion_resp::{Reply, Request};

use super::ids::{id_list, parse_id_list, parse_ids};
use super::trim::take_references;
use crate::commands::support::first_key;
use crate::types::Stream;
use crate::types::stream::{Acknowledged, References, StreamId};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Group, Key,
};

pub const COMMANDS: &[Command] = &[XDEL, XDELEX, XACKDEL];

const DELETED_EVENT: Event = Event::stream("xdel");

// What XDELEX and XACKDEL reply for each id.
const NOT_FOUND: i64 = -1;
const DELETED: i64 = 1;
const STILL_REFERENCED: i64 = 2;

const XDEL: Command = Command {
    name: "xdel",
    syntax: "key id [id ...]",
    summary: "Removes entries from a stream.",
    group: Group::Stream,
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::Trim)],
    flags: &[Flag::Write, Flag::Fast],
    run: xdel,
    ..Command::BASE
};

fn xdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let deleted = cx.update(args.key()?, DELETED_EVENT, |stream: &mut Stream| {
        let count = parse_ids(args)?.filter(|&id| stream.log_mut().delete(id)).count();
        Ok(Change::of_elements(count, count))
    })?;
    reply.count(deleted.unwrap_or(0));
    Ok(())
}

const XDELEX: Command = Command {
    name: "xdelex",
    syntax: "key [KEEPREF | DELREF | ACKED] IDS numids id [id ...]",
    summary: "Removes entries from a stream, with regard to the groups that have them pending.",
    arity: Arity::AtLeast(5),
    run: |cx, mut args, reply| delete(cx, args.key()?, None, args, reply),
    ..XDEL
};

const XACKDEL: Command = Command {
    name: "xackdel",
    syntax: "key group [KEEPREF | DELREF | ACKED] IDS numids id [id ...]",
    summary: "Acknowledges pending entries and removes them from the stream.",
    arity: Arity::AtLeast(6),
    keys: &[first_key(Access::UpdateTrim)],
    run: |cx, mut args, reply| delete(cx, args.key()?, Some(args.bytes()?), args, reply),
    ..XDEL
};

fn parse<'a>(cx: &Context, mut args: Args<'a>) -> Result<(References, Request<'a>), Error> {
    let mut references = None;
    let mut ids = None;
    while !args.is_done() {
        if args.len() >= 2 && args.keyword("IDS") {
            ids = Some(id_list(
                &mut args,
                Error::fixed("ERR Number of IDs must be a positive integer"),
                Error::fixed("ERR The `numids` parameter must match the number of arguments"),
            )?);
        } else if !take_references(&mut args, &mut references) {
            return Err(Error::SYNTAX);
        }
    }
    cx.note_replay_of_redis_8();
    Ok((references.unwrap_or_default(), ids.ok_or(Error::fixed("ERR IDS option is required"))?))
}

/// With a `group`, only its pending entries are considered, and it acknowledges them first.
fn delete(
    cx: &mut Context,
    key: Key,
    group: Option<&[u8]>,
    args: Args,
    reply: &mut Reply,
) -> CommandResult {
    // A wrong type is reported before bad arguments, and a missing key after them.
    let parsed = parse(cx, args);
    let outcome = cx.update(key, DELETED_EVENT, |stream: &mut Stream| {
        let (references, words) = parsed.clone()?;
        if group.is_some_and(|name| stream.group(name).is_none()) {
            return Ok(Change::None(None));
        }
        let outcome = Outcome::of_deleting(stream, group, references, parse_id_list(words)?, reply);
        Ok(Change::when(!outcome.deleted.is_empty(), Some(outcome)))
    })?;
    let Some(outcome) = outcome.flatten() else {
        let (_, words) = parsed?;
        reply.array(words.len());
        words.iter().for_each(|_| reply.integer(NOT_FOUND));
        return Ok(());
    };
    let dropped = outcome.dropped.iter().map(|(_, ids)| ids.len()).sum();
    let changes = outcome.acknowledged.len().max(outcome.deleted.len()).max(dropped);
    if changes > 0 {
        if outcome.deleted.is_empty() {
            cx.mark_changed();
        }
        cx.recount_change(key, changes);
    }
    if let Some(group) = group {
        cx.effects_on_ids(&[b"XACK", key.name, group], &outcome.acknowledged);
    }
    cx.acknowledgement_effects(key, &outcome.dropped);
    cx.effects_on_ids(&[b"XDEL", key.name], &outcome.deleted);
    Ok(())
}

#[derive(Default)]
struct Outcome {
    /// In the caller's group.
    acknowledged: Vec<StreamId>,
    /// By DELREF.
    dropped: Acknowledged,
    deleted: Vec<StreamId>,
}

impl Outcome {
    fn of_deleting(
        stream: &mut Stream,
        group: Option<&[u8]>,
        references: References,
        ids: Vec<StreamId>,
        reply: &mut Reply,
    ) -> Self {
        let mut outcome = Self::default();
        reply.array(ids.len());
        for &id in &ids {
            reply.integer(outcome.delete(stream, group, references, id));
        }
        if references == References::Delete {
            let ids = if group.is_some() { &outcome.acknowledged } else { &ids };
            outcome.dropped = stream.drop_references(ids);
        }
        outcome
    }

    fn delete(
        &mut self,
        stream: &mut Stream,
        group: Option<&[u8]>,
        references: References,
        id: StreamId,
    ) -> i64 {
        if let Some(name) = group {
            if !stream.group_mut(name).is_some_and(|(group, _)| group.acknowledge(id)) {
                return NOT_FOUND;
            }
            self.acknowledged.push(id);
        }
        if references == References::Respect && stream.is_referenced(id) {
            return STILL_REFERENCED;
        }
        let existed = stream.log_mut().delete(id);
        self.deleted.extend(existed.then_some(id));
        // An entry that was pending counts as deleted even if it had gone already.
        if existed || group.is_some() { DELETED } else { NOT_FOUND }
    }
}
