//! A cluster as one node describes it in CLUSTER NODES.

use anyhow::Context;
use pinion_cluster::node::{SLOT_COUNT, SlotSet};

use crate::server::ServerUrl;

#[derive(Clone)]
pub struct Member {
    pub id: String,
    pub host: String,
    pub port: u16,
    /// The name that it announces.
    pub hostname: Option<String>,
    /// With the credentials of the node that was asked.
    pub url: ServerUrl,
    /// The id of its master, if it is a replica.
    pub master: Option<String>,
    pub slots: SlotSet,
    pub is_failing: bool,
    /// The slots that it is moving key by key. Only the node that was asked shows them.
    pub open_slots: Vec<u16>,
}

/// In the order of their addresses, without nodes that are still being met.
pub struct Topology(pub Vec<Member>);

impl Member {
    fn parse(line: &str, asked: &ServerUrl) -> Option<Self> {
        let words: Vec<_> = line.split(' ').collect();
        let [id, address, flags, master, _, _, _, _, ref ranges @ ..] = words[..] else {
            return None;
        };
        let (host, port) = address.split('@').next()?.rsplit_once(':')?;
        let mut slots = SlotSet::EMPTY;
        let mut open_slots = Vec::new();
        let port = port.parse().ok()?;
        let slot = |text: &str| text.parse().ok().filter(|&slot| usize::from(slot) < SLOT_COUNT);
        for range in ranges {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match first.strip_prefix('[') {
                Some(open) => open_slots.push(slot(open)?),
                None => (slot(first)?..=slot(last)?).for_each(|slot: u16| slots.insert(slot)),
            }
        }
        // A node that has met no other does not know its own address.
        let is_unnamed = host.is_empty() && flags.contains("myself");
        Some(Self {
            id: id.into(),
            host: host.into(),
            port,
            hostname: address.split(',').nth(1).filter(|name| !name.is_empty()).map(String::from),
            url: if is_unnamed { asked.clone() } else { asked.at(host, port) },
            master: (master != "-").then(|| master.into()),
            slots,
            is_failing: flags.split(',').any(|flag| matches!(flag, "fail" | "fail?" | "noaddr")),
            open_slots,
        })
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub fn short_id(&self) -> &str {
        self.id.get(..8).unwrap_or(&self.id)
    }
}

impl Topology {
    pub fn parse(text: &str, asked: &ServerUrl) -> anyhow::Result<Self> {
        let is_met = |line: &&str| line.split(' ').nth(2).is_none_or(|f| !f.contains("handshake"));
        let member = |line: &str| {
            Member::parse(line, asked).with_context(|| format!("{asked} lists a node as: {line}"))
        };
        let mut members =
            text.lines().filter(is_met).map(member).collect::<anyhow::Result<Vec<_>>>()?;
        members.sort_by(|a, b| (&a.host, a.port).cmp(&(&b.host, b.port)));
        Ok(Self(members))
    }

    pub fn masters(&self) -> impl Iterator<Item = &Member> {
        self.0.iter().filter(|member| member.master.is_none())
    }

    pub fn replicas_of<'a>(&'a self, master: &'a Member) -> impl Iterator<Item = &'a Member> {
        self.0.iter().filter(|member| member.master.as_ref() == Some(&master.id))
    }

    pub fn member(&self, id: &str) -> Option<&Member> {
        self.0.iter().find(|member| member.id == id)
    }

    pub fn unserved_slots(&self) -> usize {
        SLOT_COUNT.saturating_sub(self.0.iter().map(|member| member.slots.len()).sum())
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        let mut owners = self.0.iter().filter(|member| !member.slots.is_empty());
        owners.all(|owner| other.member(&owner.id).is_some_and(|same| same.slots == owner.slots))
    }
}

/// Such as `0-99 200 300-301`.
pub fn describe(slots: &SlotSet) -> String {
    const MAX_RANGES: usize = 6;
    let mut ranges = slots.ranges().map(|range| match range.into_inner() {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    });
    let mut shown: Vec<_> = ranges.by_ref().take(MAX_RANGES).collect();
    shown.extend(
        Some(ranges.count()).filter(|&more| more > 0).map(|more| format!("and {more} more")),
    );
    shown.join(" ")
}
