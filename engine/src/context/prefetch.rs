//! Loading keys ahead of the commands that name them.
//!
//! A look-up misses the cache on its bucket and then on its entry. For a group of keys, asking for all
//! the buckets and then for all the entries overlaps those misses. This is only ever a hint.

use smallvec::SmallVec;

use crate::keyspace::{hash, shard_of_slot, slot, with_slot_hint};
use crate::table::Table;
use crate::{Context, Entry, Shard, ShardSet};

/// How many keys wait for their buckets before their entries are asked for.
const GROUP: usize = 32;

/// Keys of the selected database that are about to be looked up.
pub struct Upcoming<'a> {
    shards: &'a [Box<Shard>],
    held: ShardSet,
    db: usize,
    /// The number of all shards, if it takes a key's slot to find its table or its segment.
    by_slot: Option<usize>,
    group: SmallVec<[(&'a Table<Entry>, u64); GROUP]>,
}

impl Context<'_> {
    #[inline]
    pub fn upcoming(&self) -> Upcoming<'_> {
        let needs_slots = self.shards.len() > 1 || self.settings().in_cluster;
        Upcoming {
            shards: self.shards,
            held: self.held,
            db: self.caller.db,
            by_slot: needs_slots.then(|| self.shared().shard_count),
            group: SmallVec::new(),
        }
    }
}

impl Upcoming<'_> {
    pub fn add(&mut self, name: &[u8]) {
        let (mut hash, mut holder) = (hash(name), 0);
        if let Some(shard_count) = self.by_slot {
            let slot = slot(name);
            hash = with_slot_hint(hash, slot);
            holder = self.held.rank(shard_of_slot(slot, shard_count));
        }
        let Some(shard) = self.shards.get(holder) else { return };
        let table = shard.databases()[self.db].entries();
        table.prefetch_bucket(hash);
        self.group.push((table, hash));
        if self.group.len() == GROUP {
            self.load_entries();
        }
    }

    /// Follows the last [`Self::add`].
    pub fn load_entries(&mut self) {
        self.group.iter().for_each(|(table, hash)| _ = table.prefetch_item(*hash));
        self.group.clear();
    }
}
