//! Directives of the cluster.

macro_rules! cluster_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Cluster" {
    /// Run as a node of a Redis Cluster.
    Works cluster_enabled: bool = "no", YesNo, IMMUTABLE;
    /// The file in which the node keeps its view of the cluster.
    Works cluster_config_file: PathBuf = "nodes.conf", Text, IMMUTABLE;
    /// The port of the cluster bus; 0 for 10000 above `port` or, with `tls-cluster`, `tls-port`.
    Works cluster_port: u16 = "0", PORT, IMMUTABLE;
    /// Milliseconds of silence after which a node is suspected.
    Works cluster_node_timeout: u64 = "15000", Int(0, LONG);
    /// Refuse all keys while some slot has no owner.
    Works cluster_require_full_coverage: bool = "yes", YesNo;
    /// Answer reads while the cluster is down.
    Works cluster_allow_reads_when_down: bool = "no", YesNo;
    /// Serve sharded pub/sub while the cluster is down.
    Works cluster_allow_pubsubshard_when_down: bool = "yes", YesNo;
    /// Node timeouts without its master after which a replica may not take over; 0 for no limit.
    Works cluster_replica_validity_factor ["cluster-slave-validity-factor"]: u32 = "10",
        Int(0, INT);
    /// Never take over unasked.
    Works cluster_replica_no_failover ["cluster-slave-no-failover"]: bool = "no", YesNo;
    /// Milliseconds after which CLUSTER FAILOVER gives up.
    Works cluster_manual_failover_timeout: u64 = "5000", Int(1, INT);
    /// Let a replica move to a master that has none.
    Works cluster_allow_replica_migration: bool = "yes", YesNo;
    /// Replicas that a master keeps when one of its own moves away.
    Works cluster_migration_barrier: usize = "1", Int(0, INT);
    /// The address that other nodes and clients are given.
    Works cluster_announce_ip: Option<String> = "", Optional(HostName(":"));
    /// The client port that they are given; 0 for `port`.
    Works cluster_announce_port: u16 = "0", PORT;
    /// The TLS port that they are given; 0 for `tls-port`.
    Works cluster_announce_tls_port: u16 = "0", PORT;
    /// The bus port that other nodes are given; 0 for the real one.
    Works cluster_announce_bus_port: u16 = "0", PORT;
    /// The host name that clients are given.
    Works cluster_announce_hostname: Option<String> = "", Optional(HostName(""));
    /// A name for this node in other nodes' logs.
    Works cluster_announce_human_nodename: Option<String> = "", Optional(HostName("_"));
    /// What redirections name a node by.
    Works cluster_preferred_endpoint_type: EndpointType = "ip", Choice;
    /// Unsent bytes at which a bus link is dropped; 0 for no limit.
    Works cluster_link_sendbuf_limit: u64 = "0", Memory(0, ULONG);
    /// Seconds for which a forgotten node is not learned again.
    Works cluster_blacklist_ttl: u64 = "60", Int(0, LONG);
    /// Count each slot's CPU time and traffic for CLUSTER SLOT-STATS.
    Works cluster_slot_stats_enabled: bool = "no", SlotStatistics;
    /// For tests: milliseconds between pings; 0 for half the node timeout.
    Works cluster_ping_interval: u64 = "0", Int(0, LONG), HIDDEN;

    /// The node's view is always synced before it votes.
    Ignored cluster_config_save_behavior: String = "sync", OneOf("sync best-effort");
    /// Commands are not sampled for their fitness for a cluster.
    Ignored cluster_compatibility_sample_ratio: u8 = "0", Int(0, 100);
    /// It tunes Valkey's gossip.
    Ignored cluster_message_gossip_perc: u8 = "10", Int(1, 100), HIDDEN;
    /// It tunes Redis's CLUSTER MIGRATION.
    Ignored cluster_slot_migration_handoff_max_lag_bytes: u64 = "1048576", Memory(0, LONG);
    /// It tunes Redis's CLUSTER MIGRATION.
    Ignored cluster_slot_migration_write_pause_timeout: u64 = "10000", Int(0, LONG);
    /// It tunes Redis's CLUSTER MIGRATION.
    Ignored cluster_slot_migration_max_archived_tasks: u32 = "32", Int(1, INT), HIDDEN;
    /// It tunes Redis's CLUSTER MIGRATION.
    Ignored cluster_slot_migration_sync_buffer_drain_timeout: u64 = "60000", Int(0, LONG), HIDDEN;
    /// It tunes Valkey's slot migration.
    Ignored cluster_slot_migration_log_max_len: u64 = "1000", Int(0, LONG);
    /// It tunes Valkey's slot migration.
    Ignored slot_migration_max_failover_repl_bytes: u64 = "0", Memory(0, ULONG);

    /// A cluster has one database.
    Unsupported cluster_databases: usize = "1", Int(1, INT);
    /// Clients are given the same address as nodes.
    Unsupported cluster_announce_client_ipv4: String = "", Text;
    /// Clients are given the same address as nodes.
    Unsupported cluster_announce_client_ipv6: String = "", Text;
    /// Clients are given the same port as nodes.
    Unsupported cluster_announce_client_port: u16 = "0", PORT;
    /// Clients are given the same port as nodes.
    Unsupported cluster_announce_client_tls_port: u16 = "0", PORT;
}

} } }
