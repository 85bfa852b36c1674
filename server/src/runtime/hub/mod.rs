//! What all threads of the runtime share, and the ways into it.
//!
//! Only a core may touch its connections, and only the holder of a shard its keys. Everyone else asks:
//! a core by [`Mail`], and the data by a [`Job`], which takes a place in the order as a command does.

mod confirmation;
mod epoch;
mod feed;
mod hooks;
mod host;
mod journal;
pub mod pause;
mod spread;

use std::any::Any;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, RwLock};
use pinion_engine::{ClientId, Errand, Error, Recipient, Registry, Shard, ShardSet, Shared};
use pinion_net::{Backend, Socket, Waker};
use pinion_order::{Inbox, Sequencer, Watermarks};

pub use self::confirmation::{Lease, RecentWrites, running_position};
pub use self::epoch::{DebugCommand, Epoch, EpochHandler, with_epoch_handler};
pub use self::feed::{Feed, FeedEnd, FeedError, FeedMail};
pub use self::hooks::{
    Admission, ClientHook, Hooks, MemoryGate, MemoryHook, MemoryVerdict, Observer, StreamHook,
};
pub use self::host::{CoreHost, RuntimeContext};
pub use self::journal::{Journal, Sleepers, after_release};
pub use self::spread::{Load, REPORT_PERIOD_MS, Spread};
use crate::config::Config;
use crate::os::reclaimer::Reclaimer;
use crate::runtime::batch::{Batch, Bulletin, Fences, Job, Peers, SMALL_PART_OPS};
use crate::runtime::clients::{Account, Client, Clients, Departures, Flush};
use crate::runtime::rules::Rules;

/// A message for a core.
pub enum Mail {
    /// One of the core's batches, with its notices if it has any.
    HandedBack(Arc<Batch>, Option<Arc<Bulletin>>, Fences),
    /// Notices from another core's batch.
    Notices(Arc<Bulletin>, Fences),
    /// A watermark has risen.
    FencePassed,
    /// The rules of a new epoch.
    Rules(Arc<Rules>),
    /// [`Runtime::busy`] has changed.
    Busy,
    Job(Arc<Job>, Duration),
    Connect(Socket, ClientId),
    /// A connection that another core has served so far.
    Arrive(Socket, Box<dyn Any + Send>),
    Close(Recipient, Flush),
    /// The closed connections that still have output are to be dropped.
    AbortFlushing,
    /// The connection has become a replica's, and leaves the core after its present share.
    Detach(Recipient),
    Feed(ClientId, FeedMail),
}

/// How other threads reach a core, and what it counts for them.
pub struct CoreHandle {
    pub inbox: Inbox<Mail>,
    pub waker: Waker,
    /// Those whose home it is, wherever they are served.
    pub connections: AtomicUsize,
    /// The connections that are closed and still have output, and that output.
    pub flushing_connections: AtomicUsize,
    pub flushing_bytes: AtomicUsize,
    /// The connections that have output behind a fence.
    pub holding_connections: AtomicUsize,
    /// Until when, on the steady clock, it counts as having large batches of its own.
    loaded_until_ms: AtomicI64,
    pub received_bytes: AtomicU64,
    pub sent_bytes: AtomicU64,
}

/// Events too rare to count by core.
#[derive(Default)]
pub struct Counters {
    pub connections_received: AtomicU64,
    pub connections_rejected: AtomicU64,
    pub query_limit_disconnections: AtomicU64,
    pub output_limit_disconnections: AtomicU64,
    /// The time in the stages that only one core at a time can run, estimated from samples.
    pub ordered_nanos: AtomicU64,
}

/// A script that has passed the busy threshold. It holds every shard.
#[derive(Clone, Copy)]
pub struct BusyScript {
    pub ticket: u64,
    pub client: ClientId,
    pub is_function: bool,
}

impl BusyScript {
    pub fn refusal(self) -> Error {
        let kind = if self.is_function { "FUNCTION" } else { "SCRIPT" };
        Error::coded(format!(
            "BUSY Redis is busy running a script. You can only call {kind} KILL or SHUTDOWN NOSAVE."
        ))
    }
}

/// The latest time that an operation has moved on to. It changes only with every shard held.
#[derive(Default)]
pub struct ClockLead {
    pub unix_micros: AtomicI64,
    /// Batches up to this ticket may have been stamped earlier. Later ones go by their own stamps,
    /// so time follows a clock that is set back.
    pub last_ticket: AtomicU64,
}

/// Lives as long as the process.
pub struct Runtime {
    pub shared: Arc<Shared>,
    pub sequencer: Sequencer<Arc<Batch>, Box<Shard>, Journal>,
    pub watermarks: CachePadded<Watermarks<Error>>,
    pub recent_writes: CachePadded<RecentWrites>,
    lease: CachePadded<Lease>,
    pub clock_lead: CachePadded<ClockLead>,
    pub cores: Vec<CachePadded<CoreHandle>>,
    pub spread: CachePadded<Spread>,
    /// The latest rules. Cores plan with the copy that they were last mailed.
    rules: RwLock<Arc<Rules>>,
    pub busy: Mutex<Option<BusyScript>>,
    /// What clients have left for the shards that the busy script holds. Taken after `busy`.
    pub errands: Mutex<Vec<Errand>>,
    pub clients: Clients,
    pub account: Account,
    pub departures: Departures,
    pub counters: Counters,
    pub reclaimer: Reclaimer,
    pub backend: Backend,
    pub started: Instant,
    pub pauses: Mutex<pause::Pauses>,
    hooks: OnceLock<Hooks>,
    last_client_id: AtomicU64,
}

impl Runtime {
    pub fn new(
        rules: Rules,
        commands: &'static Registry,
        backend: Backend,
    ) -> io::Result<&'static Self> {
        let threads = rules.config.threads;
        let shared = Shared::new(commands, threads, rules.config.databases);
        let shard =
            |index| Shard::new(index, shared.clone(), rules.settings(), fastrand::u64(..)).into();
        let core = |_| {
            Ok(CachePadded::new(CoreHandle {
                inbox: Inbox::default(),
                waker: Waker::new()?,
                connections: AtomicUsize::new(0),
                flushing_connections: AtomicUsize::new(0),
                flushing_bytes: AtomicUsize::new(0),
                holding_connections: AtomicUsize::new(0),
                loaded_until_ms: AtomicI64::new(0),
                received_bytes: AtomicU64::new(0),
                sent_bytes: AtomicU64::new(0),
            }))
        };
        Ok(Box::leak(Box::new(Self {
            sequencer: Sequencer::new((0..threads).map(shard).collect(), Journal::default()),
            watermarks: CachePadded::default(),
            recent_writes: RecentWrites::new(threads).into(),
            lease: CachePadded::default(),
            clock_lead: CachePadded::default(),
            cores: (0..threads).map(core).collect::<io::Result<_>>()?,
            spread: Spread::new(threads).into(),
            shared,
            rules: RwLock::new(Arc::new(rules)),
            busy: Mutex::new(None),
            errands: Mutex::default(),
            clients: Clients::default(),
            account: Account::default(),
            departures: Departures::new()?,
            counters: Counters::default(),
            reclaimer: Reclaimer::start()?,
            backend,
            started: Instant::now(),
            pauses: Mutex::default(),
            hooks: OnceLock::new(),
            last_client_id: AtomicU64::new(0),
        })))
    }

    /// Joins the features to the runtime. It must come before any core runs.
    pub fn install(&self, hooks: Hooks) {
        assert!(self.hooks.set(hooks).is_ok(), "the hooks are installed once");
    }

    #[inline]
    pub(in crate::runtime) fn hooks(&self) -> &Hooks {
        self.hooks.get_or_init(Hooks::default)
    }

    /// The state of a feature, for its commands. Others are given a reference when they are built.
    pub fn feature<F: Any>(&self) -> &'static F {
        let found = self.hooks().features.iter().find_map(|feature| feature.downcast_ref());
        found.expect("a feature whose commands run has been installed")
    }

    /// Notes that some of the server's own work has held up clients. Any thread may call it.
    pub fn record_latency(&self, event: &'static str, duration: Duration) {
        self.hooks().observer.latency(event, duration);
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.rules.read().clone()
    }

    pub fn all_shards(&self) -> ShardSet {
        ShardSet::all(self.cores.len())
    }

    pub fn new_client_id(&self) -> ClientId {
        self.last_client_id.fetch_add(1, Relaxed) + 1
    }

    pub fn post(&self, core: usize, mail: Mail) {
        if self.cores[core].inbox.post(mail) {
            self.cores[core].waker.wake();
        }
    }

    pub fn broadcast(&self, mail: impl Fn() -> Mail) {
        (0..self.cores.len()).for_each(|core| self.post(core, mail()));
    }

    #[inline]
    pub(in crate::runtime) fn wake(&self, sleepers: Sleepers) {
        if sleepers.has_stream {
            self.hooks().stream.flush(sleepers.has_guarded_stream);
        }
        sleepers.threads.iter().for_each(Thread::unpark);
        sleepers.cores.iter().for_each(|core| self.cores[core].waker.wake());
    }

    /// Runs `action` between two batches' ordered stages. Never call it from one of those.
    pub fn with_journal<R>(&self, action: impl FnOnce(&mut Journal) -> R) -> R {
        let act = |journal: &mut Journal| (action(journal), journal.take_sleepers());
        let (result, sleepers) = self.sequencer.stages.with_journal(act);
        self.wake(sleepers);
        result
    }

    /// Has a job planned by the home core of its lowest shard. Jobs for one core keep their order.
    pub fn submit(&self, job: Arc<Job>) {
        self.submit_after(Duration::ZERO, job);
    }

    pub fn submit_after(&self, delay: Duration, job: Arc<Job>) {
        self.post(job.shards.first().expect("a job has a shard"), Mail::Job(job, delay));
    }

    /// Closes a connection, and frees its output unless that is little. From an operation that raises
    /// the epoch, no later command of that client runs.
    pub fn kill(&self, client: &Client) {
        client.gone.store(true, Relaxed);
        self.clients.note(client.id);
        self.close(client, Flush::Little);
        self.hooks().clients.iter().for_each(|hook| hook.killed(client.id));
    }

    /// Has a client's core close its connection.
    pub fn close(&self, client: &Client, flush: Flush) {
        let recipient = client.seat.recipient();
        self.post(recipient.core as usize, Mail::Close(recipient, flush));
    }

    /// How many cores serve connections.
    #[inline]
    pub fn active_cores(&self, config: &Config) -> usize {
        if config.io_threads_always_active { self.cores.len() } else { self.spread.active_cores() }
    }

    /// Which cores could help with a batch. One that plans large batches itself would only trade
    /// parts with this one, at a loss to both.
    #[inline]
    pub fn peers_of(&self, batch: &Batch, active_cores: usize, now_ms: i64) -> Peers {
        let mut peers = Peers { are_active: active_cores > 1, helpers: ShardSet::EMPTY };
        if peers.are_active && batch.ops.len() > SMALL_PART_OPS {
            self.cores[batch.core].loaded_until_ms.store(now_ms + REPORT_PERIOD_MS, Relaxed);
            let is_idle = |&core: &usize| self.cores[core].loaded_until_ms.load(Relaxed) < now_ms;
            peers.helpers = batch
                .large_parts()
                .take_while(|&core| core < active_cores)
                .filter(is_idle)
                .collect();
        }
        peers
    }

    /// Sends the cores the rules as an epoch's last batch left them.
    pub(in crate::runtime) fn open_epoch(&self, epoch: u64) {
        let rules = {
            let mut rules = self.rules.write();
            Arc::make_mut(&mut rules).epoch = epoch;
            rules.clone()
        };
        self.broadcast(|| Mail::Rules(rules.clone()));
    }
}
