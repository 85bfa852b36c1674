//! The job that makes room. It holds every shard, so it sees what all earlier writes have taken, and
//! chooses among all keys. Each step is bounded; what is left over goes on in the background.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pinion_engine::Context;
use pinion_engine::eviction::{Compaction, Evictor, Policy};

use super::budget;
use crate::features::eviction::Eviction;
use crate::os::memory;
use crate::runtime::{Job, RuntimeContext};

/// A step frees this share of the limit more than it must, up to that many bytes, so that it serves
/// many writes.
const HEADROOM_SHARE: usize = 1024;
const MAX_HEADROOM_BYTES: usize = 128 << 10;
/// How far writes may get ahead of the steps.
const SLACK_BYTES: usize = 2 << 20;
/// A pass of compaction is to end before this share of the limit has been evicted.
const COMPACTION_SHARE: usize = 32;
/// The steward looks again each time that this share of the limit has been evicted.
const STEWARD_SHARE: usize = 128;
/// The rest between steps in the background, which is the clients' share of the time.
const PAUSE: Duration = Duration::from_millis(1);

/// What one step leaves for the next.
#[derive(Default)]
pub(super) struct Progress {
    evictor: Evictor,
    /// The epoch, and the least memory that its steps have got down to. Clients wait for what they
    /// add to that, but not for what a lowered limit takes away.
    lowest_bytes: Option<(u64, usize)>,
    /// No key goes until the reclaimer has freed this many values.
    awaited_garbage: Option<u64>,
    /// With the bytes that have been evicted since it began.
    compaction: Option<(Compaction, usize)>,
    /// Evicted since the steward was last woken.
    unseen_bytes: usize,
    has_background_step: bool,
}

/// Where memory stands after eviction's part of a step.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Fits,
    /// More is to be freed.
    Over,
    /// As `Over`, and clients have added much to it.
    Behind,
    /// Nothing more can be freed.
    Full,
}

/// One step. `answer` learns whether memory is over the limit with nothing left to free.
pub(super) fn job(eviction: &Eviction, answer: impl FnOnce(bool) + Send + 'static) -> Arc<Job> {
    Job::on(eviction.runtime.all_shards(), move |cx| {
        let progress = &mut Eviction::of(cx).progress.lock();
        answer(progress.step(cx, false) == Standing::Full);
    })
}

/// Starts a pass of compaction, unless one is running.
pub(super) fn compact(eviction: &Eviction) {
    if !eviction.is_compacting.swap(true, Relaxed) {
        eviction.runtime.submit(Job::on(eviction.runtime.all_shards(), |cx| {
            let progress = &mut Eviction::of(cx).progress.lock();
            progress.compaction = Some(Default::default());
            progress.step(cx, true);
        }));
    }
}

impl Progress {
    fn step(&mut self, cx: &mut Context, in_background: bool) -> Standing {
        let (eviction, rules) = (Eviction::of(cx), cx.rules());
        let standing = match budget::limit_bytes(&rules).zip(budget::policy(&rules.config)) {
            Some((limit_bytes, policy)) => self.evict(cx, limit_bytes, policy),
            None => Standing::Fits,
        };
        if in_background || self.compaction_lag_bytes(cx) > 0 {
            self.compact(cx);
        }
        let is_behind = standing == Standing::Behind || self.compaction_lag_bytes(cx) > SLACK_BYTES;
        eviction.is_behind.store(is_behind, Relaxed);

        let has_more =
            matches!(standing, Standing::Over | Standing::Behind) || self.compaction.is_some();
        if has_more && !std::mem::replace(&mut self.has_background_step, true) {
            let next = Job::on(eviction.runtime.all_shards(), move |cx| {
                let progress = &mut eviction.progress.lock();
                progress.has_background_step = false;
                progress.step(cx, true);
            });
            eviction.runtime.submit_after(PAUSE, next);
        }
        standing
    }

    fn evict(&mut self, cx: &mut Context, limit_bytes: usize, policy: Policy) -> Standing {
        let (eviction, config) = (Eviction::of(cx), &cx.rules().config);
        let is_over = || budget::counted_bytes(eviction, config) > limit_bytes;
        let mut has_victims = true;
        memory::report();
        if !is_over() {
            self.awaited_garbage = None;
        } else if !self.awaits_garbage(eviction) {
            has_victims = self.free_keys(cx, limit_bytes, policy);
            eviction.has_victims.store(has_victims, Relaxed);
        }

        let (epoch, counted_bytes) = (cx.rules().epoch, budget::counted_bytes(eviction, config));
        let earlier = self.lowest_bytes.take().filter(|(earlier, _)| *earlier == epoch);
        let lowest_bytes = earlier.map_or(counted_bytes, |(_, bytes)| bytes.min(counted_bytes));
        if is_over() && !has_victims && eviction.runtime.reclaimer.pending() == 0 {
            return Standing::Full;
        }
        self.lowest_bytes = Some((epoch, lowest_bytes.max(limit_bytes)));
        match counted_bytes {
            bytes if bytes <= limit_bytes => Standing::Fits,
            bytes if bytes <= lowest_bytes.max(limit_bytes) + SLACK_BYTES => Standing::Over,
            _ => Standing::Behind,
        }
    }

    /// Whether values that were discarded before memory was found to be short are yet to be freed.
    /// Later ones are not waited for, or a stream of them would hold eviction off for ever.
    fn awaits_garbage(&mut self, eviction: &Eviction) -> bool {
        self.awaited_garbage.get_or_insert(eviction.runtime.reclaimer.discarded());
        self.awaited_garbage.take_if(|count| eviction.runtime.reclaimer.freed() >= *count).is_none()
    }

    /// Returns whether any further key could go.
    fn free_keys(&mut self, cx: &mut Context, limit_bytes: usize, policy: Policy) -> bool {
        let (eviction, config, started) = (Eviction::of(cx), &cx.rules().config, Instant::now());
        let goal_bytes = limit_bytes - (limit_bytes / HEADROOM_SHARE).min(MAX_HEADROOM_BYTES);
        let wanted_bytes = || budget::counted_bytes(eviction, config).saturating_sub(goal_bytes);
        let evicted = self.evictor.step(cx, policy, wanted_bytes(), || wanted_bytes() == 0);
        memory::report();
        eviction.runtime.record_latency("eviction-cycle", started.elapsed());

        self.compaction.iter_mut().for_each(|(_, bytes)| *bytes += evicted.bytes);
        self.unseen_bytes += evicted.bytes;
        if self.unseen_bytes > (limit_bytes / STEWARD_SHARE).max(SLACK_BYTES / 2) {
            self.unseen_bytes = 0;
            eviction.wake_steward();
        }
        evicted.has_victims
    }

    fn compact(&mut self, cx: &mut Context) {
        let ends = |(pass, _): &mut (Compaction, _)| !pass.step(cx, memory::is_in_sparse_page);
        if self.compaction.take_if(ends).is_some() {
            let eviction = Eviction::of(cx);
            eviction.is_compacting.store(false, Relaxed);
            eviction.wake_steward();
        }
    }

    /// How much more has been evicted than the progress of compaction allows for.
    fn compaction_lag_bytes(&self, cx: &mut Context) -> usize {
        let Some((pass, evicted_bytes)) = &self.compaction else { return 0 };
        let allowance_bytes = cx.rules().config.maxmemory as usize / COMPACTION_SHARE;
        evicted_bytes.saturating_sub((allowance_bytes as f64 * pass.progress(cx)) as usize)
    }
}
