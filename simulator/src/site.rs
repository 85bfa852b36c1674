//! The servers, sentinels and clients of one run, each on a machine of its own.
//!
//! Servers are the first nodes. Server `n` is in group `n % group_count`: a master and its replicas.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use pinion_cluster::roster::{Electorate, Mode};
use pinion_engine::keyspace::slot;

use crate::ballot::Ballot;
use crate::bus;
use crate::client::Client;
use crate::history::{Ending, History};
use crate::model::Names;
use crate::referee::Referee;
use crate::server::{Files, Role, Server, TIMEOUT_MS};
use crate::watcher::Watcher;
use crate::wire::Packet;
use crate::world::{NodeId, World};

const SENTINELS: usize = 3;
/// Three have seats, and two can take their places.
const BALLOTS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Alone,
    /// A master and its replicas, whose roles an operator changes.
    Replicated,
    Sentinel,
    Cluster,
    /// A master and its replicas, with voters that do nothing else.
    Balloted,
}

pub struct Site {
    pub shape: Shape,
    pub world: Rc<RefCell<World<Packet>>>,
    pub group_count: usize,
    pub servers: Vec<Server>,
    pub watchers: Vec<Watcher>,
    pub ballots: Vec<Ballot>,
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
    pub fn new(seed: u64, shape: Shape, is_guarded: bool) -> Self {
        // Under a roster, a pair is where a loss is nearest.
        let is_pair = is_guarded && fastrand::Rng::with_seed(seed).bool();
        let (group_count, server_count, writers_per_group) = match shape {
            Shape::Alone => (1, 1, 5),
            Shape::Replicated | Shape::Sentinel | Shape::Balloted => {
                (1, 3 - usize::from(is_pair), 3)
            }
            // One master has two replicas, which compete in an election.
            Shape::Cluster => (3, 7 - usize::from(is_pair), 2),
        };
        let watcher_count = if shape == Shape::Sentinel { SENTINELS } else { 0 };
        let ballot_count = if shape == Shape::Balloted { BALLOTS } else { 0 };
        let first_client = server_count + watcher_count + ballot_count;
        let mut clients = Vec::new();
        for group in 0..group_count {
            let names = names(group, group_count);
            let members: Vec<NodeId> = (group..server_count).step_by(group_count).collect();
            // Where a second master would be a fault, each server has a writer to find that out.
            let writers: Vec<_> = match is_guarded {
                true => members.chunks(1).map(|server| (true, server)).collect(),
                false => vec![(true, &members[..]); writers_per_group],
            };
            let readers = members.chunks(1).map(|server| (false, server));
            for (is_writer, servers) in writers.into_iter().chain(readers) {
                let node = first_client + clients.len();
                clients.push(Client::new(node, is_writer, group, names.clone(), servers));
            }
        }

        if is_guarded {
            clients.iter_mut().for_each(|client| client.patience_ms = 3 * TIMEOUT_MS);
        }

        let mut world = World::new(seed, first_client + clients.len());
        let roles: Vec<_> = match shape {
            Shape::Cluster => {
                let referee = Rc::<RefCell<Referee>>::default();
                let files = bus::nodes_files(group_count, server_count, &mut world.rng);
                // A guarded master takes an epoch without a vote, to keep its slots or to gain one.
                referee.borrow_mut().allows_shared_epochs = is_guarded;
                let role = |nodes| Role::InCluster(Files { nodes, voter: None }, referee.clone());
                files.into_iter().map(role).collect()
            }
            Shape::Balloted => (0..server_count)
                .map(|node| Role::Balloted((node > 0).then_some(0), Electorate::default()))
                .collect(),
            _ => (0..server_count).map(|node| Role::ReplicaOf((node > 0).then_some(0))).collect(),
        };
        let world = Rc::new(RefCell::new(world));
        let mode = if is_guarded { Mode::Auto } else { Mode::Off };
        let server = |(node, role)| Server::new(node, role, mode, world.clone());
        let servers = roles.into_iter().enumerate().map(server).collect();
        let watcher = |node| match is_guarded {
            true => Watcher::voter(node, server_count),
            false => Watcher::new(node, 2),
        };
        let watchers = (server_count..).take(watcher_count).map(watcher).collect();
        let ballots = (server_count..).take(ballot_count).map(Ballot::new).collect();
        let history = History::default();
        Self { shape, world, group_count, servers, watchers, ballots, clients, history }
    }

    /// The nodes that keep rosters, or may come to.
    pub fn voters(&self) -> Range<NodeId> {
        let first = if self.shape == Shape::Cluster { 0 } else { self.servers.len() };
        first..self.first_client()
    }

    fn first_client(&self) -> NodeId {
        self.servers.len() + self.watchers.len() + self.ballots.len()
    }

    pub fn crash_voter(&mut self, node: NodeId) {
        match self.servers.get_mut(node) {
            Some(server) => server.crash_after(0, Ending::Kill),
            None => self.world.borrow_mut().crash(node),
        }
    }

    /// Kills it, and takes its voter's file away.
    pub fn wipe_voter(&mut self, node: NodeId) {
        self.crash_voter(node);
        self.servers.get_mut(node).into_iter().for_each(Server::wipe_voter);
        self.watchers.iter_mut().filter(|it| it.node == node).for_each(|it| it.voter_file = None);
        self.ballots.iter_mut().filter(|it| it.node == node).for_each(|it| it.file = None);
    }

    pub fn run_for(&mut self, duration_ms: u64) {
        let until_ms = self.world.borrow().time_ms() + duration_ms;
        let first_client = self.first_client();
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
                    _ => unreachable!("a sentinel speaks only RESP"),
                });
                watcher.handle(world, event);
            } else if let Some(ballot) = self.ballots.get_mut(node - self.servers.len()) {
                ballot.handle(world, event);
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

    /// Has the clients of each server that takes itself for a master send.
    pub fn send_to_masters(&mut self) {
        let world = &mut *self.world.borrow_mut();
        for client in self.clients.iter_mut().filter(|it| self.servers[it.server()].is_master()) {
            if client.is_writer || world.rng.bool() {
                client.send(world, &mut self.history);
            }
        }
    }

    pub fn send_to(&mut self, server: NodeId, are_writers: bool) {
        for client in self.clients.iter_mut().filter(|it| it.server() == server) {
            if client.is_writer == are_writers {
                client.send(&mut self.world.borrow_mut(), &mut self.history);
            }
        }
    }

    /// Delivers to a voter that stands alone one of the requests that it has had.
    pub fn echo(&mut self, node: NodeId) {
        let world = &mut *self.world.borrow_mut();
        self.ballots.iter_mut().filter(|it| it.node == node).for_each(|it| it.echo(world));
    }

    pub fn into_history(mut self) -> History {
        self.history.lives = self.servers.into_iter().flat_map(Server::into_lives).collect();
        self.history
    }
}
