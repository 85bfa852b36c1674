//! The state of a reactor's connections, and the rules by which it changes.
//!
//! ```text
//! Open --close(flush)--> Flushing --output sent--> Lingering --peer's EOF--> Dropped
//!  |  \--close-------------------------(or an error, or a stalled peer)----> Dropped
//!  \--detach--> Detaching
//! ```
//!
//! A `Dropped` or `Detaching` connection leaves the table once the kernel no longer watches it.

mod encryption;
mod pulling;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{io, mem};

use bytes::Bytes;
use slab::Slab;

pub(crate) use self::pulling::SAMPLE_BYTES;
use crate::outbox::{Outbox, Spares};
use crate::{ConnId, Event, Socket};

const DEFAULT_STALL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Open,
    /// Sending the last output. Input is discarded, since the peer may not read until it has
    /// finished writing.
    Flushing,
    /// Discarding input until the peer closes. To close with input unread would send a reset,
    /// which destroys output that is still on its way.
    Lingering,
    Detaching,
    Dropped,
}

/// Whether the kernel is watching for something on a connection's behalf.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Watch {
    Off,
    On,
    Cancelling,
}

/// When to look at a closing connection again, and what it had left to deliver last time.
#[derive(Clone, Copy)]
struct StallCheck {
    at: Instant,
    left_bytes: usize,
}

pub(crate) struct Connection {
    pub socket: Socket,
    pub outbox: Outbox,
    pub input_watch: Watch,
    pub room_watch: Watch,
    /// Whether the receive that the kernel has takes only a sample.
    pub is_sampling: bool,
    /// How many more receives are to do that.
    samples_left: u8,
    /// The latest receive filled its buffer, and no other is under way.
    pub has_more: bool,
    /// A send was given to the kernel, and its result has not been recorded.
    pub sending: bool,
    phase: Phase,
    /// It is in the list of changed connections.
    changed: bool,
    reading: bool,
    input_ended: bool,
    /// Nothing more can be sent or received.
    failed: bool,
    closed_reported: bool,
    drain_wanted: bool,
    /// The last send found the socket full, and no room has been reported since.
    blocked: bool,
    /// The socket has been full since the outbox was last empty.
    congested: bool,
    stall_check: Option<StallCheck>,
    /// It counts in [`Lingering`].
    has_lingered: bool,
}

impl Connection {
    #[inline]
    pub fn wants_input(&self) -> bool {
        let wanted = match self.phase {
            Phase::Open => self.reading,
            Phase::Flushing | Phase::Lingering => true,
            Phase::Detaching => self.is_handshaking(),
            Phase::Dropped => false,
        };
        wanted && !self.is_deaf()
    }

    #[inline]
    fn is_deaf(&self) -> bool {
        self.input_ended || self.failed
    }

    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.outbox.len() + self.socket.session().map_or(0, |session| session.output.len())
    }

    #[inline]
    fn is_flushed(&self) -> bool {
        self.unsent_bytes() == 0 && !self.has_more_to_encrypt()
    }

    #[inline]
    fn discard_output(&mut self, spares: &mut Spares) {
        self.outbox.clear(spares);
        self.socket.session_mut().into_iter().for_each(|session| session.output.clear(spares));
    }

    #[inline]
    pub fn wants_room(&self) -> bool {
        self.congested && !self.outbox.is_empty()
    }

    #[inline]
    pub fn can_send(&self) -> bool {
        !self.blocked && !self.failed && !self.outbox.is_empty()
    }

    /// Whether something is left to do if the next send succeeds.
    #[inline]
    pub fn has_work_after_send(&self) -> bool {
        self.awaits_drain() || self.outbox.next().len() < self.outbox.len()
    }

    #[inline]
    fn awaits_drain(&self) -> bool {
        self.drain_wanted
            || self.congested
            || self.phase != Phase::Open
            || self.has_more_to_encrypt()
    }

    fn is_watched(&self) -> bool {
        self.input_watch != Watch::Off || self.room_watch != Watch::Off
    }

    fn left_bytes(&self) -> usize {
        self.unsent_bytes() + self.socket.undelivered_bytes()
    }

    /// Takes a closing connection as far as it can go.
    fn advance_close(&mut self, lingering: &mut Lingering) {
        if self.phase == Phase::Flushing && self.is_flushed() {
            self.failed |= self.socket.end_output().is_err();
            self.has_lingered = lingering.count < lingering.limit;
            self.phase = if self.has_lingered { Phase::Lingering } else { Phase::Dropped };
            lingering.count += usize::from(self.has_lingered);
        }
        if self.phase == Phase::Lingering && self.is_deaf() {
            self.phase = Phase::Dropped;
        }
    }

    /// The queue that the owner's output joins.
    #[inline]
    fn owners_outbox(&mut self) -> &mut Outbox {
        self.socket.session_mut().map_or(&mut self.outbox, |session| &mut session.output)
    }
}

/// The connections that linger. Each holds a descriptor that the owner no longer counts.
pub(crate) struct Lingering {
    count: usize,
    pub limit: usize,
}

/// What the connections hold that were closed and have output left to send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flushing {
    pub connections: usize,
    pub unsent_bytes: usize,
}

pub(crate) struct Connections {
    table: Slab<Connection>,
    /// Connections that the back end must look at in the next turn. May hold stale ids.
    changed: Vec<ConnId>,
    /// How many of the connections use TLS.
    encrypted_count: usize,
    pub spares: Spares,
    stall_checks: BTreeSet<(Instant, ConnId)>,
    pub stall_limit: Duration,
    pub lingering: Lingering,
}

/// What the reactor's owner asks for.
impl Connections {
    pub fn new() -> Self {
        Self {
            table: Slab::new(),
            changed: Vec::new(),
            encrypted_count: 0,
            spares: Spares::default(),
            stall_checks: BTreeSet::new(),
            stall_limit: DEFAULT_STALL_LIMIT,
            lingering: Lingering { count: 0, limit: usize::MAX },
        }
    }

    pub fn insert(&mut self, socket: Socket) -> ConnId {
        self.encrypted_count += usize::from(socket.session().is_some());
        let id = ConnId::from_index(self.table.insert(Connection {
            socket,
            outbox: Outbox::default(),
            input_watch: Watch::Off,
            room_watch: Watch::Off,
            is_sampling: false,
            samples_left: 0,
            has_more: false,
            sending: false,
            phase: Phase::Open,
            changed: false,
            reading: true,
            input_ended: false,
            failed: false,
            closed_reported: false,
            drain_wanted: false,
            blocked: false,
            congested: false,
            stall_check: None,
            has_lingered: false,
        }));
        self.change(id);
        id
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    #[inline]
    pub fn get(&self, id: ConnId) -> &Connection {
        &self.table[id.index()]
    }

    #[inline]
    pub fn get_mut(&mut self, id: ConnId) -> &mut Connection {
        &mut self.table[id.index()]
    }

    /// The connection, which the next turn will look at.
    #[inline]
    pub fn change(&mut self, id: ConnId) -> &mut Connection {
        let conn = &mut self.table[id.index()];
        if !mem::replace(&mut conn.changed, true) {
            self.changed.push(id);
        }
        conn
    }

    #[inline]
    pub fn output(&mut self, id: ConnId) -> &mut Vec<u8> {
        self.change(id);
        self.table[id.index()].owners_outbox().tail(&mut self.spares)
    }

    pub fn attach_output(&mut self, id: ConnId, bytes: Bytes) {
        self.change(id).owners_outbox().attach(bytes);
    }

    /// Every closing connection has a stall check, so only those are looked at.
    pub fn flushing(&self) -> impl Iterator<Item = ConnId> {
        let closing = self.stall_checks.iter().map(|&(_, id)| id);
        closing.filter(|&id| self.get(id).phase == Phase::Flushing)
    }

    pub fn notify_drained(&mut self, id: ConnId) {
        self.change(id).drain_wanted = true;
    }

    pub fn set_reading(&mut self, id: ConnId, on: bool) {
        self.change(id).reading = on;
    }

    pub fn close(&mut self, id: ConnId, flush: bool) {
        if flush {
            self.change(id).phase = Phase::Flushing;
            self.schedule_stall_check(id);
        } else {
            self.change(id).phase = Phase::Dropped;
            self.table[id.index()].discard_output(&mut self.spares);
        }
    }

    pub fn detach(&mut self, id: ConnId) {
        self.change(id).phase = Phase::Detaching;
    }
}

/// What a back end reports and asks.
impl Connections {
    #[inline]
    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Calls `visit` once for each changed connection. Changes that it makes wait for next time.
    #[inline]
    pub fn visit_changed(
        &mut self,
        mut visit: impl FnMut(&mut Self, ConnId) -> io::Result<()>,
    ) -> io::Result<()> {
        let count = self.changed.len();
        for position in 0..count {
            let id = self.changed[position];
            if self.table.get_mut(id.index()).is_some_and(|conn| mem::take(&mut conn.changed)) {
                visit(self, id)?;
            }
        }
        self.changed.drain(..count);
        Ok(())
    }

    /// Sends what it can with a system call of its own.
    #[inline]
    pub fn send_now(&mut self, id: ConnId) {
        let conn = self.get(id);
        if !conn.outbox.is_in_pieces() {
            return self.sent(id, conn.socket.send(conn.outbox.next()));
        }
        let pieces = conn.outbox.next_pieces();
        let offered_len = pieces.iter().map(|piece| piece.len()).sum();
        let result = conn.socket.send_pieces(&pieces);
        self.record_send(id, offered_len, result);
    }

    /// Records the result of sending the outbox's next bytes.
    #[inline]
    pub fn sent(&mut self, id: ConnId, result: io::Result<usize>) {
        self.record_send(id, self.get(id).outbox.next().len(), result);
    }

    #[inline]
    fn record_send(&mut self, id: ConnId, offered_len: usize, result: io::Result<usize>) {
        let count = match result {
            Ok(count) => count,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            Err(_) => return self.fail(id),
        };
        let conn = &mut self.table[id.index()];
        conn.blocked = count < offered_len;
        conn.outbox.consume(count, &mut self.spares);
        let revisit = conn.awaits_drain() || !conn.outbox.is_empty();
        conn.congested = (conn.congested || conn.blocked) && !conn.outbox.is_empty();
        if revisit {
            self.change(id);
        }
    }

    pub fn room_appeared(&mut self, id: ConnId) {
        self.change(id).blocked = false;
    }

    #[inline]
    pub fn received(&mut self, id: ConnId, bytes: &[u8], on_event: &mut impl FnMut(Event<'_>)) {
        let conn = self.get(id);
        if conn.socket.session().is_some() {
            self.decrypt(id, bytes, on_event);
        } else if matches!(conn.phase, Phase::Open | Phase::Detaching) && !conn.closed_reported {
            on_event(Event::Received { conn: id, bytes });
        }
    }

    pub fn input_ended(&mut self, id: ConnId) {
        self.change(id).input_ended = true;
    }

    pub fn fail(&mut self, id: ConnId) {
        self.change(id).failed = true;
    }

    /// Draws the consequences of a connection's state: reports what is due, moves a close along,
    /// and frees the id at the end. Returns the connection unless it is gone.
    #[inline]
    pub fn settle(
        &mut self,
        id: ConnId,
        on_event: &mut impl FnMut(Event<'_>),
    ) -> Option<&mut Connection> {
        let conn = self.table.get_mut(id.index())?;
        if conn.failed {
            conn.discard_output(&mut self.spares);
        } else if conn.outbox.is_empty() {
            conn.outbox.clear(&mut self.spares);
        }
        if conn.phase == Phase::Open {
            if conn.drain_wanted && conn.is_flushed() {
                conn.drain_wanted = false;
                on_event(Event::Drained { conn: id });
            }
            if conn.is_deaf() && !mem::replace(&mut conn.closed_reported, true) {
                on_event(Event::Closed { conn: id });
            }
        } else {
            conn.advance_close(&mut self.lingering);
            self.release_if_done(id, on_event);
        }
        self.table.get_mut(id.index())
    }

    /// Settles the changed connections, which stay changed.
    #[inline]
    pub fn settle_changed(&mut self, on_event: &mut impl FnMut(Event<'_>)) {
        for position in 0..self.changed.len() {
            self.settle(self.changed[position], on_event);
        }
    }

    fn release_if_done(&mut self, id: ConnId, on_event: &mut impl FnMut(Event<'_>)) {
        let conn = self.get(id);
        let is_leaving = conn.phase == Phase::Dropped
            || conn.phase == Phase::Detaching && !conn.is_handshaking();
        if !is_leaving || conn.is_watched() || !conn.is_flushed() {
            return;
        }
        let conn = self.remove(id);
        if conn.phase == Phase::Detaching {
            on_event(Event::Detached { conn: id, socket: conn.socket });
        }
    }

    /// Forgets a connection that the kernel does not watch.
    pub fn remove(&mut self, id: ConnId) -> Connection {
        self.cancel_stall_check(id);
        let conn = self.table.remove(id.index());
        self.lingering.count -= usize::from(conn.has_lingered);
        self.encrypted_count -= usize::from(conn.socket.session().is_some());
        conn
    }
}

/// Dropping closing connections whose peers have stopped reading.
impl Connections {
    /// Makes the checks that are due, and returns the time until the next.
    #[inline]
    pub fn check_stalls(&mut self) -> Option<Duration> {
        loop {
            let &(at, id) = self.stall_checks.first()?;
            if let Some(left) = at.checked_duration_since(Instant::now()) {
                return Some(left);
            }
            let last_left_bytes = self.cancel_stall_check(id).map(|check| check.left_bytes);
            if last_left_bytes == Some(self.get(id).left_bytes()) {
                self.close(id, false);
            } else {
                self.schedule_stall_check(id);
            }
        }
    }

    fn schedule_stall_check(&mut self, id: ConnId) {
        self.cancel_stall_check(id);
        let at = Instant::now() + self.stall_limit;
        let conn = self.get_mut(id);
        conn.stall_check = Some(StallCheck { at, left_bytes: conn.left_bytes() });
        self.stall_checks.insert((at, id));
    }

    fn cancel_stall_check(&mut self, id: ConnId) -> Option<StallCheck> {
        let check = self.get_mut(id).stall_check.take()?;
        self.stall_checks.remove(&(check.at, id));
        Some(check)
    }
}
