//! Running a batch's operations on the shards that are held.
//!
//! A part runs its operations in order, straight from the batch, and writes only to its own buffers.
//! So the parts of one batch can run on different cores with nothing shared but what they read.

mod guard;
mod moment;
mod prefetch;
mod written;

use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::{CallerFlags, Context, Flag, Group, Outputs, Shard};
use pinion_order::Loan;
use pinion_resp::{Attachment, Reply};

use self::moment::catch_up_clock;
use self::prefetch::run_prefetched;
use crate::runtime::batch::replies::{LONG_REPLY_BYTES, set_aside};
use crate::runtime::batch::{Action, Batch, Call, Op, Part, Step};
use crate::runtime::hub::{CoreHost, Runtime, RuntimeContext};

/// A run ends after this many calls, and after one that is large enough to be slow by itself.
const RUN_CALLS: u64 = 32;
const QUICK_WORDS: usize = 8;
const QUICK_BYTES: usize = 4096;
/// After an operation that took this long, later ones get a new time.
const SLOW_NANOS: u64 = 500_000;

/// A part's replies, and their attachments.
type Out<'a> = (&'a mut Vec<u8>, &'a mut Vec<Attachment>);

/// Calls of one fast command that follow each other, and are timed together.
#[derive(Default)]
struct Run<'a> {
    last: Option<&'a Call>,
    calls: u64,
}

#[inline(always)]
fn is_quick(call: &Call) -> bool {
    call.hash.is_some()
        && (call.command.has(Flag::Fast) || call.command.group == Group::String)
        && !call.command.has(Flag::Blocking)
}

impl Batch {
    /// See [`pinion_order::Worker::run_part`].
    pub fn run_part(&self, shard: &mut Box<Shard>, host: &mut CoreHost) -> Option<Loan> {
        let steps = &self.steps[shard.index()];
        let Part { done, replies, reply_ends, attachments, outputs } =
            &mut *self.parts[shard.index()].lock();
        let (runtime, earlier_effects) = (host.runtime, outputs.effects.len());
        let moment = self.moment(runtime);
        let mut cx = Context::new(std::slice::from_mut(shard), outputs, host, moment);
        let (mut loan, mut run, times_runs) = (None, Run::default(), cx.may_time_in_runs());
        while let Some(&Step { op: index, .. }) = steps.get(*done) {
            if *done & (self.prefetch_group() - 1) == 0 {
                self.prefetch(&cx.shards()[0], &steps[*done..], *done == 0);
            }
            *done += 1;
            let op = &self.ops[index as usize];
            if let Some(number) = op.loan {
                loan = Some(Loan { id: index, shards: self.loans[usize::from(number)] });
                break;
            }
            match &op.action {
                Action::Call(call) if times_runs && is_quick(call) && !self.is_past_ceiling() => {
                    self.run_quick(&mut cx, index, op, call, &mut run, (replies, attachments));
                }
                _ => {
                    self.end_run(&mut cx, &mut run);
                    self.run_op(&mut cx, index, op, (replies, attachments));
                }
            }
            reply_ends.push(replies.len());
        }
        self.end_run(&mut cx, &mut run);
        self.note_outputs(runtime, cx.outputs, earlier_effects);
        loan
    }

    pub fn run_loan(&self, loan: Loan, shards: &mut [Box<Shard>], host: &mut CoreHost) {
        let op = &self.ops[loan.id as usize];
        let Part { replies, reply_ends, attachments, outputs, .. } =
            &mut *self.parts[usize::from(op.shard)].lock();
        let (runtime, earlier_effects) = (host.runtime, outputs.effects.len());
        let moment = self.moment(runtime);
        let cx = &mut Context::new(shards, outputs, host, moment);
        self.run_op(cx, loan.id, op, (replies, attachments));
        reply_ends.push(replies.len());
        self.note_outputs(runtime, outputs, earlier_effects);
    }

    fn note_outputs(&self, runtime: &Runtime, outputs: &Outputs, earlier_effects: usize) {
        if !(outputs.effects.is_empty() && outputs.notices.is_empty()) {
            self.has_outcome.store(true, Relaxed);
            if self.rules.replication.is_guarded {
                self.note_written(runtime, outputs, earlier_effects);
            }
        }
    }

    /// Makes an operation the current one, and returns false if it has been withdrawn.
    #[inline(always)]
    fn begin(&self, cx: &mut Context, index: u32, op: &Op) -> bool {
        let sender = &self.senders[op.sender as usize];
        cx.caller = sender.caller;
        cx.outputs.start(index);
        !sender.withdrawn.load(Relaxed)
    }

    #[inline(always)]
    fn run_quick<'a>(
        &self,
        cx: &mut Context,
        index: u32,
        op: &Op,
        call: &'a Call,
        run: &mut Run<'a>,
        (out, attachments): Out,
    ) {
        if run.last.is_some_and(|last| last.command.id != call.command.id) {
            self.end_run(cx, run);
        }
        if !self.begin(cx, index, op) {
            return;
        }
        let (request, earlier_len) = (self.request(&call.words), out.len());
        cx.execute_untimed(
            call.command,
            request,
            call.hash,
            &mut Reply::attaching(out, attachments, cx.caller.protocol),
        );
        *run = Run { last: Some(call), calls: run.calls + 1 };
        let is_small = request.len() <= QUICK_WORDS
            && request.word(request.len() - 1).len() + out.len() - earlier_len <= QUICK_BYTES;
        if !is_small || run.calls == RUN_CALLS {
            self.end_run(cx, run);
            if out.len() - earlier_len >= LONG_REPLY_BYTES {
                set_aside(earlier_len, out, attachments);
            }
        }
        if op.settles {
            cx.serve_waiters();
        }
    }

    #[inline(always)]
    fn end_run(&self, cx: &mut Context, run: &mut Run) {
        if let Run { last: Some(last), calls } = std::mem::take(run) {
            cx.count_run(last.command, self.request(&last.words), calls);
        }
    }

    #[inline(never)]
    fn run_op(&self, cx: &mut Context, index: u32, op: &Op, (out, attachments): Out) {
        if !self.begin(cx, index, op) {
            return;
        }
        let (earlier_len, started_nanos) = (out.len(), cx.clock_nanos());
        let reply = &mut Reply::attaching(out, attachments, cx.caller.protocol);
        // The pieces of a split command or a divided transaction are one command to their client.
        let is_whole = op.unit == index && !matches!(op.action, Action::Piece { .. });
        if !is_whole || self.renew_moment(cx, &op.action, reply) {
            self.run_action(cx, &op.action, reply);
        }
        if out.len() - earlier_len >= LONG_REPLY_BYTES {
            set_aside(earlier_len, out, attachments);
        }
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
