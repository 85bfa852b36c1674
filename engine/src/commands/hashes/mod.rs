//! Commands for hashes.

mod combined;
mod deadlines;
mod field_args;
mod read;
#[cfg(test)]
mod tests;
mod write;

use pinion_resp::Reply;

use crate::types::Stored;
use crate::{Command, Context, Event, Group, Key};

pub const COMMANDS: &[&[Command]] =
    &[write::COMMANDS, read::COMMANDS, deadlines::COMMANDS, combined::COMMANDS];

const HASH: Command = Command { group: Group::Hash, ..Command::BASE };
const SET_EVENT: Event = Event::hash("hset");
const DELETE_EVENT: Event = Event::hash("hdel");
const EXPIRE_EVENT: Event = Event::hash("hexpire");

/// Replies with the value of a field, or that there is none.
#[inline]
fn reply_value(reply: &mut Reply, value: Option<Stored>) {
    match value {
        Some(value) => value.reply(reply),
        None => reply.null(),
    }
}

/// Records an effect: `command`, the key, and then `words`.
fn record<'a>(
    cx: &mut Context,
    command: &str,
    key: Key,
    words: impl ExactSizeIterator<Item = &'a [u8]>,
) {
    cx.effect_with(|effect| {
        effect.array(2 + words.len());
        effect.bulk(command);
        effect.bulk(key.name);
        words.for_each(|word| effect.bulk(word));
    });
}

/// Records an effect that gives fields a deadline, or takes theirs away.
fn record_deadline<'a>(
    cx: &mut Context,
    key: Key,
    deadline_ms: Option<i64>,
    names: impl ExactSizeIterator<Item = &'a [u8]>,
) {
    cx.effect_with(|effect| {
        effect.array(4 + usize::from(deadline_ms.is_some()) + names.len());
        effect.bulk(if deadline_ms.is_some() { "HPEXPIREAT" } else { "HPERSIST" });
        effect.bulk(key.name);
        deadline_ms.inspect(|&deadline_ms| effect.bulk_integer(deadline_ms));
        effect.bulk("FIELDS");
        effect.bulk_integer(names.len());
        names.for_each(|name| effect.bulk(name));
    });
}
