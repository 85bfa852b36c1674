//! A connection to one server, with or without TLS.
//!
//! The `redis` crate's own TLS either trusts other certificates than `redis-cli` does, or lacks a
//! time limit on the handshake and drops the client's certificate under `--insecure`. So the crate
//! writes requests and reads replies, and this gives it the stream.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use redis::{ConnectionAddr, ConnectionInfo, ConnectionLike, Parser, RedisResult, Value};

use crate::tls;

const NEEDS_NO_PASSWORD: &str = "without any password configured";

pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Connection {
    /// `None` after a failure, since a late reply would be taken for the next request's.
    stream: Option<Box<dyn Stream>>,
    parser: Parser,
    db: i64,
}

impl Connection {
    /// Connects and logs in. `timeout` bounds connecting, and then each read and write.
    pub fn open(server: &ConnectionInfo, timeout: Duration) -> RedisResult<Self> {
        let login = server.redis_settings();
        let stream = Some(open_stream(server.addr(), timeout)?);
        let mut connection = Self { stream, parser: Parser::new(), db: login.db() };
        // A user with `nopass` takes any password.
        if let Some(password) = login.password().or(login.username().map(|_| "")) {
            match redis::cmd("AUTH").arg(login.username()).arg(password).exec(&mut connection) {
                // As for redis-cli, it does no harm that a server needs no password.
                Err(error) if error.detail().is_some_and(|it| it.contains(NEEDS_NO_PASSWORD)) => {}
                result => result?,
            }
        }
        // A first request in any case, so that a port that is of no use is found out now. A server
        // may refuse this one, and serve the others.
        connection.req_command(redis::cmd("CLIENT").arg(("SETINFO", "LIB-NAME", "pinion")))?;
        if login.db() != 0 {
            redis::cmd("SELECT").arg(login.db()).exec(&mut connection)?;
        }
        Ok(connection)
    }

    /// For a request whose answer is no reply, but a snapshot.
    pub fn into_stream(self) -> io::Result<Box<dyn Stream>> {
        self.stream.ok_or(io::ErrorKind::NotConnected.into())
    }
}

fn open_stream(address: &ConnectionAddr, timeout: Duration) -> io::Result<Box<dyn Stream>> {
    Ok(match address {
        ConnectionAddr::Tcp(host, port) if !tls::is_asked_for() => {
            Box::new(open_socket(host, *port, timeout)?)
        }
        ConnectionAddr::Tcp(host, port) => {
            Box::new(tls::connect(open_socket(host, *port, timeout)?, host, false)?)
        }
        ConnectionAddr::TcpTls { host, port, insecure, .. } => {
            Box::new(tls::connect(open_socket(host, *port, timeout)?, host, *insecure)?)
        }
        ConnectionAddr::Unix(path) => {
            let socket = UnixStream::connect(path)?;
            socket.set_read_timeout(Some(timeout))?;
            socket.set_write_timeout(Some(timeout))?;
            Box::new(socket)
        }
        _ => return Err(io::ErrorKind::Unsupported.into()),
    })
}

fn open_socket(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut addresses = (host, port).to_socket_addrs()?;
    let mut attempt = Err(io::ErrorKind::AddrNotAvailable.into());
    while let (Err(_), Some(address)) = (&attempt, addresses.next()) {
        attempt = TcpStream::connect_timeout(&address, timeout);
    }
    let socket = attempt?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}

impl ConnectionLike for Connection {
    fn req_packed_command(&mut self, request: &[u8]) -> RedisResult<Value> {
        Ok(self.req_packed_commands(request, 0, 1)?.remove(0))
    }

    fn req_packed_commands(
        &mut self,
        requests: &[u8],
        skipped: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        let mut stream = self.stream.take().ok_or(io::Error::from(io::ErrorKind::NotConnected))?;
        stream.write_all(requests)?;
        let replies = (0..skipped + count).map(|_| self.parser.parse_value(&mut stream));
        let mut replies = replies.collect::<RedisResult<Vec<_>>>()?;
        self.stream = Some(stream);
        Ok(replies.split_off(skipped))
    }

    fn get_db(&self) -> i64 {
        self.db
    }

    fn check_connection(&mut self) -> bool {
        redis::cmd("PING").exec(self).is_ok()
    }

    fn is_open(&self) -> bool {
        self.stream.is_some()
    }
}
