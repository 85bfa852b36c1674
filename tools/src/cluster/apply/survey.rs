//! What the listed nodes say of themselves and of the cluster, at the start of a pass.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::Shard;
use crate::cluster::node::Node;
use crate::cluster::topology::{Member, Topology};
use crate::server::ServerUrl;

pub const ANSWER_TIME: Duration = Duration::from_secs(5);

pub struct Listed {
    pub node: Node,
    pub id: String,
    pub view: Topology,
}

impl Listed {
    fn ask(url: &ServerUrl) -> anyhow::Result<Self> {
        let mut node = Node::connect(url, ANSWER_TIME)?;
        ensure!(node.info()?.is("loading", "0"), "{url} is loading");
        let id: String = node.ask("CLUSTER MYID")?;
        let view = node.topology()?;
        ensure!(view.member(&id).is_some(), "{url} does not list itself");
        Ok(Self { node, id, view })
    }

    /// Its own account of its role and slots, which is never out of date.
    pub fn itself(&self) -> &Member {
        self.view.member(&self.id).expect("that was checked")
    }

    /// CLUSTER MEET takes no host name.
    pub fn address(&self) -> anyhow::Result<SocketAddr> {
        let url = &self.node.url;
        let address = url.host_and_port().and_then(|it| it.to_socket_addrs().ok()?.next());
        address.with_context(|| format!("{url} has no network address"))
    }

    /// Whether it knows of any slot that has a master.
    pub fn knows_slots(&self) -> bool {
        self.view.0.iter().any(|member| !member.slots.is_empty())
    }
}

pub struct Survey {
    /// There is at least one, and none is empty.
    pub shards: Vec<Vec<Listed>>,
    /// The listed nodes that did not answer, and were skipped.
    absent: Vec<ServerUrl>,
}

impl Survey {
    pub fn take(shards: &[Shard], skips_absent: bool) -> anyhow::Result<Self> {
        let mut survey = Self { shards: Vec::new(), absent: Vec::new() };
        let mut first_failure = None;
        for Shard(urls) in shards {
            let mut shard = Vec::new();
            for url in urls {
                match Listed::ask(url) {
                    Ok(listed) => shard.push(listed),
                    Err(error) if skips_absent => {
                        first_failure.get_or_insert(error);
                        survey.absent.push(url.clone());
                    }
                    Err(error) => return Err(error),
                }
            }
            survey.shards.extend(Some(shard).filter(|shard| !shard.is_empty()));
        }
        match first_failure {
            Some(error) if survey.shards.is_empty() => Err(error),
            _ => Ok(survey),
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Listed> {
        self.shards.iter().flatten()
    }

    pub fn nodes_mut(&mut self) -> impl Iterator<Item = &mut Listed> {
        self.shards.iter_mut().flatten()
    }

    pub fn first(&mut self) -> &mut Node {
        &mut self.shards[0][0].node
    }

    /// The members that no listed node has turned out to be. Each comes once for every view of it.
    fn others(&self) -> impl Iterator<Item = &Member> {
        let members = self.nodes().flat_map(|listed| &listed.view.0);
        members.filter(|member| self.nodes().all(|listed| listed.id != member.id))
    }

    /// Whether a member is one of the listed nodes that did not answer. `None` if there is no
    /// telling, as when the list has a host name and the member announces none.
    fn is_absent(&self, member: &Member) -> Option<bool> {
        let is_at = |url: &ServerUrl| {
            let (host, port) = url.host_and_port()?;
            let is_name = host.parse::<IpAddr>().is_err();
            let own_host = if is_name { member.hostname.as_ref()? } else { &member.host };
            Some(own_host.eq_ignore_ascii_case(host) && member.port == port)
        };
        self.absent.iter().try_fold(false, |found, url| Some(found || is_at(url)?))
    }

    /// The members that are to leave. Each comes once for every view of it.
    pub fn unlisted(&self) -> Vec<&Member> {
        self.others().filter(|member| self.is_absent(member) != Some(true)).collect()
    }

    /// Refuses a list on which the steps could lose data, or remove a node that is to stay.
    pub fn check_is_safe(&self) -> anyhow::Result<()> {
        if let Some(member) = self.others().find(|member| self.is_absent(member) != Some(false)) {
            bail!("{} may be a listed node that does not answer", member.address());
        }
        for (index, one) in self.nodes().enumerate() {
            for other in self.nodes().skip(index + 1) {
                let urls = || format!("{} and {}", one.node.url, other.node.url);
                ensure!(one.id != other.id, "{} are the same node", urls());
                // If they met, one of the two clusters would give up its slots and delete its keys.
                let share_a_node = one.view.0.iter().any(|it| other.view.member(&it.id).is_some());
                let are_rivals = one.knows_slots() && other.knows_slots() && !share_a_node;
                ensure!(!are_rivals, "{} belong to different clusters", urls());
            }
        }
        Ok(())
    }
}
