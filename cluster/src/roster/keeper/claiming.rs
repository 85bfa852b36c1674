//! From a claim to the office.
//!
//! The promises stop the old master from changing the roster, so the one that they show is final,
//! and each of its members has every confirmed write. The claimant has stopped acknowledging, so the
//! old master confirms nothing more. What is left is its reads, which the lease bounds.

use super::office::Office;
use super::round::Round;
use super::watching::may_claim_on;
use super::{Keeper, Stage};
use crate::roster::messages::Ask;
use crate::roster::{CopyId, Roster, Rule, State, Term, Version};

const MAX_DOUBLINGS: u32 = 3;

impl Keeper {
    pub(super) fn claim(&mut self, seen: &Roster, is_last_resort: bool) {
        let own = self.identity.as_ref().expect("only a node in a group claims");
        if !Rule::ReElect.holds() && seen.master().copy == own.copy && seen.version.term == own.term
        {
            return self.win(seen.clone(), None);
        }
        let term = self.highest_term.max(own.term).max(seen.version.term).saturating_add(1);
        log::info!("Safe failover: claiming term {term}");
        self.watch.obstacle = None;
        self.enter(Stage::Claiming { term, is_last_resort });
        self.ask(Ask::Claim(term));
    }

    /// Looks again after a random pause, so that two rivals do not outbid each other for ever.
    fn back_off(&mut self) {
        self.resign();
        self.watch.next_look_ms = self.site.now_ms + self.rng.u64(..=self.site.timeout_ms / 8);
    }

    /// Whether a round that has no majority yet is to be given up.
    fn has_failed(&mut self, round: &Round) -> bool {
        // Voters with slow disks must not be too slow for every attempt.
        let patience_ms = self.site.claim_ms << self.timeout_count.min(MAX_DOUBLINGS);
        let is_late = self.timer.reached(round.started_ms + patience_ms);
        self.timeout_count += u32::from(is_late);
        is_late || round.is_refused && self.is_over(round)
    }

    pub(super) fn advance_claim(&mut self) {
        let Stage::Claiming { term, is_last_resort } = self.stage else { return };
        let round = self.round.take().expect("a claim is a round");
        match round.read_roster() {
            Some(read) => self.conclude_claim(term, read, is_last_resort),
            None if self.has_failed(&round) => self.back_off(),
            None => self.round = Some(round),
        }
    }

    fn conclude_claim(&mut self, term: Term, read: &Roster, is_last_resort: bool) {
        let own = self.identity.as_ref().expect("only a node in a group claims");
        let is_outbid = read.version.term >= term + u64::from(!Rule::OnePromise.holds());
        if is_outbid || !may_claim_on(own, read) {
            return self.back_off();
        }
        let mut first = Roster {
            version: Version { term, serial: 0 },
            members: vec![self.own_member()],
            ..read.clone()
        };
        if read.state != State::On {
            // The roster may be on a minority only, and another claim might miss it.
            first.state = State::Off;
        } else if read.has_member(own.copy) || !is_last_resort && !Rule::MemberOnly.holds() {
            first.members.extend(read.members.iter().filter(|it| it.copy != own.copy).cloned());
        } else if is_last_resort && self.are_all_replaced(read) {
            self.note_last_resort(read);
        } else {
            return self.back_off();
        }
        if !Rule::SameVoters.holds() {
            first.voters = first.next_voters.take().unwrap_or(first.voters);
        }
        self.establish(first, Some(read.clone()));
    }

    pub(super) fn establish(&mut self, first: Roster, read: Option<Roster>) {
        if read.as_ref().is_some_and(|read| Some(read.master().copy) != self.copy()) {
            self.set_led(None);
        }
        self.raise_term(first.version.term);
        self.round = None;
        self.enter(Stage::Establishing { first, read });
    }

    pub(super) fn advance_establishing(&mut self) {
        let Stage::Establishing { first, read } = &self.stage else { return };
        let (first, read) = (first.clone(), read.clone());
        if !self.disk.has_term(first.group, first.version.term) {
            return;
        }
        if Rule::Establish.holds() || read.is_none() {
            let Some(round) = self.round.take() else { return self.ask(Ask::Store(first)) };
            if !is_stored(&round, &first) {
                match self.has_failed(&round) {
                    true => self.back_off(),
                    false => self.round = Some(round),
                }
                return;
            }
        }
        match read {
            _ if first.state == State::Off => {
                log::info!("Safe failover is off for this server's group");
                self.leave(true);
                self.enter(Stage::Won(None));
            }
            Some(read) => {
                self.watch.look_soon();
                self.enter(Stage::Succeeding { first, read });
            }
            None => self.win(first, None),
        }
    }

    /// Waits until the lease has run out, or the master that holds it has said that it has stopped.
    ///
    /// A master has itself waited before it served. So its word covers all masters before it, which
    /// the word of one that never served would not.
    pub(super) fn advance_succession(&mut self) {
        let Stage::Succeeding { first, read } = &self.stage else { return };
        let (first, read) = (first.clone(), read.clone());
        if let Some(round) = self.round.take() {
            if round.newest.as_ref().is_some_and(|it| it.version.term > first.version.term) {
                return self.back_off();
            }
            self.watch.reports.extend(round.reports.clone());
            if !self.is_over(&round) {
                self.round = Some(round);
            }
        }
        let identities = self.watch.reports.values().map(|it| &it.identity).chain(&self.identity);
        let mut led = identities.filter_map(|it| Some((it.copy, it.led.as_ref()?.version.term)));
        let resigned = led.find(|(_, term)| *term == read.version.term).map(|(copy, _)| copy);
        if resigned.is_some()
            || !Rule::LeaseWait.holds()
            || self.timer.reached(self.granted_until_ms)
        {
            // A master that has not been heard from is not waited for again.
            let silent = Some(read.master().copy).filter(|&copy| Some(copy) != resigned);
            self.win(first, silent);
        } else if self.round.is_none() {
            self.look_if_due();
        }
    }

    pub(super) fn win(&mut self, first: Roster, gone: Option<CopyId>) {
        self.round = None;
        self.timeout_count = 0;
        self.set_led(Some(first.clone()));
        self.enter(Stage::Won(Some(Box::new(Office::new(first, gone)))));
    }

    /// Whether the node must now become the master, in an epoch.
    pub fn has_won(&self) -> bool {
        matches!(self.stage, Stage::Won(_))
    }

    /// The epoch has come. [`Self::open_office`] follows at its release.
    pub fn take_office(&mut self) {
        self.has_master = false;
        self.is_redirected = false;
        match std::mem::replace(&mut self.stage, Stage::Watching) {
            Stage::Won(Some(office)) => {
                let roster = office.stored.clone();
                log::info!("Safe failover: this is the master of term {}", roster.version.term);
                self.watch = Default::default();
                self.enter(Stage::Leading(office));
                // The voters that were not needed for the majority get it too.
                if Rule::Establish.holds() {
                    self.ask(Ask::Store(roster));
                }
            }
            _ => self.resign(),
        }
    }

    /// The stream has all that this master has inherited, and its replicas must greet it anew.
    pub fn open_office(&mut self) {
        if let Stage::Leading(office) = &mut self.stage {
            office.open(&self.site);
        }
        self.end_order(Ok(()));
    }
}

pub(super) fn is_stored(round: &Round, roster: &Roster) -> bool {
    round.has_majority_of(roster) || !Rule::MajorityStore.holds() && round.granters().count() > 0
}
