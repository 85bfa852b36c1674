//! The messages of the cluster bus, version 1, which Redis and Valkey both speak.
//!
//! Numbers are big-endian, and texts are padded with zeros. Every message starts with:
//!
//! ```text
//!    0 "RCmb"        12 type               40 sender's id      2214 number of extensions
//!    4 total length  14 gossip entries     80 slot bitmap      2246 other client port
//!    8 version       16 current epoch    2128 master's id      2248 bus port
//!   10 client port   24 config epoch     2168 announced IP     2250 node flags
//!                    32 replication offset                     2252 state, 2253 message flags
//! ```
//!
//! Pinion sets a bit in the header's last byte, which the others leave unused. Only a node that has
//! set it is sent Pinion's own types of message. A change to one of those takes a new type number.
//! Such a node also has flags in the rest of that byte, and its [`Tenure`] at 2216.

mod decode;
mod encode;

pub use decode::{Malformed, frame_len, is_plain_name};

use super::{Address, NodeId, Ranges};

const SIGNATURE: &[u8; 4] = b"RCmb";
const VERSION: u16 = 1;
const HEADER_BYTES: usize = 2256;
pub const MAX_IP_BYTES: usize = 45;
const IP_BYTES: usize = MAX_IP_BYTES + 1;
const EXTENSION_HEADER_BYTES: usize = 8;
/// The most that a published message and its channel may take together.
pub const MAX_PUBLICATION_BYTES: usize = 1 << 30;
/// The most that any other message may take: room for all the gossip that a header can count.
pub const MAX_CONTROL_BYTES: usize = 8 << 20;
/// How many passwords a node may try at once.
pub const MAX_PROOFS: usize = 16;
/// The header's unused bytes that Pinion leaves so.
const SPARE_BYTES: usize = 21;
/// Marks Pinion's messages among those of modules. Redis drops such a message without a word.
const MODULE_ID: u64 = u64::from_be_bytes(*b"pinion01");

/// A SHA-256, an HMAC made with it, or a nonce.
pub type Digest = [u8; 32];

mod node_flag {
    pub const MASTER: u16 = 1;
    pub const REPLICA: u16 = 1 << 1;
    pub const SUSPECTED: u16 = 1 << 2;
    pub const FAILED: u16 = 1 << 3;
    pub const MYSELF: u16 = 1 << 4;
    pub const NO_ADDRESS: u16 = 1 << 6;
    pub const NO_FAILOVER: u16 = 1 << 9;
}

mod message_flag {
    pub const PAUSED: u8 = 1;
    pub const FORCED: u8 = 1 << 1;
    pub const EXTENSIONS: u8 = 1 << 2;
}

mod pinion_flag {
    pub const STOPPING: u8 = 1;
    pub const UNSETTLED: u8 = 1 << 1;
    pub const IN_OFFICE: u8 = 1 << 2;
    pub const OUTSIDER: u8 = 1 << 3;
    pub const PINION: u8 = 1 << 7;
}

/// Redis and Valkey give later numbers different meanings, so those are neither sent nor read.
mod extension {
    pub const HOSTNAME: u16 = 0;
    pub const NODENAME: u16 = 1;
    pub const FORGOTTEN: u16 = 2;
    pub const SHARD: u16 = 3;
}

mod kind {
    pub const PING: u16 = 0;
    pub const PONG: u16 = 1;
    pub const MEET: u16 = 2;
    pub const FAIL: u16 = 3;
    pub const PUBLISH: u16 = 4;
    pub const VOTE_REQUEST: u16 = 5;
    pub const VOTE: u16 = 6;
    pub const UPDATE: u16 = 7;
    pub const PAUSE_REQUEST: u16 = 8;
    pub const MODULE: u16 = 9;
    pub const SHARD_PUBLISH: u16 = 10;
    // Pinion's own: far above the others' numbers, and without the top bit, which Valkey uses.
    pub const CHALLENGE: u16 = 0x5000;
    pub const PROOF: u16 = 0x5001;
    pub const VERDICT: u16 = 0x5002;
    pub const LEDGER_SAVED: u16 = 0x5004;
    pub const TAKE_OVER: u16 = 0x5005;
    pub const CANNOT_TAKE_OVER: u16 = 0x5006;
}

/// The types' names in CLUSTER INFO, by number.
pub const KIND_NAMES: [&str; 11] = [
    "ping",
    "pong",
    "meet",
    "fail",
    "publish",
    "auth-req",
    "auth-ack",
    "update",
    "mfstart",
    "module",
    "publishshard",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub header: Header,
    pub body: Body,
}

/// What the sender says of itself. A replica gives its master's slots and config epoch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub sender: NodeId,
    /// The IP is empty unless one is announced.
    pub address: Address,
    pub master: Option<NodeId>,
    pub current_epoch: u64,
    pub config_epoch: u64,
    pub offset: u64,
    pub slots: Ranges,
    pub no_failover: bool,
    pub is_down: bool,
    /// Writes are paused for a manual failover, so `offset` is final.
    pub is_paused: bool,
    /// The sender reads Pinion's own types of message.
    pub is_pinion: bool,
    /// Its process is about to end.
    pub is_stopping: bool,
    /// Its shard's confirmed data may have other slots than these, or some that it may have given away.
    pub is_unsettled: bool,
    pub tenure: Tenure,
}

/// A node's place in its shard's roster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tenure {
    /// The latest in which it has led or followed. Zero if the shard is not guarded.
    pub term: u64,
    /// It is the roster's master.
    pub is_in_office: bool,
    /// How many members the roster has, if it is.
    pub members: u8,
    /// It has lost its master, and has read a roster that does not name it.
    pub is_outsider: bool,
}

impl Tenure {
    pub fn is_guarded(self) -> bool {
        self.term != 0
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    Heartbeat(Beat, Heartbeat),
    /// Most masters cannot reach this node.
    Fail(NodeId),
    Publish(Publication),
    /// A forced request asks for a vote although the master works.
    VoteRequest {
        is_forced: bool,
    },
    Vote,
    /// Corrects a claim to slots that have a newer owner.
    Update {
        owner: NodeId,
        config_epoch: u64,
        slots: Ranges,
    },
    /// A replica starts a manual failover.
    PauseRequest,
    Proof(ProofStep),
    /// A replica has saved what the ledger with this serial says.
    LedgerSaved(u64),
    /// A master that is stopping asks a replica to start a manual failover.
    TakeOver,
    CannotTakeOver,
    /// For the voters of rosters. It travels as a module's message, with this type and text.
    Roster(RosterKind, String),
    /// A type that is skipped, such as a module's.
    Other(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RosterKind {
    /// Asks for the voter's id.
    Hello,
    VoterId,
    /// The sender's shard, a space and a request.
    Request,
    Answer,
    /// Why a vote was refused: the candidate's shard has a roster.
    ClaimFirst,
}

impl RosterKind {
    /// By number.
    const ALL: [Self; 5] =
        [Self::Hello, Self::VoterId, Self::Request, Self::Answer, Self::ClaimFirst];
}

/// How the node that opened a link shows that it knows a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProofStep {
    Challenge(Digest),
    /// An HMAC of the challenge for each of the sender's passwords.
    Proof(Vec<Digest>),
    Verdict {
        is_accepted: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Beat {
    Ping,
    Pong,
    /// A ping that makes a stranger accept the sender.
    Meet,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Heartbeat {
    pub gossip: Vec<Gossip>,
    /// Whether the sender does. The remaining fields travel in extensions, and only if this is set.
    pub reads_extensions: bool,
    pub hostname: String,
    pub nodename: String,
    pub shard: Option<NodeId>,
    /// Forgotten nodes, each with the seconds for which it stays so.
    pub forgotten: Vec<(NodeId, u64)>,
}

impl Heartbeat {
    /// Whether the sender has left its extensions out, not knowing yet if they would be read.
    pub(super) fn withholds_extensions(&self) -> bool {
        self.reads_extensions
            && self.shard.is_none()
            && self.hostname.is_empty()
            && self.nodename.is_empty()
    }
}

impl Message {
    pub(super) fn strip_extensions(&mut self) {
        if let Body::Heartbeat(_, heartbeat) = &mut self.body {
            let gossip = std::mem::take(&mut heartbeat.gossip);
            *heartbeat = Heartbeat { gossip, reads_extensions: true, ..Heartbeat::default() };
        }
    }
}

/// What the sender thinks of another node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gossip {
    pub id: NodeId,
    pub address: Address,
    pub ping_sent_s: u32,
    pub pong_received_s: u32,
    pub is_replica: bool,
    pub liveness: Liveness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    /// One node's opinion: `fail?`.
    Suspected,
    /// The opinion of most masters: `fail`.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Publication {
    pub is_sharded: bool,
    pub channel: Vec<u8>,
    pub payload: Vec<u8>,
}

impl Body {
    /// The number of the message's type.
    pub fn kind(&self) -> u16 {
        match self {
            Self::Heartbeat(Beat::Ping, _) => kind::PING,
            Self::Heartbeat(Beat::Pong, _) => kind::PONG,
            Self::Heartbeat(Beat::Meet, _) => kind::MEET,
            Self::Fail(_) => kind::FAIL,
            Self::Publish(Publication { is_sharded: false, .. }) => kind::PUBLISH,
            Self::Publish(_) => kind::SHARD_PUBLISH,
            Self::VoteRequest { .. } => kind::VOTE_REQUEST,
            Self::Vote => kind::VOTE,
            Self::Update { .. } => kind::UPDATE,
            Self::PauseRequest => kind::PAUSE_REQUEST,
            Self::Proof(ProofStep::Challenge(_)) => kind::CHALLENGE,
            Self::Proof(ProofStep::Proof(_)) => kind::PROOF,
            Self::Proof(ProofStep::Verdict { .. }) => kind::VERDICT,
            Self::LedgerSaved(_) => kind::LEDGER_SAVED,
            Self::TakeOver => kind::TAKE_OVER,
            Self::CannotTakeOver => kind::CANNOT_TAKE_OVER,
            Self::Roster(..) => kind::MODULE,
            Self::Other(kind) => *kind,
        }
    }
}
