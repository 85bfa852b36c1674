//! A connection's unsent output, and the spare buffers that connections share.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::mem;
use std::ops::Deref;

use bytes::Bytes;

/// The most that one connection sends in a turn, so that a fast reader cannot hold the turn up.
const MAX_SEND_BYTES: usize = 1 << 20;
/// The most pieces that one send takes.
const MAX_SEND_PIECES: usize = 128;
/// A longer tail is set aside, so that a slow reader's output grows and is freed in steps.
pub(crate) const MAX_TAIL_BYTES: usize = 256 << 10;
/// The most memory that a reactor keeps in spare buffers.
pub(crate) const MAX_SPARE_BYTES: usize = 4 << 20;

/// Empty buffers, the most recently used first. A connection has a buffer only while it has
/// output, so idle ones cost nothing and busy ones write to memory that is already in the cache.
#[derive(Default)]
pub(crate) struct Spares {
    buffers: Vec<Vec<u8>>,
    capacity_bytes: usize,
}

impl Spares {
    pub fn capacity_bytes(&self) -> usize {
        self.capacity_bytes
    }

    #[inline]
    pub fn take(&mut self) -> Vec<u8> {
        let buffer = self.buffers.pop().unwrap_or_default();
        self.capacity_bytes -= buffer.capacity();
        buffer
    }

    #[inline]
    pub fn give(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() > 0 && self.capacity_bytes + buffer.capacity() <= MAX_SPARE_BYTES {
            buffer.clear();
            self.capacity_bytes += buffer.capacity();
            self.buffers.push(buffer);
        }
    }
}

#[derive(Debug)]
enum Piece {
    /// A former tail, whose buffer is used again once it is sent.
    Own(Vec<u8>),
    Shared(Bytes),
}

impl Deref for Piece {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Own(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

/// A queue of bytes that never moves them. Nearly always it is just the `tail`, which one send
/// empties. A tail that is long, or was sent in part, joins the `pieces`, as does output that is
/// given by reference.
///
/// ```text
/// pieces: [ sent | unsent ] [ unsent ] …   tail: [ unsent ] <- appended
///                ^ first_sent
/// ```
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    /// None is empty.
    pieces: VecDeque<Piece>,
    first_sent: usize,
    /// The unsent bytes of the pieces.
    pieces_len: usize,
    tail: Vec<u8>,
}

impl Outbox {
    #[inline]
    pub fn tail(&mut self, spares: &mut Spares) -> &mut Vec<u8> {
        if self.tail.len() >= MAX_TAIL_BYTES {
            self.set_tail_aside();
        }
        if self.tail.capacity() == 0 {
            self.tail = spares.take();
        }
        &mut self.tail
    }

    /// Appends bytes without copying them.
    pub fn attach(&mut self, bytes: Bytes) {
        self.set_tail_aside();
        self.push(Piece::Shared(bytes));
    }

    /// A tail with much room to spare stays, and its bytes are copied: a slow reader would otherwise
    /// pin a large buffer for each few bytes between two shared pieces.
    #[cold]
    fn set_tail_aside(&mut self) {
        let piece = if self.tail.len() < self.tail.capacity() / 4 * 3 {
            let copy = Bytes::copy_from_slice(&self.tail);
            self.tail.clear();
            Piece::Shared(copy)
        } else {
            Piece::Own(mem::take(&mut self.tail))
        };
        self.push(piece);
    }

    fn push(&mut self, piece: Piece) {
        if !piece.is_empty() {
            self.pieces_len += piece.len();
            self.pieces.push_back(piece);
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.pieces_len + self.tail.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it has more than the tail, so that [`Self::next_pieces`] may give more than
    /// [`Self::next`].
    #[inline]
    pub fn is_in_pieces(&self) -> bool {
        self.pieces_len > 0
    }

    #[inline]
    pub fn capacity_bytes(&self) -> usize {
        self.pieces_len + self.tail.capacity()
    }

    /// The first bytes that lie together, as many as one send may take.
    #[inline]
    pub fn next(&self) -> &[u8] {
        let bytes = self.pieces.front().map_or(&self.tail[..], |first| &first[self.first_sent..]);
        &bytes[..bytes.len().min(MAX_SEND_BYTES)]
    }

    /// The bytes for one gathering send.
    pub fn next_pieces(&self) -> Vec<IoSlice<'_>> {
        let pieces = self.pieces.iter().map(Deref::deref).chain([&self.tail[..]]);
        let mut skipped = self.first_sent;
        let mut room = MAX_SEND_BYTES;
        let fitting = pieces.take(MAX_SEND_PIECES).map_while(|piece| {
            let unsent = &piece[mem::take(&mut skipped)..];
            let len = unsent.len().min(room);
            room -= len;
            (len > 0).then(|| IoSlice::new(&unsent[..len]))
        });
        fitting.collect()
    }

    /// Removes the first `count` bytes.
    #[inline]
    pub fn consume(&mut self, count: usize, spares: &mut Spares) {
        if count == self.tail.len() && !self.is_in_pieces() {
            spares.give(mem::take(&mut self.tail));
        } else {
            self.consume_pieces(count, spares);
        }
    }

    fn consume_pieces(&mut self, count: usize, spares: &mut Spares) {
        if count > self.pieces_len {
            let tail = mem::take(&mut self.tail);
            self.push(Piece::Own(tail));
        }
        self.pieces_len -= count;
        self.first_sent += count;
        while let Some(sent) = self.pieces.pop_front_if(|first| first.len() <= self.first_sent) {
            self.first_sent -= sent.len();
            if let Piece::Own(buffer) = sent {
                spares.give(buffer);
            }
        }
        if self.is_empty() {
            self.clear(spares);
        }
    }

    #[inline]
    pub fn clear(&mut self, spares: &mut Spares) {
        spares.give(mem::take(self).tail);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_appended_after_a_short_send_follows_the_rest() {
        let (mut outbox, mut spares) = (Outbox::default(), Spares::default());
        outbox.tail(&mut spares).extend(b"abcd");
        outbox.consume(1, &mut spares);
        outbox.tail(&mut spares).extend(b"ef");
        assert_eq!((outbox.len(), outbox.next()), (5, &b"bcd"[..]));
        outbox.consume(3, &mut spares);
        assert_eq!((outbox.len(), outbox.next()), (2, &b"ef"[..]));
    }

    #[test]
    fn shared_pieces_keep_their_place_however_the_sends_are_cut() {
        for step in 1..=9 {
            let (mut outbox, mut spares) = (Outbox::default(), Spares::default());
            outbox.tail(&mut spares).extend(b"ab");
            outbox.attach(Bytes::from_static(b"cde"));
            outbox.attach(Bytes::from_static(b"f"));
            outbox.tail(&mut spares).extend(b"ghi");
            let mut sent = Vec::new();
            while !outbox.is_empty() {
                let pieces = outbox.next_pieces();
                let taken = Vec::from_iter(pieces.iter().flat_map(|it| it.to_vec()).take(step));
                outbox.consume(taken.len(), &mut spares);
                sent.extend(taken);
            }
            assert_eq!(sent, b"abcdefghi");
        }
    }

    #[test]
    fn a_drained_outbox_holds_no_memory_and_only_small_buffers_are_kept() {
        for (size, kept) in [(100, 1), (MAX_SPARE_BYTES + 1, 0)] {
            let (mut outbox, mut spares) = (Outbox::default(), Spares::default());
            outbox.tail(&mut spares).resize(size, 0);
            while !outbox.is_empty() {
                outbox.consume(outbox.next().len(), &mut spares);
            }
            assert_eq!((outbox.capacity_bytes(), spares.buffers.len()), (0, kept));
        }
    }
}
