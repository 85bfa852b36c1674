//! Finding the items that have a due time, without reading the others.
//!
//! Whether an item is due is written in the item, and reading one is a cache miss. So a segment that
//! has timed items keeps a *mark* for each bucket. Every timed item is in a marked bucket. The reverse
//! does not hold: a removal leaves its mark, and the next walk to meet that clears it.

use super::segment::Segment;
use super::{Named, Place, SEGMENT_BUCKETS, Storage, Table};

const WORD_BITS: usize = u64::BITS as usize;

/// In the rare segment that has more buckets than usual, several share a mark.
#[derive(Clone)]
pub(super) struct Marks([u64; SEGMENT_BUCKETS / WORD_BITS]);

impl Default for Marks {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Marks {
    #[inline]
    pub fn set(&mut self, bucket: usize) {
        self.0[bucket % SEGMENT_BUCKETS / WORD_BITS] |= 1 << (bucket % WORD_BITS);
    }

    fn clear(&mut self, mark: usize) {
        self.0[mark / WORD_BITS] &= !(1 << (mark % WORD_BITS));
    }

    /// The first mark that is set, from `start` on.
    #[inline]
    fn next(&self, start: usize) -> Option<usize> {
        let mut index = start / WORD_BITS;
        let mut word = self.0.get(index)? & u64::MAX << (start % WORD_BITS);
        while word == 0 {
            index += 1;
            word = *self.0.get(index)?;
        }
        Some(index * WORD_BITS + word.trailing_zeros() as usize)
    }
}

/// Where a circuit of the timed items goes on. It stays valid while the table changes.
#[derive(Clone, Copy, Default)]
pub struct TimedCursor {
    segment: usize,
    mark: usize,
}

impl<T: Named, S: Storage<T>> Segment<T, S> {
    /// Follows up to `count` marks from `start` on, and visits each timed item with its bucket and its
    /// due time. Returns how many marks that was, and the next one.
    fn visit_timed(
        &mut self,
        start: usize,
        count: usize,
        mut visit: impl FnMut(usize, &T, i64),
    ) -> (usize, Option<usize>) {
        let (items, Some(marks)) = self.items_and_marks() else { return (0, None) };
        let ahead = std::iter::successors(marks.next(start), |mark| marks.next(mark + 1));
        ahead.take(count).filter_map(|bucket| items.get_bucket(bucket)).for_each(T::prefetch);
        let mut next = marks.next(start);
        let mut followed = 0;
        while let Some(mark) = next.filter(|_| followed < count) {
            let mut is_stale = true;
            for bucket in (mark..items.num_buckets()).step_by(SEGMENT_BUCKETS) {
                if let Some(item) = items.get_bucket(bucket)
                    && let Some(due_ms) = item.due_ms()
                {
                    is_stale = false;
                    visit(bucket, item, due_ms);
                }
            }
            if is_stale {
                marks.clear(mark);
            }
            followed += 1;
            next = marks.next(mark + 1);
        }
        (followed, next)
    }
}

impl<T: Named, S: Storage<T>> Table<T, S> {
    /// Records that the item at `place` may fall due earlier than it did.
    #[inline]
    pub fn schedule(&mut self, place: Place) {
        if let Some(due_ms) = self.at(place).due_ms() {
            self.segments[place.segment as usize].schedule(place.bucket as usize, due_ms);
        }
    }

    /// Finds the next segment from `*next_segment` on, in a circle, that may hold an item due before
    /// `now_ms`, and passes those items to `due`, which must remove or [`Self::schedule`] each of
    /// them afterwards. Returns how many items it examined, or `None` if no segment is due.
    pub fn sweep(
        &mut self,
        next_segment: &mut usize,
        now_ms: i64,
        mut due: impl FnMut(&T),
    ) -> Option<usize> {
        let start = (*next_segment).min(self.segments.len());
        let mut circle = (start..self.segments.len()).chain(0..start);
        let index = circle.find(|&index| self.segments[index].due_ms < now_ms)?;
        *next_segment = index + 1;
        let segment = &mut self.segments[index];
        let mut earliest_ms = i64::MAX;
        let (examined, _) = segment.visit_timed(0, usize::MAX, |_, item, due_ms| {
            if due_ms < now_ms {
                due(item);
            } else {
                earliest_ms = earliest_ms.min(due_ms);
            }
        });
        segment.due_ms = earliest_ms;
        Some(examined)
    }

    /// Visits up to about `count` timed items of one segment, from `cursor` on, and moves that on in
    /// a circle. Returns how many items it examined.
    pub fn pass_timed(
        &mut self,
        cursor: &mut TimedCursor,
        count: usize,
        mut visit: impl FnMut(Place, &T),
    ) -> usize {
        if cursor.segment >= self.segments.len() {
            *cursor = TimedCursor::default();
        }
        let segment = cursor.segment as u32;
        let (examined, next) =
            self.segments[cursor.segment].visit_timed(cursor.mark, count, |bucket, item, _| {
                visit(Place { segment, bucket: bucket as u32 }, item);
            });
        cursor.segment += usize::from(next.is_none());
        cursor.mark = next.unwrap_or(0);
        examined
    }
}
