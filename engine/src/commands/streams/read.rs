//! Reading what is new in several streams, alone or as a member of a group.

use pinion_resp::{OwnedRequest, Reply, Request};
use smallvec::SmallVec;

use super::ids::{ids_after, parse_id};
use super::replies::{no_key_or_group, reply_entries, reply_entry, reply_id_and_fields};
use super::turn::{Member, Purpose, Turn};
use crate::blocking::Wait;
use crate::types::stream::{StreamEntry, StreamId};
use crate::types::{Kind, Stream};
use crate::{
    Access, Args, Arity, Command, CommandResult, Context, Entry, Error, Flag, Group, Key, Keys,
    Search,
};

pub const COMMANDS: &[Command] = &[XREAD, XREADGROUP];

/// How often, at most, a claimer that sees nothing pending looks again.
const MIN_CLAIM_PERIOD_MS: i64 = 100;

/// The keys after STREAMS, which is word `FROM` or a later one.
const fn stream_keys<const FROM: isize>() -> Keys {
    let searches =
        const { &[(Search::HalfAfter { keyword: "STREAMS", from: FROM }, Access::Read)] };
    Keys::Custom(visit_streams, searches)
}

/// STREAMS may also be the argument of an option.
fn visit_streams(request: Request, visit: &mut dyn FnMut(usize, Access)) -> bool {
    let mut position = 1;
    while let Some(word) = request.get(position) {
        let is = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
        position += 1;
        if is("STREAMS") {
            let words = request.len() - position;
            (position..position + words / 2).for_each(|key| visit(key, Access::Read));
            return words >= 2;
        }
        let has_value = is("COUNT") || is("BLOCK") || is("CLAIM");
        position += if is("GROUP") { 2 } else { usize::from(has_value) };
    }
    false
}

/// The arguments of XREAD or XREADGROUP.
struct Options<'a> {
    /// The names of the group and the consumer.
    reader: Option<(&'a [u8], &'a [u8])>,
    count: usize,
    /// Present with BLOCK.
    deadline_ms: Option<Option<i64>>,
    no_ack: bool,
    /// Present with CLAIM.
    min_idle_ms: Option<i64>,
    keys: Request<'a>,
    ids: Request<'a>,
}

impl<'a> Options<'a> {
    fn parse(cx: &Context, mut args: Args<'a>, in_group: bool) -> Result<Self, Error> {
        let (mut reader, mut count, mut deadline_ms, mut no_ack) = (None, 0, None, false);
        let mut min_idle_ms = None;
        let for_groups = |option: &str| {
            let advice = "is only supported by XREADGROUP. You called XREAD instead.";
            if in_group {
                Ok(())
            } else {
                Err(Error::new(format_args!("The {option} option {advice}")))
            }
        };
        while !(args.len() >= 2 && args.keyword("STREAMS")) {
            if args.keyword("BLOCK") {
                deadline_ms = Some(args.timeout_ms(cx.now_ms())?);
            } else if args.keyword("COUNT") {
                count = args.integer()?;
            } else if args.keyword("GROUP") {
                reader = Some((args.bytes()?, args.bytes()?));
                for_groups("GROUP")?;
            } else if args.keyword("NOACK") {
                no_ack = true;
                for_groups("NOACK")?;
            } else if args.len() >= 2 && args.keyword("CLAIM") {
                for_groups("CLAIM")?;
                min_idle_ms = Some(parse_min_idle(&mut args)?);
            } else {
                return Err(Error::SYNTAX);
            }
        }
        if !args.len().is_multiple_of(2) {
            let (name, ids) =
                (args.command().name, if in_group { " or '>'" } else { ", '+', or '$'" });
            return Err(Error::new(format_args!(
                "Unbalanced '{name}' list of streams: for each stream key an ID{ids} must be specified."
            )));
        }
        let (request, middle) = (args.request(), args.next_position() + args.len() / 2);
        let keys = request.slice(args.next_position(), middle);
        let ids = request.slice(middle, request.len());
        let count = if count > 0 { count as usize } else { usize::MAX };
        Ok(Self { reader, count, deadline_ms, no_ack, min_idle_ms, keys, ids })
    }

    fn streams(&self) -> impl Iterator<Item = (Key<'a>, &'a [u8])> {
        self.keys.iter().map(Key::new).zip(self.ids.iter())
    }

    /// Replies with what `serve` writes for each stream, leaving out those for which it returns
    /// false. Writes nothing and returns false if that leaves none.
    fn reply_streams(
        &self,
        reply: &mut Reply,
        mut serve: impl FnMut(Key, &[u8], &mut Reply) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let (streams, mut served) = (reply.defer(), 0);
        for (key, id) in self.streams() {
            let start = reply.position();
            if !reply.is_resp3() {
                reply.array(2);
            }
            reply.bulk(key.name);
            if serve(key, id, reply)? {
                served += 1;
            } else {
                reply.truncate(start);
            }
        }
        match served {
            0 => return Ok(false),
            _ if reply.is_resp3() => reply.close_map(streams, served),
            _ => reply.close_array(streams, served),
        }
        Ok(true)
    }

    /// Blocks if that is asked for and allowed, and otherwise replies that there is nothing.
    fn wait(&self, cx: &mut Context, args: &Args, reply: &mut Reply) {
        let Some(deadline_ms) = self.deadline_ms.filter(|_| cx.caller.may_block()) else {
            return reply.null_array();
        };
        let keys: SmallVec<[Key; 4]> = self.keys.iter().map(Key::new).collect();
        let resolved = self.resolve_last_ids(cx, args.request());
        cx.block(Wait {
            command: args.command(),
            request: resolved.as_ref().map_or(args.request(), OwnedRequest::as_request),
            keys: &keys,
            kind: Kind::Stream,
            wakes_on_loss: self.reader.is_some(),
            deadline_ms,
        });
    }

    /// The request with each `$` replaced by the id that it stands for now, if it has any.
    fn resolve_last_ids(&self, cx: &mut Context, request: Request) -> Option<OwnedRequest> {
        self.ids.iter().find(|id| id == b"$")?;
        let mut resolved = request.slice(0, request.len() - self.ids.len()).to_owned();
        for (key, id) in self.streams() {
            if id == b"$" {
                let stream = cx.peek(key).and_then(Entry::object::<Stream>);
                resolved.push(&stream.map_or(StreamId::MIN, |s| s.log().history().last_id).text());
            } else {
                resolved.push(id);
            }
        }
        Some(resolved)
    }
}

fn parse_min_idle(args: &mut Args) -> Result<i64, Error> {
    match args.integer() {
        Ok(..0) => Err(Error::fixed("ERR min-idle-time must be a positive integer")),
        other => other.or(Err(Error::fixed("ERR min-idle-time is not an integer or out of range"))),
    }
}

const XREAD: Command = Command {
    name: "xread",
    syntax: "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]",
    summary: "Returns the entries of streams that follow given ids, and may wait for some.",
    group: Group::Stream,
    arity: Arity::AtLeast(4),
    keys: &[stream_keys::<1>()],
    flags: &[Flag::ReadOnly, Flag::Blocking],
    run: xread,
    ..Command::BASE
};

fn xread(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let options = Options::parse(cx, args.clone(), false)?;
    let served = options.reply_streams(reply, |key, id, reply| {
        let log = cx.read::<Stream>(key)?.map(Stream::log);
        let len = match id {
            b"$" => 0,
            b"+" => reply_entries(reply, log.and_then(|log| log.last()).into_iter()),
            b">" => {
                return Err(Error::fixed(
                    "ERR The > ID can be specified only when calling XREADGROUP using the GROUP \
                     <group> <consumer> option.",
                ));
            }
            _ => {
                let ids = ids_after(parse_id(id)?);
                log.map_or(0, |log| reply_entries(reply, log.range(ids).take(options.count)))
            }
        };
        Ok(len > 0)
    })?;
    if !served {
        options.wait(cx, &args, reply);
    }
    Ok(())
}

const XREADGROUP: Command = Command {
    name: "xreadgroup",
    syntax: "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] \
             [NOACK] STREAMS key [key ...] id [id ...]",
    summary: "Gives a consumer the entries that its group has not read, or its pending ones.",
    arity: Arity::AtLeast(7),
    keys: &[stream_keys::<4>()],
    flags: &[Flag::Write, Flag::Blocking],
    run: xreadgroup,
    ..XREAD
};

fn xreadgroup(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let options = Options::parse(cx, args.clone(), true)?;
    let (group, consumer) =
        options.reader.ok_or(Error::fixed("ERR Missing GROUP option for XREADGROUP"))?;
    let mut may_deliver = options.min_idle_ms.is_some();
    for (key, id) in options.streams() {
        let is_behind = cx.read::<Stream>(key)?.and_then(|stream| {
            Some(stream.group(group)?.progress.last_id < stream.log().history().last_id)
        });
        let missing = || no_key_or_group(key, group, " in XREADGROUP with GROUP option");
        may_deliver |= is_behind.ok_or_else(missing)?;
        history_start(id)?;
    }
    if may_deliver && cx.waiter_has_left() {
        return Ok(());
    }
    if cx.running.retrying && !may_deliver {
        // Another reader has taken the entry. This one counts as seen, and waits on.
        for (key, _) in options.streams() {
            cx.consumer_turn(Member { key, group, consumer }, Purpose::Read, |_| {})?;
        }
        options.wait(cx, &args, reply);
        return Ok(());
    }
    let mut min_idle_ms = options.min_idle_ms;
    let mut claim_times = Vec::new();
    let served = options.reply_streams(reply, |key, id, reply| {
        let history_start = history_start(id)?;
        cx.consumer_turn(Member { key, group, consumer }, Purpose::Read, |turn| {
            if let Some(start) = history_start {
                // As in Redis, this ends CLAIM for the streams that follow too.
                min_idle_ms = None;
                read_history(turn, start, options.count, reply);
                return true;
            }
            let is_served = read_new(turn, &options, min_idle_ms, reply) > 0;
            if !is_served && options.deadline_ms.is_some() {
                claim_times.extend(min_idle_ms.map(|ms| next_claim_ms(turn, ms)));
            }
            is_served
        })
    })?;
    if !served {
        options.wait(cx, &args, reply);
        for ((key, _), at_ms) in options.streams().zip(claim_times) {
            cx.retry_waiters_at(key, at_ms);
        }
    }
    Ok(())
}

/// When a consumer who has nothing to claim now might have.
fn next_claim_ms(turn: &mut Turn, min_idle_ms: i64) -> i64 {
    let now_ms = turn.now_ms;
    match turn.oldest_first().next() {
        Some((_, delivery)) => delivery.time_ms.saturating_add(min_idle_ms),
        None => now_ms.saturating_add(min_idle_ms.max(MIN_CLAIM_PERIOD_MS)),
    }
}

/// The first pending id that XREADGROUP is asked for, or `None` if it is asked for new entries.
fn history_start(id: &[u8]) -> Result<Option<StreamId>, Error> {
    match id {
        b">" => Ok(None),
        b"$" | b"+" => {
            let id = char::from(id[0]);
            Err(Error::new(format_args!(
                "The {id} ID is meaningless in the context of XREADGROUP: you want to read the \
                 history of this consumer by specifying a proper ID, or use the > ID to get new \
                 messages. The {id} ID would just return an empty result set."
            )))
        }
        _ => Ok(parse_id(id)?.successor()),
    }
}

/// Delivers the entries that have been idle for `min_idle_ms`, and then new ones.
fn read_new(
    turn: &mut Turn,
    options: &Options,
    min_idle_ms: Option<i64>,
    reply: &mut Reply,
) -> usize {
    let (log, array) = (turn.log, reply.defer());
    let mut len = min_idle_ms.map_or(0, |ms| claim_idle(turn, ms, options.count, reply));
    for entry in log.range(ids_after(turn.group().progress.last_id)).take(options.count - len) {
        match min_idle_ms {
            Some(_) => reply_claimed(reply, &entry, 0, 0),
            None => reply_entry(reply, &entry),
        }
        turn.set_progress(log.advance(turn.group().progress, entry.id));
        if !options.no_ack {
            turn.deliver(entry.id, turn.now_ms, 1);
        }
        len += 1;
    }
    reply.close_array(array, len);
    turn.note_activity();
    len
}

fn claim_idle(turn: &mut Turn, min_idle_ms: i64, count: usize, reply: &mut Reply) -> usize {
    let now_ms = turn.now_ms;
    let idle = turn.oldest_first().take_while(|(_, last)| last.idle_ms(now_ms) >= min_idle_ms);
    let idle: Vec<_> = idle.take(count).collect();
    for (entry, last) in &idle {
        reply_claimed(reply, entry, last.idle_ms(now_ms), last.count);
        turn.deliver(entry.id, now_ms, last.count.saturating_add(1));
    }
    idle.len()
}

fn reply_claimed(reply: &mut Reply, entry: &StreamEntry, idle_ms: i64, deliveries: u64) {
    reply.array(4);
    reply_id_and_fields(reply, entry);
    reply.integer(idle_ms);
    reply.integer(deliveries as i64);
}

/// Delivers a consumer's pending entries again. One that was deleted has null for its fields.
fn read_history(turn: &mut Turn, start: StreamId, count: usize, reply: &mut Reply) {
    let pending = turn.group().pending_of(turn.consumer, start..=StreamId::MAX).take(count);
    let pending: Vec<_> = pending.map(|(id, pending)| (id, pending.delivery.count)).collect();
    reply.array(pending.len());
    for (id, delivery_count) in pending {
        if let Some(entry) = turn.log.get(id) {
            reply_entry(reply, &entry);
            turn.deliver(id, turn.now_ms, delivery_count.saturating_add(1));
        } else {
            reply.array(2);
            reply.bulk(id.text());
            reply.null_array();
        }
    }
}
