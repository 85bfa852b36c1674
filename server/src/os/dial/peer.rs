//! A blocking conversation with one server.

use std::io::{self, ErrorKind};
use std::time::Duration;

use pinion_net::Stream;
use pinion_resp::{Client, Info, Value};

use super::Dialer;

/// The texts are those of MIGRATE's replies.
#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error("IOERR error or timeout writing to target instance")]
    Write(#[source] io::Error),
    #[error("IOERR error or timeout reading to target instance")]
    Read(#[source] io::Error),
    #[error("ERR Target instance replied with error: {0}")]
    Refused(String),
}

impl PeerError {
    /// Whether the other side had closed the connection.
    pub fn is_hang_up(&self) -> bool {
        let (Self::Write(error) | Self::Read(error)) = self else { return false };
        !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
    }
}

/// Requests are queued until a reply is awaited, so a run of them is one pipeline.
pub struct Peer(Client<Stream>);

impl Peer {
    pub fn open(
        dialer: &Dialer,
        address: (&str, u16),
        timeout: Duration,
    ) -> Result<Self, PeerError> {
        let stream = dialer.open_stream(address, timeout).map_err(PeerError::Write)?;
        Ok(Self(Client::new(stream)))
    }

    /// Limits how long each read or write may make no progress.
    pub fn set_timeout(&mut self, timeout: Duration) -> Result<(), PeerError> {
        let socket = self.0.stream().socket();
        socket.set_read_timeout(Some(timeout)).map_err(PeerError::Write)?;
        socket.set_write_timeout(Some(timeout)).map_err(PeerError::Write)
    }

    pub fn queue(&mut self, words: &[impl AsRef<[u8]>]) {
        self.0.send(words);
    }

    pub fn flush(&mut self) -> Result<(), PeerError> {
        self.0.flush().map_err(PeerError::Write)
    }

    /// The next reply. An error reply is [`PeerError::Refused`], and leaves the connection usable.
    pub fn receive(&mut self) -> Result<Value, PeerError> {
        self.flush()?;
        match self.0.receive().map_err(PeerError::Read)? {
            Value::Error(text) => Err(PeerError::Refused(String::from_utf8_lossy(&text).into())),
            reply => Ok(reply),
        }
    }

    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Value, PeerError> {
        self.queue(words);
        self.receive()
    }

    pub fn authenticate(&mut self, user: Option<&[u8]>, password: &[u8]) -> Result<(), PeerError> {
        let words = [Some(&b"AUTH"[..]), user, Some(password)];
        self.call(&words.into_iter().flatten().collect::<Vec<_>>()).map(drop)
    }

    pub fn info(&mut self, section: &str) -> Result<Info, PeerError> {
        Ok(Info::new(self.call(&["INFO", section])?.as_str().unwrap_or_default()))
    }
}
