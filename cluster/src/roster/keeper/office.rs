//! A master's account of its replicas: what is confirmed, and for how long it may answer reads.
//!
//! A copy is *awaited* from before a roster that names it is proposed until one without it is
//! stored. So whichever roster a claim reads, its members have all that is confirmed.
//!
//! The master *probes* by writing a GETACK into the stream. An acknowledgement of that offset was
//! sent after the probe, so the lease that comes with it counts from the time of the probe. The first
//! probe follows all that the master has inherited, so there is no lease until that is confirmed.
//!
//! Nor is there one while an *abandoned* write is unconfirmed: one whose connection the master has
//! closed. The server forgets those, so only the lease keeps a read from showing them.

use super::Site;
use crate::replication::ReplicaId;
use crate::roster::{CopyId, Offer, Roster, Rule};

/// What a master may show to its clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Confirmed {
    /// Every write before this offset of the stream is confirmed.
    pub offset: u64,
    /// No other master serves before this time, so a read that has run by then is not stale.
    pub lease_until_ms: u64,
}

impl Confirmed {
    pub const NOTHING: Self = Self { offset: 0, lease_until_ms: 0 };
    pub const EVERYTHING: Self = Self { offset: u64::MAX, lease_until_ms: u64::MAX };
}

#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub offset: u64,
    pub sent_ms: u64,
}

/// A copy that is awaited, or has made an offer in this term.
pub(super) struct Follower {
    pub copy: CopyId,
    /// The link on which it is willing, and what it has offered there.
    pub link: Option<(ReplicaId, Offer)>,
    /// Without one, the time by which it must have one.
    link_due_ms: u64,
    pub logged_offset: u64,
    /// The oldest that it has yet to answer.
    pub probe: Option<Probe>,
    lease_until_ms: u64,
    /// Since when it has answered every probe in good time.
    pub prompt_since_ms: Option<u64>,
    pub is_awaited: bool,
    /// What was confirmed without it.
    pub joined_offset: u64,
    /// Whether it is known not to answer, so that the timeout need not be waited for.
    pub is_gone: bool,
}

impl Follower {
    fn new(copy: CopyId, is_awaited: bool) -> Self {
        Self {
            copy,
            link: None,
            link_due_ms: 0,
            logged_offset: 0,
            probe: None,
            lease_until_ms: 0,
            prompt_since_ms: None,
            is_awaited,
            joined_offset: 0,
            is_gone: false,
        }
    }

    /// When it will be late, if it owes anything.
    pub fn due_ms(&self, timeout_ms: u64) -> Option<u64> {
        let link_due_ms = self.link.is_none().then_some(self.link_due_ms);
        link_due_ms.into_iter().chain(self.probe.map(|probe| probe.sent_ms + timeout_ms)).min()
    }

    pub fn is_leaving(&self) -> bool {
        self.link.as_ref().is_some_and(|(_, offer)| offer.is_leaving)
    }

    fn is_on(&self, link: ReplicaId) -> bool {
        self.link.as_ref().is_some_and(|(id, _)| *id == link)
    }
}

pub(super) struct Office {
    pub stored: Roster,
    pub proposal: Option<Roster>,
    /// Whether the stream is this master's yet.
    pub is_open: bool,
    pub followers: Vec<Follower>,
    /// With nobody awaited, its offset is `u64::MAX`.
    limit: Confirmed,
    pub probed_ms: Option<u64>,
    pub is_probe_due: bool,
    /// The names of nodes that were dropped for being late, each with the time.
    pub dropped: Vec<(String, u64)>,
    /// How many replicas are members, and are not about to be dropped.
    pub sound_replicas: usize,
    /// Whether it has waited for a member for so long that clients are better refused.
    pub is_stalled: bool,
    /// Whether the connections that waited have been closed, and writes refused ever since.
    pub is_drained: bool,
    /// The abandoned writes end before this offset.
    abandoned_offset: u64,
    pub is_switching_off: bool,
}

impl Office {
    pub fn new(first: Roster, gone: Option<CopyId>) -> Self {
        let follower = |copy| Follower { is_gone: Some(copy) == gone, ..Follower::new(copy, true) };
        Self {
            followers: first.members[1..].iter().map(|member| follower(member.copy)).collect(),
            sound_replicas: 0,
            stored: first,
            proposal: None,
            is_open: false,
            limit: Confirmed::NOTHING,
            probed_ms: None,
            is_probe_due: false,
            dropped: Vec::new(),
            is_stalled: false,
            is_drained: false,
            abandoned_offset: 0,
            is_switching_off: false,
        }
    }

    /// Clients have waited for the failover already, so the members get only a part of the timeout to
    /// find their new master. One that misses it joins as soon as it has.
    pub fn open(&mut self, site: &Site) {
        self.is_open = true;
        let due_ms = site.now_ms + site.timeout_ms / 4;
        self.followers.iter_mut().for_each(|follower| follower.link_due_ms = due_ms);
        self.recount(site.offset);
    }

    /// `offset` is the stream's.
    #[inline]
    pub fn confirmed(&self, offset: u64) -> Confirmed {
        Confirmed { offset: self.limit.offset.min(offset), ..self.limit }
    }

    /// Call it whenever a follower has changed. What has been confirmed stays so.
    pub fn recount(&mut self, offset: u64) {
        if !self.is_open {
            return;
        }
        let is_counted = |it: &&Follower| match self.stored.has_member(it.copy) {
            true if Rule::ShrinkAfter.holds() => true,
            true => self.proposal.as_ref().is_none_or(|next| next.has_member(it.copy)),
            false => it.is_awaited && Rule::GrowBefore.holds(),
        };
        let awaited = || self.followers.iter().filter(is_counted);
        let offsets = awaited().map(|it| it.logged_offset);
        let logged = if Rule::AllMembers.holds() { offsets.min() } else { offsets.max() };
        let logged = logged.filter(|_| Rule::Hold.holds()).unwrap_or(u64::MAX);
        let lease = awaited().map(|it| it.lease_until_ms).min();
        let lease = lease.filter(|_| Rule::ReadLease.holds()).unwrap_or(u64::MAX);
        let has_abandoned = logged < self.abandoned_offset && Rule::Abandoned.holds();
        self.limit = Confirmed {
            offset: logged.max(self.confirmed(offset).offset),
            lease_until_ms: if has_abandoned { 0 } else { lease },
        };
    }

    /// Held connections are being closed. Where their writes end is not known until that is done.
    pub fn handle_closing(&mut self, offset: u64) {
        self.abandoned_offset = u64::MAX;
        self.recount(offset);
    }

    pub fn handle_closed(&mut self, offset: u64) {
        self.is_drained = true;
        self.abandoned_offset = offset;
        self.recount(offset);
    }

    /// A restart would find the former id without the writes to come. So nothing more is confirmed
    /// until the roster has lost that id, just as if it were a replica's.
    pub fn replace_own_copy(&mut self, former: CopyId, offset: u64) {
        if self.names(former) {
            self.followers.push(Follower { is_gone: true, ..Follower::new(former, true) });
            self.recount(offset);
        }
    }

    /// Whether the stored or the proposed roster has a copy.
    pub fn names(&self, copy: CopyId) -> bool {
        self.proposal.iter().chain([&self.stored]).any(|roster| roster.has_member(copy))
    }

    /// `offer` is `None` if the link is lost.
    pub fn handle_offer(&mut self, link: ReplicaId, offer: Option<&Offer>, site: &Site) {
        let (group, term) = (self.stored.group, self.stored.version.term);
        let place = offer.and_then(|it| it.place).filter(|it| it.group == group && it.term == term);
        let willing = offer.zip(place).filter(|(offer, _)| offer.is_willing);
        let willing_copy = willing.map(|(_, place)| place.copy);
        for follower in &mut self.followers {
            follower.is_gone |=
                follower.is_on(link) && place.is_some_and(|place| place.copy != follower.copy);
            if follower.is_on(link) && willing_copy != Some(follower.copy) {
                follower.link = None;
                follower.link_due_ms = site.now_ms + site.timeout_ms;
                follower.prompt_since_ms = None;
            }
        }
        let Some((offer, place)) = willing else { return };
        let index = self.followers.iter().position(|it| it.copy == place.copy);
        let index = index.unwrap_or_else(|| {
            self.followers.push(Follower::new(place.copy, false));
            self.probed_ms = None;
            self.followers.len() - 1
        });
        self.followers[index].link = Some((link, offer.clone()));
    }

    /// Returns whether there may be something to decide.
    pub fn handle_ack(&mut self, link: ReplicaId, acked: u64, site: &Site) -> bool {
        let Some(follower) = self.followers.iter_mut().find(|it| it.is_on(link)) else {
            return false;
        };
        follower.logged_offset = follower.logged_offset.max(acked);
        let answered = follower.probe.take_if(|probe| probe.offset <= acked);
        if let Some((Probe { sent_ms, .. }, (_, offer))) = answered.zip(follower.link.as_ref()) {
            let until_ms = sent_ms.saturating_add(offer.lease_ms);
            follower.lease_until_ms = follower.lease_until_ms.max(until_ms);
            let is_prompt = site.now_ms - sent_ms <= site.timeout_ms / 2;
            follower.prompt_since_ms =
                is_prompt.then(|| follower.prompt_since_ms.unwrap_or(sent_ms));
        }
        let is_joining = follower.is_awaited && !self.stored.has_member(follower.copy);
        self.recount(site.offset);
        answered.is_some() || is_joining
    }

    pub fn is_awaiting(&self, link: ReplicaId) -> bool {
        self.followers.iter().any(|it| it.is_awaited && it.is_on(link))
    }
}
