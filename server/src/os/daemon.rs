//! Running as a service: going to the background, the pid file, and telling the init system.
//!
//! Whoever starts the server may connect as soon as it hears back. So it hears nothing until the
//! data is loaded, and a start that fails still has the terminal for its reason.

#![allow(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;
use std::{env, process};

use anyhow::Context;
use parking_lot::Mutex;
use rustix::process::{Signal, getpid, kill_process};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::config::{Config, Supervised};

/// The pipe on which the process that the user started waits to hear that the server is ready.
static LAUNCHER: Mutex<Option<PipeWriter>> = Mutex::new(None);

/// Goes to the background if the configuration says so, and then returns only in the new process.
/// It must be called before any thread starts.
pub fn detach(config: &Config) -> anyhow::Result<()> {
    if !config.daemonize || Supervisor::find(config).is_some() {
        return Ok(());
    }
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the process has one thread, so the child inherits no lock that is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()).context("Cannot go to the background"),
        0 => {
            rustix::process::setsid()?;
            *LAUNCHER.lock() = Some(writer);
            Ok(())
        }
        _ => {
            drop(writer);
            process::exit(i32::from(reader.read_exact(&mut [0]).is_err()))
        }
    }
}

/// Tells whoever started the server that its data is loaded.
pub fn report_ready(config: &Config) -> anyhow::Result<()> {
    match Supervisor::find(config) {
        Some(Supervisor::Systemd(address)) => {
            notify_systemd(&address, "STATUS=Ready to accept connections\nREADY=1\n");
        }
        // Upstart takes a stop to mean that the server is ready, and then lets it continue.
        Some(Supervisor::Upstart) => kill_process(getpid(), Signal::STOP)?,
        None => {}
    }
    if let Some(mut launcher) = LAUNCHER.lock().take() {
        leave_terminal().context("Cannot go to the background")?;
        // The launcher may have been interrupted, which is no reason to stop.
        let _ = launcher.write_all(&[0]);
    }
    Ok(())
}

/// Tells systemd of a shutdown that can no longer be called off.
pub fn report_stopping(config: &Config) {
    if let Some(Supervisor::Systemd(address)) = Supervisor::find(config) {
        notify_systemd(&address, "STOPPING=1\n");
    }
}

fn leave_terminal() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null)?;
    dup2_stdout(&null)?;
    Ok(dup2_stderr(&null)?)
}

/// An init system that waits to hear from the server, and keeps it in the foreground.
enum Supervisor {
    /// With the address of its socket.
    Systemd(OsString),
    Upstart,
}

impl Supervisor {
    /// As in Redis, the server runs on its own if the one that is configured did not start it.
    fn find(config: &Config) -> Option<Self> {
        let systemd = || env::var_os("NOTIFY_SOCKET").map(Self::Systemd);
        let upstart = || env::var_os("UPSTART_JOB").map(|_| Self::Upstart);
        match config.supervised {
            Supervised::Systemd => systemd(),
            Supervised::Upstart => upstart(),
            Supervised::Auto => upstart().or_else(systemd),
            Supervised::No => None,
        }
    }
}

/// Sends the lines of sd_notify(3). An address that starts with `@` is a name with no file.
fn notify_systemd(address: &OsStr, lines: &str) {
    let address = match address.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name),
        None => SocketAddr::from_pathname(address),
    };
    let sent = address.and_then(|it| UnixDatagram::unbound()?.send_to_addr(lines.as_bytes(), &it));
    if let Err(error) = sent {
        log::warn!("Cannot notify systemd: {error}");
    }
}

/// The file that holds the process id. Dropping it removes the file.
pub struct PidFile(PathBuf);

impl PidFile {
    /// As in Redis, the server runs on if the file cannot be written.
    pub fn create(config: &Config) -> Option<Self> {
        let path = config.dir.join(config.pidfile.as_ref()?);
        let written = fs::write(&path, format!("{}\n", process::id()));
        let warn = |error: &_| log::warn!("Cannot write the pid file {}: {error}", path.display());
        written.inspect_err(warn).ok().map(|()| Self(path))
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.0) {
            log::warn!("Cannot remove the pid file {}: {error}", self.0.display());
        }
    }
}
