//! The sums over two vectors, where a search spends its time.
//!
//! Each has a portable form, and one for AVX2 that is chosen at run time. Floats are added in a fixed
//! order, so that every machine finds the same distances and the same graph. Libraries of such sums
//! do not promise that.

/// Separate sums, which the compiler keeps in vector registers.
const LANES: usize = 16;

macro_rules! dispatch {
    ($name:ident -> $sum:ty) => {
        #[inline]
        pub fn $name(a: &[u8], b: &[u8]) -> $sum {
            #[cfg(target_arch = "x86_64")]
            if let Some(simd) = pulp::x86::V3::try_new() {
                return simd.vectorize(
                    #[inline(always)]
                    || avx2::$name(simd, a, b),
                );
            }
            portable::$name(a, b)
        }
    };
}

dispatch!(dot_floats -> f32);
dispatch!(dot_bytes -> i32);
dispatch!(differing_bits -> u32);

mod portable {
    use super::LANES;

    #[inline(always)]
    pub fn dot_floats(a: &[u8], b: &[u8]) -> f32 {
        let (a_blocks, a_rest) = a.as_chunks::<4>().0.as_chunks::<LANES>();
        let (b_blocks, b_rest) = b.as_chunks::<4>().0.as_chunks::<LANES>();
        let mut sums = [0.0; LANES];
        let mut add = |a: &[[u8; 4]], b: &[[u8; 4]]| {
            for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
                *sum += f32::from_le_bytes(*a) * f32::from_le_bytes(*b);
            }
        };
        for (a, b) in a_blocks.iter().zip(b_blocks) {
            add(a, b);
        }
        add(a_rest, b_rest);
        sums.iter().sum()
    }

    /// The most dimensions, each at 128 squared, sum to 2 to the power of 30.
    #[inline(always)]
    pub fn dot_bytes(a: &[u8], b: &[u8]) -> i32 {
        a.iter().zip(b).map(|(a, b)| i32::from(a.cast_signed()) * i32::from(b.cast_signed())).sum()
    }

    #[inline(always)]
    pub fn differing_bits(a: &[u8], b: &[u8]) -> u32 {
        let pairs = a.as_chunks().0.iter().zip(b.as_chunks().0);
        pairs.map(|(a, b)| (u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b)).count_ones()).sum()
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use pulp::cast;
    use pulp::x86::V3;

    use super::portable;

    #[inline(always)]
    pub fn dot_floats(_: V3, a: &[u8], b: &[u8]) -> f32 {
        portable::dot_floats(a, b)
    }

    /// Left to itself, the compiler uses half of each register.
    #[inline(always)]
    pub fn dot_bytes(V3 { avx2, .. }: V3, a: &[u8], b: &[u8]) -> i32 {
        let (a_blocks, a_rest) = a.as_chunks::<16>();
        let (b_blocks, b_rest) = b.as_chunks::<16>();
        let mut sums = cast([0_i32; 8]);
        for (a, b) in a_blocks.iter().zip(b_blocks) {
            let a = avx2._mm256_cvtepi8_epi16(cast(*a));
            let b = avx2._mm256_cvtepi8_epi16(cast(*b));
            sums = avx2._mm256_add_epi32(sums, avx2._mm256_madd_epi16(a, b));
        }
        cast::<_, [i32; 8]>(sums).iter().sum::<i32>() + portable::dot_bytes(a_rest, b_rest)
    }

    #[inline(always)]
    pub fn differing_bits(_: V3, a: &[u8], b: &[u8]) -> u32 {
        portable::differing_bits(a, b)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_gives_the_same_sums() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for len in 0..100 {
            let [a, b] = [(); 2].map(|()| Vec::from_iter((0..len).map(|_| rng.u8(..))));
            assert_eq!(dot_bytes(&a, &b), portable::dot_bytes(&a, &b));
            let [a, b] =
                [(); 2].map(|()| Vec::from_iter((0..len).flat_map(|_| rng.f32().to_le_bytes())));
            assert_eq!(dot_floats(&a, &b), portable::dot_floats(&a, &b));
        }
        assert_eq!(dot_bytes(&[128; 1 << 16], &[128; 1 << 16]), 1 << 30);
    }
}
