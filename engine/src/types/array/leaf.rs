//! Some neighbouring elements of an array, packed together.
//!
//! An element's *offset* is its index within the leaf's window, and its *position* is its rank in the
//! leaf. Each has a slot of two bytes, which gives its form and where its bytes end:
//!
//! ```text
//! slots  | form 2 bits, end 14 bits | …
//! bytes  | text | integer, in as few bytes as it needs | (nothing for a long text) | …
//! ```
//!
//! Offsets are listed only while there is a hole between them.

use std::ops::Range;

use super::Item;
use crate::types::Blob;

const END_BITS: u32 = 14;
const END_MASK: u16 = (1 << END_BITS) - 1;
const TEXT: u16 = 0;
const INTEGER: u16 = 1 << END_BITS;
const LONG: u16 = 2 << END_BITS;
const MAX_PACKED_LEN: usize = 127;

// One element too many is there just before a split.
const _: () = assert!((Leaf::CAPACITY + 1) * MAX_PACKED_LEN <= END_MASK as usize);

#[derive(Clone, Default)]
pub struct Leaf {
    slots: Vec<u16>,
    bytes: Vec<u8>,
    /// Empty if the offsets count up from `first_offset`.
    offsets: Vec<u16>,
    first_offset: u16,
    /// The long texts, in order.
    long: Vec<Blob>,
}

impl Leaf {
    pub const CAPACITY: usize = 128;

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Whether it has no holes.
    pub fn is_dense(&self) -> bool {
        self.offsets.is_empty()
    }

    #[inline]
    pub(super) fn offset_at(&self, position: usize) -> u16 {
        if self.is_dense() { self.first_offset + position as u16 } else { self.offsets[position] }
    }

    pub(super) fn last_offset(&self) -> Option<u16> {
        self.len().checked_sub(1).map(|position| self.offset_at(position))
    }

    /// The position of an offset, or else the position that it would get.
    #[inline]
    fn find(&self, offset: u16) -> Result<usize, usize> {
        if !self.is_dense() {
            return self.offsets.binary_search(&offset);
        }
        let position = usize::from(offset.checked_sub(self.first_offset).ok_or(0usize)?);
        if position < self.len() { Ok(position) } else { Err(self.len()) }
    }

    /// The positions of the indexes from `low` to `high`, for a leaf in this `window`.
    pub(super) fn positions(&self, window: u64, low: u64, high: u64) -> Range<usize> {
        let count_below = |index: u64| match u16::try_from(index.saturating_sub(window)) {
            Ok(offset) => self.find(offset).unwrap_or_else(|position| position),
            Err(_) => self.len(),
        };
        count_below(low)..count_below(high.saturating_add(1))
    }

    #[inline]
    pub(super) fn get(&self, offset: u16) -> Option<Item<'_>> {
        self.find(offset).ok().map(|position| self.item_at(position))
    }

    #[inline]
    pub(super) fn items(
        &self,
        positions: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = (u16, Item<'_>)> {
        positions.map(|position| (self.offset_at(position), self.item_at(position)))
    }

    #[inline(always)]
    fn item_at(&self, position: usize) -> Item<'_> {
        let start = self.start_of(position);
        let bytes = &self.bytes[start..self.start_of(position + 1)];
        match self.slots[position] & !END_MASK {
            TEXT => Item::Text(bytes),
            INTEGER => Item::Integer(self.integer_in(start, bytes.len())),
            _ => Item::Text(self.long[self.long_before(position)].payload()),
        }
    }

    #[inline(always)]
    fn integer_in(&self, start: usize, len: usize) -> i64 {
        const MASKS: [u64; 16] = {
            let mut masks = [u64::MAX; 16];
            let mut len = 0;
            while len < 8 {
                masks[len] = (1 << (8 * len)) - 1;
                len += 1;
            }
            masks
        };
        // One load and a mask, unless the leaf's bytes end too soon for that.
        let zigzag = match self.bytes.get(start..start + 8) {
            Some(word) => {
                u64::from_le_bytes(word.try_into().expect("it has 8 bytes")) & MASKS[len % 16]
            }
            None => self.bytes[start..][..len]
                .iter()
                .rev()
                .fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
        };
        (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
    }

    /// Folds the elements at `positions`, unless one is no integer or `step` fails.
    #[inline]
    pub(super) fn fold_integers(
        &self,
        positions: Range<usize>,
        mut total: i64,
        step: impl Fn(i64, i64) -> Option<i64>,
    ) -> Option<i64> {
        let mut start = self.start_of(positions.start);
        let slots = &self.slots[positions];
        // Testing the forms apart leaves a loop with no branch that depends on the data.
        if slots.iter().fold(INTEGER, |all, slot| all & slot) != INTEGER {
            return None;
        }
        for slot in slots {
            let end = usize::from(slot & END_MASK);
            total = step(total, self.integer_in(start, end - start))?;
            start = end;
        }
        Some(total)
    }

    /// Where the bytes of a position start, which may be one past the last.
    #[inline]
    fn start_of(&self, position: usize) -> usize {
        position.checked_sub(1).map_or(0, |before| (self.slots[before] & END_MASK).into())
    }

    fn long_before(&self, position: usize) -> usize {
        self.slots[..position].iter().filter(|&&slot| slot >= LONG).count()
    }

    /// Returns whether the offset was empty.
    #[inline]
    pub(super) fn set(&mut self, offset: u16, item: Item) -> bool {
        let found = self.find(offset);
        let position = found.unwrap_or_else(|position| {
            self.open(position, offset);
            position
        });
        if self.slots[position] >= LONG {
            self.long.remove(self.long_before(position));
        }
        match item {
            Item::Integer(value) => {
                let zigzag = (value << 1 ^ value >> 63) as u64;
                let len = 8 - zigzag.leading_zeros() as usize / 8;
                self.write(position, INTEGER, &zigzag.to_le_bytes()[..len]);
            }
            Item::Text(text) if text.len() <= MAX_PACKED_LEN => self.write(position, TEXT, text),
            Item::Text(text) => {
                self.long.insert(self.long_before(position), Blob::new(b"", &[text]));
                self.write(position, LONG, b"");
            }
        }
        found.is_err()
    }

    /// Inserts an empty text.
    #[inline]
    fn open(&mut self, position: usize, offset: u16) {
        if self.is_empty() {
            self.first_offset = offset;
        } else if !self.is_dense() || self.last_offset() != offset.checked_sub(1) {
            self.edit_offsets(|offsets| offsets.insert(position, offset));
        }
        self.slots.insert(position, self.start_of(position) as u16);
    }

    /// Lets `edit` change the list of offsets, which is made for it and then dropped if need be.
    fn edit_offsets(&mut self, edit: impl FnOnce(&mut Vec<u16>)) {
        if self.is_dense() {
            self.offsets = (0..self.len()).map(|position| self.offset_at(position)).collect();
        }
        edit(&mut self.offsets);
        if let Some((&first, &last)) = self.offsets.first().zip(self.offsets.last())
            && usize::from(last - first) + 1 == self.offsets.len()
        {
            self.first_offset = first;
            self.offsets = Vec::new();
        }
    }

    #[inline]
    fn write(&mut self, position: usize, form: u16, bytes: &[u8]) {
        let start = self.start_of(position);
        self.resize(start..self.start_of(position + 1), bytes.len(), position);
        self.bytes[start..start + bytes.len()].copy_from_slice(bytes);
        self.slots[position] = form | (start + bytes.len()) as u16;
    }

    /// Makes `span` of the bytes `len` long, and moves the ends from `position` on to match.
    #[inline]
    fn resize(&mut self, span: Range<usize>, len: usize, position: usize) {
        if span.len() == len {
            return;
        }
        let old_total = self.bytes.len();
        let total = old_total - span.len() + len;
        if total > self.bytes.capacity() {
            // Doubling could leave half of every leaf unused.
            self.bytes.reserve_exact((total + total / 4).max(16) - old_total);
        }
        self.bytes.resize(total.max(old_total), 0);
        self.bytes.copy_within(span.end..old_total, span.start + len);
        self.bytes.truncate(total);
        let step = total.wrapping_sub(old_total) as u16;
        self.slots[position..].iter_mut().for_each(|slot| *slot = slot.wrapping_add(step));
    }

    pub(super) fn remove(&mut self, positions: Range<usize>) {
        self.long.drain(self.long_before(positions.start)..self.long_before(positions.end));
        self.resize(self.start_of(positions.start)..self.start_of(positions.end), 0, positions.end);
        self.edit_offsets(|offsets| _ = offsets.drain(positions.clone()));
        self.slots.drain(positions);
        if self.len() * 4 <= self.slots.capacity() {
            self.shrink();
        }
    }

    /// Splits off the upper part, if the element just set at `offset` was one too many. A leaf that
    /// fills from below stays full.
    #[inline]
    pub(super) fn split_if_overfull(&mut self, offset: u16) -> Option<Self> {
        (self.len() > Self::CAPACITY).then(|| {
            let is_appending = self.last_offset() == Some(offset);
            self.split_off(if is_appending { Self::CAPACITY } else { Self::CAPACITY / 2 })
        })
    }

    fn split_off(&mut self, position: usize) -> Self {
        let mut upper = Self::default();
        self.items(position..self.len()).for_each(|(offset, item)| _ = upper.set(offset, item));
        self.remove(position..self.len());
        self.shrink();
        upper
    }

    fn shrink(&mut self) {
        self.slots.shrink_to_fit();
        self.bytes.shrink_to_fit();
        self.offsets.shrink_to_fit();
        self.long.shrink_to_fit();
    }

    pub(super) fn allocation_count(&self) -> usize {
        3 + self.long.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let lists = (self.slots.capacity() + self.offsets.capacity()) * size_of::<u16>();
        let long: usize = self.long.iter().map(Blob::heap_bytes).sum();
        lists + self.bytes.capacity() + self.long.capacity() * size_of::<Blob>() + long
    }
}
