//! Making digests, and adding to them.

use pinion_resp::Reply;
use pinion_resp::number::parse_f64;

use super::{GROUP, NOT_FOUND, error};
use crate::commands::support::first_key;
use crate::types::t_digest::{Digest, MAX_COMPRESSION, TDigest};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Entry, Error, Event, Flag, Keys,
};

pub const COMMANDS: &[Command] = &[CREATE, RESET, ADD, MERGE];

const DEFAULT_COMPRESSION: u32 = 100;
const OVERFLOW: Error = Error::fixed("ERR T-Digest: overflow detected");
const WRONG_KEYWORD: Error = Error::fixed("ERR T-Digest: wrong keyword");

const CREATE: Command = Command {
    name: "tdigest.create",
    syntax: "key [COMPRESSION compression]",
    summary: "Creates an empty t-digest.",
    group: GROUP,
    arity: Arity::AtLeast(2),
    keys: &[first_key(Access::Insert)],
    flags: &[Flag::Write, Flag::DenyOom],
    run: create,
    ..Command::BASE
};

fn create(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    if !matches!(args.len(), 0 | 2) {
        return Err(args.wrong_arity());
    }
    if cx.read::<TDigest>(key)?.is_some() {
        return Err(error("key already exists"));
    }
    let compression = compression_option(&mut args)?.unwrap_or(DEFAULT_COMPRESSION);
    args.finish().or(Err(WRONG_KEYWORD))?;
    cx.store(key, TDigest(Box::new(Digest::new(compression))), Event::SILENT);
    reply.ok();
    Ok(())
}

/// Takes the option and its value, if it comes next.
fn compression_option(args: &mut Args) -> Result<Option<u32>, Error> {
    if !args.keyword("COMPRESSION") {
        return Ok(None);
    }
    if args.is_done() {
        return Err(args.wrong_arity());
    }
    match args.integer().map_err(|_| error("error parsing compression parameter"))? {
        ..=0 => Err(error("compression parameter needs to be a positive integer")),
        value if value > MAX_COMPRESSION.into() => {
            Err(error(&format!("allocation failed: the highest compression is {MAX_COMPRESSION}")))
        }
        value => Ok(Some(value as u32)),
    }
}

const RESET: Command = Command {
    name: "tdigest.reset",
    syntax: "key",
    summary: "Empties a t-digest.",
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::Update)],
    run: reset,
    ..CREATE
};

fn reset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let updated = cx.update(args.key()?, Event::SILENT, |TDigest(digest)| {
        **digest = Digest::new(digest.compression);
        Ok(Change::Made(()))
    });
    updated?.ok_or(NOT_FOUND)?;
    reply.ok();
    Ok(())
}

const ADD: Command = Command {
    name: "tdigest.add",
    syntax: "key value [value ...]",
    summary: "Adds observations to a t-digest.",
    arity: Arity::AtLeast(3),
    run: add,
    ..CREATE
};

fn add(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let updated = cx.update(args.key()?, Event::SILENT, |TDigest(digest)| {
        // The usual request needs no allocation.
        let added = match args.len() {
            1 => digest.add(&[observation(args.bytes()?)?]),
            count => {
                let mut values = Vec::with_capacity(count);
                for word in args {
                    values.push(observation(word)?);
                }
                digest.add(&values)
            }
        };
        added.map(Change::Made).or(Err(OVERFLOW))
    });
    updated?.ok_or(NOT_FOUND)?;
    reply.ok();
    Ok(())
}

#[inline]
fn observation(word: &[u8]) -> Result<f64, Error> {
    match parse_f64(word) {
        Some(value) if value.is_finite() => Ok(value),
        Some(_) => Err(error("val parameter needs to be a finite number")),
        None => Err(error("error parsing val parameter")),
    }
}

const MERGE: Command = Command {
    name: "tdigest.merge",
    syntax: "destination numkeys source [source ...] [COMPRESSION compression] [OVERRIDE]",
    summary: "Adds the observations of t-digests to another, or puts them in place of its own.",
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::Update), Keys::Counted { count_at: 2, access: Access::Read }],
    run: merge,
    ..CREATE
};

/// As in RedisBloom, the destination is a new key, with no deadline.
fn merge(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let destination = args.key()?;
    let own_compression = cx.read(destination)?.map(|TDigest(digest)| digest.compression);
    let count = args.integer().map_err(|_| error("error parsing numkeys"))?;
    if count <= 0 {
        return Err(error("numkeys needs to be a positive integer"));
    }
    let mut keys = args.keys(count as usize).map_err(|_| args.wrong_arity())?;
    let mut compression = None;
    let mut overrides = false;
    while !args.is_done() {
        if args.keyword("OVERRIDE") {
            overrides = true;
        } else {
            compression = Some(compression_option(&mut args)?.ok_or(WRONG_KEYWORD)?);
        }
    }
    if own_compression.is_some() && !overrides {
        keys.insert(0, destination);
        compression = compression.or(own_compression);
    }
    let sources = cx.lookup_all(&keys).into_iter().map(source).collect::<Result<Vec<_>, _>>()?;
    let highest = sources.iter().map(|source| source.compression).fold(1, u32::max);
    let union = Digest::union(compression.unwrap_or(highest), &sources).or(Err(OVERFLOW))?;
    cx.store(destination, TDigest(Box::new(union)), Event::SILENT);
    reply.ok();
    Ok(())
}

fn source(entry: Option<&Entry>) -> Result<&Digest, Error> {
    let TDigest(digest) = entry.ok_or(NOT_FOUND)?.object().ok_or(Error::WRONG_TYPE)?;
    Ok(digest)
}
