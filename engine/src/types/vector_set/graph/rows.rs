//! The vectors of a graph, side by side in blocks that clones share.
//!
//! ```text
//! row   | range 4 | norm 4 | bytes |
//! ```
//!
//! A search measures thousands of vectors that are in no cache. The list of blocks is short enough
//! to stay in one, so a vector can be asked for early and costs no miss besides its own.

use std::sync::Arc;

use super::Slot;
use super::pages::Pages;
use crate::table::prefetch;
use crate::types::vector_set::vector::Vector;

/// A block has no spare room, so adding a row copies up to this much, or just that row.
const MAX_BLOCK_BYTES: usize = 4 << 10;
const SCALES_LEN: usize = 2 * size_of::<f32>();
const CACHE_LINE_BYTES: usize = 64;
/// Past this much of a run of bytes, the processor fetches ahead by itself.
const PREFETCHED_BYTES: usize = 512;

/// No block is empty, and all but the last are full.
#[derive(Clone, Default)]
pub struct Rows {
    blocks: Pages<Arc<[u8]>>,
    row_len: usize,
    /// A block has 2 to the power of this many rows.
    block_bits: u32,
}

impl Rows {
    pub fn new(vector_len: usize) -> Self {
        let row_len = SCALES_LEN + vector_len;
        let block_bits = (MAX_BLOCK_BYTES / row_len).checked_ilog2().unwrap_or(0);
        Self { blocks: Pages::default(), row_len, block_bits }
    }

    pub fn row_len(&self) -> usize {
        self.row_len
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot) -> Vector<'_> {
        let (range, rest) = self.row(slot).split_first_chunk().expect("a row has a range");
        let (norm, bytes) = rest.split_first_chunk().expect("a row has a norm");
        Vector {
            bytes: bytes.into(),
            norm: f32::from_ne_bytes(*norm),
            range: f32::from_ne_bytes(*range),
        }
    }

    #[inline]
    pub fn prefetch(&self, slot: Slot) {
        prefetch_lines(self.row(slot).as_ptr().addr(), self.row_len);
    }

    pub fn push(&mut self, vector: &Vector) {
        let full_len = self.row_len << self.block_bits;
        let open = self.last_block().filter(|&last| self.blocks[last].len() < full_len);
        let earlier = open.map(|last| self.blocks.swap_remove(last)).unwrap_or_default();
        let scales = [vector.range, vector.norm].map(f32::to_ne_bytes);
        self.blocks.push([&earlier, scales.as_flattened(), &vector.bytes].concat().into());
    }

    /// The last row takes its place.
    pub fn swap_remove(&mut self, slot: Slot) {
        let last = self.last_block().expect("the slot is in use");
        let block = self.blocks.swap_remove(last);
        let (earlier, row) = block.split_at(block.len() - self.row_len);
        if !earlier.is_empty() {
            self.blocks.push(earlier.into());
        }
        let (index, start) = self.place(slot);
        if (index, start) != (last, earlier.len()) {
            Arc::make_mut(&mut self.blocks[index])[start..][..row.len()].copy_from_slice(row);
        }
    }

    fn last_block(&self) -> Option<Slot> {
        self.blocks.len().checked_sub(1).map(|last| last as Slot)
    }

    #[inline(always)]
    fn row(&self, slot: Slot) -> &[u8] {
        let (index, start) = self.place(slot);
        &self.blocks[index][start..][..self.row_len]
    }

    /// The block of a row, and where in it the row starts.
    #[inline]
    fn place(&self, slot: Slot) -> (Slot, usize) {
        let in_block = slot as usize & ((1 << self.block_bits) - 1);
        (slot >> self.block_bits, in_block * self.row_len)
    }
}

#[inline]
pub fn prefetch_lines(start: usize, len: usize) {
    let end = start + len.min(PREFETCHED_BYTES);
    for line in start / CACHE_LINE_BYTES..end.div_ceil(CACHE_LINE_BYTES) {
        prefetch(line * CACHE_LINE_BYTES);
    }
}
