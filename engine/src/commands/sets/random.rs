//! Random members of a set.

use pinion_resp::Reply;

use super::{SET, reply_members};
use crate::commands::picks::PickedReply;
use crate::commands::support::{Picks, first_key};
use crate::types::Set;
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag, Key,
};

pub const COMMANDS: &[Command] = &[SPOP, SRANDMEMBER];

const POPPED: Event = Event::set("spop");
/// Keeps each effect of SPOP a request of ordinary size.
const MEMBERS_PER_EFFECT: usize = 1024;

const SPOP: Command = Command {
    name: "spop",
    syntax: "key [count]",
    summary: "Removes and returns random members of a set.",
    arity: Arity::AtLeast(2),
    keys: &[first_key(Access::Pop)],
    flags: &[Flag::Write, Flag::Fast],
    run: spop,
    ..SET
};

fn spop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    match args.len() {
        0 => pop_one(cx, key, reply),
        1 => pop_many(cx, key, args.amount()?, reply),
        _ => Err(Error::SYNTAX),
    }
}

fn pop_one(cx: &mut Context, key: Key, reply: &mut Reply) -> CommandResult {
    let (mut rng, start) = (cx.rng(), reply.position());
    let popped = cx.update(key, POPPED, |set: &mut Set| {
        set.pop(&mut rng, |member| reply.bulk(member));
        Ok(Change::Made(()))
    })?;
    match popped {
        Some(()) => record_removal(cx, key, 1, reply.since(start)),
        None => reply.null(),
    }
    Ok(())
}

fn pop_many(cx: &mut Context, key: Key, count: usize, reply: &mut Reply) -> CommandResult {
    let set = cx.read::<Set>(key)?.filter(|_| count > 0);
    if set.is_none_or(|set| set.len() <= count) {
        reply_members(reply, set);
        if let Some(len) = set.map(Set::len) {
            cx.notify(POPPED, key);
            cx.remove(key, Event::DEL);
            cx.recount_change(key, len);
            cx.effect(&[b"UNLINK", key.name]);
        }
        return Ok(());
    }
    let (mut rng, mut batches) = (cx.rng(), Vec::new());
    reply.set(count);
    let start = reply.position();
    cx.update(key, POPPED, |set: &mut Set| {
        for done in (0..count).step_by(MEMBERS_PER_EFFECT) {
            let (len, from) = (MEMBERS_PER_EFFECT.min(count - done), reply.position() - start);
            (0..len).for_each(|_| set.pop(&mut rng, |member| reply.bulk(member)));
            batches.push((len, from..reply.position() - start));
        }
        Ok(Change::Counted(count, ()))
    })?;
    for (len, bytes) in batches {
        record_removal(cx, key, len, &reply.since(start)[bytes]);
    }
    Ok(())
}

/// Records an SREM of `count` members, which `bulks` holds as RESP.
fn record_removal(cx: &mut Context, key: Key, count: usize, bulks: &[u8]) {
    cx.effect_with(|effect| {
        effect.array(2 + count);
        effect.bulk("SREM");
        effect.bulk(key.name);
        effect.raw(bulks);
    });
}

const SRANDMEMBER: Command = Command {
    name: "srandmember",
    summary: "Returns random members of a set; a negative count allows repeats.",
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    run: srandmember,
    ..SPOP
};

fn srandmember(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, mut rng) = (args.key()?, cx.rng());
    let picks = match args.len() {
        0 => None,
        1 => Some(args.picks()?),
        _ => return Err(Error::SYNTAX),
    };
    match (cx.read::<Set>(key)?, picks) {
        (None, None) => reply.null(),
        (None, Some(_)) => reply.array(0),
        (Some(set), None) => set.pick(Picks::Distinct(1), &mut rng, |member| reply.bulk(member)),
        (Some(set), Some(picks)) => {
            PickedReply::write(reply, picks, set.len(), 1, |picks, picked| {
                set.pick(picks, &mut rng, |member| picked.add(|reply| reply.bulk(member)));
            })?;
        }
    }
    Ok(())
}
