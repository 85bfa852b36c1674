//! Sending pipelines to the nodes of a cluster.
//!
//! Each slot's owner is learned from redirections, so the first node need be the only one known, and
//! a slot may move meanwhile. Commands on one key go to one node in one pipeline, in their order.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use pinion_engine::keyspace::slot;
use redis::{Cmd, RedisResult, Value};

use super::TIMEOUT;
use crate::connection::Connection;
use crate::server::ServerUrl;

/// Between attempts, while a slot is moving or its master is being replaced.
const PAUSE: Duration = Duration::from_millis(100);

/// A node's host and port, or `None` for the one that the user named.
type Address = Option<(String, u16)>;

pub struct Cluster {
    first_node: ServerUrl,
    owners: HashMap<u16, Address>,
    connections: HashMap<Address, Connection>,
}

/// A command that has yet to be served.
struct Pending {
    index: usize,
    slot: u16,
    /// The node that is importing its slot, if the owner has sent it there.
    importer: Option<Address>,
}

impl Cluster {
    pub fn new(first_node: ServerUrl, connection: Connection) -> Self {
        Self { first_node, owners: HashMap::new(), connections: [(None, connection)].into() }
    }

    /// Each command comes after its key. A refusal is a reply, and a lasting failure an error.
    pub fn run(&mut self, commands: &[(Vec<u8>, Cmd)]) -> RedisResult<Vec<Value>> {
        let slots = commands.iter().map(|(key, _)| slot(key)).enumerate();
        let mut pending: Vec<_> =
            slots.map(|(index, slot)| Pending { index, slot, importer: None }).collect();
        let mut replies = vec![Value::Nil; commands.len()];
        let started = Instant::now();
        // The first round may only teach the owners, so no pause follows it.
        let mut pause = Duration::ZERO;
        loop {
            let mut setback = None;
            for (node, group) in self.group_by_node(std::mem::take(&mut pending)) {
                let results = match self.send(&node, &group, commands) {
                    Ok(replies) => replies.into_iter().map(Ok).collect(),
                    Err(error) => vec![Err(error); group.len()],
                };
                for (mut command, result) in group.into_iter().zip(results) {
                    match self.settle(&node, &mut command, result) {
                        Ok(reply) => replies[command.index] = reply,
                        Err(error) => {
                            setback = Some(error);
                            pending.push(command);
                        }
                    }
                }
            }
            match setback {
                None => return Ok(replies),
                Some(error) if started.elapsed() > TIMEOUT => return Err(error),
                Some(_) => std::thread::sleep(std::mem::replace(&mut pause, PAUSE)),
            }
        }
    }

    fn group_by_node(&self, pending: Vec<Pending>) -> HashMap<Address, Vec<Pending>> {
        // Any node that still answers can name the owner of a slot.
        let guide = self.connections.keys().min().unwrap_or(&None);
        let mut groups = HashMap::<_, Vec<_>>::new();
        for command in pending {
            let node = command.importer.as_ref().or(self.owners.get(&command.slot));
            groups.entry(node.unwrap_or(guide).clone()).or_default().push(command);
        }
        groups
    }

    fn send(
        &mut self,
        node: &Address,
        group: &[Pending],
        commands: &[(Vec<u8>, Cmd)],
    ) -> RedisResult<Vec<Value>> {
        let mut connection = match (self.connections.remove(node), node) {
            (Some(connection), _) => connection,
            (None, Some((host, port))) => {
                Connection::open(&self.first_node.at(host, *port).0, TIMEOUT)?
            }
            (None, None) => Connection::open(&self.first_node.0, TIMEOUT)?,
        };
        let mut pipeline = redis::pipe();
        for command in group {
            if command.importer.is_some() {
                pipeline.cmd("ASKING").ignore();
            }
            pipeline.add_command(commands[command.index].1.clone());
        }
        let replies = pipeline.ignore_errors().query(&mut connection)?;
        self.connections.insert(node.clone(), connection);
        Ok(replies)
    }

    /// Returns the final reply, or notes where the command goes next and returns why it must.
    fn settle(
        &mut self,
        node: &Address,
        command: &mut Pending,
        result: RedisResult<Value>,
    ) -> RedisResult<Value> {
        command.importer = None;
        let reply = result.inspect_err(|_| _ = self.owners.remove(&command.slot))?;
        let Value::ServerError(refusal) = &reply else { return Ok(reply) };
        let named_node = || self.address_in(refusal.details()?, node);
        match refusal.code() {
            "MOVED" => self.owners.extend(named_node().map(|owner| (command.slot, Some(owner)))),
            "ASK" => command.importer = named_node().map(Some),
            "TRYAGAIN" | "CLUSTERDOWN" | "LOADING" => {}
            _ => return Ok(reply),
        }
        Err(refusal.clone().into())
    }

    /// The end of `SLOT HOST:PORT`, where an empty host is that of the node that said it.
    fn address_in(&self, redirection: &str, speaker: &Address) -> Address {
        let (host, port) = redirection.split_once(' ')?.1.rsplit_once(':')?;
        let host = match (host, speaker) {
            ("", Some((host, _))) => host,
            ("", None) => self.first_node.host()?,
            (host, _) => host,
        };
        Some((host.into(), port.parse().ok()?))
    }
}
