//! How list elements are laid out. Each reads the same from either end.
//!
//! ```text
//! short bytes   | length, up to 245 | bytes | length |
//! integer       | 245 + width | 1 to 8 bytes | 245 + width |
//! longer bytes  | 254 | length u16 | bytes | length u16 | 254 |
//! the longest   | 255 | length u32 | bytes | length u32 | 255 |
//! ```

use std::ops::Range;

use smallvec::SmallVec;

use super::End;
use crate::types::element::{Stored, integer_width, is_same, read_integer};

const MAX_SHORT: u8 = 245;
const MEDIUM: u8 = 254;
const LONG: u8 = 255;

/// The bytes at each end of an element with this tag.
#[inline]
fn frame_len(tag: u8) -> usize {
    match tag {
        MEDIUM => 1 + size_of::<u16>(),
        LONG => 1 + size_of::<u32>(),
        _ => 1,
    }
}

/// The bytes between the frames. `length` is the part of a frame that is not the tag.
#[inline]
fn body_len(tag: u8, length: &[u8]) -> usize {
    match tag {
        ..=MAX_SHORT => tag.into(),
        MEDIUM.. => length.iter().rfold(0, |high, &byte| high << 8 | usize::from(byte)),
        _ => (tag - MAX_SHORT).into(),
    }
}

impl<'a> Stored<'a> {
    /// The tag and the length of the body.
    #[inline]
    fn shape(self) -> (u8, usize) {
        match self {
            Self::Integer(value) => (MAX_SHORT + integer_width(value) as u8, integer_width(value)),
            Self::Bytes(bytes) => match bytes.len() {
                len if len <= MAX_SHORT.into() => (len as u8, len),
                len if len <= u16::MAX.into() => (MEDIUM, len),
                len => (LONG, len),
            },
        }
    }

    #[inline]
    pub(super) fn encoded_len(self) -> usize {
        let (tag, len) = self.shape();
        len + 2 * frame_len(tag)
    }

    /// Fills `out`, which is [`Self::encoded_len`] long.
    #[inline]
    pub(super) fn encode(self, out: &mut [u8]) {
        let (tag, len) = self.shape();
        let (frame, last) = (frame_len(tag), out.len() - 1);
        (out[0], out[last]) = (tag, tag);
        if frame > 1 {
            let length = u32::try_from(len).expect("an element is under 4 GiB").to_le_bytes();
            out[1..frame].copy_from_slice(&length[..frame - 1]);
            out[frame + len..last].copy_from_slice(&length[..frame - 1]);
        }
        let body = &mut out[frame..frame + len];
        match self {
            Self::Bytes(bytes) => body.copy_from_slice(bytes),
            Self::Integer(value) => body.copy_from_slice(&value.to_le_bytes()[..len]),
        }
    }

    #[inline(always)]
    fn decode(tag: u8, body: &'a [u8]) -> Self {
        match tag {
            ..=MAX_SHORT | MEDIUM.. => Self::Bytes(body),
            _ => Self::Integer(read_integer(body)),
        }
    }
}

/// A run of whole elements. As an iterator it shrinks from either end.
#[derive(Clone, Copy, Default)]
pub(super) struct Run<'a> {
    pub bytes: &'a [u8],
    pub len: usize,
}

impl<'a> Run<'a> {
    /// Takes the element at one end, and returns its tag and its body.
    #[inline(always)]
    fn take_raw(&mut self, end: End) -> Option<(u8, &'a [u8])> {
        let tag = *if end == End::Front { self.bytes.first() } else { self.bytes.last() }?;
        // A branch for each kind of tag leaves a walk one load and one addition to wait for.
        let body = match tag {
            ..=MAX_SHORT => self.take_framed(end, 1, tag.into()),
            MEDIUM.. => {
                let frame = frame_len(tag);
                let length = match end {
                    End::Front => &self.bytes[1..frame],
                    End::Back => &self.bytes[self.bytes.len() - frame..self.bytes.len() - 1],
                };
                self.take_framed(end, frame, body_len(tag, length))
            }
            _ => self.take_framed(end, 1, body_len(tag, &[])),
        };
        Some((tag, body))
    }

    #[inline(always)]
    fn take_framed(&mut self, end: End, frame: usize, body_len: usize) -> &'a [u8] {
        let size = body_len + 2 * frame;
        let element = match end {
            End::Front => self.bytes.split_off(..size),
            End::Back => self.bytes.split_off(self.bytes.len() - size..),
        };
        self.len -= 1;
        &element.expect("a whole element")[frame..frame + body_len]
    }

    /// Takes `count` elements from one end without decoding them.
    #[inline(always)]
    fn pass(&mut self, end: End, count: usize) {
        for _ in 0..count {
            self.take_raw(end);
        }
    }

    /// Where the element at `index` starts, or the run ends.
    #[inline]
    pub fn offset_of(mut self, index: usize) -> usize {
        let total = self.bytes.len();
        if index <= self.len / 2 {
            self.pass(End::Front, index);
            total - self.bytes.len()
        } else {
            self.pass(End::Back, self.len - index);
            self.bytes.len()
        }
    }

    /// The elements from `index` on.
    #[inline]
    pub fn starting_at(self, index: usize) -> Self {
        Self { bytes: &self.bytes[self.offset_of(index)..], len: self.len - index }
    }

    /// Where the `count` elements from `index` on lie.
    #[inline]
    pub fn extent(self, index: usize, count: usize) -> Range<usize> {
        let rest = self.starting_at(index);
        let start = self.bytes.len() - rest.bytes.len();
        start..start + rest.offset_of(count)
    }

    /// Where the `count` elements at one end lie.
    #[inline]
    pub fn extent_at(self, end: End, count: usize) -> Range<usize> {
        match end {
            End::Front => 0..self.offset_of(count),
            End::Back => self.offset_of(self.len - count)..self.bytes.len(),
        }
    }

    /// Takes up to `limit` elements from one end, and stops after one that equals `wanted`. Returns
    /// whether it met one.
    #[inline]
    pub fn seek(&mut self, wanted: Stored, end: End, limit: usize) -> bool {
        let (wanted_tag, len) = wanted.shape();
        let number;
        let wanted = match wanted {
            Stored::Bytes(bytes) => bytes,
            Stored::Integer(value) => {
                number = value.to_le_bytes();
                &number[..len]
            }
        };
        let is_wanted = |(tag, body): (u8, &[u8])| tag == wanted_tag && is_same(body, wanted);
        let mut steps = 0..limit.min(self.len);
        let mut rest = *self;
        let is_met = match end {
            End::Front => steps.any(|_| rest.take_raw(End::Front).is_some_and(is_wanted)),
            End::Back => steps.any(|_| rest.take_raw(End::Back).is_some_and(is_wanted)),
        };
        *self = rest;
        is_met
    }

    /// In rising order, where up to `limit` elements that equal `wanted` start: the first from `end`.
    pub fn offsets_of(mut self, wanted: Stored, end: End, limit: usize) -> SmallVec<[usize; 4]> {
        let total = self.bytes.len();
        let mut offsets = SmallVec::new();
        while offsets.len() < limit && self.seek(wanted, end, usize::MAX) {
            offsets.push(match end {
                End::Front => total - self.bytes.len() - wanted.encoded_len(),
                End::Back => self.bytes.len(),
            });
        }
        if end == End::Back {
            offsets.reverse();
        }
        offsets
    }
}

impl<'a> Iterator for Run<'a> {
    type Item = Stored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Stored<'a>> {
        self.take_raw(End::Front).map(|(tag, body)| Stored::decode(tag, body))
    }
}

impl<'a> DoubleEndedIterator for Run<'a> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Stored<'a>> {
        self.take_raw(End::Back).map(|(tag, body)| Stored::decode(tag, body))
    }
}

/// Closes the gaps of `size` bytes at the rising `offsets`, and returns how many bytes are left.
pub(super) fn cut(bytes: &mut [u8], offsets: &[usize], size: usize) -> usize {
    for (earlier, &offset) in offsets.iter().enumerate() {
        let next = offsets.get(earlier + 1).copied().unwrap_or(bytes.len());
        bytes.copy_within(offset + size..next, offset - earlier * size);
    }
    bytes.len() - offsets.len() * size
}
