//! Failure detection: a silent node is suspected, and fails once most masters suspect it.
//!
//! One node's opinion proves only that a link is down, so it starts no election. Reports expire, so that
//! a majority means masters that cannot reach the node at about the same time.

use super::wire::{Body, Liveness};
use super::{Member, Node, NodeId};

/// Node timeouts for which a report counts.
const REPORT_LIFETIME: u64 = 2;
/// Node timeouts for which a master that is back stays failed, so that an election can finish.
const FAILURE_LIFETIME: u64 = 2;
/// How many masters are told of a suspicion at once. One that hears from a majority tells all.
const COLLECTORS: usize = 3;
/// A tick that is less late than this is scheduling noise, however short the node timeout.
const MIN_STALL_MS: u64 = 1000;

impl Member {
    pub(super) fn expect_answer(&mut self, now_ms: u64) {
        if self.ping_sent_ms == 0 {
            self.ping_sent_ms = now_ms;
        }
    }

    /// For how long it has owed an answer and sent nothing at all.
    pub(super) fn silence_ms(&self, now_ms: u64) -> u64 {
        if self.ping_sent_ms == 0 { 0 } else { now_ms - self.ping_sent_ms.max(self.heard_ms) }
    }

    /// Records when `reporter` could not reach this member, or that it can again.
    pub(super) fn note_report(&mut self, reporter: NodeId, time_ms: Option<u64>) {
        self.reports.retain(|(earlier, _)| *earlier != reporter);
        self.reports.extend(time_ms.map(|time_ms| (reporter, time_ms)));
    }
}

impl Node {
    /// Silence while this node itself stood still is not its peers' fault. It may have been
    /// replaced meanwhile, too.
    pub(super) fn excuse_own_stall(&mut self, stall_ms: u64) {
        if stall_ms > self.settings.node_timeout_ms / 2 {
            for member in self.members.iter_mut().filter(|member| member.ping_sent_ms != 0) {
                member.ping_sent_ms = self.now_ms.min(member.ping_sent_ms + stall_ms);
            }
        }
        if stall_ms > self.settings.node_timeout_ms.max(MIN_STALL_MS) {
            self.delay_rejoining();
        }
    }

    pub(super) fn suspect_silent_members(&mut self) {
        let now_ms = self.now_ms;
        let timeout_ms = self.settings.node_timeout_ms;
        let is_watched = |member: &Member| member.is_alive() && !member.is_in_handshake();
        let silences = self.members.iter().filter(|it| is_watched(it));
        let silences = silences.map(|member| member.silence_ms(now_ms));
        // Clients wait from the failure on, so the timeout is not rounded up to a tick.
        let longest_ms = silences.filter(|ms| (1..=timeout_ms).contains(ms)).max();
        self.suspicion_ms = longest_ms.map_or(u64::MAX, |ms| now_ms + timeout_ms - ms + 1);
        let suspects = self
            .members
            .ids_where(|member| is_watched(member) && member.silence_ms(now_ms) > timeout_ms);
        if suspects.is_empty() {
            return;
        }
        for &id in &suspects {
            log::info!("Node {} is not answering", self.members[id]);
            self.members[id].liveness = Liveness::Suspected;
        }
        if self.me().is_voter() {
            self.report_at_once(&suspects);
        }
        suspects.into_iter().for_each(|id| self.fail_if_agreed(id));
    }

    /// Regular heartbeats would take up to half a node timeout to gather a majority. All masters
    /// choose the same few collectors, so the cost grows with their number and not its square.
    fn report_at_once(&mut self, suspects: &[NodeId]) {
        let working = self.members.voters().filter(|member| member.is_alive());
        let collectors: Vec<_> = working.map(|member| member.id).take(COLLECTORS).collect();
        self.announce_where(|member| {
            collectors.contains(&member.id)
                || member.master().is_some_and(|master| suspects.contains(&master))
        });
    }

    /// How many other masters have lately said that they cannot reach a member.
    pub fn failure_reports(&self, member: &Member) -> usize {
        let oldest_ms = self.now_ms.saturating_sub(self.settings.node_timeout_ms * REPORT_LIFETIME);
        member.reports.iter().filter(|(_, time_ms)| *time_ms >= oldest_ms).count()
    }

    pub(super) fn fail_if_agreed(&mut self, id: NodeId) {
        let member = &self.members[id];
        if member.liveness == Liveness::Suspected
            && self.failure_reports(member) + usize::from(self.me().is_voter())
                >= self.members.quorum()
        {
            log::warn!("Marking node {member} as failing: most masters agree");
            self.send_where(Body::Fail(id), |_| true);
            self.mark_failed(id);
        }
    }

    pub(super) fn hear_failure(&mut self, id: NodeId, sender: NodeId) {
        if let Some(member) = self.peer(id).filter(|member| !member.has_failed()) {
            log::warn!("Node {member} has failed, says {sender}");
            self.mark_failed(id);
        }
    }

    pub(super) fn mark_failed(&mut self, id: NodeId) {
        let member = &mut self.members[id];
        member.liveness = Liveness::Failed;
        member.failed_ms = self.now_ms;
        self.changed();
        self.tend_election();
    }

    /// A member has answered a ping.
    pub(super) fn hear_answer(&mut self, id: NodeId) {
        let now_ms = self.now_ms;
        let timeout_ms = self.settings.node_timeout_ms;
        // An answer from a master that serves nothing must not call off its replicas' election.
        let is_awaited = self.me().master() == Some(id) && self.members[id].is_out_of_office();
        let member = &mut self.members[id];
        member.ping_sent_ms = 0;
        member.pong_received_ms = now_ms;
        member.reports.retain(|(_, time_ms)| now_ms - time_ms <= timeout_ms * REPORT_LIFETIME);
        if !member.has_failed() {
            member.liveness = Liveness::Alive;
        } else if !member.is_voter()
            || !is_awaited && now_ms - member.failed_ms > timeout_ms * FAILURE_LIFETIME
        {
            log::info!("Node {member} is back");
            member.liveness = Liveness::Alive;
            self.changed();
        }
    }
}
