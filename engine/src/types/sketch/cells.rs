//! A run of bytes that is read and changed a few at a time, at scattered places.
//!
//! Most sketches are small, and one request visits several of their cells. So up to a chunk's length
//! they lie in one allocation of their own, which takes no pointer chase to read and no atomic
//! operation to change. Longer runs are shared [`Chunks`], whose memory is taken as they are written.

use std::ops::Range;

use crate::table::prefetch;
use crate::types::extension::Encoder;
use crate::types::{CHUNK_LEN, Chunks};

#[derive(Clone)]
pub enum Cells {
    Own(Box<[u8]>),
    Shared(Box<Chunks>),
}

impl Default for Cells {
    fn default() -> Self {
        Self::Own(Box::default())
    }
}

impl Cells {
    pub fn zeroed(len: usize) -> Self {
        match len {
            ..=CHUNK_LEN => Self::Own(vec![0; len].into()),
            _ => Self::Shared(Box::new(Chunks::zeroed(len))),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Own(bytes) => bytes.len(),
            Self::Shared(chunks) => chunks.len(),
        }
    }

    /// Cuts the run short, or appends zeros.
    pub fn resize(&mut self, len: usize) {
        match self {
            Self::Own(bytes) if len <= CHUNK_LEN => {
                let mut resized = std::mem::take(bytes).into_vec();
                resized.reserve_exact(len.saturating_sub(resized.len()));
                resized.resize(len, 0);
                *bytes = resized.into();
            }
            Self::Shared(chunks) if len > CHUNK_LEN => chunks.resize(len),
            _ => {
                let mut resized = Self::zeroed(len);
                resized.write(0, &self.tail(0)[..len.min(self.len())]);
                *self = resized;
            }
        }
    }

    /// The bytes from `offset` to the next multiple of [`CHUNK_LEN`], or to the end.
    #[inline]
    pub fn tail(&self, offset: usize) -> &[u8] {
        match self {
            Self::Own(bytes) => &bytes[offset..],
            Self::Shared(chunks) => chunks.tail(offset),
        }
    }

    /// Cell `index` of a run of cells of `N` bytes, which is a power of two.
    #[inline]
    pub fn get<const N: usize>(&self, index: usize) -> [u8; N] {
        *self.tail(index * N).first_chunk().expect("no cell lies in two chunks")
    }

    #[inline]
    pub fn get_mut<const N: usize>(&mut self, index: usize) -> &mut [u8; N] {
        let tail = match self {
            Self::Own(bytes) => &mut bytes[index * N..],
            Self::Shared(chunks) => chunks.tail_mut(index * N),
        };
        tail.first_chunk_mut().expect("no cell lies in two chunks")
    }

    /// Whether it is too long to be likely in the processor's cache.
    #[inline]
    pub fn is_long(&self) -> bool {
        self.len() > 16 * CHUNK_LEN
    }

    #[inline]
    pub fn prefetch(&self, offset: usize) {
        prefetch(self.tail(offset).as_ptr().addr());
    }

    /// The bytes in `range`, in pieces that end where [`Self::tail`] does.
    #[inline]
    pub fn read(&self, mut range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || {
            let tail = (!range.is_empty()).then(|| self.tail(range.start))?;
            let piece = &tail[..tail.len().min(range.len())];
            range.start += piece.len();
            Some(piece)
        })
    }

    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.read(0..self.len())
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        match self {
            Self::Own(own) => own[offset..][..bytes.len()].copy_from_slice(bytes),
            Self::Shared(chunks) => chunks.write(offset, bytes),
        }
    }

    /// Writes all of it as one string.
    pub fn save(&self, out: &mut dyn Encoder) {
        out.string_of_parts(self.len(), &mut self.pieces());
    }
}
