//! Replies and errors that several stream commands share.

use pinion_resp::Reply;

use crate::commands::support::until_nul;
use crate::types::stream::{Inconsistent, StreamEntry, StreamId};
use crate::{Error, Key};

#[inline]
pub fn reply_entry(reply: &mut Reply, entry: &StreamEntry) {
    reply.array(2);
    reply_id_and_fields(reply, entry);
}

#[inline]
pub fn reply_id_and_fields(reply: &mut Reply, entry: &StreamEntry) {
    reply.bulk(entry.id.text());
    let fields = entry.fields();
    reply.array(fields.len() * 2);
    for (name, value) in fields {
        name.reply(reply);
        value.reply(reply);
    }
}

/// Writes an array with what `write` makes of each item, and returns its length.
pub fn reply_each<T>(
    reply: &mut Reply,
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Reply, T),
) -> usize {
    let array = reply.defer();
    let len = items.map(|item| write(reply, item)).count();
    reply.close_array(array, len);
    len
}

pub fn reply_entries<'a>(
    reply: &mut Reply,
    entries: impl Iterator<Item = StreamEntry<'a>>,
) -> usize {
    reply_each(reply, entries, |reply, entry| reply_entry(reply, &entry))
}

pub fn reply_ids(reply: &mut Reply, ids: &[StreamId]) {
    reply.bulks(ids.iter().map(|id| id.text()));
}

pub fn syntax_error(detail: &str) -> Error {
    Error::new(format_args!("syntax error, {detail}"))
}

/// An error whose text is `parts` in a row. As in Redis, a zero byte ends a part.
pub fn error_from(parts: &[&[u8]]) -> Error {
    let bytes = parts.iter().flat_map(|part| until_nul(part));
    Error::coded(bytes.copied().collect::<Vec<_>>())
}

/// The error for a missing key or group, which ends in `suffix`.
pub fn no_key_or_group(key: Key, group: &[u8], suffix: &str) -> Error {
    let (before, between) = (b"NOGROUP No such key '", b"' or consumer group '");
    error_from(&[before, key.name, between, group, b"'", suffix.as_bytes()])
}

pub fn no_group(key: Key, group: &[u8]) -> Error {
    error_from(&[b"NOGROUP No such consumer group '", group, b"' for key name '", key.name, b"'"])
}

impl From<Inconsistent> for Error {
    fn from(reason: Inconsistent) -> Self {
        Self::new(reason)
    }
}
