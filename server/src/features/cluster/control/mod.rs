//! The node's state machine, which the bus, the saver and commands share.
//!
//! The node decides at once, under a lock, but its decisions reach the data only at a place in the
//! order of commands; see [`duties`]. Between the two it is told nothing about replication, since what
//! it heard would describe the role that it has just left.

mod duties;
pub mod ledger;
mod nodes_file;
mod voter;

use std::collections::BTreeMap;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use pinion_cluster::node::wire::Publication;
use pinion_cluster::node::{Address, LinkId, Member, Node, NodeId, Peer, Routes, Settings};
use pinion_engine::Error;
use pinion_net::Waker;

pub use self::duties::{change, follow, report_data, take_up_duties};
use self::ledger::LedgerFile;
use self::nodes_file::NodesFile;
use self::voter::Voting;
use crate::config::Config;
use crate::features::cluster::Cluster;
use crate::features::replication;
use crate::os::clock;
use crate::runtime::Epoch;

/// For an order that a master may carry out only while it is its roster's.
pub const OUT_OF_OFFICE: Error =
    Error::fixed("CLUSTERDOWN This master is not in office. See safe_failover_reason in INFO");

/// Brings the data into line with new routes. It is given the old ones, and whether to take up the
/// migrations of another process.
pub type RoutesHook = fn(&mut Epoch, &Routes, bool);

pub struct Control {
    /// Taken after the journal's lock and before replication's. Never held across I/O.
    state: Mutex<State>,
    pub file: NodesFile,
    ledger_file: LedgerFile,
    pub voting: Voting,
    /// Wakes the bus.
    pub waker: Waker,
    /// Clients' messages that the bus has yet to pass on.
    pub publications: Mutex<Vec<Publication>>,
    pub bus_port: u16,
    follow_routes: RoutesHook,
    /// The wall clock is read once. Timeouts run on `started`, which a change of the time leaves alone.
    started_ms: u64,
    started: Instant,
}

pub struct State {
    pub node: Node,
    /// The bytes that wait on each link that has any.
    pub unsent: BTreeMap<LinkId, usize>,
    pub overflowed_links: u64,
    /// Duties that the node has given out, and whose batch has not been released.
    duties_under_way: usize,
    is_job_submitted: bool,
}

impl Control {
    pub fn open(config: &Config, bus_port: u16, follow_routes: RoutesHook) -> anyhow::Result<Self> {
        let started_ms = clock::unix_ms() as u64;
        let started = Instant::now();
        let file = NodesFile::lock(&config.cluster_config_file)?;
        let mut node = file.load(settings(config, bus_port), started_ms)?;
        let voting = Voting::open(&file.path, &mut node)?;
        let state = Mutex::new(State {
            node,
            unsent: BTreeMap::new(),
            overflowed_links: 0,
            duties_under_way: 0,
            is_job_submitted: false,
        });
        Ok(Self {
            state,
            ledger_file: LedgerFile::beside(&file.path),
            voting,
            file,
            waker: Waker::new()?,
            publications: Mutex::default(),
            bus_port,
            follow_routes,
            started_ms,
            started,
        })
    }

    pub fn now_ms(&self) -> u64 {
        self.started_ms + self.started.elapsed().as_millis() as u64
    }

    /// The state, with the node's clock set.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.node.set_time(self.now_ms());
        state
    }
}

impl State {
    /// Tells the node how replication stands, and has its new duties put into effect.
    pub fn exchange_with_cores(&mut self, cluster: &Cluster) {
        cluster.control().voting.tend(&mut self.node);
        let is_settled = self.duties_under_way == 0;
        replication::drive(cluster.replication, |it| self.node.exchange(it, is_settled));
        if self.node.has_new_duties() && !std::mem::replace(&mut self.is_job_submitted, true) {
            cluster.runtime.submit(cluster.runtime.epoch_job(|cx| {
                Cluster::of(cx).control().lock().is_job_submitted = false;
                take_up_duties(cx);
            }));
        }
    }
}

pub fn settings(config: &Config, bus_port: u16) -> Settings {
    let bounded = |duration_ms: u64| duration_ms.min(Settings::MAX_MS);
    let or = |announced: u16, real: u16| if announced == 0 { real } else { announced };
    let node_timeout_ms = bounded(config.cluster_node_timeout);
    let validity_ms = node_timeout_ms.saturating_mul(config.cluster_replica_validity_factor.into());
    let plain = or(config.cluster_announce_port, config.port);
    let tls = or(config.cluster_announce_tls_port, config.tls_port);
    let (port, other_port) = if config.tls_cluster { (tls, plain) } else { (plain, tls) };
    Settings {
        uses_tls: config.tls_cluster,
        announced: Address {
            ip: config.cluster_announce_ip.clone().unwrap_or_default(),
            port,
            other_port,
            bus_port: or(config.cluster_announce_bus_port, bus_port),
        },
        hostname: config.cluster_announce_hostname.clone().unwrap_or_default(),
        nodename: config.cluster_announce_human_nodename.clone().unwrap_or_default(),
        node_timeout_ms,
        ping_interval_ms: match config.cluster_ping_interval {
            0 => node_timeout_ms / 2,
            interval_ms => bounded(interval_ms),
        },
        manual_failover_timeout_ms: bounded(config.cluster_manual_failover_timeout),
        blacklist_ms: bounded(config.cluster_blacklist_ttl.saturating_mul(1000)),
        max_data_age_ms: (config.cluster_replica_validity_factor != 0)
            .then(|| bounded(validity_ms.saturating_add(config.repl_ping_replica_period * 1000))),
        require_full_coverage: config.cluster_require_full_coverage,
        no_failover: config.cluster_replica_no_failover,
        allow_replica_migration: config.cluster_allow_replica_migration,
        migration_barrier: config.cluster_migration_barrier,
    }
}

/// The master with the id that a client wrote.
pub fn find_master(cluster: &Cluster, id: &[u8]) -> Result<Peer, Error> {
    cluster.control().lock().node.find_master(id).map(Member::peer).map_err(Error::new)
}

/// The master that now stands for a node.
pub fn find_heir(cluster: &Cluster, id: NodeId) -> Result<Peer, Error> {
    let heir = cluster.control().lock().node.heir_of(id).map(Member::peer);
    heir.ok_or_else(|| Error::new(format_args!("No master stands for node {id}")))
}

pub fn my_id(cluster: &Cluster) -> NodeId {
    cluster.control().lock().node.me().id
}
