//! The calls that some file systems lack, such as CIFS, FUSE and the shared folders of virtual machines.
//!
//! Redis runs on those, so a call that is not there counts as done. One that is there and fails is
//! an error still.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

/// Whether `error` says that the file system, or a sandbox, has no such call.
pub fn is_unsupported(error: &io::Error) -> bool {
    use libc::{EINVAL, ENOLCK, ENOSYS, EOPNOTSUPP};
    matches!(error.raw_os_error(), Some(EINVAL | ENOLCK | ENOSYS | EOPNOTSUPP))
}

/// Makes a directory's entries durable, as far as its file system can.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    match File::open(path)?.sync_all() {
        Err(error) if is_unsupported(&error) || error.raw_os_error() == Some(libc::EBADF) => Ok(()),
        result => result,
    }
}

/// Takes an exclusive lock on a file. Returns false if another process has one.
pub fn try_lock(file: &File) -> io::Result<bool> {
    is_acquired(file.try_lock())
}

pub(super) fn is_acquired(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) if is_unsupported(&error) => {
            static WARNING: std::sync::Once = std::sync::Once::new();
            WARNING.call_once(|| {
                log::warn!("The file system has no locks, so nothing keeps a second server out");
            });
            Ok(true)
        }
        Err(TryLockError::Error(error)) => Err(error),
    }
}
