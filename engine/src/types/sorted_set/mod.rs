//! The sorted set: distinct members, each with a score, in order of score and then of their bytes.
//!
//! A score is never NaN. A member's *rank* is its index in that order. Every range, whether of
//! scores or of names, is first turned into ranks.

mod builder;
mod large;
mod member;
mod packed;
#[cfg(test)]
mod tests;
mod tree;

use std::cmp::Ordering;
use std::ops::{ControlFlow, Range};

pub use builder::Builder;
use large::{Large, Walk};
use packed::{Packed, Pairs};

use super::buffer::Boxed;
use super::pack::Fit;
use super::set::ITEMS_SLOW_TO_FREE;
use super::set::sampling::{pick_blobs, pick_walking};
use super::{Contents, Element as Text};
use crate::PackLimits;
use crate::commands::support::Picks;
use crate::table::{Named, Pass};

/// The most that a pack adds to the bytes of a member: its length, and its score.
const MAX_PACKED_OVERHEAD: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Element<'a> {
    pub member: Text<'a>,
    pub score: f64,
}

impl<'a> Element<'a> {
    #[inline]
    pub fn new(member: &'a [u8], score: f64) -> Self {
        Self { member: member.into(), score }
    }

    /// The order within a set.
    #[inline]
    pub fn order(&self, other: &Element) -> Ordering {
        let by_score = self.score.partial_cmp(&other.score).unwrap_or(Ordering::Equal);
        by_score.then_with(|| (*self.member).cmp(&other.member))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Rising,
    Falling,
}

impl Direction {
    /// Those of `ranks` that a walk in this direction meets at the steps in `steps`.
    #[inline]
    pub fn ranks(self, ranks: Range<usize>, steps: Range<usize>) -> Range<usize> {
        let (first, last) = (steps.start.min(ranks.len()), steps.end.min(ranks.len()));
        match self {
            Self::Rising => ranks.start + first..ranks.start + last,
            Self::Falling => ranks.end - last..ranks.end - first,
        }
    }
}

#[derive(Clone)]
pub struct SortedSet(Form);

#[derive(Clone)]
enum Form {
    Packed(Packed),
    /// See [`Fit::Outgrown`].
    Outgrown(Packed),
    Large(Boxed<Large>),
}

impl Default for SortedSet {
    fn default() -> Self {
        Self(Form::Packed(Packed::default()))
    }
}

impl SortedSet {
    /// A set of `elements`, in any order, whose members differ.
    pub fn from_distinct(mut elements: Vec<Element>, limits: PackLimits) -> Self {
        elements.sort_unstable_by(Element::order);
        let lens = elements.iter().map(|element| element.member.len());
        let bytes = lens.clone().map(|len| len + MAX_PACKED_OVERHEAD).sum();
        let fit = Fit::Packed.grown(elements.len(), bytes, lens.max().unwrap_or(0), limits);
        Self(match fit {
            Fit::Packed => Form::Packed(Packed::of(&elements, fit)),
            Fit::Outgrown => Form::Outgrown(Packed::of(&elements, fit)),
            Fit::Large => Form::Large(Boxed::new(elements.into_iter().collect())),
        })
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => packed.len(),
            Form::Large(large) => large.table.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it reports the packed form.
    pub fn is_packed(&self) -> bool {
        matches!(self.0, Form::Packed(_))
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match &self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => {
                packed.find(member).map(|found| found.score)
            }
            Form::Large(large) => large.get(member).map(|member| member.score()),
        }
    }

    /// A member's rank and score.
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        match &self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => {
                packed.find(member).map(|found| (found.rank, found.score))
            }
            Form::Large(large) => large.get(member).map(|m| (large.tree.rank(m), m.score())),
        }
    }

    /// How many scores are `before`, which must hold for a prefix of the set.
    pub fn count_scores(&self, before: impl Fn(f64) -> bool) -> usize {
        match &self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => {
                packed.scores().take_while(|&score| before(score)).count()
            }
            Form::Large(large) => large.tree.count_before(|score, _| before(score)),
        }
    }

    /// How many members are `before`. Unless that holds for a prefix, the result is any rank.
    pub fn count_members(&self, before: impl Fn(&[u8]) -> bool) -> usize {
        match &self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => {
                packed.iter_from(0).take_while(|e| before(&e.member)).count()
            }
            Form::Large(large) => large.tree.count_before(|_, member| before(member.name())),
        }
    }

    /// Every element, from the lowest.
    pub fn iter(&self) -> Elements<'_> {
        self.range(0..self.len(), Direction::Rising)
    }

    /// The elements at `ranks`, all of which exist.
    #[inline]
    pub fn range(&self, ranks: Range<usize>, direction: Direction) -> Elements<'_> {
        let len = ranks.len();
        let source = match &self.0 {
            Form::Packed(packed) | Form::Outgrown(packed)
                if direction == Direction::Falling && len > 1 =>
            {
                let mut stack = Vec::with_capacity(len);
                stack.extend(packed.iter_from(ranks.start).take(len));
                Source::Stack(stack)
            }
            Form::Packed(packed) | Form::Outgrown(packed) => {
                Source::Packed(packed.iter_from(ranks.start))
            }
            Form::Large(large) => Source::Tree(Walk::new(&large.tree, ranks, direction)),
        };
        Elements { source, len }
    }

    /// Visits the elements whose scores are in `scores` and are `wanted`, from the lowest. Unlike
    /// [`Self::range`] it needs no ranks, and so searches once.
    #[inline]
    pub fn visit_scores<'a>(
        &'a self,
        scores: Range<f64>,
        wanted: impl Fn(f64) -> bool,
        mut visit: impl FnMut(Element<'a>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        match &self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => packed
                .stored()
                .take_while(|&(_, score)| score < scores.end)
                .filter(|&(_, score)| score >= scores.start && wanted(score))
                .try_for_each(|(member, score)| visit(Element { member: member.text(), score })),
            Form::Large(large) => large.tree.visit_scores(scores, &mut |member| {
                if wanted(member.score()) {
                    visit(member.element())
                } else {
                    ControlFlow::Continue(())
                }
            }),
        }
    }

    /// Visits random elements of a set that is not empty.
    pub fn pick(&self, picks: Picks, rng: &mut fastrand::Rng, mut visit: impl FnMut(Element)) {
        match &self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => {
                pick_walking(self.len(), packed.iter_from(0), picks, rng, visit)
            }
            Form::Large(large) => pick_blobs(&large.table, picks, rng, |m| visit(m.element())),
        }
    }

    /// One step of [`crate::table::Table::scan`]. A packed set is visited whole.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(Element<'a>),
    ) -> u64 {
        match &self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => {
                packed.iter_from(0).for_each(visit);
                0
            }
            Form::Large(large) => large.table.scan(cursor, count, |member| visit(member.element())),
        }
    }

    /// Sets a member's score, which is not NaN, and returns whether the member is new.
    pub fn insert(&mut self, member: &[u8], score: f64, limits: PackLimits) -> bool {
        let mut is_new = false;
        self.update(member, limits, |old| {
            is_new = old.is_none();
            Some(score)
        });
        is_new
    }

    /// Gives `decide` a member's score, if it has one, and stores the score that it returns, if any.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        limits: PackLimits,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) {
        let old_fit = if self.is_packed() { Fit::Packed } else { Fit::Outgrown };
        let packed = match &mut self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => packed,
            Form::Large(large) => return large.update(member, decide),
        };
        let found = packed.find(member);
        let Some(score) = decide(found.map(|found| found.score)) else { return };
        let element = Element::new(member, score);
        if let Some(found) = found {
            packed.remove(found);
            return packed.add(element, old_fit);
        }
        let bytes = packed.heap_bytes() + member.len() + MAX_PACKED_OVERHEAD;
        let fit = old_fit.grown(packed.len() + 1, bytes, member.len(), limits);
        if fit == Fit::Large {
            self.0 = Form::Large(Boxed::new(packed.iter_from(0).chain([element]).collect()));
            return;
        }
        packed.add(element, fit);
        if fit != old_fit {
            self.0 = Form::Outgrown(std::mem::take(packed));
        }
    }

    /// Takes the large form at once if `count` members would not fit the packed one.
    #[inline]
    pub fn expect(&mut self, count: usize, limits: PackLimits) {
        if count > limits.max_entries && !matches!(self.0, Form::Large(_)) {
            self.0 = Form::Large(Boxed::new(self.iter().collect()));
        }
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => {
                packed.find(member).map(|at| packed.remove(at)).is_some()
            }
            Form::Large(large) => large.remove(member),
        }
    }

    /// Removes the elements at `ranks`, all of which exist.
    pub fn remove_range(&mut self, ranks: Range<usize>) {
        match &mut self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => packed.remove_range(ranks),
            Form::Large(large) => large.remove_range(ranks),
        }
    }
}

impl Contents for SortedSet {
    #[inline]
    fn is_vacant(&self) -> bool {
        self.is_empty()
    }

    fn is_slow_to_free(&self) -> bool {
        matches!(self.0, Form::Large(_)) && self.len() > ITEMS_SLOW_TO_FREE
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        match &self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => packed.heap_bytes(),
            Form::Large(large) => large.heap_bytes(samples),
        }
    }

    fn encoding(&self) -> &'static str {
        if self.is_packed() { "listpack" } else { "skiplist" }
    }

    #[inline]
    fn prefetch(&self, member: &[u8], pass: Pass) {
        match &self.0 {
            Form::Packed(packed) | Form::Outgrown(packed) => packed.prefetch(),
            Form::Large(large) => large.table.prefetch(member, pass),
        }
    }
}

/// See [`SortedSet::range`].
#[derive(Clone)]
pub struct Elements<'a> {
    source: Source<'a>,
    len: usize,
}

#[derive(Clone)]
enum Source<'a> {
    Packed(Pairs<'a>),
    /// Part of a pack, which can only be read forwards, to be given out backwards.
    Stack(Vec<Element<'a>>),
    Tree(Walk<'a>),
}

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        self.len = self.len.checked_sub(1)?;
        match &mut self.source {
            Source::Packed(pairs) => pairs.next(),
            Source::Stack(stack) => stack.pop(),
            Source::Tree(walk) => walk.next(),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl ExactSizeIterator for Elements<'_> {}
