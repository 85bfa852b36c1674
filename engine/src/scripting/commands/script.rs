//! SCRIPT.

use std::sync::atomic::Ordering::Relaxed;

use pinion_resp::Reply;

use super::eval::{NO_SCRIPT, compile};
use super::take_flush_mode;
use crate::scripting::cache::Lookup;
use crate::{Args, Arity, Command, CommandResult, Context, Error, Flag, Group};

pub const COMMANDS: &[Command] = &[LOAD, EXISTS, SHOW, FLUSH, KILL, DEBUG];

const LOAD: Command = Command {
    name: "script|load",
    syntax: "script",
    summary: "Caches a script until the next flush, and returns its SHA-1 digest.",
    group: Group::Scripting,
    arity: Arity::Exactly(3),
    flags: &[Flag::NoScript, Flag::Stale, Flag::AllShards],
    run: load,
    ..Command::BASE
};

fn load(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let source = args.bytes()?;
    let cached = cx.shared().scripts.cache.read().get(Lookup::Source(source)).cloned();
    let script = cached.map_or_else(|| compile(cx, source), Ok)?;
    cx.shared().scripts.cache.write().pin(&script);
    reply.bulk(script.sha);
    Ok(())
}

const EXISTS: Command = Command {
    name: "script|exists",
    syntax: "sha1 [sha1 ...]",
    summary: "Tells which scripts are cached.",
    arity: Arity::AtLeast(3),
    flags: &[Flag::NoScript, Flag::AllShards],
    run: exists,
    ..LOAD
};

fn exists(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let cache = cx.shared().scripts.cache.read();
    reply.array(args.len());
    args.for_each(|sha| reply.flag(cache.get(Lookup::Sha(sha)).is_some()));
    Ok(())
}

const SHOW: Command = Command {
    name: "script|show",
    syntax: "sha1",
    summary: "Returns the source of a cached script.",
    arity: Arity::Exactly(3),
    run: show,
    ..EXISTS
};

fn show(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let cache = cx.shared().scripts.cache.read();
    reply.bulk(&cache.get(Lookup::Sha(args.bytes()?)).ok_or(NO_SCRIPT)?.source);
    Ok(())
}

const FLUSH: Command = Command {
    name: "script|flush",
    syntax: "[ASYNC | SYNC]",
    summary: "Empties the script cache.",
    arity: Arity::AtLeast(2),
    flags: &[Flag::NoScript, Flag::Epoch],
    run: flush,
    ..LOAD
};

fn flush(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if !take_flush_mode(&mut args) {
        return Err(Error::fixed("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    let scripts = &cx.shared().scripts;
    let cache = std::mem::take(&mut *scripts.cache.write());
    scripts.generation.fetch_add(1, Relaxed);
    scripts.eval_gauges.lock().clear();
    cx.host.discard(Box::new(cache));
    reply.ok();
    Ok(())
}

const KILL: Command = Command {
    name: "script|kill",
    syntax: "",
    summary: "Stops the busy script, if it has not written.",
    arity: Arity::Exactly(2),
    flags: &[Flag::NoScript, Flag::AllowBusy],
    run: |cx, _, reply| cx.shared().scripts.kill(false).map(|()| reply.ok()),
    ..LOAD
};

const DEBUG: Command = Command {
    name: "script|debug",
    syntax: "YES | SYNC | NO",
    summary: "Accepts only NO, since there is no Lua debugger.",
    flags: &[Flag::NoScript],
    run: debug,
    ..LOAD
};

fn debug(_: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    match args.choice(&[("YES", true), ("SYNC", true), ("NO", false)]) {
        Some(true) => return Err(Error::fixed("ERR the Lua debugger is not supported")),
        Some(false) => reply.ok(),
        None => return Err(Error::fixed("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    }
    Ok(())
}
