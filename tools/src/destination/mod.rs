//! Sending pipelines of single-key commands to a server, or to whichever nodes of a cluster own the keys.

mod cluster;

use std::time::Duration;

use redis::{Cmd, RedisResult, Value};

use self::cluster::Cluster;
use crate::connection::Connection;
use crate::server::{ServerUrl, explain, is_cluster_node};

pub const TIMEOUT: Duration = Duration::from_secs(30);
const PIPELINE_KEYS: usize = 512;
const PIPELINE_BYTES: usize = 1 << 20;

pub enum Destination {
    Server(Box<Connection>),
    Cluster(Box<Cluster>),
}

/// Commands that wait to be sent together.
#[derive(Default)]
pub struct Pipeline {
    /// Each after its key.
    pub commands: Vec<(Vec<u8>, Cmd)>,
    bytes: usize,
}

impl Pipeline {
    /// Returns whether it is now full.
    pub fn push(&mut self, key: &[u8], command: Cmd, value_len: usize) -> bool {
        self.commands.push((key.into(), command));
        self.bytes += key.len() + value_len;
        self.commands.len() >= PIPELINE_KEYS || self.bytes >= PIPELINE_BYTES
    }
}

impl Destination {
    pub fn open(server: &ServerUrl) -> anyhow::Result<Self> {
        let mut connection = server.connect(TIMEOUT)?;
        Ok(if is_cluster_node(&mut connection).map_err(explain)? {
            Self::Cluster(Cluster::new(server.clone(), connection).into())
        } else {
            Self::Server(connection.into())
        })
    }

    /// A refusal is a reply, and a lasting failure an error.
    pub fn run(&mut self, Pipeline { commands, .. }: &Pipeline) -> RedisResult<Vec<Value>> {
        match self {
            _ if commands.is_empty() => Ok(Vec::new()),
            Self::Server(connection) => {
                let mut pipeline = redis::pipe();
                commands.iter().for_each(|(_, command)| _ = pipeline.add_command(command.clone()));
                pipeline.ignore_errors().query(connection.as_mut())
            }
            Self::Cluster(cluster) => cluster.run(commands),
        }
    }
}
