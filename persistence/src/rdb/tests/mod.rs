//! Tests of the format, and the data that they share.

mod damage;
mod foreign;
mod loading;
mod writing;

use std::collections::BTreeMap;
use std::io::Cursor;

use pinion_engine::keyspace::ValueRef;
use pinion_engine::types::hash::Field;
use pinion_engine::types::stream::{Delivery, GroupBuilder, Node, StreamId};
use pinion_engine::types::{Hash, List, Set, SortedSet, Stream, Value, stream};
use pinion_engine::{Entry, Settings, Shard, Shared};

use super::*;

pub const NOW_MS: i64 = 1_700_000_000_000;

/// Databases and names, with what the keys hold.
type Contents = BTreeMap<(usize, String), String>;

pub fn shards(count: usize, settings: &Settings) -> impl Iterator<Item = Box<Shard>> {
    let shared = Shared::new(&crate::commands::DATA_COMMANDS, count, 4);
    (0..count).map(move |index| Box::new(Shard::new(index, shared.clone(), settings.clone(), 0)))
}

/// Keys of every type in every form, whose collections have `len` elements.
fn samples(len: usize) -> Vec<Entry> {
    let settings = &Settings::default();
    let number = |index: usize| (index as i64 - 2).wrapping_pow(5).to_string();
    let word = |index: usize| if index % 3 == 1 { number(index) } else { format!("w{index}") };
    let long = "long ".repeat(len + 13);
    let (mut list, mut integers, mut set) = (List::default(), Set::default(), Set::default());
    let (mut sorted, mut hash, mut timed) =
        (SortedSet::default(), Hash::default(), Hash::default());
    let mut filter = pinion_engine::types::Bloom::new(50, 0.01, 2, true).unwrap();
    for index in 0..len {
        let (name, value) = (word(index), word(index + 1));
        let field = Field::new(name.as_bytes(), value.as_bytes());
        let score = [0.1, -3.0, f64::INFINITY, 1e300, f64::NEG_INFINITY][index % 5];
        list.push_back(if index == 2 { long.as_bytes() } else { name.as_bytes() }, settings);
        integers.insert(number(index).as_bytes().into(), settings);
        set.insert(name.as_bytes().into(), settings);
        sorted.insert(name.as_bytes(), score, settings.sorted_set);
        hash.insert(field, settings);
        filter.insert(name.as_bytes()).unwrap();
        let deadline_ms = index.is_multiple_of(2).then_some(NOW_MS + 70_000 * index as i64);
        timed.insert(Field { deadline_ms, ..field }, settings);
    }
    vec![
        Entry::text(b"", b"", None),
        Entry::text(b"-70000", b"128", Some(NOW_MS + 1)),
        Entry::text(long.as_bytes(), long.repeat(8).as_bytes(), None),
        Entry::new(b"list", list.into(), Some(i64::MAX)),
        Entry::new(b"integers", integers.into(), None),
        Entry::new(b"set", set.into(), None),
        Entry::new(b"sorted", sorted.into(), None),
        Entry::new(b"hash", hash.into(), None),
        Entry::new(b"empty stream", Stream::default().into(), None),
        Entry::new(b"stream", sample_stream(len as u64).into(), None),
        Entry::new(b"filter", filter.into(), None),
        Entry::new(b"timed", timed.into(), None),
    ]
}

fn sample_stream(len: u64) -> Stream {
    let (mut stream, id) = (Stream::default(), |ms, seq| StreamId { ms, seq });
    let mut group = GroupBuilder::new(stream::Progress { last_id: id(1, 9), entries_read: None });
    for ms in (1..len).step_by(2) {
        let mut node = Node::new(["a", "7"]);
        node.push_values(id(ms, u64::MAX), ["1", "x"]).unwrap();
        node.push_fields(id(ms + 1, 0), ["other", ""]).unwrap();
        stream.log_mut().push_node(node).unwrap();
        group.add_pending(id(ms, 1), Delivery { time_ms: NOW_MS, count: ms }).unwrap();
    }
    group.add_consumer(b"busy", 5, Some(4), (1..len).step_by(2).map(|ms| id(ms, 1))).unwrap();
    group.add_consumer(b"idle", 6, None, []).unwrap();
    stream.add_group(b"group", group.finish().unwrap()).unwrap();
    stream
}

fn text(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

/// Everything that an entry's value holds, in a form that does not depend on its encoding.
pub fn describe(entry: &Entry) -> String {
    let sorted = |mut words: Vec<String>| {
        words.sort();
        words
    };
    let timed = |ms: Option<i64>| ms.map_or(String::new(), |ms| format!("@{ms}"));
    let field = |f: Field| {
        format!("{}={}{}", text(&f.name.text()), text(&f.value.text()), timed(f.deadline_ms))
    };
    let words = match entry.value() {
        ValueRef::Text(value) => vec![text(&value.joined())],
        ValueRef::Other(Value::Text(value)) => vec![text(&value.view().joined())],
        ValueRef::Other(Value::List(list)) => list.iter().map(|item| text(&item)).collect(),
        ValueRef::Other(Value::Set(set)) => sorted(set.iter().map(|item| text(&item)).collect()),
        ValueRef::Other(Value::Hash(hash)) => sorted(hash.iter().map(field).collect()),
        ValueRef::Other(Value::SortedSet(set)) => {
            set.iter().map(|item| format!("{}={}", text(&item.member), item.score)).collect()
        }
        ValueRef::Other(Value::Stream(stream)) => describe_stream(stream),
        ValueRef::Other(Value::Array(array)) => {
            let digits = &mut pinion_engine::types::array::Digits::default();
            let items =
                array.iter().map(|(index, it)| format!("{index}={}", text(it.bytes(digits))));
            items.chain([format!("cursor:{}", array.cursor())]).collect()
        }
        ValueRef::Other(extension) => {
            let mut parts = Vec::new();
            extension.digest_extension(&mut |part| parts.push(text(part)));
            parts
        }
    };
    format!("{} {}", entry.kind().name(), words.join(" "))
}

fn describe_stream(stream: &Stream) -> Vec<String> {
    let history = stream.log().history();
    let (last, deleted, added) = (history.last_id, history.max_deleted_id, history.entries_added);
    let mut words = vec![format!("last:{last:?} deleted:{deleted:?} added:{added}")];
    for entry in stream.log().nodes().flat_map(Node::entries) {
        words.push(format!("{:?}", entry.id));
        words.extend(
            entry
                .fields()
                .map(|(name, value)| format!("{}={}", text(&name.text()), text(&value.text()))),
        );
    }
    for (name, group) in stream.groups() {
        let stream::Progress { last_id, entries_read } = group.progress;
        words.push(format!("group:{}:{last_id:?}:{entries_read:?}", text(name)));
        words.extend(group.pending().map(|(id, pending)| {
            let Delivery { time_ms, count } = pending.delivery;
            format!("pending:{id:?}:{}:{time_ms}:{count}", text(pending.consumer_name()))
        }));
        words.extend(group.consumers().map(|(name, consumer)| {
            format!("consumer:{}:{}:{:?}", text(name), consumer.seen_ms, consumer.active_ms)
        }));
        words.extend(group.released_ids().map(|id| format!("released:{id:?}")));
    }
    if let Some(records) =
        stream.idempotence().filter(|it| !it.is_blank(stream::Retention::DEFAULT))
    {
        words.push(format!("kept:{} added:{}", records.retention().messages, records.added));
        for (name, producer) in records.producers() {
            let record = |(message, id)| format!("sent:{}:{}:{id:?}", text(name), text(message));
            words.extend(producer.records().map(record));
        }
    }
    words
}

fn contents<'a>(keys: impl IntoIterator<Item = (usize, &'a Entry)>) -> Contents {
    let held = |entry: &Entry| format!("{:?} {}", entry.deadline_ms(), describe(entry));
    keys.into_iter().map(|(db, entry)| ((db, text(entry.name())), held(entry))).collect()
}

fn contents_of(shards: &[Box<Shard>]) -> Contents {
    let databases = shards.iter().flat_map(|shard| shard.databases().iter().enumerate());
    contents(databases.flat_map(|(db, keys)| keys.entries().iter().map(move |entry| (db, entry))))
}

/// A snapshot with `entries` in database 0.
pub fn file_of(entries: &[Entry], format: Format) -> Vec<u8> {
    let mut writer = FileWriter::new(Cursor::new(Vec::new()), &Header::default(), format).unwrap();
    entries.iter().for_each(|entry| writer.write_entry(0, entry, Usage::Unknown).unwrap());
    writer.finish_seekable().unwrap().into_inner()
}

fn load_on(shard_count: usize, file: &[u8]) -> Result<(Loaded, Contents), Error> {
    let mut shards: Vec<_> = shards(shard_count, &Settings::default()).collect();
    let loaded = load(file, &mut shards, LoadOptions::at(NOW_MS), &Progress::default())?;
    Ok((loaded, contents_of(&shards)))
}

fn restore(payload: &[u8]) -> Result<Entry, Problem> {
    payload::Payload::open(payload)?.entry(b"k", None, &Settings::default())
}
