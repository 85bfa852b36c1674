//! Building a tree in one pass over its values, as a parser meets them.
//!
//! Values are packed straight into one buffer, each container after a gap for its header. When a
//! container outgrows the packed form, the items so far leave the buffer as a run of a [`Large`], and
//! the next run starts in their place. So the buffer stays small, and no byte is moved often.

use std::sync::Arc;

use super::packed::{self, HEADER_LEN, MAX_BYTES, MAX_ITEMS};
use super::{Garbage, Item, Large, Node, Ref, Shape, Str, View};
use crate::types::buffer::Boxed;

pub struct Builder {
    bytes: Vec<u8>,
}

/// A value that has just been built.
#[must_use]
pub enum Built {
    /// It ends the builder's buffer.
    Packed,
    Large(Arc<Large>),
}

/// A container that is being built.
pub struct Open {
    shape: Shape,
    header_at: usize,
    /// How many of its items are in the buffer, and where the next one starts.
    count: usize,
    item_at: usize,
    /// The items before those.
    earlier: Option<Large>,
    /// A bit for each name, which spares most names the search for a namesake.
    names_seen: [u64; 4],
}

impl Builder {
    /// `input_len` is the length of what will be parsed.
    pub fn new(input_len: usize) -> Self {
        Self { bytes: Vec::with_capacity(input_len.min(2 * MAX_BYTES) + 16) }
    }

    #[inline(always)]
    pub fn scalar(&mut self, scalar: View) -> Built {
        packed::push(&mut self.bytes, scalar);
        Built::Packed
    }

    /// Starts a member of an object. Its value must follow.
    #[inline(always)]
    pub fn name(&mut self, name: Str) {
        packed::push(&mut self.bytes, View::String(name));
    }

    #[inline]
    pub fn open(&mut self, shape: Shape) -> Open {
        let header_at = self.bytes.len();
        self.bytes.extend_from_slice(&[0; HEADER_LEN]);
        let item_at = self.bytes.len();
        Open { shape, header_at, count: 0, item_at, earlier: None, names_seen: [0; 4] }
    }

    /// Ends an item with the value that was built last. If a name is repeated, the later value takes the
    /// earlier one's place.
    #[inline]
    pub fn add(&mut self, open: &mut Open, value: Built) {
        let namesake = if open.shape == Shape::Object { self.find_namesake(open) } else { None };
        let fits = self.bytes.len() - open.header_at <= MAX_BYTES && open.count < MAX_ITEMS;
        if fits && namesake.is_none() && matches!(value, Built::Packed) {
            open.count += 1;
        } else {
            self.add_after_run(open, value, namesake);
        }
        open.item_at = self.bytes.len();
    }

    /// The position of an earlier member with the name of the newest.
    #[inline]
    fn find_namesake(&self, open: &mut Open) -> Option<usize> {
        let item = &self.bytes[open.item_at..];
        let name = packed::string(&item[..packed::len(item)]).bytes;
        let byte = |index: usize| name.get(index).map_or(0, |&byte| usize::from(byte));
        let last = name.len().wrapping_sub(1);
        let bit = name.len() * 67 + byte(0) * 31 + byte(last.wrapping_sub(1)) * 10 + byte(last);
        let word = &mut open.names_seen[bit / 64 % 4];
        let mask = 1 << (bit % 64);
        if std::mem::replace(word, *word | mask) & mask == 0 {
            return None;
        }
        match packed::find(&self.bytes[open.header_at + HEADER_LEN..open.item_at], name) {
            Some((position, _)) => Some(open.earlier.as_ref().map_or(0, Large::len) + position),
            None => open.earlier.as_ref()?.find(name).map(|(position, _)| position),
        }
    }

    fn add_after_run(&mut self, open: &mut Open, value: Built, namesake: Option<usize>) {
        let body_at = open.header_at + HEADER_LEN;
        let large = open.earlier.get_or_insert_with(|| Large::new(open.shape));
        large.push_packed(open.count, &self.bytes[body_at..open.item_at]);

        let newest = &self.bytes[open.item_at..];
        let name_len = if open.shape == Shape::Object { packed::len(newest) } else { 0 };
        let (name, packed_value) = newest.split_at(name_len);
        let value = match &value {
            Built::Packed => Ref::Packed(packed_value),
            Built::Large(large) => Ref::Large(large),
        };
        let item = Item { name, value };
        if namesake.is_none() && item.packed_len().is_some() {
            self.bytes.drain(body_at..open.item_at);
            open.count = 1;
        } else {
            let range = namesake.map_or(large.len()..large.len(), |it| it..it + 1);
            large.splice(&[], range, &[item], &mut Garbage::default());
            self.bytes.truncate(body_at);
            open.count = 0;
        }
    }

    /// `shape` may narrow the one that it was opened with to [`Shape::Floats`].
    #[inline]
    pub fn close(&mut self, open: Open, shape: Shape) -> Built {
        let Some(mut large) = open.earlier else {
            let header = packed::header(shape, open.count, self.bytes.len() - open.header_at);
            self.bytes[open.header_at..][..HEADER_LEN].copy_from_slice(&header);
            return Built::Packed;
        };
        large.push_packed(open.count, &self.bytes[open.header_at + HEADER_LEN..]);
        large.shape = shape;
        large.shrink_to_fit();
        self.bytes.truncate(open.header_at);
        Built::Large(Arc::new(large))
    }

    pub fn finish(self, root: Built) -> Node {
        match root {
            Built::Packed => Node::packed(&self.bytes),
            Built::Large(large) => Node::Large(Boxed::new(large)),
        }
    }
}
