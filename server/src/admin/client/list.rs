//! CLIENT LIST and CLIENT INFO.

use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::pubsub::Topic;
use pinion_engine::{
    Args, Arity, CallerFlags, ClientId, Command, CommandResult, Context, Error, Flag, Registered,
};
use pinion_net::Address;
use pinion_resp::number::parse_i64;
use pinion_resp::{Protocol, Reply};

use super::filter::Filter;
use super::{CLIENT, Kind, listed_addresses};
use crate::admin::{Admin, OPERATOR_ON_ALL_SHARDS};
use crate::features::{pubsub, replication};
use crate::os::clock;
use crate::runtime::{Activity, Client, Modes, Profile, RuntimeContext};

pub const COMMANDS: &[Command] = &[LIST, INFO];

/// A core reports a client's output just before it sends it, so less than this is no backlog.
/// Redis's `omem` also leaves out that much.
const MIN_BACKLOG_BYTES: usize = 16 << 10;

const LIST: Command = Command {
    name: "client|list",
    syntax: Filter::SYNTAX,
    summary: "Describes the connections that pass every filter. `NOT-` before a keyword inverts it.",
    arity: Arity::AtLeast(2),
    flags: OPERATOR_ON_ALL_SHARDS,
    run: list,
    ..CLIENT
};

fn list(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    collect_script_calls(cx);
    let all = &cx.runtime().clients;
    let mut ids = args.clone();
    // Redis's form, which lists in the order of the ids and takes any integer for one.
    let has_only_ids = ids.len() >= 2
        && ids.keyword("ID")
        && (ids.len() < 3 || ids.clone().all(|word| parse_i64(word).is_some()));
    let mut clients = Vec::new();
    if has_only_ids {
        while !ids.is_done() {
            let id = ids.integer_in(.., Error::fixed("ERR Invalid client ID"))?;
            let client = all.get(id as u64).filter(|client| !client.gone.load(Relaxed));
            clients.extend(client.map(|client| Description::of(cx, &client)));
        }
    } else {
        let filter = Filter::parse(cx, args.clone(), false)?;
        clients.extend(all.present().iter().map(|client| Description::of(cx, client)));
        clients.retain(|client| filter.passes(client, cx.caller.client.id));
    }
    let lines = clients.iter().map(|client| client.line(cx, args.command()));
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
    reply.verbatim(b"txt", Description::of(cx, &client).line(cx, args.command()));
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

/// A connection's state at one moment, which filters test and CLIENT LIST prints.
pub(super) struct Description {
    pub id: ClientId,
    pub kind: Kind,
    pub peer: String,
    pub local: String,
    pub name: Vec<u8>,
    pub library_name: Vec<u8>,
    pub library_version: Vec<u8>,
    pub profile: Profile,
    pub activity: Activity,
    pub flags: String,
    pub age_seconds: i64,
    pub idle_seconds: i64,
    core: u32,
    descriptor: RawFd,
    redirect: i64,
    watched_keys: usize,
    script_calls: u64,
}

impl Description {
    /// Needs every shard.
    pub fn of(cx: &mut Context, client: &Client) -> Self {
        let id = client.recipient.id;
        let now_ms = clock::steady_ms();
        let mut activity = *client.activity.lock();
        if id == cx.caller.client.id {
            activity.last_active_ms = now_ms;
            activity.db = cx.caller.db;
        }
        if let Some(unsent_bytes) = replication::unsent_bytes(Admin::of(cx).replication, id) {
            activity.unsent_bytes = unsent_bytes as usize;
        }
        if activity.unsent_bytes < MIN_BACKLOG_BYTES {
            activity.unsent_bytes = 0;
        }
        let (tracking_flags, redirect) = pubsub::tracking_summary(cx, id);
        let (watched_keys, is_doomed) = cx.watches_of(id);
        let kind = Kind::of(Admin::of(cx), client);
        let flags = flag_letters(client, kind, &activity, &tracking_flags, is_doomed);
        let (peer, local) = listed_addresses(Admin::of(cx), client);
        let seconds_since = |then_ms: i64| (now_ms - then_ms).max(0) / 1000;
        let descriptor = client.descriptor.lock().unwrap_or(-1);
        let session = client.session.lock();
        Self {
            id,
            kind,
            peer,
            local,
            name: session.name.clone(),
            library_name: session.library_name.clone(),
            library_version: session.library_version.clone(),
            profile: session.profile.clone(),
            activity,
            flags,
            age_seconds: seconds_since(client.created_ms),
            idle_seconds: seconds_since(activity.last_active_ms),
            core: client.seat.recipient().core,
            descriptor,
            redirect,
            watched_keys,
            script_calls: session.script_calls,
        }
    }

    pub fn capabilities(&self) -> &'static str {
        if self.profile.modes.contains(Modes::FOLLOWS_REDIRECTS) { "r" } else { "" }
    }

    /// Its line of CLIENT LIST, while the caller is running `command`.
    ///
    /// There is no fixed reply buffer, no list of replies and no copy of the arguments, so the
    /// fields for those are 0. They stay because clients expect them.
    fn line(&self, cx: &Context, command: &'static Registered) -> String {
        let Self { activity, profile, .. } = self;
        let is_caller = self.id == cx.caller.client.id;
        let last_command = if is_caller { Some(command) } else { activity.last_command };
        let subscriptions = cx.shared().subscriptions.read();
        let subscribed = |topic| subscriptions.of(topic).count_of(self.id);
        let text = String::from_utf8_lossy;
        let fields: &[(&str, &dyn std::fmt::Display)] = &[
            ("id", &self.id),
            ("addr", &self.peer),
            ("laddr", &self.local),
            ("fd", &self.descriptor),
            ("name", &text(&self.name)),
            ("age", &self.age_seconds),
            ("idle", &self.idle_seconds),
            ("flags", &self.flags),
            ("db", &activity.db),
            ("sub", &subscribed(Topic::Channel)),
            ("psub", &subscribed(Topic::Pattern)),
            ("ssub", &subscribed(Topic::ShardChannel)),
            ("multi", &activity.queued.map_or(-1, |count| count as i64)),
            ("watch", &self.watched_keys),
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
            ("cmd", &last_command.map_or("NULL", |command| command.name)),
            ("user", &text(profile.user.as_bytes())),
            ("redir", &self.redirect),
            ("resp", &if profile.protocol == Protocol::Resp3 { 3 } else { 2 }),
            ("lib-name", &text(&self.library_name)),
            ("lib-ver", &text(&self.library_version)),
            ("io-thread", &self.core),
            ("tot-net-in", &activity.total_received_bytes),
            ("tot-net-out", &activity.total_sent_bytes),
            (
                "tot-cmds",
                &(activity.total_commands + self.script_calls - u64::from(activity.blocked)),
            ),
        ];
        let mut fields: Vec<_> =
            fields.iter().map(|(name, value)| format!("{name}={value}")).collect();
        // Redis has no such field, so only a client that asks for Valkey's feature shows it.
        fields.extend(
            Some(self.capabilities()).filter(|it| !it.is_empty()).map(|it| format!("capa={it}")),
        );
        fields.join(" ") + "\n"
    }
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
