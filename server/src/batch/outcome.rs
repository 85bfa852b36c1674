//! What a batch did, merged from its parts into the order of its operations.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use pinion_engine::{Effect, Error, Flag, Notice, Outputs, ShardSet};
use pinion_resp::write_request;

use super::{Action, Batch};
use crate::journal::Journal;

/// Something to do once a batch's effects, and no later ones, are in the journal.
pub type RetireAction = Box<dyn FnOnce(&mut Journal) + Send>;

#[derive(Default)]
pub struct Outcome {
    /// Commands that repeat the batch's changes. Those that must be atomic are in MULTI and EXEC.
    pub effects: Vec<u8>,
    /// The database that must be selected before the effects, and the one that is after them.
    pub first_db: usize,
    pub last_db: usize,
    /// If the batch's epoch operation has effects: where they start, and the database selected there.
    pub epoch_effects: Option<(usize, usize)>,
    pub bulletin: Option<Arc<Bulletin>>,
    pub actions: Vec<RetireAction>,
    /// See [`Batch::disown_writes`]: the error, and the units that get it, in rising order.
    pub(super) disowned: Option<(Error, Vec<u32>)>,
}

/// A batch's notices. Each core that has a recipient gets all, and picks out its own.
#[derive(Default)]
pub struct Bulletin {
    pub notices: Vec<Notice>,
    pub bytes: Vec<u8>,
    pub cores: ShardSet,
}

impl Outcome {
    pub(super) fn clear(&mut self) {
        self.effects.clear();
        self.epoch_effects = None;
        (self.bulletin, self.disowned) = (None, None);
    }

    fn select(&mut self, db: usize) {
        if std::mem::replace(&mut self.last_db, db) != db {
            write_request(&mut self.effects, ["SELECT", itoa::Buffer::new().format(db)]);
        }
    }

    fn add_unit(&mut self, unit: &[(&Effect, &Outputs)]) {
        self.select(unit[0].0.db);
        if unit.len() > 1 {
            write_request(&mut self.effects, ["MULTI"]);
        }
        for (effect, outputs) in unit {
            self.select(effect.db);
            self.effects.extend_from_slice(&outputs.effect_bytes[effect.bytes.clone()]);
        }
        if unit.len() > 1 {
            write_request(&mut self.effects, ["EXEC"]);
        }
    }
}

impl Batch {
    /// Fills the outcome, once every part is done.
    pub fn conclude(&self) {
        if !self.has_outputs.load(Relaxed) {
            return;
        }
        let parts: Vec<_> = self.shards.iter().map(|shard| self.parts[shard].lock()).collect();
        let outputs = || parts.iter().map(|part| &part.outputs);
        let outcome = &mut *self.outcome.lock();

        let mut effects = Vec::with_capacity(outputs().map(|outputs| outputs.effects.len()).sum());
        outputs().for_each(|outputs| effects.extend(outputs.effects.iter().map(|e| (e, outputs))));
        if parts.len() > 1 {
            effects.sort_by_key(|(effect, _)| effect.op);
        }
        outcome.first_db = effects.first().map_or(0, |(effect, _)| effect.db);
        outcome.last_db = outcome.first_db;
        let unit = |effect: &Effect| (self.ops[effect.op as usize].unit, effect.sequel);
        let epoch_unit = self.ops.last().filter(|_| self.raises_epoch).map(|op| op.unit);
        for effects in effects.chunk_by(|a, b| unit(a.0) == unit(b.0)) {
            if epoch_unit == Some(unit(effects[0].0).0) {
                outcome.epoch_effects.get_or_insert((outcome.effects.len(), outcome.last_db));
            }
            outcome.add_unit(effects);
        }

        let mut bulletin = Bulletin::default();
        outputs().for_each(|outputs| bulletin.add(outputs));
        bulletin.notices.sort_by_key(|notice| notice.op);
        outcome.bulletin = (!bulletin.notices.is_empty()).then(|| Arc::new(bulletin));
    }
}

impl Batch {
    /// Makes `error` the reply of each command or transaction that wrote, so that no client takes
    /// its write for a safe one. A read that only deleted an expired key keeps its reply.
    pub fn disown_writes(&self, error: Error) {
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
        self.outcome.lock().disowned = Some((error, units));
    }

    /// Makes `error` the reply of the command or transaction that ends the batch.
    pub fn disown_last(&self, error: Error) {
        let disowned = &mut self.outcome.lock().disowned;
        let (_, units) = disowned.get_or_insert((error, Vec::new()));
        units.extend(self.ops.last().map(|op| op.unit));
    }
}

impl Bulletin {
    fn add(&mut self, outputs: &Outputs) {
        let offset = self.bytes.len();
        self.bytes.extend_from_slice(&outputs.notice_bytes);
        self.notices.extend(outputs.notices.iter().map(|notice| {
            self.cores.insert(notice.recipient.core as usize);
            Notice { bytes: notice.bytes.start + offset..notice.bytes.end + offset, ..*notice }
        }));
    }
}
