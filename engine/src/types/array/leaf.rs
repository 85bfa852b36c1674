//! Some neighbouring elements of an array, packed together.
//!
//! An element's *offset* is its index within the leaf's window, and its *position* is its rank in the
//! leaf. Each has a slot of two bytes, which gives its form and where its bytes end:
//!
//! ```text
//! slots  | form 2 bits, end 14 bits | …
//! bytes  | text | number, in as few bytes as it needs | (nothing for a long text) | …
//! ```
//!
//! Offsets are listed only while there is a hole between them.

use std::ops::Range;

use super::{Decimal, Item};
use crate::types::Blob;

const END_BITS: u32 = 14;
const END_MASK: u16 = (1 << END_BITS) - 1;
const TEXT: u16 = 0;
const INTEGER: u16 = 1 << END_BITS;
const DECIMAL: u16 = 2 << END_BITS;
const LONG: u16 = 3 << END_BITS;
const MAX_PACKED_LEN: usize = 127;

// One element too many is there just before a split.
const _: () = assert!((Leaf::CAPACITY + 1) * MAX_PACKED_LEN <= END_MASK as usize);

#[derive(Clone, Default)]
pub struct Leaf {
    slots: Vec<u16>,
    bytes: Vec<u8>,
    first_offset: u16,
    extras: Option<Box<Extras>>,
}

/// What most leaves do without.
#[derive(Clone, Default)]
struct Extras {
    /// Empty if the offsets count up from the leaf's first.
    offsets: Vec<u16>,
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
        self.offsets().is_empty()
    }

    #[inline]
    fn offsets(&self) -> &[u16] {
        self.extras.as_ref().map_or(&[], |extras| &extras.offsets)
    }

    fn long(&self) -> &[Blob] {
        self.extras.as_ref().map_or(&[], |extras| &extras.long)
    }

    fn edit_extras(&mut self, edit: impl FnOnce(&mut Extras)) {
        let extras = self.extras.get_or_insert_default();
        edit(extras);
        if extras.offsets.is_empty() && extras.long.is_empty() {
            self.extras = None;
        }
    }

    #[inline]
    pub(super) fn offset_at(&self, position: usize) -> u16 {
        if self.is_dense() { self.first_offset + position as u16 } else { self.offsets()[position] }
    }

    #[inline]
    pub(super) fn last_offset(&self) -> Option<u16> {
        self.len().checked_sub(1).map(|position| self.offset_at(position))
    }

    /// The position of an offset, or else the position that it would get.
    #[inline]
    fn find(&self, offset: u16) -> Result<usize, usize> {
        if !self.is_dense() {
            return self.offsets().binary_search(&offset);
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

    /// Shows `visit` what [`Self::items`] gives while it returns true, in a tighter loop. Returns
    /// whether it came to the end.
    #[inline(always)]
    pub(super) fn walk<'a>(
        &'a self,
        positions: Range<usize>,
        mut visit: impl FnMut(u16, Item<'a>) -> bool,
    ) -> bool {
        let mut start = self.start_of(positions.start);
        for (position, &slot) in positions.clone().zip(&self.slots[positions]) {
            if !visit(self.offset_at(position), self.decode(position, start, slot)) {
                return false;
            }
            start = usize::from(slot & END_MASK);
        }
        true
    }

    #[inline(always)]
    fn item_at(&self, position: usize) -> Item<'_> {
        self.decode(position, self.start_of(position), self.slots[position])
    }

    #[inline(always)]
    fn decode(&self, position: usize, start: usize, slot: u16) -> Item<'_> {
        let span = start..usize::from(slot & END_MASK);
        match slot & !END_MASK {
            TEXT => Item::Text(&self.bytes[span]),
            INTEGER => Item::Integer(number_in(&self.bytes, span)),
            DECIMAL => Item::Decimal(Decimal(number_in(&self.bytes, span))),
            _ => Item::Text(self.long()[self.long_before(position)].payload()),
        }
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
        if slots.iter().fold(0, |any, slot| any | (slot ^ INTEGER)) & !END_MASK != 0 {
            return None;
        }
        for slot in slots {
            let end = usize::from(slot & END_MASK);
            total = step(total, number_in(&self.bytes, start..end))?;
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
            let number = self.long_before(position);
            self.edit_extras(|extras| _ = extras.long.remove(number));
        }
        match item {
            Item::Integer(value) => self.write_number(position, INTEGER, value),
            Item::Decimal(Decimal(value)) => self.write_number(position, DECIMAL, value),
            Item::Text(text) if text.len() <= MAX_PACKED_LEN => self.write(position, TEXT, text),
            Item::Text(text) => {
                let number = self.long_before(position);
                self.edit_extras(|extras| extras.long.insert(number, Blob::new(b"", &[text])));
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
        let mut offsets = match &mut self.extras {
            Some(extras) if !extras.offsets.is_empty() => std::mem::take(&mut extras.offsets),
            _ => (0..self.len()).map(|position| self.offset_at(position)).collect(),
        };
        edit(&mut offsets);
        if let Some((&first, &last)) = offsets.first().zip(offsets.last())
            && usize::from(last - first) + 1 == offsets.len()
        {
            self.first_offset = first;
            offsets = Vec::new();
        }
        self.edit_extras(|extras| extras.offsets = offsets);
    }

    /// In two's complement from the lowest byte, without those that only repeat the sign.
    #[inline]
    fn write_number(&mut self, position: usize, form: u16, value: i64) {
        let spare_bytes = ((value ^ (value >> 63)).leading_zeros() as usize - 1) / 8;
        self.write(position, form, &value.to_le_bytes()[..8 - spare_bytes]);
    }

    #[inline]
    fn write(&mut self, position: usize, form: u16, bytes: &[u8]) {
        let start = self.start_of(position);
        if position + 1 == self.len() {
            self.bytes.truncate(start);
            self.make_room(start + bytes.len());
            self.bytes.extend_from_slice(bytes);
        } else {
            self.resize(start..self.start_of(position + 1), bytes.len(), position);
            self.bytes[start..start + bytes.len()].copy_from_slice(bytes);
        }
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
        self.make_room(total);
        self.bytes.resize(total.max(old_total), 0);
        self.bytes.copy_within(span.end..old_total, span.start + len);
        self.bytes.truncate(total);
        let step = total.wrapping_sub(old_total) as u16;
        self.slots[position..].iter_mut().for_each(|slot| *slot = slot.wrapping_add(step));
    }

    #[inline]
    fn make_room(&mut self, total: usize) {
        if total > self.bytes.capacity() {
            // Doubling could leave half of every leaf unused.
            self.bytes.reserve_exact((total + total / 4).max(16) - self.bytes.len());
        }
    }

    pub(super) fn remove(&mut self, positions: Range<usize>) {
        let long = self.long_before(positions.start)..self.long_before(positions.end);
        if !long.is_empty() {
            self.edit_extras(|extras| _ = extras.long.drain(long));
        }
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
        if let Some(extras) = &mut self.extras {
            extras.offsets.shrink_to_fit();
            extras.long.shrink_to_fit();
        }
    }

    pub(super) fn allocation_count(&self) -> usize {
        3 + self.long().len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let extras = self.extras.as_deref().map_or(0, |Extras { offsets, long }| {
            let lists = offsets.capacity() * size_of::<u16>() + long.capacity() * size_of::<Blob>();
            size_of::<Extras>() + lists + long.iter().map(Blob::heap_bytes).sum::<usize>()
        });
        self.slots.capacity() * size_of::<u16>() + self.bytes.capacity() + extras
    }
}

/// Reads what [`Leaf::write_number`] wrote.
#[inline(always)]
fn number_in(bytes: &[u8], span: Range<usize>) -> i64 {
    // The word that ends with the number: one load, unless the number is too near the start for that.
    let word = match bytes[..span.end].last_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes[..span.end].iter().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56),
    };
    word.cast_signed() >> (64 - 8 * (span.end - span.start))
}
