//! LZF, the compression of strings in a snapshot.
//!
//! ```text
//! literals    | 000 count-1 | bytes |
//! reference   | length-2 (3 bits) distance-1 (5 bits) | more length, if that was 7 | distance |
//! ```
//!
//! The `lzf` crate decompresses. Its compressor allocates and clears 512 KiB for every string, which
//! a data core cannot afford, so the one here sizes its table to the input.

use super::Problem;
use super::error::require;

/// The most that one call compresses. The outputs for consecutive blocks join into one stream.
pub(super) const BLOCK_LEN: usize = 1 << 16;
const MAX_LITERALS: usize = 32;
const MAX_DISTANCE: usize = 1 << 13;
/// The format allows three, but that saves nothing between literals, and such matches come by chance
/// in any text, where they would keep the steps short.
const MIN_MATCH: usize = 4;
const MAX_MATCH: usize = 264;
/// The longest match takes three bytes.
const MAX_RATIO: usize = MAX_MATCH / 3;
/// The decompressor counts in 32 bits.
pub(super) const MAX_LEN: usize = i32::MAX as usize;

pub(super) fn decompress(compressed: &[u8], len: usize) -> Result<Vec<u8>, Problem> {
    const DAMAGED: &str = "a compressed string is damaged";
    require(len <= MAX_LEN && len <= compressed.len() * MAX_RATIO, DAMAGED)?;
    let bytes = lzf::decompress(compressed, len).ok().filter(|bytes| bytes.len() == len);
    bytes.ok_or(Problem::Malformed(DAMAGED))
}

/// Appends the compressed form of `block`, which may be a little longer than the block.
pub(super) fn compress_block(block: &[u8], out: &mut Vec<u8>) {
    debug_assert!(block.len() <= BLOCK_LEN);
    match block.len() {
        ..=128 => compress_with::<128>(block, out),
        129..=1024 => compress_with::<1024>(block, out),
        _ => compress_with::<8192>(block, out),
    }
}

fn compress_with<const SLOTS: usize>(block: &[u8], out: &mut Vec<u8>) {
    let mut last_seen = [0u16; SLOTS];
    let (mut written, mut at) = (0, 0);
    while let Some(&[a, b, c, d]) = block.get(at..at + MIN_MATCH) {
        let hash = u32::from_le_bytes([a, b, c, d]).wrapping_mul(0x9e37_79b1);
        let slot = &mut last_seen[(hash >> (32 - SLOTS.ilog2())) as usize];
        let earlier = usize::from(std::mem::replace(slot, at as u16));
        let distance = at - earlier;
        if !(1..=MAX_DISTANCE).contains(&distance) || block[earlier..][..MIN_MATCH] != [a, b, c, d]
        {
            // Longer steps through bytes that have long failed to match.
            at += 1 + (at - written) / 128;
            continue;
        }
        let len = common_len(&block[at..block.len().min(at + MAX_MATCH)], &block[earlier..]);
        literals(&block[written..at], out);
        reference(distance, len, out);
        at += len;
        written = at;
    }
    literals(&block[written..], out);
}

/// How many bytes at the start of `new` equal those of `old`, which is no shorter.
#[inline]
fn common_len(new: &[u8], old: &[u8]) -> usize {
    let mut len = 0;
    for (&new, &old) in new.as_chunks().0.iter().zip(old.as_chunks().0) {
        let difference = u64::from_le_bytes(new) ^ u64::from_le_bytes(old);
        len += difference.trailing_zeros() as usize / 8;
        if difference != 0 {
            return len;
        }
    }
    len + new[len..].iter().zip(&old[len..]).take_while(|(new, old)| new == old).count()
}

fn literals(bytes: &[u8], out: &mut Vec<u8>) {
    for run in bytes.chunks(MAX_LITERALS) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

fn reference(distance: usize, len: usize, out: &mut Vec<u8>) {
    let [high, low] = (distance as u16 - 1).to_be_bytes();
    match len - 2 {
        short @ ..7 => out.extend([(short as u8) << 5 | high, low]),
        long => out.extend([7 << 5 | high, (long - 7) as u8, low]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_blocks_decompress_to_the_input() {
        for seed in 0..60 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let len = rng.choice([1, 3, 21, 128, 1000, 9000, BLOCK_LEN + 5]).unwrap();
            let largest = rng.choice([0, 1, 15, 255]).unwrap();
            let input: Vec<u8> = (0..len).map(|_| rng.u8(..=largest)).collect();
            let mut compressed = Vec::new();
            input.chunks(BLOCK_LEN).for_each(|block| compress_block(block, &mut compressed));
            assert!(decompress(&compressed, len) == Ok(input), "seed {seed}");
            assert!(largest > 0 || compressed.len() <= 8 + len / 80, "seed {seed}");
        }
    }

    #[test]
    fn a_wrong_length_is_refused() {
        for len in [0, 2, 4, 1 << 30, usize::MAX] {
            assert!(decompress(b"\x02abc", len).is_err(), "{len}");
        }
    }
}
