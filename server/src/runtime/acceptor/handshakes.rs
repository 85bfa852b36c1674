//! New TLS connections stay with the acceptor until their handshakes are over. So no core spends
//! its time on signatures, and no client without a valid certificate ever reaches one.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::time::{Duration, Instant};

use pinion_net::{ConnId, Reactor, Socket};

use crate::os::tls;

const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Handshakes {
    deadlines: HashMap<ConnId, Instant>,
    by_deadline: BTreeSet<(Instant, ConnId)>,
}

impl Handshakes {
    pub fn count(&self) -> usize {
        self.deadlines.len()
    }

    /// The reactor hands the socket back when the handshake is over, for [`Self::finish`].
    pub fn begin(&mut self, reactor: &mut Reactor, socket: Socket) -> io::Result<()> {
        let (conn, deadline) = (reactor.attach(socket)?, Instant::now() + TIME_LIMIT);
        reactor.detach(conn);
        self.deadlines.insert(conn, deadline);
        self.by_deadline.insert((deadline, conn));
        Ok(())
    }

    /// Returns the socket if its handshake has succeeded.
    pub fn finish(&mut self, conn: ConnId, socket: Socket) -> Option<Socket> {
        self.by_deadline.remove(&(self.deadlines.remove(&conn)?, conn));
        (!tls::report_failure(&socket) && !socket.session()?.is_handshaking()).then_some(socket)
    }

    /// Closes the connections that are late, and returns the time until the next one will be.
    pub fn expire(&mut self, reactor: &mut Reactor) -> Option<Duration> {
        loop {
            let &(deadline, conn) = self.by_deadline.first()?;
            if let Some(left) = deadline.checked_duration_since(Instant::now()) {
                return Some(left);
            }
            self.by_deadline.pop_first();
            self.deadlines.remove(&conn);
            log::debug!("A TLS handshake took too long");
            reactor.close(conn, false);
        }
    }
}
