//! A point-in-time view of a shard, taken in small steps while it is written to.
//!
//! Starting a snapshot flips each database's mark, which makes every entry unsaved. An entry is passed
//! to the sink, and marked, when the walk reaches it or just before it changes, whichever is first.
//! New entries are born marked.

use super::database::Unsaved;
use super::{Database, Entry, Shard};
use crate::table::{Named, Place};

/// Receives each entry of a snapshot once, as it was when the snapshot started.
///
/// A snapshot cannot be dropped midway, since its marks must come out even. A sink that has failed
/// ignores the remaining entries.
pub trait SnapshotSink: Send {
    /// Must be quick: keep an [`Entry::copied`] of a large value and write that later.
    fn save(&mut self, db: usize, entry: &Entry);

    /// Follows the last entry.
    fn finish(self: Box<Self>);
}

pub(super) struct Snapshot {
    sink: Box<dyn SnapshotSink>,
    /// Databases that were flushed before the walk had passed them.
    flushed: Vec<Database>,
}

impl Shard {
    /// Starts a snapshot of the shard as it is now. None may be running.
    pub fn start_snapshot(&mut self, sink: Box<dyn SnapshotSink>) {
        assert!(self.snapshot.is_none(), "one snapshot runs at a time");
        for (number, database) in self.databases.iter_mut().enumerate() {
            database.saved_mark = !database.saved_mark;
            database.unsaved =
                (!database.entries.is_empty()).then_some(Unsaved { number, cursor: 0 });
        }
        self.snapshot = Some(Snapshot { sink, flushed: Vec::new() });
    }

    /// Walks about `count` more entries, and returns whether the snapshot is still running.
    /// A flushed database that is no longer needed goes to `discard`.
    pub fn advance_snapshot(&mut self, count: usize, discard: impl FnOnce(Database)) -> bool {
        let Some(snapshot) = &mut self.snapshot else { return false };
        let mut databases = snapshot.flushed.iter_mut().chain(&mut self.databases);
        let Some(database) = databases.find(|database| database.unsaved.is_some()) else {
            self.snapshot.take().expect("it was just borrowed").sink.finish();
            return false;
        };
        let unsaved = database.unsaved.expect("the database was chosen for it");
        let mut places = Vec::with_capacity(count);
        let cursor = database.entries.scan_places(unsaved.cursor, count, |place, entry| {
            entry.prefetch();
            places.push(place);
        });
        for place in places {
            save(database.entries.at_mut(place), unsaved, database.saved_mark, &mut *snapshot.sink);
        }
        database.unsaved = (cursor != 0).then_some(Unsaved { cursor, ..unsaved });
        if snapshot.flushed.first().is_some_and(|database| database.unsaved.is_none()) {
            discard(snapshot.flushed.remove(0));
        }
        true
    }

    #[inline]
    pub(super) fn save_before_change(&mut self, db: usize, place: Place) {
        let database = &mut self.databases[db];
        if let (Some(snapshot), Some(unsaved)) = (&mut self.snapshot, database.unsaved) {
            save(database.entries.at_mut(place), unsaved, database.saved_mark, &mut *snapshot.sink);
        }
    }

    /// Empties a database. Returns its contents, unless a running snapshot takes them over.
    pub(crate) fn take_database(&mut self, db: usize) -> Option<Database> {
        let empty = Database::new(self.settings.in_cluster);
        let database = std::mem::replace(&mut self.databases[db], empty);
        self.flush_count += 1;
        match &mut self.snapshot {
            Some(snapshot) if database.unsaved.is_some() => {
                snapshot.flushed.push(database);
                None
            }
            _ => Some(database),
        }
    }
}

fn save(entry: &mut Entry, unsaved: Unsaved, saved_mark: bool, sink: &mut dyn SnapshotSink) {
    if entry.snapshot_mark() != saved_mark {
        sink.save(unsaved.number, entry);
        entry.set_snapshot_mark(saved_mark);
    }
}
