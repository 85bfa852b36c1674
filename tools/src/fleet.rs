//! The servers that together hold a data set: the one that was named, or the masters of its cluster.

use anyhow::ensure;
use pinion_cluster::node::SlotSet;
use pinion_resp::Info;

use crate::cluster::node::{Node, TIMEOUT};
use crate::server::ServerUrl;

pub struct Holder {
    pub node: Node,
    pub info: Info,
    /// `None` outside a cluster.
    pub slots: Option<SlotSet>,
}

impl Holder {
    fn connect(url: &ServerUrl, slots: Option<SlotSet>) -> anyhow::Result<Self> {
        let mut node = Node::connect(url, TIMEOUT)?;
        let info = node.info()?;
        ensure!(!info.is("loading", "1"), "{url} is still loading its data");
        Ok(Self { node, info, slots })
    }

    /// The numbers of the databases that have keys, each with how many.
    pub fn databases(&self) -> Vec<(usize, u64)> {
        let databases = self.info.numbered("db");
        databases.filter_map(|db| Some((db.id.parse().ok()?, db.number("keys")? as u64))).collect()
    }
}

/// In a cluster, they are those that own slots, and together own all.
pub fn connect(url: &ServerUrl) -> anyhow::Result<Vec<Holder>> {
    let mut named = Holder::connect(url, None)?;
    let is_sentinel = ["redis_mode", "server_mode"].iter().any(|it| named.info.is(it, "sentinel"));
    ensure!(!is_sentinel, "{url} is a sentinel, which holds no data; name its master");
    if !named.info.is("cluster_enabled", "1") {
        return Ok(vec![named]);
    }
    let topology = named.node.topology()?;
    let unserved = topology.unserved_slots();
    ensure!(unserved == 0, "{unserved} slots of the cluster have no master");
    let owners = topology.masters().filter(|master| !master.slots.is_empty());
    owners.map(|owner| Holder::connect(&owner.url, Some(owner.slots.clone()))).collect()
}
