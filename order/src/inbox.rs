//! Messages for a core, and the handshake that lets it sleep without missing one.
//!
//! The core says that it sleeps under the lock that senders take, so a sender either is seen or
//! learns that it must wake the core. Only the first sender does, which saves the others a system call.

use super::sync::Mutex;

struct State<M> {
    mail: Vec<M>,
    /// Whether the core is to run its home shard.
    has_part: bool,
    asleep: bool,
}

/// Many threads post; one core reads.
pub struct Inbox<M>(Mutex<State<M>>);

impl<M> Default for Inbox<M> {
    fn default() -> Self {
        Self(Mutex::new(State { mail: Vec::new(), has_part: false, asleep: false }))
    }
}

impl<M> Inbox<M> {
    /// Returns whether the caller must wake the core.
    #[must_use]
    pub fn post(&self, message: M) -> bool {
        let mut state = self.0.lock();
        state.mail.push(message);
        std::mem::take(&mut state.asleep)
    }

    /// Asks the core to run its home shard. Returns whether the caller must wake it.
    #[must_use]
    pub fn post_part(&self) -> bool {
        let mut state = self.0.lock();
        state.has_part = true;
        std::mem::take(&mut state.asleep)
    }

    /// Moves the mail into the empty `mail`, and returns whether the home shard is to be run.
    pub fn collect(&self, mail: &mut Vec<M>) -> bool {
        let mut state = self.0.lock();
        std::mem::swap(&mut state.mail, mail);
        state.asleep = false;
        std::mem::take(&mut state.has_part)
    }

    /// Returns whether the core may sleep. If so, the next sender wakes it.
    pub fn try_sleep(&self) -> bool {
        let mut state = self.0.lock();
        state.asleep = state.mail.is_empty() && !state.has_part;
        state.asleep
    }
}
