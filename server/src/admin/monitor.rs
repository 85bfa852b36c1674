//! MONITOR. Its lines are outputs of the commands' batches, so they arrive in the server's order.

use std::time::{SystemTime, UNIX_EPOCH};

use pinion_engine::{
    Args, Arity, Caller, CallerFlags, Command, CommandResult, Error, Flag, NoticeKind, Outputs,
    Registered,
};
use pinion_net::Address;
use pinion_resp::{Reply, Request};

use super::OPERATOR_IN_EPOCH;
use super::redaction::redacted;
use crate::admin::Admin;
use crate::in_epoch;
use crate::runtime::{Client, Epoch, Modes, RuntimeContext};

pub(super) const COMMANDS: &[Command] = &[MONITOR];

const MONITOR: Command = in_epoch!(
    start,
    Command {
        name: "monitor",
        summary: "Streams every command that the server runs, other than the administrative ones.",
        arity: Arity::Exactly(1),
        flags: OPERATOR_IN_EPOCH,
        ..Command::BASE
    }
);

fn start(cx: &mut Epoch, _: Args, reply: &mut Reply) -> CommandResult {
    if !cx.caller.may_block() {
        return Err(Error::fixed("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    // As in Redis, a second MONITOR has no reply.
    if Admin::of(cx).monitors.write().insert(cx.caller.client) {
        cx.edit_session(|session| session.profile.modes |= Modes::MONITOR);
        cx.change_rules(|rules| rules.monitored = true);
        reply.ok();
    }
    Ok(())
}

/// Stops sending lines to a client. It needs no epoch: a job tells the shards later.
pub(super) fn stop(admin: &'static Admin, client: &Client) {
    if admin.monitors.write().remove(&client.seat.recipient()) {
        admin.runtime.submit(admin.runtime.epoch_job(|cx| {
            cx.change_rules(|rules| rules.monitored = !admin.monitors.read().is_empty());
        }));
    }
}

/// See [`pinion_engine::Host::monitor`].
///
/// Redis marks EVAL and its kin `skip_monitor` only to show them before they run, and here every
/// command is shown before it runs.
pub fn monitor(
    admin: &Admin,
    caller: &Caller,
    command: &Registered,
    request: Request,
    outputs: &mut Outputs,
) {
    if command.has(Flag::Admin) || caller.is(CallerFlags::REPLAY) && admin.runtime.rules().loading {
        return;
    }
    let monitors = admin.monitors.read();
    outputs.send(monitors.iter().copied(), NoticeKind::Line, |reply| {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let seconds = now.as_secs();
        let micros = now.subsec_micros();
        let origin = origin(admin, caller);
        let mut line = format!("{seconds}.{micros:06} [{} {origin}]", caller.db).into_bytes();
        for word in redacted(admin.runtime.shared.commands, command, request) {
            line.push(b' ');
            quote(word, &mut line);
        }
        reply.simple(line);
    });
}

fn origin(admin: &Admin, caller: &Caller) -> String {
    if caller.is(CallerFlags::IN_SCRIPT) {
        return "lua".into();
    }
    match admin.runtime.clients.get(caller.client.id).as_ref().and_then(|c| c.addresses.as_ref()) {
        Some((_, Address::Unix(path))) => format!("unix:{}", path.display()),
        Some((peer, _)) => peer.to_string(),
        None => "master".into(),
    }
}

/// Writes a word as redis-cli would read it.
fn quote(word: &[u8], line: &mut Vec<u8>) {
    line.push(b'"');
    for &byte in word {
        match byte {
            b'\x07' => line.extend(b"\\a"),
            b'\x08' => line.extend(b"\\b"),
            b'\'' => line.push(byte),
            _ => line.extend(byte.escape_ascii()),
        }
    }
    line.push(b'"');
}
