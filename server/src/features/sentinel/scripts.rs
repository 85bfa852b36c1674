//! Running notification and client-reconfig scripts.
//!
//! A script that exits with 1, or is killed, is run again later, at doubling intervals.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use pinion_cluster::sentinel::{Event, Timing};
use pinion_resp::Reply;
use rustix::fs::{Access, access};

const MAX_QUEUED: usize = 256;
const MAX_RUNNING: usize = 16;
const MAX_RUNS: u32 = 10;
const POLL_PERIOD_MS: u64 = 50;

pub fn is_executable(path: &str) -> bool {
    Path::new(path).is_file() && access(path, Access::EXEC_OK).is_ok()
}

struct Script {
    /// The program, then its arguments.
    words: Vec<String>,
    child: Option<Child>,
    /// When the run started, or the next one may.
    start_ms: u64,
    runs: u32,
}

impl Script {
    /// Returns whether the script stays in the queue.
    fn start(&mut self, now_ms: u64, events: &mut Vec<Event>) -> bool {
        // A bare name is a file in the working directory, not one on `PATH`.
        let mut command = Command::new(Path::new(".").join(&self.words[0]));
        match command.args(&self.words[1..]).stdin(Stdio::null()).spawn() {
            Ok(child) => {
                self.child = Some(child);
                self.start_ms = now_ms;
                self.runs += 1;
            }
            Err(error) => events.push(self.event("-script-error", error)),
        }
        self.child.is_some()
    }

    /// Returns whether the script stays in the queue.
    fn poll(&mut self, now_ms: u64, timing: &Timing, events: &mut Vec<Event>) -> bool {
        let Some(child) = &mut self.child else { return true };
        match child.try_wait() {
            Ok(Some(status)) => return self.end(status, now_ms, timing, events),
            Ok(None) if now_ms - self.start_ms > timing.script_timeout_ms => {
                let (pid, _) = (child.id(), child.kill());
                self.start_ms = now_ms;
                events.push(self.event("-script-timeout", pid));
            }
            Ok(None) => {}
            Err(error) => {
                events.push(self.event("-script-error", error));
                return false;
            }
        }
        true
    }

    fn end(
        &mut self,
        status: ExitStatus,
        now_ms: u64,
        timing: &Timing,
        events: &mut Vec<Event>,
    ) -> bool {
        let runs_again = matches!(status.code(), None | Some(1)) && self.runs < MAX_RUNS;
        if runs_again {
            self.child = None;
            self.start_ms = now_ms + (timing.script_retry_ms << (self.runs - 1));
        } else if !status.success() {
            let (signal, code) = (status.signal().unwrap_or(0), status.code().unwrap_or(0));
            events.push(self.event("-script-error", format_args!("{signal} {code}")));
        }
        runs_again
    }

    fn event(&self, kind: &'static str, detail: impl std::fmt::Display) -> Event {
        Event { kind, text: format!("{} {detail}", self.words[0]), is_warning: true }
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Scripts(Vec<Script>);

impl Scripts {
    /// A full queue drops the oldest script that is not running.
    pub fn queue(&mut self, words: Vec<String>) {
        if self.0.len() == MAX_QUEUED
            && let Some(oldest) = self.0.iter().position(|script| script.child.is_none())
        {
            self.0.remove(oldest);
        }
        self.0.push(Script { words, child: None, start_ms: 0, runs: 0 });
    }

    /// How many scripts are running, and how many there are in all.
    pub fn counts(&self) -> (usize, usize) {
        (self.0.iter().filter(|script| script.child.is_some()).count(), self.0.len())
    }

    /// Collects, kills and starts scripts, and returns when to do so again.
    pub fn advance(&mut self, now_ms: u64, timing: &Timing, events: &mut Vec<Event>) -> u64 {
        self.0.retain_mut(|script| script.poll(now_ms, timing, events));
        let mut room = MAX_RUNNING - self.counts().0;
        self.0.retain_mut(|script| {
            if room == 0 || script.child.is_some() || script.start_ms > now_ms {
                return true;
            }
            room -= 1;
            script.start(now_ms, events)
        });
        if self.0.is_empty() { u64::MAX } else { now_ms + POLL_PERIOD_MS }
    }

    /// The reply to SENTINEL PENDING-SCRIPTS.
    pub fn describe(&self, now_ms: u64, reply: &mut Reply) {
        reply.array(self.0.len());
        for script in &self.0 {
            let (flags, pid, time) = match &script.child {
                Some(child) => {
                    ("running", child.id(), ("run-time", now_ms.saturating_sub(script.start_ms)))
                }
                None => ("scheduled", 0, ("run-delay", script.start_ms.saturating_sub(now_ms))),
            };
            reply.map(5);
            reply.bulk("argv");
            reply.bulks(&script.words);
            reply.bulk("flags");
            reply.bulk(flags);
            for (name, value) in [("pid", pid.into()), time, ("retry-num", script.runs.into())] {
                reply.bulk(name);
                reply.bulk_integer(value);
            }
        }
    }
}
