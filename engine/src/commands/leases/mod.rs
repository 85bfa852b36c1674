//! Filling a cache with one load per miss. [`crate::leases`] has the state.

#[cfg(test)]
mod tests;

use pinion_resp::Reply;

use super::keys::TimeForm;
use super::strings::set_plainly;
use super::support::first_key;
use crate::blocking::Patience;
use crate::leases::Note;
use crate::{
    Access, Args, Arity, Command, CommandResult, Context, Deadline, Error, Flag, Group, Key,
};

pub const COMMANDS: &[&[Command]] = &[&[GET, SET]];

const DEFAULT_JITTER_PERCENT: i64 = 10;

const GET: Command = Command {
    name: "cache.get",
    syntax: "key lease-milliseconds [WAIT milliseconds]",
    summary: "Returns a string. On a miss, gives one caller a lease to load it while others wait.",
    group: Group::String,
    arity: Arity::AtLeast(3),
    keys: &[first_key(Access::ReadWrite)],
    // It changes no key, but only a master sees every write that voids a lease.
    flags: &[Flag::Write, Flag::Blocking, Flag::Fast],
    run: get,
    ..Command::BASE
};

fn get(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, db, now_ms) = (args.key()?, cx.caller.db, cx.now_ms());
    let lease_ends_ms = args.lifetime(TimeForm::IN_MS, now_ms)?;
    let patience = args.patience(now_ms)?.unwrap_or(Patience::Endless);
    // As a read, the look-up counts as a hit or a miss, and voids no lease.
    cx.running.writes = false;
    let text = if cx.running.retrying { cx.peek_text(key)? } else { cx.text(key)? };
    if let Some(text) = text {
        text.reply(0..text.len(), answer(reply, "hit"));
        return Ok(());
    }
    let (first_token, last_token) = match cx.leases(key).get(db, key, now_ms) {
        Some(Note::Absent { .. }) => {
            answer(reply, "absent").null();
            return Ok(());
        }
        Some(Note::Leased { until_ms, .. }) if now_ms <= until_ms => {
            cx.wait_turn(&args, key, patience, until_ms.saturating_add(1), reply);
            return Ok(());
        }
        Some(Note::Leased { first_token, last_token, .. }) => (first_token, last_token + 1),
        None => {
            // Random, so that no token of an earlier process or another server is taken for it.
            let token = cx.rng().i64(1..1 << 52);
            (token, token)
        }
    };
    cx.leases(key).put(db, key, Note::Leased { first_token, last_token, until_ms: lease_ends_ms });
    answer(reply, "load").integer(last_token);
    Ok(())
}

/// Starts a reply of two elements.
fn answer<'r, 'b>(reply: &'r mut Reply<'b>, outcome: &str) -> &'r mut Reply<'b> {
    reply.array(2);
    reply.bulk(outcome);
    reply
}

const SET: Command = Command {
    name: "cache.set",
    syntax: "key lease <VALUE value | ABSENT> <EX seconds | PX milliseconds> [JITTER percent]",
    summary: "Fills a key under a lease from CACHE.GET, unless it was written or deleted since.",
    arity: Arity::AtLeast(6),
    keys: &[first_key(Access::Create)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: set,
    ..GET
};

fn set(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, token) = (args.key()?, args.integer()?);
    let has_value = args.choice(&[("VALUE", true), ("ABSENT", false)]).ok_or(Error::SYNTAX)?;
    let value = has_value.then(|| args.bytes()).transpose()?;
    let until_ms = jittered_deadline_ms(cx, args)?;
    if !redeem(cx, key, token) {
        reply.null();
        return Ok(());
    }
    let db = cx.caller.db;
    match value {
        Some(value) => set_plainly(cx, key, value, Deadline::AtMs(until_ms)),
        None => cx.leases(key).put(db, key, Note::Absent { until_ms }),
    }
    reply.ok();
    Ok(())
}

/// Jitter only shortens, so that the TTL stays a bound on how stale a value can be.
fn jittered_deadline_ms(cx: &mut Context, mut args: Args) -> Result<i64, Error> {
    let form = args.choice(&[("EX", TimeForm::IN_SECONDS), ("PX", TimeForm::IN_MS)]);
    let latest_ms = args.lifetime(form.ok_or(Error::SYNTAX)?, cx.now_ms())?;
    let mut percent = DEFAULT_JITTER_PERCENT;
    if args.keyword("JITTER") {
        percent = args.integer_in(0..=100, Error::fixed("ERR jitter must be from 0 to 100"))?;
    }
    args.finish()?;
    let spread_ms = i128::from(latest_ms - cx.now_ms() - 1) * i128::from(percent) / 100;
    Ok(latest_ms - cx.rng().i64(0..=spread_ms as i64))
}

/// Returns whether a token is good. If so, its lease ends and those who wait for it are woken.
fn redeem(cx: &mut Context, key: Key, token: i64) -> bool {
    let (db, now_ms) = (cx.caller.db, cx.now_ms());
    let Some(Note::Leased { first_token, last_token, .. }) = cx.leases(key).get(db, key, now_ms)
    else {
        return false;
    };
    // Like any look-up in a write, this one voids the lease.
    (first_token..=last_token).contains(&token) && cx.peek(key).is_none()
}
