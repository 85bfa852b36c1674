//! The configuration that commands read.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::EventClasses;
use crate::types::sketch::FilterDefaults;
use crate::types::stream::Retention;

/// How large a collection may grow and stay packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackLimits {
    pub max_entries: usize,
    pub max_value_len: usize,
}

/// How use counters rise and decay under an LFU policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lfu {
    pub log_factor: u32,
    /// Zero for no decay.
    pub decay_minutes: u32,
}

/// Each shard has a copy. The defaults are Redis's.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub hash: PackLimits,
    pub set: PackLimits,
    pub sorted_set: PackLimits,
    pub set_max_intset_entries: usize,
    /// Elements per chunk of a list or, from -1 to -5, 4 to 64 KiB per chunk.
    pub list_max_listpack_size: i64,
    pub stream_node_max_entries: usize,
    pub stream_node_max_bytes: usize,
    /// For a stream that has none of its own yet.
    pub stream_retention: Retention,
    pub hll_sparse_max_bytes: usize,
    pub filters: FilterDefaults,
    /// The longest string that a command may build.
    pub max_string_len: usize,
    pub notify: EventClasses,
    /// Present while the eviction policy counts uses.
    pub lfu: Option<Lfu>,
    /// Under an LRM policy, only a change counts as a use of a key.
    pub lrm: bool,
    /// False on a replica and while writes are paused: reads then only hide what has expired.
    pub deletes_expired: bool,
    /// `import-mode`: reads and active expiry leave what has expired to the import's source.
    pub is_importing: bool,
    pub active_expiry: bool,
    /// Active expiry then deletes only what the server's own clients have written.
    pub is_replica: bool,
    /// Whether a log or a replica needs the effects of writes.
    pub records_effects: bool,
    /// Whether replicas get the effects, so that PUBLISH has one too.
    pub replicates: bool,
    /// Whether [`crate::Host::monitor`] wants every command.
    pub monitored: bool,
    /// A command that takes this long goes to [`crate::Host::slow`].
    pub slow_nanos: u64,
    pub latency_tracking: bool,
    /// How long a script runs before other clients get `-BUSY`; zero for no limit.
    pub busy_reply_threshold_ms: u64,
    /// Zero for no limit.
    pub tracking_table_max_keys: usize,
    /// Whether keys are ordered by slot, and commands keep to the limits of a cluster.
    pub in_cluster: bool,
    /// Whether the costs of commands are counted by slot.
    pub counts_slots: bool,
    /// In rising order, the slots whose keys are on their way in or out, and are not to be listed.
    pub hidden_slots: Arc<[RangeInclusive<u16>]>,
}

impl Default for Settings {
    fn default() -> Self {
        let packed = PackLimits { max_entries: 128, max_value_len: 64 };
        Self {
            hash: PackLimits { max_entries: 512, ..packed },
            set: packed,
            sorted_set: packed,
            set_max_intset_entries: 512,
            list_max_listpack_size: -2,
            stream_node_max_entries: 100,
            stream_node_max_bytes: 4096,
            stream_retention: Retention::DEFAULT,
            hll_sparse_max_bytes: 3000,
            filters: FilterDefaults::default(),
            max_string_len: 512 << 20,
            notify: EventClasses::empty(),
            lfu: None,
            lrm: false,
            deletes_expired: true,
            is_importing: false,
            active_expiry: true,
            is_replica: false,
            records_effects: false,
            replicates: false,
            monitored: false,
            slow_nanos: 10_000_000,
            latency_tracking: true,
            busy_reply_threshold_ms: 5000,
            tracking_table_max_keys: 1_000_000,
            in_cluster: false,
            counts_slots: false,
            hidden_slots: Arc::default(),
        }
    }
}

impl Settings {
    pub fn hides_slot(&self, slot: u16) -> bool {
        let next = self.hidden_slots.partition_point(|run| *run.end() < slot);
        self.hidden_slots.get(next).is_some_and(|run| run.contains(&slot))
    }
}
