//! The imports and exports of slots that are under way, and the latest that have ended.
//!
//! A slot is in at most one of them. They are kept in memory only: what a successor needs is in the
//! markers, from which `recovery` starts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use pinion_cluster::node::{NodeId, Ranges, SlotSet};
use pinion_engine::{Args, ClientId, Context, Error};
use pinion_resp::{OwnedRequest, Reply, split_words};

use crate::features::cluster::Cluster;
use crate::features::cluster::slots::slot_range;
use crate::os::clock;

const MAX_ENDED_JOBS: usize = 128;
/// The first word of the note that a freeze leaves. The plan follows.
const NOTE_VERSION: &str = "v1";

/// What both sides know about a migration.
pub struct Plan {
    pub name: NodeId,
    pub source: NodeId,
    pub target: NodeId,
    pub slots: SlotSet,
}

impl Plan {
    /// Reads the rest of the arguments, as [`Self::words`] wrote them.
    pub fn parse(mut args: Args) -> Result<Self, Error> {
        let mut id = || NodeId::parse(args.bytes()?).ok_or(Error::SYNTAX);
        let name = id()?;
        let source = id()?;
        let target = id()?;
        let slots = read_slots(&mut args)?;
        args.finish().map(|()| Self { name, source, target, slots })
    }

    /// What a frozen export leaves in its marker.
    pub fn to_note(&self) -> String {
        [NOTE_VERSION.into()].into_iter().chain(self.words()).collect::<Vec<_>>().join(" ")
    }

    pub fn from_note(cx: &Context, note: &[u8]) -> Option<Self> {
        let words = split_words(note).unwrap_or_default();
        if words.as_request().get(0) != Some(NOTE_VERSION.as_bytes()) {
            return None;
        }
        let command = cx.commands().named(b"cluster").expect("a node has this command");
        Self::parse(Args::new(command, words.as_request(), None)).ok()
    }

    fn words(&self) -> impl Iterator<Item = String> {
        let bounds = self.slots.ranges().flat_map(|range| [*range.start(), *range.end()]);
        let ids = [self.name, self.source, self.target].map(|id| id.to_string());
        ids.into_iter().chain(bounds.map(|slot| slot.to_string()))
    }

    pub fn request(&self, verb: &str) -> OwnedRequest {
        ["CLUSTER", "IMPORTSLOTS", verb].map(String::from).into_iter().chain(self.words()).collect()
    }

    pub fn slot_ranges(&self) -> Ranges {
        self.slots.ranges().collect()
    }

    pub fn ranges(&self) -> String {
        let ranges = self.slots.ranges().map(|range| format!("{}-{}", range.start(), range.end()));
        ranges.collect::<Vec<_>>().join(" ")
    }
}

/// Reads one or more ranges of slots, up to the end or to NODE.
pub fn read_slots(args: &mut Args) -> Result<SlotSet, Error> {
    let mut slots = SlotSet::EMPTY;
    while slots.is_empty() || !(args.is_done() || args.clone().keyword("NODE")) {
        for slot in slot_range(args)? {
            if slots.contains(slot) {
                return Err(Error::new(format_args!("Slot {slot} specified multiple times")));
            }
            slots.insert(slot);
        }
    }
    Ok(slots)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// `is_resumed` if an earlier process began it.
    Export {
        is_resumed: bool,
    },
    /// An import that this node has asked its source for, and that has yet to begin.
    Requested,
    Import {
        client: ClientId,
        flushes: u64,
    },
}

pub struct Record {
    pub plan: Arc<Plan>,
    pub side: Side,
    pub state: &'static str,
    pub message: String,
    pub has_ended: bool,
    pub is_cancelled: bool,
    pub keys: usize,
    /// For how long an export held commands.
    pub pause: Duration,
    /// For timeouts. The two Unix times are only shown.
    pub updated: Instant,
    created_ms: i64,
    updated_ms: i64,
}

impl Record {
    pub fn is_export(&self) -> bool {
        matches!(self.side, Side::Export { .. })
    }

    pub fn update(&mut self, state: &'static str, more_keys: usize) {
        self.state = state;
        self.updated = Instant::now();
        self.updated_ms = clock::unix_ms();
        self.keys += more_keys;
    }

    pub fn end(&mut self, state: &'static str, message: &str) {
        self.update(state, 0);
        self.has_ended = true;
        self.message = message.into();
        let operation = self.operation();
        let Plan { name, .. } = &*self.plan;
        log::info!("{operation} {name} of slots {} ended: {state} {message}", self.plan.ranges());
    }

    fn operation(&self) -> &'static str {
        if self.is_export() { "EXPORT" } else { "IMPORT" }
    }

    pub fn write(&self, reply: &mut Reply) {
        let texts = [
            ("name", self.plan.name.as_str()),
            ("operation", self.operation()),
            ("slot_ranges", &self.plan.ranges()),
            ("target_node", self.plan.target.as_str()),
            ("source_node", self.plan.source.as_str()),
            ("state", self.state),
            ("message", &self.message),
        ];
        let numbers = [
            ("create_time", self.created_ms / 1000),
            ("last_update_time", self.updated_ms / 1000),
            ("last_ack_time", self.updated_ms / 1000),
            ("keys_copied", self.keys as i64),
        ];
        write_fields(&texts, &numbers, reply);
    }

    /// In the words of Redis's CLUSTER MIGRATION STATUS.
    pub fn write_as_task(&self, reply: &mut Reply) {
        let state = match self.state {
            "success" => "completed",
            "cancelled" => "canceled",
            state => state,
        };
        let texts = [
            ("id", self.plan.name.as_str()),
            ("slots", &self.plan.ranges()),
            ("source", self.plan.source.as_str()),
            ("dest", self.plan.target.as_str()),
            ("operation", if self.is_export() { "migrate" } else { "import" }),
            ("state", state),
            ("last_error", &self.message),
        ];
        let numbers = [
            ("retries", 0),
            ("create_time", self.created_ms),
            ("start_time", self.created_ms),
            ("end_time", if self.has_ended { self.updated_ms } else { -1 }),
            ("write_pause_ms", self.pause.as_millis() as i64),
        ];
        write_fields(&texts, &numbers, reply);
    }
}

fn write_fields(texts: &[(&str, &str)], numbers: &[(&str, i64)], reply: &mut Reply) {
    reply.map(texts.len() + numbers.len());
    for (name, text) in texts {
        reply.bulk(name);
        reply.bulk(text);
    }
    for (name, number) in numbers {
        reply.bulk(name);
        reply.integer(*number);
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Jobs {
    pub records: VecDeque<Record>,
    /// Whether a thread works through the exports.
    pub has_exporter: bool,
}

impl Jobs {
    pub fn of(cluster: &Cluster) -> MutexGuard<'_, Self> {
        cluster.migrations.jobs.lock()
    }

    pub fn add(&mut self, plan: Arc<Plan>, side: Side, state: &'static str) {
        let ended = self.records.iter().filter(|record| record.has_ended).count();
        let oldest = self.records.iter().position(|record| record.has_ended);
        oldest.filter(|_| ended >= MAX_ENDED_JOBS).map(|index| self.records.remove(index));
        let now_ms = clock::unix_ms();
        self.records.push_back(Record {
            plan,
            side,
            state,
            message: String::new(),
            has_ended: false,
            is_cancelled: false,
            keys: 0,
            pause: Duration::ZERO,
            updated: Instant::now(),
            created_ms: now_ms,
            updated_ms: now_ms,
        });
    }

    pub fn active(&mut self) -> impl Iterator<Item = &mut Record> {
        self.records.iter_mut().filter(|record| !record.has_ended)
    }

    pub fn named(&mut self, name: NodeId) -> Option<&mut Record> {
        self.active().find(|record| record.plan.name == name)
    }

    pub fn requested(&mut self, name: NodeId) -> Option<&mut Record> {
        self.named(name).filter(|record| record.side == Side::Requested)
    }

    /// Checks that a new job would get in no other's way. A node that imports takes a new config epoch,
    /// which could outrank the claim of a node that it exports to.
    pub fn admit(&mut self, slots: &SlotSet, is_export: bool) -> Result<(), Error> {
        self.active().try_for_each(|record| match record.is_export() {
            true if !is_export => Err(Error::new("Slot export in progress.")),
            false if is_export => Err(Error::new("Slot import in progress.")),
            _ if !slots.shared_with(&record.plan.slots).is_empty() => {
                Err(Error::new("One of the slots is already being migrated."))
            }
            _ => Ok(()),
        })
    }
}

/// Changes whenever keys are flushed or replaced wholesale. Holds every shard.
pub fn flushes(cx: &Context) -> u64 {
    cx.shards().iter().map(|shard| shard.flush_count()).sum()
}
