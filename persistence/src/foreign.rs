//! The files beside a log that could hold other data: the snapshot, and Redis's append-only files.
//!
//! A log remembers the fingerprints of those that it has seen. One that it does not know was put
//! there or changed by someone else, and only the operator can say which of the two is wanted.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crc_fast::{CrcAlgorithm, Digest};

use crate::rdb::MappedFile;
use crate::redis_aof::{self, RedisAof, manifest_path};

/// How much of each end of a file is read. A snapshot starts with its time and ends with its
/// checksum, and an append-only file changes in length.
const END_LEN: usize = 4096;

/// The file that a server with no log of its own starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Import {
    Snapshot,
    RedisAof,
}

impl Import {
    /// Chooses among the files that exist as Redis would, by the `appendonly` line of the
    /// configuration, if it has one. The files' times say nothing: copies change them, and an idle
    /// server's AOF is old and current at once.
    ///
    /// Where Redis would start empty beside a file of data, that file is taken, unless the line
    /// says `no`.
    pub fn choose(appendonly: Option<bool>, has_snapshot: bool, has_aof: bool) -> Option<Self> {
        if has_aof && appendonly.unwrap_or(!has_snapshot) {
            Some(Self::RedisAof)
        } else {
            has_snapshot.then_some(Self::Snapshot)
        }
    }
}

/// Where the configuration puts a server's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub snapshot: PathBuf,
    /// The manifest of Redis 7's append-only directory.
    pub redis_manifest: PathBuf,
    /// The append-only file of Redis 6 and older.
    pub redis_single_file: PathBuf,
    /// The directory of Pinion's log.
    pub log: PathBuf,
}

impl Layout {
    pub fn new(dir: &Path, dbfilename: &Path, appenddirname: &Path, appendfilename: &Path) -> Self {
        let append_dir = dir.join(appenddirname);
        let name = appendfilename.to_string_lossy();
        Self {
            snapshot: dir.join(dbfilename),
            redis_manifest: manifest_path(&append_dir, &name),
            redis_single_file: dir.join(appendfilename),
            log: append_dir.join(format!("{name}.pinion")),
        }
    }

    /// Where Redis's append-only file starts, if there is one.
    fn redis_aof_path(&self) -> io::Result<Option<&Path>> {
        for path in [&self.redis_manifest, &self.redis_single_file] {
            if exists(path)? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    pub fn open_redis_aof(&self) -> Result<RedisAof, redis_aof::Error> {
        if self.redis_manifest.exists() {
            RedisAof::open_manifest(&self.redis_manifest)
        } else {
            RedisAof::open_file(&self.redis_single_file)
        }
    }

    /// [`Import::choose`] among the files here. It warns if one is left out for want of a line.
    pub fn choose_import(&self, appendonly: Option<bool>) -> io::Result<Option<Import>> {
        let aof = if appendonly == Some(false) { None } else { self.redis_aof_path()? };
        let import = Import::choose(appendonly, exists(&self.snapshot)?, aof.is_some());
        if let (Some(Import::Snapshot), Some(aof)) = (import, aof) {
            log::warn!(
                "{} is left out, as Redis leaves it out without `appendonly yes`; {} is used",
                aof.display(),
                self.snapshot.display()
            );
        }
        Ok(import)
    }

    /// Those of the files that exist.
    pub fn foreign_files(&self) -> io::Result<Vec<PathBuf>> {
        let mut paths = vec![self.snapshot.clone(), self.redis_single_file.clone()];
        if self.redis_manifest.exists() {
            let prefix =
                format!("{}.", self.redis_single_file.file_name().unwrap_or_default().display());
            for entry in fs::read_dir(self.redis_manifest.with_file_name(""))? {
                let entry = entry?;
                paths.extend(
                    entry.file_name().to_string_lossy().starts_with(&prefix).then(|| entry.path()),
                );
            }
        }
        paths.retain(|path| path.is_file());
        Ok(paths)
    }

    /// Fails, with advice, if a file is not among those that a log knows.
    pub fn require_known(&self, known: &[u64]) -> io::Result<()> {
        for path in self.foreign_files()? {
            let in_file = |error| io::Error::other(format!("{}: {error}", path.display()));
            if !known.contains(&fingerprint(&path).map_err(in_file)?) {
                return Err(io::Error::other(self.advice(path)));
            }
        }
        Ok(())
    }

    /// Names all that must go for either choice, so that the advice holds under any configuration.
    fn advice(&self, unknown: PathBuf) -> String {
        let sources = [&self.redis_manifest, &self.redis_single_file, &self.snapshot];
        let file = sources.into_iter().find(|&path| *path == unknown).unwrap_or(sources[0]);
        let rivals = sources.into_iter().filter(|&path| path != file && path.exists());
        let rivals: String = rivals.map(|path| format!(" and {}", path.display())).collect();
        format!(
            "{} was put there or changed since the log in {log} was last written, so they may hold \
             different data. To start from {file}, move {log}{rivals} away. To start from the log, \
             move {file} away",
            unknown.display(),
            file = file.display(),
            log = self.log.display(),
        )
    }

    pub fn fingerprints(&self) -> io::Result<Vec<u64>> {
        self.foreign_files()?.iter().map(|path| fingerprint(path)).collect()
    }
}

/// A file that cannot be looked for must not pass for one that is missing.
fn exists(path: &Path) -> io::Result<bool> {
    let in_file = |error: io::Error| format!("{}: {error}", path.display());
    path.try_exists().map_err(|error| io::Error::new(error.kind(), in_file(error)))
}

/// Depends on the contents alone, so it survives copying the directory.
pub fn fingerprint(path: &Path) -> io::Result<u64> {
    let bytes = MappedFile::open(path)?;
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    digest.update(&(bytes.len() as u64).to_le_bytes());
    digest.update(&bytes[..bytes.len().min(END_LEN)]);
    digest.update(&bytes[bytes.len().saturating_sub(END_LEN)..]);
    Ok(digest.finalize())
}

#[cfg(test)]
mod tests {
    use super::Import::{self, RedisAof, Snapshot};

    #[test]
    fn the_configuration_chooses_between_redis_s_files() {
        // For each line: with neither file, a snapshot, an AOF, and both.
        for (appendonly, expected) in [
            (None, [None, Some(Snapshot), Some(RedisAof), Some(Snapshot)]),
            (Some(true), [None, Some(Snapshot), Some(RedisAof), Some(RedisAof)]),
            (Some(false), [None, Some(Snapshot), None, Some(Snapshot)]),
        ] {
            let files = [(false, false), (true, false), (false, true), (true, true)];
            let chosen = files.map(|(snapshot, aof)| Import::choose(appendonly, snapshot, aof));
            assert_eq!(chosen, expected, "{appendonly:?}");
        }
    }
}
