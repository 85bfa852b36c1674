//! The keys of waiters that span shards.
//!
//! Serving a waiter may need all its keys, and those of any waiter that its push wakes in turn. So
//! before such a command may block, its keys are *linked*, and any command on a linked key borrows
//! the shards of all links. Keys are linked by slot, which now and then borrows without need.

use pinion_engine::keyspace::{SLOTS, shard_of_slot, slot};
use pinion_engine::{Context, Registered, ShardSet};
use pinion_resp::Request;

#[derive(Clone, PartialEq, Eq)]
pub struct Links {
    slots: [u64; SLOTS / 64],
    pub shards: ShardSet,
}

impl Default for Links {
    fn default() -> Self {
        Self { slots: [0; SLOTS / 64], shards: ShardSet::EMPTY }
    }
}

impl Links {
    /// The links that the present waiters need. Takes every shard.
    pub fn of_waiters(cx: &Context) -> Self {
        let (mut links, shard_count) = (Self::default(), cx.shared().shard_count);
        for waiter in cx.waiters() {
            links.add(
                &needed_slots(waiter.command, waiter.request.as_request(), shard_count),
                shard_count,
            );
        }
        links
    }

    #[inline]
    pub fn has(&self, slot: u16) -> bool {
        self.slots[usize::from(slot) / 64] >> (slot % 64) & 1 == 1
    }

    pub fn add(&mut self, slots: &[u16], shard_count: usize) {
        for &slot in slots {
            self.slots[usize::from(slot) / 64] |= 1 << (slot % 64);
            self.shards.insert(shard_of_slot(slot, shard_count));
        }
    }
}

/// The slots that must be linked before a request may block.
pub fn needed_slots(command: &Registered, request: Request, shard_count: usize) -> Vec<u16> {
    let mut slots = Vec::new();
    if shard_count > 1 {
        command.visit_keys(request, |position, _| slots.push(slot(request.word(position))));
    }
    let shards: ShardSet = slots.iter().map(|&slot| shard_of_slot(slot, shard_count)).collect();
    let has_destination = command.keys.len() > 1;
    if shards.has_several() || has_destination { slots } else { Vec::new() }
}
