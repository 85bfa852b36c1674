//! A cluster of simulated servers.

use pinion_cluster::node::{Member, Node, NodeId, SLOT_COUNT};
use pinion_simulator::bus::nodes_files;
pub use pinion_simulator::bus::{TIMEOUT_MS, settings, share};
use pinion_simulator::referee::Referee;
use pinion_simulator::world::World;

use crate::host::{Host, Packet};

/// How often a condition is looked at.
const STEP_MS: u64 = 50;

pub struct Cluster {
    pub world: World<Packet>,
    pub hosts: Vec<Host>,
    pub referee: Referee,
}

impl Cluster {
    /// New nodes that know nothing of each other.
    pub fn strangers(seed: u64, nodes: usize) -> Self {
        let hosts = (0..nodes).map(|index| Host::new(index, settings(index, TIMEOUT_MS), None));
        Self { world: World::new(seed, nodes), hosts: hosts.collect(), referee: Referee::default() }
    }

    /// Nodes that have yet to start, from files in which node `n` follows master `n % masters`.
    pub fn on_disk(seed: u64, masters: usize, nodes: usize) -> Self {
        let mut cluster = Self::strangers(seed, nodes);
        let files = nodes_files(masters, nodes, &mut cluster.world.rng);
        for (host, file) in cluster.hosts.iter_mut().zip(files) {
            host.nodes_file = Some(file);
            host.writes = 1;
        }
        cluster
    }

    /// The same, running and settled.
    pub fn running(seed: u64, masters: usize, nodes: usize) -> Self {
        let mut cluster = Self::on_disk(seed, masters, nodes);
        cluster.settle();
        cluster
    }

    pub fn run(&mut self, duration_ms: u64) {
        let until_ms = self.world.time_ms() + duration_ms;
        while let Some((index, event)) = self.world.next(until_ms) {
            self.hosts[index].handle(event, &mut self.world, &mut self.referee);
        }
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn run_until(&mut self, limit_ms: u64, condition: impl Fn(&Self) -> bool) -> u64 {
        for elapsed_ms in (STEP_MS..=limit_ms).step_by(STEP_MS as usize) {
            self.run(STEP_MS);
            if condition(self) {
                return elapsed_ms;
            }
        }
        panic!("the condition did not hold within {limit_ms} ms\n{}", self.describe());
    }

    #[track_caller]
    pub fn settle(&mut self) -> u64 {
        self.run_until(30 * self.hosts[0].settings.node_timeout_ms, Self::is_settled)
    }

    pub fn order<R>(&mut self, index: usize, order: impl FnOnce(&mut Node) -> R) -> R {
        self.hosts[index].order(&mut self.world, &mut self.referee, order)
    }

    pub fn me(&self, index: usize) -> &Member {
        self.hosts[index].node().me()
    }

    pub fn id(&self, index: usize) -> NodeId {
        self.me(index).id
    }

    pub fn live(&self) -> impl Iterator<Item = &Host> + Clone {
        self.hosts.iter().filter(|host| self.world.is_up(host.index))
    }

    /// Whether each slot takes writes on exactly one node, each replica has its master's data, and
    /// every live node sees every live node as that sees itself.
    pub fn is_settled(&self) -> bool {
        let selves = || self.live().map(|host| host.node().me());
        let writers = self.live().filter(|host| host.takes_writes());
        let writable = writers.map(|host| host.node().me().slots.len()).sum::<usize>();
        let is_seen_by = |host: &Host, real: &Member| {
            host.node().members().get(real.id).is_some_and(|seen| {
                (seen.role, &seen.slots, seen.shard) == (real.role, &real.slots, real.shard)
                    && seen.is_alive()
                    && (seen.is_master() || seen.offset > 0)
            })
        };
        writable == SLOT_COUNT
            && self.live().all(|host| selves().all(|real| is_seen_by(host, real)))
    }

    fn describe(&self) -> String {
        let view = |host: &Host| {
            let lines = host.node().members().iter().map(|m| host.node().describe(m) + "\n");
            format!(
                "node {} with {} writes:\n{}",
                host.index,
                host.writes,
                lines.collect::<String>()
            )
        };
        self.live().take(9).map(view).collect()
    }
}
