//! Directives of keyspace notifications and client-side caching.

macro_rules! pubsub_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Pub/sub and tracking" {
    /// The classes of keyspace events that are published.
    Works notify_keyspace_events: String = "", EventClasses;
    /// Keys that client-side caching tracks before it invalidates some; 0 for no limit.
    Works tracking_table_max_keys: usize = "1000000", Int(0, LONG);
}

} } }
