//! A counted B+-tree of members, in order of score and then name.
//!
//! ```text
//! branch    | 120 from (1, a) | 97 from (8, k) |      each child's size and first member
//!                  |                 |
//! leaves    | a b c … |        | k l m … |            pointers to members
//! ```
//!
//! Clones share nodes, and a write copies those on its path. A full node first moves items to a
//! neighbour and splits only if neither has room, which keeps leaves about 85% full.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::member::Member;
use crate::table::Named;

/// The most items in a node. Tests use few, so that small trees are deep.
const MAX_WIDTH: usize = if cfg!(test) { 8 } else { 64 };
/// The fewest items in a node other than the root.
const MIN_WIDTH: usize = MAX_WIDTH / 4;
/// A node no wider than this takes items from a full neighbour.
const ROOMY_WIDTH: usize = MAX_WIDTH - 2 - MAX_WIDTH / 16;
/// A search of a leaf loads this many members at once.
const SEARCH_STRIDE: usize = MAX_WIDTH.isqrt();

#[derive(Clone)]
enum Node {
    Leaf(Arc<Vec<Member>>),
    Branch(Arc<Vec<Child>>),
}

/// A node that is not empty, with what a search needs to know about it.
#[derive(Clone)]
struct Child {
    /// The score of `first`, here so that a search follows no pointer unless scores tie.
    score: f64,
    first: Member,
    len: usize,
    node: Node,
}

#[derive(Clone)]
pub(super) struct Tree {
    root: Node,
}

impl Default for Tree {
    fn default() -> Self {
        Self { root: Node::Leaf(Arc::default()) }
    }
}

impl Tree {
    /// A tree of members that are in order, built from the leaves up.
    pub fn from_sorted(members: Vec<Member>) -> Self {
        let mut level: Vec<_> = divide(members).map(Node::Leaf).collect();
        while level.len() > 1 {
            level = divide(level.into_iter().map(Child::new).collect()).map(Node::Branch).collect();
        }
        level.pop().map_or_else(Self::default, |root| Self { root })
    }

    /// How many members are `before`, which is given a score and holds for a prefix of them.
    pub fn count_before(&self, before: impl Fn(f64, &Member) -> bool) -> usize {
        let (skipped, leaf) = self.last_leaf_starting(&before);
        skipped + search_leaf(leaf, before)
    }

    /// The rank of a member that is in the tree.
    pub fn rank(&self, member: &Member) -> usize {
        let (skipped, leaf) = self.last_leaf_starting(up_to(member));
        let index = leaf.iter().position(|other| other.is(member));
        skipped + index.unwrap_or_else(|| search_leaf(leaf, up_to(member)) - 1)
    }

    /// The leaf that holds `rank`, and the rank of its first member.
    pub fn leaf_at(&self, rank: usize) -> (usize, &[Member]) {
        let (mut node, mut offset) = (&self.root, rank);
        loop {
            match node {
                Node::Leaf(members) => return (rank - offset, members),
                Node::Branch(children) => node = &children[child_at(children, &mut offset)].node,
            }
        }
    }

    /// Visits the members whose scores are in `scores`, in order.
    #[inline]
    pub fn visit_scores<'a>(
        &'a self,
        scores: Range<f64>,
        visit: &mut impl FnMut(&'a Member) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.root.visit_scores(Some(scores.start), scores.end, visit)
    }

    /// Adds a member that is not in the tree.
    pub fn insert(&mut self, member: Member) {
        if self.root.width() == MAX_WIDTH {
            let mut children = vec![Child::new(std::mem::take(self).root)];
            make_room(&mut children, 0);
            self.root = Node::Branch(Arc::new(children));
        }
        self.root.insert(member);
    }

    /// Removes the members at `ranks`, and passes them to `removed` in order.
    pub fn remove(&mut self, mut ranks: Range<usize>, mut removed: impl FnMut(Member)) {
        while !ranks.is_empty() {
            ranks.end -= self.root.remove_in_leaf(ranks.start, ranks.len(), &mut removed);
            if let Node::Branch(children) = &self.root
                && let [only] = &children[..]
            {
                self.root = only.node.clone();
            }
        }
    }

    /// The bytes of the nodes, without the members, estimated from the middle leaf of `len` members.
    pub fn overhead_bytes(&self, len: usize) -> usize {
        let width = self.leaf_at(len / 2).1.len().max(1);
        let leaf_bytes = width.next_power_of_two() * size_of::<Member>() + size_of::<Vec<Member>>();
        len.div_ceil(width) * (leaf_bytes + size_of::<Child>())
    }

    /// The last leaf whose first member is `before`, or else the first leaf, and its first rank.
    #[inline]
    fn last_leaf_starting(&self, before: impl Fn(f64, &Member) -> bool) -> (usize, &[Member]) {
        let (mut node, mut skipped) = (&self.root, 0);
        loop {
            match node {
                Node::Leaf(members) => return (skipped, members),
                Node::Branch(children) => {
                    let index = search_branch(children, &before);
                    skipped += total_len(&children[..index]);
                    node = &children[index].node;
                }
            }
        }
    }
}

impl Node {
    fn width(&self) -> usize {
        match self {
            Self::Leaf(members) => members.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Leaf(members) => members.len(),
            Self::Branch(children) => total_len(children),
        }
    }

    fn first(&self) -> &Member {
        match self {
            Self::Leaf(members) => &members[0],
            Self::Branch(children) => &children[0].first,
        }
    }

    fn empty_sibling(&self) -> Self {
        match self {
            Self::Leaf(_) => Self::Leaf(Arc::default()),
            Self::Branch(_) => Self::Branch(Arc::default()),
        }
    }

    /// There is no `start` if all the node's scores are known to be past it.
    fn visit_scores<'a>(
        &'a self,
        start: Option<f64>,
        end: f64,
        visit: &mut impl FnMut(&'a Member) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let below = |limit: f64| move |score: f64, _: &Member| score < limit;
        match self {
            Self::Leaf(members) => {
                let members = &members[start.map_or(0, |it| search_leaf(members, below(it)))..];
                let mut ahead = members.iter();
                ahead.by_ref().take(2 * SEARCH_STRIDE).for_each(Member::prefetch);
                members.iter().take_while(|member| member.score() < end).try_for_each(|member| {
                    ahead.next().into_iter().for_each(Member::prefetch);
                    visit(member)
                })
            }
            Self::Branch(children) => {
                let first = start.map_or(0, |it| search_branch(children, below(it)));
                let mut children = children[first..].iter().take_while(|child| child.score < end);
                children.try_for_each(|child| {
                    child.node.visit_scores(start.filter(|&it| child.score < it), end, visit)
                })
            }
        }
    }

    /// Moves items between this node and the `next` one, so that this has `width` of them.
    fn share_with(&mut self, next: &mut Self, width: usize) {
        match (self, next) {
            (Self::Leaf(left), Self::Leaf(right)) => share(left, right, width),
            (Self::Branch(left), Self::Branch(right)) => share(left, right, width),
            _ => unreachable!("all leaves are at one depth"),
        }
    }

    /// Adds a member under a node that is not full, and returns whether it is now the first.
    fn insert(&mut self, member: Member) -> bool {
        match self {
            Self::Leaf(members) => {
                let index = search_leaf(members, up_to(&member));
                insert_at(Arc::make_mut(members), index, member);
                index == 0
            }
            Self::Branch(children) => {
                let children = Arc::make_mut(children);
                let mut index = search_branch(children, up_to(&member));
                if children[index].node.width() == MAX_WIDTH {
                    make_room(children, index);
                    index = search_branch(children, up_to(&member));
                }
                let child = &mut children[index];
                child.len += 1;
                let is_first = child.node.insert(member);
                if is_first {
                    child.note_first();
                }
                is_first
            }
        }
    }

    /// Removes up to `count` members from `rank` on, as far as one leaf goes. Returns how many.
    fn remove_in_leaf(
        &mut self,
        mut rank: usize,
        count: usize,
        removed: &mut impl FnMut(Member),
    ) -> usize {
        match self {
            Self::Leaf(members) => {
                let ranks = rank..members.len().min(rank + count);
                members[ranks.clone()].iter().for_each(Member::prefetch);
                Arc::make_mut(members).drain(ranks.clone()).for_each(removed);
                ranks.len()
            }
            Self::Branch(children) => {
                let children = Arc::make_mut(children);
                let index = child_at(children, &mut rank);
                let child = &mut children[index];
                let count = child.node.remove_in_leaf(rank, count, removed);
                child.len -= count;
                if child.node.width() < MIN_WIDTH {
                    replenish(children, index);
                } else if rank == 0 {
                    child.note_first();
                }
                count
            }
        }
    }
}

impl Child {
    fn new(node: Node) -> Self {
        let first = node.first().clone();
        Self { score: first.score(), first, len: node.len(), node }
    }

    fn note_first(&mut self) {
        self.first = self.node.first().clone();
        self.score = self.first.score();
    }

    fn refresh(&mut self) {
        self.len = self.node.len();
        self.note_first();
    }
}

/// The items in as few nodes as hold them. Those are equally wide, and so at least half full.
fn divide<T>(items: Vec<T>) -> impl Iterator<Item = Arc<Vec<T>>> {
    let mut items = items.into_iter();
    (1..=items.len().div_ceil(MAX_WIDTH)).rev().map(move |nodes_left| {
        let width = items.len() / nodes_left;
        Arc::new(items.by_ref().take(width).collect())
    })
}

/// Holds for the members that do not come after `member`.
#[inline]
fn up_to(member: &Member) -> impl Fn(f64, &Member) -> bool {
    let limit = member.score();
    move |score, other| if score == limit { other.name() <= member.name() } else { score < limit }
}

fn total_len(children: &[Child]) -> usize {
    children.iter().map(|child| child.len).sum()
}

/// The child that holds `rank`, which becomes the rank within that child.
#[inline]
fn child_at(children: &[Child], rank: &mut usize) -> usize {
    let mut index = 0;
    while *rank >= children[index].len {
        *rank -= children[index].len;
        index += 1;
    }
    index
}

/// The last child whose first member is `before`, or else the first child.
#[inline]
fn search_branch(children: &[Child], before: impl Fn(f64, &Member) -> bool) -> usize {
    children[1..].partition_point(|child| before(child.score, &child.first))
}

/// How many members are `before`. It waits for memory twice, where bisection would six times.
#[inline]
fn search_leaf(members: &[Member], before: impl Fn(f64, &Member) -> bool) -> usize {
    let before = |member: &Member| before(member.score(), member);
    let (runs, _) = members.as_chunks::<SEARCH_STRIDE>();
    runs.iter().for_each(|[.., last]| last.prefetch());
    let start = runs.partition_point(|[.., last]| before(last)) * SEARCH_STRIDE;
    let run = &members[start..members.len().min(start + SEARCH_STRIDE - 1)];
    run.iter().for_each(Member::prefetch);
    start + run.partition_point(before)
}

/// `Vec::insert`, but the capacity never exceeds a node's.
fn insert_at<T>(items: &mut Vec<T>, index: usize, item: T) {
    items.reserve_exact((items.len() + 1).next_power_of_two() - items.len());
    items.insert(index, item);
}

/// Moves items from the end of `left` to the start of `right`, or back, until `left` has `width`.
fn share<T: Clone>(left: &mut Arc<Vec<T>>, right: &mut Arc<Vec<T>>, width: usize) {
    let (left, right) = (Arc::make_mut(left), Arc::make_mut(right));
    if let Some(missing) = width.checked_sub(left.len()) {
        left.reserve_exact(MAX_WIDTH - left.len());
        left.extend(right.drain(..missing));
    } else {
        right.reserve_exact(MAX_WIDTH - right.len());
        right.splice(..0, left.drain(width..));
    }
}

/// Gives the children at `index` and after it equal widths.
fn even_out(children: &mut [Child], index: usize) {
    let [left, right, ..] = &mut children[index..] else { unreachable!("a neighbour follows") };
    let width = (left.node.width() + right.node.width()) / 2;
    left.node.share_with(&mut right.node, width);
    left.refresh();
    right.refresh();
}

/// Takes items out of the full child at `index`. Its parent is not full.
fn make_room(children: &mut Vec<Child>, index: usize) {
    let roomy = |index: usize| children.get(index).is_some_and(|c| c.node.width() <= ROOMY_WIDTH);
    if index > 0 && roomy(index - 1) {
        even_out(children, index - 1);
    } else if roomy(index + 1) {
        even_out(children, index);
    } else {
        let full = &mut children[index];
        let mut upper = full.node.empty_sibling();
        full.node.share_with(&mut upper, MAX_WIDTH / 2);
        full.len = full.node.len();
        insert_at(children, index + 1, Child::new(upper));
    }
}

/// Merges the narrow child at `index` with a neighbour, or fills it from one.
fn replenish(children: &mut Vec<Child>, index: usize) {
    let left = index.saturating_sub(1);
    let width = children[left].node.width() + children[left + 1].node.width();
    if width > ROOMY_WIDTH {
        return even_out(children, left);
    }
    let mut right = children.remove(left + 1);
    children[left].node.share_with(&mut right.node, width);
    children[left].refresh();
}

#[cfg(test)]
impl Tree {
    /// Checks every node's width, depth and summary, and returns the number of members.
    pub fn check(&self) -> usize {
        fn depth(node: &Node) -> usize {
            assert!(node.width() <= MAX_WIDTH);
            let Node::Branch(children) = node else { return 0 };
            let depths = children.iter().map(|child| {
                assert!(child.node.width() >= MIN_WIDTH && child.first.is(child.node.first()));
                assert_eq!((child.len, child.score), (child.node.len(), child.first.score()));
                depth(&child.node)
            });
            let depths: Vec<_> = depths.collect();
            assert!(depths.len() > 1 && depths.iter().all(|&depth| depth == depths[0]));
            depths[0] + 1
        }
        depth(&self.root);
        self.root.len()
    }
}
