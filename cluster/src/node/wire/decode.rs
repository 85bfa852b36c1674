//! Bytes to messages. A message is checked whole before any of it is believed.

use super::{
    Beat, Body, EXTENSION_HEADER_BYTES, Gossip, HEADER_BYTES, Header, Heartbeat, IP_BYTES,
    Liveness, MAX_CONTROL_BYTES, MAX_PROOFS, MAX_PUBLICATION_BYTES, MODULE_ID, Message, ProofStep,
    Publication, RosterKind, SIGNATURE, SPARE_BYTES, Tenure, VERSION, extension, kind,
    message_flag, node_flag, pinion_flag,
};
use crate::node::{Address, NodeId, Ranges};

const MAX_NAME_BYTES: usize = 256;
/// The start of a header, up to and including the type.
const PREFIX_BYTES: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it is not a message of the cluster bus")]
    Signature,
    #[error("its protocol version is {0}")]
    Version(u16),
    #[error("its length does not fit its content")]
    Length,
    #[error("it has an invalid node id")]
    Id,
    #[error("it has an invalid address")]
    Address,
}

/// The length of the message at the start of `input`, once enough has arrived to tell.
pub fn frame_len(input: &[u8]) -> Result<Option<usize>, Malformed> {
    if !SIGNATURE.starts_with(&input[..input.len().min(SIGNATURE.len())]) {
        return Err(Malformed::Signature);
    }
    let Some(prefix) = input.get(SIGNATURE.len()..PREFIX_BYTES) else { return Ok(None) };
    let mut prefix = Reader(prefix);
    let length = prefix.u32()? as usize;
    let version = prefix.u16()?;
    let _port = prefix.u16()?;
    let limit = match prefix.u16()? {
        kind::PUBLISH | kind::SHARD_PUBLISH => HEADER_BYTES + 8 + MAX_PUBLICATION_BYTES,
        _ => MAX_CONTROL_BYTES,
    };
    if version != VERSION {
        return Err(Malformed::Version(version));
    }
    (HEADER_BYTES..=limit).contains(&length).then_some(Some(length)).ok_or(Malformed::Length)
}

impl Message {
    /// Reads exactly one message.
    pub fn decode(frame: &[u8]) -> Result<Self, Malformed> {
        if frame_len(frame)? != Some(frame.len()) {
            return Err(Malformed::Length);
        }
        let mut input = Reader(frame);
        let (header, shape) = input.header()?;
        let body = input.body(shape)?;
        input.0.is_empty().then_some(Self { header, body }).ok_or(Malformed::Length)
    }
}

/// What the header says about the body.
#[derive(Clone, Copy)]
struct Shape {
    kind: u16,
    gossip_count: u16,
    extension_count: u16,
    flags: u8,
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed::Length)
    }

    fn array<const N: usize>(&mut self) -> Result<&'a [u8; N], Malformed> {
        self.bytes(N)?.try_into().map_err(|_| Malformed::Length)
    }

    fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().copied().map(u16::from_be_bytes)
    }

    fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().copied().map(u32::from_be_bytes)
    }

    fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().copied().map(u64::from_be_bytes)
    }

    fn id(&mut self) -> Result<NodeId, Malformed> {
        NodeId::parse(self.bytes(NodeId::LEN)?).ok_or(Malformed::Id)
    }

    fn optional_id(&mut self) -> Result<Option<NodeId>, Malformed> {
        match self.bytes(NodeId::LEN)? {
            bytes if bytes == [0; NodeId::LEN] => Ok(None),
            bytes => NodeId::parse(bytes).map(Some).ok_or(Malformed::Id),
        }
    }

    fn ip(&mut self) -> Result<String, Malformed> {
        name(self.bytes(IP_BYTES)?).ok_or(Malformed::Address)
    }

    fn slots(&mut self) -> Result<Ranges, Malformed> {
        self.array().map(Ranges::from_bitmap)
    }

    fn header(&mut self) -> Result<(Header, Shape), Malformed> {
        self.bytes(10)?;
        let port = self.u16()?;
        let kind = self.u16()?;
        let gossip_count = self.u16()?;
        let current_epoch = self.u64()?;
        let config_epoch = self.u64()?;
        let offset = self.u64()?;
        let sender = self.id()?;
        let slots = self.slots()?;
        let master = self.optional_id()?;
        let ip = self.ip()?;
        let extension_count = self.u16()?;
        let term = self.u64()?;
        let &[members] = self.array()?;
        self.bytes(SPARE_BYTES)?;
        let other_port = self.u16()?;
        let bus_port = self.u16()?;
        let node_flags = self.u16()?;
        let &[state, flags, _, make] = self.array()?;
        if master == Some(sender) {
            return Err(Malformed::Id);
        }
        let is_pinion = make & pinion_flag::PINION != 0;
        let has = |flag| is_pinion && make & flag != 0;
        let tenure = Tenure {
            term,
            is_in_office: has(pinion_flag::IN_OFFICE),
            is_outsider: has(pinion_flag::OUTSIDER),
            members,
        };
        let header = Header {
            sender,
            address: Address { ip, port, other_port, bus_port },
            master,
            current_epoch,
            config_epoch,
            offset,
            slots,
            no_failover: node_flags & node_flag::NO_FAILOVER != 0,
            is_down: state != 0,
            is_paused: flags & message_flag::PAUSED != 0,
            is_pinion,
            is_stopping: has(pinion_flag::STOPPING),
            is_unsettled: has(pinion_flag::UNSETTLED),
            tenure: if is_pinion { tenure } else { Tenure::default() },
        };
        Ok((header, Shape { kind, gossip_count, extension_count, flags }))
    }

    fn body(&mut self, shape: Shape) -> Result<Body, Malformed> {
        Ok(match shape.kind {
            kind::PING => Body::Heartbeat(Beat::Ping, self.heartbeat(shape)?),
            kind::PONG => Body::Heartbeat(Beat::Pong, self.heartbeat(shape)?),
            kind::MEET => Body::Heartbeat(Beat::Meet, self.heartbeat(shape)?),
            kind::FAIL => Body::Fail(self.id()?),
            kind::PUBLISH | kind::SHARD_PUBLISH => {
                let channel_len = self.u32()? as usize;
                let payload_len = self.u32()? as usize;
                Body::Publish(Publication {
                    is_sharded: shape.kind == kind::SHARD_PUBLISH,
                    channel: self.bytes(channel_len)?.to_vec(),
                    payload: self.bytes(payload_len)?.to_vec(),
                })
            }
            kind::VOTE_REQUEST => {
                Body::VoteRequest { is_forced: shape.flags & message_flag::FORCED != 0 }
            }
            kind::VOTE => Body::Vote,
            kind::UPDATE => {
                Body::Update { config_epoch: self.u64()?, owner: self.id()?, slots: self.slots()? }
            }
            kind::PAUSE_REQUEST => Body::PauseRequest,
            kind::CHALLENGE => Body::Proof(ProofStep::Challenge(*self.array()?)),
            kind::PROOF => {
                // Any more are left over, which makes the message malformed.
                let proofs = std::iter::from_fn(|| self.array().ok().copied()).take(MAX_PROOFS);
                Body::Proof(ProofStep::Proof(proofs.collect()))
            }
            kind::VERDICT => Body::Proof(ProofStep::Verdict { is_accepted: self.array()? == &[1] }),
            kind::LEDGER_SAVED => Body::LedgerSaved(self.u64()?),
            kind::TAKE_OVER => Body::TakeOver,
            kind::CANNOT_TAKE_OVER => Body::CannotTakeOver,
            kind::MODULE => self.roster_message().unwrap_or_else(|| self.skip(kind::MODULE)),
            other => self.skip(other),
        })
    }

    /// `None` for another module's message, or one of a type that is not known.
    fn roster_message(&mut self) -> Option<Body> {
        self.u64().ok().filter(|&module| module == MODULE_ID)?;
        let len = self.u32().ok()? as usize;
        let &[kind] = self.array().ok()?;
        let text = str::from_utf8(self.bytes(len).ok()?).ok()?;
        Some(Body::Roster(*RosterKind::ALL.get(usize::from(kind))?, text.into()))
    }

    fn skip(&mut self, kind: u16) -> Body {
        self.0 = &[];
        Body::Other(kind)
    }

    fn heartbeat(&mut self, shape: Shape) -> Result<Heartbeat, Malformed> {
        let gossip = (0..shape.gossip_count).map(|_| self.gossip()).collect::<Result<_, _>>()?;
        let reads_extensions = shape.flags & message_flag::EXTENSIONS != 0;
        let mut heartbeat = Heartbeat { gossip, reads_extensions, ..Heartbeat::default() };
        if reads_extensions {
            (0..shape.extension_count).try_for_each(|_| self.extension(&mut heartbeat))?;
        }
        Ok(heartbeat)
    }

    fn gossip(&mut self) -> Result<Gossip, Malformed> {
        let id = self.id()?;
        let ping_sent_s = self.u32()?;
        let pong_received_s = self.u32()?;
        let ip = self.ip()?;
        let port = self.u16()?;
        let bus_port = self.u16()?;
        let flags = self.u16()?;
        let other_port = self.u16()?;
        let _unused = self.u16()?;
        let address = Address { ip, port, other_port, bus_port };
        let has = |flag| flags & flag != 0;
        Ok(Gossip {
            id,
            address: if has(node_flag::NO_ADDRESS) { Address::default() } else { address },
            ping_sent_s,
            pong_received_s,
            is_replica: has(node_flag::REPLICA),
            liveness: match (has(node_flag::FAILED), has(node_flag::SUSPECTED)) {
                (true, _) => Liveness::Failed,
                (false, true) => Liveness::Suspected,
                (false, false) => Liveness::Alive,
            },
        })
    }

    fn extension(&mut self, heartbeat: &mut Heartbeat) -> Result<(), Malformed> {
        let length = self.u32()? as usize;
        let kind = self.u16()?;
        let _unused = self.u16()?;
        let content_len = length.checked_sub(EXTENSION_HEADER_BYTES).filter(|len| len % 8 == 0);
        let mut content = Reader(self.bytes(content_len.ok_or(Malformed::Length)?)?);
        match kind {
            // Peers allow names that would break a line of `nodes.conf`. Such a node goes unnamed.
            extension::HOSTNAME => heartbeat.hostname = name(content.0).unwrap_or_default(),
            extension::NODENAME => heartbeat.nodename = name(content.0).unwrap_or_default(),
            extension::FORGOTTEN => heartbeat.forgotten.push((content.id()?, content.u64()?)),
            extension::SHARD => heartbeat.shard = Some(content.id()?),
            _ => {}
        }
        Ok(())
    }
}

/// The text before the first zero, if it can be an address or a host's name.
fn name(field: &[u8]) -> Option<String> {
    let text = &field[..field.iter().take(MAX_NAME_BYTES + 1).position(|&byte| byte == 0)?];
    is_plain_name(text).then(|| String::from_utf8_lossy(text).into_owned())
}

/// A message whose addresses have other characters is malformed.
pub fn is_plain_name(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_:%".contains(byte))
}
