//! What each side of an atomic move needs to know of the cluster. `crate::migration` has the protocol.

use super::{Member, Node, NodeId, Ranges};
use crate::migration::{Outlook, Ownership, Target, Verdict};

impl Node {
    /// How an export of `slots` to `target` stands.
    pub fn outlook(&self, slots: &Ranges, target: NodeId, is_cancelled: bool) -> Outlook {
        let heir = self.heir_of(target);
        let gone = slots.without(&self.me().slots);
        let is_marked = self.marks.migrating.keys().any(|&slot| slots.contains(slot));
        let ownership = match heir {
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
        Outlook { ownership, target, is_disputed: self.is_disputed(slots), is_cancelled }
    }

    /// Whether this master answers for imports that were sent to `target`.
    pub fn stands_for(&self, target: NodeId) -> bool {
        self.members.get(target).is_some_and(|target| target.shard == self.me().shard)
    }

    /// What to tell a source that asks whether this shard has taken `slots`. A refusal lets it serve
    /// them again, so slots that have moved on to a third shard count as taken.
    ///
    /// The map alone does not show that. The source's successor claims the slots in a new epoch while
    /// it asks, and has them in the map until the third shard has outbid it.
    pub fn verdict(&mut self, slots: &Ranges, source: NodeId) -> Verdict {
        self.renew_ledger();
        let shard = self.members.get(source).map(|source| source.shard);
        let mut others = self.members.iter().filter(|other| Some(other.shard) != shard);
        match others.any(|other| self.may_have_any(other, slots)) {
            true => Verdict::Taken,
            false => Verdict::Refused,
        }
    }

    fn may_have_any(&self, member: &Member, slots: &Ranges) -> bool {
        let is_claimant = member.id != self.id
            && !member.claims.shared_with(slots).is_empty()
            && self.heir_of(member.id).is_some_and(|heir| heir.id == member.id);
        is_claimant || !member.slots.shared_with(slots).is_empty()
    }
}
