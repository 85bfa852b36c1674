//! Entering a connection's buffers in the [`crate::runtime::clients::Account`], and acting on what
//! they come to: closing it at a limit, or letting its requests wait.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pinion_engine::Recipient;

use super::connection::Link;
use super::front::Front;
use super::timers::Timer;
use crate::config::ClientMemoryLimit;
use crate::runtime::clients::{Entry, Flush};

/// A connection with less than this is not entered, which spares ordinary traffic a shared counter.
const SMALL_BYTES: usize = 64 << 10;
/// A connection's requests wait while it has this much output unread, unless a configured limit
/// decides its fate. The second figure holds past the allowance.
const THROTTLE_BYTES: usize = 64 << 20;
const EARLY_THROTTLE_BYTES: usize = 128 << 10;
/// As in Redis, no output limit applies to less than this.
const FREE_OUTPUT_BYTES: u64 = 16 << 10;
/// The limit for a client that has never logged in. It is several times what one turn can produce.
const STRANGER_OUTPUT_BYTES: u64 = 1 << 20;
/// A peer that has ended its input, and then reads nothing for this long, gets no more replies.
const STALL_PERIOD: Duration = Duration::from_millis(250);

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
            self.runtime.account.update(&mut connection.entry, Entry::default());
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
        self.runtime.account.update(&mut connection.entry, entry);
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
            || exceeds(STRANGER_OUTPUT_BYTES) && connection.intake.is_stranger(&self.rules)
            || since.is_some_and(|since| since.elapsed().as_secs() > limit.soft_seconds)
        {
            let counter = &self.runtime.counters.output_limit_disconnections;
            return self.close_over_limit(key, "output", counter);
        }
        // Requests that are longer than their replies would take more memory by waiting.
        let waits_early = connection.share_reply_bytes > connection.share_request_bytes
            && limit.soft_bytes == 0
            && config.maxmemory_clients == ClientMemoryLimit::Unlimited
            && self.runtime.account.is_past_allowance(config);
        let throttle_bytes = if waits_early { EARLY_THROTTLE_BYTES } else { THROTTLE_BYTES };
        if self.reactor.unsent(conn) >= throttle_bytes && limit.hard_bytes == 0 {
            connection.is_throttled = true;
            self.reactor.notify_drained(conn);
        }
        if connection.is_throttled
            && connection.at_end
            && !std::mem::replace(&mut connection.is_timed_for_stall, true)
        {
            let timer = Timer::Stall(connection.intake.recipient(), self.reactor.unsent(conn));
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
            let core = &self.runtime.cores[self.index];
            core.flushing_connections.store(flushing.connections, Relaxed);
            core.flushing_bytes.store(flushing.unsent_bytes, Relaxed);
            self.flushing.0 = flushing;
            let entry = Entry { bytes: flushing.unsent_bytes, unused_bytes: 0 };
            self.runtime.account.update(&mut self.flushing.1, entry);
        }
    }

    #[cold]
    pub(super) fn close_over_limit(&mut self, key: usize, buffer: &str, counter: &AtomicU64) {
        let connection = &self.connections[key];
        if connection.closing != Some(Flush::Nothing) {
            let id = connection.client.id;
            log::warn!("Closing client {id}, which passed its {buffer} buffer limit");
            counter.fetch_add(1, Relaxed);
            self.close(key, Flush::Nothing);
        }
    }
}
