//! What clients saw in a run, and what the servers say that they did.
//!
//! Searching for an order that explains a history takes exponential time. So each server names the
//! order in which it ran operations, as a *witness*, and the checkers only verify that. They trust it
//! in nothing: a wrong witness can fail a right run, but cannot make wrong replies pass.

use std::collections::BTreeMap;

use pinion_cluster::roster::{GroupId, Term};
use pinion_resp::Value;

use crate::model::{Data, Operation, OperationId};
use crate::server::Fsync;
use crate::world::{LinkId, NodeId};

/// An operation as its client saw it. Times are true ones.
#[derive(Debug, PartialEq)]
pub struct Call {
    pub operation: Operation,
    pub origin: Origin,
    pub sent_ms: u64,
    /// Without one, it may or may not have taken effect.
    pub answer: Option<Answer>,
}

/// Names an operation in a way that its client and its server both know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// The server's end of the connection.
    pub link: LinkId,
    /// How many operations came before it there.
    pub number: usize,
}

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub time_ms: u64,
    pub reply: Value,
}

/// A guarded master's time in office.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Office {
    pub group: GroupId,
    pub term: Term,
}

/// A node has set out to be the master though it is no member.
#[derive(Debug, PartialEq)]
pub struct Override {
    pub office: Office,
    /// Those of the roster that it had read.
    pub members: Vec<NodeId>,
}

/// What the faults of a run have put outside the guarantee.
#[derive(Debug, Default, PartialEq)]
pub struct Allowances {
    /// A clock has jumped or stalled.
    pub stale_reads: bool,
    /// An override needs no reason.
    pub overrides: bool,
    /// A group may have been unguarded for a while.
    pub lapses: bool,
}

/// Something at one place in a server's order.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// The process has started, and read this from its disk.
    Loaded(Data),
    /// It has been made a master, with this data.
    Promoted(Data),
    /// A master's snapshot has replaced the data with this.
    FullSync(Data),
    /// It has been a guarded master, and the next step replaces this data.
    Overwritten(Data),
    /// A master's stream goes on from the data that is there.
    PartialSync,
    /// From here on it is guarded in this office, or not at all.
    InOffice(Option<Office>),
    RanOnMaster(Origin),
    RanOnReplica(Origin),
}

/// How a process ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Shutdown,
    Kill,
    PowerCut,
    LostDisk,
}

/// One process of a server.
#[derive(Debug, PartialEq)]
pub struct Life {
    pub node: NodeId,
    pub fsync: Fsync,
    pub steps: Vec<Step>,
    /// With its true time. `None` if it outlived the run.
    pub ending: Option<(Ending, u64)>,
    /// Whether it died while it copied a record, which had its place and was not yet committed.
    pub died_in_copy: bool,
    pub rewrites: u64,
    pub overrides: Vec<Override>,
    /// The true times at which its copy was given up while it ran.
    pub losses_ms: Vec<u64>,
}

#[derive(Debug, Default, PartialEq)]
pub struct History {
    /// By [`OperationId`].
    pub calls: Vec<Call>,
    pub ids: BTreeMap<Origin, OperationId>,
    /// Those of one server are in order.
    pub lives: Vec<Life>,
    /// The first operation after every node had joined a guarded group.
    pub guarded_since: Option<OperationId>,
    /// What each server showed once all agreed.
    pub last_surveys: Vec<OperationId>,
    pub allowances: Allowances,
    pub has_needed_operator: bool,
}

/// How much has happened in some runs, by kind. It shows that they did not pass by doing nothing.
pub type Tally = BTreeMap<&'static str, u64>;

impl Call {
    /// Its answer, unless that is a refusal.
    pub fn success(&self) -> Option<&Answer> {
        self.answer.as_ref().filter(|answer| answer.reply.as_error().is_none())
    }

    /// The data that it was shown, if it is a survey.
    pub fn surveyed(&self) -> Option<Data> {
        self.operation.surveyed(&self.success()?.reply)
    }
}

impl History {
    pub fn call(&self, origin: Origin) -> &Call {
        &self.calls[self.ids[&origin]]
    }

    pub fn overrides(&self) -> impl Iterator<Item = &Override> {
        self.lives.iter().flat_map(|life| &life.overrides)
    }

    pub fn tally(&self) -> Tally {
        let mut tally = Tally::new();
        let mut count = |kind, number| *tally.entry(kind).or_default() += number;
        for call in self.calls.iter().filter(|call| call.operation.writes()) {
            count("acknowledged writes", call.success().is_some().into());
            count("unanswered writes", call.answer.is_none().into());
        }
        self.overrides().for_each(|_| count("overrides", 1));
        if self.has_needed_operator {
            count("runs that needed an operator", 1);
        }
        for life in &self.lives {
            count("deaths between place and commit", life.died_in_copy.into());
            count("rewrites", life.rewrites);
            match life.ending {
                Some((Ending::Shutdown, _)) => count("shutdowns", 1),
                Some((Ending::Kill, _)) => count("kills", 1),
                Some((Ending::PowerCut, _)) => count("power cuts", 1),
                Some((Ending::LostDisk, _)) => count("lost disks", 1),
                None => {}
            }
            for step in &life.steps {
                match step {
                    Step::Promoted(_) => count("promotions", 1),
                    Step::FullSync(_) => count("full syncs", 1),
                    Step::PartialSync => count("partial syncs", 1),
                    Step::RanOnReplica(_) => count("reads on replicas", 1),
                    Step::InOffice(Some(_)) => count("terms", 1),
                    _ => {}
                }
            }
        }
        tally
    }
}
