//! Every metric, from which the page and the manual's reference are made.
//!
//! ```text
//! gauge redis_memory_max_bytes = "maxmemory": "The memory budget; 0 for no limit.";
//! type  name                     field        help
//! ```
//!
//! The field is one of INFO unless `translate` computes it. Names that start with `redis_` are
//! `redis_exporter`'s, so that queries which were written for it work. Its ending `_sec` is
//! `_seconds` here, since `promtool check metrics` refuses an abbreviated unit.

pub struct Metric {
    pub kind: &'static str,
    pub name: &'static str,
    pub field: &'static str,
    pub help: &'static str,
}

/// Metrics that have the same labels and the same source.
pub struct Family {
    pub labels: &'static [&'static str],
    pub metrics: &'static [Metric],
}

macro_rules! families {
    ($($topic:literal {$(
        $family:ident [$($label:ident),*] {$($kind:ident $name:ident = $field:literal: $help:literal;)*}
    )*})*) => {
        $($(pub const $family: &Family = &Family {
            labels: &[$(stringify!($label)),*],
            metrics: &[$(Metric {
                kind: stringify!($kind),
                name: stringify!($name),
                field: $field,
                help: $help,
            }),*],
        };)*)*

        #[cfg(test)]
        pub const BY_TOPIC: &[(&str, &[&Family])] = &[$(($topic, &[$($family),*])),*];
    };
}

families! {
"Server" {
    IDENTITY [maxmemory_policy, os, pinion_version, process_id, redis_mode, redis_version, role, run_id, tcp_port] {
        gauge redis_instance_info = "": "Always 1.";
    }
    SERVER [] {
        gauge redis_up = "up": "Always 1.";
        gauge pinion_ready = "ready": "1 if /readyz answers 200.";
        gauge redis_start_time_seconds = "start_time": "Unix time of the start.";
        gauge redis_uptime_in_seconds = "uptime_in_seconds": "Time since the start.";
        gauge redis_process_id = "process_id": "The process's id.";
        counter redis_cpu_sys_seconds_total = "used_cpu_sys": "Processor time in the kernel.";
        counter redis_cpu_user_seconds_total = "used_cpu_user": "Processor time outside the kernel.";
        gauge pinion_tls_certificate_expiry_timestamp_seconds = "certificate_expiry":
            "Unix time at which the server's or its client certificate expires.";
    }
    CORE [core] {
        counter pinion_core_cpu_seconds_total = "cpu_seconds": "Processor time of a data thread.";
        counter pinion_core_commands_total = "commands": "Commands on its shard.";
        gauge pinion_core_connections = "connections": "Connections that it serves.";
        gauge pinion_core_keys = "keys": "Keys in its shard.";
    }
}

"Clients" {
    CLIENTS [] {
        gauge redis_connected_clients = "connected_clients": "Open connections, without replicas.";
        gauge redis_config_maxclients = "maxclients": "The limit on connections.";
        gauge redis_blocked_clients = "blocked_clients": "Clients in a blocking command.";
        gauge redis_clients_in_timeout_table = "clients_in_timeout_table": "Blocked clients with a timeout.";
        gauge redis_client_recent_max_input_buffer_bytes = "client_recent_max_input_buffer":
            "The largest input buffer, among clients that hold 16 KiB or more.";
        gauge redis_client_recent_max_output_buffer_bytes = "client_recent_max_output_buffer":
            "The largest unsent output, among clients that hold 16 KiB or more.";
        counter redis_connections_received_total = "total_connections_received": "Connections accepted.";
        counter redis_rejected_connections_total = "rejected_connections": "Connections refused.";
        counter redis_evicted_clients_total = "evicted_clients": "Clients closed by maxmemory-clients.";
        counter redis_client_query_buffer_limit_disconnections_total =
            "client_query_buffer_limit_disconnections": "Clients closed for too much input.";
        counter redis_client_output_buffer_limit_disconnections_total =
            "client_output_buffer_limit_disconnections": "Clients closed for too much unsent output.";
        counter redis_acl_access_denied_auth_total = "acl_access_denied_auth": "Failed logins.";
        counter redis_net_input_bytes_total = "total_net_input_bytes": "Bytes received.";
        counter redis_net_output_bytes_total = "total_net_output_bytes": "Bytes sent.";
        gauge redis_pubsub_channels = "pubsub_channels": "Channels with subscribers.";
        gauge redis_pubsub_patterns = "pubsub_patterns": "Patterns with subscribers.";
        gauge redis_tracking_clients = "tracking_clients": "Clients with CLIENT TRACKING on.";
        gauge redis_tracking_total_keys = "tracking_total_keys": "Tracked keys.";
        gauge redis_tracking_total_items = "tracking_total_items": "Pairs of tracked key and client.";
        gauge redis_tracking_total_prefixes = "tracking_total_prefixes": "Tracked prefixes.";
    }
}

"Commands and latency" {
    COMMANDS [] {
        counter redis_commands_processed_total = "total_commands_processed": "Commands run.";
        gauge redis_total_error_replies = "total_error_replies": "Error replies.";
        gauge redis_slowlog_length = "slowlog_length": "Entries in the slow log.";
        gauge redis_slowlog_last_id = "slowlog_last_id": "Id of the latest slow command.";
        gauge redis_last_slow_execution_duration_seconds = "slowlog_last_seconds": "Its duration.";
    }
    COMMAND [cmd] {
        counter redis_commands_total = "calls": "Calls of a command.";
        counter redis_commands_duration_seconds_total = "seconds": "Time spent running it.";
        counter redis_commands_rejected_calls_total = "rejected_calls": "Calls refused before they ran.";
        counter redis_commands_failed_calls_total = "failed_calls": "Calls that ran and failed.";
    }
    PERCENTILES [cmd] {
        summary redis_latency_percentiles_usec = "": "Running time since the start; quantile is in percent.";
    }
    HISTOGRAM [cmd] {
        histogram redis_commands_latencies_usec = "": "Running time in microseconds.";
    }
    ERROR [err] {
        counter redis_errors_total = "count": "Error replies by code.";
    }
    SPIKE [event_name] {
        gauge redis_latency_spike_last = "time": "Unix time at which an event last reached latency-monitor-threshold.";
        gauge redis_latency_spike_duration_seconds = "seconds": "Its duration then.";
    }
}

"Memory and keys" {
    MEMORY [] {
        gauge redis_memory_used_bytes = "used_memory": "Allocated memory.";
        gauge redis_memory_used_rss_bytes = "used_memory_rss": "Resident memory.";
        gauge redis_memory_used_peak_bytes = "used_memory_peak": "The most that was allocated.";
        gauge redis_memory_used_dataset_bytes = "used_memory_dataset": "Memory of the data.";
        gauge redis_memory_used_lua_bytes = "used_memory_lua": "Memory of EVAL's interpreters.";
        gauge redis_memory_used_scripts_bytes = "used_memory_scripts": "Memory of scripts and functions.";
        gauge redis_mem_clients_normal = "mem_clients_normal": "Bytes in clients' buffers.";
        gauge redis_memory_max_bytes = "maxmemory": "The memory budget; 0 for no limit.";
        gauge redis_config_maxmemory = "maxmemory": "The memory budget in bytes.";
        gauge redis_total_system_memory_bytes = "total_system_memory": "The host's memory.";
        gauge redis_mem_fragmentation_ratio = "mem_fragmentation_ratio": "Resident over allocated memory.";
        gauge redis_mem_fragmentation_bytes = "mem_fragmentation_bytes": "Resident minus allocated memory.";
        gauge redis_number_of_cached_scripts = "number_of_cached_scripts": "Cached scripts.";
        counter redis_expired_keys_total = "expired_keys": "Keys that expired.";
        counter redis_evicted_keys_total = "evicted_keys": "Keys evicted at maxmemory.";
        counter redis_keyspace_hits_total = "keyspace_hits": "Reads that found their key.";
        counter redis_keyspace_misses_total = "keyspace_misses": "Reads that did not find their key.";
    }
    DATABASE [db] {
        gauge redis_db_keys = "keys": "Keys in a database.";
        gauge redis_db_keys_expiring = "expires": "Keys with a TTL.";
        gauge redis_db_avg_ttl_seconds = "mean_ttl_seconds": "Their mean TTL.";
    }
}

"Persistence" {
    PERSISTENCE [] {
        gauge redis_loading_dump_file = "loading": "1 while data is loaded.";
        gauge redis_rdb_changes_since_last_save = "rdb_changes_since_last_save": "Changes since the last snapshot.";
        gauge redis_rdb_bgsave_in_progress = "rdb_bgsave_in_progress": "1 while a snapshot is saved.";
        gauge redis_rdb_last_save_timestamp_seconds = "rdb_last_save_time": "Unix time of the last snapshot.";
        gauge redis_rdb_last_bgsave_status = "rdb_last_bgsave_status": "0 if the last save failed.";
        gauge redis_rdb_last_bgsave_duration_seconds = "rdb_last_bgsave_time_sec":
            "Duration of the last save, or -1.";
        gauge redis_rdb_current_bgsave_duration_seconds = "rdb_current_bgsave_time_sec":
            "Age of the running save, or -1.";
        gauge redis_aof_enabled = "aof_enabled": "1 if the log is on.";
        gauge redis_aof_last_write_status = "aof_last_write_status": "0 while the log cannot be written.";
        gauge pinion_aof_unsynced_records = "aof_unsynced_records": "Records that a power cut could lose.";
        gauge redis_aof_current_size_bytes = "aof_current_size": "Size of the log with its base.";
        gauge redis_aof_base_size_bytes = "aof_base_size": "Size of the log's base.";
        gauge pinion_aof_history_bytes = "aof_history_size": "Size of the history that is kept for undo.";
        gauge pinion_aof_earliest_restorable_timestamp_seconds = "aof_earliest_restorable_time":
            "Unix time back to which writes can be undone.";
        gauge redis_aof_rewrite_in_progress = "aof_rewrite_in_progress": "1 while the log is rewritten.";
        gauge redis_aof_rewrite_scheduled = "aof_rewrite_scheduled": "1 while a rewrite waits.";
        gauge redis_aof_last_bgrewrite_status = "aof_last_bgrewrite_status": "0 if the last rewrite failed.";
        gauge redis_aof_last_rewrite_duration_seconds = "aof_last_rewrite_time_sec":
            "Duration of the last rewrite, or -1.";
        gauge redis_aof_current_rewrite_duration_seconds = "aof_current_rewrite_time_sec":
            "Age of the running rewrite, or -1.";
    }
}

"Replication" {
    REPLICATION [] {
        gauge redis_connected_slaves = "connected_slaves": "Connected replicas.";
        gauge redis_master_repl_offset = "master_repl_offset": "Offset of the replication stream.";
        gauge redis_second_repl_offset = "second_repl_offset": "Where the former stream ends, or -1.";
        gauge redis_replication_backlog_bytes = "repl_backlog_size": "Capacity of the backlog.";
        gauge redis_repl_backlog_is_active = "repl_backlog_active": "1 if there is a backlog.";
        gauge redis_repl_backlog_first_byte_offset = "repl_backlog_first_byte_offset": "Where the backlog starts.";
        gauge redis_repl_backlog_history_bytes = "repl_backlog_histlen": "Bytes in the backlog.";
        gauge redis_slave_priority = "slave_priority": "A replica's replica-priority.";
        gauge redis_replica_resyncs_full = "sync_full": "Full syncs served.";
        gauge redis_replica_partial_resync_accepted = "sync_partial_ok": "Partial syncs served.";
        gauge redis_replica_partial_resync_denied = "sync_partial_err": "Partial syncs refused.";
    }
    MASTER_LINK [master_host, master_port] {
        gauge redis_master_link_up = "master_link_status": "1 if a replica is linked to its master.";
        gauge redis_master_sync_in_progress = "master_sync_in_progress": "1 during a full sync.";
        gauge redis_master_last_io_seconds_ago = "master_last_io_seconds_ago": "The master's silence, or -1.";
        gauge redis_slave_repl_offset = "slave_repl_offset": "The offset that the replica has applied.";
    }
    REPLICA [slave_ip, slave_port, slave_state] {
        gauge redis_connected_slave_offset_bytes = "offset": "The offset that a replica has acknowledged.";
        gauge redis_connected_slave_lag_seconds = "lag": "Time since its last acknowledgement.";
    }
}

"Safe failover" {
    SAFE_FAILOVER [state] {
        gauge pinion_safe_failover = "": "1 for the present one of on, alone, claiming and off.";
    }
    ROSTER [] {
        gauge pinion_roster_term = "roster_term": "The master's term.";
        gauge pinion_roster_members = "roster_members": "Copies that have every acknowledged write.";
        gauge pinion_roster_voters = "roster_voters": "Voters that store the roster.";
        gauge pinion_roster_voters_up = "roster_voters_up": "Voters that answer.";
        counter pinion_roster_overrides_total = "roster_overrides": "Overrides, which can lose writes.";
        gauge pinion_confirmed_offset = "confirmed_offset": "The offset that every member has logged.";
        gauge pinion_held_clients = "held_clients": "Clients whose replies wait for a member.";
    }
}

"Cluster" {
    CLUSTER [] {
        gauge redis_cluster_enabled = "cluster_enabled": "1 in cluster mode.";
        gauge redis_cluster_state = "cluster_state": "1 if this node finds the cluster up.";
        gauge redis_cluster_slots_assigned = "cluster_slots_assigned": "Slots that have a master.";
        gauge redis_cluster_slots_ok = "cluster_slots_ok": "Slots whose master answers.";
        gauge redis_cluster_slots_pfail = "cluster_slots_pfail": "Slots whose master is suspected.";
        gauge redis_cluster_slots_fail = "cluster_slots_fail": "Slots whose master has failed.";
        gauge redis_cluster_known_nodes = "cluster_known_nodes": "Known nodes.";
        gauge redis_cluster_size = "cluster_size": "Masters that have slots.";
        gauge redis_cluster_current_epoch = "cluster_current_epoch": "The cluster's epoch.";
        gauge redis_cluster_my_epoch = "cluster_my_epoch": "The epoch of this node's master.";
        counter redis_cluster_messages_sent_total = "cluster_stats_messages_sent": "Bus messages sent.";
        counter redis_cluster_messages_received_total = "cluster_stats_messages_received":
            "Bus messages received.";
    }
}

"Sentinel" {
    SENTINEL [] {
        gauge redis_sentinel_masters = "sentinel_masters": "Watched masters.";
        gauge redis_sentinel_tilt = "sentinel_tilt": "1 while a sentinel only listens, after a stall.";
        gauge redis_sentinel_running_scripts = "sentinel_running_scripts": "Running scripts.";
        gauge redis_sentinel_scripts_queue_length = "sentinel_scripts_queue_length": "Queued scripts.";
    }
    WATCHED_STATUS [master_address, master_name, master_status] {
        gauge redis_sentinel_master_status = "status": "1 if the master is up.";
    }
    WATCHED_MASTER [master_address, master_name] {
        gauge redis_sentinel_master_slaves = "slaves": "Its known replicas.";
        gauge redis_sentinel_master_sentinels = "sentinels": "Its known sentinels.";
        gauge redis_sentinel_master_ckquorum_status = "has_quorum": "1 if enough sentinels are up for a failover.";
    }
}
}
