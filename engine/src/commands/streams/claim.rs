//! Handing pending entries to another consumer.

use pinion_resp::Reply;

use super::ids::{parse_id, parse_start};
use super::replies::{error_from, reply_entries, reply_ids};
use super::turn::{Member, Purpose, Turn};
use crate::commands::support::first_key;
use crate::types::stream::{Pending, Progress, StreamId};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag, Group};

pub const COMMANDS: &[Command] = &[XCLAIM, XAUTOCLAIM];

/// How many pending entries XAUTOCLAIM looks at for each that it may return.
const ATTEMPTS_PER_ENTRY: usize = 10;

/// Which entries are claimed, and what becomes of them.
#[derive(Default)]
struct Terms {
    min_idle_ms: i64,
    /// The new time of delivery.
    time_ms: i64,
    retry_count: Option<u64>,
    /// Whether to claim an entry that is not pending.
    force: bool,
    just_id: bool,
}

enum Attempt {
    Claimed,
    /// The entry is no longer in the stream, and now no longer pending.
    Deleted,
    Passed,
}

impl Terms {
    fn attempt(&self, turn: &mut Turn, id: StreamId) -> Attempt {
        if turn.log.get(id).is_none() {
            turn.drop_pending(id);
            return Attempt::Deleted;
        }
        let is_idle = |pending: &Pending| {
            pending.consumer.is_none() || pending.delivery.idle_ms(turn.now_ms) >= self.min_idle_ms
        };
        let count = match turn.group().pending_entry(id) {
            Some(pending) if is_idle(pending) => pending.delivery.count,
            None if self.force => 1,
            _ => return Attempt::Passed,
        };
        let count = self.retry_count.unwrap_or(count.saturating_add(u64::from(!self.just_id)));
        turn.deliver(id, self.time_ms, count);
        Attempt::Claimed
    }

    fn finish(&self, turn: &mut Turn, claimed: &[StreamId], reply: &mut Reply) {
        turn.note_activity();
        if self.just_id {
            reply_ids(reply, claimed);
        } else {
            reply_entries(reply, claimed.iter().filter_map(|&id| turn.log.get(id)));
        }
    }
}

fn member<'a>(args: &mut Args<'a>) -> Result<Member<'a>, Error> {
    Ok(Member { key: args.key()?, group: args.bytes()?, consumer: args.bytes()? })
}

/// An integer argument that errors call `what`.
fn integer(args: &mut Args, what: &str) -> Result<i64, Error> {
    args.integer().map_err(|_| {
        let command = args.command().name.to_ascii_uppercase();
        Error::new(format_args!("Invalid {what} argument for {command}"))
    })
}

const XCLAIM: Command = Command {
    name: "xclaim",
    syntax: "key group consumer min-idle-time id [id ...] [IDLE milliseconds] \
             [TIME unix-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
    summary: "Gives a consumer those of some pending entries that have been idle long enough.",
    group: Group::Stream,
    arity: Arity::AtLeast(6),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::Fast],
    run: xclaim,
    ..Command::BASE
};

fn xclaim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let member = member(&mut args)?;
    cx.consumer_group(member.key, member.group)?;
    let min_idle_ms = integer(&mut args, "min-idle-time")?;
    let mut ids = Vec::new();
    while let Some(Ok(id)) = args.peek().map(parse_id) {
        ids.push(id);
        args.next();
    }
    let (terms, last_id) = claim_options(args, min_idle_ms, cx.now_ms())?;
    cx.consumer_turn(member, Purpose::Claim, |turn| {
        if last_id > turn.group().progress.last_id {
            turn.set_progress(Progress { last_id, ..turn.group().progress });
        }
        ids.retain(|&id| matches!(terms.attempt(turn, id), Attempt::Claimed));
        terms.finish(turn, &ids, reply);
    })
}

/// XCLAIM's options, and its LASTID.
fn claim_options(
    mut args: Args,
    min_idle_ms: i64,
    now_ms: i64,
) -> Result<(Terms, StreamId), Error> {
    let mut terms = Terms { min_idle_ms, time_ms: now_ms, ..Terms::default() };
    let mut last_id = StreamId::MIN;
    while let Some(option) = args.peek() {
        let has_value = args.len() >= 2;
        if args.keyword("FORCE") {
            terms.force = true;
        } else if args.keyword("JUSTID") {
            terms.just_id = true;
        } else if has_value && args.keyword("IDLE") {
            terms.time_ms = now_ms.saturating_sub(integer(&mut args, "IDLE option")?);
        } else if has_value && args.keyword("TIME") {
            terms.time_ms = integer(&mut args, "TIME option")?;
        } else if has_value && args.keyword("RETRYCOUNT") {
            terms.retry_count = u64::try_from(integer(&mut args, "RETRYCOUNT option")?).ok();
        } else if has_value && args.keyword("LASTID") {
            last_id = parse_id(args.bytes()?)?;
        } else {
            return Err(error_from(&[b"ERR Unrecognized XCLAIM option '", option, b"'"]));
        }
    }
    if !(0..=now_ms).contains(&terms.time_ms) {
        terms.time_ms = now_ms;
    }
    Ok((terms, last_id))
}

const XAUTOCLAIM: Command = Command {
    name: "xautoclaim",
    syntax: "key group consumer min-idle-time start [COUNT count] [JUSTID]",
    summary: "Scans a group's pending entries and gives a consumer those idle long enough.",
    keys: &[first_key(Access::Trim)],
    run: xautoclaim,
    ..XCLAIM
};

fn xautoclaim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (member, min_idle_ms) = (member(&mut args)?, integer(&mut args, "min-idle-time")?);
    let (start, mut count) = (parse_start(args.bytes()?)?, 100);
    let mut terms = Terms { min_idle_ms, time_ms: cx.now_ms(), ..Terms::default() };
    while !args.is_done() {
        if args.keyword("COUNT") {
            let error = Error::fixed("ERR COUNT must be > 0");
            count = args.integer_in(1..=i64::MAX / 16, error)? as usize;
        } else if args.keyword("JUSTID") {
            terms.just_id = true;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    cx.consumer_turn(member, Purpose::Claim, |turn| {
        let pending_from =
            |turn: &Turn, id| turn.group().pending_in(id..=StreamId::MAX).next().map(|(id, _)| id);
        let (mut claimed, mut deleted) = (Vec::new(), Vec::new());
        let mut cursor = pending_from(turn, start);
        for _ in 0..count * ATTEMPTS_PER_ENTRY {
            let Some(id) = cursor.filter(|_| claimed.len() + deleted.len() < count) else { break };
            match terms.attempt(turn, id) {
                Attempt::Claimed => claimed.push(id),
                Attempt::Deleted => deleted.push(id),
                Attempt::Passed => {}
            }
            cursor = id.successor().and_then(|next| pending_from(turn, next));
        }
        reply.array(3);
        reply.bulk(cursor.unwrap_or(StreamId::MIN).text());
        terms.finish(turn, &claimed, reply);
        reply_ids(reply, &deleted);
    })
}
