//! SHUTDOWN. It has no reply unless it fails, so its client is blocked meanwhile.

use pinion_engine::{Args, Command, CommandResult, Error, Flag, NoticeKind, ShardSet};
use pinion_resp::Reply;

use super::handover;
use super::shutdown::{cancel, request};
use crate::admin::Admin;
use crate::config::ShutdownFlags;
use crate::in_epoch;
use crate::runtime::{Epoch, RuntimeContext};

pub const COMMANDS: &[Command] = &[SHUTDOWN];

const SHUTDOWN: Command = in_epoch!(
    shutdown,
    Command {
        name: "shutdown",
        syntax: "[NOSAVE | SAVE] [NOW] [FORCE] [SAFE] [FAILOVER] [ABORT]",
        summary: "Hands over to a replica, saves if the configuration says so, and exits.",
        flags: &[
            Flag::Admin,
            Flag::NoScript,
            Flag::Loading,
            Flag::Stale,
            Flag::NoMulti,
            Flag::AllowBusy,
            Flag::Epoch,
        ],
        ..Command::BASE
    }
);

fn shutdown(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    const OPTIONS: &[(&str, ShutdownFlags)] = &[
        ("NOSAVE", ShutdownFlags::NOSAVE),
        ("SAVE", ShutdownFlags::SAVE),
        ("NOW", ShutdownFlags::NOW),
        ("FORCE", ShutdownFlags::FORCE),
        ("SAFE", ShutdownFlags::SAFE),
        ("FAILOVER", ShutdownFlags::FAILOVER),
    ];
    let admin = Admin::of(cx);
    let aborts = args.keyword("ABORT");
    let flags: ShutdownFlags = std::iter::from_fn(|| args.choice(OPTIONS)).collect();
    args.finish()?;
    if flags.contains(ShutdownFlags::SAVE | ShutdownFlags::NOSAVE) || aborts && !flags.is_empty() {
        return Err(Error::SYNTAX);
    }
    if flags.contains(ShutdownFlags::FAILOVER)
        && !cx.rules().config.cluster_enabled
        && handover::sentinels(admin).is_empty()
    {
        return Err(Error::new(
            "SHUTDOWN FAILOVER is only supported in cluster mode, or under Sentinel.",
        ));
    }
    if let Some(script) =
        admin.runtime.busy.lock().filter(|_| !flags.contains(ShutdownFlags::NOSAVE))
    {
        return Err(script.refusal());
    }
    if aborts {
        cancel(cx).then(|| reply.ok()).ok_or(Error::fixed("ERR No shutdown in progress."))?;
        log::info!("Shutdown manually aborted");
        return Ok(());
    }
    log::info!("User requested shutdown");
    let client = cx.caller.client;
    cx.outputs.send(
        [client],
        NoticeKind::Blocked { deadline_ms: None, shards: ShardSet::one(0) },
        |_| {},
    );
    request(admin, flags, Some(client));
    Ok(())
}
