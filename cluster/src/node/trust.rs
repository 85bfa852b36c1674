//! Whom a node believes, when its server asks clients for a password.
//!
//! Redis's bus has no password: whoever reaches it can join, or speak in a member's name. The
//! invariant here is that a message changes nothing unless its link is one of these:
//!
//! - *Outbound.* This node dialled an address that an operator or a believed node gave it.
//! - *Proven.* The node that dialled has shown that it knows one of the passwords.
//! - *In the name of a member that cannot prove itself,* such as a Redis node, and only while that
//!   member answers at its own address. So nobody can speak for a member that proves itself, nor for
//!   one that is down, and nothing about proofs needs to be saved.
//!
//! ```text
//! dialler                              acceptor
//!   ping or meet, marked as Pinion's ──→
//!                                    ←── challenge: a nonce for this link
//!   proof: HMAC(password, nonce) ──────→
//!                                    ←── verdict
//!   the ping or meet again ────────────→
//! ```
//!
//! Only the dialler proves anything, so a stranger who connects gets no HMAC to guess passwords
//! against. A nonce serves one link, so a recorded proof is of no use on another.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::wire::{Beat, Body, Digest, Header, MAX_PROOFS, Message, ProofStep};
use super::{Address, BUS_PORT_OFFSET, LinkId, Member, Node};

/// Keeps these HMACs apart from any other use of the same passwords.
const PROOF_LABEL: &[u8] = b"pinion cluster bus, proof 1";

/// Two nodes can prove themselves to each other if they have a password in common.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Passwords {
    /// Whether other nodes must prove one. If not, they are only used to prove this node.
    pub are_required: bool,
    /// The SHA-256 of each, which is all that an ACL keeps. The first [`MAX_PROOFS`] count.
    pub hashes: Vec<Digest>,
    /// Random bytes, new in each process, from which nonces are derived.
    pub nonce_seed: Digest,
}

/// What is done with a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Treatment {
    Believe,
    /// Answer a ping, and take nothing from it.
    AnswerOnly,
    Ignore,
}

fn hmac(key: &Digest, parts: &[&[u8]]) -> Hmac<Sha256> {
    let mut hmac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| hmac.update(part));
    hmac
}

impl Passwords {
    fn hmacs(&self, nonce: &Digest) -> impl Iterator<Item = Hmac<Sha256>> {
        self.hashes.iter().take(MAX_PROOFS).map(|hash| hmac(hash, &[PROOF_LABEL, nonce]))
    }

    fn prove(&self, nonce: &Digest) -> Vec<Digest> {
        self.hmacs(nonce).map(|hmac| hmac.finalize().into_bytes().into()).collect()
    }

    fn verify(&self, nonce: &Digest, proofs: &[Digest]) -> bool {
        self.hmacs(nonce)
            .any(|hmac| proofs.iter().any(|proof| hmac.clone().verify_slice(proof).is_ok()))
    }
}

impl Node {
    /// Takes new passwords, and has every link judged again by them. No link is closed, so a cluster
    /// keeps working while its nodes are given a new password one after another.
    pub fn set_passwords(&mut self, passwords: Passwords) {
        if self.passwords == passwords {
            return;
        }
        self.passwords = passwords;
        let pinion_links = self.links().filter(|(_, state)| state.is_pinion);
        for link in pinion_links.map(|(link, _)| link).collect::<Vec<_>>() {
            let state = &self.bus.links[&link];
            if !state.is_inbound() {
                self.send_proof(link);
            } else if self.passwords.are_required || state.nonce.is_some() {
                self.challenge(link);
            }
        }
    }

    /// How many members are believed without a proof, or `None` if no password is required.
    pub fn unproven_members(&self) -> Option<usize> {
        let unproven = self.members.iter().filter(|member| self.answers_without_proof(member));
        self.passwords.are_required.then(|| unproven.count())
    }

    /// Whether the latest sender on a link is believed.
    pub fn believes(&self, link: LinkId) -> bool {
        let Some(state) = self.bus.links.get(&link) else { return false };
        !self.passwords.are_required || state.is_proven || state.peer.is_some()
    }

    fn answers_without_proof(&self, member: &Member) -> bool {
        // A verdict comes before the first answer, so a member that proves itself never passes.
        let outbound = member.outbound.map(|link| &self.bus.links[&link]);
        outbound.is_some_and(|state| state.has_answered && !state.is_proven)
    }

    pub(super) fn screen(&mut self, link: LinkId, message: &Message) -> Treatment {
        let state = &self.bus.links[&link];
        if !self.passwords.are_required || !state.is_inbound() {
            return Treatment::Believe;
        }
        let header = &message.header;
        // A link that was once believed to be a member's stays so until a newer one replaces it.
        let is_known = state.is_proven || state.peer == Some(header.sender);
        let is_unchallenged = header.is_pinion && state.nonce.is_none();
        if is_unchallenged {
            self.challenge(link);
        }
        match self.peer(header.sender) {
            _ if is_known => Treatment::Believe,
            _ if is_unchallenged => Treatment::Ignore,
            Some(member) if self.answers_without_proof(member) => Treatment::Believe,
            None if header.is_pinion => Treatment::Ignore,
            // Two members whose passwords differ each wait for the other's answer. And a Redis node
            // may have been introduced elsewhere, and hear of this node before this one hears of it.
            _ => {
                self.note_applicant(link, message);
                Treatment::AnswerOnly
            }
        }
    }

    fn challenge(&mut self, link: LinkId) {
        let nonce = hmac(&self.passwords.nonce_seed, &[&link.to_be_bytes()]);
        let nonce = nonce.finalize().into_bytes().into();
        // The nonce stays the same for the link, so a proof that is already on its way still counts.
        let state = self.link_mut(link);
        state.nonce = Some(Box::new(nonce));
        state.is_proven = false;
        self.send_step(link, ProofStep::Challenge(nonce));
    }

    fn send_proof(&mut self, link: LinkId) {
        if let Some(nonce) = &self.bus.links[&link].nonce {
            self.send_step(link, ProofStep::Proof(self.passwords.prove(nonce)));
        }
    }

    fn send_step(&mut self, link: LinkId, step: ProofStep) {
        self.send_now(link, self.message(Body::Proof(step)));
    }

    pub(super) fn hear_proof_step(&mut self, link: LinkId, header: &Header, step: &ProofStep) {
        let state = self.link_mut(link);
        match (step, state.is_inbound()) {
            (ProofStep::Challenge(nonce), false) => {
                state.nonce = Some(Box::new(*nonce));
                self.send_proof(link);
            }
            (ProofStep::Proof(proofs), true) => self.judge_proof(link, header, proofs),
            (ProofStep::Verdict { is_accepted }, false) => {
                state.is_proven = *is_accepted;
                if !is_accepted {
                    log::warn!("Node {} accepts none of this node's passwords", header.sender);
                }
                self.greet(link);
                self.send_held(link);
            }
            // Out of turn. Above all, a challenge from whoever has connected gets no proof.
            _ => {}
        }
    }

    fn judge_proof(&mut self, link: LinkId, header: &Header, proofs: &[Digest]) {
        let Some(nonce) = &self.bus.links[&link].nonce else { return };
        // A node that lets everyone in must not pass for a protected one among its peers.
        let is_accepted = self.passwords.are_required && self.passwords.verify(nonce, proofs);
        self.link_mut(link).is_proven = is_accepted;
        if !is_accepted && self.passwords.are_required {
            log::warn!("Node {} has none of this node's passwords", header.sender);
        }
        self.send_step(link, ProofStep::Verdict { is_accepted });
    }

    /// Remembers where a server that is not believed says that it is, for [`Node::replica_attached`].
    fn note_applicant(&mut self, link: LinkId, Message { header, body }: &Message) {
        let Some(address) = self.address_of_sender(link, header) else { return };
        let state = self.link_mut(link);
        if state.applicant.is_none() && matches!(body, Body::Heartbeat(Beat::Meet, _)) {
            let Address { ip, port, bus_port, .. } = &address;
            log::warn!(
                "The server at {ip}:{port} asks to join, and cannot prove the password. To admit it, \
                 send this node CLUSTER MEET {ip} {port} {bus_port}"
            );
        }
        state.applicant = Some(Box::new(address));
    }

    /// A server has logged in on the clients' port and become this node's replica. If it has also
    /// asked to be heard on the bus, that login introduces it: `redis-cli --cluster add-node` sends
    /// its MEET to the new node only.
    pub fn replica_attached(&mut self, ip: &str, port: u16) {
        // The bus port comes from the login too. What the applicant said of it proves nothing.
        let is_replica = |address: &&Address| {
            address.ip == ip
                && address.port == port
                && Some(address.bus_port) == port.checked_add(BUS_PORT_OFFSET)
        };
        if self.members.iter().any(|member| is_replica(&&member.address)) {
            return;
        }
        let mut applicants = self.bus.links.values().filter_map(|state| state.applicant.as_deref());
        if let Some(address) = applicants.find(is_replica).cloned() {
            self.meet(address);
        }
    }
}
