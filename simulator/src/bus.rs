//! The driver of a real cluster [`Node`]: its links, and its `nodes.conf`.
//!
//! A save takes time, and the file changes only at its end, so crashes find unsaved state.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use pinion_cluster::node::wire::Message;
use pinion_cluster::node::{self, Action, Address, Node, Ranges, SLOT_COUNT, Settings};

use crate::referee::Referee;
use crate::wire::port_of;
use crate::world::{LinkId, NodeId, World};

pub const IP: &str = "10.0.0.1";
pub const TIMEOUT_MS: u64 = 2000;
const MAX_SAVE_MS: u64 = 30;

pub fn settings(index: NodeId, node_timeout_ms: u64) -> Settings {
    Settings {
        announced: Address { port: port_of(index), bus_port: index as u16, ..Address::default() },
        uses_tls: false,
        hostname: String::new(),
        nodename: String::new(),
        node_timeout_ms,
        ping_interval_ms: node_timeout_ms / 2,
        manual_failover_timeout_ms: 5000,
        blacklist_ms: 60_000,
        max_data_age_ms: Some(10 * node_timeout_ms + 10_000),
        require_full_coverage: true,
        no_failover: false,
        allow_replica_migration: true,
        migration_barrier: 1,
    }
}

/// The slots of one master among `masters` equal ones.
pub fn share(index: usize, masters: usize) -> Ranges {
    let bound = |index| (index * SLOT_COUNT / masters) as u16;
    Ranges::of(bound(index)..=bound(index + 1) - 1)
}

/// The `nodes.conf` of each node of a cluster in which node `n` follows master `n % masters`.
pub fn nodes_files(masters: usize, nodes: usize, rng: &mut Rng) -> Vec<String> {
    let ids: Vec<_> = (0..nodes).map(|_| node::NodeId::random(rng)).collect();
    let line = |n: usize, myself: &str| {
        let master = ids[n % masters];
        let epoch = n % masters + 1;
        let start = format!("{} {IP}:{}@{n},,shard-id={master} {myself}", ids[n], port_of(n));
        match n < masters {
            true => format!("{start}master - 0 0 {epoch} connected{}\n", share(n, masters)),
            false => format!("{start}slave {master} 0 0 {epoch} connected\n"),
        }
    };
    let lines: Vec<_> = (0..nodes).map(|n| line(n, "")).collect();
    let file = |n| lines[..n].concat() + &line(n, "myself,") + &lines[n + 1..].concat();
    (0..nodes).map(file).collect()
}

struct Save {
    end_ms: u64,
    text: String,
    revision: u64,
}

pub struct Bus {
    pub node: Node,
    index: NodeId,
    wires: BTreeMap<node::LinkId, LinkId>,
    links: BTreeMap<LinkId, node::LinkId>,
    save: Option<Save>,
}

impl Bus {
    pub fn new(index: NodeId, node: Node) -> Self {
        Self { node, index, wires: BTreeMap::new(), links: BTreeMap::new(), save: None }
    }

    pub fn receive(&mut self, wire: LinkId, message: &Message) {
        let link = *self.links.entry(wire).or_insert_with(|| {
            let link = self.node.accept(IP.into(), IP.into());
            self.wires.insert(link, wire);
            link
        });
        self.node.receive(link, message);
    }

    /// Does nothing if the wire is not the bus's.
    pub fn closed(&mut self, wire: LinkId) {
        if let Some(link) = self.links.remove(&wire) {
            self.wires.remove(&link);
            self.node.link_closed(link);
        }
    }

    /// Returns the new `nodes.conf`, if a save has ended by now.
    pub fn end_save(&mut self, now_ms: u64) -> Option<String> {
        let save = self.save.take_if(|save| save.end_ms <= now_ms)?;
        self.node.saved(save.revision);
        Some(save.text)
    }

    /// When the save that is under way ends.
    pub fn save_end_ms(&self) -> Option<u64> {
        self.save.as_ref().map(|save| save.end_ms)
    }

    /// Carries out the node's actions, and starts a save if it wants one.
    pub fn act<M>(&mut self, now_ms: u64, world: &mut World<M>, referee: &mut Referee)
    where
        M: From<Arc<Message>>,
    {
        while let Some(action) = self.node.poll_action() {
            match action {
                Action::Connect { link, bus_port, .. } => {
                    let wire = world.connect(self.index, bus_port.into());
                    self.wires.insert(link, wire);
                    self.links.insert(wire, link);
                }
                Action::Send(link, message) => {
                    if let Some(&wire) = self.wires.get(&link) {
                        referee.inspect(&message);
                        world.send(wire, message.into());
                    }
                }
                Action::Close(link) => {
                    if let Some(wire) = self.wires.remove(&link) {
                        self.links.remove(&wire);
                        world.close(wire);
                    }
                }
            }
        }
        if self.save.is_none() && self.node.wants_save() {
            let (text, revision) = self.node.snapshot();
            let end_ms = now_ms + world.rng.u64(..MAX_SAVE_MS);
            self.save = Some(Save { end_ms, text, revision });
        }
    }
}
