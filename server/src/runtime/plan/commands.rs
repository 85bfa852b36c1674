//! MULTI, EXEC and WATCH. Planning keeps the transaction; these handlers only answer.

use pinion_engine::commands::support::keys_from;
use pinion_engine::{
    Access, Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag, Group, Key,
};
use pinion_resp::Reply;

use crate::runtime::hub::{CoreHost, RuntimeContext};

pub const COMMANDS: &[Command] = &[MULTI, EXEC, DISCARD, WATCH, UNWATCH];

const MULTI: Command = Command {
    name: "multi",
    summary: "Starts queueing commands for a transaction.",
    group: Group::Transactions,
    arity: Arity::Exactly(1),
    flags: &[Flag::NoScript, Flag::Loading, Flag::Stale, Flag::Fast, Flag::AllowBusy],
    run: multi,
    ..Command::BASE
};

fn multi(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    expect_open(cx, false, "ERR MULTI calls can not be nested")?;
    reply.ok();
    Ok(())
}

const EXEC: Command = Command {
    name: "exec",
    summary: "Runs the queued commands atomically, unless a watched key has changed.",
    flags: &[Flag::NoScript, Flag::Loading, Flag::Stale, Flag::SkipSlowlog],
    run: exec,
    ..MULTI
};

/// Runs after the queued commands, whose replies are its reply.
fn exec(cx: &mut Context, _: Args, _: &mut Reply) -> CommandResult {
    expect_open(cx, true, "ERR EXEC without MULTI")
}

const DISCARD: Command = Command {
    name: "discard",
    summary: "Drops the queued commands and ends all watches.",
    run: discard,
    ..MULTI
};

fn discard(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    expect_open(cx, true, "ERR DISCARD without MULTI")?;
    reply.ok();
    Ok(())
}

const WATCH: Command = Command {
    name: "watch",
    syntax: "key [key ...]",
    summary: "Makes the next transaction fail if one of the keys changes first.",
    arity: Arity::AtLeast(2),
    keys: &[keys_from(1, Access::Inspect)],
    run: watch,
    ..MULTI
};

fn watch(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    expect_open(cx, false, "ERR WATCH inside MULTI is not allowed")?;
    if cx.host_as::<CoreHost>().stands_in {
        let names: Vec<_> = args.map(Vec::from).collect();
        cx.on_real_shards(move |cx| names.iter().for_each(|name| cx.watch(Key::new(name))));
    } else {
        args.for_each(|name| cx.watch(Key::new(name)));
    }
    reply.ok();
    Ok(())
}

const UNWATCH: Command =
    Command { name: "unwatch", summary: "Ends all watches.", run: unwatch, ..MULTI };

fn unwatch(_: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.ok();
    Ok(())
}

fn expect_open(cx: &Context, open: bool, error: &'static str) -> CommandResult {
    if cx.caller.is(CallerFlags::IN_TRANSACTION) == open {
        Ok(())
    } else {
        Err(Error::fixed(error))
    }
}
