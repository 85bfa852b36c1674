//! Keys, and the shards and databases that hold them.

mod database;
mod entry;
mod expiry;
mod export;
mod key;
mod key_map;
mod own_deadlines;
mod recency;
mod shard;
mod shard_set;
mod sizes;
mod snapshot;

pub use database::Database;
pub use entry::{Entry, ValueRef};
pub use export::ExportProgress;
pub use key::{
    Key, MARKER_PREFIX, SLOTS, hash, is_marker, shard_of, shard_of_slot, slot, slot_of,
    with_slot_hint,
};
pub(crate) use key_map::KeyMap;
pub use recency::Recency;
pub use shard::Shard;
pub use shard_set::ShardSet;
pub use sizes::Sizes;
pub use snapshot::SnapshotSink;
