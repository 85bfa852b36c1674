//! Counting and walking the items of slots, in a table that is ordered by slot.

use std::ops::ControlFlow;

use hashbrown::HashTable;

use super::directory::{WITHIN_SLOT_BITS, slot_at};
use super::{Named, Storage, Table};
use crate::keyspace::{SLOTS, slot};

/// Where a walk of slots goes on. It stays valid while the table changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct SlotCursor(u32);

/// For each bucket of some segments, the low byte of its item's slot.
///
/// A segment holds many slots, and an item's slot can only be computed from its name. These bytes lead
/// to the few items that are worth reading. Writes do not keep them up, so they are only hints: a search
/// checks each item, and renews the bytes of a segment in which it finds too few.
#[derive(Default)]
pub struct SlotTags(Vec<Vec<u8>>);

impl SlotCursor {
    pub fn at(slot: u16) -> Self {
        Self(u32::from(slot) << WITHIN_SLOT_BITS)
    }
}

impl<T: Named, S: Storage<T>> Table<T, S> {
    #[inline]
    pub fn slot_len(&self, slot: u16) -> usize {
        self.directory.slot_len(slot)
    }

    /// Visits the items of the `wanted` slots in one segment, the first from `cursor` on that may
    /// have any. Returns the next cursor, or `None` if there was no such segment or `visit` broke
    /// off. A walk visits every item that was there throughout at least once.
    pub fn walk_slots<'a>(
        &'a self,
        cursor: SlotCursor,
        wanted: impl Fn(u16) -> bool,
        mut visit: impl FnMut(&'a T) -> ControlFlow<()>,
    ) -> Option<SlotCursor> {
        let first =
            (slot_at(cursor.0)..SLOTS as u16).find(|&s| self.slot_len(s) > 0 && wanted(s))?;
        let position = cursor.0.max(SlotCursor::at(first).0);
        let segment = &self.segments[self.directory.segment_at(position)];
        let has_one_slot = segment.width() <= 1 << WITHIN_SLOT_BITS;
        if !has_one_slot {
            segment.items().iter().for_each(T::prefetch);
        }
        let mut items = segment.items().iter().filter(|i| has_one_slot || wanted(slot(i.name())));
        items.try_for_each(&mut visit).continue_value()?;
        Some(SlotCursor(segment.start + segment.width()))
    }

    /// Up to `count` items of a slot. It looks at no other item but those of one segment, and with
    /// `tags` from an earlier call at hardly any.
    pub fn in_slot(&self, slot: u16, count: usize, tags: &mut SlotTags) -> Vec<&T> {
        let count = count.min(self.slot_len(slot));
        let index = self.directory.segment_at(SlotCursor::at(slot).0);
        if count > 0 && self.segments[index].width() > 1 << WITHIN_SLOT_BITS {
            tags.0.resize(self.segments.len(), Vec::new());
            return find_by_tag(self.segments[index].items(), slot, count, &mut tags.0[index]);
        }
        let mut items = Vec::with_capacity(count);
        let mut cursor = Some(SlotCursor::at(slot));
        while let Some(from) = cursor.filter(|_| count > 0) {
            let keep = |item| {
                items.push(item);
                if items.len() < count { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            cursor = self.walk_slots(from, |other| other == slot, keep);
        }
        items
    }
}

/// `count` items of a slot, from a segment that has at least as many.
fn find_by_tag<'a, T: Named>(
    items: &'a HashTable<T>,
    wanted: u16,
    count: usize,
    tags: &mut Vec<u8>,
) -> Vec<&'a T> {
    let find = |tags: &[u8]| {
        let mut tagged =
            memchr::memchr_iter(wanted as u8, tags).filter_map(|at| items.get_bucket(at));
        let mut found: Vec<_> =
            tagged.by_ref().take(count).inspect(|item| item.prefetch()).collect();
        let is_wanted = |item: &&T| slot(item.name()) == wanted;
        found.retain(is_wanted);
        found.extend(tagged.filter(is_wanted).take(count - found.len()));
        found
    };
    let found = find(tags);
    if found.len() == count {
        return found;
    }
    items.iter().for_each(T::prefetch);
    let tag = |bucket| items.get_bucket(bucket).map_or(0, |item: &T| slot(item.name()) as u8);
    *tags = (0..items.num_buckets()).map(tag).collect();
    find(tags)
}
