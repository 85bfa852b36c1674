//! Other nodes' addresses, as clients are told them.

use pinion_cluster::node::Peer;

use crate::config::{Config, EndpointType};

/// What stands before `:port` in a redirection to `peer`.
pub fn endpoint<'a>(config: &Config, peer: &'a Peer) -> &'a str {
    match config.cluster_preferred_endpoint_type {
        EndpointType::Ip => &peer.ip,
        EndpointType::Hostname if peer.hostname.is_empty() => "?",
        EndpointType::Hostname => &peer.hostname,
        EndpointType::Unknown => "",
    }
}

/// The port at which `peer` takes connections with or without TLS; 0 if it has none.
pub fn port_for(config: &Config, peer: &Peer, is_tls: bool) -> u16 {
    if is_tls == config.tls_cluster { peer.port } else { peer.other_port }
}
