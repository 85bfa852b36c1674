//! The server that does no work. What it costs is the limit for any server with the same I/O.
//!
//! It parses nothing. A row's requests all have one length, so it counts bytes, and for each
//! request's worth it sends the reply that a real server gave to one of them.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use nix::time::ClockId;
use pinion_net::{Backend, Event, Reactor, Waker};

use super::machine;
use crate::load::Exchange;

/// A reply of this length is sent by reference.
const LONG_REPLY_BYTES: usize = 16 << 10;

/// A thread that serves until this is dropped.
pub struct Canned {
    pub address: SocketAddr,
    /// Asks the thread for its processor time.
    questions: Sender<()>,
    answers: Receiver<Result<Duration>>,
    waker: Waker,
}

impl Canned {
    /// Starts to serve on `core` once that many connections have come.
    pub fn start(core: usize, connections: usize, sample: Exchange) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let (questions, asked) = channel();
        let (answer, answers) = channel();
        let canned =
            Self { address: listener.local_addr()?, questions, answers, waker: Waker::new()? };
        let waker = canned.waker.clone();
        thread::spawn(move || {
            let run = || {
                machine::pin(&[core])?;
                let mut reactor = Reactor::new(Backend::best(), waker)?;
                for stream in listener.incoming().take(connections) {
                    let stream = stream?;
                    stream.set_nodelay(true)?;
                    reactor.attach(stream.into())?;
                }
                serve(&mut reactor, sample, &asked, &answer)
            };
            // If nobody is left to hear of a failure, it does not matter.
            run().unwrap_or_else(|error| _ = answer.send(Err(error)));
        });
        Ok(canned)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        // If the thread has ended, the reason is among the answers.
        let _ = self.questions.send(());
        self.waker.wake();
        self.answers.recv().context("the server that does no work has ended")?
    }
}

impl Drop for Canned {
    fn drop(&mut self) {
        // Hangs up first, so that the thread sees it on waking.
        self.questions = channel().0;
        self.waker.wake();
    }
}

fn serve(
    reactor: &mut Reactor,
    sample: Exchange,
    asked: &Receiver<()>,
    answer: &Sender<Result<Duration>>,
) -> Result<()> {
    let request_len = sample.request.len();
    let reply = Bytes::from(sample.reply);
    let mut unanswered_bytes = vec![0; reactor.connection_count()];
    let mut ready = Vec::new();
    loop {
        reactor.turn(None, |event| {
            if let Event::Received { conn, bytes } = event {
                unanswered_bytes[conn.index()] += bytes.len();
                ready.push(conn);
            }
        })?;
        for conn in ready.drain(..) {
            let count = unanswered_bytes[conn.index()] / request_len;
            unanswered_bytes[conn.index()] %= request_len;
            if reply.len() >= LONG_REPLY_BYTES {
                (0..count).for_each(|_| reactor.attach_output(conn, reply.clone()));
            } else {
                let output = reactor.output(conn);
                (0..count).for_each(|_| output.extend_from_slice(&reply));
            }
        }
        match asked.try_recv() {
            Ok(()) => _ = answer.send(Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())),
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return Ok(()),
        }
    }
}
