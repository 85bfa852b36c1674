//! The sockets of a state machine that talks to many peers from one thread.
//!
//! The machine names each connection with a key of its own, and never uses a key twice. It may
//! write to a connection from the moment that it asks for it, and hears nothing more of one that
//! it has closed. Dialing, with its name look-up, runs on other threads, so a dead host delays
//! nobody else.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use pinion_net::{Address, ConnId, Event, Listener, ListeningReactor, Socket, Waker};

use super::{Dialer, Errands};
use crate::os::tls;

/// Short enough that a host which comes back does not wait for TCP's ever rarer retries.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A connection keeps no more room than this between messages.
const KEPT_INPUT_BYTES: usize = 64 << 10;

pub enum ConnectionEvent<K, M> {
    /// From a listener. [`Connections::adopt`] gives it a key.
    Accepted(Socket),
    /// A dial has succeeded, from this address.
    Connected(K, IpAddr),
    Received(K, M),
    /// It could not be made, has ended, or carried something that is no message. It is closed.
    Closed(K),
}

enum State {
    /// With what has been written so far.
    Dialing(Vec<u8>),
    Open(ConnId),
}

pub struct Connections<K> {
    reactor: ListeningReactor,
    dials: Errands<K, Socket>,
    states: BTreeMap<K, State>,
    /// For each connection that is still read: its key, and the start of a message.
    inputs: BTreeMap<ConnId, (K, Vec<u8>)>,
}

impl<K: Copy + Ord + Send + 'static> Connections<K> {
    /// `waker` ends a [`Self::wait`].
    pub fn new(waker: Waker) -> io::Result<Self> {
        Ok(Self {
            reactor: ListeningReactor::new(waker.clone())?,
            dials: Errands::new(waker),
            states: BTreeMap::new(),
            inputs: BTreeMap::new(),
        })
    }

    pub fn listen(&mut self, listener: Listener) -> io::Result<()> {
        self.reactor.listen(listener).map(drop)
    }

    pub fn dial(&mut self, key: K, dialer: Dialer, host: String, port: u16) {
        self.states.insert(key, State::Dialing(Vec::new()));
        self.dials.start(key, move || {
            let socket = dialer.connect((&host, port), CONNECT_TIMEOUT);
            socket.inspect_err(|error| log::debug!("Cannot connect to {host}:{port}: {error}"))
        });
    }

    pub fn adopt(&mut self, key: K, socket: Socket) -> io::Result<()> {
        let conn = self.reactor.attach(socket)?;
        self.inputs.insert(conn, (key, Vec::new()));
        if let Some(State::Dialing(written)) = self.states.insert(key, State::Open(conn)) {
            self.reactor.output(conn).extend(written);
        }
        Ok(())
    }

    /// Where to append what the next [`Self::wait`] is to send. `None` if the connection is closed.
    pub fn output(&mut self, key: K) -> Option<&mut Vec<u8>> {
        Some(match self.states.get_mut(&key)? {
            State::Dialing(written) => written,
            State::Open(conn) => self.reactor.output(*conn),
        })
    }

    /// How many bytes each connection has yet to send.
    pub fn unsent(&self) -> impl Iterator<Item = (K, usize)> {
        self.states.iter().map(|(&key, state)| match state {
            State::Dialing(written) => (key, written.len()),
            State::Open(conn) => (key, self.reactor.unsent(*conn)),
        })
    }

    /// How many bytes each connection holds of a message that is not yet whole.
    pub fn unparsed(&self) -> impl Iterator<Item = (K, usize)> {
        self.inputs.values().map(|(key, input)| (*key, input.len()))
    }

    /// With `flush` it first sends what has been written.
    pub fn close(&mut self, key: K, flush: bool) {
        if let Some(State::Open(conn)) = self.states.remove(&key) {
            self.inputs.remove(&conn);
            // After a failure of TLS, the only output is the alert that tells the peer why.
            let has_failed = tls::report_failure(self.reactor.socket(conn));
            self.reactor.close(conn, flush || has_failed);
        }
    }

    /// Sends what has been written, and waits for up to `timeout`. `parse` returns the message at
    /// the start of its input and its length, or `None` if more must come. Its error closes the
    /// connection, so it is also what bounds a message's length.
    pub fn wait<M, E>(
        &mut self,
        timeout: Duration,
        mut parse: impl FnMut(&[u8]) -> Result<Option<(M, usize)>, E>,
    ) -> io::Result<Vec<ConnectionEvent<K, M>>> {
        let mut events = Vec::new();
        let inputs = &mut self.inputs;
        self.reactor.turn(Some(timeout), |event| {
            let ended = match event {
                Event::Accepted { socket, .. } => {
                    return events.push(ConnectionEvent::Accepted(socket));
                }
                Event::Received { conn, bytes } => {
                    let Some((key, input)) = inputs.get_mut(&conn) else { return };
                    input.extend_from_slice(bytes);
                    let deliver = |message| events.push(ConnectionEvent::Received(*key, message));
                    if take_messages(input, &mut parse, deliver).is_ok() {
                        return;
                    }
                    conn
                }
                Event::Closed { conn } => conn,
                _ => return,
            };
            events.extend(inputs.remove(&ended).map(|(key, _)| ConnectionEvent::Closed(key)));
        })?;
        while let Some((key, socket)) = self.dials.next_outcome() {
            if self.states.contains_key(&key) {
                let connected = socket.and_then(|socket| self.finish_dialing(key, socket));
                events.push(connected.unwrap_or(ConnectionEvent::Closed(key)));
            }
        }
        for event in &events {
            if let ConnectionEvent::Closed(key) = event {
                self.close(*key, false);
            }
        }
        Ok(events)
    }

    fn finish_dialing<M>(&mut self, key: K, socket: Socket) -> io::Result<ConnectionEvent<K, M>> {
        let Address::Tcp(local) = socket.local_address()? else { unreachable!("it dials by TCP") };
        self.adopt(key, socket)?;
        Ok(ConnectionEvent::Connected(key, local.ip()))
    }
}

fn take_messages<M, E>(
    input: &mut Vec<u8>,
    parse: &mut impl FnMut(&[u8]) -> Result<Option<(M, usize)>, E>,
    mut deliver: impl FnMut(M),
) -> Result<(), E> {
    let mut used = 0;
    while let Some((message, len)) = parse(&input[used..])? {
        deliver(message);
        used += len;
    }
    if used > 0 {
        input.drain(..used);
        input.shrink_to(KEPT_INPUT_BYTES);
    }
    Ok(())
}
