//! A server's data, loaded into this process from a snapshot, a log or an append-only file.

use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, thread};

use anyhow::{Context as _, anyhow};
use indicatif::ProgressIterator;
use pinion_engine::types::Kind;
use pinion_engine::{Entry, Standalone};
use pinion_persistence::disk::Disk;
use pinion_persistence::log::{Recovered, Recovery};
use pinion_persistence::rdb::{
    FileWriter, Format, Header, KeyCount, MappedFile, Unsupported, Usage,
};
use pinion_persistence::redis_aof::RedisAof;
use pinion_persistence::replay::{self, Offline, Target};

use super::source::Source;
use crate::progress;

const REDRAW_PERIOD: Duration = Duration::from_millis(100);

pub struct Dataset {
    engine: Standalone,
    /// What the files held beside it.
    pub unsupported: Vec<Unsupported>,
    /// The types whose keys are neither counted nor written.
    pub skipped: Vec<Kind>,
}

impl Dataset {
    pub fn from_snapshot(path: &Path, source: &Source) -> anyhow::Result<Self> {
        let name = || path.display().to_string();
        let file = MappedFile::open(path).with_context(name)?;
        let (dataset, loaded) = Self::fill(source, file.len() as u64, |target| target.load(&file));
        loaded.map_err(|cause| anyhow!(cause)).with_context(name)?;
        Ok(dataset)
    }

    pub fn from_redis_aof(aof: &RedisAof, source: &Source) -> anyhow::Result<Self> {
        let (dataset, torn_tail) =
            Self::fill(source, aof.byte_len(), |target| replay::redis_aof(aof, target));
        if let Some(tail) = torn_tail? {
            log::warn!("{tail}, and are left out");
        }
        Ok(dataset)
    }

    /// The data as of the last record that can be read. The caller must look at how the log ends.
    pub fn from_log(recovery: Recovery, source: &Source) -> anyhow::Result<(Self, Recovered)> {
        let lens = recovery.paths().filter_map(|path| Some(fs::metadata(path).ok()?.len()));
        let bytes = lens.sum();
        let (dataset, recovered) =
            Self::fill(source, bytes, |target| replay::log(recovery, target));
        Ok((dataset, recovered?))
    }

    /// Shows the progress of `read` through files of that many bytes.
    fn fill<R>(source: &Source, bytes: u64, read: impl FnOnce(&mut Offline) -> R) -> (Self, R) {
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let mut target = Offline::new(source.databases, &source.renames(), now_ms as i64);
        target.unsupported = Some(Vec::new());
        let progress = target.progress.clone();
        let bar = progress::of_bytes("Loading", bytes);
        let result = thread::scope(|scope| {
            let (_loading, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                while ended.recv_timeout(REDRAW_PERIOD) == Err(mpsc::RecvTimeoutError::Timeout) {
                    bar.set_position(progress.bytes.load(Relaxed));
                }
            });
            read(&mut target)
        });
        let unsupported = target.unsupported.unwrap_or_default();
        (Self { engine: target.engine, unsupported, skipped: Vec::new() }, result)
    }

    /// Each with the number of its database.
    pub fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> {
        (self.engine.shard.databases().iter().enumerate())
            .flat_map(|(db, database)| database.entries().iter().map(move |entry| (db, entry)))
            .filter(|(_, entry)| !self.skipped.contains(&entry.kind()))
    }

    pub fn key_count(&self) -> u64 {
        self.entries().count() as u64
    }

    /// Writes a snapshot with further aux fields.
    pub fn write(
        &mut self,
        out: impl Write + Seek,
        format: Format,
        aux: Vec<(String, String)>,
    ) -> io::Result<()> {
        let functions = self.engine.with_context(|cx| cx.shared().scripts.library_sources());
        // These only tell the reader how much room to make, so skipped keys may be among them.
        let key_counts = (self.engine.shard.databases().iter())
            .map(|db| KeyCount { keys: db.entries().len(), volatile: db.volatile_count() })
            .collect();
        let header =
            Header { now_ms: self.engine.now_ms, aux, functions, key_counts, ..Header::default() };
        let mut writer = FileWriter::new(out, &header, format)?;
        self.entries()
            .progress_with(progress::of_keys("Writing", self.key_count()))
            .try_for_each(|(db, entry)| writer.write_entry(db, entry, Usage::Unknown))?;
        writer.finish_seekable().map(drop)
    }
}

pub fn open_log(disk: &dyn Disk) -> anyhow::Result<Recovery<'_>> {
    Recovery::open(disk)?.with_context(|| format!("{} holds no log", disk.path("").display()))
}
