//! The short way for most requests: a call on one key that opens as an admitted one did.
//!
//! Outside a transaction, admitting such a call depends on its name and number of words, the rules
//! and the caller's [`Standing`], so each core remembers its verdicts for as long as the epoch lasts.
//! Only the key's slot in a cluster, and a restricted user's permissions, are checked each time.

use pinion_engine::keyspace::{hash, shard_of_slot, slot, with_slot_hint};
use pinion_engine::{CallerFlags, Registered};
use pinion_resp::{Limits, Opening, Request, Span, parse_word};

use super::routing::is_on_one_key;
use super::{BATCH_BYTES, BATCH_OPS, Intake, Planner};
use crate::runtime::batch::LARGE_BYTES;
use crate::runtime::batch::steps::{Shape, Target};
use crate::runtime::clients::Modes;
use crate::runtime::rules::{Pause, Permissions};

const PLACES: usize = 64;

/// What admission reads of a caller and its batch, as one number.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Standing(u64);

#[derive(Clone, Copy)]
struct Verdict {
    opening: Opening,
    standing: Standing,
    shape: Shape,
}

/// One core's verdicts, each in the place that its opening gives.
pub struct Admitted {
    epoch: u64,
    verdicts: [Option<Verdict>; PLACES],
}

impl Default for Admitted {
    fn default() -> Self {
        Self { epoch: 0, verdicts: [None; PLACES] }
    }
}

impl Admitted {
    #[inline(always)]
    fn place(input: &[u8]) -> Option<usize> {
        Opening::hash(input).map(|hash| (hash >> (u64::BITS - PLACES.ilog2())) as usize)
    }

    #[inline(always)]
    fn find(&self, input: &[u8], standing: Standing) -> Option<&Verdict> {
        let verdict = self.verdicts[Self::place(input)?].as_ref()?;
        (verdict.standing == standing && verdict.opening.starts(input)).then_some(verdict)
    }
}

impl Planner<'_> {
    /// `None` if the caller's next request cannot take the short way.
    #[inline]
    fn standing(&self) -> Option<Standing> {
        let Intake { cursor, profile, .. } = &*self.intake;
        let is_plain = cursor.multi.is_none()
            && cursor.one_shot.is_empty()
            && !profile.modes.contains(Modes::REPLY_OFF)
            && self.setting.busy.is_none();
        is_plain.then(|| {
            let switches = (profile.protocol as u64) << 1 | u64::from(self.batch.out_of_memory);
            let states =
                u64::from(self.flags.bits()) << u16::BITS | u64::from(profile.modes.bits());
            Standing(states << 2 | switches)
        })
    }

    /// Remembers the request at the cursor, which has just been planned as an ordinary call, if its
    /// like may be.
    #[inline]
    pub(super) fn remember(&mut self, command: &'static Registered) {
        let (rules, input) = (self.setting.rules, self.intake.unplanned());
        let watches_slots = rules.config.cluster_slot_stats_enabled || rules.slots.is_handing_over;
        if (command.has_single_key || command.split.is_some())
            && !watches_slots
            && rules.pause == Pause::None
            && !self.batch.is_large
            && !self.setting.roles.counts_clients(command)
            && let Some(standing) = self.standing()
            && let Some((opening, place)) = Opening::of(input).zip(Admitted::place(input))
            && is_on_one_key(command, opening.word_count())
        {
            let admitted = &mut *self.setting.admitted.borrow_mut();
            if admitted.epoch != rules.epoch {
                *admitted = Admitted { epoch: rules.epoch, ..Admitted::default() };
            }
            let shape = Shape::new(command, opening.word_count());
            admitted.verdicts[place] = Some(Verdict { opening, standing, shape });
        }
    }

    /// Plans requests for as long as they are like remembered ones and there is room. Their bytes are
    /// read where they lie and copied together, since reading a fresh copy stalls the processor.
    #[inline]
    pub(super) fn plan_repeats(&mut self, end_op: usize, limits: Limits) {
        let (rules, admitted) = (self.setting.rules, &*self.setting.admitted.borrow());
        let Some(standing) = self.standing().filter(|_| admitted.epoch == rules.epoch) else {
            return;
        };
        let Some(mut verdict) = admitted.find(self.intake.unplanned(), standing) else { return };
        self.begin_unit(CallerFlags::empty());
        let (Intake { input, cursor, replays, .. }, batch) = (&mut *self.intake, &mut *self.batch);
        let (input, offset, first_op) =
            (&input[cursor.consumed..], batch.bytes.len(), batch.ops.len());
        let (end_op, end_byte) = (end_op.min(BATCH_OPS), BATCH_BYTES.saturating_sub(offset));
        let (shard_count, links) = (self.setting.runtime.shared.shard_count, &*rules.links);
        let needs_slot = shard_count > 1 || rules.config.cluster_enabled;
        let checks_slot = rules.config.cluster_enabled && !*replays;
        let restricted =
            Some(self.user).filter(|_| !self.flags.contains(CallerFlags::UNRESTRICTED));
        let moved = |span: Span| Span { start: span.start + offset as u32, ..span };
        let (mut len, mut first_span) = (0, batch.spans.len());
        'requests: while batch.ops.len() < end_op && len < end_byte {
            // Trying the latest first lets the processor go on while it is still comparing.
            if !verdict.opening.starts(&input[len..]) {
                let Some(other) = admitted.find(&input[len..], standing) else { break };
                verdict = other;
            }
            let Verdict { opening, shape, .. } = verdict;
            let Some((key, mut end)) = parse_word(input, len + opening.byte_len(), limits) else {
                break;
            };
            batch.spans.push(opening.name(offset + len));
            batch.spans.push(moved(key));
            for _ in 2..opening.word_count() {
                let Some((word, next)) = parse_word(input, end, limits) else { break 'requests };
                batch.spans.push(moved(word));
                end = next;
            }
            let is_refused =
                |user| !permits(user, shape, input, &batch.spans[first_span..], offset);
            if end - len >= LARGE_BYTES || restricted.is_some_and(is_refused) {
                break;
            }
            let (mut hash, mut shard) = (hash(key.of(input)), 0);
            if needs_slot {
                let slot = slot(key.of(input));
                if links.may_span(hash) || checks_slot && !rules.slots.plain.contains(slot) {
                    break;
                }
                hash = with_slot_hint(hash, slot);
                shard = shard_of_slot(slot, shard_count);
            }
            batch.push_call(*shape, first_span, Target::new(hash, cursor.db, shard));
            len = end;
            first_span = batch.spans.len();
            cursor.last_command = Some(shape.command);
        }
        batch.spans.truncate(first_span);
        if len > 0 {
            batch.bytes.extend_from_slice(&input[..len]);
            cursor.consumed += len;
            cursor.commands += (batch.ops.len() - first_op) as u64;
            // It may have been part of the way through the first of them.
            cursor.parser = Default::default();
        }
    }
}

/// Whether a user may run a request that lies in `input`, and whose spans say `offset` bytes further.
#[inline(never)]
fn permits(
    user: &dyn Permissions,
    shape: &Shape,
    input: &[u8],
    spans: &[Span],
    offset: usize,
) -> bool {
    let mut words = [Span::default(); Opening::MAX_WORDS];
    for (word, span) in words.iter_mut().zip(spans) {
        *word = Span { start: span.start - offset as u32, ..*span };
    }
    user.admit(shape.command, Request::new(input, &words[..spans.len()])).is_ok()
}
