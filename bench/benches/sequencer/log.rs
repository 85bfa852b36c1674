//! A real log in a temporary directory, under `appendfsync no`.

use std::sync::Arc;
use std::thread::{self, Thread};

use pinion_persistence::disk::Directory;
use pinion_persistence::log::{Appended, Catalog, Copied, Cut, Log, Reservation, Stamp};
use pinion_server::runtime::RecordLog;
use tempfile::TempDir;

pub struct ScratchLog {
    log: Arc<Log>,
    preparer: Thread,
    _directory: TempDir,
}

impl ScratchLog {
    pub fn start() -> Arc<Self> {
        let directory = TempDir::with_prefix("pinion-bench-").unwrap();
        let catalog = Catalog::open(Arc::new(Directory::locked(directory.path()).unwrap()));
        let log = Arc::new(Log::tentative(catalog.unwrap()).unwrap());
        log.allow_stores(true);
        let prepared = log.clone();
        let preparer = thread::spawn(move || {
            loop {
                prepared.drain();
                prepared.prepare();
                thread::park();
            }
        });
        Arc::new(Self { log, preparer: preparer.thread().clone(), _directory: directory })
    }

    /// No client waits here, so every record counts as safe.
    fn follow(&self, appended: Appended, sleepers: &mut Vec<Thread>) -> Option<u64> {
        if appended.wants_preparing || !appended.is_written {
            sleepers.push(self.preparer.clone());
        }
        None
    }
}

impl RecordLog for ScratchLog {
    fn append(&self, stamp: Stamp, payload: [&[u8]; 2], sleepers: &mut Vec<Thread>) -> Option<u64> {
        self.follow(self.log.append(stamp, payload), sleepers)
    }

    fn place(&self, stamp: Stamp, payload_len: usize) -> Reservation {
        self.log.place(stamp, payload_len)
    }

    fn commit(&self, record: Copied, sleepers: &mut Vec<Thread>) -> Option<u64> {
        self.follow(self.log.commit_record(record), sleepers)
    }

    fn safety(&self) -> (u64, Option<String>) {
        (self.log.status().appended, None)
    }

    fn cut(&self) -> Cut {
        self.log.cut()
    }

    fn close(&self) {
        self.log.close();
    }
}
