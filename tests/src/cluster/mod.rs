//! Clusters whose nodes come, go, change roles and pass slots on.

mod client;
mod traffic;

use std::io;
use std::net::{IpAddr, SocketAddr};

pub use self::client::Client;
pub use self::traffic::{Writer, under_traffic};
use crate::{Connection, Server, Setup, wait_until};

const SLOTS: usize = 16_384;
/// A node timeout so long that no node is suspected on a loaded machine.
pub const PATIENT_MS: u64 = 30_000;

pub struct Node {
    pub server: Server,
    pub setup: Setup,
    pub address: SocketAddr,
    pub id: String,
    /// The arguments of AUTH, at first the setup's `requirepass`.
    pub login: Option<String>,
}

fn open(address: SocketAddr, login: Option<&str>) -> io::Result<Connection> {
    let mut connection = Connection::open(address)?;
    login.map(|login| connection.try_call(&format!("AUTH {login}"))).transpose()?;
    Ok(connection)
}

impl Node {
    pub fn start(setup: &Setup, timeout_ms: u64) -> Self {
        Self::start_at([127, 0, 0, 1].into(), setup, timeout_ms)
    }

    /// Starts a node that its setup makes reachable at `ip`.
    pub fn start_at(ip: IpAddr, setup: &Setup, timeout_ms: u64) -> Self {
        let setup = setup.clone().set("cluster-enabled", "yes").without_sync_delay();
        let setup = setup.set("cluster-node-timeout", timeout_ms);
        let server = Server::stopped();
        let login = setup.value_of("requirepass").map(String::from);
        let mut node =
            Self { address: (ip, server.port()).into(), server, setup, id: String::new(), login };
        node.revive();
        node.id = node.connect().text("CLUSTER MYID");
        node
    }

    /// Starts the process, and waits until it has loaded its data.
    pub fn revive(&mut self) {
        self.server.spawn(&self.setup);
        wait_until("the node answers", || {
            let reply = open(self.address, self.login.as_deref())
                .and_then(|mut node| node.try_call("PING"));
            reply.is_ok_and(|reply| reply.as_error().is_none())
        });
    }

    #[track_caller]
    pub fn connect(&self) -> Connection {
        open(self.address, self.login.as_deref()).expect("the node accepts a connection")
    }

    /// The words of this node's line about `other` in CLUSTER NODES.
    pub fn view_of(&self, other: &Node) -> Option<Vec<String>> {
        let nodes = self.connect().text("CLUSTER NODES");
        let line = nodes.lines().find(|line| line.starts_with(&other.id))?;
        Some(line.split(' ').map(String::from).collect())
    }

    pub fn is_master(&self) -> bool {
        self.connect().info("role").as_deref() == Some("master")
    }

    fn is_up(&self) -> bool {
        self.connect().text("CLUSTER INFO").contains("cluster_state:ok")
    }

    /// A number from CLUSTER INFO.
    #[track_caller]
    pub fn cluster_info(&self, field: &str) -> u64 {
        let info = pinion_resp::Info::new(self.connect().text("CLUSTER INFO"));
        info.get(field).expect("CLUSTER INFO has the field")
    }

    pub fn meet(&self, other: &Node) {
        self.connect().run(&format!(
            "CLUSTER MEET {} {}",
            other.address.ip(),
            other.address.port()
        ));
    }

    #[track_caller]
    fn replicate(&self, master: &Node) {
        self.connect().wait_for_reply(&format!("CLUSTER REPLICATE {}", master.id), "+OK");
        self.catch_up_with(master);
    }

    /// Waits until this node replicates `master` and has all that it has written so far.
    #[track_caller]
    pub fn catch_up_with(&self, master: &Node) {
        let offset = master.connect().info_number("master_repl_offset");
        let mut replica = self.connect();
        replica.wait_for_info("master_port", master.address.port());
        replica.wait_for_info("master_link_status", "up");
        wait_until("the replica has caught up", || {
            replica.info_number("master_repl_offset") >= offset
        });
    }

    /// Runs CLUSTER FAILOVER, and waits until the old master follows.
    #[track_caller]
    pub fn take_over_from(&self, master: &Node) {
        self.connect().check("CLUSTER FAILOVER", "+OK");
        master.catch_up_with(self);
    }
}

/// Starts a cluster in which node `n` is, or replicates, master `n % masters`.
pub fn create(setups: &[Setup], masters: usize, timeout_ms: u64) -> Vec<Node> {
    let nodes: Vec<_> = setups.iter().map(|setup| Node::start(setup, timeout_ms)).collect();
    for (index, node) in nodes.iter().enumerate() {
        node.connect().run(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
        if index < masters {
            let first = index * SLOTS / masters;
            let end = (index + 1) * SLOTS / masters;
            // Redis 6.2 has no ADDSLOTSRANGE.
            let slots: String = (first..end).map(|slot| format!(" {slot}")).collect();
            node.connect().run(&format!("CLUSTER ADDSLOTS{slots}"));
        }
        nodes[..index].iter().for_each(|earlier| node.meet(earlier));
    }
    for (index, node) in nodes.iter().enumerate().skip(masters) {
        node.replicate(&nodes[index % masters]);
    }
    settle(&nodes);
    nodes
}

/// Starts masters that share the slots evenly, in order, and stay masters if they lose them all.
pub fn masters(setups: &[Setup]) -> Vec<Node> {
    let keep_role = |setup: &Setup| setup.clone().set("cluster-allow-replica-migration", "no");
    create(&setups.iter().map(keep_role).collect::<Vec<_>>(), setups.len(), PATIENT_MS)
}

/// Appends a node, and makes it a replica.
pub fn add_replica(nodes: &mut Vec<Node>, master: usize, setup: &Setup) {
    let replica = Node::start(setup, PATIENT_MS);
    nodes.iter().for_each(|earlier| replica.meet(earlier));
    replica.replicate(&nodes[master]);
    nodes.push(replica);
    settle(&*nodes);
}

pub fn key_counts(nodes: &[Node]) -> Vec<i64> {
    nodes.iter().map(|node| node.connect().integer("DBSIZE")).collect()
}

/// Waits until every node is up, has a link to each other one, and sees its role and slots as that
/// does itself. They then save what they know, which a kill could otherwise make them forget.
#[track_caller]
pub fn settle<'a>(nodes: impl IntoIterator<Item = &'a Node>) {
    let nodes: Vec<_> = nodes.into_iter().collect();
    let view = |node: &Node| {
        let text = node.connect().text("CLUSTER NODES").replace("myself,", "");
        let facts = |line: &str| {
            let words: Vec<_> = line.split(' ').collect();
            [&words[..1], &words[2..4], &words[7..]].concat().join(" ")
        };
        let lines = text.lines().filter(|line| nodes.iter().any(|node| line.starts_with(&node.id)));
        let mut lines: Vec<_> = lines.map(facts).collect();
        lines.sort();
        lines
    };
    wait_until("the nodes agree", || {
        let first = view(nodes[0]);
        nodes.iter().all(|node| node.is_up() && view(node) == first)
    });
    // A node that has just become a replica may be loading, and refuses the command meanwhile.
    wait_until("the nodes save", || {
        nodes.iter().all(|node| node.connect().run("CLUSTER SAVECONFIG").to_string() == "+OK")
    });
}
