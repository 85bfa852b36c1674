//! Noting which keys a guarded batch has changed, so that reads of other keys need not wait for it.
//!
//! It goes by the effects, since they are exactly what a replica may lack, be they of a command, a
//! script, a served waiter, expiry or eviction.

use pinion_engine::keyspace::{hash, shard_of_slot, slot};
use pinion_engine::{CallerFlags, Group, Outputs};
use pinion_resp::{Limits, Parsed, Parser, Request, Span};

use crate::runtime::batch::{Action, Batch, Op};
use crate::runtime::hub::Runtime;

impl Op {
    /// The shard and the hash of the one key that it can touch.
    #[inline]
    pub(in crate::runtime) fn only_key(&self) -> Option<(usize, u64)> {
        let (Action::Call(call) | Action::Guarded(call, _) | Action::Piece { call, .. }) =
            &self.action
        else {
            return None;
        };
        // A loan's shard need not be its key's.
        call.hash.filter(|_| !self.is_lent).map(|hash| (usize::from(self.shard), hash))
    }
}

impl Batch {
    /// Notes the effects from `first` on. The shards that made them are still held.
    #[inline(never)]
    pub(super) fn note_written(&self, runtime: &Runtime, outputs: &Outputs, first: usize) {
        let position = self.position();
        let mut spans = Vec::new();
        for effect in &outputs.effects[first..] {
            match self.ops[effect.op as usize].only_key().filter(|_| effect.sequel == 0) {
                Some((shard, hash)) => runtime.recent_writes.note_key(shard, hash, position),
                None => {
                    let request = &outputs.effect_bytes[effect.bytes.clone()];
                    if note_keys(runtime, request, position, &mut spans).is_none() {
                        runtime.recent_writes.note_all_keys(position);
                    }
                }
            }
        }
    }
}

/// Returns `None` unless the effect names every key that it changes.
fn note_keys(runtime: &Runtime, effect: &[u8], position: u64, spans: &mut Vec<Span>) -> Option<()> {
    spans.clear();
    let parsed = Parser::default().parse(effect, 0, Limits::TRUSTED, spans, &mut Vec::new());
    parsed
        .ok()
        .filter(|parsed| matches!(parsed, Parsed::Request { end } if *end == effect.len()))?;
    let request = Request::new(effect, spans);
    let command = runtime.shared.commands.resolve_as(CallerFlags::REPLAY, request).ok()?;
    if command.group == Group::PubSub {
        return Some(());
    }
    let mut has_keys = false;
    let is_understood = command.visit_keys(request, |index, _| {
        let name = request.word(index);
        let shard = shard_of_slot(slot(name), runtime.shared.shard_count);
        runtime.recent_writes.note_key(shard, hash(name), position);
        has_keys = true;
    });
    (is_understood && has_keys).then_some(())
}
