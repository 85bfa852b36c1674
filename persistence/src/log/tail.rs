//! The segment that records go to.
//!
//! The first store into a page takes a page fault, and may wait for the file system. So a window of
//! pages ahead of the cursor is made ready on another thread, and those behind it are unmapped.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::record::{HEADER_LEN, SEGMENT_HEADER};
use crate::disk::DiskFile;

/// Pages are made ready this far ahead of the cursor, or an eighth of the segment if that is less.
const MAX_READY_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub struct Tail {
    pub id: u64,
    pub file: Arc<dyn DiskFile>,
    pub capacity: usize,
    pub len: usize,
    /// The bytes before this are durable, or are being made so.
    pub synced_len: usize,
    /// The part of the mapping whose pages are in place.
    pub ready: Range<usize>,
}

impl Tail {
    /// Of a file that holds a segment's header, which is durable.
    pub fn new(id: u64, file: Arc<dyn DiskFile>, capacity: usize) -> Self {
        let len = SEGMENT_HEADER.len();
        Self { id, file, capacity, len, synced_len: len, ready: 0..0 }
    }

    /// The capacity of a segment that can hold `len` bytes of records.
    pub fn capacity_for(len: usize) -> usize {
        SEGMENT_HEADER.len() + len + HEADER_LEN
    }

    /// Whether `len` bytes fit, and an end mark after them.
    #[inline]
    pub fn has_room(&self, len: usize) -> bool {
        self.has_room_at(self.len, len)
    }

    #[inline]
    pub fn has_room_at(&self, offset: usize, len: usize) -> bool {
        offset + len + HEADER_LEN <= self.capacity
    }

    #[inline]
    pub fn store(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.file.store(self.len, parts)?;
        self.len += parts.iter().map(|part| part.len()).sum::<usize>();
        Ok(())
    }

    fn ready_bytes(&self) -> usize {
        MAX_READY_BYTES.min(self.capacity / 8)
    }

    #[inline]
    pub fn wants_pages(&self) -> bool {
        self.ready.end < self.capacity.min(self.len + self.ready_bytes() / 2)
            && self.file.is_mapped()
    }

    /// Moves the window of ready pages to the cursor. Returns what it leaves and what it gains.
    pub fn slide(&mut self) -> (Range<usize>, Range<usize>) {
        let window = self.len..self.capacity.min(self.len + self.ready_bytes());
        let old = std::mem::replace(&mut self.ready, window.clone());
        (old.start..window.start, old.end.max(window.start)..window.end)
    }
}
