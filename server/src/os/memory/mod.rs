//! The process's memory: what is allocated, and what is resident.
//!
//! `maxmemory` is a budget for the whole process, and is consulted for every batch. So all blocks,
//! OpenSSL's too, come from one allocator that counts them, and reading the count is one load.

mod allocator;
mod count;
mod exemption;
mod libraries;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

pub use allocator::{is_in_sparse_page, postpone_purges, purge, statistics};
pub use count::{report, used_bytes};
pub use exemption::Exemption;
pub use libraries::configure_libraries;
use procfs::FromRead;
use procfs::process::StatM;

/// Up to this limit, the 10 to 30 MiB that huge pages leave unused are too large a share.
const SMALL_LIMIT_BYTES: u64 = 256 << 20;

/// Whether some megabytes that lie unused matter under this `maxmemory`.
#[inline]
pub fn is_small(limit_bytes: u64) -> bool {
    (1..SMALL_LIMIT_BYTES).contains(&limit_bytes)
}

/// Does without transparent huge pages under a small `maxmemory`. It starts out with no limit.
pub fn fit_pages(old_limit_bytes: u64, limit_bytes: u64) {
    if is_small(limit_bytes) != is_small(old_limit_bytes)
        && let Err(error) = rustix::thread::disable_transparent_huge_pages(is_small(limit_bytes))
    {
        log::debug!("The use of huge pages cannot be changed: {error}");
    }
}

/// The memory that the process has in RAM.
#[derive(Clone, Copy, Default)]
pub struct Resident {
    pub total_bytes: usize,
    /// Without mapped files, such as the program and the log, which the kernel can take back.
    pub anonymous_bytes: usize,
}

impl Resident {
    /// `None` where `/proc` is not mounted.
    pub fn read() -> Option<Self> {
        // Opening it costs several times as much as reading it. The first call comes after any fork.
        static FILE: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/self/statm").ok());
        let mut text = [0; 256];
        let len = FILE.as_ref()?.read_at(&mut text, 0).ok()?;
        let pages = StatM::from_read(&text[..len]).ok()?;
        let bytes = |pages: u64| (pages * procfs::page_size()) as usize;
        Some(Self {
            total_bytes: bytes(pages.resident),
            anonymous_bytes: bytes(pages.resident.saturating_sub(pages.shared)),
        })
    }
}
