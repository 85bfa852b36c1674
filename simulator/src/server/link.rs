//! The driver of a replica's real [`MasterLink`], and the feed that applies its master's stream.
//!
//! The real driver is a thread that blocks in each action. This one notes what it would wait for.

use std::collections::VecDeque;
use std::rc::Rc;

use pinion_cluster::replication::{
    FeedProgress, LINK_TICK_MS, LinkAction, LinkFailure, MasterLink, MasterLinkId, Position,
    Replicator, SnapshotFacts, Synced,
};

use super::batch::{Entry, Unit};
use super::cores::{self, Running};
use super::journal::Action;
use super::process::Process;
use super::storage::Dataset;
use crate::history::Step;
use crate::wire::node_at;
use crate::world::LinkId;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    Nothing,
    Rest {
        until_ms: u64,
    },
    Master {
        until_ms: u64,
    },
    /// For the release of a job.
    Job,
    Feed {
        pending_bytes: u64,
        until_ms: u64,
    },
    /// For the feed to apply all that it has, before it is closed.
    Drain,
}

pub struct Link {
    machine: MasterLink,
    wait: Wait,
    wire: Option<LinkId>,
    is_broken: bool,
    arrived: Vec<u8>,
    sample: Vec<(usize, String)>,
    snapshot: Vec<u8>,
    dataset: Option<Dataset>,
}

/// A master's frames on their way into batches.
pub struct Feed {
    /// The ticket of the job that opened it.
    id: u64,
    db: usize,
    frames: VecDeque<(Vec<u8>, Vec<Rc<Unit>>)>,
    given_bytes: u64,
    applied_bytes: u64,
}

impl Link {
    pub fn new(machine: MasterLink) -> Self {
        Self {
            machine,
            wait: Wait::Nothing,
            wire: None,
            is_broken: false,
            arrived: Vec::new(),
            sample: Vec::new(),
            snapshot: Vec::new(),
            dataset: None,
        }
    }

    pub fn wake(&mut self) {
        if let Wait::Rest { .. } = self.wait {
            self.wait = Wait::Nothing;
        }
    }

    pub fn receive(&mut self, bytes: Vec<u8>) {
        if !self.is_broken {
            self.arrived.extend(bytes);
        }
    }

    /// What has arrived can still be read, and nothing after it.
    pub fn break_connection(&mut self) {
        self.is_broken = true;
    }
}

impl Process {
    /// The link, if `wire` is its connection.
    pub fn link_on(&mut self, wire: LinkId) -> Option<&mut Link> {
        self.link.as_deref_mut().filter(|link| link.wire == Some(wire))
    }

    /// The link, unless it has been cancelled since it had this id.
    fn link_with(&mut self, id: MasterLinkId) -> Option<&mut Link> {
        self.link.as_deref_mut().filter(|link| link.machine.id() == id)
    }

    pub fn cancel_link(&mut self) {
        self.link.take().and_then(|link| link.wire).inspect(|&wire| self.machine.close(wire));
        self.feed = None;
    }

    pub fn tend_link(&mut self) -> bool {
        let Some(mut link) = self.link.take() else { return false };
        let mut has_worked = false;
        while self.end_wait(&mut link) {
            let action = link.machine.next_action(&mut self.replicator);
            // Ticks that bring nothing are most of a run's events, and change nothing for others.
            has_worked |= !matches!(action, LinkAction::Receive);
            link.wait = self.act(&mut link, action);
        }
        self.link = Some(link);
        has_worked
    }

    /// Returns whether the wait is over, and if so tells the machine what came of it.
    fn end_wait(&mut self, link: &mut Link) -> bool {
        let pending = self.feed.as_ref().map_or(0, |feed| feed.given_bytes - feed.applied_bytes);
        let is_over = match link.wait {
            Wait::Nothing => true,
            Wait::Job => false,
            Wait::Rest { until_ms } => self.clock.has_reached(until_ms),
            Wait::Master { .. } if !link.arrived.is_empty() => {
                link.machine.handle_bytes(&std::mem::take(&mut link.arrived));
                true
            }
            Wait::Master { .. } if link.is_broken => {
                link.machine.handle_failure(LinkFailure::Connection("it was closed".into()));
                true
            }
            Wait::Master { until_ms } => self.clock.has_reached(until_ms),
            Wait::Feed { pending_bytes, until_ms } => {
                pending <= pending_bytes || self.clock.has_reached(until_ms)
            }
            Wait::Drain => {
                self.feed.take_if(|_| pending == 0);
                pending == 0
            }
        };
        if let Some(Feed { applied_bytes, .. }) = self.feed {
            link.machine.handle_progress(FeedProgress { applied_bytes, synced_bytes: None });
        }
        is_over
    }

    fn act(&mut self, link: &mut Link, action: LinkAction) -> Wait {
        let until_ms = self.clock.next_tick_ms(LINK_TICK_MS);
        let id = link.machine.id();
        match action {
            LinkAction::Rest(rest_ms) => {
                return Wait::Rest { until_ms: self.clock.now_ms + rest_ms };
            }
            LinkAction::Connect(address) => {
                let connect =
                    |node| self.machine.world.borrow_mut().connect(self.machine.node, node);
                link.wire = node_at(address.port).map(connect);
                link.is_broken = link.wire.is_none();
            }
            LinkAction::Send(bytes) => {
                link.wire.inspect(|&wire| self.machine.send(wire, bytes));
            }
            LinkAction::Receive => return Wait::Master { until_ms },
            LinkAction::SampleKeys => {
                return self.await_job(id, move |process, job| {
                    let Some(link) = process.link_with(id) else { return };
                    link.sample = cores::keys(job.shards);
                    link.machine.handle_keys(!link.sample.is_empty());
                });
            }
            LinkAction::CreateSnapshot => link.snapshot.clear(),
            LinkAction::AppendSnapshot(bytes) => link.snapshot.extend(bytes),
            LinkAction::LoadSnapshot => {
                self.note_loss();
                let dataset = link.dataset.insert(Dataset::new(self.cores.count()));
                let loaded = dataset.read(&link.snapshot).expect("replica: a snapshot is whole");
                let keys = cores::keys(&dataset.shards);
                link.machine.handle_snapshot(SnapshotFacts {
                    has_keys: !keys.is_empty(),
                    position: Position::from_aux(&loaded.aux),
                    sampled_keys: link.sample.len(),
                    kept_keys: link.sample.iter().filter(|key| keys.contains(key)).count(),
                });
            }
            LinkAction::GoUp(synced) => {
                return self.await_job(id, |process, job| process.go_up(job, synced));
            }
            LinkAction::Apply(bytes) => {
                let feed = self.feed.as_mut().expect("the link is up");
                let units = Unit::parse_all(&bytes, &mut feed.db, self.cores.count());
                feed.given_bytes += bytes.len() as u64;
                feed.frames.push_back((bytes, units));
                self.delay_core(0);
            }
            LinkAction::AwaitFeed(pending_bytes) => return Wait::Feed { pending_bytes, until_ms },
            LinkAction::Update => {
                return self.await_job(id, |process, job| process.drive(job, Replicator::update));
            }
            LinkAction::HangUp => {
                link.wire.take().inspect(|&wire| self.machine.close(wire));
                link.arrived.clear();
                link.dataset = None;
                return Wait::Drain;
            }
            LinkAction::Stop => unreachable!("a link that is not current has been cancelled"),
        }
        Wait::Nothing
    }

    fn await_job(
        &mut self,
        id: MasterLinkId,
        work: impl FnOnce(&mut Process, &mut Running) + 'static,
    ) -> Wait {
        self.submit(move |process, job| {
            work(process, job);
            job.on_release(move |process| {
                process.link_with(id).into_iter().for_each(|link| link.wait = Wait::Nothing);
            });
        });
        Wait::Job
    }

    fn go_up(&mut self, job: &mut Running, synced: Box<Synced>) {
        let Some(link) = self.link_with(synced.link) else { return };
        let step = match link.dataset.take() {
            Some(dataset) => {
                let snapshot = std::mem::take(&mut link.snapshot);
                if self.machine.kept.has_led {
                    self.witness.push((job.ticket, Step::Overwritten(cores::data(job.shards))));
                }
                self.install(job, dataset, snapshot);
                Step::FullSync(cores::data(job.shards))
            }
            None => Step::PartialSync,
        };
        self.witness.push((job.ticket, step));
        self.feed = Some(Feed {
            id: job.ticket,
            db: synced.position.db,
            frames: VecDeque::new(),
            given_bytes: 0,
            applied_bytes: 0,
        });
        self.drive(job, |it| it.handle_link_up(synced));
    }

    /// The entries of a batch that applies the feed's next frame.
    pub fn plan_frame(&self) -> Option<Vec<Entry>> {
        let (_, units) = self.feed.as_ref()?.frames.front()?;
        let entry = |unit: &Rc<Unit>| Entry { unit: unit.clone(), origin: None, refusal: None };
        Some(units.iter().map(entry).collect())
    }

    /// Takes that frame, and returns what is to be done at the batch's release.
    pub fn take_frame(&mut self) -> Action {
        let feed = self.feed.as_mut().expect("it has a frame");
        let id = feed.id;
        let (bytes, _) = feed.frames.pop_front().expect("it has a frame");
        Box::new(move |process| {
            process.replicator.handle_relayed(&bytes);
            if let Some(feed) = process.feed.as_mut().filter(|feed| feed.id == id) {
                feed.applied_bytes += bytes.len() as u64;
            }
        })
    }
}
