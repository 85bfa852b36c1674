//! The memory that connections hold: their input, their replies, and what is left of closed ones.
//!
//! Each core keeps its connections' part of one figure, which everything reads that must know:
//!
//! - `maxmemory` leaves it out up to an allowance, so that a burst of requests costs no keys;
//! - past the allowance, a connection that asks for more than it sends waits until it has read its
//!   replies, so that a greedy client pays for them and the data does not;
//! - `maxmemory-clients` and `maxclients` count closed connections until their output is gone.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use pinion_engine::Recipient;

use super::closing::Flush;
use super::connection::Link;
use super::front::Front;
use super::timers::Timer;
use crate::config::{ClientMemoryLimit, Config};

/// A connection with less than this is not entered, which spares ordinary traffic a shared counter.
const SMALL_BYTES: usize = 64 << 10;
/// The allowance, as a share of `maxmemory`.
const ALLOWANCE_SHARE: u64 = 8;
/// A connection's requests wait while it has this much output unread, unless a configured limit
/// decides its fate. The second figure holds past the allowance.
const THROTTLE_BYTES: usize = 64 << 20;
const EARLY_THROTTLE_BYTES: usize = 128 << 10;
/// As in Redis, no output limit applies to less than this.
const FREE_OUTPUT_BYTES: u64 = 16 << 10;
/// A peer that has ended its input, and then reads nothing for this long, gets no more replies.
const STALL_PERIOD: Duration = Duration::from_millis(250);

/// The sum over all cores.
#[derive(Default)]
pub struct Account {
    bytes: AtomicUsize,
    /// Room in input buffers that nothing has been written to.
    unused_bytes: AtomicUsize,
}

/// What one holder has entered.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Entry {
    bytes: usize,
    unused_bytes: usize,
}

impl Account {
    /// What does not count against `maxmemory`.
    pub fn exempt_bytes(&self, config: &Config) -> usize {
        self.bytes.load(Relaxed).min(allowance_bytes(config)) + self.unused_bytes.load(Relaxed)
    }

    #[inline]
    pub fn is_past_allowance(&self, config: &Config) -> bool {
        config.maxmemory > 0 && self.bytes.load(Relaxed) > allowance_bytes(config)
    }

    #[inline]
    pub(super) fn update(&self, entry: &mut Entry, new: Entry) {
        if new != *entry {
            self.bytes.fetch_add(new.bytes.wrapping_sub(entry.bytes), Relaxed);
            self.unused_bytes.fetch_add(new.unused_bytes.wrapping_sub(entry.unused_bytes), Relaxed);
            *entry = new;
        }
    }
}

fn allowance_bytes(config: &Config) -> usize {
    (config.maxmemory / ALLOWANCE_SHARE) as usize
}

impl Front {
    /// Enters what a connection holds and applies the limits to its output, which may close it.
    /// Returns its unsent bytes.
    #[inline]
    pub(super) fn review_buffers(&mut self, key: usize) -> usize {
        let Some(connection) = self.connections.get_mut(key) else { return 0 };
        let Link::Socket(conn) = connection.link else { return 0 };
        let unsent_bytes = self.reactor.unsent(conn) + connection.held.output_bytes();
        let is_small = unsent_bytes < FREE_OUTPUT_BYTES as usize
            && connection.intake.input_capacity() + connection.intake.queued().1 < SMALL_BYTES;
        if is_small {
            connection.over_soft_limit_since = None;
            self.server.account.update(&mut connection.entry, Entry::default());
        } else {
            self.enter(key, unsent_bytes);
            self.limit_output(key, unsent_bytes);
        }
        unsent_bytes
    }

    #[inline(never)]
    pub(super) fn enter(&mut self, key: usize, unsent_bytes: usize) {
        let connection = &mut self.connections[key];
        let (input_bytes, intake) = (connection.intake.input_len(), &connection.intake);
        let entry = Entry {
            bytes: unsent_bytes + input_bytes + intake.queued().1,
            unused_bytes: intake.input_capacity() - input_bytes,
        };
        let is_entered =
            self.rules.config.maxmemory > 0 && entry.bytes + entry.unused_bytes >= SMALL_BYTES;
        let entry = if is_entered { entry } else { Entry::default() };
        self.server.account.update(&mut connection.entry, entry);
        // The entry would otherwise stand until the next upkeep, long after the output has gone.
        if let Link::Socket(conn) = connection.link
            && is_entered
            && self.reactor.unsent(conn) >= SMALL_BYTES
        {
            self.reactor.notify_drained(conn);
        }
    }

    fn limit_output(&mut self, key: usize, unsent_bytes: usize) {
        let (connection, config) = (&mut self.connections[key], &*self.rules.config);
        let Link::Socket(conn) = connection.link else { return };
        let limit = connection.output_limit(config);
        let exceeds = |limit_bytes| {
            limit_bytes > 0 && unsent_bytes as u64 >= FREE_OUTPUT_BYTES.max(limit_bytes)
        };
        let since = &mut connection.over_soft_limit_since;
        *since = exceeds(limit.soft_bytes).then(|| since.unwrap_or_else(Instant::now));
        if exceeds(limit.hard_bytes)
            || since.is_some_and(|since| since.elapsed().as_secs() > limit.soft_seconds)
        {
            let counter = &self.server.counters.output_limit_disconnections;
            return self.close_over_limit(key, "output", counter);
        }
        // Requests that are longer than their replies would take more memory by waiting.
        let waits_early = connection.share_reply_bytes > connection.share_request_bytes
            && limit.soft_bytes == 0
            && config.maxmemory_clients == ClientMemoryLimit::Unlimited
            && self.server.account.is_past_allowance(config);
        let throttle_bytes = if waits_early { EARLY_THROTTLE_BYTES } else { THROTTLE_BYTES };
        if self.reactor.unsent(conn) >= throttle_bytes && limit.hard_bytes == 0 {
            connection.is_throttled = true;
            self.reactor.notify_drained(conn);
        }
        if connection.is_throttled
            && connection.at_end
            && !std::mem::replace(&mut connection.is_timed_for_stall, true)
        {
            let timer = Timer::Stall(connection.client.recipient, self.reactor.unsent(conn));
            self.timers.add(STALL_PERIOD, timer);
        }
    }

    /// Every request that a peer sent before it ended its input must run, even if it never reads.
    pub(super) fn check_stall(&mut self, client: Recipient, earlier_unsent_bytes: usize) {
        let Some(key) = self.key_of(client) else { return };
        let connection = &mut self.connections[key];
        connection.is_timed_for_stall = false;
        if let Link::Socket(conn) = connection.link
            && connection.is_throttled
            && self.reactor.unsent(conn) == earlier_unsent_bytes
        {
            self.reactor.abandon_output(conn);
        }
        self.review(key);
    }

    /// Enters the connections that are closed and still have output.
    #[inline]
    pub(super) fn enter_flushing(&mut self) {
        let flushing = self.reactor.flushing();
        if flushing != self.flushing.0 {
            let core = &self.server.cores[self.index];
            core.flushing_connections.store(flushing.connections, Relaxed);
            core.flushing_bytes.store(flushing.unsent_bytes, Relaxed);
            self.flushing.0 = flushing;
            let entry = Entry { bytes: flushing.unsent_bytes, unused_bytes: 0 };
            self.server.account.update(&mut self.flushing.1, entry);
        }
    }

    #[cold]
    pub(super) fn close_over_limit(&mut self, key: usize, buffer: &str, counter: &AtomicU64) {
        let connection = &self.connections[key];
        if connection.closing != Some(Flush::Nothing) {
            let id = connection.client.recipient.id;
            log::warn!("Closing client {id}, which passed its {buffer} buffer limit");
            counter.fetch_add(1, Relaxed);
            self.close(key, Flush::Nothing);
        }
    }
}
