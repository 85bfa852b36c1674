//! Commands that read or write fields and, in the same step, delete them or change their deadlines.
//! Their effects use only older commands, which every replica knows.

use pinion_resp::{Reply, Request};

use super::deadlines::{Fate, hash_key};
use super::field_args::{field_count, field_deadline_ms, fields_among_options, trailing_fields};
use super::write::pairs;
use super::{DELETE_EVENT, EXPIRE_EVENT, HASH, SET_EVENT, record, record_deadline, reply_value};
use crate::commands::keys::TimeForm;
use crate::commands::support::first_key;
use crate::types::Hash;
use crate::types::hash::{Field, HashLimits};
use crate::{
    Access, Args, Arity, Change, Command, CommandResult, Context, Deadline, Error, Flag, Key,
};

pub const COMMANDS: &[Command] = &[HGETDEL, HGETEX, HSETEX];

const HGETDEL: Command = Command {
    name: "hgetdel",
    syntax: "key FIELDS numfields field [field ...]",
    summary: "Returns the values of fields of a hash and deletes them.",
    arity: Arity::AtLeast(5),
    keys: &[first_key(Access::Pop)],
    flags: &[Flag::Write, Flag::Fast],
    run: hgetdel,
    ..HASH
};

fn hgetdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, names) = (hash_key(cx, &mut args)?, trailing_fields(&mut args)?);
    get_and_apply(cx, key, names, Some(Fate::Delete), reply)
}

const HGETEX: Command = Command {
    name: "hgetex",
    syntax: "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | \
             PXAT unix-time-milliseconds | PERSIST] FIELDS numfields field [field ...]",
    summary: "Returns the values of fields of a hash and changes their deadlines.",
    keys: &[first_key(Access::ReadWrite)],
    run: hgetex,
    ..HGETDEL
};

fn hgetex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = hash_key(cx, &mut args)?;
    let mut expiry = ExpiryOption::new(("PERSIST", Deadline::Never), cx.now_ms());
    let names = fields_among_options(&mut args, name_count, |args| expiry.parse(args))?;
    let fate = expiry.given.map(|deadline| match deadline {
        Deadline::AtMs(deadline_ms) => Fate::at(cx, deadline_ms),
        _ => Fate::Persist,
    });
    get_and_apply(cx, key, names, fate, reply)
}

fn get_and_apply(
    cx: &mut Context,
    key: Key,
    names: Request,
    fate: Option<Fate>,
    reply: &mut Reply,
) -> CommandResult {
    reply.array(names.len());
    let Some(fate) = fate else {
        let hash = cx.read_fields(key)?;
        names.iter().for_each(|name| reply_value(reply, hash.and_then(|hash| hash.get(name))));
        return Ok(());
    };
    fate.apply(cx, key, names, |field| {
        reply_value(reply, field.map(|field| field.value));
        field.is_some_and(|field| fate != Fate::Persist || field.deadline_ms.is_some())
    })
}

const HSETEX: Command = Command {
    name: "hsetex",
    syntax: "key [NX | XX] [FNX | FXX] [EX seconds | PX milliseconds | \
             EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL] \
             FIELDS numfields field value [field value ...]",
    summary: "Sets fields of a hash and their deadlines, all of them or none.",
    arity: Arity::AtLeast(6),
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    run: hsetex,
    ..HASH
};

fn hsetex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, limits) = (args.key()?, HashLimits::from(cx.settings()));
    let mut setting = Setting::parse(&mut args, cx.now_ms())?;
    // Fields whose deadline has passed are set and then deleted; they do not count as expired.
    let has_passed = matches!(setting.deadline, Deadline::AtMs(ms) if cx.has_passed(ms));
    if has_passed {
        setting.deadline = Deadline::Never;
    }
    let mut kept = Vec::new();
    let is_set = cx.upsert(key, SET_EVENT, |hash: &mut Hash| {
        let is_allowed = setting.is_allowed(hash);
        if is_allowed {
            kept = setting.store(hash, limits);
        }
        Ok(Change::of_elements(if is_allowed { setting.words.len() / 2 } else { 0 }, is_allowed))
    })?;
    reply.flag(is_set);
    if is_set {
        cx.notify_fields(SET_EVENT, key, setting.names());
    }
    match setting.deadline {
        _ if !is_set => {}
        _ if has_passed => {
            cx.update_fields(key, DELETE_EVENT, |hash, removed| {
                removed.extend(setting.names().inspect(|name| _ = hash.remove(name)));
            })?;
            record(cx, "HDEL", key, setting.names());
        }
        Deadline::AtMs(deadline_ms) => {
            cx.notify(EXPIRE_EVENT, key);
            cx.notify_fields(EXPIRE_EVENT, key, setting.names());
            record(cx, "HSET", key, setting.words.iter());
            record_deadline(cx, key, Some(deadline_ms), setting.names());
        }
        Deadline::Keep | Deadline::Never => {
            record(cx, "HSET", key, setting.words.iter());
            for (name, deadline_ms) in kept {
                record_deadline(cx, key, Some(deadline_ms), std::iter::once(name));
            }
        }
    }
    Ok(())
}

/// The arguments of HSETEX after its key.
struct Setting<'a> {
    /// Names and values in turn.
    words: Request<'a>,
    /// Whether all fields must exist, or none may.
    must_exist: Option<bool>,
    /// The same for the key.
    key_must_exist: Option<bool>,
    deadline: Deadline,
}

impl<'a> Setting<'a> {
    fn parse(args: &mut Args<'a>, now_ms: i64) -> Result<Self, Error> {
        let mut expiry = ExpiryOption::new(("KEEPTTL", Deadline::Keep), now_ms);
        let mut must_exist = None;
        let mut key_must_exist = None;
        let word_count = |args: &mut Args| Ok(2 * name_count(args)?);
        let words = fields_among_options(args, word_count, |args| {
            if let Some(given) = args.choice(&[("NX", false), ("XX", true)]) {
                let conflicts = key_must_exist.replace(given) == Some(!given);
                return if conflicts { Err(Error::SYNTAX) } else { Ok(true) };
            }
            match args.choice(&[("FNX", false), ("FXX", true)]) {
                None => expiry.parse(args),
                Some(given) if must_exist.replace(given).is_none() => Ok(true),
                Some(_) => {
                    Err(Error::fixed("ERR Only one of FXX or FNX arguments can be specified"))
                }
            }
        })?;
        let deadline = expiry.given.unwrap_or(Deadline::Never);
        Ok(Self { words, must_exist, key_must_exist, deadline })
    }

    fn names(&self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        self.words.iter().step_by(2)
    }

    fn is_allowed(&self, hash: &Hash) -> bool {
        // Only a missing key gives an empty hash.
        self.key_must_exist.is_none_or(|must| hash.is_empty() != must)
            && self
                .must_exist
                .is_none_or(|must| self.names().all(|name| hash.contains(name) == must))
    }

    /// Returns the deadlines that fields have kept.
    fn store(&self, hash: &mut Hash, limits: HashLimits) -> Vec<(&'a [u8], i64)> {
        let mut kept = Vec::new();
        for (name, field) in self.names().zip(pairs(self.words.iter())) {
            let deadline_ms = match self.deadline {
                Deadline::Never => None,
                Deadline::AtMs(deadline_ms) => Some(deadline_ms),
                Deadline::Keep => (hash.field(name).and_then(|old| old.deadline_ms))
                    .inspect(|&deadline_ms| kept.push((name, deadline_ms))),
            };
            hash.insert(Field { deadline_ms, ..field }, limits);
        }
        kept
    }
}

fn name_count(args: &mut Args) -> Result<usize, Error> {
    if args.is_done() {
        return Err(args.wrong_arity());
    }
    field_count(args, "ERR invalid number of fields")
}

/// One of EX, PX, EXAT, PXAT and a keyword that takes no time.
struct ExpiryOption {
    timeless: (&'static str, Deadline),
    now_ms: i64,
    given: Option<Deadline>,
}

impl ExpiryOption {
    fn new(timeless: (&'static str, Deadline), now_ms: i64) -> Self {
        Self { timeless, now_ms, given: None }
    }

    /// Returns whether the next argument was this option.
    fn parse(&mut self, args: &mut Args) -> Result<bool, Error> {
        let ((keyword, timeless), form) = (self.timeless, args.choice(TimeForm::KEYWORDS));
        if form.is_none() && !args.keyword(keyword) {
            return Ok(false);
        }
        if self.given.is_some() {
            return Err(Error::new(format_args!(
                "Only one of EX, PX, EXAT, PXAT or {keyword} arguments can be specified"
            )));
        }
        self.given = Some(match form {
            None => timeless,
            Some(_) if args.is_done() => return Err(Error::fixed("ERR missing expire time")),
            Some(form) => Deadline::AtMs(field_deadline_ms(args, form, self.now_ms)?),
        });
        Ok(true)
    }
}
