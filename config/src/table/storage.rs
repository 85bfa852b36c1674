//! Directives of snapshots and the append-only log.

macro_rules! storage_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Snapshots" {
    /// The directory of all data files. By default, the one where the server is started.
    Works dir: PathBuf = "", Directory, PROTECTED;
    /// The snapshot's name in `dir`.
    Works dbfilename: PathBuf = "dump.rdb",
        FileName("dbfilename can't be a path, just a filename"), PROTECTED;
    /// Take a snapshot when, for some pair, that time has passed and that many writes were made.
    Works save: Vec<SaveRule> = "3600 1 300 100 60 10000", SaveRules;
    /// Refuse writes while snapshots fail.
    Works stop_writes_on_bgsave_error: bool = "yes", YesNo;
    /// Compress long strings in snapshots.
    Works rdbcompression: bool = "yes", YesNo;
    /// Write and verify the snapshot's checksum.
    Works rdbchecksum: bool = "yes", YesNo, IMMUTABLE;
    /// Send a snapshot to the disk as it is written, and not in one burst at its end.
    Works rdb_save_incremental_fsync: bool = "yes", YesNo;
    /// For tests: microseconds to wait per key saved; -N waits one every N keys.
    Works rdb_key_save_delay: i32 = "0", Int(-INT - 1, INT), HIDDEN;
    /// For tests: microseconds to wait per key loaded; -N waits one every N keys.
    Works key_load_delay: i32 = "0", Int(-INT - 1, INT), HIDDEN;

    /// Snapshots and RESTORE payloads are always checked in full.
    Ignored sanitize_dump_payload: String = "no", OneOf("no yes clients");
    /// The snapshot versions of both Redis and Valkey are read.
    Ignored rdb_version_check: String = "strict", OneOf("strict relaxed");
    /// It tunes how Redis answers clients while it loads.
    Ignored loading_process_events_interval_bytes: u32 = "2097152", Int(1024, INT), HIDDEN;
}

"Append-only log" {
    /// Log every write. If not given, it is `no` when the configuration says `save ""`.
    Works appendonly: bool = "yes", YesNo;
    /// When the log is synced: each second, before each reply, or when the kernel chooses.
    Works appendfsync: AppendFsync = "everysec", Choice;
    /// The log's directory in `dir`.
    Works appenddirname: PathBuf = "appendonlydir",
        FileName("appenddirname can't be a path, just a dirname"), IMMUTABLE;
    /// The base name of the log's files.
    Works appendfilename: PathBuf = "appendonly.aof",
        FileName("appendfilename can't be a path, just a filename"), IMMUTABLE;
    /// Growth since the last rewrite, in percent, that starts another; 0 for never.
    Works auto_aof_rewrite_percentage: u32 = "100", Int(0, INT);
    /// The size below which the log is not rewritten unasked.
    Works auto_aof_rewrite_min_size: u64 = "67108864", Memory(0, LONG);
    /// For how long what a rewrite replaces stays on disk, [to undo writes](../guides/backup.md); 0 for not at all.
    Works aof_history_seconds: u32 = "3600", Int(0, INT), OWN;
    /// The most disk that this history takes. 0 is 1 GiB, or twice the largest log in it if that is more.
    Works aof_history_max_size: u64 = "0", Memory(0, LONG), OWN;
    /// Send a rewritten log to the disk as it is written, and not in one burst at its end.
    Works aof_rewrite_incremental_fsync: bool = "yes", YesNo;
    /// Start when the log, or a Redis log that is imported, ends in an unfinished write.
    Works aof_load_truncated: bool = "yes", YesNo;

    /// The log always starts with a snapshot.
    Ignored aof_use_rdb_preamble: bool = "yes", YesNo;
    /// The log has no annotations.
    Ignored aof_timestamp_enabled: bool = "no", YesNo;
    /// `appendfsync` also holds during a rewrite.
    Ignored no_appendfsync_on_rewrite: bool = "no", YesNo;
    /// A torn tail of any size is cut, and other damage never is.
    Ignored aof_load_corrupt_tail_max_size: u64 = "0", Int(0, LONG);
    /// It is a debugging aid of Redis.
    Ignored aof_disable_auto_gc: bool = "no", YesNo, HIDDEN;
}

} } }
