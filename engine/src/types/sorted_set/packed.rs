//! The form of small sorted sets: a [`Pack`] of member, score, member, score, in order.
//!
//! A whole score is an integer item. Any other is the eight bytes of its `f64`.

use std::ops::Range;

use super::Element;
use crate::types::Stored;
use crate::types::pack::{Draft, Fit, Items, Pack};

#[derive(Clone, Default)]
pub(super) struct Packed(Pack);

/// Where a member is, and its score.
#[derive(Clone, Copy)]
pub(super) struct Found {
    pub offset: usize,
    pub rank: usize,
    pub score: f64,
}

impl Packed {
    /// The elements must be in order, and their members differ.
    pub fn of(elements: &[Element], fit: Fit) -> Self {
        let mut draft = Draft::new();
        for element in elements {
            with_items(element, fit, |items| items.map(|item| item.append_to(&mut draft)));
        }
        Self(Pack::of(&draft, 2 * elements.len()))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len() / 2
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    #[inline]
    pub fn prefetch(&self) {
        self.0.prefetch();
    }

    #[inline]
    pub fn iter_from(&self, rank: usize) -> Pairs<'_> {
        let mut items = self.0.iter();
        items.pass(rank * 2);
        Pairs(items)
    }

    /// The scores in order, for which no member is printed.
    #[inline]
    pub fn scores(&self) -> impl Iterator<Item = f64> {
        let mut pairs = self.iter_from(0);
        std::iter::from_fn(move || pairs.next_stored().map(|(_, score)| score))
    }

    #[inline]
    pub fn find(&self, member: &[u8]) -> Option<Found> {
        let mut items = self.0.iter();
        let (rank, offset) = items.search::<2>(member.into())?;
        Some(Found { offset, rank, score: decode(items.next()?) })
    }

    /// Adds an element whose member is not present.
    pub fn add(&mut self, element: Element, fit: Fit) {
        let is_before = |(member, score): (Stored, f64)| {
            score < element.score || score == element.score && *member.text() < *element.member
        };
        let mut pairs = self.iter_from(0);
        let mut offset = 0;
        while pairs.next_stored().is_some_and(is_before) {
            offset = pairs.0.offset();
        }
        with_items(&element, fit, |items| self.0.splice(offset, 0, &items));
    }

    pub fn remove(&mut self, found: Found) {
        self.0.splice(found.offset, 2, &[]);
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        self.0.splice(self.iter_from(ranks.start).0.offset(), ranks.len() * 2, &[]);
    }
}

#[derive(Clone)]
pub(super) struct Pairs<'a>(Items<'a>);

impl<'a> Pairs<'a> {
    #[inline(always)]
    fn next_stored(&mut self) -> Option<(Stored<'a>, f64)> {
        Some((self.0.next()?, decode(self.0.next()?)))
    }
}

impl<'a> Iterator for Pairs<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        self.next_stored().map(|(member, score)| Element { member: member.text(), score })
    }
}

/// Gives `action` the two items of an element. Redis turns -0 into 0 in its packed form only.
#[inline]
fn with_items<R>(element: &Element, fit: Fit, action: impl FnOnce([Stored; 2]) -> R) -> R {
    let whole = element.score as i64;
    let float = element.score.to_ne_bytes();
    let keeps_sign = whole == 0 && element.score.is_sign_negative() && fit != Fit::Packed;
    let is_whole = whole as f64 == element.score && !keeps_sign;
    let score = if is_whole { Stored::Integer(whole) } else { Stored::Bytes(&float) };
    action([Stored::from(&*element.member), score])
}

#[inline(always)]
fn decode(score: Stored) -> f64 {
    match score {
        Stored::Integer(whole) => whole as f64,
        Stored::Bytes(bytes) => f64::from_ne_bytes(bytes.try_into().expect("a whole float")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_are_short_and_exact() {
        let wholes = [(0.0, 1), (127.0, 1), (-128.0, 1), (128.0, 2), (1.7e12, 6)];
        let edges = [i64::MIN as f64, i64::MAX as f64, f64::INFINITY, f64::NEG_INFINITY];
        let floats = edges.into_iter().chain([0.5, 1e300]).map(|score| (score, 8));
        for (score, len) in wholes.into_iter().chain(floats) {
            let packed = Packed::of(&[Element::new(b"", score)], Fit::Packed);
            assert_eq!((packed.scores().next(), packed.heap_bytes()), (Some(score), 2 + len));
        }
    }

    #[test]
    fn a_set_that_reports_the_large_form_keeps_the_sign_of_zero() {
        for (fit, expected) in [(Fit::Packed, 0.0f64), (Fit::Outgrown, -0.0)] {
            let packed = Packed::of(&[Element::new(b"", -0.0)], fit);
            assert_eq!(packed.scores().next().map(f64::to_bits), Some(expected.to_bits()));
        }
    }
}
