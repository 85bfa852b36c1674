//! The io_uring back end: one system call for each turn, which sends, waits and receives.
//!
//! Receives are multishot. Sends never wait in the kernel and complete silently
//! unless they fall short. So a reply costs no completion and cannot end the wait, and the kernel
//! holds no output buffer between turns. A connection whose socket is full polls for room.
//!
//! A multishot receive takes all that its socket has. So a metered connection has single receives,
//! and one that is stopped or meets a flood is metered from then on.
#![allow(unsafe_code)]

mod buffers;
mod ring;

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::time::Duration;
use std::{io, mem};

use self::buffers::BUFFER_COUNT;
use self::ring::{Completion, Kind, Ring, Token};
use crate::connections::{Connection, Connections, SAMPLE_BYTES, Watch};
use crate::outbox::MAX_SPARE_BYTES;
use crate::{ConnId, Event, Waker};

pub(crate) struct Uring {
    ring: Ring,
    waker: Waker,
    waker_watched: bool,
    /// Connections with a send in this turn.
    sending: Vec<ConnId>,
    /// The memory of their outboxes, which is not released until the wait is over.
    sending_capacity_bytes: usize,
    /// One of the sends leaves work behind, so this turn must not wait.
    hurry: bool,
    /// Connections whose receive ended for want of a buffer, in the order they will get one.
    starved: VecDeque<ConnId>,
    /// The input of the latest turn.
    received_bytes: usize,
    /// Stays set if a turn fails or panics, when queued sends may point to freed memory.
    mid_turn: bool,
}

impl Uring {
    pub fn new(waker: Waker) -> io::Result<Self> {
        Ok(Self {
            ring: Ring::new()?,
            waker,
            waker_watched: false,
            sending: Vec::new(),
            sending_capacity_bytes: 0,
            hurry: false,
            starved: VecDeque::new(),
            received_bytes: 0,
            mid_turn: false,
        })
    }

    /// Every turn consumes all that it receives, so between turns no buffer holds input.
    pub fn release_buffers(&mut self) {
        self.ring.buffers.release_pages();
    }

    pub fn set_frugal(&mut self, is_frugal: bool) {
        self.ring.buffers.set_frugal(is_frugal);
    }

    /// Queues the sends, and the operations that start or stop watching something. Nothing may
    /// touch an outbox between this and [`Uring::wait`].
    pub fn prepare(
        &mut self,
        connections: &mut Connections,
        on_event: &mut impl FnMut(Event<'_>),
    ) -> io::Result<()> {
        if mem::replace(&mut self.mid_turn, true) {
            return Err(io::Error::other("an earlier turn has failed"));
        }
        if !mem::replace(&mut self.waker_watched, true) {
            self.ring.poll(Token(Kind::Wake, 0), self.waker.fd(), libc::POLLIN)?;
        }
        self.resume_starved(connections)?;
        connections.visit_changed(|connections, id| {
            // Output in pieces is long, so a system call of its own adds little to its cost.
            let conn = connections.get(id);
            let is_sent = conn.outbox.is_in_pieces() && conn.can_send();
            if is_sent {
                connections.send_now(id);
            }
            let Some(conn) = connections.settle(id, on_event) else { return Ok(()) };
            if !is_sent {
                self.send(id, conn)?;
            }
            self.watch(id, conn)
        })
    }

    /// Restarts as many starved receives as there are buffers. To restart them all would make
    /// each turn fail once for every connection beyond that number.
    fn resume_starved(&mut self, connections: &mut Connections) -> io::Result<()> {
        // A turn that ran out of buffers with this much input met a flood, and not many small requests.
        let count = usize::from(BUFFER_COUNT);
        let is_flood =
            mem::take(&mut self.received_bytes) >= count * self.ring.buffers.len_of(0) / 2;
        for _ in 0..count {
            let Some(id) = self.starved.pop_front() else { return Ok(()) };
            let conn = connections.change(id);
            conn.input_watch = Watch::Off;
            if is_flood {
                conn.meter();
            }
            self.watch(id, conn)?;
        }
        self.hurry = true;
        Ok(())
    }

    #[inline]
    fn send(&mut self, id: ConnId, conn: &mut Connection) -> io::Result<()> {
        if !conn.can_send() {
            return Ok(());
        }
        conn.sending = true;
        self.sending.push(id);
        self.sending_capacity_bytes += conn.outbox.capacity_bytes();
        self.hurry |= conn.has_work_after_send();
        let token = Token(Kind::Send, id.index());
        // SAFETY: a connection is visited once in a turn, so its outbox is next touched after
        // `wait` has run the ring. If the turn ends before that, `mid_turn` bars the ring's use.
        unsafe { self.ring.send(token, conn.socket.as_fd(), conn.outbox.next()) }
    }

    #[inline]
    fn watch(&mut self, id: ConnId, conn: &mut Connection) -> io::Result<()> {
        let (receive, room) = (Token(Kind::Receive, id.index()), Token(Kind::Room, id.index()));
        let (wants_input, wants_room) = (conn.wants_input(), conn.wants_room());
        let takes_too_much =
            conn.input_watch == Watch::On && conn.is_metered() && !conn.is_sampling;
        if self.follow(receive, &mut conn.input_watch, wants_input && !takes_too_much)? {
            conn.is_sampling = conn.is_metered();
            conn.has_more = false;
            match conn.is_sampling {
                true => self.ring.receive_once(receive, conn.socket.as_fd(), SAMPLE_BYTES)?,
                false => self.ring.receive(receive, conn.socket.as_fd())?,
            }
        }
        if self.follow(room, &mut conn.room_watch, wants_room)? {
            self.ring.poll(room, conn.socket.as_fd(), libc::POLLOUT)?;
        }
        Ok(())
    }

    /// Cancels an operation that is no longer wanted. Returns whether one must be started.
    #[inline]
    fn follow(&mut self, token: Token, watch: &mut Watch, wanted: bool) -> io::Result<bool> {
        let start = wanted && *watch == Watch::Off;
        if start {
            *watch = Watch::On;
        } else if !wanted && *watch == Watch::On {
            *watch = Watch::Cancelling;
            self.ring.cancel(token)?;
        }
        Ok(start)
    }

    pub fn wait(
        &mut self,
        connections: &mut Connections,
        timeout: Option<Duration>,
        on_event: &mut impl FnMut(Event<'_>),
    ) -> io::Result<()> {
        let holds_much = mem::take(&mut self.sending_capacity_bytes) > MAX_SPARE_BYTES;
        let hurry = mem::take(&mut self.hurry) || holds_much;
        self.ring.run(if hurry { Some(Duration::ZERO) } else { timeout })?;

        while let Some(done) = self.ring.completions.pop_front() {
            let Token(kind, index) = done.token;
            let id = ConnId::from_index(index);
            match kind {
                Kind::Receive => self.received(connections, id, &done, on_event),
                Kind::Send => {
                    connections.get_mut(id).sending = false;
                    connections.sent(id, done.result());
                }
                Kind::Room => room_reported(connections, id, &done),
                Kind::Wake => self.waker_watched = !done.is_last,
                // Its target had already ended, and reports that itself.
                Kind::Cancel => {}
            }
        }
        self.ring.buffers.publish();

        for id in self.sending.drain(..) {
            let conn = connections.get_mut(id);
            if mem::take(&mut conn.sending) {
                let count = conn.outbox.next().len();
                connections.sent(id, Ok(count));
            }
        }
        self.mid_turn = false;
        Ok(())
    }

    #[inline]
    fn received(
        &mut self,
        connections: &mut Connections,
        id: ConnId,
        done: &Completion,
        on_event: &mut impl FnMut(Event<'_>),
    ) {
        let result = done.result();
        if let Some(buffer) = done.buffer {
            let count = *result.as_ref().unwrap_or(&0);
            self.received_bytes += count;
            self.ring.buffers.consume(buffer, count, |bytes| {
                if !bytes.is_empty() {
                    connections.received(id, bytes, on_event);
                }
            });
        }
        match result.map_err(|error| error.raw_os_error()) {
            Ok(0) => connections.input_ended(id),
            Ok(count) if done.is_last => connections.get_mut(id).note_receive(count, SAMPLE_BYTES),
            Ok(_) => {}
            Err(Some(libc::ECANCELED)) => connections.get_mut(id).meter(),
            // It counts as watched while it waits, which keeps its id from being reused.
            Err(Some(libc::ENOBUFS)) => return self.starved.push_back(id),
            Err(_) => connections.fail(id),
        }
        if done.is_last {
            connections.change(id).input_watch = Watch::Off;
        }
    }
}

fn room_reported(connections: &mut Connections, id: ConnId, done: &Completion) {
    connections.room_appeared(id);
    if done.is_last {
        connections.change(id).room_watch = Watch::Off;
    }
}
