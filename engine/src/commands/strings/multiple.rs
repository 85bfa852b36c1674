//! Reading and setting several strings at once.

use pinion_resp::number::parse_i64;
use pinion_resp::{Reply, Request};

use super::options::{Grammar, Options};
use super::set::SET_EVENT;
use crate::commands::keys::EXPIRE_EVENT;
use crate::commands::support::keys_from;
use crate::types::TextRef;
use crate::{
    Access, Args, Arity, Command, CommandResult, Context, Deadline, Error, Flag, Group, Key, Keys,
    Search, Split,
};

pub const COMMANDS: &[Command] = &[MGET, MSET, MSETNX, MSETEX];

const MGET: Command = Command {
    name: "mget",
    syntax: "key [key ...]",
    summary: "Returns several strings, with a null for each key that holds none.",
    group: Group::String,
    arity: Arity::AtLeast(2),
    keys: &[keys_from(1, Access::Read)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    split: Some(Split::Concatenate),
    run: mget,
    ..Command::BASE
};

fn mget(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.array(args.len());
    while !args.is_done() {
        TextRef::reply_or_null(cx.text(args.key()?).unwrap_or(None), reply);
    }
    Ok(())
}

const MSET: Command = Command {
    name: "mset",
    syntax: "key value [key value ...]",
    summary: "Sets several keys to strings.",
    group: Group::String,
    arity: Arity::AtLeast(3),
    keys: &[Keys::Range { first: 1, last: -1, step: 2, access: Access::Overwrite }],
    flags: &[Flag::Write, Flag::DenyOom],
    split: Some(Split::AllOk),
    run: mset,
    ..Command::BASE
};

fn mset(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    for (key, text) in all_pairs(args)? {
        cx.set_text(key, text, Deadline::Never, SET_EVENT);
    }
    reply.ok();
    Ok(())
}

const MSETNX: Command = Command {
    name: "msetnx",
    summary: "Sets several keys to strings unless any of the keys exists.",
    keys: &[Keys::Range { first: 1, last: -1, step: 2, access: Access::Create }],
    split: None,
    run: msetnx,
    ..MSET
};

fn msetnx(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let pairs = all_pairs(args)?;
    let all_missing = pairs.clone().all(|(key, _)| cx.lookup(key).is_none());
    if all_missing {
        pairs.for_each(|(key, text)| cx.set_text(key, text, Deadline::Never, SET_EVENT));
    }
    reply.flag(all_missing);
    Ok(())
}

const MSETEX: Command = Command {
    name: "msetex",
    syntax: "numkeys key value [key value ...] [NX | XX] \
             [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
    summary: "Sets several keys to strings with one deadline: all of them, or none.",
    arity: Arity::AtLeast(4),
    keys: &[Keys::Custom(
        msetex_keys,
        &[(Search::Counted { count_at: 1, step: 2 }, Access::Overwrite)],
    )],
    run: msetex,
    ..MSETNX
};

fn msetex_keys(request: Request, visit: &mut dyn FnMut(usize, Access)) -> bool {
    let Ok(count) = pair_count(request) else { return false };
    (0..count).for_each(|pair| visit(2 + 2 * pair, Access::Overwrite));
    true
}

fn pair_count(request: Request) -> Result<usize, Error> {
    let count = parse_i64(request.word(1)).filter(|count| (1..=i32::MAX.into()).contains(count));
    let count = count.ok_or(Error::fixed("ERR invalid numkeys value"))? as usize;
    if 2 + 2 * count > request.len() {
        return Err(Error::fixed("ERR wrong number of key-value pairs"));
    }
    Ok(count)
}

fn msetex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let count = pair_count(args.request())?;
    args.next();
    let pairs = pairs(args.clone()).take(count);
    args.nth(2 * count - 1);
    let options = Options::parse(&mut args, Grammar::MSetEx)?;
    let deadline = options.deadline(cx.now_ms(), &args)?;
    let allowed = options.must_exist.is_none_or(|must_exist| {
        pairs.clone().all(|(key, _)| cx.lookup(key).is_some() == must_exist)
    });
    for (key, text) in pairs.take_while(|_| allowed) {
        if let Deadline::AtMs(_) = deadline {
            cx.set_text(key, text, deadline, EXPIRE_EVENT);
            cx.notify(SET_EVENT, key);
        } else {
            cx.set_text(key, text, deadline, SET_EVENT);
        }
        cx.set_effect(key, text, deadline);
    }
    reply.flag(allowed);
    Ok(())
}

/// The remaining arguments as keys and values, which must pair up.
fn all_pairs(args: Args<'_>) -> Result<impl Iterator<Item = (Key<'_>, &[u8])> + Clone, Error> {
    if args.len().is_multiple_of(2) { Ok(pairs(args)) } else { Err(args.wrong_arity()) }
}

fn pairs(mut args: Args<'_>) -> impl Iterator<Item = (Key<'_>, &[u8])> + Clone {
    std::iter::from_fn(move || Some((args.key().ok()?, args.next()?)))
}
