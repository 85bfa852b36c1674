//! A simulated server: a machine with a disk, on which one process after another runs.
//!
//! The engine, the sequencer and its stages, the log and its recovery, the replicator and the cluster
//! node are the real ones. The `server` crate joins them with threads and sockets, so this module
//! joins them again without. It decides as little as it can, and in the same way:
//!
//! | File | Stands in for |
//! |---|---|
//! | `process` | The threads, which take turns here |
//! | `clients`, `admin` | Connections and planning; the commands of sentinels, replicas and operators |
//! | `batch`, `cores` | Batches, the merging of their effects, and the cores that run them |
//! | `journal`, `storage`, `snapshot` | Fences and release; loading, syncing and rewriting the log |
//! | `replication`, `link`, `cluster` | The drivers of the state machines |
//! | `moves` | The two sides of a slot that moves |
//! | `guard` | The copy's identity, and replies that wait to be confirmed |

mod admin;
mod batch;
mod clients;
mod cluster;
mod cores;
mod guard;
mod journal;
mod link;
pub mod moves;
mod process;
mod replication;
mod snapshot;
mod storage;

use std::cell::RefCell;
use std::rc::Rc;

pub use admin::Order;
pub use cluster::{Files, GUARDED_NODE_TIMEOUT_MS};
use fastrand::Rng;
use guard::Kept;
pub use guard::TIMEOUT_MS;
use pinion_cluster::roster::{Electorate, Mode, Status};
use pinion_persistence::disk::simulated::SimulatedDisk;
use process::Process;
pub use storage::{Fsync, MAX_UNSYNCED_MS};

use crate::history::{Ending, Life};
use crate::referee::Referee;
use crate::wire::Packet;
use crate::world::{Event, LinkId, NodeId, World};

/// What a server's configuration files say. They outlive even a lost disk.
#[derive(Clone)]
pub enum Role {
    ReplicaOf(Option<NodeId>),
    /// With voters that stand alone, as it last heard of them.
    Balloted(Option<NodeId>, Electorate),
    InCluster(Files, Rc<RefCell<Referee>>),
}

/// All that a process has of the world around it.
#[derive(Clone)]
struct Machine {
    node: NodeId,
    world: Rc<RefCell<World<Packet>>>,
    disk: SimulatedDisk,
    is_disk_slow: bool,
    role: Role,
    fsync: Fsync,
    /// Whether the run is one of guarded groups.
    is_guarded: bool,
    kept: Kept,
}

impl Machine {
    /// A process dies in the middle of a step on its disk. Its code then runs on to the end of the
    /// event, but must leave no trace.
    fn is_dead(&self) -> bool {
        self.disk.machine().is_dead()
    }

    fn send(&self, link: LinkId, bytes: Vec<u8>) {
        if !self.is_dead() {
            self.world.borrow_mut().send(link, Packet::Bytes(bytes));
        }
    }

    fn close(&self, link: LinkId) {
        self.world.borrow_mut().close(link);
    }
}

pub struct Server {
    /// While a process runs, it has the machine and this is an old copy.
    machine: Machine,
    process: Option<Process>,
    /// How the process ends when its disk has taken its last step.
    planned_ending: Ending,
    lives: Vec<Life>,
}

fn new_disk(rng: &mut Rng) -> SimulatedDisk {
    let is_mapped = rng.u8(..4) > 0;
    SimulatedDisk::new(rng.fork(), is_mapped)
}

impl Server {
    pub fn new(node: NodeId, role: Role, mode: Mode, world: Rc<RefCell<World<Packet>>>) -> Self {
        let rng = &mut world.borrow_mut().rng.fork();
        let fsync = [Fsync::Always, Fsync::EverySecond, Fsync::No][rng.usize(..3)];
        log::info!("Node {node} has appendfsync {fsync:?}");
        let mut kept = Kept::default();
        kept.mode = mode;
        let machine = Machine {
            node,
            world,
            disk: new_disk(rng),
            is_disk_slow: false,
            role,
            fsync,
            is_guarded: mode != Mode::Off,
            kept,
        };
        Self { machine, process: None, planned_ending: Ending::Kill, lives: Vec::new() }
    }

    pub fn is_master(&self) -> bool {
        self.process.as_ref().is_some_and(|process| !process.rules.duties.is_replica)
    }

    /// `None` while it is down.
    pub fn roster_status(&self) -> Option<Status> {
        self.process.as_ref().map(|process| process.replicator.roster_status())
    }

    /// Whether its configuration file says that it is guarded.
    pub fn is_marked(&self) -> bool {
        self.process.as_ref().map_or(&self.machine, |it| &it.machine).kept.is_marked
    }

    pub fn follows(&self, master: NodeId) -> bool {
        let followed = self.process.as_ref().and_then(|it| it.replicator.status().master);
        followed == Some(replication::endpoint(master))
    }

    fn machine_mut(&mut self) -> &mut Machine {
        self.process.as_mut().map_or(&mut self.machine, |process| &mut process.machine)
    }

    pub fn set_electorate(&mut self, next: Electorate) {
        let Role::Balloted(_, electorate) = &mut self.machine_mut().role else { return };
        if *electorate == next {
            return;
        }
        electorate.clone_from(&next);
        if let Some(process) = &mut self.process {
            process.set_time();
            process.replicator.set_electorate(next);
            self.handle(Event::Timer);
        }
    }

    /// Kills the process in the middle of its next change of the roster, or claim.
    pub fn crash_on_asking(&mut self) {
        self.planned_ending = Ending::Kill;
        self.machine_mut().kept.dies_on_asking = true;
    }

    pub fn handle(&mut self, event: Event<Packet>) {
        if let Event::Started = event {
            self.process = Process::start(self.machine.clone());
        }
        if let Some(process) = &mut self.process {
            process.handle(event);
        }
        self.bury();
    }

    /// Does nothing if the server is down, or slow to load.
    pub fn order(&mut self, order: Order) {
        if let Some(process) = self.process.as_mut().filter(|it| !it.is_slow_to_load()) {
            log::info!("Node {} is ordered: {order:?}", self.machine.node);
            process.set_time();
            process.obey(order);
            self.handle(Event::Timer);
        }
    }

    /// Ends the process in that many steps on its disk. If none runs, the next meets this as it starts.
    pub fn crash_after(&mut self, steps: u32, ending: Ending) {
        self.planned_ending = ending;
        self.machine.disk.machine().steps_left = steps;
        if self.process.is_some() {
            self.bury();
        }
    }

    pub fn set_slow_disk(&mut self, is_slow: bool) {
        self.machine.is_disk_slow = is_slow;
        self.process.iter_mut().for_each(|process| process.machine.is_disk_slow = is_slow);
    }

    /// Takes back the faults that have yet to strike.
    pub fn heal(&mut self) {
        self.set_slow_disk(false);
        self.machine_mut().kept.dies_on_asking = false;
        self.machine.disk.machine().steps_left = u32::MAX;
    }

    /// Does what follows the end of the process, if it has ended.
    fn bury(&mut self) {
        let ending = match &self.process {
            _ if self.machine.is_dead() => self.planned_ending,
            Some(process) if process.has_exited => Ending::Shutdown,
            _ => return,
        };
        log::info!("Node {} is down: {ending:?}", self.machine.node);
        let time_ms = self.machine.world.borrow().time_ms();
        self.end_life(Some((ending, time_ms)));
        let machine = &mut self.machine;
        let world = &mut *machine.world.borrow_mut();
        world.crash(machine.node);
        machine.disk.machine().steps_left = u32::MAX;
        machine.kept.survive(ending, machine.fsync);
        match ending {
            Ending::PowerCut => machine.disk.machine().cut_power(),
            Ending::LostDisk => machine.disk = new_disk(&mut world.rng),
            Ending::Shutdown | Ending::Kill => {}
        }
    }

    fn end_life(&mut self, ending: Option<(Ending, u64)>) {
        let Machine { node, fsync, .. } = self.machine;
        // Those runs stop processes and clocks, after which `everysec` promises no time.
        let is_timeless = self.machine.is_guarded && fsync == Fsync::EverySecond;
        let mut life = Life {
            node,
            fsync: if is_timeless { Fsync::No } else { fsync },
            steps: Vec::new(),
            ending,
            died_in_copy: false,
            rewrites: 0,
            overrides: Vec::new(),
            losses_ms: Vec::new(),
        };
        if let Some(mut process) = self.process.take() {
            if process.guard.is_unsettled() {
                process.note_loss();
            }
            // A job says what it did when it runs, by which time later batches have their tickets.
            process.witness.sort_by_key(|(ticket, _)| *ticket);
            life.steps = process.witness.into_iter().map(|(_, step)| step).collect();
            life.died_in_copy = process.journal.has_died_in_copy;
            life.rewrites = process.storage.rewrites;
            life.overrides = process.guard.overrides;
            life.losses_ms = process.guard.losses_ms;
            self.machine = process.machine;
        }
        self.lives.push(life);
    }

    pub fn into_lives(mut self) -> Vec<Life> {
        self.end_life(None);
        self.lives
    }
}
