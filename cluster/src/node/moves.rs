//! What each side of an atomic move needs to know of the cluster. `crate::migration` has the protocol.
//!
//! A refusal lets the source serve its copy of the slots again, so **a shard that has taken a move never
//! refuses it**. The slot map cannot say that: the slots may have moved on, and the source's claim to
//! them may have the greatest epoch. So the ledger names each move that was taken.

use super::{Node, NodeId, Ranges, Refusal};
use crate::migration::{Outlook, Ownership, Target, Verdict};

impl Node {
    /// How an export of `slots` to `target` stands.
    pub fn outlook(&self, slots: &Ranges, target: NodeId, is_cancelled: bool) -> Outlook {
        let heir = self.heir_or_self(target);
        let gone = slots.without(&self.me().slots);
        let is_marked = self.marks.migrating.keys().any(|&slot| slots.contains(slot));
        let ownership = match heir {
            // While the export waited for its answer, they have gone and may even have come back.
            _ if self.is_offer_taken && self.marks.frozen.is_empty() => Ownership::Passed,
            _ if gone.is_empty() && !is_marked => Ownership::Kept,
            _ if gone != *slots => Ownership::Disturbed,
            Some(heir) if slots.without(&heir.slots).is_empty() => Ownership::Passed,
            _ => Ownership::Lost,
        };
        let target = match heir {
            Some(heir) if heir.id == target => Target::Itself,
            Some(heir) if !heir.is_foreign() && heir.id != self.id => Target::Replaced,
            _ => Target::Gone,
        };
        Outlook { ownership, target, is_cancelled }
    }

    /// Takes the answer of the target of the frozen slots.
    pub fn hear_verdict(&mut self, verdict: Verdict) {
        self.is_offer_taken = verdict == Verdict::Taken;
    }

    /// Whether this master answers for imports that were sent to `target`.
    pub fn stands_for(&self, target: NodeId) -> bool {
        self.members.get(target).is_some_and(|target| target.shard == self.me().shard)
    }

    /// Takes the slots of the move `name`. Their source gives them up when it hears of that.
    pub fn take_move(
        &mut self,
        name: NodeId,
        source: NodeId,
        slots: &Ranges,
    ) -> Result<(), Refusal> {
        let shard = self.find(source.as_bytes())?.shard;
        self.claim_slots(slots)?;
        // A shard begins a move only once it has settled its last.
        self.ledger.taken_moves.insert(shard, name);
        Ok(())
    }

    /// What to tell a source that asks whether this shard has taken the move `name`.
    pub fn verdict(&mut self, name: NodeId, source: NodeId, slots: &Ranges) -> Verdict {
        self.renew_ledger();
        let source_shard = self.members.get(source).map(|source| source.shard);
        let mut owners = self.members.voters().filter(|it| !it.slots.shared_with(slots).is_empty());
        // With no ledger, a restart forgets the names. The map is the best that is left.
        let is_owned = match self.keeps_ledger(self.id) {
            true => owners.any(|owner| owner.id == self.id),
            false => owners.any(|owner| Some(owner.shard) != source_shard),
        };
        match is_owned || self.ledger.taken_moves.values().any(|taken| *taken == name) {
            true => Verdict::Taken,
            false => Verdict::Refused,
        }
    }
}
