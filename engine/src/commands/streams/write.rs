//! Adding and removing entries.

use pinion_resp::Reply;

use super::ids::{NewId, parse_id, parse_ids};
use crate::commands::support::first_key;
use crate::types::Stream;
use crate::types::stream::{History, Inconsistent, Log, NodeLimits, StreamId, Threshold, Trim};
use crate::{
    Access, Args, Arity, CallerFlags, Change, Command, CommandResult, Context, Error, Event, Flag,
    Group,
};

pub const COMMANDS: &[Command] = &[XADD, XTRIM, XDEL, XSETID];

const TRIMMED: Event = Event::stream("xtrim");

/// The most that an entry's names and values may add up to.
const MAX_ENTRY_LEN: usize = 1 << 30;

fn syntax_error(detail: &str) -> Error {
    Error::new(format_args!("syntax error, {detail}"))
}

/// The trimming options of XADD and XTRIM.
#[derive(Default)]
struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<usize>,
}

impl TrimOptions {
    /// Takes the next option if it is one of these, and returns whether it was.
    #[inline]
    fn take(&mut self, args: &mut Args) -> Result<bool, Error> {
        if args.len() < 2 {
            return Ok(false);
        }
        if args.keyword("MAXLEN") {
            self.take_operator(args)?;
            let max_len = usize::try_from(args.integer()?)
                .map_err(|_| Error::fixed("ERR The MAXLEN argument must be >= 0."))?;
            self.threshold = Some(Threshold::MaxLen(max_len));
        } else if args.keyword("MINID") {
            self.take_operator(args)?;
            self.threshold = Some(Threshold::MinId(parse_id(args.bytes()?)?));
        } else if args.keyword("LIMIT") {
            let limit = usize::try_from(args.integer()?)
                .map_err(|_| Error::fixed("ERR The LIMIT argument must be >= 0."))?;
            self.limit = Some(limit);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn take_operator(&mut self, args: &mut Args) -> Result<(), Error> {
        if self.threshold.is_some() {
            return Err(syntax_error(
                "MAXLEN and MINID options at the same time are not compatible",
            ));
        }
        self.is_approximate =
            args.len() >= 2 && args.choice(&[("~", true), ("=", false)]).unwrap_or(false);
        Ok(())
    }

    /// What they ask for, which must be something if `is_required`.
    #[inline]
    fn finish(self, cx: &Context, is_required: bool) -> Result<Option<Trim>, Error> {
        // Redis passes on `~` as `=`, but leaves the LIMIT in.
        let limit = if cx.caller.is(CallerFlags::REPLAY) { None } else { self.limit };
        match (self.threshold, limit) {
            (None, Some(1..)) => {
                Err(syntax_error("LIMIT cannot be used without specifying a trimming strategy"))
            }
            (None, _) if is_required => {
                Err(syntax_error("XTRIM must be called with a trimming strategy"))
            }
            (Some(threshold), _) if self.is_approximate => {
                let limit = match (limit, cx.settings().stream_node_max_entries) {
                    (Some(0), _) => usize::MAX,
                    (Some(limit), _) => limit,
                    (None, 0) => 10_000,
                    (None, node_len) => node_len.min(10_000) * 100,
                };
                Ok(Some(Trim::Approximate { threshold, limit }))
            }
            (_, Some(_)) => Err(syntax_error("LIMIT cannot be used without the special ~ option")),
            (threshold, None) => Ok(threshold.map(Trim::Exact)),
        }
    }
}

/// Writes three words that trim to `len` entries, however those are divided into nodes.
fn write_exact_trim(effect: &mut Reply, len: usize) {
    effect.bulk("MAXLEN");
    effect.bulk("=");
    effect.bulk_integer(len);
}

const XADD: Command = Command {
    name: "xadd",
    syntax: "key [NOMKSTREAM] [MAXLEN | MINID [= | ~] threshold [LIMIT count]] * | id \
             field value [field value ...]",
    summary: "Appends an entry to a stream, and may trim the stream.",
    group: Group::Stream,
    arity: Arity::AtLeast(5),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: xadd,
    ..Command::BASE
};

fn xadd(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const ADDED: Event = Event::stream("xadd");
    let key = args.key()?;
    let (new_id, trim, may_create) = add_options(cx, &mut args)?;
    let words = args.request().slice(args.next_position(), args.request().len()).iter();
    let (now_ms, limits) = (cx.now_ms(), NodeLimits::from(cx.settings()));
    let add = |stream: &mut Stream| {
        let log = stream.log_mut();
        let id = new_id.resolve(log.history().last_id, now_ms)?;
        if words.clone().map(<[u8]>::len).sum::<usize>() > MAX_ENTRY_LEN {
            return Err(Error::fixed("ERR Elements are too large to be stored"));
        }
        log.append(id, words.clone(), limits)?;
        let trimmed_len = trim.is_some_and(|trim| log.trim(trim) > 0).then(|| log.len());
        Ok(Change::Made((id, trimmed_len)))
    };
    let added =
        if may_create { Some(cx.upsert(key, ADDED, add)?) } else { cx.update(key, ADDED, add)? };
    let Some((id, trimmed_len)) = added else {
        reply.null();
        return Ok(());
    };
    if trimmed_len.is_some() {
        cx.notify(TRIMMED, key);
    }
    let id = id.text();
    reply.bulk(&*id);
    cx.effect_with(|effect| {
        effect.array(3 + trimmed_len.map_or(0, |_| 3) + words.len());
        effect.bulk("XADD");
        effect.bulk(key.name);
        if let Some(len) = trimmed_len {
            write_exact_trim(effect, len);
        }
        effect.bulk(&*id);
        words.for_each(|word| effect.bulk(word));
    });
    Ok(())
}

/// Reads up to XADD's first field: the id, how to trim, and whether the stream may be created.
#[inline]
fn add_options(cx: &Context, args: &mut Args) -> Result<(NewId, Option<Trim>, bool), Error> {
    let (mut options, mut may_create) = (TrimOptions::default(), true);
    while args.peek() != Some(b"*") {
        if args.keyword("NOMKSTREAM") {
            may_create = false;
        } else if !options.take(args)? {
            break;
        }
    }
    let new_id = args.next().map(NewId::parse).transpose()?;
    let trim = options.finish(cx, false)?;
    match new_id.filter(|_| !args.is_done() && args.len().is_multiple_of(2)) {
        None => Err(args.wrong_arity()),
        Some(NewId::Exactly(StreamId::MIN)) => {
            Err(Error::fixed("ERR The ID specified in XADD must be greater than 0-0"))
        }
        Some(new_id) => Ok((new_id, trim, may_create)),
    }
}

const XTRIM: Command = Command {
    name: "xtrim",
    syntax: "key MAXLEN | MINID [= | ~] threshold [LIMIT count]",
    summary: "Removes the oldest entries of a stream.",
    group: Group::Stream,
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::Trim)],
    flags: &[Flag::Write],
    run: xtrim,
    ..Command::BASE
};

fn xtrim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, mut options) = (args.key()?, TrimOptions::default());
    while options.take(&mut args)? {}
    args.finish()?;
    let trim = options.finish(cx, true)?;
    let trimmed = cx.update(key, TRIMMED, |stream: &mut Stream| {
        let count = trim.map_or(0, |trim| stream.log_mut().trim(trim));
        Ok(Change::of_elements(count, (count, stream.log().len())))
    })?;
    let (count, len) = trimmed.unwrap_or_default();
    if count > 0 {
        cx.effect_with(|effect| {
            effect.array(5);
            effect.bulk("XTRIM");
            effect.bulk(key.name);
            write_exact_trim(effect, len);
        });
    }
    reply.count(count);
    Ok(())
}

const XDEL: Command = Command {
    name: "xdel",
    syntax: "key id [id ...]",
    summary: "Removes entries from a stream.",
    arity: Arity::AtLeast(3),
    flags: &[Flag::Write, Flag::Fast],
    run: xdel,
    ..XTRIM
};

fn xdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let deleted = cx.update(args.key()?, Event::stream("xdel"), |stream: &mut Stream| {
        let count = parse_ids(args)?.filter(|&id| stream.log_mut().delete(id)).count();
        Ok(Change::of_elements(count, count))
    })?;
    reply.count(deleted.unwrap_or(0));
    Ok(())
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
