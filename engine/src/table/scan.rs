//! Walking a table in small steps while it changes.
//!
//! A cursor is `position | bucket | generation`. Segments are visited in order of position, which
//! splits and merges preserve. If a segment's items changed buckets since the
//! cursor was made, that segment is visited again whole, so nothing is missed and the scan ends.

use std::ops::RangeInclusive;

use super::directory::{PLAIN_DEPTH, WITHIN_SLOT_BITS, slot_at};
use super::{Named, POSITION_BITS, Place, SEGMENT_BUCKETS, Storage, Table};
use crate::keyspace::slot;

const BUCKET_BITS: u32 = SEGMENT_BUCKETS.ilog2();
/// Every cursor fits into this many bits.
pub const CURSOR_BITS: u32 = 46;

fn low_bits(value: u64, bits: u32) -> u32 {
    (value & ((1 << bits) - 1)) as u32
}

/// The widths of a cursor's fields. The position and the bucket keep their leading bits.
#[derive(Clone, Copy)]
struct Layout {
    position_bits: u32,
    bucket_bits: u32,
}

impl Layout {
    const PLAIN: Self = Self { position_bits: PLAIN_DEPTH, bucket_bits: BUCKET_BITS };
    const BY_SLOT: Self = Self { position_bits: POSITION_BITS, bucket_bits: 8 };

    fn generation_bits(self) -> u32 {
        CURSOR_BITS - self.position_bits - self.bucket_bits
    }

    /// A scan can stop at the buckets that are a multiple of this.
    fn stride(self) -> usize {
        SEGMENT_BUCKETS >> self.bucket_bits
    }

    fn cursor(self, position: u32, bucket: usize, generation: u16) -> u64 {
        let position = u64::from(position >> (POSITION_BITS - self.position_bits));
        let place = position << self.bucket_bits | (bucket / self.stride()) as u64;
        let generation = low_bits(generation.into(), self.generation_bits());
        place << self.generation_bits() | u64::from(generation)
    }

    fn position_and_bucket(self, cursor: u64) -> (u32, usize) {
        let place = cursor >> self.generation_bits();
        let position = low_bits(place >> self.bucket_bits, self.position_bits);
        let bucket = low_bits(place, self.bucket_bits) as usize * self.stride();
        (position << (POSITION_BITS - self.position_bits), bucket)
    }
}

impl<T: Named, S: Storage<T>> Table<T, S> {
    /// Visits about `count` items from `cursor` on, and returns the next cursor. A scan starts and
    /// ends at zero, and visits every item that was there throughout at least once.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(&'a T)) -> u64 {
        self.scan_places(cursor, count, |_, item| visit(item))
    }

    /// [`Self::scan`] of some slots, in a table that is ordered by slot. `count` includes the other
    /// items of their segments.
    pub fn scan_slots<'a>(
        &'a self,
        slots: &RangeInclusive<u16>,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a T),
    ) -> u64 {
        let first = self.directory.segment_at(u32::from(*slots.start()) << WITHIN_SLOT_BITS);
        let cursor = cursor.max(Layout::BY_SLOT.cursor(self.segments[first].start, 0, 0));
        let next = self.scan(cursor, count.min(SEGMENT_BUCKETS), |item| {
            if slots.contains(&slot(item.name())) {
                visit(item);
            }
        });
        let (position, _) = Layout::BY_SLOT.position_and_bucket(next);
        if slot_at(position) > *slots.end() { 0 } else { next }
    }

    /// [`Self::scan`], with each item's place.
    pub fn scan_places<'a>(
        &'a self,
        cursor: u64,
        mut count: usize,
        mut visit: impl FnMut(Place, &'a T),
    ) -> u64 {
        let layout = if self.directory.is_by_slot() { Layout::BY_SLOT } else { Layout::PLAIN };
        let (mut position, mut resume) = layout.position_and_bucket(cursor);
        loop {
            let index = self.directory.segment_at(position);
            let segment = &self.segments[index];
            let items = segment.items();
            let intact =
                resume == 0 || cursor == layout.cursor(segment.start, resume, segment.generation);
            let divisible =
                intact && position == segment.start && items.num_buckets() <= SEGMENT_BUCKETS;
            let mut unvisited = resume.max(1);
            for bucket in if divisible { resume } else { 0 }..items.num_buckets() {
                let Some(item) = items.get_bucket(bucket) else { continue };
                let stop = bucket & !(layout.stride() - 1);
                if count == 0 && divisible && stop >= unvisited {
                    return layout.cursor(position, stop, segment.generation);
                }
                unvisited = bucket + 1;
                count = count.saturating_sub(1);
                visit(Place { segment: index as u32, bucket: bucket as u32 }, item);
            }
            (position, resume) =
                (low_bits((segment.start + segment.width()).into(), POSITION_BITS), 0);
            if position == 0 || count == 0 {
                return layout.cursor(position, 0, 0);
            }
        }
    }
}
