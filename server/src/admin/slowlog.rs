//! SLOWLOG: the latest commands that took long.

use std::collections::VecDeque;

use pinion_engine::{
    Args, Arity, Caller, Command, CommandResult, Context, Error, Flag, Registered,
};
use pinion_resp::{OwnedRequest, Reply, Request};

use super::client::addresses;
use super::redaction::redacted;
use crate::admin::Admin;
use crate::config::Config;
use crate::os::clock;

pub const COMMANDS: &[Command] = &[GET, LEN, RESET];

const MAX_WORDS: usize = 32;
const MAX_WORD_BYTES: usize = 128;
const DEFAULT_COUNT: usize = 10;

struct Entry {
    id: i64,
    unix_seconds: i64,
    micros: i64,
    words: OwnedRequest,
    peer: String,
    client_name: Vec<u8>,
}

#[derive(Default)]
pub struct Slowlog {
    /// The latest is first.
    entries: VecDeque<Entry>,
    next_id: i64,
}

/// Logs a command if it took as long as the configuration says.
pub fn consider(
    admin: &Admin,
    config: &Config,
    caller: &Caller,
    command: &Registered,
    request: Request,
    micros: i64,
) {
    let is_slow = (0..=micros).contains(&config.slowlog_log_slower_than);
    if !is_slow || config.slowlog_max_len == 0 || command.has(Flag::SkipSlowlog) {
        return;
    }
    let client = admin.runtime.clients.get(caller.client.id);
    let (peer, client_name) =
        client.map(|c| (addresses(&c).0, c.session.lock().name.clone())).unwrap_or_default();
    let (unix_seconds, words) = (clock::unix_ms() / 1000, abridged(admin, command, request));
    let log = &mut *admin.slowlog.lock();
    log.entries.push_front(Entry {
        id: log.next_id,
        unix_seconds,
        micros,
        words,
        peer,
        client_name,
    });
    log.next_id += 1;
    log.entries.truncate(config.slowlog_max_len);
}

impl Slowlog {
    pub fn reconfigure(&mut self, config: &Config) {
        self.entries.truncate(config.slowlog_max_len);
    }
}

fn abridged(admin: &Admin, command: &Registered, request: Request) -> OwnedRequest {
    let kept = if request.len() > MAX_WORDS { MAX_WORDS - 1 } else { request.len() };
    let mut words = OwnedRequest::default();
    for word in redacted(admin.runtime.shared.commands, command, request).take(kept) {
        match word.split_at_checked(MAX_WORD_BYTES) {
            Some((start, rest)) if !rest.is_empty() => {
                words
                    .push(&[start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat());
            }
            _ => words.push(word),
        }
    }
    if kept < request.len() {
        words.push(format!("... ({} more arguments)", request.len() - kept).as_bytes());
    }
    words
}

const GET: Command = Command {
    name: "slowlog|get",
    syntax: "[count]",
    summary: "Returns the latest slow commands: ten, or `count`, or with -1 all.",
    arity: Arity::AtLeast(2),
    // With every shard held, all earlier commands have been logged.
    flags: &[Flag::Admin, Flag::Loading, Flag::Stale, Flag::AllShards],
    run: get,
    ..Command::BASE
};

fn get(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const BAD_COUNT: Error = Error::fixed("ERR count should be greater than or equal to -1");
    let count = match args.len() {
        0 => DEFAULT_COUNT,
        1 => usize::try_from(args.integer_in(-1.., BAD_COUNT)?).unwrap_or(usize::MAX),
        _ => return Err(args.subcommand_syntax()),
    };
    let entries = &Admin::of(cx).slowlog.lock().entries;
    reply.array(count.min(entries.len()));
    for entry in entries.iter().take(count) {
        reply.array(6);
        reply.integer(entry.id);
        reply.integer(entry.unix_seconds);
        reply.integer(entry.micros);
        reply.bulks(entry.words.as_request().iter());
        reply.bulk(&entry.peer);
        reply.bulk(&entry.client_name);
    }
    Ok(())
}

const LEN: Command = Command {
    name: "slowlog|len",
    syntax: "",
    summary: "Counts the entries of the slow log.",
    arity: Arity::Exactly(2),
    run: len,
    ..GET
};

fn len(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.count(Admin::of(cx).slowlog.lock().entries.len());
    Ok(())
}

const RESET: Command =
    Command { name: "slowlog|reset", summary: "Empties the slow log.", run: reset, ..LEN };

fn reset(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    Admin::of(cx).slowlog.lock().entries.clear();
    reply.ok();
    Ok(())
}
