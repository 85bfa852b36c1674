//! What a notice of invalidation holds. Only the recipient's core knows the protocol to say it in.

use pinion_resp::Reply;

use crate::ClientId;

const KEY: u8 = 0;
const BROADCAST: u8 = 1;
const BROKEN_REDIRECT: u8 = 2;

/// Encoded as a tag, a 64-bit number and a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alert<'a> {
    /// A key that the client has read.
    Key(&'a [u8]),
    /// A key under one of the client's prefixes. Keys of one prefix may share a message.
    Broadcast { prefix_len: usize, key: &'a [u8] },
    /// The connection that was to get the client's alerts has closed.
    BrokenRedirect(ClientId),
}

impl<'a> Alert<'a> {
    pub(super) fn encode(self, out: &mut Reply) {
        let (tag, number, name) = match self {
            Self::Key(key) => (KEY, 0, key),
            Self::Broadcast { prefix_len, key } => (BROADCAST, prefix_len as u64, key),
            Self::BrokenRedirect(id) => (BROKEN_REDIRECT, id, &[][..]),
        };
        let mut head = [tag; 9];
        head[1..].copy_from_slice(&number.to_ne_bytes());
        out.raw(&head);
        out.raw(name);
    }

    /// Reads the bytes of a [`crate::NoticeKind::Invalidation`].
    pub fn decode(bytes: &'a [u8]) -> Self {
        let (&[tag, number @ ..], key) = bytes.split_first_chunk::<9>().expect("it was encoded");
        match (tag, u64::from_ne_bytes(number)) {
            (KEY, _) => Self::Key(key),
            (BROADCAST, len) => Self::Broadcast { prefix_len: len as usize, key },
            (_, id) => Self::BrokenRedirect(id),
        }
    }
}
