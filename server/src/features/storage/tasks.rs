//! The background save and the rewrite of the log: which one runs, and how the earlier ones went.
//!
//! Each needs a snapshot, and shards serve one snapshot at a time, so at most one task runs. It
//! begins and ends in an epoch, so that INFO and the next command see a definite state.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pinion_engine::Context;

use super::{State, history, schedule};
use crate::features::storage::Storage;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TaskKind {
    Save,
    Rewrite,
}

/// The save or the rewrite that is running.
pub struct Task {
    pub kind: TaskKind,
    pub started: Instant,
    is_abandoned: Arc<AtomicBool>,
}

/// Of the saves, or of the rewrites.
#[derive(Default)]
pub struct TaskHistory {
    /// Whether one is to start as soon as it can.
    pub is_scheduled: bool,
    pub count: u64,
    /// Why the last one failed.
    pub failure: Option<String>,
    pub failures_in_a_row: u32,
    pub last_ended: Option<Instant>,
    pub last_duration: Option<Duration>,
}

impl TaskHistory {
    pub fn note_end(&mut self, failure: Option<String>, now: Instant) {
        self.failures_in_a_row = if failure.is_some() { self.failures_in_a_row + 1 } else { 0 };
        self.failure = failure;
        self.last_ended = Some(now);
    }
}

impl State {
    fn history(&mut self, kind: TaskKind) -> &mut TaskHistory {
        match kind {
            TaskKind::Save => &mut self.saves,
            TaskKind::Rewrite => &mut self.rewrites,
        }
    }

    pub(super) fn running(&self, kind: TaskKind) -> Option<&Task> {
        self.task.as_ref().filter(|task| task.kind == kind)
    }

    pub(super) fn is_running(&self, kind: TaskKind) -> bool {
        self.running(kind).is_some()
    }

    /// From here on such a task puts no file in place, though its thread takes a moment to end.
    pub(super) fn abandon(&self, kind: TaskKind) {
        if let Some(task) = self.running(kind) {
            task.is_abandoned.store(true, Relaxed);
        }
    }

    fn end_task(&mut self, failure: Option<io::Error>) {
        let task = self.task.take().expect("it was running");
        // Being abandoned is no fault of the disk, and must not stop writes.
        let was_interrupted =
            failure.as_ref().is_none_or(|error| error.kind() == io::ErrorKind::Interrupted);
        if task.is_abandoned.load(Relaxed) && was_interrupted {
            return;
        }
        if let Some(failure) = &failure {
            let name = if task.kind == TaskKind::Save { "save" } else { "rewrite of the log" };
            log::warn!("The background {name} failed: {failure}");
        }
        let history = self.history(task.kind);
        history.last_duration = Some(task.started.elapsed());
        history.note_end(failure.map(|failure| failure.to_string()), Instant::now());
    }
}

/// Runs `work` on the tasks' thread, and then what it returns in an epoch.
pub fn spawn<F: FnOnce(&mut Context) + Send + 'static>(
    storage: &'static Storage,
    kind: TaskKind,
    is_abandoned: Arc<AtomicBool>,
    work: impl FnOnce() -> io::Result<F> + Send + 'static,
) {
    let state = &mut *storage.state.lock();
    state.task = Some(Task { kind, started: Instant::now(), is_abandoned });
    let history = state.history(kind);
    history.is_scheduled = false;
    history.count += 1;
    storage.task_thread.run(move || {
        let result = work().inspect_err(|error| history::make_room(storage, error));
        storage.runtime.run_epoch(move |cx| {
            let failure = result.map(|conclude| conclude(cx)).err();
            storage.state.lock().end_task(failure);
            storage.task_ended.notify_all();
            schedule::start_due(cx);
        });
    });
}
