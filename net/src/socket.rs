//! Listening and connected sockets, TCP and Unix.
#![allow(unsafe_code)]

use std::fs::{self, Permissions};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use rustix::net::{RecvFlags, SendFlags};
use socket2::{Domain, SockAddr, TcpKeepalive, Type};

use crate::tls::Session;

/// Unanswered keep-alive probes after which a peer counts as gone.
const KEEPALIVE_PROBES: u32 = 3;
/// The longest keep-alive time that Linux takes.
const MAX_KEEPALIVE_SECONDS: u64 = 32_767;

/// One end of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Address {
    fn of(address: &SockAddr) -> Self {
        match address.as_socket() {
            Some(address) => Self::Tcp(address),
            None => Self::Unix(address.as_pathname().map(Path::to_owned).unwrap_or_default()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

/// A listening socket. A Unix listener removes its file when it is dropped.
#[derive(Debug)]
pub struct Listener {
    socket: socket2::Socket,
    address: Address,
}

impl Listener {
    /// Listens on exactly this address: an IPv6 one takes no IPv4 traffic, and a port that is
    /// taken is an error.
    pub fn tcp(address: SocketAddr, backlog: u32) -> io::Result<Self> {
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        // Accepted sockets inherit this.
        socket.set_tcp_nodelay(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        socket.bind(&address.into())?;
        let address = Address::of(&socket.local_addr()?);
        Self { socket, address }.start(backlog)
    }

    /// Listens at `path`, with the permissions `mode` if given. A socket file that nobody listens
    /// on is replaced; any other file is an `AddrInUse` error.
    pub fn unix(path: &Path, mode: Option<u32>, backlog: u32) -> io::Result<Self> {
        let address = SockAddr::unix(path)?;
        if is_stale_socket(path, &address)? {
            fs::remove_file(path)?;
        }
        let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.bind(&address)?;
        let listener = Self { socket, address: Address::Unix(path.to_owned()) };
        if let Some(mode) = mode {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        listener.start(backlog)
    }

    /// The bound address, with the port that the kernel chose if port 0 was asked for.
    pub fn local_address(&self) -> Address {
        self.address.clone()
    }

    fn start(self, backlog: u32) -> io::Result<Self> {
        self.socket.set_nonblocking(true)?;
        self.socket.listen(i32::try_from(backlog).unwrap_or(i32::MAX))?;
        Ok(self)
    }

    pub(crate) fn accept(&self) -> io::Result<Socket> {
        Ok(Socket::new(self.socket.accept()?.0))
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address {
            // A file that stays behind is stale, and the next listener replaces it.
            let _ = fs::remove_file(path);
        }
    }
}

fn is_stale_socket(path: &Path, address: &SockAddr) -> io::Result<bool> {
    if !fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
        return Ok(false);
    }
    let caller = socket2::Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    Ok(caller.connect(address).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused))
}

/// A connected socket.
///
/// Reactors never block on it and leave its blocking mode alone. An accepted one is in blocking
/// mode, like a new `TcpStream`.
#[derive(Debug)]
pub struct Socket {
    inner: socket2::Socket,
    session: Option<Box<Session>>,
}

impl Socket {
    fn new(inner: impl Into<socket2::Socket>) -> Self {
        Self { inner: inner.into(), session: None }
    }

    /// Puts all that follows under TLS, if there is a session. Whatever then serves the socket does
    /// the handshake.
    pub fn secured_by(self, session: Option<Session>) -> Self {
        Self { session: session.map(Box::new), ..self }
    }

    #[inline]
    pub fn session(&self) -> Option<&Session> {
        self.session.as_deref()
    }

    #[inline]
    pub(crate) fn session_mut(&mut self) -> Option<&mut Session> {
        self.session.as_deref_mut()
    }

    pub(crate) fn into_parts(self) -> (TcpStream, Option<Session>) {
        (self.inner.into(), self.session.map(|session| *session))
    }

    /// The other end. A Unix client has no name, so it reports the path that it connected to.
    pub fn peer_address(&self) -> io::Result<Address> {
        let peer = self.inner.peer_addr()?;
        if peer.is_unnamed() { self.local_address() } else { Ok(Address::of(&peer)) }
    }

    pub fn local_address(&self) -> io::Result<Address> {
        Ok(Address::of(&self.inner.local_addr()?))
    }

    /// Probes a TCP peer that has been silent for `idle`, and gives up after as long again. Zero
    /// turns probing off. Unix sockets need none and are left as they are.
    pub fn set_keepalive(&self, idle: Duration) -> io::Result<()> {
        if idle.is_zero() {
            return self.inner.set_keepalive(false);
        }
        if self.inner.domain()? == Domain::UNIX {
            return Ok(());
        }
        let seconds = |count: u64| Duration::from_secs(count.clamp(1, MAX_KEEPALIVE_SECONDS));
        let keepalive = TcpKeepalive::new()
            .with_time(seconds(idle.as_secs()))
            .with_interval(seconds(idle.as_secs() / u64::from(KEEPALIVE_PROBES)))
            .with_retries(KEEPALIVE_PROBES);
        self.inner.set_tcp_keepalive(&keepalive)
    }

    /// Closes the socket after one attempt to write `bytes` without blocking: enough to tell a new
    /// connection why it is refused.
    pub fn refuse(mut self, bytes: &[u8]) {
        let mut records = Vec::new();
        self.session_mut().into_iter().for_each(|session| session.encrypt(bytes, &mut records));
        let _ = self.send(if self.session.is_some() { &records } else { bytes });
    }

    pub(crate) fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::net::send(self, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?)
    }

    pub(crate) fn send_pieces(&self, pieces: &[io::IoSlice]) -> io::Result<usize> {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        Ok(rustix::net::sendmsg(self, pieces, &mut Default::default(), flags)?)
    }

    pub(crate) fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::net::recv(self, buffer, RecvFlags::DONTWAIT)?.0)
    }

    /// Appends up to `max_len` bytes.
    pub(crate) fn receive_more(&self, buffer: &mut Vec<u8>, max_len: usize) -> io::Result<usize> {
        buffer.reserve(max_len);
        let room = &mut buffer.spare_capacity_mut()[..max_len];
        let ((received, _), _) = rustix::net::recv(self, room, RecvFlags::DONTWAIT)?;
        let count = received.len();
        // SAFETY: the kernel has written that many bytes, right after the present ones.
        unsafe { buffer.set_len(buffer.len() + count) };
        Ok(count)
    }

    pub(crate) fn end_output(&self) -> io::Result<()> {
        self.inner.shutdown(Shutdown::Write)
    }

    /// How much the kernel has taken and the peer has not.
    pub(crate) fn undelivered_bytes(&self) -> usize {
        let mut count: libc::c_int = 0;
        // SAFETY: TIOCOUTQ writes one `int` through the pointer, or fails and leaves it at zero.
        unsafe { libc::ioctl(self.as_raw_fd(), libc::TIOCOUTQ, &raw mut count) };
        count as usize
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

impl AsRawFd for Socket {
    fn as_raw_fd(&self) -> RawFd {
        self.inner.as_raw_fd()
    }
}

impl From<TcpStream> for Socket {
    fn from(stream: TcpStream) -> Self {
        Self::new(stream)
    }
}

impl From<UnixStream> for Socket {
    fn from(stream: UnixStream) -> Self {
        Self::new(stream)
    }
}
