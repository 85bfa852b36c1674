//! Virtual time, and ordered links between nodes.
//!
//! A [`World`] holds time and the network, and its owner holds the nodes. The owner takes events from
//! [`World::next`], hands each to its node, and carries out what that decides with `connect`, `send`,
//! `close` and `wake_at`. A link behaves as TCP does: a cut delays its packets and loses none.
//! A letter, sent with `post`, needs no link and promises nothing.

mod faults;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;

pub type NodeId = usize;

/// One end of a connection. The two ends differ in the lowest bit, and no id is used twice.
pub type LinkId = u64;

/// What happens to a node.
#[derive(Debug)]
pub enum Event<M> {
    /// The process starts, at first or after a crash. It keeps only what it had saved; its links and timer are gone.
    Started,
    /// The time given to [`World::wake_at`] has come.
    Timer,
    /// A link that this node opened is ready.
    Connected(LinkId),
    Accepted(LinkId),
    Message(LinkId, M),
    /// The other end closed the link, or refused it.
    Closed(LinkId),
}

impl<M> Event<M> {
    pub fn map<N>(self, convert: impl FnOnce(M) -> N) -> Event<N> {
        match self {
            Self::Started => Event::Started,
            Self::Timer => Event::Timer,
            Self::Connected(link) => Event::Connected(link),
            Self::Accepted(link) => Event::Accepted(link),
            Self::Message(link, message) => Event::Message(link, convert(message)),
            Self::Closed(link) => Event::Closed(link),
        }
    }
}

enum Packet<M> {
    Open,
    Ready,
    Data(M),
    Close,
}

struct End<M> {
    node: NodeId,
    open: bool,
    /// Packets on their way to this end, each with the time when it may arrive.
    inbound: VecDeque<(u64, Packet<M>)>,
}

/// What a letter seems to have come on.
const NO_LINK: LinkId = LinkId::MAX;

enum Due<M> {
    Start(NodeId),
    Timer(NodeId),
    Arrival(LinkId),
    Letter(NodeId, M),
}

struct Machine {
    up: bool,
    timer_ms: Option<u64>,
    /// Its process gets no events, as after SIGSTOP.
    is_frozen: bool,
    /// What its clock showed at the true time `clock_set_ms`.
    clock_offset_ms: u64,
    clock_set_ms: u64,
    /// Milliseconds on this machine's clock for each 1,000 of the world's.
    clock_rate: u64,
}

/// Machines whose clocks differ by up to a minute and drift by up to 2%, and the network between them.
pub struct World<M> {
    pub rng: Rng,
    /// A packet takes up to this long.
    pub max_delay_ms: u64,
    machines: Vec<Machine>,
    /// Pairs of sender and receiver whose packets are held back, as TCP would hold them.
    cuts: BTreeSet<(NodeId, NodeId)>,
    /// If letters are being lost and doubled, by how much some are late.
    post_delay_ms: Option<u64>,
    time_ms: u64,
    ends: Vec<End<M>>,
    agenda: BTreeMap<(u64, u64), Due<M>>,
    scheduled: u64,
}

impl<M> World<M> {
    /// The first events start each of the nodes.
    pub fn new(seed: u64, nodes: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let machine = |_| Machine {
            up: false,
            timer_ms: None,
            is_frozen: false,
            clock_set_ms: 0,
            clock_offset_ms: 1_700_000_000_000 + rng.u64(..60_000),
            clock_rate: rng.u64(980..=1020),
        };
        let mut world = Self {
            machines: (0..nodes).map(machine).collect(),
            rng,
            max_delay_ms: 2,
            cuts: BTreeSet::new(),
            post_delay_ms: None,
            time_ms: 0,
            ends: Vec::new(),
            agenda: BTreeMap::new(),
            scheduled: 0,
        };
        (0..nodes).for_each(|node| world.restart(node));
        world
    }

    /// The true time, which starts at zero and which no node may see.
    pub fn time_ms(&self) -> u64 {
        self.time_ms
    }

    /// The time on a node's own clock, which never goes back.
    pub fn clock_ms(&self, node: NodeId) -> u64 {
        let machine = &self.machines[node];
        machine.clock_offset_ms + (self.time_ms - machine.clock_set_ms) * machine.clock_rate / 1000
    }

    pub fn is_up(&self, node: NodeId) -> bool {
        self.machines[node].up
    }

    /// Sets the node's one timer to a time on its own clock.
    pub fn wake_at(&mut self, node: NodeId, clock_ms: u64) {
        let machine = &mut self.machines[node];
        let local_ms = clock_ms.saturating_sub(machine.clock_offset_ms);
        let true_ms = local_ms.saturating_mul(1000).div_ceil(machine.clock_rate);
        let due_ms = true_ms.saturating_add(machine.clock_set_ms).max(self.time_ms + 1);
        if machine.timer_ms.replace(due_ms) != Some(due_ms) {
            self.schedule(due_ms, Due::Timer(node));
        }
    }

    /// Opens a link. `Connected` or `Closed` follows, unless the network is cut. It is fine to send at once.
    pub fn connect(&mut self, from: NodeId, to: NodeId) -> LinkId {
        let link = self.ends.len() as LinkId;
        for (node, open) in [(from, true), (to, false)] {
            self.ends.push(End { node, open, inbound: VecDeque::new() });
        }
        self.transmit(link, Packet::Open);
        link
    }

    /// Does nothing on a closed link.
    pub fn send(&mut self, link: LinkId, message: M) {
        if self.ends[link as usize].open {
            self.transmit(link, Packet::Data(message));
        }
    }

    /// Sends a letter, which a cut destroys.
    pub fn post(&mut self, from: NodeId, to: NodeId, letter: M)
    where
        M: Clone,
    {
        if self.cuts.contains(&(from, to)) {
            return;
        }
        let copies = self.post_delay_ms.map_or(1, |_| [0, 0, 1, 1, 1, 2][self.rng.usize(..6)]);
        for letter in std::iter::repeat_n(letter, copies) {
            let late_ms = self.post_delay_ms.filter(|_| self.rng.u8(..3) == 0);
            let delay_ms = self.rng.u64(..=late_ms.unwrap_or(self.max_delay_ms));
            self.schedule(self.time_ms + delay_ms, Due::Letter(to, letter));
        }
    }

    /// This end gets no more events. The other gets what was sent, then `Closed`.
    pub fn close(&mut self, link: LinkId) {
        if std::mem::take(&mut self.ends[link as usize].open) {
            self.transmit(link, Packet::Close);
        }
    }

    /// Kills the process. Its peers see their links close.
    pub fn crash(&mut self, node: NodeId) {
        self.machines[node].up = false;
        self.machines[node].is_frozen = false;
        self.machines[node].timer_ms = None;
        for link in 0..self.ends.len() {
            if self.ends[link].node == node {
                self.close(link as LinkId);
            }
        }
    }

    /// Starts the node again, if it is down.
    pub fn restart(&mut self, node: NodeId) {
        self.schedule(self.time_ms, Due::Start(node));
    }

    /// Ends all cuts. What they held back arrives.
    pub fn heal(&mut self) {
        self.cuts.clear();
        for node in 0..self.machines.len() {
            if std::mem::take(&mut self.machines[node].is_frozen) {
                self.wake_at(node, 0);
            }
        }
        for link in 0..self.ends.len() {
            if !self.ends[link].inbound.is_empty() {
                let due_ms = self.time_ms + self.rng.u64(..=self.max_delay_ms);
                self.schedule(due_ms, Due::Arrival(link as LinkId));
            }
        }
    }

    /// The next event up to the true time `until_ms`. If there is none, time moves there.
    pub fn next(&mut self, until_ms: u64) -> Option<(NodeId, Event<M>)> {
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= until_ms)
        {
            self.time_ms = entry.key().0;
            let event = match entry.remove() {
                Due::Start(node) => {
                    let was_up = std::mem::replace(&mut self.machines[node].up, true);
                    (!was_up).then_some((node, Event::Started))
                }
                Due::Timer(node) | Due::Letter(node, _) if self.machines[node].is_frozen => None,
                Due::Letter(node, letter) => {
                    self.is_up(node).then_some((node, Event::Message(NO_LINK, letter)))
                }
                Due::Timer(node) => {
                    let timer =
                        self.machines[node].timer_ms.take_if(|due_ms| *due_ms == self.time_ms);
                    timer.map(|_| (node, Event::Timer))
                }
                Due::Arrival(link) => self.arrive(link),
            };
            if let Some((node, _)) = event {
                crate::seeds::SPEAKER.set((self.time_ms, node));
                return event;
            }
        }
        self.time_ms = self.time_ms.max(until_ms);
        None
    }

    fn schedule(&mut self, due_ms: u64, due: Due<M>) {
        self.scheduled += 1;
        self.agenda.insert((due_ms, self.scheduled), due);
    }

    fn transmit(&mut self, from: LinkId, packet: Packet<M>) {
        let due_ms = self.time_ms + self.rng.u64(..=self.max_delay_ms);
        let inbound = &mut self.ends[(from ^ 1) as usize].inbound;
        inbound.push_back((due_ms, packet));
        if inbound.len() == 1 {
            self.schedule(due_ms, Due::Arrival(from ^ 1));
        }
    }

    /// Delivers the oldest packet for `link`, unless a cut holds it back.
    fn arrive(&mut self, link: LinkId) -> Option<(NodeId, Event<M>)> {
        let (index, sender) = (link as usize, self.ends[(link ^ 1) as usize].node);
        let node = self.ends[index].node;
        if self.cuts.contains(&(sender, node)) {
            return None;
        }
        let (_, packet) = self.ends[index].inbound.pop_front()?;
        if let Some(&(due_ms, _)) = self.ends[index].inbound.front() {
            self.schedule(due_ms.max(self.time_ms), Due::Arrival(link));
        }
        let event = match packet {
            Packet::Open if self.is_up(node) => {
                self.ends[index].open = true;
                self.transmit(link, Packet::Ready);
                Event::Accepted(link)
            }
            Packet::Open => {
                self.transmit(link, Packet::Close);
                return None;
            }
            _ if !self.ends[index].open => return None,
            Packet::Ready => Event::Connected(link),
            Packet::Data(message) => Event::Message(link, message),
            Packet::Close => {
                self.ends[index].open = false;
                Event::Closed(link)
            }
        };
        Some((node, event))
    }
}
