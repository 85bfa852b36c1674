//! Writing a file so that it appears whole and durable, or not at all.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use pinion_persistence::disk::sync_directory;
use tempfile::NamedTempFile;

/// Spares the user long work that is bound to fail. [`Draft::finish`] checks again.
pub fn require_vacant_file(path: &Path, may_replace: bool) -> anyhow::Result<()> {
    let name = path.display();
    let is_directory = path.is_dir() || path.as_os_str().as_bytes().ends_with(b"/");
    ensure!(!is_directory, "{name} is a directory; name the file to write");
    ensure!(!is_stream(path), "{name} is a device or a pipe; name a regular file to write");
    ensure!(may_replace || !path.exists(), "{name} exists; --force replaces it");
    Ok(())
}

/// A draft is renamed to its destination, so it would take the place of such a thing, and send it
/// nothing. `/dev/stdout` is a link into `/proc`, even when the output is a regular file.
fn is_stream(path: &Path) -> bool {
    path == "-"
        || path.metadata().is_ok_and(|it| !it.is_file())
        || path.read_link().is_ok_and(|target| target.starts_with("/proc"))
}

pub fn require_vacant_directory(path: &Path) -> anyhow::Result<()> {
    let is_empty = path.read_dir().is_ok_and(|mut list| list.next().is_none());
    ensure!(is_empty || !path.exists(), "{} is not an empty directory", path.display());
    Ok(())
}

/// It is deleted unless it is finished.
pub struct Draft {
    file: NamedTempFile,
    destination: PathBuf,
}

impl Draft {
    /// It has the mode and, where it may, the owner of the file that it is to replace.
    pub fn of(destination: &Path) -> io::Result<Self> {
        let destination = std::path::absolute(destination)?;
        let replaced = destination.metadata().ok();
        let permissions = Permissions::from_mode(if replaced.is_some() { 0o600 } else { 0o666 });
        let directory = destination.with_file_name("");
        let file = tempfile::Builder::new().permissions(permissions).tempfile_in(directory)?;
        if let Some(replaced) = replaced {
            // A member of the group may set it, but only root may give a file away.
            _ = fchown(&file, None, Some(replaced.gid()));
            _ = fchown(&file, Some(replaced.uid()), None);
            file.as_file().set_permissions(replaced.permissions())?;
        }
        Ok(Self { file, destination })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn finish(self, may_replace: bool) -> io::Result<()> {
        self.file().sync_all()?;
        if may_replace {
            self.file.persist(&self.destination)
        } else {
            self.file.persist_noclobber(&self.destination)
        }?;
        sync_directory(&self.destination.with_file_name(""))
    }
}
