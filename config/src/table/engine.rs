//! Directives of the keyspace, of scripts, and of how values are encoded.

macro_rules! engine_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Keys and scripts" {
    /// The number of databases.
    Works databases: usize = "16", Int(1, 65_536), IMMUTABLE;
    /// Milliseconds that a script runs before other clients get `-BUSY`; 0 for never.
    Works busy_reply_threshold ["lua-time-limit"]: u64 = "5000", Int(0, LONG);
    /// While a tool copies another server here, evict nothing and only hide what has expired.
    Works import_mode: bool = "no", YesNo;

    /// Expiry has one pace.
    Ignored active_expire_effort: u8 = "1", Int(1, 10);
    /// It tunes how Redis deletes expired keys inside a transaction.
    Ignored lazyexpire_nested_arbitrary_keys: bool = "yes", YesNo, HIDDEN;
    /// Tables grow by splitting, and are never rehashed as a whole.
    Ignored activerehashing: bool = "yes", YesNo;
    /// Scripts always replicate their effects.
    Ignored lua_replicate_commands: bool = "yes", YesNo, HIDDEN;

    /// The sandbox of scripts cannot be loosened.
    Unsupported lua_enable_insecure_api ["lua-enable-deprecated-api"]: bool = "no", YesNo, HIDDEN;
    /// The hash is keyed at random on each start.
    Unsupported hash_seed: String = "", Text;
}

"Encodings" {
    /// Fields up to which a hash is packed.
    Works hash_max_listpack_entries ["hash-max-ziplist-entries"]: usize = "512", Int(0, LONG);
    /// The longest field or value of a packed hash.
    Works hash_max_listpack_value ["hash-max-ziplist-value"]: usize = "64", Memory(0, LONG);
    /// Members up to which a set of integers is packed.
    Works set_max_intset_entries: usize = "512", Int(0, LONG);
    /// Members up to which any other set is packed.
    Works set_max_listpack_entries: usize = "128", Int(0, LONG);
    /// The longest member of a packed set.
    Works set_max_listpack_value: usize = "64", Int(0, LONG);
    /// Members up to which a sorted set is packed.
    Works zset_max_listpack_entries ["zset-max-ziplist-entries"]: usize = "128", Int(0, LONG);
    /// The longest member of a packed sorted set.
    Works zset_max_listpack_value ["zset-max-ziplist-value"]: usize = "64", Memory(0, LONG);
    /// Elements in one chunk of a list; -1 to -5 mean 4, 8, 16, 32 and 64 KiB.
    Works list_max_listpack_size ["list-max-ziplist-size"]: i32 = "-2", Int(-INT - 1, INT);
    /// Bytes in one chunk of a stream; 0 for no limit.
    Works stream_node_max_bytes: usize = "4096", Memory(0, LONG);
    /// Entries in one chunk of a stream; 0 for no limit.
    Works stream_node_max_entries: usize = "100", Int(0, LONG);
    /// Seconds for which a stream remembers a message of XADD's IDMP, unless XCFGSET says otherwise.
    Works stream_idmp_duration: u32 = "100", Int(1, 86400);
    /// Messages of each producer that a stream remembers, unless XCFGSET says otherwise.
    Works stream_idmp_maxsize: u32 = "100", Int(1, 10000);
    /// Bytes up to which a HyperLogLog is sparse.
    Works hll_sparse_max_bytes: usize = "3000", Memory(0, LONG);

    /// Lists are not compressed.
    Ignored list_compress_depth: u32 = "0", Int(0, INT);
    /// It is obsolete in Redis too.
    Ignored list_max_ziplist_entries: String = "", Text, HIDDEN;
    /// It is obsolete in Redis too.
    Ignored list_max_ziplist_value: String = "", Text, HIDDEN;
    /// Arrays have one layout.
    Ignored array_slice_size: u32 = "4096", Int(256, 65536);
    /// Arrays have one layout.
    Ignored array_sparse_kmax: u32 = "10", Int(0, 256);
    /// Arrays have one layout.
    Ignored array_sparse_kmin: u32 = "5", Int(0, 256);
    /// Only a long VSIM runs on another thread, and its reply is the same.
    Ignored vset_force_single_threaded_execution: bool = "no", YesNo;
}

} } }
