//! Moving fingerprints down into the room that deletions have left, so that layers can be dropped.
//!
//! It is due once the deletions outnumber a tenth of the items. A small filter is then compacted at
//! once, as in RedisBloom. In a large one that would be a long pause, so each further deletion sweeps
//! a window of the top layer. The count of deletions says which, and so no other state is stored.

use std::ops::Range;

use super::{FREE, Filter, Layer, Trace};

/// The most slots above the first layer that one deletion sweeps all at once.
const AT_ONCE_SLOTS: usize = 1 << 18;
const WINDOW_SLOTS: usize = 1 << 10;

impl Filter {
    /// Sweeps every layer, however large.
    pub(super) fn compact(&mut self) {
        for layer in self.layers().skip(1).rev() {
            let is_empty = self.sweep(layer, layer.slots());
            if is_empty && layer.start == self.top().start {
                self.drop_top();
            }
        }
        self.deletion_count = 0;
    }

    pub(super) fn compact_if_due(&mut self) {
        let tolerated = self.item_count / 10;
        if self.layer_count == 1 || self.deletion_count <= tolerated {
            return;
        }
        let upper_start = self.layers().nth(1).expect("there are two layers").start;
        if self.slots.len() - upper_start > AT_ONCE_SLOTS {
            return self.sweep_window(tolerated);
        }
        while self.layer_count > 1 && self.sweep(self.top(), self.top().slots()) {
            self.drop_top();
        }
        self.deletion_count = 0;
    }

    fn sweep_window(&mut self, tolerated: u64) {
        let top = self.top();
        let window_count = top.slots().len().div_ceil(WINDOW_SLOTS) as u64;
        let start = top.start + (self.deletion_count % window_count) as usize * WINDOW_SLOTS;
        self.sweep(top, start..self.slots.len().min(start + WINDOW_SLOTS));
        // A deletion may also lower what is tolerated, so the excess rises by up to two.
        if self.deletion_count - tolerated <= 2 * window_count {
            return;
        }
        self.deletion_count = 0;
        if self.slots.read(top.slots()).all(is_free) {
            self.drop_top();
            // The next deletion goes on with the layer below.
            self.deletion_count = tolerated;
        }
    }

    /// Moves what it can from these slots of a layer to the lowest layer that has room. Returns
    /// whether they are all free now.
    fn sweep(&mut self, layer: Layer, slots: Range<usize>) -> bool {
        let mut is_empty = true;
        for slot in slots {
            let [fingerprint] = self.slots.get(slot);
            if fingerprint == FREE {
                continue;
            }
            let bucket = (slot - layer.start) / layer.bucket_size;
            let item = Trace { hash: bucket as u64, fingerprint };
            let below = self.layers().take_while(|lower| lower.start < layer.start);
            if let Some(lower_slot) = self.find(below, item, FREE) {
                self.replace(lower_slot, fingerprint);
                self.replace(slot, FREE);
            } else {
                is_empty = false;
            }
        }
        is_empty
    }

    fn drop_top(&mut self) {
        self.slots.resize(self.top().start);
        self.layer_count -= 1;
    }
}

/// With no early exit, so that it is vectorized.
fn is_free(slots: &[u8]) -> bool {
    slots.iter().fold(FREE, |any, slot| any | slot) == FREE
}
