//! The directory of a log, behind an interface that a simulated disk can stand in for.
//!
//! The log assumes no more than these traits promise. What has been written survives the process.
//! Only what has been synced survives a power cut; the rest may be lost in any combination.

mod bus_error;
mod directory;
mod optional;
pub mod simulated;

use std::io;
use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use directory::Directory;
pub use optional::{is_unsupported, sync_directory, try_lock};

/// All the bytes of a file.
pub type Contents = Box<dyn Deref<Target = [u8]>>;

/// The bounds within which a log chooses the size of its next segment.
#[derive(Clone, Copy)]
pub struct SegmentSizes {
    pub min_bytes: usize,
    pub max_bytes: usize,
}

/// A flat directory. Its entries are durable only after [`Disk::sync`].
pub trait Disk: Send + Sync {
    fn path(&self, name: &str) -> PathBuf;

    /// Changes whenever unsynced writes may have been lost.
    fn boot_id(&self) -> io::Result<String>;

    /// A monotonic clock, by which segments are sized.
    fn clock(&self) -> Duration;

    /// The wall clock.
    fn unix_micros(&self) -> i64;

    fn segment_sizes(&self) -> SegmentSizes {
        SegmentSizes { min_bytes: 256 << 10, max_bytes: 32 << 20 }
    }

    fn list(&self) -> io::Result<Vec<String>>;
    fn len(&self, name: &str) -> io::Result<u64>;
    fn read(&self, name: &str) -> io::Result<Contents>;

    /// Creates or replaces a file, and reserves `reserved_len` zero bytes in it if the disk can.
    fn create(&self, name: &str, reserved_len: usize) -> io::Result<Arc<dyn DiskFile>>;

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

pub trait DiskFile: Send + Sync {
    /// Whether its reserved bytes can be written by [`DiskFile::store`].
    fn is_mapped(&self) -> bool;

    /// Writes `parts` one after the other, with no system call. If the process dies in here, any
    /// bytes of one part may be missing, and then all of the later parts are.
    /// Threads may store side by side. After an error the log must make no further store, and one
    /// that was under way fails too unless it reached the file.
    fn store(&self, offset: usize, parts: &[&[u8]]) -> io::Result<()>;

    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()>;

    /// Makes a range, and the file's length, durable.
    fn sync(&self, range: Range<usize>) -> io::Result<()>;

    /// No byte past `len` may be stored afterwards.
    fn truncate(&self, len: usize) -> io::Result<()>;

    /// A hint that stores have passed `behind`, and will soon reach `ahead`.
    fn advise(&self, behind: Range<usize>, ahead: Range<usize>);
}
