//! Setting, merging and deleting values of any type.

use std::borrow::Cow;

use ahash::AHashMap;
use pinion_resp::Reply;

use super::{
    GROW, Limits, NO_KEY, TOO_DEEP, WRITE, change, event, next_bytes, next_path, next_text,
    optional_path, parse_value, read,
};
use crate::types::json::edit::{Address, Editor, Locations, Order, fits_at, keep_outermost};
use crate::types::json::number::{Number, Precision};
use crate::types::json::path::{Last, PathText};
use crate::types::json::tree::{Item, Node, Ref, Shape, Str, View};
use crate::types::json::{Json, bson, text};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Event, Key, Keys};

pub const COMMANDS: &[Command] = &[SET, MSET, MERGE, DEL, FORGET, CLEAR];

const NOT_AT_ROOT: Error = Error::fixed("ERR new objects must be created at the root");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Always,
    Missing,
    Exists,
}

/// Where a value is to go.
enum Target<'a> {
    Root,
    Matches(Locations),
    /// A new member of each of these, if it is an object that lacks one of the name.
    Member {
        objects: Locations,
        name: Cow<'a, str>,
    },
}

impl<'a> Target<'a> {
    const NOWHERE: Self = Self::Matches(Locations::new_const());

    /// A path that matches nothing may still name a new member, if it leads to one place only.
    fn find(
        root: Ref,
        path: PathText<'a>,
        condition: Condition,
        limits: Limits,
    ) -> Result<Self, Error> {
        if path.is_root() {
            return Ok(if condition == Condition::Missing { Self::NOWHERE } else { Self::Root });
        }
        let mut path = path.parse()?;
        let mut matches = Locations::new();
        path.each(root, limits.effort, |location, _| matches.push(location.into()))?;
        if condition == Condition::Exists || (condition == Condition::Always && !matches.is_empty())
        {
            return Ok(Self::Matches(matches));
        }
        match path.pop_definite().ok_or(Error::fixed("Err wrong static path"))? {
            Last::Index if matches.is_empty() => Err(Error::fixed("ERR array index out of range")),
            Last::Index => Ok(Self::NOWHERE),
            Last::Name(name) => {
                let mut objects = Locations::new();
                path.each(root, limits.effort, |location, _| objects.push(location.into()))?;
                Ok(Self::Member { objects, name })
            }
        }
    }

    /// Leaves only the locations that [`Self::set`] is to write.
    fn outermost(mut self) -> Self {
        if let Self::Matches(locations) = &mut self {
            keep_outermost(locations);
        }
        self
    }

    /// Fails unless a document of `size` has room for the value there. Returns its size then, at most.
    fn check_growth(&self, size: usize, value: &Node, limits: Limits) -> Result<usize, Error> {
        let (size, copies, name_len) = match self {
            Self::Root => (0, 1, 0),
            Self::Matches(locations) => (size, locations.len(), 0),
            Self::Member { objects, name } => (size, objects.len(), name.len()),
        };
        let value_size = name_len + value.as_ref().size();
        limits.check_growth(size, copies, value_size)?;
        Ok(size.saturating_add(copies.saturating_mul(value_size)))
    }

    /// Finds the same names and indexes in a document that has changed since `before`.
    fn relocate(&mut self, before: Ref, now: Ref) {
        if let Self::Matches(locations) | Self::Member { objects: locations, .. } = self {
            let addresses = locations.iter().map(|location| Address::of(before, location));
            *locations = addresses.filter_map(|address| address.locate(now)).collect();
        }
    }

    /// Passes over the places where the value would nest too deeply.
    fn set(self, editor: &mut Editor, value: Node) {
        match self {
            Self::Root => editor.replace_root(value),
            Self::Matches(locations) => {
                let nesting = value.as_ref().nesting();
                for location in locations.iter().filter(|it| fits_at(it.len(), nesting)) {
                    editor.replace(location, value.as_ref());
                }
            }
            Self::Member { objects, name } => {
                let name_value = Node::scalar(View::String(Str::new(&name)));
                for location in objects {
                    let object = editor.at(&location);
                    if object.is_object()
                        && object.find(name.as_bytes()).is_none()
                        && fits_at(location.len() + 1, value.as_ref().nesting())
                    {
                        editor.push(&location, Item::member(&name_value, value.as_ref()));
                    }
                }
            }
        }
    }
}

/// What a value is given in. The module takes even BSON only if its bytes are UTF-8.
#[derive(Clone, Copy)]
enum Input {
    Text,
    Bson,
}

impl Input {
    /// Reads what follows FORMAT. The module's two names for text mean the same.
    fn named(args: &mut Args) -> Result<Self, Error> {
        match next_bytes(args)? {
            b"JSON" | b"STRING" => Ok(Self::Text),
            b"BSON" => Ok(Self::Bson),
            _ => Err(Error::fixed("ERR wrong format")),
        }
    }

    fn parse(self, value: &str, precision: Option<Precision>) -> Result<Node, Error> {
        let json = match self {
            Self::Text => Cow::Borrowed(value),
            Self::Bson => Cow::Owned(bson::to_json(value.as_bytes())?),
        };
        text::parse(&json, precision).map_err(|error| Error::coded(error.to_string()))
    }
}

/// Lets `edit` put the value into the key's document, or else makes the value its document. Replies
/// with whether anything changed.
fn edit_or_create(
    cx: &mut Context,
    (key, path, condition): (Key, PathText, Condition),
    value: Result<Node, Error>,
    event: Event,
    reply: &mut Reply,
    edit: impl FnOnce(&mut Editor, Target, Node) -> CommandResult,
) -> CommandResult {
    let limits = Limits::of(cx);
    // A key of the wrong type is reported before a fault in the value.
    let mut value = Some(value);
    let edited = change(cx, key, event, |editor| {
        let value = value.take().expect("it is called once")?;
        edit(editor, Target::find(editor.root(), path, condition, limits)?, value)?;
        Ok(editor.has_changed)
    })?;
    let has_changed = match value.transpose()? {
        None => edited == Some(true),
        Some(_) if condition == Condition::Exists => false,
        Some(_) if !path.is_root() => return Err(NOT_AT_ROOT),
        Some(root) => {
            Target::Root.check_growth(0, &root, limits)?;
            cx.store(key, Json(Some(root)), event);
            true
        }
    };
    if has_changed {
        reply.ok()
    } else {
        reply.null()
    }
    Ok(())
}

const SET: Command = Command {
    name: "json.set",
    syntax: "key path value [NX | XX] [FPHA <BF16 | FP16 | FP32 | FP64>]",
    summary: "Creates a JSON document, or puts a value at a path in one.",
    arity: Arity::AtLeast(4),
    run: set,
    ..GROW
};

fn set(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const CONDITIONS: &[(&str, Condition)] =
        &[("NX", Condition::Missing), ("XX", Condition::Exists)];
    const PRECISIONS: &[(&str, Precision)] = &[
        ("BF16", Precision::BF16),
        ("FP16", Precision::F16),
        ("FP32", Precision::F32),
        ("FP64", Precision::F64),
    ];
    let key = args.key()?;
    let path = next_path(&mut args)?;
    let json = next_text(&mut args)?;
    let mut condition = Condition::Always;
    let mut precision = None;
    let mut input = Input::Text;
    while !args.is_done() {
        if args.keyword("FORMAT") {
            input = Input::named(&mut args)?;
        } else if args.keyword("FPHA") {
            precision = args.choice(PRECISIONS);
            if precision.is_none() {
                next_bytes(&mut args)?;
                return Err(Error::fixed("ERR invalid FPHA type"));
            }
        } else {
            let first = args.choice(CONDITIONS).filter(|_| condition == Condition::Always);
            condition = first.ok_or(Error::SYNTAX)?;
        }
    }
    let limits = Limits::of(cx);
    let value = input.parse(json, precision);
    let place = (key, path, condition);
    edit_or_create(cx, place, value, event("json.set"), reply, |editor, target, value| {
        let target = target.outermost();
        target.check_growth(editor.root().size(), &value, limits)?;
        target.set(editor, value);
        Ok(())
    })
}

const MSET: Command = Command {
    name: "json.mset",
    syntax: "key path value [key path value ...]",
    summary: "Does several JSON.SETs, or none if one is in error.",
    arity: Arity::AtLeast(4),
    keys: &[Keys::Range { first: 1, last: -1, step: 3, access: Access::ReadWrite }],
    run: mset,
    ..GROW
};

/// Every path is followed in the documents as they were before the command.
fn mset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const EVENT: Event = event("json.mset");
    let limits = Limits::of(cx);
    let mut writes = Vec::with_capacity(args.len() / 3);
    let mut sizes_after = AHashMap::new();
    while !args.is_done() {
        let key = args.key()?;
        let root = read(cx, key)?;
        let path = next_path(&mut args)?;
        let target = match root {
            _ if path.is_root() => Target::Root,
            Some(root) => Target::find(root, path, Condition::Always, limits)?.outermost(),
            None => return Err(NOT_AT_ROOT),
        };
        let value = parse_value(next_text(&mut args)?)?;
        let size = sizes_after.get(key.name).copied().or(root.map(Ref::size)).unwrap_or(0);
        let size = target.check_growth(size, &value, limits)?;
        let is_repeated = sizes_after.insert(key.name, size).is_some();
        let before = root.filter(|_| is_repeated && !path.is_root()).map(Ref::to_node);
        writes.push((key, target, value, before));
    }
    for (key, mut target, value, before) in writes {
        if read(cx, key)?.is_none() {
            cx.store(key, Json(Some(value)), EVENT);
            continue;
        }
        change(cx, key, EVENT, |editor| {
            if let Some(before) = before {
                target.relocate(before.as_ref(), editor.root());
                editor.discard(before);
            }
            target.set(editor, value);
            Ok(())
        })?;
    }
    reply.ok();
    Ok(())
}

const MERGE: Command = Command {
    name: "json.merge",
    syntax: "key path value",
    summary: "Applies a merge patch to each value at a path.",
    arity: Arity::AtLeast(4),
    run: merge,
    ..GROW
};

fn merge(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let place = (args.key()?, next_path(&mut args)?, Condition::Always);
    let json = next_text(&mut args)?;
    let mut input = Input::Text;
    while args.keyword("FORMAT") {
        input = Input::named(&mut args)?;
    }
    args.finish()?;
    let limits = Limits::of(cx);
    edit_or_create(
        cx,
        place,
        input.parse(json, None),
        event("json.merge"),
        reply,
        |editor, target, patch| {
            // A patch adds to the document even at its root.
            let size = editor.root().size();
            limits.check_growth(size, 1, patch.as_ref().size())?;
            target.check_growth(size, &patch, limits)?;
            let nesting = patch.as_ref().nesting();
            match target {
                Target::Root => editor.merge(&mut Default::default(), patch.as_ref()),
                Target::Matches(locations) => {
                    editor.each(&locations, Order::AsFound, |editor, _, location| {
                        if fits_at(location.len(), nesting) {
                            editor.merge(&mut location.into(), patch.as_ref());
                        }
                        Ok(())
                    })?;
                }
                Target::Member { objects, .. }
                    if objects.iter().any(|it| !fits_at(it.len() + 1, nesting)) =>
                {
                    return Err(TOO_DEEP);
                }
                Target::Member { .. } => target.set(editor, patch),
            }
            Ok(())
        },
    )
}

const DEL: Command = Command {
    name: "json.del",
    syntax: "key [path]",
    summary: "Removes the values at a path, and the key if that leaves its document empty.",
    arity: Arity::AtLeast(2),
    run: del,
    ..WRITE
};

const FORGET: Command =
    Command { name: "json.forget", summary: "Another name for JSON.DEL.", ..DEL };

fn del(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const EVENT: Event = event("json.del");
    let key = args.key()?;
    let path = optional_path(&mut args)?;
    let limits = Limits::of(cx);
    // It is announced once, when it is known whether the key stays.
    let outcome = change(cx, key, Event::SILENT, |editor| {
        if path.is_root() {
            return Ok((1, true));
        }
        let mut locations = Locations::new();
        path.parse()?.each(editor.root(), limits.effort, |at, _| locations.push(at.into()))?;
        keep_outermost(&mut locations);
        editor.each(&locations, Order::InnerFirst, |editor, _, location| {
            let (&position, container) = location.split_last().expect("it is not the root");
            editor.remove(container, position);
            Ok(())
        })?;
        Ok((locations.len(), editor.has_changed && editor.root().len() == 0))
    })?;
    let (removed, leaves_nothing) = outcome.unwrap_or_default();
    if leaves_nothing {
        cx.remove(key, EVENT);
    } else if removed > 0 {
        cx.notify(EVENT, key);
    }
    reply.count(removed);
    Ok(())
}

const CLEAR: Command = Command {
    name: "json.clear",
    syntax: "key [path]",
    summary: "Empties the arrays and objects at a path, and zeroes the numbers.",
    arity: Arity::AtLeast(2),
    run: clear,
    ..WRITE
};

fn clear(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let path = optional_path(&mut args)?;
    args.finish().map_err(|_| args.wrong_arity())?;
    let limits = Limits::of(cx);
    let cleared = change(cx, key, event("json.clear"), |editor| {
        let mut locations = Locations::new();
        path.parse()?.each(editor.root(), limits.effort, |location, value| {
            if value.len() > 0 || value.number().is_some_and(|number| number.to_f64() != 0.0) {
                locations.push(location.into());
            }
        })?;
        keep_outermost(&mut locations);
        for location in &locations {
            let blank = match editor.at(location).view() {
                View::Object => Node::empty(Shape::Object),
                View::Array => Node::empty(Shape::Array),
                _ => Node::scalar(View::Number(Number::Integer(0))),
            };
            editor.replace(location, blank.as_ref());
        }
        Ok(locations.len())
    })?;
    reply.count(cleared.ok_or(NO_KEY)?);
    Ok(())
}
