//! Which replicas get a snapshot, and when.
//!
//! A snapshot is costly and only one runs at a time, so the replicas that wait together share one.
//! Each gets the stream from exactly the position of the snapshot.

use super::replicas::{Phase, Replica};
use super::{Action, Generation, Position, ReplicaId, Replicator, Settings, SyncAnswer};

/// Replicas share a snapshot if they want the same of this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotForm {
    /// Whether it is sent as it is made and ends with a mark, rather than sent with its length.
    pub is_diskless: bool,
    /// Whether hash field TTLs are in Valkey's encoding.
    pub is_for_valkey: bool,
    pub generation: Generation,
}

pub struct SnapshotStart {
    /// For the snapshot's aux fields.
    pub position: Position,
    /// Each with what it must be sent before the snapshot.
    pub replicas: Vec<(ReplicaId, String)>,
}

impl Replica {
    fn awaited_form(&self, settings: &Settings) -> Option<SnapshotForm> {
        (self.phase == Phase::Waiting).then_some(SnapshotForm {
            is_diskless: settings.is_diskless && self.introduction.takes_mark,
            is_for_valkey: self.introduction.reads_valkey,
            generation: self.generation,
        })
    }
}

impl Replicator {
    pub(super) fn start_due_snapshot(&mut self) {
        let settings = &self.settings;
        let waiting =
            || self.replicas.iter().filter_map(|it| Some((it, it.awaited_form(settings)?)));
        let is_crowd = (1..=waiting().count()).contains(&settings.diskless_max_replicas);
        let is_due = |(replica, form): &(&Replica, SnapshotForm)| {
            !form.is_diskless
                || is_crowd
                || self.seconds_since(replica.heard_ms) >= settings.diskless_delay_seconds
        };
        if let Some((_, form)) = waiting().find(is_due).filter(|_| !self.is_sending_snapshot) {
            self.is_sending_snapshot = true;
            self.actions.push_back(Action::StartSnapshot(form));
        }
    }

    /// Gives the replicas that wait for `form` the stream from here on. `None` if all have left.
    pub fn handle_snapshot_started(&mut self, form: SnapshotForm) -> Option<SnapshotStart> {
        let Some(position) = self.history.branch() else {
            self.drop_replicas("there is no stream to give it", |_| true);
            return None;
        };
        let mut replicas = Vec::new();
        for replica in &mut self.replicas {
            if replica.awaited_form(&self.settings) != Some(form) {
                continue;
            }
            let introduction = &replica.introduction;
            replica.phase = Phase::Saving;
            replica.cursor = (!introduction.wants_only_snapshot).then_some(position.offset);
            replica.must_ack_snapshot = form.is_diskless;
            let answer = introduction.request.map(|_| SyncAnswer::Full(position).to_line());
            replicas.push((replica.id, answer.unwrap_or_default()));
        }
        (!replicas.is_empty()).then_some(SnapshotStart { position, replicas })
    }

    /// The first bytes of its snapshot are going to a replica.
    pub fn handle_snapshot_sending(&mut self, id: ReplicaId) {
        for replica in self.replicas.iter_mut().filter(|it| it.id == id) {
            replica.phase = Phase::Sending;
        }
    }

    /// A replica has been sent all of its snapshot. [`Self::read_stream`] gives what follows.
    pub fn handle_snapshot_sent(&mut self, id: ReplicaId) {
        let Some(replica) = self.replicas.iter_mut().find(|it| it.id == id) else { return };
        log::info!("Synchronization with replica {} succeeded", replica.endpoint);
        replica.phase = Phase::Online;
        replica.heard_ms = self.now_ms;
        self.actions.push_back(Action::Tick);
        if replica.introduction.wants_only_snapshot {
            self.handle_replica_lost(id, "it is done");
        }
    }

    /// The snapshot has been made, or has failed, so the next may start.
    pub fn handle_snapshot_ended(&mut self) {
        self.is_sending_snapshot = false;
        self.actions.push_back(Action::Tick);
    }
}
