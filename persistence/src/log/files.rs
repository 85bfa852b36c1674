//! The work on a log that changes its manifest: adding segments, and taking a new base.
//!
//! A record may go only into a segment that the durable manifest names, or a start would not find it.
//! Making one takes four syncs, so a spare is made ahead of need, and segments grow with the traffic
//! until the spare is always ready in time.

use std::io;
use std::time::Duration;

use super::catalog::{Garbage, Unpublished};
use super::manifest::{Base, Manifest, Segment};
use super::record::SEGMENT_HEADER;
use super::state::{Queued, Status};
use super::tail::Tail;
use super::{Log, Membership};
use crate::disk::SegmentSizes;

/// Segments grow while they fill faster than this, and shrink otherwise.
const SEGMENT_LIFETIME: Duration = Duration::from_millis(500);
/// A segment is at least this part of the records before it, so that a slow log has few files too.
const MIN_SEGMENT_DIVISOR: u64 = 16;
/// It takes this many records as long as the longest recent one, since one that does not fit waits.
const MIN_SEGMENT_RECORDS: usize = 4;

/// The work is no longer wanted, which is no fault of the disk.
fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::Interrupted, "the log was closed")
}

/// A place between two records, from which a new base can take over.
#[derive(Clone, Copy)]
pub struct Cut {
    first_record: u64,
    record_bytes: u64,
    unix_micros: i64,
}

pub(super) struct Files {
    manifest: Manifest,
    /// Segments that only the manifest on the disk still names.
    dropped: Vec<Segment>,
    sizes: SegmentSizes,
    segment_bytes: usize,
    /// When the latest segment was ready. The time that it took to create is no part of its life.
    last_created: Option<Duration>,
}

impl Files {
    pub fn new(manifest: Manifest, sizes: SegmentSizes) -> Self {
        Self {
            manifest,
            dropped: Vec::new(),
            sizes,
            segment_bytes: sizes.min_bytes,
            last_created: None,
        }
    }

    fn next_segment_bytes(
        &mut self,
        now: Duration,
        record_bytes: u64,
        longest_record: usize,
    ) -> usize {
        let by_pace = if self.last_created.is_none_or(|created| now - created < SEGMENT_LIFETIME) {
            self.segment_bytes * 2
        } else {
            self.segment_bytes / 2
        };
        let by_size = (record_bytes / MIN_SEGMENT_DIVISOR).next_power_of_two() as usize;
        self.segment_bytes = by_pace
            .max(by_size)
            .max(longest_record * MIN_SEGMENT_RECORDS)
            .clamp(self.sizes.min_bytes, self.sizes.max_bytes);
        self.segment_bytes
    }

    fn drop_spare(&mut self, spare: Tail) {
        // Its space comes back with the next manifest if not now.
        drop(spare.file.truncate(spare.len));
        self.dropped.extend(self.manifest.segments.pop_if(|segment| segment.id == spare.id));
    }
}

impl Log {
    /// Makes ready what appending will need: pages ahead of the cursor, and a spare segment.
    pub fn prepare(&self) {
        let mut state = self.state.lock();
        // Only a drain knows how much room stuck records need.
        let wants_spare = state.spare.is_none() && !state.status.is_stuck;
        let wants_pages = state.wants_pages();
        let tail = state.tail.as_mut().filter(|_| wants_pages);
        let pages = tail.map(|tail| (tail.file.clone(), tail.slide()));
        drop(state);
        if let Some((file, (behind, ahead))) = pages {
            file.advise(behind, ahead);
        }
        if wants_spare {
            self.make_spare(0);
        }
    }

    /// Makes sure of a spare with room for `len` bytes, and returns whether there is one.
    pub(super) fn make_spare(&self, len: usize) -> bool {
        let files = &mut *self.files.lock();
        let mut state = self.state.lock();
        if !state.is_usable() || state.spare.as_ref().is_some_and(|spare| spare.has_room(len)) {
            return state.is_usable();
        }
        let too_small = state.spare.take();
        let record_bytes = state.status.record_bytes;
        let longest_record = std::mem::take(&mut state.longest_record);
        drop(state);
        too_small.into_iter().for_each(|spare| files.drop_spare(spare));
        let least = files.sizes.min_bytes.max(Tail::capacity_for(len));
        let wanted = least.max(files.next_segment_bytes(
            self.catalog.disk.clock(),
            record_bytes,
            longest_record,
        ));
        let mut result = self.create_segment(files, wanted);
        // History is given up before any write is refused.
        while result.as_ref().is_err_and(|error| self.catalog.make_room(error))
            && self.state.lock().is_usable()
        {
            result = self.create_segment(files, wanted);
        }
        // A disk that is nearly full may still have room for a small one.
        if result.is_err() && wanted > least && self.state.lock().is_usable() {
            files.segment_bytes = files.sizes.min_bytes;
            result = self.create_segment(files, least);
        }
        files.last_created = Some(self.catalog.disk.clock());
        let state = &mut *self.state.lock();
        state.status.shortage = result.as_ref().err().map(io::Error::to_string);
        state.spare = result.ok();
        state.spare.is_some()
    }

    fn create_segment(&self, files: &mut Files, capacity: usize) -> io::Result<Tail> {
        let disk = &self.catalog.disk;
        let segment = Segment { id: self.catalog.new_id(), len: None };
        let mut manifest = files.manifest.clone();
        manifest.segments.push(segment);
        let created = disk.create(&segment.name(), capacity).and_then(|file| {
            file.write(0, SEGMENT_HEADER)?;
            file.sync(0..SEGMENT_HEADER.len())?;
            self.amend(files, manifest)?;
            Ok(Tail::new(segment.id, file, capacity))
        });
        // A broken log cannot tell whether its manifest names the file.
        if created.is_err() && self.state.lock().is_usable() {
            drop(disk.remove(&segment.name()));
        }
        created
    }

    /// Changes the manifest, which a tentative log keeps to itself.
    fn amend(&self, files: &mut Files, manifest: Manifest) -> io::Result<()> {
        if self.status().is_committed {
            self.publish(&manifest)?;
        }
        files.manifest = manifest;
        // What is left here goes with the next rewrite.
        files.dropped.drain(..).for_each(|segment| drop(self.catalog.disk.remove(&segment.name())));
        Ok(())
    }

    fn publish(&self, manifest: &Manifest) -> io::Result<()> {
        self.catalog.publish(manifest).map_err(|failure| {
            // If it is unknown which manifest holds, no segment can safely be added to either.
            if let Unpublished::Perhaps(error) = &failure {
                self.state.lock().break_down(error);
            }
            failure.into()
        })
    }

    /// Makes the records that follow start a segment. [`Self::drain`] must be called afterwards.
    pub fn cut(&self) -> Cut {
        let unix_micros = self.catalog.disk.unix_micros();
        let state = &mut *self.state.lock();
        state.queue.push_back(Queued::Cut);
        let Status { appended, record_bytes, .. } = state.status;
        Cut { first_record: appended + 1, record_bytes, unix_micros }
    }

    /// Makes a durable base, which holds the data as of the latest `cut`, replace all before it.
    /// A tentative log takes `known_files` as its own. After an error the base may be deleted,
    /// unless the log is broken.
    pub fn commit(&self, cut: Cut, base: Option<Base>, known_files: &[u64]) -> io::Result<Garbage> {
        // The segments that stay must be whole before the ones that go are given up.
        self.drain();
        self.sync(true);
        let mut files = self.files.lock();
        let mut manifest = files.manifest.clone();
        let last_before_cut = self.last_before_cut()?;
        manifest.base = base;
        manifest.first_record = cut.first_record;
        manifest.since_micros = Some(cut.unix_micros);
        manifest.segments.retain(|segment| segment.id > last_before_cut);
        if !self.status().is_committed {
            manifest.known_files = known_files.into();
        }
        // The old era's manifest comes first, so that no kill leaves its files unnamed.
        let ending = self.catalog.prepare_end_of_era(&manifest);
        self.publish(&manifest)?;
        files.manifest = manifest;
        let chore = ending.map(|ending| self.catalog.end_era(ending));
        self.catalog.mark_committed();
        let mut state = self.state.lock();
        state.status.is_committed = true;
        state.status.base_bytes = base.map_or(0, |base| base.len);
        state.status.since_micros = Some(cut.unix_micros);
        state.status.record_bytes -= cut.record_bytes;
        drop(state);
        // Under the lock, so that no segment is there which the manifest does not name yet.
        let mut garbage = self.catalog.garbage(&files.manifest, self.generation);
        garbage.chore = chore;
        Ok(garbage)
    }

    /// The last segment that a base replaces, if the latest cut has been written.
    fn last_before_cut(&self) -> io::Result<u64> {
        let state = self.state.lock();
        if state.is_usable() && !state.queue.iter().any(|item| matches!(item, Queued::Cut)) {
            return Ok(state.last_before_cut);
        }
        let failure = state.status.breakage.as_ref().or(state.status.shortage.as_ref());
        Err(failure.cloned().map_or_else(closed, io::Error::other))
    }

    pub fn membership(&self) -> Option<Membership> {
        self.files.lock().manifest.membership.clone()
    }

    /// It is durable on return, unless the log is tentative.
    pub fn set_membership(&self, membership: Option<Membership>) -> io::Result<()> {
        let files = &mut *self.files.lock();
        if !self.state.lock().is_usable() {
            return Err(closed());
        }
        let manifest = Manifest { membership, ..files.manifest.clone() };
        self.amend(files, manifest)
    }

    /// Changes the fingerprints of the files that the log knows beside it. A closed log learns of
    /// no file, so one that appeared after it would stop the next start.
    pub fn edit_known_files(&self, change: impl FnOnce(&mut Vec<u64>)) -> io::Result<()> {
        let files = &mut *self.files.lock();
        let mut manifest = files.manifest.clone();
        change(&mut manifest.known_files);
        if !self.state.lock().is_closed {
            self.amend(files, manifest)
        } else if manifest.known_files.iter().all(|file| files.manifest.known_files.contains(file))
        {
            Ok(())
        } else {
            Err(closed())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_record_makes_the_next_segment_larger_than_the_pace_would() {
        let sizes = SegmentSizes { min_bytes: 512, max_bytes: 2048 };
        let next = |longest| {
            Files::new(Manifest::default(), sizes).next_segment_bytes(Duration::ZERO, 0, longest)
        };
        assert_eq!([10, 500, 5000].map(next), [1024, 2000, sizes.max_bytes]);
    }
}
