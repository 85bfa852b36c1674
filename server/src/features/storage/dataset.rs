//! Replacing all of the server's data with a snapshot's.
//!
//! The snapshot is read into shards of its own while the old data is served, and takes its place in
//! one step. So a bad snapshot costs nothing, and no client sees half of one.

use std::time::Duration;

use pinion_engine::scripting::RestorePolicy;
use pinion_engine::{Context, Error, Key, Shard};
use pinion_persistence::rdb::{self, LoadOptions, Loaded};
use tempfile::NamedTempFile;

use super::tasks::TaskKind;
use super::{rewriting, saving, schedule};
use crate::features::storage::Storage;
use crate::os::clock;
use crate::runtime::{Epoch, RecordLog, RuntimeContext};

/// A snapshot that has been read into shards of its own.
pub struct Dataset {
    #[expect(clippy::vec_box, reason = "shards travel boxed")]
    shards: Vec<Box<Shard>>,
    pub loaded: Loaded,
    /// The snapshot, synced, if it came from a master.
    pub(super) file: Option<NamedTempFile>,
}

impl Dataset {
    /// Reads a snapshot on all cores. The server's data is not touched.
    pub fn read(
        storage: &Storage,
        snapshot: &[u8],
        drop_expired: bool,
    ) -> Result<Self, rdb::Error> {
        let rules = storage.runtime.rules();
        let options = LoadOptions {
            drop_expired,
            key_delay: Duration::from_micros(rules.config.key_load_delay.max(0) as u64),
            ..LoadOptions::at(clock::unix_ms())
        };
        let shard =
            |index| Shard::new(index, storage.runtime.shared.clone(), rules.settings(), 0).into();
        let mut shards: Vec<_> = (0..storage.runtime.cores.len()).map(shard).collect();
        let loaded = rdb::load(snapshot, &mut shards, options, &storage.load_progress.reading)?;
        storage.load_progress.note_snapshot(&loaded);
        Ok(Self { shards, loaded, file: None })
    }

    pub fn contains(&self, db: usize, name: &[u8]) -> bool {
        let key = Key::new(name);
        let mut databases = self.shards.iter().filter_map(|shard| shard.databases().get(db));
        databases.any(|database| database.entries().get(key.hash, key.name).is_some())
    }

    /// Replaces all keys and functions, with no effect recorded. Holds every shard.
    pub(super) fn adopt(self, cx: &mut Context) -> Result<Loaded, Error> {
        cx.shared().scripts.restore_libraries(&self.loaded.functions, RestorePolicy::Flush)?;
        cx.replace_keys(self.shards);
        Ok(self.loaded)
    }

    /// Replaces all keys and functions, in memory and on disk. Must be the last change of an epoch's
    /// batch. If it fails, nothing has changed.
    pub fn install(mut self, cx: &mut Epoch) -> Result<Loaded, Error> {
        let file = self.file.take();
        // First, since it needs descriptors and threads, and the old data cannot be put back.
        let log = cx.rules().logs.then(|| rewriting::new_log(cx)).transpose();
        let log = log.map_err(|error| Error::new(format_args!("Cannot start a log: {error}")))?;
        let loaded = self.adopt(cx).inspect_err(|_| log.iter().for_each(|log| log.close()))?;
        // It holds the old data, and its file would be unknown to one of the two logs.
        Storage::of(cx).state.lock().abandon(TaskKind::Save);
        if log.is_some() {
            rewriting::switch(cx, log);
            match file {
                Some(file) => rewriting::take_as_base(cx, file),
                None => schedule::start_due(cx),
            }
        } else if let Some(file) = file {
            saving::take_as_snapshot(cx, file);
        }
        Ok(loaded)
    }
}
