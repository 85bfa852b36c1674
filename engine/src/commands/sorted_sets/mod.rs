//! Commands for sorted sets.

pub(super) mod add;
mod algebra;
mod bounds;
mod combine;
mod members;
mod pop;
mod range;
mod remove;
mod sample;
#[cfg(test)]
mod tests;

use std::ops::Range;

use pinion_resp::Reply;
use pinion_resp::number::{format_f64, parse_f64};

use super::support::first_key;
use crate::types::SortedSet;
use crate::types::sorted_set::Element;
use crate::{Access, Args, Command, Context, Event, Flag, Group, Key};

pub const COMMANDS: &[&[Command]] = &[
    add::COMMANDS,
    combine::COMMANDS,
    members::COMMANDS,
    pop::COMMANDS,
    range::COMMANDS,
    remove::COMMANDS,
    sample::COMMANDS,
];

/// What the commands that read one sorted set have in common.
const READER: Command = Command {
    group: Group::SortedSet,
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    ..Command::BASE
};

const FAST_READER: Command = Command { flags: &[Flag::ReadOnly, Flag::Fast], ..READER };

/// How an array shows its elements.
#[derive(Clone, Copy)]
enum Layout {
    Members,
    /// Each member followed by its score.
    Flat,
    /// An array of member and score for each.
    Pairs,
}

impl Layout {
    /// The layout with or without WITHSCORES.
    fn of(with_scores: bool, reply: &Reply) -> Self {
        match with_scores {
            false => Self::Members,
            true if reply.is_resp3() => Self::Pairs,
            true => Self::Flat,
        }
    }

    fn write<'a>(self, reply: &mut Reply, elements: impl ExactSizeIterator<Item = Element<'a>>) {
        reply.array(elements.len() * self.width());
        elements.for_each(|element| self.write_element(reply, element));
    }

    /// How many items of the array each element takes.
    fn width(self) -> usize {
        if matches!(self, Self::Flat) { 2 } else { 1 }
    }

    #[inline]
    fn write_element(self, reply: &mut Reply, element: Element) {
        if matches!(self, Self::Pairs) {
            reply.array(2);
        }
        reply.bulk(element.member);
        if !matches!(self, Self::Members) {
            reply.double(element.score);
        }
    }
}

/// Whether Valkey reads a float as Redis does. It refuses hexadecimal ones, and leading spaces.
#[inline]
fn is_portable(float: &[u8]) -> bool {
    !float.iter().any(|byte| byte.eq_ignore_ascii_case(&b'x') || byte.is_ascii_whitespace())
}

/// If the request has changed a key, sees to it that its effect has the floats at `positions` in a
/// form that every replica reads.
#[inline]
pub(super) fn portable_effect(
    cx: &mut Context,
    args: &Args,
    mut positions: impl Iterator<Item = usize> + Clone,
) {
    let request = args.request();
    if !(cx.records_effects() && cx.running.changed)
        || positions.clone().all(|position| is_portable(request.word(position)))
    {
        return;
    }
    cx.effect_with(|effect| {
        effect.array(request.len());
        effect.bulk(args.command().logged_name(request));
        let mut next = positions.next();
        for (position, word) in request.iter().enumerate().skip(1) {
            if next == Some(position) {
                effect.bulk(format_f64(parse_f64(word).expect("the command has read it")));
                next = positions.next();
            } else {
                effect.bulk(word);
            }
        }
    });
}

/// Records the effect `words start stop`, where the two indexes select `ranks`.
fn rank_effect(cx: &mut Context, words: &[&[u8]], ranks: Range<usize>) {
    let indexes = if ranks.is_empty() { [1, 0] } else { [ranks.start, ranks.end - 1] };
    cx.effect_with(|effect| {
        effect.array(words.len() + indexes.len());
        words.iter().for_each(|word| effect.bulk(word));
        indexes.into_iter().for_each(|index| effect.bulk_integer(index));
    });
}

/// Stores a result, and records it as the effect in place of the request.
pub(super) fn store_as_effect(cx: &mut Context, key: Key, set: SortedSet, event: Event) {
    let recorded = (cx.records_effects() && !set.is_empty()).then(|| set.clone());
    let existed = cx.peek(key).is_some();
    let len = set.len();
    cx.store(key, set, event);
    if len > 0 {
        cx.recount_change(key, len);
    }
    if existed {
        cx.effect(&[b"DEL", key.name]);
    }
    if let Some(set) = recorded {
        cx.effect_with(|effect| {
            effect.array(2 + 2 * set.len());
            effect.bulk(b"ZADD");
            effect.bulk(key.name);
            for element in set.iter() {
                effect.bulk(format_f64(element.score));
                effect.bulk(element.member);
            }
        });
    }
}
