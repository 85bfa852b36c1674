//! Giving the stream what batches have written, in the order of their release.

use std::sync::mpsc;

use pinion_cluster::replication::{Effects, Position, Replicator};
use pinion_engine::Context;

use super::driver::drive;
use super::position;
use crate::batch::{Batch, Outcome};
use crate::host::ServerContext;
use crate::journal::after_release;
use crate::server::Server;

/// Adds a batch to the stream: a master's effects, or the bytes that a replica has applied. It goes
/// by the role in which the batch was planned, and precedes the batch's release actions.
#[inline]
pub fn record(server: &Server, batch: &Batch, outcome: &Outcome) {
    let view = &batch.rules.replication;
    let Outcome { effects, first_db, last_db, .. } = outcome;
    if view.has_backlog && !effects.is_empty() {
        let effects = Effects {
            bytes: effects,
            shared: effects.shared(),
            first_db: *first_db,
            last_db: *last_db,
        };
        grow(server, |replicator| replicator.handle_effects(effects));
    } else if view.is_replica {
        let relays = batch.shares.iter().filter(|share| !share.relayed.is_empty());
        for share in relays.filter(|share| !batch.is_withdrawn(share)) {
            grow(server, |replicator| replicator.handle_relayed(&share.relayed));
        }
    }
    if batch.raises_epoch {
        let unrecorded = outcome.epoch_effects.filter(|_| !view.has_backlog);
        let (start, first_db) = unrecorded.unwrap_or((effects.len(), *last_db));
        let effects =
            Effects { bytes: &effects[start..], shared: None, first_db, last_db: *last_db };
        server.replication.state.lock().replicator.handle_epoch_effects(effects);
    }
}

/// As [`drive`], but reads no clock: the timer keeps the machine's time close enough.
#[inline]
fn grow(server: &Server, append: impl FnOnce(&mut Replicator)) {
    let mut state = server.replication.state.lock();
    append(&mut state.replicator);
    state.carry_out(server);
    drop(state);
    server.replication.grown.notify_all();
}

/// Has the replicas say how far they are, unless they were asked after the latest write.
pub fn ask_for_acks(server: &Server) {
    drive(server, Replicator::ask_for_acks);
}

/// Says that the data is not what the stream leads to, so that no next sync can be partial.
pub fn force_full_syncs(server: &Server) {
    drive(server, Replicator::force_full_syncs);
}

/// The position at the end of a batch that is yet to be released.
pub struct PendingPosition(&'static Server, mpsc::Receiver<Option<Position>>);

impl PendingPosition {
    pub fn after_batch(cx: &mut Context) -> Self {
        let (sender, receiver) = mpsc::channel();
        after_release(cx, move |server| _ = sender.send(position(server)));
        Self(cx.server(), receiver)
    }

    /// Never call it from a core.
    pub fn wait(self) -> Option<Position> {
        let pending = self.1.recv().expect("a batch that has run is released")?;
        // Once the feed's core has run a later job, it has seen any failure before the position.
        self.0.run_epoch(|_| ());
        position(self.0).filter(|now| now.id == pending.id).map(|_| pending)
    }
}
