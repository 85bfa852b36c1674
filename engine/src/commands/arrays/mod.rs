//! Commands for arrays. Each write is its own effect.

mod aggregate;
mod cursor;
mod expression;
mod read;
mod search;
mod write;

use std::ops::RangeInclusive;

use pinion_resp::Reply;

use super::support::first_key;
use crate::types::Array;
use crate::types::array::{Digits, Item, MAX_INDEX};
use crate::{Access, Args, Command, Error, Flag, Group};

pub const COMMANDS: &[&[Command]] =
    &[aggregate::COMMANDS, cursor::COMMANDS, read::COMMANDS, search::COMMANDS, write::COMMANDS];

const READER: Command = Command {
    group: Group::Array,
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    ..Command::BASE
};

const WRITER: Command = Command {
    keys: &[first_key(Access::Update)],
    flags: &[Flag::Write, Flag::DenyOom, Flag::Fast],
    ..READER
};

const INVALID_INDEX: Error = Error::fixed("ERR invalid array index");

/// Any number of 64 bits. As in Redis, it may have spaces or a plus sign before it.
#[inline]
fn parse_position(word: &[u8]) -> Result<u64, Error> {
    let number = pinion_resp::number::parse_i64(word).map(u64::try_from);
    number.map(Result::ok).unwrap_or_else(|| parse_loosely(word)).ok_or(INVALID_INDEX)
}

#[cold]
fn parse_loosely(word: &[u8]) -> Option<u64> {
    match str::from_utf8(word.trim_ascii_start()).ok()? {
        "-0" => Some(0),
        text => text.parse().ok(),
    }
}

#[inline]
fn parse_index(word: &[u8]) -> Result<u64, Error> {
    parse_position(word)
        .and_then(|index| (index <= MAX_INDEX).then_some(index).ok_or(INVALID_INDEX))
}

/// The indexes among `words`, once all have proved to be such.
fn parse_indexes<'a>(
    words: impl Iterator<Item = &'a [u8]> + Clone,
) -> Result<impl Iterator<Item = u64>, Error> {
    words.clone().try_for_each(|word| parse_index(word).map(drop))?;
    Ok(words.flat_map(parse_index))
}

/// The argument of LIMIT.
fn parse_limit(args: &mut Args) -> Result<usize, Error> {
    match args.integer()? {
        ..1 => Err(Error::fixed("ERR LIMIT must be positive")),
        limit => Ok(limit as usize),
    }
}

/// The indexes from `start` to `end` inclusive, which count down if `end` is the lower.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
}

impl Span {
    fn parse(args: &mut Args) -> Result<Self, Error> {
        Ok(Self { start: parse_index(args.bytes()?)?, end: parse_index(args.bytes()?)? })
    }

    fn indexes(self) -> RangeInclusive<u64> {
        self.start.min(self.end)..=self.start.max(self.end)
    }

    fn len(self) -> u64 {
        self.start.abs_diff(self.end) + 1
    }

    /// Shows `visit` each element in turn, while it returns true.
    #[inline(always)]
    fn walk<'a>(self, array: Option<&'a Array>, mut visit: impl FnMut(u64, Item<'a>) -> bool) {
        let Some(array) = array else { return };
        if self.start <= self.end {
            array.walk(self.indexes(), visit);
        } else {
            array.range(self.indexes()).rev().all(|(index, item)| visit(index, item));
        }
    }

    /// Writes [`Self::len`] replies, with null for each hole.
    fn reply_each(self, array: Option<&Array>, reply: &mut Reply) {
        let mut written = 0;
        self.walk(array, |index, item| {
            let distance = index.abs_diff(self.start);
            (written..distance).for_each(|_| reply.null());
            reply_item(reply, Some(item));
            written = distance + 1;
            true
        });
        (written..self.len()).for_each(|_| reply.null());
    }
}

#[inline]
fn reply_item(reply: &mut Reply, item: Option<Item>) {
    match item {
        Some(Item::Text(text)) => reply.bulk(text),
        Some(number) => reply.bulk(number.bytes(&mut Digits::default())),
        None => reply.null(),
    }
}

/// RESP's integers are signed, so the upper half of the indexes are big numbers.
#[inline]
fn reply_index(reply: &mut Reply, index: u64) {
    match i64::try_from(index) {
        Ok(index) => reply.integer(index),
        Err(_) => reply.big_number(itoa::Buffer::new().format(index)),
    }
}

/// Writes an array of the first `limit` elements that `accept` takes: their indexes, or pairs of
/// index and value.
#[inline]
fn reply_found(
    reply: &mut Reply,
    (array, span): (Option<&Array>, Span),
    limit: usize,
    with_values: bool,
    mut accept: impl FnMut(Item) -> bool,
) {
    let found = reply.defer();
    let mut len = 0;
    span.walk(array, |index, item| {
        if accept(item) {
            if with_values {
                reply.array(2);
            }
            reply_index(reply, index);
            if with_values {
                reply_item(reply, Some(item));
            }
            len += 1;
        }
        len < limit
    });
    reply.close_array(found, len);
}
