//! Turning the offset that replicas have confirmed into the batches that may be seen.
//!
//! Output waits for a batch's position, which is known as the batch runs. Replicas speak of offsets
//! in the stream, which a batch gets only as it is released. This keeps the pairs in between.

use std::collections::VecDeque;
use std::sync::mpsc;

use pinion_cluster::roster::Confirmed;
use pinion_engine::{Context, ShardSet};

use super::{Replication, State};
use crate::runtime::{Epoch, Job, Runtime, RuntimeContext, after_release, running_position};

type Sequel = Box<dyn FnOnce(bool) + Send>;

enum Waiter {
    Batch(u64),
    Sequel(Sequel),
}

#[derive(Default)]
pub(super) struct Unconfirmed {
    /// What waits for each offset, in rising order.
    waiters: VecDeque<(u64, Waiter)>,
    /// How many operations that close held connections are not yet released. Until then, batches
    /// from before them may still come, which no offset must confirm.
    pub endings: usize,
}

impl Unconfirmed {
    #[inline]
    pub fn add_batch(&mut self, offset: u64, position: u64) {
        self.waiters.push_back((offset, Waiter::Batch(position)));
    }
}

impl State {
    /// Lets go of all that the machine has confirmed.
    #[inline]
    pub(super) fn pass_confirmed(&mut self, replication: &Replication) {
        let runtime = replication.runtime;
        if self.unconfirmed.endings > 0 {
            return runtime.set_lease(0);
        }
        let Confirmed { offset, lease_until_ms } = self.replicator.confirmed();
        runtime.set_lease(lease_until_ms);
        let mut last = None;
        while let Some((_, waiter)) = self.unconfirmed.waiters.pop_front_if(|it| it.0 <= offset) {
            match waiter {
                Waiter::Batch(position) => last = Some(position),
                Waiter::Sequel(sequel) => run_sequel(runtime, sequel, true),
            }
        }
        last.into_iter().for_each(|position| runtime.confirm(position));
    }
}

/// Gives up all output that waits, once the batches before this one have come. The caller has counted
/// it in [`Unconfirmed::endings`]. Sequels wait on for as long as the master is in office.
pub(super) fn abandon(cx: &mut Epoch, is_deposed: bool) {
    let (replication, position) = (Replication::of(cx), running_position(cx));
    after_release(cx, move || {
        let state = &mut *replication.state.lock();
        if is_deposed {
            for (_, waiter) in state.unconfirmed.waiters.drain(..) {
                if let Waiter::Sequel(sequel) = waiter {
                    run_sequel(replication.runtime, sequel, false);
                }
            }
        }
        replication.runtime.abandon_held_output(position);
        state.unconfirmed.endings -= 1;
    });
}

/// As a job, since the caller holds locks that a sequel may need.
fn run_sequel(runtime: &Runtime, sequel: Sequel, is_confirmed: bool) {
    runtime.submit(Job::on(ShardSet::one(0), move |_| sequel(is_confirmed)));
}

/// Calls `sequel` with true once no failover can take back the writes of this batch or of an earlier
/// one, and with false if the server is deposed first. Unguarded, that is at the batch's release.
/// It must be quick, and must not take the journal's lock.
pub fn after_confirmation(cx: &mut Context, sequel: impl FnOnce(bool) + Send + 'static) {
    if !cx.rules().replication.is_guarded {
        return after_release(cx, || sequel(true));
    }
    let replication = Replication::of(cx);
    after_release(cx, move || {
        let state = &mut *replication.state.lock();
        let offset = state.replicator.history().written_offset();
        state.unconfirmed.waiters.push_back((offset, Waiter::Sequel(Box::new(sequel))));
        state.carry_out(replication);
    });
}

/// Runs `task` as an epoch job, and returns its result once [`after_confirmation`] says true. Never
/// call it from a core.
pub fn run_confirmed<R: Send + 'static>(
    replication: &Replication,
    task: impl FnOnce(&mut Epoch) -> R + Send + 'static,
) -> Option<R> {
    let (sender, receiver) = mpsc::channel();
    replication.runtime.submit(replication.runtime.epoch_job(move |cx| {
        let result = task(cx);
        after_confirmation(cx, move |is_confirmed| {
            drop(sender.send(is_confirmed.then_some(result)))
        });
    }));
    receiver.recv().expect("a batch that has run is confirmed or given up")
}

/// Whether a master may act on what it reads: it is not guarded, or no other can have taken over.
pub fn has_lease(replication: &Replication) -> bool {
    !replication.runtime.rules().replication.is_guarded || replication.runtime.has_lease()
}
