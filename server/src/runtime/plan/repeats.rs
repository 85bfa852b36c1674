//! The short way for most of a pipeline: a single-key command that this share has already admitted.
//!
//! For an unrestricted caller outside a transaction, admitting such a command depends on nothing
//! but the command and, in a cluster, the key's slot. So the verdict is remembered until a request
//! of another sort intervenes.

use pinion_engine::keyspace::{hash, shard_of_slot, slot, with_slot_hint};
use pinion_engine::{CallerFlags, Registered};
use pinion_resp::{Limits, Request, parse_whole};

use super::{BATCH_BYTES, BATCH_OPS, Intake, Planner};
use crate::runtime::batch::Call;
use crate::runtime::rules::Pause;

/// The ids of commands that were admitted, each in the place that its low bits give.
pub struct Admitted([u16; PLACES]);

const PLACES: usize = 16;

impl Default for Admitted {
    fn default() -> Self {
        Self([u16::MAX; PLACES])
    }
}

impl Admitted {
    #[inline(always)]
    pub fn has(&self, command: &Registered) -> bool {
        usize::from(self.0[command.id % PLACES]) == command.id
    }
}

impl Planner<'_> {
    /// Remembers a command that has just been planned as an ordinary call, if its like may follow.
    #[inline]
    pub(super) fn remember(&mut self, command: &Registered) {
        let rules = self.setting.rules;
        let watches_slots = rules.config.cluster_slot_stats_enabled || rules.slots.is_handing_over;
        let may_repeat = command.has_single_key
            && self.flags.contains(CallerFlags::UNRESTRICTED)
            && rules.pause == Pause::None
            && !(self.muted || watches_slots || self.setting.busy.is_some());
        if may_repeat {
            self.admitted.0[command.id % PLACES] = command.id as u16;
        }
    }

    /// Plans requests for as long as they repeat remembered commands and there is room. Their bytes
    /// are read where they lie and copied together, since reading a fresh copy stalls the processor.
    pub(super) fn plan_repeats(&mut self, end_op: usize, limits: Limits) {
        let (Intake { input, cursor, .. }, batch) = (&mut *self.intake, &mut *self.batch);
        let (rules, shared) = (self.setting.rules, &*self.setting.runtime.shared);
        let (input, offset, first_op) =
            (&input[cursor.consumed..], batch.bytes.len(), batch.ops.len());
        let (end_op, end_byte) = (end_op.min(BATCH_OPS), BATCH_BYTES.saturating_sub(offset));
        let (is_cluster, shard_count) = (rules.config.cluster_enabled, shared.shard_count);
        let (mut len, mut first_span) = (0, batch.spans.len());
        while batch.ops.len() < end_op
            && len < end_byte
            && let Some(end) = parse_whole(input, len, limits, &mut batch.spans)
            && let request = Request::new(input, &batch.spans[first_span..])
            && let Some(command) = shared.commands.find_short(self.flags, request.word(0))
            && self.admitted.has(command)
            && command.arity.allows(request.len())
        {
            let (mut hash, mut shard) = (hash(request.word(1)), 0);
            if shard_count > 1 || is_cluster {
                let slot = slot(request.word(1));
                if rules.links.has(slot) || is_cluster && !rules.slots.plain.contains(slot) {
                    break;
                }
                (hash, shard) = (with_slot_hint(hash, slot), shard_of_slot(slot, shard_count));
            }
            batch.spans[first_span..].iter_mut().for_each(|span| span.start += offset as u32);
            let words = first_span as u32..batch.spans.len() as u32;
            batch.push_call(Call { command, words, hash: Some(hash) }, shard, cursor.db);
            (len, first_span, cursor.last_command) = (end, batch.spans.len(), Some(command));
        }
        batch.spans.truncate(first_span);
        batch.bytes.extend_from_slice(&input[..len]);
        cursor.consumed += len;
        cursor.commands += (batch.ops.len() - first_op) as u64;
    }
}
