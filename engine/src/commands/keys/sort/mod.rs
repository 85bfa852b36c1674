//! SORT and SORT_RO.

mod options;
mod order;
mod pattern;

use std::ops::Range;

use options::{Options, follows_patterns, visit_destination};
use order::Elements;
use pinion_resp::Reply;

use crate::commands::support::first_key;
use crate::types::list::End;
use crate::types::sorted_set::Direction;
use crate::types::{List, Stored, Value};
use crate::{
    Access, Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Event, Flag, Group,
    Key, Keys, Search,
};

pub const COMMANDS: &[Command] = &[SORT, SORT_RO];

/// How many elements one RPUSH of the effect carries.
const EFFECT_ELEMENTS: usize = 512;

/// The keys that BY and GET lead to, which only the data can tell.
const PATTERN_KEYS: Keys = Keys::Custom(|_, _| true, &[(Search::Unknown, Access::Read)]);
const DESTINATION: Keys = Keys::Custom(visit_destination, &[(Search::Unknown, Access::Overwrite)]);

const SORT: Command = Command {
    name: "sort",
    syntax: "key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC | DESC] [ALPHA] \
             [STORE destination]",
    summary: "Sorts a list, set or sorted set, and returns the result or stores it as a list.",
    group: Group::Generic,
    also_in: &[Group::Set, Group::SortedSet, Group::List],
    arity: Arity::AtLeast(2),
    keys: &[first_key(Access::Read), PATTERN_KEYS, DESTINATION],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Dangerous],
    needs_all_shards: Some(follows_patterns),
    run: sort,
    ..Command::BASE
};

const SORT_RO: Command = Command {
    name: "sort_ro",
    syntax: "key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC | DESC] [ALPHA]",
    summary: "Returns the elements of a list, set or sorted set in sorted order.",
    keys: &[first_key(Access::Read), PATTERN_KEYS],
    flags: &[Flag::ReadOnly, Flag::Dangerous],
    ..SORT
};

fn sort(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let (key, mut options) = (args.key()?, Options::parse(cx, args)?);
    let elements = ordered_elements(cx, key, &mut options)?;
    let Some(destination) = options.destination else {
        if options.gets.is_empty() {
            reply.array(elements.len());
            elements.iter().for_each(|element| element.reply(reply));
            return Ok(());
        }
        reply.array(elements.len() * options.gets.len());
        return follow_gets(cx, &elements, &options, |value| reply.bulk_or_null(value));
    };
    let (mut list, limits) = (List::default(), cx.settings().into());
    if options.gets.is_empty() {
        list.push_all_stored(End::Back, elements.iter().map(Stored::canonical), limits);
    } else {
        follow_gets(cx, &elements, &options, |value| {
            list.push(End::Back, value.unwrap_or_default(), limits);
        })?;
    }
    reply.count(list.len());
    store(cx, destination, list);
    Ok(())
}

fn follow_gets(
    cx: &mut Context,
    elements: &Elements,
    options: &Options,
    mut visit: impl FnMut(Option<&[u8]>),
) -> CommandResult {
    for element in elements.iter().map(Stored::text) {
        for &pattern in &options.gets {
            visit(options.get_follower.follow(cx, pattern, &element)?.as_deref());
        }
    }
    Ok(())
}

/// Records the list itself, since another server could order equal weights differently.
fn store(cx: &mut Context, key: Key, list: List) {
    if list.is_empty() {
        cx.delete_plainly(key);
        return;
    }
    cx.store(key, list.clone(), Event::list("sortstore"));
    cx.recount_change(key, list.len());
    cx.effect(&[b"DEL", key.name]);
    for start in (0..list.len()).step_by(EFFECT_ELEMENTS) {
        let indexes = start..list.len().min(start + EFFECT_ELEMENTS);
        cx.effect_with(|effect| {
            effect.array(2 + indexes.len());
            effect.bulk("RPUSH");
            effect.bulk(key.name);
            list.stored(indexes).for_each(|element| element.reply(effect));
        });
    }
}

/// The elements that LIMIT keeps, in their final order.
fn ordered_elements(cx: &mut Context, key: Key, options: &mut Options) -> Result<Elements, Error> {
    let must_repeat = options.destination.is_some() || cx.caller.is(CallerFlags::IN_SCRIPT);
    cx.count_read(key);
    let Some(entry) = cx.lookup(key) else { return Ok(Elements::default()) };
    let value = entry.boxed_value().ok_or(Error::WRONG_TYPE)?;
    let len = match value {
        Value::List(list) => list.len(),
        Value::SortedSet(set) => set.len(),
        Value::Set(set) => set.len(),
        _ => return Err(Error::WRONG_TYPE),
    };
    let (window, is_set) = (options.window(len), matches!(value, Value::Set(_)));
    if options.unsorted && is_set && must_repeat {
        // A set has no order of its own that would be the same next time.
        (options.alphabetic, options.by) = (true, None);
    } else if options.unsorted && options.descending && !is_set {
        let mut elements = copy_elements(value, len - window.end..len - window.start);
        elements.reverse();
        return Ok(elements);
    } else if options.unsorted {
        return Ok(copy_elements(value, window));
    }
    let mut elements = copy_elements(value, 0..len);
    elements.sort(cx, options, window)?;
    Ok(elements)
}

fn copy_elements(value: &Value, indexes: Range<usize>) -> Elements {
    let mut elements = Elements::with_capacity(indexes.len());
    match value {
        Value::List(list) => list.stored(indexes).for_each(|element| elements.push(element)),
        Value::SortedSet(set) => {
            set.range(indexes, Direction::Rising)
                .for_each(|element| elements.push(Stored::Bytes(&element.member)));
        }
        Value::Set(set) => {
            let members = set.members().take(indexes.end).skip(indexes.start);
            members.for_each(|member| elements.push(member));
        }
        _ => {}
    }
    elements
}
