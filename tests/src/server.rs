//! A server under test.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::{Command, ExitStatus};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Connection, Dump, Port, Process, Setup, TIMEOUT, wait_until};

/// A directory, a port, and the process that runs on them. Dropping it kills and removes all.
pub struct Server {
    process: Option<Process>,
    dir: TempDir,
    port: Port,
}

impl Server {
    /// A directory and a port with no process yet, for a test that must know or fill them first.
    pub fn stopped() -> Self {
        let dir = TempDir::with_prefix("pinion-test-").expect("a temporary directory can be made");
        Self { process: None, dir, port: Port::claim() }
    }

    /// Starts a process on this directory and port, and waits until it has loaded its data.
    #[track_caller]
    pub fn start(&mut self, setup: &Setup) {
        self.spawn(setup);
        wait_until("the server answers", || {
            if let Some(status) = self.process().status() {
                panic!("the server ended while starting: {status}");
            }
            self.is_ready()
        });
    }

    /// Starts a process without waiting for it.
    #[track_caller]
    pub fn spawn(&mut self, setup: &Setup) {
        self.spawn_command(setup.prepare(self.dir(), self.port()));
    }

    /// As [`Self::spawn`], for a command line that the test has made itself.
    #[track_caller]
    pub fn spawn_command(&mut self, command: Command) {
        let running = self.process.as_mut().is_some_and(|process| process.status().is_none());
        assert!(!running, "stop or kill the server before starting it again");
        self.process = Some(Process::spawn(command));
    }

    /// Expects the server to refuse to start, without a crash, and returns what it printed.
    #[track_caller]
    pub fn start_failure(&mut self, setup: &Setup) -> String {
        self.spawn(setup);
        let status = self.wait_for_exit();
        let log = self.log();
        let refused = status.code().is_some_and(|code| code != 0) && !log.contains("panicked at");
        assert!(refused, "expected a refusal to start, got {status}");
        log
    }

    /// Stops cleanly, then starts on the same directory and port.
    #[track_caller]
    pub fn restart(&mut self, setup: &Setup) {
        self.stop();
        self.start(setup);
    }

    /// Sends SIGTERM and expects a successful exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.process().signal(Signal::TERM);
        let status = self.wait_for_exit();
        assert!(status.success(), "the server did not stop cleanly: {status}");
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process().kill();
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.process().wait(TIMEOUT)
    }

    /// The latest process, for its id or to send it other signals.
    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the server has been started")
    }

    /// What the latest process has printed.
    pub fn log(&self) -> String {
        self.process.as_ref().map(Process::output).unwrap_or_default()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port()).into()
    }

    #[track_caller]
    pub fn connect(&self) -> Connection {
        Connection::open(self.address()).expect("the server accepts a connection")
    }

    pub fn dump(&self) -> Dump {
        Dump::read(&mut self.connect())
    }

    fn is_ready(&self) -> bool {
        let reply = Connection::open(self.address()).and_then(|mut probe| probe.try_call("PING"));
        reply.is_ok_and(|reply| !reply.as_error().is_some_and(|text| text.starts_with(b"LOADING")))
    }
}
