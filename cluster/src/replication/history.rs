//! The stream that led to a server's data: its names, its length and its recent bytes.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use pinion_resp::write_request;

use super::backlog::Backlog;
use super::{Position, ReplicationId};

/// How many blocks of the backlog one read takes.
const BLOCKS_PER_READ: usize = 8;

/// Why a replica needs a full sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unresumable {
    #[error("it has followed another stream")]
    UnknownId,
    #[error("it has writes that this server lacks")]
    Ahead,
    #[error("the backlog no longer holds what it lacks")]
    Behind,
    #[error("it is too old to read what it lacks")]
    TooNew,
}

pub struct History {
    rng: fastrand::Rng,
    position: Position,
    /// The name that the stream had up to an offset.
    former: Option<(ReplicationId, u64)>,
    /// Without one, changes go uncounted and the position means nothing.
    backlog: Option<Backlog>,
    /// Whether this server writes the stream, rather than passing a master's on.
    leads: bool,
    /// Whether some reader may not know which database is selected.
    must_select: bool,
    /// The databases that a master's stream is about to select, each with the offset after that.
    coming_selects: VecDeque<(u64, usize)>,
    /// The offset after the latest change to the data.
    written_offset: u64,
}

impl History {
    pub fn new(mut rng: fastrand::Rng) -> Self {
        Self {
            position: Position { id: ReplicationId::random(&mut rng), offset: 0, db: 0 },
            rng,
            former: None,
            backlog: None,
            leads: true,
            must_select: true,
            coming_selects: VecDeque::new(),
            written_offset: 0,
        }
    }

    pub fn id(&self) -> ReplicationId {
        self.position.id
    }

    pub fn offset(&self) -> u64 {
        self.position.offset
    }

    /// A replica that has reached this offset has every write.
    pub fn written_offset(&self) -> u64 {
        if self.leads { self.written_offset } else { self.offset() }
    }

    pub fn leads(&self) -> bool {
        self.leads
    }

    pub fn former(&self) -> Option<(ReplicationId, u64)> {
        self.former
    }

    /// Where the data stands, if changes are being counted.
    pub fn position(&self) -> Option<Position> {
        self.backlog.as_ref().map(|_| self.position)
    }

    /// The offsets that the backlog holds.
    pub fn held(&self) -> Option<Range<u64>> {
        self.backlog.as_ref().map(|backlog| backlog.start()..self.offset())
    }

    pub fn allocated_bytes(&self) -> usize {
        self.backlog.as_ref().map_or(0, Backlog::allocated_bytes)
    }

    /// Starts to count changes, under a new name since the earlier ones went uncounted.
    pub fn start_recording(&mut self) {
        self.forget_ids();
        self.backlog = Some(Backlog::starting_at(self.offset()));
    }

    pub fn stop_recording(&mut self) {
        self.forget_ids();
        self.backlog = None;
    }

    /// Says that the data is not what any known stream leads to, so that no sync can be partial.
    pub fn forget_ids(&mut self) {
        self.position.id = ReplicationId::random(&mut self.rng);
        self.former = None;
    }

    /// Follows a snapshot that was taken at `position`.
    pub fn restart_at(&mut self, position: Position) {
        self.position = position;
        self.former = None;
        self.backlog = Some(Backlog::starting_at(position.offset));
        self.coming_selects.clear();
    }

    /// Goes on under the name that the master gives the stream. Returns whether that is new.
    pub fn continue_as(&mut self, id: ReplicationId) -> bool {
        self.coming_selects.clear();
        let old = std::mem::replace(&mut self.position.id, id);
        if old != id {
            self.former = Some((old, self.offset()));
        }
        old != id
    }

    /// Starts to write the stream. It gets a new name, since the old master may write on as well.
    pub fn lead(&mut self) {
        let id = ReplicationId::random(&mut self.rng);
        self.continue_as(id);
        self.leads = true;
        self.must_select = true;
        self.written_offset = self.offset();
    }

    pub fn follow(&mut self) {
        self.leads = false;
    }

    /// The position of a snapshot that a new replica starts from.
    pub fn branch(&mut self) -> Option<Position> {
        self.must_select = true;
        self.position()
    }

    /// Adds this server's own effects, which need `first_db` selected and leave `last_db` so.
    pub fn write(&mut self, effects: &[u8], first_db: usize, last_db: usize) {
        self.select(first_db);
        self.append(effects);
        self.end_write(last_db);
    }

    /// As [`Self::write`], but keeps a reference to the effects.
    pub fn write_shared(&mut self, effects: Bytes, first_db: usize, last_db: usize) {
        self.select(first_db);
        if let Some(backlog) = &mut self.backlog {
            self.position.offset += effects.len() as u64;
            backlog.append_shared(effects);
        }
        self.end_write(last_db);
    }

    fn select(&mut self, db: usize) {
        if std::mem::take(&mut self.must_select) || self.position.db != db {
            let mut select = Vec::new();
            write_request(&mut select, ["SELECT", &db.to_string()]);
            self.append(&select);
        }
    }

    fn end_write(&mut self, last_db: usize) {
        self.position.db = last_db;
        self.written_offset = self.offset();
    }

    /// Adds a request that changes no data. A replica's stream stays exactly its master's.
    pub fn signal(&mut self, words: &[&str]) {
        if self.leads {
            let mut request = Vec::new();
            write_request(&mut request, words);
            self.append(&request);
        }
    }

    /// Notes the SELECTs in a master's bytes that are yet to be applied.
    pub fn expect_selects(&mut self, selects: impl IntoIterator<Item = (u64, usize)>) {
        self.coming_selects.extend(selects);
    }

    /// Adds a master's bytes, which have been applied.
    pub fn relay(&mut self, bytes: &[u8]) {
        self.append(bytes);
        let offset = self.offset();
        while let Some((_, db)) = self.coming_selects.pop_front_if(|(end, _)| *end <= offset) {
            self.position.db = db;
        }
    }

    fn append(&mut self, bytes: &[u8]) {
        if let Some(backlog) = &mut self.backlog {
            backlog.append(bytes);
            self.position.offset += bytes.len() as u64;
        }
    }

    /// Keeps the last `size_bytes`, and whatever follows the offset of the slowest reader.
    pub fn trim(&mut self, size_bytes: u64, slowest: Option<u64>) {
        let oldest = self.offset().saturating_sub(size_bytes).min(slowest.unwrap_or(u64::MAX));
        self.backlog.iter_mut().for_each(|backlog| backlog.discard_before(oldest));
    }

    /// Appends the next run of the stream to `out`. `offset` must be [`Self::held`].
    pub fn read(&self, offset: u64, out: &mut Vec<u8>) {
        self.backlog.iter().for_each(|backlog| backlog.read(offset, BLOCKS_PER_READ, out));
    }

    /// Answers `PSYNC id next_byte` with the offset from which the replica can go on.
    pub fn resume(&self, id: Option<ReplicationId>, next_byte: i64) -> Result<u64, Unresumable> {
        let end = match self.former {
            _ if id == Some(self.id()) => self.offset(),
            Some((former, end)) if id == Some(former) => end,
            _ => return Err(Unresumable::UnknownId),
        };
        let offset = u64::try_from(next_byte.saturating_sub(1)).or(Err(Unresumable::Behind))?;
        match self.held() {
            _ if offset > end => Err(Unresumable::Ahead),
            Some(held) if offset >= held.start => Ok(offset),
            _ => Err(Unresumable::Behind),
        }
    }
}
