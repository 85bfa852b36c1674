//! The files of a log's directory: naming them, and replacing the manifest.
//!
//! A file is made durable before a manifest names it, and deleted only once the durable manifest no
//! longer does. So whichever manifest a crash leaves, all of its files are there.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use super::history::{self, PastEra};
use super::manifest::{self, Base, COMMITTED_MARK, Manifest};
use crate::disk::Disk;

const DRAFT_NAME: &str = "manifest.draft";

/// Outlives the logs that a server keeps in one directory, one after the other.
pub struct Catalog {
    pub(super) disk: Arc<dyn Disk>,
    next_id: AtomicU64,
    generation: AtomicU64,
    /// Oldest first. The lock is never held across a system call.
    pub(super) history: Mutex<VecDeque<PastEra>>,
    pub(super) keeps_history: AtomicBool,
}

/// Why a manifest is not known to be the durable one.
pub(super) enum Unpublished {
    /// The earlier one holds.
    Surely(io::Error),
    /// Either may hold, and syncing again would not tell.
    Perhaps(io::Error),
}

impl From<Unpublished> for io::Error {
    fn from((Unpublished::Surely(error) | Unpublished::Perhaps(error)): Unpublished) -> Self {
        error
    }
}

/// The number in the name of a base, a segment or a past era's manifest.
fn id_of(name: &str) -> Option<u64> {
    [".log", ".rdb", history::SUFFIX].iter().find_map(|end| name.strip_suffix(end))?.parse().ok()
}

impl Catalog {
    pub fn open(disk: Arc<dyn Disk>) -> io::Result<Arc<Self>> {
        let names = disk.list()?;
        let last_id = names.iter().filter_map(|name| id_of(name)).max().unwrap_or(0);
        Ok(Arc::new(Self {
            history: history::load(&*disk, &names).into(),
            keeps_history: false.into(),
            disk,
            next_id: AtomicU64::new(last_id.saturating_add(1)),
            generation: 0.into(),
        }))
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.disk
    }

    pub fn path(&self) -> PathBuf {
        self.disk.path("")
    }

    pub fn base_path(&self, id: u64) -> PathBuf {
        self.disk.path(&Base::name_of(id))
    }

    /// An id that no file has had.
    pub fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    /// Counts a new log, which must not have created a file yet.
    pub(super) fn new_generation(&self) -> u64 {
        self.generation.fetch_add(1, SeqCst) + 1
    }

    /// Makes `manifest` the durable one.
    pub(super) fn publish(&self, manifest: &Manifest) -> Result<(), Unpublished> {
        let text = manifest.to_text();
        let drafted = self.disk.create(DRAFT_NAME, 0).and_then(|draft| {
            draft.write(0, text.as_bytes())?;
            draft.sync(0..text.len())
        });
        drafted.map_err(Unpublished::Surely)?;
        // The first sync is for the files that it names, which must be there whenever it is.
        (self.disk.sync())
            .and_then(|()| self.disk.rename(DRAFT_NAME, manifest::NAME))
            .and_then(|()| self.disk.sync())
            .map_err(Unpublished::Perhaps)
    }

    /// Without this mark, a lost manifest would pass for a log that was never committed.
    pub(super) fn mark_committed(&self) {
        // The next start or rewrite tries again.
        drop(self.disk.create(COMMITTED_MARK, 0));
    }

    /// Publishes `manifest` and deletes all but its files and the history. No log may be open.
    pub(super) fn replace_all(&self, manifest: &Manifest) -> Result<(), Unpublished> {
        self.publish(manifest)?;
        self.mark_committed();
        drop(self.garbage(manifest, self.generation.load(SeqCst)));
        Ok(())
    }

    /// The files that are neither history nor named by `kept`, the manifest of the log `generation`.
    pub(super) fn garbage(&self, kept: &Manifest, generation: u64) -> Garbage {
        let mut kept: HashSet<_> = kept.names().collect();
        kept.extend(self.history.lock().iter().flat_map(|era| era.names.clone()));
        let names = self.disk.list().map(|mut names| {
            // A later log has files that no manifest names yet. It sweeps when it is committed.
            let is_latest = self.generation.load(SeqCst) == generation;
            names.retain(|name| is_latest && id_of(name).is_some() && !kept.contains(name));
            names
        });
        Garbage::new(self.disk.clone(), names)
    }
}

/// Files that no manifest names any more. Dropping it deletes them, which is slow if they are large.
pub struct Garbage {
    disk: Arc<dyn Disk>,
    names: io::Result<Vec<String>>,
    /// Other slow work that a commit has left, and that no write should wait for.
    pub(super) chore: Option<Box<dyn FnOnce() + Send>>,
}

impl Garbage {
    pub(super) fn new(disk: Arc<dyn Disk>, names: io::Result<Vec<String>>) -> Self {
        Self { disk, names, chore: None }
    }
}

impl Drop for Garbage {
    fn drop(&mut self) {
        self.chore.take().into_iter().for_each(|chore| chore());
        let remove = |name: &String| match self.disk.remove(name) {
            // A later sweep may have been quicker.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        };
        let names = std::mem::replace(&mut self.names, Ok(Vec::new()));
        if let Err(error) = names.and_then(|names| names.iter().try_for_each(remove)) {
            ::log::warn!("Cannot delete old files in {}: {error}", self.disk.path("").display());
        }
    }
}
