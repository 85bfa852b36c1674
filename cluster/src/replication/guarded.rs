//! Joining the roster's [`Keeper`] to replication.
//!
//! The keeper says who may be the master, at any time. A role changes only in an epoch, so in between
//! [`Replicator::confirmed`] holds everything back. A server that may not be the master, and has no
//! master to follow, *stands by*: it writes nothing and serves no data.

use std::fmt::Display;

use super::roles::Change;
use super::{Action, EpochAction, Introduction, LinkState, Refusal, ReplicaId, Replicator};
use crate::roster::{
    self, Answer, Confirmed, Electorate, Keeper, LogState, Order, Poll, Restored, Site, Status,
};

/// A change of role that the keeper asks for.
enum Step {
    CloseHeld,
    StandBy,
    TakeOffice,
    /// The group is guarded no longer, so nothing keeps the server from being a master.
    Resume,
    /// The replicas must learn that the group is over.
    Dismiss,
}

impl Replicator {
    /// Takes what start-up has found, before [`Self::handle_loaded`].
    pub fn restore(&mut self, restored: Restored) {
        self.keeper().restore(restored);
    }

    /// Call it at start-up and at each change, before any batch that the log lacks is released.
    pub fn handle_log(&mut self, log: LogState) {
        self.tell_keeper(|keeper| keeper.handle_log(log));
    }

    /// Answers [`roster::Action::Save`].
    pub fn handle_identity_saved(&mut self) {
        self.tell_keeper(Keeper::handle_saved);
        if self.upstream.is_some() {
            self.actions.push_back(Action::WakeLink);
        }
    }

    /// What a master with [`super::Duties::is_guarded`] may show. It can change in any call.
    #[inline]
    pub fn confirmed(&self) -> Confirmed {
        self.keeper.confirmed(self.history.offset())
    }

    /// Whether no other master can be serving.
    pub fn has_lease(&self) -> bool {
        self.now_ms < self.confirmed().lease_until_ms
    }

    /// Whether replies wait for this replica, so that what it is sent must not linger.
    pub fn is_prompt(&self, id: ReplicaId) -> bool {
        self.keeper.is_awaiting(id)
    }

    /// Stops writing probes, so that the stream ends where a shutdown has recorded it; or goes on.
    pub fn hush(&mut self, is_hushed: bool) {
        self.is_hushed = is_hushed;
        self.advance_keeper();
    }

    /// Says that a shutdown has begun, or is called off. A master drops a member that is leaving at
    /// once, where its silence would hold every write for `safe-failover-timeout`.
    pub fn set_leaving(&mut self, is_leaving: bool) {
        self.is_leaving = is_leaving;
        self.advance_keeper();
    }

    /// Whether this server is leaving, and has yet to tell that to a master that may wait for it.
    pub fn owes_leave(&self) -> bool {
        let is_linked = self.upstream.as_ref().is_some_and(|it| it.state == LinkState::Connected);
        self.is_leaving && !self.has_told_leaving && is_linked && self.keeper.is_guarded()
    }

    /// Tries to become the master. [`roster::Action::ClaimEnded`] follows.
    pub fn claim(&mut self) {
        if self.leads() && !self.keeper.must_stand_by() {
            return self.actions.push_back(Action::Roster(roster::Action::ClaimEnded(Ok(()))));
        }
        // Sentinels ask for a claim only when they have a roster.
        let order = if self.settings.in_cluster { Order::Claim } else { Order::ClaimKnown };
        self.tell_keeper(|keeper| keeper.order(order));
    }

    /// Whether an order to become the master is being carried out.
    pub fn is_claiming(&self) -> bool {
        self.keeper.has_order()
    }

    /// ROSTER RESET. [`roster::Action::ClaimEnded`] follows.
    pub fn reset_roster(&mut self) {
        self.tell_keeper(|keeper| keeper.order(Order::Reset));
    }

    /// ROSTER LEAVE.
    pub fn leave_roster(&mut self) {
        self.tell_keeper(Keeper::leave_by_order);
        self.retry_link();
    }

    /// As [`Self::leave_roster`], for a copy whose data is needed no more. That is no override.
    pub fn quit_roster(&mut self) {
        self.tell_keeper(Keeper::quit);
        self.retry_link();
    }

    /// Has a master end its group, so that any replica may succeed it. Returns false if
    /// `safe-failover required` forbids that.
    pub fn switch_off(&mut self) -> bool {
        self.tell_keeper(Keeper::switch_off)
    }

    /// For a cluster. Under Sentinel the polls say who votes.
    pub fn set_electorate(&mut self, electorate: Electorate) {
        self.tell_keeper(|keeper| keeper.set_electorate(electorate));
    }

    pub fn handle_answer(&mut self, answer: Answer) {
        self.tell_keeper(|keeper| keeper.handle_answer(answer));
    }

    /// ROSTER POLL. Unless it is refused, [`roster::Action::AnswerPoll`] follows.
    pub fn handle_poll(&mut self, connection: u64, text: &str) -> Result<(), Refusal> {
        if self.settings.in_cluster {
            return Err(Refusal("ERR ROSTER POLL not allowed in cluster mode."));
        }
        let poll: Poll = text.parse().or(Err(Refusal("ERR Invalid or unknown kind of poll")))?;
        let answer = self.polls.handle(connection, poll, self.now_ms);
        self.tell_keeper(|keeper| answer.into_iter().for_each(|it| keeper.handle_answer(it)));
        Ok(())
    }

    pub fn handle_poll_closed(&mut self, connection: u64) {
        self.polls.handle_closed(connection);
        self.advance_keeper();
    }

    /// The status reply to a REPLCONF whose options `introduction` has taken.
    pub fn greet(&mut self, introduction: &mut Introduction) -> String {
        let is_unanswered = introduction.greeting.is_none();
        let Some(offer) = introduction.offer.clone().filter(|_| is_unanswered) else {
            return "OK".into();
        };
        self.tell_keeper(|keeper| keeper.handle_introduction(&offer));
        introduction.greeting.insert(self.keeper.greeting()).to_string()
    }

    pub fn roster_status(&self) -> Status {
        self.keeper.status()
    }

    /// As in [`Self::roster_status`], at no cost.
    pub fn override_count(&self) -> u64 {
        self.keeper.override_count()
    }

    pub(super) fn describe_roster(&self, add: &mut dyn FnMut(&str, &dyn Display)) {
        let status = self.roster_status();
        add("safe_failover", &status.state.name());
        add("safe_failover_reason", &status.reason);
        if let Some(copy) = status.copy {
            add("roster_copy", &copy);
        }
        add("roster_term", &status.term);
        add("roster_members", &status.members.len());
        add("roster_member_names", &status.members.join(" "));
        add("roster_voters", &status.voters);
        add("roster_voters_up", &status.voters_up);
        add("roster_promotion_pending", &u8::from(self.is_claiming()));
        add("roster_overrides", &status.overrides);
        add(
            "confirmed_offset",
            &if self.keeper.is_leading() { self.confirmed().offset } else { 0 },
        );
    }

    /// Whether the server acts as a master.
    pub(super) fn leads(&self) -> bool {
        self.upstream.is_none() && !self.is_standing_by
    }

    /// The keeper, brought up to date. After a change, call [`Self::advance_keeper`].
    pub(super) fn keeper(&mut self) -> &mut Keeper {
        let settings = &self.settings;
        // Tools that fetch a snapshot or tap the stream name no port, and nobody promotes them.
        let mut introductions = self.replicas.iter().map(|replica| &replica.introduction);
        let has_foreign_replica = introductions.any(|it| it.offer.is_none() && it.port != 0);
        self.keeper.set_site(Site {
            now_ms: self.now_ms,
            mode: settings.safe_failover,
            timeout_ms: settings.safe_failover_timeout_ms.max(1),
            claim_ms: settings.claim_ms(),
            offset: self.history.offset(),
            is_replica: self.upstream.is_some(),
            is_passive: !self.leads() && !self.history.leads() && !self.opening.is_awaited(),
            is_master: self.leads() && self.failover.is_none(),
            may_be_promoted: settings.is_read_only
                && (settings.priority > 0 || settings.in_cluster),
            is_paused: self.is_paused,
            is_leaving: self.is_leaving,
            has_foreign_replica,
            min_replicas: if settings.counts_replicas() { settings.min_replicas } else { 0 },
        });
        &mut self.keeper
    }

    pub(super) fn tell_keeper<R>(&mut self, call: impl FnOnce(&mut Keeper) -> R) -> R {
        let result = call(self.keeper());
        self.advance_keeper();
        result
    }

    /// Lets the keeper decide, and asks for a tick if it needs one sooner than one will come.
    pub(super) fn advance_keeper(&mut self) {
        let wake_ms = self.run_keeper();
        let is_update_due = self.due_roster_step().is_some() || self.due_duties() != self.duties;
        if wake_ms < self.keeper_wake_ms || is_update_due {
            self.keeper_wake_ms = wake_ms;
            self.actions.push_back(Action::Tick);
        }
    }

    /// Returns the time by which it must be called again.
    pub(super) fn run_keeper(&mut self) -> u64 {
        loop {
            if let Some(electorate) = self.polls.take_electorate() {
                self.keeper().set_electorate(electorate);
            }
            let keeper_ms = self.keeper().advance();
            while let Some(action) = self.keeper.poll_action() {
                match action {
                    roster::Action::Ask(voter, request) if !self.settings.in_cluster => {
                        self.polls.ask(voter, request);
                    }
                    action => self.actions.push_back(Action::Roster(action)),
                }
            }
            if self.keeper.is_probe_due() && !self.is_hushed {
                self.write_getack();
                self.keeper.handle_probe(self.history.offset());
                continue;
            }
            let act = |action| self.actions.push_back(Action::Roster(action));
            let polls_ms = self.polls.advance(self.now_ms, self.settings.claim_ms(), act);
            if !self.polls.has_changed() {
                return keeper_ms.min(polls_ms);
            }
        }
    }

    fn due_roster_step(&self) -> Option<Step> {
        if self.keeper.is_closing_due() {
            Some(Step::CloseHeld)
        } else if self.leads() && self.keeper.must_stand_by() {
            Some(Step::StandBy)
        } else if self.keeper.has_won() {
            Some(Step::TakeOffice)
        } else if self.is_standing_by && !self.keeper.is_guarded() {
            Some(Step::Resume)
        } else if self.has_office && !self.keeper.is_leading() {
            Some(Step::Dismiss)
        } else {
            None
        }
    }

    pub(super) fn is_roster_step_due(&self) -> bool {
        self.due_roster_step().is_some()
    }

    /// Makes the role what the keeper says. Needs an epoch.
    pub(super) fn take_roster_steps(&mut self) {
        while let Some(step) = self.due_roster_step() {
            match step {
                Step::CloseHeld => {
                    self.keeper().handle_closing();
                    let is_deposed = !self.keeper.is_leading();
                    self.epoch_actions.push_back(EpochAction::CloseHeld { is_deposed });
                    self.after_release(Change::HeldClosed);
                }
                Step::StandBy => self.stand_by(),
                Step::TakeOffice => {
                    self.keeper().take_office();
                    self.has_office = self.keeper.is_leading();
                    if !self.leads() {
                        self.promote();
                    }
                    if self.has_office {
                        self.keep_history(true);
                    }
                    self.after_release(Change::OfficeTaken);
                }
                Step::Resume => self.promote(),
                Step::Dismiss => {
                    self.has_office = false;
                    if self.leads() {
                        self.after_release(Change::GroupEnded);
                    }
                }
            }
        }
    }
}
