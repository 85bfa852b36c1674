//! A sentinel's connection for ROSTER POLL, on which the server asks and the sentinel answers.
//!
//! A claim depends on it, and is made just when clients are paused, refused or held. So after its first
//! poll the connection leaves the cores for two threads of its own, as a replica's does.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use pinion_engine::ClientId;
use pinion_net::{Socket, Stream};
use pinion_resp::{Protocol, Reply, Value};

use super::driver::drive;
use super::sending::unlist;
use super::{Replication, State};
use crate::os::{clock, threads};
use crate::runtime::Client;

/// Far more than any answer of a voter.
const MAX_POLL_BYTES: usize = 1 << 20;

/// How other threads reach a sentinel's connection.
pub(super) struct PollHandle {
    client: Arc<Client>,
    stream: Arc<Stream>,
    /// A poll has one reply, so only a peer that sends without reading can fill it.
    replies: mpsc::SyncSender<Result<String, &'static str>>,
}

impl State {
    pub(super) fn answer_poll(&self, id: ClientId, reply: Result<String, &'static str>) {
        if let Some(poll) = self.polls.get(&id)
            && poll.replies.try_send(reply).is_err()
        {
            drop(poll.stream.socket().shutdown(Shutdown::Both));
        }
    }

    pub(super) fn close_poll(&mut self, replication: &Replication, id: ClientId) {
        let Some(poll) = self.polls.remove(&id) else { return };
        unlist(replication, &poll.client);
        drop(poll.stream.socket().shutdown(Shutdown::Both));
        self.replicator.handle_poll_closed(id);
        self.carry_out(replication);
    }
}

/// Whether a client is a sentinel's connection for polls.
pub fn is_polling(replication: &Replication, id: ClientId) -> bool {
    replication.state.lock().polls.contains_key(&id)
}

/// Takes over the connection of a client whose first poll had `text`.
pub(super) fn adopt(
    replication: &'static Replication,
    client: Arc<Client>,
    socket: Socket,
    text: String,
) {
    let (id, stream) = (client.id, Arc::new(Stream::from(socket)));
    let (sender, replies) = mpsc::sync_channel(16);
    let mut state = replication.lock();
    if client.gone.load(Relaxed) {
        return unlist(replication, &client);
    }
    state
        .polls
        .insert(id, PollHandle { client: client.clone(), stream: stream.clone(), replies: sender });
    drop(state);
    let end = move |result: io::Result<()>| {
        result.unwrap_or_else(|error| log::debug!("A sentinel's poll has ended: {error}"));
        replication.lock().close_poll(replication, id);
    };
    let writer = stream.clone();
    let started = threads::spawn("poll-writer", move || end(write_replies(&writer, &replies)))
        .and_then(|_| {
            threads::spawn("poll-reader", move || {
                end(read_polls(replication, &client, &stream, text))
            })
        });
    started.err().into_iter().for_each(|error| end(Err(error)));
}

fn write_replies(
    mut stream: &Stream,
    replies: &mpsc::Receiver<Result<String, &'static str>>,
) -> io::Result<()> {
    replies.iter().try_for_each(|reply| {
        let mut bytes = Vec::new();
        match reply {
            Ok(request) => Reply::new(&mut bytes, Protocol::Resp2).bulk(request),
            Err(error) => Reply::new(&mut bytes, Protocol::Resp2).error(error),
        }
        stream.write_all(&bytes)
    })
}

fn read_polls(
    replication: &Replication,
    client: &Client,
    stream: &Stream,
    mut text: String,
) -> io::Result<()> {
    let (id, mut input) = (client.id, Vec::new());
    loop {
        if let Err(refusal) = drive(replication, |replicator| replicator.handle_poll(id, &text)) {
            replication.state.lock().answer_poll(id, Err(refusal.0));
        }
        text = read_poll(stream, &mut input)?;
        client.activity.lock().last_active_ms = clock::steady_ms();
    }
}

/// Returns the text of the next poll.
fn read_poll(mut stream: &Stream, input: &mut Vec<u8>) -> io::Result<String> {
    loop {
        if let Some((request, len)) = Value::parse(input).map_err(io::Error::other)? {
            input.drain(..len);
            // The first word may have been renamed.
            let text = match request.as_items() {
                Some([_, poll, text])
                    if poll.as_str().is_some_and(|it| it.eq_ignore_ascii_case("poll")) =>
                {
                    text.as_str()
                }
                _ => None,
            };
            return text
                .map(String::from)
                .ok_or_else(|| io::Error::other("only polls may follow one"));
        }
        let mut chunk = [0; 4096];
        match stream.read(&mut chunk) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) if input.len() > MAX_POLL_BYTES => {
                return Err(io::Error::other("it is too long"));
            }
            Ok(len) => input.extend_from_slice(&chunk[..len]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
