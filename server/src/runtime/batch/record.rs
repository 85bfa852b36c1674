//! A batch's record in the log: placing it, copying it and committing it.

use std::sync::Arc;
use std::thread::Thread;

use bytes::Bytes;
use pinion_persistence::log::{Copied, Cut, Reservation, Stamp, StreamPosition};
use pinion_resp::write_request;

use super::{Effects, Outcome};
use crate::os::clock;

/// Each log numbers its records from 1. Its own number goes above them, so that positions rise.
const RECORD_BITS: u32 = 48;
/// A stream that changes no data is noted in the log after this many bytes, far fewer than a
/// master's backlog holds.
const IDLE_STREAM_BYTES: u64 = 8 << 10;

/// A log, as the way out of a batch uses it. Only [`Self::close`] may wait for the disk.
pub trait RecordLog: Send + Sync {
    /// Places, copies and commits a record at once. Returns its number, unless its writes may be
    /// acknowledged already. Threads that now have work are added to `sleepers`, and not woken.
    fn append(&self, stamp: Stamp, payload: [&[u8]; 2], sleepers: &mut Vec<Thread>) -> Option<u64>;

    fn place(&self, stamp: Stamp, payload_len: usize) -> Reservation;

    /// Ends as [`Self::append`] does.
    fn commit(&self, record: Copied, sleepers: &mut Vec<Thread>) -> Option<u64>;

    /// The last record whose writes may be acknowledged, and why later ones are stuck, if they are.
    fn safety(&self) -> (u64, Option<String>);

    fn cut(&self) -> Cut;

    fn close(&self);
}

/// A log, with its place among all that the server has had.
#[derive(Clone)]
pub struct NumberedLog {
    pub log: Arc<dyn RecordLog>,
    number: u64,
}

impl NumberedLog {
    /// Where a record lies on the watermark of [`pinion_order::Mark::Logged`].
    pub fn position(&self, record: u64) -> u64 {
        self.number << RECORD_BITS | record
    }
}

/// How far a batch's record in the log has got.
#[derive(Default)]
pub enum Record {
    /// It has none, or one that was safe at once.
    #[default]
    Done,
    /// With the SELECT that goes before the effects, if one must.
    Placed(Reservation, Vec<u8>),
    Copied(Copied),
    /// It has this number, and is not yet safe.
    Awaited(u64),
}

/// The log that records go to, if there is one. Only the ordered stages touch it.
#[derive(Default)]
pub struct LogWriter {
    pub current: Option<NumberedLog>,
    /// Those that have just been closed, whose records the journal has yet to pass.
    pub closed: Vec<NumberedLog>,
    /// The log's threads that the journal has yet to wake.
    pub sleepers: Vec<Thread>,
    count: u64,
    /// The database that the latest record leaves selected.
    logged_db: Option<usize>,
    /// How many records are placed and not committed.
    uncommitted: usize,
    /// How far a master's stream has been placed.
    pub relayed: Option<StreamPosition>,
    /// What the latest record says.
    logged_position: Option<StreamPosition>,
}

impl LogWriter {
    /// Gives effects their place. Returns whether they are yet to be copied.
    #[inline]
    pub fn place(&mut self, outcome: &mut Outcome, stamp: Stamp) -> bool {
        let Some(NumberedLog { log, .. }) = &self.current else { return false };
        if outcome.effects.is_empty() {
            return false;
        }
        self.logged_position = stamp.position;
        let mut select = Vec::new();
        if self.logged_db.replace(outcome.last_db) != Some(outcome.first_db) {
            write_request(&mut select, ["SELECT", &outcome.first_db.to_string()]);
        }
        if self.uncommitted == 0 && matches!(outcome.effects, Effects::Short(_)) {
            let awaited = log.append(stamp, [&select, &outcome.effects], &mut self.sleepers);
            outcome.record = awaited.map_or(Record::Done, Record::Awaited);
            return false;
        }
        self.uncommitted += 1;
        outcome.record =
            Record::Placed(log.place(stamp, select.len() + outcome.effects.len()), select);
        true
    }

    /// Returns the position of a record, unless that is safe.
    #[inline]
    pub fn commit(&mut self, record: Record) -> Option<u64> {
        let current = self.current.as_ref()?;
        let awaited = match record {
            Record::Done => None,
            Record::Placed(..) => unreachable!("a record is copied before it is handed back"),
            Record::Copied(copied) => {
                self.uncommitted -= 1;
                current.log.commit(copied, &mut self.sleepers)
            }
            Record::Awaited(number) => Some(number),
        };
        awaited.map(|record| current.position(record))
    }

    /// Closes the log, which waits for the disk, and goes on with another or with none.
    pub fn switch(&mut self, next: Option<Arc<dyn RecordLog>>) {
        self.count += 1;
        let next = next.map(|log| NumberedLog { log, number: self.count });
        if let Some(old) = std::mem::replace(&mut self.current, next) {
            old.log.close();
            self.closed.push(old);
        }
        self.logged_db = None;
        self.logged_position = None;
    }

    /// Marks the place from which a snapshot, taken at the end of the latest batch, takes over.
    pub fn cut(&mut self) -> Option<Cut> {
        self.logged_db = None;
        let cut = self.current.as_ref().map(|current| current.log.cut());
        // The records that said it go with the old base.
        self.logged_position.into_iter().for_each(|position| self.note_position(position));
        cut
    }

    /// Has records say where they stand in a master's stream, which goes on from `position`.
    pub fn relay_from(&mut self, position: StreamPosition) {
        self.relayed = Some(position);
        self.note_position(position);
    }

    /// Follows a master's bytes that changed nothing.
    pub fn pass_idle(&mut self, position: StreamPosition) {
        let is_due = |logged: StreamPosition| position.offset - logged.offset >= IDLE_STREAM_BYTES;
        if self.uncommitted == 0 && self.logged_position.is_none_or(is_due) {
            self.note_position(position);
        }
    }

    fn note_position(&mut self, position: StreamPosition) {
        self.logged_position = Some(position);
        let stamp = Stamp { unix_micros: clock::unix_micros(), position: Some(position) };
        self.append_unawaited(stamp, &[]);
    }

    /// Adds a record that belongs to no batch, and that nothing waits for.
    pub fn append(&mut self, payload: &[u8]) {
        self.logged_position = None;
        self.append_unawaited(Stamp::at(clock::unix_micros()), payload);
    }

    fn append_unawaited(&mut self, stamp: Stamp, payload: &[u8]) {
        if let Some(current) = &self.current {
            current.log.append(stamp, [payload, &[]], &mut self.sleepers);
        }
    }
}

impl Outcome {
    /// The stage between [`LogWriter::place`] and [`LogWriter::commit`], which needs no lock.
    pub fn copy_record(&mut self) {
        if let Record::Placed(reservation, select) = std::mem::take(&mut self.record) {
            let shared = self.effects.shared().cloned();
            let effects = shared.unwrap_or_else(|| Bytes::copy_from_slice(&self.effects));
            self.record = Record::Copied(reservation.copy(select, effects));
        }
    }
}
