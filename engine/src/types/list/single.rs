//! A short list: its elements in one allocation, with no room to spare.
//!
//! Most lists hold a few elements, and a chunk's counts and room would double their size. A push at
//! the front moves the rest instead, as in Redis, which is at most one chunk's worth of bytes.

use std::ops::Range;

use super::End;
use super::encoding::{Run, cut};
use crate::types::Stored;
use crate::types::buffer::Buffer;

#[derive(Clone, Default)]
pub(super) struct Single {
    /// A `u16` with no alignment. No limit allows 64 KiB, and an element takes two bytes at least.
    len: [u8; 2],
    bytes: Buffer,
}

impl Single {
    pub fn of(run: Run) -> Self {
        let mut single = Self { bytes: run.bytes.into(), ..Self::default() };
        single.set_len(run.len);
        single
    }

    #[inline]
    pub fn len(&self) -> usize {
        u16::from_ne_bytes(self.len).into()
    }

    #[inline]
    fn set_len(&mut self, len: usize) {
        self.len = u16::try_from(len).expect("the limits bound the count").to_ne_bytes();
    }

    #[inline]
    pub fn run(&self) -> Run<'_> {
        Run { bytes: &self.bytes, len: self.len() }
    }

    #[inline]
    pub fn prefetch(&self) {
        self.bytes.prefetch();
    }

    /// Puts `element` in place of the `removed` ones, which lie at `old`.
    #[inline]
    pub fn splice(&mut self, old: Range<usize>, removed: usize, element: Stored) {
        element.encode(self.bytes.splice(old, element.encoded_len()));
        self.set_len(self.len() + 1 - removed);
    }

    /// Pushes `elements`, which take `size` bytes, one after another.
    pub fn push_all<'a>(
        &mut self,
        end: End,
        elements: impl Iterator<Item = Stored<'a>>,
        size: usize,
    ) {
        let offset = if end == End::Front { 0 } else { self.bytes.len() };
        let mut len = self.len();
        let mut room = self.bytes.splice(offset..offset, size);
        for element in elements {
            let place = match end {
                End::Front => room.split_off_mut(room.len() - element.encoded_len()..),
                End::Back => room.split_off_mut(..element.encoded_len()),
            };
            element.encode(place.expect("the size is the elements'"));
            len += 1;
        }
        self.set_len(len);
    }

    /// Removes `count` elements from one end.
    #[inline]
    pub fn remove(&mut self, end: End, count: usize) {
        let old = self.run().extent_at(end, count);
        self.bytes.splice(old, 0);
        self.set_len(self.len() - count);
    }

    /// Removes up to `limit` elements that equal `unwanted`, starting at `end`.
    pub fn remove_equal(&mut self, unwanted: Stored, end: End, limit: usize) {
        let offsets = self.run().offsets_of(unwanted, end, limit);
        let kept = cut(&mut self.bytes, &offsets, unwanted.encoded_len());
        self.bytes.splice(kept..self.run().bytes.len(), 0);
        self.set_len(self.len() - offsets.len());
    }
}
