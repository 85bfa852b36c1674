//! The directives that replication obeys.

use std::fmt;

use crate::roster::Mode;

/// Where a server takes clients.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// How far a replica may fall behind. A size of 0 is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct OutputLimit {
    pub hard_bytes: u64,
    pub soft_bytes: u64,
    pub soft_seconds: u64,
}

/// The default is that of the directives.
#[derive(Clone, Debug)]
pub struct Settings {
    pub database_count: usize,
    pub in_cluster: bool,
    pub timeout_seconds: u64,
    pub safe_failover: Mode,
    pub safe_failover_timeout_ms: u64,
    /// The least that a claim waits for the voters' disks, however short that timeout. No directive
    /// sets it.
    pub min_claim_ms: u64,

    pub backlog_bytes: u64,
    /// 0 keeps the backlog for ever.
    pub backlog_ttl_seconds: u64,
    pub ping_period_seconds: u64,
    pub output_limit: OutputLimit,
    pub is_diskless: bool,
    pub diskless_delay_seconds: u64,
    /// This many waiting replicas end the delay. 0 is no number.
    pub diskless_max_replicas: usize,
    pub min_replicas: usize,
    pub min_replicas_max_lag_seconds: u64,

    pub user: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    pub announced_host: Option<String>,
    pub announced_port: u16,
    pub is_announced: bool,
    pub priority: u32,
    pub is_read_only: bool,
    pub serves_stale_data: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            database_count: 16,
            in_cluster: false,
            timeout_seconds: 60,
            safe_failover: Mode::default(),
            safe_failover_timeout_ms: 1000,
            min_claim_ms: 3000,
            backlog_bytes: 1 << 20,
            backlog_ttl_seconds: 3600,
            ping_period_seconds: 10,
            output_limit: OutputLimit {
                hard_bytes: 256 << 20,
                soft_bytes: 64 << 20,
                soft_seconds: 60,
            },
            is_diskless: true,
            diskless_delay_seconds: 5,
            diskless_max_replicas: 0,
            min_replicas: 0,
            min_replicas_max_lag_seconds: 10,
            user: None,
            password: None,
            announced_host: None,
            announced_port: 6379,
            is_announced: true,
            priority: 100,
            is_read_only: true,
            serves_stale_data: true,
        }
    }
}

impl Settings {
    /// For how long the voters may take over one step of a claim.
    pub(super) fn claim_ms(&self) -> u64 {
        self.min_claim_ms.max(3 * self.safe_failover_timeout_ms)
    }

    /// Whether `min-replicas-to-write` is in force.
    pub(super) fn counts_replicas(&self) -> bool {
        self.min_replicas > 0 && self.min_replicas_max_lag_seconds > 0
    }

    pub(super) fn timeout_ms(&self) -> u64 {
        self.timeout_seconds * 1000
    }
}
