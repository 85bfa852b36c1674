//! Encoding keys and their values.
//!
//! A collection that Pinion keeps packed is written packed, which Redis loads with a single copy.
//! Before version 10 that would take ziplists, so it is written element by element, which every
//! version loads and packs for itself.

use std::io;

use pinion_engine::Entry;
use pinion_engine::keyspace::ValueRef;
use pinion_engine::types::sorted_set::Direction;
use pinion_engine::types::{Hash, List, Set, SortedSet, Value};
use pinion_resp::number::format_f64;

use super::{Format, Output};
use crate::rdb::format::{Encoding, MAX_FIELD_DEADLINE_MS, list_node, opcode};
use crate::rdb::packed::{intset, listpack};
use crate::rdb::{Dialect, Usage, Version, modules};

/// A packed form is built in memory. Only unusual settings let a collection stay packed beyond this.
const MAX_PACKED_BYTES: usize = 128 << 10;
/// The size of a list's nodes under Redis's default `list-max-listpack-size`.
const LIST_NODE_BYTES: usize = 8 << 10;
/// The most that a listpack adds to the bytes of an element that fits such a node.
const LIST_ELEMENT_OVERHEAD: usize = 7;

#[inline]
pub fn encoding_of(entry: &Entry, format: Format) -> Encoding {
    entry.boxed_value().map_or(Encoding::Text, |value| encoding_of_value(value, format))
}

fn encoding_of_value(value: &Value, format: Format) -> Encoding {
    let since_7_0 = format.max_version >= Version::REDIS_7_0;
    let since_7_2 = format.max_version >= Version::COMMON;
    let is = |form: &str| value.encoding() == form && value.heap_bytes(0) <= MAX_PACKED_BYTES;
    match value {
        Value::Text(_) => Encoding::Text,
        Value::List(_) if since_7_0 => Encoding::ListOfListpacks,
        Value::List(_) => Encoding::List,
        Value::Hash(hash) if hash.earliest_deadline_ms().is_some() => match format.dialect {
            Dialect::Redis => Encoding::TimedHash,
            Dialect::Valkey => Encoding::TimedHashValkey,
        },
        Value::Hash(_) if since_7_0 && is("listpack") => Encoding::HashListpack,
        Value::Hash(_) => Encoding::Hash,
        Value::Set(_) if is("intset") => Encoding::SetIntset,
        Value::Set(_) if since_7_2 && is("listpack") => Encoding::SetListpack,
        Value::Set(_) => Encoding::Set,
        Value::SortedSet(_) if since_7_0 && is("listpack") => Encoding::SortedSetListpack,
        Value::SortedSet(_) => Encoding::SortedSet,
        Value::Array(_) => Encoding::Array,
        Value::Stream(it) if format.holds_redis_8_types() && it.needs_redis_8() => {
            Encoding::Stream5
        }
        Value::Stream(_) if since_7_2 => Encoding::Stream3,
        Value::Stream(_) if since_7_0 => Encoding::Stream2,
        Value::Stream(_) => Encoding::Stream1,
        _ => Encoding::Module,
    }
}

impl Output<'_> {
    /// `encoding` is the entry's [`encoding_of`].
    #[inline]
    pub fn key(&mut self, entry: &Entry, encoding: Encoding, usage: Usage) -> io::Result<()> {
        if let Some(deadline_ms) = entry.deadline_ms() {
            self.byte(opcode::DEADLINE_MS);
            self.time_ms(deadline_ms.max(0));
        }
        match usage {
            Usage::Unknown => {}
            Usage::IdleSeconds(seconds) => {
                self.byte(opcode::IDLE);
                self.length(seconds);
            }
            Usage::Frequency(count) => self.raw(&[opcode::FREQUENCY, count])?,
        }
        self.byte(encoding.code());
        self.string(entry.name())?;
        self.value(entry, encoding)
    }

    #[inline]
    pub fn value(&mut self, entry: &Entry, encoding: Encoding) -> io::Result<()> {
        match entry.value() {
            ValueRef::Text(text) => self.text(text),
            ValueRef::Other(Value::Text(text)) => self.text(text.view()),
            ValueRef::Other(Value::List(list)) => self.list(list, encoding),
            ValueRef::Other(Value::Hash(hash)) => self.hash(hash, encoding),
            ValueRef::Other(Value::Set(set)) => self.set(set, encoding),
            ValueRef::Other(Value::SortedSet(set)) => self.sorted_set(set, encoding),
            ValueRef::Other(Value::Stream(stream)) => self.stream(stream, encoding),
            ValueRef::Other(Value::Array(array)) => self.array(array),
            ValueRef::Other(extension) => modules::write(self, extension),
        }
    }

    fn listpack(&mut self, fill: impl FnOnce(&mut listpack::Builder)) -> io::Result<()> {
        let mut pack = listpack::Builder::new();
        fill(&mut pack);
        self.string(&pack.finish())
    }

    fn list(&mut self, list: &List, encoding: Encoding) -> io::Result<()> {
        if encoding == Encoding::List {
            self.count(list.len());
            return list.iter().try_for_each(|element| self.string(&element));
        }
        let nodes = nodes(list);
        self.count(nodes.len());
        let mut elements = list.stored(0..list.len());
        nodes.into_iter().try_for_each(|node| {
            let mut elements = elements.by_ref().take(node.len);
            if node.bytes > LIST_NODE_BYTES + LIST_ELEMENT_OVERHEAD {
                self.length(list_node::ONE_ELEMENT);
                return elements.try_for_each(|long| self.string(&long.text()));
            }
            self.length(list_node::LISTPACK);
            self.listpack(|pack| elements.for_each(|item| pack.stored(item)))
        })
    }

    fn hash(&mut self, hash: &Hash, encoding: Encoding) -> io::Result<()> {
        if encoding == Encoding::HashListpack {
            let words = hash.iter().flat_map(|field| [field.name, field.value]);
            return self.listpack(|pack| words.for_each(|word| pack.stored(word)));
        }
        // Redis takes a deadline of zero for none.
        let in_range = |deadline_ms: i64| deadline_ms.clamp(1, MAX_FIELD_DEADLINE_MS);
        let earliest_ms = hash.earliest_deadline_ms().map_or(0, in_range);
        if encoding == Encoding::TimedHash {
            self.time_ms(earliest_ms);
        }
        self.count(hash.len());
        hash.iter().try_for_each(|field| {
            if encoding == Encoding::TimedHash {
                self.length(field.deadline_ms.map_or(0, |ms| in_range(ms) - earliest_ms + 1) as u64);
            }
            self.string(&field.name.text())?;
            self.string(&field.value.text())?;
            if encoding == Encoding::TimedHashValkey {
                self.optional_time_ms(field.deadline_ms.map(in_range));
            }
            Ok(())
        })
    }

    fn set(&mut self, set: &Set, encoding: Encoding) -> io::Result<()> {
        match encoding {
            Encoding::SetIntset => {
                let members = set.members().map(|member| member.integer().expect("an integer"));
                self.string(&intset::build(members.collect()))
            }
            Encoding::SetListpack => {
                self.listpack(|pack| set.members().for_each(|m| pack.stored(m)))
            }
            _ => {
                self.count(set.len());
                set.iter().try_for_each(|member| self.string(&member))
            }
        }
    }

    fn sorted_set(&mut self, set: &SortedSet, encoding: Encoding) -> io::Result<()> {
        if encoding == Encoding::SortedSetListpack {
            return self.listpack(|pack| {
                for element in set.iter() {
                    pack.text(&element.member);
                    pack.text(format_f64(element.score).as_ref());
                }
            });
        }
        self.count(set.len());
        // From the highest, so that Redis finds each place at the head of its skip list.
        set.range(0..set.len(), Direction::Falling).try_for_each(|element| {
            self.string(&element.member)?;
            self.raw(&element.score.to_le_bytes())
        })
    }
}

/// Consecutive elements of a list.
#[derive(Default)]
struct Node {
    len: usize,
    /// The most that they take in a listpack.
    bytes: usize,
}

/// An element that is longer than a node is alone in its own.
fn nodes(list: &List) -> Vec<Node> {
    let (mut nodes, mut node) = (Vec::new(), Node::default());
    for element in list.stored(0..list.len()) {
        let size = element.text_len() + LIST_ELEMENT_OVERHEAD;
        if node.len > 0 && node.bytes + size > LIST_NODE_BYTES {
            nodes.push(std::mem::take(&mut node));
        }
        node.len += 1;
        node.bytes += size;
    }
    nodes.extend(Some(node).filter(|last| last.len > 0));
    nodes
}
