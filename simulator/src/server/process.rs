//! One process of a server: its state, and the loop in which its would-be threads take turns.
//!
//! After each event all of them work until none can. One that waits for a time asks
//! [`Clock::has_reached`], which sets the machine's timer as it says no.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use pinion_cluster::node::Routes;
use pinion_cluster::replication::{Duties, Replicator};
use pinion_order::Sequencer;

use super::clients::Connection;
use super::cluster::Cluster;
use super::cores::Cores;
use super::guard::Guard;
use super::journal::Journal;
use super::link::{Feed, Link};
use super::moves::Moves;
use super::replication::{self, Replication};
use super::snapshot::Snapshot;
use super::storage::{self, Storage};
use super::{Machine, Role};
use crate::history::{Office, Step};
use crate::wire::Packet;
use crate::world::{Event, LinkId};

const MAX_CORES: usize = 4;

/// What planning reads. Only a job changes it.
#[derive(Default)]
pub struct Rules {
    pub epoch: u64,
    pub is_loaded: bool,
    pub is_stopping: bool,
    pub duties: Duties,
    pub office: Option<Office>,
    /// `None` outside a cluster.
    pub routes: Option<Routes>,
    pub is_failing_over: bool,
    /// The end of a CLIENT PAUSE.
    pub paused_until_ms: u64,
}

pub struct Clock {
    /// On the machine's own clock.
    pub now_ms: u64,
    pub started_ms: u64,
    alarm_ms: u64,
}

impl Clock {
    pub fn has_reached(&mut self, time_ms: u64) -> bool {
        if time_ms > self.now_ms {
            self.alarm_ms = self.alarm_ms.min(time_ms);
        }
        time_ms <= self.now_ms
    }

    /// The end of the present period. Those who tick at one pace thus share their events.
    pub fn next_tick_ms(&self, period_ms: u64) -> u64 {
        (self.now_ms + 1).next_multiple_of(period_ms)
    }
}

pub struct Process {
    pub(super) machine: Machine,
    pub rng: Rng,
    pub clock: Clock,
    pub rules: Rules,
    pub connections: BTreeMap<LinkId, Connection>,
    /// Those of them that have requests or replies, in order.
    pub busy_links: Vec<LinkId>,
    pub cores: Cores,
    pub journal: Journal,
    pub storage: Storage,
    pub snapshot: Option<Snapshot>,
    pub replicator: Replicator,
    pub replication: Replication,
    pub guard: Guard,
    pub link: Option<Box<Link>>,
    pub feed: Option<Feed>,
    pub cluster: Option<Cluster>,
    pub moves: Moves,
    /// Each step with its ticket.
    pub witness: Vec<(u64, Step)>,
    pub has_exited: bool,
}

impl Process {
    /// `None` if it dies before it has loaded its data.
    pub(super) fn start(machine: Machine) -> Option<Self> {
        let mut rng = machine.world.borrow_mut().rng.fork();
        let now_ms = machine.world.borrow().clock_ms(machine.node);
        // The runs of guarded groups spend their time on failovers.
        let max_cores = if machine.is_guarded { 2 } else { MAX_CORES };
        let loaded = storage::load(&machine, rng.usize(1..=max_cores))?;
        log::info!("Started on {} cores with {:?}", loaded.shards.len(), loaded.data);
        let cluster = Cluster::restore(&machine, rng.u64(..), now_ms);
        let settings = replication::settings(&machine, &mut rng);
        let mut process = Self {
            clock: Clock { now_ms, started_ms: now_ms, alarm_ms: u64::MAX },
            rules: Rules {
                routes: cluster.as_ref().map(|_| Routes::default()),
                ..Rules::default()
            },
            connections: BTreeMap::new(),
            busy_links: Vec::new(),
            cores: Cores::new(loaded.shards.len(), Rc::new(Sequencer::new(loaded.shards, ()))),
            journal: Journal::new(loaded.log),
            storage: Storage::new(&machine, &mut rng),
            snapshot: None,
            replicator: Replicator::new(settings.clone(), rng.u64(..), |_, _| None),
            replication: Replication::new(settings, rng.u64(..)),
            guard: Guard::default(),
            link: None,
            feed: None,
            cluster,
            moves: Moves::default(),
            witness: vec![(0, Step::Loaded(loaded.data))],
            has_exited: false,
            machine,
            rng,
        };
        // The server takes its role before it has its data.
        process.submit(|process, job| match process.machine.role {
            Role::ReplicaOf(master) | Role::Balloted(master, _) => {
                process.drive(job, |it| it.follow(master.map(replication::endpoint)));
            }
            Role::InCluster(..) => process.take_up_duties(job),
        });
        process.end_loading(move |process, job| {
            let has_keys = job.has_keys();
            let position = loaded.position.or(process.machine.kept.position);
            process.restore_identity();
            process.drive(job, |it| it.handle_loaded(position, has_keys));
            process.report_data(job);
            process.rules.is_loaded = true;
        });
        Some(process)
    }

    pub fn set_time(&mut self) {
        let now_ms = self.machine.world.borrow().clock_ms(self.machine.node);
        let uptime_ms = now_ms - self.clock.started_ms;
        self.clock.now_ms = now_ms;
        self.machine.disk.machine().clock = std::time::Duration::from_millis(now_ms);
        self.replicator.set_time(uptime_ms);
        self.cluster.iter_mut().for_each(|cluster| cluster.bus.node.set_time(now_ms));
    }

    pub fn handle(&mut self, event: Event<Packet>) {
        self.set_time();
        match event {
            Event::Message(link, Packet::Bus(message)) => {
                self.cluster.iter_mut().for_each(|cluster| cluster.bus.receive(link, &message));
            }
            Event::Message(link, Packet::Bytes(bytes)) => match self.link_on(link) {
                Some(link) => link.receive(bytes),
                None => self.receive(link, &bytes),
            },
            Event::Message(_, Packet::Answer(answer)) => self.replicator.handle_answer(*answer),
            Event::Message(_, Packet::Request(..)) => unreachable!("only a ballot is sent one"),
            Event::Closed(link) => {
                self.link_on(link).into_iter().for_each(Link::break_connection);
                self.cluster.iter_mut().for_each(|cluster| cluster.bus.closed(link));
                self.close(link);
            }
            Event::Connected(_) | Event::Accepted(_) => return,
            Event::Started | Event::Timer => {}
        }
        self.work();
    }

    fn work(&mut self) {
        let mut has_worked = true;
        while has_worked && !self.has_exited && !self.machine.is_dead() {
            self.clock.alarm_ms = u64::MAX;
            has_worked = self.run_cores();
            has_worked |= self.tend_log();
            has_worked |= self.tend_snapshot();
            has_worked |= self.tend_guard();
            has_worked |= self.tend_replication();
            has_worked |= self.tend_link();
            has_worked |= self.tend_cluster();
            has_worked |= self.tend_connections();
        }
        assert!(!self.cores.have_forgotten_batch(), "progress: no core will run a batch");
        // The replicator's ticks see to it that there is an alarm.
        self.machine.world.borrow_mut().wake_at(self.machine.node, self.clock.alarm_ms);
    }

    pub fn is_paused(&mut self) -> bool {
        self.rules.is_failing_over || !self.clock.has_reached(self.rules.paused_until_ms)
    }
}
