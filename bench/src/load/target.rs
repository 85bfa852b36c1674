//! The ways to reach a server.

use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result};
use pinion_net::{Socket, tls};

use crate::control::PATIENCE;

#[derive(Clone)]
pub enum Road {
    Tcp,
    Unix(PathBuf),
    Tls(SocketAddr, tls::Context),
}

/// A server's plain TCP address, and the road that a load takes to it.
#[derive(Clone)]
pub struct Target {
    pub address: SocketAddr,
    pub road: Road,
}

impl From<SocketAddr> for Target {
    fn from(address: SocketAddr) -> Self {
        Self { address, road: Road::Tcp }
    }
}

impl Target {
    pub(super) fn dial(&self) -> Result<Socket> {
        Ok(match &self.road {
            Road::Tcp => dial_tcp(self.address)?.into(),
            Road::Unix(path) => UnixStream::connect(path)?.into(),
            Road::Tls(address, context) => {
                let session = context.connect(&address.ip().to_string())?;
                Socket::from(dial_tcp(*address)?).secured_by(Some(session))
            }
        })
    }
}

pub(crate) fn dial_tcp(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, PATIENCE)
        .with_context(|| format!("cannot connect to {address}"))?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}
