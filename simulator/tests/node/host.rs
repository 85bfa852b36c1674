//! A simulated server: a real node, with a disk and a model of replication.
//!
//! The data is only a count of writes. A master that may serve takes one on each tick.

use std::sync::Arc;

use pinion_cluster::node::wire::Message;
use pinion_cluster::node::{Health, LedgerChange, Node, Ranges, ReplicationStatus, Settings};
use pinion_simulator::bus::Bus;
use pinion_simulator::referee::Referee;
use pinion_simulator::wire::node_at;
use pinion_simulator::world::{Event, LinkId, World};

const PULL_PERIOD_MS: u64 = 300;

#[derive(Debug)]
pub enum Packet {
    Bus(Arc<Message>),
    /// A replica asks for its master's data.
    Pull,
    Data {
        writes: u64,
    },
}

impl From<Arc<Message>> for Packet {
    fn from(message: Arc<Message>) -> Self {
        Self::Bus(message)
    }
}

pub struct Host {
    pub index: usize,
    pub settings: Settings,
    pub nodes_file: Option<String>,
    pub writes: u64,
    /// Whether `writes` survives a crash.
    pub is_durable: bool,
    /// Whether its clock is the true one, rather than the simulator's skewed one.
    pub has_true_clock: bool,
    process: Option<Process>,
}

struct Process {
    bus: Bus,
    master: Option<usize>,
    upstream: Option<LinkId>,
    pulled_ms: u64,
    is_linked: bool,
    takes_writes: bool,
    feeds_replicas: bool,
    first_tick_ms: u64,
}

impl Host {
    pub fn new(index: usize, settings: Settings, nodes_file: Option<String>) -> Self {
        let (writes, process) = (0, None);
        Self {
            index,
            settings,
            nodes_file,
            writes,
            is_durable: true,
            has_true_clock: false,
            process,
        }
    }

    /// The latest process's, even if that has crashed.
    pub fn node(&self) -> &Node {
        &self.process.as_ref().expect("the host has started").bus.node
    }

    pub fn takes_writes(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.takes_writes)
    }

    fn now_ms(&self, world: &World<Packet>) -> u64 {
        if self.has_true_clock {
            1_700_000_000_000 + world.time_ms()
        } else {
            world.clock_ms(self.index)
        }
    }

    fn start(&mut self, world: &mut World<Packet>) {
        let (settings, seed, now_ms) =
            (self.settings.clone(), world.rng.u64(..), self.now_ms(world));
        let mut node = match &self.nodes_file {
            Some(text) => Node::restore(text, settings, seed, now_ms).expect("the file is whole"),
            None => Node::new(settings, seed, now_ms),
        };
        self.writes *= u64::from(self.is_durable);
        node.data_loaded(&if self.writes > 0 {
            node.me().slots.clone()
        } else {
            Ranges::default()
        });
        let (text, revision) = node.snapshot();
        node.saved(revision);
        self.nodes_file = Some(text);
        // Large clusters start in waves, so that their first pings are not all in memory at once.
        let first_tick_ms = now_ms + world.rng.u64(..node.members().all().len() as u64);
        self.process = Some(Process {
            bus: Bus::new(self.index, node),
            master: None,
            upstream: None,
            pulled_ms: 0,
            is_linked: false,
            takes_writes: false,
            feeds_replicas: false,
            first_tick_ms,
        });
    }

    pub fn handle(
        &mut self,
        event: Event<Packet>,
        world: &mut World<Packet>,
        referee: &mut Referee,
    ) {
        if let Event::Started = event {
            self.start(world);
        }
        let now_ms = self.now_ms(world);
        let process = self.process.as_mut().expect("the host has started");
        process.bus.node.set_time(now_ms);
        match event {
            Event::Timer => {
                self.writes += u64::from(process.takes_writes);
                if let Some(text) = process.bus.end_save(now_ms) {
                    self.nodes_file = Some(text);
                }
                if now_ms >= process.first_tick_ms {
                    process.bus.node.tick();
                }
                process.pull(self.index, now_ms, world);
            }
            Event::Message(wire, Packet::Bus(message)) => process.bus.receive(wire, &message),
            Event::Message(wire, Packet::Pull) if process.feeds_replicas => {
                world.send(wire, Packet::Data { writes: self.writes });
            }
            Event::Message(wire, Packet::Pull) => world.close(wire),
            Event::Message(_, Packet::Data { writes }) => {
                (self.writes, process.is_linked) = (writes, true)
            }
            Event::Closed(wire) => process.closed(wire),
            Event::Started | Event::Connected(_) | Event::Accepted(_) => {}
        }
        self.order(world, referee, |_| ());
    }

    /// Acts on the node as an operator would, and carries out what follows.
    pub fn order<R>(
        &mut self,
        world: &mut World<Packet>,
        referee: &mut Referee,
        order: impl FnOnce(&mut Node) -> R,
    ) -> R {
        let now_ms = self.now_ms(world);
        let process = self.process.as_mut().expect("the host has started");
        process.bus.node.set_time(now_ms);
        let result = order(&mut process.bus.node);
        process.take_up_duties(world);
        process.bus.node.set_replication_status(ReplicationStatus {
            offset: self.writes,
            is_linked: process.is_linked,
        });
        process.bus.node.writes_paused(self.writes);
        process.bus.act(now_ms, world, referee);
        let tick_ms = process.bus.node.next_tick_ms().max(process.first_tick_ms);
        let wake_ms = process.bus.save_end_ms().map_or(tick_ms, |end_ms| end_ms.min(tick_ms));
        world.wake_at(self.index, world.clock_ms(self.index) + wake_ms.saturating_sub(now_ms));
        result
    }
}

impl Process {
    fn closed(&mut self, wire: LinkId) {
        self.bus.closed(wire);
        if self.upstream.take_if(|upstream| *upstream == wire).is_some() {
            self.is_linked = false;
        }
    }

    fn pull(&mut self, index: usize, now_ms: u64, world: &mut World<Packet>) {
        if let Some(master) = self.master.filter(|_| now_ms >= self.pulled_ms + PULL_PERIOD_MS) {
            self.pulled_ms = now_ms;
            let wire = *self.upstream.get_or_insert_with(|| world.connect(index, master));
            world.send(wire, Packet::Pull);
        }
    }

    fn take_up_duties(&mut self, world: &mut World<Packet>) {
        let Some(duties) = self.bus.node.poll_duties() else { return };
        // The data here has no keys. The ledger stays in the node, as if it were confirmed at once.
        if let Some(LedgerChange::Write(_, receipt)) = self.bus.node.poll_ledger(false) {
            self.bus.node.ledger_settled(receipt, true);
        }
        self.bus.node.poll_chores();
        let (routes, master) = (duties.routes, duties.master.and_then(|peer| node_at(peer.port)));
        self.feeds_replicas = master.is_none() && !routes.withholds_data;
        self.takes_writes =
            routes.health == Health::Up && !routes.mine.is_empty() && !duties.pauses_writes;
        if std::mem::replace(&mut self.master, master) != master {
            self.upstream.take().into_iter().for_each(|wire| world.close(wire));
            self.is_linked = false;
        }
    }
}
