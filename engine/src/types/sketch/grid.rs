//! Rows of cells, in each of which an item has one cell, by a hash whose seed is the row's number.

use super::{Cells, MAX_BYTES};

/// The most rows. Every item is hashed once for each.
const MAX_DEPTH: u64 = 1 << 16;
/// How many of an item's cells are found ahead. Few grids are deeper.
const LOCATED_ROWS: usize = 8;

/// A cell has `N` bytes, which is a power of two.
#[derive(Clone, Default)]
pub struct Grid<const N: usize> {
    pub cells: Cells,
    pub width: u32,
    pub depth: u32,
}

/// An item, with its cells in the first rows of a grid.
#[derive(Clone, Copy, Default)]
pub struct Located<'a> {
    pub item: &'a [u8],
    cells: [u32; LOCATED_ROWS],
}

impl<const N: usize> Grid<N> {
    /// The bytes of `width` times `depth` cells, unless they are too many.
    pub fn byte_len(width: u64, depth: u64) -> Option<usize> {
        let bytes = width.checked_mul(depth)?.checked_mul(N as u64)?;
        usize::try_from(bytes).ok().filter(|&bytes| bytes <= MAX_BYTES)
    }

    /// `None` if it would have no cells, or too many.
    pub fn zeroed(width: u64, depth: u64) -> Option<Self> {
        let len = Self::byte_len(width, depth).filter(|&len| len > 0 && depth <= MAX_DEPTH)?;
        Some(Self { cells: Cells::zeroed(len), width: width as u32, depth: depth as u32 })
    }

    /// Finds an item's first cells, and starts loading them.
    #[inline(always)]
    pub fn locate<'a>(&self, item: &'a [u8]) -> Located<'a> {
        let mut cells = [0; LOCATED_ROWS];
        for (row, cell) in (0..self.depth).zip(&mut cells) {
            *cell = cell_in(row, self.width, item);
            self.cells.prefetch(*cell as usize * N);
        }
        Located { item, cells }
    }

    /// Starts loading an item's cells, if they are so unlikely to be cached that hashing it twice pays.
    #[inline]
    pub fn prefetch(&self, item: &[u8]) {
        if self.cells.is_long() {
            self.locate(item);
        }
    }

    /// The number of an item's cell in each row, for [`Cells::get`].
    #[inline(always)]
    pub fn cells_of<'a>(&self, located: &'a Located) -> impl Iterator<Item = usize> + use<'a, N> {
        let width = self.width;
        let item: &'a [u8] = located.item;
        let cells = &located.cells;
        let deeper = (LOCATED_ROWS as u32..self.depth).map(move |row| cell_in(row, width, item));
        cells.iter().copied().take(self.depth as usize).chain(deeper).map(|cell| cell as usize)
    }
}

#[inline(always)]
fn cell_in(row: u32, width: u32, item: &[u8]) -> u32 {
    row * width + murmur2::murmur2(item, row) % width
}
