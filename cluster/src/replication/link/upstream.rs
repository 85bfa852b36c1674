//! What a replica knows about its master. The link keeps it up to date, and commands read it.

use crate::replication::{Endpoint, Guard, Replicator, StreamDialect};

/// Names one spell as the replica of one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MasterLinkId(pub(in crate::replication) u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LinkState {
    /// Between attempts.
    #[default]
    Connect,
    Connecting,
    /// A snapshot is on its way.
    Sync,
    Connected,
}

impl LinkState {
    /// As ROLE gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Connect => "connect",
            Self::Connecting => "connecting",
            Self::Sync => "sync",
            Self::Connected => "connected",
        }
    }
}

pub(in crate::replication) struct Upstream {
    pub id: MasterLinkId,
    pub address: Endpoint,
    pub state: LinkState,
    /// When the link last came up or went down.
    pub changed_ms: u64,
    pub heard_ms: u64,
    /// When the next attempt may start.
    pub retry_ms: u64,
    pub has_synced: bool,
    /// Whether a feed is open. It is so from when a sync runs, and `Connected` from its release.
    pub is_fed: bool,
    pub is_loading_first_keys: bool,
    pub guard: Guard,
    pub is_refusing: bool,
    pub dialect: StreamDialect,
    pub last_error: Option<String>,
    /// The offset up to which the stream has arrived.
    pub read_offset: u64,
    /// The length of the snapshot, if it is known, and how much of it has arrived.
    pub snapshot_bytes: Option<u64>,
    pub snapshot_read_bytes: u64,
}

impl Upstream {
    pub fn new(id: MasterLinkId, address: Endpoint, now_ms: u64) -> Self {
        Self {
            id,
            address,
            state: LinkState::Connect,
            changed_ms: now_ms,
            heard_ms: now_ms,
            retry_ms: 0,
            has_synced: false,
            is_fed: false,
            is_loading_first_keys: false,
            guard: Guard::default(),
            is_refusing: false,
            dialect: StreamDialect::default(),
            last_error: None,
            read_offset: 0,
            snapshot_bytes: None,
            snapshot_read_bytes: 0,
        }
    }
}

impl Replicator {
    pub(super) fn upstream_mut(&mut self) -> &mut Upstream {
        self.upstream.as_mut().expect("only a current link advances")
    }
}
