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

use std::ops::RangeInclusive;

pub(super) use cells::Cells;
pub use defaults::FilterDefaults;
use pinion_resp::Reply;

use crate::{Args, CallerFlags, CommandResult, Context, Error, headroom};

/// The most bytes of bits, fingerprints or counters in one value.
pub const MAX_BYTES: usize = 2 << 30;
pub const SLOW_TO_FREE_BYTES: usize = 4 << 20;
/// The most rows of counters. Every item is hashed once for each.
pub const MAX_DEPTH: u64 = 1 << 16;
/// The most bytes in one reply of a SCANDUMP command.
pub const MAX_TRANSFER_LEN: usize = 1 << 20;

/// The bytes of `width` times `depth` cells, unless they are too many.
pub fn grid_bytes(width: u64, depth: u64, cell_len: usize) -> Option<usize> {
    let bytes = width.checked_mul(depth)?.checked_mul(cell_len as u64)?;
    usize::try_from(bytes).ok().filter(|&bytes| bytes <= MAX_BYTES)
}

/// The cell that an item has in each row of a grid, counted from the first cell of the first row.
#[inline]
pub fn grid_cells(item: &[u8], width: u32, depth: u32) -> impl Iterator<Item = usize> {
    (0..depth).map(move |row| (row * width + murmur2::murmur2(item, row) % width) as usize)
}

/// The items that lie some way ahead of each of `items`, which come every `step` words. Prefetching
/// their cells overlaps the cache misses of a request with many items.
#[inline]
pub fn items_ahead<'a>(items: &Args<'a>, step: usize) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    const DISTANCE: usize = 4;
    items.clone().skip(DISTANCE * step).step_by(step)
}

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
