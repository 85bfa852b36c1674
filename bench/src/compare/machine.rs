//! The machine: who runs on which core, and a description for the report.

use anyhow::{Context, Result, ensure};
use procfs::{CpuInfo, Current, Meminfo};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::server::Contender;

pub struct Cores {
    /// Never empty. It holds the generator's core only if there is no other, or on request.
    pub servers: Vec<usize>,
    pub generator: usize,
    /// All that this process may use.
    pub allowed: Vec<usize>,
}

impl Cores {
    pub fn choose(servers: &[usize], generator: Option<usize>) -> Result<Self> {
        let mask = sched_getaffinity(None)?;
        let allowed: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&core| mask.is_set(core)).collect();
        for core in servers.iter().chain(&generator) {
            ensure!(allowed.contains(core), "core {core} is not one of {allowed:?}");
        }
        let last_free = allowed.iter().rfind(|core| !servers.contains(core)).or(allowed.last());
        let generator = generator.or(last_free.copied()).context("there is no core to run on")?;
        let mut servers = servers.to_vec();
        if servers.is_empty() {
            servers.extend(allowed.iter().filter(|&&core| core != generator));
        }
        if servers.is_empty() {
            servers.push(generator);
        }
        Ok(Self { servers, generator, allowed })
    }

    /// A core for each thread of a server. If there are too few, the generator's is shared.
    pub fn for_threads(&self, threads: usize) -> Vec<usize> {
        self.servers.iter().copied().chain([self.generator]).take(threads).collect()
    }

    /// The core for a server's second thread or for a replica: the generator's if none is spare.
    pub fn second(&self) -> usize {
        self.servers.get(1).copied().unwrap_or(self.generator)
    }
}

/// Confines this thread, and whatever it starts from now on, to `cores`.
pub fn pin(cores: &[usize]) -> Result<()> {
    let mut mask = CpuSet::new();
    cores.iter().for_each(|&core| mask.set(core));
    sched_setaffinity(None, &mask).with_context(|| format!("cannot move to cores {cores:?}"))
}

/// The hardware and the versions, as a Markdown list.
pub fn describe(cores: &Cores, contenders: &[Contender]) -> Result<String> {
    let cpus = CpuInfo::current()?;
    let mut text = format!(
        "- Machine: {}, {} cores, {:.0} GiB, Linux {}\n\
         - Loopback, with the server on core {} and the generator on core {}\n",
        cpus.model_name(0).unwrap_or(std::env::consts::ARCH),
        cpus.num_cores(),
        Meminfo::current()?.mem_total as f64 / f64::from(1 << 30),
        rustix::system::uname().release().to_string_lossy(),
        cores.servers[0],
        cores.generator,
    );
    text.extend(contenders.iter().map(|each| format!("- {}: `{}`\n", each.name, each.version)));
    Ok(text)
}
