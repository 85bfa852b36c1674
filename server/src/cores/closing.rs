//! Closing a connection, and removing its traces from the shards.

use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::{CallerFlags, Context};
use pinion_net::Socket;

use super::account::Entry;
use super::connection::{Connection, Link};
use super::front::Front;
use crate::client::Modes;
use crate::host::ServerContext;
use crate::job::Job;
use crate::server::Server;
use crate::{admin, replication, waits};

/// The most output that [`Flush::Little`] sends.
const LITTLE_BYTES: usize = 64 << 10;

/// What becomes of the output of a connection that is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flush {
    Nothing,
    /// The last few replies are sent, and a backlog is dropped. For a close that the peer has not
    /// asked for, which is often meant to free that memory.
    Little,
    All,
}

impl Front {
    /// Closes a connection, once it has no share in flight and no output behind a fence that is to
    /// be sent. Of several calls, the one that sends least holds.
    pub(super) fn close(&mut self, key: usize, flush: Flush) {
        let connection = &mut self.connections[key];
        let mut flush = connection.closing.map_or(flush, |earlier| earlier.min(flush));
        if let Link::Socket(conn) = connection.link
            && flush == Flush::Little
            && self.reactor.unsent(conn) + connection.held.output_bytes() > LITTLE_BYTES
        {
            flush = Flush::Nothing;
        }
        connection.closing = Some(flush);
        connection.client.gone.store(true, Relaxed);
        if connection.in_flight || flush != Flush::Nothing && !connection.held.is_empty() {
            return;
        }
        let connection = self.connections.remove(key);
        if let Link::Socket(conn) = connection.link {
            *connection.client.descriptor.lock() = None;
            self.reactor.close(conn, flush != Flush::Nothing);
            self.server.cores[self.index].connections.fetch_sub(1, Relaxed);
        }
        replication::forget_client(self.server, connection.client.recipient.id);
        self.forget(connection);
    }

    /// Gives a replica's socket to its own threads. Its client stays listed.
    pub(super) fn hand_over(&mut self, key: usize, socket: Socket) {
        let connection = self.connections.remove(key);
        let client = connection.client.clone();
        connection.report_activity(0);
        self.server.cores[self.index].connections.fetch_sub(1, Relaxed);
        self.forget(connection);
        replication::adopt(self.server, client, socket);
    }

    /// The reactor closes the socket at its next turn, which is after this.
    fn forget(&mut self, connection: Connection) {
        let Connection { client, intake, block, mut entry, is_watched, .. } = connection;
        self.server.account.update(&mut entry, Entry::default());
        let (id, profile) = (client.recipient.id, intake.profile());
        let is_gone = client.gone.load(Relaxed);
        let unlist = move |server: &Server| {
            if is_gone {
                server.clients.remove(id);
            }
            if is_watched {
                server.departures.forget(id);
            }
        };
        let mut shards = intake.progress.watched;
        if let Some(block) = block {
            shards |= block.shards;
            block.timer.into_iter().for_each(|timer| self.timers.cancel(timer));
        }
        let is_monitor = profile.modes.contains(Modes::MONITOR);
        let is_listening = is_monitor
            || profile.modes.contains(Modes::TRACKING)
            || profile.flags.contains(CallerFlags::SUBSCRIBED);
        if shards.is_empty() && !is_listening {
            return unlist(self.server);
        }
        if is_watched {
            self.server.departures.close(id);
        }
        let task = move |cx: &mut Context| {
            waits::end(cx, id, None);
            cx.unwatch(id);
            if is_listening {
                admin::forget_client(cx, &client);
            }
            unlist(cx.server());
        };
        self.jobs.push_back(match is_monitor {
            true => Job::epoch(self.server.cores.len(), task),
            false => Job::on(if is_listening { self.server.all_shards() } else { shards }, task),
        });
    }
}
