//! A voter with no sentinel or cluster around it, which servers reach by letters.
//!
//! The real carriers keep their messages in order and promote with care, which hides much from a
//! test. Letters are lost, doubled and overtaken, and the scenario tells anybody to claim at any time.

use pinion_cluster::roster::{Answer, Request, Seat, Voter, VoterId};

use crate::wire::Packet;
use crate::world::{Event, NodeId, World};

const LABEL: &str = "group";
/// The longest that a save lags, so that crashes find promises unsaved.
const SAVE_DELAY_MS: u64 = 3;
/// No voter has a higher number.
const MAX_NODE: NodeId = 16;

pub fn seat_of(node: NodeId) -> Seat {
    thread_local! {
        static SEATS: [Seat; MAX_NODE] = std::array::from_fn(|node| Seat::of(node.to_string()));
    }
    SEATS.with(|seats| seats[node])
}

pub fn node_of(voter: VoterId) -> NodeId {
    (0..MAX_NODE).find(|&node| seat_of(node) == voter.seat).expect("a voter has a seat")
}

pub struct Ballot {
    pub node: NodeId,
    pub file: Option<String>,
    voter: Option<Voter>,
    /// Those that wait for the save.
    answers: Vec<(NodeId, Answer)>,
    save_due_ms: Option<u64>,
    /// The claims and rosters that it has been sent, with their senders.
    heard: Vec<(NodeId, Box<Request>)>,
}

impl Ballot {
    pub fn new(node: NodeId) -> Self {
        Self {
            node,
            file: None,
            voter: None,
            answers: Vec::new(),
            save_due_ms: None,
            heard: Vec::new(),
        }
    }

    /// That of its latest process.
    pub fn id(&self) -> Option<VoterId> {
        self.voter.as_ref().map(Voter::id)
    }

    /// Has one of the latest requests arrive once more.
    pub fn echo(&self, world: &mut World<Packet>) {
        let latest = &self.heard[self.heard.len().saturating_sub(4)..];
        if let Some((sender, request)) = world.rng.choice(latest) {
            world.post(self.node, self.node, Packet::Request(*sender, request.clone()));
        }
    }

    pub fn handle(&mut self, world: &mut World<Packet>, event: Event<Packet>) {
        let now_ms = world.clock_ms(self.node);
        if let Event::Started = event {
            let (name, seed) = (self.node.to_string(), world.rng.u64(..));
            self.voter = Some(match &self.file {
                Some(file) => Voter::load(file, name, seed).expect("the file is whole"),
                None => Voter::new(name, seed),
            });
            self.answers.clear();
            self.save_due_ms = Some(now_ms);
        }
        let voter = self.voter.as_mut().expect("it has started");
        if let Event::Message(_, Packet::Request(sender, request)) = event {
            self.heard.extend(request.changes_voter().then(|| (sender, request.clone())));
            self.answers.push((sender, voter.handle(LABEL, *request, true, now_ms)));
        }
        if voter.is_unsaved() {
            let due_ms = *self.save_due_ms.get_or_insert(now_ms + world.rng.u64(..=SAVE_DELAY_MS));
            if due_ms > now_ms {
                return world.wake_at(self.node, due_ms);
            }
            self.file = Some(voter.to_file());
            voter.saved();
        }
        self.save_due_ms = None;
        for (sender, answer) in self.answers.drain(..) {
            world.post(self.node, sender, Packet::Answer(Box::new(answer)));
        }
    }
}
