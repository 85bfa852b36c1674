//! `nodes.conf` and CLUSTER NODES, in Redis's format. Each node has a line:
//!
//! ```text
//! id ip:port@bus-port,hostname,key=value… flags master ping-sent pong-received epoch link slots…
//! ```
//!
//! The file ends with `vars currentEpoch N lastVoteEpoch N`. A node that has kept a ledger adds
//! `ledger N`, which Redis and Valkey skip.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::ops::RangeInclusive;

use fastrand::Rng;

use super::handover::Handover;
use super::wire::{Liveness, is_plain_name};
use super::{Address, BUS_PORT_OFFSET, Member, Members, Node, NodeId, Role, SLOT_COUNT, Settings};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("line {line} has {problem}")]
    Line { line: usize, problem: &'static str },
    #[error("no node has the flag `myself`")]
    NoMyself,
    #[error("it gives slot {0} to two nodes")]
    SharedSlot(u16),
    #[error("it refers to node {0}, which it does not describe")]
    UnknownNode(NodeId),
}

impl Node {
    /// A member's line of CLUSTER NODES, without its end.
    pub fn describe(&self, member: &Member) -> String {
        self.describe_to(member, self.settings.uses_tls)
    }

    /// The same, with the port for a client that does or does not use TLS.
    pub fn describe_to(&self, member: &Member, is_tls: bool) -> String {
        let hostname = &member.hostname;
        let names = if hostname.is_empty() { String::new() } else { format!(",{hostname}") };
        let write = |out: &mut fmt::Formatter| {
            self.write_line(member, is_tls, &names, out)?;
            write!(out, "{}", member.slots)?;
            self.write_marks(member, out)
        };
        fmt::from_fn(write).to_string()
    }

    fn port_for(&self, Member { address, .. }: &Member, is_tls: bool) -> u16 {
        if is_tls == self.settings.uses_tls { address.port } else { address.other_port }
    }

    pub(super) fn file_text(&self) -> String {
        let write = |out: &mut fmt::Formatter| {
            for member in self.members.iter().filter(|member| !member.is_in_handshake()) {
                let mut names = format!(",{}", member.hostname);
                if !member.nodename.is_empty() {
                    write!(names, ",nodename={}", member.nodename)?;
                }
                let tls_port = self.port_for(member, true);
                write!(names, ",tls-port={tls_port},shard-id={}", member.shard)?;
                self.write_line(member, false, &names, out)?;
                write!(out, "{}", self.public_slots(member))?;
                if member.is_master() {
                    self.write_marks(member, out)?;
                }
                out.write_char('\n')?;
            }
            let current = self.current_epoch;
            let last_vote = self.last_vote_epoch;
            write!(out, "vars currentEpoch {current} lastVoteEpoch {last_vote}")?;
            match self.ledger.confirmed {
                0 => writeln!(out),
                serial => writeln!(out, " ledger {serial}"),
            }
        };
        fmt::from_fn(write).to_string()
    }

    /// All of a member's line that comes before its slots.
    fn write_line(
        &self,
        member: &Member,
        is_tls: bool,
        names: &str,
        out: &mut fmt::Formatter,
    ) -> fmt::Result {
        let is_me = member.id == self.id;
        let Address { ip, bus_port, .. } = &member.address;
        let port = self.port_for(member, is_tls);
        let flags = [
            ("myself", is_me),
            ("master", member.is_master() && !member.is_in_handshake()),
            ("slave", !member.is_master()),
            ("fail?", member.liveness == Liveness::Suspected),
            ("fail", member.has_failed()),
            ("handshake", member.is_in_handshake()),
            ("noaddr", !is_me && !member.address.is_known()),
            ("nofailover", member.no_failover),
        ];
        let flags: Vec<_> = flags.iter().filter(|(_, is_set)| *is_set).map(|flag| flag.0).collect();
        write!(
            out,
            "{} {ip}:{port}@{bus_port}{names} {} {} {} {} {} {}",
            member.id,
            flags.join(","),
            member.master().as_ref().map_or("-", NodeId::as_str),
            member.ping_sent_ms,
            member.pong_received_ms,
            self.leader_of(member).config_epoch,
            if is_me || member.outbound.is_some() { "connected" } else { "disconnected" },
        )
    }

    fn write_marks(&self, member: &Member, out: &mut fmt::Formatter) -> fmt::Result {
        if member.id == self.id {
            self.marks
                .migrating
                .iter()
                .try_for_each(|(slot, id)| write!(out, " [{slot}->-{id}]"))?;
            self.marks
                .importing
                .iter()
                .try_for_each(|(slot, id)| write!(out, " [{slot}-<-{id}]"))?;
        }
        Ok(())
    }

    /// The node that a `nodes.conf` describes. Report its data with [`Node::data_loaded`].
    pub fn restore(
        text: &str,
        settings: Settings,
        seed: u64,
        now_ms: u64,
    ) -> Result<Self, FileError> {
        let mut file = File { uses_tls: settings.uses_tls, ..File::default() };
        for (line, content) in (1..).zip(text.lines()) {
            file.read_line(content).map_err(|problem| FileError::Line { line, problem })?;
        }
        let id = file.myself.ok_or(FileError::NoMyself)?;
        file.check()?;
        let mut node = Self::with_members(id, file.members, settings, Rng::with_seed(seed), now_ms);
        let greatest_epoch = node.members.iter().map(|member| member.config_epoch).max();
        node.current_epoch = file.current_epoch.max(greatest_epoch.unwrap_or(0));
        node.last_vote_epoch = file.last_vote_epoch;
        node.marks.migrating = file.migrating;
        node.marks.importing = file.importing;
        node.restore_ledger_serial(file.ledger_serial);
        for member in node.members.iter_mut().filter(|member| member.has_failed()) {
            member.failed_ms = now_ms;
        }
        for replica in node.members.ids_where(|member| member.master().is_some()) {
            let master = node.leader_of(&node.members[replica]).id;
            node.members[master].wants_replicas = true;
            node.members[replica].shard = node.members[master].shard;
        }
        if node.me().role == Role::Replica(None) {
            node.me_mut().role = Role::Master;
        }
        if node.me().is_voter() && node.candidates_for(id).next().is_some() {
            node.handover = Some(Handover::Undecided);
        }
        node.deferred_claims = Some(BTreeMap::new());
        node.delay_rejoining();
        Ok(node)
    }
}

type Problem = &'static str;

#[derive(Default)]
struct File {
    uses_tls: bool,
    myself: Option<NodeId>,
    members: Members,
    current_epoch: u64,
    last_vote_epoch: u64,
    ledger_serial: u64,
    migrating: BTreeMap<u16, NodeId>,
    importing: BTreeMap<u16, NodeId>,
}

impl File {
    fn read_line(&mut self, line: &str) -> Result<(), Problem> {
        match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            [] => Ok(()),
            ["vars", ref pairs @ ..] => {
                pairs.chunks(2).try_for_each(|pair| self.read_variable(pair))
            }
            [id, address, flags, master, _, _, epoch, _, ref slots @ ..] => {
                let mut member = read_address(read_id(id)?, address, self.uses_tls)?;
                let master = Some(master).filter(|&word| word != "-").map(read_id).transpose()?;
                flags.split(',').try_for_each(|flag| self.read_flag(flag, master, &mut member))?;
                let (marks, runs): (Vec<&str>, Vec<&str>) =
                    slots.iter().partition(|word| word.starts_with('['));
                marks.into_iter().try_for_each(|mark| self.read_mark(mark))?;
                // A replica's line has its master's epoch, and no slots that count.
                if member.is_master() {
                    member.config_epoch = epoch.parse().map_err(|_| "an invalid epoch")?;
                    member.slots = runs.into_iter().map(read_run).collect::<Result<_, _>>()?;
                }
                self.members.insert(member).then_some(()).ok_or("a node that is listed twice")
            }
            _ => Err("too few fields"),
        }
    }

    fn read_variable(&mut self, pair: &[&str]) -> Result<(), Problem> {
        let (variable, value) = match pair {
            ["currentEpoch", value] => (&mut self.current_epoch, value),
            ["lastVoteEpoch", value] => (&mut self.last_vote_epoch, value),
            ["ledger", value] => (&mut self.ledger_serial, value),
            [_, _] => return Ok(()),
            _ => return Err("a variable without a value"),
        };
        value.parse().map(|epoch| *variable = epoch).map_err(|_| "an invalid epoch")
    }

    fn read_flag(
        &mut self,
        flag: &str,
        master: Option<NodeId>,
        member: &mut Member,
    ) -> Result<(), Problem> {
        match flag {
            "myself" if self.myself.is_some() => return Err("a second `myself`"),
            "myself" => self.myself = Some(member.id),
            "slave" if master == Some(member.id) => return Err("a replica of itself"),
            "slave" => member.role = Role::Replica(master),
            "fail" => member.liveness = Liveness::Failed,
            "noaddr" if member.hostname.is_empty() => member.address = Address::default(),
            "noaddr" => member.address.ip.clear(),
            "nofailover" => member.no_failover = true,
            "master" | "fail?" | "handshake" | "noflags" => {}
            _ => return Err("an unknown flag"),
        }
        Ok(())
    }

    fn read_mark(&mut self, word: &str) -> Result<(), Problem> {
        let mark = word.trim_matches(['[', ']']);
        let (marks, (slot, id)) = match (mark.split_once("->-"), mark.split_once("-<-")) {
            (Some(parts), _) => (&mut self.migrating, parts),
            (_, Some(parts)) => (&mut self.importing, parts),
            _ => return Err("an invalid slot"),
        };
        marks.insert(read_slot(slot)?, read_id(id)?);
        Ok(())
    }

    fn check(&self) -> Result<(), FileError> {
        let masters = self.members.iter().filter_map(Member::master);
        let partners = self.migrating.values().chain(self.importing.values()).copied();
        if let Some(id) = masters.chain(partners).find(|id| self.members.get(*id).is_none()) {
            return Err(FileError::UnknownNode(id));
        }
        let mut runs: Vec<_> = self.members.iter().flat_map(|member| member.slots.runs()).collect();
        runs.sort_unstable_by_key(|run| *run.start());
        let overlap = runs.windows(2).find(|pair| pair[1].start() <= pair[0].end());
        overlap.map_or(Ok(()), |pair| Err(FileError::SharedSlot(*pair[1].start())))
    }
}

fn read_id(word: &str) -> Result<NodeId, Problem> {
    NodeId::parse(word.as_bytes()).ok_or("an invalid node id")
}

fn read_slot(word: &str) -> Result<u16, Problem> {
    word.parse().ok().filter(|&slot| usize::from(slot) < SLOT_COUNT).ok_or("an invalid slot")
}

pub(super) fn read_run(word: &str) -> Result<RangeInclusive<u16>, Problem> {
    let (first, last) = word.split_once('-').unwrap_or((word, word));
    Some(read_slot(first)?..=read_slot(last)?)
        .filter(|run| !run.is_empty())
        .ok_or("an invalid slot")
}

/// The port after the IP is of the kind that no field names or, without such fields, of the bus's.
fn read_address(id: NodeId, word: &str, uses_tls: bool) -> Result<Member, Problem> {
    let read_port = |word: &str| word.parse::<u16>().map_err(|_| "an invalid port");
    let mut fields = word.split(',');
    let (ip, ports) = fields.next().and_then(|text| text.rsplit_once(':')).ok_or("no address")?;
    if !is_plain_name(ip.as_bytes()) {
        return Err("an invalid address");
    }
    let (port, bus_port) = match ports.split_once('@') {
        Some((port, bus_port)) => (read_port(port)?, read_port(bus_port)?),
        None => (read_port(ports)?, read_port(ports)?.saturating_add(BUS_PORT_OFFSET)),
    };
    let mut member = Member::new(id, id, Address { ip: ip.into(), port, other_port: 0, bus_port });
    let mut plain = None;
    let mut tls = None;
    member.hostname = fields.next().unwrap_or_default().into();
    for field in fields {
        match field.split_once('=').ok_or("a field without a value")? {
            ("shard-id", shard) => member.shard = read_id(shard)?,
            ("nodename", name) => member.nodename = name.into(),
            ("tcp-port", port) => plain = Some(read_port(port)?),
            ("tls-port", port) => tls = Some(read_port(port)?),
            _ => {}
        }
    }
    if plain.or(tls).is_some() {
        let address = &mut member.address;
        address.port = plain.unwrap_or(port);
        address.other_port = tls.unwrap_or(port);
        if uses_tls {
            address.swap_ports();
        }
    }
    Ok(member)
}
