//! A master that restarts without its data, too quickly to be failed over.
//!
//! Its replicas would copy the emptiness. So it serves neither them nor clients, and reports its own
//! failure, which makes a replica of any make stand for election.

use super::wire::Body;
use super::{Node, Ranges};

const REPORT_PERIOD_MS: u64 = 1000;
/// With four node timeouts, enough for a Redis replica's second bid.
const EXTRA_PATIENCE_MS: u64 = 5000;

#[derive(Clone, Copy)]
pub(super) enum Handover {
    /// The data is still being loaded.
    Undecided,
    Waiting {
        since_ms: u64,
        reported_ms: u64,
    },
}

impl Node {
    /// Takes the slots in which the host found keys when it started, but for partial copies. Call it
    /// after [`Node::restore_ledger`], and after an [`Node::exchange`] with the restored replicator.
    pub fn data_loaded(&mut self, occupied: &Ranges) {
        self.weigh_deferred_claims();
        if self.handover.take().is_some() {
            let waiting = Handover::Waiting { since_ms: self.now_ms, reported_ms: 0 };
            self.handover = occupied.is_empty().then_some(waiting);
            self.has_new_duties = true;
        }
        if !self.me().is_master() {
            return;
        }
        self.needs_recovery = true;
        self.has_new_duties = true;
        let imported: Ranges = self.marks.importing.keys().copied().collect();
        let stray = occupied.without(&self.me().slots).without(&imported);
        let unassigned =
            self.members.voters().fold(stray.clone(), |left, m| left.without(&m.slots));
        self.assign(&unassigned, Some(self.id));
        let foreign = stray.without(&unassigned);
        if !foreign.is_empty() {
            log::warn!("Dropping the keys of slots that other nodes own:{foreign}");
            self.lost_slots = self.lost_slots.with(&foreign);
        }
    }

    pub(super) fn tend_handover(&mut self) {
        let Some(Handover::Waiting { mut since_ms, mut reported_ms }) = self.handover else {
            return;
        };
        // The roster decides in its place, and has no limit to its patience.
        if self.me().tenure.is_guarded() {
            self.handover = None;
            self.has_new_duties = true;
            return;
        }
        let has_heir = self.candidates_for(self.id).any(|replica| replica.offset > 0);
        let may_have_heir =
            has_heir || self.candidates_for(self.id).any(|replica| replica.heard_ms == 0);
        let patience_ms = 4 * self.settings.node_timeout_ms + EXTRA_PATIENCE_MS;
        if self.is_in_minority() {
            since_ms = self.now_ms;
        } else if !may_have_heir || !self.me().is_voter() || self.now_ms - since_ms > patience_ms {
            log::warn!("I started with no data, and no replica takes over: serving as I am");
            self.handover = None;
            self.has_new_duties = true;
            return;
        } else if has_heir && self.now_ms >= reported_ms + REPORT_PERIOD_MS {
            log::warn!("I started with no data: asking a replica to take over");
            reported_ms = self.now_ms;
            self.send_where(Body::Fail(self.id), |_| true);
        }
        self.handover = Some(Handover::Waiting { since_ms, reported_ms });
    }
}
