//! Giving the stream what batches have written, in the order of their release.

use pinion_cluster::replication::{Effects, Replicator};

use super::State;
use super::driver::drive;
use crate::features::replication::Replication;
use crate::runtime::{Batch, Outcome};

/// Adds a batch to the stream: a master's effects, or the bytes that a replica has applied. It goes
/// by the role in which the batch was planned, and precedes the batch's release actions.
#[inline]
pub fn record(replication: &Replication, batch: &Batch, outcome: &Outcome) {
    let view = &batch.rules.replication;
    let Outcome { effects, first_db, last_db, .. } = outcome;
    if view.has_backlog && !effects.is_empty() {
        let effects = Effects {
            bytes: effects,
            shared: effects.shared(),
            first_db: *first_db,
            last_db: *last_db,
        };
        grow(replication, |state| {
            state.replicator.handle_effects(effects);
            if view.is_guarded {
                state.unconfirmed.add_batch(state.replicator.history().offset(), batch.position());
            }
        });
    } else if view.is_replica {
        let relays = batch.shares.iter().filter(|share| !share.relayed.is_empty());
        for share in relays.filter(|share| !batch.is_withdrawn(share)) {
            grow(replication, |state| state.replicator.handle_relayed(&share.relayed));
        }
    }
    if batch.raises_epoch {
        let unrecorded = outcome.epoch_effects.filter(|_| !view.has_backlog);
        let (start, first_db) = unrecorded.unwrap_or((effects.len(), *last_db));
        let effects =
            Effects { bytes: &effects[start..], shared: None, first_db, last_db: *last_db };
        replication.state.lock().replicator.handle_epoch_effects(effects);
    }
}

/// As [`drive`], but reads no clock: the timer keeps the machine's time close enough. The runtime
/// has the senders woken once the journal is unlocked.
#[inline]
fn grow(replication: &Replication, append: impl FnOnce(&mut State)) {
    let mut state = replication.state.lock();
    append(&mut state);
    state.carry_out(replication);
}

/// Has the replicas say how far they are, unless they were asked after the latest write.
pub fn ask_for_acks(replication: &Replication) {
    drive(replication, Replicator::ask_for_acks);
}

/// Says that the data is not what the stream leads to, so that no next sync can be partial.
pub fn force_full_syncs(replication: &Replication) {
    drive(replication, Replicator::force_full_syncs);
}
