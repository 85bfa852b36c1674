//! Claims that have the greater config epoch and are wrong all the same.
//!
//! A failover gives its winner the greatest epoch, also for a slot that its predecessor had already
//! handed to another shard. A source that has not heard of the handover, or a deposed master, may have
//! raised its epoch without a vote. Giving way to any of them would delete keys that exist nowhere else.
//! So **a guarded master gives a slot only to the shard that it has offered it to, or to a successor
//! with a later term**. Against other claims it keeps the keys and takes a new epoch.
//!
//! Those claimants then give way. One that outbids the owner again and again has been given the slot
//! by an operator, and has its way, so that the cluster always comes to agree.

use super::{Node, NodeId, Ranges};
use crate::roster::Standing;

/// How often in a row a master outbids one rival.
const MAX_DEFENCES: u8 = 4;
/// Fewer for a slot that is migrating, which the target may have passed on to the rival.
const MAX_DEFENCES_OF_OFFER: u8 = 2;

impl Node {
    /// The slots, of those that `rival` has won by its config epoch, that stay with their owners.
    pub(super) fn contest(&mut self, rival: NodeId, won: &Ranges) -> Ranges {
        let claimant = &self.members[rival];
        let successors = self.members.voters().filter(|owner| {
            let is_unheard = owner.id == self.id && claimant.is_pinion.is_none();
            owner.shard == claimant.shard
                && owner.tenure.term > claimant.tenure.term
                && (claimant.tenure.is_guarded() || is_unheard)
                // A master that is claiming may have saved a term that it will never hold.
                && (owner.id == self.id || owner.tenure.is_in_office || !claimant.tenure.is_in_office)
        });
        let is_deposed = successors.count() > 0;
        let is_in_my_shard = claimant.shard == self.me().shard;
        let mine = self.me().slots.shared_with(won);
        if is_deposed {
            // One that has not been heard from may as well be a successor.
            if !mine.is_empty() && self.me().tenure.is_guarded() && claimant.tenure.is_guarded() {
                self.outbid(rival, &mine);
            }
            // Its successor may since have given some of them to a third shard.
            return won.clone();
        }
        match self.is_loading() {
            _ if mine.is_empty() || is_in_my_shard => Ranges::default(),
            true => mine,
            false if self.me().tenure.is_guarded() => self.defend(rival, &mine),
            false => Ranges::default(),
        }
    }

    /// The slots that this master keeps, of those that another shard's has won from it.
    fn defend(&mut self, rival: NodeId, slots: &Ranges) -> Ranges {
        let claimant = &self.members[rival];
        let is_frozen = |slot: &u16| self.marks.frozen.contains_key(slot);
        let is_kept = |slot: &u16| match self.marks.target_of(*slot) {
            Some(target) if self.members[target].shard == claimant.shard => false,
            Some(_) if is_frozen(slot) => !self.is_offer_taken,
            Some(_) => claimant.defences < MAX_DEFENCES_OF_OFFER,
            // An unsettled rival may be a source that has yet to hear its target's answer.
            None => claimant.defences < MAX_DEFENCES || claimant.is_unsettled,
        };
        let kept: Ranges = slots.iter().filter(is_kept).collect();
        // Who has a frozen slot is for its target to say, so a new epoch would decide nothing.
        let served: Ranges = kept.iter().filter(|slot| !is_frozen(slot)).collect();
        if !served.is_empty() {
            self.outbid(rival, &served);
        }
        kept
    }

    pub(super) fn is_loading(&self) -> bool {
        self.deferred_claims.is_some()
    }

    /// Only its data tells a master whether it is guarded, and which slots it has offered. Until that
    /// is loaded, it has given none to another shard.
    pub(super) fn weigh_deferred_claims(&mut self) {
        for (rival, slots) in self.deferred_claims.take().unwrap_or_default() {
            if let Some(member) = self.peer(rival).filter(|member| member.is_master()) {
                self.accept_claim(rival, member.config_epoch, &slots);
            }
        }
    }

    /// Whether a third node's word that `owner` has this master's slots is out of date. A replica may
    /// have won a vote and then followed the roster. Believing it would make each the other's replica.
    pub(super) fn refute_update(&mut self, owner: NodeId, epoch: u64, slots: &Ranges) -> bool {
        let (me, named) = (self.me(), &self.members[owner]);
        let is_stale = me.tenure.is_guarded()
            && self.office.standing != Standing::Deposed
            && named.master() == Some(self.id)
            && named.is_pinion.is_some();
        if is_stale && epoch > me.config_epoch {
            self.outbid(owner, slots);
        }
        is_stale
    }

    /// A master that is not sure of its office only keeps the slots. The rival's heartbeats repeat
    /// its claim, and by one of them it will know.
    fn outbid(&mut self, rival: NodeId, slots: &Ranges) {
        if self.office.has_lease {
            let rival = &mut self.members[rival];
            rival.defences = rival.defences.saturating_add(1);
            log::warn!("Node {rival} claims slots that it was never given. Keeping them:{slots}");
            self.take_new_epoch();
            self.announce();
        }
    }

    /// Notes what another master claims, whether it wins or not.
    pub(super) fn note_claims(&mut self, rival: NodeId, claimed: &Ranges) {
        let disputed = self.me().slots.shared_with(claimed);
        if let Some(deferred) = &mut self.deferred_claims {
            deferred.insert(rival, claimed.clone());
        }
        let rival = &mut self.members[rival];
        if disputed.is_empty() {
            rival.defences = 0;
        }
        rival.claims = claimed.clone();
        rival.settled_epoch = None;
    }

    /// Whether a former owner of any of these slots has yet to let go of it.
    pub fn is_disputed(&self, slots: &Ranges) -> bool {
        let mine = self.me().slots.shared_with(slots);
        let mut rivals = self.members.voters().filter(|rival| rival.id != self.id);
        rivals.any(|rival| !rival.claims.shared_with(&mine).is_empty())
    }
}
