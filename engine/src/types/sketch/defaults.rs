//! The settings of filters.

/// What a filter gets if its command does not say. The effect that makes a filter spells all of it
/// out, so a replay does not depend on these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FilterDefaults {
    pub bloom_error_rate: f64,
    pub bloom_capacity: u32,
    pub bloom_expansion: u16,
    pub cuckoo_capacity: u32,
    pub cuckoo_bucket_size: u8,
    pub cuckoo_max_kicks: u16,
    pub cuckoo_expansion: u16,
    /// A cuckoo filter with this many layers refuses its clients' additions.
    pub cuckoo_max_layers: u32,
}

impl Default for FilterDefaults {
    fn default() -> Self {
        Self {
            bloom_error_rate: 0.01,
            bloom_capacity: 100,
            bloom_expansion: 2,
            cuckoo_capacity: 1024,
            cuckoo_bucket_size: 2,
            cuckoo_max_kicks: 20,
            cuckoo_expansion: 1,
            cuckoo_max_layers: 32,
        }
    }
}
