//! Closing a connection, and removing its traces from the shards.

use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::{CallerFlags, Context};
use pinion_net::Socket;

use super::connection::{Connection, Link};
use super::front::Front;
use crate::runtime::batch::Job;
use crate::runtime::clients::{Entry, Flush, Modes};
use crate::runtime::hub::{Runtime, RuntimeContext};

/// The most output that [`Flush::Little`] sends.
const LITTLE_BYTES: usize = 64 << 10;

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
            return self.runtime.clients.note(connection.client.id);
        }
        let connection = self.connections.remove(key);
        if let Link::Socket(conn) = connection.link {
            *connection.client.descriptor.lock() = None;
            self.reactor.close(conn, flush != Flush::Nothing);
        }
        self.end(connection);
    }

    /// Follows the closing of a connection's socket, if it had one.
    pub(super) fn end(&mut self, connection: Connection) {
        connection.client.gone.store(true, Relaxed);
        self.runtime.clients.note(connection.client.id);
        if let Link::Socket(_) = connection.link {
            self.runtime.cores[connection.placement.home].connections.fetch_sub(1, Relaxed);
        }
        let id = connection.client.id;
        self.runtime.hooks().clients.iter().for_each(|hook| hook.closed(id));
        self.forget(connection);
    }

    /// Gives a replica's socket to its own threads. Its client stays listed.
    pub(super) fn hand_over(&mut self, key: usize, socket: Socket) {
        let connection = self.connections.remove(key);
        let client = connection.client.clone();
        connection.report_activity(&self.runtime.clients, 0);
        self.runtime.cores[connection.placement.home].connections.fetch_sub(1, Relaxed);
        self.forget(connection);
        self.runtime.hooks().stream.adopt(client, socket);
    }

    /// The reactor closes the socket at its next turn, which is after this.
    fn forget(&mut self, connection: Connection) {
        let Connection { client, intake, block, mut entry, is_watched, .. } = connection;
        self.runtime.account.update(&mut entry, Entry::default());
        let (id, profile) = (client.id, intake.profile());
        let is_gone = client.gone.load(Relaxed);
        let unlist = move |runtime: &Runtime| {
            if is_gone {
                runtime.clients.remove(id);
            }
            if is_watched {
                runtime.departures.forget(id);
            }
        };
        let mut shards = intake.cursor.watched;
        if let Some(block) = block {
            shards |= block.shards;
            block.timer.into_iter().for_each(|timer| self.timers.cancel(timer));
        }
        let is_monitor = profile.modes.contains(Modes::MONITOR);
        let is_listening = is_monitor
            || profile.modes.contains(Modes::TRACKING)
            || profile.flags.contains(CallerFlags::SUBSCRIBED);
        if shards.is_empty() && !is_listening {
            return unlist(self.runtime);
        }
        if is_watched {
            self.runtime.departures.close(id);
        }
        let task = move |cx: &mut Context| {
            cx.end_wait(id, None);
            cx.unwatch(id);
            if is_listening {
                cx.stop_listening(&client);
            }
            unlist(cx.runtime());
        };
        self.jobs.push_back(match is_monitor {
            true => self.runtime.epoch_job(move |cx| task(cx)),
            false => Job::on(if is_listening { self.runtime.all_shards() } else { shards }, task),
        });
    }
}
