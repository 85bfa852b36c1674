//! The commands that read a sentinel's state.

use pinion_cluster::sentinel::{Address, Fields, MasterView};
use pinion_engine::{Args, Arity, Command, CommandResult, Context, Flag};
use pinion_resp::Reply;

use super::{SUBCOMMAND, Shared, exact_words, refusal, words};

pub const COMMANDS: &[Command] = &[
    MASTERS,
    Command { name: "sentinel|primaries", ..MASTERS },
    MASTER,
    Command { name: "sentinel|primary", ..MASTER },
    REPLICAS,
    Command { name: "sentinel|slaves", ..REPLICAS },
    SENTINELS,
    ADDRESS,
    Command { name: "sentinel|get-primary-addr-by-name", ..ADDRESS },
    CKQUORUM,
    MYID,
    VOTER_ID,
    INFO_CACHE,
    PENDING_SCRIPTS,
    ROLE,
];

pub(super) fn write_pairs(reply: &mut Reply, pairs: &[(&str, impl AsRef<[u8]>)]) {
    reply.map(pairs.len());
    for (name, value) in pairs {
        reply.bulk(name);
        reply.bulk(value);
    }
}

fn write_list(reply: &mut Reply, instances: &[Fields]) {
    reply.array(instances.len());
    instances.iter().for_each(|fields| write_pairs(reply, &fields.0));
}

/// Looks at the master that the only argument names.
fn view<R>(
    cx: &mut Context,
    args: Args,
    look: impl FnOnce(MasterView) -> R,
) -> Result<R, pinion_engine::Error> {
    let [name] = exact_words(args)?;
    Shared::of(cx).lock().master(name).map(look).map_err(refusal)
}

const MASTERS: Command = Command {
    name: "sentinel|masters",
    summary: "Describes each monitored master.",
    arity: Arity::Exactly(2),
    run: masters,
    ..SUBCOMMAND
};

fn masters(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let masters: Vec<_> = Shared::of(cx).lock().masters().map(MasterView::fields).collect();
    write_list(reply, &masters);
    Ok(())
}

const MASTER: Command = Command {
    name: "sentinel|master",
    syntax: "name",
    summary: "Describes a master.",
    arity: Arity::Exactly(3),
    run: |cx, args, reply| view(cx, args, |master| write_pairs(reply, &master.fields().0)),
    ..SUBCOMMAND
};

const REPLICAS: Command = Command {
    name: "sentinel|replicas",
    summary: "Describes the replicas of a master.",
    run: |cx, args, reply| view(cx, args, |master| write_list(reply, &master.replicas())),
    ..MASTER
};

const SENTINELS: Command = Command {
    name: "sentinel|sentinels",
    summary: "Describes the other sentinels of a master.",
    run: |cx, args, reply| view(cx, args, |master| write_list(reply, &master.sentinels())),
    ..MASTER
};

const ADDRESS: Command = Command {
    name: "sentinel|get-master-addr-by-name",
    summary: "Returns the host and port of a master.",
    run: address,
    ..MASTER
};

fn address(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    match view(cx, args, |master| master.address()) {
        Ok(Address { host, port }) => reply.bulks([host, port.to_string()]),
        Err(_) => reply.null_array(),
    }
    Ok(())
}

const CKQUORUM: Command = Command {
    name: "sentinel|ckquorum",
    summary: "Checks that enough sentinels are up to fail a master over.",
    run: ckquorum,
    ..MASTER
};

fn ckquorum(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let usable = view(cx, args, |master| master.check_quorum())?.map_err(refusal)?;
    reply.simple(format!(
        "OK {usable} usable Sentinels. Quorum and failover authorization can be reached"
    ));
    Ok(())
}

const VOTER_ID: Command = Command {
    name: "sentinel|voter-id",
    summary: "Returns the id under which the sentinel stores rosters for safe failover.",
    arity: Arity::Exactly(2),
    run: |cx, _, reply| {
        let shared = Shared::of(cx);
        if shared.voter_file.is_none() {
            return Err(pinion_engine::Error::new("This sentinel has no file for its votes"));
        }
        reply.bulk(shared.lock().voter().id().to_string());
        Ok(())
    },
    ..SUBCOMMAND
};

const MYID: Command =
    Command { name: "sentinel|myid", summary: "Returns this sentinel's id.", run: myid, ..MASTERS };

fn myid(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.bulk(Shared::of(cx).lock().id());
    Ok(())
}

const INFO_CACHE: Command = Command {
    name: "sentinel|info-cache",
    syntax: "[name [name ...]]",
    summary: "Returns the last INFO of masters and their replicas, each with its age.",
    arity: Arity::AtLeast(2),
    run: info_cache,
    ..SUBCOMMAND
};

fn info_cache(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let (names, machine) = (words(args)?, Shared::of(cx).lock());
    let is_wanted = |master: &MasterView| names.is_empty() || names.contains(&master.name());
    let masters: Vec<_> = machine.masters().filter(is_wanted).collect();
    reply.array(2 * masters.len());
    for master in masters {
        reply.bulk(master.name());
        reply.array(master.cached_info().len());
        for (age_ms, text) in master.cached_info() {
            reply.array(2);
            reply.integer(age_ms as i64);
            reply.bulk_or_null(text);
        }
    }
    Ok(())
}

const PENDING_SCRIPTS: Command = Command {
    name: "sentinel|pending-scripts",
    summary: "Describes the scripts that are running or waiting to run.",
    run: pending_scripts,
    ..MASTERS
};

fn pending_scripts(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let shared = Shared::of(cx);
    shared.scripts.lock().describe(shared.now_ms(), reply);
    Ok(())
}

const ROLE: Command = Command {
    name: "role",
    summary: "Says that this is a sentinel, and names its masters.",
    arity: Arity::Exactly(1),
    flags: &[Flag::Admin, Flag::NoScript, Flag::Stale, Flag::Fast],
    run: role,
    ..Command::BASE
};

fn role(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.array(2);
    reply.bulk("sentinel");
    reply.bulks(Shared::of(cx).lock().masters().map(MasterView::name));
    Ok(())
}
