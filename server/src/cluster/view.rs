//! The cluster as planning sees it.

use std::ops::Deref;
use std::sync::Arc;

use pinion_cluster::node::{Health, Peer, Routes};

use crate::config::{Config, EndpointType};

/// Slot ownership as of one version of the rules. It means nothing unless `cluster-enabled` is set.
#[derive(Clone, Default)]
pub struct View(pub Arc<Routes>);

impl View {
    /// Whether a request for `slot` needs no further check: the common case.
    #[inline]
    pub fn serves_plainly(&self, slot: u16) -> bool {
        self.health == Health::Up && self.mine.contains(slot) && !self.migrating.contains_key(&slot)
    }
}

impl Deref for View {
    type Target = Routes;

    #[inline]
    fn deref(&self) -> &Routes {
        &self.0
    }
}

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
