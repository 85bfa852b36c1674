//! Clients that wait for a key.
//!
//! A waiter stands in a queue for each of its keys. A change to a key marks it ready, and once the
//! command, transaction or script has ended, its queue is served from the front by running each
//! waiter's command again. The server sees to it that every shard this may touch is held by then.

mod offload;
mod retries;
mod turns;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

pub use offload::Offloaded;
use pinion_resp::number::parse_f64;
use pinion_resp::{OwnedRequest, Reply, Request};
use turns::Alarm;
pub(crate) use turns::Patience;

use crate::keyspace::KeyMap;
use crate::types::Kind;
use crate::{Args, Caller, ClientId, Context, Error, Flag, Key, NoticeKind, Registered};

const NEGATIVE_TIMEOUT: Error = Error::fixed("ERR timeout is negative");
const TIMEOUT_OUT_OF_RANGE: Error = Error::fixed("ERR timeout is out of range");

/// What a command waits for.
pub struct Wait<'a> {
    pub command: &'static Registered,
    /// The request to run when a key is ready.
    pub request: Request<'a>,
    pub keys: &'a [Key<'a>],
    /// The type that makes a key ready.
    pub kind: Kind,
    /// Whether to run the request also when a key is deleted or takes another type.
    pub wakes_on_loss: bool,
    pub deadline_ms: Option<i64>,
}

/// A blocked client.
pub struct Waiter {
    pub caller: Caller,
    pub command: &'static Registered,
    pub request: OwnedRequest,
    keys: OwnedRequest,
    kind: Kind,
    pub wakes_on_loss: bool,
    pub deadline_ms: Option<i64>,
}

impl Waiter {
    /// All readers of a group are tried for each new entry, which only one of them gets. So their
    /// command calls [`Context::waiter_has_left`] itself, and only if it has something to give.
    fn reads_group(&self) -> bool {
        self.kind == Kind::Stream && self.wakes_on_loss
    }
}

#[derive(Default)]
struct Queue {
    waiters: VecDeque<Arc<Waiter>>,
    /// How many of them wait for each [`Kind`], and how many wake on a loss.
    by_kind: [usize; Kind::COUNT],
    waking_on_loss: usize,
    is_ready: bool,
    alarm: Option<Alarm>,
    retry_ms: Option<i64>,
}

impl Queue {
    fn count(&mut self, waiter: &Waiter, step: isize) {
        let by_kind = &mut self.by_kind[waiter.kind as usize];
        *by_kind = by_kind.wrapping_add_signed(step);
        self.waking_on_loss =
            self.waking_on_loss.wrapping_add_signed(step * isize::from(waiter.wakes_on_loss));
    }
}

/// The waiters on one shard's keys.
#[derive(Default)]
pub(crate) struct Waiters {
    queues: KeyMap<Queue>,
    /// Each waiter is listed in the shard of its first key.
    by_client: HashMap<ClientId, Arc<Waiter>>,
    /// How many of those have a deadline, so that INFO need not look at each.
    timed_count: usize,
    ready: VecDeque<(usize, Box<[u8]>)>,
    alarms: BTreeMap<Alarm, (usize, Box<[u8]>)>,
    alarms_made: u64,
    /// Who last made a read that might have been offloaded, and when.
    last_reader: Option<(ClientId, i64)>,
    /// The time, the database and the key of each queue that has a `retry_ms`.
    retries: BTreeSet<(i64, usize, Box<[u8]>)>,
}

impl Waiters {
    fn list(&mut self, waiter: Arc<Waiter>) {
        self.timed_count += usize::from(waiter.deadline_ms.is_some());
        let earlier = self.by_client.insert(waiter.caller.client.id, waiter);
        self.timed_count -= usize::from(earlier.is_some_and(|it| it.deadline_ms.is_some()));
    }

    fn unlist(&mut self, client: ClientId) {
        let waiter = self.by_client.remove(&client);
        self.timed_count -= usize::from(waiter.is_some_and(|it| it.deadline_ms.is_some()));
    }

    /// Notes that a key has changed.
    #[inline]
    pub fn signal(&mut self, db: usize, key: Key) {
        if !self.queues.is_empty()
            && let Some(queue) = self.queues.get_mut(db, key)
            && !std::mem::replace(&mut queue.is_ready, true)
        {
            self.ready.push_back((db, key.name.into()));
        }
    }

    pub fn signal_where(&mut self, db: usize, condition: impl Fn(Key) -> bool) {
        let rows = self.queues.iter().filter(|row| row.0 == db && condition(row.1));
        let names: OwnedRequest = rows.map(|(_, key, _)| key.name).collect();
        names.as_request().iter().for_each(|name| self.signal(db, Key::new(name)));
    }
}

impl Args<'_> {
    /// A timeout in seconds, as a deadline. Zero means none.
    pub fn timeout_seconds(&mut self, now_ms: i64) -> Result<Option<i64>, Error> {
        let seconds = parse_f64(self.bytes()?);
        let seconds = seconds.ok_or(Error::fixed("ERR timeout is not a float or out of range"))?;
        deadline((seconds * 1000.0).ceil() as i64, now_ms)
    }

    /// A timeout in milliseconds, as a deadline. Zero means none.
    pub fn timeout_ms(&mut self, now_ms: i64) -> Result<Option<i64>, Error> {
        let error = Error::fixed("ERR timeout is not an integer or out of range");
        deadline(self.integer_in(.., error)?, now_ms)
    }
}

fn deadline(timeout_ms: i64, now_ms: i64) -> Result<Option<i64>, Error> {
    match timeout_ms {
        ..0 => Err(NEGATIVE_TIMEOUT),
        0 => Ok(None),
        _ => now_ms.checked_add(timeout_ms).map(Some).ok_or(TIMEOUT_OUT_OF_RANGE),
    }
}

impl Context<'_> {
    /// Blocks the caller, who [`Caller::may_block`]. The handler then writes no reply. On a timeout
    /// the client gets a null array.
    pub fn block(&mut self, wait: Wait) {
        self.running.blocked = true;
        if self.running.retrying {
            return;
        }
        let Wait { command, request, keys, kind, wakes_on_loss, deadline_ms } = wait;
        let (caller, request) = (self.caller, request.to_owned());
        let names = keys.iter().map(|key| key.name).collect();
        let waiter =
            Waiter { caller, command, request, keys: names, kind, wakes_on_loss, deadline_ms };
        let waiter = Arc::new(waiter);
        for &key in keys {
            let holder = self.holder(key);
            let queue = self.shards[holder].waiters.queues.get_or_default(caller.db, key);
            if queue.waiters.back().is_none_or(|last| !Arc::ptr_eq(last, &waiter)) {
                queue.count(&waiter, 1);
                queue.waiters.push_back(waiter.clone());
            }
        }
        let holder = self.holder(keys[0]);
        self.shards[holder].waiters.list(waiter);
        let shards = self.held;
        self.outputs.send([caller.client], NoticeKind::Blocked { deadline_ms, shards }, |_| {});
    }

    /// Whether the command runs for a waiter whose socket has closed. That takes a system call. The
    /// handler then changes nothing and writes no reply, which ends the wait.
    pub(crate) fn waiter_has_left(&mut self) -> bool {
        self.running.retrying && !self.host.is_connected(self.caller.client)
    }

    /// Ends a client's wait as a timeout does, or with `error`. Returns whether it was waiting.
    /// Needs the shards that its [`NoticeKind::Blocked`] named.
    pub fn unblock(&mut self, client: ClientId, error: Option<&Error>) -> bool {
        let waiter = self.shards.iter().find_map(|shard| shard.waiters.by_client.get(&client));
        let Some(waiter) = waiter.cloned() else { return false };
        self.dismiss(&waiter);
        self.shards[0].stats.count_call(waiter.command, 0, false);
        if let Some(error) = error {
            self.shards[0].stats.count_failure(waiter.command, error);
        }
        let earlier_len = self.outputs.notice_bytes.len();
        self.outputs.send(
            [waiter.caller.client],
            NoticeKind::Unblocked { wrote: false },
            |reply| {
                reply.set_protocol(waiter.caller.protocol);
                match error {
                    Some(error) => reply.error(error.text()),
                    None => reply.null_array(),
                }
            },
        );
        let reply_len = self.outputs.notice_bytes.len() - earlier_len;
        self.count_wait(
            waiter.keys.as_request().word(0),
            waiter.request.as_request(),
            0,
            reply_len,
        );
        true
    }

    /// The clients whose first key is in a held shard.
    pub fn waiters(&self) -> impl Iterator<Item = &Waiter> {
        self.shards.iter().flat_map(|shard| shard.waiters.by_client.values()).map(Arc::as_ref)
    }

    /// How many [`Self::waiters`] there are, and how many of them have a deadline.
    pub fn waiter_counts(&self) -> (usize, usize) {
        let all = || self.shards.iter().map(|shard| &shard.waiters);
        (all().map(|it| it.by_client.len()).sum(), all().map(|it| it.timed_count).sum())
    }

    /// How many keys of the held shards are waited for, and how many by someone who wakes on a loss.
    pub fn awaited_key_counts(&self) -> (usize, usize) {
        let queues = self.shards.iter().flat_map(|shard| shard.waiters.queues.iter());
        queues.fold((0, 0), |(all, on_loss), row| {
            (all + 1, on_loss + usize::from(row.2.waking_on_loss > 0))
        })
    }

    /// Has every waiter of the held shards in a database looked at again.
    pub fn wake_all(&mut self, db: usize) {
        self.shards.iter_mut().for_each(|shard| shard.waiters.signal_where(db, |_| true));
    }

    /// Serves the clients whose keys have become ready. Follows every command outside a transaction.
    #[inline(always)]
    pub fn serve_waiters(&mut self) {
        if !matches!(&*self.shards, [shard] if shard.waiters.ready.is_empty()) {
            self.serve_ready_keys();
        }
    }

    fn serve_ready_keys(&mut self) {
        while let Some((db, name)) =
            self.shards.iter_mut().find_map(|s| s.waiters.ready.pop_front())
        {
            self.serve_key(db, Key::new(&name));
        }
    }

    fn serve_key(&mut self, db: usize, key: Key) {
        let (holder, caller) = (self.holder(key), self.caller);
        if let Some(queue) = self.shards[holder].waiters.queues.get_mut(db, key) {
            queue.is_ready = false;
        }
        let mut passed = 0;
        while let Some(waiter) = self.next_to_serve(holder, db, key, &mut passed) {
            self.caller = waiter.caller;
            let waits_on = !self.retry(&waiter);
            if waits_on && waiter.stands_in_line() {
                break;
            }
            passed += usize::from(waits_on);
        }
        self.caller = caller;
    }

    /// The first waiter after the `passed` ones for whom the key's present type is news.
    fn next_to_serve(
        &mut self,
        holder: usize,
        db: usize,
        key: Key,
        passed: &mut usize,
    ) -> Option<Arc<Waiter>> {
        let shard = &mut *self.shards[holder];
        let kind = shard.databases[db].entries.get(key.hash, key.name).map(|entry| entry.kind());
        let queue = shard.waiters.queues.get_mut(db, key)?;
        if queue.waking_on_loss == 0 && kind.is_none_or(|kind| queue.by_kind[kind as usize] == 0) {
            return None;
        }
        let wakes = |waiter: &Arc<Waiter>| waiter.wakes_on_loss || kind == Some(waiter.kind);
        *passed += queue.waiters.iter().skip(*passed).position(wakes)?;
        queue.waiters.get(*passed).cloned()
    }

    /// Runs a waiter's command again, and returns whether that ended its wait.
    fn retry(&mut self, waiter: &Arc<Waiter>) -> bool {
        let (request, mut bytes) = (waiter.request.as_request(), Vec::new());
        let mut reply = Reply::new(&mut bytes, waiter.caller.protocol);
        let earlier_notices = self.outputs.notices.len();
        self.end_unit();
        let mut wrote = false;
        if waiter.reads_group() || self.host.is_connected(waiter.caller.client) {
            let started_nanos = self.host.nanos();
            match self.readmit(waiter.command, request) {
                Err(error) => self.reject(Some(waiter.command), &error, &mut reply),
                Ok(true) if self.run(waiter.command, request, None, true, &mut reply).is_some() => {
                    let nanos = self.host.nanos().saturating_sub(started_nanos);
                    wrote = waiter.command.has(Flag::Write);
                    self.count_call(waiter.command, request, nanos);
                    self.count_wait(waiter.keys.as_request().word(0), request, nanos, bytes.len());
                }
                Ok(_) => return false,
            }
        }
        self.dismiss(waiter);
        let notice = NoticeKind::Unblocked { wrote };
        self.outputs.send([waiter.caller.client], notice, |out| out.raw(&bytes));
        // The reply goes ahead of the pushes that its command caused.
        self.outputs.notices[earlier_notices..].rotate_right(1);
        true
    }

    /// Repeats the checks that a request passed before it blocked. Returns whether it may run now.
    fn readmit(&mut self, command: &Registered, request: Request) -> Result<bool, Error> {
        self.host.permit(&self.caller, command, request, true)?;
        if self.settings().in_cluster && !self.host.wake_check()(self, command, request)? {
            return Ok(false);
        }
        let refusal = self.host.write_refusal(&self.caller).filter(|_| command.has(Flag::Write));
        refusal.map_or(Ok(true), Err)
    }

    fn dismiss(&mut self, waiter: &Arc<Waiter>) {
        for key in waiter.keys.as_request().iter().map(Key::new) {
            let holder = self.holder(key);
            let waiters = &mut self.shards[holder].waiters;
            waiters.unlist(waiter.caller.client.id);
            waiters.queues.retain_key(waiter.caller.db, key, |queue| {
                if let Some(index) =
                    queue.waiters.iter().position(|other| Arc::ptr_eq(other, waiter))
                {
                    queue.waiters.remove(index);
                    queue.count(waiter, -1);
                }
                if !queue.has_line() {
                    queue.alarm.take().and_then(|alarm| waiters.alarms.remove(&alarm));
                }
                if let Some(at_ms) = queue.retry_ms.filter(|_| queue.waiters.is_empty()) {
                    waiters.retries.remove(&(at_ms, waiter.caller.db, key.name.into()));
                }
                !queue.waiters.is_empty()
            });
        }
    }
}
