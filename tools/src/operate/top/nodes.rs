//! Asking the other nodes of a cluster, for the table in which `top` shows them.

use std::collections::HashMap;
use std::thread;
use std::time::Duration;

use pinion_resp::Info;

use crate::cluster::topology::{Member, Topology};
use crate::connection::Connection;
use crate::server::{ServerUrl, explain};

/// Shorter than that of the server that was named, so that a node that is down holds up little.
const TIMEOUT: Duration = Duration::from_secs(1);

pub struct NodeSample {
    pub address: String,
    pub is_replica: bool,
    pub slot_count: usize,
    pub is_failing: bool,
    /// `None` if it gave no answer.
    pub report: Option<Info>,
}

/// Connections to the nodes, by address.
#[derive(Default)]
pub struct Nodes(HashMap<String, Connection>);

impl Nodes {
    /// Asks all the nodes that `server` knows, at once. Each master comes before its replicas.
    pub fn sample(
        &mut self,
        server: &ServerUrl,
        connection: &mut Connection,
    ) -> anyhow::Result<Vec<NodeSample>> {
        let text: String = redis::cmd("CLUSTER").arg("NODES").query(connection).map_err(explain)?;
        let topology = Topology::parse(&text, server)?;
        let mut members: Vec<_> = topology.0.iter().collect();
        members.sort_by_key(|&member| {
            let master = member.master.as_ref().and_then(|id| topology.member(id));
            (
                master.map(|it| (&it.host, it.port)).or(Some((&member.host, member.port))),
                master.is_some(),
            )
        });
        let mut kept = std::mem::take(&mut self.0);
        thread::scope(|scope| {
            let start = |member: &'_ Member| kept.remove(&member.url.to_string());
            let connections: Vec<_> = members.iter().copied().map(start).collect();
            let askers: Vec<_> = (members.iter().zip(connections))
                .map(|(member, connection)| scope.spawn(move || ask(&member.url, connection)))
                .collect();
            let samples = members.iter().zip(askers).map(|(member, asker)| {
                let (connection, report) = asker.join().expect("asking does not panic").unzip();
                let address = member.url.to_string();
                self.0.extend(connection.map(|connection| (address.clone(), connection)));
                NodeSample {
                    address,
                    is_replica: member.master.is_some(),
                    slot_count: member.slots.len(),
                    is_failing: member.is_failing,
                    report,
                }
            });
            Ok(samples.collect())
        })
    }
}

fn ask(server: &ServerUrl, kept: Option<Connection>) -> Option<(Connection, Info)> {
    let mut connection = kept.or_else(|| server.connect(TIMEOUT).ok())?;
    let text: String = redis::cmd("INFO").query(&mut connection).ok()?;
    Some((connection, Info::new(text)))
}
