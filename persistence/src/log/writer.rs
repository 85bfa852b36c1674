//! A log from start to close: appending records, and writing and syncing them on other threads.
//!
//! Records are appended, written and synced in the order of their numbers, so what a crash leaves is a
//! prefix. After one failed write or sync the log is broken for good, since a later record that
//! succeeded would follow a gap.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::catalog::{Catalog, Unpublished};
use super::files::Files;
use super::manifest::{Manifest, VERSION};
use super::record::Stamp;
use super::recovery::Recovered;
use super::reservation::{Copied, Reservation};
use super::state::{Appended, Queued, State, Status};
use super::tail::Tail;

/// Of its locks, `draining` is taken before `syncing` or `files`, and those before `state`. Only
/// `state` is never held across a system call.
pub struct Log {
    pub(super) catalog: Arc<Catalog>,
    /// Its place among the logs of the catalog.
    pub(super) generation: u64,
    draining: Mutex<()>,
    syncing: Mutex<()>,
    pub(super) files: Mutex<Files>,
    pub(super) state: Mutex<State>,
}

impl Log {
    /// A log that replaces any in the directory once [`Self::commit`] gives it a base.
    pub fn tentative(catalog: Arc<Catalog>) -> io::Result<Self> {
        let boot_id = catalog.disk.boot_id()?;
        let manifest = Manifest {
            version: VERSION,
            salt: fastrand::u32(..),
            boot_id,
            first_record: 1,
            ..Manifest::default()
        };
        Ok(Self::new(catalog, manifest, Status::default()))
    }

    /// Goes on after what was recovered. Whatever followed that is deleted. It works on a full disk,
    /// where [`Self::prepare`] then reports a shortage.
    ///
    /// The log takes the present format, so no record in it may have a renamed command.
    pub fn resume(catalog: Arc<Catalog>, recovered: Recovered) -> io::Result<Self> {
        let last = recovered.last_record;
        let record_bytes = recovered.record_bytes;
        let mut manifest = Manifest { version: VERSION, ..recovered.seal(&catalog)? };
        manifest.since_micros.get_or_insert(catalog.disk.unix_micros());
        match catalog.replace_all(&manifest) {
            // No record is written before a new segment is, which publishes the manifest too.
            Ok(()) | Err(Unpublished::Surely(_)) => {}
            Err(Unpublished::Perhaps(error)) => return Err(error),
        }
        let base_bytes = manifest.base.map_or(0, |base| base.len);
        let status = Status {
            appended: last,
            written: last,
            synced: last,
            is_committed: true,
            since_micros: manifest.since_micros,
            base_bytes,
            record_bytes,
            ..Status::default()
        };
        Ok(Self::new(catalog, manifest, status))
    }

    fn new(catalog: Arc<Catalog>, manifest: Manifest, status: Status) -> Self {
        let last_used = manifest.segments.last().map_or(0, |segment| segment.id);
        let sizes = catalog.disk.segment_sizes();
        Self {
            generation: catalog.new_generation(),
            catalog,
            draining: Mutex::new(()),
            syncing: Mutex::new(()),
            state: Mutex::new(State::new(status, last_used, manifest.salt)),
            files: Mutex::new(Files::new(manifest, sizes)),
        }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn status(&self) -> Status {
        self.state.lock().status.clone()
    }

    /// Whether records may go straight to the mapping. If each is to be synced at once, plain writes
    /// cost the disk far less.
    pub fn allow_stores(&self, allowed: bool) {
        self.state.lock().may_store = allowed;
    }

    /// Adds a record, whose payload is in two parts, without a system call. Every record that was
    /// placed must have been committed.
    pub fn append(&self, stamp: Stamp, payload: [&[u8]; 2]) -> Appended {
        self.state.lock().append(stamp, payload)
    }

    /// Gives a record its place, for a payload that is then copied without a lock.
    pub fn place(&self, stamp: Stamp, payload_len: usize) -> Reservation {
        self.state.lock().place(stamp, payload_len)
    }

    /// Adds a record that was placed. Records are committed in the order of their places.
    pub fn commit_record(&self, record: Copied) -> Appended {
        self.state.lock().commit(record)
    }

    /// Writes the queued records, as far as there is room for them.
    pub fn drain(&self) {
        let _draining = self.draining.lock();
        let count = self.state.lock().queue.len();
        for _ in 0..count {
            let Some(item) = self.state.lock().next_queued() else { return };
            let result = self.write(&item);
            let state = &mut *self.state.lock();
            state.is_draining = false;
            state.status.is_stuck = matches!(result, Ok(false));
            match result {
                Ok(true) => {}
                Ok(false) => return state.queue.push_front(item),
                Err(error) => return state.break_down(&error),
            }
        }
        self.state.lock().store_queue();
    }

    /// Returns false if there is no room. While it runs, nothing else moves the tail.
    fn write(&self, item: &Queued) -> io::Result<bool> {
        let (parts, last): (&[&[u8]], _) = match item {
            Queued::Records(run, last) => (&[run], last),
            Queued::Long(start, rest, number) => (&[start, rest], number),
            Queued::Cut => {
                self.end_tail()?;
                let state = &mut *self.state.lock();
                state.last_before_cut = state.last_used;
                return Ok(true);
            }
        };
        let len = parts.iter().map(|part| part.len()).sum();
        if !self.state.lock().tail.as_ref().is_some_and(|tail| tail.has_room(len)) {
            if !self.make_spare(len) {
                return Ok(false);
            }
            self.end_tail()?;
            self.state.lock().promote_spare();
        }
        let tail = self.state.lock().tail.clone().expect("there is one by now");
        let mut offset = tail.len;
        for part in parts {
            tail.file.write(offset, part)?;
            offset += part.len();
        }
        let state = &mut *self.state.lock();
        state.tail.iter_mut().for_each(|tail| tail.len += len);
        state.status.written = *last;
        Ok(true)
    }

    fn end_tail(&self) -> io::Result<()> {
        let state = self.state.lock();
        let tail = state.tail.clone();
        let mark = state.end_mark();
        drop(state);
        let Some(tail) = tail else { return Ok(()) };
        tail.file.write(tail.len, &mark)?;
        let state = &mut *self.state.lock();
        state
            .ended
            .extend(state.tail.take().map(|tail| Tail { len: tail.len + mark.len(), ..tail }));
        Ok(())
    }

    /// Makes the written records durable or, unless `with_tail`, those of ended segments.
    pub fn sync(&self, with_tail: bool) {
        let _syncing = self.syncing.lock();
        let mut state = self.state.lock();
        let ended = state.ended.clone();
        let written = state.status.written;
        let tail = state.tail.as_mut().filter(|tail| with_tail && tail.synced_len < tail.len);
        let tail = tail.map(|tail| Tail {
            synced_len: std::mem::replace(&mut tail.synced_len, tail.len),
            ..tail.clone()
        });
        drop(state);
        let result = (ended
            .iter()
            .chain(&tail)
            .try_for_each(|tail| tail.file.sync(tail.synced_len..tail.len)))
        .and_then(|()| ended.iter().try_for_each(|tail| tail.file.truncate(tail.len)));
        let state = &mut *self.state.lock();
        state.ended.drain(..ended.len());
        match result {
            Err(error) => state.break_down(&error),
            Ok(()) if with_tail && state.is_usable() => state.status.synced = written,
            Ok(()) => {}
        }
    }

    /// Makes everything durable, says so in a last record, and touches the directory no more.
    pub fn close(&self) {
        self.drain();
        self.sync(true);
        // A record that is still being copied is never committed, and was never acknowledged.
        let may_end = |state: &State| state.tail.is_some() && state.reserved.count == 0;
        if may_end(&self.state.lock()) {
            self.append(Stamp::at(self.catalog.disk.unix_micros()), [&[], &[]]);
            self.drain();
            self.sync(true);
        }
        let _exclusive = (self.draining.lock(), self.syncing.lock(), self.files.lock());
        let mut state = self.state.lock();
        state.is_closed = true;
        let tails = [state.tail.take(), state.spare.take()];
        drop(state);
        // The reserved space is given back at the next start if not now.
        tails.into_iter().flatten().for_each(|tail| drop(tail.file.truncate(tail.len)));
    }
}
