//! What appending touches. No method here makes a system call, so a data core may wait for the lock.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;

use super::record::{self, Encoded, Header, Stamp};
use super::reservation::{MAX_STORED_BYTES, Reserved};
use super::tail::Tail;

/// Queued records are written in runs of about this length.
pub const RUN_BYTES: usize = if cfg!(test) { 512 } else { 64 << 10 };

/// How far a log has got. Records are counted by number.
#[derive(Clone, Debug, Default)]
pub struct Status {
    pub appended: u64,
    /// The latest that this process has appended with more than a stamp.
    pub last_with_payload: u64,
    /// Up to here, records survive the death of the process.
    pub written: u64,
    /// Up to here, they survive a power cut.
    pub synced: u64,
    /// Whether a start would find this log. A new one is tentative until its base is committed.
    pub is_committed: bool,
    /// The earliest Unix time for which it can give the data, once it is committed.
    pub since_micros: Option<i64>,
    pub base_bytes: u64,
    pub record_bytes: u64,
    /// Why no further segment can be made. [`super::Log::prepare`] tries again.
    pub shortage: Option<String>,
    /// Whether queued records have found no room.
    pub is_stuck: bool,
    /// Why a write or a sync failed. The log is then of no further use, since a sync that is tried
    /// again may report success for pages that the kernel has dropped.
    pub breakage: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Appended {
    pub number: u64,
    /// If not, it waits for [`super::Log::drain`].
    pub is_written: bool,
    /// Whether [`super::Log::prepare`] has work.
    pub wants_preparing: bool,
}

pub enum Queued {
    /// Whole records, and the number of the last.
    Records(Vec<u8>, u64),
    /// One record that is too long to copy here: its start, the rest of it, and its number.
    Long(Vec<u8>, Bytes, u64),
    Cut,
}

pub struct State {
    pub status: Status,
    pub tail: Option<Tail>,
    pub spare: Option<Tail>,
    /// Earlier tails that are yet to be synced.
    pub ended: Vec<Tail>,
    /// What must be written before any further record, and whether a thread is writing some.
    pub queue: VecDeque<Queued>,
    pub is_draining: bool,
    /// The last segment that has records, and the last with records from before the latest cut.
    pub last_used: u64,
    pub last_before_cut: u64,
    /// The length of the longest record since a spare was last made.
    pub longest_record: usize,
    /// False while every record is to be queued.
    pub may_store: bool,
    pub is_closed: bool,
    pub(super) reserved: Reserved,
    pub(super) salt: u32,
}

impl State {
    pub fn new(status: Status, last_used: u64, salt: u32) -> Self {
        Self {
            status,
            tail: None,
            spare: None,
            ended: Vec::new(),
            queue: VecDeque::new(),
            is_draining: false,
            last_used,
            last_before_cut: 0,
            longest_record: 0,
            may_store: true,
            is_closed: false,
            reserved: Reserved::default(),
            salt,
        }
    }

    pub fn is_usable(&self) -> bool {
        !self.is_closed && self.status.breakage.is_none()
    }

    pub fn break_down(&mut self, error: &io::Error) {
        self.status.breakage.get_or_insert(error.to_string());
        self.queue.clear();
    }

    #[inline]
    pub fn append(&mut self, stamp: Stamp, payload: [&[u8]; 2]) -> Appended {
        assert_eq!(self.reserved.count, 0, "records that are placed come first");
        let len = stamp.header_len() + payload[0].len() + payload[1].len();
        let number = self.count_record(len);
        if len > stamp.header_len() {
            self.status.last_with_payload = number;
        }
        let header =
            Header { number, synced: self.status.synced, stamp }.encode(Some(&payload), self.salt);
        self.store_or_enqueue(&[&header, payload[0], payload[1]], len, number);
        self.appended(number)
    }

    /// Returns the record's number.
    #[inline]
    pub(super) fn count_record(&mut self, len: usize) -> u64 {
        self.status.appended += 1;
        self.status.record_bytes += len as u64;
        self.longest_record = self.longest_record.max(len);
        self.status.appended
    }

    /// Whether nothing has to be written before a new record.
    #[inline]
    pub(super) fn is_next(&self) -> bool {
        self.queue.is_empty() && !self.is_draining
    }

    #[inline]
    pub(super) fn store_or_enqueue(&mut self, parts: &[&[u8]], len: usize, number: u64) {
        if !(self.is_next() && self.store(parts, len, number)) && self.is_usable() {
            self.enqueue(parts, len, number);
        }
    }

    #[inline]
    pub(super) fn appended(&self, number: u64) -> Appended {
        let wants_spare = self.spare.is_none() && self.status.shortage.is_none();
        Appended {
            number,
            is_written: self.status.written == number,
            wants_preparing: self.wants_pages() || wants_spare,
        }
    }

    #[inline]
    pub fn wants_pages(&self) -> bool {
        self.may_store && self.tail.as_ref().is_some_and(Tail::wants_pages)
    }

    fn enqueue(&mut self, parts: &[&[u8]], len: usize, number: u64) {
        match self.queue.back_mut() {
            Some(Queued::Records(run, last)) if run.len() + len <= RUN_BYTES => {
                parts.iter().for_each(|part| run.extend_from_slice(part));
                *last = number;
            }
            _ => self.queue.push_back(Queued::Records(parts.concat(), number)),
        }
    }

    pub fn next_queued(&mut self) -> Option<Queued> {
        let item = self.queue.pop_front().filter(|_| self.is_usable());
        self.is_draining = item.is_some();
        item
    }

    /// Makes the spare the tail, once the old one has been ended.
    pub fn promote_spare(&mut self) {
        let spare = self.spare.take().expect("there is a spare");
        self.last_used = spare.id;
        self.tail = Some(spare);
    }

    pub fn end_mark(&self) -> Encoded {
        let Status { written, synced, .. } = self.status;
        Header { number: written + 1, synced, stamp: Stamp::default() }.encode(None, self.salt)
    }

    /// Copies records up to number `last` into the tail or else the spare, if one can take them.
    /// A copy that fails breaks the log.
    #[inline]
    fn store(&mut self, parts: &[&[u8]], len: usize, last: u64) -> bool {
        let takes = |tail: &Option<Tail>| {
            tail.as_ref().is_some_and(|tail| tail.has_room(len) && tail.file.is_mapped())
        };
        if !self.may_store || !self.is_usable() {
            return false;
        }
        let needs_spare = !takes(&self.tail);
        if needs_spare
            && (!takes(&self.spare)
                || self.tail.as_ref().is_some_and(|tail| !tail.file.is_mapped()))
        {
            return false;
        }
        let moved = self.spare.take_if(|_| needs_spare).map_or(Ok(()), |next| self.move_to(next));
        let stored = moved.and_then(|()| self.tail.as_mut().expect("it takes them").store(parts));
        match &stored {
            Ok(()) => self.status.written = last,
            Err(error) => self.break_down(error),
        }
        stored.is_ok()
    }

    /// Ends the tail, if there is one, with a store, and goes on in `next`.
    pub(super) fn move_to(&mut self, next: Tail) -> io::Result<()> {
        let mark = self.end_mark();
        self.tail.iter_mut().try_for_each(|tail| tail.store(&[&mark]))?;
        self.last_used = next.id;
        self.ended.extend(self.tail.replace(next));
        Ok(())
    }

    /// Stores what was queued during a drain, so that appending goes straight to the mapping again.
    pub fn store_queue(&mut self) {
        while self.may_store
            && let Some(item) = self.queue.pop_front()
        {
            // One copy of the whole run could be killed with a later record whole and an earlier
            // one not, which recovery would take for damage.
            let is_stored = match &item {
                Queued::Records(run, last) => self.store(&record::split(run), run.len(), *last),
                Queued::Long(start, rest, number) => {
                    let len = start.len() + rest.len();
                    len <= MAX_STORED_BYTES && self.store(&[start, rest], len, *number)
                }
                Queued::Cut => false,
            };
            if !is_stored {
                return self.queue.push_front(item);
            }
        }
    }
}
