//! LOLWUT and MODULE LIST.

use pinion_engine::types::extension::Module;
use pinion_engine::{Args, Arity, Command, CommandResult, Context, Flag};
use pinion_resp::Reply;

use super::REDIS_VERSION;
use crate::VERSION;

pub const COMMANDS: &[Command] = &[LOLWUT, MODULE_LIST];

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
    reply.array(Module::ALL.len());
    for Module { name, version } in Module::ALL {
        reply.map(4);
        ["name", name, "ver"].into_iter().for_each(|word| reply.bulk(word));
        reply.integer(version);
        ["path", "", "args"].into_iter().for_each(|word| reply.bulk(word));
        reply.array(0);
    }
}
