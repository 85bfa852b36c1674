//! Redis's and Valkey's append-only files: reading them for an import, writing them for an export.
//!
//! Since Redis 7 an AOF is a directory whose manifest lists a base and increments. Before that it was
//! one file. The base, like the old file, holds a snapshot, or commands, or one and then the other.
//! Reading never changes a file.

mod commands;
mod manifest;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use commands::{Commands, Run, TornTail};

use crate::disk::sync_directory;
use crate::rdb::{self, MappedFile, Reader, Version};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}, line {line}: {problem}", path.display())]
    Manifest { path: PathBuf, line: usize, problem: &'static str },
    #[error("{}: {cause}", path.display())]
    Snapshot { path: PathBuf, cause: rdb::Error },
    #[error("{}: at byte {offset}: {problem}", path.display())]
    Damaged { path: PathBuf, offset: usize, problem: String },
}

fn io_error(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Io { path: path.into(), cause }
}

/// Where the manifest of an AOF directory is. `file_name` is `appendfilename`.
pub fn manifest_path(directory: &Path, file_name: &str) -> PathBuf {
    directory.join(format!("{file_name}.manifest"))
}

/// An AOF that is open for reading, as by [`crate::replay::redis_aof`].
pub struct RedisAof {
    path: PathBuf,
    parts: Vec<Part>,
}

struct Part {
    path: PathBuf,
    bytes: MappedFile,
    /// Zero if the file does not start with a snapshot.
    snapshot_len: usize,
    /// Without the zeros that a power cut may leave at the end. No whole command ends in one.
    used_len: usize,
}

impl Part {
    fn new(path: PathBuf, bytes: MappedFile, snapshot_len: usize) -> Self {
        let zeros = bytes[snapshot_len..].iter().rev().take_while(|&&byte| byte == 0).count();
        let used_len = bytes.len() - zeros;
        Self { path, bytes, snapshot_len, used_len }
    }
}

impl RedisAof {
    /// Opens the files that a manifest lists. See [`manifest_path`].
    pub fn open_manifest(path: &Path) -> Result<Self, Error> {
        let text = fs::read(path).map_err(io_error(path))?;
        let names = manifest::parse(&text).map_err(|(line, problem)| Error::Manifest {
            path: path.into(),
            line,
            problem,
        })?;
        Self::open(path, names.into_iter().map(|name| path.with_file_name(name)))
    }

    /// Opens the single file of Redis 6 or older.
    pub fn open_file(path: &Path) -> Result<Self, Error> {
        Self::open(path, [path.into()])
    }

    fn open(start: &Path, paths: impl IntoIterator<Item = PathBuf>) -> Result<Self, Error> {
        let mut parts = Vec::new();
        for path in paths {
            let bytes = MappedFile::open(&path).map_err(io_error(&path))?;
            let snapshot_len = if parts.is_empty() { snapshot_len(&bytes) } else { Ok(0) };
            match snapshot_len {
                Ok(snapshot_len) => parts.push(Part::new(path, bytes, snapshot_len)),
                Err(cause) => return Err(Error::Snapshot { path, cause }),
            }
        }
        Ok(Self { path: start.into(), parts })
    }

    /// The manifest, or the single file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The files that hold data, in order.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.parts.iter().map(|part| part.path.as_path())
    }

    /// The length of those files together.
    pub fn byte_len(&self) -> u64 {
        self.parts.iter().map(|part| part.bytes.len() as u64).sum()
    }

    /// The snapshot that the commands build on, for [`rdb::load`], and the file that it starts.
    pub fn snapshot(&self) -> Option<(&Path, &[u8])> {
        let base = self.parts.first().filter(|base| base.snapshot_len > 0)?;
        Some((&base.path, &base.bytes[..base.snapshot_len]))
    }

    pub fn commands(&self) -> Commands<'_> {
        Commands::new(&self.parts)
    }
}

fn snapshot_len(file: &[u8]) -> Result<usize, rdb::Error> {
    if !Version::is_announced_by(file) {
        return Ok(0);
    }
    let mut reader = Reader::new(file)?.verify_checksum(false).pass_unsupported(true);
    while reader.next_item()?.is_some() {}
    Ok(reader.offset())
}

/// Creates `directory` as an AOF that Redis 7.2 or later, or Valkey, starts from, and syncs it.
/// `file_name` is `appendfilename`. `write_base` writes a snapshot, with the aux field `aof-base` 1.
///
/// The directory must be missing or empty. The manifest appears last, once the rest is whole.
pub fn write_directory(
    directory: &Path,
    file_name: &str,
    write_base: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<(), Error> {
    let in_directory = io_error(directory);
    if !manifest::is_file_name(file_name.as_bytes()) {
        return Err(in_directory(io::ErrorKind::InvalidFilename.into()));
    }
    fs::create_dir_all(directory).map_err(&in_directory)?;
    if fs::read_dir(directory).map_err(&in_directory)?.next().is_some() {
        return Err(in_directory(io::ErrorKind::DirectoryNotEmpty.into()));
    }
    let base = format!("{file_name}.1.base.rdb");
    let draft = directory.join("manifest.tmp");
    create(&directory.join(&base), write_base)?;
    create(&draft, |file| file.write_all(manifest::of_base(&base).as_bytes()))?;
    fs::rename(&draft, manifest_path(directory, file_name)).map_err(&in_directory)?;
    sync_directory(directory)
        .and_then(|()| sync_directory(&directory.join("..")))
        .map_err(in_directory)
}

fn create(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Error> {
    let mut file = File::create_new(path).map_err(io_error(path))?;
    write(&mut file).and_then(|()| file.sync_all()).map_err(io_error(path))
}
