//! What the host allows this process, and the defaults that follow from it.
//!
//! A container often sees all of its host's processors but little of its memory. Every thread has
//! buffers and allocator pages of its own, so a thread for each processor could use up that memory
//! before any key is stored.

use std::fs;
use std::path::Path;

use procfs::ProcessCGroup;
use procfs::process::{MountInfo, Process};
use rustix::process::{Resource, getrlimit};

use crate::Config;
use crate::table::MAX_THREADS;

/// The most that a busy thread was seen to need beyond the data.
const THREAD_BYTES: u64 = 25 << 20;
/// A default thread for each such part of the memory leaves most of it to the data.
const MEMORY_PER_THREAD_BYTES: u64 = 64 << 20;

/// Descriptors that are kept from clients, for listeners, logs and peers.
const RESERVED_DESCRIPTORS: usize = 64;
const DESCRIPTORS_PER_THREAD: usize = 2;

impl Config {
    /// The descriptors that the server needs apart from its clients'.
    pub fn own_descriptors(&self) -> usize {
        RESERVED_DESCRIPTORS + DESCRIPTORS_PER_THREAD * self.threads
    }
}

/// The memory that the process may use: the least of the host's, its control group's and its own
/// limits.
pub fn memory_limit_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    let installed = system.totalram * u64::from(system.mem_unit);
    let limits =
        [own_group_limit(), getrlimit(Resource::As).current, getrlimit(Resource::Data).current];
    limits.into_iter().flatten().fold(installed, u64::min)
}

/// Whether a seccomp filter watches the process. It may kill for a call that it does not allow, as
/// the unit of Debian's Redis does, and there is no asking which those are. So under a filter the
/// server makes no call that it can do without.
pub fn has_system_call_filter() -> bool {
    use rustix::thread::{SecureComputingMode, secure_computing_mode};
    matches!(secure_computing_mode(), Ok(SecureComputingMode::Filter))
}

pub(crate) fn default_threads(maxmemory: u64) -> usize {
    // This heeds the affinity mask, and the processor quota of a control group.
    let processors = std::thread::available_parallelism().map_or(1, usize::from);
    threads_within(processors, memory_limit_bytes(), maxmemory)
}

fn threads_within(processors: usize, limit_bytes: u64, maxmemory: u64) -> usize {
    // A budget above the limit says nothing of how much room the data will leave.
    let spare_bytes = limit_bytes.checked_sub(maxmemory).unwrap_or(limit_bytes);
    let affordable = (limit_bytes / MEMORY_PER_THREAD_BYTES).min(spare_bytes / THREAD_BYTES);
    affordable.min(processors as u64).clamp(1, MAX_THREADS as u64) as usize
}

fn own_group_limit() -> Option<u64> {
    let process = Process::myself().ok()?;
    let groups = process.cgroups().ok()?.0;
    process.mountinfo().ok()?.iter().filter_map(|mount| group_limit(mount, &groups)).min()
}

/// The tightest limit on the process's group and the groups above it, if `mount` shows them.
fn group_limit(mount: &MountInfo, groups: &[ProcessCGroup]) -> Option<u64> {
    let limits_memory = |group: &&ProcessCGroup| group.controllers.iter().any(|it| it == "memory");
    let (group, file) = match mount.fs_type.as_str() {
        "cgroup2" => (groups.iter().find(|group| group.hierarchy == 0)?, "memory.max"),
        "cgroup" => (groups.iter().find(limits_memory)?, "memory.limit_in_bytes"),
        _ => return None,
    };
    // A container is shown only its own part of the tree.
    let within_mount = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?;
    let limit = |group: &Path| {
        let text = fs::read_to_string(mount.mount_point.join(group).join(file)).ok()?;
        text.trim().parse().ok()
    };
    within_mount.ancestors().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use procfs::{FromRead, ProcessCGroups};

    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn the_default_threads_fit_the_processors_and_the_memory() {
        for (processors, limit_mib, maxmemory_mib, wanted) in [
            (64, 65_536, 0, 64),
            (256, 65_536, 0, 128),
            (64, 128, 0, 2),
            (64, 16, 0, 1),
            (64, 1024, 900, 4),
            (64, 1024, 4096, 16),
        ] {
            assert_eq!(threads_within(processors, limit_mib * MIB, maxmemory_mib * MIB), wanted);
        }
    }

    #[test]
    fn a_limit_is_found_on_any_group_above_the_process_in_either_version() {
        for (kind, root, membership, file, unlimited) in [
            ("cgroup2", "/", "0::/pod/app", "memory.max", "max"),
            ("cgroup", "/docker", "4:memory:/docker/pod/app", "memory.limit_in_bytes", "9999"),
        ] {
            let tree = tempfile::tempdir().unwrap();
            fs::create_dir_all(tree.path().join("pod/app")).unwrap();
            fs::write(tree.path().join("pod").join(file), "128\n").unwrap();
            fs::write(tree.path().join("pod/app").join(file), unlimited).unwrap();
            let line = format!("30 20 0:26 {root} {} rw - {kind} none rw", tree.path().display());
            let groups = ProcessCGroups::from_read(membership.as_bytes()).unwrap().0;
            assert_eq!(group_limit(&MountInfo::from_line(&line).unwrap(), &groups), Some(128));
        }
    }
}
