//! The passes over all registers, with AVX2 where the processor has it. No compiler finds these
//! shuffles by itself.
//!
//! A vector holds 32 ranks, or the eight groups that they pack into: four in the first 12 bytes of
//! each half. Packing and unpacking return how many groups they have done. That is none without AVX2,
//! and never the last eight, where a vector would overrun the body.

use pulp::cast;
use pulp::x86::V3;

use super::dense::{GROUP_LEN, GROUP_REGISTERS, LEN};
use super::registers::{Histogram, Registers};

const STEP_GROUPS: usize = 8;
const LANES: usize = STEP_GROUPS * GROUP_REGISTERS;
const STEP_LEN: usize = STEP_GROUPS * GROUP_LEN;
const STEPS: usize = LEN / STEP_LEN - 1;
const HALF_LEN: usize = STEP_LEN / 2;
/// The bytes of the body that one step touches.
const REACH: usize = HALF_LEN + 16;

pub fn merge_into(body: &[u8], registers: &mut Registers) -> usize {
    const SPREAD: [i8; 16] = [0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1];
    let Some(simd) = V3::try_new() else { return 0 };
    simd.vectorize(
        #[inline(always)]
        || {
            let avx2 = simd.avx2;
            for step in 0..STEPS {
                let bytes = &body[step * STEP_LEN..][..REACH];
                let halves = [bytes.as_chunks::<16>().0[0], bytes[HALF_LEN..].as_chunks().0[0]];
                let groups = avx2._mm256_shuffle_epi8(cast(halves), cast([SPREAD; 2]));
                // Each group's 24 bits become two runs of 12, and then four of 6.
                let pairs = avx2._mm256_or_si256(
                    avx2._mm256_and_si256(groups, cast([0xfff_u32; 8])),
                    avx2._mm256_slli_epi32::<16>(avx2._mm256_srli_epi32::<12>(groups)),
                );
                let unpacked = avx2._mm256_or_si256(
                    avx2._mm256_and_si256(pairs, cast([63_u16; 16])),
                    avx2._mm256_slli_epi16::<8>(avx2._mm256_srli_epi16::<6>(pairs)),
                );
                let ranks = &mut registers.as_chunks_mut::<LANES>().0[step];
                *ranks = cast(avx2._mm256_max_epu8(unpacked, cast(*ranks)));
            }
        },
    );
    STEPS * STEP_GROUPS
}

pub fn encode(registers: &Registers, body: &mut [u8]) -> usize {
    const CLOSE_UP: [i8; 16] = [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1];
    let Some(simd) = V3::try_new() else { return 0 };
    simd.vectorize(
        #[inline(always)]
        || {
            let avx2 = simd.avx2;
            for step in 0..STEPS {
                let ranks = registers.as_chunks::<LANES>().0[step];
                // Multiplying by 64 and by 4096 joins ranks into pairs, and pairs into groups.
                let pairs = avx2._mm256_maddubs_epi16(cast(ranks), cast([[1u8, 64]; 16]));
                let groups = avx2._mm256_madd_epi16(pairs, cast([[1u16, 4096]; 8]));
                let packed = avx2._mm256_shuffle_epi8(groups, cast([CLOSE_UP; 2]));
                let [low, high]: [[u8; 16]; 2] = cast(packed);
                // The last four bytes of each write are overwritten by the next.
                let bytes = &mut body[step * STEP_LEN..][..REACH];
                bytes[..16].copy_from_slice(&low);
                bytes[HALF_LEN..].copy_from_slice(&high);
            }
        },
    );
    STEPS * STEP_GROUPS
}

/// Nearly all registers have one of a few ranks. So a pass of comparisons for each of those is quicker
/// than one pass that increments a counter for each register.
pub fn histogram(registers: &Registers) -> Option<Histogram> {
    /// Few enough registers that each lane counts in a byte, and that most stretches lack the rare ranks.
    const STRETCH: usize = 1024;
    let simd = V3::try_new()?;
    let mut histogram = Histogram::EMPTY;
    simd.vectorize(
        #[inline(always)]
        || {
            let (avx2, zero) = (simd.avx2, cast([0u8; LANES]));
            for stretch in registers.as_chunks::<STRETCH>().0 {
                let (mut rank, mut left) = (0, STRETCH);
                while left > 0 {
                    let wanted = cast([rank; LANES]);
                    let mut counts = zero;
                    for &ranks in stretch.as_chunks::<LANES>().0 {
                        // A lane that is equal holds minus one.
                        counts = avx2
                            ._mm256_sub_epi8(counts, avx2._mm256_cmpeq_epi8(cast(ranks), wanted));
                    }
                    let [a, b, c, d]: [usize; 4] = cast(avx2._mm256_sad_epu8(counts, zero));
                    histogram.add(rank, a + b + c + d);
                    left -= a + b + c + d;
                    rank += 1;
                }
            }
        },
    );
    Some(histogram)
}
