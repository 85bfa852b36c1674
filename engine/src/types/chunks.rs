//! A long run of bytes that is cheap to copy, and then cheap to change.
//!
//! A snapshot or COPY must not make the next small write pay for the whole value. So the bytes lie in
//! counted chunks: a clone shares them all, and a write copies only the shared chunks that it meets.
//! Every chunk but the last is exactly [`CHUNK_LEN`] long, so an offset is found by division.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

/// Copying one takes a few microseconds, and so does copying the pointers to 512 MiB of them.
pub const CHUNK_LEN: usize = 64 << 10;

/// Nothing may take a weak reference to one: see [`unshared`].
pub(super) type Chunk = Arc<Vec<u8>>;

#[derive(Clone, Default)]
pub struct Chunks {
    /// None is empty.
    chunks: Vec<Chunk>,
    len: usize,
}

impl Chunks {
    /// All whole chunks start as one, so this is quick at any length.
    pub fn zeroed(len: usize) -> Self {
        let zeros = Arc::new(vec![0; CHUNK_LEN.min(len)]);
        let mut chunks = vec![zeros; len / CHUNK_LEN];
        if let rest @ 1.. = len % CHUNK_LEN {
            chunks.push(Arc::new(vec![0; rest]));
        }
        Self { chunks, len }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Counts a shared chunk in full.
    pub fn heap_bytes(&self) -> usize {
        let spare = self.chunks.last().map_or(0, |last| last.capacity() - last.len());
        self.len + spare + self.chunks.capacity() * size_of::<Chunk>()
    }

    #[inline]
    pub fn byte(&self, index: usize) -> u8 {
        self.chunks[index / CHUNK_LEN][index % CHUNK_LEN]
    }

    /// The bytes from `offset` to the end of its chunk.
    #[inline]
    pub fn tail(&self, offset: usize) -> &[u8] {
        &self.chunks[offset / CHUNK_LEN][offset % CHUNK_LEN..]
    }

    #[inline]
    pub fn tail_mut(&mut self, offset: usize) -> &mut [u8] {
        &mut unshared(&mut self.chunks[offset / CHUNK_LEN])[offset % CHUNK_LEN..]
    }

    /// The bytes in `range`, in pieces.
    pub fn read(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        spans(range).map(|(number, within)| &self.chunks[number][within])
    }

    /// Overwrites bytes that exist.
    pub fn write(&mut self, offset: usize, mut bytes: &[u8]) {
        for (number, within) in spans(offset..offset + bytes.len()) {
            let piece = bytes.split_off(..within.len()).expect("the spans add up to the bytes");
            Arc::make_mut(&mut self.chunks[number])[within].copy_from_slice(piece);
        }
    }

    pub fn append(&mut self, tail: &[u8]) {
        let (head, rest) = tail.split_at(tail.len().min(self.room()));
        self.fill_last(head);
        rest.chunks(CHUNK_LEN).for_each(|chunk| self.push(Arc::new(chunk.to_vec())));
    }

    /// Appends zeros, unless the bytes are `len` long already. Unlike [`Self::zeroed`] it allocates
    /// them all, so that `maxmemory` sees them now and not at some later write.
    pub fn pad_to(&mut self, len: usize) {
        self.fill_last(&vec![0; len.saturating_sub(self.len).min(self.room())]);
        while self.len < len {
            self.push(Arc::new(vec![0; CHUNK_LEN.min(len - self.len)]));
        }
    }

    /// Cuts the bytes short, or appends zeros in the manner of [`Self::zeroed`].
    pub fn resize(&mut self, len: usize) {
        if len < self.len {
            self.chunks.truncate(len.div_ceil(CHUNK_LEN));
            if let Some(cut) = self.chunks.get_mut(len / CHUNK_LEN) {
                Arc::make_mut(cut).truncate(len % CHUNK_LEN);
            }
        } else {
            self.pad_to(len.min(self.len + self.room()));
            self.chunks.append(&mut Self::zeroed(len - self.len).chunks);
        }
        self.len = len;
    }

    pub(super) fn as_slice(&self) -> &[Chunk] {
        &self.chunks
    }

    /// Adds a chunk after a full one.
    pub(super) fn push(&mut self, chunk: Chunk) {
        assert!(self.room() == 0 && chunk.len() <= CHUNK_LEN, "only the last chunk is short");
        if !chunk.is_empty() {
            self.len += chunk.len();
            self.chunks.push(chunk);
        }
    }

    /// What the last chunk lacks of being full.
    fn room(&self) -> usize {
        self.len.next_multiple_of(CHUNK_LEN) - self.len
    }

    fn fill_last(&mut self, bytes: &[u8]) {
        if let Some(last) = self.chunks.last_mut().filter(|_| !bytes.is_empty()) {
            let len = last.len() + bytes.len();
            with_room(last, len).extend_from_slice(bytes);
            self.len += bytes.len();
        }
    }
}

/// [`Arc::make_mut`] without its locked instruction, which would make each of a filter's scattered
/// writes wait for the cache miss of the one before.
#[inline(always)]
#[allow(unsafe_code)]
fn unshared(chunk: &mut Chunk) -> &mut Vec<u8> {
    debug_assert_eq!(Arc::weak_count(chunk), 0);
    if Arc::strong_count(chunk) > 1 {
        return Arc::make_mut(chunk);
    }
    // Pairs with the release in the drop of the last other owner, whose reads are then over.
    fence(Ordering::Acquire);
    // SAFETY: this is the only strong reference, it is borrowed mutably, and there is no weak one
    // from which another could be made.
    unsafe { &mut *Arc::as_ptr(chunk).cast_mut() }
}

/// A chunk to change, which has room for `len` bytes. It grows by a quarter at least: appending stays
/// linear, and wastes less than doubling would.
pub(super) fn with_room(chunk: &mut Chunk, len: usize) -> &mut Vec<u8> {
    let bytes = Arc::make_mut(chunk);
    if len > bytes.capacity() {
        let capacity = (bytes.len() + bytes.len() / 4).min(CHUNK_LEN).max(len);
        bytes.reserve_exact(capacity - bytes.len());
    }
    bytes
}

/// The number of each chunk that a range of bytes meets, with the part of it that is in the range.
pub(super) fn spans(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> + Clone {
    let end = if range.is_empty() { 0 } else { range.end.div_ceil(CHUNK_LEN) };
    (range.start / CHUNK_LEN..end).map(move |number| {
        let base = number * CHUNK_LEN;
        (number, range.start.saturating_sub(base)..CHUNK_LEN.min(range.end - base))
    })
}
