//! Requests on their way through the shards, and the merging of what they did.
//!
//! A command runs in the part of its key's shard, or with several shards as a loan. The commands of
//! a transaction do so one by one, so that only the order of tickets makes it atomic.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::LazyLock;

use pinion_cluster::replication::Duties;
use pinion_engine::keyspace::shard_of;
use pinion_engine::{
    CallerFlags, Command, Context, Flag, Host, Moment, Outputs, Registered, Registry, Shard,
    ShardSet, commands,
};
use pinion_order::Work;
use pinion_resp::{OwnedRequest, write_request};

use super::cores::Job;
use super::journal::{Action, Record};
use crate::history::Origin;
use crate::wire;

/// With those of the server's commands that a log holds. A replay looks them up, and none is run.
pub static COMMANDS: LazyLock<Registry> = LazyLock::new(|| {
    let idle = ["multi", "exec", "ping"].map(|name| Command { name, ..Command::BASE });
    Registry::new(commands::all().chain(idle))
});

struct NoClients;

impl Host for NoClients {}

pub fn with_context<R>(
    shards: &mut [Box<Shard>],
    outputs: &mut Outputs,
    action: impl FnOnce(&mut Context) -> R,
) -> R {
    action(&mut Context::new(shards, outputs, &mut NoClients, Moment::default()))
}

pub struct Call {
    command: &'static Registered,
    request: OwnedRequest,
    db: usize,
    pub shards: ShardSet,
}

impl Call {
    pub fn new(words: &[String], db: usize, shard_count: usize) -> Self {
        let request: OwnedRequest = words.iter().collect();
        let Ok(command) = COMMANDS.resolve(request.as_request()) else {
            panic!("the engine cannot run {words:?}");
        };
        let mut shards = ShardSet::EMPTY;
        command.visit_keys(request.as_request(), |position, _| {
            shards.insert(shard_of(words[position].as_bytes(), shard_count));
        });
        Self { command, request, db, shards }
    }

    pub fn first_key(&self) -> &[u8] {
        self.request.as_request().word(1)
    }

    /// Returns the reply. No request of a simulation may fail.
    pub fn run(
        &self,
        shards: &mut [Box<Shard>],
        outputs: &mut Outputs,
        flags: CallerFlags,
    ) -> Vec<u8> {
        with_context(shards, outputs, |cx| {
            cx.caller.db = self.db;
            cx.caller.flags |= flags;
            wire::reply(|reply| {
                let succeeded = cx.execute(self.command, self.request.as_request(), None, reply);
                assert!(succeeded, "{:?} has failed", self.request);
            })
        })
    }
}

/// A command or a transaction.
#[derive(Default)]
pub struct Unit {
    pub calls: Vec<Call>,
    pub is_transaction: bool,
}

impl Unit {
    /// Takes one from `requests`, and keeps `db` up to date.
    pub fn parse(
        requests: &mut impl Iterator<Item = Vec<String>>,
        db: &mut usize,
        shard_count: usize,
    ) -> Option<Self> {
        let mut unit = Self::default();
        loop {
            let words = requests.next()?;
            match &*words[0].to_ascii_uppercase() {
                "MULTI" => unit.is_transaction = true,
                "EXEC" => return Some(unit),
                "SELECT" => *db = words[1].parse().expect("a database has a number"),
                "PING" | "REPLCONF" => {}
                _ => unit.calls.push(Call::new(&words, *db, shard_count)),
            }
            if !unit.is_transaction && !unit.calls.is_empty() {
                return Some(unit);
            }
        }
    }

    pub fn parse_all(bytes: &[u8], db: &mut usize, shard_count: usize) -> Vec<Rc<Self>> {
        let requests = &mut wire::requests(bytes);
        std::iter::from_fn(|| Self::parse(requests, db, shard_count).map(Rc::new)).collect()
    }

    pub fn writes(&self) -> bool {
        self.calls.iter().any(|call| call.command.has(Flag::Write))
    }
}

/// A unit in a batch.
pub struct Entry {
    pub unit: Rc<Unit>,
    /// `None` if it comes from a master.
    pub origin: Option<Origin>,
    /// The error that it gets in place of running.
    pub refusal: Option<&'static str>,
}

#[derive(Default)]
pub struct Effects {
    pub bytes: Vec<u8>,
    pub first_db: usize,
    pub last_db: usize,
}

/// What changes as a batch runs and leaves.
#[derive(Default)]
pub struct Outcome {
    /// For each shard, the next of the steps that it will look at.
    pub cursors: Vec<usize>,
    pub outputs: Outputs,
    /// By step.
    pub replies: Vec<Vec<u8>>,
    pub effects: Effects,
    pub record: Record,
    /// The end of the latest write in the stream, once the batch has been released.
    pub written_offset: Rc<Cell<Option<u64>>>,
    pub on_hand_back: Vec<Action>,
    pub on_release: Vec<Action>,
}

pub struct Plan {
    pub core: usize,
    /// Those under which it was planned.
    pub duties: Duties,
    pub entries: Vec<Entry>,
    /// The calls to run, each by its entry and its place there.
    pub steps: Vec<(usize, usize)>,
    /// A batch that has a job has no entries, holds every shard and raises the epoch.
    pub job: Cell<Option<Job>>,
    pub is_job: bool,
    pub shards: ShardSet,
    /// The shards whose parts any core may run.
    pub small: ShardSet,
    pub ticket: Cell<u64>,
    pub outcome: RefCell<Outcome>,
}

#[derive(Clone)]
pub struct Batch(pub Rc<Plan>);

impl Deref for Batch {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.0
    }
}

impl Work for Batch {
    fn shards(&self) -> ShardSet {
        self.shards
    }

    fn is_for_home(&self, shard: usize) -> bool {
        !self.small.contains(shard)
    }

    /// No other core runs while one waits.
    fn patience(&self) -> usize {
        0
    }

    fn ticket(&self) -> u64 {
        self.ticket.get()
    }

    fn raises_epoch(&self) -> bool {
        self.is_job
    }

    fn stamp(&self, ticket: u64) {
        self.ticket.set(ticket);
    }
}

impl Plan {
    pub fn call(&self, step: usize) -> &Call {
        let (entry, place) = self.steps[step];
        &self.entries[entry].unit.calls[place]
    }

    pub fn run_step(&self, step: usize, shards: &mut [Box<Shard>]) {
        let outcome = &mut *self.outcome.borrow_mut();
        let is_replayed = self.entries[self.steps[step].0].origin.is_none();
        let flags = if is_replayed { CallerFlags::REPLAY } else { CallerFlags::empty() };
        outcome.outputs.start(step as u32);
        outcome.replies[step] = self.call(step).run(shards, &mut outcome.outputs, flags);
    }

    /// Puts the effects in the order of their commands, with MULTI and EXEC around those of one unit.
    pub fn merge(&self) {
        let Outcome { outputs, effects: merged, .. } = &mut *self.outcome.borrow_mut();
        outputs.effects.sort_by_key(|effect| effect.op);
        let Some(first) = outputs.effects.first() else { return };
        merged.first_db = first.db;
        merged.last_db = first.db;
        let entry = |op: u32| self.steps[op as usize].0;
        for effects in outputs.effects.chunk_by(|a, b| entry(a.op) == entry(b.op)) {
            if effects.len() > 1 {
                write_request(&mut merged.bytes, ["MULTI"]);
            }
            for effect in effects {
                if std::mem::replace(&mut merged.last_db, effect.db) != effect.db {
                    write_request(&mut merged.bytes, ["SELECT", &effect.db.to_string()]);
                }
                merged.bytes.extend(&outputs.effect_bytes[effect.bytes.clone()]);
            }
            if effects.len() > 1 {
                write_request(&mut merged.bytes, ["EXEC"]);
            }
        }
    }

    /// One reply for each client's unit. A transaction's has those of its data commands.
    pub fn replies(&self) -> Vec<(&Entry, Vec<u8>)> {
        let mut parts = std::mem::take(&mut self.outcome.borrow_mut().replies).into_iter();
        let mut reply = |Entry { unit, origin, refusal }: &Entry| {
            let bytes = wire::reply(|reply| {
                if let Some(error) = refusal {
                    return reply.error(error);
                }
                if unit.is_transaction {
                    reply.array(unit.calls.len());
                }
                parts.by_ref().take(unit.calls.len()).for_each(|part| reply.raw(&part));
            });
            origin.map(|_| bytes)
        };
        self.entries.iter().filter_map(|entry| Some((entry, reply(entry)?))).collect()
    }
}
