//! The commands that move values and functions in and out as payloads.

use std::sync::LazyLock;

use pinion_engine::commands::support::first_key;
use pinion_engine::scripting::RestorePolicy;
use pinion_engine::{
    Access, Args, Arity, Command, CommandResult, Context, Error, Event, Flag, Group, Registry,
    Settings, Shard, Shared, Standalone,
};
use pinion_resp::Reply;

use crate::rdb::payload::{self, Payload};
use crate::rdb::{Format, Problem, Usage, Version};

pub const COMMANDS: &[Command] = &[DUMP, RESTORE, RESTORE_ASKING, FUNCTION_DUMP, FUNCTION_RESTORE];

/// The engine's commands and these: all that a log can hold to change data.
pub static DATA_COMMANDS: LazyLock<Registry> =
    LazyLock::new(|| Registry::new(pinion_engine::commands::all().chain(COMMANDS.iter().copied())));

/// An engine that has the [`DATA_COMMANDS`].
pub fn standalone(database_count: usize, settings: Settings, now_ms: i64) -> Standalone {
    let shard = Shard::new(0, Shared::new(&DATA_COMMANDS, 1, database_count), settings, 0);
    Standalone::on(shard, now_ms)
}

const BAD_PAYLOAD: Error = Error::fixed("ERR DUMP payload version or checksum are wrong");

const DUMP: Command = Command {
    name: "dump",
    syntax: "key",
    summary: "Returns a key's value in the serialized form that RESTORE takes.",
    group: Group::Generic,
    arity: Arity::Exactly(2),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    run: dump,
    ..Command::BASE
};

fn dump(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    reply.bulk_or_null(cx.lookup(args.key()?).map(|entry| payload::dump(entry, Format::default())));
    Ok(())
}

const RESTORE: Command = Command {
    name: "restore",
    syntax: "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds | FREQ frequency]",
    summary: "Creates a key from the output of DUMP.",
    group: Group::Generic,
    arity: Arity::AtLeast(4),
    keys: &[first_key(Access::Overwrite)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Dangerous],
    run: restore,
    ..Command::BASE
};

const RESTORE_ASKING: Command = Command {
    name: "restore-asking",
    summary: "RESTORE into a slot that is being imported.",
    flags: &[Flag::Write, Flag::DenyOom, Flag::Asking, Flag::Dangerous],
    group: Group::Server,
    also_in: &[Group::Generic],
    ..RESTORE
};

fn restore(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let mut ttl_argument = args.clone();
    let _ttl = args.bytes()?;
    let serialized = args.bytes()?;
    let options = RestoreOptions::parse(args.clone())?;
    if !options.replace && cx.peek(key).is_some() {
        return Err(Error::fixed("BUSYKEY Target key name already exists."));
    }
    let deadline_ms = options.deadline_ms(ttl_argument.integer()?, cx.now_ms())?;
    let payload = Payload::open(serialized).map_err(|_| BAD_PAYLOAD)?;
    let mut entry = payload.entry(key.name, deadline_ms, cx.settings()).map_err(bad_data)?;
    reply.ok();
    if deadline_ms.is_some_and(|deadline_ms| cx.has_passed(deadline_ms)) {
        if cx.remove(key, Event::DEL) {
            cx.effect(&[b"DEL", key.name]);
        }
        return Ok(());
    }
    entry.set_recency(options.usage.recency(cx.now_ms(), cx.settings().lfu));
    let is_relative = deadline_ms.is_some() && !options.is_absolute;
    let portable =
        needs_portable_effect(cx, payload).then(|| payload::dump(&entry, Format::default()));
    cx.put(key, entry, Event::generic("restore"));
    if is_relative || portable.is_some() {
        let deadline = deadline_ms.unwrap_or(0).to_string();
        let serialized = portable.as_deref().unwrap_or(serialized);
        let name = args.command().logged_name(args.request());
        let mut words = vec![name, key.name, deadline.as_bytes(), serialized];
        words.extend(args.chain(is_relative.then_some(&b"ABSTTL"[..])));
        cx.effect(&words);
    }
    Ok(())
}

/// Whether a replica might refuse a payload's version, so that the effect must be in Pinion's own.
fn needs_portable_effect(cx: &Context, payload: Payload) -> bool {
    payload.version > Version::COMMON && cx.settings().records_effects
}

fn bad_data(problem: Problem) -> Error {
    match problem {
        Problem::Unsupported(_) => Error::new(format_args!("Bad data format: {problem}")),
        _ => Error::fixed("ERR Bad data format"),
    }
}

#[derive(Default)]
struct RestoreOptions {
    replace: bool,
    is_absolute: bool,
    usage: Usage,
}

impl RestoreOptions {
    fn parse(mut args: Args) -> Result<Self, Error> {
        let mut options = Self::default();
        while !args.is_done() {
            if args.keyword("REPLACE") {
                options.replace = true;
            } else if args.keyword("ABSTTL") {
                options.is_absolute = true;
            } else if !matches!(options.usage, Usage::Frequency(_)) && args.keyword("IDLETIME") {
                const ERROR: Error = Error::fixed("ERR Invalid IDLETIME value, must be >= 0");
                options.usage = Usage::IdleSeconds(args.integer()?.try_into().or(Err(ERROR))?);
            } else if !matches!(options.usage, Usage::IdleSeconds(_)) && args.keyword("FREQ") {
                const ERROR: Error =
                    Error::fixed("ERR Invalid FREQ value, must be >= 0 and <= 255");
                options.usage = Usage::Frequency(args.integer()?.try_into().or(Err(ERROR))?);
            } else {
                return Err(Error::SYNTAX);
            }
        }
        Ok(options)
    }

    fn deadline_ms(&self, ttl_ms: i64, now_ms: i64) -> Result<Option<i64>, Error> {
        match ttl_ms {
            ..0 => Err(Error::fixed("ERR Invalid TTL value, must be >= 0")),
            0 => Ok(None),
            _ if self.is_absolute => Ok(Some(ttl_ms)),
            _ => ttl_ms.checked_add(now_ms).map(Some).ok_or(Error::invalid_expire_time("restore")),
        }
    }
}

const FUNCTION_DUMP: Command = Command {
    name: "function|dump",
    summary: "Returns all libraries in the serialized form that FUNCTION RESTORE takes.",
    group: Group::Scripting,
    arity: Arity::Exactly(2),
    flags: &[Flag::NoScript],
    run: function_dump,
    ..Command::BASE
};

fn function_dump(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    reply.bulk(payload::dump_functions(&cx.shared().scripts.library_sources(), Format::default()));
    Ok(())
}

const FUNCTION_RESTORE: Command = Command {
    name: "function|restore",
    syntax: "serialized-value [FLUSH | APPEND | REPLACE]",
    summary: "Loads the libraries in the output of FUNCTION DUMP.",
    group: Group::Scripting,
    arity: Arity::AtLeast(3),
    flags: &[Flag::Write, Flag::DenyOom, Flag::NoScript, Flag::AllShards],
    run: function_restore,
    ..Command::BASE
};

fn function_restore(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const POLICIES: &[(&str, RestorePolicy)] = &[
        ("FLUSH", RestorePolicy::Flush),
        ("APPEND", RestorePolicy::Append),
        ("REPLACE", RestorePolicy::Replace),
    ];
    let serialized = args.bytes()?;
    let policy_word = args.peek();
    let policy = match args.len() {
        0 => RestorePolicy::Append,
        1 => args.choice(POLICIES).ok_or(Error::fixed(
            "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
        ))?,
        _ => return Err(args.subcommand_syntax()),
    };
    let payload = Payload::open(serialized).map_err(|_| BAD_PAYLOAD)?;
    let sources = payload.functions().map_err(Error::new)?;
    cx.shared().scripts.restore_libraries(&sources, policy)?;
    cx.mark_changed();
    if needs_portable_effect(cx, payload) {
        let portable = payload::dump_functions(&sources, Format::default());
        let words = [&b"FUNCTION"[..], b"RESTORE", &portable].into_iter().chain(policy_word);
        cx.effect(&words.collect::<Vec<_>>());
    }
    reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use pinion_engine::{CallerFlags, Entry};
    use pinion_resp::write_request;

    use super::*;
    use crate::rdb::tests::NOW_MS;

    /// The string `v` in version 11, and in version 14. Neither has a checksum.
    const PAYLOAD: &str = r#""\x00\x01v\x0b\x00\x00\x00\x00\x00\x00\x00\x00\x00""#;
    const NEWER_PAYLOAD: &str = r#""\x00\x01v\x0e\x00\x00\x00\x00\x00\x00\x00\x00\x00""#;

    fn engine() -> Standalone {
        standalone(1, Settings { records_effects: true, ..Settings::default() }, NOW_MS)
    }

    fn wire(line: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        pinion_resp::split_words(line.as_bytes()).unwrap().as_request().write_to(&mut bytes);
        bytes
    }

    #[test]
    fn effects_do_not_depend_on_the_time() {
        let (mut engine, deadline) = (engine(), NOW_MS + 50);
        let absolute = format!("RESTORE k {deadline} {PAYLOAD} REPLACE ABSTTL");
        for (request, effect) in [
            (format!("RESTORE k 0 {PAYLOAD}"), format!("RESTORE k 0 {PAYLOAD}")),
            (format!("RESTORE k 50 {PAYLOAD} REPLACE"), absolute.clone()),
            (absolute.clone(), absolute),
            (format!("RESTORE k 50 {PAYLOAD} REPLACE ABSTTL"), "DEL k".into()),
            (format!("RESTORE k 50 {PAYLOAD} ABSTTL"), String::new()),
        ] {
            assert_eq!(engine.run(&request), "+OK");
            let expected = if effect.is_empty() { Vec::new() } else { wire(&effect) };
            assert_eq!(engine.outputs.effect_bytes, expected, "{request}");
        }
    }

    #[test]
    fn a_newer_payload_is_recorded_in_the_common_version() {
        let (mut engine, mut expected) = (engine(), Vec::new());
        assert_eq!(engine.run(&format!("RESTORE k 0 {NEWER_PAYLOAD}")), "+OK");
        let common = payload::dump(&Entry::text(b"k", b"v", None), Format::default());
        write_request(&mut expected, [&b"RESTORE"[..], b"k", b"0", &common]);
        assert_eq!(engine.outputs.effect_bytes, expected);
    }

    #[test]
    fn newer_functions_are_recorded_in_the_common_version() {
        let (mut engine, mut expected) = (engine(), Vec::new());
        let no_functions = NEWER_PAYLOAD.replace(r"\x00\x01v", "");
        assert_eq!(engine.run(&format!("FUNCTION RESTORE {no_functions} FLUSH")), "+OK");
        let common = payload::dump_functions(&[b""; 0], Format::default());
        write_request(&mut expected, [&b"FUNCTION"[..], b"RESTORE", &common, b"FLUSH"]);
        assert_eq!(engine.outputs.effect_bytes, expected);
    }

    #[test]
    fn replay_keeps_a_key_whose_deadline_has_passed() {
        let mut engine = engine();
        engine.caller.flags |= CallerFlags::REPLAY;
        assert_eq!(engine.run(&format!("RESTORE k 50 {PAYLOAD} ABSTTL")), "+OK");
        assert_eq!(engine.run("PEXPIRETIME k"), "50");
    }

    #[test]
    fn a_refused_payload_or_ttl_leaves_the_key_alone() {
        let mut engine = engine();
        let unknown = PAYLOAD.replacen("x00", "x3c", 1);
        engine.run("SET k old");
        assert_eq!(
            engine.run(&format!("RESTORE k 0 {unknown} REPLACE")),
            "-ERR Bad data format: Pinion does not support the type with code 60"
        );
        assert_eq!(
            engine.run(&format!("RESTORE k {} {PAYLOAD} REPLACE", i64::MAX)),
            "-ERR invalid expire time in 'restore' command"
        );
        assert_eq!(engine.run("GET k"), "\"old\"");
    }
}
