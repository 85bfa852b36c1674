//! Encoding streams. A list in brackets starts with its count.
//!
//! The parts marked * are Redis 8.8's, and are written only if the stream needs them. A receiver that
//! cannot load them gets the entries all the same: it loses the records of producers, and a consumer
//! with an empty name has what was released. The oldest revisions, which `read/stream.rs` lists, also
//! leave out counters that their servers do not have.
//!
//! ```text
//! stream    | [base id, node] | length | last id | first id | greatest deleted id | added | [group] |
//!           | *seconds | *messages | *[producer, [message, id]] | *recorded | *duplicates |
//! group     | name | last id | entries read | [id, delivery time, deliveries] | [consumer] | *[id] |
//! consumer  | name | seen time | active time | [id] |
//! node      a listpack: | entries | deleted entries | [name] | 0 | entry | … |
//! entry     | flags | ms - base | seq - base | values, or [name, value] | elements before this one |
//! ```

use std::io;
use std::sync::Once;

use pinion_engine::types::Stream;
use pinion_engine::types::stream::{
    ConsumerGroup, Idempotence, Node, Retention, StreamEntry, StreamId,
};

use super::Output;
use crate::rdb::format::{Encoding, stream_flag};
use crate::rdb::packed::listpack;

impl Output<'_> {
    pub(super) fn stream(&mut self, stream: &Stream, encoding: Encoding) -> io::Result<()> {
        let (log, history) = (stream.log(), stream.log().history());
        self.count(log.node_count());
        for node in log.nodes() {
            let base = node.entries().next().expect("no node is empty").id;
            self.string(&raw(base))?;
            self.string(&pack_node(node, base))?;
        }
        self.count(log.len());
        self.id(history.last_id);
        if encoding != Encoding::Stream1 {
            self.id(log.first_id());
            self.id(history.max_deleted_id);
            self.length(history.entries_added);
        }
        self.count(stream.groups().len());
        stream.groups().try_for_each(|(name, group)| self.group(name, group, encoding))?;
        if encoding == Encoding::Stream5 {
            self.idempotence(
                stream.idempotence().unwrap_or(&Idempotence::new(Retention::DEFAULT)),
            )?;
        } else if stream.needs_redis_8() {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                log::warn!(
                    "For a server older than Redis 8.8, streams are written without their IDMP records, \
                     and entries that XNACK released belong to the consumer \"\""
                );
            });
        }
        Ok(())
    }

    fn idempotence(&mut self, records: &Idempotence) -> io::Result<()> {
        self.length(records.retention().seconds.into());
        self.length(records.retention().messages.into());
        self.count(records.producers().len());
        for (name, producer) in records.producers() {
            self.string(name)?;
            self.count(producer.records().len());
            for (message, id) in producer.records() {
                self.string(message)?;
                self.id(id);
            }
        }
        self.length(records.added);
        self.length(records.duplicates);
        Ok(())
    }

    fn group(&mut self, name: &[u8], group: &ConsumerGroup, encoding: Encoding) -> io::Result<()> {
        if encoding != Encoding::Stream5 && group.released_count() > 0 {
            return self.group(name, &with_nameless_consumer(group), encoding);
        }
        self.string(name)?;
        self.id(group.progress.last_id);
        if encoding != Encoding::Stream1 {
            self.length(group.progress.entries_read.unwrap_or(u64::MAX));
        }
        self.count(group.pending_count());
        for (id, pending) in group.pending() {
            self.raw(&raw(id))?;
            self.time_ms(pending.delivery.time_ms);
            self.length(pending.delivery.count);
        }
        self.count(group.consumers().len());
        for (name, consumer) in group.consumers() {
            self.string(name)?;
            self.time_ms(consumer.seen_ms);
            if matches!(encoding, Encoding::Stream3 | Encoding::Stream5) {
                self.optional_time_ms(consumer.active_ms);
            }
            self.count(consumer.pending_count());
            consumer.pending_ids().try_for_each(|id| self.raw(&raw(id)))?;
        }
        if encoding == Encoding::Stream5 {
            self.count(group.released_count());
            group.released_ids().try_for_each(|id| self.raw(&raw(id)))?;
        }
        Ok(())
    }

    fn id(&mut self, id: StreamId) {
        self.length(id.ms);
        self.length(id.seq);
    }
}

/// A copy in which the released entries belong to the consumer whose name is empty.
fn with_nameless_consumer(group: &ConsumerGroup) -> ConsumerGroup {
    let mut copy = group.clone();
    copy.add_consumer(b"", 0, None);
    for id in group.released_ids() {
        copy.assign(id, b"", group.pending_entry(id).expect("it is pending").delivery);
    }
    copy
}

fn raw(id: StreamId) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}

fn pack_node(node: &Node, base: StreamId) -> Vec<u8> {
    let mut pack = listpack::Builder::new();
    for count in [node.len(), 0, node.names().len()] {
        pack.integer(count as i64);
    }
    node.names().for_each(|name| pack.stored(name));
    pack.integer(0);
    node.entries().for_each(|entry| pack_entry(&mut pack, &entry, base));
    pack.finish()
}

fn pack_entry(pack: &mut listpack::Builder, entry: &StreamEntry, base: StreamId) {
    let (shares_names, count) = (entry.shares_names(), entry.fields().len() as i64);
    pack.integer(if shares_names { stream_flag::SAME_FIELDS } else { 0 });
    pack.integer(entry.id.ms.wrapping_sub(base.ms) as i64);
    pack.integer(entry.id.seq.wrapping_sub(base.seq) as i64);
    if !shares_names {
        pack.integer(count);
    }
    for (name, value) in entry.fields() {
        if !shares_names {
            pack.stored(name);
        }
        pack.stored(value);
    }
    pack.integer(if shares_names { 3 + count } else { 4 + 2 * count });
}
