//! The addresses at which clients are accepted.

use std::io::ErrorKind;

use anyhow::{Context, ensure};
use pinion_net::{Listener, ListenerId, ListeningReactor};

use crate::config::Config;

/// Listens on `port` at each address of `bind`.
pub fn bind(config: &Config, port: u16) -> anyhow::Result<Vec<Listener>> {
    let mut listeners = Vec::new();
    for address in config.bind.iter().filter(|_| port != 0) {
        match address.resolve(port).and_then(|at| Listener::tcp(at, config.tcp_backlog)) {
            Err(error) if address.optional && error.kind() != ErrorKind::AddrInUse => {
                log::debug!("Not listening on {}: {error}", address.host);
            }
            listener => listeners.push(
                listener
                    .with_context(|| format!("Cannot listen on {} port {port}", address.host))?,
            ),
        }
    }
    Ok(listeners)
}

#[derive(Default)]
pub struct Listeners {
    plain: Vec<ListenerId>,
    tls: Vec<ListenerId>,
}

impl Listeners {
    pub fn is_tls(&self, id: ListenerId) -> bool {
        self.tls.contains(&id)
    }

    /// Replaces the TCP listeners.
    pub fn open_tcp(
        &mut self,
        reactor: &mut ListeningReactor,
        config: &Config,
    ) -> anyhow::Result<()> {
        self.plain.drain(..).chain(self.tls.drain(..)).for_each(|id| reactor.unlisten(id));
        for (port, ids) in [(config.port, &mut self.plain), (config.tls_port, &mut self.tls)] {
            for listener in bind(config, port)? {
                ids.push(reactor.listen(listener)?);
            }
        }
        Ok(())
    }

    pub fn open_unix(&self, reactor: &mut ListeningReactor, config: &Config) -> anyhow::Result<()> {
        let Some(path) = &config.unixsocket else {
            let listens = !self.plain.is_empty() || !self.tls.is_empty();
            ensure!(listens, "The configuration gives no address to listen on");
            return Ok(());
        };
        let mode = Some(config.unixsocketperm).filter(|&mode| mode != 0);
        let listening =
            Listener::unix(path, mode, config.tcp_backlog).and_then(|it| reactor.listen(it));
        listening.map(drop).with_context(|| format!("Cannot listen on {}", path.display()))
    }
}
