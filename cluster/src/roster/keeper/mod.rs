//! A node's side of the protocol.
//!
//! ```text
//!     ┌──────────────▶ Founding ─────────────────────────────┐
//!     │                                                      ▼
//! Watching ─▶ Claiming ─▶ Establishing ─▶ Succeeding ─────▶ Won ─▶ Leading
//!   ▲ │  LOOK    CLAIM      ▲  STORE       the old lease            │ STORE
//!   │ └─ RESET, refound ────┘                                       │
//!   └───────────────────── from any stage ◀─────────────────────────┘
//! ```
//!
//! | File | Job |
//! |---|---|
//! | `round` | Asking the voters one thing, until they have answered |
//! | `identity` | The copy's id and term, and saving them |
//! | `following` | What a replica accepts, and offers |
//! | `watching` | Reading the roster, and deciding whether to claim |
//! | `claiming` | From the claim to the office |
//! | `recovery` | The last resort, refounding and the overrides |
//! | `founding` | Switching on |
//! | `office`, `leading` | What is confirmed; changing the roster |
//! | `status` | What operators and clients are told |
//!
//! The `handle` methods only take note. [`Keeper::advance`] decides, and must follow them.

mod claiming;
mod following;
mod founding;
mod identity;
mod leading;
mod office;
mod recovery;
mod round;
mod status;
#[cfg(test)]
mod tests;
mod watching;

use std::collections::{BTreeMap, VecDeque};

use identity::Disk;
pub use identity::{LogState, Restored};
pub use office::Confirmed;
use office::Office;
use round::Round;
pub use status::{Outage, Standing, Status};
use watching::Watch;

use super::{Electorate, GroupId, Identity, Offer, Request, Roster, Term, VoterId};
use crate::replication::ReplicaId;

/// The directive `safe-failover`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Off,
    Auto,
    Required,
}

/// Something for the driver to do.
#[derive(Debug)]
pub enum Action {
    /// Sync this with the log's manifest, and say when that is done. `None` ends being guarded.
    Save(Option<Identity>),
    /// Carry a request over the cluster's bus.
    Ask(VoterId, Request),
    /// Send this as a bulk string to the connection whose ROSTER POLL is waiting.
    AnswerPoll(u64, String),
    /// The server is a master as it was ordered, or this is the error, with its code.
    ClaimEnded(Result<(), String>),
}

/// What the keeper must know about the rest of replication.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pub now_ms: u64,
    pub mode: Mode,
    pub timeout_ms: u64,
    /// For how long the voters may take over one step of a claim.
    pub claim_ms: u64,
    pub offset: u64,
    /// Whether it has been told to follow some master.
    pub is_replica: bool,
    /// Whether it has stopped writing the stream, and all that it wrote has been released.
    pub is_passive: bool,
    /// Whether it acts as a master, and no failover is under way.
    pub is_master: bool,
    /// Whether its directives let it be promoted, and keep clients from changing its data.
    pub may_be_promoted: bool,
    /// Whether its writes are paused, as for a handover.
    pub is_paused: bool,
    /// Whether a shutdown has begun.
    pub is_leaving: bool,
    /// Whether a replica is attached that knows nothing of rosters.
    pub has_foreign_replica: bool,
    /// How many members besides itself a master needs to take writes.
    pub min_replicas: usize,
}

/// How a server is told to become the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// By a claim if there is a roster.
    Claim,
    /// By a claim, on a roster that the sender knows to exist.
    ClaimKnown,
    /// Whatever the roster says.
    Reset,
}

struct PendingOrder {
    kind: Order,
    deadline_ms: u64,
    /// That of the roster that was read first. A later master is not what the order meant to replace.
    replaces_term: Option<Term>,
}

enum Stage {
    Watching,
    Founding(Roster),
    Claiming {
        term: Term,
        is_last_resort: bool,
    },
    /// The term's first roster is being stored, in place of another if that was read.
    Establishing {
        first: Roster,
        read: Option<Roster>,
    },
    /// The master of the roster that was read may still be answering reads.
    Succeeding {
        first: Roster,
        read: Roster,
    },
    /// It waits for an epoch. Without an office it becomes a master that is not guarded.
    Won(Option<Box<Office>>),
    Leading(Box<Office>),
}

/// How far the closing of connections with held output has got.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Closing {
    Unneeded,
    Due,
    Running,
}

/// The time, and the earliest that anything is waiting for.
#[derive(Default)]
struct Timer {
    now_ms: u64,
    wake_ms: u64,
}

impl Timer {
    /// Whether `due_ms` has come. If not, the keeper is advanced again when it does.
    fn reached(&mut self, due_ms: u64) -> bool {
        if due_ms > self.now_ms {
            self.wake_ms = self.wake_ms.min(due_ms);
        }
        due_ms <= self.now_ms
    }
}

pub struct Keeper {
    site: Site,
    timer: Timer,
    rng: fastrand::Rng,
    actions: VecDeque<Action>,
    electorate: Electorate,
    /// When the electorate's seats last changed.
    seated_ms: u64,

    identity: Option<Identity>,
    disk: Disk,
    /// Whether the node was guarded and has lost its identity, so that it must ask the voters.
    is_expecting: bool,
    /// The group that it has left last, and whether it knows that to be over.
    left: Option<(GroupId, bool)>,

    stage: Stage,
    /// When the stage began.
    stage_ms: u64,
    /// Whether something has changed that an earlier step of [`Self::advance`] has looked at.
    has_moved: bool,
    round: Option<Round>,
    watch: Watch,
    order: Option<PendingOrder>,
    closing: Closing,
    /// The highest that a voter or a replica has shown.
    highest_term: Term,
    /// A roster that it has tried to found, and when it may try again.
    founding: Option<(Roster, u64)>,
    override_count: u64,
    /// How many claims in a row have failed for want of answers.
    timeout_count: u32,

    /// The latest from each replica.
    offers: BTreeMap<ReplicaId, Offer>,
    /// Whether its master has been accepted, on a link that is still open.
    has_master: bool,
    /// Whether it has been told of a master since it last accepted one of its group.
    is_redirected: bool,
    /// Until when a master may rely on this copy's not serving in its place.
    granted_until_ms: u64,
}

impl Keeper {
    pub fn new(seed: u64) -> Self {
        Self {
            site: Site::default(),
            timer: Timer::default(),
            rng: fastrand::Rng::with_seed(seed),
            actions: VecDeque::new(),
            electorate: Electorate::default(),
            seated_ms: 0,
            identity: None,
            disk: Disk::default(),
            is_expecting: false,
            left: None,
            stage: Stage::Watching,
            stage_ms: 0,
            has_moved: false,
            round: None,
            watch: Watch::default(),
            order: None,
            closing: Closing::Unneeded,
            highest_term: 0,
            founding: None,
            override_count: 0,
            timeout_count: 0,
            offers: BTreeMap::new(),
            has_master: false,
            is_redirected: false,
            granted_until_ms: 0,
        }
    }

    /// Call it before any method that changes something.
    pub fn set_site(&mut self, site: Site) {
        self.site = site;
        self.timer.now_ms = site.now_ms;
    }

    pub fn set_electorate(&mut self, mut electorate: Electorate) {
        electorate.sort();
        if electorate.name.is_empty() {
            electorate.name.clone_from(&self.electorate.name);
        }
        if electorate.seats != self.electorate.seats {
            self.seated_ms = self.site.now_ms;
        }
        if electorate.reachable.iter().any(|&voter| !self.electorate.reaches(voter)) {
            self.watch.look_soon();
        }
        self.electorate = electorate;
        if let Some(round) = &mut self.round {
            round.follow(&self.electorate);
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Does all that is due, and returns the time by which it must be called again.
    pub fn advance(&mut self) -> u64 {
        self.has_moved = true;
        while std::mem::take(&mut self.has_moved) {
            self.timer.wake_ms = u64::MAX;
            if !self.disk.is_known() {
                break;
            }
            match self.stage {
                Stage::Watching => self.advance_watching(),
                Stage::Founding(_) => self.advance_founding(),
                Stage::Claiming { .. } => self.advance_claim(),
                Stage::Establishing { .. } => self.advance_establishing(),
                Stage::Succeeding { .. } => self.advance_succession(),
                Stage::Won(_) => {}
                Stage::Leading(_) => self.advance_office(),
            }
            self.save_if_changed();
            self.send_requests();
        }
        self.timer.wake_ms
    }

    /// Whether the node can be a master only by a claim.
    pub fn is_guarded(&self) -> bool {
        self.identity.is_some() || self.is_expecting
    }

    /// Whether a node that acts as a master must stop.
    pub fn must_stand_by(&self) -> bool {
        self.is_guarded()
            && !matches!(self.stage, Stage::Founding(_) | Stage::Won(_) | Stage::Leading(_))
    }

    /// Whether connections with held output must be closed, in an epoch.
    pub fn is_closing_due(&self) -> bool {
        self.closing == Closing::Due
    }

    pub fn handle_closing(&mut self) {
        self.closing = Closing::Running;
        if let Stage::Leading(office) = &mut self.stage {
            office.handle_closing(self.site.offset);
        }
    }

    /// The operation that closed them has been released.
    pub fn handle_closed(&mut self) {
        if self.closing == Closing::Running {
            self.closing = Closing::Unneeded;
        }
        if let Stage::Leading(office) = &mut self.stage {
            office.handle_closed(self.site.offset);
        }
    }

    fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        self.stage_ms = self.site.now_ms;
        self.has_moved = true;
    }

    /// Gives up any office, or any attempt at one. What is held then is never confirmed.
    fn resign(&mut self) {
        if matches!(self.stage, Stage::Leading(_)) {
            self.closing = Closing::Due;
        }
        self.round = None;
        self.watch = Watch::default();
        self.enter(Stage::Watching);
    }

    /// Whether `count` times `safe-failover-timeout` has passed since then.
    fn has_waited(&mut self, since_ms: u64, count: u64) -> bool {
        self.timer.reached(since_ms + count * self.site.timeout_ms)
    }

    /// Whether the electorate has stood still for long enough to be acted on. Sentinels take a
    /// moment to find each other, and a cluster to agree on its masters.
    fn is_electorate_settled(&mut self) -> bool {
        self.has_waited(self.seated_ms, 2)
    }
}
