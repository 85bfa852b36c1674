//! The processor time that the kernel has counted for the process.

use std::time::Duration;

use procfs::process::Process;

#[derive(Clone, Copy, Default)]
pub struct ProcessorTime {
    pub user: Duration,
    pub system: Duration,
}

impl ProcessorTime {
    /// `None` where `/proc` is not mounted.
    pub fn read() -> Option<Self> {
        let stat = Process::myself().ok()?.stat().ok()?;
        let time = |ticks: u64| Duration::from_millis(ticks * 1000 / procfs::ticks_per_second());
        Some(Self { user: time(stat.utime), system: time(stat.stime) })
    }
}
