//! What the probabilistic types share: Bloom and cuckoo filters, count-min sketches, top-k lists and
//! t-digests.
//!
//! Their hashes, stored forms and replies are RedisBloom's, so that either program can use the other's
//! values. Some of its errors have no code.
//!
//! Their writes are logged as commands, so what a write does must follow from the request and the
//! stored form alone: not from a setting, the host's mathematics library, a random source or a read
//! that came before it.

mod cells;
mod defaults;
mod grid;
mod lookahead;

use std::ops::RangeInclusive;

pub(super) use cells::Cells;
pub use defaults::FilterDefaults;
pub(super) use grid::{Grid, Located};
pub(super) use lookahead::Lookahead;
use pinion_resp::Reply;

use crate::{Args, CallerFlags, CommandResult, Context, Error, headroom};

/// The most bytes of bits, fingerprints or counters in one value.
pub const MAX_BYTES: usize = 2 << 30;
pub const SLOW_TO_FREE_BYTES: usize = 4 << 20;
/// The most bytes in one reply of a SCANDUMP command.
pub const MAX_TRANSFER_LEN: usize = 1 << 20;

/// Fails unless the system has the memory for a new value. A replay cannot do without it.
pub fn check_headroom(cx: &Context, bytes: usize) -> CommandResult {
    if cx.caller.is(CallerFlags::REPLAY) { Ok(()) } else { headroom::check(bytes) }
}

/// How to answer for one item that failed in a command that otherwise succeeds, and so is logged.
#[derive(Clone, Copy)]
pub struct ItemErrors {
    /// An error among the replies of a replay says that the log does not fit the data.
    are_hidden: bool,
}

impl ItemErrors {
    pub fn of(cx: &Context) -> Self {
        Self { are_hidden: cx.caller.is(CallerFlags::REPLAY) }
    }

    pub fn write(self, reply: &mut Reply, error: &Error) {
        if self.are_hidden { reply.null() } else { reply.error(error.text()) }
    }
}

/// Reads an integer. An error starts with `subject` if it is out of range.
pub fn bounded_integer(
    args: &mut Args,
    range: RangeInclusive<i64>,
    not_integer: Error,
    subject: &str,
) -> Result<i64, Error> {
    let value = args.integer_in(.., not_integer)?;
    if !range.contains(&value) {
        let (min, max) = range.into_inner();
        return Err(Error::coded(format!("{subject} must be in the range [{min}, {max}]")));
    }
    Ok(value)
}

/// Writes labelled numbers, as the INFO commands give them.
pub fn reply_facts(reply: &mut Reply, facts: &[(&str, u64)]) {
    reply.map(facts.len());
    for (label, value) in facts {
        reply.simple(label);
        reply.integer(value.cast_signed());
    }
}
