//! Data servers and sentinels in one world, and what must hold among them.

use std::collections::BTreeMap;
use std::ops::Range;

use pinion_cluster::replication::{MasterFacts, Position, ReplicationId};
use pinion_cluster::sentinel::Event as Announcement;
use pinion_simulator::watcher::Watcher;
use pinion_simulator::world::{Event, NodeId, World};

use crate::server::Server;

const CHECK_PERIOD_MS: u64 = 50;

pub enum Message {
    Resp(Vec<u8>),
    Psync { from: NodeId, id: ReplicationId, next_byte: i64 },
    Continue(MasterFacts, ReplicationId),
    FullSync(MasterFacts, Position, Vec<u8>),
    Stream(Vec<u8>),
}

impl From<Vec<u8>> for Message {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Resp(bytes)
    }
}

/// The data servers are the first nodes, and node 0 starts as the master.
pub struct Deployment {
    pub world: World<Message>,
    /// Writes are numbered from one, whichever server acknowledges them.
    pub last_write: u32,
    servers: Vec<Server>,
    watchers: Vec<Watcher>,
    takes_writes: bool,
    /// By voter and epoch.
    votes: BTreeMap<(NodeId, u64), String>,
    leaders: BTreeMap<u64, NodeId>,
    /// The epoch in which each sentinel last stood.
    candidacies: BTreeMap<NodeId, u64>,
    story: Vec<String>,
}

impl Deployment {
    /// Three or four servers and three to five sentinels, which have all found each other.
    pub fn settled(seed: u64) -> Self {
        let (servers, sentinels) = (3 + seed as usize % 2, 3 + seed as usize % 3);
        let mut world = World::new(seed, servers + sentinels);
        let quorum = world.rng.usize(1..sentinels);
        let mut site = Self {
            servers: (0..servers).map(|node| Server::new(node, &mut world.rng)).collect(),
            watchers: (servers..servers + sentinels).map(|n| Watcher::new(n, quorum)).collect(),
            world,
            last_write: 0,
            takes_writes: true,
            votes: BTreeMap::new(),
            leaders: BTreeMap::new(),
            candidacies: BTreeMap::new(),
            story: Vec::new(),
        };
        site.run_for(1);
        site.run_until("all have met", 10_000, |site| {
            site.watchers.iter().all(|watcher| watcher.knows(servers - 1, sentinels - 1))
        });
        let pause_ms = site.world.rng.u64(500..2000);
        site.run_for(pause_ms);
        site
    }

    pub fn sentinels(&self) -> Range<NodeId> {
        self.servers.len()..self.servers.len() + self.watchers.len()
    }

    pub fn run_for(&mut self, duration_ms: u64) {
        let until_ms = self.world.time_ms() + duration_ms;
        while let Some((node, event)) = self.world.next(until_ms) {
            if let Event::Started = event {
                self.story.push(format!("{} {node}: started", self.world.time_ms()));
            }
            if let Some(server) = self.servers.get_mut(node) {
                let writes = self.takes_writes.then_some(&mut self.last_write);
                server.handle(&mut self.world, event, writes);
                continue;
            }
            let watcher = &mut self.watchers[node - self.servers.len()];
            let event = event.map(|message| match message {
                Message::Resp(bytes) => bytes,
                _ => panic!("nothing replicates to a sentinel"),
            });
            let outcome = watcher.handle(&mut self.world, event);
            if let Some((epoch, leader)) = outcome.vote {
                self.record_vote(node, epoch, leader);
            }
            outcome.announcements.into_iter().for_each(|it| self.record(node, it));
        }
    }

    #[track_caller]
    pub fn run_until(&mut self, what: &str, limit_ms: u64, holds: impl Fn(&Self) -> bool) {
        let end_ms = self.world.time_ms() + limit_ms;
        while !holds(self) {
            assert!(self.world.time_ms() < end_ms, "timed out waiting until {what}");
            self.run_for(CHECK_PERIOD_MS);
        }
    }

    /// The master in the newest configuration that any sentinel has saved.
    pub fn newest_master(&self) -> NodeId {
        self.watchers.iter().map(Watcher::saved_master).max().expect("there are sentinels").1
    }

    /// The server that all running sentinels name, if it is running as a master.
    pub fn agreed_master(&self) -> Option<NodeId> {
        let running = self.watchers.iter().filter(|watcher| self.world.is_up(watcher.node));
        let mut named = running.map(Watcher::master);
        let master = named.next().filter(|&first| named.all(|other| other == first))?;
        (self.world.is_up(master) && self.servers[master].is_master()).then_some(master)
    }

    /// Waits for every running server to follow the agreed master, then to hold its data.
    #[track_caller]
    pub fn converge(&mut self, limit_ms: u64) {
        let all = |site: &Self, holds: fn(&Server, &Server) -> bool| {
            let Some(master) = site.agreed_master() else { return false };
            let running = site.servers.iter().filter(|server| site.world.is_up(server.node));
            running.filter(|it| it.node != master).all(|it| holds(it, &site.servers[master]))
        };
        self.run_for(1);
        self.run_until("all follow one master", limit_ms, |site| all(site, Server::follows));
        self.run_for(500);
        self.takes_writes = false;
        self.run_until("the data is equal", limit_ms, |site| all(site, Server::mirrors));
    }

    pub fn assert_kept(&self, last_write: u32) {
        let master = &self.servers[self.agreed_master().expect("the deployment has converged")];
        let lost: Vec<_> = (1..=last_write).filter(|&write| !master.has(write)).collect();
        assert!(last_write > 0 && lost.is_empty(), "of {last_write} writes, {lost:?} are lost");
    }

    pub fn fail_over(&mut self, sentinel: NodeId) {
        self.watchers[sentinel - self.servers.len()].fail_over(&mut self.world).unwrap();
    }

    pub fn forbid_pauses(&mut self) {
        self.servers.iter_mut().for_each(|server| server.allows_pause = false);
    }

    /// Restarts a server without its data.
    pub fn wipe(&mut self, server: NodeId) {
        self.servers[server].is_durable = false;
        self.world.crash(server);
        self.world.restart(server);
    }

    fn record_vote(&mut self, voter: NodeId, epoch: u64, leader: String) {
        let first = self.votes.entry((voter, epoch)).or_insert_with(|| leader.clone());
        assert_eq!(*first, leader, "sentinel {voter} voted twice in epoch {epoch}");
    }

    fn record(&mut self, node: NodeId, Announcement { kind, text, .. }: Announcement) {
        self.story.push(format!("{} {node}: {kind} {text}", self.world.time_ms()));
        let id = self.watchers[node - self.servers.len()].id();
        match (kind, text.split_once(' ')) {
            ("+vote-for-leader", Some((leader, epoch))) if leader == id => {
                self.candidacies.insert(node, epoch.parse().expect("an epoch is a number"));
            }
            ("+elected-leader", _) => {
                let epoch = self.candidacies[&node];
                self.record_vote(node, epoch, id);
                let earlier = self.leaders.insert(epoch, node);
                assert_eq!(earlier, None, "sentinel {node} is a second leader of epoch {epoch}");
            }
            _ => {}
        }
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.story.iter().for_each(|line| eprintln!("{line}"));
            for server in self.servers.iter().filter(|server| self.world.is_up(server.node)) {
                eprintln!("{}: {}", server.node, server.info(&self.world).replace("\r\n", " "));
            }
        }
    }
}
