//! Subscribers and blocked clients whose connections have been closed.
//!
//! One thread would read a close before any request that was sent after it. Here the close goes to
//! one core and the request to another, which may be first. So before a command that counts or
//! serves such clients, planning asks the kernel which of them have hung up, and has those dropped
//! first. That costs one system call for each batch with such a command, and only while there are
//! such clients.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use pinion_engine::ClientId;
use pinion_net::{HangUps, Socket};

pub struct Departures {
    hang_ups: HangUps,
    /// How many clients are watched, or are closed and yet to be forgotten.
    count: AtomicUsize,
    closed: Mutex<BTreeSet<ClientId>>,
}

impl Departures {
    pub fn new() -> io::Result<Self> {
        Ok(Self { hang_ups: HangUps::new()?, count: AtomicUsize::new(0), closed: Mutex::default() })
    }

    /// Watches a client from now until [`Self::forget`].
    pub fn watch(&self, client: ClientId, socket: &Socket) {
        self.count.fetch_add(1, Relaxed);
        if let Err(error) = self.hang_ups.watch(socket, client) {
            log::debug!("Only its core will notice when client {client} hangs up: {error}");
        }
    }

    /// Must come before a watched socket is closed, after which the kernel reports it no more.
    pub fn close(&self, client: ClientId) {
        self.closed.lock().insert(client);
    }

    /// Says that no shard has a trace of a watched client any more.
    pub fn forget(&self, client: ClientId) {
        self.closed.lock().remove(&client);
        self.count.fetch_sub(1, Relaxed);
    }

    /// The watched clients that have gone.
    #[inline]
    pub fn departed(&self) -> Vec<ClientId> {
        if self.count.load(Relaxed) == 0 {
            return Vec::new();
        }
        // In this order, a socket that is closed between the two looks is found by one of them.
        let mut clients = self.hang_ups.poll().unwrap_or_default();
        clients.extend(self.closed.lock().iter());
        clients
    }
}
