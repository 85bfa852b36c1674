//! A replica's link to its master: connecting, syncing, applying the stream, and trying again.
//!
//! ```text
//!    ┌─▶ Resting ─▶ Handshaking ─▶ Asking ─┬─▶ Announcing ─▶ Receiving ─▶ Loading ─┬─▶ Streaming
//!    │                                     └────────── a partial sync ─────────────┘
//!    └── Failed ◀── from any stage
//! ```
//!
//! The driver asks [`MasterLink::next_action`], carries that out to its end, reports as the action
//! says, and asks again. Any action may instead end in [`MasterLink::handle_failure`].
//!
//! The old data stays untouched, and is served, until [`LinkAction::GoUp`]. So a failure at any
//! earlier stage loses nothing.

mod retry;
mod streaming;
mod syncing;
mod upstream;

use std::collections::VecDeque;

use retry::Backoff;
pub use streaming::FeedProgress;
use streaming::Streaming;
use syncing::FullSync;
pub use syncing::{SnapshotFacts, Synced};
pub(super) use upstream::Upstream;
pub use upstream::{LinkState, MasterLinkId};

use super::handshake::Handshake;
use super::{Endpoint, HandshakeError, MasterFacts, Position, Replicator, StreamError, Transfer};

/// No action that waits for the master or the feed may take longer, so that timeouts and
/// acknowledgements are on time.
pub const LINK_TICK_MS: u64 = 100;

#[derive(Debug)]
pub enum LinkAction {
    /// Wait for this many milliseconds, or until [`super::Action::WakeLink`].
    Rest(u64),
    Connect(Endpoint),
    Send(Vec<u8>),
    /// Wait for the master, and give what arrives to [`MasterLink::handle_bytes`]. With a feed, also
    /// call [`MasterLink::handle_progress`].
    Receive,
    /// Keep a random sample of the replica's keys, and call [`MasterLink::handle_keys`].
    SampleKeys,
    /// Make an empty place for a snapshot.
    CreateSnapshot,
    AppendSnapshot(Vec<u8>),
    /// Read the snapshot beside the replica's data, and call [`MasterLink::handle_snapshot`].
    /// Meanwhile send the master a newline now and then.
    LoadSnapshot,
    /// In an epoch operation, and only if [`Replicator::is_current`]: put any loaded snapshot in place
    /// of the data, open a feed, and call [`Replicator::handle_link_up`]. Wait for the release.
    GoUp(Box<Synced>),
    /// Give these commands to the feed. Batches pass them on to [`Replicator::handle_relayed`].
    Apply(Vec<u8>),
    /// Wait until at most this many of the feed's bytes are yet to be applied, and call
    /// [`MasterLink::handle_progress`].
    AwaitFeed(u64),
    /// Call [`Replicator::update`] in an epoch operation, and wait for its release.
    Update,
    /// Close the connection and drop any snapshot. Let the feed apply what it has, which may be all
    /// that is left of the master, and close it.
    HangUp,
    /// Drop everything: the server follows this master no longer.
    Stop,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkFailure {
    #[error("{0}")]
    Connection(String),
    #[error("MASTER timeout: it was silent for repl-timeout")]
    Timeout,
    #[error(transparent)]
    Handshake(#[from] HandshakeError),
    #[error(transparent)]
    Stream(#[from] StreamError),
    #[error("cannot apply the master's stream: {0}")]
    Command(String),
    #[error("cannot load the master's snapshot: {0}")]
    Snapshot(String),
    #[error(
        "the master has restarted empty, so this replica keeps its data. Promote it with REPLICAOF \
         NO ONE, or repeat REPLICAOF to let the master wipe it"
    )]
    EmptyMaster,
    #[error("{0}")]
    Roster(String),
    #[error("the server is changing its role or shutting down")]
    Unwanted,
}

enum Stage {
    Resting,
    Handshaking(Handshake),
    /// The master's term is being saved.
    Adopting(MasterFacts),
    /// The master is refused unless the replica has no keys.
    Guarding(MasterFacts),
    /// PSYNC has been sent, with this position.
    Asking(MasterFacts, Option<Position>),
    Announcing(FullSync),
    Receiving(FullSync, Transfer),
    /// The snapshot has arrived, and the replica's keys are being counted.
    Received(FullSync),
    Loading(FullSync),
    /// The copy's id is being saved, if the sync has changed that.
    Ready(Box<Synced>),
    GoingUp(Box<Synced>),
    Streaming(Box<Streaming>),
    Failed(LinkFailure),
}

pub struct MasterLink {
    id: MasterLinkId,
    stage: Stage,
    /// Those that are decided and not yet given out.
    actions: VecDeque<LinkAction>,
    /// What has arrived and is not yet used.
    input: Vec<u8>,
    has_heard: bool,
    /// Whether the handshake said that the replica takes part in rosters.
    has_offered: bool,
    /// Since when the master has owed a byte. Time that the replica spends on itself does not count.
    silent_since_ms: Option<u64>,
    /// The latest answers to `SampleKeys` and `LoadSnapshot`.
    has_keys: bool,
    snapshot: Option<SnapshotFacts>,
    backoff: Backoff,
}

impl MasterLink {
    pub(super) fn new(id: MasterLinkId) -> Self {
        Self {
            id,
            stage: Stage::Resting,
            actions: VecDeque::new(),
            input: Vec::new(),
            has_heard: false,
            has_offered: false,
            silent_since_ms: None,
            has_keys: false,
            snapshot: None,
            backoff: Backoff::default(),
        }
    }

    pub fn id(&self) -> MasterLinkId {
        self.id
    }

    pub fn next_action(&mut self, replicator: &mut Replicator) -> LinkAction {
        if !replicator.is_current(self.id) {
            return LinkAction::Stop;
        }
        if std::mem::take(&mut self.has_heard) {
            self.silent_since_ms = None;
            replicator.upstream_mut().heard_ms = replicator.now_ms;
        }
        loop {
            if let Some(action) = self.actions.pop_front() {
                return action;
            }
            let stage = std::mem::replace(&mut self.stage, Stage::Resting);
            match self.advance(stage, replicator) {
                Ok(next) => self.stage = next,
                Err(failure) => self.handle_failure(failure),
            }
        }
    }

    /// Returns the next stage. Unless that is a later one, it has queued an action.
    fn advance(&mut self, stage: Stage, replicator: &mut Replicator) -> Result<Stage, LinkFailure> {
        match stage {
            Stage::Resting => Ok(self.connect_if_due(replicator)),
            Stage::Handshaking(handshake) => self.hear_handshake(handshake, replicator),
            Stage::Adopting(master) => Ok(self.await_term(master, replicator)),
            Stage::Guarding(_) if self.has_keys => Err(LinkFailure::EmptyMaster),
            Stage::Guarding(master) => Ok(self.ask_to_sync(master, replicator)),
            Stage::Asking(master, asked) => self.hear_answer(master, asked, replicator),
            Stage::Announcing(sync) => self.hear_announcement(sync, replicator),
            Stage::Receiving(sync, transfer) => self.store_snapshot(sync, transfer, replicator),
            Stage::Received(sync) => Ok(self.load_snapshot(sync, replicator)),
            Stage::Loading(sync) => self.judge_snapshot(sync, replicator),
            Stage::Ready(synced) => self.go_up(synced, replicator),
            Stage::GoingUp(synced) => self.start_streaming(&synced),
            Stage::Streaming(streaming) => self.stream(streaming, replicator),
            Stage::Failed(failure) => Ok(self.go_down(&failure, replicator)),
        }
    }

    pub fn handle_bytes(&mut self, bytes: &[u8]) {
        self.has_heard |= !bytes.is_empty();
        self.input.extend_from_slice(bytes);
        // The stream is parsed here, where the caller need not hold the replicator.
        if let Stage::Streaming(streaming) = &mut self.stage
            && let Err(error) = streaming.cut_frame(&mut self.input)
        {
            self.handle_failure(error.into());
        }
    }

    pub fn handle_keys(&mut self, has_keys: bool) {
        self.has_keys = has_keys;
    }

    pub fn handle_snapshot(&mut self, snapshot: SnapshotFacts) {
        self.snapshot = Some(snapshot);
    }

    pub fn handle_failure(&mut self, failure: LinkFailure) {
        self.actions.clear();
        // A command may fail while the feed drains, which then is the failure that matters.
        if !matches!(self.stage, Stage::Failed(_)) {
            self.actions.push_back(LinkAction::HangUp);
        }
        self.stage = Stage::Failed(failure);
    }

    /// Asks for more bytes, unless the master has been silent for too long.
    fn receive(&mut self, replicator: &Replicator) -> Result<(), LinkFailure> {
        let since_ms = *self.silent_since_ms.get_or_insert(replicator.now_ms);
        if replicator.now_ms - since_ms > replicator.settings.timeout_ms() {
            return Err(LinkFailure::Timeout);
        }
        self.actions.push_back(LinkAction::Receive);
        Ok(())
    }
}
