//! SORT and SORT_RO.

mod options;
mod pattern;

use std::cmp::Ordering;
use std::ops::Range;

use options::{Options, follows_patterns, visit_destination};
use pattern::Pattern;
use pinion_resp::Reply;
use pinion_resp::number::parse_f64;

use crate::commands::support::first_key;
use crate::types::list::End;
use crate::types::sorted_set::Direction;
use crate::types::{List, Value};
use crate::{
    Access, Args, Arity, CallerFlags, Command, CommandResult, Context, Error, Event, Flag, Group,
    Key, Keys, Search,
};

pub const COMMANDS: &[Command] = &[SORT, SORT_RO];

/// How many elements one RPUSH of the effect carries.
const EFFECT_ELEMENTS: usize = 512;

type Elements = Vec<Vec<u8>>;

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
    if options.gets.is_empty() {
        options.gets.push(Pattern::Element);
    }
    let Some(destination) = options.destination else {
        reply.array(elements.len() * options.gets.len());
        return visit_results(cx, &elements, &options, |value| reply.bulk_or_null(value));
    };
    let (mut list, limits) = (List::default(), cx.settings().into());
    visit_results(cx, &elements, &options, |value| {
        list.push(End::Back, value.unwrap_or_default(), limits);
    })?;
    reply.count(list.len());
    store(cx, destination, list);
    Ok(())
}

fn visit_results(
    cx: &mut Context,
    elements: &Elements,
    options: &Options,
    mut visit: impl FnMut(Option<&[u8]>),
) -> CommandResult {
    for element in elements {
        for &pattern in &options.gets {
            visit(options.get_follower.follow(cx, pattern, element)?.as_deref());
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
            list.range(indexes).for_each(|element| effect.bulk(element));
        });
    }
}

/// The elements that LIMIT keeps, in their final order.
fn ordered_elements(cx: &mut Context, key: Key, options: &mut Options) -> Result<Elements, Error> {
    let must_repeat = options.destination.is_some() || cx.caller.is(CallerFlags::IN_SCRIPT);
    cx.count_read(key);
    let Some(entry) = cx.lookup(key) else { return Ok(Vec::new()) };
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
    let elements = copy_elements(value, 0..len);
    Ok(sort_window(weigh(cx, elements, options)?, window, options.descending))
}

fn copy_elements(value: &Value, indexes: Range<usize>) -> Elements {
    match value {
        Value::List(list) => list.range(indexes).map(|element| element.to_vec()).collect(),
        Value::SortedSet(set) => {
            set.range(indexes, Direction::Rising).map(|element| element.member.to_vec()).collect()
        }
        Value::Set(set) => {
            set.iter().take(indexes.end).skip(indexes.start).map(|member| member.to_vec()).collect()
        }
        _ => Vec::new(),
    }
}

/// What an element is sorted by. All weights of one sort are of one kind.
#[derive(PartialEq, PartialOrd)]
enum Weight {
    /// Never NaN. The element decides between equal numbers.
    Number(f64),
    /// What BY found under ALPHA, or its form in the collation. Equal ones keep their order.
    Text(Option<Vec<u8>>),
    /// The element alone decides.
    None,
}

struct Item {
    weight: Weight,
    element: Vec<u8>,
    position: usize,
}

impl Item {
    fn compare(&self, other: &Self, descending: bool) -> Ordering {
        let by_weight = self.weight.partial_cmp(&other.weight).expect("no weight is NaN");
        let order = by_weight.then_with(|| match self.weight {
            Weight::Text(_) => Ordering::Equal,
            Weight::Number(_) | Weight::None => self.element.cmp(&other.element),
        });
        (if descending { order.reverse() } else { order }).then(self.position.cmp(&other.position))
    }
}

fn weigh(cx: &mut Context, elements: Elements, options: &Options) -> Result<Vec<Item>, Error> {
    let (mut items, mut all_numbers) = (Vec::with_capacity(elements.len()), true);
    let replays = cx.caller.is(CallerFlags::REPLAY);
    // As in Redis, what is stored does not depend on the locale, which a replica may not share.
    let collates = options.alphabetic && options.destination.is_none();
    let collation = if collates { cx.host.collation() } else { None };
    for (position, element) in elements.into_iter().enumerate() {
        let pattern = options.by.unwrap_or(Pattern::Element);
        let found = options.by_follower.follow(cx, pattern, &element)?;
        let found = found.as_deref();
        let weight = if !options.alphabetic {
            // A Valkey master has read a blank as zero, and has skipped leading spaces.
            let found = match replays {
                true => found.map(<[u8]>::trim_ascii_start).filter(|text| !text.is_empty()),
                false => found,
            };
            let number = found.map_or(Some(0.0), parse_f64);
            all_numbers &= number.is_some();
            Weight::Number(number.unwrap_or(0.0))
        } else if let Some(collate) = &collation {
            Weight::Text(found.map(collate))
        } else if options.by.is_some() {
            Weight::Text(found.map(<[u8]>::to_vec))
        } else {
            Weight::None
        };
        items.push(Item { weight, element, position });
    }
    let unreadable = Error::fixed("ERR One or more scores can't be converted into double");
    all_numbers.then_some(items).ok_or(unreadable)
}

/// Sorts no more than it takes to know the elements at the positions in `window`.
fn sort_window(mut items: Vec<Item>, window: Range<usize>, descending: bool) -> Elements {
    let compare = |a: &Item, b: &Item| a.compare(b, descending);
    if window.end < items.len() {
        items.select_nth_unstable_by(window.end, compare);
        items.truncate(window.end);
    }
    items.sort_unstable_by(compare);
    items.into_iter().skip(window.start).map(|item| item.element).collect()
}
