//! The time and the memory that an operation sees.
//!
//! A batch reads both once, since its shards run side by side and must agree. One thread would have
//! looked again before each command, so a batch does too wherever the difference can show:
//!
//! - An operation that holds every shard is at one point of the order for all of them, and can move
//!   the time on. Scripts, transactions and TIME do so as they start, and any slow one as it ends.
//! - Under `noeviction`, a write checks the memory in use as it runs. The pieces of one that is split
//!   could not agree, so planning splits none while memory is past the limit.

use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::{CallerFlags, Context, Error, Flag, Group, Moment};
use pinion_resp::Reply;

use crate::os::{clock, memory};
use crate::runtime::batch::{Action, Batch, Call};
use crate::runtime::hub::{Runtime, RuntimeContext};

const EXEC_OUT_OF_MEMORY: Error = Error::fixed(
    "EXECABORT Transaction discarded because of: OOM command not allowed when used memory > \
     'maxmemory'.",
);
/// The clock is taken to stand still, rather than to have been set back, within this.
const STANDSTILL_MICROS: i64 = 1000;

impl Batch {
    #[inline]
    pub(super) fn moment(&self, runtime: &Runtime) -> Moment {
        let (lead, mut now_ms) = (&runtime.clock_lead, self.stamped_ms());
        if self.ticket() <= lead.last_ticket.load(Relaxed) {
            now_ms = now_ms.max(lead.unix_micros.load(Relaxed) / 1000);
        }
        Moment { now_ms, micros: 0, out_of_memory: self.out_of_memory }
    }

    /// Whether an operation needs a look at the memory in use before it runs.
    #[inline(always)]
    pub(in crate::runtime) fn is_past_ceiling(&self) -> bool {
        self.memory_ceiling.is_some_and(|ceiling| memory::used_bytes() > ceiling)
    }

    /// Gives a whole command or transaction the time and the verdict on memory that it would have
    /// had by itself. Returns false if it has been refused.
    #[inline]
    pub(super) fn renew_moment(
        &self,
        cx: &mut Context,
        action: &Action,
        reply: &mut Reply,
    ) -> bool {
        let (calls, is_transaction) = match action {
            Action::Call(call) | Action::Guarded(call, _) => (std::slice::from_ref(call), false),
            Action::Transaction(calls, _) => {
                (&self.queued[calls.start as usize..calls.end as usize], true)
            }
            _ => return true,
        };
        let command = calls[0].command;
        if is_transaction || command.has(Flag::AllShards) || command.group == Group::Scripting {
            catch_up_clock(cx);
        }
        self.memory_ceiling.is_none()
            || self.will_be_redirected(cx, action, calls)
            || self.has_memory_for(cx, calls, is_transaction, reply)
    }

    #[inline(never)]
    fn has_memory_for(
        &self,
        cx: &mut Context,
        calls: &[Call],
        is_transaction: bool,
        reply: &mut Reply,
    ) -> bool {
        let needs_memory = calls.iter().any(|call| call.command.has(Flag::DenyOom));
        let may_need_memory =
            needs_memory || calls.iter().any(|call| call.command.group == Group::Scripting);
        let mut is_short =
            may_need_memory && !cx.caller.is(CallerFlags::REPLAY) && self.is_past_ceiling();
        if is_short {
            // What was deleted has been freed, as far as its client can tell.
            cx.runtime().reclaimer.wait_while(|| self.is_past_ceiling());
            is_short = self.is_past_ceiling();
        }
        cx.moment.out_of_memory = is_short;
        if !(is_short && needs_memory) {
            return true;
        }
        if is_transaction {
            cx.unwatch(cx.caller.client.id);
        }
        let error = if is_transaction { EXEC_OUT_OF_MEMORY } else { Error::OUT_OF_MEMORY };
        cx.reject(calls.last().map(|call| call.command), &error, reply);
        false
    }
}

/// Moves the time on for this operation and all that follow, if it holds every shard. No two get
/// the same microsecond, since scripts use TIME to make names.
pub(super) fn catch_up_clock(cx: &mut Context) {
    if !cx.holds_all_shards() {
        return;
    }
    let runtime = cx.runtime();
    let (lead, mut now_micros) = (&runtime.clock_lead, clock::unix_micros());
    let latest_micros = lead.unix_micros.load(Relaxed);
    if (now_micros..now_micros + STANDSTILL_MICROS).contains(&latest_micros) {
        now_micros = latest_micros + 1;
    }
    lead.unix_micros.store(now_micros, Relaxed);
    // The batch that is about to be published may have read the clock already.
    lead.last_ticket.store(runtime.sequencer.published(), Relaxed);
    cx.moment.now_ms = now_micros / 1000;
    cx.moment.micros = (now_micros % 1000) as u16;
}
