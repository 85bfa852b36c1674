//! A master that is about to stop has a replica take its place first.
//!
//! It asks one replica after another to run CLUSTER FAILOVER, which loses no write. **It never waits
//! for a node that cannot help**: each node says in its messages that it is stopping, and a link closes
//! when its process ends.

use super::wire::{Body, Header};
use super::{FailoverMode, Member, Node, NodeId};

/// How long a replica may take to ask for the pause.
const ANSWER_PATIENCE_MS: u64 = 1000;

pub(super) struct Retirement {
    deadline_ms: u64,
    /// The replicas that have been asked, of which the last one is awaited.
    asked: Vec<NodeId>,
    /// Until when it is, or `None` if none is.
    awaited_ms: Option<u64>,
}

impl Node {
    /// Says whether the process is about to stop, so that no master counts on it.
    pub fn set_stopping(&mut self, is_stopping: bool) {
        self.retirement.take_if(|_| !is_stopping);
        if std::mem::replace(&mut self.me_mut().is_stopping, is_stopping) != is_stopping {
            self.announce();
        }
    }

    /// Starts to hand this master's slots to a replica. Watch [`Node::is_retiring`].
    pub fn retire(&mut self) {
        let deadline_ms = self.now_ms + self.settings.manual_failover_timeout_ms;
        self.retirement = Some(Retirement { deadline_ms, asked: Vec::new(), awaited_ms: None });
        self.tend_retirement();
    }

    /// False once a replica has taken over, or none will.
    pub fn is_retiring(&self) -> bool {
        self.retirement.is_some()
    }

    pub(super) fn is_reachable(&self, member: &Member) -> bool {
        let has_answered = member.outbound.is_some_and(|link| self.bus.links[&link].has_answered);
        member.id == self.id || has_answered && member.is_alive()
    }

    pub(super) fn tend_retirement(&mut self) {
        let Some(mut retirement) = self.retirement.take() else { return };
        let voters = self.members.voters().filter(|voter| self.is_reachable(voter));
        if !self.me().is_voter() || self.members.replicas_of(self.id).next().is_none() {
            return;
        } else if voters.count() < self.members.quorum() {
            return log::warn!("No replica can take over: most masters are out of reach");
        } else if self.now_ms >= retirement.deadline_ms {
            return log::warn!("No replica has taken over in time");
        }
        let may_take_over = |replica: &&Member| {
            self.is_reachable(replica)
                && !replica.is_foreign()
                && !replica.is_stopping
                && replica.tenure.is_guarded() >= self.me().tenure.is_guarded()
        };
        let is_awaited = retirement.awaited_ms.is_some_and(|ms| self.now_ms < ms);
        let heir = retirement.asked.last().and_then(|id| self.members.get(*id));
        if !(heir.filter(may_take_over).is_some() && (is_awaited || self.pauses_writes())) {
            let unasked =
                self.candidates_for(self.id).filter(|it| !retirement.asked.contains(&it.id));
            let Some(heir) =
                unasked.filter(may_take_over).max_by_key(|it| (self.is_member(it.id), it.offset))
            else {
                return log::warn!("No replica can take over: none is in sync and staying");
            };
            let id = heir.id;
            log::warn!("Asking {heir} to take over before the shutdown");
            retirement.asked.push(id);
            retirement.awaited_ms = Some(self.now_ms + ANSWER_PATIENCE_MS);
            self.send_where(Body::TakeOver, |member| member.id == id);
        }
        self.retirement = Some(retirement);
    }

    pub(super) fn hear_take_over(&mut self, header: &Header) {
        let is_fit = self.me().master() == Some(header.sender)
            && self.replication.status.is_linked
            && !self.me().is_stopping
            && !self.me().no_failover;
        if !is_fit || self.fail_over(FailoverMode::Default).is_err() {
            self.send_where(Body::CannotTakeOver, |member| member.id == header.sender);
        }
    }

    pub(super) fn hear_cannot_take_over(&mut self, sender: NodeId) {
        if let Some(retirement) = &mut self.retirement
            && retirement.asked.last() == Some(&sender)
        {
            retirement.awaited_ms = None;
        }
    }
}
