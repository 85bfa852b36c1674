//! What passes between the real cluster node and the rest of its server.
//!
//! The node's decisions take effect in a job. Until that is released the node is told nothing about
//! replication, which would describe the role that it has just left.

use pinion_cluster::node::{Node, Ranges, Settings};
use pinion_cluster::replication::Endpoint;
use pinion_engine::keyspace::slot;

use super::cores::{self, Running};
use super::process::Process;
use super::{Machine, Role};
use crate::bus::{self, Bus};

pub struct Cluster {
    pub bus: Bus,
    duties_under_way: usize,
    is_job_submitted: bool,
}

impl Cluster {
    /// `None` if the server is in no cluster.
    pub(super) fn restore(machine: &Machine, seed: u64, now_ms: u64) -> Option<Self> {
        let Role::InCluster(file, _) = &machine.role else { return None };
        // Clients and checkers take the groups to be fixed.
        let settings = Settings {
            allow_replica_migration: false,
            ..bus::settings(machine.node, bus::TIMEOUT_MS)
        };
        let node = Node::restore(file, settings, seed, now_ms).expect("the file is whole");
        Some(Self {
            bus: Bus::new(machine.node, node),
            duties_under_way: 0,
            is_job_submitted: false,
        })
    }
}

impl Process {
    pub fn act_for_roster_in_cluster(&mut self, action: pinion_cluster::roster::Action) {
        unreachable!("no cluster is guarded, so nothing calls for {action:?}");
    }

    pub fn node_in_cluster(&self, name: &str) -> crate::world::NodeId {
        unreachable!("no cluster is guarded, so no roster names {name}");
    }

    /// Shows the node which slots the loaded data occupies.
    pub fn report_data(&mut self, job: &mut Running) {
        let Some(cluster) = &mut self.cluster else { return };
        let keys = cores::keys(job.shards);
        let slots = keys.iter().map(|(_, name)| Ranges::one(slot(name.as_bytes())));
        cluster.bus.node.data_loaded(&slots.fold(Ranges::default(), |all, one| all.with(&one)));
        self.take_up_duties(job);
    }

    pub fn take_up_duties(&mut self, job: &mut Running) {
        let Some(cluster) = &mut self.cluster else { return };
        let Some(duties) = cluster.bus.node.poll_duties() else { return };
        cluster.duties_under_way += 1;
        self.rules.routes = Some(duties.routes);
        self.rules.is_failing_over = duties.pauses_writes;
        let master = duties.master.map(|peer| Endpoint { host: peer.ip, port: peer.port });
        if duties.repoints {
            self.drive(job, |it| it.follow(master));
        }
        self.cluster.iter_mut().for_each(|it| drop(it.bus.node.poll_chores()));
        job.on_release(|process| {
            process.cluster.iter_mut().for_each(|it| it.duties_under_way -= 1)
        });
    }

    pub fn tend_cluster(&mut self) -> bool {
        let is_running = self.rules.is_loaded && !self.machine.is_dead();
        let Some(cluster) = self.cluster.as_mut().filter(|_| is_running) else { return false };
        let Role::InCluster(file, referee) = &mut self.machine.role else { return false };
        let now_ms = self.clock.now_ms;
        cluster.bus.end_save(now_ms).into_iter().for_each(|text| *file = text);
        let node = &mut cluster.bus.node;
        node.exchange(&mut self.replicator, cluster.duties_under_way == 0);
        if node.next_tick_ms() <= now_ms {
            node.tick();
        }
        self.clock.has_reached(node.next_tick_ms().max(now_ms + 1));
        let needs_job =
            node.has_new_duties() && !std::mem::replace(&mut cluster.is_job_submitted, true);
        cluster.bus.act(now_ms, &mut self.machine.world.borrow_mut(), &mut referee.borrow_mut());
        let is_saved =
            cluster.bus.save_end_ms().is_some_and(|end_ms| self.clock.has_reached(end_ms));
        if needs_job {
            self.submit(|process, job| {
                process.cluster.iter_mut().for_each(|cluster| cluster.is_job_submitted = false);
                process.take_up_duties(job);
            });
        }
        needs_job || is_saved
    }
}
