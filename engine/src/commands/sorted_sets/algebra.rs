//! Unions, intersections and differences of sets and sorted sets.
//!
//! A sum of floats depends on its order. Redis adds from the smallest input to the largest, and
//! inputs of one size in the order given, so this does too.

use ahash::{AHashMap, AHashSet};

use crate::types::set::Element as Name;
use crate::types::{Set, SortedSet};
use crate::{Entry, Error};

/// A member and its score.
pub type Scored<'a> = (Name<'a>, f64);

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
            Self::Plain(set) => set.contains(member).then_some(1.0),
            Self::Sorted(set) => set.score(member),
        }
    }

    fn iter(self) -> Box<dyn Iterator<Item = Scored<'a>> + 'a> {
        match self {
            Self::Missing => Box::new(std::iter::empty()),
            Self::Plain(set) => Box::new(set.iter().map(|member| (member, 1.0))),
            Self::Sorted(set) => Box::new(set.iter().map(|e| (e.member.into(), e.score))),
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
    pub fn apply<'a>(self, inputs: &mut [Input<'a>], aggregate: Aggregate) -> Vec<Scored<'a>> {
        match self {
            Self::Union => union(inputs, aggregate),
            Self::Intersection => intersection(inputs, aggregate).collect(),
            Self::Difference => difference(inputs[0].source, &inputs[1..]),
        }
    }
}

fn union<'a>(inputs: &mut [Input<'a>], aggregate: Aggregate) -> Vec<Scored<'a>> {
    inputs.sort_by_key(|input| input.source.len());
    let mut totals = AHashMap::with_capacity(inputs.last().map_or(0, |input| input.source.len()));
    for input in inputs {
        for (member, score) in input.source.iter() {
            let score = zero_if_nan(aggregate.term(input, score));
            let total = totals.entry(member);
            total.and_modify(|total| *total = aggregate.join(*total, score)).or_insert(score);
        }
    }
    totals.into_iter().collect()
}

/// The members that all inputs have, found as they are asked for. There is at least one input.
pub fn intersection<'a>(
    inputs: &mut [Input<'a>],
    aggregate: Aggregate,
) -> impl Iterator<Item = Scored<'a>> {
    inputs.sort_by_key(|input| input.source.len());
    let (smallest, others) = (&inputs[0], &inputs[1..]);
    smallest.source.iter().filter_map(move |(member, score)| {
        let first = zero_if_nan(aggregate.term(smallest, score));
        let total = others.iter().try_fold(first, |total, other| {
            Some(aggregate.join(total, aggregate.term(other, other.source.score(&member)?)))
        });
        Some((member, total?))
    })
}

/// Either looks up each member in every other input or walks those once, whichever is less work.
fn difference<'a>(first: Source<'a>, others: &[Input<'a>]) -> Vec<Scored<'a>> {
    let others = || others.iter().map(|input| input.source);
    let lookups = first.len().saturating_mul(others().len());
    if lookups / 2 <= first.len() + others().map(Source::len).sum::<usize>() {
        let is_absent = |(member, _): &Scored| others().all(|other| other.score(member).is_none());
        return first.iter().filter(is_absent).collect();
    }
    let excluded: AHashSet<Name> = others().flat_map(Source::iter).map(|pair| pair.0).collect();
    first.iter().filter(|(member, _)| !excluded.contains(member)).collect()
}
