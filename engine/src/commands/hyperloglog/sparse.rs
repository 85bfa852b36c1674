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

/// Where a run starts: in the body, and among the registers.
#[derive(Clone, Copy, Default)]
pub struct Boundary {
    offset: usize,
    index: usize,
}

/// Replaces a run by the raised register and what lies on either side of it.
pub struct Split {
    /// The run before, or this one if it is the first. It is still a boundary afterwards.
    pub previous: Boundary,
    replaced: Range<usize>,
    /// The three runs, of which two may take two bytes.
    encoded: [u8; 5],
    encoded_len: usize,
}

/// The search starts at `hint` if that lies before the register's run.
pub fn plan(
    body: &[u8],
    Observation { index, rank }: Observation,
    hint: Boundary,
) -> Result<Plan, Error> {
    if rank > MAX_RANK {
        return Ok(Plan::MakeDense);
    }
    let is_before = |(run, _): (Run, usize)| hint.index + run.len <= index;
    let is_useful = Run::decode(&body[hint.offset..]).is_some_and(is_before);
    let mut at = skip_words(body, if is_useful { hint } else { Boundary::default() }, index);
    let mut previous = at;
    while let Some((run, size)) = Run::decode(&body[at.offset..]) {
        let skipped = index - at.index;
        if skipped >= run.len {
            previous = at;
            at = Boundary { offset: at.offset + size, index: at.index + run.len };
        } else if run.rank >= rank {
            return Ok(Plan::Nothing);
        } else {
            let after = Run { len: run.len - skipped - 1, ..run };
            let parts = [Run { len: skipped, ..run }, Run { rank, len: 1 }, after];
            return Ok(Plan::Split(Split::new(previous, at.offset..at.offset + size, parts)));
        }
    }
    Err(CORRUPT)
}

/// A run from `from` on that ends shortly before register `index`, or else `from`.
///
/// It adds up the lengths in eight bytes at a time, each in its lane of a word. Decoding run by run
/// takes a branch for each that no processor can predict.
#[inline]
fn skip_words(body: &[u8], from: Boundary, index: usize) -> Boundary {
    const ONES: u64 = 0x0101_0101_0101_0101;
    const EVEN: u64 = 0x00ff_00ff_00ff_00ff;
    let sum = |lanes: u64| {
        let pairs = (lanes & EVEN) + (lanes >> 8 & EVEN);
        (pairs.wrapping_mul(0x0001_0001_0001_0001) >> 48) as usize
    };
    let mut found = from;
    let mut at = from;
    // All ones if the word's first byte is the second of a long run.
    let mut carry = 0;
    for &bytes in body[from.offset..].as_chunks().0 {
        let word = u64::from_le_bytes(bytes);
        let len_bits = (ONES * 63) ^ ((word >> 7 & ONES) * 60);
        let alike = word >> 6 & !(word >> 7) & ONES;
        // A sketch of many elements has few long runs.
        let mut firsts = 0;
        let mut end = at.index;
        if alike | carry == 0 {
            end += sum((word & len_bits) + ONES);
        } else {
            // A second byte can look like the first of a long run. So in each stretch of such bytes,
            // every other one is a first. The addition clears the stretches that start in an odd lane.
            let alike = (alike * 0xff) & !carry;
            let odd_starts = alike & !(alike << 8) & !EVEN & ONES;
            let even_stretches = alike.wrapping_add(odd_starts) & alike;
            firsts = even_stretches & EVEN | alike & !even_stretches & !EVEN;
            let seconds = firsts << 8 | carry;
            end += sum((word & (len_bits & !firsts | seconds)) + (ONES & !seconds));
            end += 256 * sum(word & firsts & (ONES * 63));
        }
        if end > index {
            break;
        }
        if carry == 0 {
            found = at;
        }
        at = Boundary { offset: at.offset + bytes.len(), index: end };
        carry = firsts >> 56;
    }
    found
}

impl Split {
    fn new(previous: Boundary, replaced: Range<usize>, parts: [Run; 3]) -> Self {
        let mut split = Self { previous, replaced, encoded: [0; _], encoded_len: 0 };
        for part in parts {
            for byte in part.encode() {
                split.encoded[split.encoded_len] = byte;
                split.encoded_len += 1;
            }
        }
        split
    }

    /// By how many bytes the encoding grows, before any runs are joined.
    pub fn growth(&self) -> usize {
        self.encoded_len.saturating_sub(self.replaced.len())
    }

    /// Changes the body that starts at `body_start` in `bytes`.
    pub fn apply(&self, bytes: &mut Vec<u8>, body_start: usize) {
        let start = body_start + self.replaced.start;
        let tail = body_start + self.replaced.end..bytes.len();
        let len = start + self.encoded_len + tail.len();
        bytes.reserve_exact(self.growth());
        bytes.resize(len.max(bytes.len()), 0);
        bytes.copy_within(tail, start + self.encoded_len);
        bytes.truncate(len);
        bytes[start..start + self.encoded_len].copy_from_slice(&self.encoded[..self.encoded_len]);
        let mut offset = body_start + self.previous.offset;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipping_stops_at_a_run_before_the_register() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut skipped_bytes = 0;
        for round in 0..3000 {
            let kinds = [0, 1, 63, 0x40, 0x40, 0x41, 0x80, 0xc3, rng.u8(..)];
            let body: Vec<u8> = (0..rng.usize(..70)).map(|_| rng.choice(kinds).unwrap()).collect();
            let index = rng.usize(..REGISTER_COUNT) >> rng.u8(..4);
            let found = skip_words(&body, Boundary::default(), index);
            if found.offset > 0 {
                let before = runs(&body).take_while(|(_, bytes)| bytes.start < found.offset);
                assert_eq!(before.map(|(run, _)| run.len).sum::<usize>(), found.index, "{round}");
                let (run, _) = runs(&body).find(|(_, bytes)| bytes.start == found.offset).unwrap();
                assert!(found.index + run.len <= index, "{round}");
            }
            skipped_bytes += found.offset;
        }
        assert!(skipped_bytes > 10_000);
    }
}
