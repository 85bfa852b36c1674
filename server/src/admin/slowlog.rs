//! SLOWLOG and COMMANDLOG: the latest commands that took long, or had a large request or reply.
//!
//! SLOWLOG is COMMANDLOG's log of type `slow`.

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

pub const COMMANDS: &[Command] = &[GET, LEN, RESET, SLOWLOG_GET, SLOWLOG_LEN, SLOWLOG_RESET];

const DEFAULT_COUNT: usize = 10;

/// What a log goes by: microseconds, or bytes.
#[derive(Clone, Copy)]
pub enum Measure {
    Duration,
    Request,
    Reply,
}

impl Measure {
    const ALL: [Self; 3] = [Self::Duration, Self::Request, Self::Reply];

    fn read(args: &mut Args) -> Result<Self, Error> {
        let names = [
            ("SLOW", Self::Duration),
            ("LARGE-REQUEST", Self::Request),
            ("LARGE-REPLY", Self::Reply),
        ];
        let error = "ERR type should be one of the following: slow, large-request, large-reply";
        args.choice(&names).ok_or(Error::fixed(error))
    }

    /// Negative if nothing is logged.
    fn threshold(self, config: &Config) -> i64 {
        match self {
            Self::Duration => config.slowlog_log_slower_than,
            Self::Request => config.commandlog_request_larger_than,
            Self::Reply => config.commandlog_reply_larger_than,
        }
    }

    fn max_len(self, config: &Config) -> usize {
        match self {
            Self::Duration => config.slowlog_max_len,
            Self::Request => config.commandlog_large_request_max_len,
            Self::Reply => config.commandlog_large_reply_max_len,
        }
    }
}

struct Entry {
    id: i64,
    unix_seconds: i64,
    amount: i64,
    words: OwnedRequest,
    peer: String,
    client_name: Vec<u8>,
}

#[derive(Default)]
struct Log {
    /// The latest is first.
    entries: VecDeque<Entry>,
    next_id: i64,
}

/// A log for each [`Measure`].
#[derive(Default)]
pub struct Slowlog([Log; Measure::ALL.len()]);

impl Slowlog {
    fn of(&mut self, measure: Measure) -> &mut Log {
        &mut self.0[measure as usize]
    }

    pub fn reconfigure(&mut self, config: &Config) {
        for measure in Measure::ALL {
            self.of(measure).entries.truncate(measure.max_len(config));
        }
    }
}

/// Logs a command if its `amount` reaches what the configuration says.
pub fn consider(
    admin: &Admin,
    config: &Config,
    caller: &Caller,
    command: &Registered,
    request: Request,
    (measure, amount): (Measure, i64),
) {
    // A transaction's commands are timed one by one, but their replies may be known only as EXEC's.
    let is_exempt = command.has(Flag::SkipSlowlog)
        && !(matches!(measure, Measure::Reply) && command.name == "exec");
    let max_len = measure.max_len(config);
    if !(0..=amount).contains(&measure.threshold(config)) || max_len == 0 || is_exempt {
        return;
    }
    let client = admin.runtime.clients.get(caller.client.id);
    let (peer, client_name) =
        client.map(|c| (addresses(&c).0, c.session.lock().name.clone())).unwrap_or_default();
    let unix_seconds = clock::unix_ms() / 1000;
    let words = abridged(admin, config, command, request);
    let logs = &mut *admin.slowlog.lock();
    let log = logs.of(measure);
    log.entries.push_front(Entry {
        id: log.next_id,
        unix_seconds,
        amount,
        words,
        peer,
        client_name,
    });
    log.next_id += 1;
    log.entries.truncate(max_len);
}

fn abridged(
    admin: &Admin,
    config: &Config,
    command: &Registered,
    request: Request,
) -> OwnedRequest {
    let max_words = config.slowlog_entry_max_argc;
    let kept = if request.len() > max_words { max_words - 1 } else { request.len() };
    let mut words = OwnedRequest::default();
    for word in redacted(admin.runtime.shared.commands, command, request).take(kept) {
        match word.split_at_checked(config.slowlog_entry_max_string_len) {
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
    name: "commandlog|get",
    syntax: "count <SLOW | LARGE-REQUEST | LARGE-REPLY>",
    summary: "Returns the latest `count` entries of a log, or with -1 all.",
    arity: Arity::Exactly(4),
    // With every shard held, all earlier commands have been timed.
    flags: &[Flag::Admin, Flag::Loading, Flag::Stale, Flag::AllShards],
    run: |cx, mut args, reply| get(cx, read_count(&mut args)?, Measure::read(&mut args)?, reply),
    ..Command::BASE
};

const SLOWLOG_GET: Command = Command {
    name: "slowlog|get",
    syntax: "[count]",
    summary: "Returns the latest slow commands: ten, or `count`, or with -1 all.",
    arity: Arity::AtLeast(2),
    run: |cx, mut args, reply| match args.len() {
        0 => get(cx, DEFAULT_COUNT, Measure::Duration, reply),
        1 => get(cx, read_count(&mut args)?, Measure::Duration, reply),
        _ => Err(args.subcommand_syntax()),
    },
    ..GET
};

fn read_count(args: &mut Args) -> Result<usize, Error> {
    const BAD_COUNT: Error = Error::fixed("ERR count should be greater than or equal to -1");
    Ok(usize::try_from(args.integer_in(-1.., BAD_COUNT)?).unwrap_or(usize::MAX))
}

fn get(cx: &mut Context, count: usize, measure: Measure, reply: &mut Reply) -> CommandResult {
    let logs = &mut *Admin::of(cx).slowlog.lock();
    let entries = &logs.of(measure).entries;
    reply.array(count.min(entries.len()));
    for entry in entries.iter().take(count) {
        reply.array(6);
        reply.integer(entry.id);
        reply.integer(entry.unix_seconds);
        reply.integer(entry.amount);
        reply.bulks(entry.words.as_request().iter());
        reply.bulk(&entry.peer);
        reply.bulk(&entry.client_name);
    }
    Ok(())
}

const LEN: Command = Command {
    name: "commandlog|len",
    syntax: "<SLOW | LARGE-REQUEST | LARGE-REPLY>",
    summary: "Counts the entries of a log.",
    arity: Arity::Exactly(3),
    run: |cx, mut args, reply| len(cx, Measure::read(&mut args)?, reply),
    ..GET
};

const SLOWLOG_LEN: Command = Command {
    name: "slowlog|len",
    syntax: "",
    summary: "Counts the entries of the slow log.",
    arity: Arity::Exactly(2),
    run: |cx, _, reply| len(cx, Measure::Duration, reply),
    ..GET
};

fn len(cx: &mut Context, measure: Measure, reply: &mut Reply) -> CommandResult {
    reply.count(Admin::of(cx).slowlog.lock().of(measure).entries.len());
    Ok(())
}

const RESET: Command = Command {
    name: "commandlog|reset",
    summary: "Empties a log.",
    run: |cx, mut args, reply| reset(cx, Measure::read(&mut args)?, reply),
    ..LEN
};

const SLOWLOG_RESET: Command = Command {
    name: "slowlog|reset",
    summary: "Empties the slow log.",
    run: |cx, _, reply| reset(cx, Measure::Duration, reply),
    ..SLOWLOG_LEN
};

fn reset(cx: &mut Context, measure: Measure, reply: &mut Reply) -> CommandResult {
    Admin::of(cx).slowlog.lock().of(measure).entries.clear();
    reply.ok();
    Ok(())
}
