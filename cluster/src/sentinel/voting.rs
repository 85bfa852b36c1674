//! A sentinel as a voter of its groups' rosters, and what a roster changes about a failover.
//!
//! The sentinel keeps a ROSTER POLL waiting on each server that knows rosters. Under a roster, an
//! election and a choice only say who should *try*: the server's claim decides. So this sentinel's
//! own roster, which may be old, is no more than advice.

use pinion_resp::Value;

use super::context::Context;
use super::group::{Group, MASTER, Who};
use super::link::Expect;
use super::{Address, Sentinel};
use crate::roster::{Answer, Poll, Request, Roster, Seat, State, Voter};

/// For how long a master may be seen to be replaced before it counts as down. The leader that has
/// replaced it normally says so first.
const DEPOSED_GRACE_MS: u64 = 1000;

/// How far the polls of one server have got.
#[derive(Default)]
pub(super) struct Polling {
    /// For the next poll.
    pub answer: Option<Answer>,
    /// When the server last refused a poll.
    refused_ms: Option<u64>,
}

/// How likely a server's claim is to win, from the most likely down.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Prospect {
    /// It has won already.
    Serving,
    Member,
    /// A member whose claim has failed.
    Doubtful,
    /// Not a member of this sentinel's roster.
    Outsider,
}

impl Sentinel {
    /// Makes this a voter. From then on [`Self::needs_saving`] is also about the voter's file.
    pub fn set_voter(&mut self, voter: Voter) {
        self.cx.voter = voter;
        self.cx.is_voting = true;
        self.wake_all();
    }

    pub fn voter(&self) -> &Voter {
        &self.cx.voter
    }
}

impl Group {
    pub(super) fn should_poll(&self, cx: &mut Context, node: usize) -> bool {
        let node = &self.nodes[node];
        cx.is_voting
            && node.info.knows_rosters
            && node.polling.refused_ms.is_none_or(|ms| cx.reached(ms + cx.timing.info_ms))
    }

    pub(super) fn poll(&mut self, cx: &mut Context, who: Who) {
        let Who::Node(node) = who else { return };
        // An answer, and the voter's id itself, must be on disk before anyone relies on it.
        if !self.nodes[node].poll_link.is_ready_for(Expect::Poll) || cx.voter.is_unsaved() {
            return;
        }
        let poll = Poll {
            voter: cx.voter.id(),
            name: cx.announced(&self.nodes[node].instance.address).to_string(),
            patience_ms: self.options.down_after_ms,
            wait_ms: self.ping_period_ms(cx),
            peers: self.peers.iter().map(|it| (Seat::of(&it.id), it.cannot_vote)).collect(),
            answer: self.nodes[node].polling.answer.take(),
        };
        self.send_poll(cx, node, &["ROSTER", "POLL", &poll.to_string()]);
    }

    /// Returns whether the link is of further use.
    pub(super) fn receive_poll(&mut self, cx: &mut Context, node: usize, reply: &Value) -> bool {
        if let Some(error) = reply.as_error() {
            let is_lasting = error.starts_with(b"NOPERM") || error.starts_with(b"ERR");
            let refused_ms = &mut self.nodes[node].polling.refused_ms;
            if is_lasting && refused_ms.replace(cx.now_ms).is_none() {
                let address = &self.nodes[node].instance.address;
                log::warn!("No safe failover for {address}: {}", error.escape_ascii());
            }
            return false;
        }
        self.nodes[node].polling.refused_ms = None;
        if let Some(request) = reply.as_str().and_then(|text| text.parse::<Request>().ok()) {
            let may_found = node == MASTER && self.failover.is_none();
            let answer = cx.voter.handle(&self.name, request, may_found, cx.now_ms);
            self.nodes[node].polling.answer = Some(answer);
        }
        true
    }

    fn roster<'a>(&self, cx: &'a Context) -> Option<&'a Roster> {
        cx.voter.roster(&self.name)
    }

    /// Whether a promotion must be a claim. A new sentinel may know that only from the servers.
    pub(super) fn is_guarded(&self, cx: &Context) -> bool {
        self.roster(cx).is_some_and(|roster| roster.state != State::Off)
            || self.nodes[self.replicas()].iter().any(|node| node.info.copy.is_some())
    }

    pub(super) fn prospect(&self, cx: &Context, index: usize) -> Prospect {
        let node = &self.nodes[index];
        let roster = self.roster(cx).filter(|roster| roster.state == State::On);
        let is_member =
            roster.is_none_or(|it| node.info.copy.is_some_and(|copy| it.has_member(copy)));
        if self.is_rosters_master(cx, index) {
            Prospect::Serving
        } else if !is_member {
            Prospect::Outsider
        } else if node.failed_claim_ms.is_some() {
            Prospect::Doubtful
        } else {
            Prospect::Member
        }
    }

    /// Whether it is worth telling a server to claim now.
    pub(super) fn may_claim(&self, cx: &Context, index: usize) -> bool {
        let node = &self.nodes[index];
        let pause_ms = match self.prospect(cx, index) {
            Prospect::Serving => 0,
            Prospect::Member | Prospect::Doubtful => cx.timing.ask_ms,
            Prospect::Outsider => self.step_limit_ms(cx),
        };
        node.info.knows_rosters && node.failed_claim_ms.is_none_or(|ms| ms + pause_ms <= cx.now_ms)
    }

    fn is_rosters_master(&self, cx: &Context, index: usize) -> bool {
        let info = &self.nodes[index].info;
        info.is_serving()
            && self.roster(cx).is_some_and(|roster| Some(roster.master().copy) == info.copy)
    }

    /// Whether another server has taken the master's place by a claim that no sentinel knows of.
    pub(super) fn has_replaced_master(&self, cx: &Context, index: usize) -> bool {
        let (node, master) = (&self.nodes[index], &self.nodes[MASTER]);
        self.is_rosters_master(cx, index)
            && node.instance.is_usable()
            && node.has_info_since(self.master_since_ms)
            && (node.info.term > master.info.term || !master.info.is_serving())
            && node.info.copy != master.info.copy
    }

    /// Whether the master has said that it cannot be one, or the roster has another.
    pub(super) fn is_master_deposed(&self, cx: &mut Context) -> bool {
        let successors = self.replicas().filter(|&index| self.has_replaced_master(cx, index));
        let times = successors.map(|index| self.nodes[index].role_since_ms);
        let since_ms = times.chain(self.master().health.deposed_ms).min();
        let grace_ms = DEPOSED_GRACE_MS.min(self.options.down_after_ms);
        since_ms.is_some_and(|since_ms| cx.reached(since_ms.max(self.master_since_ms) + grace_ms))
    }

    /// The only member may be the master itself, which someone has made a replica.
    pub(super) fn ask_master_to_claim(&mut self, cx: &mut Context) {
        let master = &mut self.nodes[MASTER];
        if master.info.copy.is_some()
            && !master.info.is_master
            && cx.every(&mut master.ordered_ms, cx.timing.ask_ms)
        {
            self.send(cx, Who::Node(MASTER), Expect::Nothing, &["ROSTER", "CLAIM"]);
        }
    }

    /// Why the roster would let no failover succeed now, if that is so.
    pub(super) fn roster_obstacle(&self, cx: &Context) -> Option<&'static str> {
        let roster = self.roster(cx).filter(|roster| roster.state == State::On)?;
        let peers = self.peers.iter().filter(|peer| !peer.instance.health.is_down());
        let seats: Vec<_> = peers.map(|peer| &peer.id).chain([&cx.id]).map(Seat::of).collect();
        let can_win = |index: usize| {
            self.nodes[index].instance.is_usable() && self.prospect(cx, index) != Prospect::Outsider
        };
        if !roster.has_majority(|voter| seats.contains(&voter.seat)) {
            Some("Not enough available Sentinels to reach the majority of the roster's voters")
        } else if !self.replicas().any(can_win) {
            Some("No available replica is a member of the roster, so none can be promoted")
        } else {
            None
        }
    }

    /// Replicas are otherwise found through the master, which may have failed before it named them.
    fn discover_members(&mut self, cx: &mut Context) {
        let roster = self.roster(cx).filter(|roster| roster.state == State::On);
        let names = roster.iter().flat_map(|roster| &roster.members).map(|member| &*member.name);
        let addresses: Vec<_> = names.filter_map(Address::from_name).collect();
        for address in addresses {
            if cx.can_place(&address) && self.add_replica(cx, address) {
                self.note(cx, "+slave", Who::Node(self.nodes.len() - 1));
                cx.again();
            }
        }
    }

    /// A new roster may name copies, or a master, that the latest INFO did not show.
    pub(super) fn follow_roster(&mut self, cx: &mut Context) {
        if self.master().health.is_down() {
            self.discover_members(cx);
        }
        let version = self.roster(cx).map(|roster| (roster.group, roster.version));
        if std::mem::replace(&mut self.roster_version, version) != version {
            for node in &mut self.nodes {
                node.info_sent_ms = None;
                node.failed_claim_ms = None;
            }
        }
    }
}
