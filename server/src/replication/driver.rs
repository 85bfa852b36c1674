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
use pinion_engine::{Context, Error};

use super::sending::Parcel;
use super::{Replication, State, View, full_sync, link};
use crate::admin::pause::{self, Purpose};
use crate::config::{Config, MasterAddress};
use crate::host::ServerContext;
use crate::job::Job;
use crate::journal::after_release;
use crate::rules::Pause;
use crate::server::Server;
use crate::{storage, threads, waits};

const NO_REPLICAS: Error = Error::fixed("NOREPLICAS Not enough good replicas to write.");
const UNBLOCKED: Error = Error::fixed(
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
);

impl Replication {
    /// The state, with the machine's clock set. After a change, call [`State::carry_out`].
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.replicator.set_time(self.origin.elapsed().as_millis() as u64);
        state
    }
}

pub(super) fn drive<R>(server: &Server, call: impl FnOnce(&mut Replicator) -> R) -> R {
    let mut state = server.replication.lock();
    let result = call(&mut state.replicator);
    state.carry_out(server);
    result
}

/// [`drive`], for the methods that need an epoch.
pub(super) fn drive_in_epoch<R>(cx: &mut Context, call: impl FnOnce(&mut Replicator) -> R) -> R {
    let (result, actions) = drive(cx.server(), |replicator| {
        let result = call(replicator);
        (result, std::iter::from_fn(|| replicator.poll_epoch_action()).collect::<Vec<_>>())
    });
    actions.into_iter().for_each(|action| carry_out_in_epoch(cx, action));
    result
}

impl State {
    #[inline]
    pub(super) fn carry_out(&mut self, server: &Server) {
        while let Some(action) = self.replicator.poll_action() {
            self.act(server, action);
        }
        let bytes = self.replicator.history().allocated_bytes();
        // Eviction reads it on every core, so an unchanged value is not stored.
        if server.replication.buffer_bytes.load(Relaxed) != bytes {
            server.replication.buffer_bytes.store(bytes, Relaxed);
        }
    }

    #[inline(never)]
    fn act(&mut self, server: &Server, action: Action) {
        let replication = &server.replication;
        let wake_senders = || {
            replication.grown.notify_all();
            replication.urgent.notify_all();
        };
        match action {
            Action::Probe(id, port) => self.post(id, Parcel::Probe(port)),
            Action::Resume(id, line) => self.post(id, Parcel::Resume(line)),
            Action::Flush => wake_senders(),
            Action::CloseReplica(id) => {
                self.replicas.remove(&id).into_iter().for_each(|replica| replica.close(server));
                let slow =
                    std::mem::take(&mut self.replicator.counters.output_limit_disconnections);
                server.counters.output_limit_disconnections.fetch_add(slow, Relaxed);
                wake_senders();
            }
            Action::WakeLink => _ = replication.link_woken.notify_all(),
            Action::CancelLink => {
                std::mem::take(&mut self.link).close(server);
                replication.link_woken.notify_all();
            }
            Action::Tick
            | Action::Update
            | Action::Ping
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

fn carry_out_in_epoch(cx: &mut Context, action: EpochAction) {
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
        EpochAction::PauseWrites => pause::start(cx, Purpose::Failover, Pause::Writes, None),
        EpochAction::ResumeWrites => pause::end(cx, Purpose::Failover),
        EpochAction::AfterRelease(transition) => after_release(cx, move |server| {
            drive(server, |replicator| replicator.handle_released(transition));
        }),
    }
}

fn view(duties: Duties) -> View {
    let Duties { is_replica, has_backlog, write_refusal, is_stale, is_loading } = duties;
    let write_refusal = write_refusal.map(|refusal| match refusal {
        WriteRefusal::ReadOnly => Error::READ_ONLY,
        WriteRefusal::NoReplicas => NO_REPLICAS,
    });
    View { is_replica, has_backlog, write_refusal, is_stale, is_loading }
}

/// Runs on the main thread once the cores run, before the data is loaded.
pub fn start(server: &'static Server) -> anyhow::Result<()> {
    let (sender, actions) = mpsc::channel();
    server.replication.timer.get_or_init(|| sender);
    threads::spawn("replication", move || keep_time(server, &actions))?;
    server.run_released(|cx| {
        let config = cx.rules().config.clone();
        reconfigure(cx, &config);
        follow(cx, config.replicaof.clone());
    });
    Ok(())
}

/// Follows a CONFIG SET that succeeded.
pub fn reconfigure(cx: &mut Context, _old: &Config) {
    let settings = settings(&cx.rules().config);
    drive_in_epoch(cx, |replicator| replicator.configure(settings));
}

/// Makes the server a replica of `master`, or with `None` a master, unless it is that already.
/// Needs an epoch.
pub fn follow(cx: &mut Context, master: Option<MasterAddress>) {
    let master = master.map(|MasterAddress { host, port }| Endpoint { host, port });
    drive_in_epoch(cx, |replicator| replicator.follow(master));
}

/// Takes up the stream at the position of the data that start-up has loaded. Needs an epoch.
pub fn resume(cx: &mut Context, position: Option<Position>) {
    let has_keys = storage::key_count(cx) > 0;
    drive_in_epoch(cx, |replicator| replicator.handle_loaded(position, has_keys));
}

pub(super) fn update(cx: &mut Context) {
    drive_in_epoch(cx, Replicator::update);
}

fn keep_time(server: &'static Server, actions: &Receiver<Action>) {
    let mut due: Option<Instant> = None;
    loop {
        let wait = due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        let pause = || server.rules().pause;
        match actions.recv_timeout(wait).unwrap_or(Action::Tick) {
            Action::Tick => {
                let conditions = Conditions {
                    is_paused: pause() != Pause::None,
                    is_snapshotting: server.storage.is_snapshotting(),
                };
                let wait_ms = drive(server, |replicator| replicator.tick(conditions));
                due = wait_ms.map(|ms| Instant::now() + Duration::from_millis(ms));
            }
            Action::Update => server.submit(Job::epoch(server.cores.len(), update)),
            Action::Ping => {
                let expected = pause();
                server.submit(Job::on(server.all_shards(), move |cx| ping(cx, expected)));
            }
            Action::StartSnapshot(form) => full_sync::start(server, form),
            Action::StartLink(link) => link::start(server, *link),
            _ => unreachable!("the others are carried out on the spot"),
        }
    }
}

fn ping(cx: &mut Context, expected: Pause) {
    // A pause that began after the ping was decided on wants the offset to stand still.
    if cx.rules().pause <= expected {
        after_release(cx, |server| drive(server, Replicator::handle_ping_released));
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
    }
}
