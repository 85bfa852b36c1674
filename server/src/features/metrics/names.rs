//! Which metric each field of INFO becomes. Names that start with `redis_` are `redis_exporter`'s.

use pinion_resp::{Info, InfoRecord};

use super::page::Kind::{self, Counter, Gauge};

use super::page::Page;

/// A metric's kind and name, and the field that has its value.
type Row = (Kind, &'static str, &'static str);

const PLAIN: &[Row] = &[
    (Gauge, "redis_uptime_in_seconds", "uptime_in_seconds"),
    (Gauge, "redis_process_id", "process_id"),
    (Gauge, "redis_connected_clients", "connected_clients"),
    (Gauge, "redis_blocked_clients", "blocked_clients"),
    (Gauge, "redis_tracking_clients", "tracking_clients"),
    (Gauge, "redis_clients_in_timeout_table", "clients_in_timeout_table"),
    (Gauge, "redis_client_recent_max_input_buffer_bytes", "client_recent_max_input_buffer"),
    (Gauge, "redis_client_recent_max_output_buffer_bytes", "client_recent_max_output_buffer"),
    (Gauge, "redis_config_maxclients", "maxclients"),
    (Gauge, "redis_memory_used_bytes", "used_memory"),
    (Gauge, "redis_memory_used_rss_bytes", "used_memory_rss"),
    (Gauge, "redis_memory_used_peak_bytes", "used_memory_peak"),
    (Gauge, "redis_memory_used_lua_bytes", "used_memory_lua"),
    (Gauge, "redis_memory_used_scripts_bytes", "used_memory_scripts"),
    (Gauge, "redis_total_system_memory_bytes", "total_system_memory"),
    (Gauge, "redis_memory_max_bytes", "maxmemory"),
    (Gauge, "redis_config_maxmemory", "maxmemory"),
    (Gauge, "redis_mem_fragmentation_ratio", "mem_fragmentation_ratio"),
    (Gauge, "redis_mem_fragmentation_bytes", "mem_fragmentation_bytes"),
    (Gauge, "redis_mem_clients_normal", "mem_clients_normal"),
    (Gauge, "redis_number_of_cached_scripts", "number_of_cached_scripts"),
    (Gauge, "redis_loading_dump_file", "loading"),
    (Gauge, "redis_rdb_changes_since_last_save", "rdb_changes_since_last_save"),
    (Gauge, "redis_rdb_bgsave_in_progress", "rdb_bgsave_in_progress"),
    (Gauge, "redis_rdb_last_save_timestamp_seconds", "rdb_last_save_time"),
    (Gauge, "redis_rdb_last_bgsave_status", "rdb_last_bgsave_status"),
    (Gauge, "redis_rdb_last_bgsave_duration_sec", "rdb_last_bgsave_time_sec"),
    (Gauge, "redis_rdb_current_bgsave_duration_sec", "rdb_current_bgsave_time_sec"),
    (Gauge, "redis_aof_enabled", "aof_enabled"),
    (Gauge, "redis_aof_rewrite_in_progress", "aof_rewrite_in_progress"),
    (Gauge, "redis_aof_rewrite_scheduled", "aof_rewrite_scheduled"),
    (Gauge, "redis_aof_last_rewrite_duration_sec", "aof_last_rewrite_time_sec"),
    (Gauge, "redis_aof_current_rewrite_duration_sec", "aof_current_rewrite_time_sec"),
    (Gauge, "redis_aof_current_size_bytes", "aof_current_size"),
    (Gauge, "redis_aof_base_size_bytes", "aof_base_size"),
    (Gauge, "redis_aof_last_bgrewrite_status", "aof_last_bgrewrite_status"),
    (Gauge, "redis_aof_last_write_status", "aof_last_write_status"),
    (Gauge, "redis_pubsub_channels", "pubsub_channels"),
    (Gauge, "redis_pubsub_patterns", "pubsub_patterns"),
    (Gauge, "redis_tracking_total_keys", "tracking_total_keys"),
    (Gauge, "redis_tracking_total_items", "tracking_total_items"),
    (Gauge, "redis_tracking_total_prefixes", "tracking_total_prefixes"),
    (Gauge, "redis_connected_slaves", "connected_slaves"),
    (Gauge, "redis_replication_backlog_bytes", "repl_backlog_size"),
    (Gauge, "redis_repl_backlog_is_active", "repl_backlog_active"),
    (Gauge, "redis_repl_backlog_first_byte_offset", "repl_backlog_first_byte_offset"),
    (Gauge, "redis_repl_backlog_history_bytes", "repl_backlog_histlen"),
    (Gauge, "redis_master_repl_offset", "master_repl_offset"),
    (Gauge, "redis_second_repl_offset", "second_repl_offset"),
    (Gauge, "redis_slave_priority", "slave_priority"),
    (Gauge, "redis_replica_resyncs_full", "sync_full"),
    (Gauge, "redis_replica_partial_resync_accepted", "sync_partial_ok"),
    (Gauge, "redis_replica_partial_resync_denied", "sync_partial_err"),
    (Gauge, "redis_cluster_enabled", "cluster_enabled"),
    (Gauge, "redis_sentinel_masters", "sentinel_masters"),
    (Gauge, "redis_sentinel_tilt", "sentinel_tilt"),
    (Gauge, "redis_sentinel_running_scripts", "sentinel_running_scripts"),
    (Gauge, "redis_sentinel_scripts_queue_length", "sentinel_scripts_queue_length"),
    (Counter, "redis_connections_received_total", "total_connections_received"),
    (Counter, "redis_commands_processed_total", "total_commands_processed"),
    (Counter, "redis_rejected_connections_total", "rejected_connections"),
    (Counter, "redis_net_input_bytes_total", "total_net_input_bytes"),
    (Counter, "redis_net_output_bytes_total", "total_net_output_bytes"),
    (Counter, "redis_expired_keys_total", "expired_keys"),
    (Counter, "redis_evicted_keys_total", "evicted_keys"),
    (Counter, "redis_keyspace_hits_total", "keyspace_hits"),
    (Counter, "redis_keyspace_misses_total", "keyspace_misses"),
    (Counter, "redis_total_error_replies", "total_error_replies"),
    (Counter, "redis_cpu_sys_seconds_total", "used_cpu_sys"),
    (Counter, "redis_cpu_user_seconds_total", "used_cpu_user"),
];

const OF_MASTER_LINK: &[Row] = &[
    (Gauge, "redis_master_link_up", "master_link_status"),
    (Gauge, "redis_master_sync_in_progress", "master_sync_in_progress"),
    (Gauge, "redis_master_last_io_seconds_ago", "master_last_io_seconds_ago"),
    (Gauge, "redis_slave_repl_offset", "slave_repl_offset"),
];

const OF_CORE: &[Row] = &[
    (Counter, "pinion_core_cpu_seconds_total", "cpu_seconds"),
    (Counter, "pinion_core_commands_total", "commands"),
    (Gauge, "pinion_core_connections", "connections"),
    (Gauge, "pinion_core_keys", "keys"),
];

const OF_DATABASE: &[Row] =
    &[(Gauge, "redis_db_keys", "keys"), (Gauge, "redis_db_keys_expiring", "expires")];

const OF_COMMAND: &[Row] = &[
    (Counter, "redis_commands_total", "calls"),
    (Counter, "redis_commands_rejected_calls_total", "rejected_calls"),
    (Counter, "redis_commands_failed_calls_total", "failed_calls"),
];

const OF_REPLICA: &[Row] = &[
    (Gauge, "redis_connected_slave_offset_bytes", "offset"),
    (Gauge, "redis_connected_slave_lag_seconds", "lag"),
];

const OF_WATCHED_MASTER: &[Row] = &[
    (Gauge, "redis_sentinel_master_slaves", "slaves"),
    (Gauge, "redis_sentinel_master_sentinels", "sentinels"),
];

pub fn translate(report: &Info) -> Page {
    let mut page = Page::default();
    for &(kind, name, field) in PLAIN {
        page.add(kind, name, &[], report.number(field));
    }
    for add in [add_identity, add_data, add_commands, add_replication, add_watched_masters] {
        add(&mut page, report);
    }
    page
}

fn add_record(page: &mut Page, rows: &[Row], labels: &[(&'static str, &str)], record: InfoRecord) {
    rows.iter().for_each(|&(kind, name, field)| page.add(kind, name, labels, record.number(field)));
}

fn add_identity(page: &mut Page, report: &Info) {
    let labels = [
        "maxmemory_policy",
        "os",
        "pinion_version",
        "process_id",
        "redis_mode",
        "redis_version",
        "role",
        "run_id",
        "tcp_port",
    ];
    let labels = labels.map(|field| (field, report.text(field).unwrap_or_default()));
    page.add(Gauge, "redis_instance_info", &labels, Some(1.0));
    page.add(Gauge, "redis_up", &[], Some(1.0));
    let times = report.number("server_time_usec").zip(report.number("uptime_in_seconds"));
    let start = times.map(|(now_micros, uptime)| (now_micros / 1e6).floor() - uptime);
    page.add(Gauge, "redis_start_time_seconds", &[], start);
}

fn add_data(page: &mut Page, report: &Info) {
    report.numbered("core").for_each(|core| add_record(page, OF_CORE, &[("core", core.id)], core));
    // INFO leaves out empty databases, and a series that comes and goes is hard to alert on.
    if report.text("redis_mode") != Some("sentinel") {
        let labels = [("db", "db0")];
        OF_DATABASE.iter().for_each(|&(kind, name, _)| page.add(kind, name, &labels, Some(0.0)));
    }
    for database in report.numbered("db") {
        let labels = [("db", &*format!("db{}", database.id))];
        add_record(page, OF_DATABASE, &labels, database);
        let mean_ttl = database.number("avg_ttl").map(|millis| millis / 1e3);
        page.add(Gauge, "redis_db_avg_ttl_seconds", &labels, mean_ttl);
    }
}

fn add_commands(page: &mut Page, report: &Info) {
    for command in report.records("cmdstat_") {
        let labels = [("cmd", command.id)];
        add_record(page, OF_COMMAND, &labels, command);
        let seconds = command.number("usec").map(|micros| micros / 1e6);
        page.add(Counter, "redis_commands_duration_seconds_total", &labels, seconds);
    }
    for command in report.records("latency_percentiles_usec_") {
        for (percentile, _) in command.pairs() {
            let labels = [("cmd", command.id), ("quantile", percentile.trim_start_matches('p'))];
            page.add(Gauge, "redis_latency_percentiles_usec", &labels, command.number(percentile));
        }
    }
    for error in report.records("errorstat_") {
        page.add(Counter, "redis_errors_total", &[("err", error.id)], error.number("count"));
    }
}

fn add_replication(page: &mut Page, report: &Info) {
    let master = ["master_host", "master_port"];
    let master = master.map(|field| (field, report.text(field).unwrap_or_default()));
    for &(kind, name, field) in OF_MASTER_LINK {
        page.add(kind, name, &master, report.number(field));
    }
    for replica in report.numbered("slave") {
        let labels = [("slave_ip", "ip"), ("slave_port", "port"), ("slave_state", "state")];
        let labels = labels.map(|(label, field)| (label, replica.text(field).unwrap_or_default()));
        add_record(page, OF_REPLICA, &labels, replica);
    }
}

fn add_watched_masters(page: &mut Page, report: &Info) {
    for master in report.numbered("master") {
        let labels =
            [("master_address", "address"), ("master_name", "name"), ("master_status", "status")];
        let labels = labels.map(|(label, field)| (label, master.text(field).unwrap_or_default()));
        page.add(Gauge, "redis_sentinel_master_status", &labels, master.number("status"));
        add_record(page, OF_WATCHED_MASTER, &labels[..2], master);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_with_several_values_become_labelled_series() {
        let info = "master_host:h\r\nmaster_port:1\r\nmaster_link_status:down\r\nslave_x:a=1\r\n\
            slave0:ip=\"\\\x1b,lag=9,port=2,state=online,offset=7,lag=1\r\n\
            master0:name=m,status=odown,address=h:1,slaves=2,sentinels=3\r\n";
        let page = translate(&Info::new(info)).to_string();
        for line in [
            r#"redis_master_link_up{master_host="h",master_port="1"} 0"#,
            "redis_connected_slave_lag_seconds{slave_ip=\"\\\"\\\\\u{fffd}\",slave_port=\"2\",\
             slave_state=\"online\"} 1",
            r#"redis_sentinel_master_slaves{master_address="h:1",master_name="m"} 2"#,
        ] {
            assert!(page.lines().any(|found| found == line), "{line} is not in {page}");
        }
    }
}
