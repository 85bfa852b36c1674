//! The sparse encoding: runs of registers with the same rank. Lengths and ranks are stored less one.
//!
//! ```text
//! 00llllll            up to 64 zeros
//! 01llllll llllllll   up to 16,384 zeros
//! 1rrrrrll            up to 4 registers of a rank up to 32
//! ```
//!
//! The same registers can be cut into runs in several ways. Runs are split and joined exactly where
//! Redis does it, so that a Redis replica holds the same bytes.

use std::ops::Range;

use super::registers::{Observation, REGISTER_COUNT};
use crate::Error;

const MAX_RANK: u8 = 32;
const MAX_SHORT_ZEROS: usize = 64;
const MAX_RANKED_LEN: usize = 4;
const LONG_ZEROS: u8 = 0x40;
const RANKED: u8 = 0x80;
/// How many attempts to join two runs follow a change.
const JOIN_STEPS: usize = 5;

pub const CORRUPT: Error = Error::fixed("INVALIDOBJ Corrupted HLL object detected");

#[derive(Clone, Copy)]
pub struct Run {
    pub rank: u8,
    pub len: usize,
}

impl Run {
    pub const ALL_ZEROS: Self = Self { rank: 0, len: REGISTER_COUNT };

    /// The first run, and how many bytes it takes.
    fn decode(bytes: &[u8]) -> Option<(Self, usize)> {
        let (rank, stored_len, size) = match *bytes {
            [] => return None,
            [byte @ RANKED..=u8::MAX, ..] => ((byte >> 2 & 31) + 1, usize::from(byte & 3), 1),
            [byte @ 0..LONG_ZEROS, ..] => (0, byte.into(), 1),
            [high, low, ..] => (0, usize::from(high & 63) << 8 | usize::from(low), 2),
            [high] => (0, usize::from(high & 63) << 8, 1),
        };
        Some((Self { rank, len: stored_len + 1 }, size))
    }

    /// No bytes for an empty run.
    pub fn encode(self) -> impl Iterator<Item = u8> + Clone {
        let [high, low] = (self.len.saturating_sub(1) as u16).to_be_bytes();
        let (bytes, size) = match self {
            Self { len: 0, .. } => ([0, 0], 0),
            Self { rank: 0, len: ..=MAX_SHORT_ZEROS } => ([low, 0], 1),
            Self { rank: 0, .. } => ([LONG_ZEROS | high, low], 2),
            Self { rank, .. } => ([RANKED | (rank - 1) << 2 | low, 0], 1),
        };
        bytes.into_iter().take(size)
    }
}

/// Each run, with the bytes that it takes.
pub fn runs(body: &[u8]) -> impl Iterator<Item = (Run, Range<usize>)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let (run, size) = Run::decode(&body[offset..])?;
        offset += size;
        Some((run, offset - size..offset))
    })
}

/// Calls `visit` with each run's registers and rank. Fails unless they cover all registers exactly.
pub fn visit_runs(body: &[u8], mut visit: impl FnMut(Range<usize>, u8)) -> Result<(), Error> {
    let mut index = 0;
    for (run, _) in runs(body) {
        if index + run.len > REGISTER_COUNT {
            return Err(CORRUPT);
        }
        visit(index..index + run.len, run.rank);
        index += run.len;
    }
    if index == REGISTER_COUNT { Ok(()) } else { Err(CORRUPT) }
}

/// What it takes to record an observation.
pub enum Plan {
    Nothing,
    Split(Split),
    /// The rank is too high for this encoding.
    MakeDense,
}

/// Replaces a run by the raised register and what lies on either side of it.
pub struct Split {
    /// The offset of the run before, or of this one if it is the first.
    previous: usize,
    replaced: Range<usize>,
    parts: [Run; 3],
}

pub fn plan(body: &[u8], Observation { index, rank }: Observation) -> Result<Plan, Error> {
    if rank > MAX_RANK {
        return Ok(Plan::MakeDense);
    }
    let (mut skipped, mut previous) = (index, 0);
    for (run, replaced) in runs(body) {
        if skipped >= run.len {
            (skipped, previous) = (skipped - run.len, replaced.start);
        } else if run.rank >= rank {
            return Ok(Plan::Nothing);
        } else {
            let after = Run { len: run.len - skipped - 1, ..run };
            let parts = [Run { len: skipped, ..run }, Run { rank, len: 1 }, after];
            return Ok(Plan::Split(Split { previous, replaced, parts }));
        }
    }
    Err(CORRUPT)
}

impl Split {
    fn encode(&self) -> impl Iterator<Item = u8> {
        self.parts.into_iter().flat_map(Run::encode)
    }

    /// By how many bytes the encoding grows, before any runs are joined.
    pub fn growth(&self) -> usize {
        self.encode().count().saturating_sub(self.replaced.len())
    }

    /// Changes the body that starts at `body_start` in `bytes`.
    pub fn apply(&self, bytes: &mut Vec<u8>, body_start: usize) {
        bytes.reserve_exact(self.growth());
        bytes.splice(
            body_start + self.replaced.start..body_start + self.replaced.end,
            self.encode(),
        );
        let mut offset = body_start + self.previous;
        for _ in 0..JOIN_STEPS {
            let Some((run, size)) = Run::decode(&bytes[offset..]) else { break };
            match Run::decode(&bytes[offset + size..]) {
                Some((next, _))
                    if run.rank > 0
                        && next.rank == run.rank
                        && run.len + next.len <= MAX_RANKED_LEN =>
                {
                    bytes.splice(
                        offset..offset + 2,
                        Run { len: run.len + next.len, ..run }.encode(),
                    );
                }
                _ => offset += size,
            }
        }
    }
}
