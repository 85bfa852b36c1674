//! A list of several chunks.

use std::collections::VecDeque;
use std::ops::Range;

use super::chunk::Chunk;
use super::encoding::Run;
use super::{ChunkLimits, End};
use crate::types::Stored;

/// No chunk is empty. One that is beyond the limits holds a single element, unless they were lowered.
#[derive(Clone)]
pub(super) struct Chain {
    pub chunks: VecDeque<Chunk>,
    pub len: usize,
    /// Those of the latest addition.
    pub limits: ChunkLimits,
}

impl Chain {
    pub fn new(Run { bytes, len }: Run, limits: ChunkLimits) -> Self {
        let first = (len > 0).then(|| Chunk::join(&[bytes], len, 0, End::Back));
        Self { chunks: first.into_iter().collect(), len, limits }
    }

    #[inline]
    fn chunk_at(&mut self, end: End) -> Option<&mut Chunk> {
        match end {
            End::Front => self.chunks.front_mut(),
            End::Back => self.chunks.back_mut(),
        }
    }

    fn attach(&mut self, end: End, chunk: Chunk) {
        match end {
            End::Front => self.chunks.push_front(chunk),
            End::Back => self.chunks.push_back(chunk),
        }
    }

    fn detach(&mut self, end: End) -> Option<Chunk> {
        match end {
            End::Front => self.chunks.pop_front(),
            End::Back => self.chunks.pop_back(),
        }
    }

    /// The chunk that holds the element at `index`, and the element's index in it.
    pub fn locate(&self, index: usize) -> (usize, usize) {
        if index < self.len / 2 {
            let mut end = 0;
            for (number, chunk) in self.chunks.iter().enumerate() {
                end += chunk.len();
                if index < end {
                    return (number, index - (end - chunk.len()));
                }
            }
        } else {
            let mut start = self.len;
            for (number, chunk) in self.chunks.iter().enumerate().rev() {
                start -= chunk.len();
                if index >= start {
                    return (number, index - start);
                }
            }
        }
        unreachable!("the index is in the list")
    }

    #[inline]
    pub fn push(&mut self, end: End, element: Stored) {
        let limits = self.limits;
        // Spare room is in proportion to the list, but only as much as can be filled.
        let share = self.chunks.len().saturating_sub(1) * (limits.max_bytes / 16);
        let spare = |bytes: usize| (share + bytes / 8).min(limits.max_bytes.saturating_sub(bytes));
        self.len += 1;
        if let Some(chunk) = self.chunk_at(end) {
            let bytes = chunk.bytes().len() + element.encoded_len();
            if limits.allow(chunk.len() + 1, bytes) {
                return chunk.push(end, element, spare(bytes));
            }
            chunk.shrink(chunk.bytes().len() / 32);
        }
        self.attach(end, Chunk::of(element));
    }

    /// Removes `count` elements from one end.
    #[inline]
    pub fn remove(&mut self, end: End, mut count: usize) {
        self.len -= count;
        while count > 0 {
            let chunk = self.chunk_at(end).expect("the list has that many");
            if count < chunk.len() {
                return chunk.remove(end, count);
            }
            count -= chunk.len();
            self.detach(end);
            self.shrink_directory();
        }
    }

    /// Puts `element` before the one at `index` or, if `removed` is 1, in its place.
    pub fn splice(&mut self, index: usize, removed: usize, element: Stored) {
        let (number, index) = self.locate(index);
        self.len = self.len + 1 - removed;
        let chunk = &mut self.chunks[number];
        let old = chunk.run().extent(index, removed);
        let bytes = chunk.bytes().len() - old.len() + element.encoded_len();
        if self.limits.allow(chunk.len() + 1 - removed, bytes) {
            chunk.splice(old, removed, element);
            return chunk.shrink_if_sparse();
        }
        let part = |bytes: &[u8], len| Chunk::join(&[bytes], len, 0, End::Back);
        let before = part(&chunk.bytes()[..old.start], index);
        let after = part(&chunk.bytes()[old.end..], chunk.len() - index - removed);
        *chunk = before;
        self.chunks.insert(number + 1, Chunk::of(element));
        self.chunks.insert(number + 2, after);
        self.compact(number..number + 3);
    }

    /// Removes up to `limit` elements that equal `unwanted`, starting at `end`. Returns how many.
    pub fn remove_equal(&mut self, unwanted: Stored, end: End, limit: usize) -> usize {
        let (mut removed, mut changed) = (0, None::<Range<usize>>);
        for step in 0..self.chunks.len() {
            let number = if end == End::Front { step } else { self.chunks.len() - 1 - step };
            match self.chunks[number].remove_equal(unwanted, end, limit - removed) {
                0 => continue,
                count => removed += count,
            }
            let span = changed.get_or_insert(number..number);
            *span = span.start.min(number)..span.end.max(number + 1);
            if removed == limit {
                break;
            }
        }
        self.len -= removed;
        changed.into_iter().for_each(|span| self.compact(span));
        removed
    }

    /// Drops the empty chunks in `changed`, and merges what fits together there and next to it.
    fn compact(&mut self, changed: Range<usize>) {
        let span = changed.start.saturating_sub(1)..self.chunks.len().min(changed.end + 1);
        let (mut written, mut next) = (span.start, span.start);
        while next < span.end {
            let (first, mut len, mut bytes) = (next, 0, 0);
            for chunk in self.chunks.range(first..span.end) {
                let joined = (len + chunk.len(), bytes + chunk.bytes().len());
                if len > 0 && !self.limits.allow(joined.0, joined.1) {
                    break;
                }
                ((len, bytes), next) = (joined, next + 1);
            }
            if next - first > 1 {
                let parts: Vec<_> = self.chunks.range(first..next).map(Chunk::bytes).collect();
                self.chunks[first] = Chunk::join(&parts, len, 0, End::Back);
            }
            self.chunks.swap(written, first);
            written += usize::from(len > 0);
        }
        self.chunks.drain(written..span.end);
        self.shrink_directory();
    }

    fn shrink_directory(&mut self) {
        if self.chunks.capacity() > 4 * self.chunks.len() + 8 {
            self.chunks.shrink_to(2 * self.chunks.len());
        }
    }
}
