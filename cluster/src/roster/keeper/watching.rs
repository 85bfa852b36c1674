//! What a node does while it is not the master of a roster: it looks, and perhaps claims.
//!
//! Looking changes nothing at the voters, so a node that cannot win disturbs nobody. Nothing here
//! decides who wins: a claim reads the roster again, under promises.

use std::collections::BTreeMap;

use super::round::Round;
use super::{Action, Keeper, Mode, Order, PendingOrder, Stage};
use crate::roster::ids::generation;
use crate::roster::messages::{Ask, Report};
use crate::roster::{CopyId, Identity, Roster, Rule, State};

/// The pause between looks doubles from the first of these parts of the timeout to the second.
const SHORTEST_PAUSE: u64 = 64;
const LONGEST_PAUSE: u64 = 2;

/// What the latest looks have shown.
#[derive(Default)]
pub(super) struct Watch {
    /// The newest, as a majority of its voters had it.
    pub roster: Option<Roster>,
    /// Since when that has had the same term.
    term_since_ms: u64,
    pub reports: BTreeMap<CopyId, Report>,
    /// For this node's own report.
    pub replaces: Vec<CopyId>,
    pub is_refounding: bool,
    /// Since when every member has been known to have lost its data.
    pub all_replaced_since_ms: Option<u64>,
    /// Why the node cannot become the master, if it has found that out.
    pub obstacle: Option<String>,
    /// Whether a node in no group has asked since there was last a reason to.
    has_looked: bool,
    pause_ms: u64,
    pub next_look_ms: u64,
}

impl Watch {
    pub fn look_soon(&mut self) {
        self.has_looked = false;
        self.pause_ms = 0;
        self.next_look_ms = 0;
    }
}

impl Keeper {
    /// Tells the node to become the master. [`Action::ClaimEnded`] follows.
    pub fn order(&mut self, kind: Order) {
        if kind == Order::Reset {
            self.resign();
        } else if self.order.is_some() {
            return;
        }
        let deadline_ms = self.site.now_ms + self.site.claim_ms;
        self.order = Some(PendingOrder { kind, deadline_ms, replaces_term: None });
        if matches!(self.stage, Stage::Watching) {
            self.round = None;
            self.watch.look_soon();
        }
    }

    pub fn has_order(&self) -> bool {
        self.order.is_some()
    }

    pub fn end_order(&mut self, outcome: Result<(), String>) {
        if self.order.take().is_some() {
            if let Err(error) = &outcome {
                log::warn!("Safe failover: this server is not promoted: {error}");
            }
            self.actions.push_back(Action::ClaimEnded(outcome));
        }
    }

    /// Whether the node is in no group, but has been shown a roster that keeps it from promotion.
    pub fn knows_roster(&self) -> bool {
        self.watch.roster.as_ref().is_some_and(|roster| roster.state != State::Off)
    }

    /// Whether the latest look has shown a roster that does not name this node.
    pub(super) fn is_known_outsider(&self) -> bool {
        self.watch.roster.as_ref().is_some_and(|roster| {
            !self.copy().is_some_and(|copy| roster.has_member(copy))
                && self.members_replaced_in(roster).is_empty()
        })
    }

    pub(super) fn advance_watching(&mut self) {
        // Until a master has stepped down, it has no business with its successor's roster.
        if self.is_guarded() && !self.site.is_passive {
            return;
        }
        if let Some(round) = self.round.take() {
            self.weigh_look(round);
        } else if self.has_reason_to_look() {
            self.look_if_due();
        } else {
            self.found_if_due();
        }
        if matches!(self.stage, Stage::Watching)
            && self.order.as_ref().is_some_and(|order| self.timer.reached(order.deadline_ms))
        {
            self.end_order(Err("NOQUORUM A majority of the roster's voters did not agree in \
                                time. ROSTER RESET overrides them, and may lose writes"
                .into()));
        }
    }

    fn has_reason_to_look(&self) -> bool {
        let is_curious = self.site.mode != Mode::Off
            && !self.electorate.reachable.is_empty()
            && (!self.watch.has_looked || self.site.is_replica && self.knows_roster());
        self.order.is_some() || !self.has_master && (self.is_guarded() || is_curious)
    }

    pub(super) fn look_if_due(&mut self) {
        // A report says only what a crash cannot take back.
        if self.timer.reached(self.watch.next_look_ms) && (self.is_saved() || self.order.is_some())
        {
            let timeout_ms = self.site.timeout_ms;
            self.watch.pause_ms = (2 * self.watch.pause_ms)
                .clamp(timeout_ms.div_ceil(SHORTEST_PAUSE), timeout_ms.div_ceil(LONGEST_PAUSE));
            self.watch.next_look_ms = self.site.now_ms + self.watch.pause_ms;
            self.watch.has_looked = true;
            self.ask(Ask::Look(self.report().filter(|_| self.is_saved())));
        }
    }

    pub(super) fn report(&self) -> Option<Report> {
        Some(Report {
            identity: self.identity.clone()?,
            offset: self.site.offset,
            replaces: self.watch.replaces.clone(),
            may_be_promoted: self.site.may_be_promoted || !self.site.is_replica,
            is_replica: self.site.is_replica,
            is_refounding: self.watch.is_refounding,
            life_ms: self.site.claim_ms,
        })
    }

    /// Whether no more answers to a look are waited for.
    pub(super) fn is_over(&mut self, round: &Round) -> bool {
        round.is_complete(&self.electorate) || self.has_waited(round.started_ms, 1)
    }

    /// Whether enough voters have answered to show that there is no roster. A new one that is cut off
    /// from the others takes itself for all of them, so one is never enough.
    pub(super) fn is_agreed(&self, round: &Round) -> bool {
        let count = round.granters().count();
        count > 1 && self.electorate.is_majority(count)
    }

    /// Good news is acted on as soon as a majority has brought it. Bad news waits for all voters.
    fn weigh_look(&mut self, round: Round) {
        let is_over = self.is_over(&round);
        let is_reset = self.order.as_ref().is_some_and(|order| order.kind == Order::Reset);
        let is_decided = match self.identity.clone() {
            None => self.find_group(&round, is_over),
            Some(_) if is_reset && is_over => {
                self.reset(&round);
                true
            }
            Some(_) if is_reset => false,
            Some(identity) => self.weigh_roster(&identity, &round, is_over),
        };
        // A voter with an old roster gives bad advice on whom to promote. Passing a roster on is as
        // safe as a late message from its master.
        let is_idle = self.round.is_none() && matches!(self.stage, Stage::Watching);
        if let Some(newest) =
            round.newest.as_ref().filter(|it| is_over && is_idle && round.shows_gap(it))
        {
            self.tell(Ask::Store(newest.clone()));
        }
        if is_decided || is_over {
            self.has_moved = true;
        } else {
            self.round = Some(round);
        }
    }

    /// For a node in no group. Returns whether the look has served its purpose.
    fn find_group(&mut self, round: &Round, is_over: bool) -> bool {
        let is_welcome = |group| self.left.is_none_or(|(left, _)| left != group);
        let is_binding = |it: &Roster| it.state == State::On && self.order.is_some();
        let roster = round.newest.as_ref().filter(|it| is_welcome(it.group) || is_binding(it));
        // Voters that have lost their files still pass on what the group's nodes say.
        let mut reported = round.reports.values().map(|report| &report.identity);
        let reported = reported.find(|it| it.term > 0 && is_welcome(it.group)).map(|it| it.group);
        let group = match roster {
            _ if self.has_master && self.order.is_none() => None,
            Some(roster) if self.order.is_some() => {
                (roster.state != State::Off).then_some(roster.group)
            }
            Some(roster) => {
                let is_named = roster.members.iter().any(|it| it.name == self.electorate.name);
                let is_concerned = is_named || self.is_expecting || !self.site.is_replica;
                (roster.state == State::On && is_concerned).then_some(roster.group)
            }
            None => reported.filter(|_| is_over && round.newest.is_none() && self.is_expecting),
        };
        if let Some(group) = group {
            log::info!("Safe failover: the voters say that this server's group is guarded");
            self.join(group);
            self.watch.look_soon();
            return true;
        }
        if !is_over {
            return false;
        }
        let is_heard = self.electorate.is_majority(round.granters().count());
        if is_heard || roster.is_some() {
            self.watch.roster = roster.cloned();
        }
        if self.is_expecting && self.is_agreed(round) && self.is_electorate_settled() {
            log::warn!("Safe failover: the voters know no roster for this server, so it is off");
            self.is_expecting = false;
        }
        // Silence is no answer to a node that has reason to think that there is a roster.
        let is_free = !self.is_expecting && !self.knows_roster();
        let may_lead = self.order.as_ref().is_some_and(|order| match order.kind {
            Order::Claim => is_free,
            Order::ClaimKnown => is_free && round.newest.is_some(),
            Order::Reset => true,
        });
        if may_lead {
            self.is_expecting = false;
            self.enter(Stage::Won(None));
        }
        true
    }

    /// Returns whether the look has served its purpose.
    fn weigh_roster(&mut self, identity: &Identity, round: &Round, is_over: bool) -> bool {
        let read = round.read_roster().filter(|it| may_claim_on(identity, it));
        if is_over {
            self.watch.reports.clone_from(&round.reports);
            self.seal_if_asked();
        }
        let Some(roster) = read else {
            return is_over && self.recover(round);
        };
        if self.watch.roster.as_ref().is_none_or(|it| it.version.term != roster.version.term) {
            self.watch.term_since_ms = self.site.now_ms;
        }
        self.watch.roster = Some(roster.clone());
        self.watch.is_refounding = false;
        if roster.state == State::Off && round.shows_stored(roster) {
            log::info!("Safe failover is off for this server's group");
            self.leave(true);
        } else if self.is_order_overtaken(identity, roster) {
            let master = &roster.master().name;
            self.end_order(Err(format!("ERR {master} has become the master meanwhile")));
        } else if self.should_claim(identity, roster) {
            self.claim(roster, false);
        } else if is_over {
            self.weigh_obstacle(identity, roster);
        } else {
            return false;
        }
        true
    }

    fn is_order_overtaken(&mut self, identity: &Identity, roster: &Roster) -> bool {
        self.order.as_mut().is_some_and(|order| {
            let term = *order.replaces_term.get_or_insert(roster.version.term);
            roster.version.term > term && roster.master().copy != identity.copy
        })
    }

    fn should_claim(&mut self, identity: &Identity, roster: &Roster) -> bool {
        let is_own = roster.master().copy == identity.copy;
        let is_ordered = self.order.is_some();
        if roster.state != State::On {
            return is_ordered || !self.site.is_replica;
        } else if !roster.has_member(identity.copy) {
            return is_ordered && !Rule::MemberOnly.holds();
        } else if is_ordered {
            return true;
        } else if is_own && !self.site.is_replica {
            // Another node's claim may be under way, as in a manual failover. It gets time to end.
            let has_rival = self.highest_term > identity.term;
            return !has_rival || self.timer.reached(self.stage_ms + self.site.claim_ms / 3);
        }
        // With no order, two nodes step in: the roster's master that has restarted with an old
        // `replicaof`, and a former master whose successor has not even lived to drop it.
        let is_missed = !self.site.is_replica || is_own && !self.is_redirected;
        is_missed && self.timer.reached(self.watch.term_since_ms + self.site.claim_ms)
    }

    fn weigh_obstacle(&mut self, identity: &Identity, roster: &Roster) {
        if roster.state != State::On {
            return;
        } else if roster.has_member(identity.copy) {
            let master = &roster.master().name;
            let is_deposed = roster.master().copy != identity.copy;
            return self.set_obstacle(is_deposed.then(|| format!("{master} is the master now")));
        } else if self.is_last_resort(roster) {
            return self.claim(roster, true);
        }
        let obstacle = format!(
            "This copy may lack acknowledged writes, so the group waits for {}. ROSTER RESET \
             makes this server the master, and may lose those writes",
            roster.names().join(" or ")
        );
        // The best copy is about to claim, and this may be the one.
        if self.watch.all_replaced_since_ms.is_some() {
            return self.set_obstacle(None);
        }
        self.end_order(Err(format!("NOTMEMBER {obstacle}")));
        self.set_obstacle(Some(obstacle));
    }

    pub(super) fn set_obstacle(&mut self, obstacle: Option<String>) {
        if let Some(text) = obstacle.as_ref().filter(|_| obstacle != self.watch.obstacle)
            && !self.site.is_replica
        {
            log::warn!("Safe failover: this server cannot be the master. {text}");
        }
        self.watch.obstacle = obstacle;
    }
}

/// A roster is dead to a copy that has helped to put another in its place without its voters.
pub(super) fn may_claim_on(identity: &Identity, roster: &Roster) -> bool {
    let term = roster.version.term;
    generation(term) >= generation(identity.term) && !(identity.is_sealed && term <= identity.term)
}
