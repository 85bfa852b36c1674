//! The List type: one run of packed elements, or a deque of chunks of them.

mod chain;
mod chunk;
mod encoding;
mod single;
#[cfg(test)]
mod tests;

use std::ops::Range;

use chain::Chain;
use chunk::Chunk;
use either::Either;
use encoding::Run;
use single::Single;

use super::buffer::Boxed;
use super::{Contents, Element, Stored};
use crate::Settings;
use crate::table::Pass;

/// A list with more chunks than this is freed off the data cores.
const CHUNKS_SLOW_TO_FREE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

/// How much one chunk may hold. Methods that take this also take `&Settings`.
#[derive(Clone, Copy, Debug)]
pub struct ChunkLimits {
    max_len: usize,
    max_bytes: usize,
}

impl From<&Settings> for ChunkLimits {
    #[inline]
    fn from(settings: &Settings) -> Self {
        let (max_len, allocation) = match settings.list_max_listpack_size {
            len @ 0.. => (len.max(1) as usize, 8192),
            class => (usize::MAX, 2048 << class.unsigned_abs().min(5)),
        };
        Self { max_len, max_bytes: allocation - chunk::OVERHEAD }
    }
}

impl ChunkLimits {
    #[inline]
    fn allow(self, len: usize, bytes: usize) -> bool {
        len <= self.max_len && bytes <= self.max_bytes
    }
}

#[derive(Clone)]
enum Form {
    Single(Single),
    Chained(Boxed<Chain>),
}

#[derive(Clone)]
pub struct List(Form);

impl Default for List {
    fn default() -> Self {
        Self(Form::Single(Single::default()))
    }
}

impl List {
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Single(single) => single.len(),
            Form::Chained(chain) => chain.len,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Element<'_>> + Clone {
        self.runs_from(0).flatten().map(Stored::text)
    }

    /// The elements at `indexes`, which are in the list.
    #[inline]
    pub fn stored(&self, indexes: Range<usize>) -> impl Iterator<Item = Stored<'_>> {
        let (number, index) = match &self.0 {
            _ if indexes.is_empty() => (0, 0),
            Form::Single(_) => (0, indexes.start),
            Form::Chained(chain) => chain.locate(indexes.start),
        };
        let mut runs = self.runs_from(number);
        let mut run = runs.next().unwrap_or_default().starting_at(index);
        indexes.map(
            #[inline(always)]
            move |_| {
                if run.len == 0 {
                    run = runs.next().unwrap_or_default();
                }
                run.next().expect("the index is in the list")
            },
        )
    }

    /// The texts of [`Self::stored`].
    pub fn range(&self, indexes: Range<usize>) -> impl Iterator<Item = Element<'_>> {
        self.stored(indexes).map(Stored::text)
    }

    /// The element at one end.
    #[inline]
    pub fn peek(&self, end: End) -> Option<Element<'_>> {
        let element = match end {
            End::Front => self.runs_from(0).next()?.next(),
            End::Back => self.runs_from(0).next_back()?.next_back(),
        };
        element.map(Stored::text)
    }

    /// The indexes of the elements that equal `wanted`, among the first `limit` from `end`.
    pub fn indexes_of(&self, wanted: &[u8], end: End, limit: usize) -> impl Iterator<Item = usize> {
        let wanted = Stored::from(wanted);
        let mut runs = self.runs_from(0);
        let mut run = Run::default();
        let mut passed = 0;
        std::iter::from_fn(move || {
            while passed < limit {
                if run.len == 0 {
                    run = if end == End::Front { runs.next() } else { runs.next_back() }?;
                }
                let len = run.len;
                let is_met = run.seek(wanted, end, limit - passed);
                passed += len - run.len;
                if is_met {
                    return Some(if end == End::Front { passed - 1 } else { self.len() - passed });
                }
            }
            None
        })
    }

    pub fn push_back(&mut self, element: &[u8], limits: impl Into<ChunkLimits>) {
        self.push(End::Back, element, limits.into());
    }

    #[inline]
    pub fn push(&mut self, end: End, element: &[u8], limits: ChunkLimits) {
        self.push_stored(end, element.into(), limits);
    }

    /// [`Self::push`] of an element in canonical form.
    #[inline]
    fn push_stored(&mut self, end: End, element: Stored, limits: ChunkLimits) {
        if let Form::Single(single) = &mut self.0 {
            let Run { bytes, len } = single.run();
            let offset = if end == End::Front { 0 } else { bytes.len() };
            if limits.allow(len + 1, bytes.len() + element.encoded_len()) {
                return single.splice(offset..offset, 0, element);
            }
        }
        self.chain(limits).push(end, element);
    }

    /// [`Self::push`] of each element, for which a short list grows only once.
    #[inline]
    pub fn push_all<'a>(
        &mut self,
        end: End,
        elements: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        limits: ChunkLimits,
    ) {
        self.push_all_stored(end, elements.map(Stored::from), limits);
    }

    /// [`Self::push_all`] of elements in canonical form.
    #[inline]
    pub fn push_all_stored<'a>(
        &mut self,
        end: End,
        elements: impl ExactSizeIterator<Item = Stored<'a>> + Clone,
        limits: ChunkLimits,
    ) {
        if let Form::Single(single) = &mut self.0
            && elements.len() > 1
        {
            let size = elements.clone().map(Stored::encoded_len).sum();
            if limits.allow(single.len() + elements.len(), single.run().bytes.len() + size) {
                return single.push_all(end, elements, size);
            }
        }
        elements.for_each(|element| self.push_stored(end, element, limits));
    }

    /// Removes `count` elements, which the list has, from one end.
    #[inline]
    pub fn remove(&mut self, end: End, count: usize) {
        match &mut self.0 {
            Form::Single(single) => single.remove(end, count),
            Form::Chained(chain) => {
                chain.remove(end, count);
                self.unchain_if_small();
            }
        }
    }

    /// Replaces the element at `index`, which is in the list.
    pub fn set(&mut self, index: usize, element: &[u8], limits: ChunkLimits) {
        self.splice(index, 1, element.into(), limits);
    }

    /// Adds an element, which then has `index`. That is at most the length.
    pub fn insert(&mut self, index: usize, element: &[u8], limits: ChunkLimits) {
        if index == self.len() {
            self.push(End::Back, element, limits);
        } else {
            self.splice(index, 0, element.into(), limits);
        }
    }

    /// Removes up to `limit` elements that equal `unwanted`, starting at `end`. Returns how many.
    pub fn remove_equal(&mut self, unwanted: &[u8], end: End, limit: usize) -> usize {
        let len = self.len();
        match &mut self.0 {
            Form::Single(single) => single.remove_equal(unwanted.into(), end, limit),
            Form::Chained(chain) => {
                if chain.remove_equal(unwanted.into(), end, limit) > 0 {
                    self.unchain_if_small();
                }
            }
        }
        len - self.len()
    }

    #[inline]
    fn splice(&mut self, index: usize, removed: usize, element: Stored, limits: ChunkLimits) {
        if let Form::Single(single) = &mut self.0 {
            let run = single.run();
            let old = run.extent(index, removed);
            let bytes = run.bytes.len() - old.len() + element.encoded_len();
            if limits.allow(run.len + 1 - removed, bytes) {
                return single.splice(old, removed, element);
            }
        }
        self.chain(limits).splice(index, removed, element);
        self.unchain_if_small();
    }

    /// The elements of each chunk from the one with this number on.
    #[inline]
    fn runs_from(&self, number: usize) -> impl DoubleEndedIterator<Item = Run<'_>> + Clone {
        match &self.0 {
            Form::Single(single) => Either::Left(std::iter::once(single.run())),
            Form::Chained(chain) => Either::Right(chain.chunks.range(number..).map(Chunk::run)),
        }
    }

    /// The list as a chain, which it becomes if it is not one.
    #[inline]
    fn chain(&mut self, limits: ChunkLimits) -> &mut Chain {
        if let Form::Single(single) = &self.0 {
            self.0 = Form::Chained(Boxed::new(Chain::new(single.run(), limits)));
        }
        let Form::Chained(chain) = &mut self.0 else { unreachable!("it was just chained") };
        chain.limits = limits;
        chain
    }

    /// Waits until the last chunk is half empty, so that a list at the limit keeps its form.
    #[inline]
    fn unchain_if_small(&mut self) {
        if let Form::Chained(chain) = &self.0
            && chain.chunks.len() == 1
            && chain.limits.allow(2 * chain.len, 2 * chain.chunks[0].bytes().len())
        {
            self.0 = Form::Single(Single::of(chain.chunks[0].run()));
        }
    }
}

impl Contents for List {
    #[inline]
    fn is_vacant(&self) -> bool {
        self.is_empty()
    }

    fn is_slow_to_free(&self) -> bool {
        matches!(&self.0, Form::Chained(chain) if chain.chunks.len() > CHUNKS_SLOW_TO_FREE)
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        match &self.0 {
            Form::Single(single) => single.run().bytes.len(),
            Form::Chained(chain) => {
                let sizes = chain.chunks.iter().map(Chunk::heap_bytes);
                size_of::<Chain>()
                    + chain.chunks.capacity() * size_of::<Chunk>()
                    + super::set::sampling::estimate_sum(sizes, chain.chunks.len(), samples)
            }
        }
    }

    fn encoding(&self) -> &'static str {
        match self.0 {
            Form::Single(_) => "listpack",
            Form::Chained(_) => "quicklist",
        }
    }

    #[inline]
    fn prefetch(&self, _element: &[u8], _pass: Pass) {
        if let Form::Single(single) = &self.0 {
            single.prefetch();
        }
    }
}
