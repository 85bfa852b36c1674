//! Checks every message that leaves a cluster node: no second vote, and no slot with two owners in an
//! epoch.

use std::collections::{BTreeMap, BTreeSet};

use pinion_cluster::node::wire::{Body, Message};
use pinion_cluster::node::{NodeId, Ranges};

/// One message in this many is also sent through the wire format.
const ENCODED_SHARE: u64 = 64;

#[derive(Default)]
pub struct Referee {
    /// Epochs that are taken without a vote can collide, until the nodes meet.
    pub allows_shared_epochs: bool,
    pub messages: u64,
    encoded_bytes: u64,
    votes: BTreeSet<(NodeId, u64)>,
    claims: BTreeMap<u64, BTreeMap<NodeId, Ranges>>,
}

impl Referee {
    /// Estimated from the messages that were encoded.
    pub fn bytes(&self) -> u64 {
        self.encoded_bytes * ENCODED_SHARE
    }

    pub fn inspect(&mut self, message: &Message) {
        let header = &message.header;
        let (sender, epoch) = (header.sender, header.current_epoch);
        if message.body == Body::Vote {
            assert!(self.votes.insert((sender, epoch)), "{sender:?} votes twice in epoch {epoch}");
        }
        if header.master.is_none() && !self.allows_shared_epochs {
            self.note_claim(sender, header.config_epoch, &header.slots);
        }
        self.messages += 1;
        if self.messages.is_multiple_of(ENCODED_SHARE) {
            let mut bytes = Vec::new();
            message.encode(&mut bytes);
            assert_eq!(Message::decode(&bytes).as_ref(), Ok(message));
            self.encoded_bytes += bytes.len() as u64;
        }
    }

    fn note_claim(&mut self, owner: NodeId, epoch: u64, slots: &Ranges) {
        let claims = self.claims.entry(epoch).or_default();
        if claims.get(&owner) == Some(slots) {
            return;
        }
        for (other, theirs) in claims.iter().filter(|(other, _)| **other != owner) {
            let both = theirs.shared_with(slots);
            assert!(both.is_empty(), "{owner:?} and {other:?} both own{both} in epoch {epoch}");
        }
        let mine = claims.entry(owner).or_default();
        *mine = mine.with(slots);
    }
}
