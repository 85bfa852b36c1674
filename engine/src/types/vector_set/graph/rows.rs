//! The vectors of a graph, side by side in pages that clones share.
//!
//! ```text
//! row   | range 4 | norm 4 | bytes |
//! ```
//!
//! A search measures thousands of vectors that are in no cache. Here the place of each follows from
//! its slot, so it can be asked for early and costs no miss besides its own.

use std::sync::Arc;

use super::Slot;
use crate::table::prefetch;
use crate::types::vector_set::vector::Vector;

/// A write to a page that is shared copies up to this much, or one row.
const MAX_PAGE_BYTES: usize = 64 << 10;
const SCALES_LEN: usize = 2 * size_of::<f32>();
const CACHE_LINE_BYTES: usize = 64;
/// Past this much of a run of bytes, the processor fetches ahead by itself.
const PREFETCHED_BYTES: usize = 512;

/// No page is empty, and all but the last are full.
#[derive(Clone, Default)]
pub struct Rows {
    pages: Vec<Arc<Vec<u8>>>,
    row_len: usize,
    /// A page has 2 to the power of this many rows.
    page_bits: u32,
}

impl Rows {
    pub fn new(vector_len: usize) -> Self {
        let row_len = SCALES_LEN + vector_len;
        let page_bits = (MAX_PAGE_BYTES / row_len).checked_ilog2().unwrap_or(0);
        Self { pages: Vec::new(), row_len, page_bits }
    }

    pub fn row_len(&self) -> usize {
        self.row_len
    }

    #[inline]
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
        let page_len = self.row_len << self.page_bits;
        if self.pages.last().is_none_or(|last| last.len() == page_len) {
            self.pages.push(Arc::default());
        }
        let page = Arc::make_mut(self.pages.last_mut().expect("there is a page with room"));
        if page.capacity() - page.len() < self.row_len {
            // Doubling would leave small sets, which may be many, half empty.
            let rows = 1 + page.len() / self.row_len / 4;
            page.reserve_exact((rows * self.row_len).min(page_len - page.len()));
        }
        page.extend(vector.range.to_ne_bytes());
        page.extend(vector.norm.to_ne_bytes());
        page.extend_from_slice(&vector.bytes);
    }

    /// The last row takes its place.
    pub fn swap_remove(&mut self, slot: Slot) {
        let page = Arc::make_mut(self.pages.last_mut().expect("the slot is in use"));
        let last = Vec::from_iter(page.drain(page.len() - self.row_len..));
        self.pages.pop_if(|page| page.is_empty());
        let (index, start) = self.place(slot);
        if let Some(page) = self.pages.get_mut(index).filter(|page| start < page.len()) {
            Arc::make_mut(page)[start..][..last.len()].copy_from_slice(&last);
        }
    }

    #[inline]
    fn row(&self, slot: Slot) -> &[u8] {
        let (index, start) = self.place(slot);
        &self.pages[index][start..][..self.row_len]
    }

    /// The page of a row, and where in it the row starts.
    #[inline]
    fn place(&self, slot: Slot) -> (usize, usize) {
        let in_page = slot as usize & ((1 << self.page_bits) - 1);
        (slot as usize >> self.page_bits, in_page * self.row_len)
    }
}

#[inline]
pub fn prefetch_lines(start: usize, len: usize) {
    let end = start + len.min(PREFETCHED_BYTES);
    for line in start / CACHE_LINE_BYTES..end.div_ceil(CACHE_LINE_BYTES) {
        prefetch(line * CACHE_LINE_BYTES);
    }
}
