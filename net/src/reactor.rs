//! The reactor's public face, and the order of a turn.

use std::ops::{Deref, DerefMut};
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;

use crate::connections::{Connections, Flushing};
use crate::epoll::Epoll;
use crate::uring::Uring;
use crate::{ConnId, Event, Listener, ListenerId, Socket, Waker};

/// Longer waits end early, which keeps every timeout within what the kernel takes.
const MAX_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

/// The kernel interface behind a reactor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    IoUring,
    /// io_uring for each reactor that can have a ring, and epoll for the others. Rings may count as
    /// locked memory, so that one has worked says nothing of the next.
    PreferIoUring,
    Epoll,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::IoUring | Self::PreferIoUring => "io_uring",
            Self::Epoll => "epoll",
        })
    }
}

enum Driver {
    Uring(Box<Uring>),
    Epoll(Epoll),
}

/// The sockets of one thread. It must be made on the thread that uses it.
///
/// A method that takes an id may panic if the id has been closed or was never given out.
pub struct Reactor {
    // Declared first, so that the kernel lets go of the sockets before they are dropped.
    driver: Driver,
    connections: Connections,
}

impl Reactor {
    pub fn new(backend: Backend, waker: Waker) -> io::Result<Self> {
        let driver = match backend {
            Backend::IoUring => Driver::Uring(Box::new(Uring::new(waker)?)),
            Backend::PreferIoUring => match Uring::new(waker.clone()) {
                Ok(ring) => Driver::Uring(Box::new(ring)),
                Err(error) => {
                    log::warn!("A thread uses epoll, since it can have no ring: {error}");
                    Driver::Epoll(Epoll::new(waker)?)
                }
            },
            Backend::Epoll => Driver::Epoll(Epoll::new(waker)?),
        };
        Ok(Self { driver, connections: Connections::new() })
    }

    /// Takes a socket over and starts reading from it.
    pub fn attach(&mut self, socket: Socket) -> io::Result<ConnId> {
        let id = self.connections.insert(socket);
        if let Driver::Epoll(epoll) = &self.driver
            && let Err(error) = epoll.watch_connection(id, self.connections.get_mut(id))
        {
            self.connections.remove(id);
            return Err(error);
        }
        Ok(id)
    }

    /// The connection's socket, for its addresses and options.
    pub fn socket(&self, conn: ConnId) -> &Socket {
        &self.connections.get(conn).socket
    }

    /// The number of connections, including those that are still being closed or detached.
    pub fn connection_count(&self) -> usize {
        self.connections.len()
    }

    /// A buffer to append output to, which the next turn starts to send. It may hold some of the
    /// earlier output, which must be left as it is.
    #[inline]
    pub fn output(&mut self, conn: ConnId) -> &mut Vec<u8> {
        self.connections.output(conn)
    }

    /// Appends output without copying it.
    pub fn attach_output(&mut self, conn: ConnId, bytes: Bytes) {
        self.connections.attach_output(conn, bytes);
    }

    /// The bytes of output that the kernel has not taken yet.
    #[inline]
    pub fn unsent(&self, conn: ConnId) -> usize {
        self.connections.get(conn).unsent_bytes()
    }

    /// The memory of the empty output buffers that are kept for reuse.
    pub fn spare_bytes(&self) -> usize {
        self.connections.spares.capacity_bytes()
    }

    /// Frees those buffers, and the pages of the ones that input arrives in.
    pub fn release_buffers(&mut self) {
        self.connections.spares = Default::default();
        if let Driver::Uring(uring) = &mut self.driver {
            uring.release_buffers();
        }
    }

    /// Whether a turn takes at most 1 MiB of input in place of 4, and touches no more memory for it.
    /// It has no effect with epoll, where all connections share one buffer.
    pub fn set_frugal(&mut self, is_frugal: bool) {
        if let Driver::Uring(uring) = &mut self.driver {
            uring.set_frugal(is_frugal);
        }
    }

    /// For the next few receives, a turn takes only a little of the connection's input. The rest
    /// waits in the kernel, for [`Self::pull`] or for later turns.
    pub fn meter(&mut self, conn: ConnId) {
        self.connections.change(conn).meter();
    }

    /// Whether [`Self::pull`] is likely to get something.
    #[inline]
    pub fn can_pull(&self, conn: ConnId) -> bool {
        self.connections.get(conn).can_pull()
    }

    /// Appends input that follows all that has been reported, if [`Self::can_pull`]: up to `max_len`
    /// bytes, or under TLS what so many decrypt to. It works while reading is off too.
    pub fn pull(&mut self, conn: ConnId, input: &mut Vec<u8>, max_len: usize) {
        self.connections.pull(conn, input, max_len);
    }

    /// Asks for one [`Event::Drained`] as soon as no output is left.
    pub fn notify_drained(&mut self, conn: ConnId) {
        self.connections.notify_drained(conn);
    }

    /// Treats the connection as failed: its output, present and future, is discarded.
    pub fn abandon_output(&mut self, conn: ConnId) {
        self.connections.fail(conn);
    }

    /// Stops or resumes reading. Input that was already read may still be delivered. While
    /// reading is off, the peer's end of input goes unnoticed too.
    pub fn set_reading(&mut self, conn: ConnId, on: bool) {
        self.connections.set_reading(conn, on);
    }

    /// Closes the connection during the next turns, and reports nothing more about it. With
    /// `flush` the peer first gets all output, unless it stalls.
    pub fn close(&mut self, conn: ConnId, flush: bool) {
        self.connections.close(conn, flush);
    }

    /// The connections that were closed with `flush` and are not done with that.
    pub fn flushing(&self) -> Flushing {
        self.connections.flushing().fold(Flushing::default(), |sum, conn| Flushing {
            connections: sum.connections + 1,
            unsent_bytes: sum.unsent_bytes + self.unsent(conn),
        })
    }

    /// Drops those connections, with their output.
    pub fn abort_flushing(&mut self) {
        Vec::from_iter(self.connections.flushing())
            .into_iter()
            .for_each(|it| self.close(it, false));
    }

    /// Sets how many connections that have sent all their output may wait for the peer to close
    /// first. Further ones close at once, which can cost a peer that is still sending its last
    /// replies. There is no limit by default.
    pub fn set_linger_limit(&mut self, count: usize) {
        self.connections.lingering.limit = count;
    }

    /// Sets how long the peer of a closing connection may take no output before it is dropped:
    /// between once and twice `limit`, which is five seconds by default.
    pub fn set_stall_limit(&mut self, limit: Duration) {
        self.connections.stall_limit = limit;
    }

    /// Sends all output, stops reading, and hands the socket back in [`Event::Detached`]. Input
    /// is either delivered before that or left in the socket, as is its end. `close` abandons a
    /// detach whose peer does not read.
    ///
    /// A TLS handshake that is under way is first taken to its end, which may be a failure.
    pub fn detach(&mut self, conn: ConnId) {
        self.connections.detach(conn);
    }

    /// Sends output, waits for an event, a wake-up or the timeout, and delivers what is ready.
    /// `None` waits for ever, and zero not at all.
    ///
    /// A turn may return early with nothing to report: after a signal, or a step of a long send
    /// or of a close. After an error the reactor is of no further use.
    pub fn turn(
        &mut self,
        timeout: Option<Duration>,
        mut on_event: impl FnMut(Event<'_>),
    ) -> io::Result<()> {
        let Self { driver, connections } = self;
        let pause = if let Driver::Epoll(epoll) = driver { epoll.check_pause() } else { None };
        let limits = [timeout, connections.check_stalls(), pause];
        let mut timeout = limits.into_iter().flatten().min().map(|limit| limit.min(MAX_WAIT));

        let mut reported = false;
        let mut report = |event: Event<'_>| {
            reported = true;
            on_event(event);
        };
        let count_before = connections.len();
        connections.encrypt_changed(&mut report);
        match driver {
            Driver::Uring(uring) => uring.prepare(connections, &mut report)?,
            Driver::Epoll(epoll) => epoll.prepare(connections, &mut report)?,
        }
        if reported || connections.has_changes() || connections.len() < count_before {
            timeout = Some(Duration::ZERO);
        }
        match driver {
            Driver::Uring(uring) => uring.wait(connections, timeout, &mut on_event)?,
            Driver::Epoll(epoll) => epoll.wait(connections, timeout, &mut on_event)?,
        }
        connections.settle_changed(&mut on_event);
        Ok(())
    }
}

/// A reactor that can also listen. It always uses epoll: a ring outlives a killed process for a
/// moment, and a listener in it would keep its address from the process's successor.
pub struct ListeningReactor(Reactor);

impl ListeningReactor {
    pub fn new(waker: Waker) -> io::Result<Self> {
        Reactor::new(Backend::Epoll, waker).map(Self)
    }

    /// Starts reporting the listener's connections as [`Event::Accepted`].
    pub fn listen(&mut self, listener: Listener) -> io::Result<ListenerId> {
        self.epoll().listen(listener)
    }

    /// Closes a listener. Its address is free on return.
    pub fn unlisten(&mut self, id: ListenerId) {
        self.epoll().unlisten(id);
    }

    fn epoll(&mut self) -> &mut Epoll {
        let Driver::Epoll(epoll) = &mut self.0.driver else { unreachable!("it was made on epoll") };
        epoll
    }
}

impl Deref for ListeningReactor {
    type Target = Reactor;

    fn deref(&self) -> &Reactor {
        &self.0
    }
}

impl DerefMut for ListeningReactor {
    fn deref_mut(&mut self) -> &mut Reactor {
        &mut self.0
    }
}
