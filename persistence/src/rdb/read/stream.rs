//! Decoding streams. `write/stream.rs` draws the newest revision.
//!
//! | Revision | Redis | Adds |
//! |---|---|---|
//! | 1 | 5.0 | |
//! | 2 | 7.0 | The first id, the history, and a group's count of entries read |
//! | 3 | 7.2 | When a consumer was last active |
//! | 4 | 8.6 | At the end, the records of idempotent producers |
//! | 5 | 8.8 | After a group's consumers, the pending entries that XNACK released |

use pinion_engine::Settings;
use pinion_engine::types::Stream;
use pinion_engine::types::stream::{
    ConsumerGroup, Delivery, GroupBuilder, History, Idempotence, Log, Message, Node, Progress,
    Retention, StreamId,
};

use super::{Bytes, Input};
use crate::rdb::Problem;
use crate::rdb::error::require;
use crate::rdb::format::{Encoding, stream_flag};
use crate::rdb::packed::{Elements, Layout};

const ID_LEN: u64 = 16;
const TIME_LEN: u64 = 8;
const DAMAGED_NODE: &str = "a stream node is damaged";

fn revision(encoding: Encoding) -> u8 {
    match encoding {
        Encoding::Stream1 => 1,
        Encoding::Stream2 => 2,
        Encoding::Stream3 => 3,
        Encoding::Stream4 => 4,
        _ => 5,
    }
}

pub fn skip(input: &mut Input, encoding: Encoding) -> Result<(), Problem> {
    let revision = revision(encoding);
    let skip_ids = |input: &mut Input| input.repeat(|input| input.skip(ID_LEN));
    input.repeat(|input| input.skip_string().and_then(|()| input.skip_string()))?;
    input.skip_lengths(if revision >= 2 { 8 } else { 3 })?;
    input.repeat(|input| {
        input.skip_string()?;
        input.skip_lengths(if revision >= 2 { 3 } else { 2 })?;
        input.repeat(|input| input.skip(ID_LEN + TIME_LEN).and_then(|()| input.skip_lengths(1)))?;
        input.repeat(|input| {
            input.skip_string()?;
            input.skip(if revision >= 3 { 2 * TIME_LEN } else { TIME_LEN })?;
            skip_ids(input)
        })?;
        if revision >= 5 { skip_ids(input) } else { Ok(()) }
    })?;
    if revision >= 4 { skip_idempotence(input) } else { Ok(()) }
}

fn skip_idempotence(input: &mut Input) -> Result<(), Problem> {
    input.skip_lengths(2)?;
    input.repeat(|input| {
        input.skip_string()?;
        input.repeat(|input| input.skip_string().and_then(|()| input.skip_lengths(2)))
    })?;
    input.skip_lengths(2)
}

pub fn read(input: &mut Input, encoding: Encoding, settings: &Settings) -> Result<Stream, Problem> {
    let (mut stream, revision) = (Stream::default(), revision(encoding));
    read_log(input, revision, stream.log_mut())?;
    input.repeat(|input| {
        let name = input.string()?;
        let group = read_group(input, revision, stream.log())?;
        Ok(stream.add_group(&name, group)?)
    })?;
    if revision >= 4 {
        let records = read_idempotence(input)?;
        // Redis writes them for every stream. If they say nothing, version 11 can hold it again.
        if !records.is_blank(settings.stream_retention) || stream.needs_redis_8() {
            *stream.idempotence_mut(settings.stream_retention) = records;
        }
    }
    Ok(stream)
}

fn read_idempotence(input: &mut Input) -> Result<Idempotence, Problem> {
    let mut limit = |range: std::ops::RangeInclusive<u32>| {
        let limit = u32::try_from(input.length()?).ok().filter(|limit| range.contains(limit));
        limit.ok_or(Problem::Malformed("a stream's IDMP setting is out of range"))
    };
    let retention =
        Retention { seconds: limit(Retention::SECONDS)?, messages: limit(Retention::MESSAGES)? };
    let mut records = Idempotence::new(retention);
    input.repeat(|input| {
        let producer = &input.string()?;
        input.repeat(|input| {
            let name = &input.string()?;
            records.record(Message { producer, name }, id(input)?);
            Ok(())
        })
    })?;
    records.added = input.length()?;
    records.duplicates = input.length()?;
    Ok(records)
}

fn read_log(input: &mut Input, revision: u8, log: &mut Log) -> Result<(), Problem> {
    input.repeat(|input| {
        let base = (*input.string()?).try_into().map_err(|_| Problem::Malformed(DAMAGED_NODE))?;
        let node = read_node(u128::from_be_bytes(base).into(), &input.string()?)?;
        Ok(log.push_node(node)?)
    })?;
    let len = input.length()?;
    require(len == log.len() as u64, "a stream's length is not that of its entries")?;
    let mut history =
        History { last_id: id(input)?, max_deleted_id: StreamId::MIN, entries_added: len };
    if revision >= 2 {
        let _first_id = id(input)?;
        (history.max_deleted_id, history.entries_added) = (id(input)?, input.length()?);
    }
    Ok(log.set_history(history)?)
}

fn read_node(base: StreamId, listpack: &[u8]) -> Result<Node, Problem> {
    let (elements, mut words) = (&mut Elements::new(Layout::Listpack, listpack)?, Vec::new());
    let (live, deleted, name_count) =
        (elements.integer()?, elements.integer()?, elements.integer()?);
    read_words(elements, name_count, &mut words)?;
    require(elements.integer()? == 0, DAMAGED_NODE)?;
    let (mut node, mut deleted_seen) = (Node::new(&words), 0);
    while let Some(flags) = elements.next()? {
        let flags = flags.integer()?;
        let ms = base.ms.wrapping_add_signed(elements.integer()?);
        let id = StreamId { ms, seq: base.seq.wrapping_add_signed(elements.integer()?) };
        let shares_names = flags & stream_flag::SAME_FIELDS != 0;
        let count = if shares_names { name_count } else { elements.integer()?.saturating_mul(2) };
        read_words(elements, count, &mut words)?;
        let _elements_in_entry = elements.integer()?;
        if flags & stream_flag::DELETED != 0 {
            deleted_seen += 1;
        } else if shares_names {
            node.push_values(id, &words)?;
        } else {
            node.push_fields(id, &words)?;
        }
    }
    require((live, deleted) == (node.len() as i64, deleted_seen), DAMAGED_NODE)?;
    Ok(node)
}

/// Replaces `words` with the next `count` elements, of which there must be some.
fn read_words<'a>(
    elements: &mut Elements<'a>,
    count: i64,
    words: &mut Vec<Bytes<'a>>,
) -> Result<(), Problem> {
    require(count > 0, DAMAGED_NODE)?;
    words.clear();
    (0..count).try_for_each(|_| elements.required().map(|word| words.push(word.bytes())))
}

fn read_group(input: &mut Input, revision: u8, log: &Log) -> Result<ConsumerGroup, Problem> {
    let last_id = id(input)?;
    let entries_read = match revision {
        1 => log.added_up_to(last_id),
        // The number is signed, and -1 if it is unknown.
        _ => Some(input.length()?).filter(|&count| i64::try_from(count).is_ok()),
    };
    let mut group = GroupBuilder::new(Progress { last_id, entries_read });
    input.repeat(|input| {
        let (id, time_ms) = (raw_id(input)?, input.time_ms()?.max(0));
        let count = input.length()?.min(i64::MAX as u64);
        Ok(group.add_pending(id, Delivery { time_ms, count })?)
    })?;
    input.repeat(|input| {
        let (name, seen_ms) = (input.string()?, input.time_ms()?.max(0));
        let active_ms = if revision >= 3 { input.optional_time_ms()? } else { Some(seen_ms) };
        Ok(group.add_consumer(&name, seen_ms, active_ms, raw_ids(input)?)?)
    })?;
    if revision >= 5 {
        input.repeat(|input| Ok(group.add_released(raw_id(input)?)?))?;
    }
    Ok(group.finish()?)
}

fn id(input: &mut Input) -> Result<StreamId, Problem> {
    Ok(StreamId { ms: input.length()?, seq: input.length()? })
}

fn raw_id(input: &mut Input) -> Result<StreamId, Problem> {
    Ok(u128::from_be_bytes(input.array()?).into())
}

fn raw_ids(input: &mut Input) -> Result<Vec<StreamId>, Problem> {
    let mut ids = Vec::new();
    input.repeat(|input| raw_id(input).map(|id| ids.push(id)))?;
    Ok(ids)
}
