//! Adding entries, and setting the id that the next must exceed.

use pinion_resp::{Reply, Request};

use super::idempotence::{Sender, fingerprint};
use super::ids::{NewId, parse_id};
use super::replies::syntax_error;
use super::trim::{TRIMMED, TrimOptions, record_trim, write_exact_trim};
use crate::commands::support::first_key;
use crate::types::Stream;
use crate::types::stream::{
    History, Inconsistent, Log, Message, NodeLimits, References, StreamId, Trim, Trimmed,
};
use crate::{
    Access, Args, Arity, CallerFlags, Change, Command, CommandResult, Context, Error, Event, Flag,
    Group, Key,
};

pub const COMMANDS: &[Command] = &[XADD, XSETID];

/// The most that an entry's names and values may add up to.
const MAX_ENTRY_LEN: usize = 1 << 30;

const XADD: Command = Command {
    name: "xadd",
    syntax: "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] \
             [IDMPAUTO producer | IDMP producer message] \
             [MAXLEN | MINID [= | ~] threshold [LIMIT count]] * | id field value [field value ...]",
    summary: "Appends an entry to a stream, and may trim the stream.",
    group: Group::Stream,
    arity: Arity::AtLeast(5),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: xadd,
    ..Command::BASE
};

/// XADD's arguments after the key.
struct Addition<'a> {
    new_id: NewId,
    /// Names and values in turn.
    words: Request<'a>,
    trim: Option<(Trim, References)>,
    sender: Option<Sender<'a>>,
    may_create: bool,
}

enum Outcome {
    Added {
        id: StreamId,
        trimmed: Trimmed,
        len: usize,
    },
    /// The message had been added before. A replica may have forgotten as what.
    Repeat(Option<StreamId>),
}

fn xadd(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const ADDED: Event = Event::stream("xadd");
    let key = args.key()?;
    let Addition { new_id, words, trim, sender, may_create } = Addition::parse(cx, &mut args)?;
    let computed_name = sender.filter(|it| it.name.is_none()).map(|_| fingerprint(words.iter()));
    let message = sender.and_then(|Sender { producer, name }| {
        Some(Message { producer, name: name.or(computed_name.as_ref().map(|name| &name[..]))? })
    });
    let (now_ms, limits) = (cx.now_ms(), NodeLimits::from(cx.settings()));
    let (retention, is_replay) =
        (cx.settings().stream_retention, cx.caller.is(CallerFlags::REPLAY));
    let add = |stream: &mut Stream| {
        if let Some(message) = message {
            let records = stream.idempotence_mut(retention);
            let known = records.find(message, now_ms);
            // A Redis master has judged already: it passes a repeat on with its `*`.
            let is_repeat = if is_replay { new_id == NewId::Next } else { known.is_some() };
            if is_repeat {
                records.duplicates = records.duplicates.saturating_add(1);
                return Ok(Change::None(Outcome::Repeat(known)));
            }
        }
        let id = append(stream.log_mut(), new_id, words, now_ms, limits)?;
        // The id tells a replica the time at which its master swept.
        stream.sweep_producers(now_ms.min(id.ms.try_into().unwrap_or(i64::MAX)));
        if let Some(message) = message {
            stream.idempotence_mut(retention).record(message, id);
        }
        let trimmed = trim.map(|(trim, references)| stream.trim(trim, references));
        let len = stream.log().len();
        Ok(Change::Made(Outcome::Added { id, trimmed: trimmed.unwrap_or_default(), len }))
    };
    let outcome =
        if may_create { Some(cx.upsert(key, ADDED, add)?) } else { cx.update(key, ADDED, add)? };
    match outcome {
        None => reply.null(),
        Some(Outcome::Repeat(id)) => reply.bulk_or_null(id.map(StreamId::text)),
        Some(Outcome::Added { id, trimmed, len }) => {
            let id = id.text();
            reply.bulk(&*id);
            if trimmed.count > 0 {
                cx.notify(TRIMMED, key);
            }
            if message.is_none() && trimmed.acknowledged.is_empty() && trimmed.holes.is_empty() {
                record_entry(cx, key, &id, words, (trimmed.count > 0).then_some(len));
                return Ok(());
            }
            // Trimming comes last, since it may remove the very entry that is recorded.
            record_entry(cx, key, &id, words, None);
            if let Some(Message { producer, name }) = message {
                cx.effect(&[b"XIDMPRECORD", key.name, producer, name, &id]);
            }
            record_trim(cx, key, &trimmed, len);
        }
    }
    Ok(())
}

#[inline]
fn append(
    log: &mut Log,
    new_id: NewId,
    words: Request,
    now_ms: i64,
    limits: NodeLimits,
) -> Result<StreamId, Error> {
    let id = new_id.resolve(log.history().last_id, now_ms)?;
    if words.iter().map(<[u8]>::len).sum::<usize>() > MAX_ENTRY_LEN {
        return Err(Error::fixed("ERR Elements are too large to be stored"));
    }
    log.append(id, words.iter(), limits)?;
    Ok(id)
}

#[inline]
fn record_entry(cx: &mut Context, key: Key, id: &[u8], words: Request, trim_to: Option<usize>) {
    cx.effect_with(|effect| {
        effect.array(3 + trim_to.map_or(0, |_| 3) + words.len());
        effect.bulk("XADD");
        effect.bulk(key.name);
        if let Some(len) = trim_to {
            write_exact_trim(effect, len);
        }
        effect.bulk(id);
        words.iter().for_each(|word| effect.bulk(word));
    });
}

impl<'a> Addition<'a> {
    #[inline]
    fn parse(cx: &Context, args: &mut Args<'a>) -> Result<Self, Error> {
        let mut options = TrimOptions::default();
        let mut sender = None;
        let mut may_create = true;
        while args.peek() != Some(b"*") {
            if args.keyword("NOMKSTREAM") {
                may_create = false;
            } else if !options.take(args)? && !Sender::take(args, &mut sender)? {
                break;
            }
        }
        let new_id = args.next().map(NewId::parse).transpose()?;
        let is_given = new_id.is_some_and(|new_id| new_id != NewId::Next);
        if sender.is_some() && is_given && !cx.caller.is(CallerFlags::REPLAY) {
            return Err(syntax_error("IDMP/IDMPAUTO can be used only with auto-generated IDs"));
        }
        let trim = options.finish(cx, false)?;
        let words = args.request().slice(args.next_position(), args.request().len());
        match new_id.filter(|_| !args.is_done() && args.len().is_multiple_of(2)) {
            None => Err(args.wrong_arity()),
            Some(NewId::Exactly(StreamId::MIN)) => {
                Err(Error::fixed("ERR The ID specified in XADD must be greater than 0-0"))
            }
            Some(new_id) => Ok(Self { new_id, words, trim, sender, may_create }),
        }
    }
}

const XSETID: Command = Command {
    name: "xsetid",
    syntax: "key last-id [ENTRIESADDED count] [MAXDELETEDID id]",
    summary: "Sets the last id of a stream, and what it remembers of removed entries.",
    arity: Arity::AtLeast(3),
    run: xsetid,
    ..XADD
};

fn xsetid(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, last_id) = (args.key()?, parse_id(args.bytes()?)?);
    let (mut entries_added, mut max_deleted_id) = (None, None);
    while !args.is_done() {
        if args.keyword("ENTRIESADDED") {
            let count = u64::try_from(args.integer()?);
            entries_added =
                Some(count.or(Err(Error::fixed("ERR entries_added must be positive")))?);
        } else if args.keyword("MAXDELETEDID") {
            max_deleted_id = Some(parse_id(args.bytes()?)?).filter(|&id| id != StreamId::MIN);
            if max_deleted_id > Some(last_id) {
                return Err(too_small("ID", "the provided max_deleted_entry_id"));
            }
        } else {
            return Err(Error::SYNTAX);
        }
    }
    cx.update_bookkeeping(key, |stream| {
        let old = stream.log().history();
        let max_deleted_id = max_deleted_id.unwrap_or(old.max_deleted_id);
        let entries_added = entries_added.unwrap_or(old.entries_added);
        rewrite_history(stream.log_mut(), History { last_id, max_deleted_id, entries_added })
    })?
    .ok_or(Error::NO_SUCH_KEY)?;
    cx.record_bookkeeping("xsetid", key);
    reply.ok();
    Ok(())
}

fn rewrite_history(log: &mut Log, history: History) -> Result<(), Error> {
    if history.last_id < log.history().max_deleted_id {
        return Err(too_small("ID", "current max_deleted_entry_id"));
    }
    log.set_history(history).map_err(|reason| match reason {
        Inconsistent::TooFewAdded => too_small("entries_added", "the target stream length"),
        _ => too_small("ID", "the target stream top item"),
    })
}

fn too_small(argument: &str, bound: &str) -> Error {
    Error::new(format_args!("The {argument} specified in XSETID is smaller than {bound}"))
}
