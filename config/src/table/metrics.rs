//! Directives of the Prometheus endpoint.

macro_rules! metrics_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Metrics" {
    /// The port of the Prometheus endpoint, which asks for no password; 0 for none.
    Works metrics_port: u16 = "0", PORT, IMMUTABLE | OWN;
    /// The address of the Prometheus endpoint. `*` is all of IPv4.
    Works metrics_bind: String = "127.0.0.1", Text, IMMUTABLE | OWN;
}

} } }
