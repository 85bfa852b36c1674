//! What a node knows of each node in its cluster, itself included.

use std::fmt;
use std::ops::{Index, IndexMut};

use super::wire::{Liveness, Tenure};
use super::{LinkId, NodeId, Peer, Ranges};
use crate::roster::{Seat, VoterId};

/// How far the bus port lies above the clients' port, unless it is given.
pub const BUS_PORT_OFFSET: u16 = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// An IP address or an announced host name. Empty if unknown.
    pub ip: String,
    /// The clients' port that is like the bus: the TLS one if the bus uses TLS.
    pub port: u16,
    /// The clients' port of the other kind, or 0.
    pub other_port: u16,
    pub bus_port: u16,
}

impl Address {
    pub fn is_known(&self) -> bool {
        !self.ip.is_empty()
    }

    pub(super) fn swap_ports(&mut self) {
        std::mem::swap(&mut self.port, &mut self.other_port);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Master,
    /// With its master, if that is a known node.
    Replica(Option<NodeId>),
}

/// A node that is known only by its address. Its id is made up until it answers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Handshake {
    pub started_ms: u64,
    /// Whether this side began it, so the other must be told to accept.
    pub is_invitation: bool,
}

/// A time of zero means never.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: NodeId,
    /// Shared by a master and its replicas, and kept across failovers.
    pub shard: NodeId,
    pub address: Address,
    pub hostname: String,
    pub nodename: String,
    pub role: Role,
    pub config_epoch: u64,
    pub slots: Ranges,
    pub liveness: Liveness,
    pub no_failover: bool,
    pub offset: u64,
    /// Those of `slots` that it has stopped claiming. Any other claim to them wins.
    pub(super) unclaimed: Ranges,
    /// The slots that it may still be claiming, whoever has them in the map.
    pub(super) claims: Ranges,
    /// As in its latest message.
    pub(super) is_unsettled: bool,
    /// The current epoch in its latest heartbeat, if that gave the slots of its confirmed data.
    pub(super) settled_epoch: Option<u64>,
    /// The slots that this master was importing from it when it sent the ping that is unanswered.
    pub(super) imports_at_ping: Ranges,
    /// How often in a row this node has outbid it.
    pub(super) defences: u8,
    /// The serial of this master's ledger that it has saved, if it is a replica.
    pub(super) saved_ledger: u64,
    /// Unknown until it has been heard from.
    pub(super) is_pinion: Option<bool>,
    /// What it last said of its place in a roster.
    pub(super) tenure: Tenure,
    /// Whether that was: no roster, and fit to serve.
    pub(super) serves_unguarded: bool,
    pub(super) seat: Seat,
    /// The latest that it has named.
    pub(super) voter: Option<VoterId>,
    pub(super) is_stopping: bool,
    /// Whether it has been found at its IP since this process started.
    pub(super) is_located: bool,
    /// Whether its IP has been dialled, and it has not been found there since.
    pub(super) was_dialled_in_vain: bool,
    /// When it was last dialled by its host name.
    pub(super) looked_up_ms: u64,
    pub(super) handshake: Option<Handshake>,
    pub(super) outbound: Option<LinkId>,
    pub(super) inbound: Option<LinkId>,
    /// Since when an answer has been owed.
    pub(super) ping_sent_ms: u64,
    pub(super) pong_received_ms: u64,
    /// When its latest message of any type came.
    pub(super) heard_ms: u64,
    pub(super) failed_ms: u64,
    /// The masters that cannot reach it, and when each last said so.
    pub(super) reports: Vec<(NodeId, u64)>,
    /// The replica of this master that was last voted for, and when first.
    pub(super) backed: Option<(NodeId, u64)>,
    /// Only a master that is meant to have replicas attracts another's.
    pub(super) wants_replicas: bool,
    pub(super) orphaned_ms: u64,
}

impl Member {
    pub(super) fn new(id: NodeId, shard: NodeId, address: Address) -> Self {
        Self {
            id,
            shard,
            address,
            hostname: String::new(),
            nodename: String::new(),
            role: Role::Master,
            config_epoch: 0,
            slots: Ranges::default(),
            liveness: Liveness::Alive,
            no_failover: false,
            offset: 0,
            unclaimed: Ranges::default(),
            claims: Ranges::default(),
            is_unsettled: false,
            settled_epoch: None,
            imports_at_ping: Ranges::default(),
            defences: 0,
            saved_ledger: 0,
            is_pinion: None,
            tenure: Tenure::default(),
            serves_unguarded: false,
            seat: Seat::of(id.as_str()),
            voter: None,
            is_stopping: false,
            is_located: false,
            was_dialled_in_vain: false,
            looked_up_ms: 0,
            handshake: None,
            outbound: None,
            inbound: None,
            ping_sent_ms: 0,
            pong_received_ms: 0,
            heard_ms: 0,
            failed_ms: 0,
            reports: Vec::new(),
            backed: None,
            wants_replicas: false,
            orphaned_ms: 0,
        }
    }

    pub fn is_master(&self) -> bool {
        self.role == Role::Master
    }

    pub fn master(&self) -> Option<NodeId> {
        match self.role {
            Role::Master => None,
            Role::Replica(master) => master,
        }
    }

    /// Only masters have slots, and only those with slots count towards a majority.
    pub fn is_voter(&self) -> bool {
        !self.slots.is_empty()
    }

    pub fn is_alive(&self) -> bool {
        self.liveness == Liveness::Alive
    }

    pub fn has_failed(&self) -> bool {
        self.liveness == Liveness::Failed
    }

    /// Whether it is known to be a Redis or Valkey node, or a Pinion that has only their messages.
    pub fn is_foreign(&self) -> bool {
        self.is_pinion == Some(false)
    }

    pub fn is_in_handshake(&self) -> bool {
        self.handshake.is_some()
    }

    pub fn peer(&self) -> Peer {
        let ip = self.address.ip.clone();
        let hostname = self.hostname.clone();
        Peer {
            id: self.id,
            ip,
            hostname,
            port: self.address.port,
            other_port: self.address.other_port,
        }
    }
}

/// As logs name it.
impl fmt::Display for Member {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.nodename[..] {
            "" => write!(out, "{} ({}:{})", self.id, self.address.ip, self.address.port),
            name => write!(out, "{} ({name})", self.id),
        }
    }
}

/// Sorted by id. Indexing with an unknown id panics.
#[derive(Default)]
pub struct Members {
    list: Vec<Member>,
    /// The start of each id. Each entry of gossip needs a search, and these fit the cache.
    prefixes: Vec<u64>,
}

impl Members {
    fn position(&self, id: NodeId) -> Result<usize, usize> {
        let first = self.prefixes.partition_point(|&prefix| prefix < id.prefix());
        if self.list.get(first).is_some_and(|member| member.id == id) {
            return Ok(first);
        }
        let index = first + self.list[first..].iter().take_while(|member| member.id < id).count();
        if self.list.get(index).is_some_and(|member| member.id == id) {
            Ok(index)
        } else {
            Err(index)
        }
    }

    pub fn get(&self, id: NodeId) -> Option<&Member> {
        self.position(id).ok().map(|index| &self.list[index])
    }

    pub fn all(&self) -> &[Member] {
        &self.list
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> + Clone {
        self.list.iter()
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> + Clone {
        self.iter().filter(|member| member.is_voter())
    }

    pub fn replicas_of(&self, master: NodeId) -> impl Iterator<Item = &Member> + Clone {
        self.iter().filter(move |member| member.master() == Some(master))
    }

    /// The number of voters that make a majority.
    pub(super) fn quorum(&self) -> usize {
        self.voters().count() / 2 + 1
    }

    pub(super) fn get_mut(&mut self, id: NodeId) -> Option<&mut Member> {
        self.position(id).ok().map(|index| &mut self.list[index])
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.list.iter_mut()
    }

    pub(super) fn ids_where(&self, wanted: impl Fn(&Member) -> bool) -> Vec<NodeId> {
        self.iter().filter(|member| wanted(member)).map(|member| member.id).collect()
    }

    /// Returns false, and changes nothing, if the id is taken.
    pub(super) fn insert(&mut self, member: Member) -> bool {
        let Err(index) = self.position(member.id) else { return false };
        self.prefixes.insert(index, member.id.prefix());
        self.list.insert(index, member);
        true
    }

    pub(super) fn remove(&mut self, id: NodeId) -> Option<Member> {
        let index = self.position(id).ok()?;
        self.prefixes.remove(index);
        Some(self.list.remove(index))
    }
}

impl Index<NodeId> for Members {
    type Output = Member;

    fn index(&self, id: NodeId) -> &Member {
        self.get(id).expect("the node is a member")
    }
}

impl IndexMut<NodeId> for Members {
    fn index_mut(&mut self, id: NodeId) -> &mut Member {
        self.get_mut(id).expect("the node is a member")
    }
}
