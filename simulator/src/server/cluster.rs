//! What passes between the real cluster node and the rest of its server.
//!
//! The node's decisions take effect in a job. Until that is released the node is told nothing about
//! replication, which would describe the role that it has just left.

use std::collections::VecDeque;
use std::ops::Range;

use pinion_cluster::node::{self, LedgerChange, Node, Ranges, Settings};
use pinion_cluster::replication::Endpoint;
use pinion_cluster::roster::{Action, Request, Standing, Voter, VoterId};
use pinion_engine::keyspace::slot;

use super::cores::{self, Running};
use super::guard::{Hold, TIMEOUT_MS};
use super::moves::{self, Caller, MARKER, moving_slot};
use super::process::Process;
use super::{Machine, Role, Server};
use crate::bus::{self, Bus};
use crate::wire::node_at;
use crate::world::{Event, NodeId};

const LEDGER: &str = "ledger";
pub const GUARDED_NODE_TIMEOUT_MS: u64 = 2 * TIMEOUT_MS;
/// How long a slow start takes to load its data.
const SLOW_LOAD_MS: Range<u64> = TIMEOUT_MS / 2..3 * TIMEOUT_MS;

/// `nodes.conf` and the voter's file.
#[derive(Clone)]
pub struct Files {
    pub nodes: String,
    pub voter: Option<String>,
}

/// Is told whether a job's writes have been confirmed, or the master deposed first.
type Sequel = Box<dyn FnOnce(&mut Process, bool)>;
type Job = Box<dyn FnOnce(&mut Process, &mut Running)>;

pub struct Cluster {
    pub bus: Bus,
    duties_under_way: usize,
    is_job_submitted: bool,
    requests: Vec<(VoterId, Request)>,
    /// When the save of the voter's file ends, with its text and revision.
    voter_save: Option<(u64, String, u64)>,
    sequels: VecDeque<(Hold, Sequel)>,
    /// When a slow start has its data, and the job that takes that up.
    loading: Option<(u64, Job)>,
}

impl Cluster {
    /// `None` if the server is in no cluster.
    pub(super) fn restore(machine: &Machine, seed: u64, now_ms: u64) -> Option<Self> {
        let Role::InCluster(files, _) = &machine.role else { return None };
        let timeout_ms = if machine.is_guarded { GUARDED_NODE_TIMEOUT_MS } else { bus::TIMEOUT_MS };
        // Clients and checkers take the groups to be fixed.
        let settings = Settings {
            allow_replica_migration: false,
            require_full_coverage: !machine.is_guarded,
            manual_failover_timeout_ms: timeout_ms * 5 / 2,
            ..bus::settings(machine.node, timeout_ms)
        };
        let mut node = Node::restore(&files.nodes, settings, seed, now_ms).expect("it is whole");
        if machine.is_guarded {
            let id = node.me().id;
            node.set_voter(match &files.voter {
                Some(text) => Voter::load(text, id.as_str(), seed).expect("it is whole"),
                None => Voter::new(id.as_str(), seed),
            });
        }
        Some(Self {
            bus: Bus::new(machine.node, node),
            duties_under_way: 0,
            is_job_submitted: false,
            requests: Vec::new(),
            voter_save: None,
            sequels: VecDeque::new(),
            loading: None,
        })
    }
}

impl Process {
    pub fn act_for_roster_in_cluster(&mut self, action: Action) {
        if let (Action::Ask(voter, request), Some(cluster)) = (action, &mut self.cluster) {
            cluster.requests.push((voter, request));
        }
    }

    pub fn node_in_cluster(&self, name: &str) -> NodeId {
        let node = &self.cluster.as_ref().expect("it is in a cluster").bus.node;
        let member = node.find(name.as_bytes()).expect("a roster names nodes");
        node_at(member.address.port).expect("a node has a port")
    }

    /// Submits the job that ends loading. A guarded node may first be on the bus for a while.
    pub fn end_loading(&mut self, job: impl FnOnce(&mut Process, &mut Running) + 'static) {
        let Machine { is_guarded, is_disk_slow, ref kept, .. } = self.machine;
        match self.cluster.as_mut().filter(|_| is_guarded && kept.is_marked) {
            Some(cluster) if is_disk_slow || self.rng.u8(..4) == 0 => {
                let end_ms = self.clock.now_ms + self.rng.u64(SLOW_LOAD_MS);
                cluster.loading = Some((end_ms, Box::new(job)));
            }
            _ => self.submit(job),
        }
    }

    pub fn is_slow_to_load(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.loading.is_some())
    }

    /// Shows the node which slots the loaded data occupies.
    pub fn report_data(&mut self, job: &mut Running) {
        let Some(cluster) = &mut self.cluster else { return };
        let node = &mut cluster.bus.node;
        node.restore_ledger(job.read(LEDGER).iter().map(String::as_bytes));
        node.exchange(&mut self.replicator, false);
        let keys = cores::keys(job.shards).into_iter().filter(|(_, name)| name != LEDGER);
        let occupied: Ranges = keys.map(|(_, name)| slot(name.as_bytes())).collect();
        let marked: Ranges = job.read(MARKER).map(|_| moving_slot()).into_iter().collect();
        node.data_loaded(&occupied.without(&marked.without(&node.me().slots)));
        self.rules.is_loaded = true;
        self.take_up_duties(job);
    }

    pub fn take_up_duties(&mut self, job: &mut Running) {
        let Some(cluster) = &mut self.cluster else { return };
        let node = &mut cluster.bus.node;
        if self.rules.is_loaded {
            node.show_ledger(job.read(LEDGER).as_deref().map(str::as_bytes));
        }
        node.exchange(&mut self.replicator, false);
        let Some(duties) = node.poll_duties() else { return };
        cluster.duties_under_way += 1;
        self.rules.routes = Some(duties.routes);
        let master = duties.master.map(|peer| Endpoint { host: peer.ip, port: peer.port });
        if duties.repoints {
            self.drive(job, |it| it.follow(master));
        }
        self.rules.is_failing_over &= duties.pauses_writes;
        if self.rules.is_loaded && !self.rules.duties.is_replica {
            self.do_chores(job);
        } else {
            self.follow_moves(job, false);
        }
        self.rules.is_failing_over = duties.pauses_writes;
        job.on_release(|process| {
            process.cluster.iter_mut().for_each(|it| it.duties_under_way -= 1)
        });
    }

    fn do_chores(&mut self, job: &mut Running) {
        let is_paused = self.is_paused();
        match self.node().poll_ledger(is_paused) {
            Some(LedgerChange::Write(text, receipt)) => {
                job.write(&["SET", LEDGER, &text]);
                self.after_confirmation(job, false, |process, is_confirmed| {
                    process.node().ledger_settled(receipt, is_confirmed);
                });
            }
            Some(LedgerChange::Delete) => job.write(&["DEL", LEDGER]),
            None => {}
        }
        let chores = self.node().poll_chores();
        self.follow_moves(job, chores.recovers);
        let lost = chores.lost_slots;
        // With no roster, a master whose map is from before a move stays one for the moved slot, while it
        // loses the others to its successor. It follows that one once it has heard of the move.
        let is_unguarded = self.replicator.roster_status().state == Standing::Off;
        let may_be_left_over = is_unguarded && self.node().me().slots == Ranges::one(moving_slot());
        assert!(
            may_be_left_over || lost.iter().all(|slot| slot == moving_slot()),
            "a master is to drop{lost}"
        );
        if lost.contains(moving_slot()) {
            self.drop_moving_slot(job);
        }
    }

    pub fn after_confirmation(
        &mut self,
        job: &mut Running,
        needs_lease: bool,
        sequel: impl FnOnce(&mut Process, bool) + 'static,
    ) {
        let hold = Hold { offset: job.written_offset(), needs_lease };
        job.on_release(move |process| {
            let cluster = process.cluster.as_mut().expect("it is in a cluster");
            cluster.sequels.push_back((hold, Box::new(sequel)));
        });
    }

    /// The master has been deposed.
    pub fn abandon_sequels(&mut self) {
        let sequels = self.cluster.as_mut().map(|cluster| std::mem::take(&mut cluster.sequels));
        sequels.into_iter().flatten().for_each(|(_, sequel)| sequel(self, false));
    }

    fn run_sequel(&mut self) -> bool {
        let confirmed = self.replicator.confirmed();
        let uptime_ms = self.clock.now_ms - self.clock.started_ms;
        let Some(Cluster { sequels, .. }) = &mut self.cluster else { return false };
        let due = sequels.iter().position(|(hold, _)| hold.is_over(confirmed, uptime_ms));
        due.and_then(|index| sequels.remove(index)).map(|(_, sequel)| sequel(self, true)).is_some()
    }

    pub fn tend_cluster(&mut self) -> bool {
        let is_started = self.rules.is_loaded || self.is_slow_to_load();
        let Some(cluster) = self.cluster.as_mut().filter(|_| is_started && !self.machine.is_dead())
        else {
            return false;
        };
        if let Some((_, job)) = cluster.loading.take_if(|it| self.clock.has_reached(it.0)) {
            self.submit(job);
            return true;
        }
        let has_moved = self.run_sequel() | self.tend_moves();
        let save_ms = self.disk_delay_ms();
        let Some(cluster) = &mut self.cluster else { return false };
        let Role::InCluster(files, referee) = &mut self.machine.role else { return false };
        let now_ms = self.clock.now_ms;
        cluster.bus.end_save(now_ms).into_iter().for_each(|text| files.nodes = text);
        let node = &mut cluster.bus.node;
        if let Some((_, text, revision)) = cluster.voter_save.take_if(|save| save.0 <= now_ms) {
            files.voter = Some(text);
            node.voter_saved(revision);
        }
        let requests = std::mem::take(&mut cluster.requests);
        let has_asked = !requests.is_empty();
        let is_change = requests.iter().any(|(_, request)| request.changes_voter());
        requests.into_iter().for_each(|(voter, request)| node.ask_voter(voter, request));
        if node.next_tick_ms() <= now_ms {
            node.tick();
        }
        node.exchange(&mut self.replicator, cluster.duties_under_way == 0);
        if cluster.voter_save.is_none() {
            let snapshot = node.voter_snapshot();
            cluster.voter_save =
                snapshot.map(|(text, revision)| (now_ms + save_ms, text, revision));
        }
        self.clock.has_reached(node.next_tick_ms().max(now_ms + 1));
        let needs_job =
            node.has_new_duties() && !std::mem::replace(&mut cluster.is_job_submitted, true);
        cluster.bus.act(now_ms, &mut self.machine.world.borrow_mut(), &mut referee.borrow_mut());
        let ends_ms = [cluster.bus.save_end_ms(), cluster.voter_save.as_ref().map(|save| save.0)];
        let is_saved = ends_ms.into_iter().flatten().any(|end_ms| self.clock.has_reached(end_ms));
        if needs_job {
            self.submit(|process, job| {
                process.cluster.iter_mut().for_each(|cluster| cluster.is_job_submitted = false);
                process.take_up_duties(job);
            });
        }
        self.die_if_planned(is_change);
        self.carry_out() || has_moved || has_asked || needs_job || is_saved
    }
}

impl Server {
    fn node(&self) -> Option<&Node> {
        Some(&self.process.as_ref()?.cluster.as_ref()?.bus.node)
    }

    /// It must be running.
    pub fn cluster_id(&self) -> node::NodeId {
        self.node().expect("it is up").me().id
    }

    /// Who has it as this server sees it, unless the server is down.
    pub fn owner_of_moving_slot(&self) -> Option<Option<NodeId>> {
        let mut owners = self.node()?.members().voters();
        let owner = owners.find(|owner| owner.slots.contains(moving_slot()));
        Some(owner.and_then(|owner| node_at(owner.address.port)))
    }

    /// Logs its CLUSTER NODES, if it is up and in a cluster.
    pub fn log_view(&self) {
        let Some(node) = self.node() else { return };
        for member in node.members().iter() {
            log::info!("Node {} sees {}", self.machine.node, node.describe(member));
        }
    }

    /// By its slot map, whatever its roster says.
    pub fn is_cluster_master(&self) -> bool {
        self.node().is_some_and(|node| node.me().is_master())
    }

    /// Its process must have ended.
    pub fn wipe_voter(&mut self) {
        if let Role::InCluster(files, _) = &mut self.machine.role {
            files.voter = None;
        }
    }

    /// Does nothing if the server is down.
    pub fn request_move(&mut self, request: moves::Request, caller: Caller) {
        if let Some(process) = &mut self.process {
            process.submit(|process, job| process.serve_move(job, request, caller));
            self.handle(Event::Timer);
        }
    }

    /// Has the node shown its ledger, as the real one is now and then.
    pub fn probe(&mut self) {
        if let Some(process) = &mut self.process {
            process.submit(Process::take_up_duties);
            self.handle(Event::Timer);
        }
    }
}
