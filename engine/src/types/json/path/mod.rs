//! Paths: the module's dialect of JSONPath, and its legacy paths.
//!
//! The dialect is older than RFC 9535, and libraries for that give other results: here `$[-9]` stops at
//! the first element, a comparison holds if it does for any of a path's values, and `=~` exists.
//! A legacy path is one that does not start with `$.` or `$[`, and is not `$`. It has the same syntax
//! without the `$`, and commands answer it with one result in place of a list.

mod parse;
mod select;

use std::borrow::Cow;

use regex::bytes::{Regex, RegexBuilder};
pub use select::Effort;
use smallvec::SmallVec;

use super::tree::Node;

/// A path as the client gave it. The module parses one only once it has found the key, which decides
/// what error a request with two faults gets.
#[derive(Clone, Copy)]
pub struct PathText<'a>(pub &'a str);

impl PathText<'_> {
    pub const DEFAULT: Self = Self(".");

    pub fn is_legacy(self) -> bool {
        !matches!(self.0.as_bytes(), b"$" | [b'$', b'.' | b'[', ..])
    }

    pub fn is_root(self) -> bool {
        matches!(self.0, "$" | ".")
    }
}

pub struct Path<'a> {
    segments: Segments<'a>,
    /// How many names, indexes and other operands it has, in its filters too.
    parts: usize,
}

type Segments<'a> = SmallVec<[Segment<'a>; 4]>;

/// Leads from a value to some of its items.
enum Segment<'a> {
    Name(Cow<'a, str>),
    Index(i64),
    /// Several names, or several indexes.
    Union(Vec<Segment<'a>>),
    Slice {
        start: i64,
        end: i64,
        step: usize,
    },
    All,
    Filter(Box<Filter<'a>>),
    /// `..`: leads to the value itself and to all below it. Another segment follows.
    Descendants,
}

enum Filter<'a> {
    Any(Vec<Filter<'a>>),
    All(Vec<Filter<'a>>),
    Exists(Operand<'a>),
    Compare(Operand<'a>, Comparison, Operand<'a>),
    /// `=~` with a pattern that the path spells out. One that is not valid matches nothing.
    Matches(Operand<'a>, Option<Regex>),
}

enum Operand<'a> {
    Literal(Node),
    /// `@…`
    Current(Vec<Segment<'a>>),
    /// `$…`
    Root(Vec<Segment<'a>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Matches,
}

/// The end of a path that can lead to only one value.
pub enum Last<'a> {
    Name(Cow<'a, str>),
    Index,
}

impl<'a> Path<'a> {
    /// Takes off the last segment, if the path has only single names and indexes.
    pub fn pop_definite(&mut self) -> Option<Last<'a>> {
        if !self.segments.iter().all(|it| matches!(it, Segment::Name(_) | Segment::Index(_))) {
            return None;
        }
        match self.segments.pop()? {
            Segment::Name(name) => Some(Last::Name(name)),
            _ => Some(Last::Index),
        }
    }
}

/// `Ok(None)` if the pattern is not valid.
fn compile(pattern: &str) -> Result<Option<Regex>, crate::Error> {
    const MAX_PATTERN_LEN: usize = 16 << 10;
    const MAX_COMPILED_BYTES: usize = 2 << 20;
    const TOO_LARGE: crate::Error = crate::Error::fixed("ERR the regular expression is too large");
    if pattern.len() > MAX_PATTERN_LEN {
        return Err(TOO_LARGE);
    }
    match RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build() {
        Err(regex::Error::CompiledTooBig(_)) => Err(TOO_LARGE),
        compiled => Ok(compiled.ok()),
    }
}
