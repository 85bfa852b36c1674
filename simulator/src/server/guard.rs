//! What a server does for its roster: it keeps the copy's identity, holds replies back, and carries
//! requests to voters.
//!
//! Every reply of a guarded master waits for the latest write before it. The real server lets a read
//! of a quiet key go sooner, which its own tests check.

use std::cell::Cell;
use std::rc::Rc;

use pinion_cluster::replication::Position;
use pinion_cluster::roster::{Action, Confirmed, LogState, Mode, Restored};
use pinion_order::Fence;

use super::cores::Running;
use super::process::Process;
use super::{Fsync, Role, admin};
use crate::history::{Ending, Office, Override, Step};
use crate::wire::{self, Packet};
use crate::world::LinkId;

/// `safe-failover-timeout`. It is short, and so is all that is measured by it.
pub const TIMEOUT_MS: u64 = 200;

/// What a machine keeps for the roster between processes.
#[derive(Clone, Default)]
pub struct Kept {
    /// `safe-failover`
    pub mode: Mode,
    /// `min-replicas-to-write`
    pub min_replicas: usize,
    /// The comment in the configuration file.
    pub is_marked: bool,
    /// The line in the log's manifest.
    identity: Option<String>,
    may_have_lost_data: bool,
    /// Whether it has been in office, and has kept a term ever since.
    pub has_led: bool,
    /// That in the log's last record.
    pub position: Option<Position>,
    /// Whether the process is to die right after it has next sent a request that changes a voter.
    pub dies_on_asking: bool,
}

impl Kept {
    pub fn survive(&mut self, ending: Ending, fsync: Fsync) {
        match ending {
            Ending::PowerCut if fsync != Fsync::Always => {
                self.may_have_lost_data = true;
                self.position = None;
            }
            Ending::LostDisk => {
                self.identity = None;
                self.has_led = false;
                self.position = None;
            }
            Ending::PowerCut | Ending::Kill | Ending::Shutdown => {}
        }
    }
}

/// What a reply waits for beyond the log.
#[derive(Clone)]
pub struct Hold {
    /// The end of the latest write, once its batch has been released.
    pub offset: Rc<Cell<Option<u64>>>,
    pub needs_lease: bool,
}

impl Hold {
    pub fn is_over(&self, confirmed: Confirmed, uptime_ms: u64) -> bool {
        self.offset.get().is_some_and(|offset| offset <= confirmed.offset)
            && (!self.needs_lease || uptime_ms < confirmed.lease_until_ms)
    }
}

#[derive(Default)]
pub struct Guard {
    /// When the save that is running ends, and what it saves.
    save: Option<(u64, Option<String>)>,
    /// When a log that has been reported broken is whole again.
    repair_ms: Option<u64>,
    /// Connections whose REPLICAOF NO ONE waits for a claim.
    pub claimants: Vec<LinkId>,
    /// Whether held connections have been closed since the latest write. No reply waits for it then.
    pub has_abandoned_last_write: bool,
    override_count: u64,
    pub overrides: Vec<Override>,
    /// The true times at which its copy has been given up while it ran.
    pub losses_ms: Vec<u64>,
}

impl super::Machine {
    /// The log is about to hold more than its last position says.
    pub fn forget_position(&mut self) {
        self.kept.position = None;
    }
}

impl Guard {
    /// Whether the disk may have an id that no roster names.
    pub fn is_unsettled(&self) -> bool {
        self.repair_ms.is_some() || self.save.is_some()
    }
}

impl Process {
    pub fn restore_identity(&mut self) {
        let Kept { is_marked, identity, may_have_lost_data, .. } = &self.machine.kept;
        self.replicator.restore(Restored {
            identity: identity.as_ref().map(|line| line.parse().expect("it was saved whole")),
            may_have_lost_data: *may_have_lost_data,
            is_marked: *is_marked,
        });
        self.replicator.handle_log(LogState::Whole);
        if let Role::Balloted(_, electorate) = &self.machine.role {
            self.replicator.set_electorate(electorate.clone());
        }
    }

    pub fn act_for_roster(&mut self, action: Action) {
        match action {
            Action::Save(identity) => {
                self.machine.kept.has_led &= self.replicator.roster_status().term > 0;
                let end_ms = self.clock.now_ms + self.disk_delay_ms();
                self.guard.save = Some((end_ms, identity.map(|identity| identity.to_string())));
            }
            Action::AnswerPoll(link, text) => {
                let is_change = text.contains(" store ") || text.contains(" claim ");
                self.machine.send(link, wire::reply(|reply| reply.bulk(text)));
                self.answer(link, Fence::NONE, Vec::new());
                self.die_if_planned(is_change);
            }
            action if self.cluster.is_some() => self.act_for_roster_in_cluster(action),
            Action::Ask(voter, request) => {
                let is_change = request.changes_voter();
                if !self.machine.is_dead() {
                    let letter = Packet::Request(self.machine.node, Box::new(request));
                    let world = &mut *self.machine.world.borrow_mut();
                    world.post(self.machine.node, crate::ballot::node_of(voter), letter);
                }
                self.die_if_planned(is_change);
            }
            Action::ClaimEnded(outcome) => {
                if matches!(self.machine.role, Role::Balloted(..)) && self.rng.bool() {
                    self.rewrite_config();
                }
                for link in std::mem::take(&mut self.guard.claimants) {
                    let reply = outcome.clone().map_or_else(admin::error, |()| admin::ok());
                    self.answer(link, Fence::NONE, reply);
                }
            }
        }
    }

    /// A change that has reached only some voters is what most rules are for.
    pub fn die_if_planned(&mut self, has_asked_for_change: bool) {
        if has_asked_for_change && self.machine.kept.dies_on_asking && self.rng.bool() {
            self.machine.kept.dies_on_asking = false;
            self.machine.disk.machine().steps_left = 0;
        }
    }

    pub fn tend_guard(&mut self) -> bool {
        let saved = self.guard.save.take_if(|(end_ms, _)| self.clock.has_reached(*end_ms));
        let repaired = self.guard.repair_ms.take_if(|end_ms| self.clock.has_reached(*end_ms));
        if self.machine.is_dead() || saved.is_none() && repaired.is_none() {
            return false;
        }
        if let Some((_, identity)) = saved {
            let kept = &mut self.machine.kept;
            kept.is_marked = identity.is_some();
            kept.identity = identity;
            kept.may_have_lost_data = false;
            self.replicator.handle_identity_saved();
        }
        if repaired.is_some() {
            self.note_loss();
            self.replicator.handle_log(LogState::Whole);
        }
        true
    }

    /// Tells the machine that a restart would lack something, for a while.
    pub fn break_log(&mut self, duration_ms: u64) {
        self.note_loss();
        self.replicator.handle_log(LogState::Broken);
        self.guard.repair_ms = Some(self.clock.now_ms + duration_ms);
    }

    pub fn note_loss(&mut self) {
        self.guard.losses_ms.push(self.machine.world.borrow().time_ms());
    }

    /// Call it after the machine has acted, so that an override is seen with the roster that it met.
    pub fn note_override(&mut self) {
        let count = self.replicator.override_count();
        if std::mem::replace(&mut self.guard.override_count, count) == count {
            return;
        }
        let status = self.replicator.roster_status();
        let Some(group) = status.group else { return };
        let members = status.members.iter().map(|name| self.node_named(name)).collect();
        self.guard
            .overrides
            .push(Override { office: Office { group, term: status.term }, members });
    }

    fn node_named(&self, name: &str) -> crate::world::NodeId {
        let port = name.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
        port.and_then(wire::node_at).unwrap_or_else(|| self.node_in_cluster(name))
    }

    /// Call it when a job has changed the duties.
    pub fn note_office(&mut self, job: &mut Running) {
        let status = self.rules.duties.is_guarded.then(|| self.replicator.roster_status());
        let office = status.and_then(|it| Some(Office { group: it.group?, term: it.term }));
        if std::mem::replace(&mut self.rules.office, office) != office {
            self.machine.kept.has_led |= office.is_some();
            self.witness.push((job.ticket, Step::InOffice(office)));
        }
    }

    pub fn close_held(&mut self, is_deposed: bool) {
        if is_deposed {
            self.abandon_sequels();
        }
        self.links_with_held_replies().into_iter().for_each(|link| self.close(link));
    }

    /// CONFIG SET, and CONFIG REWRITE.
    pub fn configure(&mut self, job: &mut Running, change: impl FnOnce(&mut Kept)) {
        change(&mut self.machine.kept);
        self.replication.settings.safe_failover = self.machine.kept.mode;
        self.replication.settings.min_replicas = self.machine.kept.min_replicas;
        let settings = self.replication.settings.clone();
        self.drive(job, |it| it.configure(settings));
    }
}
