//! Becoming a replica or a master, and what follows from it for clients.
//!
//! Every method here that "needs an epoch" must be called from an operation that holds every shard
//! and ends its batch. That operation then carries out each [`EpochAction`], before anything else
//! reaches the machine.

use super::link::{MasterLinkId, Upstream};
use super::{
    Action, Endpoint, LinkState, MasterLink, Position, Refusal, ReplicationId, Replicator, Synced,
};
use crate::roster::{Keeper, Order, Outage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteRefusal {
    ReadOnly,
    NoReplicas,
    /// `safe-failover required` is not met.
    Unguarded,
}

/// What replication asks of the planning and running of commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Duties {
    pub is_replica: bool,
    /// Whether the effects of this server's own batches go to [`Replicator::handle_effects`].
    pub has_backlog: bool,
    pub write_refusal: Option<WriteRefusal>,
    /// Whether the master is lost and stale data may not be served.
    pub is_stale: bool,
    /// Whether a replica's data would mislead until it has its master's: it has no keys and is
    /// loading them, or it was the master and has writes that were never confirmed.
    pub is_loading: bool,
    /// Whether this master's output must wait for [`Replicator::confirmed`].
    pub is_guarded: bool,
    /// Why it serves no data, though it follows no master. [`Replicator::roster_status`] has more.
    pub outage: Option<Outage>,
}

/// Something for the present epoch operation to do.
#[derive(Debug)]
pub enum EpochAction {
    SetDuties(Duties),
    /// This is now the `replicaof` directive.
    RememberMaster(Option<Endpoint>),
    /// A master has become a replica: fail the blocked clients, and void what it has granted.
    StepDown,
    /// Close every connection whose output is held, or will be by a batch before this one. An error
    /// would deny a write that may survive. Unless the master `is_deposed`, those writes may yet be
    /// confirmed, and it has no lease until they are.
    CloseHeld {
        is_deposed: bool,
    },
    PauseWrites,
    ResumeWrites,
    /// Pass this to [`Replicator::handle_released`] once the batch's effects, and no later ones,
    /// have been given to the machine.
    AfterRelease(Transition),
}

/// The half of a change that concerns the stream.
#[derive(Debug)]
pub struct Transition(Change);

#[derive(Debug)]
pub(super) enum Change {
    Lead,
    Follow(MasterLinkId),
    KeepHistory(bool),
    LinkUp(Box<Synced>),
    WritesPaused,
    StandBy,
    HeldClosed,
    OfficeTaken,
    GroupEnded,
}

impl Replicator {
    pub fn poll_epoch_action(&mut self) -> Option<EpochAction> {
        let due = self.due_duties();
        if std::mem::replace(&mut self.duties, due) != due {
            return Some(EpochAction::SetDuties(due));
        }
        self.epoch_actions.pop_front()
    }

    pub(super) fn due_duties(&self) -> Duties {
        if self.is_standing_by {
            return Duties {
                is_replica: true,
                write_refusal: Some(WriteRefusal::ReadOnly),
                outage: self.keeper.outage().or(Some(Outage::Claiming)),
                ..Duties::default()
            };
        }
        let Some(upstream) = &self.upstream else {
            let is_unguarded = self.keeper.is_requirement_unmet();
            let lacks_replicas =
                self.good_replicas().is_some_and(|count| count < self.settings.min_replicas);
            return Duties {
                has_backlog: self.keeps_history,
                write_refusal: match is_unguarded {
                    true => Some(WriteRefusal::Unguarded),
                    false => lacks_replicas.then_some(WriteRefusal::NoReplicas),
                },
                is_guarded: self.has_office,
                outage: self.keeper.outage(),
                ..Duties::default()
            };
        };
        Duties {
            is_replica: true,
            has_backlog: false,
            // A failover that is not done may yet fail, so until then its pause holds writes.
            write_refusal: (self.settings.is_read_only && self.failover.is_none())
                .then_some(WriteRefusal::ReadOnly),
            is_stale: !self.settings.serves_stale_data && !upstream.is_fed,
            is_loading: upstream.is_loading_first_keys || self.has_unconfirmed,
            is_guarded: false,
            outage: None,
        }
    }

    /// Takes up the stream at the position of the data that start-up has loaded. Needs an epoch.
    pub fn handle_loaded(&mut self, position: Option<Position>, has_keys: bool) {
        self.has_loaded = true;
        self.started_empty = !has_keys;
        if let Some(position) = position.filter(|it| it.db < self.settings.database_count) {
            self.history.restart_at(position);
            self.keeps_history = true;
            self.needed_ms = self.now_ms;
            if self.leads() && !self.keeper.is_guarded() {
                self.lead();
            }
        }
        self.tell_keeper(Keeper::handle_loaded);
        self.take_roster_steps();
        self.actions.extend([Action::Tick, Action::WakeLink]);
    }

    /// REPLICAOF. Returns false if it changes nothing and named a master. Needs an epoch.
    pub fn replica_of(&mut self, master: Option<Endpoint>) -> Result<bool, Refusal> {
        if self.settings.in_cluster {
            return Err(Refusal("ERR REPLICAOF not allowed in cluster mode."));
        } else if self.failover.is_some() {
            return Err(Refusal("ERR REPLICAOF not allowed while failing over."));
        }
        let Some(upstream) =
            self.upstream.as_mut().filter(|it| Some(&it.address) == master.as_ref())
        else {
            self.follow(master);
            return Ok(true);
        };
        // Naming the same master again is how an operator lets a refused sync through. The roster's
        // rules still apply.
        let was_refusing = std::mem::take(&mut upstream.is_refusing);
        let is_linked = upstream.state == LinkState::Connected;
        if was_refusing {
            upstream.guard.waive();
            self.retry_link();
        }
        if !is_linked && self.keeper.is_guarded() && !self.keeper.has_order() {
            self.keeper().note_redirected();
        }
        Ok(was_refusing)
    }

    pub(super) fn retry_link(&mut self) {
        if let Some(upstream) = &mut self.upstream {
            upstream.retry_ms = 0;
            self.actions.push_back(Action::WakeLink);
        }
    }

    /// Makes the server a replica of `master`, or with `None` a master, unless it is that already.
    /// Where there is a roster, becoming a master only begins here: see [`Self::is_claiming`]. Needs
    /// an epoch.
    pub fn follow(&mut self, master: Option<Endpoint>) {
        match master {
            Some(address) => self.demote(address),
            // At start-up this is the configuration, and not an order.
            None if self.leads() => {}
            // A master that stands by claims by itself when it may.
            None if self.is_standing_by && self.settings.in_cluster => {}
            None if self.keeper.is_guarded() || self.keeper.knows_roster() => {
                self.tell_keeper(|keeper| keeper.order(Order::Claim));
            }
            None => {
                self.promote();
                self.tell_keeper(Keeper::handle_promoted);
                self.after_release(Change::OfficeTaken);
            }
        }
    }

    fn demote(&mut self, address: Endpoint) {
        if self.upstream.as_ref().is_some_and(|upstream| upstream.address == address) {
            return;
        }
        self.step_down(Some(&address));
        log::info!("Connecting to MASTER {address}");
        self.link_count += 1;
        let id = MasterLinkId(self.link_count);
        let mut upstream = Upstream::new(id, address, self.now_ms);
        // A master that is chosen now is trusted with whatever it has. At start-up it is only
        // remembered, and may have lost its data since it was chosen.
        if self.has_loaded {
            upstream.guard.waive();
        }
        self.upstream = Some(upstream);
        self.tell_keeper(Keeper::handle_redirected);
        self.take_roster_steps();
        self.after_release(Change::Follow(id));
    }

    pub(super) fn promote(&mut self) {
        if self.is_handing_over() {
            self.end_failover(Ok(()));
        }
        self.set_upstream(None);
        self.has_unconfirmed = false;
        log::info!("MASTER MODE enabled");
        self.lead();
    }

    /// Neither leads nor follows, until the keeper or an order says which.
    pub(super) fn stand_by(&mut self) {
        self.step_down(None);
        self.is_standing_by = true;
        self.after_release(Change::StandBy);
    }

    /// Blocked clients may be sent to the new `master`, so that is remembered before they are failed.
    fn step_down(&mut self, master: Option<&Endpoint>) {
        let was_leading = self.leads();
        self.set_upstream(master);
        if was_leading {
            let is_confirmed = self.keeper.is_leading()
                && self.confirmed().offset >= self.history.written_offset();
            self.has_unconfirmed = self.keeper.is_guarded() && !is_confirmed;
            self.epoch_actions.push_back(EpochAction::StepDown);
        }
    }

    /// Lets go of any master, and remembers the next.
    fn set_upstream(&mut self, master: Option<&Endpoint>) {
        let was_replica = self.upstream.take().is_some();
        if was_replica {
            self.actions.push_back(Action::CancelLink);
            self.keeper().handle_master_lost();
        }
        if !self.settings.in_cluster && (was_replica || master.is_some()) {
            self.epoch_actions.push_back(EpochAction::RememberMaster(master.cloned()));
        }
        self.is_standing_by = false;
        self.needed_ms = self.now_ms;
        self.actions.push_back(Action::Tick);
    }

    /// Obeys `PSYNC id offset FAILOVER` from a master that is handing over. Needs an epoch.
    pub(super) fn take_over(&mut self, id: Option<ReplicationId>) -> Result<(), Refusal> {
        if self.settings.in_cluster {
            return Err(Refusal("ERR PSYNC FAILOVER not allowed in cluster mode."));
        } else if self.upstream.is_none() {
            return Err(Refusal("ERR PSYNC FAILOVER can't be sent to a master."));
        } else if id != Some(self.history.id()) {
            return Err(Refusal("ERR PSYNC FAILOVER replid must match my replid."));
        }
        self.follow(None);
        match self.is_claiming() {
            true => Err(Refusal("NOMASTERLINK Can't SYNC until the claim is won")),
            false => Ok(()),
        }
    }

    /// Whether a link's master is still the one to follow.
    pub fn is_current(&self, link: MasterLinkId) -> bool {
        self.upstream.as_ref().is_some_and(|upstream| upstream.id == link)
    }

    /// Says that the data is now that of a current link's sync, and that its feed is open. Needs an
    /// epoch.
    pub fn handle_link_up(&mut self, synced: Box<Synced>) {
        let upstream = self.upstream.as_mut().expect("the link is current");
        upstream.is_fed = true;
        upstream.is_loading_first_keys = false;
        self.keeps_history = true;
        self.has_unconfirmed = false;
        self.after_release(Change::LinkUp(synced));
    }

    /// Starts or ends a master's backlog. Nothing may be written after it in the same batch.
    pub(super) fn keep_history(&mut self, keeps: bool) {
        if std::mem::replace(&mut self.keeps_history, keeps) != keeps {
            self.after_release(Change::KeepHistory(keeps));
        }
    }

    fn lead(&mut self) {
        self.opening.expect();
        self.after_release(Change::Lead);
    }

    pub(super) fn after_release(&mut self, change: Change) {
        self.epoch_actions.push_back(EpochAction::AfterRelease(Transition(change)));
    }

    pub fn handle_released(&mut self, transition: Transition) {
        match transition.0 {
            Change::Lead => {
                self.history.lead();
                self.drop_replicas("it must learn the stream's new id", |_| true);
                self.write_opening_effects();
            }
            Change::Follow(id) => {
                self.history.follow();
                // Only now does the history have the position that the link must ask for.
                if self.is_current(id) {
                    self.actions.push_back(Action::StartLink(Box::new(MasterLink::new(id))));
                }
            }
            Change::KeepHistory(keeps) => {
                self.drop_replicas("the backlog is gone", |_| true);
                if keeps { self.history.start_recording() } else { self.history.stop_recording() }
            }
            Change::LinkUp(synced) => self.join_stream(&synced),
            Change::WritesPaused => self.handle_writes_paused(),
            Change::StandBy => {
                self.history.follow();
                self.drop_replicas("this server has stepped down", |_| true);
            }
            Change::HeldClosed => self.keeper().handle_closed(),
            Change::OfficeTaken if !self.leads() => {}
            Change::OfficeTaken => {
                if self.keeper.is_leading() {
                    self.drop_replicas("it must learn the master's term", |_| true);
                }
                self.keeper().open_office();
            }
            Change::GroupEnded => _ = self.drop_replicas("safe failover is off", |_| true),
        }
        self.advance_keeper();
        self.actions.push_back(Action::Tick);
    }

    fn join_stream(&mut self, synced: &Synced) {
        let Synced { link, position, is_full, master } = synced;
        if *is_full {
            self.history.restart_at(*position);
            self.asked_offset = 0;
        }
        if self.history.continue_as(position.id) || *is_full {
            self.drop_replicas("the master's stream has changed", |_| true);
        }
        self.adopt_generation(master.generation);
        self.started_empty = false;
        self.keeper().handle_synced(master.greeting.unwrap_or_default());
        let Some(upstream) = self.upstream.as_mut().filter(|it| it.id == *link) else { return };
        upstream.guard.note_sync(master);
        upstream.dialect = master.dialect;
        upstream.state = LinkState::Connected;
        upstream.changed_ms = self.now_ms;
        upstream.read_offset = position.offset;
        upstream.has_synced = true;
        upstream.is_refusing = false;
        upstream.last_error = None;
    }
}
