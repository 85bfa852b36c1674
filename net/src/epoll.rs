//! The epoll back end: level-triggered, with one read for each report of readiness.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;

use crate::connections::{Connection, Connections, SAMPLE_BYTES, Watch};
use crate::listeners::{Listeners, Listening};
use crate::{ConnId, Event, Listener, ListenerId, Waker};

const MAX_EVENTS_PER_TURN: usize = 256;
const MAX_ACCEPTS_PER_TURN: usize = 256;
const READ_BUFFER_BYTES: usize = 64 << 10;

// A connection's token is its index. These lie above every index.
const FIRST_LISTENER_TOKEN: u64 = 1 << 32;
const WAKER_TOKEN: u64 = u64::MAX;

pub(crate) struct Epoll {
    fd: OwnedFd,
    ready: Vec<epoll::Event>,
    buffer: Vec<u8>,
    listeners: Listeners,
    _waker: Waker,
}

impl Epoll {
    pub fn new(waker: Waker) -> io::Result<Self> {
        let fd = epoll::create(CreateFlags::CLOEXEC)?;
        let on_edges = EventFlags::IN | EventFlags::ET;
        epoll::add(&fd, waker.fd(), EventData::new_u64(WAKER_TOKEN), on_edges)?;
        let ready = Vec::with_capacity(MAX_EVENTS_PER_TURN);
        let (buffer, listeners) = (vec![0; READ_BUFFER_BYTES], Listeners::default());
        Ok(Self { fd, ready, buffer, listeners, _waker: waker })
    }

    pub fn listen(&mut self, listener: Listener) -> io::Result<ListenerId> {
        let id = self.listeners.insert(listener);
        self.watch_listeners().inspect_err(|_| self.unlisten(id)).map(|()| id)
    }

    pub fn unlisten(&mut self, id: ListenerId) {
        let Listening { listener, watched } = self.listeners.table.remove(id.0);
        if watched && let Err(error) = epoll::delete(&self.fd, &listener) {
            log::warn!("Cannot stop listening on {}: {error}", listener.local_address());
        }
    }

    /// Ends a pause in accepting that is over, or returns what is left of it.
    #[inline]
    pub fn check_pause(&mut self) -> Option<Duration> {
        self.listeners.check_pause()
    }

    /// Watches all listeners, or none while accepting is paused.
    fn watch_listeners(&mut self) -> io::Result<()> {
        let wanted = !self.listeners.is_paused();
        for (index, listening) in &mut self.listeners.table {
            if wanted && !listening.watched {
                let token = EventData::new_u64(FIRST_LISTENER_TOKEN + index as u64);
                epoll::add(&self.fd, &listening.listener, token, EventFlags::IN)?;
            } else if !wanted && listening.watched {
                epoll::delete(&self.fd, &listening.listener)?;
            }
            listening.watched = wanted;
        }
        Ok(())
    }

    /// Watches for what the connection wants. One that wants nothing leaves the set, where it
    /// would report a hang-up in every turn.
    pub fn watch_connection(&self, id: ConnId, conn: &mut Connection) -> io::Result<()> {
        let current = interest(conn.input_watch == Watch::On, conn.room_watch == Watch::On);
        let wanted = interest(conn.wants_input(), conn.wants_room());
        let token = EventData::new_u64(id.index() as u64);
        if wanted == current {
            return Ok(());
        } else if current.is_empty() {
            epoll::add(&self.fd, &conn.socket, token, wanted)?;
        } else if wanted.is_empty() {
            epoll::delete(&self.fd, &conn.socket)?;
        } else {
            epoll::modify(&self.fd, &conn.socket, token, wanted)?;
        }
        let watch = |flag| if wanted.contains(flag) { Watch::On } else { Watch::Off };
        conn.input_watch = watch(EventFlags::IN);
        conn.room_watch = watch(EventFlags::OUT);
        Ok(())
    }

    /// Sends, and brings the epoll set up to date.
    pub fn prepare(
        &mut self,
        connections: &mut Connections,
        on_event: &mut impl FnMut(Event<'_>),
    ) -> io::Result<()> {
        self.watch_listeners()?;
        connections.visit_changed(|connections, id| {
            if connections.get(id).can_send() {
                connections.send_now(id);
            }
            if let Some(conn) = connections.settle(id, on_event) {
                match self.watch_connection(id, conn) {
                    // Leaving the set may have been all that a close or detach was waiting for.
                    Ok(()) => drop(connections.settle(id, on_event)),
                    Err(_) => connections.fail(id),
                }
            }
            Ok(())
        })
    }

    pub fn wait(
        &mut self,
        connections: &mut Connections,
        timeout: Option<Duration>,
        on_event: &mut impl FnMut(Event<'_>),
    ) -> io::Result<()> {
        let timeout = timeout.map(Timespec::try_from).transpose().map_err(io::Error::other)?;
        self.ready.clear();
        match epoll::wait(&self.fd, spare_capacity(&mut self.ready), timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        for &epoll::Event { flags, data, .. } in &self.ready {
            match data.u64() {
                WAKER_TOKEN => {}
                token @ FIRST_LISTENER_TOKEN.. => {
                    let id = ListenerId((token - FIRST_LISTENER_TOKEN) as usize);
                    accept(&mut self.listeners, id, on_event);
                }
                token => {
                    let id = ConnId::from_index(token as usize);
                    serve(connections, id, flags, &mut self.buffer, on_event);
                }
            }
        }
        Ok(())
    }
}

fn interest(input: bool, room: bool) -> EventFlags {
    let mut flags = EventFlags::empty();
    flags.set(EventFlags::IN, input);
    flags.set(EventFlags::OUT, room);
    flags
}

fn accept(listeners: &mut Listeners, id: ListenerId, on_event: &mut impl FnMut(Event<'_>)) {
    for _ in 0..MAX_ACCEPTS_PER_TURN {
        match listeners.table[id.0].listener.accept() {
            Ok(socket) => on_event(Event::Accepted { listener: id, socket }),
            Err(error) => return listeners.accept_failed(&error),
        }
        listeners.accept_succeeded();
    }
}

fn serve(
    connections: &mut Connections,
    id: ConnId,
    ready: EventFlags,
    buffer: &mut [u8],
    on_event: &mut impl FnMut(Event<'_>),
) {
    let trouble = EventFlags::ERR | EventFlags::HUP;
    if ready.intersects(EventFlags::OUT | trouble) {
        connections.room_appeared(id);
    }
    let conn = connections.get(id);
    if ready.intersects(EventFlags::IN | trouble) && conn.wants_input() {
        let offered_len = if conn.is_metered() { SAMPLE_BYTES } else { buffer.len() };
        match conn.socket.receive(&mut buffer[..offered_len]) {
            Ok(0) => connections.input_ended(id),
            Ok(count) => {
                connections.get_mut(id).note_receive(count, offered_len);
                connections.received(id, &buffer[..count], on_event);
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(_) => connections.fail(id),
        }
    }
}
