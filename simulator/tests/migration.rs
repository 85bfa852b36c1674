//! Atomic migration under crashes and cuts: no key is lost, stale or doubled.
//!
//! Two masters pass one slot back and forth while clients write to whichever serves it. The bus is
//! reduced to its rule for ownership: the claim with the higher epoch wins.

use std::collections::{BTreeMap, BTreeSet};

use pinion_cluster::migration::{
    Decision, Export, Order, Outcome, Outlook, Ownership, Report, Staging, Step, Target, Verdict,
    decide,
};
use pinion_simulator::for_each_seed;
use pinion_simulator::world::{Event, LinkId, NodeId, World};

const KEYS: u8 = 40;
const KEYS_PER_COPY: usize = 6;
const TICK_MS: u64 = 20;
const REPLY_TIMEOUT_MS: u64 = 1000;
const FAULTY_MS: u64 = 20_000;
const CALM_MS: u64 = 5000;

type Data = BTreeMap<u8, u64>;

#[derive(Debug)]
enum Message {
    Claim { epoch: u64 },
    Begin { job: u64 },
    Keys { job: u64, keys: Vec<(u8, Option<u64>)> },
    Order { job: u64, order: Order },
    Reply(Report),
}

/// What survives a crash.
#[derive(Default)]
struct Disk {
    data: Data,
    owns: bool,
    /// That of the latest claim that the node knows.
    epoch: u64,
    /// The job for which the slot is frozen.
    frozen: Option<u64>,
}

struct Sending {
    job: u64,
    export: Export,
    backlog: BTreeSet<u8>,
    link: Option<LinkId>,
    /// Set while a reply is awaited.
    deadline_ms: Option<u64>,
    /// How the current step went, if it is a copy and its reply is good.
    copied: Option<Report>,
}

#[derive(Default)]
struct Node {
    disk: Disk,
    sending: Option<Sending>,
    /// The import in progress, and the link that began it.
    receiving: Option<(u64, LinkId)>,
    bus: Option<LinkId>,
}

struct Run {
    world: World<Message>,
    nodes: [Node; 2],
    /// The result of every acknowledged write.
    truth: Data,
    serial: u64,
    starts_jobs: bool,
    successes: usize,
}

impl Sending {
    fn new(job: u64, export: Export, backlog: BTreeSet<u8>) -> Self {
        Self { job, export, backlog, link: None, deadline_ms: None, copied: None }
    }
}

impl Node {
    fn serves(&self) -> bool {
        self.disk.owns && self.disk.frozen.is_none()
    }

    fn discard(&mut self) {
        self.receiving = None;
        self.disk.data.clear();
    }

    fn answer(&mut self, link: LinkId, request: Message) -> Report {
        let is_current = |job| self.receiving.is_some_and(|(current, _)| current == job);
        match request {
            Message::Begin { job } if !self.disk.owns && self.receiving.is_none() => {
                self.receiving = Some((job, link));
                Report::Done
            }
            Message::Keys { job, keys } if is_current(job) => {
                keys.into_iter().for_each(|(key, value)| put(&mut self.disk.data, key, value));
                Report::Done
            }
            Message::Order { job, order } => {
                match decide(order, if is_current(job) { Staging::Intact } else { Staging::Absent })
                {
                    Decision::Claim => {
                        (self.disk.owns, self.receiving) = (true, None);
                        self.disk.epoch += 1;
                    }
                    Decision::Discard => self.discard(),
                    Decision::Nothing => {}
                }
                Report::Answered(if self.disk.owns { Verdict::Taken } else { Verdict::Refused })
            }
            _ => Report::Failed("refused".into()),
        }
    }
}

fn put(data: &mut Data, key: u8, value: Option<u64>) {
    match value {
        Some(value) => data.insert(key, value),
        None => data.remove(&key),
    };
}

impl Run {
    fn new(seed: u64) -> Self {
        let truth: Data = (0..KEYS).map(|key| (key, 0)).collect();
        let mut nodes = <[Node; 2]>::default();
        nodes[0].disk = Disk { data: truth.clone(), owns: true, ..Disk::default() };
        Self {
            world: World::new(seed, 2),
            nodes,
            truth,
            serial: 0,
            starts_jobs: true,
            successes: 0,
        }
    }

    fn run_until(&mut self, until_ms: u64) {
        while let Some((id, event)) = self.world.next(until_ms) {
            self.handle(id, event);
            for node in self.nodes.iter().filter(|node| node.serves()) {
                assert_eq!(node.disk.data, self.truth, "a node serves stale data");
            }
            assert!(!self.nodes.iter().all(Node::serves), "both nodes serve the slot");
        }
    }

    fn handle(&mut self, id: NodeId, event: Event<Message>) {
        let node = &mut self.nodes[id];
        let is_export_link = |link| node.sending.as_ref().is_some_and(|s| s.link == Some(link));
        match event {
            Event::Started => {
                *node = Node { disk: std::mem::take(&mut node.disk), ..Node::default() };
                let resume = |job| Sending::new(job, Export::resume(), BTreeSet::new());
                node.sending = node.disk.frozen.map(resume);
                if !node.disk.owns {
                    node.discard();
                }
                self.tick(id);
            }
            Event::Timer => self.tick(id),
            Event::Message(_, Message::Claim { epoch }) if epoch > node.disk.epoch => {
                node.disk = Disk { epoch, ..Disk::default() };
            }
            Event::Message(_, Message::Claim { .. }) => {}
            Event::Message(_, Message::Reply(report)) => self.conclude_step(id, report),
            // A node that exports imports nothing.
            Event::Message(link, Message::Begin { .. }) if node.sending.is_some() => {
                self.world.send(link, Message::Reply(Report::Failed("busy".into())));
            }
            Event::Message(link, request) => {
                self.world.send(link, Message::Reply(node.answer(link, request)));
            }
            Event::Closed(link) if is_export_link(link) => self.lose_link(id),
            Event::Closed(link) if node.bus == Some(link) => node.bus = None,
            Event::Closed(link) if node.receiving.is_some_and(|(_, own)| own == link) => {
                node.discard()
            }
            Event::Closed(_) | Event::Connected(_) | Event::Accepted(_) => {}
        }
    }

    fn tick(&mut self, id: NodeId) {
        let (node, now_ms) = (&mut self.nodes[id], self.world.clock_ms(id));
        self.world.wake_at(id, now_ms + TICK_MS);
        self.serial += 1;
        if node.disk.owns {
            let bus = *node.bus.get_or_insert_with(|| self.world.connect(id, 1 - id));
            self.world.send(bus, Message::Claim { epoch: node.disk.epoch });
        }
        if node.serves() {
            let (key, value) =
                (self.world.rng.u8(..KEYS), self.world.rng.bool().then_some(self.serial));
            put(&mut node.disk.data, key, value);
            put(&mut self.truth, key, value);
            node.sending.iter_mut().for_each(|sending| _ = sending.backlog.insert(key));
            if self.starts_jobs && node.sending.is_none() {
                let backlog = node.disk.data.keys().copied().collect();
                node.sending = Some(Sending::new(self.serial, Export::start(), backlog));
            }
        }
        match node.sending.as_ref().map(|sending| sending.deadline_ms) {
            Some(None) => self.take_step(id),
            Some(Some(deadline_ms)) if deadline_ms < now_ms => self.lose_link(id),
            _ => {}
        }
    }

    fn take_step(&mut self, id: NodeId) {
        let Node { disk, sending: Some(sending), .. } = &mut self.nodes[id] else { return };
        let job = sending.job;
        let (request, report) = match sending.export.step().clone() {
            Step::Open => (Message::Begin { job }, None),
            Step::Copy => {
                let names = std::iter::from_fn(|| sending.backlog.pop_first()).take(KEYS_PER_COPY);
                let keys = names.map(|key| (key, disk.data.get(&key).copied())).collect();
                let report = Report::Copied { is_walking: false, backlog: sending.backlog.len() };
                (Message::Keys { job, keys }, Some(report))
            }
            Step::Sync => (Message::Keys { job, keys: Vec::new() }, None),
            Step::Freeze => {
                disk.frozen = Some(job);
                return self.advance(id, Report::Done);
            }
            Step::Commit => (Message::Order { job, order: Order::Commit }, None),
            Step::Settle => (Message::Order { job, order: Order::Settle }, None),
            Step::Finish(outcome) => {
                sending.link.into_iter().for_each(|link| self.world.close(link));
                self.successes += usize::from(outcome == Outcome::Success);
                (disk.frozen, self.nodes[id].sending) = (None, None);
                return;
            }
        };
        let link = *sending.link.get_or_insert_with(|| self.world.connect(id, 1 - id));
        self.world.send(link, request);
        sending.deadline_ms = Some(self.world.clock_ms(id) + REPLY_TIMEOUT_MS);
        sending.copied = report;
    }

    fn conclude_step(&mut self, id: NodeId, reply: Report) {
        let sending = self.nodes[id].sending.as_mut().expect("only an export gets replies");
        let report = sending.copied.take().filter(|_| reply == Report::Done).unwrap_or(reply);
        self.advance(id, report);
    }

    fn lose_link(&mut self, id: NodeId) {
        let sending = self.nodes[id].sending.as_mut().expect("only an export has such a link");
        sending.link.take().into_iter().for_each(|link| self.world.close(link));
        self.advance(id, Report::Failed("no reply".into()));
    }

    fn advance(&mut self, id: NodeId, report: Report) {
        let Node { disk, sending: Some(sending), .. } = &mut self.nodes[id] else { return };
        let ownership = if disk.owns { Ownership::Kept } else { Ownership::Passed };
        // Cancelling an export that is in doubt is the operator's word that the target is dead.
        let may_cancel = !matches!(sending.export.step(), Step::Commit | Step::Settle);
        let is_cancelled = may_cancel && self.world.rng.u8(..100) == 0;
        sending.deadline_ms = None;
        let outlook = Outlook { ownership, target: Target::Itself, is_cancelled };
        sending.export.advance(report, outlook);
    }
}

#[test]
fn an_interrupted_migration_neither_loses_nor_doubles_a_key() {
    let mut successes = 0;
    for_each_seed(30, |seed| {
        let mut run = Run::new(seed);
        while run.world.time_ms() < FAULTY_MS {
            let until_ms = run.world.time_ms() + run.world.rng.u64(..600);
            run.run_until(until_ms);
            run.world.disturb();
        }
        run.starts_jobs = false;
        run.world.calm();
        run.world.restart_all();
        run.run_until(run.world.time_ms() + CALM_MS);
        let (serving, idle): (Vec<_>, Vec<_>) = run.nodes.iter().partition(|node| node.serves());
        assert_eq!(serving.len(), 1, "one node serves the slot");
        assert!(!idle[0].disk.owns && idle[0].disk.data.is_empty(), "the other has let go of it");
        assert!(run.nodes.iter().all(|node| node.sending.is_none()), "every export has ended");
        successes += run.successes;
    });
    assert!(successes > 0, "no migration ever succeeded");
}
