//! A document in memory.
//!
//! A value is [`packed`] into one byte string if it is small, and is otherwise a [`Large`] array or
//! object, which is a list of packed runs and of large children. Which it is depends on the value's
//! history, so nothing outside this folder may act on it: readers see a [`Ref`].
//!
//! ```text
//! Large object ─┬─ run     {"id": 7, "tags": ["a", "b"], … }
//!               ├─ single  "events": Large array ─┬─ run  [{…}, {…}, … ]
//!               └─ run     {"seen": true}         └─ run  [{…}]
//! ```
//!
//! An *item* is an element of an array or a member of an object, and has a *position* in it. A
//! *location* is the positions that lead from the root to a value. Every change to a tree is a
//! [`Node::splice`], or does what one would.

mod builder;
mod large;
mod packed;

use std::ops::Range;
use std::slice;
use std::sync::Arc;

pub use builder::{Builder, Built};
use large::Body;
pub use large::{Garbage, Large};
use smallvec::SmallVec;

use super::number::{Number, Precision};
use crate::types::Blob;
use crate::types::buffer::Boxed;

/// A value of more than this size is freed, and written to a snapshot, off the data cores.
const SLOW_SIZE: usize = 64 << 10;

pub type Location = SmallVec<[usize; 4]>;

/// The kind of a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Object,
    Array,
    /// An array that was given a precision below `F64`. It is not empty, and the precision holds all
    /// its elements. That decides how they are printed and how sums are rounded, so it is stored too.
    Floats(Precision),
}

impl Shape {
    /// The shape of an array whose elements all fit in `precision`.
    pub fn of_floats(precision: Precision, len: usize) -> Self {
        if len == 0 || precision == Precision::F64 { Self::Array } else { Self::Floats(precision) }
    }

    /// The shape once `items` have been put in, and `len` items are there.
    fn after(self, items: &[Item], len: usize) -> Self {
        let Self::Floats(precision) = self else { return self };
        let fits = |item: &Item| item.value.float().is_some_and(|value| precision.holds(value));
        if items.iter().all(fits) { Self::of_floats(precision, len) } else { Self::Array }
    }
}

/// UTF-8 text.
#[derive(Clone, Copy, Debug)]
pub struct Str<'a> {
    pub bytes: &'a [u8],
    /// If true, it has no character that JSON escapes.
    pub is_plain: bool,
}

impl<'a> Str<'a> {
    pub fn new(text: &'a str) -> Self {
        let is_plain = text.bytes().all(|byte| !matches!(byte, ..b' ' | b'"' | b'\\'));
        Self { bytes: text.as_bytes(), is_plain }
    }

    pub fn as_str(self) -> &'a str {
        str::from_utf8(self.bytes).expect("only UTF-8 is let in")
    }
}

/// A scalar, or the kind of a container.
#[derive(Clone, Copy, Debug)]
pub enum View<'a> {
    Null,
    Boolean(bool),
    Number(Number),
    String(Str<'a>),
    Array,
    Object,
}

/// A value that is owned. A clone shares all that is large.
#[derive(Clone)]
pub enum Node {
    Packed(Blob),
    /// A bare `Arc` would align the node, and make it too large for a `Value`.
    Large(Boxed<Arc<Large>>),
}

impl Node {
    fn packed(bytes: &[u8]) -> Self {
        Self::Packed(Blob::new(b"", &[bytes]))
    }

    pub fn scalar(scalar: View) -> Self {
        Ref::with_scalar(scalar, |value| value.to_node())
    }

    pub fn empty(shape: Shape) -> Self {
        Self::packed(&packed::header(shape, 0, packed::HEADER_LEN))
    }

    #[inline]
    pub fn as_ref(&self) -> Ref<'_> {
        match self {
            Self::Packed(blob) => Ref::Packed(blob.payload()),
            Self::Large(large) => Ref::Large(large),
        }
    }

    /// A short cut for replacing the value at `location` with one of the same length, as counting does.
    /// If it returns false, nothing has changed.
    pub fn overwrite(&mut self, location: &[usize], value: &[u8]) -> bool {
        match self {
            _ if location.is_empty() => false,
            Self::Packed(blob) => blob
                .payload_mut()
                .is_some_and(|bytes| packed::overwrite(bytes, location.iter().copied(), value)),
            Self::Large(large) => Arc::make_mut(large).overwrite(location, value),
        }
    }

    /// Puts `items` in place of those in `range` of the container at `location`. In an object, the names
    /// must stay distinct, and no member outside the range may move.
    pub fn splice(
        &mut self,
        location: &[usize],
        range: Range<usize>,
        items: &[Item],
        garbage: &mut Garbage,
    ) {
        if let Self::Packed(blob) = self {
            let mut spliced = packed::Buffer::new();
            let positions = location.iter().copied();
            if packed::splice(blob.payload(), positions, range.clone(), items, &mut spliced) {
                *self = Self::packed(&spliced);
                return;
            }
            *self = Self::Large(Boxed::new(Arc::new(Large::from_packed(blob.payload()))));
        }
        if let Self::Large(large) = self {
            Arc::make_mut(large).splice(location, range, items, garbage);
        }
    }

    pub fn is_slow_to_free(&self) -> bool {
        self.as_ref().size() > SLOW_SIZE
    }

    /// Counts what is shared in full.
    pub fn heap_bytes(&self, samples: usize) -> usize {
        match self {
            Self::Packed(blob) => blob.heap_bytes(),
            Self::Large(large) => large.heap_bytes(samples),
        }
    }
}

/// A value that is borrowed. To the methods for containers, a scalar is an empty one.
#[derive(Clone, Copy)]
pub enum Ref<'a> {
    Packed(&'a [u8]),
    Large(&'a Arc<Large>),
}

impl<'a> Ref<'a> {
    pub fn with_scalar<R>(scalar: View, action: impl FnOnce(Ref) -> R) -> R {
        let mut bytes = Vec::with_capacity(16);
        packed::push(&mut bytes, scalar);
        action(Ref::Packed(&bytes))
    }

    pub fn to_node(self) -> Node {
        match self {
            Self::Packed(bytes) => Node::packed(bytes),
            Self::Large(large) => Node::Large(Boxed::new(large.clone())),
        }
    }

    #[inline(always)]
    pub fn view(self) -> View<'a> {
        match self {
            Self::Packed(bytes) => packed::view(bytes),
            Self::Large(large) if large.shape == Shape::Object => View::Object,
            Self::Large(_) => View::Array,
        }
    }

    /// `None` for a scalar.
    #[inline]
    pub fn shape(self) -> Option<Shape> {
        match self {
            Self::Packed(bytes) => packed::shape(bytes),
            Self::Large(large) => Some(large.shape),
        }
    }

    #[inline]
    pub fn is_object(self) -> bool {
        self.shape() == Some(Shape::Object)
    }

    #[inline]
    pub fn is_array(self) -> bool {
        self.shape().is_some_and(|shape| shape != Shape::Object)
    }

    #[inline]
    pub fn number(self) -> Option<Number> {
        if let View::Number(number) = self.view() { Some(number) } else { None }
    }

    #[inline]
    pub fn float(self) -> Option<f64> {
        if let Some(Number::Float(value)) = self.number() { Some(value) } else { None }
    }

    #[inline]
    pub fn string(self) -> Option<Str<'a>> {
        if let View::String(text) = self.view() { Some(text) } else { None }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => packed::shape(bytes).map_or(0, |_| packed::count(bytes)),
            Self::Large(large) => large.len(),
        }
    }

    #[inline]
    pub fn items(self) -> Items<'a> {
        self.items_from(0)
    }

    /// `position` is at most the length.
    #[inline]
    pub fn items_from(self, position: usize) -> Items<'a> {
        match self {
            Self::Packed(bytes) if packed::shape(bytes).is_none() => Items::default(),
            Self::Packed(bytes) => Items::of_packed(bytes, position),
            Self::Large(large) => large.items_from(position),
        }
    }

    #[inline]
    pub fn values(self) -> impl Iterator<Item = Self> {
        self.items().map(|item| item.value)
    }

    /// An item that exists.
    #[inline]
    pub fn item(self, position: usize) -> Item<'a> {
        self.items_from(position).next().expect("the position is in the container")
    }

    /// A value that exists.
    pub fn at(self, location: &[usize]) -> Self {
        location.iter().fold(self, |container, &position| container.item(position).value)
    }

    /// The position and the value of an object's member.
    #[inline]
    pub fn find(self, name: &[u8]) -> Option<(usize, Self)> {
        match self {
            _ if !self.is_object() => None,
            Self::Packed(bytes) => packed::find(&bytes[packed::HEADER_LEN..], name),
            Self::Large(large) => large.find(name),
        }
    }

    /// How many containers lie within one another, counting this one.
    pub fn nesting(self) -> usize {
        self.shape().map_or(0, |_| 1 + self.values().map(Self::nesting).max().unwrap_or(0))
    }

    /// The bytes that it would take if all of it could be packed. That does not depend on its history.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Packed(bytes) => bytes.len(),
            Self::Large(large) => large.size,
        }
    }

    /// The memory that the value takes where it is.
    pub fn memory_bytes(self) -> usize {
        match self {
            Self::Packed(bytes) => bytes.len(),
            Self::Large(large) => large.heap_bytes(0),
        }
    }

    /// Whether the values are equal, with members in any order.
    pub fn equals(self, other: Ref, same_number: fn(Number, Number) -> bool) -> bool {
        match (self.view(), other.view()) {
            (View::Null, View::Null) => true,
            (View::Boolean(left), View::Boolean(right)) => left == right,
            (View::Number(left), View::Number(right)) => same_number(left, right),
            (View::String(left), View::String(right)) => left.bytes == right.bytes,
            _ if self.len() != other.len() => false,
            (View::Array, View::Array) => {
                let mut pairs = self.values().zip(other.values());
                pairs.all(|(left, right)| left.equals(right, same_number))
            }
            (View::Object, View::Object) => self.items().all(|item| {
                let found = other.find(item.name().bytes);
                found.is_some_and(|(_, right)| item.value.equals(right, same_number))
            }),
            _ => false,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Item<'a> {
    /// A packed string, or nothing in an array.
    name: &'a [u8],
    pub value: Ref<'a>,
}

impl<'a> Item<'a> {
    pub fn element(value: Ref<'a>) -> Self {
        Self { name: &[], value }
    }

    /// `name` is a string.
    pub fn member(name: &'a Node, value: Ref<'a>) -> Self {
        let Node::Packed(name) = name else { panic!("a name is a string") };
        Self { name: name.payload(), value }
    }

    pub fn with_value(self, value: Ref<'a>) -> Self {
        Self { value, ..self }
    }

    /// The name of a member.
    #[inline(always)]
    pub fn name(&self) -> Str<'a> {
        packed::string(self.name)
    }

    /// A copy of the name, for [`Self::member`]. `None` in an array.
    pub fn owned_name(&self) -> Option<Node> {
        (!self.name.is_empty()).then(|| Node::packed(self.name))
    }

    /// `None` unless it fits in a packed container.
    fn packed_len(&self) -> Option<usize> {
        let Ref::Packed(value) = self.value else { return None };
        let len = self.name.len() + value.len();
        (packed::HEADER_LEN + len <= packed::MAX_BYTES).then_some(len)
    }

    fn packed_parts(&self) -> [&'a [u8]; 2] {
        let Ref::Packed(value) = self.value else { panic!("the item is not packed") };
        [self.name, value]
    }
}

#[derive(Default)]
pub struct Items<'a> {
    /// What is left of a packed container, and the runs that follow it.
    body: &'a [u8],
    runs: slice::Iter<'a, large::Run>,
    is_named: bool,
}

impl<'a> Items<'a> {
    #[inline]
    fn of_packed(container: &'a [u8], position: usize) -> Self {
        let is_named = packed::is_object(container);
        let body = &container[packed::skip(container, packed::HEADER_LEN, position, is_named)..];
        Self { body, runs: [].iter(), is_named }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Item<'a>> {
        if self.body.is_empty() {
            match &self.runs.next()?.body {
                Body::Packed(container) => self.body = &container[packed::HEADER_LEN..],
                Body::Single(single) => return Some(single.item()),
            }
        }
        Some(packed::take_item(&mut self.body, self.is_named))
    }
}
