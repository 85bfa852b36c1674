//! A short sequence of strings in one allocation, the form of small collections.
//!
//! ```text
//! short bytes   | length, up to 126 | bytes |
//! longer bytes  | 127 | length u32 | bytes |
//! integer       | 128 + width | 1 to 8 bytes |
//! ```
//!
//! The low bits of a tag are the length of either kind, so a search passes an item with one addition.

use std::ops::Range;

use smallvec::SmallVec;

use super::buffer::Buffer;
use super::element::{Stored, integer_width, is_same, read_integer};
use crate::PackLimits;

const LONG: u8 = 127;
const INTEGER: u8 = 128;

/// No setting keeps more than this in a pack, as in Redis.
const MAX_BYTES: usize = 1 << 30;
/// A collection with a long string stays in its pack up to these sizes; see [`Fit::Outgrown`].
const MAX_OUTGROWN_LEN: usize = 64;
const MAX_OUTGROWN_BYTES: usize = 4096;

/// The form that a collection needs. It never returns to an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Packed,
    /// It has had a string that is too long for Redis's packed form, so it reports the large one. But
    /// a table takes some hundred bytes of its own, and this little is quick to search and to move.
    Outgrown,
    Large,
}

impl Fit {
    /// The form once the collection has `len` elements in `bytes`, and a string `longest` long.
    #[inline]
    pub fn grown(self, len: usize, bytes: usize, longest: usize, limits: PackLimits) -> Self {
        if self == Self::Large || len > limits.max_entries || bytes > MAX_BYTES {
            Self::Large
        } else if self == Self::Packed && longest <= limits.max_value_len {
            Self::Packed
        } else if len <= MAX_OUTGROWN_LEN && bytes <= MAX_OUTGROWN_BYTES {
            Self::Outgrown
        } else {
            Self::Large
        }
    }
}

/// Items on their way into a pack.
pub(super) type Draft = SmallVec<[u8; 512]>;

impl Stored<'_> {
    #[inline]
    pub(super) fn packed_len(self) -> usize {
        match self {
            Self::Integer(value) => 1 + integer_width(value),
            Self::Bytes(bytes) if bytes.len() < LONG.into() => 1 + bytes.len(),
            Self::Bytes(bytes) => 1 + size_of::<u32>() + bytes.len(),
        }
    }

    /// Gives `write` the [`Self::packed_len`] bytes of the item, in pieces.
    #[inline(always)]
    pub(super) fn write_packed(self, mut write: impl FnMut(&[u8])) {
        match self {
            Self::Integer(value) => {
                write(&[INTEGER | integer_width(value) as u8]);
                write(&value.to_le_bytes()[..integer_width(value)]);
            }
            Self::Bytes(bytes) if bytes.len() < LONG.into() => {
                write(&[bytes.len() as u8]);
                write(bytes);
            }
            Self::Bytes(bytes) => {
                write(&[LONG]);
                write(&u32::try_from(bytes.len()).expect("a string is under 4 GiB").to_ne_bytes());
                write(bytes);
            }
        }
    }

    #[inline]
    pub(super) fn append_to(self, draft: &mut Draft) {
        self.write_packed(|part| match part {
            &[byte] => draft.push(byte),
            _ => draft.extend_from_slice(part),
        });
    }
}

/// Puts `items` in place of the bytes in `old`.
#[inline]
pub(super) fn splice(buffer: &mut Buffer, old: Range<usize>, items: &[Stored]) {
    let mut out = buffer.splice(old, items.iter().map(|item| item.packed_len()).sum());
    for item in items {
        item.write_packed(|part| {
            let place = out.split_off_mut(..part.len()).expect("the lengths are the items'");
            place.copy_from_slice(part);
        });
    }
}

/// A walk over packed items.
#[derive(Clone)]
pub(super) struct Items<'a> {
    rest: &'a [u8],
    end: usize,
}

impl<'a> Items<'a> {
    /// The items from `offset` on.
    #[inline]
    pub fn new(bytes: &'a [u8], offset: usize) -> Self {
        Self { rest: &bytes[offset..], end: bytes.len() }
    }

    /// The offset of the item that comes next.
    #[inline]
    pub fn offset(&self) -> usize {
        self.end - self.rest.len()
    }

    /// Whether the next item is an integer, and its bytes.
    #[inline(always)]
    fn next_raw(&mut self) -> Option<(bool, &'a [u8])> {
        let (&tag, mut rest) = self.rest.split_first()?;
        let mut len = usize::from(tag & !INTEGER);
        if tag == LONG {
            // As a branch, the test stays out of the chain of loads that a walk waits for.
            std::hint::cold_path();
            let (length, body) = rest.split_first_chunk().expect("a whole length");
            len = u32::from_ne_bytes(*length) as usize;
            rest = body;
        }
        let (body, rest) = rest.split_at(len);
        self.rest = rest;
        Some((tag >= INTEGER, body))
    }

    /// Passes `count` items without decoding them.
    #[inline]
    pub fn pass(&mut self, count: usize) {
        for _ in 0..count {
            self.next_raw().expect("the pack has that many items");
        }
    }

    /// Searches the first of every `STRIDE` items for `wanted`, which is canonical. Returns the number
    /// of its group and its offset, and stops behind it.
    #[inline]
    pub fn search<const STRIDE: usize>(&mut self, wanted: Stored) -> Option<(usize, usize)> {
        let number;
        let (wants_integer, wanted) = match wanted {
            Stored::Bytes(bytes) => (false, bytes),
            Stored::Integer(value) => {
                number = value.to_le_bytes();
                (true, &number[..integer_width(value)])
            }
        };
        let mut index = 0;
        loop {
            let offset = self.offset();
            let (is_integer, body) = self.next_raw()?;
            if is_same(body, wanted) && is_integer == wants_integer {
                return Some((index, offset));
            }
            self.pass(STRIDE - 1);
            index += 1;
        }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Stored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Stored<'a>> {
        let (is_integer, body) = self.next_raw()?;
        Some(if is_integer { Stored::Integer(read_integer(body)) } else { Stored::Bytes(body) })
    }
}

/// Items and their count. They are addressed by their offset, which holds until the next change.
#[derive(Clone, Default)]
pub(super) struct Pack {
    /// A `u16` with no alignment. Like Redis, only a walk can count more, which takes unusual settings.
    count: [u8; 2],
    bytes: Buffer,
}

impl Pack {
    /// Of the `count` items in a draft.
    pub fn of(draft: &Draft, count: usize) -> Self {
        Self { count: count_bytes(count), bytes: draft[..].into() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match u16::from_ne_bytes(self.count) {
            u16::MAX => self.iter().count(),
            count => count.into(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Also the offset after the last item.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn prefetch(&self) {
        self.bytes.prefetch();
    }

    #[inline]
    pub fn iter(&self) -> Items<'_> {
        Items::new(&self.bytes, 0)
    }

    #[inline]
    pub fn push(&mut self, items: &[Stored]) {
        self.splice(self.bytes.len(), 0, items);
    }

    /// Replaces the `removed` items from `offset` on with `items`.
    #[inline]
    pub fn splice(&mut self, offset: usize, removed: usize, items: &[Stored]) {
        let mut following = Items::new(&self.bytes, offset);
        following.pass(removed);
        let old = offset..following.offset();
        self.count = count_bytes(self.len() - removed + items.len());
        splice(&mut self.bytes, old, items);
    }
}

#[inline]
fn count_bytes(count: usize) -> [u8; 2] {
    u16::try_from(count).unwrap_or(u16::MAX).to_ne_bytes()
}

impl<'a> FromIterator<Stored<'a>> for Pack {
    fn from_iter<I: IntoIterator<Item = Stored<'a>>>(items: I) -> Self {
        let mut draft = Draft::new();
        let count = items.into_iter().map(|item| item.append_to(&mut draft)).count();
        Self::of(&draft, count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(texts: &[Vec<u8>]) -> Vec<Stored<'_>> {
        texts.iter().map(|text| Stored::from(&text[..])).collect()
    }

    #[test]
    fn splices_and_searches_match_a_vector() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut pack = Pack::default();
            let mut model = Vec::<Vec<u8>>::new();
            for _ in 0..50 {
                let index = rng.usize(..=model.len());
                let removed = rng.usize(..=(model.len() - index).min(2));
                // A byte and a small integer can have the same body.
                let text = |_| match rng.u8(..3) {
                    0 => (rng.i64(..) >> rng.u8(..64)).to_string().into_bytes(),
                    1 => rng.u8(..3).to_string().into_bytes(),
                    _ => vec![rng.u8(..3); rng.choice([0, 1, 126, 127, 128, 300]).unwrap()],
                };
                let new: Vec<_> = (0..index % 4).map(text).chain([vec![1]]).collect();
                let mut items = pack.iter();
                items.pass(index);
                pack.splice(items.offset(), removed, &stored(&new));
                model.splice(index..index + removed, new);
                assert!(pack.iter().eq(stored(&model)) && pack.len() == model.len(), "seed {seed}");
                let wanted = rng.choice(&model).unwrap();
                let found = pack.iter().search::<1>(wanted[..].into()).map(|found| found.0);
                assert_eq!(found, model.iter().position(|text| text == wanted), "seed {seed}");
            }
            let built: Pack = stored(&model).into_iter().collect();
            assert!(built.iter().eq(stored(&model)), "seed {seed}");
        }
    }

    #[test]
    fn the_count_is_right_beyond_its_field() {
        let mut pack: Pack = (0..65_534).map(Stored::Integer).collect();
        pack.push(&[Stored::Integer(0); 3]);
        assert_eq!(pack.len(), 65_537);
        pack.splice(0, 4, &[]);
        assert_eq!(pack.len(), 65_533);
    }
}
