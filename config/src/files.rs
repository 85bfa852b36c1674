//! Reading and replacing the small text files in which settings and state are kept: the
//! configuration, the ACL file and a node's view of its cluster.
//!
//! A crash must leave such a file whole, so a new one is renamed over it. Where the host does not
//! allow that, as for a file that is mounted into a container, it is overwritten where it is.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::Path;

use rustix::io::Errno;
use tempfile::NamedTempFile;

use crate::host;

const MAX_FILE_BYTES: u64 = 64 << 20;

pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    read_text(File::open(path)?)
}

/// For a file that is read more than once. A pipe gives its text only the first time, and could then
/// keep the reader waiting for ever.
pub(crate) fn read_regular_file(path: &Path) -> io::Result<Vec<u8>> {
    require_regular(&path.metadata()?)?;
    read_file(path)
}

fn require_regular(metadata: &Metadata) -> io::Result<()> {
    if metadata.is_file() { Ok(()) } else { Err(io::Error::other("it is not a regular file")) }
}

pub(crate) fn read_text(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    if text.contains(&0) {
        return Err(io::Error::other("it holds zero bytes; if it is UTF-16, save it as UTF-8"));
    }
    Ok(text)
}

/// Replaces the text of the file that `path` is or links to. Its readers must skip empty lines.
pub fn replace_file(path: &Path, text: &[u8]) -> io::Result<()> {
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    match rename_over(&target, text) {
        // The file is a mount point, or its directory may not be changed.
        Err(error)
            if matches!(error.kind(), ResourceBusy | PermissionDenied | ReadOnlyFilesystem)
                && target.exists() =>
        {
            overwrite(&target, text)
        }
        result => result,
    }
}

fn rename_over(target: &Path, text: &[u8]) -> io::Result<()> {
    let directory = target.parent().ok_or(ErrorKind::IsADirectory)?;
    let mut new = NamedTempFile::new_in(directory)?;
    if let Ok(old) = fs::metadata(target) {
        // Otherwise a server that runs as root could put a file in the place of `/dev/null`.
        require_regular(&old)?;
        copy_access(&old, new.as_file())?;
    }
    new.write_all(text)?;
    new.as_file().sync_all()?;
    new.persist(target)?;
    match File::open(directory)?.sync_all() {
        // Some file systems cannot sync a directory, and there is nothing better to do on them.
        Err(error) if lacks_directory_sync(&error) => Ok(()),
        result => result,
    }
}

fn lacks_directory_sync(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported)
        || Errno::from_io_error(error) == Some(Errno::BADF)
}

fn copy_access(old: &Metadata, new: &File) -> io::Result<()> {
    if !host::has_system_call_filter() {
        // Only root may give a file away, so the owner and group are kept where that is allowed.
        let _ = fchown(new, None, Some(old.gid()));
        let _ = fchown(new, Some(old.uid()), None);
    }
    new.set_permissions(old.permissions())
}

/// The file is valid before and after each step, and one call changes its meaning.
fn overwrite(target: &Path, text: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).open(target)?;
    let old_len = io::Seek::seek(&mut file, io::SeekFrom::End(0))? as usize;
    // The room is taken first, so that a full disk leaves the old text.
    file.write_all(&vec![b'\n'; text.len().saturating_sub(old_len)])?;
    let mut padded = text.to_vec();
    padded.resize(text.len().max(old_len), b'\n');
    file.write_all_at(&padded, 0)?;
    // Otherwise the disk could get the new length first, and hold the old text cut short.
    file.sync_all()?;
    file.set_len(text.len() as u64)?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overwriting_leaves_exactly_the_new_text() {
        let file = NamedTempFile::new().unwrap();
        for text in ["port 1\n", "port 1\nbind 127.0.0.1\n", "port 2\n", ""] {
            overwrite(file.path(), text.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(file.path()).unwrap(), text);
        }
    }
}
