//! The processor time that the kernel has counted for the process.

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};

#[derive(Clone, Copy, Default)]
pub struct ProcessorTime {
    pub user: Duration,
    pub system: Duration,
}

impl ProcessorTime {
    /// `None` if the kernel will not tell.
    pub fn read() -> Option<Self> {
        let usage = getrusage(UsageWho::RUSAGE_SELF).ok()?;
        let time = |time: TimeVal| Duration::from_micros(time.num_microseconds() as u64);
        Some(Self { user: time(usage.user_time()), system: time(usage.system_time()) })
    }
}
