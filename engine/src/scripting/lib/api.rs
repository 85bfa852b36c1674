//! The `redis` table, which is also `server`.

use log::Level;
use pinion_resp::Protocol;

use super::call;
use crate::scripting::cache::sha_of;
use crate::scripting::from_reply::push_wrapped_text;
use crate::scripting::session::Session;
use crate::scripting::vm::{Failure, Native, Outcome, Slot, Stack, Value};
use crate::{Error, REDIS_VERSION, REDIS_VERSION_NUMBER};

const LOG_LEVELS: [(&str, Level); 4] = [
    ("LOG_DEBUG", Level::Trace),
    ("LOG_VERBOSE", Level::Debug),
    ("LOG_NOTICE", Level::Info),
    ("LOG_WARNING", Level::Warn),
];
const REPLICATION_FLAGS: [(&str, u8); 5] =
    [("REPL_NONE", 0), ("REPL_AOF", 1), ("REPL_SLAVE", 2), ("REPL_REPLICA", 2), ("REPL_ALL", 3)];

/// The name through which a script reached the API. Errors are worded as by Redis for `redis`, and
/// as by Valkey for `server`, which only Valkey has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Redis,
    Server,
}

impl Dialect {
    pub fn name(self) -> &'static str {
        self.choose("redis", "server")
    }

    pub fn choose(self, redis: &'static str, server: &'static str) -> &'static str {
        if self == Self::Redis { redis } else { server }
    }

    /// The dialect of the running function.
    pub fn of(stack: &mut Stack) -> Self {
        stack.push_bound();
        let dialect = if stack.last().is_true() { Self::Redis } else { Self::Server };
        stack.pop(1);
        dialect
    }

    pub fn define(self, stack: &mut Stack, table: Slot, functions: &[(&str, Native)]) {
        for (name, function) in functions {
            stack.push_boolean(self == Self::Redis);
            stack.bind_native(*function);
            stack.set_field(table, name);
        }
    }
}

pub fn open(stack: &mut Stack, table: Slot, dialect: Dialect) {
    open_common(stack, table, dialect);
    let functions: [(&str, Native); 11] = [
        ("call", call::call),
        ("pcall", call::pcall),
        ("acl_check_cmd", call::acl_check_cmd),
        ("error_reply", error_reply),
        ("status_reply", status_reply),
        ("sha1hex", sha1hex),
        ("setresp", setresp),
        ("set_repl", set_repl),
        ("replicate_commands", |stack, _| Ok(answer(stack, true))),
        // What these do in Redis outside its debugger.
        ("breakpoint", |stack, _| Ok(answer(stack, false))),
        ("debug", |_, _| Ok(0)),
    ];
    dialect.define(stack, table, &functions);
    for (name, flags) in REPLICATION_FLAGS {
        stack.push_number(flags.into());
        stack.set_field(table, name);
    }
}

/// Adds what a library's top-level code has too.
pub fn open_common(stack: &mut Stack, table: Slot, dialect: Dialect) {
    dialect.define(stack, table, &[("log", log)]);
    for (number, (name, _)) in LOG_LEVELS.iter().enumerate() {
        stack.push_number(number as f64);
        stack.set_field(table, name);
    }
    stack.push_string(REDIS_VERSION);
    stack.set_field(table, "REDIS_VERSION");
    stack.push_number(REDIS_VERSION_NUMBER.into());
    stack.set_field(table, "REDIS_VERSION_NUM");
}

pub fn answer(stack: &mut Stack, value: bool) -> Slot {
    stack.push_boolean(value);
    1
}

/// Raises `{err = text}`.
#[cold]
pub fn throw(stack: &mut Stack, error: &Error) -> Failure {
    push_wrapped_text(stack, "err", error.text());
    Failure::Thrown
}

/// Raises an error about the use of the API, in which `$` stands for the API's name.
#[cold]
pub fn misuse(stack: &mut Stack, message: &str) -> Failure {
    let message = message.replace('$', Dialect::of(stack).name());
    throw(stack, &Error::new(message))
}

/// Returns what `wrap` pushes for the only argument, or an error table unless that is a string.
fn wrap_text(stack: &mut Stack, wrap: impl FnOnce(&mut Stack, &[u8])) -> Outcome {
    match (stack.argument_count(), stack.argument(1)) {
        (1, Value::String(text)) => wrap(stack, text),
        _ => push_wrapped_text(stack, "err", b"ERR wrong number or type of arguments"),
    }
    Ok(1)
}

fn error_reply(stack: &mut Stack, _: &mut Session) -> Outcome {
    wrap_text(stack, |stack, text| {
        let text = text.strip_prefix(b"-").unwrap_or(text);
        let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
        push_wrapped_text(stack, "err", &[code, text].concat());
    })
}

fn status_reply(stack: &mut Stack, _: &mut Session) -> Outcome {
    wrap_text(stack, |stack, text| push_wrapped_text(stack, "ok", text))
}

fn sha1hex(stack: &mut Stack, _: &mut Session) -> Outcome {
    if stack.argument_count() != 1 {
        return Err(misuse(stack, "wrong number of arguments"));
    }
    stack.push_string(sha_of(&stack.argument(1).to_text().unwrap_or_default()));
    Ok(1)
}

/// The only argument of the function `name` as an integer, or zero if it is not a number.
fn only_integer(stack: &mut Stack, name: &str) -> Result<i64, Failure> {
    if stack.argument_count() != 1 {
        return Err(misuse(stack, &format!("$.{name}() requires one argument.")));
    }
    Ok(stack.argument_as_number(1).unwrap_or(0.0) as i64)
}

fn setresp(stack: &mut Stack, session: &mut Session) -> Outcome {
    session.task.run()?.protocol = match only_integer(stack, "setresp")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(misuse(stack, "RESP version must be 2 or 3.")),
    };
    Ok(0)
}

/// The log and the replicas get one stream, so a write that is for either of them goes to both.
fn set_repl(stack: &mut Stack, session: &mut Session) -> Outcome {
    let targets = only_integer(stack, "set_repl")?;
    if !(0..=3).contains(&targets) {
        let message =
            "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.";
        return Err(misuse(stack, message));
    }
    session.task.run()?.mutes_effects = targets == 0;
    Ok(0)
}

fn log(stack: &mut Stack, _: &mut Session) -> Outcome {
    if stack.argument_count() < 2 {
        return Err(misuse(stack, "$.log() requires two arguments or more."));
    }
    let Some(number) = stack.argument_as_number(1) else {
        return Err(misuse(stack, "First argument must be a number (log level)."));
    };
    let Some(&(_, level)) = LOG_LEVELS.get(number as i64 as usize) else {
        return Err(misuse(stack, "Invalid log level."));
    };
    if log::log_enabled!(level) {
        let parts = (2..=stack.argument_count()).filter_map(|at| stack.argument(at).to_text());
        let parts: Vec<_> = parts.collect();
        stack.check_memory(parts.iter().map(|part| part.len()).sum())?;
        let line = String::from_utf8_lossy(&parts.join(&b' ')).replace(char::is_control, " ");
        log::log!(level, "{line}");
    }
    Ok(0)
}
