//! Reading a log together with its history, and finding a moment in them.
//!
//! A server may be using the directory, and is not disturbed: no lock is taken. The files of an era
//! are opened before any is read, so that deleting them does no harm, and what is read of the era in
//! force is a prefix with every write that had been acknowledged before.
//!
//! The data at a moment is a prefix too: that before the first record of that time or later. It is
//! given only if it is certain. So a moment is refused if it lies where no log was kept, or if the
//! clock was set back over it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::history::{past_manifests, past_names};
use super::manifest::{self, Manifest};
use super::recovery::{Ending, Error, Payload, Place, Recovery};
use crate::disk::{Directory, Disk};

/// How often opening starts again because the server has replaced files meanwhile.
const MAX_ATTEMPTS: usize = 20;
/// A clock that was set back by less is taken to have stood still.
const CLOCK_TOLERANCE_MICROS: i64 = 1_000_000;
const BEFORE_ANY_RECORD: Place = Place { segment: 0, offset: 0 };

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

/// The data of an era's base with the commands that lie before a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    pub era: usize,
    pub before: Place,
    /// The Unix time of the last record that is included, or of the base.
    pub logged_micros: Option<i64>,
}

/// Why the data at a moment cannot be given. Times are Unix times in microseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unknown {
    /// The log is of format 1.
    Untimed,
    TooEarly {
        earliest: i64,
    },
    /// The data is known until the first of these times, and again from the second.
    Gap {
        from: i64,
        to: i64,
    },
    /// The clock had passed it, and was then set back to this time.
    SetBack {
        to: i64,
    },
    Damaged(Ending),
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

    /// The data with every write that was made before a Unix time, and none that was made later.
    pub fn find(&self, unix_micros: i64) -> Result<Result<Stop, Unknown>, Error> {
        let mut search = Search::new(unix_micros);
        self.walk(|event| {
            search.take(event);
            Ok::<_, Error>(())
        })?;
        Ok(search.found)
    }
}

fn pin(path: &Path, manifest: &Manifest) -> Result<Directory, Error> {
    let mut directory = Directory::unlocked(path);
    for name in manifest.names() {
        directory.pin(&name).map_err(|cause| Error::Io { path: path.join(name), cause })?;
    }
    Ok(directory)
}

struct Search {
    wanted: i64,
    era: usize,
    /// That of the latest base before the wanted time, or just after that of the latest record.
    known_until: Option<i64>,
    /// The answer, if nothing further is read.
    found: Result<Stop, Unknown>,
    /// Whether the wanted time has been reached.
    is_reached: bool,
}

impl Search {
    fn new(wanted: i64) -> Self {
        let found = Err(Unknown::Untimed);
        Self { wanted, era: 0, known_until: None, found, is_reached: false }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Base { era, unix_micros, continues } => {
                self.era = era;
                // The records go on through a rewrite, and their times are the exact ones.
                if let Some(time) = unix_micros.filter(|&time| !continues || time <= self.wanted) {
                    self.take_base(time, continues);
                }
            }
            Event::Record(payload) => self.take_record(&payload),
            Event::Damage(ending) if !self.is_reached && !self.is_known() => {
                self.found = Err(Unknown::Damaged(ending))
            }
            Event::Damage(_) => {}
        }
    }

    /// Whether what has been read reaches up to the wanted time, so that nothing can lie between.
    fn is_known(&self) -> bool {
        self.known_until.is_some_and(|time| time >= self.wanted)
    }

    fn take_base(&mut self, time: i64, continues: bool) {
        if self.is_reached {
            if !continues {
                self.check_order(time);
            }
        } else if time <= self.wanted {
            self.known_until = Some(time);
            self.found =
                Ok(Stop { era: self.era, before: BEFORE_ANY_RECORD, logged_micros: Some(time) });
        } else {
            self.is_reached = true;
            match self.known_until {
                _ if self.is_known() => {}
                Some(from) => self.found = Err(Unknown::Gap { from, to: time }),
                None => self.found = Err(Unknown::TooEarly { earliest: time }),
            }
        }
    }

    fn take_record(&mut self, Payload { place, stamp, bytes, .. }: &Payload) {
        // A record of format 1 precedes the time that its manifest gives.
        let time = stamp.map(|stamp| stamp.unix_micros);
        if self.is_reached || time.is_some_and(|time| time >= self.wanted) {
            self.is_reached = true;
            time.into_iter().for_each(|time| self.check_order(time));
        } else if self.found.is_ok() {
            self.known_until = self.known_until.max(time.map(|time| time + 1));
            let before = Place { offset: place.offset + bytes.len(), ..*place };
            self.found = Ok(Stop { era: self.era, before, logged_micros: time });
        }
    }

    /// Looks at a time that follows one past the wanted time.
    fn check_order(&mut self, time: i64) {
        let is_set_back = time < self.wanted.saturating_sub(CLOCK_TOLERANCE_MICROS);
        if is_set_back && !matches!(self.found, Err(Unknown::SetBack { .. })) {
            self.found = Err(Unknown::SetBack { to: time });
        }
    }
}
