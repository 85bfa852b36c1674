//! Connections of the bus. A node sends on the link that it opened to each peer, and answers pings
//! on the link that they came by.
//!
//! Every message leaves through one queue, which stops at the first one that tells of a change that is
//! not yet saved. What the other end understands is learned afresh on each link, since a member may
//! come back as another program.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::wire::{Beat, Body, Digest, Header, KIND_NAMES, Message, Publication};
use super::{Address, Health, Member, Node, NodeId};

/// Messages that may wait for a save. Later ones are lost, as on a broken link.
const MAX_HELD_ACTIONS: usize = 1 << 16;
/// Messages that may wait on a new link until this node has proved itself.
const MAX_HELD_MESSAGES: usize = 1024;

/// The least time between two look-ups of one node's host name.
const LOOK_UP_PERIOD_MS: u64 = 500;

/// Never used twice by one node.
pub type LinkId = u64;

#[derive(Debug)]
pub enum Action {
    /// Report a failure with [`Node::link_closed`]. Messages follow at once.
    Connect {
        link: LinkId,
        /// An IP address, or a host name.
        ip: String,
        bus_port: u16,
    },
    Send(LinkId, Arc<Message>),
    Close(LinkId),
}

#[derive(Default)]
pub struct BusLink {
    /// Unknown for an inbound link until a member speaks on it.
    pub peer: Option<NodeId>,
    pub created_ms: u64,
    /// The IPs of the other end and of this one, if the other opened it.
    pub(super) accepted: Option<Box<(String, String)>>,
    pub(super) has_spoken: bool,
    /// Whether the other end has sent anything but the steps of a proof.
    pub(super) has_answered: bool,
    pub(super) reads_extensions: bool,
    pub(super) is_pinion: bool,
    /// The accepting end's challenge, once it has made one.
    pub(super) nonce: Option<Box<Digest>>,
    /// Whether the accepting end has accepted the dialling end's latest proof.
    pub(super) is_proven: bool,
    /// Where the other end says that it is, if it is not believed.
    pub(super) applicant: Option<Box<Address>>,
    /// Whether it was dialled by the peer's host name.
    pub(super) is_by_name: bool,
    /// Whether the other end has named its voter on it.
    pub(super) knows_voter: bool,
    /// Messages that the other end might not believe yet. `None` once it is ready for them.
    held: Option<Vec<Arc<Message>>>,
}

impl BusLink {
    pub fn is_inbound(&self) -> bool {
        self.accepted.is_some()
    }
}

/// Numbers of messages, by type.
#[derive(Default)]
pub struct Traffic {
    pub sent: [u64; KIND_NAMES.len()],
    pub received: [u64; KIND_NAMES.len()],
}

/// Messages that a test wants lost.
#[derive(Default)]
pub struct PacketFilter {
    pub kinds: Option<std::ops::RangeInclusive<u16>>,
    pub closes_link: bool,
}

#[derive(Default)]
pub(super) struct Bus {
    pub links: BTreeMap<LinkId, BusLink>,
    pub traffic: Traffic,
    pub filter: PacketFilter,
    last_link: LinkId,
    /// Each with the revision that must be saved before it is carried out.
    actions: VecDeque<(Option<u64>, Action)>,
}

impl Node {
    pub fn poll_action(&mut self) -> Option<Action> {
        let (awaited, _) = self.bus.actions.front()?;
        if awaited.is_some_and(|revision| !self.has_saved(revision)) {
            return None;
        }
        self.bus.actions.pop_front().map(|(_, action)| action)
    }

    /// Whether something should not wait for the next tick.
    pub fn has_work(&self) -> bool {
        !self.bus.actions.is_empty()
            || self.wants_save()
            || self.manual.is_some()
            || self.wants_voter_save()
    }

    fn queue(&mut self, action: Action) {
        self.bus.actions.push_back((self.awaited_revision(), action));
    }

    pub fn links(&self) -> impl Iterator<Item = (LinkId, &BusLink)> {
        self.bus.links.iter().map(|(id, link)| (*id, link))
    }

    pub(super) fn link_mut(&mut self, link: LinkId) -> &mut BusLink {
        self.bus.links.get_mut(&link).expect("the link is open")
    }

    pub fn traffic(&self) -> &Traffic {
        &self.bus.traffic
    }

    pub fn packet_filter(&mut self) -> &mut PacketFilter {
        &mut self.bus.filter
    }

    /// Takes a connection that another node opened.
    pub fn accept(&mut self, remote_ip: String, local_ip: String) -> LinkId {
        self.add_link(None, Some(Box::new((remote_ip, local_ip))))
    }

    fn add_link(
        &mut self,
        peer: Option<NodeId>,
        accepted: Option<Box<(String, String)>>,
    ) -> LinkId {
        self.bus.last_link += 1;
        let link = BusLink { peer, created_ms: self.now_ms, accepted, ..BusLink::default() };
        self.bus.links.insert(self.bus.last_link, link);
        self.bus.last_link
    }

    pub fn close_link(&mut self, link: LinkId) {
        self.link_closed(link);
        self.queue(Action::Close(link));
    }

    /// The host has lost or dropped a link.
    pub fn link_closed(&mut self, link: LinkId) {
        let peer = self.bus.links.remove(&link).and_then(|link| link.peer);
        let Some(member) = peer.and_then(|peer| self.members.get_mut(peer)) else { return };
        member.inbound.take_if(|inbound| *inbound == link);
        // The node timeout of a killed process starts now, rather than at the next ping.
        if member.outbound.take_if(|outbound| *outbound == link).is_some() {
            member.expect_answer(self.now_ms);
        }
    }

    pub(super) fn close_outbound(&mut self, id: NodeId) {
        if let Some(link) = self.members[id].outbound {
            self.close_link(link);
        }
    }

    /// Notes which member an inbound link is from. It replaces that member's earlier one.
    pub(super) fn identify_link(&mut self, link: LinkId, sender: NodeId) {
        let Some(state) = self.bus.links.get_mut(&link).filter(|state| state.peer.is_none()) else {
            return;
        };
        state.peer = Some(sender);
        if let Some(earlier) = self.members[sender].inbound.replace(link) {
            self.close_link(earlier);
        }
    }

    /// Opens the missing links, and replaces those that may be broken before their node is blamed.
    pub(super) fn tend_links(&mut self) {
        let now_ms = self.now_ms;
        let timeout_ms = self.settings.node_timeout_ms;
        let needs_link = |member: &Member| match member.outbound {
            None => member.id != self.id,
            Some(link) => {
                member.silence_ms(now_ms) > timeout_ms / 2
                    && now_ms - self.bus.links[&link].created_ms > timeout_ms
            }
        };
        for id in self.members.ids_where(needs_link) {
            self.close_outbound(id);
            self.dial(id);
        }
    }

    pub(super) fn dial(&mut self, id: NodeId) {
        self.members[id].expect_answer(self.now_ms);
        if self.awaits_save() {
            return;
        }
        let Some((ip, is_by_name)) = self.choose_host(id) else { return };
        let link = self.add_link(Some(id), None);
        self.link_mut(link).is_by_name = is_by_name;
        self.queue(Action::Connect { link, ip, bus_port: self.members[id].address.bus_port });
        self.members[id].outbound = Some(link);
        self.greet(link);
        if !self.passwords.hashes.is_empty() {
            self.link_mut(link).held = Some(Vec::new());
        }
    }

    /// Where to dial a member, and whether that is its host name. If all nodes have new IPs, none can
    /// tell another, so a member that does not answer is tried by its name and by its IP in turn.
    fn choose_host(&mut self, id: NodeId) -> Option<(String, bool)> {
        let member = &mut self.members[id];
        let has_address = member.address.is_known();
        let is_by_name = !member.hostname.is_empty()
            && (member.was_dialled_in_vain || !has_address)
            && self.now_ms >= member.looked_up_ms + LOOK_UP_PERIOD_MS;
        member.was_dialled_in_vain = !is_by_name;
        if is_by_name {
            member.looked_up_ms = self.now_ms;
            return Some((member.hostname.clone(), true));
        }
        has_address.then(|| (member.address.ip.clone(), false))
    }

    /// Sends the first heartbeat of an outbound link.
    pub(super) fn greet(&mut self, link: LinkId) {
        let id = self.bus.links[&link].peer.expect("an outbound link has a peer");
        let invites = self.members[id].handshake.is_some_and(|handshake| handshake.is_invitation);
        let heartbeat = self.heartbeat(if invites { Beat::Meet } else { Beat::Ping });
        self.send_now(link, self.message(heartbeat));
    }

    /// Notes what a message shows of the other end of its link.
    pub(super) fn learn_abilities(&mut self, link: LinkId, message: &Message) {
        let state = self.link_mut(link);
        state.is_pinion = message.header.is_pinion;
        let reads_extensions = state.is_pinion
            || matches!(&message.body, Body::Heartbeat(_, beat) if beat.reads_extensions);
        let is_news = reads_extensions && !state.reads_extensions;
        state.reads_extensions |= reads_extensions;
        // Redis forgets a node's names over a heartbeat without them, such as the greeting.
        let may_have_forgotten = is_news && !state.is_inbound() && !message.header.is_pinion;
        if may_have_forgotten && (&*self.settings.hostname, &*self.settings.nodename) != ("", "") {
            let pong = self.heartbeat(Beat::Pong);
            self.send(link, self.message(pong));
        }
    }

    pub(super) fn send_held(&mut self, link: LinkId) {
        for message in self.link_mut(link).held.take().unwrap_or_default() {
            self.send_now(link, message);
        }
    }

    /// A node speaks as soon as it has connected, so these are something else.
    pub(super) fn close_mute_links(&mut self) {
        let oldest_ms = self.now_ms.saturating_sub(self.handshake_timeout_ms());
        let is_mute =
            |link: &BusLink| link.is_inbound() && !link.has_spoken && link.created_ms < oldest_ms;
        let mute: Vec<_> =
            self.links().filter(|(_, link)| is_mute(link)).map(|(id, _)| id).collect();
        mute.into_iter().for_each(|link| self.close_link(link));
    }

    pub(super) fn message(&self, body: Body) -> Arc<Message> {
        let me = self.me();
        let leader = self.my_leader();
        let header = Header {
            sender: self.id,
            address: self.settings.announced.clone(),
            master: me.master(),
            current_epoch: self.current_epoch,
            config_epoch: leader.config_epoch,
            offset: me.offset,
            slots: self.public_slots(leader),
            no_failover: me.no_failover,
            is_down: self.health == Health::Down,
            is_paused: self.has_final_offset(),
            is_pinion: true,
            is_stopping: me.is_stopping,
            is_unsettled: self.is_unsettled(),
            tenure: me.tenure,
        };
        Arc::new(Message { header, body })
    }

    pub(super) fn send(&mut self, link: LinkId, message: Arc<Message>) {
        match self.bus.links.get_mut(&link).and_then(|state| state.held.as_mut()) {
            Some(held) if held.len() < MAX_HELD_MESSAGES => held.push(message),
            Some(_) => {}
            None => self.send_now(link, message),
        }
    }

    /// Sends ahead of the messages that wait for a proof.
    pub(super) fn send_now(&mut self, link: LinkId, mut message: Arc<Message>) {
        let is_full = self.awaits_save() && self.bus.actions.len() >= MAX_HELD_ACTIONS;
        let Some(state) = self.bus.links.get(&link).filter(|_| !is_full) else { return };
        // Redis before 7.0 drops a heartbeat that has extensions.
        if !state.reads_extensions && matches!(message.body, Body::Heartbeat(..)) {
            Arc::make_mut(&mut message).strip_extensions();
        }
        if let Some(count) = self.bus.traffic.sent.get_mut(usize::from(message.body.kind())) {
            *count += 1;
        }
        self.queue(Action::Send(link, message));
    }

    /// Sends to each peer that is `wanted` and has a link.
    pub(super) fn send_where(&mut self, body: Body, wanted: impl Fn(&Member) -> bool) {
        let message = self.message(body);
        let peers =
            self.members.iter().filter(|member| !member.is_in_handshake() && wanted(member));
        let links: Vec<_> = peers.filter_map(|member| member.outbound).collect();
        links.into_iter().for_each(|link| self.send(link, message.clone()));
    }

    /// Passes a client's message on: to every node, or for a shard channel to this shard's.
    pub fn publish(&mut self, publication: Publication) {
        let leader = self.my_leader().id;
        let is_sharded = publication.is_sharded;
        self.send_where(Body::Publish(publication), |member| {
            !is_sharded || member.master().unwrap_or(member.id) == leader
        });
    }
}
