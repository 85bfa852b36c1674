//! The bus as the carrier of rosters, and this node as their voter.
//!
//! The voters are the masters that own slots. Every node has a [`Voter`] all the same, since a demoted
//! master votes until each roster has dropped it. **No answer leaves before the voter's file has what it
//! says.** That file has revisions of its own, so that rosters never silence the rest of the bus.

use std::collections::VecDeque;

use super::office::Order;
use super::wire::{Body, RosterKind};
use super::{LinkId, Member, Node, NodeId};
use crate::roster::{Answer, Electorate, Request, Seat, State, Support, Voter, VoterId};

/// Answers that may wait for a save. Later ones are lost, and their requests come again.
const MAX_HELD_ANSWERS: usize = 1 << 14;

pub(super) struct Carrier {
    voter: Voter,
    revision: u64,
    saved_revision: u64,
    /// Each with the revision that it waits for.
    held: VecDeque<(u64, Reply)>,
    /// As the replicator was last given it.
    electorate: Electorate,
}

enum Reply {
    To(LinkId, RosterKind, String),
    ToMyself(Box<Answer>),
}

impl Node {
    /// Makes this node a voter, and lets its shard have a roster.
    pub fn set_voter(&mut self, voter: Voter) {
        let revision = self.carrier.as_ref().map_or(0, |carrier| carrier.revision);
        self.me_mut().voter = Some(voter.id());
        self.carrier = Some(Carrier {
            voter,
            revision,
            saved_revision: revision,
            held: VecDeque::new(),
            electorate: Electorate::default(),
        });
        self.review_electorate();
    }

    /// After a hard reset the node is another, and so is its voter.
    pub(super) fn renew_voter(&mut self) {
        if self.carrier.is_some() {
            let voter = Voter::new(self.id.as_str(), self.rng.u64(..));
            self.set_voter(voter);
        }
    }

    pub fn wants_voter_save(&self) -> bool {
        let carrier = self.carrier.as_ref();
        carrier.is_some_and(|it| it.voter.is_unsaved() || it.saved_revision < it.revision)
    }

    /// The text of the voter's file, and the revision to report once that is on disk. `None` if there is
    /// nothing to save.
    pub fn voter_snapshot(&mut self) -> Option<(String, u64)> {
        let is_wanted = self.wants_voter_save();
        let carrier = self.carrier.as_mut().filter(|_| is_wanted)?;
        carrier.note_changes();
        Some((carrier.voter.to_file(), carrier.revision))
    }

    pub fn voter_saved(&mut self, revision: u64) {
        self.carrier.iter_mut().for_each(|it| it.saved_revision = it.saved_revision.max(revision));
        self.release_replies();
    }

    /// Passes on a request of this node's replicator.
    pub fn ask_voter(&mut self, voter: VoterId, request: Request) {
        let shard = self.me().shard;
        if self.me().voter == Some(voter) {
            let answer = self.vote_on(self.id, shard, request);
            answer.into_iter().for_each(|answer| self.reply(Reply::ToMyself(Box::new(answer))));
            return;
        }
        let link =
            self.members.iter().find(|it| it.voter == Some(voter)).and_then(|it| it.outbound);
        if let Some(link) = link {
            let body = Body::Roster(RosterKind::Request, format!("{shard} {request}"));
            self.send(link, self.message(body));
        }
    }

    fn vote_on(&mut self, sender: NodeId, shard: NodeId, request: Request) -> Option<Answer> {
        let member = &self.members[sender];
        let may_found = member.is_master()
            && member.shard == shard
            && self.heir_of(sender).is_some_and(|heir| heir.id == sender)
            && !self.is_being_replaced(sender);
        let carrier = self.carrier.as_mut()?;
        Some(carrier.voter.handle(shard.as_str(), request, may_found, self.now_ms))
    }

    fn reply(&mut self, reply: Reply) {
        let Some(carrier) = &mut self.carrier else { return };
        carrier.note_changes();
        if carrier.held.len() < MAX_HELD_ANSWERS {
            carrier.held.push_back((carrier.revision, reply));
        }
        self.release_replies();
    }

    fn release_replies(&mut self) {
        while let Some(carrier) = &mut self.carrier
            && let Some((_, reply)) = carrier.held.pop_front_if(|it| it.0 <= carrier.saved_revision)
        {
            match reply {
                Reply::To(link, kind, text) => {
                    self.send(link, self.message(Body::Roster(kind, text)))
                }
                Reply::ToMyself(answer) => self.office.orders.push(Order::Take(answer)),
            }
        }
    }

    /// A text that makes no sense, as a later version's may not, is ignored.
    pub(super) fn hear_roster_message(
        &mut self,
        link: LinkId,
        sender: NodeId,
        kind: RosterKind,
        text: &str,
    ) {
        let Some(own_id) = self.me().voter else { return };
        match kind {
            RosterKind::Hello => {
                self.reply(Reply::To(link, RosterKind::VoterId, own_id.to_string()))
            }
            RosterKind::VoterId => {
                let Ok(voter) = text.parse::<VoterId>() else { return };
                if voter.seat == Seat::of(sender.as_str())
                    && self.members[sender].outbound == Some(link)
                {
                    self.members[sender].voter = Some(voter);
                    self.link_mut(link).knows_voter = true;
                    self.review_electorate();
                }
            }
            RosterKind::Request => {
                let Some((shard, request)) = text.split_once(' ') else { return };
                let parsed = NodeId::parse(shard.as_bytes()).zip(request.parse().ok());
                if let Some(answer) = parsed.and_then(|(shard, it)| self.vote_on(sender, shard, it))
                {
                    self.reply(Reply::To(link, RosterKind::Answer, answer.to_string()));
                }
            }
            RosterKind::Answer => {
                self.office.orders.extend(text.parse().ok().map(Box::new).map(Order::Take));
            }
            RosterKind::ClaimFirst => self.office.must_claim = self.election.is_some(),
        }
    }

    /// Asks for the voter behind each new link. A node that has lost its file comes back as another.
    pub(super) fn tend_carrier(&mut self) {
        if self.carrier.is_none() {
            return;
        }
        let links = self.members.iter().filter_map(|member| member.outbound);
        let is_new = |link: &LinkId| {
            let state = &self.bus.links[link];
            state.is_pinion && state.has_answered && !state.knows_voter
        };
        for link in links.filter(is_new).collect::<Vec<_>>() {
            self.send(link, self.message(Body::Roster(RosterKind::Hello, String::new())));
        }
        self.review_electorate();
    }

    fn review_electorate(&mut self) {
        let support = |member: &Member| match member.voter {
            _ if member.is_foreign() => Support::Unsupported,
            Some(voter) => Support::Voter(voter),
            None => Support::Unknown,
        };
        let is_reachable = |member: &&Member| {
            let knows_voter = member.outbound.is_some_and(|link| self.bus.links[&link].knows_voter);
            member.id == self.id
                || knows_voter && member.silence_ms(self.now_ms) <= self.settings.node_timeout_ms
        };
        let seat = |member: &Member| (member.seat, support(member));
        let electorate = Electorate {
            name: self.id.to_string(),
            seats: self.members.voters().map(seat).collect(),
            reachable: self.members.iter().filter(is_reachable).filter_map(|it| it.voter).collect(),
            patience_ms: self.settings.node_timeout_ms,
        };
        if let Some(carrier) = self.carrier.as_mut().filter(|it| it.electorate != electorate) {
            carrier.electorate = electorate.clone();
            self.office.orders.push(Order::Elect(electorate));
        }
    }

    /// The term of a shard's roster, unless this voter has none or knows it to be switched off.
    pub(super) fn stored_term(&self, shard: NodeId) -> Option<u64> {
        let roster = self.carrier.as_ref()?.voter.roster(shard.as_str())?;
        (roster.state != State::Off).then_some(roster.version.term)
    }

    /// Whether a working master's roster still counts on this node's vote, as far as it has been told.
    pub fn is_needed_as_voter(&self) -> bool {
        let Some(Carrier { voter, .. }) = &self.carrier else { return false };
        let masters = self.members.voters().filter(|it| self.is_reachable(it) && !it.is_stopping);
        masters.filter_map(|master| voter.roster(master.shard.as_str())).any(|roster| {
            let voters = roster.next_voters.as_ref().unwrap_or(&roster.voters);
            roster.state == State::On
                && (roster.next_voters.is_some() || voters.contains(&voter.id()))
        })
    }
}

impl Carrier {
    /// A save takes time, and the voter may change meanwhile. So its changes are counted here.
    fn note_changes(&mut self) {
        if self.voter.is_unsaved() {
            self.voter.saved();
            self.revision += 1;
        }
    }
}
