//! The `tls-*` directives, put into effect.
//!
//! A [`Tls`] is made whole or not at all, so a CONFIG SET that names an unusable file leaves the old
//! certificates in use. Open connections keep the ones with which they began.

mod certificates;

use std::io;
use std::sync::Arc;

use pinion_net::Socket;
use pinion_net::tls::Session;

use self::certificates::{Certificates, Counterpart, IfOutOfDate};
use crate::config::{CertificateUser, Config};

/// The certificates as they were last read, for each use that is turned on.
#[derive(Clone, Default)]
pub struct Tls {
    /// `tls-port`.
    pub clients: Security,
    /// `tls-replication`: links to a master, and a sentinel's links.
    pub replication: Security,
    /// `tls-cluster`: the bus in both directions, and migration.
    pub cluster: Security,
}

/// How one kind of connection is protected, if at all.
#[derive(Clone, Default)]
pub struct Security(Option<Arc<Certificates>>);

impl Security {
    pub fn accept(&self) -> io::Result<Option<Session>> {
        self.0.as_ref().map(|it| it.context().accept()).transpose()
    }

    pub fn connect(&self, host: &str) -> io::Result<Option<Session>> {
        self.0.as_ref().map(|it| it.context().connect(host)).transpose()
    }
}

impl Tls {
    /// For the start of the server.
    pub fn load(config: &Config) -> anyhow::Result<Self> {
        Self::read(config, IfOutOfDate::Warn)
    }

    /// To take the place of what is in use. It also refuses a certificate that is out of date.
    pub fn reload(config: &Config) -> anyhow::Result<Self> {
        Self::read(config, IfOutOfDate::Refuse)
    }

    /// When the first of the certificates that new connections are shown expires, in Unix seconds.
    pub fn expiry_seconds(&self) -> Option<i64> {
        let uses = [&self.clients, &self.replication, &self.cluster];
        uses.into_iter().filter_map(|it| it.0.as_ref()?.context().expiry_seconds()).min()
    }

    fn read(config: &Config, if_out_of_date: IfOutOfDate) -> anyhow::Result<Self> {
        let load =
            |counterpart| Certificates::load(config, counterpart, if_out_of_date).map(Arc::new);
        let has_peers = config.tls_replication || config.tls_cluster;
        let peers = has_peers.then(|| load(Counterpart::Servers)).transpose()?;
        let clients = (config.tls_port != 0).then(|| load(Counterpart::Clients)).transpose()?;
        Ok(Self {
            clients: Security(clients),
            replication: Security(peers.clone().filter(|_| config.tls_replication)),
            cluster: Security(peers.filter(|_| config.tls_cluster)),
        })
    }
}

/// The users as whom a client's certificate may log it in, by `tls-auth-clients-user`.
pub fn certified_names(config: &Config, socket: &Socket) -> Vec<Vec<u8>> {
    match (socket.session(), config.tls_auth_clients_user) {
        (Some(session), CertificateUser::CommonName) => Vec::from_iter(session.peer_common_name()),
        (Some(session), CertificateUser::Uri) => session.peer_uris(),
        (None, _) | (_, CertificateUser::Off) => Vec::new(),
    }
}

/// Returns whether TLS has failed on a socket, and logs why. Anyone can cause that, so it is no
/// warning.
pub fn report_failure(socket: &Socket) -> bool {
    let Some(error) = socket.session().and_then(Session::error) else { return false };
    let peer = socket.peer_address().map_or("a peer".into(), |peer| peer.to_string());
    log::debug!("TLS with {peer} failed: {error}");
    true
}
