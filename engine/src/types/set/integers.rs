//! A small set of integers, sorted, each as wide as the widest that was ever in it.

use crate::types::buffer::Buffer;
use crate::types::element::{integer_width, read_integer};

#[derive(Clone)]
pub(super) struct Integers {
    width: u8,
    bytes: Buffer,
}

impl Default for Integers {
    fn default() -> Self {
        Self { width: 1, bytes: Buffer::default() }
    }
}

impl Integers {
    /// Of values in any order, which may repeat.
    pub fn of(values: &mut [i64]) -> Self {
        // This sort merges runs, and a union of two sorted sets comes as two.
        values.sort();
        let ends = values.first().into_iter().chain(values.last());
        let width = ends.map(|&value| integer_width(value)).max().unwrap_or(1);
        let distinct = values.chunk_by(i64::eq).map(|run| run[0]);
        Self::encoded(distinct.clone(), distinct.count(), width)
    }

    fn encoded(values: impl Iterator<Item = i64>, len: usize, width: usize) -> Self {
        let mut bytes = Buffer::default();
        for (place, value) in bytes.splice(0..0, len * width).chunks_exact_mut(width).zip(values) {
            place.copy_from_slice(&value.to_le_bytes()[..width]);
        }
        Self { width: width as u8, bytes }
    }

    #[inline]
    fn width(&self) -> usize {
        self.width.into()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() / self.width()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn prefetch(&self) {
        self.bytes.prefetch();
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> i64 {
        read_integer(&self.bytes[index * self.width()..][..self.width()])
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = i64> + Clone {
        self.bytes.chunks_exact(self.width()).map(read_integer)
    }

    /// The index of `value`, or else where it belongs.
    pub fn search(&self, value: i64) -> Result<usize, usize> {
        /// With the width known, a step is one load and no branch.
        fn at_width<const WIDTH: usize>(bytes: &[u8], value: i64) -> Result<usize, usize> {
            let (items, _) = bytes.as_chunks::<WIDTH>();
            items.binary_search_by_key(&value, |item| read_integer(item))
        }
        match self.width {
            1 => at_width::<1>(&self.bytes, value),
            2 => at_width::<2>(&self.bytes, value),
            3 => at_width::<3>(&self.bytes, value),
            4 => at_width::<4>(&self.bytes, value),
            5 => at_width::<5>(&self.bytes, value),
            6 => at_width::<6>(&self.bytes, value),
            7 => at_width::<7>(&self.bytes, value),
            _ => at_width::<8>(&self.bytes, value),
        }
    }

    /// Adds `value` where [`Self::search`] says that it belongs.
    pub fn insert(&mut self, index: usize, value: i64) {
        if integer_width(value) > self.width() {
            *self = Self::encoded(self.iter(), self.len(), integer_width(value));
        }
        let width = self.width();
        let place = self.bytes.splice(index * width..index * width, width);
        place.copy_from_slice(&value.to_le_bytes()[..width]);
    }

    pub fn remove(&mut self, index: usize) {
        let width = self.width();
        self.bytes.splice(index * width..(index + 1) * width, 0);
    }
}
