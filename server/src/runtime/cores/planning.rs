//! Gathering a core's jobs and ready connections into a batch, and publishing it.

use std::sync::Arc;

use pinion_engine::Flag;
use pinion_order::BATCHES_PER_CORE;

use super::delivery::LIMITED_SHARE_OPS;
use super::front::Front;
use super::input::LITTLE_INPUT_BYTES;
use crate::runtime::batch::Batch;
use crate::runtime::hub::{Admission, MemoryVerdict};
use crate::runtime::plan::{BATCH_BYTES, Setting, Stop};

/// While eviction is behind, a batch has about this many bytes of requests, from connections that
/// have sent little.
const LIGHT_BATCH_BYTES: usize = 64 << 10;
/// A batch with larger buffers is soon dropped, so they do not count against `maxmemory`.
const PASSING_BUFFER_BYTES: usize = 64 << 10;

impl Front {
    /// Whether [`Self::publish_batch`] has anything to do.
    pub fn has_work(&self) -> bool {
        let blocked = self.rules_are_stale
            || self.in_flight.len() == BATCHES_PER_CORE
            || !self.in_flight.is_empty() && self.gate.is_probing();
        match self.busy {
            Some(_) => !self.ready.is_empty(),
            None => !(blocked || self.ready.is_empty() && self.jobs.is_empty()),
        }
    }

    /// Plans a batch and gives it a ticket. The caller must start it.
    pub fn publish_batch(&mut self) -> Option<Arc<Batch>> {
        if self.busy.is_some() {
            self.answer_while_busy();
            return None;
        }
        if !self.has_work() {
            return None;
        }
        let (batch, job_count) = self.plan_batch()?;
        if !self.runtime.sequencer.publish(&batch, self.rules.epoch) {
            self.rules_are_stale = true;
            batch.shares.iter().for_each(|share| self.take_back_share(share.connection, &batch));
            self.spare_batches.push(batch);
            return None;
        }
        self.jobs.drain(..job_count);
        self.published_jobs += job_count as u64;
        self.gauge.operations += batch.ops.len() as u64;
        // The epoch has risen, and any batch would be refused until its rules arrive.
        self.rules_are_stale = batch.raises_epoch;
        self.in_flight.push_back(batch.clone());
        Some(batch)
    }

    /// Returns the batch, unless it is empty, and how many of the jobs it took.
    pub(super) fn plan_batch(&mut self) -> Option<(Arc<Batch>, usize)> {
        self.exempt_buffers(None);
        let mut shared = self.spare_batch();
        let batch = Arc::get_mut(&mut shared).expect("a spare batch has one owner");
        let MemoryVerdict { admission, step, ceiling_bytes } = self.judge_memory();
        step.into_iter().for_each(|step| batch.push_job(step, &self.rules));
        batch.memory_ceiling = ceiling_bytes;
        batch.out_of_memory = admission == Admission::OutOfMemory;
        let mut job_count = 0;
        while let Some(job) =
            self.jobs.get(job_count).filter(|_| self.busy.is_none() && !batch.is_full())
        {
            batch.push_job(job.clone(), &self.rules);
            job_count += 1;
        }
        match admission {
            Admission::All | Admission::OutOfMemory => self.plan_shares(batch),
            Admission::Light => self.plan_light_shares(batch),
            Admission::None => {}
        }
        self.exempt_buffers(Some(batch));
        // Its effects, twice over, are not data.
        batch.memory_ceiling = ceiling_bytes.map(|ceiling| ceiling + 2 * batch.bytes.len());
        if batch.ops.is_empty() {
            self.spare_batches.push(shared);
            return None;
        }
        batch.ensure_part(self.index);
        batch.peers = self.runtime.peers_of(batch, self.active_cores, self.now_ms);
        Some((shared, job_count))
    }

    /// The shard that stands in for a busy script's has no data to make room for.
    #[inline]
    fn judge_memory(&mut self) -> MemoryVerdict {
        if self.rules.config.maxmemory == 0 || self.busy.is_some() {
            return MemoryVerdict::default();
        }
        self.gate.admit(&self.rules, !self.ready.is_empty())
    }

    #[inline]
    fn plan_shares(&mut self, batch: &mut Batch) {
        let mut reply_bytes = 0;
        // Replies that the last ones did not foretell are bounded by the number of requests.
        let max_ops = self.share_ops_limit().max(LIMITED_SHARE_OPS);
        while !batch.is_full()
            && batch.ops.len() < max_ops
            && reply_bytes < BATCH_BYTES
            && let Some(key) = self.ready.pop_front()
        {
            reply_bytes += self.connections.get(key).map_or(0, |c| c.share_reply_bytes);
            self.plan_share(key, batch);
        }
    }

    fn plan_light_shares(&mut self, batch: &mut Batch) {
        for _ in 0..self.ready.len() {
            if batch.is_full() || batch.bytes.len() >= LIGHT_BATCH_BYTES {
                return;
            }
            let key = self.ready.pop_front().expect("each turn takes one of those counted");
            match self.connections.get(key) {
                Some(heavy) if heavy.intake.backlog() >= LITTLE_INPUT_BYTES => {
                    self.ready.push_back(key)
                }
                _ => self.plan_share(key, batch),
            }
        }
    }

    #[inline]
    fn plan_share(&mut self, key: usize, batch: &mut Batch) {
        let max_ops = self.share_ops_limit();
        let Some(connection) = self.connections.get_mut(key) else { return };
        connection.is_ready = false;
        if !connection.can_plan() {
            return;
        }
        let may_have_more =
            connection.intake.backlog() >= LITTLE_INPUT_BYTES || connection.stop == Stop::Full;
        if connection.placement.checked_for != self.active_cores && self.move_if_misplaced(key) {
            return;
        }
        if may_have_more {
            // What it pulls may have been sent after other clients hung up.
            batch.has_dropped_departed = false;
            if !self.pull(key) {
                return;
            }
        }
        let connection = &mut self.connections[key];
        connection.intake.has_held_replies = !connection.held.is_empty();
        let busy = self.busy.as_ref().map(|busy| busy.script);
        let setting = Setting {
            runtime: self.runtime,
            rules: &self.rules,
            roles: &self.roles,
            admitted: &self.admitted,
            home: self.index,
            busy,
            max_ops,
        };
        let earlier_shares = batch.shares.len();
        connection.stop = connection.intake.plan(batch, &setting);
        connection.has_input = connection.stop != Stop::Drained;
        connection.in_flight = batch.shares.len() > earlier_shares;
        if !connection.in_flight {
            connection.intake.commit();
            // Or other connections could start each batch, and the request would never go.
            if connection.stop == Stop::Large {
                connection.is_ready = true;
                self.ready.push_front(key);
            }
            self.review(key);
        } else if connection.intake.cursor.last_command.is_some_and(|it| it.has(Flag::Blocking)) {
            // Now, since other clients may see it blocked before this core does.
            self.watch_for_departure(key);
        }
    }

    /// Undoes the planning of a connection's share, none of which will run.
    pub(super) fn take_back_share(&mut self, key: usize, batch: &Batch) {
        let connection = &mut self.connections[key];
        connection.intake.roll_back(batch);
        connection.stop = Stop::Barrier;
        connection.has_input = true;
        connection.in_flight = false;
        self.review(key);
    }

    fn spare_batch(&mut self) -> Arc<Batch> {
        // The core that finished a batch may hold on to it a moment longer.
        let spare = self.spare_batches.iter_mut().rposition(|batch| Arc::get_mut(batch).is_some());
        let Some(mut spare) = spare.map(|index| self.spare_batches.swap_remove(index)) else {
            return Arc::new(Batch::new(self.index, self.runtime.cores.len(), self.rules.clone()));
        };
        let batch = Arc::get_mut(&mut spare).expect("it was chosen for that");
        batch.clear();
        if !Arc::ptr_eq(&batch.rules, &self.rules) {
            batch.rules = self.rules.clone();
        }
        spare
    }

    /// Keeps the core's large batches and spare buffers from being paid for with keys. Expiry has each
    /// core plan ten times a second, so the figure is never old.
    #[inline]
    fn exempt_buffers(&mut self, planned: Option<&Batch>) {
        if self.rules.config.maxmemory == 0 {
            return self.passing_buffers.set(0);
        }
        // The input buffers that filled a batch will pass too.
        let has_large_input = |batch: &&Batch| batch.bytes.len() >= BATCH_BYTES;
        let done = || self.spare_batches.iter().map(Arc::as_ref);
        for share in done().filter(has_large_input).flat_map(|batch| &batch.shares) {
            self.connections.get_mut(share.connection).into_iter().for_each(|c| c.intake.shrink());
        }
        // Whoever runs a batch holds the locks of its parts.
        let running = || self.in_flight.iter().map(Arc::as_ref);
        let buffers = done().chain(planned).map(Batch::buffer_bytes);
        let buffers = buffers.chain(running().map(|batch| batch.bytes.capacity()));
        let buffers = buffers.chain([self.reactor.spare_bytes()]);
        let shares = running().chain(planned).filter(has_large_input).flat_map(|b| &b.shares);
        // A write's effect is yet to be copied into its part, and from there into the outcome.
        let copies = if self.rules.logs || self.rules.replication.has_backlog { 2 } else { 0 };
        let large = running().chain(planned).filter(has_large_input);
        let buffers = buffers.chain(
            large.map(|batch| copies.min(2 - usize::from(batch.is_large)) * batch.bytes.len()),
        );
        let inputs = shares.filter_map(|share| self.connections.get(share.connection));
        let bytes = buffers.filter(|&bytes| bytes > PASSING_BUFFER_BYTES).sum::<usize>()
            + inputs.map(|connection| connection.intake.input_len()).sum::<usize>();
        self.passing_buffers.set(bytes);
    }
}
