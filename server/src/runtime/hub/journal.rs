//! The ordered stages of a batch's way out: where its effects go, and what its replies wait for.
//!
//! A batch is handed back to its core as soon as its effects are on their way to the log. What must
//! not be seen before they are safe there waits behind the batch's fence: replies and pushes in
//! their connections, and the replication stream and other [`after_release`] actions here. A batch
//! may have read anything that came before it, so its fence includes those of all earlier batches.
//!
//! On a guarded master, output also waits for the replicas. A release never does: it is what feeds them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::Thread;

use pinion_engine::{Context, Error, ShardSet};
use pinion_order::{Fence, Mark};
use pinion_persistence::log::Stamp;

use super::{Mail, Runtime, RuntimeContext};
use crate::runtime::batch::{Batch, Fences, LogWriter, NumberedLog, RecordLog};

/// The state of the ordered stages.
#[derive(Default)]
pub struct Journal {
    writer: LogWriter,
    /// What the latest batch that was handed back waits for on this server's own disk.
    fence: Fence,
    /// The position of the latest guarded batch that wrote, or 0 once that has been passed.
    last_write: u64,
    /// The batches whose release waits for their fence, oldest first.
    unreleased: VecDeque<(Fence, Arc<Batch>)>,
    sleepers: Sleepers,
}

/// Those who have got something in the ordered stages. They are woken once the lock is let go, since
/// waking takes a system call, and may give this processor to whoever is woken.
#[derive(Default)]
pub struct Sleepers {
    pub cores: ShardSet,
    pub threads: Vec<Thread>,
    /// Whether the stream has grown, and whether replies wait for that to be sent.
    pub has_stream: bool,
    pub has_guarded_stream: bool,
}

impl Sleepers {
    #[inline]
    pub fn add(&mut self, mut others: Self) {
        self.cores |= others.cores;
        self.threads.append(&mut others.threads);
        self.has_stream |= others.has_stream;
        self.has_guarded_stream |= others.has_guarded_stream;
    }
}

impl Journal {
    /// Gives a batch's effects their place in the log. Returns whether they are yet to be copied.
    #[inline]
    pub fn place(&mut self, batch: &Batch) -> bool {
        let mut stamp = Stamp::at(batch.stamped_micros());
        if batch.rules.replication.is_replica {
            stamp.position = batch.advance_relay(&mut self.writer.relayed);
            let idle = stamp.position.filter(|_| batch.outcome.lock().effects.is_empty());
            idle.into_iter().for_each(|position| self.writer.pass_idle(position));
        }
        batch.has_outcome() && self.writer.place(&mut batch.outcome.lock(), stamp)
    }

    /// Sends a batch to its core, and its notices to theirs.
    #[inline]
    pub fn hand_back(&mut self, runtime: &Runtime, batch: Arc<Batch>) {
        let (mut own, mut bulletin) = (Fence::NONE, None);
        let is_guarded = batch.rules.replication.is_guarded;
        // Before the release, which may end the guard and with it the waits up to then.
        let moment = if is_guarded { runtime.lease.awaited_position() } else { 0 };
        // A write that was given up in an earlier time in office must not fail this one's output.
        if is_guarded && self.last_write <= runtime.watermarks.position(Mark::Confirmed) {
            self.last_write = 0;
        }
        if batch.has_outcome() || batch.rules.replication.is_replica {
            let mut outcome = batch.outcome.lock();
            own = outcome.fence;
            if let Some(position) = self.writer.commit(std::mem::take(&mut outcome.record)) {
                own = own.with(Mark::Logged, position);
            }
            if is_guarded && !outcome.effects.is_empty() {
                self.last_write = batch.position();
                // An operator's command waits for no write but its own.
                if outcome.epoch_effects.is_some() {
                    own = own.with(Mark::Confirmed, self.last_write);
                }
            }
            bulletin = outcome.bulletin.take();
            let actions = std::mem::take(&mut outcome.log_actions);
            let needs_release = !outcome.release_actions.is_empty()
                || batch.rules.replication.has_backlog && !outcome.effects.is_empty()
                || batch.rules.replication.is_replica;
            drop(outcome);
            self.fence = self.fence.and(own.only([Mark::Logged, Mark::Saved]));
            actions.into_iter().for_each(|action| action(&mut self.writer));
            for closed in std::mem::take(&mut self.writer.closed) {
                self.pass_records(runtime, &closed);
            }
            if needs_release {
                self.release_in_turn(runtime, &batch);
            }
            // The log may have got that far, or failed, before anything was waiting for it.
            if own != Fence::NONE {
                self.follow_log(runtime);
            }
        }
        let mut fences = Fences { all: self.fence.and(own), own };
        if is_guarded {
            fences.all =
                fences.all.with(Mark::Confirmed, self.last_write).with(Mark::Leased, moment);
        }
        if let Some(bulletin) = &bulletin {
            for core in bulletin.cores.iter().filter(|&core| core != batch.core) {
                self.post(runtime, core, Mail::Notices(bulletin.clone(), fences));
            }
        }
        self.post(runtime, batch.core, Mail::HandedBack(batch, bulletin, fences));
    }

    #[inline]
    fn post(&mut self, runtime: &Runtime, core: usize, mail: Mail) {
        if runtime.cores[core].inbox.post(mail) {
            self.sleepers.cores.insert(core);
        }
    }

    #[inline]
    pub fn take_sleepers(&mut self) -> Sleepers {
        let threads = std::mem::take(&mut self.writer.sleepers);
        Sleepers { threads, ..std::mem::take(&mut self.sleepers) }
    }

    fn release_in_turn(&mut self, runtime: &Runtime, batch: &Arc<Batch>) {
        if self.unreleased.is_empty() && runtime.watermarks.reached().covers(self.fence) {
            self.release(runtime, batch);
        } else {
            self.unreleased.push_back((self.fence, batch.clone()));
        }
    }

    fn release(&mut self, runtime: &Runtime, batch: &Batch) {
        let mut outcome = batch.outcome.lock();
        runtime.hooks().stream.take_batch(batch, &outcome);
        self.sleepers.has_stream = true;
        self.sleepers.has_guarded_stream |= batch.rules.replication.is_guarded;
        let actions = std::mem::take(&mut outcome.release_actions);
        drop(outcome);
        actions.into_iter().for_each(|action| action());
    }

    /// Raises a watermark. With a `failure`, the writes that waited for it get that error.
    pub fn advance(
        &mut self,
        runtime: &Runtime,
        mark: Mark,
        position: u64,
        failure: Option<Error>,
    ) {
        // Batches are released first, so that whoever has a reply finds its write in the stream.
        let reached = runtime.watermarks.reached().with(mark, position);
        while let Some((_, batch)) = self.unreleased.pop_front_if(|it| reached.covers(it.0)) {
            self.release(runtime, &batch);
        }
        for core in runtime.watermarks.advance(mark, position, failure).iter() {
            self.post(runtime, core, Mail::FencePassed);
        }
    }

    /// Follows any progress of the log.
    pub fn follow_log(&mut self, runtime: &Runtime) {
        self.writer.current.clone().iter().for_each(|log| self.pass_records(runtime, log));
    }

    /// Passes the records that are safe. If the log has failed, the others pass too and their
    /// writes get `-MISCONF`: waiting for a new log could hold clients for minutes.
    fn pass_records(&mut self, runtime: &Runtime, log: &NumberedLog) {
        let awaited = self.fence.position(Mark::Logged);
        if runtime.watermarks.reached().position(Mark::Logged) >= awaited {
            return;
        }
        let (safe, failure) = log.log.safety();
        self.advance(runtime, Mark::Logged, log.position(safe).min(awaited), None);
        if let Some(failure) = failure {
            let error = Error::coded(format!(
                "MISCONF This write took effect but could not be logged, and may be lost: {failure}"
            ));
            runtime.hooks().stream.log_failed();
            self.advance(runtime, Mark::Logged, awaited, Some(error));
        }
    }

    /// Takes the log away for good. No later batch is acknowledged, since it would not be logged.
    pub fn seal(&mut self) -> Option<Arc<dyn RecordLog>> {
        self.fence = Fence::NEVER.only([Mark::Logged]);
        self.writer.current.take().map(|current| current.log)
    }
}

/// Runs `action` when this batch is released: once its fence is passed and its effects, and no later
/// ones, are in the replication stream, and before its replies leave. The journal is locked meanwhile.
pub fn after_release(cx: &mut Context, action: impl FnOnce() + Send + 'static) {
    cx.edit_outcome(|outcome| outcome.release_actions.push(Box::new(action)));
}
