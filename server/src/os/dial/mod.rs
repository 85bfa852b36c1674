//! The one way to reach another server: a master, a sentinel, a cluster node or a migration's target.
//!
//! Every outgoing connection is made by [`Dialer::connect`], so that `bind-source-addr`, TLS and
//! host names mean the same everywhere. It blocks, and what is built on it depends on the caller:
//!
//! | The caller | Uses |
//! |---|---|
//! | A thread that talks to one peer, and may wait for it | [`Peer`] |
//! | A thread that serves a state machine with many peers, and must never wait for one | [`Connections`] |

mod connections;
mod peer;

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

pub use connections::{ConnectionEvent, Connections};
pub use peer::{Peer, PeerError};
use pinion_net::{Socket, Stream, Waker};
use socket2::{Domain, Type};

use crate::config::Config;
use crate::os::threads;
use crate::os::tls::Security;

/// Opens connections from `bind-source-addr`.
#[derive(Clone)]
pub struct Dialer {
    source: Option<String>,
    security: Security,
}

impl Dialer {
    pub fn new(config: &Config, security: &Security) -> Self {
        Self { source: config.bind_source_addr.clone(), security: security.clone() }
    }

    /// Looks the host up and tries each of its addresses for up to `timeout`, which blocks. Any
    /// handshake is yet to be done.
    pub fn connect(&self, (host, port): (&str, u16), timeout: Duration) -> io::Result<Socket> {
        let mut result = Err(ErrorKind::AddrNotAvailable.into());
        for address in (host, port).to_socket_addrs()? {
            result = result.or_else(|_: io::Error| {
                let socket = self.bind(address)?;
                socket.connect_timeout(&address.into(), timeout).map(|()| socket)
            });
        }
        self.secure(result?, host)
    }

    /// As [`Self::connect`], with the handshake. `timeout` stays in force for each read and write.
    pub fn open_stream(&self, target: (&str, u16), timeout: Duration) -> io::Result<Stream> {
        let stream = Stream::from(self.connect(target, timeout)?);
        stream.socket().set_read_timeout(Some(timeout))?;
        stream.socket().set_write_timeout(Some(timeout))?;
        stream.shake_hands().map(|()| stream).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => io::Error::new(ErrorKind::TimedOut, "TLS handshake timed out"),
            _ => error,
        })
    }

    fn bind(&self, peer: SocketAddr) -> io::Result<socket2::Socket> {
        let socket = socket2::Socket::new(Domain::for_address(peer), Type::STREAM, None)?;
        socket.set_tcp_nodelay(true)?;
        if let Some(source) = self.source.as_deref() {
            let own = (source, 0).to_socket_addrs()?.find(|own| own.is_ipv4() == peer.is_ipv4());
            socket.bind(&own.ok_or(ErrorKind::AddrNotAvailable)?.into())?;
        }
        Ok(socket)
    }

    fn secure(&self, socket: socket2::Socket, host: &str) -> io::Result<Socket> {
        Ok(Socket::from(TcpStream::from(socket)).secured_by(self.security.connect(host)?))
    }
}

/// The lowest address, IPv4 first, so that every look-up of a name agrees. It blocks.
pub fn look_up(name: &str) -> io::Result<IpAddr> {
    let lowest = (name, 0).to_socket_addrs()?.map(|address| address.ip()).min();
    lowest.ok_or(ErrorKind::NotFound.into())
}

/// Work that may hang, done for a thread that must not. Each errand has a thread of its own.
pub struct Errands<K, T> {
    waker: Waker,
    sender: Sender<(K, io::Result<T>)>,
    outcomes: Receiver<(K, io::Result<T>)>,
}

impl<K: Clone + Send + 'static, T: Send + 'static> Errands<K, T> {
    /// `waker` is woken when an errand ends.
    pub fn new(waker: Waker) -> Self {
        let (sender, outcomes) = mpsc::channel();
        Self { waker, sender, outcomes }
    }

    pub fn start(&self, key: K, work: impl FnOnce() -> io::Result<T> + Send + 'static) {
        let waker = self.waker.clone();
        let sender = self.sender.clone();
        let report = move |outcome| {
            drop(sender.send((key, outcome)));
            waker.wake();
        };
        let report_there = report.clone();
        if let Err(error) = threads::spawn("dial", move || report_there(work())) {
            report(Err(error));
        }
    }

    pub fn next_outcome(&self) -> Option<(K, io::Result<T>)> {
        self.outcomes.try_recv().ok()
    }
}
