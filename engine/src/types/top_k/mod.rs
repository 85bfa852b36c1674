//! Top-k lists: the most frequent items of a stream, by the HeavyKeeper algorithm.
//!
//! An item has one counter in each row of a grid. A counter belongs to one fingerprint at a time. Any
//! other item that meets it lowers it with a probability of `decay` to the power of its count, and
//! takes it over at zero. So rare items wear each other away, and frequent ones keep nearly their true
//! count. The items with the highest counts are kept by name, in `Leaders`.
//!
//! The random choices are a hash of how many have been made before. That number is stored with the
//! value, so a replica and a replay of the log choose alike.

mod commands;
mod decay;
mod leaders;
mod stored;
#[cfg(test)]
mod tests;

use decay::Decay;
use leaders::Leaders;

use super::extension::{About, Damaged, Decoder, Encoder, Extension, Module};
use super::sketch::{Grid, Located, SLOW_TO_FREE_BYTES};
use super::{Blob, Contents};
use crate::Settings;
use crate::table::Pass;

/// A look-up may read the fingerprints of all leaders.
const MAX_K: u64 = 1 << 20;
const SLOW_TO_FREE_LEADERS: usize = 1 << 12;
const COUNTER_LEN: usize = 8;

#[inline]
fn fingerprint_of(item: &[u8]) -> u32 {
    murmur2::murmur2(item, 1919)
}

/// A cell of the grid. It has no owner while its count is zero.
#[derive(Clone, Copy)]
struct Counter {
    owner: u32,
    count: u32,
}

impl Counter {
    #[inline]
    fn from_bytes(bytes: [u8; COUNTER_LEN]) -> Self {
        let both = u64::from_le_bytes(bytes);
        Self { owner: both as u32, count: (both >> 32) as u32 }
    }

    #[inline]
    fn to_bytes(self) -> [u8; COUNTER_LEN] {
        (u64::from(self.count) << 32 | u64::from(self.owner)).to_le_bytes()
    }

    /// Lets an item occur `times` times.
    #[inline]
    fn meet(&mut self, fingerprint: u32, mut times: u32, decay: &mut Decay) {
        if self.count == 0 || self.owner == fingerprint {
            *self = Self { owner: fingerprint, count: self.count.saturating_add(times) };
            return;
        }
        while let Some(spent) = decay.tries_to_lower(self.count, times) {
            times -= spent;
            self.count -= 1;
            if self.count == 0 {
                // The occurrence that emptied the counter is the first that it counts.
                *self = Self { owner: fingerprint, count: times + 1 };
                return;
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct TopK(Box<Sketch>);

#[derive(Clone, Default)]
struct Sketch {
    grid: Grid<COUNTER_LEN>,
    decay: Decay,
    leaders: Leaders,
}

impl Sketch {
    /// `None` if a parameter is out of range.
    fn new(k: u64, width: u64, depth: u64, decay: f64) -> Option<Self> {
        if !(1..=MAX_K).contains(&k) || !Decay::allows(decay) {
            return None;
        }
        Some(Self {
            grid: Grid::zeroed(width, depth)?,
            decay: Decay { base: decay, draw_count: 0 },
            leaders: Leaders::vacant(k as usize),
        })
    }

    /// Returns the leader that the item has displaced, if any.
    #[inline]
    fn add(&mut self, located: &Located, times: u32) -> Option<Blob> {
        let item = located.item;
        let fingerprint = fingerprint_of(item);
        let mut estimate = 0;
        for cell in self.grid.cells_of(located) {
            let before = self.grid.cells.get(cell);
            let mut counter = Counter::from_bytes(before);
            counter.meet(fingerprint, times, &mut self.decay);
            // A high count seldom falls, and a needless write could copy a shared chunk.
            if counter.to_bytes() != before {
                *self.grid.cells.get_mut(cell) = counter.to_bytes();
            }
            if counter.owner == fingerprint {
                estimate = estimate.max(counter.count);
            }
        }
        self.leaders.offer(item, fingerprint, estimate)
    }

    fn is_leader(&self, item: &[u8]) -> bool {
        self.leaders.find(item, fingerprint_of(item)).is_some()
    }

    /// As in RedisBloom, a leader whose counters have all fallen below the last leader's count has none.
    fn estimate(&self, item: &[u8]) -> u32 {
        let fingerprint = fingerprint_of(item);
        let located = self.grid.locate(item);
        let cells = self.grid.cells_of(&located);
        let counters = cells.map(|cell| Counter::from_bytes(self.grid.cells.get(cell)));
        let own = counters.filter(|counter| counter.owner == fingerprint);
        let estimate = own.map(|counter| counter.count).max().unwrap_or(0);
        let is_stale = (1..self.leaders.least_count()).contains(&estimate)
            && self.leaders.find(item, fingerprint).is_some();
        if is_stale { 0 } else { estimate }
    }
}

impl Contents for TopK {
    fn is_vacant(&self) -> bool {
        self.0.grid.depth == 0
    }

    fn is_slow_to_free(&self) -> bool {
        self.0.grid.cells.len() > SLOW_TO_FREE_BYTES || self.0.leaders.k() > SLOW_TO_FREE_LEADERS
    }

    /// Counts the chunks that are yet to be written, too.
    fn heap_bytes(&self, _samples: usize) -> usize {
        size_of::<Sketch>() + self.0.grid.cells.len() + self.0.leaders.heap_bytes()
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

impl Extension for TopK {
    const ABOUT: About = About {
        type_name: "TopK-TYPE",
        group_name: "topk",
        category: "topk",
        module: Module::BLOOM,
        commands: &[commands::COMMANDS],
    };

    fn digest(&self, part: &mut dyn FnMut(&[u8])) {
        part(&self.0.grid.width.to_le_bytes());
        part(&self.0.decay.base.to_le_bytes());
        self.0.grid.cells.pieces().for_each(&mut *part);
        for leader in self.0.leaders.places() {
            part(&leader.count.to_le_bytes());
            part(leader.item.unwrap_or_default());
        }
    }

    fn save(&self, out: &mut dyn Encoder) {
        stored::save(&self.0, out);
    }

    fn load(input: &mut dyn Decoder, _version: u16, _: &Settings) -> Result<Self, Damaged> {
        stored::load(input).map(|sketch| Self(Box::new(sketch)))
    }
}
