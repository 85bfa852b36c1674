//! Circling through the keys of one shard's part of a database.

use crate::keyspace::Database;
use crate::table::{Named, Place, TimedCursor};

#[derive(Default)]
pub(super) struct Hand {
    cursor: u64,
    volatile_cursor: TimedCursor,
}

impl Hand {
    /// Visits the next `count` keys or somewhat more, starts loading them, and returns how many.
    pub fn pass(
        &mut self,
        database: &Database,
        count: usize,
        mut visit: impl FnMut(Place),
    ) -> usize {
        let (entries, mut passed) = (database.entries(), 0);
        while passed < count.min(entries.len()) {
            self.cursor = entries.scan_places(self.cursor, count - passed, |place, entry| {
                entry.prefetch();
                visit(place);
                passed += 1;
            });
        }
        passed
    }

    /// Visits about `count` keys that have a deadline, or fewer if finding them would take much
    /// more than examining `max_examined`. Returns how many keys it examined.
    pub fn pass_volatile(
        &mut self,
        database: &mut Database,
        count: usize,
        max_examined: usize,
        mut visit: impl FnMut(Place),
    ) -> usize {
        let (mut passed, mut examined) = (0, 0);
        while passed < count {
            let cursor = &mut self.volatile_cursor;
            // A hash is also timed for the deadlines of its fields.
            examined += 1 + database.entries.pass_timed(cursor, count - passed, |place, entry| {
                if entry.deadline_ms().is_some() {
                    visit(place);
                    passed += 1;
                }
            });
            if examined >= max_examined {
                break;
            }
        }
        examined
    }
}
