//! Reading a log together with its history.
//!
//! A server may be using the directory, and is not disturbed: no lock is taken. The files of an era
//! are opened before any is read, so that deleting them does no harm, and what is read of the era in
//! force is a prefix with every write that had been acknowledged before.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::history::{past_manifests, past_names};
use super::manifest::{self, Manifest};
use super::recovery::{Ending, Error, Payload, Recovery};
use crate::disk::{Directory, Disk};

/// How often opening starts again because the server has replaced files meanwhile.
const MAX_ATTEMPTS: usize = 20;

pub struct Timeline {
    path: PathBuf,
    /// Oldest first. The last is in force.
    eras: Vec<Manifest>,
    live_files: Directory,
}

pub enum Event<'a> {
    /// The start of an era.
    Base {
        era: usize,
        /// `None` in a log of format 1.
        unix_micros: Option<i64>,
        /// Whether it holds just what the records before it lead to, as after a rewrite. If not, all
        /// data may have been replaced, and for some time nothing may have been logged.
        continues: bool,
    },
    Record(Payload<'a>),
    /// The rest of the era cannot be read.
    Damage(Ending),
}

impl Timeline {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut result = Self::try_open(path);
        for _ in 1..MAX_ATTEMPTS {
            let has_changed = |cause: &io::Error| {
                matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::Interrupted)
            };
            if matches!(&result, Err(Error::Io { cause, .. }) if has_changed(cause)) {
                result = Self::try_open(path);
            }
        }
        result
    }

    fn try_open(path: &Path) -> Result<Self, Error> {
        let in_directory = |cause| Error::Io { path: path.into(), cause };
        let directory = Directory::unlocked(path);
        let list = || directory.list().map(|names| past_names(&names)).map_err(in_directory);
        let before = list()?;
        let missing =
            || Error::Manifest { path: path.join(manifest::NAME), problem: "it is missing" };
        let live = Recovery::open(&directory)?.ok_or_else(missing)?.manifest;
        let live_files = pin(path, &live)?;
        let names = list()?;
        // An era that has ended meanwhile may be later than the one that was taken to be in force.
        if names.iter().any(|name| !before.contains(name)) {
            return Err(in_directory(ErrorKind::Interrupted.into()));
        }
        let past = past_manifests(&directory, &names, &live).into_iter().map(|(_, era)| era);
        Ok(Self { path: path.into(), eras: past.chain([live]).collect(), live_files })
    }

    /// Has `read` read an era. It fails if that has been deleted since [`Self::open`].
    pub fn with_era<R>(&self, era: usize, read: impl FnOnce(Recovery) -> R) -> Result<R, Error> {
        let manifest = self.eras[era].clone();
        if era + 1 == self.eras.len() {
            return Ok(read(Recovery::of(&self.live_files, manifest)));
        }
        let files = pin(&self.path, &manifest)?;
        Ok(read(Recovery::of(&files, manifest)))
    }

    /// Goes through all eras, oldest first.
    pub fn walk<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<(), E> {
        // The salt tells one log from another.
        let mut expected = None;
        for (era, manifest) in self.eras.iter().enumerate() {
            let continues = expected.take() == Some((manifest.salt, manifest.first_record));
            let walked = self.with_era(era, |recovery| {
                visit(Event::Base { era, unix_micros: manifest.since_micros, continues })?;
                recovery.replay(|payload| visit(Event::Record(payload)))
            });
            let recovered = match walked {
                Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => continue,
                walked => walked??,
            };
            expected = Some((manifest.salt, recovered.last_record.wrapping_add(1)));
            if matches!(recovered.ending, Ending::Damaged { .. }) {
                visit(Event::Damage(recovered.ending))?;
            }
        }
        Ok(())
    }
}

fn pin(path: &Path, manifest: &Manifest) -> Result<Directory, Error> {
    let mut directory = Directory::unlocked(path);
    for name in manifest.names() {
        directory.pin(&name).map_err(|cause| Error::Io { path: path.join(name), cause })?;
    }
    Ok(directory)
}
