//! The servers behind one column, deployed as a row asks. Rows that ask for the same share them.

use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::certificate::Certificate;
use super::lab::Lab;
use super::server::Server;
use super::sheet::Column;
use crate::control::{Control, wait_for};
use crate::load::{Load, Road, Target};
use crate::table::{Deployment, Row};

/// A sync starts at once, and a replica that lags is not cut off.
pub const MASTER_FLAGS: &str =
    "--repl-diskless-sync-delay 0 --client-output-buffer-limit replica 0 0 0";
const SOCKET_FILE: &str = "server.sock";
/// The kernel adds up a thread's time when it goes to sleep, which a server does within this.
const SETTLING_TIME: Duration = Duration::from_millis(1);

pub struct Stand {
    deployment: Deployment,
    flags: &'static str,
    /// The server that gets the requests.
    front: Server,
    /// Its replica, and a connection to `front` on which to wait for that.
    replica: Option<(Server, Control)>,
    road: Road,
}

impl Stand {
    pub fn start(lab: &Lab, column: Column, row: &Row, certificate: &Certificate) -> Result<Self> {
        let Row { deployment, flags, .. } = *row;
        let cores = lab.cores.for_threads(column.threads);
        let measured = |more: &str| {
            lab.start_threads(column.contender, &cores, column.threads, &format!("{flags} {more}"))
        };
        let partner = |flags: &str| lab.start_on(column.contender, &[lab.cores.generator], flags);
        let follow = |master: &Server| format!("--replicaof 127.0.0.1 {}", master.address.port());
        let mut road = Road::Tcp;
        let mut replica = None;
        let front = match deployment {
            Deployment::Plain => measured("")?,
            Deployment::Unix => {
                let server = measured(&format!("--unixsocket {SOCKET_FILE}"))?;
                road = Road::Unix(server.dir().join(SOCKET_FILE));
                server
            }
            Deployment::Tls => {
                let port = lab.free_port()?;
                let server = measured(&format!("--tls-port {port} {}", certificate.flags))?;
                let address = SocketAddr::new(server.address.ip(), port);
                road = Road::Tls(address, certificate.context.clone());
                server
            }
            Deployment::Cluster => {
                let port = lab.free_port()?;
                let node = measured(&format!("--cluster-enabled yes --cluster-port {port}"))?;
                node.control()?.call(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"])?;
                node
            }
            Deployment::Master => {
                let master = measured(MASTER_FLAGS)?;
                replica = Some((partner(&follow(&master))?, master.control()?));
                master
            }
            Deployment::Replica => {
                let master = partner(MASTER_FLAGS)?;
                replica = Some((measured(&follow(&master))?, master.control()?));
                master
            }
        };
        Ok(Self { deployment, flags, front, replica, road })
    }

    pub fn suits(&self, row: &Row) -> bool {
        self.deployment == row.deployment && self.flags == row.flags
    }

    pub fn target(&self) -> Target {
        Target { address: self.front.address, road: self.road.clone() }
    }

    /// Loads the row's data, and sets its memory limit.
    pub fn prepare(&mut self, row: &Row, load: &Load) -> Result<()> {
        let mut control = self.front.control()?;
        if self.deployment == Deployment::Cluster {
            wait_for("the cluster to be up", || {
                let info = control.call(&["CLUSTER", "INFO"])?;
                Ok(info.as_str().is_some_and(|info| info.contains("cluster_state:ok")))
            })?;
        }
        self.wait_for_replica()?;
        control.call(&["CONFIG", "SET", "maxmemory", "0"])?;
        self.front.prepare(load)?;
        if let Some(headroom_bytes) = row.headroom_bytes {
            let used_bytes: u64 = control.info("memory", "used_memory")?.parse()?;
            let limit = (used_bytes + headroom_bytes).to_string();
            control.call(&["CONFIG", "SET", "maxmemory", &limit])?;
        }
        Ok(())
    }

    pub fn has_evicted(&self) -> Result<bool> {
        Ok(self.front.control()?.info("stats", "evicted_keys")? != "0")
    }

    fn wait_for_replica(&mut self) -> Result<()> {
        let Some((_, master)) = &mut self.replica else { return Ok(()) };
        // WAIT covers what came before its connection's last write.
        master.call(&["SET", "bench:mark", ""])?;
        wait_for(
            "the replica",
            || Ok(master.call(&["WAIT", "1", "100"])?.as_integer() == Some(1)),
        )?;
        Ok(())
    }

    /// The processor time of the measured server, once it has done all that it was sent.
    pub fn cpu_time(&mut self) -> Result<Duration> {
        self.wait_for_replica()?;
        thread::sleep(SETTLING_TIME);
        match &self.replica {
            Some((replica, _)) if self.deployment == Deployment::Replica => replica.cpu_time(),
            _ => self.front.cpu_time(),
        }
    }
}
