//! The source of an atomic migration: a thread that carries out the steps of one export at a time.
//!
//! The thread does all the waiting for the target, and reaches the data through short jobs, so clients
//! are held only from the freeze to the commit. The freeze is confirmed before the commit is sent, so
//! neither a restarted source nor its successor serves slots that the target may have taken.

use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use pinion_cluster::migration::{Export, Outcome, Outlook, Ownership, Report, Step, Verdict};
use pinion_cluster::node::{self, Node, Ranges};
use pinion_engine::keyspace::{ExportProgress, is_marker};
use pinion_engine::{Entry, Error, ShardSet};
use pinion_persistence::rdb::{Format, is_large, payload};
use pinion_resp::{InfoRecord, OwnedRequest, Value};

use super::import::{REFUSED, TAKEN};
use super::jobs::{Jobs, Plan, Record, Side, flushes};
use crate::features::cluster::slots::{self, ClusterRules};
use crate::features::cluster::{Cluster, control};
use crate::features::replication;
use crate::os::dial::{Dialer, Peer, PeerError};
use crate::os::threads;
use crate::runtime::{Epoch, Job, Pause, RuntimeContext};

/// What one step takes from one shard. The target applies that in one go.
const KEYS_PER_STEP: usize = 2048;
const BYTES_PER_STEP: usize = 1 << 20;
/// How many requests may await their replies.
const WINDOW: usize = 8;
/// How long the target may be silent, and how long once commands are held.
const TIMEOUT: Duration = Duration::from_secs(30);
const FROZEN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a target may take to hear the news on which an export rests.
const BEGIN_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const POLL_PERIOD: Duration = Duration::from_millis(1);
/// How long commands wait for a target that is out of reach after a commit, before they are refused.
const SETTLE_PATIENCE: Duration = Duration::from_secs(1);

const FLUSHED: &str = "Data was flushed";

/// Adds exports, and sees to it that a thread runs them.
pub fn queue(cluster: &'static Cluster, plans: Vec<Plan>, is_resumed: bool) -> Result<(), Error> {
    let jobs = &mut Jobs::of(cluster);
    if !jobs.has_exporter {
        threads::spawn("slot-export", move || run(cluster)).map_err(Error::new)?;
        jobs.has_exporter = true;
    }
    plans
        .into_iter()
        .for_each(|plan| jobs.add(Arc::new(plan), Side::Export { is_resumed }, "queued"));
    Ok(())
}

/// Takes over an export that an earlier process had frozen. Needs an epoch operation.
pub fn resume(cx: &mut Epoch, plan: Plan) {
    freeze(cx, &plan);
    if Jobs::of(Cluster::of(cx)).named(plan.name).is_none() {
        queue(Cluster::of(cx), vec![plan], true).expect("a thread can be started");
    }
}

fn run(cluster: &'static Cluster) {
    loop {
        let mut jobs = Jobs::of(cluster);
        let next =
            jobs.active().find(|job| job.is_export()).map(|job| (job.plan.clone(), job.side));
        jobs.has_exporter = next.is_some();
        drop(jobs);
        let Some((plan, side)) = next else { return };
        let is_frozen = side == Side::Export { is_resumed: true };
        Exporter {
            cluster,
            plan,
            peer: None,
            unanswered: 0,
            flushes: 0,
            is_frozen,
            frozen_since: None,
            doubt_since: None,
        }
        .run();
    }
}

/// Connects to another node's client port, and logs in as a replica would.
pub fn dial(cluster: &Cluster, node: &node::Peer, timeout: Duration) -> Result<Peer, PeerError> {
    let rules = cluster.runtime.rules();
    let config = &rules.config;
    let dialer = Dialer::new(config, &rules.tls.cluster);
    let mut peer = Peer::open(&dialer, (&node.ip, node.port), timeout)?;
    if let Some(password) = &config.masterauth {
        peer.authenticate(config.masteruser.as_deref(), password)?;
    }
    Ok(peer)
}

/// Marks slots as offered to their target, and holds their commands.
fn freeze(cx: &mut Epoch, plan: &Plan) {
    slots::hold(cx, plan.slots.clone(), false);
    Cluster::of(cx).control().lock().node.freeze(&plan.slot_ranges(), plan.target);
}

/// Keys from one shard. Large values are left for the thread to encode.
#[derive(Default)]
struct Parcel {
    words: OwnedRequest,
    large: Vec<Entry>,
    keys: usize,
}

impl Parcel {
    fn add(&mut self, name: &[u8], entry: Option<&Entry>) -> ControlFlow<()> {
        match entry {
            _ if is_marker(name) => return ControlFlow::Continue(()),
            Some(entry) if is_large(entry) => self.large.push(entry.copied(name)),
            _ => encode(&mut self.words, name, entry),
        }
        self.keys += 1;
        let is_full = self.keys == KEYS_PER_STEP || self.words.byte_len() > BYTES_PER_STEP;
        if is_full || !self.large.is_empty() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

fn encode(words: &mut OwnedRequest, name: &[u8], entry: Option<&Entry>) {
    let format = Format { compression: false, ..Format::default() };
    words.push(name);
    words.push(
        itoa::Buffer::new().format(entry.and_then(Entry::deadline_ms).unwrap_or(0)).as_bytes(),
    );
    words.push(&entry.map(|entry| payload::dump(entry, format)).unwrap_or_default());
}

enum Ending {
    Done,
    /// A master that is out of office may not write, and may yet win its office back.
    Postponed,
    /// See [`Export::may_finish`].
    InDoubt,
}

struct Exporter {
    cluster: &'static Cluster,
    plan: Arc<Plan>,
    peer: Option<Peer>,
    unanswered: usize,
    /// The count of flushes when the copy began.
    flushes: u64,
    is_frozen: bool,
    frozen_since: Option<Instant>,
    doubt_since: Option<Instant>,
}

impl Exporter {
    fn run(mut self) {
        let mut export = if self.is_frozen { Export::resume() } else { Export::start() };
        loop {
            let result = match export.step() {
                Step::Open => self.open(),
                Step::Copy => self.copy(),
                Step::Sync => self.sync(),
                Step::Freeze => self.freeze(),
                Step::Commit => self.order("COMMIT"),
                Step::Settle => self.settle(),
                Step::Finish(outcome) => match self.finish(&export, outcome) {
                    Ending::Done => return,
                    Ending::Postponed => {
                        sleep(RETRY_PAUSE);
                        continue;
                    }
                    Ending::InDoubt => {
                        export = Export::resume();
                        continue;
                    }
                },
            };
            let report = result.unwrap_or_else(|error| {
                self.peer = None;
                Report::Failed(format!("{error:#}"))
            });
            export.advance(report, self.outlook());
            if !matches!(export.step(), Step::Finish(_)) {
                self.record(|record| record.update(export.state(), 0));
            }
        }
    }

    fn record<R>(&self, action: impl FnOnce(&mut Record) -> R) -> R {
        action(
            Jobs::of(self.cluster).named(self.plan.name).expect("only its thread ends an export"),
        )
    }

    fn outlook(&self) -> Outlook {
        let is_cancelled = self.record(|record| record.is_cancelled);
        let node = &self.cluster.control().lock().node;
        node.outlook(&self.plan.slot_ranges(), self.plan.target, is_cancelled)
    }

    fn connect(&mut self) -> anyhow::Result<()> {
        let target = control::find_heir(self.cluster, self.plan.target)?;
        let timeout = if self.is_frozen { SETTLE_PATIENCE } else { TIMEOUT };
        self.peer = Some(dial(self.cluster, &target, timeout)?);
        self.unanswered = 0;
        Ok(())
    }

    fn peer(&mut self) -> &mut Peer {
        self.peer.as_mut().expect("a step that loses the connection ends the copy")
    }

    fn send(&mut self, request: &OwnedRequest) -> &mut Peer {
        self.peer().queue(&request.as_request().iter().collect::<Vec<_>>());
        self.peer()
    }

    fn open(&mut self) -> anyhow::Result<Report> {
        // The machine ends an export that was cancelled while it was queued.
        if self.record(|record| record.is_cancelled) {
            return Ok(Report::Done);
        }
        self.connect()?;
        let begin = self.plan.request("BEGIN");
        let deadline = Instant::now() + BEGIN_PATIENCE;
        // The claim of their last owner could win them in the target's map, which ends an import.
        while self.cluster.control().lock().node.is_disputed(&self.plan.slot_ranges()) {
            ensure!(Instant::now() < deadline, "The slots' last owner has yet to let go of them");
            sleep(POLL_PERIOD);
        }
        while let Err(error) = self.send(&begin).receive() {
            let may_pass =
                matches!(&error, PeerError::Refused(text) if text.starts_with("TRYAGAIN"));
            if !may_pass || Instant::now() > deadline {
                return Err(error.into());
            }
            sleep(RETRY_PAUSE);
        }
        let plan = self.plan.clone();
        self.flushes = self.cluster.runtime.run_epoch(move |cx| {
            for shard in cx.shards_mut() {
                let plan = plan.clone();
                shard.start_export(Box::new(move |slot| plan.slots.contains(slot)));
            }
            flushes(cx)
        });
        Ok(Report::Done)
    }

    fn copy(&mut self) -> anyhow::Result<Report> {
        let (sender, parcels) = mpsc::channel();
        (0..self.cluster.runtime.cores.len())
            .for_each(|shard| self.ask_for_parcel(shard, sender.clone()));
        drop(sender);
        let mut is_walking = false;
        let mut backlog = 0;
        let mut flushes = 0;
        for (mut parcel, progress, flush_count) in parcels {
            is_walking |= progress.is_walking;
            backlog += progress.backlog;
            flushes += flush_count;
            parcel
                .large
                .iter()
                .for_each(|entry| encode(&mut parcel.words, entry.name(), Some(entry)));
            if parcel.keys > 0 {
                self.await_replies(WINDOW - 1)?;
                self.send(&parcel.words).flush()?;
                self.unanswered += 1;
                self.record(|record| record.keys += parcel.keys);
            }
        }
        ensure!(flushes == self.flushes, FLUSHED);
        Ok(Report::Copied { is_walking, backlog })
    }

    fn ask_for_parcel(&self, index: usize, parcels: mpsc::Sender<(Parcel, ExportProgress, u64)>) {
        let words = ["CLUSTER", "IMPORTKEYS", self.plan.name.as_str()].into_iter().collect();
        self.cluster.runtime.submit(Job::on(ShardSet::one(index), move |cx| {
            let shard = cx.shard_mut(index);
            let mut parcel = Parcel { words, ..Parcel::default() };
            let progress = shard.advance_export(|name, entry| parcel.add(name, entry));
            drop(parcels.send((parcel, progress, shard.flush_count())));
        }));
    }

    fn await_replies(&mut self, max_unanswered: usize) -> Result<(), PeerError> {
        while self.unanswered > max_unanswered {
            self.peer().receive()?;
            self.unanswered -= 1;
        }
        Ok(())
    }

    /// The source deletes its keys once the slots have passed, so they must survive a power cut on
    /// the target, and a replica that takes over from it must have them.
    fn sync(&mut self) -> anyhow::Result<Report> {
        self.await_replies(0)?;
        let timeout = if self.is_frozen { FROZEN_TIMEOUT } else { TIMEOUT };
        let timeout_ms = (timeout * 4 / 5).as_millis().to_string();
        if self.peer().info("persistence")?.is("aof_enabled", "1") {
            let counts = self.peer().call(&["WAITAOF", "1", "0", &timeout_ms])?;
            let synced = counts.as_items().and_then(<[_]>::first).and_then(Value::as_integer);
            ensure!(synced == Some(1), "The target's disk is too far behind");
        }
        let replication = self.peer().info("replication")?;
        let is_online = |replica: &InfoRecord| replica.text("state") == Some("online");
        let replicas = replication.numbered("slave").filter(is_online).count() as i64;
        if replicas > 0 {
            let acknowledged = self.peer().call(&["WAIT", &replicas.to_string(), &timeout_ms])?;
            let has_all = acknowledged.as_integer() >= Some(replicas);
            ensure!(has_all, "A replica of the target is too far behind");
        }
        ensure!(self.cluster.runtime.run_epoch(|cx| flushes(cx)) == self.flushes, FLUSHED);
        Ok(Report::Done)
    }

    fn freeze(&mut self) -> anyhow::Result<Report> {
        self.peer().set_timeout(FROZEN_TIMEOUT)?;
        let plan = self.plan.clone();
        let note = plan.to_note();
        self.frozen_since = Some(Instant::now());
        // The note must reach whoever takes over before the commit can be sent.
        let is_frozen = replication::run_confirmed(self.cluster.replication, move |cx| {
            let rules = cx.rules();
            let may_write = rules.pause == Pause::None && rules.write_refusal().is_none();
            let can_freeze = may_write && plan.slots.without(&rules.routes().mine).is_empty();
            if can_freeze {
                slots::leave_note(cx, &plan.slots, note.as_bytes());
                freeze(cx, &plan);
                control::take_up_duties(cx);
            }
            can_freeze
        });
        self.is_frozen = is_frozen != Some(false);
        ensure!(is_frozen == Some(true), "This node takes no writes now");
        Ok(Report::Done)
    }

    fn order(&mut self, verb: &str) -> anyhow::Result<Report> {
        self.doubt_since.get_or_insert_with(Instant::now);
        if self.peer.is_none() {
            self.connect()?;
        }
        self.peer().set_timeout(FROZEN_TIMEOUT)?;
        let verdict = match self.send(&self.plan.request(verb)).receive()? {
            Value::Simple(word) if word == TAKEN.as_bytes() => Verdict::Taken,
            Value::Simple(word) if word == REFUSED.as_bytes() => Verdict::Refused,
            other => bail!("The target answered {other}"),
        };
        self.cluster.control().lock().node.hear_verdict(verdict);
        Ok(Report::Answered(verdict))
    }

    fn settle(&mut self) -> anyhow::Result<Report> {
        let deadline = Instant::now() + RETRY_PAUSE;
        while Instant::now() < deadline {
            if matches!(self.outlook().ownership, Ownership::Passed | Ownership::Lost) {
                return Ok(Report::Done);
            }
            sleep(POLL_PERIOD);
        }
        let patience = if self.peer.is_some() { FROZEN_TIMEOUT } else { SETTLE_PATIENCE };
        let is_overdue = self.doubt_since.is_some_and(|since| since.elapsed() > patience);
        if is_overdue
            && self
                .cluster
                .runtime
                .rules()
                .transit()
                .handover
                .as_ref()
                .is_some_and(|h| !h.is_overdue)
        {
            log::warn!("Refusing slots {} until {} answers", self.plan.ranges(), self.plan.target);
            let slots = self.plan.slots.clone();
            self.cluster.runtime.run_epoch(move |cx| slots::hold(cx, slots, true));
        }
        self.order("SETTLE")
    }

    /// Releases the slots and ends the record in one operation, so that [`resume`] finds either both
    /// or neither.
    fn finish(&mut self, export: &Export, outcome: &Outcome) -> Ending {
        self.peer = None;
        let export = export.clone();
        let frozen_since = self.frozen_since;
        let plan = self.plan.clone();
        let is_frozen = self.is_frozen;
        let is_abandoned = *outcome == Outcome::Abandoned;
        let message = match outcome {
            Outcome::Success => "",
            Outcome::Cancelled => "Cancelled by a client",
            Outcome::Failed(reason) => reason,
            Outcome::Abandoned => "The target has gone without the slots, so this node keeps them",
        };
        let message = message.to_owned();
        self.cluster.runtime.run_epoch(move |cx| {
            let cluster = Cluster::of(cx);
            cx.shards_mut().iter_mut().for_each(|shard| shard.stop_export());
            // The routes must be as new as the node, or slots that have gone would be served.
            control::take_up_duties(cx);
            let rules = cx.rules();
            if is_frozen && rules.routes().master.is_none() && rules.replication.is_replica {
                return Ending::Postponed;
            }
            let outlook =
                cluster.control().lock().node.outlook(&plan.slot_ranges(), plan.target, false);
            if !export.may_finish(outlook.ownership) {
                return Ending::InDoubt;
            }
            // Claiming no slots takes a new config epoch, which outranks the target's claim.
            let outrank = |node: &mut Node| node.claim_slots(&Ranges::default());
            if is_abandoned && let Err(error) = control::change(cx, outrank) {
                log::warn!("Cannot take a new config epoch after an abandoned migration: {error}");
            }
            if is_frozen {
                slots::release(cx, &plan.slots);
                cluster.control().lock().node.thaw();
                control::take_up_duties(cx);
            }
            let mut jobs = Jobs::of(cluster);
            let record = jobs.named(plan.name).expect("only its thread ends an export");
            record.pause = frozen_since.map_or(Duration::ZERO, |since| since.elapsed());
            record.end(export.state(), &message);
            Ending::Done
        })
    }
}
