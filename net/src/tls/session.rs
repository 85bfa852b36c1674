//! One connection's encryption, with no I/O.
//!
//! OpenSSL believes that it has a socket which does not block. It has two buffers instead, and the
//! session's owner moves their bytes. A write to them always succeeds, so OpenSSL never holds output
//! back, and only ever waits for input.

use std::io::{self, Read, Write};
use std::mem;

use openssl::nid::Nid;
use openssl::ssl::{self, ErrorCode, Ssl, SslStream};

use super::describe_failure;
use crate::outbox::{MAX_TAIL_BYTES, Outbox, Spares};

/// The most plain text that a record holds.
const RECORD_BYTES: usize = 16 << 10;

/// The TLS side of a connection. A [`Context`](super::Context) makes it.
#[derive(Debug)]
pub struct Session {
    stream: SslStream<Records>,
    /// Decrypted, and not yet given to the socket's owner.
    pub(crate) input: Vec<u8>,
    /// A reactor's output that is yet to be encrypted.
    pub(crate) output: Outbox,
    is_handshaking: bool,
    input_ended: bool,
    output_ended: bool,
    error: Option<String>,
}

/// What OpenSSL has for a socket.
#[derive(Debug, Default)]
struct Records {
    incoming: io::Cursor<Vec<u8>>,
    outgoing: Vec<u8>,
}

impl Read for Records {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.incoming.read(buffer)? {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            len => Ok(len),
        }
    }
}

impl Write for Records {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outgoing.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Session {
    pub(super) fn new(ssl: Ssl) -> io::Result<Self> {
        let is_client = !ssl.is_server();
        let mut session = Self {
            stream: SslStream::new(ssl, Records::default())?,
            input: Vec::new(),
            output: Outbox::default(),
            is_handshaking: true,
            input_ended: false,
            output_ended: false,
            error: None,
        };
        if is_client {
            // A client speaks first, and this makes its greeting.
            session.decrypt(&[]);
        }
        Ok(session)
    }

    /// It stays so after a handshake that has failed.
    pub fn is_handshaking(&self) -> bool {
        self.is_handshaking
    }

    /// What ended the session, if either side broke its rules.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// The common name in the peer's certificate. Only a valid certificate gets this far.
    pub fn peer_common_name(&self) -> Option<Vec<u8>> {
        let certificate = self.stream.ssl().peer_certificate()?;
        let name = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next()?;
        Some(name.data().as_slice().to_vec())
    }

    /// The URIs among the alternative names in the peer's certificate.
    pub fn peer_uris(&self) -> Vec<Vec<u8>> {
        let names = self.stream.ssl().peer_certificate().and_then(|it| it.subject_alt_names());
        names.iter().flatten().filter_map(|name| Some(name.uri()?.into())).collect()
    }

    /// Whether the peer has said that it is done, or the session has failed.
    pub(crate) fn has_input_ended(&self) -> bool {
        self.input_ended || self.error.is_some()
    }

    /// Takes in bytes from the peer, and adds what they hold to `input`.
    pub(crate) fn decrypt(&mut self, bytes: &[u8]) {
        if self.has_input_ended() {
            return;
        }
        self.stream.get_mut().incoming = io::Cursor::new(bytes.to_vec());
        let stop = self.read_until_stopped();
        // OpenSSL has taken every byte that it will ever want, the start of a record included.
        self.stream.get_mut().incoming = io::Cursor::default();
        match stop.code() {
            ErrorCode::WANT_READ => {}
            ErrorCode::ZERO_RETURN => self.input_ended = true,
            _ => self.fail(&stop),
        }
    }

    fn read_until_stopped(&mut self) -> ssl::Error {
        if self.is_handshaking {
            if let Err(stop) = self.stream.do_handshake() {
                return stop;
            }
            self.is_handshaking = false;
        }
        let mut record = [0; RECORD_BYTES];
        loop {
            match self.stream.ssl_read(&mut record) {
                Ok(len) => self.input.extend_from_slice(&record[..len]),
                Err(stop) => return stop,
            }
        }
    }

    fn fail(&mut self, error: &ssl::Error) {
        self.error = Some(describe_failure(error, self.stream.ssl().verify_result()));
    }

    /// Whether the session has something of its own to send, such as a step of the handshake.
    pub(crate) fn has_records(&self) -> bool {
        !self.stream.get_ref().outgoing.is_empty()
    }

    /// Appends to `out` the session's own output, and then the records that hold `bytes`.
    pub(crate) fn encrypt(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        out.extend(mem::take(&mut self.stream.get_mut().outgoing));
        if !self.is_open() || bytes.is_empty() {
            return;
        }
        // OpenSSL writes straight into `out`, which spares a copy.
        self.stream.get_mut().outgoing = mem::take(out);
        let written = self.stream.ssl_write(bytes);
        *out = mem::take(&mut self.stream.get_mut().outgoing);
        if let Err(error) = written {
            self.fail(&error);
        }
    }

    /// Moves as much of `output` to `out` as one send can take.
    pub(crate) fn encrypt_output(&mut self, out: &mut Vec<u8>, spares: &mut Spares) {
        let mut output = mem::take(&mut self.output);
        loop {
            let bytes = if self.is_open() { output.next() } else { &[] };
            self.encrypt(bytes, out);
            output.consume(bytes.len(), spares);
            if output.is_empty() || !self.is_open() || out.len() >= MAX_TAIL_BYTES {
                break;
            }
        }
        self.output = output;
    }

    /// Whether it can carry the owner's output.
    pub(crate) fn is_open(&self) -> bool {
        !self.is_handshaking && !self.output_ended && self.error.is_none()
    }

    /// Tells the peer that nothing follows.
    pub(crate) fn end_output(&mut self, out: &mut Vec<u8>) {
        self.output_ended = true;
        if let Err(error) = self.stream.shutdown() {
            self.fail(&error);
        }
        self.encrypt(&[], out);
    }
}
