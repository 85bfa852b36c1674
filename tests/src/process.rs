//! Child processes that never outlive the test.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::Duration;

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, set_parent_process_death_signal, waitid,
};
use tempfile::NamedTempFile;

use crate::wait::poll;

/// How much of its output a process shows when a test fails.
const TAIL_LINES: usize = 100;

/// A running program whose output is kept. It is killed when dropped and when the test's process dies.
pub struct Process {
    name: String,
    child: Child,
    output: NamedTempFile,
}

impl Process {
    #[track_caller]
    pub fn spawn(mut command: Command) -> Self {
        let name = command.get_program().display().to_string();
        let output = NamedTempFile::new().expect("a temporary file can be made");
        let append = || File::options().append(true).open(&output).expect("the file exists");
        command.stdin(Stdio::null()).stdout(append()).stderr(append());
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        match spawn_from_lasting_thread(command) {
            Ok(child) => Self { name, child, output },
            Err(error) => panic!("cannot run {name}: {error}"),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What `/proc` says of it.
    pub fn inspect(&self) -> procfs::process::Process {
        procfs::process::Process::new(self.id().cast_signed()).expect("the process runs")
    }

    /// Its standard output and standard error so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).expect("the file exists")).into_owned()
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the process is our child")
    }

    #[track_caller]
    pub fn wait(&mut self, timeout: Duration) -> ExitStatus {
        match poll(timeout, || self.status()) {
            Some(status) => status,
            None => panic!("{} still runs after {timeout:?}", self.name),
        }
    }

    /// Does nothing if the process has ended. After `STOP`, waits until all its threads have stopped.
    pub fn signal(&mut self, signal: Signal) {
        if self.status().is_some() {
            return;
        }
        let pid = Pid::from_child(&self.child);
        kill_process(pid, signal).expect("the process is our child");
        if signal == Signal::STOP {
            let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(pid), options).expect("the process is our child");
        }
    }

    /// `kill -9`, then waits until it is gone.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().expect("the process is our child");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let status = self.status().map_or("still running".into(), |status| status.to_string());
        self.kill();
        if thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
            eprintln!("--- output of {} ({}, {status})\n{tail}", self.name, self.id());
        }
    }
}

/// The parent-death signal follows the thread that forked, so that thread must never end.
fn spawn_from_lasting_thread(command: Command) -> io::Result<Child> {
    type Job = (Command, mpsc::Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || {
            for (mut command, result) in jobs {
                result.send(command.spawn()).expect("the caller waits");
            }
        });
        sender
    });
    let (sender, result) = mpsc::channel();
    SPAWNER.send((command, sender)).expect("the spawner never ends");
    result.recv().expect("the spawner answers")
}
