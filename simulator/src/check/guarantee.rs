//! A guarded group is linearizable: its masters together behave as one thread.
//!
//! `order` has shown that of each master by itself. What is left is that all they have answered lies
//! on one path of [`Versions`], in an order that keeps to real time, and that every later master starts
//! on that path.
//!
//! An override may leave the path, so it begins a new *era*. One that no operator has ordered must
//! have had its reason: that every member had lost its data.

use std::collections::BTreeMap;

use pinion_cluster::roster::{GroupId, Term};

use super::versions::{Version, Versions};
use crate::history::{Call, Ending, History, Office, Step};
use crate::model::OperationId;
use crate::world::NodeId;

/// An operation that a master has answered.
struct Answered<'a> {
    call: &'a Call,
    answered_ms: u64,
    node: NodeId,
    office: Option<Office>,
    version: Version,
}

#[derive(Default)]
struct Era<'a> {
    answered: Vec<Answered<'a>>,
    /// With the data that each master began with.
    masters: Vec<(Term, NodeId, Version)>,
}

/// A group, and the term of the latest override.
type Eras<'a> = BTreeMap<(GroupId, Term), Era<'a>>;

pub fn check(history: &History, versions: &Versions) {
    let mut eras = Eras::new();
    let mut unguarded = Vec::new();
    let era_of = |office: Office| {
        let overrides = history.overrides().map(|it| it.office);
        let earlier = overrides.filter(|it| it.group == office.group && it.term <= office.term);
        (office.group, earlier.map(|it| it.term).max().unwrap_or(0))
    };
    for life in &history.lives {
        let (node, mut office, mut version) = (life.node, None, None);
        for step in &life.steps {
            match step {
                Step::Loaded(data) | Step::Promoted(data) => version = versions.find(data),
                Step::InOffice(next) => {
                    office = *next;
                    if let Some(office) = office {
                        let version = version.expect("a master has data that a master has had");
                        let masters = &mut eras.entry(era_of(office)).or_default().masters;
                        masters.push((office.term, node, version));
                    }
                }
                Step::RanOnMaster(origin) => {
                    let version = *version.insert(versions.outcomes[origin].version);
                    let call = history.call(*origin);
                    let Some(answer) = call.success() else { continue };
                    let answered =
                        Answered { call, answered_ms: answer.time_ms, node, office, version };
                    match office {
                        Some(office) => {
                            eras.entry(era_of(office)).or_default().answered.push(answered)
                        }
                        None => unguarded.push(answered),
                    }
                }
                _ => {}
            }
        }
    }
    for (&(group, term), era) in &mut eras {
        if has_rival_override(history, group, term) {
            continue;
        }
        era.answered.sort_by_key(|it| it.answered_ms);
        check_masters(era, versions);
        check_path(era, history, versions);
    }
    check_last_resorts(&eras, history);
    check_overwrites(&eras, history, versions);
    check_switching(&eras, &unguarded, history, versions);
}

/// Whether two overrides, neither of which knew of the other, have each begun the same generation of
/// terms. A later term then does not say which of them it follows.
fn has_rival_override(history: &History, group: GroupId, term: Term) -> bool {
    let generation = |term: Term| term >> 32;
    let offices = history.overrides().map(|it| it.office).filter(|it| it.group == group);
    history.allowances.overrides
        && generation(term) > 0
        && offices.filter(|it| generation(it.term) == generation(term)).count() > 1
}

/// Each term has one master, which has all that was answered in earlier ones.
fn check_masters(era: &mut Era, versions: &Versions) {
    era.masters.sort_by_key(|(term, ..)| *term);
    for (index, &(term, node, first)) in era.masters.iter().enumerate() {
        let rival = era.masters[..index].last().filter(|it| it.0 == term && it.1 != node);
        assert!(rival.is_none(), "guarantee: node {node} is the second master of term {term}");
        for earlier in era.answered.iter().filter(|it| it.office.is_some_and(|it| it.term < term)) {
            assert!(
                versions.includes(first, earlier.version),
                "guarantee: node {node}, the master of term {term}, lacks what node {} answered to {:?}",
                earlier.node,
                earlier.call,
            );
        }
    }
}

fn check_path(era: &Era, history: &History, versions: &Versions) {
    // After each answer, the one with the latest version so far.
    let mut tips: Vec<&Answered> = Vec::new();
    for answered in &era.answered {
        let Answered { call, node, version, .. } = answered;
        let known = era.answered.partition_point(|it| it.answered_ms < call.sent_ms);
        // Only the lease, which keeps reads fresh, trusts clocks.
        let must_be_fresh = call.operation.writes() || !history.allowances.stale_reads;
        if let Some(tip) = tips[..known].last().filter(|_| must_be_fresh) {
            assert!(
                versions.includes(*version, tip.version),
                "guarantee: node {node} has answered {call:?} without the earlier {:?}",
                tip.call,
            );
        }
        let tip = tips.last().copied().unwrap_or(answered);
        let is_later = versions.includes(*version, tip.version);
        assert!(
            is_later || versions.includes(tip.version, *version),
            "guarantee: node {node} has answered {call:?}, and no order has both that and {:?}",
            tip.call,
        );
        tips.push(if is_later { answered } else { tip });
    }
}

/// A full sync takes nothing from a former master that it has answered. It may be the only copy.
fn check_overwrites(eras: &Eras, history: &History, versions: &Versions) {
    if history.allowances.lapses || history.overrides().next().is_some_and(|_| eras.len() > 1) {
        return;
    }
    for life in &history.lives {
        for steps in life.steps.windows(2) {
            let [Step::Overwritten(old), Step::FullSync(new)] = steps else { continue };
            let Some((old, new)) = versions.find(old).zip(versions.find(new)) else { continue };
            let mut own =
                eras.values().flat_map(|era| &era.answered).filter(|it| it.node == life.node);
            let is_lost = |it: &&Answered| {
                versions.includes(old, it.version) && !versions.includes(new, it.version)
            };
            if let Some(Answered { call, node, .. }) = own.find(is_lost) {
                panic!("guarantee: a full sync has taken from node {node} its answer to {call:?}");
            }
        }
    }
}

/// Each member had the last write that was answered, so each must have lost its data since.
fn check_last_resorts(eras: &Eras, history: &History) {
    if history.allowances.overrides {
        return;
    }
    for resort in history.overrides() {
        let Office { group, term } = resort.office;
        let Some((_, era)) = eras.range((group, 0)..(group, term)).next_back() else { continue };
        let writes = era.answered.iter().filter(|it| it.call.operation.writes());
        let Some(written_ms) = writes.map(|it| it.call.sent_ms).max() else { continue };
        for &member in &resort.members {
            let lives = history.lives.iter().filter(|life| life.node == member);
            let mut losses_ms = lives.flat_map(|life| {
                let ending =
                    life.ending.filter(|it| matches!(it.0, Ending::PowerCut | Ending::LostDisk));
                life.losses_ms.iter().copied().chain(ending.map(|(_, time_ms)| time_ms))
            });
            assert!(
                losses_ms.any(|lost_ms| lost_ms >= written_ms),
                "guarantee: term {term} is a last resort, though node {member} has kept its data",
            );
        }
    }
}

/// Unless it is switched off, a group that is guarded stays so, and its data is what is left.
fn check_switching(eras: &Eras, unguarded: &[Answered], history: &History, versions: &Versions) {
    if history.allowances.lapses {
        return;
    }
    let is_promised = |call: &Call| {
        history.guarded_since.is_some_and(|id: OperationId| history.ids[&call.origin] >= id)
    };
    if let Some(Answered { call, node, .. }) = unguarded.iter().find(|it| is_promised(it.call)) {
        panic!("guarantee: node {node} has answered {call:?} with no roster");
    }
    let last_data = history.last_surveys.iter().filter_map(|&id| history.calls[id].surveyed());
    let last_versions: Vec<_> = last_data.filter_map(|data| versions.find(&data)).collect();
    for (&(group, term), era) in eras.iter().filter(|_| !last_versions.is_empty()) {
        let is_overridden =
            history.overrides().any(|it| it.office.group == group && it.office.term > term);
        // The last survey may have come before the last writes.
        let is_kept = |it: &&Answered| {
            let is_on_path = |&last: &Version| {
                versions.includes(last, it.version) || versions.includes(it.version, last)
            };
            last_versions.iter().any(is_on_path)
        };
        if let Some(lost) = era.answered.iter().find(|it| !is_overridden && !is_kept(it)) {
            panic!("guarantee: in the end the data lacks {:?}", lost.call);
        }
    }
}
