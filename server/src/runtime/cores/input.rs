//! How much of a connection's input is in this process.
//!
//! Requests that come faster than they run should wait in the kernel, where they cost no keys. A
//! connection that has sent a burst is therefore metered, and its input is pulled only as it is about
//! to be planned. That also saves copying it. A first burst does arrive whole, so while clients'
//! buffers are filling their share of `maxmemory`, all connections are metered beforehand.

use std::sync::atomic::Ordering::Relaxed;

use super::connection::Link;
use super::front::Front;
use crate::config::Config;
use crate::os::memory::{self, Exemption};

/// With less unplanned input than this, the socket is most likely empty.
pub const LITTLE_INPUT_BYTES: usize = 2 << 10;

/// How often all connections are metered anew, at most.
const METERING_PERIOD_MS: i64 = 1000;

#[derive(Clone, Copy)]
pub struct Pace {
    /// This much unplanned input is a burst. Reading stops while more waits only for the core.
    pub burst_bytes: usize,
    pull_bytes: usize,
    pub is_frugal: bool,
}

impl Pace {
    pub fn of(config: &Config) -> Self {
        match memory::is_small(config.maxmemory) {
            true => Self { burst_bytes: 8 << 10, pull_bytes: 16 << 10, is_frugal: true },
            false => Self { burst_bytes: 32 << 10, pull_bytes: 128 << 10, is_frugal: false },
        }
    }
}

impl Front {
    /// Precedes a turn.
    #[inline]
    pub(super) fn meter_all_if_filling(&mut self) {
        if self.runtime.account.is_filling(&self.rules.config) && !self.meters_all() {
            self.metering_until_ms = self.now_ms + METERING_PERIOD_MS;
            for (_, connection) in &self.connections {
                if let Link::Socket(conn) = connection.link {
                    self.reactor.meter(conn);
                }
            }
        }
    }

    pub(super) fn meters_all(&self) -> bool {
        self.now_ms < self.metering_until_ms
    }

    /// Fetches what a connection's next share can use. Returns false if that has closed it.
    #[inline(never)]
    pub(super) fn pull(&mut self, key: usize) -> bool {
        let connection = &mut self.connections[key];
        let (Link::Socket(conn), intake) = (&connection.link, &mut connection.intake) else {
            return true;
        };
        if !self.reactor.can_pull(*conn) && intake.backlog() < self.pace.burst_bytes {
            return true;
        }
        let appetite = intake.appetite(intake.limits(&self.rules), self.pace.pull_bytes);
        // Other cores must not take the room for data meanwhile.
        let mut room = Exemption::default();
        room.set(intake.input_capacity() + appetite);
        let earlier_len = intake.input_len();
        self.reactor.pull(*conn, &mut intake.input, appetite);
        let pulled_bytes = intake.input_len() - earlier_len;
        if intake.backlog() >= self.pace.burst_bytes / 2 {
            self.reactor.meter(*conn);
        }
        connection.received_bytes += pulled_bytes as u64;
        self.traffic_bytes += pulled_bytes;
        self.runtime.cores[self.index].received_bytes.fetch_add(pulled_bytes as u64, Relaxed);
        self.keeps_query_limit(key)
    }

    /// Closes a connection that has too much input, and then returns false.
    #[inline]
    pub(super) fn keeps_query_limit(&mut self, key: usize) -> bool {
        let intake = &self.connections[key].intake;
        let is_within = intake.backlog() + intake.queued().1 <= self.rules.config.max_query_bytes();
        if !is_within {
            self.close_over_limit(key, "query", &self.runtime.counters.query_limit_disconnections);
        }
        is_within
    }
}
