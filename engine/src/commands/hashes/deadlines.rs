//! Setting, removing and reading the deadlines of fields.

use pinion_resp::{Reply, Request};

use super::field_args::{field_count, field_deadline_ms, fields_among_options, trailing_fields};
use super::{DELETE_EVENT, EXPIRE_EVENT, HASH, record, record_deadline};
use crate::commands::keys::{Conditions, TimeForm};
use crate::commands::support::first_key;
use crate::types::Hash;
use crate::types::hash::Field;
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Event, Flag, Key};

pub const COMMANDS: &[Command] =
    &[HEXPIRE, HPEXPIRE, HEXPIREAT, HPEXPIREAT, HPERSIST, HTTL, HPTTL, HEXPIRETIME, HPEXPIRETIME];

// What these commands reply for each field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

/// What a command does to the fields that it selects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Delete,
    Persist,
    ExpireAtMs(i64),
}

impl Fate {
    pub fn at(cx: &Context, deadline_ms: i64) -> Self {
        if cx.has_passed(deadline_ms) { Self::Delete } else { Self::ExpireAtMs(deadline_ms) }
    }

    /// Shows each named field to `select`, in turn, and changes those for which it returns true.
    pub fn apply(
        self,
        cx: &mut Context,
        key: Key,
        names: Request,
        mut select: impl FnMut(Option<Field>) -> bool,
    ) -> CommandResult {
        let (event, deadline_ms) = match self {
            Self::Delete => (DELETE_EVENT, None),
            Self::Persist => (Event::hash("hpersist"), None),
            Self::ExpireAtMs(deadline_ms) => (EXPIRE_EVENT, Some(deadline_ms)),
        };
        let changed = cx.update_fields(key, event, |hash, changed| {
            for name in names.iter() {
                if select(hash.field(name)) {
                    changed.push(name);
                    match self {
                        Self::Delete => _ = hash.remove(name),
                        _ => hash.set_deadline(name, deadline_ms),
                    }
                }
            }
        })?;
        match changed {
            None => names.iter().for_each(|_| _ = select(None)),
            Some(names) if names.is_empty() => {}
            Some(names) if self == Self::Delete => record(cx, "HDEL", key, names.into_iter()),
            Some(names) => record_deadline(cx, key, deadline_ms, names.into_iter()),
        }
        Ok(())
    }
}

/// The key, for a command that reports a wrong type before any error in its arguments.
pub(super) fn hash_key<'a>(cx: &mut Context, args: &mut Args<'a>) -> Result<Key<'a>, Error> {
    let key = args.key()?;
    match cx.peek(key) {
        Some(entry) if entry.object::<Hash>().is_none() => Err(Error::WRONG_TYPE),
        _ => Ok(key),
    }
}

const HEXPIRE: Command = Command {
    name: "hexpire",
    syntax: "key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
    summary: "Makes fields of a hash expire in so many seconds.",
    arity: Arity::AtLeast(6),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::Fast],
    run: |cx, args, reply| expire(cx, args, reply, TimeForm::IN_SECONDS),
    ..HASH
};

const HPEXPIRE: Command = Command {
    name: "hpexpire",
    syntax: "key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
    summary: "Makes fields of a hash expire in so many milliseconds.",
    run: |cx, args, reply| expire(cx, args, reply, TimeForm::IN_MS),
    ..HEXPIRE
};

const HEXPIREAT: Command = Command {
    name: "hexpireat",
    syntax: "key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
    summary: "Makes fields of a hash expire at a Unix time in seconds.",
    run: |cx, args, reply| expire(cx, args, reply, TimeForm::AT_SECONDS),
    ..HEXPIRE
};

const HPEXPIREAT: Command = Command {
    name: "hpexpireat",
    syntax: "key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
    summary: "Makes fields of a hash expire at a Unix time in milliseconds.",
    run: |cx, args, reply| expire(cx, args, reply, TimeForm::AT_MS),
    ..HEXPIRE
};

fn expire(cx: &mut Context, mut args: Args, reply: &mut Reply, form: TimeForm) -> CommandResult {
    let key = hash_key(cx, &mut args)?;
    let deadline_ms = field_deadline_ms(&mut args, form, cx.now_ms())?;
    let (condition, names) = condition_and_fields(&mut args)?;
    let fate = Fate::at(cx, deadline_ms);
    reply.array(names.len());
    fate.apply(cx, key, names, |field| {
        let outcome = match (field, condition) {
            (None, _) => NO_FIELD,
            (Some(field), Some(test)) if !test.allow(field.deadline_ms, deadline_ms) => REFUSED,
            _ if fate == Fate::Delete => DELETED,
            _ => CHANGED,
        };
        reply.integer(outcome);
        outcome >= CHANGED
    })
}

fn condition_and_fields<'a>(
    args: &mut Args<'a>,
) -> Result<(Option<Conditions>, Request<'a>), Error> {
    let word_count = |args: &mut Args| match args.len() {
        ..2 => Err(Error::fixed("ERR FIELDS requires at least numfields and one field argument")),
        _ => field_count(args, "ERR Parameter `numFields` should be greater than 0"),
    };
    let (mut condition, mut conflicts) = (None, false);
    let names = fields_among_options(args, word_count, |args| {
        let Some(given) = args.choice(Conditions::KEYWORDS) else { return Ok(false) };
        conflicts |= condition.replace(given).is_some_and(|earlier| earlier != given);
        Ok(true)
    })?;
    if conflicts {
        return Err(Error::fixed("ERR Multiple condition flags specified"));
    }
    Ok((condition, names))
}

const HPERSIST: Command = Command {
    name: "hpersist",
    syntax: "key FIELDS numfields field [field ...]",
    summary: "Removes the deadlines of fields of a hash.",
    arity: Arity::AtLeast(5),
    run: hpersist,
    ..HEXPIRE
};

fn hpersist(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, names) = (hash_key(cx, &mut args)?, trailing_fields(&mut args)?);
    reply.array(names.len());
    Fate::Persist.apply(cx, key, names, |field| {
        let outcome = describe(field, |_| CHANGED);
        reply.integer(outcome);
        outcome == CHANGED
    })
}

const HTTL: Command = Command {
    name: "httl",
    summary: "Returns the seconds until fields of a hash expire.",
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly, Flag::Fast],
    run: |cx, args, reply| report(cx, args, reply, TimeForm::IN_SECONDS),
    ..HPERSIST
};

const HPTTL: Command = Command {
    name: "hpttl",
    summary: "Returns the milliseconds until fields of a hash expire.",
    run: |cx, args, reply| report(cx, args, reply, TimeForm::IN_MS),
    ..HTTL
};

const HEXPIRETIME: Command = Command {
    name: "hexpiretime",
    summary: "Returns the Unix times, in seconds, at which fields of a hash expire.",
    run: |cx, args, reply| report(cx, args, reply, TimeForm::AT_SECONDS),
    ..HTTL
};

const HPEXPIRETIME: Command = Command {
    name: "hpexpiretime",
    summary: "Returns the Unix times, in milliseconds, at which fields of a hash expire.",
    run: |cx, args, reply| report(cx, args, reply, TimeForm::AT_MS),
    ..HTTL
};

fn report(cx: &mut Context, mut args: Args, reply: &mut Reply, form: TimeForm) -> CommandResult {
    let now_ms = cx.now_ms();
    let (hash, names) = (cx.read_fields(args.key()?)?, trailing_fields(&mut args)?);
    reply.array(names.len());
    for name in names.iter() {
        let field = hash.and_then(|hash| hash.field(name));
        reply.integer(describe(field, |deadline_ms| form.time_rounded_up(deadline_ms, now_ms)));
    }
    Ok(())
}

fn describe(field: Option<Field>, with_deadline: impl FnOnce(i64) -> i64) -> i64 {
    field.map_or(NO_FIELD, |field| field.deadline_ms.map_or(NO_DEADLINE, with_deadline))
}
