//! Trying a key's waiters again at a set time, for XREADGROUP's CLAIM: a pending entry becomes idle
//! enough without any write.
//!
//! Such a waiter may also wait for keys of other shards, so the retry needs them all. Each shard only
//! keeps its times, and tells the server when one has come.

use super::Waiters;
use crate::{Context, Key};

const RETRIES_PER_STEP: usize = 1_024;

impl Waiters {
    fn take_due_retry(&mut self, now_ms: i64) -> Option<(usize, Box<[u8]>)> {
        self.retries.first().filter(|(at_ms, ..)| *at_ms <= now_ms)?;
        let (_, db, name) = self.retries.pop_first()?;
        self.queues.get_mut(db, Key::new(&name)).expect("a retry has a queue").retry_ms = None;
        Some((db, name))
    }
}

impl Context<'_> {
    /// Has the waiters for a key, if it has any, tried again no later than `at_ms`.
    pub(crate) fn retry_waiters_at(&mut self, key: Key, at_ms: i64) {
        let (holder, db) = (self.holder(key), self.caller.db);
        let waiters = &mut self.shards[holder].waiters;
        let Some(queue) = waiters.queues.get_mut(db, key) else { return };
        if queue.retry_ms.is_none_or(|set_ms| at_ms < set_ms) {
            if let Some(set_ms) = queue.retry_ms.replace(at_ms) {
                waiters.retries.remove(&(set_ms, db, key.name.into()));
            }
            waiters.retries.insert((at_ms, db, key.name.into()));
        }
    }

    /// When [`Self::retry_step`] next has work for a held shard. A retry writes, so it has none while
    /// writes are paused.
    pub fn next_retry_ms(&self, shard: usize) -> Option<i64> {
        let first = self.shards[self.held.rank(shard)].waiters.retries.first();
        first.map(|(at_ms, ..)| *at_ms).filter(|_| self.settings().deletes_expired)
    }

    /// Takes one bounded step of the retries that are due on a shard. Needs every shard.
    pub fn retry_step(&mut self, shard: usize) {
        let (holder, now_ms) = (self.held.rank(shard), self.now_ms());
        let steps = if self.settings().deletes_expired { RETRIES_PER_STEP } else { 0 };
        for _ in 0..steps {
            let Some((db, name)) = self.shards[holder].waiters.take_due_retry(now_ms) else {
                break;
            };
            self.serve_key(db, Key::new(&name));
        }
    }
}
