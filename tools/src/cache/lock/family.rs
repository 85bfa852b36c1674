//! The command and its descendants.
//!
//! They stay in this process's group, so that they can use the terminal. This process adopts their
//! orphans, so that it finds even those that start a session of their own.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, mem, ptr, thread};

use rustix::process::{self, Pid, Signal, WaitOptions};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

pub const TOKEN_VARIABLE: &str = "PINION_LOCK_TOKEN";

/// These go to the whole family, and the others to the command alone.
const ENDING_SIGNALS: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
const USER_SIGNALS: [Signal; 2] = [Signal::USR1, Signal::USR2];

#[derive(Clone, Copy)]
pub struct Received {
    pub signal: Signal,
    /// The terminal sends such a signal to the family itself.
    is_typed: bool,
}

/// Reports SIGCHLD, and the signals to pass on. One that is ignored, as under `nohup`, stays so.
pub fn catch_signals(report: impl Fn(Received) + Send + 'static) -> io::Result<()> {
    let passed = ENDING_SIGNALS.into_iter().chain(USER_SIGNALS).filter(|&s| !is_ignored(s));
    let numbers = passed.chain([Signal::CHILD]).map(Signal::as_raw);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(numbers)?;
    thread::spawn(move || {
        for info in &mut signals {
            let signal = Signal::from_named_raw(info.si_signo).expect("it was asked for by name");
            report(Received {
                signal,
                is_typed: info.si_code == libc::SI_KERNEL && signal != Signal::HUP,
            });
        }
    });
    Ok(())
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal.as_raw(), ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// What a shell reports for a process that a signal ended.
pub fn status_of_signal(number: i32) -> u8 {
    128 + number as u8
}

pub struct Family {
    command: Pid,
    status: Option<u8>,
    is_ending: bool,
}

impl Family {
    /// The command is killed if the calling thread ends first.
    pub fn start(words: &[OsString], token: Option<i64>) -> io::Result<Self> {
        process::set_child_subreaper(Some(process::getpid()))?;
        let mut command = Command::new(&words[0]);
        match token {
            Some(token) => command.env(TOKEN_VARIABLE, token.to_string()),
            // It may be set by another `pinion lock` around this one.
            None => command.env_remove(TOKEN_VARIABLE),
        };
        let die_with_parent = || Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        let child = unsafe { command.args(&words[1..]).pre_exec(die_with_parent) }.spawn()?;
        Ok(Self { command: Pid::from_child(&child), status: None, is_ending: false })
    }

    /// The command's status once it has ended. If the family was told to end, all of it must have.
    pub fn status(&mut self) -> Option<u8> {
        let has_members = self.reap();
        self.status.filter(|_| !(self.is_ending && has_members))
    }

    /// Collects those that have ended, and returns whether any is left.
    pub fn reap(&mut self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.command => {
                    let by_signal = status.terminating_signal().map(status_of_signal);
                    self.status = status.exit_status().map(|code| code as u8).or(by_signal);
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_no_children) => return false,
            }
        }
    }

    pub fn pass_on(&mut self, Received { signal, is_typed }: Received) {
        if ENDING_SIGNALS.contains(&signal) {
            self.is_ending = true;
            if !is_typed {
                self.signal_all(signal);
            }
        } else if USER_SIGNALS.contains(&signal) && self.status.is_none() {
            _ = process::kill_process(self.command, signal);
        }
    }

    /// A process may end meanwhile, so a failure is no error.
    pub fn signal_all(&self, signal: Signal) {
        let mut children = HashMap::<Pid, Vec<Pid>>::new();
        let processes = procfs::process::all_processes().into_iter().flatten().flatten();
        for stat in processes.flat_map(|process| process.stat()) {
            if let (Some(parent), Some(pid)) = (Pid::from_raw(stat.ppid), Pid::from_raw(stat.pid)) {
                children.entry(parent).or_default().push(pid);
            }
        }
        let mut members = children.remove(&process::getpid()).unwrap_or_default();
        while let Some(pid) = members.pop() {
            _ = process::kill_process(pid, signal);
            members.extend(children.remove(&pid).unwrap_or_default());
        }
    }
}
