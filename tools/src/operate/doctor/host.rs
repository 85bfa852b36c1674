//! Checks of the kernel, its limits and the hardware.

use std::fs;

use indicatif::HumanBytes;
use pinion_config::{Config, IoBackend};
use pinion_net::Backend;
use rustix::process::{Resource, getrlimit};
use sysctl::{Ctl, Sysctl};

use super::Finding;

/// The part of memory that data may take. Buffers, scripts and the page cache need the rest.
const DATA_SHARE: f64 = 0.8;

pub fn io_uring(config: &Config) -> Option<Finding> {
    const REMEDY: &str = "It needs Linux 6.1, `sysctl kernel.io_uring_disabled=0`, a few MiB of \
        `ulimit -l`, and in a container a seccomp profile that allows it. Or set `io-backend epoll`.";
    Some(match (config.io_backend, Backend::probe_io_uring()) {
        (IoBackend::Epoll, _) => Finding::fine("not used, since io-backend is epoll"),
        (_, Ok(())) => Finding::fine("available"),
        (IoBackend::Auto, Err(error)) => {
            Finding::warning(format!("not available, so the slower epoll is used: {error}"), REMEDY)
        }
        (IoBackend::IoUring, Err(error)) => {
            Finding::problem(format!("io-backend asks for it, but: {error}"), REMEDY)
        }
    })
}

pub fn threads(config: &Config) -> Option<Finding> {
    let processors = std::thread::available_parallelism().ok()?.get();
    let fact = format!("{} for {processors} usable processors", config.threads);
    Some(if config.threads > processors {
        Finding::warning(fact, format!("Set `threads {processors}`, or leave it unset."))
    } else {
        Finding::fine(fact)
    })
}

/// The server raises its soft limit by itself.
pub fn open_files(config: &Config) -> Option<Finding> {
    let limit = getrlimit(Resource::Nofile).maximum?;
    let needed = (config.maxclients + config.own_descriptors()) as u64;
    let fact = format!("the hard limit is {limit}, and maxclients needs {needed}");
    Some(if limit < needed {
        let remedy = format!("Set `ulimit -Hn {needed}`, or `LimitNOFILE={needed}` in the unit.");
        Finding::warning(fact, remedy)
    } else {
        Finding::fine(fact)
    })
}

pub fn backlog(config: &Config) -> Option<Finding> {
    let limit: u64 = Ctl::new("net.core.somaxconn").ok()?.value_string().ok()?.parse().ok()?;
    let wanted = config.tcp_backlog;
    let fact = format!("the kernel queues up to {limit} connections, and tcp-backlog is {wanted}");
    Some(if limit < u64::from(wanted) {
        Finding::warning(fact, format!("Set `sysctl net.core.somaxconn={wanted}`."))
    } else {
        Finding::fine(fact)
    })
}

pub fn memory(config: &Config) -> Option<Finding> {
    if config.sentinel_mode {
        return None;
    }
    let total_bytes = pinion_config::host::memory_limit_bytes();
    let advised_bytes = (total_bytes as f64 * DATA_SHARE) as u64;
    let remedy = format!("Set `maxmemory {}mb` or less.", advised_bytes >> 20);
    let budget = HumanBytes(config.maxmemory);
    let total = HumanBytes(total_bytes);
    let fact = format!("maxmemory is {budget} of {total}");
    Some(match config.maxmemory {
        0 => Finding::warning(format!("no maxmemory: near {total} the server is killed"), remedy),
        bytes if bytes > total_bytes => Finding::problem(fact, remedy),
        bytes if bytes > advised_bytes => Finding::warning(fact, remedy),
        _ => Finding::fine(fact),
    })
}

pub fn huge_pages(config: &Config) -> Option<Finding> {
    const PATH: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
    let modes = fs::read_to_string(PATH).ok().filter(|_| !config.sentinel_mode)?;
    Some(if modes.contains("[never]") {
        let remedy =
            format!("Write `madvise` to {PATH}: unlike Redis, Pinion does not fork to save.");
        Finding::warning("off, which slows look-ups in large data sets", remedy)
    } else {
        Finding::fine("available")
    })
}
