//! A deployment over three zones, each of which is one machine. No group has two copies in a zone.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use pinion_resp::Info;
use pinion_tests::{Connection, Program, Server, Value, env_or, wait_for, wait_until};

use crate::network::{Bridge, Machine};

const ZONES: usize = 3;
const CONFIG: &str = "server.conf";
const BOOT_ID: &str = "boot-id";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A master and two replicas under three sentinels.
    Sentinel,
    /// Three masters with this many replicas each.
    Cluster(usize),
}

impl Shape {
    fn groups(self) -> usize {
        if self == Self::Sentinel { 1 } else { ZONES }
    }

    pub fn copies(self) -> usize {
        match self {
            Self::Sentinel => ZONES,
            Self::Cluster(replicas) => replicas + 1,
        }
    }
}

/// Which program a node runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Make {
    pub path: PathBuf,
    /// Whether it is the build under test.
    pub guards: bool,
}

impl From<Program> for Make {
    fn from(program: Program) -> Self {
        Self { path: program.server(), guards: program == Program::Pinion }
    }
}

pub struct Node {
    pub server: Server,
    pub make: Make,
    pub zone: usize,
    pub group: usize,
    pub address: SocketAddr,
    pub is_sentinel: bool,
    /// The command that runs a program on its machine.
    entrance: Vec<String>,
}

impl Node {
    fn new(machine: &Machine, zone: usize, group: usize, make: &Make) -> Self {
        let server = Server::stopped();
        let address = (machine.ip, server.port()).into();
        let (make, entrance) = (make.clone(), machine.entrance());
        let node = Self { server, make, zone, group, address, is_sentinel: false, entrance };
        node.reboot();
        node
    }

    fn configure(&self, lines: &str) {
        let (ip, port) = (self.address.ip(), self.address.port());
        let common = format!("port {port}\nbind {ip}\nprotected-mode no\n");
        fs::write(self.server.dir().join(CONFIG), common + lines).unwrap();
    }

    /// Its next process finds that the machine has restarted.
    pub fn reboot(&self) {
        fs::write(self.server.dir().join(BOOT_ID), fastrand::u64(..).to_string()).unwrap();
    }

    /// Starts its process, and waits until that answers, if only with an error.
    pub fn start(&mut self) {
        const BOOT: &str = "mount --bind boot-id /proc/sys/kernel/random/boot_id && exec \"$@\"";
        let mut command = Command::new(&self.entrance[0]);
        command.args(&self.entrance[1..]).args(["unshare", "--mount", "sh", "-c", BOOT, "sh"]);
        command.arg(&self.make.path).arg(self.server.dir().join(CONFIG));
        command.args(self.is_sentinel.then_some("--sentinel")).current_dir(self.server.dir());
        if self.make.guards {
            command.args(["--threads", if self.is_sentinel { "1" } else { "2" }]);
        } else {
            // As the manual says, since no other make knows these directives.
            let file = self.server.dir().join(CONFIG);
            let text = fs::read_to_string(&file).unwrap();
            let kept = text.split_inclusive('\n').filter(|line| !line.starts_with("safe-failover"));
            fs::write(&file, String::from_iter(kept)).unwrap();
        }
        self.server.spawn_command(command);
        wait_until("the node answers", || self.try_call("INFO server").is_some());
        if self.is_sentinel {
            // A loaded machine may stall a sentinel. The other periods only shorten the test.
            let periods = "SENTINEL DEBUG tilt-period 500 publish-period 250 info-period 500";
            wait_until("the sentinel has loaded", || self.try_call(periods).is_some());
        }
    }

    /// Removes all but the files that a deployment would make again.
    pub fn wipe(&self) {
        for entry in fs::read_dir(self.server.dir()).unwrap().map(Result::unwrap) {
            if [CONFIG, BOOT_ID, "nodes.conf", "nodes.conf.guarded"]
                .contains(&&*entry.file_name().to_string_lossy())
            {
                continue;
            }
            let path = entry.path();
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
        }
    }

    /// `None` for an error too. Sentinels close connections, so each call opens its own.
    pub fn try_call(&self, request: &str) -> Option<Value> {
        let reply = Connection::open(self.address).ok()?.try_call(request).ok()?;
        reply.as_error().is_none().then_some(reply)
    }

    /// Repeats a request until it succeeds.
    #[track_caller]
    pub fn call(&self, request: &str) -> Value {
        wait_for(&format!("{} takes {request}", self.address), || self.try_call(request))
    }

    pub fn info(&self) -> Info {
        let reply = self.try_call("INFO replication");
        Info::new(reply.as_ref().and_then(Value::as_str).unwrap_or_default().to_owned())
    }

    pub fn id(&self) -> String {
        self.call("CLUSTER MYID").as_str().unwrap().into()
    }
}

pub struct Site {
    pub shape: Shape,
    /// Server `n` belongs to group `n % groups`, and the first of each starts as its master.
    pub servers: Vec<Node>,
    pub sentinels: Vec<Node>,
    pub zones: Vec<Machine>,
}

/// After this long, a node that does not answer counts as failed.
pub fn node_timeout_ms() -> u64 {
    env_or("PINION_NODE_TIMEOUT_MS", 1000)
}

impl Site {
    pub fn start(subnet: u8, shape: Shape, make: &Make) -> Self {
        let bridge = Bridge::new(subnet);
        let zones = (1..=ZONES as u8).map(|host| Machine::new(bridge, host)).collect();
        let mut site = Self { shape, servers: Vec::new(), sentinels: Vec::new(), zones };
        for index in 0..shape.groups() * shape.copies() {
            let (group, rank) = (index % shape.groups(), index / shape.groups());
            let zone = (group + rank) % ZONES;
            let mut node = Node::new(&site.zones[zone], zone, group, make);
            node.configure(&site.server_lines(make));
            node.start();
            site.servers.push(node);
        }
        match shape {
            Shape::Sentinel => (0..ZONES).for_each(|zone| site.add_sentinel(zone, 0, make)),
            Shape::Cluster(_) => site.form_cluster(),
        }
        site.await_whole();
        site
    }

    fn server_lines(&self, make: &Make) -> String {
        let mut lines = String::from("appendonly yes\nsave \"\"\nrepl-diskless-sync-delay 0\n");
        if make.guards {
            lines += &format!("safe-failover-timeout {}\n", (node_timeout_ms() / 2).min(1000));
        }
        match (self.shape, self.servers.first()) {
            (Shape::Sentinel, None) => lines,
            (Shape::Sentinel, Some(Node { address, .. })) => {
                format!("{lines}replicaof {} {}\n", address.ip(), address.port())
            }
            (Shape::Cluster(_), _) => format!(
                "{lines}cluster-enabled yes\ncluster-node-timeout {}\n\
                 cluster-allow-replica-migration no\ncluster-require-full-coverage no\n",
                node_timeout_ms()
            ),
        }
    }

    pub fn add_sentinel(&mut self, zone: usize, master: usize, make: &Make) {
        let (master, timeout_ms) = (self.servers[master].address, node_timeout_ms());
        let mut node = Node::new(&self.zones[zone], zone, 0, make);
        node.is_sentinel = true;
        node.configure(&format!(
            "sentinel monitor m {} {} 2\nsentinel down-after-milliseconds m {timeout_ms}\n\
             sentinel failover-timeout m {}\n",
            master.ip(),
            master.port(),
            2 * timeout_ms
        ));
        node.start();
        self.sentinels.push(node);
    }

    fn form_cluster(&self) {
        for (index, node) in self.servers.iter().enumerate() {
            node.call(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            if index < ZONES {
                let (first, end) = (index * 16_384 / ZONES, (index + 1) * 16_384 / ZONES);
                node.call(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
            }
            for Node { address, .. } in &self.servers[..index] {
                node.call(&format!("CLUSTER MEET {} {}", address.ip(), address.port()));
            }
        }
        for node in &self.servers[ZONES..] {
            node.call(&format!("CLUSTER REPLICATE {}", self.servers[node.group].id()));
        }
    }

    pub fn index_of(&self, address: SocketAddr) -> usize {
        self.servers.iter().position(|node| node.address == address).expect("it is a server")
    }

    /// The other copies in a server's group.
    pub fn peers_of(&self, index: usize) -> Vec<usize> {
        let is_peer = |other: &usize| self.servers[*other].group == self.servers[index].group;
        (0..self.servers.len()).filter(|&other| other != index).filter(is_peer).collect()
    }

    pub fn nodes_in(&mut self, zone: usize) -> impl Iterator<Item = &mut Node> {
        self.servers.iter_mut().chain(&mut self.sentinels).filter(move |node| node.zone == zone)
    }

    /// Whether every node is the build under test.
    pub fn guards(&self) -> bool {
        self.servers.iter().chain(&self.sentinels).all(|node| node.make.guards)
    }

    /// Waits until every group has one master, which all know of and all its copies follow, and is
    /// guarded if it can be. Returns the masters.
    #[track_caller]
    pub fn await_whole(&self) -> Vec<usize> {
        wait_for("every group is whole", || {
            // Asking every node is work enough to slow them down.
            std::thread::sleep(std::time::Duration::from_millis(100));
            let infos = Vec::from_iter(self.servers.iter().map(Node::info));
            let masters = (0..self.shape.groups()).map(|group| self.whole_master(group, &infos));
            masters.collect::<Option<Vec<_>>>().filter(|masters| self.is_known(masters))
        })
    }

    fn whole_master(&self, group: usize, infos: &[Info]) -> Option<usize> {
        let leads = |index: &usize| {
            self.servers[*index].group == group && infos[*index].is("role", "master")
        };
        let master = (0..infos.len()).find(leads)?;
        let follows = |&index: &usize| {
            infos[index].is("master_link_status", "up")
                && infos[index].get("master_port") == Some(self.servers[master].address.port())
        };
        let voters = if self.shape == Shape::Sentinel { self.sentinels.len() } else { ZONES };
        let is_guarded = infos[master].get("roster_members") == Some(self.shape.copies())
            && infos[master].get("roster_voters") == Some(voters)
            && infos[master].get("roster_voters_up") == Some(voters);
        let is_off =
            !self.guards() || infos[master].is("safe_failover_reason", "safe-failover is off");
        (self.peers_of(master).iter().all(follows) && (is_guarded || is_off)).then_some(master)
    }

    fn is_known(&self, masters: &[usize]) -> bool {
        let text = |node: &Node, request| node.try_call(request).map(|reply| reply.to_string());
        if self.shape == Shape::Sentinel {
            let port = format!(r#""port", "{}""#, self.servers[masters[0]].address.port());
            let count =
                |node, request, part: &str| text(node, request).map(|it| it.matches(part).count());
            return self.sentinels.iter().all(|node| {
                count(node, "SENTINEL MASTER m", &port) == Some(1)
                    && count(node, "SENTINEL MASTER m", r#""flags", "master""#) == Some(1)
                    && count(node, "SENTINEL REPLICAS m", r#""flags", "slave""#) == Some(ZONES - 1)
                    && count(node, "SENTINEL SENTINELS m", r#""flags", "sentinel""#)
                        == Some(self.sentinels.len() - 1)
            });
        }
        self.servers.iter().all(|node| {
            let nodes = text(node, "CLUSTER NODES").unwrap_or_default();
            nodes.matches("master -").count() == ZONES
                && nodes.matches("slave ").count() == self.servers.len() - ZONES
                && text(node, "CLUSTER INFO").is_some_and(|info| info.contains("cluster_state:ok"))
        })
    }
}
