//! A batch: the requests that one core read in one turn, divided among the shards.
//!
//! ```text
//! shares    connection 7            connection 9
//! ops       0 SET a   1 GET b       2 RENAME a b   3 GET a
//! shard 0   0                       2 (loan)       3
//! shard 1             1             2 (loan)
//! ```
//!
//! Planning fills a batch. Once it is published only its [`Part`]s and its [`Outcome`] change.

mod job;
mod outcome;
mod record;
mod relay;
pub(in crate::runtime) mod replies;
pub(in crate::runtime) mod steps;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use crossbeam_utils::CachePadded;
pub use job::Job;
pub use outcome::{Bulletin, Effects, Fences, Outcome};
use parking_lot::Mutex;
use pinion_engine::{Caller, Flag, Group, Outputs, Registered, ShardSet};
use pinion_order::Work;
use pinion_resp::{Request, Span};
pub use record::{LogWriter, NumberedLog, RecordLog};
use replies::PartReplies;
pub use replies::{Replies, Sink};
use steps::{Lending, Step};

use crate::os::clock;
use crate::runtime::rules::{Route, Rules};

/// A part of more operations than this is worth waking an idle core for.
pub const SMALL_PART_OPS: usize = 256;
/// Passing this many operations to another core and back costs about as much as one look at a shard.
const OPS_PER_LOOK: usize = 4;
/// A request of this length is a batch by itself, and stays in the buffer that it arrived in.
pub const LARGE_BYTES: usize = 32 << 10;
/// A reply or a notice of this length is handed on in its buffer rather than copied, and no buffer
/// of this length is used again.
pub const HUGE_BYTES: usize = 4 << 20;

/// A resolved request.
#[derive(Clone)]
pub struct Call {
    pub command: &'static Registered,
    /// In [`Batch::spans`].
    pub words: Range<u32>,
    /// The hash of word 1, if that is the only key.
    pub hash: Option<u64>,
}

pub enum Action {
    Call(Call),
    /// A split command, for one key. The first piece has the words of the whole request.
    Piece {
        call: Call,
        whole: Range<u32>,
    },
    /// A call whose keys are checked against a moving slot first, or whose cost is counted by slot.
    Guarded(Call, Route),
    /// EXEC and its commands, which are in [`Batch::queued`] with EXEC last. It may be guarded too.
    Transaction(Range<u32>, Option<Route>),
    Job(Arc<Job>),
    /// Nothing but serving the shard's waiters.
    Settle,
    /// A reply that planning wrote in [`Batch::bytes`]. No shard sees it.
    Canned(Range<u32>),
}

/// What becomes of an operation's reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Join {
    Whole,
    Dropped,
    /// It is an array of one element, which is kept.
    Element,
    /// It is 0 or 1, and counts towards the next `Total`.
    Addend,
    Total,
}

pub struct Op {
    pub action: Action,
    /// In [`Batch::senders`].
    pub sender: u32,
    /// The first operation of the command or transaction that this one belongs to.
    pub unit: u32,
    /// The shard whose part gets what the operation produces.
    pub shard: u8,
    /// Whether it runs in a loan.
    pub is_lent: bool,
    pub join: Join,
    /// Whether waiters are served after it.
    pub settles: bool,
}

impl Op {
    /// Errs towards yes.
    pub fn may_write(&self) -> bool {
        match &self.action {
            Action::Call(call) | Action::Guarded(call, _) | Action::Piece { call, .. } => {
                let command = call.command;
                command.has(Flag::Write)
                    || command.has(Flag::MayReplicate)
                    || command.group == Group::Scripting
            }
            Action::Transaction(..) => true,
            Action::Job(_) | Action::Settle | Action::Canned(_) => false,
        }
    }
}

/// A caller, for a run of operations.
pub struct Sender {
    pub caller: Caller,
    /// Set when the operations are taken back, which is safe only while a script that comes before
    /// them holds every shard.
    pub withdrawn: AtomicBool,
}

/// One connection's operations.
pub struct Share {
    pub connection: usize,
    pub ops: Range<usize>,
    pub senders: Range<usize>,
    /// A master's bytes, which end at no point inside a transaction. Empty for anyone else.
    pub relayed: Vec<u8>,
}

/// What one shard has done of a batch.
#[derive(Default)]
pub struct Part {
    /// How many of its steps have run.
    pub(in crate::runtime) done: usize,
    pub(in crate::runtime) replies: PartReplies,
    pub(in crate::runtime) outputs: Outputs,
}

/// The other cores, as a batch was planned.
#[derive(Clone, Copy, Default)]
pub struct Peers {
    /// Whether any of them serves connections, and so may hold a shard.
    pub are_active: bool,
    /// Those that are to run their own shards' parts.
    pub helpers: ShardSet,
}

pub struct Batch {
    /// The core that planned it, and that sends its replies.
    pub core: usize,
    pub peers: Peers,
    pub rules: Arc<Rules>,
    pub raises_epoch: bool,
    /// Whether it has jobs that belong to no connection.
    pub has_jobs: bool,
    /// Whether it takes no further request.
    pub is_closed: bool,
    /// Whether `bytes` is the buffer of one large request.
    pub is_large: bool,
    /// Whether clients that have hung up are dropped earlier in it.
    pub has_dropped_departed: bool,
    /// Whether memory was over its limit, with nothing to free, as it was planned.
    pub out_of_memory: bool,
    /// Where keys may not be evicted: the memory in use past which writes are refused as they run.
    pub memory_ceiling: Option<usize>,
    /// The words of the requests, and canned replies.
    pub bytes: Vec<u8>,
    pub spans: Vec<Span>,
    pub ops: Vec<Op>,
    pub queued: Vec<Call>,
    pub senders: Vec<Sender>,
    pub shares: Vec<Share>,
    pub(in crate::runtime) loans: Vec<Lending>,
    pub(in crate::runtime) lent_steps: Vec<Step>,
    shards: ShardSet,
    /// Whether any call names a member or a field.
    pub(in crate::runtime) has_elements: bool,
    /// Whether any operation may name keys that its step does not show.
    pub(in crate::runtime) has_unhashed_keys: bool,
    /// Whether any reply is canned, or is not sent as its shard wrote it.
    has_joins: bool,
    /// For each shard, what it has to do.
    pub(in crate::runtime) steps: Vec<Vec<Step>>,
    pub(in crate::runtime) parts: Vec<CachePadded<Mutex<Part>>>,
    ticket: AtomicU64,
    now_micros: AtomicI64,
    pub(in crate::runtime) has_outcome: AtomicBool,
    pub outcome: Mutex<Outcome>,
}

impl Batch {
    pub fn new(core: usize, shard_count: usize, rules: Arc<Rules>) -> Self {
        Self {
            core,
            peers: Peers::default(),
            rules,
            raises_epoch: false,
            has_jobs: false,
            is_closed: false,
            is_large: false,
            has_dropped_departed: false,
            out_of_memory: false,
            memory_ceiling: None,
            bytes: Vec::new(),
            spans: Vec::new(),
            ops: Vec::new(),
            queued: Vec::new(),
            senders: Vec::new(),
            shares: Vec::new(),
            loans: Vec::new(),
            lent_steps: Vec::new(),
            shards: ShardSet::EMPTY,
            has_elements: false,
            has_unhashed_keys: false,
            has_joins: false,
            steps: vec![Vec::new(); shard_count],
            parts: (0..shard_count).map(|_| CachePadded::default()).collect(),
            ticket: AtomicU64::new(0),
            now_micros: AtomicI64::new(0),
            has_outcome: AtomicBool::new(false),
            outcome: Mutex::default(),
        }
    }

    /// Empties the batch and keeps its buffers.
    pub fn clear(&mut self) {
        for shard in std::mem::take(&mut self.shards).iter() {
            self.steps[shard].clear();
            self.parts[shard].get_mut().clear();
        }
        self.raises_epoch = false;
        self.has_jobs = false;
        self.has_elements = false;
        self.has_unhashed_keys = false;
        self.has_joins = false;
        self.is_closed = false;
        self.has_dropped_departed = false;
        // The allocator gives it to the next large request, while it is still in the cache.
        if std::mem::take(&mut self.is_large) {
            self.bytes = Vec::new();
        }
        self.bytes.clear();
        self.spans.clear();
        self.ops.clear();
        self.queued.clear();
        self.senders.clear();
        self.shares.clear();
        self.loans.clear();
        self.lent_steps.clear();
        if std::mem::take(self.has_outcome.get_mut()) {
            self.outcome.get_mut().clear();
        }
    }

    /// Roughly the memory that the batch keeps when it is cleared.
    pub fn buffer_bytes(&self) -> usize {
        let parts: usize = self.parts.iter().map(|part| part.lock().buffer_bytes()).sum();
        let effects = self.outcome.lock().effects.buffer_bytes();
        let requests = self.bytes.capacity() + self.spans.capacity() * size_of::<Span>();
        parts + effects + requests + self.ops.capacity() * size_of::<Op>()
    }

    /// The shards whose parts are worth waking a core for, in rising order.
    pub fn large_parts(&self) -> impl Iterator<Item = usize> {
        self.shards.iter().filter(|&shard| self.steps[shard].len() > SMALL_PART_OPS)
    }

    /// Gives `shard` an empty part if no shard has one, so that the batch can take a ticket.
    pub fn ensure_part(&mut self, shard: usize) {
        if self.shards.is_empty() {
            self.shards.insert(shard);
        }
    }

    #[inline]
    pub fn request(&self, words: &Range<u32>) -> Request<'_> {
        Request::new(&self.bytes, &self.spans[words.start as usize..words.end as usize])
    }

    pub fn ticket(&self) -> u64 {
        self.ticket.load(Relaxed)
    }

    /// The Unix time at which it took its ticket.
    pub fn stamped_ms(&self) -> i64 {
        self.stamped_micros() / 1000
    }

    pub fn stamped_micros(&self) -> i64 {
        self.now_micros.load(Relaxed)
    }

    /// Adds what its operations have asked for, and leaves `requests` empty.
    pub fn add_requests(&self, requests: &mut Outcome) {
        self.outcome.lock().add_requests(requests);
        self.has_outcome.store(true, Relaxed);
    }

    pub fn is_withdrawn(&self, share: &Share) -> bool {
        self.senders[share.senders.start].withdrawn.load(Relaxed)
    }

    pub fn withdraw(&self, share: &Share) {
        self.senders[share.senders.clone()].iter().for_each(|s| s.withdrawn.store(true, Relaxed));
    }
}

impl Work for Batch {
    fn shards(&self) -> ShardSet {
        self.shards
    }

    fn is_for_home(&self, shard: usize) -> bool {
        self.peers.helpers.contains(shard)
    }

    fn patience(&self) -> usize {
        if self.peers.are_active { self.ops.len() / OPS_PER_LOOK } else { 0 }
    }

    fn ticket(&self) -> u64 {
        self.ticket()
    }

    fn raises_epoch(&self) -> bool {
        self.raises_epoch
    }

    fn stamp(&self, ticket: u64) {
        self.ticket.store(ticket, Relaxed);
        self.now_micros.store(clock::unix_micros(), Relaxed);
    }
}
