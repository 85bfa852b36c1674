//! Messages to bytes.

use super::{
    Body, EXTENSION_HEADER_BYTES, Gossip, Header, Heartbeat, IP_BYTES, Liveness, MODULE_ID,
    Message, ProofStep, SIGNATURE, SPARE_BYTES, VERSION, extension, message_flag, node_flag,
    pinion_flag,
};
use crate::node::NodeId;

const LENGTH_AT: usize = 4;
const EXTENSION_COUNT_AT: usize = 2214;

impl Message {
    /// Appends the message to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let start = out.len();
        self.write_header(out);
        match &self.body {
            Body::Heartbeat(_, heartbeat) => {
                heartbeat.gossip.iter().for_each(|gossip| write_gossip(gossip, out));
                let count =
                    if heartbeat.reads_extensions { write_extensions(heartbeat, out) } else { 0 };
                out[start + EXTENSION_COUNT_AT..][..2].copy_from_slice(&count.to_be_bytes());
            }
            Body::Fail(id) => out.extend(id.as_bytes()),
            Body::Publish(publication) => {
                let parts = [&publication.channel, &publication.payload];
                parts.iter().for_each(|part| out.extend((part.len() as u32).to_be_bytes()));
                parts.iter().for_each(|part| out.extend_from_slice(part));
            }
            Body::Update { owner, config_epoch, slots } => {
                out.extend(config_epoch.to_be_bytes());
                out.extend(owner.as_bytes());
                out.extend_from_slice(&slots.to_bitmap());
            }
            Body::Proof(ProofStep::Challenge(nonce)) => out.extend(nonce),
            Body::Proof(ProofStep::Proof(proofs)) => out.extend(proofs.as_flattened()),
            Body::Proof(ProofStep::Verdict { is_accepted }) => out.push(u8::from(*is_accepted)),
            Body::LedgerSaved(serial) => out.extend(serial.to_be_bytes()),
            Body::Roster(kind, text) => {
                out.extend(MODULE_ID.to_be_bytes());
                out.extend((text.len() as u32).to_be_bytes());
                out.push(*kind as u8);
                out.extend(text.as_bytes());
            }
            Body::VoteRequest { .. }
            | Body::Vote
            | Body::PauseRequest
            | Body::TakeOver
            | Body::CannotTakeOver
            | Body::Other(_) => {}
        }
        let length = (out.len() - start) as u32;
        out[start + LENGTH_AT..][..4].copy_from_slice(&length.to_be_bytes());
    }

    fn write_header(&self, out: &mut Vec<u8>) {
        let header = &self.header;
        let (gossip_count, body_flag) = match &self.body {
            Body::Heartbeat(_, beat) => {
                let flag = if beat.reads_extensions { message_flag::EXTENSIONS } else { 0 };
                (beat.gossip.len() as u16, flag)
            }
            Body::VoteRequest { is_forced: true } => (0, message_flag::FORCED),
            _ => (0, 0),
        };
        out.extend(SIGNATURE);
        out.extend([0; 4]);
        write_shorts([VERSION, header.address.port, self.body.kind(), gossip_count], out);
        for number in [header.current_epoch, header.config_epoch, header.offset] {
            out.extend(number.to_be_bytes());
        }
        out.extend(header.sender.as_bytes());
        out.extend_from_slice(&header.slots.to_bitmap());
        out.extend(header.master.as_ref().map_or(&[0; NodeId::LEN], NodeId::as_bytes));
        write_ip(&header.address.ip, out);
        write_shorts([0], out);
        out.extend(header.tenure.term.to_be_bytes());
        out.push(header.tenure.members);
        out.extend([0; SPARE_BYTES]);
        write_shorts(
            [header.address.other_port, header.address.bus_port, sender_flags(header)],
            out,
        );
        let paused = if header.is_paused { message_flag::PAUSED } else { 0 };
        out.extend([u8::from(header.is_down), body_flag | paused, 0, pinion_flags(header)]);
    }
}

fn pinion_flags(header: &Header) -> u8 {
    let flags = [
        (pinion_flag::PINION, header.is_pinion),
        (pinion_flag::STOPPING, header.is_stopping),
        (pinion_flag::UNSETTLED, header.is_unsettled),
        (pinion_flag::OUTSIDER, header.tenure.is_outsider),
        (pinion_flag::IN_OFFICE, header.tenure.is_in_office),
    ];
    flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).sum()
}

fn role_flag(is_replica: bool) -> u16 {
    if is_replica { node_flag::REPLICA } else { node_flag::MASTER }
}

fn sender_flags(header: &Header) -> u16 {
    let no_failover = if header.no_failover { node_flag::NO_FAILOVER } else { 0 };
    node_flag::MYSELF | role_flag(header.master.is_some()) | no_failover
}

fn write_shorts<const N: usize>(numbers: [u16; N], out: &mut Vec<u8>) {
    out.extend_from_slice(numbers.map(u16::to_be_bytes).as_flattened());
}

fn write_ip(ip: &str, out: &mut Vec<u8>) {
    let end = out.len() + IP_BYTES;
    out.extend_from_slice(&ip.as_bytes()[..ip.len().min(IP_BYTES - 1)]);
    out.resize(end, 0);
}

fn write_gossip(gossip: &Gossip, out: &mut Vec<u8>) {
    let liveness = match gossip.liveness {
        Liveness::Alive => 0,
        Liveness::Suspected => node_flag::SUSPECTED,
        Liveness::Failed => node_flag::FAILED,
    };
    let no_address = if gossip.address.is_known() { 0 } else { node_flag::NO_ADDRESS };
    let flags = role_flag(gossip.is_replica) | liveness | no_address;
    out.extend(gossip.id.as_bytes());
    out.extend(gossip.ping_sent_s.to_be_bytes());
    out.extend(gossip.pong_received_s.to_be_bytes());
    let address = &gossip.address;
    write_ip(&address.ip, out);
    write_shorts([address.port, address.bus_port, flags, address.other_port, 0], out);
}

/// Returns how many it wrote.
fn write_extensions(heartbeat: &Heartbeat, out: &mut Vec<u8>) -> u16 {
    let mut count = 0;
    let mut write = |kind: u16, parts: &[&[u8]]| {
        let content: usize = parts.iter().map(|part| part.len()).sum();
        let length = EXTENSION_HEADER_BYTES + content.next_multiple_of(8);
        let end = out.len() + length;
        out.extend((length as u32).to_be_bytes());
        write_shorts([kind, 0], out);
        parts.iter().for_each(|part| out.extend_from_slice(part));
        out.resize(end, 0);
        count += 1;
    };
    for (kind, name) in
        [(extension::HOSTNAME, &heartbeat.hostname), (extension::NODENAME, &heartbeat.nodename)]
    {
        if !name.is_empty() {
            write(kind, &[name.as_bytes(), &[0]]);
        }
    }
    for (id, seconds) in &heartbeat.forgotten {
        write(extension::FORGOTTEN, &[id.as_bytes(), &seconds.to_be_bytes()]);
    }
    if let Some(shard) = &heartbeat.shard {
        write(extension::SHARD, &[shard.as_bytes()]);
    }
    count
}
