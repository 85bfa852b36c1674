//! DEBUG. To clients and ACLs it is one command, as in Redis, so it keeps its own subcommand table.

mod digest;
mod keys;
mod protocol;

use std::time::Duration;

use pinion_engine::{Args, Arity, Command, CommandResult, Error, glob};
use pinion_resp::Reply;

use super::OPERATOR_IN_EPOCH;
use crate::features::{cluster, replication, storage};
use crate::in_epoch;
use crate::runtime::{DebugCommand, Epoch};

pub const COMMANDS: &[Command] = &[DEBUG];

const DEBUG: Command = in_epoch!(
    debug,
    Command {
        name: "debug",
        syntax: "subcommand [arg ...]",
        summary: "Inspects or disturbs the server, for tests. Needs `enable-debug-command`.",
        arity: Arity::AtLeast(2),
        flags: OPERATOR_IN_EPOCH,
        ..Command::BASE
    }
);

const OWN: &[DebugCommand] = &[
    digest::DIGEST,
    digest::DIGEST_VALUE,
    protocol::ERROR,
    LOG,
    keys::OBJECT,
    PANIC,
    keys::POPULATE,
    protocol::PROTOCOL,
    RELOAD,
    REPLICATE,
    SET_ACTIVE_EXPIRE,
    SET_DISABLE_DENY_SCRIPTS,
    SLEEP,
    STRINGMATCH_TEST,
    meaningless("DICT-RESIZING"),
    meaningless("PAUSE-CRON"),
    meaningless("QUICKLIST-PACKED-THRESHOLD"),
    meaningless("REPLYBUFFER"),
    HELP,
];

pub(super) fn subcommands() -> impl Iterator<Item = &'static DebugCommand> {
    [replication::DEBUG_SUBCOMMANDS, cluster::DEBUG_SUBCOMMANDS, OWN].into_iter().flatten()
}

fn debug(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    match subcommands().find(|subcommand| args.keyword(subcommand.name)) {
        Some(found) if found.arguments.contains(&args.len()) => (found.run)(cx, args, reply),
        _ => Err(args.subcommand_syntax()),
    }
}

const fn meaningless(name: &'static str) -> DebugCommand {
    DebugCommand {
        name,
        syntax: "arg [arg ...]",
        summary: "Does nothing: it tunes a part of Redis that Pinion does not have.",
        arguments: 1..=usize::MAX,
        run: |_, _, reply| {
            reply.ok();
            Ok(())
        },
    }
}

const HELP: DebugCommand = DebugCommand {
    name: "HELP",
    syntax: "",
    summary: "Lists the subcommands.",
    arguments: 0..=0,
    run: help,
};

fn help(_: &mut Epoch, _: Args, reply: &mut Reply) -> CommandResult {
    reply.array(1 + 2 * subcommands().count());
    reply.simple("DEBUG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:");
    for DebugCommand { name, syntax, summary, .. } in subcommands() {
        reply.simple(format!("{name} {syntax}").trim_end());
        reply.simple(format!("    {summary}"));
    }
    Ok(())
}

const RELOAD: DebugCommand = DebugCommand {
    name: "RELOAD",
    syntax: "[NOSAVE]",
    summary: "Saves a snapshot, and loads the data from it again.",
    arguments: 0..=usize::MAX,
    run: storage::debug_reload,
};

const LOG: DebugCommand = DebugCommand {
    name: "LOG",
    syntax: "message",
    summary: "Writes a warning to the server's log.",
    arguments: 1..=1,
    run: log_message,
};

fn log_message(_: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    log::warn!("DEBUG LOG: {}", String::from_utf8_lossy(args.bytes()?));
    reply.ok();
    Ok(())
}

const PANIC: DebugCommand = DebugCommand {
    name: "PANIC",
    syntax: "[BACKGROUND]",
    summary: "Ends the server as a bug would, on this core or on another thread.",
    arguments: 0..=1,
    run: panic,
};

fn panic(_: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let crash: fn() = || panic!("DEBUG PANIC was called");
    if args.keyword("BACKGROUND") {
        crate::os::threads::spawn("background", crash).map_err(Error::new)?;
    } else {
        args.finish()?;
        crash();
    }
    reply.ok();
    Ok(())
}

const REPLICATE: DebugCommand = DebugCommand {
    name: "REPLICATE",
    syntax: "command [arg ...]",
    summary: "Sends a command to the log and to replicas without running it.",
    arguments: 1..=usize::MAX,
    run: replicate,
};

fn replicate(cx: &mut Epoch, args: Args, reply: &mut Reply) -> CommandResult {
    cx.effect_with(|effect| effect.bulks(args));
    reply.ok();
    Ok(())
}

const SET_ACTIVE_EXPIRE: DebugCommand = DebugCommand {
    name: "SET-ACTIVE-EXPIRE",
    syntax: "<0 | 1>",
    summary: "Stops or resumes deleting the expired keys that no command touches.",
    arguments: 1..=1,
    run: set_active_expire,
};

fn set_active_expire(cx: &mut Epoch, args: Args, reply: &mut Reply) -> CommandResult {
    cx.change_rules(|rules| rules.active_expiry = is_on(args));
    reply.ok();
    Ok(())
}

const SET_DISABLE_DENY_SCRIPTS: DebugCommand = DebugCommand {
    name: "SET-DISABLE-DENY-SCRIPTS",
    summary: "With 1, lets scripts call most of the commands that are denied to them.",
    run: set_disable_deny_scripts,
    ..SET_ACTIVE_EXPIRE
};

fn set_disable_deny_scripts(cx: &mut Epoch, args: Args, reply: &mut Reply) -> CommandResult {
    cx.shared().scripts.allow_no_script_commands(is_on(args));
    reply.ok();
    Ok(())
}

/// As in Redis, what is not a number counts as 0.
fn is_on(mut args: Args) -> bool {
    args.integer().is_ok_and(|number| number != 0)
}

const SLEEP: DebugCommand = DebugCommand {
    name: "SLEEP",
    syntax: "seconds",
    summary: "Holds up every client. The seconds may have a fraction.",
    arguments: 1..=1,
    run: sleep,
};

fn sleep(_: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let seconds = args.float().unwrap_or(0.0);
    std::thread::sleep(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    reply.ok();
    Ok(())
}

const STRINGMATCH_TEST: DebugCommand = DebugCommand {
    name: "STRINGMATCH-TEST",
    syntax: "",
    summary: "Matches random patterns against random names, to show that none stops the server.",
    arguments: 0..=0,
    run: stringmatch_test,
};

fn stringmatch_test(cx: &mut Epoch, _: Args, reply: &mut Reply) -> CommandResult {
    const ALPHABET: &[u8] = b"ab*?[]^-\\";
    let mut rng = cx.rng();
    let mut word = || -> Vec<u8> {
        (0..rng.usize(..32)).map(|_| ALPHABET[rng.usize(..ALPHABET.len())]).collect()
    };
    for _ in 0..100_000 {
        std::hint::black_box(glob::matches(&word(), &word()));
    }
    reply.simple("Apparently Redis did not crash: test passed");
    Ok(())
}
