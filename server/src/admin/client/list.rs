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
    let mut lines = String::new();
    clients.iter().for_each(|client| client.write_line(cx, args.command(), &mut lines));
    reply.verbatim(b"txt", lines);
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
    let mut line = String::new();
    Description::of(cx, &client).write_line(cx, args.command(), &mut line);
    reply.verbatim(b"txt", line);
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
        let id = client.id;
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
    fn write_line(&self, cx: &Context, command: &'static Registered, out: &mut String) {
        let Self { activity, profile, .. } = self;
        let is_caller = self.id == cx.caller.client.id;
        let last_command = if is_caller { Some(command) } else { activity.last_command };
        let subscriptions = cx.shared().subscriptions.read();
        let subscribed = |topic| subscriptions.of(topic).count_of(self.id);
        let text = String::from_utf8_lossy;
        Line(out)
            .number("id=", self.id)
            .text(" addr=", &self.peer)
            .text(" laddr=", &self.local)
            .number(" fd=", self.descriptor)
            .text(" name=", &text(&self.name))
            .number(" age=", self.age_seconds)
            .number(" idle=", self.idle_seconds)
            .text(" flags=", &self.flags)
            .number(" db=", activity.db)
            .number(" sub=", subscribed(Topic::Channel))
            .number(" psub=", subscribed(Topic::Pattern))
            .number(" ssub=", subscribed(Topic::ShardChannel))
            .number(" multi=", activity.queued.map_or(-1, |count| count as i64))
            .number(" watch=", self.watched_keys)
            .number(" qbuf=", activity.input_bytes)
            .number(" qbuf-free=", activity.input_capacity - activity.input_bytes)
            .number(" argv-mem=", 0)
            .number(" multi-mem=", activity.queued_bytes)
            .number(" rbs=", 0)
            .number(" rbp=", 0)
            .number(" obl=", 0)
            .number(" oll=", 0)
            .number(" omem=", activity.unsent_bytes)
            .number(" tot-mem=", activity.memory_bytes())
            .text(" events=", if activity.unsent_bytes > 0 { "rw" } else { "r" })
            .text(" cmd=", last_command.map_or("NULL", |command| command.name))
            .text(" user=", &text(profile.user.as_bytes()))
            .number(" redir=", self.redirect)
            .number(" resp=", if profile.protocol == Protocol::Resp3 { 3 } else { 2 })
            .text(" lib-name=", &text(&self.library_name))
            .text(" lib-ver=", &text(&self.library_version))
            .number(" io-thread=", self.core)
            .number(" tot-net-in=", activity.total_received_bytes)
            .number(" tot-net-out=", activity.total_sent_bytes)
            .number(
                " tot-cmds=",
                activity.total_commands + self.script_calls - u64::from(activity.blocked),
            );
        // Redis has no such field, so only a client that asks for Valkey's feature shows it.
        if !self.capabilities().is_empty() {
            Line(out).text(" capa=", self.capabilities());
        }
        out.push('\n');
    }
}

/// Appends fields. With thousands of clients, `write!` would be most of the cost of CLIENT LIST.
struct Line<'a>(&'a mut String);

impl Line<'_> {
    #[inline]
    fn text(self, label: &str, text: &str) -> Self {
        self.0.push_str(label);
        self.0.push_str(text);
        self
    }

    #[inline]
    fn number(self, label: &str, number: impl itoa::Integer) -> Self {
        self.text(label, itoa::Buffer::new().format(number))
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
        ("I", profile.flags.contains(CallerFlags::IMPORT_SOURCE)),
    ];
    let letters: String = flags.iter().filter(|flag| flag.1).map(|flag| flag.0).collect();
    if letters.is_empty() { "N".into() } else { letters }
}
