//! Asking about values: their types, lengths, names and memory.
//!
//! The module's commands differ in what they say when a key or a match is missing, and clients rely on
//! each, so every command spells that out.

use pinion_resp::{Reply, Request};

use super::{
    Limits, NO_ARRAY, NO_KEY, NO_PATH, NOT_STRING, READ, next_integer, next_path, next_text,
    optional_path, parse_operand, read, write_each,
};
use crate::types::json::number::Number;
use crate::types::json::path::{Path, PathText};
use crate::types::json::tree::{Ref, View};
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag, Key, Keys, Search};

pub const COMMANDS: &[Command] = &[TYPE, STRLEN, ARRLEN, ARRINDEX, OBJLEN, OBJKEYS, DEBUG];

const NO_OBJECT: Error = Error::fixed("ERR Path does not exist or not an object");

/// An error, or else a null.
type Fallback = Option<Error>;

/// A question about each match of one type.
struct TypedRead {
    accepts: fn(Ref) -> bool,
    no_key: Fallback,
    /// These are for a legacy path.
    legacy_no_key: Fallback,
    no_match: Fallback,
    other_type: Fallback,
}

impl TypedRead {
    const ANY: Self = Self {
        accepts: |_| true,
        no_key: None,
        legacy_no_key: None,
        no_match: None,
        other_type: None,
    };

    fn run(
        self,
        cx: &mut Context,
        key: Key,
        path: PathText,
        reply: &mut Reply,
        write: impl Fn(&mut Reply, Ref),
    ) -> CommandResult {
        let fall_back = |reply: &mut Reply, fallback: Fallback| {
            reply.null();
            fallback.map_or(Ok(()), Err)
        };
        let answer = |reply: &mut Reply, value, other_type| {
            if !(self.accepts)(value) {
                return fall_back(reply, other_type);
            }
            write(reply, value);
            Ok(())
        };
        let limits = Limits::of(cx);
        let Some(root) = read(cx, key)? else {
            return fall_back(
                reply,
                if path.is_legacy() { self.legacy_no_key } else { self.no_key },
            );
        };
        if !path.is_legacy() {
            let values = path.parse()?.values(root, limits.effort)?;
            return write_each(reply, limits, values, |reply, value| answer(reply, value, None));
        }
        let first = match path.parse() {
            Ok(path) => path.first(root, limits.effort)?,
            // Where no match is no error, neither is a path that could have none.
            Err(error) if self.no_match.is_none() && Path::is_syntax_error(&error) => None,
            Err(error) => return Err(error),
        };
        match first {
            Some(value) => answer(reply, value, self.other_type),
            None => fall_back(reply, self.no_match),
        }
    }

    /// For a request of the form `key [path]`.
    fn run_on(
        self,
        cx: &mut Context,
        mut args: Args,
        reply: &mut Reply,
        write: impl Fn(&mut Reply, Ref),
    ) -> CommandResult {
        self.run(cx, args.key()?, optional_path(&mut args)?, reply, write)
    }
}

const TYPE: Command = Command {
    name: "json.type",
    syntax: "key [path]",
    summary: "Returns the types of the values at a path.",
    arity: Arity::AtLeast(2),
    run: |cx, args, reply| {
        if reply.is_resp3() {
            reply.array(1);
        }
        TypedRead::ANY.run_on(cx, args, reply, |reply, value| reply.bulk(type_name(value)))
    },
    ..READ
};

fn type_name(value: Ref) -> &'static str {
    match value.view() {
        View::Null => "null",
        View::Boolean(_) => "boolean",
        View::Number(Number::Float(_)) => "number",
        View::Number(_) => "integer",
        View::String(_) => "string",
        View::Array => "array",
        View::Object => "object",
    }
}

const STRLEN: Command = Command {
    name: "json.strlen",
    summary: "Returns the lengths in bytes of the strings at a path.",
    run: |cx, args, reply| {
        let strings = TypedRead {
            accepts: |value| value.string().is_some(),
            no_key: Some(NO_KEY),
            legacy_no_key: None,
            no_match: Some(NO_PATH),
            other_type: Some(NOT_STRING),
        };
        strings.run_on(cx, args, reply, |reply, value| {
            reply.count(value.string().map_or(0, |text| text.bytes.len()));
        })
    },
    ..TYPE
};

const ARRAYS: TypedRead = TypedRead {
    accepts: |value| value.is_array(),
    no_key: Some(NO_KEY),
    legacy_no_key: None,
    no_match: Some(NO_PATH),
    other_type: Some(NO_ARRAY),
};

const ARRLEN: Command = Command {
    name: "json.arrlen",
    summary: "Returns the lengths of the arrays at a path.",
    run: |cx, args, reply| ARRAYS.run_on(cx, args, reply, |reply, array| reply.count(array.len())),
    ..TYPE
};

const ARRINDEX: Command = Command {
    name: "json.arrindex",
    syntax: "key path value [start [stop]]",
    summary: "Returns where a value first occurs in each array at a path.",
    arity: Arity::AtLeast(4),
    run: arrindex,
    ..READ
};

fn arrindex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let path = next_path(&mut args)?;
    let json = next_text(&mut args)?;
    let start = if args.is_done() { 0 } else { next_integer(&mut args)? };
    let stop = if args.is_done() { 0 } else { next_integer(&mut args)? };
    args.finish().map_err(|_| args.wrong_arity())?;
    let wanted = parse_operand(json)?;
    let arrays = TypedRead {
        no_key: Some(NO_PATH),
        legacy_no_key: Some(NO_PATH),
        other_type: Some(Error::fixed("WRONGTYPE wrong type of path value - expected array")),
        ..ARRAYS
    };
    arrays.run(cx, key, path, reply, |reply, array| {
        // A start past the end means the last element, and a stop of zero means the end.
        let len = array.len() as i64;
        let start = if start < 0 { len + start } else { start.min(len - 1) }.max(0);
        let stop = if stop <= 0 { len + stop } else { stop };
        let mut elements = (start..stop).zip(array.items_from(start as usize));
        let found = elements.find(|(_, it)| it.value.equals(wanted.as_ref(), is_same_number));
        reply.integer(found.map_or(-1, |(index, _)| index));
    })
}

/// An integer is never the same as a float.
fn is_same_number(left: Number, right: Number) -> bool {
    matches!(left, Number::Integer(_)) == matches!(right, Number::Integer(_))
        && left.compare(right).is_eq()
}

const OBJECTS: TypedRead = TypedRead {
    accepts: |value| value.is_object(),
    no_key: Some(NO_KEY),
    legacy_no_key: None,
    no_match: None,
    other_type: Some(NO_OBJECT),
};

const OBJLEN: Command = Command {
    name: "json.objlen",
    summary: "Returns how many members each object at a path has.",
    run: |cx, args, reply| {
        let other_type = Some(Error::fixed("WRONGTYPE wrong type of path value - expected object"));
        let objects = TypedRead { no_key: Some(NO_OBJECT), other_type, ..OBJECTS };
        objects.run_on(cx, args, reply, |reply, object| reply.count(object.len()))
    },
    ..TYPE
};

const OBJKEYS: Command = Command {
    name: "json.objkeys",
    summary: "Returns the names in each object at a path.",
    run: |cx, args, reply| {
        OBJECTS.run_on(cx, args, reply, |reply, object| {
            reply.array(object.len());
            object.items().for_each(|member| reply.bulk(member.name().bytes));
        })
    },
    ..TYPE
};

/// The module has it as one command, which is how ACL rules name it.
const DEBUG: Command = Command {
    name: "json.debug",
    syntax: "<MEMORY key [path] | HELP>",
    summary: "Returns the bytes of memory that the values at a path take.",
    arity: Arity::AtLeast(2),
    keys: &[Keys::Custom(
        debug_key,
        &[(Search::After { keyword: "MEMORY", from: 1 }, Access::Inspect)],
    )],
    flags: &[Flag::ReadOnly, Flag::NoMandatoryKeys],
    run: debug,
    ..READ
};

fn debug_key(request: Request, visit: &mut dyn FnMut(usize, Access)) -> bool {
    if request.len() > 2 && request.word(1).eq_ignore_ascii_case(b"MEMORY") {
        visit(2, Access::Inspect);
    }
    true
}

fn debug(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if args.keyword("HELP") {
        reply.bulks([
            "MEMORY <key> [path] - the bytes that each value at the path takes",
            "HELP                - this text",
        ]);
        return Ok(());
    }
    if !args.keyword("MEMORY") {
        return Err(Error::fixed("ERR unknown subcommand - try `JSON.DEBUG HELP`"));
    }
    let key = args.key().map_err(|_| args.wrong_arity())?;
    let path = optional_path(&mut args)?;
    if cx.peek(key).is_none() {
        if path.is_legacy() {
            reply.count(0)
        } else {
            reply.array(0)
        }
        return Ok(());
    }
    let values = TypedRead { no_match: Some(NO_PATH), ..TypedRead::ANY };
    values.run(cx, key, path, reply, |reply, value| reply.count(value.memory_bytes()))
}
