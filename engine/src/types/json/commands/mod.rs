//! Commands for JSON documents, with RedisJSON's replies. Some of its errors have no code.
//!
//! Most commands act on each match of a path that is of one type. With a JSONPath the reply lists a
//! result or a null for each match. With a legacy path it is one result: that of the first match for a
//! read, and of the last for a write. This file has what they share.

mod arrays;
mod get;
mod inspect;
mod scalars;
mod set;

use pinion_resp::Reply;
use pinion_resp::number::parse_i64;
use smallvec::SmallVec;

use super::edit::{Editor, Locations, Order};
use super::path::{Effort, PathText};
use super::tree::{Garbage, Node, Ref};
use super::{Json, TOO_DEEP, text};
use crate::commands::support::first_key;
use crate::types::Kind;
use crate::{
    Access, Args, CallerFlags, Change, Command, CommandResult, Context, Error, Event, EventClasses,
    Flag, Group, Key, headroom,
};

pub const COMMANDS: &[&[Command]] =
    &[set::COMMANDS, get::COMMANDS, inspect::COMMANDS, arrays::COMMANDS, scalars::COMMANDS];

const READ: Command = Command {
    group: Group::Extension(Kind::Json),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    ..Command::BASE
};
const WRITE: Command =
    Command { keys: &[first_key(Access::ReadWrite)], flags: &[Flag::Write], ..READ };
const GROW: Command = Command { flags: &[Flag::Write, Flag::DenyOom], ..WRITE };

/// A document is stored as one string, which may be nearly three times its size and must be under 4 GiB.
const MAX_SIZE: usize = 1 << 30;

const WRONG_TYPE: Error = Error::fixed("Existing key has wrong Redis type");
const NO_KEY: Error =
    Error::fixed("ERR could not perform this operation on a key that doesn't exist");
const NO_PATH: Error = Error::fixed("ERR Path does not exist");
const NO_ARRAY: Error = Error::fixed("ERR Path does not exist or not an array");
const NOT_STRING: Error = Error::fixed("WRONGTYPE wrong type of path value - expected string");

const fn event(name: &'static str) -> Event {
    Event::of(EventClasses::MODULE, name)
}

fn next_bytes<'a>(args: &mut Args<'a>) -> Result<&'a [u8], Error> {
    args.next().ok_or_else(|| args.wrong_arity())
}

fn utf8(word: &[u8]) -> Result<&str, Error> {
    str::from_utf8(word).map_err(|_| Error::fixed("Couldn't parse as UTF-8 string"))
}

fn next_text<'a>(args: &mut Args<'a>) -> Result<&'a str, Error> {
    utf8(next_bytes(args)?)
}

fn next_integer(args: &mut Args) -> Result<i64, Error> {
    parse_i64(next_bytes(args)?).ok_or(Error::fixed("Couldn't parse as integer"))
}

fn next_path<'a>(args: &mut Args<'a>) -> Result<PathText<'a>, Error> {
    next_text(args).map(PathText)
}

fn optional_path<'a>(args: &mut Args<'a>) -> Result<PathText<'a>, Error> {
    if args.is_done() { Ok(PathText::DEFAULT) } else { next_path(args) }
}

/// A value that is to be stored.
fn parse_value(json: &str) -> Result<Node, Error> {
    text::parse(json, None).map_err(|error| Error::coded(error.to_string()))
}

/// A value to compute or compare with. Its errors differ from [`parse_value`]'s by their code.
fn parse_operand(json: &str) -> Result<Node, Error> {
    text::parse(json, None).map_err(Error::new)
}

/// What a request may ask for. None of it applies to what the log or a master has already done.
#[derive(Clone, Copy)]
struct Limits {
    effort: Effort,
    /// Of a reply, of a string, and of the copies that one request makes.
    max_bytes: usize,
}

impl Limits {
    fn of(cx: &Context) -> Self {
        match cx.caller.is(CallerFlags::REPLAY) {
            true => Self { effort: Effort::Unlimited, max_bytes: 3 << 30 },
            false => Self { effort: Effort::Limited, max_bytes: cx.settings().max_string_len },
        }
    }

    /// Fails unless a document of `size` may get `copies` of a value of `value_size`.
    fn check_growth(self, size: usize, copies: usize, value_size: usize) -> CommandResult {
        let added = copies.saturating_mul(value_size);
        if added == 0 || self.effort == Effort::Unlimited {
            return Ok(());
        }
        if added > MAX_SIZE.saturating_sub(size) || (copies > 1 && added > self.max_bytes) {
            return Err(Error::fixed("ERR the document would be too large"));
        }
        headroom::check(added)
    }
}

fn read<'a>(cx: &'a mut Context, key: Key) -> Result<Option<Ref<'a>>, Error> {
    cx.read(key).map(|document| document.map(Json::root)).map_err(|_| WRONG_TYPE)
}

/// Edits a document, if the key exists. If `edit` fails, it must have changed nothing.
fn change<R>(
    cx: &mut Context,
    key: Key,
    event: Event,
    edit: impl FnOnce(&mut Editor) -> Result<R, Error>,
) -> Result<Option<R>, Error> {
    let mut garbage = Garbage::default();
    let outcome = cx.update(key, event, |Json(root)| {
        let mut editor = Editor::new(root.as_mut().expect("a key holds a document"), &mut garbage);
        let result = edit(&mut editor)?;
        Ok(Change::when(editor.has_changed, result))
    });
    if garbage.is_slow_to_free() {
        cx.host.discard(Box::new(garbage));
    }
    outcome.map_err(|error| if error == Error::WRONG_TYPE { WRONG_TYPE } else { error })
}

/// A write to each match of one type.
struct TypedWrite {
    event: Event,
    accepts: fn(Ref) -> bool,
    order: Order,
    /// For a legacy path with no such match.
    none_accepted: Error,
}

/// A result for each match, or `None` if it is of another type. For a legacy path, only the last.
type Results<R> = SmallVec<[Option<R>; 1]>;

impl TypedWrite {
    /// `added_size` is what each edit adds to the document.
    fn run<R>(
        self,
        cx: &mut Context,
        key: Key,
        path: PathText,
        added_size: usize,
        edit: impl FnMut(&mut Editor, &[usize]) -> Result<R, Error>,
    ) -> Result<Results<R>, Error> {
        self.run_as(path.is_legacy(), cx, key, path, added_size, edit)
    }

    fn run_as<R>(
        self,
        is_legacy: bool,
        cx: &mut Context,
        key: Key,
        path: PathText,
        added_size: usize,
        mut edit: impl FnMut(&mut Editor, &[usize]) -> Result<R, Error>,
    ) -> Result<Results<R>, Error> {
        let limits = Limits::of(cx);
        let results = change(cx, key, self.event, |editor| {
            let mut results = Results::new();
            let mut locations = Locations::new();
            let mut result_numbers = SmallVec::<[usize; 2]>::new();
            path.parse()?.each(editor.root(), limits.effort, |location, value| {
                if (self.accepts)(value) {
                    locations.push(location.into());
                    result_numbers.push(if is_legacy { 0 } else { results.len() });
                }
                if !is_legacy || results.is_empty() {
                    results.push(None);
                }
            })?;
            if is_legacy && locations.is_empty() {
                return Err(self.none_accepted);
            }
            limits.check_growth(editor.root().size(), locations.len(), added_size)?;
            editor.each(&locations, self.order, |editor, number, location| {
                results[result_numbers[number]] = Some(edit(editor, location)?);
                Ok(())
            })?;
            Ok(results)
        });
        results?.ok_or(NO_KEY)
    }
}

fn write_results<R>(
    reply: &mut Reply,
    path: PathText,
    results: Results<R>,
    mut write: impl FnMut(&mut Reply, R),
) {
    if !path.is_legacy() {
        reply.array(results.len());
    }
    for result in results {
        match result {
            Some(result) => write(reply, result),
            None => reply.null(),
        }
    }
}

/// Replies with an array that has an element for each of `values`, unless that grows too long.
fn write_each<T>(
    reply: &mut Reply,
    limits: Limits,
    values: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    mut write: impl FnMut(&mut Reply, T) -> CommandResult,
) -> CommandResult {
    let room = headroom::Headroom::up_to(limits.max_bytes);
    let start = reply.position();
    let mut values = values.into_iter();
    reply.array(values.len());
    values.try_for_each(|value| match room.allows(reply.position() - start) {
        true => write(reply, value),
        false => Err(text::REPLY_TOO_LONG),
    })
}
