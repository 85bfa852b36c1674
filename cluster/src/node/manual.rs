//! CLUSTER FAILOVER.
//!
//! In the default form the master pauses writes and gives its final offset. The replica stands for
//! election once it has reached that offset, so nothing is lost. The pause lasts twice as long as
//! the replica may try, so no write is taken while the replica can still win.
//!
//! In a guarded shard the replica then claims, as it does after a failure, so FORCE loses nothing
//! either, and fails unless it is a member. TAKEOVER resets the roster.

use super::office::Order;
use super::wire::{Beat, Body, Header};
use super::{Node, NodeId, Refusal, Role};

/// How often a paused master repeats its offset, in case a link broke.
const REMINDER_MS: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailoverMode {
    Default,
    /// Without the master's help.
    Force,
    /// Without a vote.
    Takeover,
}

pub(super) struct Manual {
    deadline_ms: u64,
    step: Step,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    // On the replica.
    AwaitingOffset,
    CatchingUp { offset: u64 },
    Bidding,
    // On the master.
    Pausing { replica: NodeId },
    Paused { replica: NodeId, reminded_ms: u64 },
}

impl Node {
    pub fn fail_over(&mut self, mode: FailoverMode) -> Result<(), Refusal> {
        let master = match self.me().role {
            Role::Master => return Err(Refusal::FailoverOfMaster),
            Role::Replica(master) => &self.members[master.ok_or(Refusal::MasterUnknown)?],
        };
        let id = master.id;
        if mode == FailoverMode::Default && (master.has_failed() || master.outbound.is_none()) {
            return Err(Refusal::MasterDown);
        }
        log::warn!("Manual failover ({mode:?}) requested");
        let deadline_ms = self.now_ms + self.settings.manual_failover_timeout_ms;
        self.election = None;
        match mode {
            FailoverMode::Default => {
                self.manual = Some(Manual { deadline_ms, step: Step::AwaitingOffset });
                self.send_where(Body::PauseRequest, |member| member.id == id);
            }
            FailoverMode::Force => {
                self.manual = Some(Manual { deadline_ms, step: Step::Bidding });
                self.tend_election();
            }
            FailoverMode::Takeover => {
                self.order_replicator(Order::Reset);
                let epoch = self.next_epoch();
                self.win(epoch);
            }
        }
        Ok(())
    }

    fn step(&self) -> Option<Step> {
        let manual = self.manual.as_ref().filter(|manual| self.now_ms < manual.deadline_ms);
        manual.map(|manual| manual.step)
    }

    fn advance(&mut self, step: Step) {
        self.manual.iter_mut().for_each(|manual| manual.step = step);
    }

    pub(super) fn is_manual_bid_due(&self) -> bool {
        self.step() == Some(Step::Bidding)
    }

    pub(super) fn pauses_writes(&self) -> bool {
        matches!(self.step(), Some(Step::Pausing { .. } | Step::Paused { .. }))
    }

    pub(super) fn has_final_offset(&self) -> bool {
        matches!(self.step(), Some(Step::Paused { .. }))
    }

    pub(super) fn hear_pause_request(&mut self, header: &Header) {
        if header.master != Some(self.id) || !self.me().is_master() {
            return;
        }
        log::warn!("Pausing writes for a manual failover to {}", header.sender);
        let deadline_ms = self.now_ms + 2 * self.settings.manual_failover_timeout_ms;
        self.manual = Some(Manual { deadline_ms, step: Step::Pausing { replica: header.sender } });
        self.has_new_duties = true;
        // Such a replica can neither claim nor keep a roster.
        if !header.is_pinion && self.me().tenure.is_guarded() {
            self.office.orders.push(Order::SwitchOff);
        }
    }

    /// The pause in the latest [`super::Duties`] is in force, and `offset` covers every write.
    pub fn writes_paused(&mut self, offset: u64) {
        // A paused master soon makes a member of a replica that can be one.
        if let Some(Step::Pausing { replica }) = self.step().filter(|_| !self.has_new_duties)
            && (!self.me().tenure.is_guarded() || self.is_member(replica))
        {
            self.me_mut().offset = offset;
            self.give_final_offset(replica);
        }
    }

    fn give_final_offset(&mut self, replica: NodeId) {
        self.advance(Step::Paused { replica, reminded_ms: self.now_ms });
        if self.peer(replica).is_some() {
            self.ping(replica, Beat::Ping);
        }
    }

    pub(super) fn hear_final_offset(&mut self, header: &Header) {
        let is_awaited = self.step() == Some(Step::AwaitingOffset);
        if is_awaited && header.is_paused && self.me().master() == Some(header.sender) {
            self.advance(Step::CatchingUp { offset: header.offset });
        }
    }

    pub(super) fn tend_manual_failover(&mut self) {
        let status = self.replication.status;
        match self.step() {
            None if self.manual.take().is_some() => {
                log::warn!("Manual failover timed out");
                self.election = None;
                self.has_new_duties = true;
            }
            Some(Step::CatchingUp { offset }) if status.is_linked && status.offset >= offset => {
                self.advance(Step::Bidding);
                self.election = None;
            }
            Some(Step::Paused { replica, reminded_ms })
                if self.now_ms >= reminded_ms + REMINDER_MS =>
            {
                self.give_final_offset(replica);
            }
            _ => {}
        }
    }
}
