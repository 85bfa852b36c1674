//! Asking the kernel, in one call, which of many sockets have been closed by their peers.
//!
//! A reactor learns of a close at its next turn. Another thread that must not be behind the kernel,
//! even by that much, asks here.

use std::io;
use std::os::fd::OwnedFd;

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use crate::Socket;

/// One call reports at most this many. The kernel goes round them all in later calls.
const MAX_REPORTED: usize = 128;

/// A set of sockets, which any thread may use. A socket leaves it by being closed.
pub struct HangUps(OwnedFd);

impl HangUps {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(CreateFlags::CLOEXEC)?))
    }

    pub fn watch(&self, socket: &Socket, token: u64) -> io::Result<()> {
        Ok(epoll::add(&self.0, socket, EventData::new_u64(token), EventFlags::RDHUP)?)
    }

    /// The tokens of the sockets whose peers will send no more.
    pub fn poll(&self) -> io::Result<Vec<u64>> {
        let mut events = Vec::with_capacity(MAX_REPORTED);
        epoll::wait(&self.0, spare_capacity(&mut events), Some(&Timespec::default()))?;
        Ok(events.iter().map(|event| event.data.u64()).collect())
    }
}
