//! The servers, sentinels and clients of one run, each on a machine of its own.
//!
//! Servers are the first nodes. Server `n` is in group `n % group_count`: a master and its replicas.

use std::cell::RefCell;
use std::rc::Rc;

use pinion_engine::keyspace::slot;

use crate::bus;
use crate::client::Client;
use crate::history::History;
use crate::model::Names;
use crate::referee::Referee;
use crate::server::{Role, Server};
use crate::watcher::Watcher;
use crate::wire::Packet;
use crate::world::{NodeId, World};

const SENTINELS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Alone,
    /// A master and its replicas, whose roles an operator changes.
    Replicated,
    Sentinel,
    Cluster,
}

pub struct Site {
    pub shape: Shape,
    pub world: Rc<RefCell<World<Packet>>>,
    pub group_count: usize,
    pub servers: Vec<Server>,
    pub watchers: Vec<Watcher>,
    pub clients: Vec<Client>,
    pub history: History,
}

/// Names whose slots all belong to a group.
fn names(group: usize, group_count: usize) -> Names {
    let slots = bus::share(group, group_count);
    std::array::from_fn(|key| {
        let mut candidates = (0..).map(|suffix| format!("{key}:{suffix}"));
        candidates.find(|name| slots.contains(slot(name.as_bytes()))).expect("there is no end")
    })
}

impl Site {
    pub fn new(seed: u64, shape: Shape) -> Self {
        let (group_count, server_count, writers_per_group) = match shape {
            Shape::Alone => (1, 1, 5),
            Shape::Replicated | Shape::Sentinel => (1, 3, 3),
            // One master has two replicas, which compete in an election.
            Shape::Cluster => (3, 7, 2),
        };
        let watcher_count = if shape == Shape::Sentinel { SENTINELS } else { 0 };
        let first_client = server_count + watcher_count;
        let mut clients = Vec::new();
        for group in 0..group_count {
            let names = names(group, group_count);
            let members: Vec<NodeId> = (group..server_count).step_by(group_count).collect();
            let writers = std::iter::repeat_n((true, &members[..]), writers_per_group);
            let readers = members.chunks(1).map(|server| (false, server));
            for (is_writer, servers) in writers.chain(readers) {
                let node = first_client + clients.len();
                clients.push(Client::new(node, is_writer, group, names.clone(), servers));
            }
        }

        let mut world = World::new(seed, first_client + clients.len());
        let roles: Vec<_> = match shape {
            Shape::Cluster => {
                let referee = Rc::<RefCell<Referee>>::default();
                let files = bus::nodes_files(group_count, server_count, &mut world.rng);
                files.into_iter().map(|file| Role::InCluster(file, referee.clone())).collect()
            }
            _ => (0..server_count).map(|node| Role::ReplicaOf((node > 0).then_some(0))).collect(),
        };
        let world = Rc::new(RefCell::new(world));
        let server = |(node, role)| Server::new(node, role, world.clone());
        let servers = roles.into_iter().enumerate().map(server).collect();
        let watchers = (server_count..first_client).map(|node| Watcher::new(node, 2)).collect();
        Self { shape, world, group_count, servers, watchers, clients, history: History::default() }
    }

    pub fn run_for(&mut self, duration_ms: u64) {
        let until_ms = self.world.borrow().time_ms() + duration_ms;
        let first_client = self.servers.len() + self.watchers.len();
        loop {
            let Some((node, event)) = self.world.borrow_mut().next(until_ms) else { return };
            if let Some(server) = self.servers.get_mut(node) {
                server.handle(event);
                continue;
            }
            let world = &mut *self.world.borrow_mut();
            if let Some(watcher) = self.watchers.get_mut(node - self.servers.len()) {
                let event = event.map(|packet| match packet {
                    Packet::Bytes(bytes) => bytes,
                    Packet::Bus(_) => unreachable!("a sentinel is on no bus"),
                });
                watcher.handle(world, event);
            } else {
                self.clients[node - first_client].handle(event, world, &mut self.history);
            }
        }
    }

    /// Has the writers, or the readers, all send at once, so that their batches meet in the servers.
    pub fn send(&mut self, are_writers: bool) {
        for client in self.clients.iter_mut().filter(|client| client.is_writer == are_writers) {
            client.send(&mut self.world.borrow_mut(), &mut self.history);
        }
    }

    pub fn into_history(mut self) -> History {
        self.history.lives = self.servers.into_iter().flat_map(Server::into_lives).collect();
        self.history
    }
}
