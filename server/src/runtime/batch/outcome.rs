//! What a batch did, merged from its parts into the order of its operations.
//!
//! Shards run a batch's operations side by side, so each part has only some of its effects and
//! notices. Merging puts them back in the order in which one thread would have made them. It runs
//! with no shard held and outside the journal's lock, and leaves nothing whose time grows with the
//! batch to the ordered stages.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use pinion_engine::{Effect, Flag, Notice, Outputs, ShardSet};
use pinion_order::Fence;
use pinion_resp::{Opening, Protocol, Reply, write_request};

use super::record::Record;
use super::{Action, Batch, HUGE_BYTES, LogWriter};

/// Shorter effects are copied in the ordered stages, which is quicker than passing them on.
const SHARED_EFFECT_BYTES: usize = 4 << 10;
/// Room for the MULTI and EXEC around a unit, or for a SELECT.
const FRAMING_BYTES: usize = 32;

type LogAction = Box<dyn FnOnce(&mut LogWriter) + Send>;

#[derive(Default)]
pub struct Outcome {
    pub effects: Effects,
    /// The database that must be selected before the effects, and the one that is after them.
    pub first_db: usize,
    pub last_db: usize,
    /// If the batch's epoch operation has effects: where they start, and the database selected there.
    pub epoch_effects: Option<(usize, usize)>,
    pub bulletin: Option<Arc<Bulletin>>,
    pub record: Record,
    /// What its operations have asked to wait for.
    pub fence: Fence,
    /// To run once its effects, and no later ones, are in the log.
    pub log_actions: Vec<LogAction>,
    /// See [`crate::runtime::after_release`].
    pub release_actions: Vec<Box<dyn FnOnce() + Send>>,
}

/// Commands that repeat a batch's changes. Those that must be atomic are in MULTI and EXEC.
pub enum Effects {
    Short(Vec<u8>),
    /// The log and the replication stream keep these by reference.
    Long(Bytes),
}

/// What a batch's output waits for.
#[derive(Clone, Copy, Default)]
pub struct Fences {
    /// For whatever shows data, which this batch or any earlier one may have written.
    pub all: Fence,
    /// The part that this batch added. If that fails, its writes get the error.
    pub own: Fence,
}

/// A batch's notices. Each core that has a recipient gets all, and picks out its own.
pub struct Bulletin {
    pub notices: Vec<Notice>,
    pub bytes: Bytes,
    pub cores: ShardSet,
}

impl Default for Effects {
    fn default() -> Self {
        Self::Short(Vec::new())
    }
}

impl Deref for Effects {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short(bytes) => bytes,
            Self::Long(bytes) => bytes,
        }
    }
}

impl Effects {
    pub fn shared(&self) -> Option<&Bytes> {
        match self {
            Self::Short(_) => None,
            Self::Long(bytes) => Some(bytes),
        }
    }

    /// Its buffer, emptied, unless someone else still has it.
    fn recycle(&mut self) -> Vec<u8> {
        let mut buffer = match std::mem::take(self) {
            Self::Short(buffer) => buffer,
            Self::Long(bytes) => bytes.try_into_mut().map_or_else(|_| Vec::new(), Vec::from),
        };
        buffer.clear();
        buffer
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        match self {
            Self::Short(buffer) => buffer.capacity(),
            Self::Long(bytes) if bytes.is_unique() => bytes.len(),
            Self::Long(_) => 0,
        }
    }
}

impl Outcome {
    pub(super) fn clear(&mut self) {
        self.effects = Effects::Short(self.effects.recycle());
        self.epoch_effects = None;
        self.bulletin = None;
        self.fence = Fence::NONE;
    }

    /// Adds what an operation has asked for.
    pub(super) fn add_requests(&mut self, requests: &mut Self) {
        self.fence = self.fence.and(std::mem::take(&mut requests.fence));
        self.log_actions.append(&mut requests.log_actions);
        self.release_actions.append(&mut requests.release_actions);
    }
}

/// Writes effects one unit at a time, with the SELECTs between them.
struct EffectWriter {
    bytes: Vec<u8>,
    db: usize,
}

impl EffectWriter {
    fn select(&mut self, db: usize) {
        if std::mem::replace(&mut self.db, db) != db {
            write_request(&mut self.bytes, ["SELECT", itoa::Buffer::new().format(db)]);
        }
    }

    /// Writes the effects of a split command as that one command again, if they are all its own.
    fn add_pieces(&mut self, name: &str, unit: &[(&Effect, &Outputs)]) -> Option<()> {
        let pieces =
            unit.iter().map(|(effect, outputs)| &outputs.effect_bytes[effect.bytes.clone()]);
        let first = pieces.clone().next()?;
        let opening = Opening::of(first)?;
        let logged_name = opening.name(0).of(first);
        if !logged_name.eq_ignore_ascii_case(name.as_bytes())
            || !pieces.clone().all(|piece| opening.starts(piece))
        {
            return None;
        }
        self.select(unit[0].0.db);
        let mut command = Reply::new(&mut self.bytes, Protocol::Resp2);
        command.array(1 + unit.len() * (opening.word_count() - 1));
        command.bulk(logged_name);
        pieces.for_each(|piece| command.raw(&piece[opening.byte_len()..]));
        Some(())
    }

    fn add_unit(&mut self, unit: &[(&Effect, &Outputs)]) {
        self.select(unit[0].0.db);
        if unit.len() > 1 {
            write_request(&mut self.bytes, ["MULTI"]);
        }
        for (effect, outputs) in unit {
            self.select(effect.db);
            self.bytes.extend_from_slice(&outputs.effect_bytes[effect.bytes.clone()]);
        }
        if unit.len() > 1 {
            write_request(&mut self.bytes, ["EXEC"]);
        }
    }
}

impl Batch {
    /// Whether the outcome holds anything. A batch of reads passes the stages without its lock.
    #[inline]
    pub fn has_outcome(&self) -> bool {
        self.has_outcome.load(Relaxed)
    }

    /// Fills the outcome, once every part is done.
    pub fn merge(&self) {
        if !self.has_outcome() {
            return;
        }
        let mut parts: Vec<_> = self.shards.iter().map(|shard| self.parts[shard].lock()).collect();
        let mut outputs: Vec<_> = parts.iter_mut().map(|part| &mut part.outputs).collect();
        let outcome = &mut *self.outcome.lock();
        self.merge_effects(&mut outputs, outcome);
        outcome.bulletin = merge_notices(&mut outputs).map(Arc::new);
    }

    fn merge_effects(&self, outputs: &mut [&mut Outputs], outcome: &mut Outcome) {
        let count: usize = outputs.iter().map(|outputs| outputs.effects.len()).sum();
        let Some(first) = outputs.iter_mut().find(|outputs| !outputs.effects.is_empty()) else {
            return;
        };
        let mut bytes = outcome.effects.recycle();
        if first.effects.len() == count && self.needs_no_framing(&first.effects) {
            outcome.first_db = first.effects[0].db;
            outcome.last_db = outcome.first_db;
            if self.wastes_room(&first.effect_bytes) {
                bytes.reserve_exact(first.effect_bytes.len());
                bytes.extend_from_slice(&first.effect_bytes);
            } else {
                std::mem::swap(&mut bytes, &mut first.effect_bytes);
            }
        } else {
            let len: usize = outputs.iter().map(|outputs| outputs.effect_bytes.len()).sum();
            bytes.reserve_exact(len + FRAMING_BYTES);
            bytes = self.write_units(&self.in_order(outputs, count), bytes, outcome);
        }
        if self.wastes_room(&bytes) {
            bytes.shrink_to_fit();
        }
        outcome.effects = match bytes.len() {
            ..SHARED_EFFECT_BYTES => Effects::Short(bytes),
            _ => Effects::Long(bytes.into()),
        };
    }

    /// The stream counts only the length of a buffer that it keeps.
    fn wastes_room(&self, bytes: &Vec<u8>) -> bool {
        self.rules.replication.has_backlog
            && bytes.len() >= SHARED_EFFECT_BYTES
            && bytes.capacity() > bytes.len() + bytes.len() / 8
    }

    #[inline]
    fn unit_of(&self, effect: &Effect) -> (u32, u32) {
        (self.ops[effect.op as usize].unit, effect.sequel)
    }

    /// Whether effects are in one database, and each is a unit by itself.
    fn needs_no_framing(&self, effects: &[Effect]) -> bool {
        let are_apart = |[a, b]: &[Effect; 2]| a.db == b.db && self.unit_of(a) != self.unit_of(b);
        !self.raises_epoch && effects.array_windows().all(are_apart)
    }

    /// The `count` effects of all parts, in the order of their operations.
    fn in_order<'a>(
        &self,
        outputs: &'a [&mut Outputs],
        count: usize,
    ) -> Vec<(&'a Effect, &'a Outputs)> {
        let mut by_shard = vec![None; self.parts.len()];
        for (shard, outputs) in self.shards.iter().zip(outputs) {
            by_shard[shard] = Some((&outputs.effects[..], &**outputs));
        }
        let mut effects = Vec::with_capacity(count);
        for (index, op) in self.ops.iter().enumerate() {
            let Some((left, outputs)) = &mut by_shard[usize::from(op.shard)] else { continue };
            while let [effect, rest @ ..] = *left
                && effect.op as usize == index
            {
                effects.push((effect, *outputs));
                *left = rest;
            }
        }
        assert_eq!(effects.len(), count, "an operation's effects are in its own part");
        effects
    }

    fn write_units(
        &self,
        effects: &[(&Effect, &Outputs)],
        bytes: Vec<u8>,
        outcome: &mut Outcome,
    ) -> Vec<u8> {
        outcome.first_db = effects[0].0.db;
        let mut writer = EffectWriter { bytes, db: outcome.first_db };
        let epoch_unit = self.ops.last().filter(|_| self.raises_epoch).map(|op| op.unit);
        for effects in effects.chunk_by(|a, b| self.unit_of(a.0) == self.unit_of(b.0)) {
            let (unit, sequel) = self.unit_of(effects[0].0);
            if epoch_unit == Some(unit) {
                outcome.epoch_effects.get_or_insert((writer.bytes.len(), writer.db));
            }
            let joined = match &self.ops[unit as usize].action {
                Action::Piece { call, .. } if sequel == 0 => {
                    writer.add_pieces(call.command.name, effects)
                }
                _ => None,
            };
            if joined.is_none() {
                writer.add_unit(effects);
            }
        }
        outcome.last_db = writer.db;
        writer.bytes
    }

    /// The commands and transactions that wrote, in rising order. A read that only deleted an
    /// expired key is not among them.
    pub fn writing_units(&self) -> Vec<u32> {
        let mut units = Vec::new();
        for shard in self.shards.iter() {
            let part = self.parts[shard].lock();
            let ops = part.outputs.effects.iter().map(|effect| &self.ops[effect.op as usize]);
            let writes = ops.filter(|op| match &op.action {
                Action::Call(call) | Action::Guarded(call, _) | Action::Piece { call, .. } => {
                    !call.command.has(Flag::ReadOnly)
                }
                _ => true,
            });
            units.extend(writes.map(|op| op.unit));
        }
        units.sort_unstable();
        units
    }
}

fn merge_notices(outputs: &mut [&mut Outputs]) -> Option<Bulletin> {
    let (mut notices, mut bytes, mut cores) = (Vec::new(), Vec::new(), ShardSet::EMPTY);
    for outputs in outputs.iter_mut().filter(|outputs| !outputs.notices.is_empty()) {
        let offset = bytes.len();
        if offset == 0 && outputs.notice_bytes.len() >= HUGE_BYTES {
            bytes = std::mem::take(&mut outputs.notice_bytes);
        } else {
            bytes.extend_from_slice(&outputs.notice_bytes);
        }
        notices.extend(outputs.notices.iter().map(|notice| {
            cores.insert(notice.recipient.core as usize);
            Notice { bytes: notice.bytes.start + offset..notice.bytes.end + offset, ..*notice }
        }));
    }
    notices.sort_by_key(|notice| notice.op);
    (!notices.is_empty()).then(|| Bulletin { notices, bytes: bytes.into(), cores })
}
