//! CLIENT LIST and CLIENT INFO.

use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::pubsub::Topic;
use pinion_engine::{
    Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Flag, Registered,
};
use pinion_net::Address;
use pinion_resp::{Protocol, Reply};

use super::{CLIENT, Kind, listed_addresses};
use crate::admin::{Admin, OPERATOR_ON_ALL_SHARDS};
use crate::features::{pubsub, replication};
use crate::os::clock;
use crate::runtime::{Activity, Client, Modes, RuntimeContext};

pub const COMMANDS: &[Command] = &[LIST, INFO];

/// A core reports a client's output just before it sends it, so less than this is no backlog.
/// Redis's `omem` also leaves out that much.
const MIN_BACKLOG_BYTES: usize = 16 << 10;

const LIST: Command = Command {
    name: "client|list",
    syntax: "[TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [ID client-id [client-id ...]]",
    summary: "Describes connections, one on each line.",
    arity: Arity::AtLeast(2),
    flags: OPERATOR_ON_ALL_SHARDS,
    run: list,
    ..CLIENT
};

fn list(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    collect_script_calls(cx);
    let admin = Admin::of(cx);
    let all = &admin.runtime.clients;
    let mut clients = Vec::new();
    if args.len() == 2 && args.keyword("TYPE") {
        let kind = Kind::named(args.bytes()?)?;
        clients.extend(all.present().into_iter().filter(|client| Kind::of(admin, client) == kind));
    } else if args.len() >= 2 && args.keyword("ID") {
        while !args.is_done() {
            let id = args.integer_in(.., Error::fixed("ERR Invalid client ID"))?;
            clients.extend(all.get(id as u64).filter(|client| !client.gone.load(Relaxed)));
        }
    } else {
        args.finish()?;
        clients = all.present();
    }
    let lines = clients.iter().map(|client| describe(cx, client, args.command()) + "\n");
    reply.verbatim(b"txt", lines.collect::<String>());
    Ok(())
}

const INFO: Command = Command {
    name: "client|info",
    summary: "Describes this connection.",
    arity: Arity::Exactly(2),
    flags: &[Flag::NoScript, Flag::Loading, Flag::Stale, Flag::AllShards],
    run: info,
    ..CLIENT
};

fn info(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    collect_script_calls(cx);
    let client = cx.client();
    reply.verbatim(b"txt", describe(cx, &client, args.command()) + "\n");
    Ok(())
}

/// Moves the shards' counts of calls from scripts to the clients. Counting in the shards spares each
/// script a look-up of its client.
pub fn collect_script_calls(cx: &mut Context) {
    let clients = &cx.runtime().clients;
    for (id, calls) in cx.shards_mut().iter_mut().flat_map(|shard| shard.stats.script_calls.drain())
    {
        if let Some(client) = clients.get(id) {
            client.session.lock().script_calls += calls;
        }
    }
}

/// A client's line of CLIENT LIST, while the caller is running `command`.
///
/// There is no fixed reply buffer, no list of replies and no copy of the arguments, so the fields
/// for those are 0. They stay because clients expect them.
fn describe(cx: &mut Context, client: &Client, command: &'static Registered) -> String {
    let (id, now_ms) = (client.recipient.id, clock::steady_ms());
    let mut activity = *client.activity.lock();
    if id == cx.caller.client.id {
        (activity.last_command, activity.last_active_ms) = (Some(command), now_ms);
        activity.db = cx.caller.db;
    }
    if let Some(unsent_bytes) = replication::unsent_bytes(Admin::of(cx).replication, id) {
        activity.unsent_bytes = unsent_bytes as usize;
    }
    if activity.unsent_bytes < MIN_BACKLOG_BYTES {
        activity.unsent_bytes = 0;
    }
    let (tracking_flags, redirect) = pubsub::tracking_summary(cx, id);
    let (watched, is_doomed) = cx.watches_of(id);
    let kind = Kind::of(Admin::of(cx), client);
    let flags = flag_letters(client, kind, &activity, &tracking_flags, is_doomed);
    let (peer, local) = listed_addresses(Admin::of(cx), client);
    let subscriptions = cx.shared().subscriptions.read();
    let subscribed = |topic| subscriptions.of(topic).count_of(id);
    let seconds_since = |then_ms: i64| (now_ms - then_ms).max(0) / 1000;
    let descriptor = client.descriptor.lock().unwrap_or(-1);
    let session = client.session.lock();
    let text = String::from_utf8_lossy;
    let fields: &[(&str, &dyn std::fmt::Display)] = &[
        ("id", &id),
        ("addr", &peer),
        ("laddr", &local),
        ("fd", &descriptor),
        ("name", &text(&session.name)),
        ("age", &seconds_since(client.created_ms)),
        ("idle", &seconds_since(activity.last_active_ms)),
        ("flags", &flags),
        ("db", &activity.db),
        ("sub", &subscribed(Topic::Channel)),
        ("psub", &subscribed(Topic::Pattern)),
        ("ssub", &subscribed(Topic::ShardChannel)),
        ("multi", &activity.queued.map_or(-1, |count| count as i64)),
        ("watch", &watched),
        ("qbuf", &activity.input_bytes),
        ("qbuf-free", &(activity.input_capacity - activity.input_bytes)),
        ("argv-mem", &0),
        ("multi-mem", &activity.queued_bytes),
        ("rbs", &0),
        ("rbp", &0),
        ("obl", &0),
        ("oll", &0),
        ("omem", &activity.unsent_bytes),
        ("tot-mem", &activity.memory_bytes()),
        ("events", &if activity.unsent_bytes > 0 { "rw" } else { "r" }),
        ("cmd", &activity.last_command.map_or("NULL", |command| command.name)),
        ("user", &text(session.profile.user.as_bytes())),
        ("redir", &redirect),
        ("resp", &if session.profile.protocol == Protocol::Resp3 { 3 } else { 2 }),
        ("lib-name", &text(&session.library_name)),
        ("lib-ver", &text(&session.library_version)),
        ("io-thread", &client.recipient.core),
        ("tot-net-in", &activity.total_received_bytes),
        ("tot-net-out", &activity.total_sent_bytes),
        (
            "tot-cmds",
            &(activity.total_commands + session.script_calls - u64::from(activity.blocked)),
        ),
    ];
    fields.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

fn flag_letters(
    client: &Client,
    kind: Kind,
    activity: &Activity,
    tracking: &str,
    is_doomed: bool,
) -> String {
    let profile = &client.session.lock().profile;
    let flags = [
        ("O", profile.modes.contains(Modes::MONITOR)),
        ("S", kind == Kind::Replica),
        ("M", kind == Kind::Master),
        ("P", kind == Kind::PubSub),
        ("x", activity.queued.is_some()),
        ("b", activity.blocked || activity.paused),
        (tracking, true),
        ("d", is_doomed),
        ("c", profile.modes.contains(Modes::QUITTING)),
        ("r", profile.flags.contains(CallerFlags::READS_REPLICA)),
        ("U", matches!(client.addresses, Some((_, Address::Unix(_))))),
        ("e", profile.modes.contains(Modes::NO_EVICT)),
        ("T", profile.flags.contains(CallerFlags::NO_TOUCH)),
    ];
    let letters: String = flags.iter().filter(|flag| flag.1).map(|flag| flag.0).collect();
    if letters.is_empty() { "N".into() } else { letters }
}
