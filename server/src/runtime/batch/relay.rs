//! Where a replica's data stands in its master's stream, as each record of the log is placed.
//!
//! A record that says so lets a replica that was killed go on with a partial sync. The stream itself
//! counts a batch only at its release, which is too late for that. A record with no position is
//! always safe: it costs a full sync.

use pinion_persistence::log::StreamPosition;

use super::{Action, Batch, Call, Join, Share};

impl Batch {
    /// Moves `relayed` past the master's bytes in this batch, and returns it if the batch has any.
    /// It ends the count at a request that was refused, since the data then leaves the stream.
    pub fn advance_relay(&self, relayed: &mut Option<StreamPosition>) -> Option<StreamPosition> {
        let is_relayed = |share: &&Share| !share.relayed.is_empty() && !self.is_withdrawn(share);
        let share = self.shares.iter().find(is_relayed)?;
        let ops = &self.ops[share.ops.clone()];
        let last = ops.last()?;
        // A refusal ends its share.
        if matches!(last.action, Action::Job(_)) && last.join == Join::Whole {
            *relayed = None;
        }
        let position = relayed.as_mut()?;
        position.offset += share.relayed.len() as u64;
        position.db = self.senders[last.sender as usize].caller.db as u32;
        let selects = |call: &Call| call.command.name == "select";
        let may_leave_db = match &last.action {
            Action::Call(call) | Action::Guarded(call, _) => selects(call),
            Action::Transaction(calls, _) => {
                self.queued[calls.start as usize..calls.end as usize].iter().any(selects)
            }
            _ => false,
        };
        (!may_leave_db).then_some(*position)
    }
}
