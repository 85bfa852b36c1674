//! FCALL and FUNCTION, apart from DUMP and RESTORE, which need the RDB format.

use std::sync::Arc;

use pinion_resp::Reply;
use pinion_resp::number::parse_i64;

use super::eval::{EVAL, EVAL_RO};
use super::{admit, key_count, take_flush_mode};
use crate::scripting::catalog::{Function, Library, RestorePolicy};
use crate::scripting::interpreter::Invocation;
use crate::scripting::shebang;
use crate::{Args, Arity, Command, CommandResult, Context, Error, Flag, Group, glob};

pub const COMMANDS: &[Command] = &[FCALL, FCALL_RO, LOAD, DELETE, FLUSH, LIST, STATS, KILL];

const FCALL: Command = Command {
    name: "fcall",
    syntax: "function numkeys [key ...] [arg ...]",
    summary: "Runs a function of a loaded library atomically.",
    needs_all_shards: Some(|_, _| true),
    run: fcall,
    ..EVAL
};

const FCALL_RO: Command = Command {
    name: "fcall_ro",
    summary: "Runs a function that has the flag no-writes.",
    keys: EVAL_RO.keys,
    flags: EVAL_RO.flags,
    ..FCALL
};

fn fcall(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let shared = Arc::clone(cx.shared());
    let functions = &shared.scripts.functions;
    let function = functions.catalog.read().function(args.bytes()?).cloned();
    let function = function.ok_or(Error::fixed("ERR Function not found"))?;
    let given = parse_i64(args.bytes()?).ok_or(Error::fixed("ERR Bad number of keys provided"))?;
    let job = admit(cx, &args, key_count(&args, given)?, &function.name, function.flags)?;
    functions.run(cx, function.callback, &Invocation { is_function: true, ..job }, reply);
    Ok(())
}

const LOAD: Command = Command {
    name: "function|load",
    syntax: "[REPLACE] code",
    summary: "Loads a library of functions, and returns its name.",
    group: Group::Scripting,
    arity: Arity::AtLeast(3),
    flags: &[Flag::Write, Flag::DenyOom, Flag::NoScript, Flag::AllShards],
    run: load,
    ..Command::BASE
};

fn load(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let mut policy = RestorePolicy::Append;
    while args.len() > 1 {
        if !args.keyword("REPLACE") {
            return Err(Error::quoting("ERR Unknown option given: ", args.bytes()?, ""));
        }
        policy = RestorePolicy::Replace;
    }
    let (source, functions) = (args.bytes()?, &cx.shared().scripts.functions);
    let name = shebang::library_name(source)?;
    if policy == RestorePolicy::Append && functions.has_library(&name) {
        return Err(Error::quoting("ERR Library '", &name, "' already exists"));
    }
    functions.load(&[source], policy)?;
    cx.mark_changed();
    reply.bulk(name);
    Ok(())
}

const DELETE: Command = Command {
    name: "function|delete",
    syntax: "library",
    summary: "Deletes a library and its functions.",
    arity: Arity::Exactly(3),
    flags: &[Flag::Write, Flag::NoScript, Flag::AllShards],
    run: delete,
    ..LOAD
};

fn delete(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    cx.shared().scripts.functions.delete(args.bytes()?)?;
    cx.mark_changed();
    reply.ok();
    Ok(())
}

const FLUSH: Command = Command {
    name: "function|flush",
    syntax: "[ASYNC | SYNC]",
    summary: "Deletes every library.",
    arity: Arity::AtLeast(2),
    run: flush,
    ..DELETE
};

fn flush(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.len() > 1 {
        return Err(args.subcommand_syntax());
    }
    if !take_flush_mode(&mut args) {
        return Err(Error::fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    let garbage = cx.shared().scripts.functions.flush();
    cx.host.discard(garbage);
    cx.mark_changed();
    reply.ok();
    Ok(())
}

const LIST: Command = Command {
    name: "function|list",
    syntax: "[LIBRARYNAME pattern] [WITHCODE]",
    summary: "Describes the libraries and their functions.",
    flags: &[Flag::NoScript],
    run: list,
    ..FLUSH
};

fn list(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (mut with_code, mut pattern) = (false, None);
    while !args.is_done() {
        if !with_code && args.keyword("WITHCODE") {
            with_code = true;
        } else if pattern.is_none() && args.keyword("LIBRARYNAME") {
            pattern = Some(args.next().ok_or(Error::new("library name argument was not given"))?);
        } else {
            return Err(Error::quoting("ERR Unknown argument ", args.bytes()?, ""));
        }
    }
    let pattern = pattern.unwrap_or(b"*");
    glob::check(pattern)?;
    let is_wanted = |library: &&Library| glob::matches_ignoring_case(pattern, &library.name);
    let catalog = cx.shared().scripts.functions.catalog.read();
    let libraries: Vec<&Library> = catalog.libraries.values().filter(is_wanted).collect();
    reply.array(libraries.len());
    libraries.iter().for_each(|library| write_library(library, with_code, reply));
    Ok(())
}

fn write_library(library: &Library, with_code: bool, reply: &mut Reply) {
    reply.map(3 + usize::from(with_code));
    reply.bulk("library_name");
    reply.bulk(&library.name);
    reply.bulk("engine");
    reply.bulk("LUA");
    reply.bulk("functions");
    reply.array(library.functions.len());
    library.functions.iter().for_each(|function| write_function(function, reply));
    if with_code {
        reply.bulk("library_code");
        reply.bulk(&library.source);
    }
}

fn write_function(function: &Function, reply: &mut Reply) {
    reply.map(3);
    reply.bulk("name");
    reply.bulk(&function.name);
    reply.bulk("description");
    reply.bulk_or_null(function.description.as_ref());
    reply.bulk("flags");
    let flags = function.flags.names();
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.simple(flag));
}

const STATS: Command = Command {
    name: "function|stats",
    syntax: "",
    summary: "Describes the busy function, and counts libraries and functions.",
    arity: Arity::Exactly(2),
    flags: &[Flag::NoScript, Flag::AllowBusy],
    run: stats,
    ..LOAD
};

fn stats(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    cx.shared().scripts.write_function_stats(reply);
    Ok(())
}

const KILL: Command = Command {
    name: "function|kill",
    summary: "Stops the busy function, if it has not written.",
    run: |cx, _, reply| cx.shared().scripts.kill(true).map(|()| reply.ok()),
    ..STATS
};
