//! Input that the owner fetches itself.
//!
//! Ordinarily a turn takes all that a socket has, and the owner copies it. For a peer that sends
//! much, that moves its queue from the kernel into this process, at the price of a copy. So such a
//! connection is *metered*: a turn takes only a sample of its input, and the owner *pulls* the rest
//! when it is ready for it, straight into its own buffer.

use std::io;

use super::{Connection, Connections, Phase};
use crate::{ConnId, Event};

/// What a turn takes from a metered connection.
pub(crate) const SAMPLE_BYTES: usize = 3 << 10;
/// Metering lapses after this many samples.
const SAMPLES: u8 = 16;

impl Connection {
    #[inline]
    pub fn is_metered(&self) -> bool {
        self.samples_left > 0
    }

    pub fn meter(&mut self) {
        self.samples_left = SAMPLES;
    }

    /// Follows a receive that took `count` of `offered_len` bytes, and after which none is under way.
    #[inline]
    pub fn note_receive(&mut self, count: usize, offered_len: usize) {
        self.samples_left = self.samples_left.saturating_sub(1);
        self.has_more = count == offered_len;
    }

    #[inline]
    pub fn can_pull(&self) -> bool {
        self.has_more && self.phase == Phase::Open && !self.is_deaf()
    }
}

impl Connections {
    /// See [`crate::Reactor::pull`].
    pub fn pull(&mut self, id: ConnId, input: &mut Vec<u8>, max_len: usize) {
        let conn = self.get(id);
        if !conn.can_pull() || max_len == 0 {
            return;
        }
        let result = if conn.socket.session().is_some() {
            let mut records = self.spares.take();
            let result = self.get(id).socket.receive_more(&mut records, max_len);
            self.decrypt(id, &records, &mut |event| {
                if let Event::Received { bytes, .. } = event {
                    input.extend_from_slice(bytes);
                }
            });
            self.spares.give(records);
            result
        } else {
            conn.socket.receive_more(input, max_len)
        };
        self.get_mut(id).has_more = result.as_ref().is_ok_and(|&count| count == max_len);
        // The end of the input is left for a turn to find again.
        if result.is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock) {
            self.fail(id);
        }
    }
}
