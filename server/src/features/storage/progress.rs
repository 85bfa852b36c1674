//! How far the latest load has got, for INFO and the server's log.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use pinion_persistence::rdb::{self, Loaded};

use crate::os::clock;
use crate::runtime::Fields;

#[derive(Default)]
pub struct LoadProgress {
    /// What the readers advance, and stop at.
    pub(super) reading: rdb::Progress,
    facts: Mutex<LoadFacts>,
}

#[derive(Clone, Copy, Default)]
struct LoadFacts {
    started_ms: i64,
    total_bytes: u64,
    /// Of the latest snapshot that was read: the keys that were loaded, and those left out.
    keys: u64,
    expired_keys: u64,
}

impl LoadProgress {
    pub(super) fn begin(&self, total_bytes: u64) {
        let facts = &mut *self.facts.lock();
        facts.total_bytes = total_bytes;
        facts.started_ms = clock::unix_ms();
        self.reading.bytes.store(0, Relaxed);
    }

    pub(super) fn begin_files(&self, paths: impl IntoIterator<Item = PathBuf>) {
        self.begin(paths.into_iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum());
    }

    pub(super) fn note_snapshot(&self, loaded: &Loaded) {
        let facts = &mut *self.facts.lock();
        facts.keys = loaded.keys;
        facts.expired_keys = loaded.expired_keys;
    }

    /// From 0 to 100.
    pub fn percentage(&self) -> f64 {
        let total_bytes = self.facts.lock().total_bytes.max(1);
        (self.reading.bytes.load(Relaxed) as f64 * 100.0 / total_bytes as f64).min(100.0)
    }

    pub(super) fn info_of_last(&self, fields: &mut Fields) {
        let facts = *self.facts.lock();
        fields
            .add("rdb_last_load_keys_expired", facts.expired_keys)
            .add("rdb_last_load_keys_loaded", facts.keys);
    }

    pub(super) fn info_of_running(&self, now_ms: i64, fields: &mut Fields) {
        let facts = *self.facts.lock();
        let percentage = self.percentage();
        let elapsed_seconds = (now_ms - facts.started_ms) as f64 / 1000.0;
        let left_seconds = elapsed_seconds * (100.0 / percentage.max(1.0) - 1.0);
        fields
            .add("loading_start_time", facts.started_ms / 1000)
            .add("loading_total_bytes", facts.total_bytes)
            .add("loading_loaded_bytes", self.reading.bytes.load(Relaxed))
            .add("loading_loaded_perc", format_args!("{percentage:.2}"))
            .add("loading_eta_seconds", left_seconds as u64);
    }
}
