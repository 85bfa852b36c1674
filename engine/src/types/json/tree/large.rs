//! Arrays and objects that are too large to pack.
//!
//! The items lie in *runs*, none of them empty. A run is a packed container of neighbours, or a single
//! item that fits in none. Runs are shared between clones, so a write after a snapshot copies one run,
//! and the list of runs of each container on the way to it.

use std::ops::Range;
use std::sync::Arc;

use super::packed::{self, HEADER_LEN, MAX_BYTES, MAX_ITEMS};
use super::{Item, Items, Node, Ref, SLOW_SIZE, Shape};
use crate::keyspace::hash;
use crate::table::SharedTable;
use crate::types::Blob;

/// The two counts of an `Arc`.
const ARC_BYTES: usize = 2 * size_of::<usize>();

#[derive(Clone)]
pub struct Large {
    pub(super) shape: Shape,
    /// See [`Ref::size`].
    pub(super) size: usize,
    runs: Vec<Run>,
    /// The position of each name, as its payload, once an object has had over [`MAX_ITEMS`] members.
    index: Option<Box<SharedTable<Blob>>>,
}

#[derive(Clone)]
pub(super) struct Run {
    /// The position after its last item.
    end: usize,
    pub body: Body,
}

#[derive(Clone)]
pub(super) enum Body {
    /// Of its shape, only whether it is an object counts.
    Packed(Arc<[u8]>),
    Single(Arc<Single>),
}

#[derive(Clone)]
pub(super) struct Single {
    name: Box<[u8]>,
    value: Node,
}

impl Single {
    pub fn item(&self) -> Item<'_> {
        Item { name: &self.name, value: self.value.as_ref() }
    }
}

impl Body {
    fn packed(shape: Shape, count: usize, parts: [&[u8]; 2]) -> Self {
        let len = HEADER_LEN + parts[0].len() + parts[1].len();
        let mut bytes = packed::Buffer::from_slice(&packed::header(shape, count, len));
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        Self::Packed(bytes[..].into())
    }

    fn single(item: Item) -> Self {
        Self::Single(Arc::new(Single { name: item.name.into(), value: item.value.to_node() }))
    }

    fn count(&self) -> usize {
        if let Self::Packed(container) = self { packed::count(container) } else { 1 }
    }

    /// What its items add to the size of their container.
    fn size(&self) -> usize {
        match self {
            Self::Packed(container) => container.len() - HEADER_LEN,
            Self::Single(single) => single.name.len() + single.value.as_ref().size(),
        }
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        ARC_BYTES
            + match self {
                Self::Packed(container) => container.len(),
                Self::Single(it) => {
                    size_of::<Single>() + it.name.len() + it.value.heap_bytes(samples)
                }
            }
    }
}

impl Large {
    pub(super) fn new(shape: Shape) -> Self {
        Self { shape, size: HEADER_LEN, runs: Vec::new(), index: None }
    }

    pub(super) fn from_packed(container: &[u8]) -> Self {
        let mut large = Self::new(packed::shape(container).expect("a container"));
        large.push_packed(packed::count(container), &container[HEADER_LEN..]);
        large
    }

    /// Appends `count` packed items, which must fit in one run.
    pub(super) fn push_packed(&mut self, count: usize, body: &[u8]) {
        if count > 0 {
            let start = self.len();
            self.size += body.len();
            let body = Body::packed(self.shape, count, [body, &[]]);
            self.runs.push(Run { end: start + count, body });
            self.add_to_index(start..start + count);
        }
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.runs.shrink_to_fit();
    }

    pub(super) fn len(&self) -> usize {
        self.start_of(self.runs.len())
    }

    fn start_of(&self, run: usize) -> usize {
        run.checked_sub(1).map_or(0, |previous| self.runs[previous].end)
    }

    /// The run that holds a position, or the number of runs if none does.
    fn run_at(&self, position: usize) -> usize {
        self.runs.partition_point(|run| run.end <= position)
    }

    pub(super) fn items_from(&self, position: usize) -> Items<'_> {
        let run = self.run_at(position);
        match self.runs.get(run).map(|run| &run.body) {
            Some(Body::Packed(container)) => Items {
                runs: self.runs[run + 1..].iter(),
                ..Items::of_packed(container, position - self.start_of(run))
            },
            _ => {
                let is_named = self.shape == Shape::Object;
                Items { body: &[], runs: self.runs[run..].iter(), is_named }
            }
        }
    }

    pub(super) fn find(&self, name: &[u8]) -> Option<(usize, Ref<'_>)> {
        let Some(index) = &self.index else {
            let found = self.items_from(0).enumerate().find(|(_, item)| item.name().bytes == name);
            return found.map(|(position, item)| (position, item.value));
        };
        let position = index.get(hash(name), name)?.payload().try_into().expect("a position");
        let position = usize::from_le_bytes(position);
        self.items_from(position).next().map(|item| (position, item.value))
    }

    /// See [`Node::overwrite`].
    pub(super) fn overwrite(&mut self, location: &[usize], value: &[u8]) -> bool {
        let Some((&position, below)) = location.split_first() else { return false };
        let run = self.run_at(position);
        let location = std::iter::once(position - self.start_of(run)).chain(below.iter().copied());
        match &mut self.runs[run].body {
            _ if matches!(self.shape, Shape::Floats(_)) => false,
            Body::Packed(container) => packed::overwrite(Arc::make_mut(container), location, value),
            Body::Single(single) => Arc::make_mut(single).value.overwrite(below, value),
        }
    }

    /// See [`Node::splice`].
    pub(super) fn splice(
        &mut self,
        location: &[usize],
        range: Range<usize>,
        items: &[Item],
        garbage: &mut Garbage,
    ) {
        let Some((&position, below)) = location.split_first() else {
            return self.splice_own(range, items, garbage);
        };
        // A run with no room is halved until it has some, or until the item is alone and can grow large.
        loop {
            let run = self.run_at(position);
            let start = self.start_of(run);
            let container = match &mut self.runs[run].body {
                Body::Packed(container) => container,
                Body::Single(single) => {
                    let child = &mut Arc::make_mut(single).value;
                    self.size -= child.as_ref().size();
                    child.splice(below, range, items, garbage);
                    self.size += child.as_ref().size();
                    return;
                }
            };
            let mut spliced = packed::Buffer::new();
            let location = std::iter::once(position - start).chain(below.iter().copied());
            if packed::splice(container, location, range.clone(), items, &mut spliced) {
                self.size = self.size + spliced.len() - container.len();
                *container = spliced[..].into();
                return self.join_around(run..run + 1);
            }
            match packed::count(container) {
                1 => self.runs[run].body = Body::single(Ref::Packed(container).item(0)),
                count => _ = self.cut(start + count / 2),
            }
        }
    }

    fn splice_own(&mut self, range: Range<usize>, items: &[Item], garbage: &mut Garbage) {
        self.shape = self.shape.after(items, self.len() + items.len() - range.len());
        self.remove_from_index(range.clone());
        let changed_runs = self
            .splice_in_one_run(range.clone(), items)
            .unwrap_or_else(|| self.replace_runs(range.clone(), items, garbage));

        let mut end = self.start_of(changed_runs.start);
        for run in &mut self.runs[changed_runs.clone()] {
            end += run.body.count();
            run.end = end;
        }
        if items.len() != range.len() {
            for run in &mut self.runs[changed_runs.end..] {
                run.end = run.end + items.len() - range.len();
            }
        }
        self.join_around(changed_runs);
        self.add_to_index(range.start..range.start + items.len());
    }

    /// Returns the run that it changed, whose end is yet to be set, or `None` if no run can take it.
    fn splice_in_one_run(&mut self, range: Range<usize>, items: &[Item]) -> Option<Range<usize>> {
        let run = self.run_at(range.start).min(self.runs.len().checked_sub(1)?);
        let start = self.start_of(run);
        let Run { end, body: Body::Packed(container) } = &mut self.runs[run] else { return None };
        if range.end > *end || (range == (start..*end) && items.is_empty()) {
            return None;
        }
        let mut spliced = packed::Buffer::new();
        let within = range.start - start..range.end - start;
        packed::splice(container, std::iter::empty(), within, items, &mut spliced).then(|| {
            self.size = self.size + spliced.len() - container.len();
            *container = spliced[..].into();
            run..run + 1
        })
    }

    /// Returns the runs that it put in, whose ends are yet to be set.
    fn replace_runs(
        &mut self,
        range: Range<usize>,
        mut items: &[Item],
        garbage: &mut Garbage,
    ) -> Range<usize> {
        let mut runs = Vec::new();
        while let [first, ..] = items {
            let mut bytes = packed::Buffer::new();
            let mut count = 0;
            for item in items.iter().take(MAX_ITEMS) {
                if item.packed_len().is_none_or(|len| HEADER_LEN + bytes.len() + len > MAX_BYTES) {
                    break;
                }
                item.packed_parts().iter().for_each(|part| bytes.extend_from_slice(part));
                count += 1;
            }
            let body = match count {
                0 => Body::single(*first),
                _ => Body::packed(self.shape, count, [&bytes, &[]]),
            };
            items = &items[body.count()..];
            runs.push(Run { end: 0, body });
        }
        let first = self.cut(range.start);
        let after = self.cut(range.end);
        let added = first..first + runs.len();
        self.size += size_of_runs(&runs);
        self.size -= size_of_runs(&self.runs[first..after]);
        garbage.0.extend(self.runs.splice(first..after, runs));
        if self.runs.len() < self.runs.capacity() / 4 {
            self.runs.shrink_to(2 * self.runs.len());
        }
        added
    }

    /// Makes a run start at `position`, unless that is the length, and returns the run's number.
    fn cut(&mut self, position: usize) -> usize {
        let run = self.run_at(position);
        let count = position - self.start_of(run);
        if count == 0 {
            return run;
        }
        let Body::Packed(container) = &self.runs[run].body else { unreachable!("it has one item") };
        let offset = packed::skip(container, HEADER_LEN, count, packed::is_object(container));
        let rest = packed::count(container) - count;
        let left = Body::packed(self.shape, count, [&container[HEADER_LEN..offset], &[]]);
        self.runs[run].body = Body::packed(self.shape, rest, [&container[offset..], &[]]);
        self.runs.insert(run, Run { end: position, body: left });
        run + 1
    }

    /// Joins small neighbours at both edges of some runs. What it makes is at most three quarters full,
    /// so that the next write does not cut it again.
    fn join_around(&mut self, runs: Range<usize>) {
        for right in [runs.end, runs.start] {
            let pair = right.checked_sub(1).and_then(|left| self.runs.get(left..=right));
            let Some(
                [Run { body: Body::Packed(first), .. }, Run { body: Body::Packed(second), .. }],
            ) = pair
            else {
                continue;
            };
            // The lengths are at hand, while the counts may cost a cache miss.
            if first.len() + second.len() > MAX_BYTES * 3 / 4 {
                continue;
            }
            let count = packed::count(first) + packed::count(second);
            if count <= MAX_ITEMS * 3 / 4 {
                let parts = [&first[HEADER_LEN..], &second[HEADER_LEN..]];
                self.runs[right].body = Body::packed(self.shape, count, parts);
                self.runs.remove(right - 1);
            }
        }
    }

    fn add_to_index(&mut self, positions: Range<usize>) {
        let (mut index, positions) = match self.index.take() {
            Some(index) => (index, positions),
            None if self.shape == Shape::Object && self.len() > MAX_ITEMS => {
                (Box::new(SharedTable::new(false)), 0..self.len())
            }
            None => return,
        };
        for (position, item) in positions.clone().zip(self.items_from(positions.start)) {
            let name = item.name().bytes;
            index.insert(hash(name), Blob::new(name, &[&position.to_le_bytes()]));
        }
        self.index = Some(index);
    }

    fn remove_from_index(&mut self, positions: Range<usize>) {
        let Some(mut index) = self.index.take() else { return };
        for item in self.items_from(positions.start).take(positions.len()) {
            index.remove(hash(item.name().bytes), item.name().bytes);
        }
        self.index = Some(index);
    }

    pub(super) fn heap_bytes(&self, samples: usize) -> usize {
        // A container with few runs is measured whole, since one of them may hold nearly everything.
        let is_sampled = samples > 0 && self.runs.len() > MAX_ITEMS.max(samples);
        let step = if is_sampled { self.runs.len() / samples } else { 1 };
        let sampled = self.runs.iter().step_by(step);
        let sampled_runs = sampled.len().max(1);
        let sampled_bytes: usize = sampled.map(|run| run.body.heap_bytes(samples)).sum();
        let index_bytes = self.index.as_ref().map_or(0, |index| {
            let name_bytes = index.iter().next().map_or(0, Blob::heap_bytes);
            size_of::<SharedTable<Blob>>() + index.overhead_bytes() + index.len() * name_bytes
        });
        let own_bytes = ARC_BYTES + size_of::<Self>() + self.runs.capacity() * size_of::<Run>();
        own_bytes + index_bytes + sampled_bytes * self.runs.len() / sampled_runs
    }
}

fn size_of_runs(runs: &[Run]) -> usize {
    runs.iter().map(|run| run.body.size()).sum()
}

/// What edits have taken out of a tree, kept so that it can be freed off the data cores.
#[derive(Default)]
pub struct Garbage(Vec<Run>);

impl Garbage {
    pub fn add(&mut self, value: Node) {
        if value.is_slow_to_free() {
            let body = Body::Single(Arc::new(Single { name: Box::default(), value }));
            self.0.push(Run { end: 1, body });
        }
    }

    pub fn is_slow_to_free(&self) -> bool {
        size_of_runs(&self.0) > SLOW_SIZE
    }
}
