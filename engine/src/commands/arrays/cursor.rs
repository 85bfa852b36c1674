//! An array as a log or a ring: the commands that write at its cursor, or read back from there.

use pinion_resp::Reply;

use super::read::ARGET;
use super::{READER, Span, WRITER, parse_position, reply_index};
use crate::types::array::Item;
use crate::types::{Array, Contents};
use crate::{Args, Arity, Change, Command, CommandResult, Context, Error, Event, Flag};

pub const COMMANDS: &[Command] = &[ARINSERT, ARRING, ARNEXT, ARSEEK, ARLASTITEMS];

const ARINSERT: Command = Command {
    name: "arinsert",
    syntax: "key value [value ...]",
    summary: "Writes elements at an array's cursor, and returns the index of the last.",
    arity: Arity::AtLeast(3),
    run: arinsert,
    ..WRITER
};

fn arinsert(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let count = args.len();
    let cursor = cx.upsert(key, Event::array("arinsert"), |array: &mut Array| {
        let end = array.cursor().checked_add(count as u64);
        let end = end.ok_or(Error::fixed("ERR insert index overflow"))?;
        for (index, value) in (array.cursor()..end).zip(args) {
            array.set(index, Item::new(value));
        }
        array.set_cursor(end);
        Ok(Change::Counted(count, end))
    })?;
    reply_index(reply, cursor - 1);
    Ok(())
}

const ARRING: Command = Command {
    name: "arring",
    syntax: "key size value [value ...]",
    summary: "Writes elements at an array's cursor, which wraps at a size.",
    arity: Arity::AtLeast(4),
    flags: &[Flag::Write, Flag::DenyOom],
    run: arring,
    ..WRITER
};

fn arring(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let size = match args.integer_in(.., Error::fixed("ERR invalid size"))? {
        ..1 => return Err(Error::fixed("ERR size must be positive")),
        size => size as u64,
    };
    let (cursor, old) = cx.upsert(key, Event::array("arring"), |array: &mut Array| {
        let old = resized(array, size).map(|new| std::mem::replace(array, new));
        let count = args.len();
        for value in args {
            let index = array.cursor() % size;
            array.set(index, Item::new(value));
            array.set_cursor(index + 1);
        }
        Ok(Change::Counted(count, (array.cursor(), old)))
    })?;
    if let Some(old) = old.filter(Array::is_slow_to_free) {
        cx.host.discard(Box::new(old));
    }
    reply_index(reply, cursor - 1);
    Ok(())
}

/// A ring's newest elements from index 0 up, if they must move for it to have this `size`: when it
/// shrinks, or grows after it has wrapped. A hole ends what is kept.
fn resized(ring: &Array, size: u64) -> Option<Array> {
    let old_size = ring.end();
    let has_wrapped = (1..old_size).contains(&ring.cursor());
    if size == old_size || (size > old_size && !has_wrapped) {
        return None;
    }
    let newest = ring.cursor().checked_sub(1).map_or(old_size - 1, |last| last % old_size);
    let indexes = (0..=newest).rev().chain((newest + 1..old_size).rev());
    let kept: Vec<_> = indexes.take(size as usize).map_while(|index| ring.get(index)).collect();
    let mut array = Array::default();
    (0..).zip(kept.iter().rev()).for_each(|(index, &item)| _ = array.set(index, item));
    array.set_cursor(kept.len() as u64);
    Some(array)
}

const ARNEXT: Command = Command {
    name: "arnext",
    syntax: "key",
    summary: "Returns an array's cursor, or null if no index is left.",
    arity: Arity::Exactly(2),
    run: arnext,
    ..ARGET
};

fn arnext(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    match cx.read(args.key()?)?.map_or(0, Array::cursor) {
        u64::MAX => reply.null(),
        cursor => reply_index(reply, cursor),
    }
    Ok(())
}

const ARSEEK: Command = Command {
    name: "arseek",
    syntax: "key index",
    summary: "Moves an array's cursor.",
    arity: Arity::Exactly(3),
    flags: &[Flag::Write, Flag::Fast],
    run: arseek,
    ..WRITER
};

fn arseek(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let cursor = parse_position(args.bytes()?)?;
    let moved = cx.update(key, Event::array("arseek"), |array: &mut Array| {
        array.set_cursor(cursor);
        Ok(Change::Made(()))
    })?;
    reply.flag(moved.is_some());
    Ok(())
}

const ARLASTITEMS: Command = Command {
    name: "arlastitems",
    syntax: "key count [REV]",
    summary: "Returns the elements before an array's cursor, which wrap at its end.",
    arity: Arity::AtLeast(3),
    run: arlastitems,
    ..READER
};

fn arlastitems(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let Ok(count @ 1..) = u64::try_from(args.integer_in(.., Error::fixed("ERR invalid COUNT"))?)
    else {
        reply.array(0);
        return Ok(());
    };
    if args.len() > 1 {
        return Err(args.wrong_arity());
    }
    let newest_first = args.keyword("REV");
    args.finish()?;
    let array = cx.read::<Array>(key)?;
    let count = count.min(array.map_or(0, Array::count) as u64);
    reply.array(count as usize);
    let Some(ring) = array else { return Ok(()) };
    let cursor = if ring.cursor() == 0 { ring.end() } else { ring.cursor() };
    let before_wrap = count.min(cursor);
    // The newer run ends at the cursor, and the older one at the end of the array.
    let runs = [(cursor, before_wrap), (ring.end(), count - before_wrap)];
    let runs = runs.into_iter().filter(|&(_, len)| len > 0).map(|(end, len)| (end - len, end - 1));
    if newest_first {
        runs.for_each(|(low, high)| Span { start: high, end: low }.reply_each(array, reply));
    } else {
        runs.rev().for_each(|(low, high)| Span { start: low, end: high }.reply_each(array, reply));
    }
    Ok(())
}
