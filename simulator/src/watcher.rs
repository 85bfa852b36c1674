//! A sentinel's process: the real state machine, a file, and links.

use std::collections::BTreeMap;

use pinion_cluster::roster::Voter;
use pinion_cluster::sentinel::{self, Action, LinkEvent, Sentinel, Setup};

use crate::server::TIMEOUT_MS;
use crate::wire::{self, HOST, port_of};
use crate::world::{Event, LinkId, NodeId, World};

pub const NAME: &str = "m";
pub const DOWN_AFTER_MS: u64 = 2000;
/// That of a sentinel that votes.
pub const VOTER_DOWN_AFTER_MS: u64 = 2 * TIMEOUT_MS;
pub const FAILOVER_TIMEOUT_MS: u64 = 10_000;
/// The name under which sentinels first know node 0. It resolves only while that node runs.
const FIRST_MASTER: &str = "first-master";
/// The longest that a save may lag, so that crashes find unsaved state.
const SAVE_DELAY_MS: u64 = 30;

/// The periods of a sentinel that votes, in proportion to the servers' short timeout.
const VOTER_TIMING: [(&str, u64); 7] = [
    ("info-period", 5 * TIMEOUT_MS),
    ("ask-period", TIMEOUT_MS),
    ("publish-period", 3 * TIMEOUT_MS),
    ("tilt-period", 3 * TIMEOUT_MS),
    ("slave-reconf-timeout", 5 * TIMEOUT_MS),
    ("min-link-reconnect-period", 5 * TIMEOUT_MS),
    ("election-timeout", 5 * TIMEOUT_MS),
];

fn first_file(quorum: usize, down_after_ms: u64, failover_timeout_ms: u64) -> Vec<Vec<String>> {
    let lines = [
        "resolve-hostnames yes".into(),
        format!("monitor {NAME} {FIRST_MASTER} {} {quorum}", port_of(0)),
        format!("down-after-milliseconds {NAME} {down_after_ms}"),
        format!("failover-timeout {NAME} {failover_timeout_ms}"),
    ];
    lines.iter().map(|line| line.split(' ').map(String::from).collect()).collect()
}

fn node_at(port: u16) -> NodeId {
    wire::node_at(port).expect("a sentinel knows only nodes")
}

#[derive(Default)]
pub struct Outcome {
    pub announcements: Vec<sentinel::Event>,
    /// The epoch and leader of a vote that was sent to another sentinel.
    pub vote: Option<(u64, String)>,
}

pub struct Watcher {
    pub node: NodeId,
    file: Vec<Vec<String>>,
    is_voter: bool,
    pub voter_file: Option<String>,
    machine: Option<Sentinel>,
    links: BTreeMap<LinkId, sentinel::LinkId>,
    save_due_ms: Option<u64>,
}

impl Watcher {
    pub fn new(node: NodeId, quorum: usize) -> Self {
        Self {
            node,
            file: first_file(quorum, DOWN_AFTER_MS, FAILOVER_TIMEOUT_MS),
            is_voter: false,
            voter_file: None,
            machine: None,
            links: BTreeMap::new(),
            save_due_ms: None,
        }
    }

    /// One that keeps rosters. It is told of the replicas, to spare each run the wait for that.
    pub fn voter(node: NodeId, server_count: usize) -> Self {
        let mut watcher = Self { is_voter: true, ..Self::new(node, 2) };
        watcher.forget();
        let line = |replica| {
            ["known-replica", NAME, HOST, &port_of(replica).to_string()].map(String::from).into()
        };
        watcher.file.extend((1..server_count).map(line));
        watcher
    }

    /// Gives a voter the configuration file of a new sentinel.
    pub fn forget(&mut self) {
        self.file = first_file(2, VOTER_DOWN_AFTER_MS, 8 * TIMEOUT_MS);
    }

    pub fn id(&self) -> String {
        self.machine().id().into()
    }

    pub fn master(&self) -> NodeId {
        node_at(self.machine().master(NAME).unwrap().address().port)
    }

    /// The configuration epoch and the master in the file.
    pub fn saved_master(&self) -> (u64, NodeId) {
        let line = |directive| self.file.iter().find(|line| line[0] == directive).unwrap();
        (line("config-epoch")[2].parse().unwrap(), node_at(line("monitor")[3].parse().unwrap()))
    }

    pub fn knows(&self, replicas: usize, peers: usize) -> bool {
        let count = |directive| self.file.iter().filter(|line| line[0] == directive).count();
        count("known-replica") == replicas && count("known-sentinel") == peers
    }

    pub fn fail_over<M>(&mut self, world: &mut World<M>) -> Result<(), sentinel::Error> {
        let now_ms = world.clock_ms(self.node);
        self.machine_mut().set_time(now_ms);
        world.wake_at(self.node, now_ms);
        self.machine_mut().fail_over(NAME)
    }

    pub fn handle(
        &mut self,
        world: &mut World<impl From<Vec<u8>>>,
        event: Event<Vec<u8>>,
    ) -> Outcome {
        let (now_ms, mut outcome) = (world.clock_ms(self.node), Outcome::default());
        if let Event::Started = event {
            let (port, seed) = (port_of(self.node), world.rng.u64(..));
            let setup = Setup { port, password: None, seed, is_executable: |_| false };
            self.machine = Some(Sentinel::load(setup, &self.file, now_ms).unwrap());
            if self.is_voter {
                self.start_voting(!seed);
            }
            self.links.clear();
            self.save();
        }
        self.machine_mut().set_time(now_ms);
        match event {
            Event::Connected(link) => {
                self.tell(link, LinkEvent::Connected { local_ip: HOST.parse().unwrap() });
            }
            Event::Closed(link) => self.tell(link, LinkEvent::Closed),
            Event::Message(link, bytes) if self.links.contains_key(&link) => {
                wire::values(&bytes).for_each(|reply| self.tell(link, LinkEvent::Reply(reply)));
            }
            Event::Message(link, bytes) => {
                for words in wire::requests(&bytes) {
                    world.send(link, self.answer(&words, &mut outcome).into());
                }
            }
            _ => {}
        }
        if self.save_due_ms.is_some_and(|due_ms| due_ms <= now_ms) {
            self.save();
        }
        let wake_ms = self.machine_mut().advance();
        for action in self.machine_mut().take_actions() {
            self.carry_out(world, action, &mut outcome);
        }
        if self.machine().needs_saving() {
            let longest_ms = if self.is_voter { SAVE_DELAY_MS / 5 } else { SAVE_DELAY_MS };
            self.save_due_ms.get_or_insert(now_ms + world.rng.u64(..longest_ms));
        }
        world.wake_at(self.node, wake_ms.min(self.save_due_ms.unwrap_or(u64::MAX)));
        outcome
    }

    fn start_voting(&mut self, seed: u64) {
        let voter = match &self.voter_file {
            Some(file) => Voter::load(file, self.id(), seed).expect("the file is whole"),
            None => Voter::new(self.id(), seed),
        };
        let machine = self.machine_mut();
        let mut timing = machine.timing();
        for (name, period_ms) in VOTER_TIMING {
            timing.set(name, Some(&period_ms.to_string())).expect("there is such a period");
        }
        machine.set_timing(timing);
        machine.set_voter(voter);
    }

    fn machine(&self) -> &Sentinel {
        self.machine.as_ref().expect("the sentinel has started")
    }

    fn machine_mut(&mut self) -> &mut Sentinel {
        self.machine.as_mut().expect("the sentinel has started")
    }

    fn save(&mut self) {
        self.file = self.machine().config_lines();
        if self.is_voter && self.machine().voter().is_unsaved() {
            self.voter_file = Some(self.machine().voter().to_file());
        }
        self.save_due_ms = None;
        self.machine_mut().saved();
    }

    fn tell(&mut self, link: LinkId, event: LinkEvent) {
        if let Some(&own) = self.links.get(&link) {
            self.machine_mut().handle(own, event);
        }
    }

    fn answer(&mut self, words: &[String], outcome: &mut Outcome) -> Vec<u8> {
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["PING"] => wire::reply(|reply| reply.simple("PONG")),
            ["SENTINEL", "VOTER-ID"] => {
                wire::reply(|reply| reply.bulk(self.machine().voter().id().to_string()))
            }
            ["CLIENT", "SETNAME", _] => wire::reply(|reply| reply.ok()),
            ["PUBLISH", _, hello] => {
                self.machine_mut().receive_hello(hello);
                wire::reply(|reply| reply.integer(1))
            }
            ["SENTINEL", "is-master-down-by-addr", host, port, epoch, candidate] => {
                let opinion =
                    self.machine_mut().give_opinion([host, port, epoch, candidate]).unwrap();
                if candidate != "*" && self.machine().needs_saving() {
                    self.save();
                }
                let sentinel::Vote { epoch, leader } = opinion.vote;
                outcome.vote = leader.clone().map(|leader| (epoch, leader));
                wire::reply(|reply| {
                    reply.array(3);
                    reply.flag(opinion.is_down);
                    reply.bulk(leader.as_deref().unwrap_or("*"));
                    reply.integer(epoch as i64);
                })
            }
            _ => panic!("a sentinel was sent {words:?}"),
        }
    }

    fn carry_out(
        &mut self,
        world: &mut World<impl From<Vec<u8>>>,
        action: Action,
        outcome: &mut Outcome,
    ) {
        let find = |own| *self.links.iter().find(|(_, id)| **id == own).expect("an open link").0;
        match action {
            Action::Connect(own, address) => {
                self.links.insert(world.connect(self.node, node_at(address.port())), own);
            }
            Action::Send(own, words) => world.send(find(own), wire::request(&words).into()),
            Action::Close(own) => {
                let link = find(own);
                world.close(link);
                self.links.remove(&link);
            }
            Action::Resolve(name) => {
                self.machine_mut().resolved(&name, HOST.parse().ok().filter(|_| world.is_up(0)));
            }
            Action::Publish(event) => {
                log::debug!("{} {}", event.kind, event.text);
                outcome.announcements.push(event);
            }
            other => panic!("nothing here calls for {other:?}"),
        }
    }
}
