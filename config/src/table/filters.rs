//! Directives of Bloom and cuckoo filters.

macro_rules! filter_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Bloom and cuckoo filters" {
    /// The error rate of a Bloom filter whose command gives none. Above 0.25 it acts as 0.25.
    Works bf_error_rate: f64 = "0.01", Probability;
    /// The capacity of a Bloom filter whose command gives none.
    Works bf_initial_size: u32 = "100", ModuleInt(1, 1 << 30);
    /// The expansion of a Bloom filter whose command gives none; 0 for one that does not scale.
    Works bf_expansion_factor: u16 = "2", ModuleInt(0, 32_768);
    /// The capacity of a cuckoo filter whose command gives none. It gets at least two buckets.
    Works cf_initial_size: u32 = "1024", ModuleInt(2, 1 << 30);
    /// The bucket size of a cuckoo filter whose command gives none.
    Works cf_bucket_size: u8 = "2", ModuleInt(1, 255);
    /// How many items an addition may move, in a cuckoo filter whose command does not say.
    Works cf_max_iterations: u16 = "20", ModuleInt(1, 65_535);
    /// The expansion of a cuckoo filter whose command gives none; 0 for one that does not scale.
    Works cf_expansion_factor: u16 = "1", ModuleInt(0, 32_768);
    /// A cuckoo filter with this many layers refuses additions.
    Works cf_max_expansions: u32 = "32", ModuleInt(1, 65_536);
}

} } }
