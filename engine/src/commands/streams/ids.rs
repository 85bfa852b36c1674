//! The forms in which clients give ids.

use std::ops::RangeInclusive;

use pinion_resp::Request;

use crate::types::stream::StreamId;
use crate::{Args, Error};

const INVALID_ID: Error =
    Error::fixed("ERR Invalid stream ID specified as stream command argument");

const MAX_ID_LEN: usize = 127;

fn parse_number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits.trim_ascii_start()).ok()?.parse().ok()
}

/// Reads `ms-seq`, or `ms` with `default_seq`.
fn parse_with(word: &[u8], default_seq: u64) -> Result<StreamId, Error> {
    let mut parts = word.splitn(2, |&byte| byte == b'-').map(parse_number);
    match (parts.next(), parts.next().unwrap_or(Some(default_seq))) {
        (Some(Some(ms)), Some(seq)) if word.len() <= MAX_ID_LEN => Ok(StreamId { ms, seq }),
        _ => Err(INVALID_ID),
    }
}

pub fn parse_id(word: &[u8]) -> Result<StreamId, Error> {
    parse_with(word, 0)
}

/// Reads an id, or `-` or `+` for the least or the greatest.
pub fn parse_bound(word: &[u8], default_seq: u64) -> Result<StreamId, Error> {
    match word {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => parse_with(word, default_seq),
    }
}

/// Reads the start of an interval, which `(` excludes.
pub fn parse_start(word: &[u8]) -> Result<StreamId, Error> {
    let Some(excluded) = word.strip_prefix(b"(") else { return parse_bound(word, 0) };
    parse_id(excluded)?.successor().ok_or(Error::fixed("ERR invalid start ID for the interval"))
}

fn parse_end(word: &[u8]) -> Result<StreamId, Error> {
    let Some(excluded) = word.strip_prefix(b"(") else { return parse_bound(word, u64::MAX) };
    let end = parse_with(excluded, u64::MAX)?.predecessor();
    end.ok_or(Error::fixed("ERR invalid end ID for the interval"))
}

pub fn parse_interval(start: &[u8], end: &[u8]) -> Result<RangeInclusive<StreamId>, Error> {
    Ok(parse_start(start)?..=parse_end(end)?)
}

/// The remaining arguments, once all have proved to be ids.
pub fn parse_ids(args: Args<'_>) -> Result<impl Iterator<Item = StreamId>, Error> {
    args.clone().try_for_each(|word| parse_id(word).map(drop))?;
    Ok(args.flat_map(parse_id))
}

/// Takes what follows IDS: a count, and as many words.
pub fn id_list<'a>(
    args: &mut Args<'a>,
    bad_count: Error,
    too_few: Error,
) -> Result<Request<'a>, Error> {
    let count = args.integer_in(1.., bad_count)? as usize;
    let start = args.next_position();
    args.nth(count - 1).ok_or(too_few)?;
    Ok(args.request().slice(start, start + count))
}

pub fn parse_id_list(words: Request) -> Result<Vec<StreamId>, Error> {
    words.iter().map(parse_id).collect()
}

/// The ids after `id`, which may be none.
pub fn ids_after(id: StreamId) -> RangeInclusive<StreamId> {
    id.successor().map_or(StreamId::MAX..=StreamId::MIN, |next| next..=StreamId::MAX)
}

/// What XADD is told about its entry's id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewId {
    /// `*`
    Next,
    /// `ms-*`
    NextAtMs(u64),
    Exactly(StreamId),
}

impl NewId {
    #[inline]
    pub fn parse(word: &[u8]) -> Result<Self, Error> {
        match word {
            b"*" => Ok(Self::Next),
            [ms @ .., b'-', b'*'] if word.len() <= MAX_ID_LEN => {
                parse_number(ms).map(Self::NextAtMs).ok_or(INVALID_ID)
            }
            _ => parse_id(word).map(Self::Exactly),
        }
    }

    /// The id for an entry that follows `last_id`.
    #[inline]
    pub fn resolve(self, last_id: StreamId, now_ms: i64) -> Result<StreamId, Error> {
        let Some(next) = last_id.successor() else {
            return Err(Error::fixed(
                "ERR The stream has exhausted the last possible ID, unable to add more items",
            ));
        };
        match self {
            Self::Next => Ok(next.max(StreamId { ms: now_ms.max(0) as u64, seq: 0 })),
            Self::NextAtMs(ms) if ms >= next.ms => Ok(next.max(StreamId { ms, seq: 0 })),
            Self::Exactly(id) if id >= next => Ok(id),
            _ => Err(Error::fixed(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            )),
        }
    }
}
