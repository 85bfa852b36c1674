//! The form of small sorted sets: a [`Pack`] of member, score, member, score, in order.
//!
//! A whole score is an integer item. One with a few decimals, such as a price, is a count of
//! ten-thousandths in up to seven bytes. Any other is the eight bytes of its `f64`.

use std::ops::Range;

use super::Element;
use crate::types::Stored;
use crate::types::element::{integer_width, read_integer};
use crate::types::pack::{Draft, Fit, Items, Pack};

const DECIMAL_SCALE: f64 = 10_000.0;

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

    /// The members and their scores in order. No member is printed.
    #[inline]
    pub fn stored(&self) -> impl Iterator<Item = (Stored<'_>, f64)> {
        let mut pairs = self.iter_from(0);
        std::iter::from_fn(
            #[inline(always)]
            move || pairs.next_stored(),
        )
    }

    #[inline]
    pub fn scores(&self) -> impl Iterator<Item = f64> {
        self.stored().map(|(_, score)| score)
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

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        self.next_stored().map(|(member, score)| Element { member: member.text(), score })
    }
}

/// Gives `action` the two items of an element. Redis turns -0 into 0 in its packed form only.
#[inline]
fn with_items<R>(element: &Element, fit: Fit, action: impl FnOnce([Stored; 2]) -> R) -> R {
    let whole = element.score as i64;
    let keeps_sign = whole == 0 && element.score.is_sign_negative() && fit != Fit::Packed;
    let member = Stored::from(&*element.member);
    if whole as f64 == element.score && !keeps_sign {
        return action([member, Stored::Integer(whole)]);
    }
    // The short form is taken only if it reads back as the very same float.
    let scaled = (element.score * DECIMAL_SCALE).round() as i64;
    let short = &scaled.to_le_bytes()[..integer_width(scaled)];
    let float = element.score.to_ne_bytes();
    let is_exact = decode(Stored::Bytes(short)).to_bits() == element.score.to_bits();
    action([member, Stored::Bytes(if is_exact { short } else { &float })])
}

#[inline(always)]
fn decode(score: Stored) -> f64 {
    match score {
        Stored::Integer(whole) => whole as f64,
        Stored::Bytes(bytes) => match bytes.try_into() {
            Ok(float) => f64::from_ne_bytes(float),
            Err(_) => read_integer(bytes) as f64 / DECIMAL_SCALE,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_are_short_and_exact() {
        let wholes = [(0.0, 1), (127.0, 1), (-128.0, 1), (128.0, 2), (1.7e12, 6)];
        let edges = [i64::MIN as f64, i64::MAX as f64, f64::INFINITY, f64::NEG_INFINITY];
        let floats = edges.into_iter().chain([0.1 + 0.2, 1e-5, 1e300]).map(|score| (score, 8));
        let decimals = [(0.5, 2), (-19.99, 3), (1234.5678, 4), (1700000000.123, 6)];
        for (score, len) in wholes.into_iter().chain(decimals).chain(floats) {
            let packed = Packed::of(&[Element::new(b"", score)], Fit::Packed);
            assert_eq!((packed.scores().next(), packed.heap_bytes()), (Some(score), 2 + len));
        }
    }

    #[test]
    fn any_score_comes_back_bit_for_bit() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..20_000 {
            let decimal = (rng.i64(..) >> rng.u8(..64)) as f64 / 10f64.powi(rng.i32(0..7));
            for score in [decimal, decimal.next_up(), f64::from_bits(rng.u64(..) & !(1 << 52))] {
                let packed = Packed::of(&[Element::new(b"", score)], Fit::Outgrown);
                assert_eq!(packed.scores().next().map(f64::to_bits), Some(score.to_bits()));
            }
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
