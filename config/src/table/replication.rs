//! Directives of masters and replicas.

macro_rules! replication_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Replication" {
    /// The master to follow. While running, use REPLICAOF.
    Works replicaof ["slaveof"]: Option<MasterAddress> = "", Master, IMMUTABLE;
    /// The password to give the master.
    Works masterauth ["primaryauth"]: Option<Vec<u8>> = "", Optional(Text), SENSITIVE;
    /// The user name to give the master.
    Works masteruser ["primaryuser"]: Option<Vec<u8>> = "", Optional(Text), SENSITIVE;
    /// Refuse clients' writes on a replica.
    Works replica_read_only ["slave-read-only"]: bool = "yes", YesNo;
    /// Answer reads while the link to the master is down.
    Works replica_serve_stale_data ["slave-serve-stale-data"]: bool = "yes", YesNo;
    /// Leave eviction to the master.
    Works replica_ignore_maxmemory ["slave-ignore-maxmemory"]: bool = "yes", YesNo;
    /// Sentinel promotes the replica with the lowest number, and never one with 0.
    Works replica_priority ["slave-priority"]: u32 = "100", Int(0, INT);
    /// Let Sentinel list this replica to clients.
    Works replica_announced: bool = "yes", YesNo;
    /// The address or host name that the master reports for this replica.
    Works replica_announce_ip ["slave-announce-ip"]: Option<String> = "", Optional(Text);
    /// The port that the master reports for this replica; 0 for `port` or `tls-port`.
    Works replica_announce_port ["slave-announce-port"]: u16 = "0", PORT;
    /// Recent writes that are kept for partial resyncs; at least 16 KiB.
    Works repl_backlog_size: u64 = "1048576", Clamp(Memory(1, LONG), 16 << 10, u64::MAX);
    /// Seconds without replicas after which the backlog is freed; 0 for never.
    Works repl_backlog_ttl: u64 = "3600", Int(0, LONG);
    /// Send a full sync straight to the socket, without a file.
    Works repl_diskless_sync: bool = "yes", YesNo;
    /// Seconds that a diskless sync waits for more replicas.
    Works repl_diskless_sync_delay: u64 = "5", Int(0, INT);
    /// Waiting replicas that end that delay; 0 for no such number.
    Works repl_diskless_sync_max_replicas: usize = "0", Int(0, INT);
    /// Seconds between the master's pings.
    Works repl_ping_replica_period ["repl-ping-slave-period"]: u64 = "10", Int(1, INT);
    /// Seconds of silence after which a link is dropped.
    Works repl_timeout: u64 = "60", Int(1, INT);
    /// Let the kernel delay small packets to replicas.
    Works repl_disable_tcp_nodelay: bool = "no", YesNo;
    /// Refuse writes with fewer replicas than this in touch.
    Works min_replicas_to_write ["min-slaves-to-write"]: usize = "0", Int(0, INT);
    /// Seconds since its last acknowledgement for which a replica counts as in touch.
    Works min_replicas_max_lag ["min-slaves-max-lag"]: u64 = "10", Int(0, INT);
    /// Answer only with what every promotable replica has logged: where all support it, always, or never.
    Works safe_failover: SafeFailover = "auto", Choice, OWN;
    /// Milliseconds for which a master waits for a replica before it goes on without it.
    Works safe_failover_timeout: u64 = "1000", Int(10, 600_000), OWN;

    /// A replica always keeps its data until a full sync has arrived whole.
    Ignored repl_diskless_load: String = "disabled",
        OneOf("disabled on-empty-db swapdb flushdb flush-before-load");
    /// The snapshot of a full sync is kept only by a replica that has a log or a `save` rule.
    Ignored rdb_del_sync_files: bool = "no", YesNo;
    /// A value's size decides how it is freed.
    Ignored replica_lazy_flush ["slave-lazy-flush"]: bool = "no", YesNo;
    /// Whether a replica skips a failed script, or a write that the key's value rules out. Either `panic` has it sync afresh.
    Works propagation_error_behavior: String = "ignore", OneOf("ignore panic panic-on-replicas");
    /// A full sync uses one connection.
    Ignored dual_channel_replication_enabled: bool = "no", YesNo;
    /// A full sync uses one connection.
    Ignored repl_rdb_channel: bool = "yes", YesNo, HIDDEN;
    /// A full sync uses one connection.
    Ignored replica_full_sync_buffer_limit: u64 = "0", Memory(0, LONG);
    /// A disk error does not end a replica's process.
    Ignored replica_ignore_disk_write_errors: bool = "no", YesNo;

    /// Multipath TCP is not supported.
    Unsupported repl_mptcp: bool = "no", YesNo;
}

} } }
