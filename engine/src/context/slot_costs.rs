//! What commands cost, by slot, for CLUSTER SLOT-STATS.

use pinion_resp::Request;

use super::Context;
use crate::keyspace::{shard_of_slot, slot};
use crate::stats::SlotStats;

impl SlotStats {
    /// Counts a request as long as it is in RESP.
    pub fn add_request(&mut self, request: Request) {
        self.received_bytes += request.encoded_len() as u64;
    }
}

impl Context<'_> {
    /// The time up to which commands have been counted.
    pub fn clock_nanos(&self) -> u64 {
        self.clock_nanos
    }

    /// Has the next command's time include that of all since [`Self::clock_nanos`] gave `nanos`.
    pub fn count_from(&mut self, nanos: u64) {
        self.clock_nanos = nanos;
    }

    /// The statistics of a slot, whose shard is held.
    pub fn slot_stats(&mut self, slot: u16) -> &mut SlotStats {
        let shard = self.shard_mut(shard_of_slot(slot, self.shared().shard_count));
        shard.stats.slots.entry(slot).or_default()
    }

    /// Counts a request on `key` whose wait has ended.
    pub(crate) fn count_wait(
        &mut self,
        key: &[u8],
        request: Request,
        nanos: u64,
        reply_len: usize,
    ) {
        if self.settings().counts_slots {
            let stats = self.slot_stats(slot(key));
            stats.add_request(request);
            stats.nanos += nanos;
            stats.sent_bytes += reply_len as u64;
        }
    }
}
