//! Appending in three steps, so that several threads can copy records at once.
//!
//! ```text
//! place   in order, constant time    the record's number, and its offset in the mapping
//! copy    on any thread              the checksum, and the payload into the mapping
//! commit  in order, constant time    the header
//! ```
//!
//! A record exists only once its header does, and headers are written in order. So whenever the
//! process is killed, the log has whole records up to some point and only bytes without a header
//! after it, which recovery takes for a torn end rather than for damage.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::record::{Encoded, Header, Stamp};
use super::state::{Appended, Queued, RUN_BYTES, State};
use super::tail::Tail;
use crate::disk::DiskFile;

/// A longer record is written by the log's own thread, and its pages stay out of this process.
pub(super) const MAX_STORED_BYTES: usize = if cfg!(test) { 1024 } else { 4 << 20 };

/// The records that are placed and not yet committed.
#[derive(Default)]
pub(super) struct Reserved {
    pub count: u64,
    /// Those that have no offset. None after them gets one, since theirs are not known yet.
    unmapped_count: u64,
    /// Where the next one goes: in the last of `segments`, or if there is none in the tail.
    end: usize,
    /// The segments after the tail that some of them lie in.
    segments: VecDeque<Tail>,
}

/// A record's place in the log.
pub struct Reservation {
    header: Header,
    salt: u32,
    target: Option<Target>,
}

struct Target {
    file: Arc<dyn DiskFile>,
    offset: usize,
    starts_segment: bool,
}

/// A record that is ready to be committed.
pub struct Copied {
    header: Encoded,
    len: usize,
    body: Body,
}

enum Body {
    Stored { result: io::Result<()>, starts_segment: bool },
    Kept(Vec<u8>, Bytes),
}

impl Reservation {
    /// The payload is `prefix` and then `rest`, and has the length that was placed.
    pub fn copy(self, prefix: Vec<u8>, rest: Bytes) -> Copied {
        let parts = [&prefix[..], &rest];
        let header = self.header.encode(Some(&parts), self.salt);
        let len = header.len() + prefix.len() + rest.len();
        let body = match self.target {
            Some(Target { file, offset, starts_segment }) => {
                Body::Stored { result: file.store(offset + header.len(), &parts), starts_segment }
            }
            None => Body::Kept(prefix, rest),
        };
        Copied { header, len, body }
    }
}

impl State {
    pub(super) fn place(&mut self, stamp: Stamp, payload_len: usize) -> Reservation {
        let target = self.reserve(stamp.header_len() + payload_len);
        self.reserved.count += 1;
        self.reserved.unmapped_count += u64::from(target.is_none());
        let number = self.status.appended + self.reserved.count;
        Reservation {
            header: Header { number, synced: self.status.synced, stamp },
            salt: self.salt,
            target,
        }
    }

    fn reserve(&mut self, len: usize) -> Option<Target> {
        let may_store = self.may_store && self.is_usable() && len <= MAX_STORED_BYTES;
        if !(may_store && self.is_next() && self.reserved.unmapped_count == 0) {
            return None;
        }
        let reserved = &mut self.reserved;
        let last = reserved.segments.back().or(self.tail.as_ref());
        if reserved.count == 0 {
            reserved.end = last.map_or(0, |tail| tail.len);
        }
        if last.is_some_and(|last| !last.file.is_mapped()) {
            return None;
        }
        let starts_segment = !last.is_some_and(|last| last.has_room_at(reserved.end, len));
        if starts_segment {
            let spare = self.spare.take_if(|it| it.has_room(len) && it.file.is_mapped())?;
            reserved.end = spare.len;
            reserved.segments.push_back(spare);
        }
        let file = reserved.segments.back().or(self.tail.as_ref())?.file.clone();
        let offset = reserved.end;
        reserved.end += len;
        Some(Target { file, offset, starts_segment })
    }

    pub(super) fn commit(&mut self, Copied { header, len, body }: Copied) -> Appended {
        self.reserved.count -= 1;
        let number = self.count_record(len);
        self.status.last_with_payload = number;
        match body {
            Body::Stored { result, starts_segment } => {
                let next = starts_segment.then(|| self.reserved.segments.pop_front()).flatten();
                if self.is_usable() {
                    match result.and_then(|()| self.store_header(&header, len, next)) {
                        Ok(()) => self.status.written = number,
                        Err(error) => self.break_down(&error),
                    }
                }
            }
            Body::Kept(prefix, rest) => {
                self.reserved.unmapped_count -= 1;
                if len <= RUN_BYTES {
                    self.store_or_enqueue(&[&header, &prefix, &rest], len, number);
                } else if self.is_usable() {
                    self.queue.push_back(Queued::Long(
                        [&header[..], &prefix].concat(),
                        rest,
                        number,
                    ));
                }
            }
        }
        self.appended(number)
    }

    fn store_header(&mut self, header: &[u8], len: usize, next: Option<Tail>) -> io::Result<()> {
        next.into_iter().try_for_each(|next| self.move_to(next))?;
        let tail = self.tail.as_mut().expect("the record was placed in it");
        tail.store(&[header])?;
        tail.len += len - header.len();
        Ok(())
    }
}
