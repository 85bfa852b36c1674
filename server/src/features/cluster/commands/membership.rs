//! Joining and leaving a cluster, and changing roles.

use std::net::IpAddr;

use pinion_cluster::node::{Address, BUS_PORT_OFFSET, FailoverMode};
use pinion_engine::{Args, Arity, CallerFlags, Command, CommandResult, Error, Flag};
use pinion_resp::Reply;
use pinion_resp::number::parse_i64;

use super::ORDER;
use crate::features::cluster::Cluster;
use crate::features::cluster::control::change;
use crate::features::storage;
use crate::in_epoch;
use crate::runtime::Epoch;

pub const COMMANDS: &[Command] = &[MEET, FORGET, REPLICATE, FAILOVER, RESET, SAVECONFIG];

const MEET: Command = in_epoch!(
    meet,
    Command {
        name: "cluster|meet",
        syntax: "ip port [bus-port]",
        summary: "Joins this node's cluster and another node's.",
        arity: Arity::AtLeast(4),
        ..ORDER
    }
);

fn meet(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.len() > 3 {
        return Err(args.subcommand_syntax());
    }
    let number = |word, kind: &str| {
        let before = format!("ERR Invalid {kind} port specified: ");
        parse_i64(word).ok_or_else(|| Error::quoting(&before, word, ""))
    };
    let ip = args.bytes()?;
    let port = number(args.bytes()?, "base")?;
    let bus_port = args.next().map(|word| number(word, "bus")).transpose()?;
    let bus_port = bus_port.unwrap_or(port.saturating_add(BUS_PORT_OFFSET.into()));
    let address = address(ip, port, bus_port).ok_or_else(|| {
        Error::quoting("ERR Invalid node address specified: ", ip, &format!(":{port}"))
    })?;
    change(cx, |node| {
        node.meet(address);
        Ok(())
    })
    .map(|()| reply.ok())
}

fn address(ip: &[u8], port: i64, bus_port: i64) -> Option<Address> {
    let ip: IpAddr = str::from_utf8(ip).ok()?.parse().ok()?;
    let valid = |port| u16::try_from(port).ok().filter(|&port| port != 0);
    Some(Address {
        ip: ip.to_string(),
        port: valid(port)?,
        other_port: 0,
        bus_port: valid(bus_port)?,
    })
}

const FORGET: Command = in_epoch!(
    forget,
    Command {
        name: "cluster|forget",
        syntax: "node-id",
        summary: "Removes a node, here and by gossip everywhere.",
        arity: Arity::Exactly(3),
        ..ORDER
    }
);

fn forget(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let name = args.bytes()?;
    change(cx, |node| node.forget(name)).map(|()| reply.ok())
}

const REPLICATE: Command = in_epoch!(
    replicate,
    Command {
        name: "cluster|replicate",
        syntax: "<node-id | NO ONE>",
        summary: "Makes this empty node or replica follow a master, or a replica an empty master.",
        arity: Arity::AtLeast(3),
        ..FORGET
    }
);

fn replicate(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let name = args.bytes()?;
    if !args.is_done() {
        if !(name.eq_ignore_ascii_case(b"NO") && args.len() == 1 && args.keyword("ONE")) {
            return Err(args.subcommand_syntax());
        }
        if change(cx, |node| Ok(node.detach()))? {
            flush(cx);
        }
        reply.ok();
        return Ok(());
    }
    let has_keys = storage::key_count(cx) > 0;
    change(cx, |node| node.replicate(name, has_keys)).map(|()| reply.ok())
}

const FAILOVER: Command = in_epoch!(
    failover,
    Command {
        name: "cluster|failover",
        syntax: "[FORCE | TAKEOVER]",
        summary: "Makes this replica take its master's place.",
        arity: Arity::AtLeast(2),
        ..ORDER
    }
);

fn failover(cx: &mut Epoch, args: Args, reply: &mut Reply) -> CommandResult {
    // A Valkey master that is stopping names its successor in its stream, with its writes paused.
    if cx.caller.is(CallerFlags::REPLAY) {
        let named = args.last();
        _ = change(cx, |node| match named == Some(node.me().id.as_bytes()) {
            true => node.fail_over(FailoverMode::Force),
            false => Ok(()),
        });
        reply.ok();
        return Ok(());
    }
    let modes = [("FORCE", FailoverMode::Force), ("TAKEOVER", FailoverMode::Takeover)];
    let mode = only_option(args, &modes)?.unwrap_or(FailoverMode::Default);
    change(cx, |node| node.fail_over(mode)).map(|()| reply.ok())
}

fn only_option<T: Copy>(mut args: Args, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
    if args.len() > 1 {
        return Err(args.subcommand_syntax());
    }
    let choice = args.choice(choices);
    args.finish().map(|()| choice)
}

const RESET: Command = in_epoch!(
    reset,
    Command {
        name: "cluster|reset",
        syntax: "[HARD | SOFT]",
        summary: "Forgets all nodes and slots, and a replica's data. HARD also takes a new id.",
        arity: Arity::AtLeast(2),
        flags: &[Flag::Admin, Flag::NoScript, Flag::Stale, Flag::Epoch],
        ..ORDER
    }
);

fn reset(cx: &mut Epoch, args: Args, reply: &mut Reply) -> CommandResult {
    let is_hard = only_option(args, &[("HARD", true), ("SOFT", false)])?.unwrap_or(false);
    let has_keys = storage::key_count(cx) > 0;
    change(cx, |node| node.reset(is_hard, has_keys))?;
    if has_keys {
        flush(cx);
    }
    reply.ok();
    Ok(())
}

fn flush(cx: &mut Epoch) {
    cx.flush(None, false);
    cx.effect(&[b"FLUSHALL"]);
}

const SAVECONFIG: Command = Command {
    name: "cluster|saveconfig",
    summary: "Writes `nodes.conf` now.",
    run: |cx, _, reply| {
        let control = Cluster::of(cx).control();
        let revision = control.lock().node.request_save();
        control.file.reply_once_saved(cx, revision);
        reply.ok();
        Ok(())
    },
    ..ORDER
};
