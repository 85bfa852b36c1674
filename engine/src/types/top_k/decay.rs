//! The random wearing away of counters, which must come out alike on every host and in every release.
//!
//! So the random numbers are a fixed hash of a count, and the arithmetic is multiplication and `libm`,
//! not the host's library. Changing any of it changes what an existing log replays to.

#[derive(Clone, Copy, Default)]
pub struct Decay {
    /// A count of `n` is lowered with a probability of `base` to the power of `n`.
    pub base: f64,
    /// How many random numbers have been drawn. It wraps.
    pub draw_count: u32,
}

impl Decay {
    pub fn allows(base: f64) -> bool {
        base > 0.0 && base <= 1.0
    }

    /// How many tries it takes to lower a count by one, unless that is more than `max_tries`.
    ///
    /// The number has a geometric distribution, and is drawn in one step, however large it is.
    #[inline]
    pub fn tries_to_lower(&mut self, count: u32, max_tries: u32) -> Option<u32> {
        if max_tries == 0 {
            return None;
        }
        let draw = self.draw();
        // The chance that any try succeeds is at most the sum of their chances.
        let chance = self.chance(count, draw / f64::from(max_tries))?;
        if draw < chance {
            return Some(1);
        }
        let tries = (libm::log1p(-draw) / libm::log1p(-chance)).floor() + 1.0;
        (tries <= max_tries.into()).then_some(tries as u32)
    }

    /// The chance of one try, by repeated squaring, unless it turns out to be below `floor`.
    #[inline]
    fn chance(&self, mut count: u32, floor: f64) -> Option<f64> {
        let mut square = self.base;
        let mut product = 1.0;
        while count > 0 {
            // One of the bits that are left is set, so this square or a smaller one is a factor.
            if square < floor {
                return None;
            }
            // Most counts are small, and take one round with no branch to mispredict.
            for _ in 0..4 {
                product *= [1.0, square][count as usize % 2];
                square *= square;
                count /= 2;
            }
        }
        (product >= floor).then_some(product)
    }

    /// Uniform between 0 and 1, and neither of them.
    #[inline]
    fn draw(&mut self) -> f64 {
        self.draw_count = self.draw_count.wrapping_add(1);
        let bits = xxhash_rust::xxh3::xxh3_64(&self.draw_count.to_le_bytes());
        ((bits >> 12) as f64 + 0.5) / (1_u64 << 52) as f64
    }
}
