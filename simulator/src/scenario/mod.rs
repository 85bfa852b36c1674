//! One run: a site starts, suffers random faults under load, is healed, and is checked.
//!
//! Little can go wrong in a server that is idle. So clients send in bursts, most faults strike within
//! milliseconds of one, and the time between bursts, which costs little, lets the timeouts run.

mod cluster_outages;
mod guarded;
mod moving;
mod outages;
mod plots;

use std::ops::Range;

pub use cluster_outages::{Victim, measure_cluster_outage};
use fastrand::Rng;
pub use guarded::{simulate_guarded, simulate_guarded_cluster};
pub use outages::{Outages, measure_outages};
use pinion_cluster::node::FailoverMode;
use pinion_cluster::replication::FailoverRequest;
pub use plots::PLOT_PERIOD;

use crate::check::{self, progress};
use crate::history::{Ending, History, Tally};
use crate::model::OperationId;
use crate::server::Order;
use crate::site::{Shape, Site};
use crate::watcher::FAILOVER_TIMEOUT_MS;
use crate::world::NodeId;

const SHAPES: [Shape; 4] = [Shape::Alone, Shape::Replicated, Shape::Sentinel, Shape::Cluster];
/// Room for several elections that each end in the longest wait.
const RECOVERY_MS: u64 = 12 * FAILOVER_TIMEOUT_MS;

/// Runs one seed, and panics if a guarantee is broken.
pub fn simulate(seed: u64) -> Tally {
    run(seed).tally()
}

fn run(seed: u64) -> History {
    let mut scenario = Scenario::new(seed, SHAPES[seed as usize % SHAPES.len()], false);
    scenario.start();
    scenario.suffer();
    let failure = scenario.recover().err();
    scenario.judge(failure)
}

struct Scenario {
    site: Site,
    rng: Rng,
}

impl Scenario {
    fn new(seed: u64, shape: Shape, is_guarded: bool) -> Self {
        // A log takes its salt from the thread's generator.
        fastrand::seed(seed);
        let site = Site::new(seed, shape, is_guarded);
        let rng = site.world.borrow_mut().rng.fork();
        Self { site, rng }
    }

    /// `failure` is what has not come right after the faults.
    fn judge(self, failure: Option<&str>) -> History {
        let history = self.site.into_history();
        // Wrong data can also keep a site from recovering, and says more about the cause.
        check::safety(&history);
        assert!(failure.is_none(), "progress: {}", failure.unwrap_or_default());
        history
    }

    fn start(&mut self) {
        let site = &mut self.site;
        match site.shape {
            Shape::Alone | Shape::Replicated | Shape::Balloted => {}
            Shape::Cluster => site.run_for(2000),
            // A sentinel cannot replace a master before it has met the replicas and its peers.
            Shape::Sentinel => {
                let (replicas, peers) = (site.servers.len() - 1, site.watchers.len() - 1);
                while !site.watchers.iter().all(|watcher| watcher.knows(replicas, peers)) {
                    assert!(site.world.borrow().time_ms() < RECOVERY_MS, "the sentinels never met");
                    site.run_for(500);
                }
            }
        }
    }

    fn pause(&mut self, duration_ms: Range<u64>) {
        self.site.run_for(self.rng.u64(duration_ms));
    }

    fn suffer(&mut self) {
        let (bursts, longest_pause_ms) = match self.site.shape {
            Shape::Alone | Shape::Replicated | Shape::Balloted => (40, 1000),
            Shape::Sentinel => (24, 2000),
            Shape::Cluster => (18, 2000),
        };
        for _ in 0..bursts {
            self.site.send(true);
            self.pause(0..4);
            if self.rng.u8(..3) > 0 {
                self.disturb();
            }
            // Some writes come before the fault, and some right after it.
            if self.rng.u8(..3) == 0 {
                self.site.send(true);
            }
            self.pause(0..3);
            self.site.send(false);
            let longest_ms = [5, 100, longest_pause_ms][self.rng.usize(..3)];
            self.pause(1..longest_ms);
            for node in 0..self.site.servers.len() + self.site.watchers.len() {
                if self.rng.u8(..3) == 0 || self.site.shape == Shape::Alone {
                    self.site.world.borrow_mut().restart(node);
                }
            }
        }
    }

    /// Applies one fault, or one order of an operator.
    fn disturb(&mut self) {
        let node = self.choose_server();
        let server = &mut self.site.servers[node];
        let kinds = match self.site.shape {
            Shape::Alone => 10,
            Shape::Sentinel | Shape::Cluster => 20,
            // Here nothing else changes the roles.
            Shape::Replicated | Shape::Balloted => 26,
        };
        match self.rng.u8(..kinds) {
            0..=4 => {
                let endings = [Ending::Kill, Ending::PowerCut, Ending::LostDisk];
                let ending = endings[[0, 0, 0, 1, 1, 1, 2][self.rng.usize(..7)]];
                let longest = [1, 12, 40][self.rng.usize(..3)];
                server.crash_after(self.rng.u32(..longest), ending);
            }
            5 => server.order(Order::Shutdown),
            6 | 7 => server.order(Order::Rewrite),
            8 | 9 => server.set_slow_disk(self.rng.bool()),
            10 | 11 => server.order(Order::KillMasterLink),
            12 | 13 | 20.. => self.change_roles(),
            14..=17 => self.site.world.borrow_mut().disturb_network(node),
            18 if !self.site.watchers.is_empty() => {
                let watcher = &self.site.watchers[self.rng.usize(..self.site.watchers.len())];
                self.site.world.borrow_mut().crash(watcher.node);
            }
            _ => self.site.world.borrow_mut().calm(),
        }
    }

    /// Half of the time it is a master, whose faults matter most.
    fn choose_server(&mut self) -> NodeId {
        let masters = self.masters();
        let master = self.rng.choice(masters).filter(|_| self.rng.bool());
        master.unwrap_or_else(|| self.rng.usize(..self.site.servers.len()))
    }

    fn masters(&self) -> Vec<NodeId> {
        (0..self.site.servers.len()).filter(|&node| self.site.servers[node].is_master()).collect()
    }

    fn change_roles(&mut self) {
        let Site { shape, world, servers, watchers, .. } = &mut self.site;
        let node = self.rng.usize(..servers.len());
        match (*shape, self.rng.u8(..5)) {
            (Shape::Sentinel, _) => {
                let watcher = self.rng.choice(watchers).expect("there are sentinels");
                if world.borrow().is_up(watcher.node) {
                    _ = watcher.fail_over(&mut world.borrow_mut());
                }
            }
            (Shape::Cluster, 0) => servers[node].order(Order::ClusterFailover(FailoverMode::Force)),
            (Shape::Cluster, _) => {
                servers[node].order(Order::ClusterFailover(FailoverMode::Default))
            }
            (_, 0) => {
                let request = FailoverRequest { timeout_ms: Some(1000), ..Default::default() };
                servers.iter_mut().for_each(|it| it.order(Order::Failover(request.clone())));
            }
            // This makes chains of replicas, and rings with no master.
            (_, 1) => {
                let master = (node + self.rng.usize(1..servers.len())) % servers.len();
                servers[node].order(Order::ReplicaOf(Some(master)));
            }
            // The old master learns of this only later, and both take writes until then.
            (_, 2) => servers[node].order(Order::ReplicaOf(None)),
            _ => self.appoint(node),
        }
    }

    /// Makes one server the master of the others, even if it has lost its data.
    fn appoint(&mut self, master: NodeId) {
        for (node, server) in self.site.servers.iter_mut().enumerate() {
            server.order(Order::ReplicaOf((node != master).then_some(master)));
        }
    }

    fn heal(&mut self) {
        self.site.servers.iter_mut().for_each(|server| server.heal());
        self.site.world.borrow_mut().calm();
        self.site.world.borrow_mut().restart_all();
        self.site.run_for(1);
        log::info!("The faults have healed");
    }

    /// Ends all faults. Returns what has not come right.
    fn recover(&mut self) -> Result<(), &'static str> {
        self.heal();
        let first = self.site.history.calls.len();
        self.run_until(progress::have_writes_resumed, first).ok_or("writes have not resumed")?;
        self.run_until(progress::has_converged, first).ok_or("the servers have not converged")
    }

    fn run_until(
        &mut self,
        holds: fn(&Site, OperationId) -> bool,
        first: OperationId,
    ) -> Option<()> {
        let end_ms = self.site.world.borrow().time_ms() + RECOVERY_MS;
        let mut pause_ms = 100;
        while !holds(&self.site, first) {
            if self.site.world.borrow().time_ms() > end_ms {
                return None;
            }
            // A server that was shutting down at the healing goes down after it.
            self.site.world.borrow_mut().restart_all();
            if self.site.shape == Shape::Replicated {
                self.appoint(self.masters().first().copied().unwrap_or(0));
            }
            self.site.send(true);
            self.site.run_for(pause_ms);
            self.site.send(false);
            self.site.run_for(50);
            pause_ms = (2 * pause_ms).min(2000);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_seed_replays_its_run() {
        crate::for_each_seed(8, |seed| assert!(super::run(seed) == super::run(seed)));
        crate::for_each_seed(8, |seed| {
            assert!(super::guarded::run(seed) == super::guarded::run(seed))
        });
    }
}
