//! Adding a message only once: XADD's IDMP options, and the commands that go with them.
//!
//! Whether a message is a repeat depends on the clock, and a replica that judged otherwise would lose
//! an entry. So the effect is a plain XADD, followed by XIDMPRECORD.

use std::ops::RangeInclusive;

use pinion_resp::Reply;
use xxhash_rust::xxh3::xxh3_128;

use super::ids::parse_id;
use super::replies::syntax_error;
use crate::commands::support::first_key;
use crate::types::stream::{Message, Retention};
use crate::{
    Access, Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag, Group,
};

pub const COMMANDS: &[Command] = &[XCFGSET, XIDMPRECORD];

/// XADD's IDMP or IDMPAUTO.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub producer: &'a [u8],
    /// `None` if the message is to be known by its [`fingerprint`].
    pub name: Option<&'a [u8]>,
}

impl<'a> Sender<'a> {
    /// Takes the next option if it is one of these, and returns whether it was.
    pub fn take(args: &mut Args<'a>, sender: &mut Option<Self>) -> Result<bool, Error> {
        let is_named = args.len() >= 3 && args.keyword("IDMP");
        if !(is_named || args.len() >= 2 && args.keyword("IDMPAUTO")) {
            return Ok(false);
        }
        if sender.is_some() {
            return Err(syntax_error("IDMP/IDMPAUTO specified multiple times"));
        }
        let option = if is_named { "IDMP" } else { "IDMPAUTO" };
        let mut word = |what: &str| match args.bytes()? {
            b"" => Err(syntax_error(&format!("{option} requires a non-empty {what} ID"))),
            word => Ok(word),
        };
        let producer = word("producer")?;
        let name = is_named.then(|| word("idempotent")).transpose()?;
        *sender = Some(Self { producer, name });
        Ok(true)
    }
}

/// The name of a message that has none: a hash of its fields, in any order. Snapshots carry these
/// names between servers, so it is the one that Redis computes.
pub fn fingerprint<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> [u8; 16] {
    let mut sums = [0u64; 2];
    let mut mixed = 0;
    let mut field = Vec::new();
    while let Some((name, value)) = words.next().zip(words.next()) {
        field.clear();
        for part in [name, &(name.len() as u64).to_le_bytes(), value] {
            field.extend_from_slice(part);
        }
        let hash = xxh3_128(&field);
        sums = [sums[0].wrapping_add(hash as u64), sums[1].wrapping_add((hash >> 64) as u64)];
        mixed ^= hash;
    }
    let low = sums[0] ^ ((mixed >> 64) as u64).rotate_left(1);
    let high = sums[1] ^ (mixed as u64).rotate_left(1);
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

const XCFGSET: Command = Command {
    name: "xcfgset",
    syntax: "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]",
    summary: "Sets how long a stream remembers its producers' messages. A change forgets them.",
    group: Group::Stream,
    arity: Arity::AtLeast(2),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::Fast],
    run: xcfgset,
    ..Command::BASE
};

fn xcfgset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, default) = (args.key()?, cx.settings().stream_retention);
    let forgotten = cx.update_bookkeeping(key, |stream| {
        let old = stream.retention(default);
        let new = parse_retention(args, old)?;
        Ok((new != old).then(|| stream.idempotence_mut(default).reset(new)))
    })?;
    if let Some(forgotten) = forgotten.ok_or(Error::NO_SUCH_KEY)? {
        cx.mark_changed();
        cx.host.discard(Box::new(forgotten));
    }
    reply.ok();
    Ok(())
}

fn parse_retention(mut args: Args, old: Retention) -> Result<Retention, Error> {
    if args.is_done() {
        return Err(Error::fixed("ERR At least one parameter must be specified"));
    }
    let mut seconds = None;
    let mut messages = None;
    while !args.is_done() {
        let args = &mut args;
        if !take_limit(args, "IDMP-DURATION", Retention::SECONDS, "seconds", &mut seconds)?
            && !take_limit(args, "IDMP-MAXSIZE", Retention::MESSAGES, "entries", &mut messages)?
        {
            return Err(Error::SYNTAX);
        }
    }
    Ok(Retention {
        seconds: seconds.unwrap_or(old.seconds),
        messages: messages.unwrap_or(old.messages),
    })
}

/// Takes the next option if it is `name`, and returns whether it was.
fn take_limit(
    args: &mut Args,
    name: &str,
    range: RangeInclusive<u32>,
    unit: &str,
    limit: &mut Option<u32>,
) -> Result<bool, Error> {
    if args.len() < 2 || !args.keyword(name) {
        return Ok(false);
    }
    if limit.is_some() {
        return Err(Error::new(format_args!("{name} specified multiple times")));
    }
    *limit = u32::try_from(args.integer()?).ok().filter(|given| range.contains(given));
    let (min, max) = range.into_inner();
    let error = || Error::new(format_args!("{name} must be between {min} and {max} {unit}"));
    limit.map(|_| true).ok_or_else(error)
}

const XIDMPRECORD: Command = Command {
    name: "xidmprecord",
    syntax: "key producer message id",
    summary: "Records which message of which producer an entry is. Used by replication.",
    arity: Arity::Exactly(5),
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: xidmprecord,
    ..XCFGSET
};

fn xidmprecord(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let message = Message { producer: args.bytes()?, name: args.bytes()? };
    let id = parse_id(args.bytes()?)?;
    for (word, what) in [(message.producer, "producer"), (message.name, "idempotent")] {
        if word.is_empty() {
            return Err(Error::new(format_args!("{what} ID must be non-empty")));
        }
    }
    let (now_ms, default) = (cx.now_ms(), cx.settings().stream_retention);
    let is_replay = cx.caller.is(CallerFlags::REPLAY);
    let is_new = cx.update_bookkeeping(key, |stream| {
        if stream.log().get(id).is_none() {
            return Err(Error::fixed("ERR No such message in stream"));
        }
        let records = stream.idempotence_mut(default);
        match records.find(message, now_ms) {
            Some(known) if known == id => return Ok(false),
            // By the writer's clock it had lapsed.
            Some(_) if is_replay => {}
            Some(_) => {
                return Err(Error::new(
                    "IID already exists for this producer with a different stream ID",
                ));
            }
            None => {}
        }
        records.record(message, id);
        Ok(true)
    })?;
    if is_new.ok_or(Error::NO_SUCH_KEY)? {
        cx.mark_changed();
    }
    reply.ok();
    Ok(())
}
