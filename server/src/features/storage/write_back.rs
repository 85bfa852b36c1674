//! Sending a large file to the disk while it is written.
//!
//! Left to one sync at the end, it would reach the disk in a burst, behind which the log's syncs wait.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;

use pinion_persistence::disk::is_unsupported;

const STEP_BYTES: usize = 1 << 20;

/// A writer after which the file must still be synced.
pub struct WriteBack<'a> {
    file: &'a File,
    is_on: bool,
    pending_bytes: usize,
}

impl<'a> WriteBack<'a> {
    pub fn new(file: &'a File, is_on: bool) -> Self {
        Self { file, is_on, pending_bytes: 0 }
    }

    /// Waits until the previous step's pages are written, and starts writing the newer ones.
    fn step(&self) -> io::Result<()> {
        let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WRITE;
        // SAFETY: the call takes no pointer, and the descriptor is open.
        let status = unsafe { libc::sync_file_range(self.file.as_raw_fd(), 0, 0, flags) };
        // A failed write is reported only once, so the final sync would not see this one.
        let failure = (status != 0).then(io::Error::last_os_error);
        failure.filter(|error| !is_unsupported(error)).map_or(Ok(()), Err)
    }
}

impl Write for WriteBack<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_on && self.pending_bytes >= STEP_BYTES {
            self.step()?;
            self.pending_bytes = 0;
        }
        self.file.write(bytes).inspect(|len| self.pending_bytes += len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for WriteBack<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}
