//! Nodes joining, moving and being forgotten.
//!
//! Two clusters must never merge by accident, as when an address is used again. So a ping makes nobody a
//! member: that takes a MEET, or a member's gossip. A node that is met is known only by its address, under
//! a made-up id, until it answers there.

use super::member::Handshake;
use super::wire::{Beat, Gossip, Header, Heartbeat};
use super::{Address, LinkId, Member, Node, NodeId, Role};

const MIN_HANDSHAKE_TIMEOUT_MS: u64 = 1000;

impl Node {
    /// Invites the node at `address` into this cluster.
    pub fn meet(&mut self, address: Address) {
        self.start_handshake(address, true);
    }

    fn start_handshake(&mut self, address: Address, is_invitation: bool) {
        if self.members.iter().any(|member| member.is_in_handshake() && member.address == address) {
            return;
        }
        let id = NodeId::random(&mut self.rng);
        let handshake = Some(Handshake { started_ms: self.now_ms, is_invitation });
        self.members.insert(Member { handshake, ..Member::new(id, id, address) });
        self.dial(id);
    }

    pub(super) fn handshake_timeout_ms(&self) -> u64 {
        self.settings.node_timeout_ms.max(MIN_HANDSHAKE_TIMEOUT_MS)
    }

    pub(super) fn expire_handshakes(&mut self) {
        let oldest_ms = self.now_ms.saturating_sub(self.handshake_timeout_ms());
        let is_late = |handshake: Handshake| handshake.started_ms < oldest_ms;
        for id in self.members.ids_where(|member| member.handshake.is_some_and(is_late)) {
            let Address { ip, bus_port, .. } = &self.members[id].address;
            log::warn!("The handshake with the node at {ip}, bus port {bus_port}, timed out");
            self.remove_member(id);
        }
    }

    /// The part of a heartbeat that matters even if its sender is a stranger.
    pub(super) fn get_acquainted(
        &mut self,
        link: LinkId,
        header: &Header,
        beat: Beat,
        heartbeat: &Heartbeat,
    ) {
        let state = &self.bus.links[&link];
        match (state.accepted.as_deref(), state.peer) {
            // A node cannot tell which of its addresses others reach, except from their connections.
            (Some((_, local_ip)), _) => {
                // The one in `nodes.conf` may be that of an earlier host.
                let is_check = !self.me().is_located && self.peer(header.sender).is_some();
                let is_wanted = beat == Beat::Meet || is_check || !self.me().address.is_known();
                let is_new = self.me().address.ip != *local_ip;
                if is_wanted && is_new && !self.settings.announced.is_known() {
                    self.me_mut().address.ip = local_ip.clone();
                    self.changed();
                }
                self.me_mut().is_located |= is_wanted;
                if beat == Beat::Meet && self.members.get(header.sender).is_none() {
                    let address = self.address_of_sender(link, header);
                    address.into_iter().for_each(|address| self.start_handshake(address, false));
                    heartbeat.gossip.iter().for_each(|gossip| self.discover(gossip));
                }
            }
            (None, Some(dialled)) if self.members[dialled].is_in_handshake() => {
                self.finish_handshake(link, dialled, header);
            }
            // A host name may be a proxy's, or not yet up to date. That says nothing about the IP.
            (None, Some(dialled)) if dialled != header.sender && state.is_by_name => {
                self.close_link(link);
            }
            // Keeping the address would have this node ping a stranger for ever.
            (None, Some(dialled)) if dialled != header.sender => {
                log::warn!("Node {} now answers at the address of {dialled}", header.sender);
                let member = &self.members[dialled];
                let address = match member.hostname.is_empty() {
                    true => Address::default(),
                    false => Address { ip: String::new(), ..member.address },
                };
                self.move_member(dialled, address);
            }
            (None, _) => {}
        }
    }

    fn finish_handshake(&mut self, link: LinkId, placeholder: NodeId, header: &Header) {
        let id = header.sender;
        let mut address = self.members[placeholder].address.clone();
        if header.address.is_known() {
            address.clone_from(&header.address);
        }
        address.port = header.address.port;
        address.other_port = header.address.other_port;
        if self.members.get(id).is_some() {
            self.remove_member(placeholder);
            if self.peer(id).is_some() {
                self.move_member(id, address);
            }
            return;
        }
        self.members.remove(placeholder);
        self.members.insert(Member { outbound: Some(link), ..Member::new(id, id, address) });
        self.bus.links.entry(link).and_modify(|state| state.peer = Some(id));
        self.changed();
        log::info!("Node {id} has joined");
    }

    /// Adds a node that gossip tells of, if it is new.
    pub(super) fn discover(&mut self, gossip: &Gossip) {
        if !gossip.address.is_known() || self.blacklist.contains_key(&gossip.id) {
            return;
        }
        let role = if gossip.is_replica { Role::Replica(None) } else { Role::Master };
        let member = Member { role, ..Member::new(gossip.id, gossip.id, gossip.address.clone()) };
        if self.members.insert(member) {
            self.changed();
        }
    }

    pub(super) fn address_of_sender(&self, link: LinkId, header: &Header) -> Option<Address> {
        let (remote_ip, _) = self.bus.links.get(&link)?.accepted.as_deref()?;
        let ip = if header.address.is_known() { &header.address.ip } else { remote_ip };
        Some(Address { ip: ip.clone(), ..header.address })
    }

    pub(super) fn learn_address(&mut self, link: LinkId, header: &Header) {
        if let Some(address) = self.address_of_sender(link, header) {
            self.move_member(header.sender, address);
            self.locate(header.sender);
        }
    }

    /// A member has been found at its IP.
    pub(super) fn locate(&mut self, id: NodeId) {
        let member = &mut self.members[id];
        self.has_new_duties |= !std::mem::replace(&mut member.is_located, true);
        member.was_dialled_in_vain = false;
    }

    pub(super) fn move_member(&mut self, id: NodeId, address: Address) {
        if self.members[id].address != address {
            log::info!("Node {id} has the new address {}:{}", address.ip, address.port);
            let member = &mut self.members[id];
            member.is_located &= address.is_known();
            member.was_dialled_in_vain = false;
            member.address = address;
            self.close_outbound(id);
            self.changed();
        }
    }

    pub(super) fn learn_names(&mut self, header: &Header, heartbeat: &Heartbeat) {
        let member = &mut self.members[header.sender];
        let mut has_changed = member.no_failover != header.no_failover;
        member.no_failover = header.no_failover;
        let names = (&heartbeat.hostname, &heartbeat.nodename);
        if !heartbeat.withholds_extensions() && names != (&member.hostname, &member.nodename) {
            member.hostname.clone_from(&heartbeat.hostname);
            member.nodename.clone_from(&heartbeat.nodename);
            has_changed = true;
        }
        if has_changed {
            self.changed();
        }
    }

    pub(super) fn hear_forgotten(&mut self, forgotten: &[(NodeId, u64)]) {
        for &(id, seconds) in forgotten {
            if self.peer(id).is_some() && self.me().master() != Some(id) {
                self.remove_and_blacklist(id, seconds.saturating_mul(1000));
            }
        }
    }

    /// Removes a member, and keeps gossip from bringing it back while the others forget it too.
    pub(super) fn remove_and_blacklist(&mut self, id: NodeId, duration_ms: u64) {
        self.blacklist.insert(id, self.now_ms.saturating_add(duration_ms));
        self.remove_member(id);
    }

    pub(super) fn remove_member(&mut self, id: NodeId) {
        let Some(removed) = self.members.remove(id) else { return };
        removed.outbound.into_iter().chain(removed.inbound).for_each(|link| self.close_link(link));
        for member in self.members.iter_mut() {
            member.reports.retain(|(reporter, _)| *reporter != id);
            if member.master() == Some(id) {
                member.role = Role::Replica(None);
            }
        }
        for marks in self.marks.all_mut() {
            marks.retain(|_, partner| *partner != id);
        }
        self.changed();
    }
}
