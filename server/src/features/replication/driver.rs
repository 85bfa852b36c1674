//! Calling the [`Replicator`], and carrying out what it decides.
//!
//! Its actions are taken under the lock that produced them. So a socket is closed before anyone can
//! see that the machine has dropped it, and an epoch's actions reach the operation that caused them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use pinion_cluster::replication::{
    Action, Conditions, Duties, Endpoint, EpochAction, OutputLimit, Position, Replicator, Settings,
    WriteRefusal,
};
use pinion_cluster::roster::{self, Mode, Outage};
use pinion_engine::{Context, Error};

use super::sending::Parcel;
use super::{Replication, State, confirming, full_sync, identity, link};
use crate::config::{Config, MasterAddress, SafeFailover};
use crate::features::replication::waits;
use crate::features::storage;
use crate::os::{clock, threads};
use crate::runtime::pause::{self, Purpose};
use crate::runtime::{Epoch, Job, Pause, ReplicationRules, RuntimeContext, after_release};

const UNGUARDED: Error = Error::fixed(
    "NOREPLICAS safe-failover is required and is not on. safe_failover_reason in INFO says why.",
);
pub(super) const NO_REPLICAS: Error = Error::fixed("NOREPLICAS Not enough good replicas to write.");
const UNBLOCKED: Error = Error::fixed(
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
);

impl Replication {
    /// The state, with the machine's clock set. After a change, call [`State::carry_out`].
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.replicator.set_time(clock::steady_ms() as u64);
        state
    }

    pub(super) fn wake_senders(&self) {
        self.grown.notify_all();
        self.urgent.notify_all();
    }
}

pub fn drive<R>(replication: &Replication, call: impl FnOnce(&mut Replicator) -> R) -> R {
    let mut state = replication.lock();
    let result = call(&mut state.replicator);
    state.carry_out(replication);
    result
}

/// [`drive`], for the methods that need an epoch.
pub(super) fn drive_in_epoch<R>(cx: &mut Epoch, call: impl FnOnce(&mut Replicator) -> R) -> R {
    drive_state_in_epoch(cx, |state| call(&mut state.replicator))
}

pub(super) fn drive_state_in_epoch<R>(cx: &mut Epoch, call: impl FnOnce(&mut State) -> R) -> R {
    let replication = Replication::of(cx);
    let mut state = replication.lock();
    let result = call(&mut state);
    let actions = Vec::from_iter(std::iter::from_fn(|| state.replicator.poll_epoch_action()));
    let endings = actions.iter().filter(|action| matches!(action, EpochAction::CloseHeld { .. }));
    state.unconfirmed.endings += endings.count();
    state.carry_out(replication);
    drop(state);
    actions.into_iter().for_each(|action| carry_out_in_epoch(cx, action));
    result
}

impl State {
    #[inline]
    pub(super) fn carry_out(&mut self, replication: &Replication) {
        while let Some(action) = self.replicator.poll_action() {
            self.act(replication, action);
        }
        self.pass_confirmed(replication);
        let bytes = self.replicator.history().allocated_bytes();
        // Eviction reads it on every core, so an unchanged value is not stored.
        if replication.buffer_bytes.load(Relaxed) != bytes {
            replication.buffer_bytes.store(bytes, Relaxed);
        }
    }

    #[inline(never)]
    fn act(&mut self, replication: &Replication, action: Action) {
        match action {
            Action::Probe(id, port) => self.post(id, Parcel::Probe(port)),
            Action::Resume(id, line) => self.post(id, Parcel::Resume(line)),
            Action::Flush => replication.wake_senders(),
            Action::Roster(roster::Action::Ask(voter, request)) => {
                replication.carrier.get().into_iter().for_each(|it| it.ask(voter, request.clone()));
            }
            Action::Roster(roster::Action::AnswerPoll(id, text)) => self.answer_poll(id, Ok(text)),
            Action::Roster(roster::Action::ClaimEnded(outcome)) => {
                self.end_claim(replication, outcome)
            }
            Action::CloseReplica(id) => {
                self.replicas
                    .remove(&id)
                    .into_iter()
                    .for_each(|replica| replica.close(replication));
                let slow =
                    std::mem::take(&mut self.replicator.counters.output_limit_disconnections);
                replication.runtime.counters.output_limit_disconnections.fetch_add(slow, Relaxed);
                replication.wake_senders();
            }
            Action::WakeLink => _ = replication.link_woken.notify_all(),
            Action::CancelLink => {
                std::mem::take(&mut self.link).close(replication);
                replication.link_woken.notify_all();
            }
            Action::Tick
            | Action::Update
            | Action::Ping
            | Action::Roster(roster::Action::Save(_))
            | Action::StartSnapshot(_)
            | Action::StartLink(_) => {
                // A sentinel has no timer, and no replication to keep time for.
                if let Some(timer) = replication.timer.get() {
                    timer.send(action).expect("the timer's thread never ends");
                }
            }
        }
    }
}

fn carry_out_in_epoch(cx: &mut Epoch, action: EpochAction) {
    match action {
        EpochAction::SetDuties(duties) => cx.change_rules(|rules| rules.replication = view(duties)),
        EpochAction::RememberMaster(master) => {
            let master = master.map(|Endpoint { host, port }| MasterAddress { host, port });
            cx.change_rules(|rules| Arc::make_mut(&mut rules.config).replicaof = master);
        }
        EpochAction::StepDown => {
            waits::end_all(cx, &UNBLOCKED);
            cx.void_leases(None);
        }
        EpochAction::CloseHeld { is_deposed } => confirming::abandon(cx, is_deposed),
        EpochAction::PauseWrites => pause::start(cx, Purpose::Failover, Pause::Writes, None),
        EpochAction::ResumeWrites => pause::end(cx, Purpose::Failover),
        EpochAction::AfterRelease(transition) => {
            let replication = Replication::of(cx);
            after_release(cx, move || {
                drive(replication, |replicator| replicator.handle_released(transition));
            });
        }
    }
}

fn view(duties: Duties) -> ReplicationRules {
    let Duties { is_replica, has_backlog, write_refusal, is_stale, is_loading, is_guarded, outage } =
        duties;
    let write_refusal = write_refusal.map(|refusal| match refusal {
        WriteRefusal::ReadOnly => Error::READ_ONLY,
        WriteRefusal::NoReplicas => NO_REPLICAS,
        WriteRefusal::Unguarded => UNGUARDED,
    });
    ReplicationRules {
        is_replica,
        has_backlog,
        write_refusal,
        is_stale,
        is_loading,
        is_guarded,
        has_outage: outage.is_some(),
        is_deposed: outage == Some(Outage::Deposed),
    }
}

/// Runs on the main thread once the cores run, before the data is loaded.
pub fn start(replication: &'static Replication) -> anyhow::Result<()> {
    let (sender, actions) = mpsc::channel();
    replication.timer.get_or_init(|| sender);
    threads::spawn("replication", move || keep_time(replication, &actions))?;
    replication.runtime.run_released(|cx| {
        let config = cx.rules().config.clone();
        reconfigure(cx, &config);
        follow(cx, config.replicaof.clone());
    });
    Ok(())
}

/// Follows a CONFIG SET that succeeded.
pub fn reconfigure(cx: &mut Epoch, _old: &Config) {
    let settings = settings(&cx.rules().config);
    drive_in_epoch(cx, |replicator| replicator.configure(settings));
}

/// Makes the server a replica of `master`, or with `None` a master, unless it is that already.
pub fn follow(cx: &mut Epoch, master: Option<MasterAddress>) {
    let master = master.map(|MasterAddress { host, port }| Endpoint { host, port });
    drive_in_epoch(cx, |replicator| replicator.follow(master));
}

/// Takes up the stream at the position of the data that start-up has loaded.
pub fn resume(cx: &mut Epoch, position: Option<Position>) {
    let has_keys = storage::key_count(cx) > 0;
    let replication = Replication::of(cx);
    let restored = identity::restored(replication, &cx.rules().config);
    identity::follow_log(replication, false);
    drive_in_epoch(cx, |replicator| {
        replicator.restore(restored);
        replicator.handle_loaded(position, has_keys);
    });
}

pub(super) fn update(cx: &mut Epoch) {
    drive_in_epoch(cx, Replicator::update);
}

fn keep_time(replication: &'static Replication, actions: &Receiver<Action>) {
    let mut due: Option<Instant> = None;
    loop {
        let wait = due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        let pause = || replication.runtime.rules().pause;
        match actions.recv_timeout(wait).unwrap_or(Action::Tick) {
            Action::Tick => {
                let conditions = Conditions {
                    is_paused: pause() != Pause::None,
                    is_snapshotting: replication.storage.is_snapshotting(),
                };
                let wait_ms = drive(replication, |replicator| replicator.tick(conditions));
                replication.follow_standing();
                due = wait_ms.map(|ms| Instant::now() + Duration::from_millis(ms));
            }
            Action::Update => replication.runtime.submit(replication.runtime.epoch_job(update)),
            Action::Ping => {
                let expected = pause();
                replication.runtime.submit(Job::on(replication.runtime.all_shards(), move |cx| {
                    ping(cx, expected)
                }));
            }
            Action::Roster(roster::Action::Save(identity)) => identity::save(replication, identity),
            Action::StartSnapshot(form) => full_sync::start(replication, form),
            Action::StartLink(link) => link::start(replication, *link),
            _ => unreachable!("the others are carried out on the spot"),
        }
    }
}

fn ping(cx: &mut Context, expected: Pause) {
    // A pause that began after the ping was decided on wants the offset to stand still.
    if cx.rules().pause <= expected {
        let replication = Replication::of(cx);
        after_release(cx, || drive(replication, Replicator::handle_ping_released));
    }
}

fn settings(config: &Config) -> Settings {
    let limit = config.client_output_buffer_limit.replica;
    Settings {
        database_count: config.databases,
        in_cluster: config.cluster_enabled,
        timeout_seconds: config.repl_timeout,
        backlog_bytes: config.repl_backlog_size,
        backlog_ttl_seconds: config.repl_backlog_ttl,
        ping_period_seconds: config.repl_ping_replica_period,
        output_limit: OutputLimit {
            hard_bytes: limit.hard_bytes,
            soft_bytes: limit.soft_bytes,
            soft_seconds: limit.soft_seconds,
        },
        is_diskless: config.repl_diskless_sync,
        diskless_delay_seconds: config.repl_diskless_sync_delay,
        diskless_max_replicas: config.repl_diskless_sync_max_replicas,
        min_replicas: config.min_replicas_to_write,
        min_replicas_max_lag_seconds: config.min_replicas_max_lag,
        user: config.masteruser.clone(),
        password: config.masterauth.clone(),
        announced_host: config.replica_announce_ip.clone(),
        announced_port: match config.replica_announce_port {
            0 => config.replication_port(),
            port => port,
        },
        is_announced: config.replica_announced,
        priority: config.replica_priority,
        is_read_only: config.replica_read_only,
        serves_stale_data: config.replica_serve_stale_data,
        safe_failover: match config.safe_failover {
            SafeFailover::Auto => Mode::Auto,
            SafeFailover::Required => Mode::Required,
            SafeFailover::Off => Mode::Off,
        },
        safe_failover_timeout_ms: config.safe_failover_timeout,
        ..Settings::default()
    }
}
