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
    /// Hold writes back, and report with [`Node::writes_paused`].
    pub pauses_writes: bool,
    /// Slots that this master has lost, whose keys must go.
    pub lost_slots: Ranges,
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
        self.judge_health();
        self.has_new_duties = false;
        Some(Duties {
            routes: self.routes(),
            master: self.me().master().map(|id| self.members[id].peer()),
            pauses_writes: self.pauses_writes(),
            lost_slots: std::mem::take(&mut self.lost_slots).without(&self.me().slots),
        })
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
            || self.handover.is_some();
        let health = if is_down { Health::Down } else { Health::Up };
        if std::mem::replace(&mut self.health, health) != health {
            log::warn!("Cluster state changed: {}", if is_down { "fail" } else { "ok" });
            self.has_new_duties = true;
        }
    }
}
