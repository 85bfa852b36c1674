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
        let mut cells = first_hashes(item);
        for (row, cell) in (0..self.depth).zip(&mut cells) {
            *cell = row * self.width + *cell % self.width;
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
        let deeper = (LOCATED_ROWS as u32..self.depth)
            .map(move |row| row * width + murmur2::murmur2(item, row) % width);
        cells.iter().copied().take(self.depth as usize).chain(deeper).map(|cell| cell as usize)
    }
}

/// MurmurHash2 with each of the first seeds. Most of its work does not depend on the seed, and the rest
/// is done in vector registers, so all of them cost about as much as two calls of the library's.
#[inline(always)]
fn first_hashes(item: &[u8]) -> [u32; LOCATED_ROWS] {
    const FACTOR: u32 = 0x5bd1_e995;
    let mut hashes: [u32; LOCATED_ROWS] =
        std::array::from_fn(|seed| seed as u32 ^ item.len() as u32);
    let (words, rest) = item.as_chunks();
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(FACTOR);
        let word = (word ^ word >> 24).wrapping_mul(FACTOR);
        for hash in &mut hashes {
            *hash = hash.wrapping_mul(FACTOR) ^ word;
        }
    }
    if !rest.is_empty() {
        let word = rest.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        for hash in &mut hashes {
            *hash = (*hash ^ word).wrapping_mul(FACTOR);
        }
    }
    for hash in &mut hashes {
        *hash = (*hash ^ *hash >> 13).wrapping_mul(FACTOR);
        *hash ^= *hash >> 15;
    }
    hashes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_has_the_cells_that_the_library_gives() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for len in 0..40 {
            let item = Vec::from_iter((0..len).map(|_| rng.u8(..)));
            let grid = Grid::<4>::zeroed(rng.u64(1..5000), rng.u64(1..20)).unwrap();
            let cell =
                |row| (row * grid.width + murmur2::murmur2(&item, row) % grid.width) as usize;
            assert!(grid.cells_of(&grid.locate(&item)).eq((0..grid.depth).map(cell)));
        }
    }
}
