//! A server's data, loaded into this process from a snapshot, a log or an append-only file.

use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context as _, anyhow, bail};
use indicatif::ProgressIterator;
use pinion_engine::types::Kind;
use pinion_engine::{Entry, Standalone};
use pinion_persistence::disk::{Directory, Disk};
use pinion_persistence::foreign::Layout;
use pinion_persistence::log::{Ending, Place, Recovered, Recovery};
use pinion_persistence::rdb::{FileWriter, Format, Header, KeyCount, Unsupported, Usage};
use pinion_persistence::redis_aof::RedisAof;
use pinion_persistence::replay::{self, Offline, Target};

use super::source::{Files, Source};
use crate::{input, progress, time};

const REDRAW_PERIOD: Duration = Duration::from_millis(100);

pub struct Dataset {
    engine: Standalone,
    /// What the files held beside it.
    pub unsupported: Vec<Unsupported>,
    /// The types whose keys are neither counted nor written.
    pub skipped: Vec<Kind>,
    /// Nor are those that had expired by this Unix time.
    as_of_ms: Option<i64>,
}

impl Dataset {
    /// The data that a start would load, and the path that it is from.
    pub fn of(files: &Files, source: &Source) -> anyhow::Result<(PathBuf, Self)> {
        Ok(match (&files.log, &files.redis_aof, &files.snapshot) {
            (Some(log), ..) => {
                (log.clone(), Self::from_whole_log(log, files.layout.as_ref(), source)?)
            }
            (_, Some(aof), _) => (aof.path().into(), Self::from_redis_aof(aof, source)?),
            (.., Some(file)) => (file.clone(), Self::from_snapshot(file, source)?),
            (None, None, None) => unreachable!("a source has one of them"),
        })
    }

    fn from_whole_log(
        path: &Path,
        layout: Option<&Layout>,
        source: &Source,
    ) -> anyhow::Result<Self> {
        let directory = match Directory::shared(path) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => bail!(
                "{}: {error}. Stop it, or take a copy with `pinion backup` or \
                 `pinion export --until now`",
                path.display()
            ),
            directory => directory.with_context(|| path.display().to_string())?,
        };
        let recovery = open_log(&directory)?;
        if let Some(layout) = layout {
            let known = layout.require_known(&recovery.manifest.known_files);
            known.context("name the log's directory or the RDB file")?;
        }
        let (dataset, recovered) = Self::from_log(recovery, source)?;
        match recovered.ending {
            Ending::Clean => {}
            ending @ Ending::Torn { .. } => log::warn!("{ending}, which is left out"),
            ending @ Ending::Damaged { .. } => bail!("{ending}; see `pinion check --repair`"),
        }
        Ok(dataset)
    }

    pub fn from_snapshot(path: &Path, source: &Source) -> anyhow::Result<Self> {
        let name = || path.display().to_string();
        let file = input::open_snapshot(path)?;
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
        let (dataset, recovered) =
            Self::fill(source, byte_len(&recovery), |target| replay::log(recovery, target));
        Ok((dataset, recovered?))
    }

    /// `end` must be where a command or a transaction starts, or a record ends.
    pub fn from_log_before(
        recovery: Recovery,
        end: Place,
        source: &Source,
    ) -> anyhow::Result<Self> {
        let bytes = byte_len(&recovery);
        let (dataset, recovered) =
            Self::fill(source, bytes, |target| replay::log_before(recovery, Some(end), target));
        Ok(recovered.map(|_| dataset)?)
    }

    /// Makes it the data of an earlier time.
    pub fn set_time(&mut self, unix_ms: i64) {
        self.engine.now_ms = unix_ms;
        self.as_of_ms = Some(unix_ms);
    }

    /// Shows the progress of `read` through files of that many bytes.
    fn fill<R>(source: &Source, bytes: u64, read: impl FnOnce(&mut Offline) -> R) -> (Self, R) {
        let mut target =
            Offline::new(source.databases, &source.renames(), time::now_micros() / 1000);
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
        (Self { engine: target.engine, unsupported, skipped: Vec::new(), as_of_ms: None }, result)
    }

    /// Each with the number of its database.
    pub fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> {
        (self.engine.shard.databases().iter().enumerate())
            .flat_map(|(db, database)| database.entries().iter().map(move |entry| (db, entry)))
            .filter(|(_, entry)| !self.skipped.contains(&entry.kind()))
            .filter(|(_, entry)| entry.deadline_ms().is_none_or(|ms| Some(ms) >= self.as_of_ms))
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

fn byte_len(recovery: &Recovery) -> u64 {
    recovery.paths().filter_map(|path| Some(fs::metadata(path).ok()?.len())).sum()
}

pub fn open_log(disk: &dyn Disk) -> anyhow::Result<Recovery<'_>> {
    Recovery::open(disk)?.with_context(|| format!("{} holds no log", disk.path("").display()))
}
