//! Naming a process so that no later one can be taken for it.

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub id: u32,
    /// The boot, and the clock tick in it, at which the process started.
    pub birth: String,
}

impl Process {
    /// The process that has this id now, unless it has ended.
    pub fn find(id: u32) -> Option<Self> {
        let stat = procfs::process::Process::new(id.try_into().ok()?).ok()?.stat().ok()?;
        let boot = procfs::sys::kernel::random::boot_id().ok()?;
        let birth = format!("{}/{}", boot.trim(), stat.starttime);
        (stat.state != 'Z').then_some(Self { id, birth })
    }

    pub fn is_running(&self) -> bool {
        Self::find(self.id).as_ref() == Some(self)
    }

    /// Asks it to shut down, if it still runs.
    pub fn terminate(&self) -> anyhow::Result<()> {
        let Some(pid) = Pid::from_raw(self.id.cast_signed().max(0)).filter(|_| self.is_running())
        else {
            return Ok(());
        };
        kill_process(pid, Signal::TERM).with_context(|| format!("cannot stop process {}", self.id))
    }
}
