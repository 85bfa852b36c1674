//! All that the runtime knows of the features above it, apart from what the rules carry.
//!
//! A hook runs once for a batch or a connection, or behind a flag in the rules, so a plain request
//! pays for none. Each has a default that does nothing, and so the runtime can be tested alone.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use pinion_engine::{Caller, ClientId, Context, Error, Outputs, Registered};
use pinion_net::Socket;
use pinion_resp::Request;

use super::Runtime;
use crate::config::Config;
use crate::runtime::batch::{Batch, Job, Outcome};
use crate::runtime::clients::Client;
use crate::runtime::rules::Rules;

/// See [`pinion_engine::Host::permit`].
pub type Permit = fn(&Runtime, &Rules, &Caller, &Registered, Request, bool) -> Result<(), Error>;

pub struct Hooks {
    pub memory: &'static dyn MemoryHook,
    pub stream: &'static dyn StreamHook,
    pub observer: &'static dyn Observer,
    pub clients: Vec<&'static dyn ClientHook>,
    pub permit: Permit,
    /// The features' states, for their commands to find by [`Runtime::feature`].
    pub features: Vec<&'static (dyn Any + Send + Sync)>,
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            memory: &(),
            stream: &(),
            observer: &(),
            clients: Vec::new(),
            permit: |_, _, _, _, _, _| Ok(()),
            features: Vec::new(),
        }
    }
}

/// Which requests a batch takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Admission {
    #[default]
    All,
    /// Memory is over the limit and nothing can be freed, so writes that need more are refused.
    OutOfMemory,
    /// Eviction is behind, so connections that send much wait for it.
    Light,
    /// The batch is a probe, which finds out whether anything can be freed.
    None,
}

/// What a batch must do about memory.
#[derive(Default)]
pub struct MemoryVerdict {
    pub admission: Admission,
    /// A job that leads the batch.
    pub step: Option<Arc<Job>>,
    /// Where keys may not be evicted: the memory in use past which writes are refused as they run.
    pub ceiling_bytes: Option<usize>,
}

/// One core's way into memory. It is asked only while `maxmemory` is set.
pub trait MemoryGate {
    fn admit(&mut self, _rules: &Rules, _has_requests: bool) -> MemoryVerdict {
        MemoryVerdict::default()
    }

    /// Whether a probe is on its way, whose answer the next batch needs.
    fn is_probing(&self) -> bool {
        false
    }
}

pub trait MemoryHook: Send + Sync {
    fn new_gate(&'static self) -> Box<dyn MemoryGate> {
        Box::new(())
    }

    /// Whether a client is to be closed for its size. It is asked only under `maxmemory-clients`.
    fn evicts_client(&self, _config: &Config, _client: &Client) -> bool {
        false
    }
}

pub trait StreamHook: Send + Sync {
    /// Takes a batch as it is released, in ticket order, if the rules say that there is a stream or
    /// the batch has release actions. The journal is locked meanwhile.
    fn take_batch(&self, _batch: &Batch, _outcome: &Outcome) {}

    /// Follows the release of batches, once the journal is unlocked. If one `is_guarded`, replies wait
    /// for the replicas to have it, so it should be sent now. This must not wait for a socket.
    fn flush(&self, _is_guarded: bool) {}

    /// Batches that the log lacks are about to be released. The journal is locked meanwhile.
    fn log_failed(&self) {}

    /// The error for a command that is refused while the rules say that there is an outage.
    fn outage_error(&self) -> Error {
        Error::fixed("LOADING This server is not the master yet")
    }

    /// How many copies of an effect are sent.
    fn replica_count(&self) -> usize {
        0
    }

    /// Takes over a connection for which [`super::Mail::Detach`] was sent. Its client stays listed.
    fn adopt(&'static self, _client: Arc<Client>, _socket: Socket) {}
}

/// For a feature that keeps something about clients.
pub trait ClientHook: Send + Sync {
    /// The client has been killed, and may have a socket that no core has.
    fn killed(&self, _client: ClientId) {}

    /// Its core has closed its connection.
    fn closed(&self, _client: ClientId) {}

    /// It is to be sent nothing more that it did not ask for. Every shard is held.
    fn stop_listening(&'static self, _cx: &mut Context, _client: &Client) {}

    /// Ends its wait for something other than a key, as a timeout does or with `error`. Returns
    /// whether it had one.
    fn end_wait(&self, _cx: &mut Context, _client: ClientId, _error: Option<&Error>) -> bool {
        false
    }
}

pub trait Observer: Send + Sync {
    /// See [`pinion_engine::Host::monitor`].
    fn monitor(&self, _: &Caller, _: &Registered, _: Request, _: &mut Outputs) {}

    /// See [`pinion_engine::Host::slow`].
    fn slow(&self, _: &Rules, _: &Caller, _: &Registered, _: Request, _nanos: u64) {}

    /// Told of each command of a batch in which a request or a reply may be large enough to log.
    fn large(&self, _: &Rules, _: &Caller, _: &Registered, _: Request, _reply_bytes: usize) {}

    /// Some of the server's own work has held up clients for this long.
    fn latency(&self, _event: &'static str, _duration: Duration) {}
}

impl MemoryGate for () {}
impl MemoryHook for () {}
impl StreamHook for () {}
impl Observer for () {}
