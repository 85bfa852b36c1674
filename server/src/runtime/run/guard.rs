//! What a shard does around a command, or a transaction, for the sake of its slot.

use pinion_engine::{CallerFlags, Context, NoticeKind};
use pinion_resp::Reply;

use crate::runtime::batch::{Action, Batch, Call};
use crate::runtime::hub::RuntimeContext;
use crate::runtime::rules::Route;

/// The request that began a transaction, which is not among its calls.
const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";

impl Batch {
    /// Whether the calls may run. If not, the last of them is answered with a redirection.
    #[inline(never)]
    pub(super) fn passes(
        &self,
        cx: &mut Context,
        calls: &[Call],
        route: Route,
        reply: &mut Reply,
    ) -> bool {
        let Route::Moving(slot) = route else { return true };
        let requests = &mut calls.iter().map(|call| (call.command, self.request(&call.words)));
        let checked = self.rules.slots.router.check_keys(cx, &self.rules, slot, requests);
        let Err(error) = checked else { return true };
        cx.reject(calls.last().map(|call| call.command), &error, reply);
        false
    }

    /// Whether [`Self::passes`] will refuse the calls, which then need no memory here.
    #[inline(never)]
    pub(super) fn will_be_redirected(&self, cx: &Context, action: &Action, calls: &[Call]) -> bool {
        let (Action::Guarded(_, Route::Moving(slot))
        | Action::Transaction(_, Some(Route::Moving(slot)))) = action
        else {
            return false;
        };
        let requests = calls.iter().map(|call| (call.command, self.request(&call.words)));
        self.rules.slots.router.check_keys(cx, &self.rules, *slot, &mut { requests }).is_err()
    }

    /// Runs the calls, and adds their cost to the statistics of their slot if those are kept.
    #[inline(never)]
    pub(super) fn counted(
        &self,
        cx: &mut Context,
        calls: &[Call],
        route: Route,
        reply: &mut Reply,
        run: impl FnOnce(&mut Context, &mut Reply),
    ) {
        if !self.rules.config.cluster_slot_stats_enabled {
            return run(cx, reply);
        }
        let (start, started_nanos) = (reply.position(), cx.clock_nanos());
        let (earlier_notices, earlier_effects) =
            (cx.outputs.notices.len(), cx.outputs.effect_bytes.len());
        cx.script_slot = None;
        run(cx, reply);
        let Some(slot) = route.slot().or(cx.script_slot) else { return };
        let (reply_len, notices) = (reply.len_since(start), &cx.outputs.notices[earlier_notices..]);
        // A call that blocks is counted when its wait ends.
        if notices.iter().any(|notice| matches!(notice.kind, NoticeKind::Blocked { .. })) {
            return;
        }
        let pushes = notices.iter().filter(|notice| notice.kind == NoticeKind::Push);
        let pushed_len: usize = pushes.map(|push| push.bytes.len()).sum();
        let effect_len = cx.outputs.effect_bytes.len() - earlier_effects;
        let copies = if effect_len > 0 { cx.runtime().hooks().stream.replica_count() } else { 0 };
        let is_heard = !cx.caller.is(CallerFlags::REPLAY);
        let sent_len = if is_heard { reply_len + pushed_len + copies * effect_len } else { 0 };
        let nanos = cx.clock_nanos().saturating_sub(started_nanos);
        let stats = cx.slot_stats(slot);
        calls.iter().for_each(|call| stats.add_request(self.request(&call.words)));
        stats.received_bytes += if calls.len() > 1 { MULTI.len() as u64 } else { 0 };
        stats.nanos += nanos;
        stats.sent_bytes += sent_len as u64;
    }
}
