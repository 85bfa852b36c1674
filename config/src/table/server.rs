//! The server's own directives: its process, its connections, its guards and its log.

macro_rules! server_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Threads and process" {
    /// Data threads. By default, one for each usable core, [if memory allows](#default-threads).
    Works threads: usize = "", Int(1, MAX_THREADS as i128), IMMUTABLE | OWN;
    /// How sockets are served. `auto` uses epoll where io_uring is denied or too old.
    Works io_backend: IoBackend = "auto", Choice, IMMUTABLE | OWN;
    /// Go to the background once the data is loaded, unless systemd supervises the server.
    Works daemonize: bool = "no", YesNo, IMMUTABLE;
    /// The file that holds the process id while the server runs.
    Works pidfile: Option<PathBuf> = "", Optional(Text), IMMUTABLE;
    /// The init system to tell when the server is ready. `auto` looks for either.
    Works supervised: Supervised = "no", Choice, IMMUTABLE;
    /// Seconds that a shutdown waits for replicas to catch up.
    Works shutdown_timeout: u64 = "10", Int(0, INT);
    /// The SHUTDOWN options that SIGINT stands for.
    Works shutdown_on_sigint: ShutdownFlags = "default", ShutdownOptions;
    /// The SHUTDOWN options that SIGTERM stands for.
    Works shutdown_on_sigterm: ShutdownFlags = "default", ShutdownOptions;

    /// Every thread does its own I/O; see `threads`.
    Ignored io_threads: u32 = "1", Int(1, 256), IMMUTABLE;
    /// There are no I/O threads.
    Ignored io_threads_do_reads: bool = "no", YesNo, HIDDEN;
    /// Keep connections spread over all `threads`, rather than on as few as the load needs.
    Works io_threads_always_active: bool = "no", YesNo;
    /// There are no I/O threads.
    Ignored events_per_io_thread: u32 = "2", Int(0, INT), HIDDEN;
    /// There are no I/O threads.
    Ignored min_io_threads_avoid_copy_reply: u32 = "7", Int(0, INT), HIDDEN;
    /// Background work is paced by its own deadlines.
    Ignored hz: u64 = "10", Clamp(Int(0, INT), 1, 500);
    /// Background work is paced by its own deadlines.
    Ignored dynamic_hz: bool = "yes", YesNo;
    /// Threads use the cores that the process may use; set those with `taskset`.
    Ignored server_cpulist ["server_cpulist"]: String = "", Text, IMMUTABLE;
    /// Background threads are not pinned.
    Ignored bio_cpulist ["bio_cpulist"]: String = "", Text, IMMUTABLE;
    /// There are no child processes.
    Ignored aof_rewrite_cpulist ["aof_rewrite_cpulist"]: String = "", Text, IMMUTABLE;
    /// There are no child processes.
    Ignored bgsave_cpulist ["bgsave_cpulist"]: String = "", Text, IMMUTABLE;
    /// There are no child processes for the kernel to choose between.
    Ignored oom_score_adj: String = "no", OneOf("no yes relative absolute");
    /// There are no child processes for the kernel to choose between.
    Ignored oom_score_adj_values: [i64; 3] = "0 200 800", OomScores;
    /// Huge pages only hurt a server that forks.
    Ignored disable_thp: bool = "yes", YesNo, IMMUTABLE;
    /// The process keeps its title.
    Ignored set_proc_title: bool = "yes", YesNo, IMMUTABLE;
    /// The process keeps its title.
    Ignored proc_title_template: String = "{title} {listen-addr} {server-mode}", Text;
    /// The locale in which SORT ALPHA compares. Empty takes the environment's, and `C` compares bytes.
    Works locale_collate: String = "", Text;
    /// The server always presents itself as Redis.
    Ignored extended_redis_compatibility: bool = "no", YesNo;
    /// Clients are not told about zones.
    Ignored availability_zone: String = "", Text;
}

"Network" {
    /// Addresses to listen on. `*` is all of IPv4, `::*` all of IPv6; `-` marks one as optional.
    Works bind: Vec<BindAddress> = "* -::*", Addresses;
    /// The TCP port; 0 for none. A sentinel defaults to 26379.
    Works port: u16 = "6379", PORT;
    /// The local address of connections to other servers.
    Works bind_source_addr: Option<String> = "", Optional(Text);
    /// The path of a Unix socket to listen on.
    Works unixsocket: Option<PathBuf> = "", Optional(Text), IMMUTABLE;
    /// The permissions of the Unix socket; 0 leaves them to the umask.
    Works unixsocketperm: u32 = "0", Octal, IMMUTABLE;
    /// Connections that the kernel queues before they are accepted.
    Works tcp_backlog: u32 = "511", Int(0, INT), IMMUTABLE;
    /// Seconds of silence before TCP probes a peer; 0 for never.
    Works tcp_keepalive: u32 = "300", Int(0, INT);
    /// Seconds after which an idle client is closed; 0 for never.
    Works timeout: u64 = "0", Int(0, INT);
    /// Connections that may be open at once.
    Works maxclients: usize = "10000", Int(1, UINT);
    /// The longest argument or string. Values above 3 GiB act as 3 GiB.
    Works proto_max_bulk_len: usize = "536870912", Memory(1 << 20, LONG);
    /// Input that one client may have waiting. Values above 3 GiB act as 3 GiB.
    Works client_query_buffer_limit: usize = "1073741824", Memory(1 << 20, LONG);
    /// Unsent output at which a `normal`, `replica` or `pubsub` client is closed; 0 for no limit.
    Works client_output_buffer_limit: OutputLimits =
        "normal 0 0 0 slave 268435456 67108864 60 pubsub 33554432 8388608 60", ClassLimits;

    /// Connections are accepted as they arrive.
    Ignored max_new_connections_per_cycle: u32 = "10", Int(1, 1000);
    /// The size of a batch follows the load.
    Ignored lookahead: u32 = "16", Int(1, INT);
    /// Prefetching is always on.
    Ignored prefetch_batch_max_size: u32 = "16", Int(0, 128);
    /// It tunes Valkey's reply buffers.
    Ignored min_string_size_avoid_copy_reply: u32 = "16384", Int(0, INT), HIDDEN;
    /// It tunes Valkey's reply buffers.
    Ignored min_string_size_avoid_copy_reply_threaded: u32 = "65536", Int(0, INT), HIDDEN;
    /// RDMA is off.
    Ignored rdma_bind: String = "", Text;
    /// RDMA is off.
    Ignored rdma_rx_size: u32 = "1048576", Int(64 << 10, 16 << 20);
    /// RDMA is off.
    Ignored rdma_completion_vector: i32 = "-1", Int(-1, 1024);

    /// RDMA is not supported.
    Unsupported rdma_port: u16 = "0", PORT;
    /// Multipath TCP is not supported.
    Unsupported mptcp: bool = "no", YesNo;
    /// Sockets cannot be marked.
    Unsupported socket_mark_id: u32 = "0", Int(0, UINT), IMMUTABLE;
    /// The Unix socket takes the group of the process or of a setgid directory.
    Unsupported unixsocketgroup: String = "", Text, IMMUTABLE;
    /// Connections start in RESP2.
    Unsupported client_default_resp: u8 = "2", Int(2, 3), IMMUTABLE | HIDDEN;
    /// The Gopher protocol of Redis 6 is not supported.
    Unsupported gopher_enabled: bool = "no", YesNo, HIDDEN;
}

"Security" {
    /// Serve only local clients while the default user has no password. Off for a sentinel.
    Works protected_mode: bool = "yes", YesNo;
    /// Who may change protected directives with CONFIG SET.
    Works enable_protected_configs: Permission = "no", Choice, IMMUTABLE;
    /// Who may run DEBUG.
    Works enable_debug_command: Permission = "no", Choice, IMMUTABLE;

    /// There are no modules.
    Ignored enable_module_command: Permission = "no", Choice, IMMUTABLE;
}

"Logging and monitoring" {
    /// The least severe message that is logged.
    Works loglevel: LogLevel = "notice", Choice;
    /// The log file; standard output if empty. It may be rotated at any time.
    Works logfile: Option<PathBuf> = "", Optional(Text), IMMUTABLE;
    /// The form of the log's lines. `legacy` is Redis's.
    Works log_format: LogFormat = "legacy", Choice;
    /// The form of the time in them.
    Works log_timestamp_format: TimestampFormat = "legacy", Choice;
    /// Send the log to syslog as well.
    Works syslog_enabled: bool = "no", YesNo, IMMUTABLE;
    /// The program's name in syslog.
    Works syslog_ident: String = "redis", Text, IMMUTABLE;
    /// The facility in syslog.
    Works syslog_facility: SyslogFacility = "local0", Choice, IMMUTABLE;
    /// Microseconds above which a command enters SLOWLOG; -1 for never.
    Works slowlog_log_slower_than ["commandlog-execution-slower-than"]: i64 = "10000",
        Int(-1, LONG);
    /// Entries that SLOWLOG keeps.
    Works slowlog_max_len ["commandlog-slow-execution-max-len"]: usize = "128", Int(0, LONG);
    /// Words of a request that SLOWLOG and COMMANDLOG keep.
    Works slowlog_entry_max_argc: usize = "32", Int(2, INT);
    /// Bytes of each word that they keep.
    Works slowlog_entry_max_string_len: usize = "128", Int(1, LONG);
    /// Bytes from which a request enters COMMANDLOG; -1 for never.
    Works commandlog_request_larger_than: i64 = "1048576", Int(-1, LONG);
    /// The same for a reply.
    Works commandlog_reply_larger_than: i64 = "1048576", Int(-1, LONG);
    /// Large requests that COMMANDLOG keeps.
    Works commandlog_large_request_max_len: usize = "128", Int(0, LONG);
    /// Large replies that it keeps.
    Works commandlog_large_reply_max_len: usize = "128", Int(0, LONG);
    /// Milliseconds from which LATENCY records an event; 0 for never.
    Works latency_monitor_threshold: u64 = "0", Int(0, LONG);
    /// Keep a latency histogram for each command.
    Works latency_tracking: bool = "yes", YesNo;
    /// The percentiles that INFO latencystats shows.
    Works latency_tracking_info_percentiles: Vec<f64> = "50 99 99.9", Percentiles;

    /// There is no logo.
    Ignored always_show_logo: bool = "no", YesNo, IMMUTABLE;
    /// Clients' commands are not logged.
    Ignored hide_user_data_from_log: bool = "no", YesNo;
    /// Redis's start-up checks do not apply.
    Ignored ignore_warnings: String = "", Text;
    /// A panic is always reported.
    Ignored crash_log_enabled: bool = "yes", YesNo;
    /// A crash report has no memory test.
    Ignored crash_memcheck_enabled: bool = "yes", YesNo;
    /// INFO has no histograms of the keys' memory.
    Ignored key_memory_histograms: bool = "no", YesNo;
    /// It is a debugging aid of Redis.
    Ignored watchdog_period: u32 = "0", Int(0, INT), HIDDEN;
    /// It is a debugging aid of Redis.
    Ignored use_exit_on_panic: bool = "no", YesNo, HIDDEN;
    /// It is a debugging aid of Redis.
    Ignored req_res_logfile: String = "", Text, IMMUTABLE | HIDDEN;
    /// It is a debugging aid of Valkey.
    Ignored enable_debug_assert: bool = "no", YesNo, IMMUTABLE | HIDDEN;
    /// It is a debugging aid of Valkey.
    Ignored debug_context: String = "", Text, HIDDEN;

}

} } }
