//! Consecutive elements of a long list in one shared allocation, with room to grow at both ends.
//!
//! ```text
//! | front room | elements | back room |
//! ```
//!
//! The count and the extent stand beside the pointer. So finding an index reads no chunk but its own,
//! and a pop changes none, not even one that a snapshot shares.

use std::ops::Range;
use std::sync::Arc;

use super::End;
use super::encoding::{Run, cut};
use crate::types::Stored;

/// The reference counts.
pub(super) const OVERHEAD: usize = 2 * size_of::<usize>();
/// Allocations are multiples of this.
const GRAIN: usize = 16;

/// Clones share the allocation until one of them changes.
#[derive(Clone)]
pub(super) struct Chunk {
    shared: Arc<[u8]>,
    len: u32,
    /// Where the elements are.
    start: u32,
    end: u32,
}

impl Chunk {
    /// A chunk of the `len` elements in `parts`, with at least `room` bytes free at `end`.
    pub fn join(parts: &[&[u8]], len: usize, room: usize, end: End) -> Self {
        let used: usize = parts.iter().map(|part| part.len()).sum();
        let capacity = (OVERHEAD + used + room).next_multiple_of(GRAIN) - OVERHEAD;
        assert!(u32::try_from(capacity).is_ok(), "an element is under 4 GiB");
        let start = if end == End::Front { capacity - used } else { 0 };
        let mut shared: Arc<[u8]> = std::iter::repeat_n(0, capacity).collect();
        let mut unfilled = &mut Arc::make_mut(&mut shared)[start..];
        for part in parts {
            unfilled.split_off_mut(..part.len()).expect("there is room").copy_from_slice(part);
        }
        Self { shared, len: len as u32, start: start as u32, end: (start + used) as u32 }
    }

    /// A chunk of one element.
    pub fn of(element: Stored) -> Self {
        let mut chunk = Self::join(&[], 0, element.encoded_len(), End::Back);
        chunk.push(End::Back, element, 0);
        chunk
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    fn extent(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The encoded elements.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.shared[self.extent()]
    }

    #[inline]
    pub fn run(&self) -> Run<'_> {
        Run { bytes: self.bytes(), len: self.len() }
    }

    pub fn heap_bytes(&self) -> usize {
        self.shared.len() + OVERHEAD
    }

    #[inline]
    fn room(&self, end: End) -> usize {
        match end {
            End::Front => self.extent().start,
            End::Back => self.shared.len() - self.extent().end,
        }
    }

    fn total_room(&self) -> usize {
        self.shared.len() - self.extent().len()
    }

    /// Adds an element. If that takes a new allocation, `spare` more bytes are free in it.
    #[inline]
    pub fn push(&mut self, end: End, element: Stored, spare: usize) {
        let size = element.encoded_len();
        if self.room(end) < size {
            self.make_room(end, size, spare);
        }
        self.len += 1;
        let offset = match end {
            End::Front => {
                self.start -= size as u32;
                self.extent().start
            }
            End::Back => {
                self.end += size as u32;
                self.extent().end - size
            }
        };
        element.encode(&mut Arc::make_mut(&mut self.shared)[offset..offset + size]);
    }

    /// Moves the elements only if that leaves room in proportion to them, so pushes take amortised
    /// constant time.
    #[cold]
    fn make_room(&mut self, end: End, size: usize, spare: usize) {
        let old = self.extent();
        let free = self.total_room();
        if free < size + old.len() / 8 {
            *self = Self::join(&[self.bytes()], self.len(), size + spare, end);
            return;
        }
        let other_room = (free - size) / 2;
        let start = if end == End::Front { free - other_room } else { other_room };
        self.start = start as u32;
        self.end = (start + old.len()) as u32;
        Arc::make_mut(&mut self.shared).copy_within(old, start);
    }

    /// Removes `count` elements from one end.
    #[inline]
    pub fn remove(&mut self, end: End, count: usize) {
        let size = self.run().extent_at(end, count).len() as u32;
        self.len -= count as u32;
        match end {
            End::Front => self.start += size,
            End::Back => self.end -= size,
        }
    }

    /// Puts `element` in place of the `removed` ones, which lie at `old` in [`Self::bytes`].
    pub fn splice(&mut self, old: Range<usize>, removed: usize, element: Stored) {
        let size = element.encoded_len();
        if self.room(End::Back) + old.len() < size {
            *self = Self::join(&[self.bytes()], self.len(), size - old.len(), End::Back);
        }
        let extent = self.extent();
        let start = extent.start + old.start;
        let bytes = Arc::make_mut(&mut self.shared);
        if size != old.len() {
            bytes.copy_within(start + old.len()..extent.end, start + size);
        }
        element.encode(&mut bytes[start..start + size]);
        self.len = self.len + 1 - removed as u32;
        self.end = (extent.end - old.len() + size) as u32;
    }

    /// Removes up to `limit` elements that equal `unwanted`, starting at `end`. Returns how many.
    pub fn remove_equal(&mut self, unwanted: Stored, end: End, limit: usize) -> usize {
        let offsets = self.run().offsets_of(unwanted, end, limit);
        if !offsets.is_empty() {
            let extent = self.extent();
            let bytes = &mut Arc::make_mut(&mut self.shared)[extent];
            self.end = self.start + cut(bytes, &offsets, unwanted.encoded_len()) as u32;
            self.len -= offsets.len() as u32;
            self.shrink(self.bytes().len() / 8);
        }
        offsets.len()
    }

    /// Gives back the free room if there is more of it than `tolerated`.
    #[inline]
    pub fn shrink(&mut self, tolerated: usize) {
        if self.total_room() > tolerated + GRAIN {
            *self = Self::join(&[self.bytes()], self.len(), 0, End::Back);
        }
    }

    /// Gives back the free room of a chunk that has lost most of its elements.
    #[inline]
    pub fn shrink_if_sparse(&mut self) {
        self.shrink(3 * self.bytes().len() + 256);
    }
}
