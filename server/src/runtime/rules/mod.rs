//! Everything that planning reads, as of one epoch.
//!
//! Each core plans from its own reference to the rules, with no lock. They change only through
//! [`crate::runtime::Epoch::change_rules`], in an operation that raises the epoch. A batch that was
//! planned under older rules gets no ticket and is planned again, so each command obeys the rules that
//! hold at its place in the order.

mod access;
pub mod links;
mod slots;

use std::sync::Arc;

pub use access::{Access, Permissions, Refusal};
use pinion_engine::types::sketch::FilterDefaults;
use pinion_engine::types::stream::Retention;
use pinion_engine::{Error, EventClasses, Lfu, PackLimits, Settings};
pub use slots::{Demand, Requests, Route, SlotRouter, SlotRules, Traits};

use crate::config::Config;
use crate::os::tls::Tls;
use crate::runtime::rules::links::Links;

/// Which commands CLIENT PAUSE holds back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pause {
    #[default]
    None,
    Writes,
    All,
}

/// What the server's role in replication asks of planning and the shards.
#[derive(Clone, Default, PartialEq)]
pub struct ReplicationRules {
    pub is_replica: bool,
    /// Whether a backlog takes the effects of this server's own batches.
    pub has_backlog: bool,
    /// `-READONLY` or `-NOREPLICAS`.
    pub write_refusal: Option<Error>,
    /// Whether the master is lost and stale data may not be served.
    pub is_stale: bool,
    /// Whether a replica with no keys is loading its master's.
    pub is_loading: bool,
    /// Whether output that shows data waits until the copies that could succeed this master have it.
    pub is_guarded: bool,
    /// Whether it may not act as the master that clients take it for, and so refuses all use of data.
    pub has_outage: bool,
    /// Whether another has taken its place, which sentinels learn by an error to PING.
    pub is_deposed: bool,
}

#[derive(Clone)]
pub struct Rules {
    pub epoch: u64,
    pub config: Arc<Config>,
    pub access: Arc<dyn Access>,
    pub tls: Tls,
    pub links: Arc<Links>,
    pub replication: ReplicationRules,
    pub slots: SlotRules,
    pub pause: Pause,
    /// Whether the data is still being read from disk or from a master.
    pub loading: bool,
    /// The `-MISCONF` that writers get while the server cannot persist.
    pub disk_error: Option<Error>,
    /// Whether the log is on.
    pub logs: bool,
    /// Whether some client has sent MONITOR.
    pub monitored: bool,
    pub active_expiry: bool,
}

impl Rules {
    pub fn new(config: Config, access: Arc<dyn Access>, slots: SlotRules) -> Self {
        Self {
            epoch: 0,
            config: Arc::new(config),
            access,
            tls: Tls::default(),
            links: Arc::default(),
            replication: ReplicationRules::default(),
            slots,
            pause: Pause::None,
            loading: false,
            disk_error: None,
            logs: false,
            monitored: false,
            active_expiry: true,
        }
    }

    /// Why clients may not write now, if there is a reason other than memory.
    #[inline]
    pub fn write_refusal(&self) -> Option<&Error> {
        self.disk_error.as_ref().or(self.replication.write_refusal.as_ref())
    }

    /// What a replica outside a cluster tells a client that follows redirects.
    pub fn redirect_to_master(&self) -> Option<Error> {
        let master = self.config.replicaof.as_ref().filter(|_| !self.config.cluster_enabled)?;
        Some(Error::coded(format!("REDIRECT {}:{}", master.host, master.port)))
    }

    /// The engine's view of these rules.
    pub fn settings(&self) -> Settings {
        let config = &*self.config;
        let packed = |max_entries, max_value_len| PackLimits { max_entries, max_value_len };
        let lfu = Lfu { log_factor: config.lfu_log_factor, decay_minutes: config.lfu_decay_time };
        let slowlog_nanos =
            u64::try_from(config.slowlog_log_slower_than).map(|us| us.saturating_mul(1000));
        let latency_nanos =
            Some(config.latency_monitor_threshold.saturating_mul(1_000_000)).filter(|&n| n > 0);
        Settings {
            hash: packed(config.hash_max_listpack_entries, config.hash_max_listpack_value),
            set: packed(config.set_max_listpack_entries, config.set_max_listpack_value),
            sorted_set: packed(config.zset_max_listpack_entries, config.zset_max_listpack_value),
            set_max_intset_entries: config.set_max_intset_entries,
            list_max_listpack_size: config.list_max_listpack_size.into(),
            stream_node_max_entries: config.stream_node_max_entries,
            stream_node_max_bytes: config.stream_node_max_bytes,
            stream_retention: Retention {
                seconds: config.stream_idmp_duration,
                messages: config.stream_idmp_maxsize,
            },
            hll_sparse_max_bytes: config.hll_sparse_max_bytes,
            filters: FilterDefaults {
                bloom_error_rate: config.bf_error_rate,
                bloom_capacity: config.bf_initial_size,
                bloom_expansion: config.bf_expansion_factor,
                cuckoo_capacity: config.cf_initial_size,
                cuckoo_bucket_size: config.cf_bucket_size,
                cuckoo_max_kicks: config.cf_max_iterations,
                cuckoo_expansion: config.cf_expansion_factor,
                cuckoo_max_layers: config.cf_max_expansions,
            },
            max_string_len: config.max_bulk_bytes(),
            notify: EventClasses::from_letters(&config.notify_keyspace_events),
            lfu: config.maxmemory_policy.counts_uses().then_some(lfu),
            lrm: config.maxmemory_policy.ignores_reads(),
            deletes_expired: self.pause == Pause::None
                && !self.loading
                && !self.replication.is_replica,
            is_importing: config.import_mode,
            active_expiry: self.active_expiry,
            is_replica: self.replication.is_replica,
            records_effects: self.logs || self.replication.has_backlog,
            replicates: self.replication.has_backlog,
            monitored: self.monitored,
            slow_nanos: slowlog_nanos.into_iter().chain(latency_nanos).min().unwrap_or(u64::MAX),
            latency_tracking: config.latency_tracking,
            busy_reply_threshold_ms: config.busy_reply_threshold,
            tracking_table_max_keys: config.tracking_table_max_keys,
            in_cluster: config.cluster_enabled,
            counts_slots: config.cluster_enabled && config.cluster_slot_stats_enabled,
            hidden_slots: self.slots.hidden.clone(),
        }
    }
}
