//! Moving keys out of half-empty pages of the allocator, so that those can hold other sizes.

use crate::table::Named;
use crate::{Context, Entry};

/// A step ends once it has examined this many keys, or moved this many bytes.
const EXAMINED_PER_STEP: usize = 4096;
const MOVED_BYTES_PER_STEP: usize = 2 << 20;
/// How many keys have their cache misses overlapped.
const GROUP: usize = 64;
/// A larger key stays where it is, since its value would not move with it.
const MAX_MOVED_BYTES: usize = 80 << 10;

/// One pass over all keys. It changes nothing that a client or a snapshot can see.
#[derive(Default)]
pub struct Compaction {
    /// Counts by shard, then by database.
    part: usize,
    cursor: u64,
    examined: usize,
}

impl Compaction {
    /// Takes one bounded step, and returns whether the pass goes on. Needs every shard.
    pub fn step(&mut self, cx: &mut Context, should_move: impl Fn(&Entry) -> bool) -> bool {
        let (database_count, end) = (cx.shared().database_count, self.examined + EXAMINED_PER_STEP);
        let (mut places, mut moved_bytes) = (Vec::with_capacity(GROUP), 0);
        while self.examined < end && moved_bytes < MOVED_BYTES_PER_STEP {
            let Some(shard) = cx.shards.get_mut(self.part / database_count) else { return false };
            let entries = &mut shard.databases[self.part % database_count].entries;
            self.cursor = entries.scan_places(self.cursor, GROUP, |place, entry| {
                if should_move(entry) {
                    entry.prefetch();
                    places.push(place);
                }
                self.examined += 1;
            });
            moved_bytes += places.drain(..).map(|at| relocate(entries.at_mut(at))).sum::<usize>();
            self.part += usize::from(self.cursor == 0);
        }
        true
    }

    /// Roughly the share of the pass that is done, from 0 to 1.
    pub fn progress(&self, cx: &Context) -> f64 {
        let databases = cx.shards.iter().flat_map(|shard| &shard.databases);
        let keys: usize = databases.map(|database| database.entries.len()).sum();
        self.examined as f64 / keys.max(self.examined).max(1) as f64
    }
}

/// Returns the bytes that it copied.
fn relocate(entry: &mut Entry) -> usize {
    let is_large = entry.boxed_value().is_some_and(|value| value.is_slow_to_free());
    if is_large || entry.memory_usage(1) > MAX_MOVED_BYTES {
        return 0;
    }
    *entry = entry.copied(entry.name());
    entry.memory_usage(1)
}
