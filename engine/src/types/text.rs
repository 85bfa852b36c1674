//! Strings that are long, or that have been changed in place, and a view of any string.
//!
//! Other strings lie in their [`crate::Entry`]. A [`Text`] is counted, so that a snapshot, a copy or a
//! reply can keep it without copying it. Beyond one chunk it is [`Chunks`], so that the next write
//! does not copy all of it either. No code may therefore take a string for one slice.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use pinion_resp::Reply;

use super::chunks::{Chunk, spans, with_room};
use super::{CHUNK_LEN, Chunks, Contents};

/// A shorter string is a few hundred chunks, and freeing them on the spot lets the next write reuse them.
const SLOW_TO_FREE_LEN: usize = 32 << 20;

#[derive(Clone)]
pub struct Text(Form);

/// With a tag of one byte, a [`super::Value`] can lay any other type over the other 15.
#[derive(Clone)]
#[repr(u8)]
enum Form {
    /// At most [`CHUNK_LEN`] bytes.
    Whole(Chunk),
    /// More than that.
    Chunked(Arc<Chunks>),
}

impl Default for Text {
    fn default() -> Self {
        Self(Form::Whole(Chunk::default()))
    }
}

impl Text {
    /// A string of these parts, all but the last of which are [`CHUNK_LEN`] long.
    pub fn from_chunks(parts: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let mut chunks = Chunks::default();
        parts.into_iter().for_each(|part| chunks.push(Arc::new(part)));
        match chunks.as_slice() {
            [] => Self::default(),
            [only] => Self(Form::Whole(only.clone())),
            _ => Self(Form::Chunked(Arc::new(chunks))),
        }
    }

    #[inline]
    pub fn view(&self) -> TextRef<'_> {
        TextRef::Shared(self)
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Whole(bytes) => bytes.len(),
            Form::Chunked(chunks) => chunks.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn chunks(&self) -> &[Chunk] {
        match &self.0 {
            Form::Whole(bytes) => std::slice::from_ref(bytes),
            Form::Chunked(chunks) => chunks.as_slice(),
        }
    }

    #[inline(never)]
    fn reply(&self, range: Range<usize>, reply: &mut Reply) {
        reply.bulk_of_pieces(range.len(), self.pieces(range));
    }

    /// The bytes in `range`, as references that outlast any change to the string.
    pub fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = Bytes> {
        struct Owner(Chunk);

        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        let chunks = self.chunks();
        spans(range)
            .map(|(number, within)| Bytes::from_owner(Owner(chunks[number].clone())).slice(within))
    }

    /// The bytes of a string that has only one chunk, and which the caller keeps that short.
    pub fn short_mut(&mut self) -> Option<&mut Vec<u8>> {
        match &mut self.0 {
            Form::Whole(bytes) => Some(Arc::make_mut(bytes)),
            Form::Chunked(_) => None,
        }
    }

    /// Appends zeros, unless the string is `len` long already.
    pub fn pad_to(&mut self, len: usize) {
        if len <= self.len() {
            return;
        }
        match &mut self.0 {
            Form::Whole(bytes) if len <= CHUNK_LEN => with_room(bytes, len).resize(len, 0),
            _ => self.chunked().pad_to(len),
        }
    }

    /// Overwrites the bytes from `offset` on, after padding the string to hold `part`.
    pub fn write(&mut self, offset: usize, part: &[u8]) {
        let end = offset + part.len();
        self.pad_to(end);
        match &mut self.0 {
            Form::Whole(bytes) => Arc::make_mut(bytes)[offset..end].copy_from_slice(part),
            Form::Chunked(chunks) => Arc::make_mut(chunks).write(offset, part),
        }
    }

    pub fn append(&mut self, tail: &[u8]) {
        let len = self.len() + tail.len();
        match &mut self.0 {
            Form::Whole(bytes) if len <= CHUNK_LEN => with_room(bytes, len).extend_from_slice(tail),
            _ => self.chunked().append(tail),
        }
    }

    /// The chunks of a string that is, or is about to be, longer than one.
    fn chunked(&mut self) -> &mut Chunks {
        if let Form::Whole(bytes) = &mut self.0 {
            let mut chunks = Chunks::default();
            chunks.push(std::mem::take(bytes));
            self.0 = Form::Chunked(Arc::new(chunks));
        }
        let Form::Chunked(chunks) = &mut self.0 else { unreachable!("it was just converted") };
        Arc::make_mut(chunks)
    }
}

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        if bytes.len() <= CHUNK_LEN {
            return Self(Form::Whole(Arc::new(bytes.to_vec())));
        }
        Self::from_chunks(bytes.chunks(CHUNK_LEN).map(<[u8]>::to_vec))
    }
}

impl Contents for Text {
    fn is_vacant(&self) -> bool {
        false
    }

    fn is_slow_to_free(&self) -> bool {
        self.len() >= SLOW_TO_FREE_LEN
    }

    fn heap_bytes(&self, _samples: usize) -> usize {
        let counted_vector = 2 * size_of::<usize>() + size_of::<Vec<u8>>();
        counted_vector * self.chunks().len()
            + match &self.0 {
                Form::Whole(bytes) => bytes.capacity(),
                Form::Chunked(chunks) => chunks.heap_bytes(),
            }
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }
}

/// A string, wherever it lies.
#[derive(Clone, Copy)]
pub enum TextRef<'a> {
    /// At most [`CHUNK_LEN`] bytes.
    Inline(&'a [u8]),
    Shared(&'a Text),
}

impl Default for TextRef<'_> {
    fn default() -> Self {
        Self::Inline(&[])
    }
}

impl<'a> TextRef<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len(),
            Self::Shared(text) => text.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The bytes from `number * CHUNK_LEN` to the next such offset, as far as there are any.
    #[inline]
    pub fn chunk(self, number: usize) -> &'a [u8] {
        match self {
            Self::Inline(bytes) if number == 0 => bytes,
            Self::Inline(_) => &[],
            Self::Shared(text) => text.chunks().get(number).map_or(&[], |chunk| chunk),
        }
    }

    /// The first chunk. That is all of any number, lock or HyperLogLog, and too long to be one if the
    /// string goes on.
    #[inline]
    pub fn head(self) -> &'a [u8] {
        self.chunk(0)
    }

    /// A byte, or zero past the end.
    #[inline]
    pub fn byte(self, index: usize) -> u8 {
        self.chunk(index / CHUNK_LEN).get(index % CHUNK_LEN).copied().unwrap_or(0)
    }

    /// The bytes in `range`, split where chunks end.
    pub fn slices(self, range: Range<usize>) -> impl Iterator<Item = &'a [u8]> + Clone {
        spans(range).map(move |(number, within)| &self.chunk(number)[within])
    }

    /// All of the bytes, split where chunks end.
    pub fn all_slices(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        self.slices(0..self.len())
    }

    /// One slice, which for a long string is a copy of all of it.
    pub fn joined(self) -> Cow<'a, [u8]> {
        if self.len() <= CHUNK_LEN {
            return self.head().into();
        }
        self.all_slices().collect::<Vec<_>>().concat().into()
    }

    pub fn equals(self, other: &[u8]) -> bool {
        self.len() == other.len() && self.all_slices().eq(other.chunks(CHUNK_LEN))
    }

    /// Writes the bytes in `range` as a bulk string.
    #[inline(always)]
    pub fn reply(self, range: Range<usize>, reply: &mut Reply) {
        match self {
            Self::Inline(bytes) => reply.bulk(&bytes[range]),
            Self::Shared(text) => text.reply(range, reply),
        }
    }

    /// Writes a whole string, or null.
    #[inline(always)]
    pub fn reply_or_null(text: Option<Self>, reply: &mut Reply) {
        match text {
            Some(text) => text.reply(0..text.len(), reply),
            None => reply.null(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_follows_a_vector_across_chunks_and_leaves_its_copies_alone() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let near_edge = |rng: &mut fastrand::Rng| {
                (rng.usize(..3) * CHUNK_LEN + rng.usize(..5)).saturating_sub(2)
            };
            let mut model = vec![1; near_edge(&mut rng)];
            let mut text = Text::from(&model[..]);
            for _ in 0..6 {
                let (copy, copied) = (text.clone(), model.clone());
                let (offset, part) = (near_edge(&mut rng), vec![rng.u8(..); near_edge(&mut rng)]);
                if rng.bool() {
                    text.append(&part);
                    model.extend(&part);
                } else {
                    text.write(offset, &part);
                    model.resize(model.len().max(offset + part.len()), 0);
                    model[offset..][..part.len()].copy_from_slice(&part);
                }
                assert!(text.view().equals(&model) && copy.view().equals(&copied), "seed {seed}");
                let range = offset.min(model.len() / 2)..model.len();
                let pieces: Vec<_> = text.pieces(range.clone()).collect();
                assert!(pieces.concat() == model[range], "seed {seed}");
            }
        }
    }
}
