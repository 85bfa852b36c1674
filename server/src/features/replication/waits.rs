//! WAIT and WAITAOF. Each waits for all writes before it in the order, by whichever client.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use pinion_engine::{
    Args, Arity, CallerFlags, ClientId, Command, CommandResult, Context, Error, Flag, Group,
    NoticeKind, Recipient, ShardSet,
};
use pinion_resp::Reply;

use super::driver::NO_REPLICAS;
use crate::features::replication::{self, Replication};
use crate::features::storage::LogMark;
use crate::runtime::{Job, Modes, Pause, RuntimeContext, after_release};

pub const COMMANDS: &[Command] = &[WAIT, WAITAOF];

const NO_LOG: Error =
    Error::fixed("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");

/// The clients that wait for replicas or for the disk.
#[derive(Default)]
pub struct Waits {
    /// Taken after the journal's lock, and before those of replication and storage.
    waiters: Mutex<BTreeMap<ClientId, Waiter>>,
    /// Whether a job is on its way to answer those whose wait is over.
    is_settling: AtomicBool,
    last_number: AtomicU64,
}

struct Waiter {
    client: Recipient,
    /// A wait can time out before its batch is released, and the client begin another.
    number: u64,
    /// The one that its `Blocked` notice named.
    shard: usize,
    goal: Goal,
    /// Known once its batch is released.
    writes: Option<Writes>,
}

#[derive(Clone, Copy)]
enum Goal {
    Applied {
        replicas: i64,
    },
    OnDisk {
        local: bool,
        replicas: i64,
    },
    /// As `Applied`, for a command that answers OK, or an error if they are too few.
    Required {
        replicas: i64,
    },
}

/// All writes up to some moment, by any client.
struct Writes {
    offset: u64,
    log: Option<LogMark>,
}

impl Writes {
    fn released(replication: &Replication) -> Self {
        Self {
            offset: replication::written_offset(replication),
            log: replication.storage.log_mark(),
        }
    }
}

impl Goal {
    /// Whether this server has the writes on disk, and how many replicas count.
    fn progress(self, replication: &Replication, writes: &Writes) -> (bool, usize) {
        let acknowledged = replication::acknowledged(replication, writes.offset);
        match self {
            Self::Applied { .. } | Self::Required { .. } => (false, acknowledged.applied),
            Self::OnDisk { .. } => {
                let is_synced =
                    writes.log.as_ref().is_some_and(|mark| replication.storage.has_synced(mark));
                (is_synced, acknowledged.on_disk)
            }
        }
    }

    /// Whether it still waits for the disk, and whether for replicas.
    fn lacks(self, replication: &Replication, writes: &Writes) -> (bool, bool) {
        let (is_synced, count) = self.progress(replication, writes);
        match self {
            Self::Applied { replicas } | Self::Required { replicas } => {
                (false, replicas > count as i64)
            }
            Self::OnDisk { local, replicas } => (local && !is_synced, replicas > count as i64),
        }
    }

    fn answer(self, (is_synced, count): (bool, usize), reply: &mut Reply) {
        if let Self::Required { replicas } = self {
            return if replicas > count as i64 {
                reply.error(NO_REPLICAS.text())
            } else {
                reply.ok()
            };
        }
        if let Self::OnDisk { .. } = self {
            reply.array(2);
            reply.flag(is_synced);
        }
        reply.count(count);
    }
}

impl Waiter {
    fn is_done(&self, replication: &Replication) -> bool {
        self.writes
            .as_ref()
            .is_some_and(|writes| self.goal.lacks(replication, writes) == (false, false))
    }

    fn dismiss(self, cx: &mut Context, error: Option<&Error>) {
        let replication = Replication::of(cx);
        let progress = self.writes.map(|writes| self.goal.progress(replication, &writes));
        cx.outputs.send(
            [self.client],
            NoticeKind::Unblocked { wrote: false },
            |reply| match error {
                Some(error) => reply.error(error.text()),
                None => self.goal.answer(progress.unwrap_or_default(), reply),
            },
        );
    }
}

/// Ends a client's wait as a timeout does, or with `error`, and returns whether it was waiting.
/// Needs the shards that its `Blocked` notice named.
pub fn end(cx: &mut Context, client: ClientId, error: Option<&Error>) -> bool {
    // A wait in another shard may come later in the order than this.
    let replication = Replication::of(cx);
    let is_held =
        |_: &ClientId, waiter: &mut Waiter| cx.shards().iter().any(|it| it.index() == waiter.shard);
    let waiter = replication.waits.waiters.lock().extract_if(client..=client, is_held).next();
    waiter.map(|(_, waiter)| waiter.dismiss(cx, error)).is_some()
}

/// Ends every wait with `error`, or sends a client that waits for a key to the new master, if it
/// follows redirects. Holds every shard.
pub fn end_all(cx: &mut Context, error: &Error) {
    let clients: Vec<_> = Replication::of(cx).waits.waiters.lock().keys().copied().collect();
    clients.into_iter().for_each(|client| _ = cx.end_wait(client, Some(error)));
    let redirect = cx.rules().redirect_to_master();
    for id in Vec::from_iter(cx.waiters().map(|waiter| waiter.caller.client.id)) {
        let modes = cx.runtime().clients.get(id).map(|client| client.session.lock().profile.modes);
        let follows = modes.is_some_and(|modes| modes.contains(Modes::FOLLOWS_REDIRECTS));
        cx.end_wait(id, Some(redirect.as_ref().filter(|_| follows).unwrap_or(error)));
    }
}

/// Ends the waits for a log that has been turned off. Holds every shard.
pub fn end_log_waits(cx: &mut Context) {
    let waiters = &mut *Replication::of(cx).waits.waiters.lock();
    let ended = waiters.extract_if(.., |_, it| matches!(it.goal, Goal::OnDisk { local: true, .. }));
    ended.for_each(|(_, waiter)| waiter.dismiss(cx, Some(&NO_LOG)));
}

/// Follows any progress of the replicas or the disk.
pub fn review(replication: &Replication) {
    let waits = &replication.waits;
    if waits.waiters.lock().values().any(|waiter| waiter.is_done(replication))
        && !waits.is_settling.swap(true, SeqCst)
    {
        replication.runtime.submit(Job::on(ShardSet::one(0), settle));
    }
}

fn settle(cx: &mut Context) {
    let replication = Replication::of(cx);
    replication.waits.is_settling.store(false, SeqCst);
    // A waiter that is done was released before now, so its batch precedes this one.
    let waiters = &mut *replication.waits.waiters.lock();
    let done = waiters.extract_if(.., |_, waiter| waiter.is_done(replication));
    done.for_each(|(_, waiter)| waiter.dismiss(cx, None));
}

const WAIT: Command = Command {
    name: "wait",
    syntax: "numreplicas timeout",
    summary: "Waits until some replicas have applied all earlier writes, and returns how many have.",
    group: Group::Generic,
    also_in: &[Group::Connection],
    arity: Arity::Exactly(3),
    flags: &[Flag::Blocking],
    run: wait,
    ..Command::BASE
};

fn wait(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    if cx.rules().replication.is_replica {
        return Err(Error::fixed(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 \
             if a replica is configured to be writable (which is not the default) writes to \
             replicas are just local and are not propagated.",
        ));
    }
    let (replicas, deadline_ms) = (args.integer()?, args.timeout_ms(cx.now_ms())?);
    begin(cx, Goal::Applied { replicas }, deadline_ms, reply);
    Ok(())
}

const WAITAOF: Command = Command {
    name: "waitaof",
    syntax: "numlocal numreplicas timeout",
    summary: "Waits until all earlier writes are on disk, here and on some replicas.",
    arity: Arity::Exactly(4),
    run: waitaof,
    ..WAIT
};

fn waitaof(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    let local = match args.integer()? {
        count @ 0..=1 => count == 1,
        _ => return Err(Error::fixed("ERR value is out of range, value must between 0 and 1")),
    };
    let replicas = args.integer_in(0.., Error::NOT_POSITIVE)?;
    let (deadline_ms, rules) = (args.timeout_ms(cx.now_ms())?, cx.rules());
    if rules.replication.is_replica {
        return Err(Error::fixed(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to \
             replicas are just local and are not propagated.",
        ));
    } else if local && !rules.logs {
        return Err(NO_LOG);
    }
    begin(cx, Goal::OnDisk { local, replicas }, deadline_ms, reply);
    Ok(())
}

/// Answers OK once each replica that is in sync has all writes so far, or NOREPLICAS at the deadline.
pub fn await_replicas(cx: &mut Context, deadline_ms: Option<i64>, reply: &mut Reply) {
    let replicas = replication::acknowledged(Replication::of(cx), 0).applied as i64;
    match replicas > 0 && cx.caller.may_block() {
        true => begin(cx, Goal::Required { replicas }, deadline_ms, reply),
        false => reply.ok(),
    }
}

fn begin(cx: &mut Context, goal: Goal, deadline_ms: Option<i64>, reply: &mut Reply) {
    let (replication, client, shard) =
        (Replication::of(cx), cx.caller.client, cx.shards()[0].index());
    if !cx.caller.may_block() {
        // No replica can have a write that is not yet in the stream.
        let progress = (!cx.caller.is(CallerFlags::FOLLOWS_WRITES))
            .then(|| goal.progress(replication, &Writes::released(replication)));
        return goal.answer(progress.unwrap_or_default(), reply);
    }
    let number = replication.waits.last_number.fetch_add(1, SeqCst);
    let waiter = Waiter { client, number, shard, goal, writes: None };
    replication.waits.waiters.lock().insert(client.id, waiter);
    let notice = NoticeKind::Blocked { deadline_ms, shards: ShardSet::one(shard) };
    cx.outputs.send([client], notice, |_| {});
    // A failover relies on a paused master's offset standing still. Replicas also report unasked.
    let may_ask = cx.rules().pause == Pause::None;
    after_release(cx, move || {
        let writes = Writes::released(replication);
        let (lacks_disk, lacks_replicas) = goal.lacks(replication, &writes);
        if let Some(waiter) = replication.waits.waiters.lock().get_mut(&client.id)
            && waiter.number == number
        {
            waiter.writes = Some(writes);
        }
        if lacks_disk {
            replication.storage.hasten_sync();
        }
        if lacks_replicas && may_ask {
            replication::ask_for_acks(replication);
        }
        review(replication);
    });
}
