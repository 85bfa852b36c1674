//! Which core serves a client. That changes as the load does.
//!
//! Whoever keeps a client's [`Recipient`] for later relies on it, so a client that listens or waits
//! does not move, and nor does one whose seat someone else has [fixed](Seat::fix).

use parking_lot::Mutex;
use pinion_engine::Recipient;

pub struct Seat(Mutex<State>);

struct State {
    recipient: Recipient,
    is_fixed: bool,
    is_moving: bool,
}

impl Seat {
    pub fn new(recipient: Recipient) -> Self {
        Self(Mutex::new(State { recipient, is_fixed: false, is_moving: false }))
    }

    /// While the client is on its way to a core, the number of its connection is stale.
    pub fn recipient(&self) -> Recipient {
        self.0.lock().recipient
    }

    /// Keeps the client at its present core for good.
    pub fn fix(&self) -> Recipient {
        let mut state = self.0.lock();
        state.is_fixed = true;
        state.recipient
    }

    pub fn is_fixed(&self) -> bool {
        self.0.lock().is_fixed
    }

    /// Whether the client is at another core, or has yet to arrive.
    pub fn is_elsewhere(&self, core: usize) -> bool {
        let state = self.0.lock();
        state.is_moving || state.recipient.core as usize != core
    }

    /// Calls `send` with the `connection`, or returns that if the seat is fixed. Whatever is posted to
    /// the new seat comes after what `send` posts.
    pub fn move_to<C>(&self, core: usize, connection: C, send: impl FnOnce(C)) -> Option<C> {
        let mut state = self.0.lock();
        if state.is_fixed {
            return Some(connection);
        }
        state.recipient.core = core as u32;
        state.is_moving = true;
        send(connection);
        None
    }

    /// Ends a move.
    pub fn take(&self, connection: usize) -> Recipient {
        let mut state = self.0.lock();
        state.is_moving = false;
        state.recipient.connection = connection as u32;
        state.recipient
    }
}
