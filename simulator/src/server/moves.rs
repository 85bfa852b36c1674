//! A server's part in moving one slot, key by key or atomically, with the requests of that slot's
//! clients. It follows `features/cluster/migration` in the server; the decisions are the real ones.
//!
//! Everything here runs as a job. The two sides of a move send each other `MOVE` requests, replies
//! included, on a link of their own.

use std::collections::BTreeSet;

use pinion_cluster::migration::{
    self, Decision, Export, Outcome, Report, Staging, Step, Verdict, decide,
};
use pinion_cluster::node::{self, Health, Node, Ranges, SlotOrder};
use pinion_engine::keyspace::slot;
use pinion_order::Fence;

use super::cores::Running;
use super::process::Process;
use crate::wire::{self, node_at};
use crate::world::LinkId;

pub const KEYS: [&str; 3] = ["{b}0", "{b}1", "{b}2"];
/// Empty if the slot's keys are a partial copy, or else the name and target of a frozen export.
pub(super) const MARKER: &str = "{b}marker";
const PATIENCE_MS: u64 = 600;
const REST_MS: u64 = 20;

pub fn moving_slot() -> u16 {
    slot(MARKER.as_bytes())
}

fn slots() -> Ranges {
    Ranges::one(moving_slot())
}

#[derive(Clone, Debug)]
pub enum Request {
    /// Appends the token, which may be empty, and answers with the whole value.
    Append {
        key: usize,
        token: String,
        is_asking: bool,
    },
    Importing(node::NodeId),
    Migrating(node::NodeId),
    Assign(node::NodeId),
    /// MIGRATE of one key, with REPLACE or not.
    Migrate {
        replaces: bool,
    },
    Export(node::NodeId),
    /// Takes a new config epoch without a vote.
    NewEpoch,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Value(String),
    Ask,
    Done,
    NoKey,
    BusyKey,
    Refused,
}

/// Gets the reply, unless the process ends or is deposed first.
pub type Caller = Box<dyn FnOnce(Reply)>;

#[derive(Default)]
pub struct Moves {
    export: Option<Sending>,
    /// The name of the import that is under way.
    import: Option<String>,
    /// The key that MIGRATE holds.
    migrating: Option<(usize, Caller)>,
    /// The link on which a reply is awaited, and until when.
    call: Option<(LinkId, u64)>,
    is_frozen: bool,
}

struct Sending {
    name: String,
    target: node::NodeId,
    export: Export,
    backlog: BTreeSet<usize>,
    /// When the next step is due, unless one is under way.
    due_ms: Option<u64>,
}

impl Process {
    pub(super) fn node(&mut self) -> &mut Node {
        &mut self.cluster.as_mut().expect("it is in a cluster").bus.node
    }

    fn may_write(&mut self) -> bool {
        self.rules.is_loaded && !self.rules.duties.is_replica && !self.is_paused()
    }

    pub fn serve_move(&mut self, job: &mut Running, request: Request, caller: Caller) {
        let routes = self.rules.routes.clone().unwrap_or_default();
        if !self.may_write() || self.rules.duties.outage.is_some() || routes.master.is_some() {
            return caller(Reply::Refused);
        }
        let slot = moving_slot();
        let is_mine = routes.mine.contains(slot);
        let is_served = routes.health == Health::Up && !self.moves.is_frozen;
        let first_key = (0..KEYS.len()).find(|&key| job.read(KEYS[key]).is_some());
        let mut set_slot = |order: SlotOrder| match self.node().set_slot(slot, order) {
            Ok(()) => Reply::Done,
            Err(_) => Reply::Refused,
        };
        let reply = match &request {
            Request::Importing(source) => set_slot(SlotOrder::Importing(source.as_bytes())),
            Request::Migrating(target) => set_slot(SlotOrder::Migrating(target.as_bytes())),
            Request::Assign(owner) => {
                set_slot(SlotOrder::Node { owner: owner.as_bytes(), has_keys: first_key.is_some() })
            }
            Request::NewEpoch => {
                self.node().claim_slots(&Ranges::default()).map_or(Reply::Refused, |()| Reply::Done)
            }
            _ if !is_served || self.moves.migrating.is_some() => Reply::Refused,
            Request::Append { key, token, is_asking } => {
                let is_asked_for = *is_asking && routes.importing.contains_key(&slot);
                if !is_mine && !is_asked_for {
                    Reply::Refused
                } else if routes.migrating.contains_key(&slot) && job.read(KEYS[*key]).is_none() {
                    Reply::Ask
                } else {
                    self.append(job, *key, token)
                }
            }
            Request::Migrate { replaces } => match (routes.migrating.get(&slot), first_key) {
                (Some(target), Some(key)) if self.replicator.has_lease() => {
                    let value = job.read(KEYS[key]).expect("it was found");
                    self.call(target.port, &["RESTORE", KEYS[key], &value, &replaces.to_string()]);
                    return self.moves.migrating = Some((key, caller));
                }
                (Some(_), None) => Reply::NoKey,
                _ => Reply::Refused,
            },
            Request::Export(_) if !is_mine || self.moves.export.is_some() => Reply::Refused,
            Request::Export(_) if self.node().is_disputed(&slots()) => Reply::Refused,
            Request::Export(target) => {
                let name = node::NodeId::random(&mut self.rng).to_string();
                self.start_export(name, *target, Export::start());
                Reply::Done
            }
        };
        self.take_up_duties(job);
        self.after_confirmation(job, true, move |_, is_confirmed| {
            is_confirmed.then(|| caller(reply));
        });
    }

    fn append(&mut self, job: &mut Running, key: usize, token: &str) -> Reply {
        if !token.is_empty() {
            job.write(&["APPEND", KEYS[key], token]);
            self.moves.export.iter_mut().for_each(|sending| _ = sending.backlog.insert(key));
        }
        Reply::Value(job.read(KEYS[key]).unwrap_or_default())
    }

    fn call(&mut self, port: u16, words: &[&str]) {
        let target = node_at(port).expect("a node has a port");
        let link = self.machine.world.borrow_mut().connect(self.machine.node, target);
        self.machine.send(link, wire::request(&[&["MOVE"], words].concat()));
        self.moves.call = Some((link, self.clock.now_ms + PATIENCE_MS));
    }

    /// Takes a request of the other side, or its reply.
    pub fn receive_move(&mut self, job: &mut Running, link: LinkId, words: &[&str]) {
        if let ["REPLY", word] = words {
            self.answer(link, Fence::NONE, Vec::new());
            if self.moves.call.is_some_and(|(awaited, _)| awaited == link) {
                self.end_call(job, word);
            }
            return;
        }
        let is_master = self.may_write() && self.node().me().is_master();
        let word = if is_master { self.answer_source(job, words) } else { "ERR" };
        self.take_up_duties(job);
        self.after_confirmation(job, false, move |process, is_confirmed| {
            let word = if is_confirmed { word } else { "ERR" };
            process.answer(link, Fence::NONE, wire::request(&["MOVE", "REPLY", word]));
        });
    }

    fn answer_source(&mut self, job: &mut Running, words: &[&str]) -> &'static str {
        let routes = self.rules.routes.clone().unwrap_or_default();
        let id = |word: &str| node::NodeId::parse(word.as_bytes()).expect("it is an id");
        let is_at = |source| matches!(routes.owner(moving_slot()), node::Owner::Other(it) if it.id == id(source));
        let is_current = |moves: &Moves, name| moves.import.as_deref() == Some(name);
        match *words {
            ["RESTORE", ..] if !routes.importing.contains_key(&moving_slot()) => return "ERR",
            ["RESTORE", key, _, "false"] if job.read(key).is_some() => return "BUSYKEY",
            ["RESTORE", key, value, _] => job.write(&["SET", key, value]),
            ["BEGIN", ..] if routes.importing.contains_key(&moving_slot()) => return "ERR",
            ["BEGIN", name, source] if is_at(source) && self.moves.export.is_none() => {
                self.drop_moving_slot(job);
                job.write(&["SET", MARKER, ""]);
                self.moves.import = Some(name.into());
            }
            ["KEY", name, key, value] if is_current(&self.moves, name) => {
                job.write(&["SET", key, value]);
            }
            ["SYNC", name] if is_current(&self.moves, name) => {}
            [verb @ ("COMMIT" | "SETTLE"), name, source, target]
                if self.node().stands_for(id(target)) =>
            {
                let order = if verb == "COMMIT" {
                    migration::Order::Commit
                } else {
                    migration::Order::Settle
                };
                let is_staged = self.moves.import.take_if(|import| import == name).is_some();
                match decide(order, if is_staged { Staging::Intact } else { Staging::Absent }) {
                    Decision::Claim if is_at(source) => {
                        let taken = self.node().take_move(id(name), id(source), &slots());
                        taken.expect("it is a master");
                        self.take_up_duties(job);
                        job.write(&["DEL", MARKER]);
                    }
                    Decision::Claim | Decision::Discard => self.drop_moving_slot(job),
                    Decision::Nothing => {}
                }
                return match self.node().verdict(id(name), id(source), &slots()) {
                    Verdict::Taken => "TAKEN",
                    Verdict::Refused => "REFUSED",
                };
            }
            _ => return "ERR",
        }
        "OK"
    }

    fn end_call(&mut self, job: &mut Running, word: &str) {
        self.moves.call.take().into_iter().for_each(|(link, _)| self.close(link));
        if let Some((key, caller)) = self.moves.migrating.take() {
            if word == "OK" && !self.rules.duties.is_replica {
                job.write(&["DEL", KEYS[key]]);
            }
            return caller(if word == "BUSYKEY" { Reply::BusyKey } else { Reply::Refused });
        }
        let Some(sending) = &self.moves.export else { return };
        self.advance_export(match (word, sending.export.step()) {
            ("OK", Step::Copy) => {
                Report::Copied { is_walking: false, backlog: sending.backlog.len() }
            }
            ("OK", _) => Report::Done,
            ("TAKEN", _) => Report::Answered(Verdict::Taken),
            ("REFUSED", _) => Report::Answered(Verdict::Refused),
            _ => Report::Failed(word.into()),
        });
    }

    fn start_export(&mut self, name: String, target: node::NodeId, export: Export) {
        let backlog = (0..KEYS.len()).collect();
        self.moves.export = Some(Sending { name, target, export, backlog, due_ms: Some(0) });
    }

    fn advance_export(&mut self, report: Report) {
        let Some(target) = self.moves.export.as_ref().map(|it| it.target) else { return };
        if let Report::Answered(verdict) = report {
            self.node().hear_verdict(verdict);
        }
        let outlook = self.node().outlook(&slots(), target, false);
        let sending = self.moves.export.as_mut().expect("it was just there");
        sending.export.advance(report, outlook);
        log::info!("Node {}'s export is at {:?}", self.machine.node, sending.export.step());
        sending.due_ms = Some(self.clock.now_ms + self.rng.u64(..REST_MS));
    }

    pub fn tend_moves(&mut self) -> bool {
        if let Some((link, deadline_ms)) = &mut self.moves.call
            && self.clock.has_reached(*deadline_ms)
        {
            let late = *link;
            *deadline_ms = u64::MAX;
            self.submit(move |process, job| {
                if process.moves.call.is_some_and(|(link, _)| link == late) {
                    process.end_call(job, "IOERR");
                }
            });
            return true;
        }
        let due_ms = self.moves.export.as_mut().map(|sending| &mut sending.due_ms);
        let is_due = due_ms.and_then(|it| it.take_if(|ms| self.clock.has_reached(*ms))).is_some();
        if is_due {
            self.submit(Self::take_export_step);
        }
        is_due
    }

    fn take_export_step(&mut self, job: &mut Running) {
        self.take_up_duties(job);
        let sending = self.moves.export.as_mut().expect("only a step ends an export");
        let name = sending.name.clone();
        let target = sending.target;
        let step = sending.export.step().clone();
        let key = (step == Step::Copy).then(|| sending.backlog.pop_first()).flatten();
        let value = key.and_then(|key| Some((KEYS[key], job.read(KEYS[key])?)));
        let source = self.node().me().id;
        let words = match (&step, &value) {
            (Step::Open, _) => vec!["BEGIN", &name, source.as_str()],
            (Step::Copy, Some((key, value))) => vec!["KEY", &name, key, value],
            (Step::Copy | Step::Sync, _) => vec!["SYNC", &name],
            (Step::Commit, _) => vec!["COMMIT", &name, source.as_str(), target.as_str()],
            (Step::Settle, _) => vec!["SETTLE", &name, source.as_str(), target.as_str()],
            (Step::Freeze, _) => return self.freeze(job, &name, target),
            (Step::Finish(outcome), _) => return self.finish_export(job, target, outcome),
        };
        match self.node().heir_of(target).map(|heir| heir.address.port) {
            Some(port) => self.call(port, &words),
            None => self.advance_export(Report::Failed("no master".into())),
        }
    }

    fn freeze(&mut self, job: &mut Running, name: &str, target: node::NodeId) {
        if !self.may_write() || !self.node().me().slots.contains(moving_slot()) {
            return self.advance_export(Report::Failed("no writes".into()));
        }
        job.write(&["SET", MARKER, &format!("{name} {target}")]);
        self.moves.is_frozen = true;
        self.node().freeze(&slots(), target);
        self.take_up_duties(job);
        self.after_confirmation(job, false, |process, is_confirmed| {
            process.advance_export(if is_confirmed {
                Report::Done
            } else {
                Report::Failed("deposed".into())
            });
        });
    }

    fn finish_export(&mut self, job: &mut Running, target: node::NodeId, outcome: &Outcome) {
        let ownership = self.node().outlook(&slots(), target, false).ownership;
        if let Some(sending) = self.moves.export.take_if(|it| !it.export.may_finish(ownership)) {
            return self.start_export(sending.name, target, Export::resume());
        }
        let is_master = self.node().me().is_master();
        if self.moves.is_frozen && is_master && self.rules.duties.is_replica {
            return self.advance_export(Report::Done);
        }
        if *outcome == Outcome::Abandoned {
            _ = self.node().claim_slots(&Ranges::default());
        }
        if std::mem::take(&mut self.moves.is_frozen) {
            if self.node().me().slots.contains(moving_slot()) {
                job.write(&["DEL", MARKER]);
            }
            self.node().thaw();
        }
        self.moves.export = None;
        self.take_up_duties(job);
    }

    /// Follows new routes. With `recovers`, the data is another process's.
    pub fn follow_moves(&mut self, job: &mut Running, recovers: bool) {
        let routes = self.rules.routes.as_ref().expect("it is in a cluster");
        let is_mine = routes.mine.contains(moving_slot());
        if routes.master.is_some() {
            self.moves.import = None;
        } else if routes.importing.contains_key(&moving_slot())
            && self.moves.import.take().is_some()
        {
            self.drop_moving_slot(job);
        }
        let Some(note) = job.read(MARKER).filter(|_| recovers) else {
            if recovers {
                self.node().thaw();
            }
            return;
        };
        match note.split_once(' ') {
            _ if !is_mine => self.drop_moving_slot(job),
            None => job.write(&["DEL", MARKER]),
            Some((name, target)) => {
                let target = node::NodeId::parse(target.as_bytes()).expect("it is an id");
                self.moves.is_frozen = true;
                self.node().freeze(&slots(), target);
                if self.moves.export.is_none() {
                    self.start_export(name.into(), target, Export::resume());
                }
            }
        }
    }

    /// The marker goes last.
    pub fn drop_moving_slot(&mut self, job: &mut Running) {
        for key in KEYS.into_iter().chain([MARKER]) {
            if job.read(key).is_some() {
                job.write(&["DEL", key]);
            }
        }
    }
}
