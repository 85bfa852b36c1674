//! What a reactor reports, and the ids that it reports by.

use crate::Socket;

/// A connection of one reactor. Ids are small and dense, so they can index a table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct ConnId(u32);

impl ConnId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The inverse of [`ConnId::index`].
    #[inline]
    pub fn from_index(index: usize) -> Self {
        Self(index as u32)
    }
}

/// A listener of one reactor.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct ListenerId(pub(crate) usize);

/// Something that happened during a turn.
#[derive(Debug)]
pub enum Event<'a> {
    /// A new connection, from a [`ListeningReactor`](crate::ListeningReactor). It is not attached,
    /// so it can go to another thread's reactor.
    Accepted { listener: ListenerId, socket: Socket },
    /// Input. The buffer is reused once the callback returns.
    Received { conn: ConnId, bytes: &'a [u8] },
    /// No output is left, since all was written or the connection failed. Sent once after `notify_drained`.
    Drained { conn: ConnId },
    /// The peer has ended its input, or the connection has failed. Sent at most once, after the
    /// last input. The id stays valid, and output is still attempted, until `close` is called.
    Closed { conn: ConnId },
    /// Ends a `detach`. The id is free from here on.
    Detached { conn: ConnId, socket: Socket },
}
