//! `pinion cluster up` and `down`: a cluster on the loopback interface.
//!
//! Its directory has one directory for each node, named by port, and a roster: a line with the
//! format's version, then `port process-id birth` for each node.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use pinion_cluster::node::BUS_PORT_OFFSET;
use pinion_cluster::roster::MIN_VOTERS;
use redis::IntoConnectionInfo;

use super::node::{Node, TIMEOUT, wait_until};
use super::process::Process;
use super::{plan, status};
use crate::server::ServerUrl;

const HOST: &str = "127.0.0.1";
const ROSTER: &str = "roster";
const ROSTER_VERSION: &str = "pinion-cluster 1";
const LOG: &str = "server.log";
const GUARD_PATIENCE: Duration = Duration::from_secs(20);
const MAX_NODES: usize = 100;

#[derive(clap::Args)]
pub struct Down {
    /// Where the cluster keeps its data and logs.
    #[arg(long, default_value = "pinion-cluster")]
    dir: PathBuf,
}

#[derive(clap::Args)]
pub struct Up {
    #[command(flatten)]
    place: Down,
    /// For a new cluster: how many masters.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    masters: u16,
    /// For a new cluster: how many replicas each master has.
    #[arg(long, default_value_t = 1)]
    replicas: u16,
    /// For a new cluster: the first node's port. The others follow it.
    #[arg(long, default_value_t = crate::login::port().unwrap_or(7000), value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// The server to run. The default is the `pinion-server` beside this program.
    #[arg(long)]
    server: Option<PathBuf>,
    /// Directives for every node, such as `--maxmemory 100mb`. With a password, set REDISCLI_AUTH.
    #[arg(last = true)]
    directives: Vec<String>,
}

struct Roster {
    dir: PathBuf,
    nodes: Vec<(u16, Process)>,
}

impl Roster {
    fn read(dir: &Path) -> anyhow::Result<Option<Self>> {
        let path = dir.join(ROSTER);
        if !path.exists() {
            return Ok(None);
        }
        let text = fs::read_to_string(&path).with_context(|| path.display().to_string())?;
        let node = |line: &str| {
            let [port, id, birth] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            Some((port.parse().ok()?, Process { id: id.parse().ok()?, birth: birth.into() }))
        };
        let mut lines = text.lines();
        let nodes =
            (lines.next() == Some(ROSTER_VERSION)).then(|| lines.map(node).collect()).flatten();
        let nodes = nodes.with_context(|| {
            format!("{} is damaged, or newer than this program", path.display())
        })?;
        Ok(Some(Self { dir: dir.into(), nodes }))
    }

    fn record(&mut self, port: u16, process: Process) -> anyhow::Result<()> {
        self.nodes.retain(|(other, _)| *other != port);
        self.nodes.push((port, process));
        self.nodes.sort_by_key(|(port, _)| *port);
        let line =
            |(port, Process { id, birth }): &(u16, Process)| format!("{port} {id} {birth}\n");
        let text = format!("{ROSTER_VERSION}\n{}", self.nodes.iter().map(line).collect::<String>());
        let path = self.dir.join(ROSTER);
        fs::write(path.with_extension("new"), text)?;
        Ok(fs::rename(path.with_extension("new"), path)?)
    }

    fn running(&self, port: u16) -> Option<&Process> {
        let mut processes = self.nodes.iter().filter(|node| node.0 == port).map(|node| &node.1);
        processes.find(|process| process.is_running())
    }

    /// Connects to a node once it has loaded its data.
    fn connect(&self, port: u16) -> anyhow::Result<Node> {
        let mut url = ServerUrl((HOST, port).into_connection_info()?);
        wait_until(&format!("{url} answers"), || {
            let Some(process) = self.running(port) else { bail!(self.last_words(port)) };
            let Ok(mut connection) = url.connect(TIMEOUT) else { return Ok(false) };
            // A node that has no password refuses any, and REDISCLI_AUTH may be for another server.
            let ping = redis::cmd("PING").exec(&mut connection);
            if ping.is_err_and(|error| error.code() == Some("NOAUTH")) {
                url = url.clone().with_default_password();
            }
            let mut node = Node::connect(&url, TIMEOUT)?;
            let info = node.info()?;
            ensure!(
                info.get("process_id") == Some(process.id),
                "another server has taken port {port}"
            );
            Ok(info.get("loading") == Some(0))
        })?;
        Node::connect(&url, TIMEOUT)
    }

    /// Returns how many of these nodes ran. A port can stay open a moment after its process.
    fn stop(&self, ports: &[u16]) -> anyhow::Result<usize> {
        let running = |&port: &u16| Some((port, self.running(port)?));
        let nodes: Vec<_> = ports.iter().filter_map(running).collect();
        nodes.iter().try_for_each(|(_, process)| process.terminate())?;
        wait_until("the nodes have shut down", || {
            Ok(nodes.iter().all(|(port, node)| !node.is_running() && check_free(*port).is_ok()))
        })?;
        Ok(nodes.len())
    }

    fn last_words(&self, port: u16) -> String {
        let path = self.dir.join(port.to_string()).join(LOG);
        let log = fs::read_to_string(&path).unwrap_or_default();
        let last_line = log.lines().next_back().unwrap_or_default();
        format!("the node on port {port} has ended; {} says: {last_line}", path.display())
    }
}

impl Down {
    pub fn run(self) -> anyhow::Result<()> {
        let dir = self.dir.display();
        let roster = Roster::read(&self.dir)?;
        let roster =
            roster.with_context(|| format!("`pinion cluster up` has made no cluster in {dir}"))?;
        let ports: Vec<_> = roster.nodes.iter().map(|node| node.0).collect();
        println!("Stopped {} nodes. Their data stays in {dir}.", roster.stop(&ports)?);
        Ok(())
    }
}

/// Fails if a node could not listen on `port` and on its bus port.
fn check_free(port: u16) -> anyhow::Result<()> {
    for port in [port, port.saturating_add(BUS_PORT_OFFSET)] {
        TcpListener::bind((HOST, port)).with_context(|| format!("cannot use port {port}"))?;
    }
    Ok(())
}

/// Whether a master has yet to make all its replicas members, and will.
fn is_switching_on(node: &mut Node) -> anyhow::Result<bool> {
    let id: String = node.ask("CLUSTER MYID")?;
    let topology = node.topology()?;
    // Not those that are connected, since switching on makes each connect again.
    let replicas = topology.member(&id).map_or(0, |itself| topology.replicas_of(itself).count());
    let info = node.info()?;
    let members: usize = info.get("roster_members").unwrap_or(0);
    let is_on = info.text("safe_failover") == Some("on") && members > replicas;
    let stays_off = topology.masters().count() < MIN_VOTERS
        || info.text("safe_failover_reason").is_some_and(|reason| reason.contains("is off"));
    Ok(replicas > 0 && !is_on && !stays_off)
}

impl Up {
    pub fn run(self) -> anyhow::Result<()> {
        let dir = &self.place.dir;
        let earlier = Roster::read(dir)?;
        let ports = match &earlier {
            Some(roster) => roster.nodes.iter().map(|node| node.0).collect(),
            None => self.new_ports()?,
        };
        let is_new = earlier.is_none();
        let mut roster = earlier.unwrap_or(Roster { dir: dir.clone(), nodes: Vec::new() });
        let stopped: Vec<_> =
            ports.iter().copied().filter(|&port| roster.running(port).is_none()).collect();
        stopped.iter().copied().try_for_each(check_free)?;
        if let Err(error) = self.start(&mut roster, &stopped, is_new) {
            roster.stop(&stopped)?;
            return Err(if is_new && dir.exists() {
                error.context(format!(
                    "no cluster was formed; remove {} before the next try",
                    dir.display()
                ))
            } else {
                error
            });
        }
        status::show(&roster.connect(ports[0])?.topology()?)?;
        println!("Connect with `redis-cli -c -p {}`.", ports[0]);
        Ok(())
    }

    fn new_ports(&self) -> anyhow::Result<Vec<u16>> {
        let count = usize::from(self.masters) * (1 + usize::from(self.replicas));
        let dir = &self.place.dir;
        ensure!(count <= MAX_NODES, "that makes {count} nodes, and the limit is {MAX_NODES}");
        let last_bus_port = usize::from(self.port) + count - 1 + usize::from(BUS_PORT_OFFSET);
        ensure!(
            last_bus_port <= u16::MAX.into(),
            "--port is too high: each node also needs its port + 10000"
        );
        let has_files = fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some());
        ensure!(
            !has_files,
            "{} has files in it that `pinion cluster up` did not make",
            dir.display()
        );
        Ok((self.port..).take(count).collect())
    }

    fn start(&self, roster: &mut Roster, ports: &[u16], is_new: bool) -> anyhow::Result<()> {
        let server = match &self.server {
            Some(server) if server.components().count() > 1 => std::path::absolute(server)?,
            Some(name) => name.clone(),
            None => std::env::current_exe()?.with_file_name("pinion-server"),
        };
        for &port in ports {
            let process = self.spawn(&server, port)?;
            roster.record(port, process.with_context(|| roster.last_words(port))?)?;
        }
        let nodes = roster.nodes.iter().map(|(port, _)| roster.connect(*port));
        let mut nodes = nodes.collect::<anyhow::Result<Vec<_>>>()?;
        if is_new {
            self.form(&mut nodes)?;
        }
        nodes.iter_mut().try_for_each(|node| {
            wait_until(&format!("{} is ready", node.url), || {
                let link = node.info()?.get::<String>("master_link_status");
                Ok(node.is_serving()? && link.is_none_or(|status| status == "up"))
            })
        })?;
        // Between switching safe failover on and taking its first member, a master cannot be replaced.
        let deadline = Instant::now() + GUARD_PATIENCE;
        nodes.iter_mut().try_for_each(|node| {
            wait_until("safe failover has settled", || {
                Ok(!is_switching_on(node)? || Instant::now() > deadline)
            })
        })
    }

    /// Returns `None` if the node has ended already.
    fn spawn(&self, server: &Path, port: u16) -> anyhow::Result<Option<Process>> {
        let dir = self.place.dir.join(port.to_string());
        let mut command = Command::new(server);
        command.args(["--threads", "1", "--repl-diskless-sync-delay", "0"]).args(&self.directives);
        // These come last, so that no directive overrides them.
        command.args([
            "--cluster-enabled",
            "yes",
            "--bind",
            HOST,
            "--dir",
            ".",
            "--daemonize",
            "no",
        ]);
        command.args(["--port", &port.to_string()]);
        fs::create_dir_all(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
        let log = File::options().create(true).append(true).open(dir.join(LOG))?;
        command
            .current_dir(&dir)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0);
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {}; see --server", server.display()))?;
        Ok(Process::find(child.id()))
    }

    /// The first nodes become masters, and the others their replicas in turn.
    fn form(&self, nodes: &mut [Node]) -> anyhow::Result<()> {
        let master_count = usize::from(self.masters);
        let node_count = nodes.len();
        let mut ids: Vec<String> = Vec::new();
        for (node, slots) in nodes.iter_mut().zip(plan::even_split(master_count)) {
            let bounds: Vec<_> = slots.ranges().map(|range| range.into_inner()).collect();
            node.order("CLUSTER ADDSLOTSRANGE", bounds)?;
            ids.push(node.ask("CLUSTER MYID")?);
        }
        for (epoch, node) in (1..).zip(nodes.iter_mut()) {
            node.order("CLUSTER SET-CONFIG-EPOCH", epoch)?;
        }
        // Meeting every node is quicker than hearing of most by gossip.
        for (later, node) in (1..).zip(nodes.iter_mut()) {
            for port in (self.port..).take(node_count).skip(later) {
                node.order("CLUSTER MEET", (HOST, port))?;
            }
        }
        wait_for_all(nodes, "knows every node", |node| Ok(node.topology()?.0.len() == node_count))?;
        for (replica, id) in nodes[master_count..].iter_mut().zip(ids.iter().cycle()) {
            replica.order("CLUSTER REPLICATE", id)?;
        }
        wait_for_all(nodes, "knows the replicas", |node| {
            Ok(node.topology()?.masters().count() == master_count)
        })
    }
}

fn wait_for_all(
    nodes: &mut [Node],
    description: &str,
    condition: impl Fn(&mut Node) -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    let wait =
        |node: &mut Node| wait_until(&format!("{} {description}", node.url), || condition(node));
    nodes.iter_mut().try_for_each(wait)
}
