//! A voter: it keeps each group's promise and roster, and never takes either back.
//!
//! **No answer may leave while [`Voter::is_unsaved`].** A promise that a crash undid would let two
//! majorities disagree.
//!
//! The carrier gives each request a *label*, its own name for the sender's group: a sentinel's name
//! for the master, or the id of a shard. That is how a node with an empty directory finds its group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::messages::{Ask, Report};
use super::text::{self, fields};
use super::{
    Answer, CopyId, GroupId, Malformed, Request, Roster, Rule, Seat, State, Term, VoterId, Voters,
};

const FILE_TAG: &str = "pinion-voter-1";
/// Only nodes with no working master report, and only for as long as they say.
const MAX_REPORTS: usize = 4096;
const MAX_REPORT_LIFE_MS: u64 = 600_000;

#[derive(Clone, Default)]
struct Record {
    promise: Term,
    /// The round of the claim that has the promise, whose repetitions are granted too.
    promised_round: Option<u64>,
    roster: Option<Roster>,
}
fields!(Record: promise, promised_round, roster);

struct File {
    id: VoterId,
    labels: Vec<(String, GroupId)>,
    records: Vec<(GroupId, Record)>,
}
fields!(File: id, labels, records);

struct HeardReport {
    label: String,
    report: Report,
    until_ms: u64,
}

pub struct Voter {
    id: VoterId,
    labels: BTreeMap<String, GroupId>,
    records: BTreeMap<GroupId, Record>,
    /// Each list that the records have, so that they share it.
    voter_lists: BTreeSet<Voters>,
    reports: BTreeMap<CopyId, HeardReport>,
    is_unsaved: bool,
}

impl Voter {
    /// One that has no file yet. `name` is the id of its sentinel or node.
    pub fn new(name: impl AsRef<[u8]>, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed).u64(..);
        let incarnation = if Rule::VoterId.holds() { random } else { 0 };
        Self {
            id: VoterId { seat: Seat::of(name), incarnation },
            labels: BTreeMap::new(),
            records: BTreeMap::new(),
            voter_lists: BTreeSet::new(),
            reports: BTreeMap::new(),
            is_unsaved: true,
        }
    }

    /// Reads what [`Self::to_file`] gave. Under another `name` it is a new voter, which still knows
    /// which groups are guarded.
    pub fn load(file: &str, name: impl AsRef<[u8]>, seed: u64) -> Result<Self, Malformed> {
        let File { id, labels, records } = text::decode(FILE_TAG, file)?;
        let mut voter = Self::new(name, seed);
        if id.seat == voter.id.seat {
            voter.id = id;
            voter.is_unsaved = false;
        }
        voter.labels = labels.into_iter().collect();
        voter.records = records.into_iter().collect();
        if !Rule::SavedPromise.holds() {
            for record in voter.records.values_mut() {
                record.promise = record.roster.as_ref().map_or(0, |roster| roster.version.term);
            }
        }
        Ok(voter)
    }

    pub fn to_file(&self) -> String {
        let labels = self.labels.clone().into_iter().collect();
        let records = self.records.clone().into_iter().collect();
        text::encode(FILE_TAG, &File { id: self.id, labels, records }) + "\n"
    }

    pub fn id(&self) -> VoterId {
        self.id
    }

    pub fn is_unsaved(&self) -> bool {
        self.is_unsaved
    }

    /// Says that the present [`Self::to_file`] is synced to disk.
    pub fn saved(&mut self) {
        self.is_unsaved = false;
    }

    /// The newest that this voter has. Others may have a newer one.
    pub fn roster(&self, label: &str) -> Option<&Roster> {
        self.records.get(self.labels.get(label)?)?.roster.as_ref()
    }

    /// Lets the label stand for other servers. The group's promise and roster are kept.
    pub fn forget_label(&mut self, label: &str) {
        self.is_unsaved |= self.labels.remove(label).is_some();
    }

    /// `may_found` is whether the carrier takes the sender for the master, and is not replacing it.
    pub fn handle(
        &mut self,
        label: &str,
        request: Request,
        may_found: bool,
        now_ms: u64,
    ) -> Answer {
        let Request { round, group, ask } = request;
        let group = group.or_else(|| self.labels.get(label).copied());
        let is_store = matches!(ask, Ask::Store(_) | Ask::Found(..));
        let mut reports = Vec::new();
        let is_granted = match ask {
            Ask::Look(report) => {
                reports = self.exchange_reports(label, group, report, now_ms);
                true
            }
            Ask::Claim(term) => group.is_some_and(|group| self.promise(group, term, round)),
            Ask::Store(roster) => self.store(label, roster, None),
            Ask::Found(roster, ended) => {
                may_found && self.is_vacant(label, ended) && self.store(label, roster, ended)
            }
        };
        let record = group.and_then(|group| self.records.get(&group));
        let promise = record.map_or(0, |record| record.promise);
        let roster = record.filter(|_| !(is_store && is_granted)).and_then(|it| it.roster.clone());
        Answer { round, voter: self.id, is_granted, promise, roster, reports }
    }

    fn promise(&mut self, group: GroupId, term: Term, round: u64) -> bool {
        let record = self.records.entry(group).or_default();
        if term > record.promise {
            record.promise = term;
            record.promised_round = Some(round);
            self.is_unsaved = true;
        }
        term == record.promise
            && (record.promised_round == Some(round) || !Rule::OnePromise.holds())
    }

    /// Whether no guarded group has the label, but for one that has `ended`.
    fn is_vacant(&self, label: &str, ended: Option<GroupId>) -> bool {
        self.roster(label).is_none_or(|it| it.state != State::On || Some(it.group) == ended)
    }

    /// Returns whether the voter has the roster now.
    fn store(&mut self, label: &str, mut roster: Roster, ended: Option<GroupId>) -> bool {
        let (group, version) = (roster.group, roster.version);
        let takes_label = roster.state != State::Off && self.is_vacant(label, ended);
        let record = self.records.entry(group).or_default();
        let held = record.roster.as_ref().map(|held| held.version);
        if held != Some(version) {
            let is_outbid = version.term < record.promise && Rule::Promise.holds();
            let is_old = held > Some(version) && Rule::NewerOnly.holds();
            if is_outbid || is_old {
                return false;
            }
            for voters in [&mut roster.voters].into_iter().chain(&mut roster.next_voters) {
                self.voter_lists.insert(voters.clone());
                *voters = self.voter_lists.get(voters).expect("it was inserted").clone();
            }
            record.promise = record.promise.max(version.term);
            record.roster = Some(roster);
            self.voter_lists.retain(|voters| Arc::strong_count(voters) > 1);
            self.is_unsaved = true;
        }
        if takes_label {
            self.is_unsaved |= self.labels.insert(label.into(), group) != Some(group);
        }
        true
    }

    /// Keeps the sender's report, and returns those of the rest of its group.
    fn exchange_reports(
        &mut self,
        label: &str,
        group: Option<GroupId>,
        report: Option<Report>,
        now_ms: u64,
    ) -> Vec<Report> {
        let sender = report.as_ref().map(|report| report.identity.copy);
        self.reports.retain(|&copy, heard| heard.until_ms > now_ms && Some(copy) != sender);
        let is_fellow = |heard: &&HeardReport| match group {
            Some(group) => heard.report.identity.group == group,
            None => heard.label == label,
        };
        let others = self.reports.values().filter(is_fellow).map(|it| it.report.clone()).collect();
        if let Some(report) = report.filter(|_| self.reports.len() < MAX_REPORTS) {
            let until_ms = now_ms + report.life_ms.min(MAX_REPORT_LIFE_MS);
            let copy = report.identity.copy;
            self.reports.insert(copy, HeardReport { label: label.into(), report, until_ms });
        }
        others
    }
}
