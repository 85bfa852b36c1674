//! Running a batch's operations on the shards that are held.
//!
//! A part runs its operations in order, straight from the batch, and writes only to its own buffers.
//! So the parts of one batch can run on different cores with nothing shared but what they read.

mod guard;
mod moment;
mod prefetch;
mod written;

use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::{CallerFlags, Context, Flag, Outputs, Run, Shard};
use pinion_order::Loan;
use pinion_resp::Reply;

use self::moment::catch_up_clock;
use self::prefetch::{Lookahead, run_prefetched};
use crate::runtime::batch::replies::PartReplies;
use crate::runtime::batch::steps::{QUICK_BYTES, Step, StepKind};
use crate::runtime::batch::{Action, Batch, Call, Part};
use crate::runtime::hub::{CoreHost, Runtime, RuntimeContext};

/// After an operation that took this long, later ones get a new time.
const SLOW_NANOS: u64 = 500_000;

impl Batch {
    /// See [`pinion_order::Worker::run_part`].
    pub fn run_part(&self, shard: &mut Box<Shard>, host: &mut CoreHost) -> Option<Loan> {
        let steps = &self.steps[shard.index()];
        let Part { done, replies, outputs } = &mut *self.parts[shard.index()].lock();
        // Between two loans there is often nothing to do.
        if steps.get(*done).is_some_and(|step| step.kind != StepKind::Loan) {
            let (runtime, moment) = (host.runtime, self.moment(host.runtime));
            let cx = &mut Context::new(std::slice::from_mut(shard), outputs, host, moment);
            *done += self.run_steps::<false>(cx, runtime, &steps[*done..], replies);
        }
        let id = steps.get(*done)?.index;
        *done += 1;
        Some(Loan { id, shards: self.loans[id as usize].shards })
    }

    pub fn run_loan(&self, loan: Loan, shards: &mut [Box<Shard>], host: &mut CoreHost) {
        let lending = &self.loans[loan.id as usize];
        let Part { replies, outputs, .. } = &mut *self.parts[usize::from(lending.keeper)].lock();
        let (runtime, moment) = (host.runtime, self.moment(host.runtime));
        let cx = &mut Context::new(shards, outputs, host, moment);
        self.run_steps::<true>(cx, runtime, &self.lent_steps[lending.steps.clone()], replies);
    }

    /// Runs steps up to the first loan, and returns how many that were.
    #[inline]
    fn run_steps<const IS_LOAN: bool>(
        &self,
        cx: &mut Context,
        runtime: &Runtime,
        steps: &[Step],
        replies: &mut PartReplies,
    ) -> usize {
        let earlier_effects = cx.outputs.effects.len();
        let (mut lookahead, mut position) = (Lookahead::<IS_LOAN>::new(self, steps), 0);
        while let Some(step) = steps.get(position).filter(|step| step.kind != StepKind::Loan) {
            if step.kind == StepKind::Quick && cx.may_time_in_runs() {
                let end = self.run_quick(cx, steps, position, &mut lookahead, replies);
                if std::mem::replace(&mut position, end) < end {
                    continue;
                }
            }
            lookahead.advance(cx, position);
            self.run_op(cx, step.index, replies);
            replies.ends.push(replies.bytes.len());
            position += 1;
        }
        self.note_outputs(runtime, cx.outputs, earlier_effects);
        position
    }

    fn note_outputs(&self, runtime: &Runtime, outputs: &Outputs, earlier_effects: usize) {
        if !(outputs.effects.is_empty() && outputs.notices.is_empty()) {
            self.has_outcome.store(true, Relaxed);
            if self.rules.replication.is_guarded {
                self.note_written(runtime, outputs, earlier_effects);
            }
        }
    }

    /// Makes a sender the caller, and returns false if its operations have been withdrawn. That
    /// happens only while a script runs.
    #[inline(always)]
    fn call_as(&self, cx: &mut Context, sender: u32) -> bool {
        let sender = &self.senders[sender as usize];
        cx.caller = sender.caller;
        !sender.withdrawn.load(Relaxed)
    }

    /// Runs and counts the quick steps from `start` on, as many as make one run. Returns the
    /// position after them.
    #[inline(never)]
    fn run_quick<const IS_LOAN: bool>(
        &self,
        cx: &mut Context,
        steps: &[Step],
        start: usize,
        lookahead: &mut Lookahead<IS_LOAN>,
        replies: &mut PartReplies,
    ) -> usize {
        let steps = &steps[..steps.len().min(start + Run::CAPACITY)];
        let (mut run, mut last, mut sender) = (Run::default(), None, u32::MAX);
        let (mut position, mut reply_start) = (start, replies.bytes.len());
        let mut reply_end = reply_start;
        let reply =
            &mut Reply::attaching(&mut replies.bytes, &mut replies.attachments, cx.caller.protocol);
        // A long reply may have taken long.
        while reply_end - reply_start <= QUICK_BYTES
            && let Some(&Step { kind: StepKind::Quick, index, hash, .. }) = steps.get(position)
            && !self.is_past_ceiling()
        {
            let op = &self.ops[index as usize];
            let (call, is_later_piece) = match &op.action {
                Action::Call(call) => (call, false),
                Action::Piece { call, whole } => (call, whole.start == whole.end),
                _ => unreachable!("only calls are quick"),
            };
            if std::mem::replace(&mut sender, op.sender) != op.sender {
                if !self.call_as(cx, sender) {
                    break;
                }
                reply.set_protocol(cx.caller.protocol);
            }
            lookahead.advance(cx, position);
            cx.outputs.start(index);
            cx.execute_untimed(call.command, self.request(&call.words), Some(hash), reply);
            reply_start = std::mem::replace(&mut reply_end, reply.position());
            replies.ends.push(reply_end);
            run.add(call.command, is_later_piece);
            last = Some(call);
            position += 1;
            if op.settles {
                cx.serve_waiters();
            }
        }
        if let Some(last) = last {
            cx.count_run(&run, last.command, self.request(&last.words));
            if replies.set_aside_if_long(reply_start) {
                *replies.ends.last_mut().expect("a call has run") = replies.bytes.len();
            }
        }
        position
    }

    #[inline(never)]
    fn run_op(&self, cx: &mut Context, index: u32, replies: &mut PartReplies) {
        let op = &self.ops[index as usize];
        if !self.call_as(cx, op.sender) {
            return;
        }
        cx.outputs.start(index);
        let (earlier_len, started_nanos) = (replies.bytes.len(), cx.clock_nanos());
        let reply =
            &mut Reply::attaching(&mut replies.bytes, &mut replies.attachments, cx.caller.protocol);
        // The pieces of a split command or a divided transaction are one command to their client.
        let is_whole = op.unit == index && !matches!(op.action, Action::Piece { .. });
        if !is_whole || self.renew_moment(cx, &op.action, reply) {
            self.run_action(cx, &op.action, reply);
        }
        replies.set_aside_if_long(earlier_len);
        if is_whole && cx.clock_nanos().saturating_sub(started_nanos) >= SLOW_NANOS {
            catch_up_clock(cx);
        }
        if op.settles {
            cx.serve_waiters();
        }
    }

    fn run_action(&self, cx: &mut Context, action: &Action, reply: &mut Reply) {
        match action {
            Action::Call(call) => self.run_call(cx, call, reply),
            Action::Piece { call, whole } => {
                let whole = (!whole.is_empty()).then(|| self.request(whole));
                cx.execute_piece(call.command, self.request(&call.words), call.hash, whole, reply);
            }
            Action::Guarded(call, route) => {
                if self.passes(cx, std::slice::from_ref(call), *route, reply) {
                    let run = |cx: &mut Context, reply: &mut Reply| self.run_call(cx, call, reply);
                    self.counted(cx, std::slice::from_ref(call), *route, reply, run);
                }
            }
            Action::Transaction(calls, route) => {
                let calls = &self.queued[calls.start as usize..calls.end as usize];
                let run =
                    |cx: &mut Context, reply: &mut Reply| self.run_transaction(cx, calls, reply);
                match *route {
                    None => run(cx, reply),
                    Some(route) if self.passes(cx, calls, route, reply) => {
                        self.counted(cx, calls, route, reply, run);
                    }
                    Some(_) => _ = cx.unwatch(cx.caller.client.id),
                }
            }
            Action::Job(job) => job.run(cx, reply),
            Action::Settle | Action::Canned(_) => {}
        }
    }

    #[inline(always)]
    fn run_call(&self, cx: &mut Context, call: &Call, reply: &mut Reply) {
        cx.execute(call.command, self.request(&call.words), call.hash, reply);
    }

    fn run_transaction(&self, cx: &mut Context, calls: &[Call], reply: &mut Reply) {
        let (exec, commands) = calls.split_last().expect("a transaction ends with EXEC");
        let (db, started_nanos) = (cx.caller.db, cx.clock_nanos());
        if cx.unwatch(cx.caller.client.id) {
            reply.array(commands.len());
            run_prefetched(cx, commands, |cx, call| self.run_queued(cx, call, reply));
        } else {
            reply.null_array();
        }
        if cx.caller.db != db || commands.iter().any(|call| call.command.has(Flag::Session)) {
            cx.client().session.lock().selected_db = Some(cx.caller.db);
        }
        cx.count_from(started_nanos);
        self.run_call(cx, exec, reply);
    }

    /// The caller's permissions may have changed since the command was queued.
    fn run_queued(&self, cx: &mut Context, call: &Call, reply: &mut Reply) {
        if !cx.caller.is(CallerFlags::UNRESTRICTED)
            && let Err(error) =
                cx.host.permit(&cx.caller, call.command, self.request(&call.words), true)
        {
            return cx.reject(Some(call.command), &error, reply);
        }
        reply.set_protocol(cx.caller.protocol);
        self.run_call(cx, call, reply);
    }
}
