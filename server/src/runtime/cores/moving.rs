//! Moving connections between cores, as the [`crate::runtime::hub::Spread`] has it.
//!
//! Each connection has a home, which the acceptor chose. While only some cores are active, it is
//! served by the one whose number is its home's, modulo theirs. It moves between two shares, when
//! nothing of it is in flight or unsent, so idle connections cost nothing.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pinion_engine::{CallerFlags, Recipient};
use pinion_net::Socket;

use super::connection::{Connection, Departure, Link};
use super::front::Front;
use crate::os::threads;
use crate::runtime::clients::{Flush, Modes};
use crate::runtime::hub::{Load, Mail, REPORT_PERIOD_MS};

/// A connection leaves its home only after this many shares. So brief ones are spared the move, and
/// most subscribers, which cannot move back, stay spread over all cores.
const SHARES_BEFORE_LEAVING: u8 = 16;
/// A core that ran for less than this share of the time does not ask how long it was delayed.
const IDLE_SHARE: u32 = 20;

/// Where a connection belongs.
pub struct Placement {
    pub home: usize,
    /// The number of active cores for which it is known to be in the right place.
    pub checked_for: usize,
    shares: u8,
}

impl Placement {
    pub fn new(home: usize) -> Self {
        Self { home, checked_for: 0, shares: 0 }
    }
}

/// A core's counts as of its last report.
pub struct Gauge {
    at: Instant,
    due_ms: i64,
    busy: Duration,
    delayed: Option<Duration>,
    /// Since then.
    pub operations: u64,
}

impl Gauge {
    pub fn new(core_count: usize) -> Self {
        let due_ms = if core_count > 1 { 0 } else { i64::MAX };
        Self { at: Instant::now(), due_ms, busy: Duration::ZERO, delayed: None, operations: 0 }
    }

    fn read(&mut self, now: Instant) -> Load {
        let (elapsed, busy) = (now - self.at, threads::own_cpu_time());
        let ran = busy - self.busy;
        let delayed = (ran > elapsed / IDLE_SHARE).then(threads::own_delay).flatten();
        let waited = delayed.zip(self.delayed).map_or(Duration::ZERO, |(now, then)| now - then);
        let load = Load { elapsed, busy: ran, delayed: waited, operations: self.operations };
        *self = Self { at: now, due_ms: self.due_ms, busy, delayed, operations: 0 };
        load
    }
}

impl Front {
    /// Reports the core's load if that is due, and learns how many cores are active.
    #[inline]
    pub(super) fn follow_spread(&mut self, now: Instant) {
        if self.now_ms >= self.gauge.due_ms && !self.rules.config.io_threads_always_active {
            self.gauge.due_ms = self.now_ms + REPORT_PERIOD_MS;
            self.runtime.spread.report(self.index, self.gauge.read(now), self.now_ms);
        }
        let active = self.runtime.active_cores(&self.rules.config);
        let earlier = std::mem::replace(&mut self.active_cores, active);
        if earlier != active {
            threads::pin_core(self.index, active);
        }
    }

    /// For a connection that is about to be planned. Returns whether it has begun to move instead.
    #[inline(never)]
    pub(super) fn move_if_misplaced(&mut self, key: usize) -> bool {
        let connection = &mut self.connections[key];
        let (placement, profile) = (&mut connection.placement, connection.intake.profile());
        let core = placement.home % self.active_cores;
        let Link::Socket(conn) = connection.link else { return false };
        if core == self.index {
            placement.checked_for = self.active_cores;
            return false;
        } else if core != placement.home && placement.shares < SHARES_BEFORE_LEAVING {
            placement.shares += 1;
            return false;
        }
        // Its output must be gone, since a peer may read nothing until it has sent all.
        let may_move = !profile.flags.contains(CallerFlags::SUBSCRIBED)
            && !profile.modes.intersects(Modes::MONITOR | Modes::TRACKING)
            && !connection.at_end
            && connection.held.is_empty()
            && self.reactor.unsent(conn) == 0
            && self.busy.is_none()
            && !connection.client.seat.is_fixed();
        if may_move {
            let after_jobs = self.published_jobs + self.jobs.len() as u64;
            connection.departure = Some(Departure::Moving { core, after_jobs });
            self.reactor.detach(conn);
        }
        may_move
    }

    /// Sends a connection on, once the reactor has let go of its socket. A job that was queued for it,
    /// such as a timeout, must have its ticket before any later request of its does.
    pub(super) fn send_on(&mut self, key: usize, socket: Socket, core: usize, after_jobs: u64) {
        let connection = Box::new(self.connections.remove(key));
        let (client, runtime) = (connection.client.clone(), self.runtime);
        let send = |(socket, connection)| runtime.post(core, Mail::Arrive(socket, connection));
        let staying = match self.published_jobs >= after_jobs {
            true => client.seat.move_to(core, (socket, connection as _), send),
            false => Some((socket, connection as _)),
        };
        // Not by mail, behind which it would miss its notices.
        staying.into_iter().for_each(|(socket, connection)| self.take_in(socket, connection));
    }

    pub(super) fn take_in(&mut self, socket: Socket, connection: Box<dyn Any + Send>) {
        let mut connection: Connection = *connection.downcast().expect("only connections arrive");
        // The socket is closed if it cannot be attached.
        let mut descriptor = connection.client.descriptor.lock();
        let attached = self.reactor.attach(socket);
        *descriptor = descriptor.filter(|_| attached.is_ok());
        drop(descriptor);
        let entry = self.connections.vacant_entry();
        let key = entry.key();
        connection.intake.set_recipient(connection.client.seat.take(key));
        connection.departure = None;
        connection.is_reading = true;
        match attached {
            Ok(conn) => {
                connection.link = Link::Socket(conn);
                entry.insert(connection);
                self.register(conn, key);
                // It may be in the middle of a burst.
                self.reactor.meter(conn);
                // The order to close may still be on its way, and no later command may run.
                match self.connections[key].client.gone.load(Relaxed) {
                    true => self.close(key, Flush::Little),
                    false => self.review(key),
                }
            }
            Err(error) => {
                log::debug!("A connection failed on its way to another core: {error}");
                self.end(connection);
            }
        }
    }

    /// Closes a connection, or passes the order on if it has moved.
    pub(super) fn close_by_mail(&mut self, client: Recipient, flush: Flush) {
        if let Some(key) = self.key_of(client) {
            self.close(key, flush);
        } else if let Some(client) = self.runtime.clients.get(client.id)
            && client.seat.is_elsewhere(self.index)
        {
            self.runtime.close(&client, flush);
        }
    }
}
