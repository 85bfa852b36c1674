//! What new bases have replaced, kept for a while so that earlier data can be exported.
//!
//! A base with the records up to the next base is an *era*. When one ends, its files stay where they
//! are, and a manifest of its own, `ID.past`, names them.
//!
//! ```text
//! 6.past  ── 1.rdb, 2.log, 3.log      oldest, and the first to go
//! 11.past ── 5.rdb, 4.log, 7.log
//! manifest ─ 10.rdb, 9.log            the only one that a start loads
//! ```
//!
//! History must never cost live data, or bring deleted data back. So recovery never reads a `.past`
//! file, no era here shares a file with the log in force, and a failure to keep one fails nothing else.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::catalog::{Catalog, Garbage};
use super::manifest::{self, Manifest};
use crate::disk::{Disk, DiskFile};

pub(super) const SUFFIX: &str = ".past";

/// How much history there is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// The Unix time of its oldest base.
    pub since_micros: Option<i64>,
    pub bytes: u64,
    pub largest_era_bytes: u64,
}

pub(super) struct PastEra {
    /// Its manifest comes first, so that it is deleted first and no reader meets half an era.
    pub names: Vec<String>,
    bytes: u64,
    since_micros: i64,
    /// How long ago it had ended when [`Disk::clock`] read `seen_at`. From then on it ages by that
    /// clock, so that setting the time neither deletes it early nor keeps it for good.
    age_when_seen: Duration,
    seen_at: Duration,
}

impl PastEra {
    /// `None` if one of its files is missing.
    fn new(disk: &dyn Disk, name: String, manifest: &Manifest) -> Option<Self> {
        let names: Vec<_> = [name].into_iter().chain(manifest.names()).collect();
        let age_micros = disk.unix_micros().saturating_sub(manifest.until_micros?);
        Some(Self {
            bytes: names.iter().map(|name| disk.len(name).ok()).sum::<Option<_>>()?,
            names,
            since_micros: manifest.since_micros?,
            age_when_seen: Duration::from_micros(age_micros.max(0) as u64),
            seen_at: disk.clock(),
        })
    }

    fn age(&self, now: Duration) -> Duration {
        self.age_when_seen + now.saturating_sub(self.seen_at)
    }
}

/// An era whose manifest has been written, and that ends if the next one's is published.
pub(super) struct EndingEra {
    era: PastEra,
    file: Arc<dyn DiskFile>,
    len: usize,
}

pub(super) fn read_manifest(disk: &dyn Disk, name: &str) -> Option<Manifest> {
    Manifest::parse(&disk.read(name).ok()?).ok()
}

/// The manifests of past eras among `names`, oldest first.
pub(super) fn past_names(names: &[String]) -> Vec<String> {
    let id = |name: &String| name.strip_suffix(SUFFIX)?.parse::<u64>().ok();
    let mut past: Vec<_> = names.iter().filter(|name| id(name).is_some()).cloned().collect();
    past.sort_by_key(id);
    past
}

/// The eras that ended before that of `live`, oldest first, each with its manifest's name.
pub(super) fn past_manifests(
    disk: &dyn Disk,
    names: &[String],
    live: &Manifest,
) -> Vec<(String, Manifest)> {
    let mut taken: HashSet<_> = live.names().collect();
    let mut eras = Vec::new();
    for name in past_names(names).into_iter().rev() {
        // One that shares files with a later one was written for a base that a crash kept out.
        if let Some(manifest) = read_manifest(disk, &name)
            && manifest.names().all(|name| !taken.contains(&name))
        {
            taken.extend(manifest.names());
            eras.push((name, manifest));
        }
    }
    eras.reverse();
    eras
}

/// The history in a directory that holds `names`.
pub(super) fn load(disk: &dyn Disk, names: &[String]) -> VecDeque<PastEra> {
    let live = read_manifest(disk, manifest::NAME);
    let eras = live.map(|live| past_manifests(disk, names, &live)).unwrap_or_default();
    eras.into_iter().filter_map(|(name, manifest)| PastEra::new(disk, name, &manifest)).collect()
}

impl Catalog {
    /// Whether the eras that end from now on are kept. At first they are not.
    pub fn keep_history(&self, keeps: bool) {
        self.keeps_history.store(keeps, Relaxed);
    }

    /// It makes no system call.
    pub fn history(&self) -> Extent {
        let eras = self.history.lock();
        Extent {
            since_micros: eras.front().map(|era| era.since_micros),
            bytes: eras.iter().map(|era| era.bytes).sum(),
            largest_era_bytes: eras.iter().map(|era| era.bytes).max().unwrap_or(0),
        }
    }

    /// Deletes the oldest eras, until the rest fit in `max_bytes` and ended less than `max_age` ago.
    pub fn trim_history(&self, max_age: Duration, max_bytes: u64) {
        let now = self.disk.clock();
        let is_excess =
            |era: &PastEra, total_bytes: u64| total_bytes > max_bytes || era.age(now) >= max_age;
        while self.delete_oldest_if(is_excess) {}
    }

    /// Deletes the oldest era if `error` says that the disk is full. Returns whether it did.
    pub fn make_room(&self, error: &io::Error) -> bool {
        matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
            && self.delete_oldest_if(|_, _| true)
    }

    fn delete_oldest_if(&self, is_excess: impl Fn(&PastEra, u64) -> bool) -> bool {
        let mut eras = self.history.lock();
        let total_bytes = eras.iter().map(|era| era.bytes).sum();
        let oldest = eras.pop_front_if(|era| is_excess(era, total_bytes));
        drop(eras);
        oldest.map(|era| drop(Garbage::new(self.disk.clone(), Ok(era.names)))).is_some()
    }

    /// Writes the manifest of all that `next` is about to replace, if that is to be kept.
    pub(super) fn prepare_end_of_era(&self, next: &Manifest) -> Option<EndingEra> {
        if !self.keeps_history.load(Relaxed) {
            return None;
        }
        // It is another log's if `next` is the first of its own. One of format 1 has no times.
        let mut past = read_manifest(self.disk(), manifest::NAME)
            .filter(|manifest| manifest.since_micros.is_some())?;
        let staying: HashSet<_> = next.segments.iter().map(|segment| segment.id).collect();
        past.segments.retain(|segment| !staying.contains(&segment.id));
        past.until_micros = Some(self.disk.unix_micros());
        let name = format!("{}{SUFFIX}", self.new_id());
        let text = past.to_text();
        let written = self.disk.create(&name, 0).and_then(|file| {
            file.write(0, text.as_bytes())?;
            Ok(file)
        });
        let file = written.inspect_err(warn_of_loss).ok()?;
        Some(EndingEra { era: PastEra::new(self.disk(), name, &past)?, file, len: text.len() })
    }

    /// Follows the publishing of the next manifest. Returns the sync that the era still needs.
    pub(super) fn end_era(&self, ending: EndingEra) -> Box<dyn FnOnce() + Send> {
        let EndingEra { era, file, len } = ending;
        self.history.lock().push_back(era);
        Box::new(move || drop(file.sync(0..len).inspect_err(warn_of_loss)))
    }
}

fn warn_of_loss(error: &io::Error) {
    ::log::warn!("Cannot keep the replaced part of the log as history: {error}");
}
