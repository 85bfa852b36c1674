//! The cluster as clients are told of it.

use pinion_cluster::node::Peer;
use pinion_engine::Error;

use crate::config::{Config, EndpointType};

/// Clients tell by this error that a server is not in a cluster.
pub const DISABLED: Error = Error::fixed("ERR This instance has cluster support disabled");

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
