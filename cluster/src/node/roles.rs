//! Who replicates whom, and how far this node has got.
//!
//! Replicas are ranked in an election by the offsets that they advertise. So an offset counts only while
//! it is in the history of the node's present shard, and is zero otherwise.

use super::wire::Header;
use super::{Node, NodeId, Ranges, Role};

/// The state of this node's replication, as its host sees it.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReplicationStatus {
    pub offset: u64,
    /// Whether the link to the master is up and has synced.
    pub is_linked: bool,
}

#[derive(Default)]
pub(super) struct Replication {
    pub status: ReplicationStatus,
    /// When the data was last known to follow this shard's master. None if it never has.
    pub in_step_ms: Option<u64>,
}

impl Node {
    /// Must describe the master in the latest [`super::Duties`]. It is ignored while newer ones wait.
    pub fn set_replication_status(&mut self, status: ReplicationStatus) {
        if self.has_new_duties {
            return;
        }
        self.replication.status = status;
        if self.me().is_master() {
            self.me_mut().offset = status.offset;
            return;
        }
        if status.is_linked {
            self.replication.in_step_ms = Some(self.now_ms);
        }
        // Zero tells the others that this replica has none of its shard's data.
        let offset = self.replication.in_step_ms.map_or(0, |_| status.offset.max(1));
        if std::mem::replace(&mut self.me_mut().offset, offset) == 0 && offset != 0 {
            self.announce();
        }
    }

    /// Makes this node, which has no slots, a replica.
    pub(super) fn follow(&mut self, master: NodeId) {
        if self.me().master() == Some(master) {
            return;
        }
        log::warn!("Becoming a replica of {master}");
        if self.me().is_master() {
            self.forget_offset();
            self.abandon_ledger();
        }
        self.replication.status.is_linked = false;
        self.set_role(self.id, Role::Replica(Some(master)));
        self.won_epoch = None;
        self.needs_recovery = false;
        self.office.must_claim = false;
        self.masters_lost_slots = Ranges::default();
        self.lost_slots = Ranges::default();
        self.election = None;
        self.manual = None;
        self.handover = None;
        self.commit();
        self.announce();
    }

    fn forget_offset(&mut self) {
        self.replication = Replication::default();
        self.me_mut().offset = 0;
    }

    /// Has this replica take its master's place with the next duties.
    pub(super) fn win(&mut self, config_epoch: u64) {
        self.won_epoch = Some(config_epoch);
        self.election = None;
        self.has_new_duties = true;
    }

    pub(super) fn promote(&mut self, config_epoch: u64) {
        let master = self.my_leader().id;
        let knows_imports = self.keeps_ledger(master);
        let slots = self.members[master].slots.clone();
        self.set_role(self.id, Role::Master);
        self.me_mut().config_epoch = config_epoch;
        self.reassign(&slots, Some(self.id));
        self.inherit_ledger();
        self.needs_recovery = true;
        self.office.must_claim = false;
        // The master may have died before its deletion of these slots' keys got here. They would come
        // back to life with the slots. A master that keeps no ledger may be importing them again.
        let lost = std::mem::take(&mut self.masters_lost_slots);
        if knows_imports {
            let imported: Ranges = self.marks.importing.keys().copied().collect();
            self.lost_slots = self.lost_slots.with(&lost.without(&imported));
        }
        self.election = None;
        self.manual = None;
        self.rejoin_ms = 0;
        self.commit();
        self.judge_health();
        self.announce();
    }

    pub(super) fn set_role(&mut self, id: NodeId, role: Role) {
        let member = &mut self.members[id];
        if std::mem::replace(&mut member.role, role) == role {
            return;
        }
        member.wants_replicas = role == Role::Master;
        if let Role::Replica(Some(master)) = role {
            self.members[master].wants_replicas = true;
            let shard = self.members[master].shard;
            let my_shard = self.me().shard;
            self.set_shard(id, shard);
            // An offset in another shard's history must not win an election in this one.
            if self.me().shard != my_shard {
                self.forget_offset();
                self.leave_roster();
            }
        }
        self.changed();
    }

    /// Moves a member, with its replicas, to a shard.
    fn set_shard(&mut self, id: NodeId, shard: NodeId) {
        if self.members[id].shard != shard {
            let moved = self.members.iter_mut().filter(|m| m.id == id || m.master() == Some(id));
            moved.for_each(|member| member.shard = shard);
            self.changed();
        }
    }

    /// Whether a header is older than what is known of its sender, as can happen with two links.
    pub(super) fn is_overtaken(&self, header: &Header) -> bool {
        let sender = &self.members[header.sender];
        let is_in_shard = |id| self.members.get(id).is_some_and(|m| m.shard == sender.shard);
        sender.is_voter()
            && header.config_epoch < sender.config_epoch
            && header.master.is_none_or(is_in_shard)
    }

    /// `imports_at_ping` is empty unless the header answers a ping.
    pub(super) fn learn_role(
        &mut self,
        header: &Header,
        shard: Option<NodeId>,
        imports_at_ping: &Ranges,
    ) {
        let sender = header.sender;
        let Some(named) = header.master else {
            self.set_role(sender, Role::Master);
            shard.into_iter().for_each(|shard| self.set_shard(sender, shard));
            let unclaimed = self.members[sender].unclaimed.clone();
            self.accept_claim(sender, header.config_epoch, &header.slots);
            // One heartbeat may fall between the DELSLOTS and the ADDSLOTS of a transaction.
            let given_up = unclaimed.shared_with(&self.members[sender].unclaimed);
            self.members[sender].settled_epoch =
                Some(header.current_epoch).filter(|_| !header.is_unsettled);
            // One that is out of touch may have been replaced.
            if !header.is_down && !header.is_unsettled {
                self.finish_imports(sender, &given_up, imports_at_ping);
            }
            return;
        };
        let master = self.members.get(named).filter(|m| !m.is_in_handshake()).map(|m| m.id);
        if self.members[sender].is_voter() {
            self.pass_slots_on(header, master);
        }
        if let Some(master) =
            master.filter(|&m| self.members[m].shard == self.members[sender].shard)
            && master != self.id
        {
            self.retarget_marks(master, |partner| partner.id == sender);
        }
        self.set_role(sender, Role::Replica(master));
        if let Some(master) = master.filter(|&master| master != self.id)
            && self.me().master() == Some(sender)
            && self.members[master].is_master()
        {
            log::warn!("I'm a sub-replica! My master follows {master}");
            self.follow(master);
        }
    }

    /// A master has stepped down before its successor was heard from. Its header has the
    /// successor's claim, so its slots need not go uncovered meanwhile.
    fn pass_slots_on(&mut self, header: &Header, successor: Option<NodeId>) {
        if let Some(successor) = successor {
            self.hear_update(successor, header.config_epoch, &header.slots);
        }
        let left = self.members[header.sender].slots.clone();
        let heir = successor.filter(|&id| id != self.id && self.members[id].is_master());
        self.assign(&left.shared_with(&header.slots), heir);
        self.assign(&left.without(&header.slots), None);
    }
}
