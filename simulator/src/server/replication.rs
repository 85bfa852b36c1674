//! The driver of the real [`Replicator`]: its actions, and the sending of snapshots and the stream.

use fastrand::Rng;
use pinion_cluster::replication::{
    Action, Conditions, Endpoint, EpochAction, MARK_LEN, Replicator, Settings, SnapshotForm,
};

use super::cores::{self, Running};
use super::guard::TIMEOUT_MS;
use super::link::Link;
use super::process::Process;
use super::{Machine, Role};
use crate::history::Step;
use crate::model::DATABASES;
use crate::wire::{HOST, port_of};
use crate::world::{LinkId, NodeId};

/// The tick of a server that has no stream, and would need none.
const IDLE_TICK_MS: u64 = 10_000;

pub fn endpoint(node: NodeId) -> Endpoint {
    Endpoint { host: HOST.into(), port: port_of(node) }
}

/// The timeouts are short, so that a run of seconds meets them.
pub(super) fn settings(machine: &Machine, rng: &mut Rng) -> Settings {
    Settings {
        database_count: DATABASES,
        // Requests to voters are then the driver's to carry.
        in_cluster: !matches!(machine.role, Role::ReplicaOf(_)),
        safe_failover: machine.kept.mode,
        safe_failover_timeout_ms: TIMEOUT_MS,
        min_claim_ms: 0,
        min_replicas: machine.kept.min_replicas,
        timeout_seconds: 3,
        ping_period_seconds: 1,
        backlog_ttl_seconds: [2, 3600][rng.usize(..2)],
        is_diskless: rng.bool(),
        diskless_delay_seconds: 0,
        announced_port: port_of(machine.node),
        ..Settings::default()
    }
}

pub struct Replication {
    pub run_id: String,
    pub settings: Settings,
    tick_ms: u64,
}

impl Replication {
    pub fn new(settings: Settings, seed: u64) -> Self {
        Self { run_id: format!("{seed:040x}"), settings, tick_ms: 0 }
    }
}

impl Process {
    /// Calls a method of the replicator that needs an epoch, and does what follows from it.
    pub fn drive<R>(&mut self, job: &mut Running, call: impl FnOnce(&mut Replicator) -> R) -> R {
        let result = call(&mut self.replicator);
        self.carry_out();
        while let Some(action) = self.replicator.poll_epoch_action() {
            match action {
                EpochAction::SetDuties(duties) => {
                    if self.rules.duties.is_replica && !duties.is_replica {
                        self.witness.push((job.ticket, Step::Promoted(cores::data(job.shards))));
                    }
                    self.rules.duties = duties;
                    self.note_office(job);
                }
                EpochAction::PauseWrites => self.rules.is_failing_over = true,
                EpochAction::ResumeWrites => self.rules.is_failing_over = false,
                EpochAction::AfterRelease(transition) => {
                    job.on_release(|process| process.replicator.handle_released(transition));
                }
                EpochAction::CloseHeld { is_deposed } => {
                    job.on_hand_back(|process| process.guard.has_abandoned_last_write = true);
                    job.on_release(move |process| process.close_held(is_deposed));
                }
                EpochAction::RememberMaster(_) | EpochAction::StepDown => {}
            }
        }
        result
    }

    /// Carries out the replicator's actions. Returns whether there were any.
    pub fn carry_out(&mut self) -> bool {
        let mut has_acted = false;
        while let Some(action) = self.replicator.poll_action() {
            has_acted = true;
            match action {
                Action::Tick => self.replication.tick_ms = 0,
                Action::Update => {
                    self.submit(|process, job| process.drive(job, Replicator::update))
                }
                Action::Ping => self.ping(),
                Action::Probe(..) => unreachable!("every replica says that it is recent"),
                Action::Resume(link, line) => self.machine.send(link, line.into()),
                Action::StartSnapshot(form) => {
                    self.submit(move |process, job| process.start_full_sync(job, form));
                }
                Action::Flush => {}
                Action::Roster(action) => self.act_for_roster(action),
                Action::CloseReplica(link) => self.close(link),
                Action::StartLink(link) => self.link = Some(Link::new(*link).into()),
                Action::WakeLink => self.link.iter_mut().for_each(|link| link.wake()),
                Action::CancelLink => self.cancel_link(),
            }
        }
        self.note_override();
        has_acted
    }

    fn ping(&mut self) {
        let was_paused = self.is_paused();
        self.submit(move |process, job| {
            // A pause that began after the ping was decided on wants the offset to stand still.
            if was_paused || !process.is_paused() {
                job.on_release(|process| process.replicator.handle_ping_released());
            }
        });
    }

    pub fn tend_replication(&mut self) -> bool {
        let is_tick_due = self.clock.has_reached(self.replication.tick_ms);
        if is_tick_due {
            let is_snapshotting = self.snapshot.is_some();
            let conditions = Conditions { is_paused: self.is_paused(), is_snapshotting };
            let period_ms = self.replicator.tick(conditions).unwrap_or(IDLE_TICK_MS);
            self.replication.tick_ms = match self.machine.is_guarded {
                true => self.clock.now_ms + period_ms.max(1),
                false => self.clock.next_tick_ms(period_ms),
            };
            self.clock.has_reached(self.replication.tick_ms);
        }
        let has_acted = self.carry_out();
        let is_behind = |link: &LinkId| self.replicator.unsent_bytes(*link) > Some(0);
        let links: Vec<_> = self.replicator.replicas().map(|it| it.0).filter(is_behind).collect();
        links.into_iter().for_each(|link| self.send_stream(link));
        has_acted
    }

    fn send_stream(&mut self, link: LinkId) {
        let mut run = Vec::new();
        loop {
            self.replicator.read_stream(link, &mut run);
            if run.is_empty() {
                return;
            }
            self.send_in_pieces(link, &run);
        }
    }

    /// So that a link can break in the middle of a command.
    fn send_in_pieces(&mut self, link: LinkId, bytes: &[u8]) {
        let split = if self.rng.bool() { 0 } else { self.rng.usize(..bytes.len()) };
        for piece in [&bytes[..split], &bytes[split..]].into_iter().filter(|it| !it.is_empty()) {
            self.machine.send(link, piece.into());
        }
    }

    fn start_full_sync(&mut self, job: &mut Running, form: SnapshotForm) {
        if !self.start_snapshot(job) {
            return self.replicator.handle_snapshot_ended();
        }
        job.on_release(move |process| {
            let start = process.replicator.handle_snapshot_started(form);
            let (aux, replicas) =
                start.map(|it| (it.position.to_aux(), it.replicas)).unwrap_or_default();
            replicas
                .iter()
                .for_each(|(link, line)| process.machine.send(*link, line.clone().into()));
            process.finish_snapshot(aux, move |process, snapshot| {
                // It must not overlap itself, or a snapshot's last byte could be taken for its first.
                let (opening, mark) = match format!("{:m<MARK_LEN$}", "<") {
                    mark if form.is_diskless => (format!("$EOF:{mark}\r\n"), mark),
                    _ => (format!("${}\r\n", snapshot.len()), String::new()),
                };
                for (link, _) in replicas {
                    process.replicator.handle_snapshot_sending(link);
                    process.send_in_pieces(
                        link,
                        &[opening.as_bytes(), snapshot, mark.as_bytes()].concat(),
                    );
                    process.replicator.handle_snapshot_sent(link);
                }
                process.replicator.handle_snapshot_ended();
            });
        });
    }
}
