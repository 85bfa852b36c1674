//! The slot map. Of two claims to a slot, the one with the greater config epoch wins.
//!
//! Every node applies that rule to whatever it hears, in any order, and so all end with the same map.
//! Two masters with one config epoch would tie for ever, so one of them takes a new one.

use super::wire::{Body, Header};
use super::{LinkId, Member, Node, NodeId, Ranges, Role};

impl Member {
    fn claimed_slots(&self) -> Ranges {
        self.slots.without(&self.unclaimed)
    }
}

impl Node {
    /// Gives slots to a master, or to nobody, on an operator's word.
    pub(super) fn assign(&mut self, slots: &Ranges, owner: Option<NodeId>) {
        if self.reassign(slots, owner) {
            self.commit();
            // A successor must have the right slots even if it never heard this node's claim.
            if self.me().tenure.is_guarded() {
                self.note_move(&Ranges::default());
            }
        }
    }

    /// Gives a master slots that have moved to it, with their keys.
    pub(super) fn transfer(&mut self, slots: &Ranges, owner: NodeId) {
        let gained =
            if owner == self.id { slots.without(&self.me().slots) } else { Ranges::default() };
        if self.reassign(slots, Some(owner)) {
            self.note_move(&gained);
        }
    }

    /// Changes the map, and returns whether that concerns this node's own slots.
    pub(super) fn reassign(&mut self, slots: &Ranges, owner: Option<NodeId>) -> bool {
        if slots.is_empty() {
            return false;
        }
        let mine_before = self.me().slots.clone();
        for member in self.members.iter_mut().filter(|member| member.is_voter()) {
            if member.id != self.id {
                member.claims = member.claims.with(&member.claimed_slots().shared_with(slots));
            }
            member.slots = member.slots.without(slots);
            member.unclaimed = member.unclaimed.without(slots);
        }
        if let Some(owner) = owner {
            let member = &mut self.members[owner];
            member.slots = member.slots.with(slots);
        }
        self.ledger.withheld = self.ledger.withheld.shared_with(&self.me().slots);
        self.drop_void_marks();
        self.changed_lazily();
        self.has_new_duties = true;
        self.me().slots != mine_before
    }

    /// Weighs the claim of another master.
    pub(super) fn accept_claim(&mut self, owner: NodeId, config_epoch: u64, claimed: &Ranges) {
        if config_epoch > self.members[owner].config_epoch {
            self.members[owner].config_epoch = config_epoch;
            self.raise_epoch(config_epoch);
            self.changed_lazily();
        }
        self.note_claims(owner, claimed);
        let member = &mut self.members[owner];
        if member.slots == *claimed {
            member.unclaimed = Ranges::default();
            return;
        }
        member.unclaimed = member.slots.without(claimed);
        let wanted = claimed.without(&member.slots);
        let rivals = self.members.voters().filter(|rival| rival.config_epoch >= config_epoch);
        let won = rivals.fold(wanted, |left, rival| left.without(&rival.claimed_slots()));
        let won = won.without(&self.contest(owner, &won));
        if won.is_empty() {
            return;
        }
        let left_behind = self.left_behind(owner, &won);
        let moved = won.with(&left_behind);
        let taken_from_us = self.my_leader().slots.shared_with(&moved);
        self.transfer(&moved, owner);
        let member = &mut self.members[owner];
        member.unclaimed = member.unclaimed.with(&left_behind);
        self.retarget_imports(&moved, owner);
        self.retarget_marks(owner, |partner| !partner.is_voter());
        if !taken_from_us.is_empty() {
            self.note_lost_slots(&taken_from_us, owner, taken_from_us == *claimed);
        }
    }

    /// The other slots of a master that `successor` replaces by winning some. It gave them away before
    /// it could say so, or its successor would have them from its ledger. Left with a dead master, they
    /// would never be given up to the node that imports them.
    fn left_behind(&self, successor: NodeId, won: &Ranges) -> Ranges {
        let successor = &self.members[successor];
        let replaced = self.members.voters().filter(|master| {
            master.shard == successor.shard
                && master.id != self.id
                && !master.slots.shared_with(won).is_empty()
                && !successor.is_foreign()
        });
        replaced.flat_map(|master| master.slots.runs()).collect::<Ranges>().without(won)
    }

    /// Takes the imported slots that their source has given up. Otherwise, if only the source was
    /// told that a move is over, each of the two would redirect to the other.
    ///
    /// A heartbeat that was held up may be from before the source had a slot, and the source would
    /// answer the claim by deleting the keys that it has yet to send. So only an answer to a ping that
    /// was sent after the mark counts. `current` has the slots for which this heartbeat is one.
    pub(super) fn finish_imports(&mut self, source: NodeId, given_up: &Ranges, current: &Ranges) {
        let imported = self.marks.imports_from(source).shared_with(given_up);
        if imported.is_empty() || !self.may_take_epoch() {
            return;
        }
        let slots = imported.shared_with(current);
        if slots.is_empty() {
            return self.ping_unless_awaited(source);
        }
        log::warn!("Taking the imported slots that {source} has given up:{slots}");
        self.transfer(&slots, self.id);
        if !self.bump_epoch() {
            self.announce();
        }
    }

    /// This node, or its master, has lost slots to `winner`. With the last ones it follows a
    /// successor; otherwise a master drops their keys.
    fn note_lost_slots(&mut self, slots: &Ranges, winner: NodeId, is_all_it_has: bool) {
        // Its record would keep a source that has the slots again from ever serving them.
        self.ledger.taken_moves.remove(&self.members[winner].shard);
        let (me, heir) = (self.me(), &self.members[winner]);
        // A master that is still loading does not know yet that it is guarded.
        let is_guarded = me.tenure.is_guarded() || heir.tenure.is_guarded() || self.is_loading();
        // What its successor does not claim, it has given away since. That keeps nobody a master.
        if me.is_master() && is_guarded && heir.shard == me.shard {
            let left = me.slots.clone();
            self.reassign(&left, Some(winner));
            let successor = &mut self.members[winner];
            successor.unclaimed = successor.unclaimed.with(&left);
            return self.follow(winner);
        }
        let leader = self.my_leader();
        let successor = self.members.voters().find(|member| member.shard == leader.shard);
        let follows_winner =
            (self.settings.allow_replica_migration || is_all_it_has) && !self.guards_imports();
        match successor.map(|member| member.id).or(follows_winner.then_some(winner)) {
            Some(master) if !leader.is_voter() => self.follow(master),
            _ if self.me().is_master() => {
                if !leader.is_voter() {
                    note_emptied(winner);
                }
                self.lost_slots = self.lost_slots.with(slots);
            }
            _ => self.masters_lost_slots = self.masters_lost_slots.with(slots),
        }
    }

    pub(super) fn hear_update(&mut self, owner: NodeId, config_epoch: u64, slots: &Ranges) {
        let Some(known_epoch) = self.peer(owner).map(|member| member.config_epoch) else { return };
        // An epoch that is no news must be refuted too: the sender goes by it until it is outbid.
        if !self.refute_update(owner, config_epoch, slots) && known_epoch < config_epoch {
            self.set_role(owner, Role::Master);
            self.accept_claim(owner, config_epoch, slots);
        }
    }

    /// Tells a sender of the newer owners of slots that it claims. Returns whether there are any.
    pub(super) fn correct_claim(&mut self, link: LinkId, header: &Header) -> bool {
        let claimant = header.master.unwrap_or(header.sender);
        if self.members.get(claimant).is_some_and(|member| member.slots == header.slots)
            && header.config_epoch >= self.members[claimant].config_epoch
        {
            return false;
        }
        let newer = self.members.voters().filter(|owner| owner.config_epoch > header.config_epoch);
        // One that won a vote and then followed its roster's master is not outdated by its own win.
        let updates: Vec<_> = newer
            .filter(|owner| owner.id != header.sender)
            .map(|owner| (owner, self.public_slots(owner).without(&owner.unclaimed)))
            .filter(|(_, slots)| !slots.shared_with(&header.slots).is_empty())
            .map(|(m, slots)| Body::Update { owner: m.id, config_epoch: m.config_epoch, slots })
            .collect();
        let is_outdated = !updates.is_empty();
        updates.into_iter().for_each(|update| self.send(link, self.message(update)));
        is_outdated
    }

    /// Of two masters with one config epoch, the one with the lesser id takes a new one.
    pub(super) fn resolve_epoch_collision(&mut self, header: &Header) {
        let me = self.me();
        if header.master.is_none()
            && self.may_take_epoch()
            && header.config_epoch == me.config_epoch
            && self.id < header.sender
        {
            self.take_new_epoch();
            log::debug!(
                "Node {} had my config epoch; mine is now {}",
                header.sender,
                self.current_epoch
            );
        }
    }

    /// A guarded master that may have been replaced must not outbid its successor.
    fn may_take_epoch(&self) -> bool {
        let me = self.me();
        me.is_master() && !self.is_loading() && (!me.tenure.is_guarded() || self.office.has_lease)
    }

    /// Makes this node's claims beat all that it knows of, without a vote.
    pub(super) fn take_new_epoch(&mut self) {
        self.me_mut().config_epoch = self.next_epoch();
        self.commit();
    }
}

pub(super) fn note_emptied(winner: NodeId) {
    log::warn!("My last slot went to {winner}. I am now an empty primary");
}
