//! REPLICAOF, FAILOVER and ROLE, and the commands with which a replica attaches itself. Each reads
//! its arguments, and leaves the rest to the replicator.

use pinion_cluster::is_host;
use pinion_cluster::replication::{
    Endpoint, FailoverRequest, Refusal, ReplicationId, Replicator, SyncRequest,
};
use pinion_engine::{Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag};
use pinion_persistence::rdb::{FileWriter, Format, Header};
use pinion_resp::Reply;

use super::driver::drive_in_epoch;
use super::force_full_syncs;
use super::roster::order_claim;
use crate::features::replication::Replication;
use crate::in_epoch;
use crate::runtime::{DebugCommand, Epoch, Mail, Modes, RuntimeContext, after_release};

pub const COMMANDS: &[Command] = &[REPLICAOF, SLAVEOF, FAILOVER, ROLE, REPLCONF, PSYNC, SYNC];

pub const DEBUG_SUBCOMMANDS: &[DebugCommand] = &[DebugCommand {
    name: "CHANGE-REPL-ID",
    syntax: "",
    summary: "Gives the replication stream a new id, so that the next syncs are full ones.",
    arguments: 0..=0,
    run: |cx, _, reply| {
        let replication = Replication::of(cx);
        after_release(cx, || force_full_syncs(replication));
        reply.ok();
        Ok(())
    },
}];

/// Runs a method of the replicator that needs an epoch and may refuse.
fn order<R>(
    cx: &mut Epoch,
    call: impl FnOnce(&mut Replicator) -> Result<R, Refusal>,
) -> Result<R, Error> {
    drive_in_epoch(cx, call).map_err(|Refusal(text)| Error::fixed(text))
}

const REPLICAOF: Command = in_epoch!(
    replicaof,
    Command {
        name: "replicaof",
        syntax: "<host port | NO ONE>",
        summary: "Makes the server a replica of another, or a master again.",
        arity: Arity::Exactly(3),
        flags: &[Flag::Admin, Flag::NoScript, Flag::Stale, Flag::Epoch],
        ..Command::BASE
    }
);

const SLAVEOF: Command =
    Command { name: "slaveof", summary: "The old name of REPLICAOF.", ..REPLICAOF };

fn replicaof(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let host = args.bytes()?;
    let master = if host.eq_ignore_ascii_case(b"NO") && args.keyword("ONE") {
        None
    } else {
        let port = args.integer_in(0..=65535, Error::fixed("ERR Invalid master port"))? as u16;
        let host = str::from_utf8(host).ok().filter(|text| is_host(text));
        Some(Endpoint { host: host.ok_or(Error::fixed("ERR Invalid master host"))?.into(), port })
    };
    let is_promotion = master.is_none();
    let call = |replicator: &mut Replicator| replicator.replica_of(master);
    let outcome = if is_promotion { order_claim(cx, call) } else { Some(drive_in_epoch(cx, call)) };
    match outcome.transpose().map_err(|Refusal(text)| Error::fixed(text))? {
        Some(true) => reply.ok(),
        Some(false) => reply.simple("OK Already connected to specified master"),
        None => {}
    }
    Ok(())
}

const FAILOVER: Command = in_epoch!(
    failover,
    Command {
        name: "failover",
        syntax: "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
        summary: "Pauses writes until a replica has them all, and swaps roles with it.",
        flags: &[Flag::Admin, Flag::NoScript, Flag::Stale, Flag::Epoch],
        ..Command::BASE
    }
);

fn failover(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    if cx.rules().config.cluster_enabled {
        return Err(Error::fixed(
            "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.",
        ));
    }
    if args.len() == 1 && args.keyword("ABORT") {
        order(cx, Replicator::abort_failover)?;
    } else {
        let request = failover_request(args)?;
        order(cx, |replicator| replicator.fail_over(request))?;
    }
    reply.ok();
    Ok(())
}

fn failover_request(mut args: Args) -> Result<FailoverRequest, Error> {
    let mut request = FailoverRequest::default();
    while !args.is_done() {
        if request.timeout_ms.is_none() && args.len() >= 2 && args.keyword("TIMEOUT") {
            request.timeout_ms = match args.integer()? {
                ..=0 => return Err(Error::fixed("ERR FAILOVER timeout must be greater than 0")),
                timeout_ms => Some(timeout_ms as u64),
            };
        } else if request.target.is_none() && args.len() >= 3 && args.keyword("TO") {
            request.target = Some((String::from_utf8_lossy(args.bytes()?).into(), args.integer()?));
        } else if !request.is_forced && args.keyword("FORCE") {
            request.is_forced = true;
        } else {
            return Err(Error::SYNTAX);
        }
    }
    Ok(request)
}

const ROLE: Command = Command {
    name: "role",
    summary: "Returns the server's role in replication, with its master or its replicas.",
    arity: Arity::Exactly(1),
    flags: &[
        Flag::NoScript,
        Flag::Loading,
        Flag::Stale,
        Flag::Fast,
        Flag::Dangerous,
        Flag::AllShards,
    ],
    run: |cx, _, reply| {
        Replication::of(cx).state.lock().replicator.role(reply);
        Ok(())
    },
    ..Command::BASE
};

const REPLCONF: Command = Command {
    name: "replconf",
    syntax: "[option value ...]",
    summary: "Tells a master about the replica that is attaching itself.",
    flags: &[Flag::Admin, Flag::NoScript, Flag::Loading, Flag::Stale, Flag::AllowBusy],
    run: replconf,
    ..Command::BASE
};

fn replconf(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if !args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    // The link's thread answers a master's GETACK.
    if !cx.caller.is(CallerFlags::REPLAY) {
        if args.keyword("ACK") || args.keyword("GETACK") {
            return Ok(());
        }
        let replication = Replication::of(cx);
        let state = &mut *replication.lock();
        let introduction = state.introductions.entry(cx.caller.client.id).or_default();
        while !args.is_done() {
            introduction.take_option(args.bytes()?, args.bytes()?).map_err(Error::new)?;
        }
        reply.simple(state.replicator.greet(introduction));
        state.carry_out(replication);
        return Ok(());
    }
    reply.ok();
    Ok(())
}

const PSYNC: Command = in_epoch!(
    psync,
    Command {
        name: "psync",
        syntax: "replicationid offset [FAILOVER]",
        summary: "Makes this connection a replica's, which goes on from an offset if it can.",
        arity: Arity::AtLeast(3),
        flags: &[Flag::Admin, Flag::NoScript, Flag::NoMulti, Flag::Epoch],
        ..Command::BASE
    }
);

fn psync(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (id, next_byte) = (ReplicationId::parse(args.bytes()?), args.integer()?);
    attach(cx, Some(SyncRequest { id, next_byte, hands_over: args.keyword("FAILOVER") }), reply)
}

const SYNC: Command = in_epoch!(
    sync,
    Command {
        name: "sync",
        syntax: "",
        summary: "Makes this connection a replica's, which starts with a snapshot.",
        arity: Arity::Exactly(1),
        ..PSYNC
    }
);

fn sync(cx: &mut Epoch, _: Args, reply: &mut Reply) -> CommandResult {
    attach(cx, None, reply)
}

/// Has the caller's core give the connection up, once its earlier replies are sent.
fn attach(cx: &mut Epoch, request: Option<SyncRequest>, reply: &mut Reply) -> CommandResult {
    let (replication, client) = (Replication::of(cx), cx.caller.client);
    if cx.caller.is(CallerFlags::REPLAY) {
        return Err(Error::fixed("ERR A master cannot sync from its replica's link"));
    } else if cx.rules().slots.withholds_data {
        return Err(Error::fixed("LOADING This master has restarted, and may have lost its data"));
    }
    let mut state = replication.state.lock();
    let introduction = state.introductions.entry(client.id).or_default();
    introduction.request = request;
    let introduction = introduction.clone();
    drop(state);
    order(cx, |replicator| replicator.admit(&introduction))?;
    match introduction.only_functions {
        Some(wants_functions) => send_without_keys(cx, wants_functions, reply),
        None => {
            replication.runtime.post(client.core as usize, Mail::Detach(client));
            Ok(())
        }
    }
}

fn send_without_keys(cx: &mut Context, wants_functions: bool, reply: &mut Reply) -> CommandResult {
    let functions =
        if wants_functions { cx.shared().scripts.library_sources() } else { Vec::new() };
    let header = Header { now_ms: cx.now_ms(), functions, ..Header::default() };
    let writer = FileWriter::new(Vec::new(), &header, Format::default());
    let snapshot = writer.and_then(FileWriter::finish).map_err(Error::new)?;
    reply.raw(format!("${}\r\n", snapshot.len()).as_bytes());
    reply.raw(&snapshot);
    cx.edit_session(|session| session.profile.modes |= Modes::QUITTING);
    Ok(())
}
