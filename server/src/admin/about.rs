//! LOLWUT and MODULE.

use pinion_engine::types::extension::Module;
use pinion_engine::{Args, Arity, Command, CommandResult, Context, Error, Flag};
use pinion_resp::Reply;

use super::REDIS_VERSION;
use crate::VERSION;
use crate::runtime::Fields;

pub const COMMANDS: &[Command] = &[LOLWUT, MODULE_LIST, MODULE_LOAD, MODULE_LOADEX, MODULE_UNLOAD];

const LOLWUT: Command = Command {
    name: "lolwut",
    syntax: "[VERSION version]",
    summary: "Draws a pinion with a tooth for each thread, and gives the version.",
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: lolwut,
    ..Command::BASE
};

fn lolwut(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.len() >= 2 && args.keyword("VERSION") {
        args.integer()?;
    }
    let (tops, sides) = ("  _ ", "_| |");
    let [tops, sides] = [tops, sides].map(|tooth| tooth.repeat(cx.shared().shard_count));
    let versions = format!("Pinion {VERSION}, in mesh with Redis ver. {REDIS_VERSION}");
    reply.verbatim(b"txt", format!("{tops}\n{sides}_\n\n{versions}\n"));
    Ok(())
}

const MODULE_LIST: Command = Command {
    name: "module|list",
    summary: "Lists the Redis modules whose commands are built in. Pinion loads no others.",
    arity: Arity::Exactly(2),
    flags: &[Flag::Admin, Flag::NoScript],
    run: module_list,
    ..Command::BASE
};

fn module_list(_: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    write_modules(reply);
    Ok(())
}

/// As MODULE LIST and HELLO give them.
pub fn write_modules(reply: &mut Reply) {
    let modules = Module::all();
    reply.array(modules.len());
    for Module { name, version } in modules {
        reply.map(4);
        ["name", name, "ver"].into_iter().for_each(|word| reply.bulk(word));
        reply.integer(version);
        ["path", "", "args"].into_iter().for_each(|word| reply.bulk(word));
        reply.array(0);
    }
}

/// INFO's section.
pub fn modules_section(_: &mut Context, fields: &mut Fields) {
    for Module { name, version } in Module::all() {
        let rest = "api=1,filters=0,usedby=[],using=[],options=[]";
        fields.add("module", format_args!("name={name},ver={version},{rest}"));
    }
}

const MODULE_LOAD: Command = Command {
    name: "module|load",
    syntax: "path [arg [arg ...]]",
    summary: "Fails, since Pinion has no module API.",
    arity: Arity::AtLeast(3),
    run: |_, _, _| {
        Err(Error::fixed(
            "ERR Pinion cannot load modules, since it has no module API. Those in MODULE LIST are built in.",
        ))
    },
    ..MODULE_LIST
};

const MODULE_LOADEX: Command = Command {
    name: "module|loadex",
    syntax: "path [CONFIG name value ...] [ARGS arg [arg ...]]",
    ..MODULE_LOAD
};

const MODULE_UNLOAD: Command = Command {
    name: "module|unload",
    syntax: "name",
    summary: "Fails, since the modules are built in.",
    arity: Arity::Exactly(3),
    run: module_unload,
    ..MODULE_LIST
};

fn module_unload(_: &mut Context, mut args: Args, _: &mut Reply) -> CommandResult {
    let name = args.bytes()?;
    let is_known = Module::all().iter().any(|module| module.name.as_bytes() == name);
    let reason = if is_known { "it is built in" } else { "no such module with that name" };
    Err(Error::new(format_args!("Error unloading module: {reason}")))
}
