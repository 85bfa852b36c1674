//! A log's directory on a real file system.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant, UNIX_EPOCH};

use memmap2::{Advice, MmapRaw, UncheckedAdvice};
use parking_lot::RwLock;
use rustix::fs::{FallocateFlags, fadvise, fallocate, fstatfs};

use super::optional::{is_acquired, is_unsupported, sync_directory, try_lock};
use super::{Contents, Disk, DiskFile, bus_error};
use crate::rdb::MappedFile;

/// Ext4, XFS and tmpfs, and overlayfs, whose upper layer is nearly always one of those. Elsewhere,
/// preallocating may not reserve the space that a later store needs. A full disk would then break
/// the log in mid-record, where it should only keep it from growing.
const RESERVING_FILE_SYSTEMS: [u32; 4] = [0xef53, 0x5846_5342, 0x0102_1994, 0x794c_7630];
const LOCK_NAME: &str = "lock";

pub struct Directory {
    path: PathBuf,
    opened: Instant,
    _lock: Option<File>,
    pinned: HashMap<String, File>,
}

impl Directory {
    fn new(path: &Path, lock: Option<File>) -> Self {
        Self { path: path.into(), opened: Instant::now(), _lock: lock, pinned: HashMap::new() }
    }

    /// Opens a directory that a server may be using, only to read it. Of a log's base and segments,
    /// only those that are pinned may be read.
    pub fn unlocked(path: &Path) -> Self {
        Self::new(path, None)
    }

    /// Opens a file now, so that it can be read even if it is deleted or shortened.
    pub fn pin(&mut self, name: &str) -> io::Result<()> {
        self.pinned.insert(name.into(), File::open(self.path(name))?);
        Ok(())
    }

    /// Opens a directory only to read it, and keeps any process from locking it. It fails if a
    /// server is using the log.
    pub fn shared(path: &Path) -> io::Result<Self> {
        let lock = match File::open(path.join(LOCK_NAME)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            lock => Some(lock?),
        };
        match lock.as_ref().map_or(Ok(true), |lock| is_acquired(lock.try_lock_shared()))? {
            true => Ok(Self::new(path, lock)),
            false => Err(busy("a server is using this log")),
        }
    }

    /// Creates the directory if it is missing, and keeps any other process from locking it.
    pub fn locked(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        // The directory and its parent may both be new.
        path.ancestors()
            .skip(1)
            .take(2)
            .try_for_each(|parent| sync_directory(&parent.join(".")))?;
        let lock = File::create(path.join(LOCK_NAME))?;
        match try_lock(&lock)? {
            true => Ok(Self::new(path, Some(lock))),
            false => {
                Err(busy("another process is using this log; give each server a `dir` of its own"))
            }
        }
    }
}

fn busy(message: &str) -> io::Error {
    io::Error::new(io::ErrorKind::ResourceBusy, message)
}

/// Reserves `len` bytes in a new file and maps them. `None` if the file must take plain writes.
fn reserve(file: &File, len: usize) -> io::Result<Option<MmapRaw>> {
    if len == 0
        || !fstatfs(file).is_ok_and(|fs| RESERVING_FILE_SYSTEMS.contains(&(fs.f_type as u32)))
    {
        return Ok(None);
    }
    match fallocate(file, FallocateFlags::empty(), 0, len as u64).map_err(io::Error::from) {
        Err(error) if is_unsupported(&error) => return Ok(None),
        result => result?,
    }
    bus_error::install_handler();
    // Plain writes also do where the address space is limited.
    Ok(MmapRaw::map_raw(file).ok())
}

impl Disk for Directory {
    fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn boot_id(&self) -> io::Result<String> {
        // A sandbox may hide the file. Any start must then pass for one after a power cut.
        let id = fs::read_to_string("/proc/sys/kernel/random/boot_id");
        Ok(id.map_or_else(|_| fastrand::u128(..).to_string(), |id| id.trim().into()))
    }

    fn clock(&self) -> Duration {
        self.opened.elapsed()
    }

    fn unix_micros(&self) -> i64 {
        UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as i64)
    }

    fn len(&self, name: &str) -> io::Result<u64> {
        Ok(self.path(name).metadata()?.len())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into()))
            .collect()
    }

    fn read(&self, name: &str) -> io::Result<Contents> {
        Ok(match self.pinned.get(name) {
            None => Box::new(MappedFile::open(&self.path(name))?),
            // A base never changes, and may be far too large to copy.
            Some(file) if name.ends_with(".rdb") => Box::new(MappedFile::of(file)?),
            // A segment grows and shrinks, and a mapping of what is cut off would kill the reader.
            Some(mut file) => {
                let mut bytes = Vec::new();
                file.rewind()?;
                file.read_to_end(&mut bytes)?;
                Box::new(bytes)
            }
        })
    }

    fn create(&self, name: &str, reserved_len: usize) -> io::Result<Arc<dyn DiskFile>> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .open(self.path(name))?;
        let map = reserve(&file, reserved_len)?;

        Ok(Arc::new(RealFile::new(file, map)))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let file = File::options().write(true).open(self.path(name))?;
        Ok(Arc::new(RealFile::new(file, None)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path(from), self.path(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path(name))
    }

    fn sync(&self) -> io::Result<()> {
        sync_directory(&self.path)
    }
}

struct RealFile {
    file: File,
    map: Option<MmapRaw>,
    /// How much of the mapping the file still backs. Stores share the lock, and truncating takes it.
    storable_len: RwLock<usize>,
    /// See [`bus_error::copy`].
    has_faulted: AtomicBool,
}

impl RealFile {
    fn new(file: File, map: Option<MmapRaw>) -> Self {
        let storable_len = RwLock::new(map.as_ref().map_or(0, MmapRaw::len));
        Self { file, map, storable_len, has_faulted: AtomicBool::new(false) }
    }
}

impl Drop for RealFile {
    /// Only a start reads a segment, so its pages are better used for the next one.
    fn drop(&mut self) {
        if self.map.take().is_some() {
            _ = fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed);
        }
    }
}

impl DiskFile for RealFile {
    fn is_mapped(&self) -> bool {
        self.map.is_some()
    }

    fn store(&self, mut offset: usize, parts: &[&[u8]]) -> io::Result<()> {
        let map = self.map.as_ref().expect("the file is mapped");
        let storable_len = self.storable_len.read();
        for part in parts {
            if offset + part.len() > *storable_len {
                return Err(io::Error::other("the file has been cut short"));
            }
            // SAFETY: the range is inside the mapping, and the lock keeps the file that long. Nothing
            // refers into the mapping, and the log gives each store a range of its own.
            unsafe { bus_error::copy(part, map.as_mut_ptr().add(offset), &self.has_faulted) }?;
            offset += part.len();
        }
        Ok(())
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset as u64)
    }

    fn sync(&self, range: Range<usize>) -> io::Result<()> {
        match &self.map {
            // Syncing the whole file would also write the empty pages that were made ready.
            Some(map) => {
                map.flush_range(range.start, range.len())?;
                // The call passes over pages that are no longer the file's.
                bus_error::check(&self.has_faulted)
            }
            None => self.file.sync_data(),
        }
    }

    fn truncate(&self, len: usize) -> io::Result<()> {
        let mut storable_len = self.storable_len.write();
        *storable_len = len.min(*storable_len);
        self.file.set_len(len as u64)
    }

    fn advise(&self, behind: Range<usize>, ahead: Range<usize>) {
        let Some(map) = &self.map else { return };
        // Where a hint fails, the store takes the page fault instead.
        _ = map.advise_range(Advice::PopulateWrite, ahead.start, ahead.len());
        // SAFETY: the mapping is shared, so dropping its pages leaves their contents in the file.
        _ = unsafe {
            map.unchecked_advise_range(UncheckedAdvice::DontNeed, behind.start, behind.len())
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_beside_one_that_faulted_does_not_pass_for_written() {
        let page_len = rustix::param::page_size();
        let file = tempfile::tempfile().unwrap();
        file.set_len(2 * page_len as u64).unwrap();
        let map = MmapRaw::map_raw(&file).unwrap();
        bus_error::install_handler();
        let segment = RealFile::new(file, Some(map));
        segment.store(0, &[b"early"]).unwrap();

        // The second page now gets SIGBUS, as one of a failed file system does.
        segment.file.set_len(page_len as u64).unwrap();
        // A long record is copied before the header of the short one ahead of it is stored.
        assert!(segment.store(100, &[&vec![1; page_len]]).is_err());
        assert!(segment.store(50, &[b"header"]).is_err());
    }
}
