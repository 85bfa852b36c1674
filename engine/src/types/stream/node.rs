//! A run of consecutive entries in one buffer.
//!
//! ```text
//! buffer: | name | name | … | entry | entry | …
//! entry:  | ms - base ms | seq | 0 | value | value | …                      with the node's names
//!         | ms - base ms | seq | fields + 1 | name | value | name | …       with its own
//! ```
//!
//! Numbers are LEB128, and a name or value is the item of a pack, so an integer is kept as one. Within
//! the base's millisecond `seq` counts from the base's. A list of the entries' offsets gives binary
//! search and both directions. Deleting an entry removes only its offset; the bytes go with the node.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use super::{Inconsistent, StreamId};
use crate::Settings;
use crate::types::Stored;
use crate::types::pack::Items;

/// No node takes an entry once it is this long, whatever its limits.
const MAX_NODE_LEN: usize = 1 << 30;

/// The most that a node reserves before it needs it.
const MAX_RESERVED_LEN: usize = 4096;

/// What an entry of a few fields adds to its names and values. A node that kept to `max_bytes` but for
/// these would take the allocator's next size.
const USUAL_ENTRY_OVERHEAD: usize = 8;

/// When a node is full. Zero is no limit.
#[derive(Clone, Copy, Debug)]
pub struct NodeLimits {
    pub max_entries: usize,
    pub max_bytes: usize,
}

impl From<&Settings> for NodeLimits {
    #[inline]
    fn from(settings: &Settings) -> Self {
        let max_entries = settings.stream_node_max_entries;
        Self { max_entries, max_bytes: settings.stream_node_max_bytes }
    }
}

#[derive(Clone, Default)]
pub struct Node {
    bytes: Vec<u8>,
    offsets: VecDeque<u32>,
    name_count: usize,
    /// These three count deleted entries too.
    base_id: StreamId,
    newest_id: StreamId,
    added: usize,
}

impl Node {
    /// An empty node, whose entries may share these field names.
    pub fn new<W: AsRef<[u8]>>(names: impl IntoIterator<Item = W>) -> Self {
        Self::default().named(names)
    }

    /// [`Self::new`] with room for a little more than this node took.
    pub(super) fn successor<'a>(&self, names: impl Iterator<Item = &'a [u8]>) -> Self {
        let bytes = Vec::with_capacity((self.bytes.len() * 9 / 8).min(MAX_RESERVED_LEN));
        let offsets = VecDeque::with_capacity(self.added.min(MAX_RESERVED_LEN / size_of::<u32>()));
        Self { bytes, offsets, ..Self::default() }.named(names)
    }

    fn named<W: AsRef<[u8]>>(mut self, names: impl IntoIterator<Item = W>) -> Self {
        for name in names {
            self.write_word(name.as_ref());
            self.name_count += 1;
        }
        self
    }

    /// Adds an entry that has the node's field names.
    #[inline]
    pub fn push_values<I>(&mut self, id: StreamId, values: I) -> Result<(), Inconsistent>
    where
        I: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    {
        let values = values.into_iter();
        if values.len() != self.name_count {
            return Err(Inconsistent::UnpairedField);
        }
        self.push(id, 0, values)
    }

    /// Adds an entry whose `words` are its field names and values in turn.
    pub fn push_fields<I>(&mut self, id: StreamId, words: I) -> Result<(), Inconsistent>
    where
        I: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    {
        let words = words.into_iter();
        if !words.len().is_multiple_of(2) {
            return Err(Inconsistent::UnpairedField);
        }
        self.push(id, words.len() / 2 + 1, words)
    }

    #[inline]
    fn push(
        &mut self,
        id: StreamId,
        form: usize,
        words: impl Iterator<Item: AsRef<[u8]>>,
    ) -> Result<(), Inconsistent> {
        // The newest entry may be a deleted one, whose id XSETID has made available again.
        if id <= self.newest_id && id <= self.last().map_or(self.base_id, |last| last.id) {
            return Err(Inconsistent::EntryOrder);
        }
        let offset = u32::try_from(self.bytes.len()).map_err(|_| Inconsistent::NodeTooLarge)?;
        if self.added == 0 {
            self.base_id = id;
        }
        self.offsets.push_back(offset);
        (self.newest_id, self.added) = (id, self.added + 1);
        self.write_number(id.ms - self.base_id.ms);
        self.write_number(id.seq - self.base_seq(id.ms));
        self.write_number(form as u64);
        words.for_each(|word| self.write_word(word.as_ref()));
        Ok(())
    }

    #[inline]
    fn base_seq(&self, ms: u64) -> u64 {
        if ms == self.base_id.ms { self.base_id.seq } else { 0 }
    }

    #[inline]
    fn write_number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    #[inline]
    fn write_word(&mut self, word: &[u8]) {
        Stored::from(word).write_packed(|part| self.bytes.extend_from_slice(part));
    }

    /// How many entries it has now.
    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    /// The field names that its entries may share.
    #[inline]
    pub fn names(&self) -> impl ExactSizeIterator<Item = Stored<'_>> + Clone {
        self.name_words()
    }

    #[inline]
    fn name_words(&self) -> Words<'_> {
        Words { items: Items::new(&self.bytes, 0), count: self.name_count }
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = StreamEntry<'_>> + ExactSizeIterator {
        self.offsets.iter().map(|&offset| self.entry_at(offset))
    }

    pub(super) fn last(&self) -> Option<StreamEntry<'_>> {
        self.entries().next_back()
    }

    /// The entries within `ids`.
    pub(super) fn range(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl DoubleEndedIterator<Item = StreamEntry<'_>> {
        let start = self.count_before(*ids.start());
        let end = ids.end().successor().map_or(self.len(), |next| self.count_before(next));
        self.offsets.range(start..end.max(start)).map(|&offset| self.entry_at(offset))
    }

    /// An entry and its index.
    pub(super) fn find(&self, id: StreamId) -> Option<(usize, StreamEntry<'_>)> {
        let index = self.count_before(id);
        let entry = self.entry_at(*self.offsets.get(index)?);
        (entry.id == id).then_some((index, entry))
    }

    pub(super) fn count_before(&self, id: StreamId) -> usize {
        if id <= self.base_id {
            return 0;
        }
        self.offsets
            .partition_point(|&offset| self.read_id(&mut &self.bytes[offset as usize..]) < id)
    }

    #[inline]
    fn read_id(&self, entry: &mut &[u8]) -> StreamId {
        let ms = self.base_id.ms + read_number(entry);
        StreamId { ms, seq: self.base_seq(ms) + read_number(entry) }
    }

    #[inline]
    fn entry_at(&self, offset: u32) -> StreamEntry<'_> {
        let mut rest = &self.bytes[offset as usize..];
        let id = self.read_id(&mut rest);
        let (shared_names, count) = match read_number(&mut rest) as usize {
            0 => (Some(self.name_words()), self.name_count),
            form => (None, (form - 1) * 2),
        };
        StreamEntry { id, shared_names, words: Words { items: Items::new(rest, 0), count } }
    }

    pub(super) fn remove(&mut self, indexes: Range<usize>) {
        self.offsets.drain(indexes);
    }

    /// The id of the first entry that it ever had.
    #[inline]
    pub(super) fn base_id(&self) -> StreamId {
        self.base_id
    }

    /// The id of the entry that it took last, even if that is deleted.
    pub(super) fn newest_id(&self) -> StreamId {
        self.newest_id
    }

    /// Whether it may take an entry whose names and values add up to `len` bytes.
    #[inline]
    pub(super) fn has_room(&self, len: usize, limits: NodeLimits) -> bool {
        let within = |size: usize, limit: usize| limit == 0 || size < limit;
        let bytes = self.bytes.len() + USUAL_ENTRY_OVERHEAD + len;
        within(self.added, limits.max_entries)
            && within(bytes, limits.max_bytes)
            && bytes < MAX_NODE_LEN
    }

    pub(super) fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
        self.offsets.shrink_to_fit();
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity() + self.offsets.capacity() * size_of::<u32>()
    }
}

#[inline]
fn read_number(bytes: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first().expect("a node holds whole numbers");
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

#[derive(Clone)]
struct Words<'a> {
    items: Items<'a>,
    count: usize,
}

impl<'a> Iterator for Words<'a> {
    type Item = Stored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Stored<'a>> {
        self.count = self.count.checked_sub(1)?;
        self.items.next()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count, Some(self.count))
    }
}

impl ExactSizeIterator for Words<'_> {}

/// An entry, as it lies in its node.
#[derive(Clone)]
pub struct StreamEntry<'a> {
    pub id: StreamId,
    shared_names: Option<Words<'a>>,
    words: Words<'a>,
}

impl<'a> StreamEntry<'a> {
    /// Whether its field names are [`Node::names`].
    pub fn shares_names(&self) -> bool {
        self.shared_names.is_some()
    }

    /// Its names and values.
    #[inline]
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (Stored<'a>, Stored<'a>)> + use<'a> {
        let Self { mut shared_names, mut words, .. } = self.clone();
        let count = if self.shares_names() { words.len() } else { words.len() / 2 };
        (0..count).map(move |_| {
            let name = shared_names.as_mut().unwrap_or(&mut words).next();
            let whole = "an entry holds whole fields";
            (name.expect(whole), words.next().expect(whole))
        })
    }
}
