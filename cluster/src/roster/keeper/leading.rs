//! What a master does in office: it probes its replicas, and changes the roster one step at a time.

use super::claiming::is_stored;
use super::office::{Confirmed, Follower, Office, Probe};
use super::{Closing, Keeper, LogState, Mode, Stage};
use crate::replication::ReplicaId;
use crate::roster::ids::generation;
use crate::roster::list::is_majority;
use crate::roster::messages::Ask;
use crate::roster::{CopyId, Member, Offer, Roster, Rule, State};

/// How many probes are sent within the timeout, or within the shortest lease.
const PROBES: u64 = 4;
/// A node that was dropped for being late must keep up for this many timeouts before it is added
/// again, since each time that it is dropped, writes wait.
const PROBATION: u64 = 5;
/// After this many it is forgiven.
const GRUDGE: u64 = 60;

/// However short the timeout, the voters get this long to drop a member before clients are refused.
const MIN_STORE_MS: u64 = 1000;

/// What the master has decided instead of going on in office.
enum Exit {
    Resign(&'static str),
    SwitchedOff,
}

impl Keeper {
    pub(super) fn office(&self) -> Option<&Office> {
        if let Stage::Leading(office) = &self.stage { Some(office) } else { None }
    }

    pub fn is_leading(&self) -> bool {
        self.office().is_some()
    }

    /// `offset` is the stream's.
    #[inline]
    pub fn confirmed(&self, offset: u64) -> Confirmed {
        match &self.stage {
            Stage::Leading(office) => office.confirmed(offset),
            _ if self.must_stand_by() || self.closing != Closing::Unneeded => Confirmed::NOTHING,
            _ => Confirmed::EVERYTHING,
        }
    }

    /// How many replicas are members. `None` unless this is a guarded master.
    pub fn member_replicas(&self) -> Option<usize> {
        self.office().map(|office| office.sound_replicas)
    }

    pub fn is_awaiting(&self, link: ReplicaId) -> bool {
        self.office().is_some_and(|office| office.is_awaiting(link))
    }

    pub fn is_willing(&self, link: ReplicaId) -> bool {
        self.offers.get(&link).is_some_and(|offer| offer.is_willing && offer.hears_voters)
    }

    /// Whether [`Self::switch_off`] would change anything.
    pub fn may_switch_off(&self) -> bool {
        self.site.mode != Mode::Required && self.office().is_some_and(|it| !it.is_switching_off)
    }

    pub fn is_member(&self, link: ReplicaId) -> bool {
        let copy = self.offers.get(&link).and_then(|offer| offer.place).map(|place| place.copy);
        self.office().zip(copy).is_some_and(|(office, copy)| office.stored.has_member(copy))
    }

    /// Takes the offer in a replica's handshake, which may come from a copy that knows more.
    pub fn handle_introduction(&mut self, offer: &Offer) {
        if !self.is_guarded() && offer.place.is_some() {
            self.watch.look_soon();
        }
        let Some((office, place)) = self.office().zip(offer.place) else { return };
        let term = office.stored.version.term;
        // Claiming above a later generation would undo an override.
        let is_later = place.term > term && generation(place.term) == generation(term);
        if place.group == office.stored.group && is_later && Rule::ReplicaTerm.holds() {
            log::warn!("Safe failover: stepping down, since a replica has a later term");
            self.highest_term = self.highest_term.max(place.term);
            self.resign();
        }
    }

    /// Takes an offer from a replica that is online, or with `None` the loss of its link.
    pub fn handle_offer(&mut self, link: ReplicaId, offer: Option<Offer>) {
        offer.iter().for_each(|offer| self.handle_introduction(offer));
        if let Stage::Leading(office) = &mut self.stage {
            office.handle_offer(link, offer.as_ref(), &self.site);
        }
        match offer {
            Some(offer) => self.offers.insert(link, offer),
            None => self.offers.remove(&link),
        };
    }

    /// The copy that has made this offer needs a full sync, which gives it another id.
    pub fn handle_full_sync(&mut self, offer: &Offer) {
        if let Stage::Leading(office) = &mut self.stage {
            let is_it = |it: &&mut Follower| offer.place.is_some_and(|place| place.copy == it.copy);
            office.followers.iter_mut().filter(is_it).for_each(|it| it.is_gone = true);
        }
    }

    /// Returns whether [`Self::advance`] must follow.
    pub fn handle_ack(&mut self, link: ReplicaId, offset: u64) -> bool {
        let Stage::Leading(office) = &mut self.stage else { return false };
        office.handle_ack(link, offset, &self.site)
    }

    pub fn is_probe_due(&self) -> bool {
        self.office().is_some_and(|office| office.is_probe_due)
    }

    /// A GETACK has been written, which ends at `offset`.
    pub fn handle_probe(&mut self, offset: u64) {
        let Stage::Leading(office) = &mut self.stage else { return };
        let probe = Probe { offset, sent_ms: self.site.now_ms };
        office.followers.iter_mut().for_each(|it| _ = it.probe.get_or_insert(probe));
        office.probed_ms = Some(probe.sent_ms);
        office.is_probe_due = false;
    }

    /// Has a master store a roster that is off. Returns false if `required` forbids that.
    pub fn switch_off(&mut self) -> bool {
        let is_allowed = self.site.mode != Mode::Required;
        if let Stage::Leading(office) = &mut self.stage {
            office.is_switching_off |= is_allowed;
        }
        is_allowed
    }

    pub(super) fn advance_office(&mut self) {
        let Stage::Leading(mut office) = std::mem::replace(&mut self.stage, Stage::Watching) else {
            unreachable!("it is called in that stage");
        };
        let outcome = if office.is_open { self.lead(&mut office) } else { Ok(()) };
        self.stage = Stage::Leading(office);
        match outcome {
            Ok(()) => {}
            Err(Exit::Resign(reason)) => {
                log::warn!("Safe failover: stepping down, since {reason}");
                self.resign();
            }
            Err(Exit::SwitchedOff) => {
                log::warn!("Safe failover is off");
                // It stays the master, so what it holds may leave instead of being closed.
                self.stage = Stage::Watching;
                self.leave(true);
            }
        }
    }

    fn lead(&mut self, office: &mut Office) -> Result<(), Exit> {
        self.hear_voters(office)?;
        let late = self.find_late(office);
        office.is_drained &= office.is_stalled || office.sound_replicas < self.site.min_replicas;
        // It may be cut off for hours, and a client with no timeout would wait for as long.
        if office.is_stalled {
            self.drain(office);
        }
        self.await_joiners(office);
        self.record_awaited(office);
        if office.proposal.is_none() {
            self.propose(office, &late);
        }
        let is_sound = |it: &&Member| {
            !late.contains(&it.copy)
                && office.proposal.as_ref().is_none_or(|next| next.has_member(it.copy))
        };
        office.sound_replicas = office.stored.members[1..].iter().filter(is_sound).count();
        office.recount(self.site.offset);
        self.plan_probe(office);
        // Refounding goes through the voters, to which replicas turn only without a master.
        let is_ready = |it: &Follower| it.link.as_ref().is_some_and(|(_, it)| it.hears_voters);
        let newest = office.proposal.as_ref().unwrap_or(&office.stored);
        if Rule::Refound.holds()
            && self.electorate.has_replaced_voters_of(newest)
            && office.followers.iter().filter(|it| it.is_awaited).all(is_ready)
            && self.is_saved()
            && self.is_electorate_settled()
        {
            return Err(Exit::Resign("most voters are new, and the roster must be founded again"));
        }
        Ok(())
    }

    /// Has the connections that wait closed, unless that is done or under way.
    fn drain(&mut self, office: &Office) {
        if !office.is_drained && self.closing == Closing::Unneeded {
            self.closing = Closing::Due;
        }
    }

    fn hear_voters(&mut self, office: &mut Office) -> Result<(), Exit> {
        let Some(round) = &self.round else { return Ok(()) };
        let term = office.stored.version.term;
        if round.newest.as_ref().is_some_and(|newest| newest.version.term > term) {
            if Rule::FollowRoster.holds() {
                return Err(Exit::Resign("the voters have a later roster"));
            }
        } else if round.is_refused && self.highest_term > term && Rule::Reclaim.holds() {
            return Err(Exit::Resign("a voter has promised a later term"));
        }
        let Some(stored) = office.proposal.take_if(|proposal| is_stored(round, proposal)) else {
            return Ok(());
        };
        if stored.state == State::Off {
            return Err(Exit::SwitchedOff);
        } else if stored.members != office.stored.members {
            log::info!("Safe failover: the members are {}", stored.names().join(", "));
        }
        let is_dropped = |copy| office.stored.has_member(copy) && !stored.has_member(copy);
        office.followers.iter_mut().filter(|it| is_dropped(it.copy)).for_each(|follower| {
            follower.is_awaited = false;
            follower.is_gone = false;
            follower.prompt_since_ms = None;
        });
        office.stored = stored;
        office.recount(self.site.offset);
        Ok(())
    }

    /// Returns the members to drop. A copy that is late and was not yet proposed is let go at once.
    fn find_late(&mut self, office: &mut Office) -> Vec<CopyId> {
        let mut late = Vec::new();
        office.is_stalled = false;
        for index in 0..office.followers.len() {
            let follower = &office.followers[index];
            let due_ms = follower.due_ms(self.site.timeout_ms).filter(|_| follower.is_awaited);
            // When all stop together the roster stays whole, so that any of them can succeed.
            let is_leaving = follower.is_leaving() && !self.site.is_leaving;
            let is_gone = follower.is_awaited && (follower.is_gone || is_leaving);
            if !is_gone && !due_ms.is_some_and(|due_ms| self.timer.reached(due_ms)) {
                continue;
            }
            if office.names(follower.copy) {
                late.push(follower.copy);
                let stall_ms = self.site.timeout_ms + self.site.timeout_ms.max(MIN_STORE_MS);
                office.is_stalled |=
                    follower.probe.is_some_and(|it| self.timer.reached(it.sent_ms + stall_ms));
            } else {
                office.followers[index].is_awaited = false;
                office.followers[index].prompt_since_ms = None;
            }
        }
        office.followers.retain(|it| it.is_awaited || it.link.is_some());
        late
    }

    fn await_joiners(&mut self, office: &mut Office) {
        let (now_ms, timeout_ms) = (self.site.now_ms, self.site.timeout_ms);
        office.dropped.retain(|(_, dropped_ms)| now_ms < dropped_ms + GRUDGE * timeout_ms);
        // Without the voters, a joiner that died could not be dropped again.
        if !office.stored.has_majority(|voter| self.electorate.reaches(voter)) {
            return;
        }
        let joined_offset = office.confirmed(self.site.offset).offset;
        for follower in office.followers.iter_mut().filter(|it| !it.is_awaited && !it.is_gone) {
            let Some((_, offer)) = &follower.link else { continue };
            let is_on_probation =
                !self.site.is_paused && office.dropped.iter().any(|(name, _)| *name == offer.name);
            let wait = if is_on_probation { PROBATION } else { 0 };
            let is_behind = follower.probe.is_some_and(|it| now_ms - it.sent_ms > timeout_ms / 2);
            let has_kept_up =
                !is_behind && follower.prompt_since_ms.is_some_and(|ms| self.has_waited(ms, wait));
            if offer.hears_voters && !offer.is_leaving && (has_kept_up || !Rule::CaughtUp.holds()) {
                follower.is_awaited = true;
                follower.joined_offset = joined_offset;
            }
        }
    }

    /// Keeps the awaited copies on disk, for refounding after a restart.
    fn record_awaited(&mut self, office: &Office) {
        let rosters = || [&office.stored].into_iter().chain(&office.proposal);
        let named = |copy| rosters().flat_map(|it| &it.members).find(|it| it.copy == copy).cloned();
        let member = |it: &Follower| {
            named(it.copy)
                .or_else(|| Some(Member { copy: it.copy, name: it.link.as_ref()?.1.name.clone() }))
        };
        let awaited = office.followers.iter().filter(|it| it.is_awaited).filter_map(member);
        let members: Vec<_> = [self.own_member()].into_iter().chain(awaited).collect();
        if self
            .identity
            .as_ref()
            .and_then(|it| it.led.as_ref())
            .is_none_or(|it| it.members != members)
        {
            self.set_led(Some(Roster { members, ..office.stored.clone() }));
        }
    }

    fn propose(&mut self, office: &mut Office, late: &[CopyId]) {
        let mut next = Roster { members: self.next_members(office, late), ..office.stored.clone() };
        let is_falling_short = next.members.len() <= self.site.min_replicas
            && office.stored.members.len() > self.site.min_replicas;
        if is_falling_short && !office.is_drained {
            // The writes that are held were taken on the promise of more copies than will have them.
            return self.drain(office);
        }
        office.is_drained = false;
        self.move_voters(&mut next);
        if office.is_switching_off || self.must_switch_off() {
            next.state = State::Off;
        }
        if next == office.stored {
            return;
        }
        for member in office.stored.members.iter().filter(|it| late.contains(&it.copy)) {
            let follower = office.followers.iter().find(|it| it.copy == member.copy);
            if follower.is_some_and(Follower::is_leaving) {
                log::info!("Safe failover: dropping {}, which is stopping", member.name);
                continue;
            }
            log::warn!("Safe failover: dropping {}, which has not answered", member.name);
            // One that has yet to be told of this master is not to blame.
            if follower.is_some_and(|it| !it.is_gone && it.logged_offset > 0) {
                office.dropped.push((member.name.clone(), self.site.now_ms));
            }
        }
        next.version.serial += 1;
        office.proposal = Some(next.clone());
        self.ask(Ask::Store(next));
    }

    fn next_members(&self, office: &Office, late: &[CopyId]) -> Vec<Member> {
        let mut members = vec![self.own_member()];
        for follower in office.followers.iter().filter(|it| it.is_awaited) {
            let copy = follower.copy;
            let stored = office.stored.members.iter().find(|member| member.copy == copy);
            let is_caught_up = follower.logged_offset >= follower.joined_offset;
            let may_join = (is_caught_up || !Rule::CaughtUp.holds())
                && self.disk.led().is_some_and(|led| led.has_member(copy));
            let offered = follower.link.as_ref().map(|(_, offer)| &offer.name);
            let name = offered.filter(|name| !name.is_empty()).or(stored.map(|it| &it.name));
            if let Some(name) = name.filter(|_| stored.is_some() || may_join)
                && !late.contains(&copy)
            {
                members.push(Member { copy, name: name.clone() });
            }
        }
        members
    }

    /// Takes the next step towards the electorate's voters.
    fn move_voters(&mut self, next: &mut Roster) {
        if let Some(voters) = next.next_voters.take() {
            next.voters = voters;
            return;
        }
        let wanted = self.electorate.voters_for(next);
        let reaches = |voter| self.electorate.reaches(voter);
        // A proposal cannot be taken back, and no member can be dropped while one is open.
        if wanted != next.voters
            && is_majority(&wanted, reaches)
            && next.has_majority(reaches)
            && self.is_electorate_settled()
        {
            match Rule::Joint.holds() {
                true => next.next_voters = Some(wanted),
                false => next.voters = wanted,
            }
        }
    }

    fn must_switch_off(&mut self) -> bool {
        match self.site.mode {
            Mode::Off => true,
            Mode::Auto => {
                self.disk.log == Some(LogState::Off)
                    || self.electorate.has_unsupported() && self.is_electorate_settled()
            }
            Mode::Required => false,
        }
    }

    fn plan_probe(&mut self, office: &mut Office) {
        let leases = office.followers.iter().filter_map(|it| Some(it.link.as_ref()?.1.lease_ms));
        let period_ms = (leases.fold(self.site.timeout_ms, u64::min) / PROBES).max(1);
        office.is_probe_due = !office.followers.is_empty()
            && office.probed_ms.is_none_or(|probed_ms| self.timer.reached(probed_ms + period_ms));
    }
}
