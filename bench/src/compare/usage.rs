//! The processor time and memory that a server uses, with its threads and children.

use std::time::Duration;

use anyhow::Result;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use procfs::process::Process;

/// Time on a processor so far, in the kernel too. It is exact to the nanosecond, apart from
/// children that have ended, which the kernel reports in ticks.
pub fn cpu_time(pid: i32) -> Result<Duration> {
    let clock = |pid| clock_getcpuclockid(Pid::from_raw(pid))?.now().map(Duration::from);
    let stat = Process::new(pid)?.stat()?;
    let ended_seconds = (stat.cutime + stat.cstime) as f64 / procfs::ticks_per_second() as f64;
    let running: Duration = children(pid)?.filter_map(|child| clock(child.pid).ok()).sum();
    Ok(clock(pid)? + running + Duration::from_secs_f64(ended_seconds))
}

/// Resident memory, plus the pages that children no longer share with their parent.
pub fn resident_bytes(pid: i32) -> Result<u64> {
    let private = |child| sum_of(&child, &["Private_Clean", "Private_Dirty"]).ok();
    let own = sum_of(&Process::new(pid)?, &["Rss"])?;
    Ok(own + children(pid)?.filter_map(private).sum::<u64>())
}

fn sum_of(process: &Process, fields: &[&str]) -> Result<u64> {
    let maps = process.smaps_rollup()?.memory_map_rollup;
    let sizes = maps.iter().flat_map(|map| fields.iter().map(|&name| map.extension.map.get(name)));
    Ok(sizes.flatten().sum())
}

/// Any of these may end before it has been read.
fn children(pid: i32) -> Result<impl Iterator<Item = Process>> {
    let pids = Process::new(pid)?.task_main_thread()?.children()?;
    Ok(pids.into_iter().filter_map(|child| Process::new(child as i32).ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_charged_for_its_work_and_its_pages() {
        let pid = std::process::id() as i32;
        let before = cpu_time(pid).unwrap();
        let pages = std::hint::black_box(vec![1u8; 64 << 20]);
        assert!(cpu_time(pid).unwrap() > before);
        assert!(resident_bytes(pid).unwrap() > pages.len() as u64);
    }
}
