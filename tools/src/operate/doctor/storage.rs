//! Checks of where the server writes.

use indicatif::HumanBytes;
use pinion_config::Config;
use rustix::fs::{Access, access, statfs, statvfs};

use super::Finding;

const MIN_FREE_BYTES: u64 = 1 << 30;

/// The magic numbers of statfs(2): tmpfs and ramfs.
pub const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];
/// NFS, CIFS, SMB2, 9P and FUSE.
const REMOTE: [u32; 5] = [0x6969, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x6573_5546];
/// Btrfs, ZFS and bcachefs.
const COPY_ON_WRITE: [u32; 3] = [0x9123_683e, 0x2fc1_2fc1, 0xca45_1a4e];
const OVERLAY: u32 = 0x794c_7630;

fn keeps_data(config: &Config) -> bool {
    !config.sentinel_mode && (config.appendonly || !config.save.is_empty())
}

pub fn directory(config: &Config) -> Option<Finding> {
    let dir = match &config.file {
        Some(file) if config.sentinel_mode => file.parent()?,
        _ if keeps_data(config) || config.cluster_enabled => &config.dir,
        _ => return Some(Finding::fine("nothing is kept on disk")),
    };
    Some(match access(dir, Access::WRITE_OK | Access::EXEC_OK) {
        Ok(()) => Finding::fine(format!("{} is writable", dir.display())),
        Err(error) => Finding::problem(
            format!("{} is not writable: {error}", dir.display()),
            "Give it to the server's user, or choose another.",
        ),
    })
}

/// A log file that exists is appended to. A new one, and every socket, is made in its directory.
pub fn log_and_socket(config: &Config) -> Option<Finding> {
    let log = config.logfile.as_ref().map(|file| config.dir.join(file));
    let log = log.map(|file| if file.exists() { file } else { file.with_file_name("") });
    let socket = config.unixsocket.as_ref().map(|file| config.dir.join(file).with_file_name(""));
    log.into_iter().chain(socket).filter(|path| path.exists()).find_map(|path| {
        let error = access(&path, Access::WRITE_OK).err()?;
        Some(Finding::problem(
            format!("{} is not writable: {error}", path.display()),
            "Give it to the server's user, or change `logfile` or `unixsocket`.",
        ))
    })
}

pub fn file_system(config: &Config) -> Option<Finding> {
    const REMEDY: &str = "Set `dir` to a place on a local ext4 or XFS file system.";
    let kind = statfs(&config.dir).ok().filter(|_| keeps_data(config))?.f_type as u32;
    Some(if IN_MEMORY.contains(&kind) {
        Finding::problem("it is in memory, so a reboot loses the data", REMEDY)
    } else if REMOTE.contains(&kind) {
        Finding::warning("it is remote or in user space, so syncs may be slow or weak", REMEDY)
    } else if COPY_ON_WRITE.contains(&kind) {
        Finding::warning("it copies on write, so the log takes a slower path", REMEDY)
    } else if kind == OVERLAY {
        Finding::warning("it is an overlay, whose data goes with its container", "Mount a volume.")
    } else {
        Finding::fine("local and lasting")
    })
}

/// A rewrite holds the old snapshot, the log and the new snapshot at once.
pub fn space(config: &Config) -> Option<Finding> {
    let volume = statvfs(&config.dir).ok().filter(|_| keeps_data(config))?;
    let free_bytes = volume.f_bavail.saturating_mul(volume.f_frsize);
    let advised_bytes = config.maxmemory.saturating_mul(2).max(MIN_FREE_BYTES);
    let fact = format!("{} free", HumanBytes(free_bytes));
    Some(if free_bytes < advised_bytes {
        let advised = HumanBytes(advised_bytes);
        Finding::warning(fact, format!("Keep {advised} free: writes fail on a full disk."))
    } else {
        Finding::fine(fact)
    })
}
