//! Finding what a path leads to.
//!
//! A short path can ask for work that grows as a power of the document's size, as `$..*..*..*` does. So
//! a search counts its steps. It may take a fixed number, and if those run out, a number in proportion
//! to the document's size and the path's, which any path that visits each value once stays within.

use std::cmp::Ordering;

use regex::bytes::Regex;
use smallvec::SmallVec;

use super::{Comparison, Filter, Operand, Path, Segment, compile};
use crate::Error;
use crate::types::json::tree::{Location, Ref, Str, View};

const FREE_STEPS: usize = 4_000_000;
/// What each value of the document adds, beside two steps for each part of the path.
const STEPS_PER_VALUE: usize = 48;
/// A match is kept, so its cost also bounds memory.
const STEPS_PER_MATCH: usize = 16;
const STEPS_PER_COMPILATION: usize = 2_000;
const STRING_BYTES_PER_STEP: usize = 64;
const TOO_COSTLY: Error = Error::fixed("ERR the path takes too many steps for this document");

pub type Values<'a> = SmallVec<[Ref<'a>; 2]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Limited,
    /// For what the log or a master has already done.
    Unlimited,
}

impl Path<'_> {
    pub fn first<'a>(&self, root: Ref<'a>, effort: Effort) -> Result<Option<Ref<'a>>, Error> {
        let mut first = None;
        self.search(root, effort, &mut |_, value| {
            first = Some(value);
            Err(Stop::Enough)
        })?;
        Ok(first)
    }

    pub fn values<'a>(&self, root: Ref<'a>, effort: Effort) -> Result<Values<'a>, Error> {
        let mut values = Values::new();
        self.each(root, effort, |_, value| values.push(value))?;
        Ok(values)
    }

    /// Calls back with each match and its location. A value may match several times.
    pub fn each<'a>(
        &self,
        root: Ref<'a>,
        effort: Effort,
        mut visit: impl FnMut(&[usize], Ref<'a>),
    ) -> Result<(), Error> {
        self.search(root, effort, &mut |location, value| {
            visit(location, value);
            Ok(())
        })
    }

    fn search<'a>(&self, root: Ref<'a>, effort: Effort, found: Found<'_, 'a>) -> Result<(), Error> {
        let mut search = Search {
            root,
            location: Location::new(),
            steps_left: if effort == Effort::Limited { FREE_STEPS } else { usize::MAX },
            steps_per_value: STEPS_PER_VALUE + 2 * self.parts,
            last_pattern: None,
        };
        match search.follow(&self.segments, root, found) {
            Err(Stop::Refused(error)) => Err(*error),
            Ok(()) | Err(Stop::Enough) => Ok(()),
        }
    }
}

enum Stop {
    Enough,
    Refused(Box<Error>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(Box::new(error))
    }
}

type Found<'f, 'a> = &'f mut dyn FnMut(&[usize], Ref<'a>) -> Result<(), Stop>;

struct Search<'a> {
    root: Ref<'a>,
    /// Of the value at hand. Within a filter it means nothing.
    location: Location,
    steps_left: usize,
    /// Zero once those steps have been granted.
    steps_per_value: usize,
    /// The pattern that `=~` last took from the document.
    last_pattern: Option<(Vec<u8>, Option<Regex>)>,
}

/// The steps that it takes to look at all of a value.
fn weight(value: Ref) -> usize {
    match value.view() {
        View::String(text) => 1 + text.bytes.len() / STRING_BYTES_PER_STEP,
        _ => 1 + value.values().map(weight).sum::<usize>(),
    }
}

/// A negative index counts from the end, and stops at the start.
fn position(index: i64, len: usize) -> usize {
    let distance = index.unsigned_abs() as usize;
    if index < 0 { len.saturating_sub(distance) } else { distance.min(len) }
}

impl<'a> Search<'a> {
    #[inline]
    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        if steps > self.steps_left {
            self.grant_more(steps)?;
        }
        self.steps_left -= steps;
        Ok(())
    }

    #[cold]
    fn grant_more(&mut self, steps: usize) -> Result<(), Stop> {
        if self.steps_per_value > 0 {
            self.steps_left += std::mem::take(&mut self.steps_per_value) * weight(self.root);
        }
        if steps > self.steps_left { Err(TOO_COSTLY.into()) } else { Ok(()) }
    }

    fn follow(
        &mut self,
        path: &[Segment],
        value: Ref<'a>,
        found: Found<'_, 'a>,
    ) -> Result<(), Stop> {
        let Some((segment, rest)) = path.split_first() else {
            self.spend(STEPS_PER_MATCH + self.location.len() / 8)?;
            return found(&self.location, value);
        };
        self.spend(1)?;
        if value.shape().is_none() {
            return Ok(());
        }
        let mut children = value.values().enumerate();
        match segment {
            Segment::Name(_) | Segment::Index(_) => self.pick(segment, rest, value, found),
            Segment::Union(members) => {
                self.spend(members.len())?;
                members.iter().try_for_each(|member| self.pick(member, rest, value, found))
            }
            &Segment::Slice { start, end, step } if value.is_array() => {
                let positions = position(start, value.len())..position(end, value.len());
                self.spend(positions.len())?;
                let elements = value.items_from(positions.start).map(|item| item.value);
                let mut picked = positions.zip(elements).step_by(step);
                picked.try_for_each(|child| self.enter(rest, child, found))
            }
            Segment::Slice { .. } => Ok(()),
            Segment::All => children.try_for_each(|child| self.enter(rest, child, found)),
            Segment::Filter(filter) => children.try_for_each(|child| {
                if self.holds(filter, child.1)? { self.enter(rest, child, found) } else { Ok(()) }
            }),
            Segment::Descendants => {
                self.follow(rest, value, found)?;
                self.spend(value.len())?;
                let mut containers = children.filter(|(_, child)| child.shape().is_some());
                containers.try_for_each(|child| self.enter(path, child, found))
            }
        }
    }

    /// Follows a name or an index.
    #[inline]
    fn pick(
        &mut self,
        segment: &Segment,
        rest: &[Segment],
        value: Ref<'a>,
        found: Found<'_, 'a>,
    ) -> Result<(), Stop> {
        let child = match *segment {
            Segment::Name(ref name) => {
                self.spend(name.len() / STRING_BYTES_PER_STEP)?;
                value.find(name.as_bytes())
            }
            Segment::Index(index) if value.is_array() => {
                let position = position(index, value.len());
                value.items_from(position).next().map(|item| (position, item.value))
            }
            _ => None,
        };
        child.map_or(Ok(()), |child| self.enter(rest, child, found))
    }

    #[inline]
    fn enter(
        &mut self,
        path: &[Segment],
        (position, child): (usize, Ref<'a>),
        found: Found<'_, 'a>,
    ) -> Result<(), Stop> {
        self.location.push(position);
        let outcome = self.follow(path, child, found);
        self.location.pop();
        outcome
    }

    fn holds(&mut self, filter: &Filter, current: Ref<'a>) -> Result<bool, Stop> {
        self.spend(1)?;
        match filter {
            Filter::Any(filters) => any(filters, |filter| self.holds(filter, current)),
            Filter::All(filters) => Ok(!any(filters, |filter| Ok(!self.holds(filter, current)?))?),
            Filter::Exists(operand) => Ok(!self.values(operand, current)?.is_empty()),
            Filter::Matches(operand, regex) => any(self.values(operand, current)?, |value| {
                let Some(text) = value.string() else { return Ok(false) };
                self.spend(weight(value))?;
                Ok(regex.as_ref().is_some_and(|regex| regex.is_match(text.bytes)))
            }),
            Filter::Compare(left, comparison, right) => {
                let left = self.values(left, current)?;
                let right = self.values(right, current)?;
                let holds = any(&right, |&right| {
                    any(&left, |&left| self.compare(left, *comparison, right))
                })?;
                Ok(holds != (*comparison == Comparison::NotEqual))
            }
        }
    }

    fn values<'v>(&mut self, operand: &'v Operand, current: Ref<'a>) -> Result<Values<'v>, Stop>
    where
        'a: 'v,
    {
        let mut values = Values::new();
        let (mut value, mut path) = match operand {
            Operand::Literal(literal) => return Ok(Values::from_elem(literal.as_ref(), 1)),
            Operand::Current(path) => (current, &path[..]),
            Operand::Root(path) => (self.root, &path[..]),
        };
        // Most operands are a few names, which need no search, and cost no more than their parts.
        while let [Segment::Name(name), rest @ ..] = path {
            self.spend(1 + name.len() / STRING_BYTES_PER_STEP)?;
            let Some((_, child)) = value.find(name.as_bytes()) else { return Ok(values) };
            value = child;
            path = rest;
        }
        if path.is_empty() {
            values.push(value);
        } else {
            self.follow(path, value, &mut |_, value| {
                values.push(value);
                Ok(())
            })?;
        }
        Ok(values)
    }

    /// For `!=` it says whether they are equal, since that is the negation of `==` over all pairs.
    fn compare(&mut self, left: Ref, comparison: Comparison, right: Ref) -> Result<bool, Stop> {
        let accepts = match comparison {
            Comparison::Equal | Comparison::NotEqual => Ordering::is_eq,
            Comparison::Less => Ordering::is_lt,
            Comparison::LessOrEqual => Ordering::is_le,
            Comparison::Greater => Ordering::is_gt,
            Comparison::GreaterOrEqual => Ordering::is_ge,
            Comparison::Matches => {
                self.spend(1)?;
                let pair = left.string().zip(right.string());
                return pair.map_or(Ok(false), |(text, pattern)| self.matches(text, pattern));
            }
        };
        let tests_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        let (order, steps) = match (left.view(), right.view()) {
            (View::Null, View::Null) => (Some(Ordering::Equal), 1),
            (View::Boolean(left), View::Boolean(right)) => (Some(left.cmp(&right)), 1),
            (View::Number(left), View::Number(right)) => (Some(left.compare(right)), 1),
            (View::String(first), View::String(second)) => {
                (Some(first.bytes.cmp(second.bytes)), weight(left).min(weight(right)))
            }
            (View::Array, View::Array) | (View::Object, View::Object) if tests_equality => {
                let is_equal = left.equals(right, |left, right| left.compare(right).is_eq());
                let steps = if left.len() == right.len() { weight(left) } else { 1 };
                (is_equal.then_some(Ordering::Equal), steps)
            }
            _ => (None, 1),
        };
        self.spend(steps)?;
        Ok(order.is_some_and(accepts))
    }

    fn matches(&mut self, text: Str, pattern: Str) -> Result<bool, Stop> {
        self.spend((text.bytes.len() + pattern.bytes.len()) / STRING_BYTES_PER_STEP)?;
        if self.last_pattern.as_ref().is_none_or(|(last, _)| last != pattern.bytes) {
            self.spend(STEPS_PER_COMPILATION)?;
            self.last_pattern = Some((pattern.bytes.to_vec(), compile(pattern.as_str())?));
        }
        Ok(matches!(&self.last_pattern, Some((_, Some(regex))) if regex.is_match(text.bytes)))
    }
}

#[inline]
fn any<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool, Stop>,
) -> Result<bool, Stop> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}
