//! A client for tests: requests are text, and a hang is a failure.

use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpStream};

use pinion_resp::{Client, Info, Value, split_words};

use crate::{TIMEOUT, wait_until};

/// A request given as text is split as `redis-cli` splits it: `SET k "a b\x00"`.
///
/// Methods that start with `try_` return I/O errors; the others panic on them.
pub struct Connection {
    client: Client<TcpStream>,
}

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        Ok(Self { client: Client::new(stream) })
    }

    /// The client underneath, whose `send` takes binary words and only queues them.
    pub fn client(&mut self) -> &mut Client<TcpStream> {
        &mut self.client
    }

    pub fn stream(&mut self) -> &mut TcpStream {
        self.client.stream()
    }

    /// Adds a request to the pipeline that the next send or receive writes.
    #[track_caller]
    pub fn queue(&mut self, request: &str) {
        let words = split_words(request.as_bytes()).expect("the request's quotes are balanced");
        self.client.send(&words.as_request().iter().collect::<Vec<_>>());
    }

    /// Sends a request without waiting for its reply.
    #[track_caller]
    pub fn send(&mut self, request: &str) {
        self.queue(request);
        self.client.flush().expect("the server takes the request");
    }

    /// Sends bytes as they are.
    #[track_caller]
    pub fn send_bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.client.flush().expect("the server takes the pipeline");
        self.stream().write_all(bytes.as_ref()).expect("the server takes the bytes");
    }

    pub fn try_receive(&mut self) -> io::Result<Value> {
        self.client.receive().map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => io::Error::new(ErrorKind::TimedOut, "no reply in time"),
            _ => error,
        })
    }

    /// The next reply or push.
    #[track_caller]
    pub fn receive(&mut self) -> Value {
        self.try_receive().expect("the server replies")
    }

    pub fn try_call(&mut self, request: &str) -> io::Result<Value> {
        self.queue(request);
        self.try_receive()
    }

    /// Returns the reply, which may be an error.
    #[track_caller]
    pub fn call(&mut self, request: &str) -> Value {
        match self.try_call(request) {
            Ok(reply) => reply,
            Err(error) => panic!("{request}: {error}"),
        }
    }

    /// Like [`Self::call`], for words that are binary or long.
    #[track_caller]
    pub fn call_words(&mut self, words: &[impl AsRef<[u8]>]) -> Value {
        self.client.send(words);
        self.receive()
    }

    /// Returns the reply, which must not be an error.
    #[track_caller]
    pub fn run(&mut self, request: &str) -> Value {
        let reply = self.call(request);
        assert!(reply.as_error().is_none(), "{request}: {reply}");
        reply
    }

    /// Sends all the requests at once, then reads one reply for each.
    #[track_caller]
    pub fn pipeline(&mut self, requests: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Value> {
        let count = requests.into_iter().map(|request| self.queue(request.as_ref())).count();
        (0..count).map(|_| self.receive()).collect()
    }

    /// Asserts the reply, written as in a transcript but with no wildcards.
    #[track_caller]
    pub fn check(&mut self, request: &str, expected: &str) {
        assert_eq!(self.call(request).to_string(), expected, "the reply to {request}");
    }

    /// Asserts the next reply or push.
    #[track_caller]
    pub fn check_next(&mut self, expected: &str) {
        assert_eq!(self.receive().to_string(), expected);
    }

    /// Waits for the server to close the connection. Anything else that happens is the error.
    pub fn try_closed(&mut self) -> io::Result<()> {
        use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match self.try_receive() {
            Ok(reply) => Err(io::Error::other(format!("expected a close, got {reply}"))),
            Err(error) if matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe) => {
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    #[track_caller]
    pub fn check_closed(&mut self) {
        self.try_closed().expect("the server closes the connection");
    }

    #[track_caller]
    pub fn integer(&mut self, request: &str) -> i64 {
        let reply = self.call(request);
        let Some(integer) = reply.as_integer() else { panic!("{request}: {reply}") };
        integer
    }

    #[track_caller]
    pub fn text(&mut self, request: &str) -> String {
        let reply = self.call(request);
        let Some(text) = reply.as_bytes() else { panic!("{request}: {reply}") };
        String::from_utf8_lossy(text).into_owned()
    }

    /// A field of any section of INFO.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> Option<String> {
        Info::new(self.text("INFO everything")).get(field)
    }

    #[track_caller]
    pub fn info_number(&mut self, field: &str) -> u64 {
        let value = self.info(field);
        let number = value.as_ref().and_then(|value| value.parse().ok());
        let Some(number) = number else { panic!("INFO {field} is {value:?}") };
        number
    }

    /// Waits until a field of INFO has this value.
    #[track_caller]
    pub fn wait_for_info(&mut self, field: &str, value: impl ToString) {
        let value = value.to_string();
        wait_until(&format!("INFO {field} is {value}"), || {
            self.info(field).is_some_and(|actual| actual == value)
        });
    }

    /// Repeats a request until it gives this reply.
    #[track_caller]
    pub fn wait_for_reply(&mut self, request: &str, expected: &str) {
        wait_until(&format!("{request} gives {expected}"), || {
            self.call(request).to_string() == expected
        });
    }
}
