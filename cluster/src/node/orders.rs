//! An operator's changes to membership and ownership.
//!
//! An order is checked whole before it changes anything, so one that is refused leaves no trace.

use super::ownership::note_emptied;
use super::{Member, Node, NodeId, Ranges, Role};
use crate::roster::Seat;

/// Why an order was not carried out, in the words that Redis's tools expect.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("Unknown node {0}")]
    UnknownNode(String),
    #[error("I don't know about node {0}")]
    UnknownPartner(String),
    #[error("I tried hard but I can't forget myself...")]
    ForgetMyself,
    #[error("Can't forget my master!")]
    ForgetMaster,
    #[error("Can't replicate myself")]
    ReplicateMyself,
    #[error("I can only replicate a master, not a replica.")]
    ReplicateReplica,
    #[error("To set a master the node must be empty and without assigned slots.")]
    ReplicateWithData,
    #[error("CLUSTER RESET can't be called with master nodes containing keys")]
    ResetWithData,
    #[error("Slot {0} is already busy")]
    SlotBusy(u16),
    #[error("Slot {0} is already unassigned")]
    SlotUnassigned(u16),
    #[error("Only a master can own slots")]
    SlotsOnReplica,
    #[error("Please use SETSLOT only with masters.")]
    SetSlotOnReplica,
    #[error("I'm not the owner of hash slot {0}")]
    NotOwner(u16),
    #[error("I'm already the owner of hash slot {0}")]
    AlreadyOwner(u16),
    #[error("Target node is not a master")]
    TargetIsReplica,
    #[error("Target node is myself")]
    TargetIsMyself,
    #[error(
        "Can't assign hashslot {0} to a different node while I still hold keys for this hash slot."
    )]
    SlotHasKeys(u16),
    #[error("The user can assign a config epoch only when the node does not know any other node.")]
    EpochInCluster,
    #[error("Node config epoch is already non-zero")]
    EpochIsSet,
    #[error("You should send CLUSTER FAILOVER to a replica")]
    FailoverOfMaster,
    #[error("I'm a replica but my master is unknown to me")]
    MasterUnknown,
    #[error("Master is down or failed, please use CLUSTER FAILOVER FORCE")]
    MasterDown,
}

/// The forms of CLUSTER SETSLOT, with the node as the client wrote it.
#[derive(Clone, Copy, Debug)]
pub enum SlotOrder<'a> {
    Migrating(&'a [u8]),
    Importing(&'a [u8]),
    Stable,
    Node { owner: &'a [u8], has_keys: bool },
}

impl Node {
    /// The member with the id that a client wrote.
    pub fn find(&self, name: &[u8]) -> Result<&Member, Refusal> {
        let member = NodeId::parse(name).and_then(|id| self.members.get(id));
        member.ok_or_else(|| Refusal::UnknownNode(String::from_utf8_lossy(name).into_owned()))
    }

    pub fn find_master(&self, name: &[u8]) -> Result<&Member, Refusal> {
        match self.find(name)? {
            member if member.is_master() && !member.is_in_handshake() => Ok(member),
            _ => Err(Refusal::TargetIsReplica),
        }
    }

    pub fn forget(&mut self, name: &[u8]) -> Result<(), Refusal> {
        let is_forgotten = NodeId::parse(name).is_some_and(|id| self.blacklist.contains_key(&id));
        let id = match self.find(name) {
            Err(_) if is_forgotten => return Ok(()),
            found => found?.id,
        };
        if id == self.id {
            return Err(Refusal::ForgetMyself);
        }
        if self.me().master() == Some(id) {
            return Err(Refusal::ForgetMaster);
        }
        self.remove_and_blacklist(id, self.settings.blacklist_ms);
        self.commit();
        Ok(())
    }

    pub fn replicate(&mut self, name: &[u8], has_keys: bool) -> Result<(), Refusal> {
        let master = self.find(name)?;
        if master.id == self.id {
            return Err(Refusal::ReplicateMyself);
        }
        if !master.is_master() || master.is_in_handshake() {
            return Err(Refusal::ReplicateReplica);
        }
        if self.me().is_master() && (self.me().is_voter() || has_keys) {
            return Err(Refusal::ReplicateWithData);
        }
        self.follow(master.id);
        Ok(())
    }

    /// The slots that have an owner.
    fn assigned_slots(&self) -> Ranges {
        self.members.voters().flat_map(|owner| owner.slots.runs()).collect()
    }

    pub fn add_slots(&mut self, slots: &Ranges) -> Result<(), Refusal> {
        if let Some(slot) = slots.shared_with(&self.assigned_slots()).iter().next() {
            return Err(Refusal::SlotBusy(slot));
        }
        if !self.me().is_master() {
            return Err(Refusal::SlotsOnReplica);
        }
        self.assign(slots, Some(self.id));
        self.announce();
        Ok(())
    }

    pub fn delete_slots(&mut self, slots: &Ranges) -> Result<(), Refusal> {
        if let Some(slot) = slots.without(&self.assigned_slots()).iter().next() {
            return Err(Refusal::SlotUnassigned(slot));
        }
        self.assign(slots, None);
        Ok(())
    }

    pub fn set_slot(&mut self, slot: u16, order: SlotOrder) -> Result<(), Refusal> {
        if !self.me().is_master() {
            return Err(Refusal::SetSlotOnReplica);
        }
        let is_mine = self.me().slots.contains(slot);
        let marks_before = self.marks_of(slot);
        match order {
            SlotOrder::Migrating(_) if !is_mine => return Err(Refusal::NotOwner(slot)),
            SlotOrder::Importing(_) if is_mine => return Err(Refusal::AlreadyOwner(slot)),
            SlotOrder::Migrating(target) => {
                _ = self.marks.migrating.insert(slot, self.partner(target)?)
            }
            SlotOrder::Importing(source) => {
                let source = self.partner(source)?;
                self.marks.importing.insert(slot, source);
                // A ping that is under way was about an earlier move.
                let source = &mut self.members[source];
                source.imports_at_ping = source.imports_at_ping.without(&Ranges::one(slot));
            }
            SlotOrder::Stable => {
                _ = (self.marks.migrating.remove(&slot), self.marks.importing.remove(&slot))
            }
            SlotOrder::Node { owner, has_keys } => {
                let owner = self.find_master(owner)?.id;
                if is_mine && has_keys && owner != self.id {
                    return Err(Refusal::SlotHasKeys(slot));
                }
                if !has_keys {
                    self.marks.migrating.remove(&slot);
                }
                self.give_slot(slot, owner);
            }
        }
        // Keys follow a mark at once, and a restart without it would drop those that were imported.
        if self.marks_of(slot) != marks_before && self.me().is_master() {
            self.note_move(&Ranges::default());
        }
        Ok(())
    }

    fn marks_of(&self, slot: u16) -> [Option<NodeId>; 2] {
        [&self.marks.migrating, &self.marks.importing].map(|marks| marks.get(&slot).copied())
    }

    fn partner(&self, name: &[u8]) -> Result<NodeId, Refusal> {
        match self.find_master(name) {
            Ok(partner) if partner.id == self.id => Err(Refusal::TargetIsMyself),
            Err(Refusal::UnknownNode(name)) => Err(Refusal::UnknownPartner(name)),
            found => found.map(|partner| partner.id),
        }
    }

    fn give_slot(&mut self, slot: u16, owner: NodeId) {
        let had_slots = self.me().is_voter();
        let was_importing = self.marks.importing.contains_key(&slot);
        self.transfer(&Ranges::one(slot), owner);
        if owner == self.id && was_importing {
            if !self.bump_epoch() {
                self.owes_announcement = true;
            }
        } else if had_slots && !self.me().is_voter() {
            match self.settings.allow_replica_migration && !self.guards_imports() {
                true => self.follow(owner),
                false => note_emptied(owner),
            }
        }
    }

    /// Takes slots from their owners, who give them up when they hear of it.
    pub fn claim_slots(&mut self, slots: &Ranges) -> Result<(), Refusal> {
        if !self.me().is_master() {
            return Err(Refusal::SlotsOnReplica);
        }
        self.transfer(slots, self.id);
        self.take_new_epoch();
        match self.ledger.withheld.is_empty() {
            true => self.announce(),
            false => self.sync_before_claiming(),
        }
        Ok(())
    }

    /// Takes a new config epoch unless this node has the greatest. Returns whether it did.
    pub fn bump_epoch(&mut self) -> bool {
        let mine = self.me().config_epoch;
        let is_shared = self.members.voters().any(|m| m.id != self.id && m.config_epoch == mine);
        let is_needed = mine == 0 || mine < self.current_epoch || is_shared;
        if is_needed {
            self.take_new_epoch();
            // A peer that thinks its own epoch the greatest would not outbid this one for a slot.
            self.announce();
        }
        is_needed
    }

    pub fn set_config_epoch(&mut self, epoch: u64) -> Result<(), Refusal> {
        if self.members.all().len() > 1 {
            return Err(Refusal::EpochInCluster);
        }
        if self.me().config_epoch != 0 {
            return Err(Refusal::EpochIsSet);
        }
        self.me_mut().config_epoch = epoch;
        self.raise_epoch(epoch);
        self.commit();
        Ok(())
    }

    /// Makes a replica a master with no slots, in a shard of its own. Returns whether it was one.
    pub fn detach(&mut self) -> bool {
        if self.me().is_master() {
            return false;
        }
        self.set_role(self.id, Role::Master);
        self.me_mut().shard = NodeId::random(&mut self.rng);
        self.me_mut().wants_replicas = false;
        self.leave_shard();
        self.announce();
        true
    }

    /// Forgets all that belonged to this node's place in its old shard.
    fn leave_shard(&mut self) {
        self.abandon_ledger();
        self.leave_roster();
        self.masters_lost_slots = Ranges::default();
        self.won_epoch = None;
        self.election = None;
        self.manual = None;
        self.handover = None;
        self.rejoin_ms = 0;
        self.commit();
    }

    /// Leaves the cluster as a master with no slots. A hard reset also takes a new id and epoch 0.
    pub fn reset(&mut self, is_hard: bool, has_keys: bool) -> Result<(), Refusal> {
        if has_keys && self.me().is_master() {
            return Err(Refusal::ResetWithData);
        }
        self.members
            .ids_where(|m| m.id != self.id)
            .into_iter()
            .for_each(|id| self.remove_member(id));
        let old = self.members.remove(self.id).expect("a node is its own member");
        if is_hard {
            self.id = NodeId::random(&mut self.rng);
            self.current_epoch = 0;
            self.last_vote_epoch = 0;
        }
        self.members.insert(Member {
            id: self.id,
            shard: NodeId::random(&mut self.rng),
            role: Role::Master,
            slots: Ranges::default(),
            config_epoch: if is_hard { 0 } else { old.config_epoch },
            wants_replicas: false,
            seat: Seat::of(self.id.as_str()),
            ..old
        });
        if is_hard {
            self.renew_voter();
        }
        self.blacklist.clear();
        self.leave_shard();
        Ok(())
    }
}
