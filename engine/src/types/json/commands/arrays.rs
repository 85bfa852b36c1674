//! Changing arrays.

use pinion_resp::Reply;
use smallvec::SmallVec;

use super::get::{FORMAT_IN_RESP2, Format};
use super::{
    GROW, Limits, NO_ARRAY, TOO_DEEP, TypedWrite, WRITE, event, next_integer, next_path,
    optional_path, parse_value, utf8, write_results,
};
use crate::types::json::edit::{Order, fits_at};
use crate::types::json::path::PathText;
use crate::types::json::text::Layout;
use crate::types::json::tree::{Item, Node};
use crate::{Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Key};

pub const COMMANDS: &[Command] = &[ARRAPPEND, ARRINSERT, ARRPOP, ARRTRIM];

fn arrays(event_name: &'static str, order: Order) -> TypedWrite {
    let event = event(event_name);
    TypedWrite { event, accepts: |value| value.is_array(), order, none_accepted: NO_ARRAY }
}

const ARRAPPEND: Command = Command {
    name: "json.arrappend",
    syntax: "key path value [value ...]",
    summary: "Adds values at the end of each array at a path.",
    arity: Arity::AtLeast(3),
    run: |cx, mut args, reply| {
        let key = args.key()?;
        let path = next_path(&mut args)?;
        insert(cx, key, path, None, args, reply)
    },
    ..GROW
};

const ARRINSERT: Command = Command {
    name: "json.arrinsert",
    syntax: "key path index value [value ...]",
    summary: "Puts values before an index of each array at a path.",
    arity: Arity::AtLeast(5),
    run: |cx, mut args, reply| {
        let key = args.key()?;
        let path = next_path(&mut args)?;
        let index = next_integer(&mut args)?;
        insert(cx, key, path, Some(index), args, reply)
    },
    ..GROW
};

/// With no `index` it appends.
fn insert(
    cx: &mut Context,
    key: Key,
    path: PathText,
    index: Option<i64>,
    values: Args,
    reply: &mut Reply,
) -> CommandResult {
    if values.is_done() {
        return Err(values.wrong_arity());
    }
    let values: SmallVec<[Node; 2]> =
        values.map(|json| parse_value(utf8(json)?)).collect::<Result<_, _>>()?;
    let items: SmallVec<[Item; 2]> = values.iter().map(|it| Item::element(it.as_ref())).collect();
    let nesting = items.iter().map(|item| item.value.nesting()).max().unwrap_or(0);
    let write = match index {
        None => arrays("json.arrappend", Order::InPlace),
        Some(_) => arrays("json.arrinsert", Order::InnerFirst),
    };
    let added_size = items.iter().map(|item| item.value.size()).sum();
    let lengths = write.run(cx, key, path, added_size, |editor, array| {
        let len = editor.at(array).len() as i64;
        let index = index.map_or(len, |index| if index < 0 { len + index } else { index });
        if !(0..=len).contains(&index) {
            return Err(Error::fixed("ERR index out of bounds"));
        }
        if !fits_at(array.len() + 1, nesting) {
            return Err(TOO_DEEP);
        }
        editor.splice(array, index as usize..index as usize, &items);
        Ok(len as usize + items.len())
    })?;
    write_results(reply, path, lengths, |reply, len| reply.count(len));
    Ok(())
}

/// A negative index counts from the end. One outside an array means its nearer end. `len` is not zero.
fn nearest(index: i64, len: usize) -> usize {
    let len = len as i64;
    (if index < 0 { len + index } else { index }).clamp(0, len - 1) as usize
}

const ARRPOP: Command = Command {
    name: "json.arrpop",
    syntax: "key [FORMAT <STRINGS | EXPAND1 | EXPAND>] [path [index]]",
    summary: "Takes an element, by default the last, out of each array at a path.",
    arity: Arity::AtLeast(2),
    run: arrpop,
    ..WRITE
};

fn arrpop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let mut format = Format::Text;
    // As the last word, FORMAT is a legacy path.
    let has_format = args.len() > 1 && args.keyword("FORMAT");
    if has_format {
        format = Format::named(args.bytes()?, "STRINGS")?;
        // A Redis master passes the request on as it came.
        if !reply.is_resp3() && !cx.caller.is(CallerFlags::REPLAY) {
            return Err(FORMAT_IN_RESP2);
        }
    }
    let path = optional_path(&mut args)?;
    // The module pops the last element if the index is no integer, and a master may pass that on.
    let index = next_integer(&mut args).unwrap_or(-1);
    if path.is_legacy() && format != Format::Text {
        return Err(Error::fixed("Legacy paths are supported only with FORMAT STRINGS"));
    }
    let write = arrays("json.arrpop", Order::InnerFirst);
    let popped = write.run(cx, key, path, 0, |editor, array| {
        let len = editor.at(array).len();
        // With a legacy path, even an empty array counts as changed.
        editor.has_changed |= path.is_legacy();
        Ok((len > 0).then(|| {
            let position = nearest(index, len);
            let element = editor.at(array).item(position).value.to_node();
            editor.remove(array, position);
            element
        }))
    })?;
    if has_format && popped.iter().flatten().any(|it| it.is_some() || path.is_legacy()) {
        // A replica speaks RESP2, in which the module would refuse FORMAT.
        let dot = if path.0.eq_ignore_ascii_case("FORMAT") { "." } else { "" };
        let path = format!("{dot}{}", path.0);
        cx.effect(&[b"JSON.ARRPOP", key.name, path.as_bytes(), index.to_string().as_bytes()]);
    }
    // What has been taken out must be returned, however long it is.
    let limits = Limits { max_bytes: usize::MAX, ..Limits::of(cx) };
    let mut outcome = Ok(());
    write_results(reply, path, popped, |reply, element| match element {
        Some(element) if outcome.is_ok() => {
            outcome = format.write(reply, element.as_ref(), Layout::default(), limits);
        }
        _ => reply.null(),
    });
    outcome
}

const ARRTRIM: Command = Command {
    name: "json.arrtrim",
    syntax: "key path start stop",
    summary: "Keeps only a range of each array at a path.",
    arity: Arity::Exactly(5),
    run: arrtrim,
    ..WRITE
};

fn arrtrim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let path = next_path(&mut args)?;
    let start = next_integer(&mut args)?;
    let stop = next_integer(&mut args)?;
    let write = arrays("json.arrtrim", Order::InnerFirst);
    let lengths = write.run(cx, key, path, 0, |editor, array| {
        let len = editor.at(array).len();
        let kept = match len > 0 && start < len as i64 {
            true => nearest(start, len)..nearest(stop, len) + 1,
            false => 0..0,
        };
        editor.splice(array, kept.end..len, &[]);
        editor.splice(array, 0..kept.start.min(kept.end), &[]);
        Ok(kept.len())
    })?;
    write_results(reply, path, lengths, |reply, len| reply.count(len));
    Ok(())
}
