//! Unions, intersections and differences of sets and sorted sets.
//!
//! A sum of floats depends on its order. Redis adds from the smallest input to the largest, and
//! inputs of one size in the order given, so this does too.

use ahash::AHashSet;
use either::Either;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry as Slot;

use crate::keyspace::hash;
use crate::types::sorted_set::Element;
use crate::types::{Element as Name, Set, SortedSet};
use crate::{Entry, Error};

/// The value of an input key. Each member of a plain set scores 1.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Missing,
    Plain(&'a Set),
    Sorted(&'a SortedSet),
}

impl<'a> Source<'a> {
    pub fn of(entry: Option<&'a Entry>) -> Result<Self, Error> {
        let Some(entry) = entry else { return Ok(Self::Missing) };
        let source = entry.object().map(Self::Sorted).or_else(|| entry.object().map(Self::Plain));
        source.ok_or(Error::WRONG_TYPE)
    }

    fn len(self) -> usize {
        match self {
            Self::Missing => 0,
            Self::Plain(set) => set.len(),
            Self::Sorted(set) => set.len(),
        }
    }

    fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Missing => None,
            Self::Plain(set) => set.contains(member.into()).then_some(1.0),
            Self::Sorted(set) => set.score(member),
        }
    }

    fn iter(self) -> impl Iterator<Item = Element<'a>> {
        let scored = |member| Element { member, score: 1.0 };
        match self {
            Self::Missing => Either::Left(std::iter::empty()),
            Self::Plain(set) => Either::Right(Either::Left(set.iter().map(scored))),
            Self::Sorted(set) => Either::Right(Either::Right(set.iter())),
        }
    }
}

pub struct Input<'a> {
    pub source: Source<'a>,
    pub weight: f64,
}

/// How the scores of one member in several inputs become one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights, whatever the scores.
    Count,
}

impl Aggregate {
    /// What a member that has `score` in `input` brings to its total.
    fn term(self, input: &Input, score: f64) -> f64 {
        if self == Self::Count { input.weight } else { input.weight * score }
    }

    /// `total` is not NaN, and neither is the result.
    fn join(self, total: f64, score: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(total + score),
            Self::Min if score < total => score,
            Self::Max if score > total => score,
            Self::Min | Self::Max => total,
        }
    }
}

fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

impl Operation {
    /// The result, in no particular order, for at least one input.
    pub fn apply<'a>(self, inputs: &mut [Input<'a>], aggregate: Aggregate) -> Vec<Element<'a>> {
        match self {
            Self::Union => union(inputs, aggregate),
            Self::Intersection => intersection(inputs, aggregate).collect(),
            Self::Difference => difference(inputs[0].source, &inputs[1..]),
        }
    }
}

fn union<'a>(inputs: &mut [Input<'a>], aggregate: Aggregate) -> Vec<Element<'a>> {
    inputs.sort_by_key(|input| input.source.len());
    // Two inputs seldom overlap so much that twice the larger is far too many.
    let capacity = inputs.iter().rev().take(2).map(|input| input.source.len()).sum();
    let mut totals: Vec<Element> = Vec::with_capacity(capacity);
    let mut indexes = HashTable::with_capacity(capacity);
    for input in inputs {
        input.source.iter().for_each(|Element { member, score }| {
            let score = zero_if_nan(aggregate.term(input, score));
            let is_same = |&index: &usize| totals[index].member == member;
            match indexes.entry(hash(&member), is_same, |&index| hash(&totals[index].member)) {
                Slot::Occupied(slot) => {
                    let total = &mut totals[*slot.get()].score;
                    *total = aggregate.join(*total, score);
                }
                Slot::Vacant(slot) => {
                    slot.insert(totals.len());
                    totals.push(Element { member, score });
                }
            }
        });
    }
    totals
}

/// The members that all inputs have, found as they are asked for. There is at least one input.
pub fn intersection<'a>(
    inputs: &mut [Input<'a>],
    aggregate: Aggregate,
) -> impl Iterator<Item = Element<'a>> {
    inputs.sort_by_key(|input| input.source.len());
    let (smallest, others) = (&inputs[0], &inputs[1..]);
    smallest.source.iter().filter_map(move |Element { member, score }| {
        let first = zero_if_nan(aggregate.term(smallest, score));
        let total = others.iter().try_fold(first, |total, other| {
            Some(aggregate.join(total, aggregate.term(other, other.source.score(&member)?)))
        });
        Some(Element { member, score: total? })
    })
}

/// Either looks up each member in every other input or walks those once, whichever is less work.
fn difference<'a>(first: Source<'a>, others: &[Input<'a>]) -> Vec<Element<'a>> {
    let others = || others.iter().map(|input| input.source);
    let lookups = first.len().saturating_mul(others().len());
    if lookups / 2 <= first.len() + others().map(Source::len).sum::<usize>() {
        let is_absent =
            |element: &Element| others().all(|other| other.score(&element.member).is_none());
        return first.iter().filter(is_absent).collect();
    }
    let excluded: AHashSet<Name> =
        others().flat_map(Source::iter).map(|element| element.member).collect();
    first.iter().filter(|element| !excluded.contains(&element.member)).collect()
}
