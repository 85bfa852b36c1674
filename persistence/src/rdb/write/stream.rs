//! Encoding streams, as Redis 7.2 does. A list in brackets starts with its count. The older
//! revisions, which `read/stream.rs` lists, leave out counters that their servers do not have.
//!
//! ```text
//! stream    | [base id, node] | length | last id | first id | greatest deleted id | added | [group] |
//! group     | name | last id | entries read | [id, delivery time, deliveries] | [consumer] |
//! consumer  | name | seen time | active time | [id] |
//! node      a listpack: | entries | deleted entries | [name] | 0 | entry | … |
//! entry     | flags | ms - base | seq - base | values, or [name, value] | elements before this one |
//! ```

use std::io;

use pinion_engine::types::Stream;
use pinion_engine::types::stream::{ConsumerGroup, Node, StreamEntry, StreamId};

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
        stream.groups().try_for_each(|(name, group)| self.group(name, group, encoding))
    }

    fn group(&mut self, name: &[u8], group: &ConsumerGroup, encoding: Encoding) -> io::Result<()> {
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
            if encoding == Encoding::Stream3 {
                self.optional_time_ms(consumer.active_ms);
            }
            self.count(consumer.pending_count());
            consumer.pending_ids().try_for_each(|id| self.raw(&raw(id)))?;
        }
        Ok(())
    }

    fn id(&mut self, id: StreamId) {
        self.length(id.ms);
        self.length(id.seq);
    }
}

fn raw(id: StreamId) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}

fn pack_node(node: &Node, base: StreamId) -> Vec<u8> {
    let mut pack = listpack::Builder::new();
    for count in [node.len(), 0, node.names().len()] {
        pack.integer(count as i64);
    }
    node.names().for_each(|name| pack.text(name));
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
            pack.text(name);
        }
        pack.text(value);
    }
    pack.integer(if shares_names { 3 + count } else { 4 + 2 * count });
}
