//! SETSLOT's marks, and how they outlive a failover.
//!
//! A slot that moves key by key has keys on two masters, and only their marks lead a client to the
//! right one. A replica that took over without them would report the keys that have moved as missing,
//! or treat those that it has imported as strays. So a master tells its replicas of each change, in a
//! message that only Pinion nodes are sent, and the one that is promoted takes the marks up.

use std::collections::BTreeMap;

use super::wire::Body;
use super::{Node, NodeId, Ranges};

/// The other side of each slot that is on the move.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub migrating: BTreeMap<u16, NodeId>,
    pub importing: BTreeMap<u16, NodeId>,
}

impl Node {
    /// Sends the marks to each replica that has not had these on its present link.
    pub(super) fn share_marks(&mut self) {
        let links = self.members.replicas_of(self.id).filter_map(|replica| replica.outbound);
        let is_behind = |link: &_| {
            let state = &self.bus.links[link];
            state.is_pinion
                && state.has_answered
                && state.sent_marks.as_deref() != Some(&self.marks)
        };
        for link in links.filter(is_behind).collect::<Vec<_>>() {
            self.link_mut(link).sent_marks = Some(Box::new(self.marks.clone()));
            self.send(link, self.message(Body::Marks(self.marks.clone())));
        }
    }

    pub(super) fn hear_marks(&mut self, sender: NodeId, marks: &Marks) {
        if self.me().master() == Some(sender) {
            // The master has emptied a slot that it imports, so what it has there now is wanted.
            let imported: Ranges = marks.importing.keys().copied().collect();
            self.masters_lost_slots = self.masters_lost_slots.without(&imported);
        }
        self.members[sender].marks = Some(Box::new(marks.clone()));
    }

    /// Carries on the moves of the master whose slots this node has just taken.
    pub(super) fn inherit_marks(&mut self, master: NodeId) {
        let lost = std::mem::take(&mut self.masters_lost_slots);
        let Some(marks) = self.members[master].marks.clone() else { return };
        let keep = |marks: BTreeMap<u16, NodeId>, is_mine: bool| {
            let possible = marks.into_iter().filter(|(slot, partner)| {
                self.me().slots.contains(*slot) == is_mine && self.peer(*partner).is_some()
            });
            possible.collect()
        };
        self.marks = Marks {
            migrating: keep(marks.migrating, true),
            importing: keep(marks.importing, false),
        };
        // The master may have died before its deletion of these slots' keys got here. They would
        // come back to life with the slots. A master that sends no marks may be importing them again.
        self.lost_slots = self.lost_slots.with(&lost);
    }

    /// Has the slots that were migrating to a master go to the replica that has replaced it.
    pub(super) fn retarget_migrations(&mut self, successor: NodeId) {
        let shard = self.members[successor].shard;
        for target in self.marks.migrating.values_mut() {
            let member = &self.members[*target];
            if member.shard == shard && !member.is_voter() {
                *target = successor;
            }
        }
    }
}
