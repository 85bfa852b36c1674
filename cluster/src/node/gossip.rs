//! Heartbeats, and what they tell of third nodes.
//!
//! Every heartbeat repeats all that its sender claims, so a lost one is made up for by the next. It also
//! tells of a sample of the other nodes and of every suspect, which is how members are discovered and
//! failure reports reach a majority without each node pinging all others often.

use super::state::TICK_MS;
use super::wire::{Beat, Body, Gossip, Heartbeat, Liveness};
use super::{Member, Node, NodeId};

/// A heartbeat tells of a tenth of the nodes, and of at least this many.
const MIN_GOSSIP: usize = 3;
/// Keeps the counts within a header's 16 bits.
const MAX_ENTRIES: usize = 16_384;
/// In a cluster of more nodes than this, another node's recent pong saves a ping.
const MAX_NODES_PINGED_DIRECTLY: usize = 32;
const MIN_PINGS_PER_TICK: usize = 8;
const ECHO_DELAY_MS: u64 = 1000;
const MAX_CLOCK_LEAD_MS: u64 = 500;
/// Each second the quietest of this many random nodes is pinged.
const PING_SAMPLE: usize = 5;

impl Node {
    pub(super) fn heartbeat(&mut self, beat: Beat) -> Body {
        let all = self.members.all();
        let (before, after) = all.split_at(self.rng.usize(..all.len()));
        let peers = after.iter().chain(before).filter(|m| m.id != self.id && !m.is_in_handshake());
        let suspects = peers.clone().filter(|member| member.liveness == Liveness::Suspected);
        let sample = peers.filter(|member| match member.liveness {
            Liveness::Alive => member.outbound.is_some(),
            Liveness::Suspected => false,
            Liveness::Failed => member.outbound.is_some() || member.is_voter(),
        });
        let told = suspects.chain(sample.take(MIN_GOSSIP.max(all.len() / 10)));
        let seconds_left = |until_ms: &u64| until_ms.saturating_sub(self.now_ms) / 1000;
        let forgotten = self.blacklist.iter().map(|(id, until_ms)| (*id, seconds_left(until_ms)));
        let heartbeat = Heartbeat {
            gossip: told.take(MAX_ENTRIES).map(gossip_about).collect(),
            reads_extensions: true,
            hostname: self.settings.hostname.clone(),
            nodename: self.settings.nodename.clone(),
            shard: Some(self.me().shard),
            forgotten: forgotten.filter(|(_, seconds)| *seconds > 0).take(MAX_ENTRIES).collect(),
        };
        Body::Heartbeat(beat, heartbeat)
    }

    pub(super) fn ping(&mut self, id: NodeId, beat: Beat) {
        let Some(link) = self.members[id].outbound else { return };
        self.members[id].expect_answer(self.now_ms);
        if self.me().is_master() {
            self.members[id].imports_at_ping = self.marks.imports_from(id);
        }
        let ping = self.heartbeat(beat);
        self.send(link, self.message(ping));
    }

    pub(super) fn ping_unless_awaited(&mut self, id: NodeId) {
        if may_be_pinged(&self.members[id]) {
            self.ping(id, Beat::Ping);
        }
    }

    /// Tells every peer of this node's state, without waiting for their turn.
    pub(super) fn announce(&mut self) {
        self.announce_where(|_| true);
        self.echo_ms = Some(self.now_ms + ECHO_DELAY_MS);
        self.owes_announcement = false;
    }

    /// An older heartbeat on a peer's other link may have arrived after the announcement, and in a
    /// large cluster the next one can be minutes away.
    pub(super) fn repeat_announcement(&mut self) {
        if self.owes_announcement {
            self.announce();
        } else if self.echo_ms.take_if(|echo_ms| *echo_ms <= self.now_ms).is_some() {
            self.announce_where(|_| true);
        }
    }

    pub(super) fn announce_where(&mut self, wanted: impl Fn(&Member) -> bool) {
        let pong = self.heartbeat(Beat::Pong);
        self.send_where(pong, wanted);
    }

    pub(super) fn send_pings(&mut self) {
        let due_ms = self.now_ms.saturating_sub(self.settings.ping_interval_ms);
        let due = self.members.ids_where(|m| may_be_pinged(m) && m.pong_received_ms < due_ms);
        // Twice the rate that reaches everyone in time. The gossip in the first answers to a burst
        // makes most of the rest needless.
        let ticks = (self.settings.ping_interval_ms / TICK_MS).max(1) as usize;
        let limit = MIN_PINGS_PER_TICK.max(2 * self.members.all().len() / ticks);
        due.into_iter().take(limit).for_each(|id| self.ping(id, Beat::Ping));
    }

    /// Keeps news moving when the node timeout is long.
    pub(super) fn ping_a_quiet_member(&mut self) {
        let all = self.members.all();
        let sample = (0..PING_SAMPLE).map(|_| &all[self.rng.usize(..all.len())]);
        let quietest = sample.filter(|m| may_be_pinged(m)).min_by_key(|m| m.pong_received_ms);
        if let Some(id) = quietest.map(|member| member.id) {
            self.ping(id, Beat::Ping);
        }
    }

    pub(super) fn hear_gossip(&mut self, sender: NodeId, entries: &[Gossip]) {
        let is_from_voter = self.members[sender].is_voter();
        let trusts_pongs = self.members.all().len() > MAX_NODES_PINGED_DIRECTLY;
        for gossip in entries {
            let Some(member) = self.members.get_mut(gossip.id) else {
                self.discover(gossip);
                continue;
            };
            if gossip.id == self.id || gossip.id == sender {
                continue;
            }
            let is_alive = gossip.liveness == Liveness::Alive;
            if is_from_voter {
                member.note_report(sender, (!is_alive).then_some(self.now_ms));
            }
            if !is_alive {
                self.fail_if_agreed(gossip.id);
            } else if !member.is_alive() && gossip.address.is_known() {
                self.move_member(gossip.id, gossip.address.clone());
            } else if trusts_pongs && member.ping_sent_ms == 0 && member.reports.is_empty() {
                let pong_ms = u64::from(gossip.pong_received_s) * 1000;
                if pong_ms <= self.now_ms + MAX_CLOCK_LEAD_MS {
                    member.pong_received_ms = member.pong_received_ms.max(pong_ms);
                }
            }
        }
    }
}

fn may_be_pinged(member: &Member) -> bool {
    member.outbound.is_some() && member.ping_sent_ms == 0
}

fn gossip_about(member: &Member) -> Gossip {
    Gossip {
        id: member.id,
        address: member.address.clone(),
        ping_sent_s: (member.ping_sent_ms / 1000) as u32,
        pong_received_s: (member.pong_received_ms / 1000) as u32,
        is_replica: !member.is_master(),
        liveness: member.liveness,
    }
}
