//! A spare replica moves to a master that has lost all of its own.

use std::collections::BTreeMap;

use super::{Health, Node, NodeId};

/// A failover leaves a master without replicas for a moment, until they have heard of it.
const ORPHAN_DELAY_MS: u64 = 5000;

impl Node {
    pub(super) fn consider_replica_migration(&mut self) {
        let Some(my_master) = self.me().master() else { return };
        // The members come in order of id, so each list does.
        let mut replicas: BTreeMap<NodeId, Vec<NodeId>> = BTreeMap::new();
        for member in self.members.iter().filter(|member| !member.has_failed()) {
            member
                .master()
                .into_iter()
                .for_each(|id| replicas.entry(id).or_default().push(member.id));
        }
        let mut orphan = None;
        for master in self.members.iter_mut() {
            let is_needy = master.is_voter() && master.wants_replicas && !master.has_failed();
            if !is_needy || replicas.contains_key(&master.id) {
                master.orphaned_ms = 0;
            } else if master.orphaned_ms == 0 {
                master.orphaned_ms = self.now_ms;
            } else if self.now_ms - master.orphaned_ms >= ORPHAN_DELAY_MS {
                orphan = orphan.or(Some(master.id));
            }
        }
        // Every node picks the same mover: the least id among the best-provided masters' replicas.
        let mover = replicas.values().min_by_key(|ids| (std::cmp::Reverse(ids.len()), ids[0]));
        let working = self.members.replicas_of(my_master).filter(|m| m.is_alive()).count();
        // The master and two replicas, in case this one is a member: without one, no failover happens.
        let tenure = self.members[my_master].tenure;
        let has_spare_member = !tenure.is_guarded() || tenure.members >= 3;
        if let Some(orphan) = orphan
            && self.settings.allow_replica_migration
            && self.health == Health::Up
            && mover.is_some_and(|ids| ids[0] == self.id)
            && has_spare_member
            && working > self.settings.migration_barrier.max(1)
        {
            log::warn!("Moving to {orphan}, which has no working replica");
            self.follow(orphan);
        }
    }
}
