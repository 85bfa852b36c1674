//! Running a command from a script.

use std::sync::atomic::Ordering::Relaxed;

use pinion_resp::number::format_f64;
use pinion_resp::{Reply, Request};

use super::api::{Dialect, answer, misuse, throw};
use crate::scripting::confinement::stays_on_its_shards;
use crate::scripting::from_reply::push_reply;
use crate::scripting::session::{Buffers, OUT_OF_MEMORY, Run, Session};
use crate::scripting::shebang::ScriptFlags;
use crate::scripting::vm::{Failure, Outcome, Stack, Value};
use crate::{CallerFlags, CommandResult, Context, Error, Flag, Group, Registered};

const WRITE_IN_READ_ONLY: Error =
    Error::fixed("ERR Write commands are not allowed from read-only scripts.");
const SECOND_SLOT: Error =
    Error::fixed("ERR Script attempted to access keys that do not hash to the same slot");
const UNDECLARED_KEY: Error =
    Error::fixed("ERR Script attempted to access a key that is not among its KEYS");

/// The ways to call a command wrongly.
#[derive(Clone, Copy)]
enum Mistake {
    NoArguments,
    ArgumentType,
    UnknownCommand,
    Arity,
    Forbidden,
}

impl Mistake {
    #[cold]
    fn error(self, stack: &mut Stack) -> Error {
        let (redis, server) = match self {
            Self::NoArguments => (
                "Please specify at least one argument for this redis lib call",
                "Please specify at least one argument for this call",
            ),
            Self::ArgumentType => (
                "Lua redis lib command arguments must be strings or integers",
                "Command arguments must be strings or integers",
            ),
            Self::UnknownCommand => {
                ("Unknown Redis command called from script", "Unknown command called from script")
            }
            Self::Arity => (
                "Wrong number of args calling Redis command from script",
                "Wrong number of args calling command from script",
            ),
            Self::Forbidden => (
                "This Redis command is not allowed from script",
                "This command is not allowed from script",
            ),
        };
        Error::new(Dialect::of(stack).choose(redis, server))
    }
}

pub fn call(stack: &mut Stack, session: &mut Session) -> Outcome {
    if execute(stack, session)? { Ok(1) } else { Err(Failure::Thrown) }
}

pub fn pcall(stack: &mut Stack, session: &mut Session) -> Outcome {
    execute(stack, session).map(|_| 1)
}

pub fn acl_check_cmd(stack: &mut Stack, session: &mut Session) -> Outcome {
    read_request(stack, session.buffers).map_err(|error| throw(stack, &error))?;
    let (cx, request) = (&mut *session.task.run()?.cx, session.buffers.request.as_request());
    let command = cx.commands().resolve(request).map_err(|rejection| match rejection.command {
        Some(_) => misuse(stack, "Wrong number of args for $.acl_check_cmd()"),
        None => misuse(stack, "Invalid command passed to $.acl_check_cmd()"),
    })?;
    Ok(answer(stack, permit(cx, command, request, false).is_ok()))
}

/// Runs the command that the arguments spell, pushes its reply, and returns whether it succeeded.
#[inline]
fn execute(stack: &mut Stack, session: &mut Session) -> Result<bool, Failure> {
    if session.stop.is_some() {
        return Err(Failure::Unwind);
    }
    let run = session.task.run()?;
    let read = read_request(stack, session.buffers);
    let Buffers { request, bytes } = &mut *session.buffers;
    let request = request.as_request();
    bytes.clear();
    let reply = &mut Reply::new(bytes, run.protocol);
    match read.map_err(|error| (None, error)).and_then(|()| admit(stack, run, request)) {
        Ok(command) => {
            if command.has(Flag::Write)
                && let Err(reason) = run.watchdog.before_write(run.cx)
            {
                return Err(session.stop_with(stack, reason));
            }
            run.cx.caller.protocol = run.protocol;
            run.calls += 1;
            run.cx.outputs.mutes_effects = run.mutes_effects;
            run.cx.call(command, request, reply);
            run.cx.outputs.mutes_effects = false;
        }
        Err((command, error)) => run.cx.reject(command, &error, reply),
    }
    stack.check_memory(bytes.len())?;
    push_reply(stack, &mut &bytes[..])?;
    Ok(bytes[0] != b'-')
}

#[inline]
fn read_request(stack: &mut Stack, buffers: &mut Buffers) -> CommandResult {
    buffers.clear_request();
    if stack.argument_count() == 0 {
        return Err(Mistake::NoArguments.error(stack));
    }
    let request = &mut buffers.request;
    for position in 1..=stack.argument_count() {
        match stack.argument(position) {
            Value::String(word) if stack.check_memory(request.byte_len() + word.len()).is_err() => {
                return Err(OUT_OF_MEMORY);
            }
            Value::String(word) => request.push(word),
            // Adding zero turns -0 into 0.
            Value::Number(number) => request.push(format_f64(number + 0.0).as_ref()),
            _ => return Err(Mistake::ArgumentType.error(stack)),
        }
    }
    Ok(())
}

/// Finds the command, and checks that the script may run it.
#[inline]
fn admit(
    stack: &mut Stack,
    run: &mut Run,
    request: Request,
) -> Result<&'static Registered, (Option<&'static Registered>, Error)> {
    let command = run.cx.commands().resolve(request).map_err(|rejection| {
        if rejection.command.is_none() && run.cx.caller.is(CallerFlags::REPLAY) {
            let error = Error::quoting("unknown command '", request.word(0), "' in a script");
            return (None, error.ending_replay());
        }
        let mistake = rejection.command.map_or(Mistake::UnknownCommand, |_| Mistake::Arity);
        (rejection.command, mistake.error(stack))
    })?;
    if is_forbidden(run.cx, command) {
        return Err((Some(command), Mistake::Forbidden.error(stack)));
    }
    check(run, command, request).map(|()| command).map_err(|error| (Some(command), error))
}

#[inline]
fn is_forbidden(cx: &Context, command: &Registered) -> bool {
    // SELECT changes nothing but the caller, which is restored when the script ends. ASKING, READONLY
    // and READWRITE change nothing in a script. No script's batch raises the epoch.
    let changes_planning =
        command.has(Flag::Session) && command.name != "select" && command.group != Group::Cluster;
    let is_excused = || {
        cx.shared().scripts.allows_no_script_commands.load(Relaxed)
            && command.group != Group::Scripting
    };
    changes_planning || command.has(Flag::Epoch) || command.has(Flag::NoScript) && !is_excused()
}

#[inline]
fn check(run: &mut Run, command: &Registered, request: Request) -> CommandResult {
    let cx = &mut *run.cx;
    // A script without this flag does not start on a stale replica.
    if run.flags.contains(ScriptFlags::ALLOW_STALE)
        && !command.has(Flag::Stale)
        && cx.host.is_stale()
    {
        return Err(Error::fixed("ERR Can not execute the command on a stale replica"));
    }
    permit(cx, command, request, true).map_err(|refusal| {
        let reason = refusal.text().strip_prefix(b"NOPERM ").unwrap_or(refusal.text());
        Error::quoting("ERR ACL failure in script: ", reason, "")
    })?;
    let writes = command.has(Flag::Write);
    if (writes || command.has(Flag::MayReplicate)) && run.flags.contains(ScriptFlags::NO_WRITES) {
        return Err(WRITE_IN_READ_ONLY);
    }
    // A script that has written must be able to finish.
    if !run.watchdog.has_written() {
        if writes && let Some(refusal) = cx.host.write_refusal(&cx.caller) {
            return Err(refusal);
        }
        let needs_memory =
            command.has(Flag::DenyOom) && !run.flags.contains(ScriptFlags::ALLOW_OOM);
        if needs_memory && cx.moment.out_of_memory {
            return Err(Error::OUT_OF_MEMORY);
        }
    }
    if cx.settings().in_cluster
        && let Some(slot) = cx.host.slot_check()(cx, command, request)?
        && !run.flags.intersects(ScriptFlags::UNDECLARED | ScriptFlags::ALLOW_CROSS_SLOT_KEYS)
        && *run.slot.get_or_insert(slot) != slot
    {
        return Err(SECOND_SLOT);
    }
    match run.only_keys {
        Some(keys) if !touches_only(keys, command, request) => Err(UNDECLARED_KEY),
        _ => Ok(()),
    }
}

#[inline]
fn permit(
    cx: &mut Context,
    command: &Registered,
    request: Request,
    attempted: bool,
) -> CommandResult {
    if cx.caller.is(CallerFlags::UNRESTRICTED) {
        return Ok(());
    }
    cx.host.permit(&cx.caller, command, request, attempted)
}

/// Backs up the proof of confinement.
#[inline]
fn touches_only(keys: Request, command: &Registered, request: Request) -> bool {
    let mut are_declared = true;
    stays_on_its_shards(command)
        && command.visit_keys(request, |position, _| {
            are_declared &= keys.iter().any(|key| key == request.word(position));
        })
        && are_declared
}
