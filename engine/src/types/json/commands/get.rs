//! Returning values, as text or as RESP.

use ahash::AHashSet;
use pinion_resp::Reply;
use smallvec::SmallVec;

use super::{Limits, NO_PATH, READ, next_bytes, next_path, optional_path, read, utf8, write_each};
use crate::types::json::number::Number;
use crate::types::json::path::{Path, PathText};
use crate::types::json::text::{Layout, Printer};
use crate::types::json::tree::{Ref, Str, View};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Keys};

pub const COMMANDS: &[Command] = &[GET, MGET, RESP];

pub const WRONG_FORMAT: Error = Error::fixed("ERR wrong reply format");
pub const FORMAT_IN_RESP2: Error = Error::fixed("ERR FORMAT argument is not supported on RESP2");

/// How a value is returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    /// Nulls, booleans and numbers as RESP3 has them, and the rest as text.
    ExpandScalars,
    Expand,
}

impl Format {
    /// `text` is the command's name for [`Self::Text`].
    pub fn named(name: &[u8], text: &str) -> Result<Self, Error> {
        match name {
            b"EXPAND1" => Ok(Self::ExpandScalars),
            b"EXPAND" => Ok(Self::Expand),
            _ if name == text.as_bytes() => Ok(Self::Text),
            _ => Err(WRONG_FORMAT),
        }
    }

    pub fn write(
        self,
        reply: &mut Reply,
        value: Ref,
        layout: Layout,
        limits: Limits,
    ) -> CommandResult {
        match (self, value.view()) {
            (Self::Text, _)
            | (Self::ExpandScalars, View::String(_) | View::Array | View::Object) => {
                let mut printer = Printer::new(layout, limits.max_bytes);
                printer.print(value)?;
                reply.bulk(printer.text());
            }
            _ => write_expanded(reply, value),
        }
        Ok(())
    }
}

pub fn write_number(reply: &mut Reply, number: Number) {
    match number {
        Number::Integer(value) => reply.integer(value),
        _ => reply.double(number.to_f64()),
    }
}

fn write_expanded(reply: &mut Reply, value: Ref) {
    match value.view() {
        View::Null => reply.null(),
        View::Boolean(value) => reply.boolean(value),
        View::Number(number) => write_number(reply, number),
        View::String(text) => reply.bulk(text.bytes),
        View::Array => reply.array(value.len()),
        View::Object => reply.map(value.len()),
    }
    write_items(reply, value, write_expanded);
}

fn write_items(reply: &mut Reply, container: Ref, write: fn(&mut Reply, Ref)) {
    for item in container.items() {
        if container.is_object() {
            reply.bulk(item.name().bytes);
        }
        write(reply, item.value);
    }
}

/// Prints the first match of a legacy path, or an array of all matches.
fn print_matches(
    printer: &mut Printer,
    root: Ref,
    path: &Path,
    is_legacy: bool,
    limits: Limits,
) -> CommandResult {
    match is_legacy {
        true => printer.print(path.first(root, limits.effort)?.ok_or(NO_PATH)?),
        false => printer.print_all(path.values(root, limits.effort)?.into_iter()),
    }
}

const GET: Command = Command {
    name: "json.get",
    syntax: "key [INDENT indent] [NEWLINE newline] [SPACE space] \
             [FORMAT <STRING | EXPAND1 | EXPAND>] [path [path ...]]",
    summary: "Returns the values at some paths of a JSON document.",
    arity: Arity::AtLeast(2),
    run: get,
    ..READ
};

fn get(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let mut paths = SmallVec::<[PathText; 2]>::new();
    let mut layout = Layout::default();
    let mut format = Format::Text;
    while !args.is_done() {
        if args.keyword("INDENT") {
            layout.indent = next_bytes(&mut args)?;
        } else if args.keyword("NEWLINE") {
            layout.newline = next_bytes(&mut args)?;
        } else if args.keyword("SPACE") {
            layout.space = next_bytes(&mut args)?;
        } else if args.keyword("FORMAT") {
            if !reply.is_resp3() && paths.is_empty() {
                return Err(FORMAT_IN_RESP2);
            }
            format = Format::named(next_bytes(&mut args)?, "STRING")?;
        } else if !args.keyword("NOESCAPE") {
            paths.push(next_path(&mut args)?);
        }
    }
    if paths.is_empty() {
        paths.push(PathText::DEFAULT);
    }
    let limits = Limits::of(cx);
    let Some(root) = read(cx, key)? else {
        reply.null();
        return Ok(());
    };
    if reply.is_resp3() && format != Format::Text {
        return write_each(reply, limits, paths, |reply, path| {
            let values = parse_among_others(path)?.map(|path| path.values(root, limits.effort));
            let values = values.transpose()?.unwrap_or_default();
            write_each(reply, limits, values, |reply, it| format.write(reply, it, layout, limits))
        });
    }
    let mut printer = Printer::new(layout, limits.max_bytes);
    match paths[..] {
        [path] => print_matches(&mut printer, root, &path.parse()?, path.is_legacy(), limits)?,
        _ => print_by_path(&mut printer, root, &paths, limits)?,
    }
    reply.bulk(printer.text());
    Ok(())
}

/// Where a reply has room for several paths, one whose syntax is wrong is passed over.
fn parse_among_others(path: PathText<'_>) -> Result<Option<Path<'_>>, Error> {
    match path.parse() {
        Err(error) if Path::is_syntax_error(&error) => Ok(None),
        parsed => parsed.map(Some),
    }
}

/// Prints an object with a member for each path. Unless all are legacy paths, none is taken as one.
fn print_by_path(
    printer: &mut Printer,
    root: Ref,
    paths: &[PathText],
    limits: Limits,
) -> CommandResult {
    let is_legacy = paths.iter().all(|path| path.is_legacy());
    let mut seen = AHashSet::with_capacity(paths.len());
    let distinct = paths.iter().filter(|path| seen.insert(path.0));
    let parsed = distinct.filter_map(|&text| Some((text, parse_among_others(text).transpose()?)));
    printer.enclose(*b"{}", parsed, |printer, (text, path)| {
        printer.name(Str::new(text.0));
        print_matches(printer, root, &path?, is_legacy, limits)
    })
}

const MGET: Command = Command {
    name: "json.mget",
    syntax: "key [key ...] path",
    summary: "Returns the values at one path of several JSON documents.",
    arity: Arity::AtLeast(3),
    keys: &[Keys::Range { first: 1, last: -2, step: 1, access: Access::Read }],
    run: mget,
    ..READ
};

fn mget(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let keys = args.keys(args.len() - 1)?;
    let text = PathText(utf8(args.bytes()?)?);
    let path = parse_among_others(text)?;
    let limits = Limits::of(cx);
    write_each(reply, limits, keys, |reply, key| {
        let mut printer = Printer::new(Layout::default(), limits.max_bytes);
        let printed = match read(cx, key).ok().flatten().zip(path.as_ref()) {
            Some((root, path)) => print_matches(&mut printer, root, path, text.is_legacy(), limits),
            None => Err(NO_PATH),
        };
        match printed {
            Ok(()) => reply.bulk(printer.text()),
            Err(error) if error == NO_PATH => reply.null(),
            Err(error) => return Err(error),
        }
        Ok(())
    })
}

const RESP: Command = Command {
    name: "json.resp",
    syntax: "key [path]",
    summary: "Returns the values at a path as nested RESP arrays.",
    arity: Arity::AtLeast(2),
    run: resp,
    ..READ
};

fn resp(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let path = optional_path(&mut args)?;
    let limits = Limits::of(cx);
    match read(cx, key)? {
        None => reply.null(),
        Some(root) if path.is_legacy() => {
            write_tagged(reply, path.parse()?.first(root, limits.effort)?.ok_or(NO_PATH)?);
        }
        Some(root) => {
            write_each(
                reply,
                limits,
                path.parse()?.values(root, limits.effort)?,
                |reply, value| {
                    write_tagged(reply, value);
                    Ok(())
                },
            )?;
        }
    }
    Ok(())
}

/// A container is an array that starts with its opening bracket.
fn write_tagged(reply: &mut Reply, value: Ref) {
    match value.view() {
        View::Boolean(value) => reply.simple(if value { "true" } else { "false" }),
        View::Array => {
            reply.array(1 + value.len());
            reply.simple("[");
        }
        View::Object => {
            reply.array(1 + 2 * value.len());
            reply.simple("{");
        }
        _ => write_expanded(reply, value),
    }
    write_items(reply, value, write_tagged);
}
