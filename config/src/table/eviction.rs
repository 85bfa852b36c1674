//! Directives of the memory budget and eviction.

macro_rules! eviction_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Memory" {
    /// The memory budget of the whole process; 0 for no limit. `75%` is of its control group's limit, or of the host's memory.
    Works maxmemory: u64 = "0", MemoryBudget;
    /// Which keys make room at `maxmemory`. With `noeviction`, writes are refused.
    Works maxmemory_policy: MaxmemoryPolicy = "noeviction", Choice;
    /// Keys that are examined for each one that is evicted.
    Works maxmemory_samples: usize = "5", Int(1, 64);
    /// Memory for all clients' buffers, above which the largest are closed; 0 for no limit.
    Works maxmemory_clients: ClientMemoryLimit = "0", MemoryOrPercent;
    /// How slowly a key's use counter grows under the LFU policies.
    Works lfu_log_factor: u32 = "10", Int(0, INT);
    /// Idle minutes that take one off a key's use counter; 0 for never.
    Works lfu_decay_time: u32 = "1", Int(0, INT);

    /// Eviction always runs in short steps.
    Ignored maxmemory_eviction_tenacity: u8 = "10", Int(0, 100);
    /// A value's size decides how it is freed.
    Ignored lazyfree_lazy_eviction: bool = "no", YesNo;
    /// A value's size decides how it is freed.
    Ignored lazyfree_lazy_expire: bool = "no", YesNo;
    /// A value's size decides how it is freed.
    Ignored lazyfree_lazy_server_del: bool = "no", YesNo;
    /// A value's size decides how it is freed.
    Ignored lazyfree_lazy_user_del: bool = "no", YesNo;
    /// A value's size decides how it is freed.
    Ignored lazyfree_lazy_user_flush: bool = "no", YesNo;
    /// The allocator is not jemalloc.
    Ignored jemalloc_bg_thread: bool = "yes", YesNo;
    /// Keys are compacted whenever `maxmemory` calls for it.
    Ignored activedefrag: bool = "no", YesNo;
    /// Keys are compacted whenever `maxmemory` calls for it.
    Ignored active_defrag_cycle_min: u8 = "1", Int(1, 99);
    /// Keys are compacted whenever `maxmemory` calls for it.
    Ignored active_defrag_cycle_max: u8 = "25", Int(1, 99);
    /// Keys are compacted whenever `maxmemory` calls for it.
    Ignored active_defrag_cycle_us: u32 = "500", Int(0, 100_000);
    /// Keys are compacted whenever `maxmemory` calls for it.
    Ignored active_defrag_ignore_bytes: u64 = "104857600", Memory(1, LONG);
    /// Keys are compacted whenever `maxmemory` calls for it.
    Ignored active_defrag_max_scan_fields: u64 = "1000", Int(1, LONG);
    /// Keys are compacted whenever `maxmemory` calls for it.
    Ignored active_defrag_threshold_lower: u32 = "10", Int(0, 1000);
    /// Keys are compacted whenever `maxmemory` calls for it.
    Ignored active_defrag_threshold_upper: u32 = "100", Int(0, 1000);
}

} } }
