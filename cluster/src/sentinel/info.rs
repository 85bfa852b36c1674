//! What a sentinel reads in a server's INFO.

use pinion_resp::{Info, InfoRecord};

use super::Address;
use crate::roster::{CopyId, Term};

const DEFAULT_PRIORITY: u64 = 100;

#[derive(Clone, Default)]
pub(super) struct ServerInfo {
    pub run_id: String,
    pub is_master: bool,
    pub replication_id: String,
    /// How much of the stream the server has applied.
    pub offset: u64,
    pub replicas: Vec<Address>,
    pub knows_rosters: bool,
    /// `None` unless it is in a guarded group.
    pub copy: Option<CopyId>,
    pub term: Term,
    /// Whether it has yet to win a claim, or cannot.
    pub is_claiming: bool,
    /// Whether it is trying because it was told to.
    pub is_promotion_pending: bool,
    /// The rest is about a replica.
    pub master: Option<Address>,
    pub is_link_up: bool,
    /// `None` if the link is up, or has not been since the replica started.
    pub link_down_ms: Option<u64>,
    pub priority: Option<u64>,
    pub is_hidden: bool,
    pub is_writable: bool,
    /// Whether it keeps its data from a master that has restarted empty.
    pub refuses_sync: bool,
}

impl ServerInfo {
    /// `None` if the text names no role.
    pub fn parse(text: &str) -> Option<Self> {
        let info = Info::new(text);
        let text = |name| info.text(name).unwrap_or_default();
        let replica = |line: InfoRecord| Address::parse(line.text("ip")?, line.text("port")?);
        let down_seconds = info.get::<u32>("master_link_down_since_seconds");
        Some(Self {
            run_id: text("run_id").into(),
            is_master: info.text("role")? == "master",
            replication_id: text("master_replid").into(),
            offset: info.get("slave_repl_offset").or(info.get("master_repl_offset")).unwrap_or(0),
            replicas: info.numbered("slave").filter_map(replica).collect(),
            knows_rosters: info.has("safe_failover"),
            copy: info.get("roster_copy"),
            term: info.get("roster_term").unwrap_or(0),
            is_claiming: info.is("safe_failover", "claiming"),
            is_promotion_pending: info.is("roster_promotion_pending", "1"),
            master: Address::parse(text("master_host"), text("master_port")),
            is_link_up: info.is("master_link_status", "up"),
            link_down_ms: down_seconds.map(|seconds| u64::from(seconds) * 1000),
            priority: info.get("slave_priority"),
            is_hidden: info.is("replica_announced", "0"),
            is_writable: info.is("slave_read_only", "0"),
            refuses_sync: info.is("master_sync_refused", "1"),
        })
    }

    pub fn is_serving(&self) -> bool {
        self.is_master && !self.is_claiming
    }

    pub fn priority(&self) -> u64 {
        self.priority.unwrap_or(DEFAULT_PRIORITY)
    }
}
