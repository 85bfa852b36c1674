//! A client that opens a connection for each request, as PHP does without a pool.

use std::io::{self, ErrorKind, Read, Write};

use anyhow::{Result, bail, ensure};
use pinion_net::Stream;

use super::replies::{ReplyCounter, Tally};
use super::requests::Requests;
use super::{Load, Target};

pub struct Caller {
    target: Target,
    requests: Requests,
}

/// A request and its replies, as they were on the wire.
pub struct Exchange {
    pub request: Vec<u8>,
    pub reply: Vec<u8>,
}

impl Caller {
    pub fn new(target: Target, load: &Load) -> Result<Self> {
        let requests = Requests::for_server(target.address, load)?;
        Ok(Self { target, requests })
    }

    /// Connects, sends the next request, reads its replies and closes. An error reply is an error.
    pub fn call(&mut self) -> Result<Exchange> {
        let mut stream = Stream::from(self.target.dial()?);
        uninterrupted(|| stream.shake_hands())?;
        let mut exchange = Exchange { request: Vec::new(), reply: Vec::new() };
        let mut replies_left = self.requests.append(&mut exchange.request);
        stream.write_all(&exchange.request)?;

        let mut counter = ReplyCounter::default();
        let mut tally = Tally::default();
        let mut buffer = [0; 16 << 10];
        while replies_left > 0 {
            let len = uninterrupted(|| stream.read(&mut buffer))?;
            ensure!(len > 0, "the server closed a connection");
            replies_left = replies_left.saturating_sub(counter.feed(&buffer[..len], &mut tally)?);
            exchange.reply.extend_from_slice(&buffer[..len]);
        }
        match tally.first_error {
            Some(error) => bail!("an error reply: {error}"),
            None => Ok(exchange),
        }
    }
}

/// A read with a timeout is interrupted whenever one of the thread's rings has work to finish.
fn uninterrupted<T>(mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match step() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
