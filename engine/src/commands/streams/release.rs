//! XNACK: giving pending entries back to their group, for any consumer to claim at once.

use pinion_resp::Reply;

use super::ids::{id_list, parse_id_list};
use super::replies::{error_from, no_key_or_group};
use super::turn::MAX_IDS_PER_EFFECT;
use crate::commands::support::first_key;
use crate::types::stream::StreamId;
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag, Group, Key};

pub const COMMANDS: &[Command] = &[XNACK];

const XNACK: Command = Command {
    name: "xnack",
    syntax: "key group SILENT | FAIL | FATAL IDS numids id [id ...] [RETRYCOUNT count] [FORCE]",
    summary: "Takes pending entries from their consumers, so that any other may claim them.",
    group: Group::Stream,
    arity: Arity::AtLeast(7),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::Fast],
    run: xnack,
    ..Command::BASE
};

/// What becomes of an entry's count of deliveries.
#[derive(Clone, Copy)]
enum Recount {
    LessOne,
    Same,
    To(u64),
}

struct Release {
    recount: Recount,
    ids: Vec<StreamId>,
    /// Whether to release an entry that is not pending.
    force: bool,
}

impl Release {
    fn parse(mut args: Args) -> Result<Self, Error> {
        const MODES: &[(&str, Recount)] = &[
            ("SILENT", Recount::LessOne),
            ("FAIL", Recount::Same),
            ("FATAL", Recount::To(i64::MAX as u64)),
        ];
        let mut recount =
            args.choice(MODES).ok_or(Error::fixed("ERR mode must be SILENT, FAIL, or FATAL"))?;
        let mut words = None;
        let mut force = false;
        while let Some(option) = args.peek() {
            let has_value = args.len() >= 2;
            if has_value && args.keyword("IDS") {
                let bad_count = Error::fixed("ERR numids must be a positive integer");
                args.clone().integer_in(..=i64::from(i32::MAX), bad_count.clone())?;
                let too_few = Error::fixed("ERR number of IDs doesn't match numids");
                words = Some(id_list(&mut args, bad_count, too_few)?);
            } else if has_value && args.keyword("RETRYCOUNT") {
                const NEGATIVE: Error = Error::fixed("ERR Invalid RETRYCOUNT value, must be >= 0");
                recount = Recount::To(args.integer()?.try_into().or(Err(NEGATIVE))?);
            } else if args.keyword("FORCE") {
                force = true;
            } else {
                return Err(error_from(&[b"ERR Unrecognized XNACK option '", option, b"'"]));
            }
        }
        let words = words.ok_or(Error::fixed("ERR syntax error, expected IDS keyword"))?;
        Ok(Self { recount, ids: parse_id_list(words)?, force })
    }
}

fn xnack(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, name, retention) = (args.key()?, args.bytes()?, cx.settings().stream_retention);
    let released = cx.update_bookkeeping(key, |stream| {
        let Some((group, log)) = stream.group_mut(name) else { return Ok(None) };
        let Release { recount, ids, force } = Release::parse(args)?;
        let mut released = Vec::new();
        for id in ids {
            let count = match group.pending_entry(id) {
                Some(pending) => pending.delivery.count,
                None if force && log.get(id).is_some() => 0,
                None => continue,
            };
            let count = match recount {
                Recount::LessOne => count.saturating_sub(1),
                Recount::Same => count,
                Recount::To(count) => count,
            };
            group.release(id, count);
            released.push((id, count));
        }
        if !released.is_empty() {
            // The stored form that has released entries also states the retention.
            stream.idempotence_mut(retention);
        }
        Ok(Some(released))
    })?;
    let released = released.flatten().ok_or_else(|| no_key_or_group(key, name, ""))?;
    reply.count(released.len());
    let runs = released.chunk_by(|a, b| a.1 == b.1);
    for run in runs.flat_map(|run| run.chunks(MAX_IDS_PER_EFFECT)) {
        record(cx, key, name, run);
    }
    if !released.is_empty() {
        cx.mark_changed();
        cx.recount_change(key, released.len());
        cx.wake_stream_readers(key);
    }
    Ok(())
}

/// States the count, which is the same throughout `run`, so that the effect can be put as an XCLAIM
/// for an older replica.
fn record(cx: &mut Context, key: Key, group: &[u8], run: &[(StreamId, u64)]) {
    let [mut len, mut count] = [itoa::Buffer::new(); 2];
    cx.effect_on_ids(
        &[b"XNACK", key.name, group, b"FAIL", b"IDS", len.format(run.len()).as_bytes()],
        run.iter().map(|(id, _)| *id),
        &["RETRYCOUNT", count.format(run[0].1), "FORCE"],
    );
}
