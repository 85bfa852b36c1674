//! What the runtime and storage call. They lie below replication, and know it only by these traits.

use std::sync::{Arc, mpsc};

use pinion_engine::{ClientId, Context, Error};
use pinion_net::Socket;

use super::{
    LinkState, Replication, identity, polls, position, queries, roster, sending, stream, waits,
};
use crate::features::storage::{Follower, PendingPosition};
use crate::runtime::{Batch, Client, ClientHook, Outcome, StreamHook, after_release};

impl StreamHook for Replication {
    fn take_batch(&self, batch: &Batch, outcome: &Outcome) {
        stream::record(self, batch, outcome);
    }

    fn flush(&self, is_guarded: bool) {
        if is_guarded {
            sending::flush(self);
        } else {
            self.grown.notify_all();
        }
    }

    fn log_failed(&self) {
        identity::follow_log(self, true);
    }

    fn outage_error(&self) -> Error {
        roster::outage_error(self)
    }

    fn replica_count(&self) -> usize {
        queries::replica_count(self)
    }

    fn adopt(&'static self, client: Arc<Client>, socket: Socket) {
        let first_poll = self.state.lock().first_polls.remove(&client.id);
        match first_poll {
            Some(text) => polls::adopt(self, client, socket, text),
            None => sending::adopt(self, client, socket),
        }
    }
}

impl ClientHook for Replication {
    fn killed(&self, client: ClientId) {
        queries::disconnect(self, client);
    }

    fn closed(&self, client: ClientId) {
        let state = &mut *self.state.lock();
        state.introductions.remove(&client);
        state.first_polls.remove(&client);
    }

    fn end_wait(&self, cx: &mut Context, client: ClientId, error: Option<&Error>) -> bool {
        waits::end(cx, client, error)
    }
}

impl Follower for Replication {
    fn position_after_batch(&'static self, cx: &mut Context) -> PendingPosition {
        let (sender, receiver) = mpsc::channel();
        after_release(cx, move || _ = sender.send(position(self)));
        Box::new(move || {
            let pending = receiver.recv().expect("a batch that has run is released")?;
            // Once the feed's core has run a later job, it has seen any failure before the position.
            self.runtime.run_epoch(|_| ());
            position(self).filter(|now| now.id == pending.id).map(|_| pending)
        })
    }

    fn is_syncing(&self) -> bool {
        queries::status(self).link == LinkState::Sync
    }

    fn log_advanced(&self) {
        identity::follow_log(self, false);
        waits::review(self);
    }

    fn log_switched(&self) {
        identity::follow_log(self, false);
    }

    fn log_ended(&self, cx: &mut Context) {
        waits::end_log_waits(cx);
    }
}
