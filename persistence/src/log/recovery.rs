//! Reading a log back, and telling a torn tail from damage.
//!
//! Records are read until one is missing or invalid. A crash explains that only if nothing shows
//! that the record had been safe: a length in the manifest, a later record that says it was synced,
//! or any later record at all when the machine has not restarted, and so has lost no page.
//!
//! The difference matters because the two are treated in opposite ways. A torn tail was never
//! promised to anyone, and is cut off without asking. Cutting at damage would silently lose
//! acknowledged writes, so the start is refused. Reading changes nothing; only [`Recovered`] cuts.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::Durability;
use super::catalog::Catalog;
use super::manifest::{self, Manifest, Segment};
use super::record::{Header, Record, SEGMENT_HEADER, Stamp, StreamPosition, Version};
use crate::disk::{Contents, Disk};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: {problem}", path.display())]
    Manifest { path: PathBuf, problem: &'static str },
}

/// How the readable records end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Clean,
    /// A crash cut a write short here. What follows was never known to be durable.
    Torn {
        path: PathBuf,
        offset: usize,
    },
    /// A record that was safe cannot be read here. Going on would lose it and all after it.
    Damaged {
        path: PathBuf,
        offset: usize,
    },
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, offset, finding) = match self {
            Self::Clean => return f.write_str("the log is whole"),
            Self::Torn { path, offset } => (path, offset, "the log ends in an unfinished write"),
            Self::Damaged { path, offset } => (path, offset, "the log is damaged"),
        };
        write!(f, "{}, byte {offset}: {finding}", path.display())
    }
}

/// A byte of a segment. No two in a directory have the same place, whichever log they belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub segment: u64,
    pub offset: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.segment, self.offset)
    }
}

/// What a record holds: whole RESP requests with no open transaction. The first after a base or a
/// start depends on no earlier SELECT.
pub struct Payload<'a> {
    /// The segment, and where the bytes start.
    pub path: &'a Path,
    pub place: Place,
    /// `None` in a record of format 1.
    pub stamp: Option<Stamp>,
    pub bytes: &'a [u8],
}

/// A log that is open for reading.
pub struct Recovery<'a> {
    disk: &'a dyn Disk,
    pub manifest: Manifest,
}

/// The readable prefix of a log.
pub struct Recovered {
    manifest: Manifest,
    /// For each segment that has any, where its valid records end.
    valid_lens: Vec<usize>,
    pub(super) last_record: u64,
    pub record_count: u64,
    pub record_bytes: u64,
    /// Where the data stands in the replication stream, if the records say so.
    pub position: Option<StreamPosition>,
    pub ending: Ending,
}

impl<'a> Recovery<'a> {
    /// Whether a directory holds a log, whole or not.
    pub fn is_in(directory: &Path) -> io::Result<bool> {
        let has = |name| directory.join(name).try_exists();
        Ok(has(manifest::NAME)? || has(manifest::COMMITTED_MARK)?)
    }

    /// `None` if the directory holds no log.
    pub fn open(disk: &'a dyn Disk) -> Result<Option<Self>, Error> {
        let path = disk.path(manifest::NAME);
        match disk.read(manifest::NAME) {
            Ok(bytes) => match Manifest::parse(&bytes) {
                Ok(manifest) => Ok(Some(Self { disk, manifest })),
                Err(problem) => Err(Error::Manifest { path, problem }),
            },
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                match disk.read(manifest::COMMITTED_MARK) {
                    Ok(_) => Err(Error::Manifest { path, problem: "the manifest is missing" }),
                    Err(_) => Ok(None),
                }
            }
            Err(cause) => Err(Error::Io { path, cause }),
        }
    }

    pub(super) fn of(disk: &'a dyn Disk, manifest: Manifest) -> Self {
        Self { disk, manifest }
    }

    pub fn directory(&self) -> PathBuf {
        self.disk.path("")
    }

    /// Those of the base and the segments.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.manifest.names().map(|name| self.disk.path(&name))
    }

    /// The path and the bytes of the base, if the log has one.
    pub fn base(&self) -> Result<Option<(PathBuf, Contents)>, Error> {
        let Some(base) = self.manifest.base else { return Ok(None) };
        let name = manifest::Base::name_of(base.id);
        let path = self.disk.path(&name);
        match self.disk.read(&name) {
            Ok(bytes) => Ok(Some((path, bytes))),
            Err(cause) => Err(Error::Io { path, cause }),
        }
    }

    /// Passes each record's payload to `apply`, in order.
    pub fn replay<E: From<Error>>(
        self,
        mut apply: impl FnMut(Payload) -> Result<(), E>,
    ) -> Result<Recovered, E> {
        let manifest = &self.manifest;
        let mut valid_lens = Vec::new();
        let mut ending = Ending::Clean;
        let mut next = manifest.first_record;
        let mut position = None;
        for (index, segment) in manifest.segments.iter().enumerate() {
            let file = self.read(segment)?;
            // What lies past a length that an earlier start recorded was cut off, and must stay so.
            let bytes = &file[..segment.len.unwrap_or(usize::MAX).min(file.len())];
            let path = &self.disk.path(&segment.name());
            let mut apply = |offset, stamp: Option<Stamp>, bytes: &[u8]| {
                // A record that changes nothing, such as that of a close, leaves the data in place.
                let unchanged = position.filter(|_| bytes.is_empty());
                position = stamp.and_then(|stamp| stamp.position).or(unchanged);
                apply(Payload { path, place: Place { segment: segment.id, offset }, stamp, bytes })
            };
            let (offset, has_end_mark) = walk(bytes, manifest.salt, &mut next, &mut apply)?;
            valid_lens.push(offset);
            if offset == 0 || segment.len.is_some_and(|len| offset != len) {
                ending = Ending::Damaged { path: path.clone(), offset };
                break;
            }
            // Only a length or an end mark shows that a segment lacks no record at its end. Without
            // one, those of later segments might follow a gap.
            if segment.len.is_none() && !has_end_mark {
                ending = self.judge(index, bytes, offset, next)?;
                break;
            }
        }
        let lens = valid_lens.iter().map(|len| len.saturating_sub(SEGMENT_HEADER.len()) as u64);
        Ok(Recovered {
            last_record: next - 1,
            record_count: next - manifest.first_record,
            record_bytes: lens.sum(),
            manifest: self.manifest,
            valid_lens,
            position,
            ending,
        })
    }

    /// A missing segment reads as an empty one, which is damaged from its first byte.
    fn read(&self, segment: &Segment) -> Result<Contents, Error> {
        let name = segment.name();
        match self.disk.read(&name) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Box::new(Vec::new())),
            result => result.map_err(|cause| Error::Io { path: self.disk.path(&name), cause }),
        }
    }

    /// Looks at all that follows `offset` in segment `index`, where record `missing` should be.
    fn judge(
        &self,
        index: usize,
        bytes: &[u8],
        offset: usize,
        missing: u64,
    ) -> Result<Ending, Error> {
        let Manifest { segments, salt, boot_id, .. } = &self.manifest;
        let present_boot =
            self.disk.boot_id().map_err(|cause| Error::Io { path: self.disk.path(""), cause })?;
        let lost_no_page = present_boot == *boot_id;
        // After a power cut a later record proves nothing by itself, as pages reach the disk in any order.
        let proves_damage =
            |header: Header| header.synced >= missing || lost_no_page && header.number >= missing;
        let mut is_blank = true;
        let mut is_damaged = false;
        let mut examine = |bytes: &[u8], version| {
            let used = used_len(bytes);
            is_blank &= used == 0;
            is_damaged =
                is_damaged || stray_records(bytes, used, version, *salt).any(proves_damage);
        };
        let version = Version::of(bytes).expect("it has been walked");
        examine(&bytes[offset..], version);
        for segment in &segments[index + 1..] {
            // A segment's header is synced before any manifest names it.
            let file = self.read(segment)?;
            match Version::of(&file) {
                Some(version) => examine(&file[SEGMENT_HEADER.len()..], version),
                None => {
                    return Ok(Ending::Damaged {
                        path: self.disk.path(&segment.name()),
                        offset: 0,
                    });
                }
            }
        }
        if is_damaged {
            // A running server may have written the record, and later ones, while this was reading.
            let again = self.read(&segments[index])?;
            let record = Record::read(again.get(offset..).unwrap_or_default(), version, *salt);
            if record.is_some_and(|record| record.header.number == missing) {
                return Ok(Ending::Clean);
            }
        }
        let path = self.disk.path(&segments[index].name());
        Ok(match (is_damaged, is_blank) {
            (true, _) => Ending::Damaged { path, offset },
            (false, false) => Ending::Torn { path, offset },
            (false, true) => Ending::Clean,
        })
    }
}

/// Applies a segment's records from number `next` on. Returns where they end, which is 0 if the
/// bytes are no segment, and whether they end in a mark.
fn walk<E>(
    bytes: &[u8],
    salt: u32,
    next: &mut u64,
    apply: &mut impl FnMut(usize, Option<Stamp>, &[u8]) -> Result<(), E>,
) -> Result<(usize, bool), E> {
    let Some(version) = Version::of(bytes) else { return Ok((0, false)) };
    let mut offset = SEGMENT_HEADER.len();
    // A valid record with another number is out of its place, and ends the walk as a bad one does.
    while let Some(record) = Record::read(&bytes[offset..], version, salt)
        && record.header.number == *next
    {
        offset += record.byte_len();
        let Some(payload) = record.payload else { return Ok((offset, true)) };
        let stamp = (version == Version::Timed).then_some(record.header.stamp);
        apply(offset - payload.len(), stamp, payload)?;
        *next += 1;
    }
    Ok((offset, false))
}

/// The length without the zeros at the end.
fn used_len(mut bytes: &[u8]) -> usize {
    while let Some(rest) = bytes.strip_suffix(&[0; 256]) {
        bytes = rest;
    }
    bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
}

/// The valid records that start anywhere in the first `used` bytes.
fn stray_records(
    bytes: &[u8],
    used: usize,
    version: Version,
    salt: u32,
) -> impl Iterator<Item = Header> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let (start, record) = (offset..used)
            .find_map(|start| Some((start, Record::read(&bytes[start..], version, salt)?)))?;
        offset = start + record.byte_len();
        Some(record.header)
    })
}

impl Recovered {
    /// Makes the prefix the whole log, and deletes the rest. No log may be open.
    pub fn discard_rest(self, catalog: &Catalog) -> io::Result<()> {
        let mut manifest = self.seal(catalog)?;
        manifest.membership.iter_mut().for_each(|it| it.durability = Durability::Doubtful);
        Ok(catalog.replace_all(&manifest)?)
    }

    /// Makes the prefix durable, cuts off what follows, and returns the manifest that says so.
    pub(super) fn seal(self, catalog: &Catalog) -> io::Result<Manifest> {
        let Self { mut manifest, valid_lens, .. } = self;
        // The last process may have died between renaming the manifest and syncing its name.
        catalog.disk.sync()?;
        // From the back, so that a crash in here leaves no record after a gap. It also frees the
        // reserved space, which a full disk may need for the manifest.
        for (index, segment) in manifest.segments.iter_mut().enumerate().rev() {
            let len = valid_lens.get(index).copied().unwrap_or(0).max(SEGMENT_HEADER.len());
            if segment.len.replace(len) != Some(len) {
                match catalog.disk.open(&segment.name()) {
                    Ok(file) => file.truncate(len).and_then(|()| file.sync(0..len))?,
                    Err(error)
                        if error.kind() == io::ErrorKind::NotFound
                            && len == SEGMENT_HEADER.len() => {}
                    Err(error) => return Err(error),
                }
            }
        }
        // Every segment that stays is durable now, so the boot id speaks only of those to come.
        manifest.segments.retain(|segment| segment.len > Some(SEGMENT_HEADER.len()));
        let boot_id = catalog.disk.boot_id()?;
        manifest.membership.iter_mut().for_each(|it| it.reopen(boot_id != manifest.boot_id));
        manifest.boot_id = boot_id;
        Ok(manifest)
    }
}
