//! Directives of the endpoint for metrics and probes.

macro_rules! metrics_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Metrics" {
    /// The HTTP port for Prometheus and for probes, which asks for no password; 0 for none.
    Works metrics_port: u16 = "0", PORT, IMMUTABLE | OWN;
    /// The address of that port. `*` is all of IPv4.
    Works metrics_bind: String = "127.0.0.1", Text, IMMUTABLE | OWN;
}

} } }
