//! The main thread's part: it sees the server through loading, and stops it.

mod handover;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pinion_engine::{Args, Command, CommandResult, Error, Flag, NoticeKind, Recipient, ShardSet};
use pinion_resp::Reply;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::handover::Handover;
use crate::admin::Admin;
use crate::config::ShutdownFlags;
use crate::features::storage::{self, LogState};
use crate::features::{cluster, replication};
use crate::in_epoch;
use crate::os::{daemon, threads};
use crate::runtime::pause::{self, Purpose};
use crate::runtime::{Epoch, Journal, Pause, RuntimeContext, after_release};

/// Connections wait this long for the data before they are let in to get `-LOADING`. Progress is
/// reported as often.
const PATIENCE: Duration = Duration::from_millis(500);
const REPORTS_PER_LINE: u32 = 4;
/// How often a shutdown looks whether it may go on.
const POLL_PERIOD: Duration = Duration::from_millis(50);

enum Event {
    Loaded(anyhow::Result<()>),
    /// No client can write any more, and the snapshot is saved if one is wanted.
    Stopped,
}

/// A shutdown that has been asked for.
struct Shutdown {
    /// Tells its jobs from those of one that was aborted.
    asked: Instant,
    flags: ShutdownFlags,
    /// The clients that hear of it only if it fails.
    clients: Vec<Recipient>,
    handover: Option<Handover>,
    /// From when the replication stream has had every write.
    paused_since: Option<Instant>,
}

pub struct Lifecycle {
    sender: mpsc::Sender<Event>,
    events: Mutex<mpsc::Receiver<Event>>,
    shutdown: Mutex<Option<Shutdown>>,
}

impl Default for Lifecycle {
    fn default() -> Self {
        let (sender, events) = mpsc::channel();
        Self { sender, events: events.into(), shutdown: Mutex::new(None) }
    }
}

impl Lifecycle {
    /// How long a shutdown has waited for replicas or for the log.
    pub fn time_waited(&self) -> Option<Duration> {
        Some(self.shutdown.lock().as_ref()?.paused_since?.elapsed())
    }

    fn edit<R>(&self, asked: Instant, change: impl FnOnce(&mut Shutdown) -> R) -> Option<R> {
        self.shutdown.lock().as_mut().filter(|shutdown| shutdown.asked == asked).map(change)
    }

    fn report(&self, event: Event) {
        self.sender.send(event).expect("the receiver lives as long as the process");
    }
}

/// Runs `load` on a thread of its own, and returns when the server is to exit.
pub fn supervise(
    admin: &'static Admin,
    load: impl FnOnce() -> anyhow::Result<()> + Send + 'static,
) -> anyhow::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    threads::spawn("signals", move || {
        for signal in signals.forever() {
            let config = admin.runtime.rules().config.clone();
            log::warn!(
                "Received {}, scheduling shutdown",
                if signal == SIGINT { "SIGINT" } else { "SIGTERM" }
            );
            request(
                admin,
                if signal == SIGINT {
                    config.shutdown_on_sigint
                } else {
                    config.shutdown_on_sigterm
                },
                None,
            );
        }
    })?;
    threads::spawn("loader", move || admin.lifecycle.report(Event::Loaded(load())))?;
    let result = await_stop(admin);
    cluster::stop(admin.cluster);
    // A busy script may yet end, and its writes must not be acknowledged without a log.
    admin.runtime.with_journal(Journal::seal).into_iter().for_each(|log| log.close());
    admin
        .runtime
        .rules()
        .config
        .unixsocket
        .iter()
        .for_each(|path| drop(std::fs::remove_file(path)));
    result.inspect(|()| log::warn!("Pinion is now ready to exit, bye bye..."))
}

fn await_stop(admin: &Admin) -> anyhow::Result<()> {
    let events = admin.lifecycle.events.lock();
    for waits in 1.. {
        let event = events.recv_timeout(PATIENCE);
        match event {
            Ok(Event::Stopped) => return Ok(()),
            Ok(Event::Loaded(result)) => {
                result?;
                break;
            }
            Err(_) if waits % REPORTS_PER_LINE == 0 => {
                log::info!("Loading: {:.0}%", admin.storage.loaded_percentage())
            }
            Err(_) => admin.acceptor.open(),
        }
    }
    admin.acceptor.open();
    log::info!("Ready to accept connections");
    daemon::report_ready(&admin.runtime.rules().config)?;
    Ok(events.recv().map(drop)?)
}

fn request(admin: &'static Admin, flags: ShutdownFlags, client: Option<Recipient>) {
    // A busy script has not been logged, so the log is whole without it.
    if flags.contains(ShutdownFlags::NOSAVE) && admin.runtime.busy.lock().is_some() {
        return admin.lifecycle.report(Event::Stopped);
    }
    let mut pending = admin.lifecycle.shutdown.lock();
    let shutdown = pending.get_or_insert_with(|| {
        let asked = Instant::now();
        proceed_after(admin, Duration::ZERO, asked);
        Shutdown { asked, flags, clients: Vec::new(), handover: None, paused_since: None }
    });
    shutdown.flags = flags;
    shutdown.clients.extend(client);
}

fn proceed_after(admin: &Admin, delay: Duration, asked: Instant) {
    admin.runtime.submit_after(delay, admin.runtime.epoch_job(move |cx| proceed(cx, asked)));
}

/// Stops the server, or comes back later if it must wait.
fn proceed(cx: &mut Epoch, asked: Instant) {
    let (admin, rules) = (Admin::of(cx), cx.rules());
    let pending = admin.lifecycle.edit(asked, |it| (it.flags, it.paused_since));
    let Some((flags, paused_since)) = pending else { return };
    let Some(paused_since) = paused_since else { return leave_office(cx, asked, flags) };
    let lagging = replication::lagging_replicas(admin.replication);
    let awaits_replicas = !lagging.is_empty()
        && !flags.contains(ShutdownFlags::NOW)
        && paused_since.elapsed().as_secs() < rules.config.shutdown_timeout;
    let (is_forced, log) = (flags.contains(ShutdownFlags::FORCE), admin.storage.log_state());
    if awaits_replicas || matches!(log, LogState::Forming) && !is_forced && !rules.loading {
        return proceed_after(admin, POLL_PERIOD, asked);
    }
    lagging.iter().for_each(|name| log::warn!("Lagging replica {name} may lack the last writes"));
    if let count @ 1.. = replication::replica_count(admin.replication) {
        log::info!("{} of {count} replicas are in sync", count.saturating_sub(lagging.len()));
    }
    stop(cx, flags, log);
}

/// Waits for a replica to take over, if one can, or for a master to be told. Then stops the writes.
fn leave_office(cx: &mut Epoch, asked: Instant, flags: ShutdownFlags) {
    let admin = Admin::of(cx);
    let earlier = admin.lifecycle.edit(asked, |shutdown| shutdown.handover.take()).flatten();
    cluster::with_node(admin.cluster, |node| node.set_stopping(true));
    replication::set_leaving(admin.replication, true);
    let is_wanted = flags.contains(ShutdownFlags::FAILOVER) || !flags.contains(ShutdownFlags::NOW);
    if is_wanted
        && let Some(mut handover) = earlier.or_else(|| Handover::start(cx))
        && handover.advance(cx)
    {
        admin.lifecycle.edit(asked, |shutdown| shutdown.handover = Some(handover));
        return proceed_after(admin, POLL_PERIOD, asked);
    }
    // The link falls silent during the final snapshot. After the timeout there is no more to gain.
    let timeout = Duration::from_millis(cx.rules().config.safe_failover_timeout);
    if replication::owes_leave(admin.replication) && asked.elapsed() < timeout {
        return proceed_after(admin, POLL_PERIOD, asked);
    }
    let has_slots = cluster::with_node(admin.cluster, |node| node.me().is_voter()) == Some(true);
    if has_slots && flags.contains(ShutdownFlags::SAFE) && !flags.contains(ShutdownFlags::FORCE) {
        log::warn!("Not shutting down: this master has slots, and SAFE was given without FORCE");
        cancel(cx);
    } else {
        stop_writes(cx, asked, flags);
    }
}

/// Saves if that is wanted, and stops the server unless data would be lost. Writes are paused.
fn stop(cx: &mut Epoch, flags: ShutdownFlags, log: LogState) {
    let (admin, rules) = (Admin::of(cx), cx.rules());
    replication::hush(admin.replication, true);
    let position = replication::position(admin.replication);
    let by_default = !flags.contains(ShutdownFlags::NOSAVE) && !rules.config.save.is_empty();
    let (has_data, mut is_safe) = (!rules.loading && !rules.config.sentinel_mode, true);
    if (flags.contains(ShutdownFlags::SAVE) || by_default) && has_data {
        log::info!("Saving the final RDB snapshot before exiting");
        is_safe = storage::save_now(cx, position).is_ok();
    }
    if let LogState::Failed(failure) = log {
        log::warn!("The log is incomplete: {failure}");
        is_safe &= flags.contains(ShutdownFlags::NOSAVE);
    }
    if is_safe || flags.contains(ShutdownFlags::FORCE) {
        pause::start(cx, Purpose::Shutdown, Pause::All, None);
        cx.with_log(move |writer| {
            position.into_iter().for_each(|position| writer.append(&position.to_record()));
            admin.lifecycle.report(Event::Stopped);
        });
    } else {
        log::warn!("Errors trying to shut down the server; SHUTDOWN FORCE exits regardless");
        cancel(cx);
    }
}

/// Lets the writes that have run reach the replication stream, and then goes on.
fn stop_writes(cx: &mut Epoch, asked: Instant, flags: ShutdownFlags) {
    pause::start(cx, Purpose::Shutdown, Pause::Writes, None);
    let admin = Admin::of(cx);
    after_release(cx, move || {
        if !flags.contains(ShutdownFlags::NOW)
            && !replication::lagging_replicas(admin.replication).is_empty()
        {
            log::info!("Waiting for replicas before shutting down");
            replication::ask_for_acks(admin.replication);
        }
        admin.lifecycle.edit(asked, |shutdown| shutdown.paused_since = Some(Instant::now()));
        proceed_after(admin, Duration::ZERO, asked);
    });
}

/// Returns whether a shutdown was under way.
fn cancel(cx: &mut Epoch) -> bool {
    let Some(shutdown) = Admin::of(cx).lifecycle.shutdown.lock().take() else { return false };
    pause::end(cx, Purpose::Shutdown);
    replication::hush(Admin::of(cx).replication, false);
    cluster::with_node(Admin::of(cx).cluster, |node| node.set_stopping(false));
    replication::set_leaving(Admin::of(cx).replication, false);
    cx.outputs.send(shutdown.clients, NoticeKind::Unblocked { wrote: false }, |reply| {
        reply.error("ERR Errors trying to SHUTDOWN. Check logs.");
    });
    true
}

pub const COMMANDS: &[Command] = &[SHUTDOWN];

const SHUTDOWN: Command = in_epoch!(
    shutdown,
    Command {
        name: "shutdown",
        syntax: "[NOSAVE | SAVE] [NOW] [FORCE] [SAFE] [FAILOVER] [ABORT]",
        summary: "Hands over to a replica, saves if the configuration says so, and exits.",
        flags: &[
            Flag::Admin,
            Flag::NoScript,
            Flag::Loading,
            Flag::Stale,
            Flag::NoMulti,
            Flag::AllowBusy,
            Flag::Epoch,
        ],
        ..Command::BASE
    }
);

fn shutdown(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    const OPTIONS: &[(&str, ShutdownFlags)] = &[
        ("NOSAVE", ShutdownFlags::NOSAVE),
        ("SAVE", ShutdownFlags::SAVE),
        ("NOW", ShutdownFlags::NOW),
        ("FORCE", ShutdownFlags::FORCE),
        ("SAFE", ShutdownFlags::SAFE),
        ("FAILOVER", ShutdownFlags::FAILOVER),
    ];
    let (admin, aborts) = (Admin::of(cx), args.keyword("ABORT"));
    let flags: ShutdownFlags = std::iter::from_fn(|| args.choice(OPTIONS)).collect();
    args.finish()?;
    if flags.contains(ShutdownFlags::SAVE | ShutdownFlags::NOSAVE) || aborts && !flags.is_empty() {
        return Err(Error::SYNTAX);
    }
    if flags.contains(ShutdownFlags::FAILOVER)
        && !cx.rules().config.cluster_enabled
        && handover::sentinels(admin).is_empty()
    {
        return Err(Error::new(
            "SHUTDOWN FAILOVER is only supported in cluster mode, or under Sentinel.",
        ));
    }
    if let Some(script) =
        admin.runtime.busy.lock().filter(|_| !flags.contains(ShutdownFlags::NOSAVE))
    {
        return Err(script.refusal());
    }
    if aborts {
        cancel(cx).then(|| reply.ok()).ok_or(Error::fixed("ERR No shutdown in progress."))?;
        log::info!("Shutdown manually aborted");
        return Ok(());
    }
    log::info!("User requested shutdown");
    let client = cx.caller.client;
    cx.outputs.send(
        [client],
        NoticeKind::Blocked { deadline_ms: None, shards: ShardSet::one(0) },
        |_| {},
    );
    request(admin, flags, Some(client));
    Ok(())
}
