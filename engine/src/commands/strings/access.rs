//! Ways to reach a string that several command families share.

use crate::keyspace::ValueRef;
use crate::types::TextRef;
use crate::{CallerFlags, Context, Deadline, Entry, Error, Key, headroom};

/// The string in an entry, if there is an entry.
#[inline]
pub fn text_of(entry: Option<&Entry>) -> Result<Option<TextRef<'_>>, Error> {
    match entry.map(Entry::value) {
        None => Ok(None),
        Some(ValueRef::Text(text)) => Ok(Some(text)),
        Some(ValueRef::Other(_)) => Err(Error::WRONG_TYPE),
    }
}

impl Context<'_> {
    /// Reads a string that is about to be changed. The change counts as its use.
    #[inline]
    pub(crate) fn peek_text(&mut self, key: Key) -> Result<Option<TextRef<'_>>, Error> {
        text_of(self.peek(key))
    }

    /// Counts a hit or a miss for a key that a write command reads on its caller's behalf. In
    /// any other command the look-up itself does that.
    pub(crate) fn count_read(&mut self, key: Key) {
        if std::mem::replace(&mut self.running.writes, false) {
            self.inspect(key);
            self.running.writes = true;
        }
    }

    /// Fails if a command may not build a string of `len` bytes.
    pub(crate) fn check_string_len(&self, len: usize) -> Result<(), Error> {
        if len > self.max_string_len() {
            return Err(Error::fixed(
                "ERR string exceeds maximum allowed size (proto-max-bulk-len)",
            ));
        }
        Ok(())
    }

    /// Fails if the system has no memory for padding a key's string to `len` bytes. What is replayed
    /// has happened, and is never refused.
    #[inline]
    pub(crate) fn check_padding(&mut self, key: Key, len: usize) -> Result<(), Error> {
        if len < headroom::SMALL_BYTES || self.caller.is(CallerFlags::REPLAY) {
            return Ok(());
        }
        let old_len = self.peek_text(key)?.map_or(0, TextRef::len);
        if len < old_len + headroom::SMALL_BYTES { Ok(()) } else { headroom::check(len + old_len) }
    }

    /// The longest string that the caller may build. What is replayed was allowed when it first ran,
    /// perhaps under a higher limit.
    pub(crate) fn max_string_len(&self) -> usize {
        let configured = self.settings().max_string_len;
        if self.caller.is(CallerFlags::REPLAY) {
            configured.max(u32::MAX as usize)
        } else {
            configured
        }
    }

    /// Records the plain SET that gives a key this text and this deadline.
    pub(super) fn set_effect(&mut self, key: Key, text: &[u8], deadline: Deadline) {
        match deadline {
            Deadline::Never => self.effect(&[b"SET", key.name, text]),
            Deadline::Keep => self.effect(&[b"SET", key.name, text, b"KEEPTTL"]),
            Deadline::AtMs(deadline_ms) => self.effect_with(|effect| {
                effect.array(5);
                [b"SET", key.name, text, b"PXAT"].iter().for_each(|word| effect.bulk(word));
                effect.bulk_integer(deadline_ms);
            }),
        }
    }
}
