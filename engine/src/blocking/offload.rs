//! Long reads that run off the data cores.
//!
//! The command takes its place in the order as any other, and there takes a copy of what it reads,
//! which for a large value is a reference. Its client then waits, in no key's queue, while another
//! thread works the reply out from that copy. So the reply is that of the command's place, though it
//! is sent later, and the shard goes on meanwhile.

use std::sync::{Arc, Weak};

use pinion_resp::{OwnedRequest, Protocol, Reply};

use super::Waiter;
use crate::types::Kind;
use crate::{Args, CallerFlags, Context, Key, NoticeKind, ShardSet};

/// A read of this length is worth handing over if other cores could serve other readers meanwhile.
const SHARED_READ_NANOS: usize = 100_000;
/// One of this length is handed over in any case, for the sake of the shard's other keys.
const LONG_READ_NANOS: usize = 400_000;
/// Two clients that read within this time count as reading at once.
const OVERLAP_MS: i64 = 2;

type Work = Box<dyn FnOnce(&mut Reply) + Send>;

/// A read for the host to [`run`](Self::run) on any thread, and then to [`finish`](Self::finish).
pub struct Offloaded {
    /// Those that finishing needs.
    pub shards: ShardSet,
    /// Dead once the client has closed or been unblocked.
    waiter: Weak<Waiter>,
    protocol: Protocol,
    work: Option<Work>,
    reply: Vec<u8>,
}

impl Offloaded {
    pub fn run(&mut self) {
        if let Some(work) = self.work.take().filter(|_| self.waiter.strong_count() > 0) {
            work(&mut Reply::new(&mut self.reply, self.protocol));
        }
    }

    /// Answers the client, if it still waits. `nanos` is how long the run took.
    pub fn finish(self, cx: &mut Context, nanos: u64) {
        let Some(waiter) = self.waiter.upgrade() else { return };
        let request = waiter.request.as_request();
        let job_caller = std::mem::replace(&mut cx.caller, waiter.caller);
        cx.count_call(waiter.command, request, nanos);
        cx.count_wait(waiter.keys.as_request().word(0), request, nanos, self.reply.len());
        cx.caller = job_caller;
        cx.dismiss(&waiter);
        let notice = NoticeKind::Unblocked { wrote: false };
        cx.outputs.send([waiter.caller.client], notice, |out| out.raw(&self.reply));
    }
}

impl Context<'_> {
    /// Has `work` write the reply to a read of `key`: on another thread, if `estimated_nanos` make
    /// that pay and the client can wait. The command needs [`crate::Flag::Offloads`].
    pub fn offload(
        &mut self,
        args: &Args,
        key: Key,
        estimated_nanos: usize,
        reply: &mut Reply,
        work: impl FnOnce(&mut Reply) + Send + 'static,
    ) {
        // A client that caches the reply must not get the key's invalidation ahead of it.
        let may_wait = self.caller.may_block() && !self.caller.is(CallerFlags::TRACKS_READS);
        let pays = estimated_nanos >= LONG_READ_NANOS
            || estimated_nanos >= SHARED_READ_NANOS && self.has_rival_reader(key);
        let Some(start) = self.host.offloader().filter(|_| may_wait && pays) else {
            return work(reply);
        };
        let waiter = Arc::new(Waiter {
            caller: self.caller,
            command: args.command(),
            request: args.request().to_owned(),
            keys: OwnedRequest::from_iter([key.name]),
            // No queue has it, so no type wakes it.
            kind: Kind::Text,
            wakes_on_loss: false,
            deadline_ms: None,
        });
        let offloaded = Offloaded {
            shards: self.held,
            waiter: Arc::downgrade(&waiter),
            protocol: self.caller.protocol,
            work: Some(Box::new(work)),
            reply: Vec::new(),
        };
        self.running.blocked = true;
        let holder = self.holder(key);
        self.shards[holder].waiters.list(waiter);
        let notice = NoticeKind::Blocked { deadline_ms: None, shards: self.held };
        self.outputs.send([self.caller.client], notice, |_| {});
        start(self, offloaded);
    }

    /// Whether the shard's last such read was another client's, and recent. A lone client gains nothing
    /// from a second core, and would pay for two wake-ups and a cold cache.
    fn has_rival_reader(&mut self, key: Key) -> bool {
        let (id, now_ms) = (self.caller.client.id, self.now_ms());
        let holder = self.holder(key);
        let last = self.shards[holder].waiters.last_reader.replace((id, now_ms));
        last.is_some_and(|(other, then_ms)| other != id && now_ms - then_ms <= OVERLAP_MS)
    }
}
