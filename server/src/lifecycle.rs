//! The main thread's part: it sees the server through loading, and stops it.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pinion_engine::{
    Args, Command, CommandResult, Context, Error, Flag, NoticeKind, Recipient, ShardSet,
};
use pinion_resp::Reply;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::admin::pause::{self, Purpose};
use crate::config::ShutdownFlags;
use crate::host::ServerContext;
use crate::job::Job;
use crate::journal::{Journal, after_release};
use crate::rules::Pause;
use crate::server::Server;
use crate::storage::{self, LogState};
use crate::{cluster, daemon, replication, sentinel, threads};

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
    pub fn is_stopping(&self) -> bool {
        self.shutdown.lock().is_some()
    }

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

/// Returns when the server is to exit.
pub fn supervise(server: &'static Server) -> anyhow::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    threads::spawn("signals", move || {
        for signal in signals.forever() {
            let config = server.rules().config.clone();
            log::warn!(
                "Received {}, scheduling shutdown",
                if signal == SIGINT { "SIGINT" } else { "SIGTERM" }
            );
            request(
                server,
                if signal == SIGINT {
                    config.shutdown_on_sigint
                } else {
                    config.shutdown_on_sigterm
                },
                None,
            );
        }
    })?;
    let load = if server.rules().config.sentinel_mode { sentinel::start } else { storage::load };
    threads::spawn("loader", move || server.lifecycle.report(Event::Loaded(load(server))))?;
    let result = await_stop(server);
    cluster::stop(server);
    // A busy script may yet end, and its writes must not be acknowledged without a log.
    server.with_journal(Journal::seal).into_iter().for_each(|log| log.close());
    server.rules().config.unixsocket.iter().for_each(|path| drop(std::fs::remove_file(path)));
    result.inspect(|()| log::warn!("Pinion is now ready to exit, bye bye..."))
}

fn await_stop(server: &Server) -> anyhow::Result<()> {
    let events = server.lifecycle.events.lock();
    for waits in 1.. {
        let event = events.recv_timeout(PATIENCE);
        match event {
            Ok(Event::Stopped) => return Ok(()),
            Ok(Event::Loaded(result)) => {
                result?;
                break;
            }
            Err(_) if waits % REPORTS_PER_LINE == 0 => {
                log::info!("Loading: {:.0}%", server.storage.loaded_percentage())
            }
            Err(_) => server.acceptor.open(),
        }
    }
    server.acceptor.open();
    log::info!("Ready to accept connections");
    daemon::report_ready(&server.rules().config)?;
    Ok(events.recv().map(drop)?)
}

fn request(server: &'static Server, flags: ShutdownFlags, client: Option<Recipient>) {
    // A busy script has not been logged, so the log is whole without it.
    if flags.contains(ShutdownFlags::NOSAVE) && server.busy.lock().is_some() {
        return server.lifecycle.report(Event::Stopped);
    }
    let mut pending = server.lifecycle.shutdown.lock();
    let shutdown = pending.get_or_insert_with(|| {
        let asked = Instant::now();
        proceed_after(server, Duration::ZERO, asked);
        Shutdown { asked, flags, clients: Vec::new(), paused_since: None }
    });
    shutdown.flags = flags;
    shutdown.clients.extend(client);
}

fn proceed_after(server: &Server, delay: Duration, asked: Instant) {
    server.submit_after(delay, Job::epoch(server.cores.len(), move |cx| proceed(cx, asked)));
}

/// Stops the server, or comes back later if it must wait.
fn proceed(cx: &mut Context, asked: Instant) {
    let (server, rules) = (cx.server(), cx.rules());
    let pending = server.lifecycle.edit(asked, |it| (it.flags, it.paused_since));
    let Some((flags, paused_since)) = pending else { return };
    let Some(paused_since) = paused_since else { return stop_writes(cx, asked, flags) };
    let lagging = replication::lagging_replicas(server);
    let awaits_replicas = !lagging.is_empty()
        && !flags.contains(ShutdownFlags::NOW)
        && paused_since.elapsed().as_secs() < rules.config.shutdown_timeout;
    let (is_forced, log) = (flags.contains(ShutdownFlags::FORCE), server.storage.log_state());
    if awaits_replicas || matches!(log, LogState::Forming) && !is_forced && !rules.loading {
        return proceed_after(server, POLL_PERIOD, asked);
    }
    lagging.iter().for_each(|name| log::warn!("Lagging replica {name} may lack the last writes"));
    if let count @ 1.. = replication::replica_count(server) {
        log::info!("{} of {count} replicas are in sync", count.saturating_sub(lagging.len()));
    }
    stop(cx, flags, log);
}

/// Saves if that is wanted, and stops the server unless data would be lost. Writes are paused.
fn stop(cx: &mut Context, flags: ShutdownFlags, log: LogState) {
    let (server, rules) = (cx.server(), cx.rules());
    let position = replication::position(server);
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
        cx.after_retiring(move |journal| {
            if let Some((log, position)) = journal.log().zip(position) {
                log.append([&position.to_record(), &[]]);
            }
            server.lifecycle.report(Event::Stopped);
        });
    } else {
        log::warn!("Errors trying to shut down the server; SHUTDOWN FORCE exits regardless");
        cancel(cx);
    }
}

/// Lets the writes that have run reach the replication stream, and then goes on.
fn stop_writes(cx: &mut Context, asked: Instant, flags: ShutdownFlags) {
    pause::start(cx, Purpose::Shutdown, Pause::Writes, None);
    after_release(cx, move |server| {
        if !flags.contains(ShutdownFlags::NOW) && !replication::lagging_replicas(server).is_empty()
        {
            log::info!("Waiting for replicas before shutting down");
            replication::ask_for_acks(server);
        }
        server.lifecycle.edit(asked, |shutdown| shutdown.paused_since = Some(Instant::now()));
        proceed_after(server, Duration::ZERO, asked);
    });
}

/// Returns whether a shutdown was under way. Needs an epoch.
fn cancel(cx: &mut Context) -> bool {
    let Some(shutdown) = cx.server().lifecycle.shutdown.lock().take() else { return false };
    pause::end(cx, Purpose::Shutdown);
    cx.outputs.send(shutdown.clients, NoticeKind::Unblocked, |reply| {
        reply.error("ERR Errors trying to SHUTDOWN. Check logs.");
    });
    true
}

pub const COMMANDS: &[Command] = &[Command {
    name: "shutdown",
    syntax: "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]",
    summary: "Saves if the configuration says so, and exits.",
    flags: &[
        Flag::Admin,
        Flag::NoScript,
        Flag::Loading,
        Flag::Stale,
        Flag::NoMulti,
        Flag::AllowBusy,
        Flag::Epoch,
    ],
    run: shutdown,
    ..Command::BASE
}];

fn shutdown(cx: &mut Context, mut args: Args, reply: &mut Reply) -> CommandResult {
    const OPTIONS: &[(&str, ShutdownFlags)] = &[
        ("NOSAVE", ShutdownFlags::NOSAVE),
        ("SAVE", ShutdownFlags::SAVE),
        ("NOW", ShutdownFlags::NOW),
        ("FORCE", ShutdownFlags::FORCE),
    ];
    let (server, aborts) = (cx.server(), args.keyword("ABORT"));
    let flags: ShutdownFlags = std::iter::from_fn(|| args.choice(OPTIONS)).collect();
    args.finish()?;
    if flags.contains(ShutdownFlags::SAVE | ShutdownFlags::NOSAVE) || aborts && !flags.is_empty() {
        return Err(Error::SYNTAX);
    }
    if let Some(script) = server.busy.lock().filter(|_| !flags.contains(ShutdownFlags::NOSAVE)) {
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
    request(server, flags, Some(client));
    Ok(())
}
