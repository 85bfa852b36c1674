//! Changing a document at the locations that a path has found.
//!
//! A location is made of positions, which one edit can shift for the next. Where that can happen, the
//! locations are first turned into [`Address`]es, which hold names. A command that fails at its third
//! match must leave the first two as they were, so several edits start by taking a clone.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use super::MAX_NESTING;
use super::tree::{Garbage, Item, Location, Node, Ref, Shape, View};
use crate::Error;

pub type Locations = SmallVec<[Location; 1]>;

/// The order in which a command edits its matches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// As they were found. No edit may move another match.
    InPlace,
    /// As they were found, leaving out those that an earlier edit has removed.
    AsFound,
    /// What is within a value before that value, and an array's elements from its end.
    InnerFirst,
}

/// Its order is the module's for [`Order::InnerFirst`]. That shows in replies to legacy paths, and in
/// the order of an object's members after several are removed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Step<'a> {
    Name(&'a [u8]),
    Index(Reverse<usize>),
    End,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Address<'a>(Vec<Step<'a>>);

impl<'a> Address<'a> {
    pub fn of(root: Ref<'a>, location: &[usize]) -> Self {
        let mut container = root;
        let steps = location.iter().map(|&position| {
            let is_named = container.is_object();
            let item = container.item(position);
            container = item.value;
            if is_named { Step::Name(item.name().bytes) } else { Step::Index(Reverse(position)) }
        });
        Self(steps.chain([Step::End]).collect())
    }

    pub fn locate(&self, root: Ref) -> Option<Location> {
        let mut location = Location::new();
        let mut container = root;
        for step in &self.0 {
            let (position, child) = match *step {
                Step::Name(name) => container.find(name)?,
                Step::Index(Reverse(index)) if container.is_array() && index < container.len() => {
                    (index, container.item(index).value)
                }
                Step::Index(_) => return None,
                Step::End => break,
            };
            location.push(position);
            container = child;
        }
        Some(location)
    }
}

/// Drops repeated locations, and those within another.
pub fn keep_outermost(locations: &mut Locations) {
    locations.sort_unstable();
    locations.dedup_by(|later, kept| later.starts_with(kept));
}

/// Whether a value of this [`Ref::nesting`] may lie within `depth` containers.
pub fn fits_at(depth: usize, nesting: usize) -> bool {
    depth + nesting <= MAX_NESTING
}

pub struct Editor<'a> {
    root: &'a mut Node,
    garbage: &'a mut Garbage,
    pub has_changed: bool,
}

impl<'a> Editor<'a> {
    pub fn new(root: &'a mut Node, garbage: &'a mut Garbage) -> Self {
        Self { root, garbage, has_changed: false }
    }

    pub fn root(&self) -> Ref<'_> {
        Node::as_ref(self.root)
    }

    pub fn at(&self, location: &[usize]) -> Ref<'_> {
        self.root().at(location)
    }

    /// Calls `edit` with the number of each location, and where its value now is. If that fails, it must
    /// have changed nothing, and the earlier edits are undone.
    pub fn each(
        &mut self,
        locations: &[Location],
        order: Order,
        mut edit: impl FnMut(&mut Self, usize, &[usize]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut numbered = locations.iter().enumerate();
        if locations.len() <= 1 {
            return numbered.try_for_each(|(number, location)| edit(self, number, location));
        }
        let mut before = self.root.clone();
        let outcome = if order == Order::InPlace {
            numbered.try_for_each(|(number, location)| edit(self, number, location))
        } else {
            let address = |(number, at): (_, &Location)| (Address::of(before.as_ref(), at), number);
            let mut addresses: Vec<_> = numbered.map(address).collect();
            if order == Order::InnerFirst {
                addresses.sort_unstable();
            }
            addresses.iter().try_for_each(|(address, number)| {
                address.locate(self.root()).map_or(Ok(()), |now| edit(self, *number, &now))
            })
        };
        if outcome.is_err() {
            std::mem::swap(self.root, &mut before);
        }
        self.garbage.add(before);
        outcome
    }

    /// See [`Node::splice`].
    pub fn splice(&mut self, container: &[usize], range: Range<usize>, items: &[Item]) {
        self.root.splice(container, range, items, self.garbage);
        self.has_changed = true;
    }

    /// Gives up a value that may be slow to free.
    pub fn discard(&mut self, value: Node) {
        self.garbage.add(value);
    }

    pub fn replace_root(&mut self, value: Node) {
        self.garbage.add(std::mem::replace(self.root, value));
        self.has_changed = true;
    }

    pub fn replace(&mut self, location: &[usize], value: Ref) {
        let Some((&position, container)) = location.split_last() else {
            return self.replace_root(value.to_node());
        };
        if let Ref::Packed(bytes) = value
            && self.root.overwrite(location, bytes)
        {
            self.has_changed = true;
            return;
        }
        let name = self.at(container).item(position).owned_name();
        let item = name.as_ref().map_or(Item::element(value), |name| Item::member(name, value));
        self.splice(container, position..position + 1, &[item]);
    }

    pub fn replace_by_scalar(&mut self, location: &[usize], scalar: View) {
        Ref::with_scalar(scalar, |value| self.replace(location, value));
    }

    /// Adds an item at the end of a container, and returns its position.
    pub fn push(&mut self, container: &[usize], item: Item) -> usize {
        let len = self.at(container).len();
        self.splice(container, len..len, &[item]);
        len
    }

    /// In an object the last member takes its place, as in the module.
    pub fn remove(&mut self, container: &[usize], position: usize) {
        let last = self.at(container).len() - 1;
        if position == last || self.at(container).is_array() {
            return self.splice(container, position..position + 1, &[]);
        }
        let moved = self.at(container).item(last);
        let name = moved.owned_name().expect("a member has a name");
        let value = moved.value.to_node();
        self.splice(container, last..last + 1, &[]);
        self.splice(container, position..position + 1, &[Item::member(&name, value.as_ref())]);
    }

    /// Applies a merge patch of RFC 7396.
    pub fn merge(&mut self, location: &mut Location, patch: Ref) {
        if !patch.is_object() {
            return self.replace(location, patch);
        }
        if !self.at(location).is_object() {
            self.replace(location, Node::empty(Shape::Object).as_ref());
        }
        self.has_changed = true;
        for member in patch.items() {
            let found = self.at(location).find(member.name().bytes).map(|(position, _)| position);
            let position = match (found, member.value.view()) {
                (None, View::Null) => continue,
                (Some(position), View::Null) => {
                    self.remove(location, position);
                    continue;
                }
                (Some(position), _) => position,
                // An object is merged into an empty one, which drops its nulls.
                (None, View::Object) => {
                    let empty = Node::empty(Shape::Object);
                    self.push(location, member.with_value(empty.as_ref()))
                }
                (None, _) => {
                    self.push(location, member);
                    continue;
                }
            };
            location.push(position);
            self.merge(location, member.value);
            location.pop();
        }
    }
}
