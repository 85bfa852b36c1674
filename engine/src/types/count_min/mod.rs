//! Count-min sketches: how often each item has occurred, never too low.
//!
//! An item has one counter in each row of a grid. Other items that share a counter can only raise it,
//! so the least of them is the best estimate. A counter stops at `u32::MAX`.
//!
//! ```text
//! stored  | width | depth | total | counters of 4 bytes, little-endian, row by row |
//! ```

mod commands;

use super::extension::{About, Damaged, Decoder, Encoder, Extension, Module};
use super::sketch::{Cells, Grid, Located, SLOW_TO_FREE_BYTES};
use super::{CHUNK_LEN, Contents};
use crate::Settings;
use crate::table::Pass;

const COUNTER_LEN: usize = size_of::<u32>();
/// The bytes of each sketch that a merge adds up at a time. Their sums fit the first-level cache.
const MERGE_BLOCK_LEN: usize = CHUNK_LEN / 16;

#[derive(Clone, Default)]
pub struct CountMin(Box<Sketch>);

#[derive(Clone, Default)]
struct Sketch {
    grid: Grid<COUNTER_LEN>,
    /// The sum of all increments.
    total: u64,
}

impl Sketch {
    /// `None` if it would have no counters, or too many.
    fn new(width: u64, depth: u64) -> Option<Self> {
        Some(Self { grid: Grid::zeroed(width, depth)?, total: 0 })
    }

    #[inline(always)]
    fn estimate(&self, item: &Located) -> u32 {
        let counters = self.grid.cells_of(item).map(|cell| self.grid.cells.get(cell));
        counters.map(u32::from_le_bytes).fold(u32::MAX, u32::min)
    }

    /// Returns the new estimate.
    #[inline]
    fn increment(&mut self, item: &Located, amount: u64) -> u32 {
        self.total = self.total.wrapping_add(amount);
        let amount = u32::try_from(amount).unwrap_or(u32::MAX);
        let mut least = u32::MAX;
        for cell in self.grid.cells_of(item) {
            let counter = self.grid.cells.get_mut(cell);
            let raised = u32::from_le_bytes(*counter).saturating_add(amount);
            *counter = raised.to_le_bytes();
            least = least.min(raised);
        }
        least
    }

    /// The weighted sum of sketches of one shape, unless a counter or the total is out of range.
    /// Weights may be negative.
    fn weighted_sum(terms: &[(&Self, i64)]) -> Option<Self> {
        let (first, _) = terms.first()?;
        let total = terms.iter().try_fold(0_i64, |total, (sketch, weight)| {
            let product = i128::from(sketch.total) * i128::from(*weight);
            total.checked_add(product.try_into().ok()?)
        })?;
        let total = u64::try_from(total).ok()?;
        let len = first.grid.cells.len();
        let mut counters = Cells::zeroed(len);
        let mut block = [[0; COUNTER_LEN]; MERGE_BLOCK_LEN / COUNTER_LEN];
        for start in (0..len).step_by(MERGE_BLOCK_LEN) {
            let mut sums = [0; MERGE_BLOCK_LEN / COUNTER_LEN];
            for (sketch, weight) in terms {
                add_scaled(&mut sums, sketch.grid.cells.tail(start), *weight)?;
            }
            let any_bits = sums.iter().fold(0, |bits, sum| bits | sum);
            u32::try_from(any_bits).ok()?;
            // A chunk that is never written takes no memory.
            if any_bits != 0 {
                for (counter, sum) in block.iter_mut().zip(&sums) {
                    *counter = (*sum as u32).to_le_bytes();
                }
                counters.write(start, &block.as_flattened()[..MERGE_BLOCK_LEN.min(len - start)]);
            }
        }
        Some(Self { grid: Grid { cells: counters, ..first.grid }, total })
    }
}

/// Adds `weight` times each counter to its sum, as far as both go. `None` if one overflows.
fn add_scaled(sums: &mut [i64], counters: &[u8], weight: i64) -> Option<()> {
    let counters = counters.as_chunks().0.iter().map(|&counter| u32::from_le_bytes(counter));
    let mut pairs = sums.iter_mut().zip(counters.map(i64::from));
    if weight == 1 {
        // The usual case has no branch, so that it is vectorized. A sum that wraps turns negative.
        let mut wrapped = 0;
        for (sum, counter) in pairs {
            let raised = sum.wrapping_add(counter);
            wrapped |= raised & !*sum;
            *sum = raised;
        }
        return (wrapped >= 0).then_some(());
    }
    pairs.try_for_each(|(sum, counter)| {
        *sum = sum.checked_add(counter.checked_mul(weight)?)?;
        Some(())
    })
}

impl Contents for CountMin {
    fn is_vacant(&self) -> bool {
        self.0.grid.depth == 0
    }

    fn is_slow_to_free(&self) -> bool {
        self.0.grid.cells.len() > SLOW_TO_FREE_BYTES
    }

    /// Counts the chunks that are yet to be written, too.
    fn heap_bytes(&self, _samples: usize) -> usize {
        size_of::<Sketch>() + self.0.grid.cells.len()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn prefetch(&self, item: &[u8], pass: Pass) {
        if pass == Pass::Item {
            self.0.grid.prefetch(item);
        }
    }
}

impl Extension for CountMin {
    const ABOUT: About = About {
        type_name: "CMSk-TYPE",
        group_name: "cms",
        category: "cms",
        module: Module::BLOOM,
        commands: &[commands::COMMANDS],
    };

    fn digest(&self, part: &mut dyn FnMut(&[u8])) {
        part(&self.0.grid.width.to_le_bytes());
        part(&self.0.total.to_le_bytes());
        self.0.grid.cells.pieces().for_each(part);
    }

    fn save(&self, out: &mut dyn Encoder) {
        out.unsigned(self.0.grid.width.into());
        out.unsigned(self.0.grid.depth.into());
        out.unsigned(self.0.total);
        self.0.grid.cells.save(out);
    }

    fn load(input: &mut dyn Decoder, _version: u16, _: &Settings) -> Result<Self, Damaged> {
        let width = input.unsigned()?;
        let depth = input.unsigned()?;
        let total = input.unsigned()?;
        let bytes = input.string()?;
        let mut sketch = Sketch::new(width, depth)
            .filter(|sketch| sketch.grid.cells.len() == bytes.len())
            .ok_or(Damaged("a count-min sketch is damaged, or too large"))?;
        sketch.grid.cells.write(0, &bytes);
        sketch.total = total;
        Ok(Self(Box::new(sketch)))
    }
}
