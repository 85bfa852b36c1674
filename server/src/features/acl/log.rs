//! The ACL log: recent refusals, with repeats counted rather than listed.

use std::collections::VecDeque;

use parking_lot::Mutex;
use pinion_engine::{Args, Arity, Caller, CallerFlags, Command, CommandResult, Context};
use pinion_resp::{Protocol, Reply};

use super::FOR_OPERATORS;
use super::denial::{Denial, Reason};
use crate::config::Config;
use crate::os::clock;
use crate::runtime::{Fields, Runtime, RuntimeContext};

pub const COMMANDS: &[Command] = &[LOG];

/// A refusal counts as a repeat of one of this many latest entries, if that is this recent.
const REPEAT_ENTRIES: usize = 10;
const REPEAT_WINDOW_MS: i64 = 60_000;
/// Longer names are cut, so that a client without any permission cannot make the log large.
const MAX_NAME_BYTES: usize = 1024;
const DEFAULT_COUNT: i64 = 10;

/// The ACL log and its counters.
#[derive(Default)]
pub struct Denials(Mutex<Log>);

#[derive(Default)]
struct Log {
    /// Latest first.
    entries: VecDeque<Entry>,
    next_id: usize,
    /// By [`Reason`].
    totals: [u64; 4],
}

/// What repeats have in common.
#[derive(PartialEq, Eq)]
struct Incident {
    reason: Reason,
    context: &'static str,
    object: Vec<u8>,
    user: Vec<u8>,
}

struct Entry {
    incident: Incident,
    id: usize,
    count: usize,
    created_ms: i64,
    updated_ms: i64,
    client_info: String,
}

impl Log {
    fn add(&mut self, incident: Incident, client_info: String, now_ms: i64) {
        self.totals[incident.reason as usize] += 1;
        let is_repeated = |entry: &Entry| {
            entry.incident == incident && now_ms - entry.updated_ms <= REPEAT_WINDOW_MS
        };
        let index = self.entries.iter().take(REPEAT_ENTRIES).position(is_repeated);
        let (id, count, created_ms) = match index.and_then(|index| self.entries.remove(index)) {
            Some(earlier) => (earlier.id, earlier.count + 1, earlier.created_ms),
            None => {
                self.next_id += 1;
                (self.next_id - 1, 1, now_ms)
            }
        };
        let entry = Entry { incident, id, count, created_ms, updated_ms: now_ms, client_info };
        self.entries.push_front(entry);
    }
}

/// Records in the ACL log that planning refused a request of the caller's, or that it failed to log
/// in.
pub fn log_denial(cx: &mut Context, denial: &Denial) {
    let runtime = cx.runtime();
    let rules = cx.rules();
    record(runtime, &rules.config, &cx.caller, denial, denial.command);
}

/// `command` is the one that the client sent, inside which the refusal may have happened.
pub fn record(runtime: &Runtime, config: &Config, caller: &Caller, denial: &Denial, command: &str) {
    let context = if caller.is(CallerFlags::IN_SCRIPT) {
        "lua"
    } else if caller.is(CallerFlags::IN_TRANSACTION) {
        "multi"
    } else {
        "toplevel"
    };
    let object = clipped(&denial.object).into();
    let user = clipped(denial.user.as_bytes()).into();
    let incident = Incident { reason: denial.reason, context, object, user };
    let client_info = describe_caller(runtime, caller, command).unwrap_or_default();
    let log = &mut *runtime.feature::<Denials>().0.lock();
    log.add(incident, client_info, clock::unix_ms());
    log.entries.truncate(config.acllog_max_len);
}

fn clipped(name: &[u8]) -> &[u8] {
    &name[..name.len().min(MAX_NAME_BYTES)]
}

/// Those fields of CLIENT LIST that tell who the client is. The others would need every shard.
fn describe_caller(runtime: &Runtime, caller: &Caller, command: &str) -> Option<String> {
    let client = runtime.clients.get(caller.client.id)?;
    let (peer, local) = client.addresses.as_ref()?;
    let session = client.session.lock();
    let text = |bytes| String::from_utf8_lossy(clipped(bytes));
    Some(format!(
        "id={} addr={peer} laddr={local} name={} age={} db={} cmd={command} user={} resp={} \
         lib-name={} lib-ver={}",
        caller.client.id,
        text(&session.name),
        (clock::steady_ms() - client.created_ms).max(0) / 1000,
        caller.db,
        text(session.profile.user.as_bytes()),
        if caller.protocol == Protocol::Resp3 { 3 } else { 2 },
        text(&session.library_name),
        text(&session.library_version),
    ))
}

/// Adds the `acl_access_denied_*` fields to INFO's stats section.
pub fn info_stats(runtime: &Runtime, fields: &mut Fields) {
    let totals = runtime.feature::<Denials>().0.lock().totals;
    for (name, total) in ["auth", "cmd", "key", "channel"].iter().zip(totals) {
        fields.add(format_args!("acl_access_denied_{name}"), total);
    }
}

/// For CONFIG RESETSTAT.
pub fn reset_stats(runtime: &Runtime) {
    runtime.feature::<Denials>().0.lock().totals = Default::default();
}

const LOG: Command = Command {
    name: "acl|log",
    syntax: "[count | RESET]",
    summary: "Returns the latest refused requests and failed logins, or forgets them.",
    arity: Arity::AtLeast(2),
    run: log,
    ..FOR_OPERATORS
};

fn log(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.len() > 1 {
        return Err(args.subcommand_syntax());
    }
    let entries = &mut cx.feature::<Denials>().0.lock().entries;
    if args.keyword("RESET") {
        entries.clear();
        reply.ok();
        return Ok(());
    }
    let count = if args.is_done() { DEFAULT_COUNT } else { args.integer()? };
    let entries = entries.iter().take(count.max(0) as usize);
    reply.array(entries.len());
    entries.for_each(|entry| entry.write(cx.now_ms(), reply));
    Ok(())
}

impl Entry {
    fn write(&self, now_ms: i64, reply: &mut Reply) {
        let Incident { reason, context, object, user } = &self.incident;
        reply.map(10);
        reply.bulk("count");
        reply.count(self.count);
        for (name, value) in [
            ("reason", reason.name().as_bytes()),
            ("context", context.as_bytes()),
            ("object", object),
            ("username", user),
        ] {
            reply.bulk(name);
            reply.bulk(value);
        }
        reply.bulk("age-seconds");
        reply.double((now_ms - self.updated_ms).max(0) as f64 / 1000.0);
        reply.bulk("client-info");
        reply.bulk(&self.client_info);
        for (name, value) in [
            ("entry-id", self.id as i64),
            ("timestamp-created", self.created_ms),
            ("timestamp-last-updated", self.updated_ms),
        ] {
            reply.bulk(name);
            reply.integer(value);
        }
    }
}
