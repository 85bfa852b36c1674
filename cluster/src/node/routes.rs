//! What a node needs to know to serve or redirect a request.

use std::collections::BTreeMap;

use super::{NodeId, SlotSet};

/// Another node, as clients reach it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub id: NodeId,
    pub ip: String,
    /// Empty if it announces none.
    pub hostname: String,
    /// These two are as in [`Address`](super::Address).
    pub port: u16,
    pub other_port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner<'a> {
    Me,
    /// The master that this node replicates.
    MyMaster(&'a Peer),
    Other(&'a Peer),
    Nobody,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    Up,
    /// A slot has no working owner, or this node is out of touch with most masters.
    #[default]
    Down,
}

/// A snapshot of slot ownership. The default is that of a new node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routes {
    pub health: Health,
    /// The master that this node replicates.
    pub master: Option<NodeId>,
    /// This master may have lost its data in a restart, so no replica may sync from it yet.
    pub withholds_data: bool,
    /// This master is handing its office over, so the commands of its slots wait for its successor.
    pub holds_commands: bool,
    /// The slots that this node owns.
    pub mine: SlotSet,
    /// The other nodes' slots as `(first, last, owner)`, in rising order.
    pub others: Vec<(u16, u16, Peer)>,
    /// The target of each slot that SETSLOT MIGRATING has marked.
    pub migrating: BTreeMap<u16, Peer>,
    /// The source of each slot that SETSLOT IMPORTING has marked.
    pub importing: BTreeMap<u16, Peer>,
}

impl Routes {
    pub fn owner(&self, slot: u16) -> Owner<'_> {
        if self.mine.contains(slot) {
            return Owner::Me;
        }
        match self.others.get(self.others.partition_point(|(_, last, _)| *last < slot)) {
            Some((first, _, peer)) if *first <= slot && self.master == Some(peer.id) => {
                Owner::MyMaster(peer)
            }
            Some((first, _, peer)) if *first <= slot => Owner::Other(peer),
            _ => Owner::Nobody,
        }
    }
}
