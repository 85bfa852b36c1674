//! A server's part in replication: its state, its actions, and what it does as time passes.
//!
//! The other files give it its methods, by subject: `roles`, `stream`, `replicas`, `full_sync`,
//! `failover`, `guarded` and `report`.

use std::collections::VecDeque;

use super::downgrade::{Downgrade, Repack};
use super::failover::Failover;
use super::link::Upstream;
use super::replicas::Replica;
use super::stream::OpeningEffects;
use super::{Duties, EpochAction, History, MasterLink, ReplicaId, Settings, SnapshotForm};
use crate::roster::{self, Keeper, Polls};

const TICK_MS: u64 = 100;

/// Something for the driver to do. None of them has to wait for anything.
pub enum Action {
    /// Call [`Replicator::tick`] soon.
    Tick,
    /// Call [`Replicator::update`] in an epoch operation.
    Update,
    /// Pass an operation through every shard, and call [`Replicator::handle_ping_released`] at its
    /// release. So a master that makes no progress looks dead to its replicas.
    Ping,

    /// Connect to this port of the replica's host, ask it [`super::Generation::PROBES`], and call
    /// [`Replicator::handle_probed`].
    Probe(ReplicaId, u16),
    /// Send this line to the replica, and then what [`Replicator::read_stream`] gives.
    Resume(ReplicaId, String),
    /// Start a snapshot in an epoch operation, and call [`Replicator::handle_snapshot_started`] at
    /// its release. Whether or not one could start, end with [`Replicator::handle_snapshot_ended`].
    StartSnapshot(SnapshotForm),
    /// [`Replicator::read_stream`] has something that must not wait.
    Flush,
    CloseReplica(ReplicaId),

    /// Drive this until it says [`super::LinkAction::Stop`].
    StartLink(Box<MasterLink>),
    /// End the link's [`super::LinkAction::Rest`].
    WakeLink,
    /// Close the link's connection and its feed at once, so that nothing more of that master's is
    /// applied after the present operation.
    CancelLink,

    Roster(roster::Action),
}

/// The error reply to a command, with its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub &'static str);

/// What the rest of the server is doing.
#[derive(Clone, Copy, Default)]
pub struct Conditions {
    pub is_paused: bool,
    /// Only one snapshot runs at a time, whether for a replica, a save or the log.
    pub is_snapshotting: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub full_syncs: u64,
    pub partial_syncs: u64,
    pub refused_partial_syncs: u64,
    pub output_limit_disconnections: u64,
}

pub struct Replicator {
    pub counters: Counters,
    pub(super) settings: Settings,
    pub(super) now_ms: u64,
    pub(super) actions: VecDeque<Action>,
    pub(super) epoch_actions: VecDeque<EpochAction>,
    /// Those that clients meet.
    pub(super) duties: Duties,

    pub(super) history: History,
    /// Whether the history has a backlog, or will once the operations that have run are released.
    pub(super) keeps_history: bool,
    /// When the backlog was last of use.
    pub(super) needed_ms: u64,
    pub(super) downgrade: Downgrade,
    pub(super) opening: OpeningEffects,
    /// The offset after the latest request for acknowledgements.
    pub(super) asked_offset: u64,
    pinged_ms: u64,

    /// Whether start-up has loaded the data.
    pub(super) has_loaded: bool,
    /// Whether all keys were written since the process started.
    pub(super) started_empty: bool,
    pub(super) upstream: Option<Upstream>,
    pub(super) link_count: u64,
    pub(super) replicas: Vec<Replica>,
    pub(super) is_sending_snapshot: bool,
    pub(super) failover: Option<Failover>,

    pub(super) keeper: Keeper,
    pub(super) polls: Polls,
    /// The time by which a tick has been asked for on their behalf.
    pub(super) keeper_wake_ms: u64,
    /// Whether it has no master to follow, and yet may not act as one.
    pub(super) is_standing_by: bool,
    /// Whether its replicas have been greeted by the master of a roster.
    pub(super) has_office: bool,
    /// Whether it has writes from its time as a guarded master that a successor may lack.
    pub(super) has_unconfirmed: bool,
    pub(super) is_paused: bool,
    pub(super) is_hushed: bool,
    /// Whether a shutdown has begun.
    pub(super) is_leaving: bool,
    /// Whether the latest offer that a master was sent says so.
    pub(super) has_told_leaving: bool,
}

impl Replicator {
    /// A master with no data yet. Its clock starts at 0.
    pub fn new(settings: Settings, seed: u64, repack: Repack) -> Self {
        Self {
            counters: Counters::default(),
            settings,
            now_ms: 0,
            actions: VecDeque::new(),
            epoch_actions: VecDeque::new(),
            duties: Duties::default(),
            history: History::new(fastrand::Rng::with_seed(seed)),
            keeps_history: false,
            needed_ms: 0,
            downgrade: Downgrade::new(repack),
            opening: OpeningEffects::default(),
            asked_offset: 0,
            pinged_ms: 0,
            has_loaded: false,
            started_empty: false,
            upstream: None,
            link_count: 0,
            replicas: Vec::new(),
            is_sending_snapshot: false,
            failover: None,
            keeper: Keeper::new(!seed),
            polls: Polls::default(),
            keeper_wake_ms: u64::MAX,
            is_standing_by: false,
            has_office: false,
            has_unconfirmed: false,
            is_paused: false,
            is_hushed: false,
            is_leaving: false,
            has_told_leaving: false,
        }
    }

    /// The time is that of a monotonic clock.
    pub fn set_time(&mut self, now_ms: u64) {
        self.now_ms = self.now_ms.max(now_ms);
    }

    /// Needs an epoch.
    pub fn configure(&mut self, settings: Settings) {
        self.settings = settings;
        self.advance_keeper();
        self.actions.push_back(Action::Tick);
    }

    #[inline]
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    #[inline]
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Does what is due. Returns within how many milliseconds it must be called again, if at all
    /// before the next [`Action::Tick`].
    pub fn tick(&mut self, conditions: Conditions) -> Option<u64> {
        self.drop_silent_replicas();
        self.limit_memory();
        self.review_downgrade();
        self.ping_if_due(conditions.is_paused);
        if !conditions.is_snapshotting {
            self.start_due_snapshot();
        }
        self.is_paused = conditions.is_paused;
        self.keeper_wake_ms = self.run_keeper();
        if self.due_duties() != self.duties
            || self.is_backlog_unused()
            || self.is_failover_due()
            || self.is_roster_step_due()
        {
            self.actions.push_back(Action::Update);
        }
        let keeper_ms = (self.keeper_wake_ms < u64::MAX).then(|| self.keeper_wake_ms - self.now_ms);
        keeper_ms.into_iter().chain(self.keeps_history.then_some(TICK_MS)).min()
    }

    /// Makes the changes that have become due and that clients can see. Needs an epoch.
    pub fn update(&mut self) {
        self.advance_failover();
        self.take_roster_steps();
        if self.is_backlog_unused() {
            log::info!(
                "Freeing the replication backlog, which no replica has used for repl-backlog-ttl"
            );
            self.keep_history(false);
        }
    }

    fn ping_if_due(&mut self, is_paused: bool) {
        let mut period_ms = self.settings.ping_period_seconds * 1000;
        if is_paused {
            // A failover or a shutdown waits for replicas to reach the offset, which a ping moves.
            // So a pause holds pings back for as long as the replicas will bear.
            period_ms = period_ms.max(self.settings.timeout_ms() / 2);
        }
        if self.replicas.is_empty() || !self.leads() {
            self.pinged_ms = self.now_ms;
        } else if self.now_ms - self.pinged_ms >= period_ms {
            self.pinged_ms = self.now_ms;
            self.actions.push_back(Action::Ping);
        }
    }

    fn is_backlog_unused(&self) -> bool {
        self.keeps_history
            && self.upstream.is_none()
            && self.failover.is_none()
            && !self.keeper.is_guarded()
            && self.replicas.is_empty()
            && (1..=self.seconds_since(self.needed_ms)).contains(&self.settings.backlog_ttl_seconds)
    }

    pub(super) fn seconds_since(&self, time_ms: u64) -> u64 {
        (self.now_ms - time_ms) / 1000
    }
}
