//! The form of large sorted sets: a table that finds a member by name, and a tree that orders them.

use std::ops::Range;

use super::member::Member;
use super::tree::Tree;
use super::{Direction, Element};
use crate::keyspace::hash;
use crate::table::{Named, Pass, SharedTable};
use crate::types::set::sampling::estimate_sum;

#[derive(Clone)]
pub(super) struct Large {
    pub table: SharedTable<Member>,
    pub tree: Tree,
}

impl Large {
    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&Member> {
        self.table.get(hash(name), name)
    }

    /// See [`super::SortedSet::update`].
    #[inline]
    pub fn update(&mut self, name: &[u8], decide: impl FnOnce(Option<f64>) -> Option<f64>) {
        let hash = hash(name);
        let place = self.table.find(hash, name);
        let Some(score) = decide(place.map(|place| self.table.at(place).score())) else { return };
        let Some(place) = place else { return self.add(hash, name, score) };
        let member = self.table.at_mut(place);
        let rank = self.tree.rank(member);
        self.tree.remove(rank..rank + 1, drop);
        member.set_score(score);
        self.tree.insert(member.clone());
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        let Some(member) = self.table.remove(hash(name), name) else { return false };
        let rank = self.tree.rank(&member);
        self.tree.remove(rank..rank + 1, drop);
        true
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        let (from_start, from_end) = (ranks.start == 0, ranks.end == self.table.len());
        self.tree.remove(ranks, |member| {
            self.table.remove(hash(member.name()), member.name());
        });
        if from_start != from_end {
            let (_, leaf) = self.tree.leaf_at(if from_start { 0 } else { self.table.len() - 1 });
            self.prefetch_pops(|ahead| match from_start {
                true => leaf.get(ahead),
                false => leaf.iter().nth_back(ahead),
            });
        }
    }

    /// After a pop more are likely. `member` gives the one that goes after so many others.
    #[inline]
    fn prefetch_pops<'a>(&self, member: impl Fn(usize) -> Option<&'a Member>) {
        member(8).inspect(|member| member.prefetch());
        member(4).inspect(|member| self.table.prefetch(member.name(), Pass::Bucket));
    }

    pub fn heap_bytes(&self, samples: usize) -> usize {
        let len = self.table.len();
        let members = estimate_sum(self.table.iter().map(Member::heap_bytes), len, samples);
        size_of::<Self>() + self.table.overhead_bytes() + self.tree.overhead_bytes(len) + members
    }

    fn add(&mut self, hash: u64, name: &[u8], score: f64) {
        let member = Member::new(name, score);
        self.tree.insert(member.clone());
        self.table.insert(hash, member);
    }
}

/// The members must differ.
impl<'a> FromIterator<Element<'a>> for Large {
    fn from_iter<I: IntoIterator<Item = Element<'a>>>(elements: I) -> Self {
        let elements = elements.into_iter();
        let mut unsorted = Unsorted::with_capacity(elements.size_hint().0);
        elements.for_each(|element| assert!(unsorted.add(&element.member, element.score)));
        unsorted.sorted()
    }
}

/// A large set while it is built: the table, and the members that the tree will be made of.
pub(super) struct Unsorted {
    table: SharedTable<Member>,
    members: Vec<Member>,
}

impl Unsorted {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { table: SharedTable::with_capacity(capacity), members: Vec::new() }
    }

    /// Adds a member unless it is there, and returns whether it did.
    #[inline]
    pub fn add(&mut self, name: &[u8], score: f64) -> bool {
        let hash = hash(name);
        let is_new = self.table.find(hash, name).is_none();
        if is_new {
            let member = Member::new(name, score);
            self.members.push(member.clone());
            self.table.insert(hash, member);
        }
        is_new
    }

    /// Takes one pass if the members came in rising or in falling order, as those of a snapshot do.
    pub fn sorted(mut self) -> Large {
        self.members.sort_unstable_by(|a, b| a.element().order(&b.element()));
        Large { table: self.table, tree: Tree::from_sorted(self.members) }
    }
}

/// A walk over some ranks. It goes down from the root once for each leaf.
#[derive(Clone)]
pub(super) struct Walk<'a> {
    tree: &'a Tree,
    direction: Direction,
    /// What is left of the present leaf.
    run: std::slice::Iter<'a, Member>,
    /// The ranks beyond that.
    ranks: Range<usize>,
}

impl<'a> Walk<'a> {
    pub fn new(tree: &'a Tree, ranks: Range<usize>, direction: Direction) -> Self {
        Self { tree, direction, run: [].iter(), ranks }
    }

    fn enter_next_leaf(&mut self) {
        let Range { start, end } = self.ranks;
        let rising = self.direction == Direction::Rising;
        let (first, leaf) = self.tree.leaf_at(if rising { start } else { end - 1 });
        let run = start.max(first)..end.min(first + leaf.len());
        self.ranks = if rising { run.end..end } else { start..run.start };
        self.run = leaf[run.start - first..run.end - first].iter();
        self.run.clone().for_each(Member::prefetch);
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        if self.run.len() == 0 && !self.ranks.is_empty() {
            self.enter_next_leaf();
        }
        let member = match self.direction {
            Direction::Rising => self.run.next(),
            Direction::Falling => self.run.next_back(),
        };
        member.map(Member::element)
    }
}
