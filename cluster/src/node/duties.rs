//! What the node's host must do about clients and replication, and whether it may serve at all.
//!
//! A master that is out of touch with most others may already have been replaced, and whatever it wrote
//! would be lost. So it serves nothing then, nor until news has had time to reach it.

use std::collections::BTreeMap;

use super::{Health, Member, Node, NodeId, Peer, Ranges, Routes, SLOT_COUNT, SlotSet};

/// The wait before a master that was out of touch serves again: a node timeout, within these.
const REJOIN_DELAY_MS: (u64, u64) = (500, 2000);

/// To be put into effect all at once.
#[derive(Debug)]
pub struct Duties {
    pub routes: Routes,
    /// The node to replicate.
    pub master: Option<Peer>,
    /// Whether replication must be given `master`. Otherwise leave it alone: it may be in a claim.
    pub repoints: bool,
    /// Hold writes back, and report with [`Node::writes_paused`].
    pub pauses_writes: bool,
}

/// What a master must do to its data, before it serves under the latest [`Duties`].
#[derive(Debug)]
pub struct Chores {
    /// The data was left by another process, whose migrations must be taken up.
    pub recovers: bool,
    /// Slots that this master has lost, whose keys must go.
    pub lost_slots: Ranges,
}

impl Member {
    /// A node with a host name may have come back at another IP, and a master of another shard at this
    /// one. So until the bus has found it, it has port 0, where nothing listens.
    fn replication_peer(&self) -> Peer {
        match self.is_located || self.hostname.is_empty() {
            true => self.peer(),
            false => Peer { port: 0, other_port: 0, ..self.peer() },
        }
    }
}

impl Node {
    pub fn has_new_duties(&self) -> bool {
        self.has_new_duties
    }

    /// The duties, if they may have changed since the last call.
    pub fn poll_duties(&mut self) -> Option<Duties> {
        if !self.has_new_duties {
            return None;
        }
        // Only now has the host shown the ledger as the old master left it.
        if let Some(epoch) = self.won_epoch.take() {
            self.promote(epoch);
        }
        self.judge_health();
        self.has_new_duties = false;
        let master = self.me().master().map(|id| self.members[id].replication_peer());
        Some(Duties {
            routes: self.routes(),
            repoints: self.followed.replace(master.clone()).as_ref() != Some(&master),
            master,
            pauses_writes: self.pauses_writes(),
        })
    }

    /// Call it after [`Node::poll_duties`], if the host is a master that may write.
    pub fn poll_chores(&mut self) -> Chores {
        let me = self.me();
        // A master that is in office again may have the only keys of the slots that its successor took.
        let keepers = self
            .members
            .voters()
            .filter(|owner| owner.id == me.id || me.tenure.is_guarded() && owner.shard == me.shard);
        let kept: Ranges = keepers.flat_map(|owner| owner.slots.runs()).collect();
        Chores {
            recovers: std::mem::take(&mut self.needs_recovery),
            lost_slots: std::mem::take(&mut self.lost_slots).without(&kept),
        }
    }

    fn routes(&self) -> Routes {
        let mut others = Vec::new();
        for owner in self.members.voters().filter(|owner| owner.id != self.id) {
            others.extend(owner.slots.runs().map(|run| (*run.start(), *run.end(), owner.peer())));
        }
        others.sort_unstable_by_key(|(first, ..)| *first);
        let with_peers = |marks: &BTreeMap<u16, NodeId>| {
            marks.iter().map(|(slot, id)| (*slot, self.members[*id].peer())).collect()
        };
        Routes {
            health: self.health,
            master: self.me().master(),
            withholds_data: self.handover.is_some(),
            holds_commands: self.pauses_writes() && self.me().tenure.is_guarded(),
            mine: SlotSet::from(&self.me().slots),
            others,
            migrating: with_peers(&self.marks.migrating),
            importing: with_peers(&self.marks.importing),
        }
    }

    pub(super) fn is_in_minority(&self) -> bool {
        let is_in_touch = |m: &&Member| m.id == self.id || m.is_alive() && m.heard_ms != 0;
        self.members.voters().filter(is_in_touch).count() < self.members.quorum()
    }

    pub(super) fn delay_rejoining(&mut self) {
        if self.me().is_voter() && self.members.all().len() > 1 {
            let (least_ms, most_ms) = REJOIN_DELAY_MS;
            self.rejoin_ms = self.now_ms + self.settings.node_timeout_ms.clamp(least_ms, most_ms);
        }
    }

    pub(super) fn judge_health(&mut self) {
        let is_in_minority = self.is_in_minority();
        if is_in_minority {
            self.delay_rejoining();
        }
        let served = self.members.voters().filter(|owner| !owner.has_failed());
        let is_covered = served.map(|owner| owner.slots.len()).sum::<usize>() == SLOT_COUNT;
        let is_down = is_in_minority
            || self.settings.require_full_coverage && !is_covered
            || self.me().is_master() && self.now_ms < self.rejoin_ms
            || self.me().is_out_of_office() && !self.pauses_writes()
            || self.handover.is_some();
        let health = if is_down { Health::Down } else { Health::Up };
        if std::mem::replace(&mut self.health, health) != health {
            log::warn!("Cluster state changed: {}", if is_down { "fail" } else { "ok" });
            self.has_new_duties = true;
        }
    }
}
