//! Going on when the members have lost their data, or the voters their files; and the overrides.
//!
//! Nodes that have no master have no link to each other, so they meet through the reports that
//! voters pass on. A report may be old. What it says here stays true once it has been true: that a
//! member's data is gone, or that a copy is sealed at some term.
//!
//! **Refounding loses nothing.** Whoever first succeeded a master is a copy that the master awaited,
//! and has saved a higher term. So if all of those are sealed at the master's term, there has been
//! no successor, and there will be none.

use super::round::Round;
use super::watching::may_claim_on;
use super::{Keeper, Mode, Stage};
use crate::roster::ids::term_of_later_generation;
use crate::roster::messages::{Ask, Report};
use crate::roster::{CopyId, Roster, Rule, State, Version};

/// How many generations a group goes ahead when it recovers by itself, and when it is overridden. The
/// two may happen at once, unknown to each other, and the operator's choice must then be what lasts.
const RECOVERY_GENERATIONS: u64 = 1;
const RESET_GENERATIONS: u64 = 2;

impl Keeper {
    /// The members whose node this is, but whose data it may not have.
    pub(super) fn members_replaced_in(&self, roster: &Roster) -> Vec<CopyId> {
        let Some(own) = self.identity.as_ref().filter(|own| !roster.has_member(own.copy)) else {
            return Vec::new();
        };
        let is_here = |copy, name: &str| Some(copy) == own.former || name == self.electorate.name;
        roster.members.iter().filter(|it| is_here(it.copy, &it.name)).map(|it| it.copy).collect()
    }

    pub(super) fn are_all_replaced(&self, roster: &Roster) -> bool {
        let reported = self.watch.reports.values().flat_map(|report| &report.replaces);
        let replaced: Vec<_> = reported.copied().chain(self.members_replaced_in(roster)).collect();
        roster.members.iter().all(|member| replaced.contains(&member.copy))
    }

    /// Whether no member is left to wait for, and this is the best copy that remains.
    pub(super) fn is_last_resort(&mut self, roster: &Roster) -> bool {
        let replaces = self.members_replaced_in(roster);
        if replaces != self.watch.replaces {
            self.watch.replaces = replaces;
            self.watch.look_soon();
        }
        let is_allowed = self.site.mode != Mode::Required && Rule::LastResort.holds();
        if !is_allowed || !self.are_all_replaced(roster) {
            self.watch.all_replaced_since_ms = None;
            return false;
        }
        // Every node that is up reports within that time.
        let since_ms = *self.watch.all_replaced_since_ms.get_or_insert(self.site.now_ms);
        let is_settled = self.has_waited(since_ms, 1);
        let own = self.report().expect("only a node in a group claims");
        let is_best = self.watch.reports.values().all(|it| rank(it, roster) <= rank(&own, roster));
        is_settled && is_best && own.may_be_promoted
    }

    pub(super) fn note_last_resort(&mut self, roster: &Roster) {
        self.override_count += 1;
        log::warn!(
            "Safe failover: every member ({}) may have lost data, so the best copy left takes \
             over. Acknowledged writes may be lost",
            roster.names().join(", ")
        );
    }

    /// Gives up the old rosters, if a master that has awaited this copy is refounding.
    pub(super) fn seal_if_asked(&mut self) {
        let Some(own) = &mut self.identity else { return };
        let askers = self.watch.reports.values().filter(|report| report.is_refounding);
        let asker = askers.map(|report| &report.identity).find(|asker| {
            asker.led.as_ref().is_some_and(|led| led.has_member(own.copy))
                && (asker.term, true) > (own.term, own.is_sealed)
        });
        // A copy that has led since the asker did is the successor that the seals must rule out.
        let led_term = |led: &Option<Roster>| led.as_ref().map(|led| led.version.term);
        if let Some(asker) = asker.filter(|asker| led_term(&own.led) < led_term(&asker.led)) {
            own.term = asker.term;
            own.is_sealed = true;
            own.led = None;
            self.watch.look_soon();
        }
    }

    /// Follows a look that has shown no roster to claim on. Returns whether it has acted.
    pub(super) fn recover(&mut self, round: &Round) -> bool {
        let own = self.identity.clone().expect("only a node in a group recovers");
        let is_lost = round.newest.as_ref().is_none_or(|newest| {
            !may_claim_on(&own, newest) || self.electorate.has_replaced_voters_of(newest)
        });
        if !is_lost
            || !self.electorate.is_majority(round.granters().count())
            || !self.is_electorate_settled()
        {
            return false;
        }
        let identities = || round.reports.values().map(|it| &it.identity).chain([&own]);
        let rosters = identities().filter_map(|it| it.led.as_ref()).chain(&round.newest);
        let latest = rosters.max_by_key(|roster| roster.version);
        let is_unused = identities().all(|it| it.term == 0);
        match latest {
            Some(latest) if latest.state != State::On => self.leave(false),
            None if is_unused && self.is_agreed(round) => self.leave(false),
            Some(latest) if latest.master().copy == own.copy && own.led.is_some() => {
                return self.refound(round);
            }
            Some(latest) if self.is_last_resort(latest) => {
                self.note_last_resort(latest);
                self.set_led(None);
                self.establish_anew(round, RECOVERY_GENERATIONS);
            }
            _ => {
                self.set_obstacle(Some(lost_voters(latest)));
                return false;
            }
        }
        true
    }

    fn refound(&mut self, round: &Round) -> bool {
        let own = self.identity.as_ref().expect("only a node in a group recovers");
        let led = own.led.as_ref().expect("only a master refounds");
        let others = || led.members.iter().filter(|it| it.copy != own.copy);
        let reports = || others().map(|member| round.reports.get(&member.copy));
        let is_sealed = |it: &Report| it.identity.is_sealed && it.identity.term == own.term;
        if !Rule::Refound.holds() {
            return false;
        } else if reports().all(|report| report.is_some_and(is_sealed)) || !Rule::Seal.holds() {
            log::warn!("Safe failover: most voters are new, so the roster is founded again");
            self.establish_anew(round, RECOVERY_GENERATIONS);
            return true;
        }
        // A seal cannot be taken back, so none is asked for while a member is away.
        let are_all_here = reports().all(|it| it.is_some_and(|it| it.identity.term <= own.term));
        let obstacle = (!are_all_here).then(|| lost_voters(Some(led)));
        self.set_obstacle(obstacle);
        if are_all_here && !std::mem::replace(&mut self.watch.is_refounding, true) {
            self.watch.look_soon();
        }
        false
    }

    /// Starts a roster of this node alone, above all that are known, on the voters that answered.
    fn establish_anew(&mut self, round: &Round, generations: u64) {
        let own = self.identity.as_ref().expect("only a node in a group makes rosters");
        let reported = round.reports.values().map(|report| report.identity.term);
        let highest = reported.fold(self.highest_term.max(own.term), u64::max);
        let term = term_of_later_generation(highest, generations, &mut self.rng);
        let first = Roster {
            group: own.group,
            version: Version { term, serial: 0 },
            state: State::On,
            members: vec![self.own_member()],
            voters: round.granters().collect(),
            next_voters: None,
        };
        self.establish(first, None);
    }

    /// Obeys ROSTER RESET, once the voters that can be reached have answered.
    pub(super) fn reset(&mut self, round: &Round) {
        log::warn!("Safe failover: the roster is overridden. Acknowledged writes may be lost");
        self.override_count += 1;
        if round.granters().next().is_some() {
            self.set_led(None);
            self.establish_anew(round, RESET_GENERATIONS);
        } else {
            self.leave(false);
            self.enter(Stage::Won(None));
        }
    }

    /// Obeys ROSTER LEAVE.
    pub fn leave_by_order(&mut self) {
        if !self.is_guarded() {
            return;
        }
        log::warn!("Safe failover: leaving the group by order. Acknowledged writes may be lost");
        self.override_count += 1;
        self.quit();
    }

    /// On a master it ends the group, as far as the voters can be told.
    pub fn quit(&mut self) {
        if let Stage::Leading(office) = &self.stage {
            let mut last = office.proposal.clone().unwrap_or_else(|| office.stored.clone());
            last.version.serial += 1;
            last.state = State::Off;
            self.tell(Ask::Store(last));
        }
        if self.is_guarded() {
            self.leave(!self.site.is_replica);
        }
    }
}

/// The higher, the more of the roster's writes a copy is likely to have.
///
/// A member that still has its directory lacks no more than a power cut has taken, whereas any other
/// copy may be days behind. Offsets cannot show that, since a master's log does not record them.
fn rank(report: &Report, roster: &Roster) -> impl Ord {
    let Report { identity, offset, may_be_promoted, is_replica, .. } = report;
    let was_member = identity.former.is_some_and(|former| roster.has_member(former))
        || identity.led.as_ref().is_some_and(|led| led.version.term == roster.version.term);
    (*may_be_promoted, was_member, identity.term, *offset, !is_replica, identity.copy)
}

fn lost_voters(latest: Option<&Roster>) -> String {
    let awaited = latest.map_or("its master".into(), |roster| roster.names().join(" and "));
    format!(
        "Most voters have lost the roster, so the group waits for {awaited}. ROSTER RESET makes \
         this server the master, and may lose writes"
    )
}
