//! The marks of slots that are on the move, and how they outlive a failover.
//!
//! Such a slot has keys on two masters, and only their marks lead a client to the right one. A mark
//! names a node but stands for its shard, so it passes to whichever node is that shard's master. The
//! `ledger` carries a master's marks to its own successor.

use std::collections::BTreeMap;

use super::{Member, Node, NodeId, Ranges};

/// The other side of each slot that is on the move.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Marks {
    pub migrating: BTreeMap<u16, NodeId>,
    pub importing: BTreeMap<u16, NodeId>,
    /// Of an atomic move whose target may have been told to take them.
    pub frozen: BTreeMap<u16, NodeId>,
}

impl Marks {
    pub fn all(&self) -> [&BTreeMap<u16, NodeId>; 3] {
        [&self.migrating, &self.importing, &self.frozen]
    }

    pub fn all_mut(&mut self) -> [&mut BTreeMap<u16, NodeId>; 3] {
        [&mut self.migrating, &mut self.importing, &mut self.frozen]
    }

    pub fn imports_from(&self, source: NodeId) -> Ranges {
        self.importing.iter().filter(|(_, from)| **from == source).map(|(slot, _)| *slot).collect()
    }

    /// The node to which a slot has been offered.
    pub fn target_of(&self, slot: u16) -> Option<NodeId> {
        self.migrating.get(&slot).or(self.frozen.get(&slot)).copied()
    }
}

impl Node {
    /// The master that now stands for a node: itself, unless another of its shard has replaced it.
    pub fn heir_of(&self, id: NodeId) -> Option<&Member> {
        let shard = self.members.get(id)?.shard;
        let masters = self.members.iter().filter(|it| it.shard == shard && it.is_master());
        masters.max_by_key(|master| (master.is_voter(), master.config_epoch))
    }

    /// In the middle of a failover, a shard may have no master for a moment.
    pub(super) fn heir_or_self(&self, id: NodeId) -> Option<&Member> {
        self.heir_of(id).or(self.members.get(id))
    }

    /// Marks slots that are about to be offered to `target` all at once.
    pub fn freeze(&mut self, slots: &Ranges, target: NodeId) {
        let Some(target) = self.heir_or_self(target).map(|heir| heir.id) else { return };
        self.marks.frozen = slots.iter().map(|slot| (slot, target)).collect();
        self.is_offer_taken = false;
        self.drop_void_marks();
        self.note_move(&Ranges::default());
    }

    pub fn thaw(&mut self) {
        self.is_offer_taken = false;
        if !std::mem::take(&mut self.marks.frozen).is_empty() && self.me().is_master() {
            self.note_move(&Ranges::default());
        }
    }

    /// Marks as they are now, if they were written when other nodes may have been the masters.
    pub(super) fn present_marks(&self, written: &Marks) -> Marks {
        let mut heirs = BTreeMap::new();
        let mut marks = written.clone();
        for marks in marks.all_mut() {
            marks.retain(|_, partner| {
                let heir = heirs.entry(*partner).or_insert_with(|| {
                    let heir = self.heir_or_self(*partner);
                    heir.filter(|heir| heir.shard != self.me().shard).map(|heir| heir.id)
                });
                heir.inspect(|heir| *partner = *heir).is_some()
            });
        }
        marks
    }

    /// Whether this shard is guarded and may have the only keys of slots that it does not own yet. It
    /// must not then join another for want of slots.
    pub(super) fn guards_imports(&self) -> bool {
        self.me().tenure.is_guarded() && !self.marks.importing.is_empty()
    }

    /// Drops the marks that this master's slots have made meaningless.
    pub(super) fn drop_void_marks(&mut self) {
        let me = &self.members[self.id];
        if me.is_master() {
            self.marks.migrating.retain(|slot, _| me.slots.contains(*slot));
            self.marks.frozen.retain(|slot, _| me.slots.contains(*slot));
            self.marks.importing.retain(|slot, _| !me.slots.contains(*slot));
        }
    }

    /// Has the imports of slots that have passed to `owner` in the map name it as their source.
    ///
    /// The map may be wrong, and a target takes a slot as soon as its source disowns it. So a guarded
    /// master keeps to the shard that the operator named.
    pub(super) fn retarget_imports(&mut self, slots: &Ranges, owner: NodeId) {
        let shard = self.members[owner].shard;
        let is_guarded = self.me().tenure.is_guarded();
        for (&slot, source) in &mut self.marks.importing {
            if slots.contains(slot) && (!is_guarded || self.members[*source].shard == shard) {
                *source = owner;
            }
        }
    }

    /// Has the marks that name a replaced master name `successor`.
    pub(super) fn retarget_marks(
        &mut self,
        successor: NodeId,
        is_replaced: impl Fn(&Member) -> bool,
    ) {
        let shard = self.members[successor].shard;
        for partner in self.marks.all_mut().into_iter().flat_map(BTreeMap::values_mut) {
            let member = &self.members[*partner];
            if member.shard == shard && is_replaced(member) {
                *partner = successor;
            }
        }
    }
}
