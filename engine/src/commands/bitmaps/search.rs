//! Counting and finding bits.

use std::ops::Range;

use pinion_resp::Reply;
use pulp::Arch;

use crate::commands::strings::clamped_range;
use crate::commands::support::first_key;
use crate::types::TextRef;
use crate::{Access, Args, Arity, Command, CommandResult, Context, Error, Flag, Group};

pub const COMMANDS: &[Command] = &[BITCOUNT, BITPOS];

/// Part of a string, from one bit or byte to another inclusive, where -1 is the last.
#[derive(Clone, Copy)]
struct Part {
    start: i64,
    stop: i64,
    unit_bits: usize,
}

impl Part {
    const WHOLE: Self = Self { start: 0, stop: -1, unit_bits: 8 };

    fn bits_of(self, text: TextRef) -> Range<usize> {
        let units = clamped_range(self.start, self.stop, text.len() * 8 / self.unit_bits);
        units.start * self.unit_bits..units.end * self.unit_bits
    }
}

/// Reads `[BYTE | BIT]` as the last argument.
fn unit_bits(args: &mut Args) -> Result<usize, Error> {
    let unit_bits = args.choice(&[("BYTE", 8), ("BIT", 1)]).unwrap_or(8);
    args.finish().map(|()| unit_bits)
}

const BITCOUNT: Command = Command {
    name: "bitcount",
    syntax: "key [start end [BYTE | BIT]]",
    summary: "Counts the set bits of a string, or of part of it.",
    group: Group::Bitmap,
    arity: Arity::AtLeast(2),
    keys: &[first_key(Access::Read)],
    flags: &[Flag::ReadOnly],
    run: bitcount,
    ..Command::BASE
};

fn bitcount(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let part = match args.len() {
        0 => Part::WHOLE,
        2 | 3 => {
            Part { start: args.integer()?, stop: args.integer()?, unit_bits: unit_bits(&mut args)? }
        }
        _ => return Err(Error::SYNTAX),
    };
    let text = cx.text(key)?.unwrap_or_default();
    let backwards = part.stop < part.start && part.start < 0;
    reply.count(if backwards { 0 } else { count_ones(text, part.bits_of(text)) });
    Ok(())
}

fn count_ones(text: TextRef, bits: Range<usize>) -> usize {
    // The set bits before `offset` in its own byte.
    let leading =
        |offset: usize| (text.byte(offset / 8) & !(0xff >> (offset % 8))).count_ones() as usize;
    let in_bytes: usize = text.slices(bits.start / 8..bits.end / 8).map(count_all_ones).sum();
    in_bytes + leading(bits.end) - leading(bits.start)
}

fn count_all_ones(bytes: &[u8]) -> usize {
    let (in_vectors, rest) = count_in_vectors(bytes);
    let (words, rest) = rest.as_chunks();
    let in_words: usize =
        words.iter().map(|word| u64::from_ne_bytes(*word).count_ones() as usize).sum();
    let in_rest: usize = rest.iter().map(|byte| byte.count_ones() as usize).sum();
    in_vectors + in_words + in_rest
}

/// Counts what AVX2 can, by looking each half of a byte up in a table. Returns the other bytes too.
#[cfg(target_arch = "x86_64")]
fn count_in_vectors(bytes: &[u8]) -> (usize, &[u8]) {
    use pulp::cast;

    const ONES: [u8; 16] = [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4];
    /// Few enough vectors that each lane counts in a byte.
    const GROUP: usize = 16;
    let Some(simd) = pulp::x86::V3::try_new() else { return (0, bytes) };
    let (groups, rest) = bytes.as_chunks::<{ 32 * GROUP }>();
    let totals = simd.vectorize(
        #[inline(always)]
        || {
            let avx2 = simd.avx2;
            let (table, low_half, zero) = (cast([ONES; 2]), cast([15u8; 32]), cast([0u8; 32]));
            let mut totals = zero;
            for group in groups {
                let mut counts = zero;
                for &vector in group.as_chunks::<32>().0 {
                    let high = avx2._mm256_srli_epi16::<4>(cast(vector));
                    let high =
                        avx2._mm256_shuffle_epi8(table, avx2._mm256_and_si256(high, low_half));
                    let low = avx2._mm256_and_si256(cast(vector), low_half);
                    let low = avx2._mm256_shuffle_epi8(table, low);
                    counts = avx2._mm256_add_epi8(counts, avx2._mm256_add_epi8(low, high));
                }
                totals = avx2._mm256_add_epi64(totals, avx2._mm256_sad_epu8(counts, zero));
            }
            totals
        },
    );
    (cast::<_, [u64; 4]>(totals).iter().sum::<u64>() as usize, rest)
}

/// Elsewhere the plain loop is vectorised.
#[cfg(not(target_arch = "x86_64"))]
fn count_in_vectors(bytes: &[u8]) -> (usize, &[u8]) {
    (0, bytes)
}

const BITPOS: Command = Command {
    name: "bitpos",
    syntax: "key 0|1 [start [end [BYTE | BIT]]]",
    summary: "Returns the offset of the first set or clear bit of a string, or of part of it.",
    arity: Arity::AtLeast(3),
    run: bitpos,
    ..BITCOUNT
};

fn bitpos(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let key = args.key()?;
    let wanted = match args.integer()? {
        0 => false,
        1 => true,
        _ => return Err(Error::fixed("ERR The bit argument must be 1 or 0.")),
    };
    let open_ended = args.len() < 2;
    let part = match args.len() {
        0 => Part::WHOLE,
        1 => Part { start: args.integer()?, ..Part::WHOLE },
        2 | 3 => {
            let (start, stop) = (args.integer()?, args.integer());
            Part { start, unit_bits: unit_bits(&mut args)?, stop: stop? }
        }
        _ => return Err(Error::SYNTAX),
    };
    let found = cx.text(key)?.map_or((!wanted).then_some(0), |text| {
        let bits = part.bits_of(text);
        // With no end given, the search goes on into the zeros after the string.
        let padding = (open_ended && !wanted && !bits.is_empty()).then_some(bits.end);
        find(text, bits, wanted).or(padding)
    });
    reply.integer(found.map_or(-1, |offset| offset as i64));
    Ok(())
}

fn find(text: TextRef, bits: Range<usize>, wanted: bool) -> Option<usize> {
    let unwanted = if wanted { 0 } else { u8::MAX };
    let mut index = bits.start / 8;
    let mut hits = (text.byte(index) ^ unwanted) & 0xff >> (bits.start % 8);
    if hits == 0 {
        index += 1;
        hits = text.slices(index..bits.end.div_ceil(8)).find_map(|slice| {
            let skipped = run_len(slice, unwanted);
            index += skipped;
            slice.get(skipped).map(|byte| byte ^ unwanted)
        })?;
    }
    Some(index * 8 + hits.leading_zeros() as usize).filter(|&offset| offset < bits.end)
}

/// How many bytes at the start are `byte`.
fn run_len(bytes: &[u8], byte: u8) -> usize {
    const STRIDE: usize = 256;
    let skipped = Arch::new().dispatch(
        #[inline(always)]
        || {
            let mut skipped = 0;
            for stride in bytes.as_chunks::<STRIDE>().0 {
                // With no early exit, this is vectorised.
                if stride.iter().fold(0, |others, other| others | other ^ byte) != 0 {
                    break;
                }
                skipped += STRIDE;
            }
            skipped
        },
    );
    skipped + bytes[skipped..].iter().take_while(|&&other| other == byte).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_and_positions_agree_with_a_walk_bit_by_bit() {
        for seed in 0..1000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let max_len = rng.choice([100, 2000]).unwrap();
            let mut bytes = vec![rng.choice([0, u8::MAX]).unwrap(); rng.usize(1..max_len)];
            for _ in 0..rng.choice([0, 1, 2, 500]).unwrap() {
                let index = rng.usize(..bytes.len());
                bytes[index] = rng.u8(..);
            }
            let end = rng.usize(..=bytes.len() * 8);
            let bits = rng.usize(..=end)..end;
            let is_set = |offset: &usize| bytes[offset / 8] << (offset % 8) >= 0x80;
            let ones = bits.clone().filter(is_set).count();
            assert_eq!(count_ones(TextRef::Inline(&bytes), bits.clone()), ones, "seed {seed}");
            for wanted in [false, true] {
                let first = bits.clone().find(|offset| is_set(offset) == wanted);
                assert_eq!(
                    find(TextRef::Inline(&bytes), bits.clone(), wanted),
                    first,
                    "seed {seed}"
                );
            }
        }
    }
}
