//! Where a replica's data stands in its master's stream, as each record of the log is placed.
//!
//! A record that says so lets a replica that was killed go on with a partial sync. The stream itself
//! counts a batch only at its release, which is too late for that. A record with no position is
//! always safe: it costs a full sync.

use pinion_persistence::log::StreamPosition;

use super::{Action, Batch, Call, Share};

impl Batch {
    /// Moves `relayed` past the master's bytes in this batch, and returns it if the batch has any.
    pub fn advance_relay(&self, relayed: &mut Option<StreamPosition>) -> Option<StreamPosition> {
        let is_relayed = |share: &&Share| !share.relayed.is_empty() && !self.is_withdrawn(share);
        let share = self.shares.iter().find(is_relayed)?;
        let last = self.ops[share.ops.clone()].last()?;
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
        (!may_leave_db && !self.may_have_failed()).then_some(*position)
    }

    /// Whether a reply may be an error, or hold one. The data may then have left the stream, which
    /// the feed finds out only after the record is written, and before it plans any more.
    fn may_have_failed(&self) -> bool {
        self.shards.iter().any(|shard| {
            let replies = &self.parts[shard].lock().replies.bytes;
            replies.contains(&b'-')
                && replies.split(|&byte| byte == b'\n').any(|it| it.starts_with(b"-"))
        })
    }
}
