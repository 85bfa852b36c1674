//! The programs that are compared, and their running processes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use tempfile::TempDir;

use super::{machine, usage};
use crate::control::{Control, wait_for};
use crate::load::{Effect, Load};

pub const PINION: &str = "Pinion";
pub const REDIS: &str = "Redis";
pub const VALKEY: &str = "Valkey";

const LOG_FILE: &str = "output.log";
const LOG_LINES_IN_ERRORS: usize = 5;

pub struct Contender {
    pub name: String,
    pub version: String,
    program: PathBuf,
}

impl Contender {
    pub fn find(name: String, program: &Path) -> Result<Self> {
        let output = Command::new(program).arg("--version").output().with_context(|| {
            let program = program.display();
            format!("cannot run {name} as {program}: give its path, or leave it out with --only")
        })?;
        let text = String::from_utf8_lossy(&output.stdout);
        let version = text.lines().next().unwrap_or("unknown version").to_owned();
        // A server starts in its own directory. A bare name is looked up on PATH.
        let is_path = program.components().count() > 1;
        let program = if is_path { std::path::absolute(program)? } else { program.to_owned() };
        Ok(Self { name, version, program })
    }

    pub fn is_pinion(&self) -> bool {
        self.name == PINION
    }
}

/// Preload requests with their counts, and the value size that they were sent with.
type Dataset = (Vec<(String, u64)>, usize);

/// A running server in a directory of its own. Dropping it ends the process and removes its files.
pub struct Server {
    pub address: SocketAddr,
    child: Child,
    command: Command,
    cores: Vec<usize>,
    dir: TempDir,
    dataset: Option<Dataset>,
}

impl Server {
    /// Starts a server without persistence, unless `flags` turn it on, and waits until it serves.
    pub fn start(
        contender: &Contender,
        port: u16,
        cores: &[usize],
        flags: &[OsString],
    ) -> Result<Self> {
        let dir = TempDir::with_prefix("pinion-bench-")?;
        let mut command = Command::new(&contender.program);
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
        if !flags.contains(&"--appendonly".into()) {
            command.args(["--appendonly", "no"]);
        }
        command.arg("--dir").arg(dir.path()).args(flags);
        Self::launch(command, dir, port, cores)
    }

    /// Starts one of three sentinels for `master`.
    pub fn start_sentinel(
        contender: &Contender,
        port: u16,
        cores: &[usize],
        master: &Self,
    ) -> Result<Self> {
        let dir = TempDir::with_prefix("pinion-bench-")?;
        let monitor = format!("sentinel monitor bench 127.0.0.1 {} 2", master.address.port());
        let file = dir.path().join("sentinel.conf");
        fs::write(&file, format!("bind 127.0.0.1\nport {port}\n{monitor}\n"))?;
        let mut command = Command::new(&contender.program);
        command.arg(file).arg("--sentinel");
        Self::launch(command, dir, port, cores)
    }

    fn launch(mut command: Command, dir: TempDir, port: u16, cores: &[usize]) -> Result<Self> {
        let log = File::create(dir.path().join(LOG_FILE))?;
        command.current_dir(dir.path()).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let child = spawn_on(&mut command, cores)?;
        let address = (Ipv4Addr::LOCALHOST, port).into();
        let mut server =
            Self { address, child, command, cores: cores.to_vec(), dir, dataset: None };
        server.wait_until_serving()?;
        Ok(server)
    }

    /// Kills the process and starts it again. Returns the time from that start until it serves.
    pub fn restart(&mut self) -> Result<Duration> {
        self.child.kill()?;
        self.child.wait()?;
        self.child = spawn_on(&mut self.command, &self.cores)?;
        self.wait_until_serving()
    }

    fn wait_until_serving(&mut self) -> Result<Duration> {
        wait_for("the server to start", || {
            if let Some(status) = self.child.try_wait()? {
                bail!("the server ended ({status}): {}", self.last_output());
            }
            let has_loaded = |mut control: Control| match self.is_sentinel() {
                true => control.call(&["PING"]),
                false => control.call(&["DBSIZE"]),
            };
            Ok(self.control().and_then(has_loaded).is_ok())
        })
    }

    fn is_sentinel(&self) -> bool {
        self.command.get_args().any(|word| word == "--sentinel")
    }

    fn last_output(&self) -> String {
        let log = fs::read_to_string(self.dir.path().join(LOG_FILE)).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_LINES_IN_ERRORS)..].join(" / ")
    }

    /// Where its files are, and what relative paths in its flags start from.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn control(&self) -> Result<Control> {
        Control::connect(self.address)
    }

    /// Makes the server hold exactly the data that `load` expects, unless it already does.
    pub fn prepare(&mut self, load: &Load) -> Result<()> {
        let Load { workload, keys, value_bytes, .. } = *load;
        let preloads = workload.preloads.iter();
        let preloads = preloads.map(|each| (each.request.to_owned(), each.count.unwrap_or(keys)));
        let wanted = (preloads.collect(), value_bytes);
        if self.dataset.take().as_ref() != Some(&wanted) {
            self.control()?.call(&["FLUSHALL", "SYNC"])?;
            load.preload(self.address)?;
        }
        self.dataset = (workload.effect == Effect::Stable).then_some(wanted);
        Ok(())
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        usage::cpu_time(self.child.id().try_into()?)
    }

    pub fn resident_bytes(&self) -> Result<f64> {
        Ok(usage::resident_bytes(self.child.id().try_into()?)? as f64)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // These fail only if the process has already been reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn is_free(port: u16) -> bool {
    pinion_net::Listener::tcp((Ipv4Addr::LOCALHOST, port).into(), 1).is_ok()
}

/// A child inherits the affinity of the thread that starts it.
fn spawn_on(command: &mut Command, cores: &[usize]) -> Result<Child> {
    let own_cores = sched_getaffinity(None)?;
    machine::pin(cores)?;
    let child = command.spawn();
    sched_setaffinity(None, &own_cores)?;
    Ok(child?)
}
