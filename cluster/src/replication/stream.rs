//! The stream's growth as batches are released, and its way out to each replica.
//!
//! All replicas read one backlog, each from its own cursor. The backlog keeps what the slowest has
//! yet to be sent, so a master never waits for a replica: one that falls too far behind is dropped.

use bytes::Bytes;

use super::replicas::Phase;
use super::{Action, ReplicaId, Replicator};

/// Commands that repeat some changes.
#[derive(Clone, Copy, Default)]
pub struct Effects<'a> {
    pub bytes: &'a [u8],
    /// The same bytes, if they are worth keeping by reference.
    pub shared: Option<&'a Bytes>,
    /// The database that must be selected before them, and the one that is after them.
    pub first_db: usize,
    pub last_db: usize,
}

/// When a replica's sender should read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    AtOnce,
    /// It has caught up and nobody waits for it, so it may let a longer run build up.
    AtLeisure,
    /// There was nothing to read.
    WhenGrown,
    /// The replica is gone.
    Never,
}

/// The effects of the operation that made this server a master.
///
/// Its batch was planned for a server that writes no stream, and the stream gets its new id only
/// once that batch is released. They wait here in between. Without them a replica that resumes from
/// the promotion would lack, say, the deletion of a half-imported slot.
#[derive(Default)]
pub(super) struct OpeningEffects {
    /// Promotions that have run and are not released.
    awaited: usize,
    bytes: Vec<u8>,
    first_db: usize,
    last_db: usize,
}

impl OpeningEffects {
    pub fn is_awaited(&self) -> bool {
        self.awaited > 0
    }

    pub fn expect(&mut self) {
        self.awaited += 1;
    }
}

impl Replicator {
    /// Adds the effects of a batch that was planned with [`super::Duties::has_backlog`].
    #[inline]
    pub fn handle_effects(&mut self, effects: Effects) {
        let earlier_bytes = self.history.allocated_bytes();
        let Effects { bytes, shared, first_db, last_db } = effects;
        self.watch_for_redis_8();
        match shared {
            _ if self.downgrade.is_rewriting() => self.write_downgraded(effects),
            Some(shared) => self.history.write_shared(shared.clone(), first_db, last_db),
            None => self.history.write(bytes, first_db, last_db),
        }
        self.note_growth(earlier_bytes);
    }

    /// Takes the effects of a batch's epoch operation that did not go to [`Self::handle_effects`].
    /// Call it for every batch that has such an operation, before its transitions.
    pub fn handle_epoch_effects(&mut self, effects: Effects) {
        let opening = &mut self.opening;
        if opening.awaited > 0 {
            opening.bytes = effects.bytes.into();
            opening.first_db = effects.first_db;
            opening.last_db = effects.last_db;
        }
    }

    pub(super) fn write_opening_effects(&mut self) {
        self.opening.awaited -= 1;
        let bytes = std::mem::take(&mut self.opening.bytes);
        let OpeningEffects { first_db, last_db, .. } = self.opening;
        if !bytes.is_empty() {
            self.handle_effects(Effects { bytes: &bytes, shared: None, first_db, last_db });
        }
    }

    /// Adds a master's bytes that a batch has applied.
    #[inline]
    pub fn handle_relayed(&mut self, bytes: &[u8]) {
        let earlier_bytes = self.history.allocated_bytes();
        self.watch_for_redis_8();
        self.history.relay(bytes);
        self.note_growth(earlier_bytes);
    }

    pub fn handle_ping_released(&mut self) {
        self.history.signal(&["PING"]);
        self.actions.push_back(Action::Flush);
    }

    /// Has the replicas say how far they are, unless they were asked after the latest write.
    pub fn ask_for_acks(&mut self) {
        if !self.replicas.is_empty() && self.asked_offset <= self.history.written_offset() {
            return self.write_getack();
        }
        self.actions.push_back(Action::Flush);
    }

    pub(super) fn write_getack(&mut self) {
        self.history.signal(&["REPLCONF", "GETACK", "*"]);
        self.asked_offset = self.history.offset();
        self.actions.push_back(Action::Flush);
    }

    /// Says that the data is not what the stream leads to, so that no next sync can be partial.
    pub fn force_full_syncs(&mut self) {
        self.history.forget_ids();
        self.drop_replicas("it must sync afresh", |_| true);
    }

    /// Replaces `run` with the next bytes for a replica, which count as sent from then on.
    pub fn read_stream(&mut self, id: ReplicaId, run: &mut Vec<u8>) -> Pace {
        run.clear();
        let Some(replica) = self.replicas.iter_mut().find(|it| it.id == id) else {
            return Pace::Never;
        };
        let is_ready = replica.phase == Phase::Online && !replica.must_ack_snapshot;
        let Some(cursor) = replica.cursor.as_mut().filter(|_| is_ready) else {
            return Pace::WhenGrown;
        };
        self.history.read(*cursor, run);
        *cursor += run.len() as u64;
        if run.is_empty() {
            Pace::WhenGrown
        } else if *cursor == self.history.offset() {
            Pace::AtLeisure
        } else {
            Pace::AtOnce
        }
    }

    /// Whether a request for acknowledgements is among what a replica has yet to be sent.
    pub fn is_urgent(&self, id: ReplicaId) -> bool {
        self.replica(id).and_then(|it| it.cursor).is_none_or(|cursor| cursor < self.asked_offset)
    }

    /// Limits are looked at once for each block of the backlog, not for each batch.
    #[inline]
    fn note_growth(&mut self, earlier_bytes: usize) {
        if self.history.allocated_bytes() != earlier_bytes {
            self.limit_memory();
        }
    }

    /// Drops the replicas that are too far behind, and the bytes that nobody needs.
    pub(super) fn limit_memory(&mut self) {
        self.drop_slow_replicas();
        let slowest = self.replicas.iter().filter_map(|replica| replica.cursor).min();
        self.history.trim(self.settings.backlog_bytes, slowest);
    }
}
