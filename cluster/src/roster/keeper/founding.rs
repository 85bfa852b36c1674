//! Switching on.
//!
//! A voter that has not heard of the roster would promote any replica. So the master first gives
//! *every* voter a roster that is [`State::Founding`]. From then on each promotion is a claim, which
//! either reads the roster that is on, or keeps it from being stored.

use super::claiming::is_stored;
use super::{Keeper, Mode, Stage};
use crate::roster::messages::Ask;
use crate::roster::{CopyId, GroupId, MIN_VOTERS, Member, Offer, Roster, State, Support, Version};

impl Keeper {
    /// Why a master that is not guarded does not switch on. `None` if it is about to.
    pub(super) fn founding_obstacle(&self) -> Option<&'static str> {
        let seats = &self.electorate.seats;
        let is_auto = self.site.mode == Mode::Auto;
        let is_fit = |offer: &Offer| offer.is_willing && offer.hears_voters;
        Some(if self.site.mode == Mode::Off {
            "safe-failover is off"
        } else if !self.disk.is_whole() {
            "the log is off, or cannot be written"
        } else if seats.is_empty() {
            "no Pinion sentinel or cluster watches this server"
        } else if self.electorate.has_unsupported() {
            "a sentinel or a cluster master does not support it"
        } else if seats.len() < MIN_VOTERS {
            "there are fewer than three sentinels or cluster masters"
        } else if self.site.is_replica {
            "the master is not guarded"
        } else if seats.iter().any(|(_, support)| *support == Support::Unknown) {
            "a sentinel or a cluster master is down, does not support it, or may not run ROSTER"
        } else if self.electorate.present().count() < seats.len() {
            "a sentinel or a cluster master is down"
        } else if is_auto && self.site.has_foreign_replica {
            "a replica does not support it, or has it off"
        } else if !self.offers.values().any(is_fit) {
            "no replica is online that has its log on, may be promoted and is known to the voters"
        } else {
            return None;
        })
    }

    pub(super) fn found_if_due(&mut self) {
        let retry_ms = self.founding.as_ref().map_or(0, |(_, retry_ms)| *retry_ms);
        if self.is_guarded()
            || !self.site.is_master
            || self.site.is_paused
            || self.founding_obstacle().is_some()
            || !self.timer.reached(retry_ms.max(self.seated_ms + self.site.timeout_ms / 4))
        {
            return;
        }
        // Voters keep a record of each group for ever, so attempts share one.
        let (group, serial) = match &self.founding {
            Some((earlier, _)) => (earlier.group, earlier.version.serial + 1),
            None => (GroupId(self.rng.u64(..)), 0),
        };
        let own = Member { copy: CopyId(self.rng.u64(..)), name: self.electorate.name.clone() };
        let roster = Roster {
            group,
            version: Version { term: 1, serial },
            state: State::Founding,
            members: vec![own],
            voters: self.electorate.present().collect(),
            next_voters: None,
        };
        self.founding = Some((roster.clone(), self.site.now_ms + self.site.timeout_ms));
        self.highest_term = 0;
        self.ask(Ask::Found(roster.clone(), self.greeting().ended));
        self.enter(Stage::Founding(roster));
    }

    pub(super) fn advance_founding(&mut self) {
        let Stage::Founding(roster) = &self.stage else { return };
        let mut roster = roster.clone();
        let Some(round) = &self.round else {
            // The id is saved first, or after a restart no copy would be the roster's member.
            if self.is_saved() {
                self.ask(Ask::Store(roster));
            }
            return;
        };
        if round.is_refused {
            if self.highest_term > roster.version.term {
                self.founding = None;
            }
            self.resign();
        } else if roster.state == State::On {
            if is_stored(round, &roster) {
                log::info!("Safe failover is on");
                self.win(roster, None);
            }
        } else if roster.all_voters().all(|voter| round.is_granted_by(voter)) {
            self.founding = None;
            self.round = None;
            self.join(roster.group);
            self.raise_term(roster.version.term);
            self.set_led(Some(Roster { members: vec![self.own_member()], ..roster.clone() }));
            roster.version.serial += 1;
            roster.state = State::On;
            roster.members = vec![self.own_member()];
            self.enter(Stage::Founding(roster));
        } else if self.timer.reached(self.stage_ms + self.site.claim_ms) {
            self.resign();
        }
    }
}
